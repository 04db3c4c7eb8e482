//! String functions and LIKE.

use memchr::memmem;

use super::{Args, Definition, Evaluation, MANY, define, int, integer, narrow, text_in, too_long};
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::sql::call::{Call, Typing};
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row};
use crate::sql::shape::{Shape, Standing};
use crate::value::{Charset, Collation, Datum, Value};

/// What MySQL gives as the length of a result that has no bound.
const UNBOUNDED: u64 = 1 << 24;

pub(super) const TABLE: &[Definition] = &[
    define("LENGTH,OCTET_LENGTH", 1..=1, narrow::<10>, |args| int(args[0].bytes().len())),
    define("BIT_LENGTH", 1..=1, narrow::<10>, |args| int(8 * args[0].bytes().len())),
    define("CHAR_LENGTH,CHARACTER_LENGTH", 1..=1, narrow::<10>, |args| {
        int(args[0].text_collation().charset().char_count(&args[0].bytes()))
    }),
    define("ASCII", 1..=1, narrow::<3>, |args| int(args[0].bytes().first().copied().unwrap_or(0))),
    define("ORD", 1..=1, integer, |args| {
        int(args.charset().split_at(&args.bytes(0)?, 1).0.iter().fold(0u64, |code, &byte| code << 8 | u64::from(byte)))
    })
    .collating_first(),
    define(
        "CHAR",
        1..=MANY,
        |it| Shape::text(4 * it.shapes.len() as u32, Collation::Binary).or_null(),
        |args| {
            let mut bytes = Vec::new();
            for position in (0..args.len()).filter(|&at| !args[at].is_null()) {
                let code = args.int(position)? as u32;
                bytes.extend_from_slice(&code.to_be_bytes()[(code.leading_zeros() as usize / 8).min(3)..]);
            }
            Ok(Datum::Text(bytes.into(), Collation::Binary))
        },
    )
    .taking_nulls(),
    define("CONCAT", 1..=MANY, all_lengths, |args| join(args, 0, b"")).collating_all(),
    define("CONCAT_WS", 2..=MANY, all_lengths, |args| {
        if args[0].is_null() { Ok(Datum::Null) } else { join(args, 1, &args.bytes(0)?) }
    })
    .taking_nulls()
    .collating_all(),
    define("UPPER,UCASE", 1..=1, same_length, |args| map_case(args, |it| only(it, it.to_uppercase())))
        .collating_first(),
    define("LOWER,LCASE", 1..=1, same_length, |args| map_case(args, |it| it.to_lowercase().next().unwrap_or(it)))
        .collating_first(),
    define("LEFT", 2..=2, |it| at_most(it, 1), |args| part(args, 1, args.int(1)?)).collating_first(),
    define(
        "RIGHT",
        2..=2,
        |it| at_most(it, 1),
        |args| part(args, -args.int(1)?.clamp(0, char_count(args, 0)?), i64::MAX),
    )
    .collating_first(),
    define(
        "SUBSTRING,SUBSTR,MID",
        2..=3,
        |it| at_most(it, 2),
        |args| part(args, args.int(1)?, args.int_or(2, i64::MAX)?),
    )
    .collating_first(),
    define("SUBSTRING_INDEX", 3..=3, same_length, |args| {
        args.text(substring_index(&args.bytes(0)?, &args.bytes(1)?, args.int(2)?))
    })
    .collating_first(),
    define("TRIM", 1..=2, same_length, |args| trim(args, true, true)).collating_first(),
    define("TRIM LEADING", 1..=2, same_length, |args| trim(args, true, false)).collating_first(),
    define("TRIM TRAILING", 1..=2, same_length, |args| trim(args, false, true)).collating_first(),
    define("LTRIM", 1..=1, same_length, |args| trim(args, true, false)).collating_first(),
    define("RTRIM", 1..=1, same_length, |args| trim(args, false, true)).collating_first(),
    define("LPAD", 3..=3, |it| it.text(count(it, 1)), |args| pad(args, true)).collating_first(),
    define("RPAD", 3..=3, |it| it.text(count(it, 1)), |args| pad(args, false)).collating_first(),
    define(
        "REPEAT",
        2..=2,
        |it| it.text(it.chars(0).saturating_mul(count(it, 1))),
        |args| repeat(args, &args.bytes(0)?, args.int(1)?),
    )
    .collating_first(),
    define("SPACE", 1..=1, |it| it.text(count(it, 0)), |args| repeat(args, b" ", args.int(0)?)),
    define("REPLACE", 3..=3, |it| it.text(it.chars(0) * it.chars(2).max(1)), replace).collating_first(),
    define("INSERT", 4..=4, |it| it.text(it.chars(0) + it.chars(3)), insert).collating_first(),
    define("REVERSE", 1..=1, same_length, |args| {
        args.text(characters(args.charset(), &args.bytes(0)?).rev().flatten().copied().collect::<Vec<_>>())
    })
    .collating_first(),
    define("LOCATE", 2..=3, narrow::<11>, |args| locate(args, 1, 0, args.int_or(2, 1)?)).collating_two(),
    define("INSTR", 2..=2, narrow::<11>, |args| locate(args, 0, 1, 1)).collating_two(),
    define("STRCMP", 2..=2, narrow::<2>, |args| int(args.collation().compare(&args.bytes(0)?, &args.bytes(1)?) as i8))
        .collating_two(),
    define("FIND_IN_SET", 2..=2, narrow::<3>, |args| {
        let (wanted, list, collation) = (args.bytes(0)?, args.bytes(1)?, args.collation());
        let mut members = list.split(|&byte| byte == b',').filter(|_| !list.is_empty());
        int(members.position(|member| collation.compare(member, &wanted).is_eq()).map_or(0, |at| at + 1))
    })
    .collating_two(),
    define("QUOTE", 1..=1, |it| it.text(2 * it.chars(0) + 2), quote).taking_nulls().collating_first(),
    define("CHARSET", 1..=1, |it| it.text(64), |args| args.text(collation_of(args).charset().name())).lazy(),
    define("COLLATION", 1..=1, |it| it.text(64), |args| args.text(collation_of(args).name())).lazy(),
    define("COERCIBILITY", 1..=1, narrow::<10>, |args| {
        int(args.call.args[0].shape(args.context).standing.min(Standing::Null) as u8)
    })
    .lazy(),
];

