//! Translates MySQL's regular expressions, which are ICU's, for the `regex` crate. What has no equal there is refused.

use std::str::Chars;

use crate::error::{Code, Error, Result};

/// Besides `\n` and `\r`.
pub const RARE_LINE_ENDS: [char; 5] = ['\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_ENDS: &str = r"\n-\r\x{85}\x{2028}\x{2029}";
const BLANK: &str = r"\t\p{Zs}";
const POSIX_CLASSES: &[(&str, &str)] = &[
    ("alnum", r"\p{Alphabetic}\d"),
    ("alpha", r"\p{Alphabetic}"),
    ("ascii", r"\x00-\x7f"),
    ("blank", BLANK),
    ("cntrl", r"\p{Cc}"),
    ("digit", r"\d"),
    ("graph", r"[^\s\p{Cc}\p{Cn}]"),
    ("lower", r"\p{Lowercase}"),
    ("print", r"[^\s\p{Cc}\p{Cn}]\p{Zs}"),
    ("punct", r"\p{P}"),
    ("space", r"\s"),
    ("upper", r"\p{Uppercase}"),
    ("word", r"\w"),
    ("xdigit", r"\d\p{Hex_Digit}"),
];

/// The options of a search, and what a translation must know of its subject.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Mode {
    pub caseless: bool,
    pub multi_line: bool,
    pub dot_all: bool,
    /// Only `\n` ends a line.
    pub unix_lines: bool,
    /// Then sets are cut down to ASCII, which makes them far smaller.
    pub subject_is_ascii: bool,
    pub subject_ends_line: bool,
    pub subject_has_rare_line_ends: bool,
}

pub struct Translation {
    /// Its only named groups mark where a match ends, before the line end that a `$` took.
    pub pattern: String,
    /// Whether every match starts a line. Unlike the crate, ICU sees no line after the last line end.
    pub starts_line: bool,
}

/// What the translation keeps for each open group.
#[derive(Clone, Copy)]
struct Group {
    mode: Mode,
    /// Whether a `$` that takes a line end is last in the present alternative, and in an earlier one.
    is_ended: bool,
    was_ended: bool,
}

struct Translator<'a> {
    rest: Chars<'a>,
    out: String,
    group: Group,
    outer: Vec<Group>,
    starts_line: bool,
}

pub fn translate(pattern: &str, mode: Mode) -> Result<Translation> {
    let group = Group { mode, is_ended: false, was_ended: false };
    let mut it = Translator { rest: pattern.chars(), out: String::new(), group, outer: Vec::new(), starts_line: false };
    let mut is_first = true;
    while let Some(character) = it.rest.next() {
        let sets_flags = it.item(character, is_first)?;
        is_first &= sets_flags;
    }
    Ok(Translation { pattern: it.out, starts_line: it.starts_line })
}

pub fn refused(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("this regular expression: {what}"))
}

pub fn malformed(code: Code, reason: &str) -> Error {
    Error::new(code, format!("Error in a regular expression: {reason}"))
}

fn misplaced_anchor() -> Error {
    refused("^ or $ within a pattern, on text that ends with a line end")
}

impl<'a> Translator<'a> {
    fn accept(&mut self, text: &str) -> bool {
        self.rest.as_str().strip_prefix(text).map(|rest| self.rest = rest.chars()).is_some()
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.as_str();
        let (taken, rest) = text.split_at(text.find(|it| !belongs(it)).unwrap_or(text.len()));
        self.rest = rest.chars();
        taken
    }

    /// Returns whether the item only sets flags.
    fn item(&mut self, character: char, is_first: bool) -> Result<bool> {
        let mode = self.group.mode;
        if self.group.is_ended && !matches!(character, '|' | ')') {
            return Err(misplaced_anchor());
        }
        match character {
            '(' => return self.open_group(),
            ')' => {
                let is_ended = self.group.is_ended || self.group.was_ended;
                self.group = Group { is_ended, ..self.outer.pop().unwrap_or(self.group) };
                self.out.push(')');
            }
            '|' if self.starts_line && self.outer.is_empty() => return Err(misplaced_anchor()),
            '|' => {
                self.group.was_ended |= std::mem::take(&mut self.group.is_ended);
                self.out.push('|');
            }
            '*' | '+' | '?' | '{' => self.repetition(character)?,
            '^' | '$' if mode.multi_line => self.line_anchor(character, is_first)?,
            '$' => self.end(),
            '\\' if self.accept("Z") => self.end(),
            '\\' => self.escape()?,
            '.' if mode.dot_all => self.out += r"(?:\r\n|(?s:.))",
            '.' if mode.unix_lines => self.out.push('.'),
            '.' => self.out += &format!("[^{LINE_ENDS}]"),
            '[' if mode.subject_is_ascii => {
                self.out.push('[');
                self.set()?;
                self.out += "&&[:ascii:]]";
            }
            '[' => self.set()?,
            _ => self.out.push(character),
        }
        Ok(false)
    }

