//! Splits a file into lines and fields exactly as LOAD DATA does, whatever pieces it arrives in.
//!
//! Nothing is guessed. A carriage return or a byte order mark that the statement does not name is part of a
//! field, and a blank line is a row.

use std::ops::Range;

use crate::syntax::tree::FileFormat;

/// A line's fields, without their enclosures and escapes.
#[derive(Default)]
pub struct Line {
    bytes: Vec<u8>,
    /// `None` for NULL.
    fields: Vec<Option<Range<usize>>>,
    /// Whether more followed the fields that were wanted. MySQL does not notice in a line that the file's end cuts off.
    pub has_more: bool,
}

impl Line {
    /// `None` if the line ended before this field.
    pub fn field(&self, position: usize) -> Option<Option<&[u8]>> {
        Some(self.fields.get(position)?.clone().map(|span| &self.bytes[span]))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Field,
    Line,
    /// Of the bytes at hand.
    Input,
}

/// Reads from the bytes at hand. What it reads counts only if it ends a line or the file has ended.
pub struct Splitter<'a> {
    pub format: &'a FileFormat,
    pub rest: &'a [u8],
    pub is_last: bool,
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 8,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 0x1a,
        other => other,
    }
}

impl<'a> Splitter<'a> {
    #[inline]
    fn accept(&mut self, text: &[u8]) -> bool {
        self.rest.first() == text.first() && self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// Reads up to `wanted` fields of the next line. False, with nothing read, if no whole line is at hand.
    pub fn line(&mut self, wanted: usize, line: &mut Line) -> bool {
        let start = self.rest;
        line.bytes.clear();
        line.fields.clear();
        line.has_more = false;
        let Some(prefix) = memchr::memmem::find(self.rest, &self.format.line_start) else { return false };
        self.rest = &self.rest[prefix + self.format.line_start.len()..];
        let mut end = End::Field;
        while end == End::Field && line.fields.len() < wanted && !self.rest.is_empty() {
            end = self.field(line);
        }
        if end == End::Field && line.fields.len() == wanted {
            let before = self.rest.len();
            end = self.skip_line();
            line.has_more = end == End::Line && before - self.rest.len() > self.format.line_end.len();
        }
        self.settle(start, end) && !line.fields.is_empty()
    }

    /// For IGNORE n LINES, which knows nothing of enclosures.
    pub fn ignore_line(&mut self) -> bool {
        let (start, end) = (self.rest, self.skip_line());
        self.settle(start, end) && !start.is_empty()
    }

    /// Goes back to `start` unless a line is complete.
    fn settle(&mut self, start: &'a [u8], end: End) -> bool {
        let is_complete = end == End::Line || self.is_last;
        self.rest = if is_complete { self.rest } else { start };
        is_complete
    }

    fn skip_line(&mut self) -> End {
        while let Some(&byte) = self.rest.first() {
            if Some(byte) == self.format.escape {
                self.rest = self.rest.get(2..).unwrap_or_default();
            } else if self.accept(&self.format.line_end) {
                return End::Line;
            } else {
                self.rest = &self.rest[1..];
            }
        }
        End::Input
    }

    #[inline]
    fn terminator(&mut self) -> Option<End> {
        let FileFormat { line_end, field_end, .. } = self.format;
        if self.accept(line_end) { Some(End::Line) } else { self.accept(field_end).then_some(End::Field) }
    }

    fn field(&mut self, line: &mut Line) -> End {
        let (&FileFormat { enclosure, escape, .. }, start) = (self.format, line.bytes.len());
        let is_open = enclosure.is_some_and(|enclosure| self.accept(&[enclosure]));
        let (mut is_closed, mut has_escaped_n) = (false, false);
        let end = loop {
            match *self.rest {
                [] => break End::Input,
                // An escape that is also the enclosure escapes only itself.
                [byte, next, ..] if Some(byte) == escape && (escape != enclosure || next == byte) => {
                    has_escaped_n |= next == b'N';
                    line.bytes.push(unescape(next));
                    self.rest = &self.rest[2..];
                }
                [byte, ..] if is_open && Some(byte) == enclosure => {
                    self.rest = &self.rest[1..];
                    if !self.accept(&[byte])
                        && let Some(end) = self.terminator().or(self.rest.is_empty().then_some(End::Input))
                    {
                        is_closed = true;
                        break end;
                    }
                    line.bytes.push(byte);
                }
                [byte, ..] => {
                    if let Some(end) = (!is_open).then(|| self.terminator()).flatten() {
                        break end;
                    }
                    line.bytes.push(byte);
                    self.rest = &self.rest[1..];
                }
            }
        };
        if let (Some(enclosure), true) = (enclosure, is_open && !is_closed) {
            line.bytes.insert(start, enclosure);
        }
        let text = &line.bytes[start..];
        let is_null = (has_escaped_n && text.len() == 1) || (enclosure.is_some() && !is_closed && text == b"NULL");
        line.fields.push((!is_null).then_some(start..line.bytes.len()));
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of a file that arrives in two pieces.
    fn read(file: &[u8], cut: usize) -> Vec<String> {
        let (field_end, line_end) = (b"::".to_vec(), b"\r\n".to_vec());
        let format =
            FileFormat { field_end, enclosure: Some(b'"'), escape: Some(b'\\'), line_start: Vec::new(), line_end };
        let (mut lines, mut line, mut done) = (Vec::new(), Line::default(), 0);
        for (end, is_last) in [(cut, false), (file.len(), true)] {
            let mut splitter = Splitter { format: &format, rest: &file[done..end], is_last };
            while splitter.line(2, &mut line) {
                let fields = (0..2)
                    .map_while(|at| line.field(at))
                    .map(|field| field.map_or("-".into(), String::from_utf8_lossy));
                lines.push(fields.chain(line.has_more.then_some("+".into())).collect::<Vec<_>>().join("|"));
            }
            done = end - splitter.rest.len();
        }
        lines
    }

    #[test]
    fn where_a_file_is_cut_makes_no_difference() {
        let file = b"a::\"b\"\"\r\n\"\r\n\\N::NULL::x\r\n\r\n\"NULL\"::c\\td:\r\n1::2::\r\n\"open::";
        for cut in 0..=file.len() {
            assert_eq!(read(file, cut), ["a|b\"\r\n", "-|-|+", "", "NULL|c\td:", "1|2", "\"open::"], "{cut}");
        }
    }
}