pub(super) fn same_length(typing: &Typing) -> Shape {
    typing.text(typing.chars(0))
}

fn all_lengths(typing: &Typing) -> Shape {
    typing.text((0..typing.shapes.len()).map(|at| typing.chars(at)).sum())
}

/// An argument that says how long the result is.
fn count(typing: &Typing, position: usize) -> u64 {
    typing.known_integer(position).map_or(UNBOUNDED, |count| (count as u64).min(UNBOUNDED))
}

fn at_most(typing: &Typing, position: usize) -> Shape {
    typing.text(typing.chars(0).min(count(typing, position)))
}

fn collation_of(args: &Args) -> Collation {
    args.call.args[0].shape(args.context).collation().unwrap_or(Collation::Binary)
}

fn char_count(args: &Args, position: usize) -> Result<i64> {
    Ok(args.charset().char_count(&args.bytes(position)?) as i64)
}

fn characters(charset: Charset, text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    text.chunk_by(move |_, next| charset.is_utf8() && next & 0xc0 == 0x80)
}

pub fn like<'a>(call: &'a Call, context: &'a Context, row: &Row<'a>) -> Result<Option<bool>> {
    if let [text, pattern] = &call.args[..]
        && let (Plain::Text(text, one), Plain::Text(pattern, other)) =
            (text.plain(context, row), pattern.plain(context, row))
        && let Some(collation) = call.shared_collation(one, other)
    {
        return matches(collation, text, pattern, b"\\").map(Some);
    }
    let Some(args) = Args::gather(call, context, row, Evaluation::NullIfAny)? else { return Ok(None) };
    let escape = if args.len() > 2 { args.bytes(2)? } else { b"\\".into() };
    matches(args.collation(), &args.bytes(0)?, &args.bytes(1)?, &escape).map(Some)
}