    fn open_group(&mut self) -> Result<bool> {
        let outer = self.group;
        self.out.push('(');
        if self.accept("?<") {
            if self.take_while(|it| it.is_ascii_alphanumeric()).is_empty() || !self.accept(">") {
                return Err(refused("look-around"));
            }
        } else if self.accept("?") {
            let (mode, mut is_on) = (&mut self.group.mode, true);
            let end = loop {
                match self.rest.next() {
                    Some('-') => is_on = false,
                    Some('i') => mode.caseless = is_on,
                    Some('m') => mode.multi_line = is_on,
                    Some('s') => mode.dot_all = is_on,
                    Some(end @ (':' | ')')) => break end,
                    _ => return Err(refused("look-around, an atomic group, or a flag other than i, m and s")),
                }
            };
            self.out += if mode.caseless { "?i" } else { "?-i" };
            self.out.push(end);
            if end == ')' {
                return Ok(true);
            }
        }
        self.outer.push(outer);
        self.group.was_ended = false;
        Ok(false)
    }

    fn repetition(&mut self, first: char) -> Result<()> {
        self.out.push(first);
        if first == '{' {
            let counts = self.take_while(|it| it.is_ascii_digit() || it == ',');
            if !counts.starts_with(|it: char| it.is_ascii_digit()) || !self.accept("}") {
                return Err(refused("a { without a count"));
            }
            self.out.extend([counts, "}"]);
        }
        if self.accept("+") {
            return Err(refused("a possessive quantifier"));
        } else if self.accept("?") {
            self.out.push('?');
        }
        if self.rest.as_str().starts_with(['*', '+', '?', '{']) {
            return Err(malformed(Code::REGEXP_SYNTAX, "a repetition of a repetition"));
        }
        Ok(())
    }

    fn line_anchor(&mut self, anchor: char, is_first: bool) -> Result<()> {
        let mode = self.group.mode;
        if mode.subject_has_rare_line_ends && !mode.unix_lines {
            return Err(refused("^ or $ of each line, on text with line ends other than CR and LF"));
        }
        if anchor == '^' && mode.subject_ends_line {
            self.starts_line = is_first.then_some(true).ok_or_else(misplaced_anchor)?;
        }
        self.out += &format!("(?m{}:{anchor})", if mode.unix_lines { "" } else { "R" });
        Ok(())
    }

    /// The end of the subject, or the place before its last line end. The crate cannot look ahead, so that is taken.
    fn end(&mut self) {
        if self.group.mode.subject_ends_line {
            let line_end = if self.group.mode.unix_lines { r"\n".into() } else { format!(r"\r\n|[{LINE_ENDS}]") };
            self.out += &format!("(?<end{}>)(?:{line_end})?", self.out.len());
            self.group.is_ended = true;
        }
        self.out += r"\z";
    }

    /// From after the backslash.
    fn escape(&mut self) -> Result<()> {
        let letter = self.rest.next().ok_or_else(|| refused("a backslash at its end"))?;
        match letter {
            'h' | 'H' => self.class(letter == 'H', BLANK),
            'v' | 'V' => self.class(letter == 'V', LINE_ENDS),
            'p' | 'P' | 'x' if self.accept("{") => {
                let name = self.take_while(|it| it != '}');
                match posix_class(name).filter(|_| letter != 'x') {
                    Some(class) => self.class(letter == 'P', class),
                    None => self.out += &format!(r"\{letter}{{{name}}}"),
                }
                self.rest.next().ok_or_else(|| refused("an unclosed {"))?;
            }
            _ if "AzbBdDsSwWafnrtxuU".contains(letter) => self.out.extend(['\\', letter]),
            _ if letter.is_ascii_alphanumeric() => return Err(refused(format_args!(r"\{letter}"))),
            _ => self.out += &format!(r"\x{{{:x}}}", u32::from(letter)),
        }
        Ok(())
    }

    fn class(&mut self, is_negated: bool, members: &str) {
        self.out.extend([if is_negated { "[^" } else { "[" }, members, "]"]);
    }

    /// From after the opening bracket.
    fn set(&mut self) -> Result<()> {
        let mut depth = usize::from(self.open_set()?);
        while depth > 0 {
            match self
                .rest
                .next()
                .ok_or_else(|| malformed(Code::REGEXP_UNCLOSED_BRACKET, "unclosed character class"))?
            {
                '[' if self.out.ends_with("]-") || self.out.ends_with("]&") => {
                    return Err(refused("a single - or & between sets"));
                }
                '[' => depth += usize::from(self.open_set()?),
                ']' => {
                    self.out.push(']');
                    depth -= 1;
                }
                '\\' => self.escape()?,
                '~' => self.out += r"\~",
                other => self.out.push(other),
            }
        }
        Ok(())
    }

    /// Returns whether the set is still open, which one such as `[:alpha:]` is not.
    fn open_set(&mut self) -> Result<bool> {
        let start = self.rest.clone();
        if self.accept(":") {
            let is_negated = self.accept("^");
            let name = self.take_while(|it| it.is_ascii_alphanumeric() || "_=<> ".contains(it));
            if !name.is_empty() && self.accept(":]") {
                self.class(is_negated, posix_class(name).ok_or_else(|| refused(format_args!("[:{name:.64}:]")))?);
                return Ok(false);
            }
        }
        self.rest = start;
        let is_negated = self.accept("^");
        self.out += if is_negated { "[^" } else { "[" };
        if self.accept("]") {
            self.out += r"\]";
        }
        Ok(true)
    }
}

fn posix_class(name: &str) -> Option<&'static str> {
    POSIX_CLASSES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, members)| members)
}
