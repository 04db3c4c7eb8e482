//! The functions of regular expressions.

use std::rc::Rc;

use super::regexp_search::{Pattern, Search};
use super::regexp_syntax::{Mode, RARE_LINE_ENDS};
use super::string::same_length;
use super::{Args, Definition, define, int, integer, too_long, truth};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::sql::input::wrong_arguments;
use crate::value::{Charset, Datum};

pub(super) const TABLE: &[Definition] = &[
    define("REGEXP_LIKE", 2..=3, truth, |args| {
        let text = subject(args, 0)?;
        Ok(compile(args, &text, 2)?.is_match(&text)?.into())
    })
    .collating_two()
    .test(),
    define("REGEXP_INSTR", 2..=6, integer, |args| {
        let text = subject(args, 0)?;
        // Only here does the subject begin at the position, for `^` too.
        let (pattern, start) = (compile(args, &text, 5)?, start(args, &text, 2)?);
        let offset = match (pattern.search(&text[start..], 0).nth_match(args.int_or(3, 1)?)?, args.int_or(4, 0)?) {
            (_, ..0 | 2..) => return Err(wrong_arguments("regexp_instr: return_option must be 1 or 0.")),
            (None, _) => return int(0),
            (Some(found), 0) => found.start,
            (Some(found), _) => found.end,
        };
        int(text[..start + offset].chars().count() + 1)
    })
    .collating_two(),
    define("REGEXP_SUBSTR", 2..=5, same_length, |args| {
        let text = subject(args, 0)?;
        let found = compile(args, &text, 4)?.search(&text, start(args, &text, 2)?).nth_match(args.int_or(3, 1)?)?;
        found.map_or(Ok(Datum::Null), |found| args.unicode(&text[found]))
    })
    .collating_two(),
    define("REGEXP_REPLACE", 3..=6, |it| it.text(1 << 24), replace).collating_two(),
];

fn subject(args: &Args, position: usize) -> Result<String> {
    let charset = if args.charset() == Charset::Binary { Charset::Latin1 } else { args.charset() };
    Ok(charset.decode_lossy(&args.bytes(position)?).into())
}

/// The pattern, for searching `text`. `options` is the position of the argument that may hold them.
fn compile(args: &Args, text: &str, options: usize) -> Result<Rc<Pattern>> {
    let (source, mut mode) = (subject(args, 1)?, Mode::default());
    mode.caseless = !args.collation().sorts_by_bytes();
    for option in args.get(options).map(Datum::to_string).unwrap_or_default().chars() {
        match option {
            'c' | 'i' => mode.caseless = option == 'i',
            'm' => mode.multi_line = true,
            'n' => mode.dot_all = true,
            'u' => mode.unix_lines = true,
            _ => return Err(wrong_arguments(&args.name())),
        }
    }
    mode.subject_is_ascii = text.is_ascii();
    mode.subject_ends_line =
        text.ends_with('\n') || (!mode.unix_lines && (text.ends_with('\r') || text.ends_with(RARE_LINE_ENDS)));
    mode.subject_has_rare_line_ends = (mode.multi_line || source.contains("(?")) && text.contains(RARE_LINE_ENDS);
    Pattern::cached(source, mode)
}

fn out_of_bounds() -> Error {
    Error::new(Code::REGEXP_INDEX, "Index out of bounds in regular expression search.")
}

/// The byte at which the argument at `position` has the search start.
fn start(args: &Args, text: &str, position: usize) -> Result<usize> {
    let skipped = usize::try_from(args.int_or(position, 1)? - 1).ok();
    let start = skipped.and_then(|skipped| text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(skipped));
    start.ok_or_else(out_of_bounds)
}

fn replace<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let (text, replacement, occurrence) = (subject(args, 0)?, subject(args, 2)?, args.int_or(4, 0)?);
    let (pattern, mut replaced, mut copied) = (compile(args, &text, 5)?, String::new(), 0);
    let mut search = pattern.search(&text, start(args, &text, 3)?);
    while let Some(found) = search.nth_match(occurrence)?.filter(|_| !text.is_empty()) {
        replaced += &text[copied..found.start];
        copied = found.end;
        expand(&replacement, &search, &mut replaced)?;
        if replaced.len() > MAX_ALLOWED_PACKET {
            return too_long(args.rules);
        } else if occurrence != 0 {
            break;
        }
    }
    args.unicode(&(replaced + &text[copied..]))
}

/// Appends `replacement` with the groups of the latest match in it, and stops once `out` is too long.
fn expand(replacement: &str, search: &Search, out: &mut String) -> Result<()> {
    let mut characters = replacement.chars();
    while let Some(character) = characters.next().filter(|_| out.len() <= MAX_ALLOWED_PACKET) {
        match character {
            '\\' => out.extend(characters.next()),
            '$' if characters.as_str().starts_with('{') => {
                return Err(Error::unsupported("a group's name in the replacement of REGEXP_REPLACE"));
            }
            '$' => {
                let number = characters.next().and_then(|digit| digit.to_digit(10));
                *out += number.and_then(|number| search.group(number as usize)).ok_or_else(out_of_bounds)?;
            }
            _ => out.push(character),
        }
    }
    Ok(())
}
