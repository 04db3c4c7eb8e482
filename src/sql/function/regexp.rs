//! Regular expressions. They run in linear time, so back-references and look-around are refused.

use std::cell::RefCell;
use std::rc::Rc;

use regex::{Match, Regex, RegexBuilder};

use super::string::same_length;
use super::{Args, Definition, define, int, integer, too_long, truth};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::sql::input::wrong_arguments;
use crate::value::{Charset, Datum};

const MAX_PATTERN_BYTES: usize = 1 << 16;
const KEPT_PATTERNS: usize = 8;

pub(super) const TABLE: &[Definition] = &[
    define("REGEXP_LIKE", 2..=3, truth, |args| Ok(compile(args, 2)?.is_match(&subject(args, 0)?).into()))
        .collating_two()
        .test(),
    define("REGEXP_INSTR", 2..=6, integer, |args| {
        let text = subject(args, 0)?;
        let offset = match (find(args, &text, 5)?, args.int_or(4, 0)?) {
            (_, ..0 | 2..) => return Err(wrong_arguments("regexp_instr: return_option must be 1 or 0.")),
            (None, _) => return int(0),
            (Some(found), 0) => found.start(),
            (Some(found), _) => found.end(),
        };
        int(text[..offset].chars().count() + 1)
    })
    .collating_two(),
    define("REGEXP_SUBSTR", 2..=5, same_length, |args| {
        find(args, &subject(args, 0)?, 4)?.map_or(Ok(Datum::Null), |found| args.unicode(found.as_str()))
    })
    .collating_two(),
    define("REGEXP_REPLACE", 3..=6, |it| it.text(1 << 24), replace).collating_two(),
];

fn subject(args: &Args, position: usize) -> Result<String> {
    let charset = if args.charset() == Charset::Binary { Charset::Latin1 } else { args.charset() };
    Ok(charset.decode_lossy(&args.bytes(position)?).into())
}

/// `options` is the position of the argument that may hold them.
fn compile(args: &Args, options: usize) -> Result<Rc<Regex>> {
    type Key = (String, [bool; 3]);
    thread_local!(static RECENT: RefCell<Vec<(Key, Rc<Regex>)>> = const { RefCell::new(Vec::new()) });
    let [mut caseless, mut multi_line, mut dot_all] = [!args.collation().sorts_by_bytes(), false, false];
    for option in args.get(options).map(Datum::to_string).unwrap_or_default().chars() {
        match option {
            'c' | 'i' => caseless = option == 'i',
            'm' => multi_line = true,
            'n' => dot_all = true,
            'u' => {}
            _ => return Err(wrong_arguments(&args.name())),
        }
    }
    let key = (subject(args, 1)?, [caseless, multi_line, dot_all]);
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, regex)) = recent.iter().find(|(known, _)| *known == key) {
            return Ok(regex.clone());
        }
        let mut builder = RegexBuilder::new(&key.0);
        builder.case_insensitive(caseless).multi_line(multi_line).dot_matches_new_line(dot_all).nest_limit(64);
        let regex = match key.0.len() {
            0 => Err(Error::new(Code::REGEXP_ILLEGAL_ARGUMENT, "Illegal argument to a regular expression.")),
            1..=MAX_PATTERN_BYTES => builder.build().map(Rc::new).map_err(refusal),
            _ => Err(Error::unsupported("a regular expression of over 64 KB")),
        }?;
        recent.truncate(KEPT_PATTERNS - 1);
        recent.insert(0, (key, regex.clone()));
        Ok(regex)
    })
}

fn refusal(error: regex::Error) -> Error {
    let text = error.to_string();
    let reason = text.rsplit("error: ").next().unwrap_or_default();
    let code = match reason {
        "unclosed group" | "unopened group" => Code::REGEXP_MISMATCHED_PARENTHESIS,
        "unclosed character class" => Code::REGEXP_UNCLOSED_BRACKET,
        "repetition operator missing expression" => Code::REGEXP_SYNTAX,
        _ => return Error::unsupported(format_args!("this regular expression: {reason:.100}")),
    };
    Error::new(code, format!("Error in a regular expression: {reason}"))
}

/// The byte at which the argument at `position` has the search start.
fn start(args: &Args, text: &str, position: usize) -> Result<usize> {
    let skipped = usize::try_from(args.int_or(position, 1)? - 1).ok();
    let start = skipped.and_then(|skipped| text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(skipped));
    start.ok_or_else(|| Error::new(Code::REGEXP_INDEX, "Index out of bounds in regular expression search."))
}

fn find<'t>(args: &Args, text: &'t str, options: usize) -> Result<Option<Match<'t>>> {
    let (regex, start) = (compile(args, options)?, start(args, text, 2)?);
    let found = regex.find_iter(&text[start..]).nth(args.int_or(3, 1)?.max(1) as usize - 1);
    Ok(found.and_then(|found| regex.find_at(text, start + found.start())))
}

fn replace<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let (text, replacement, regex) = (subject(args, 0)?, subject(args, 2)?, compile(args, 5)?);
    let (before, text) = text.split_at(start(args, &text, 3)?);
    let (occurrence, mut replaced, mut copied) = (args.int_or(4, 0)?, String::from(before), 0);
    let (skipped, count) = if occurrence == 0 { (0, usize::MAX) } else { (occurrence.max(1) as usize - 1, 1) };
    for groups in regex.captures_iter(text).skip(skipped).take(count) {
        replaced += &text[copied..groups.get_match().start()];
        copied = groups.get_match().end();
        let mut characters = replacement.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => replaced.extend(characters.next()),
                '$' => {
                    let group = characters
                        .next()
                        .and_then(|digit| digit.to_digit(10))
                        .filter(|&it| (it as usize) < groups.len());
                    let missing =
                        || Error::new(Code::REGEXP_INDEX, "Index out of bounds in regular expression search.");
                    replaced += groups.get(group.ok_or_else(missing)? as usize).map_or("", |found| found.as_str());
                }
                _ => replaced.push(character),
            }
            if replaced.len() > MAX_ALLOWED_PACKET {
                return too_long(args.rules);
            }
        }
    }
    args.unicode(&(replaced + &text[copied..]))
}