pub(super) fn matches(collation: Collation, text: &[u8], pattern: &[u8], escape: &[u8]) -> Result<bool> {
    if escape.len() > 1 && collation.charset().char_count(escape) > 1 {
        return Err(Error::new(Code::WRONG_ARGUMENTS, "Incorrect arguments to ESCAPE"));
    }
    collation.like(text, pattern, escape).ok_or_else(|| Error::unsupported("a LIKE pattern this costly"))
}

/// Joins the arguments from `first` on that are not NULL.
fn join(args: &Args, first: usize, separator: &[u8]) -> Result<Value> {
    let bytes = args.iter().map(Datum::byte_count).sum::<usize>().min(MAX_ALLOWED_PACKET);
    let (mut joined, collation) = (Vec::with_capacity(bytes), args.collation());
    for (position, value) in args[first..].iter().filter(|value| !value.is_null()).enumerate() {
        joined.extend_from_slice(if position > 0 { separator } else { b"" });
        joined.extend_from_slice(&text_in(value, collation)?);
        if joined.len() > MAX_ALLOWED_PACKET {
            break;
        }
    }
    args.text(joined)
}

/// MySQL changes a character's case only where that gives one character.
fn only(original: char, mut changed: impl ExactSizeIterator<Item = char>) -> char {
    if changed.len() == 1 { changed.next().unwrap_or(original) } else { original }
}

fn map_case(args: &Args, change: fn(char) -> char) -> Result<Value> {
    let (text, charset) = (args.bytes(0)?, args.charset());
    let change = |it| Some(change(it)).filter(|&new| charset.is_utf8() || new.max(it) < '\u{100}').unwrap_or(it);
    match charset {
        Charset::Binary => args.text(text),
        _ => args.unicode(&charset.decode_lossy(&text).chars().map(change).collect::<String>()),
    }
}

/// `start` counts from 1, or from the end if negative.
fn part(args: &Args, start: i64, length: i64) -> Result<Value> {
    let (text, charset) = (args.bytes(0)?, args.charset());
    let skipped = if start < 0 { charset.char_count(&text) as i64 + start } else { start - 1 };
    let rest = usize::try_from(skipped).map_or(&[][..], |skipped| charset.split_at(&text, skipped).1);
    args.text(charset.split_at(rest, length.max(0) as usize).0)
}

fn substring_index<'a>(text: &'a [u8], delimiter: &[u8], count: i64) -> &'a [u8] {
    let skipped = count.unsigned_abs().saturating_sub(1) as usize;
    match count {
        _ if delimiter.is_empty() => &[],
        0 => &[],
        1.. => memmem::find_iter(text, delimiter).nth(skipped).map_or(text, |at| &text[..at]),
        _ => memmem::rfind_iter(text, delimiter).nth(skipped).map_or(text, |at| &text[at + delimiter.len()..]),
    }
}

fn trim(args: &Args, leading: bool, trailing: bool) -> Result<Value> {
    let (whole, unwanted) = (args.bytes(0)?, if args.len() > 1 { args.bytes(1)? } else { b" ".into() });
    let mut text = &whole[..];
    while leading
        && !unwanted.is_empty()
        && let Some(rest) = text.strip_prefix(&*unwanted)
    {
        text = rest;
    }
    while trailing
        && !unwanted.is_empty()
        && let Some(rest) = text.strip_suffix(&*unwanted)
    {
        text = rest;
    }
    args.text(text)
}

fn pad(args: &Args, on_left: bool) -> Result<Value> {
    let (text, padding, charset) = (args.bytes(0)?, args.bytes(2)?, args.charset());
    let Ok(length) = usize::try_from(args.int(1)?) else { return Ok(Datum::Null) };
    let missing = length.saturating_sub(charset.char_count(&text));
    if missing == 0 || padding.is_empty() {
        return args.text(charset.split_at(&text, if missing == 0 { length } else { 0 }).0);
    }
    if length > MAX_ALLOWED_PACKET {
        return too_long(args.rules);
    }
    let filling: Vec<_> =
        characters(charset, &padding).cycle().take(missing).flatten().copied().take(MAX_ALLOWED_PACKET + 1).collect();
    args.text(if on_left { [&filling, &*text] } else { [&*text, &filling] }.concat())
}

fn repeat(args: &Args, text: &[u8], count: i64) -> Result<Value> {
    let count = count.clamp(0, i32::MAX.into()) as usize;
    if text.len() * count > MAX_ALLOWED_PACKET { too_long(args.rules) } else { args.text(text.repeat(count)) }
}

fn replace<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let (text, old, new) = (args.bytes(0)?, args.bytes(1)?, args.bytes(2)?);
    let (mut replaced, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(&text, &old).take_while(|_| !old.is_empty()) {
        replaced.extend_from_slice(&text[copied..at]);
        replaced.extend_from_slice(&new);
        copied = at + old.len();
        if replaced.len() > MAX_ALLOWED_PACKET {
            break;
        }
    }
    replaced.extend_from_slice(&text[copied..]);
    args.text(replaced)
}

fn insert<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    let (text, start, length, charset) = (args.bytes(0)?, args.int(1)?, args.int(2)?, args.charset());
    if !(1..=char_count(args, 0)?).contains(&start) {
        return args.text(text);
    }
    let (before, rest) = charset.split_at(&text, start as usize - 1);
    args.text([before, &args.bytes(3)?, charset.split_at(rest, length as usize).1].concat())
}

/// Searches the characters' keys for those of the wanted string, which takes linear time in any collation.
fn locate(args: &Args, within: usize, wanted: usize, start: i64) -> Result<Value> {
    let (text, wanted, collation) = (args.bytes(within)?, args.bytes(wanted)?, args.collation());
    if !(1..=char_count(args, within)? + 1).contains(&start) {
        return int(0);
    }
    // Each character becomes a number in which only the first byte has its top bit set.
    let mut numbers = hashbrown::HashMap::new();
    let mut number = |character: &[u8]| {
        let (mut key, next) = (Vec::new(), numbers.len() as u32);
        // As in MySQL, only characters of the same size are alike here.
        key.push(character.len() as u8);
        collation.append_key(character, &mut key);
        let number = *numbers.entry(key).or_insert(next);
        [0x80 | (number >> 14) as u8, (number >> 7) as u8 & 0x7f, number as u8 & 0x7f]
    };
    let text = collation.charset().split_at(&text, start as usize - 1).1;
    let found = if text.is_ascii() && wanted.is_ascii() {
        let fold = |text: &[u8]| if collation.sorts_by_bytes() { text.to_vec() } else { text.to_ascii_lowercase() };
        memmem::find(&fold(text), &fold(&wanted))
    } else {
        let mut spell = |text| characters(collation.charset(), text).flat_map(&mut number).collect::<Vec<_>>();
        memmem::find(&spell(text), &spell(&wanted)).map(|at| at / 3)
    };
    int(found.map_or(0, |at| at as i64 + start))
}

fn quote<'a>(args: &Args<'a, '_>) -> Result<Datum<'a>> {
    if args[0].is_null() {
        return args.text("NULL");
    }
    let mut quoted = vec![b'\''];
    for &byte in &*args.bytes(0)? {
        match byte {
            0 => quoted.extend(br"\0"),
            0x1a => quoted.extend(br"\Z"),
            b'\'' | b'\\' => quoted.extend([b'\\', byte]),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'\'');
    args.text(quoted)
}
