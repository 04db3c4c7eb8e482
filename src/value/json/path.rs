//! Paths into a document, such as `$.a[0]`, `$.*`, `$[1 to last]` and `$**.b`.

use std::collections::HashSet;

use super::binary::Encoded;
use super::{Json, MAX_DEPTH, find_key};
use crate::error::{Code, Error, Result};

pub struct Path(pub Vec<Leg>);

#[derive(PartialEq)]
pub enum Leg {
    Member(String),
    AnyMember,
    Cell(Index),
    /// Both ends are included.
    Range(Index, Index),
    AnyCell,
    /// `**`: a value and all that it holds, at any depth.
    Descendants,
}

/// `n`, or `last - n`.
#[derive(Clone, Copy, PartialEq)]
pub struct Index {
    from_end: bool,
    count: u32,
}

impl Index {
    /// May lie before or after an array of this length.
    fn position(self, length: usize) -> i64 {
        if self.from_end { length as i64 - 1 - i64::from(self.count) } else { self.count.into() }
    }

    /// Where an element is inserted.
    pub fn nearest(self, length: usize) -> usize {
        self.position(length).clamp(0, length as i64) as usize
    }

    pub fn within(self, length: usize) -> Option<usize> {
        usize::try_from(self.position(length)).ok().filter(|&position| position < length)
    }
}

struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn accept(&mut self, text: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(text).map(|rest| self.0 = rest.trim_start()).is_some()
    }

    fn take(&mut self, length: usize) -> &str {
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    fn index(&mut self) -> Option<Index> {
        let from_end = self.accept("last");
        if from_end && !self.accept("-") {
            return Some(Index { from_end, count: 0 });
        }
        let digits = self.0.bytes().take_while(u8::is_ascii_digit).count();
        Some(Index { from_end, count: self.take(digits).parse().ok()? })
    }

    fn member(&mut self) -> Option<String> {
        if self.0.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(self.0).into_iter::<String>();
            let name = strings.next()?.ok()?;
            self.take(strings.byte_offset());
            return Some(name);
        }
        let length = self.0.find(|next: char| !next.is_alphanumeric() && !matches!(next, '_' | '$'));
        let name = self.take(length.unwrap_or(self.0.len()));
        name.starts_with(|first: char| !first.is_ascii_digit()).then(|| name.into())
    }

    fn leg(&mut self) -> Option<Leg> {
        if self.accept("**") {
            return self.0.starts_with(['.', '[']).then_some(Leg::Descendants);
        }
        if self.accept(".") {
            return if self.accept("*") { Some(Leg::AnyMember) } else { self.member().map(Leg::Member) };
        }
        let leg = if !self.accept("[") {
            return None;
        } else if self.accept("*") {
            Leg::AnyCell
        } else {
            let first = self.index()?;
            let is_in_order = |last: &Index| first.from_end != last.from_end || first.position(0) <= last.position(0);
            if self.accept("to") { Leg::Range(first, self.index().filter(is_in_order)?) } else { Leg::Cell(first) }
        };
        self.accept("]").then_some(leg)
    }

    fn path(&mut self) -> Option<Path> {
        let mut legs = self.accept("$").then(Vec::new)?;
        while !self.0.trim_start().is_empty() {
            legs.push(self.leg().filter(|_| legs.len() < 2 * MAX_DEPTH)?);
        }
        Some(Path(legs))
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self> {
        let mut reader = Reader(text);
        reader.path().ok_or_else(|| {
            let position = text.len() - reader.0.len();
            let message = format!("Invalid JSON path expression. The error is around character position {position}.");
            Error::new(Code::INVALID_JSON_PATH, message)
        })
    }

    /// The text of the path to a member of what `parent` leads to.
    pub fn member_text(parent: &str, key: &str) -> String {
        let is_plain = !key.starts_with('"') && Reader(key).member().is_some_and(|name| name == key);
        format!("{parent}.{}", if is_plain { key.into() } else { super::quote(key) })
    }

    /// Whether it can lead to several values.
    pub fn has_wildcard(&self) -> bool {
        !self.0.iter().all(|leg| matches!(leg, Leg::Member(_) | Leg::Cell(_)))
    }

    /// The values that it leads to, each once.
    pub fn find<'a>(&self, document: &'a Json) -> Vec<&'a Json> {
        follow(&self.0, document)
    }

    /// As [`Self::find`] in the binary form, of which it decodes only what its leading keys lead to.
    pub fn extract(&self, document: &[u8]) -> Result<Vec<Json>> {
        let (mut value, mut legs) = (Encoded::new(document), self.0.as_slice());
        while let [Leg::Member(key), rest @ ..] = legs {
            let Some(member) = value.member(key) else { return Ok(Vec::new()) };
            (value, legs) = (member, rest);
        }
        let value = value.decode()?;
        Ok(if legs.is_empty() { vec![value] } else { follow(legs, &value).into_iter().cloned().collect() })
    }

    /// What the path without its last leg leads to, and that leg. `None` for `$` too.
    pub fn parent<'a>(&self, document: &'a mut Json) -> Option<(&'a mut Json, &Leg)> {
        let (last, legs) = self.0.split_last()?;
        Some((legs.iter().try_fold(document, |value, leg| leg.step(value))?, last))
    }

    pub fn target<'a>(&self, document: &'a mut Json) -> Option<&'a mut Json> {
        self.0.iter().try_fold(document, |value, leg| leg.step(value))
    }
}

impl Leg {
    fn step<'a>(&self, value: &'a mut Json) -> Option<&'a mut Json> {
        match (self, value) {
            (Self::Member(key), Json::Object(members)) => find_key(members, key).ok().map(|at| &mut members[at].1),
            (Self::Cell(index), Json::Array(elements)) => index.within(elements.len()).map(|at| &mut elements[at]),
            (Self::Cell(index), value) => index.within(1).map(|_| value),
            _ => None,
        }
    }
}

fn follow<'a>(legs: &[Leg], document: &'a Json) -> Vec<&'a Json> {
    let mut found = vec![document];
    for leg in legs {
        let (mut next, mut seen) = (Vec::new(), HashSet::new());
        for value in found {
            let cells = value.as_array();
            match (leg, value) {
                (Leg::Member(key), Json::Object(members)) => {
                    next.extend(find_key(members, key).map(|at| &members[at].1))
                }
                (Leg::AnyMember, Json::Object(_)) | (Leg::AnyCell, Json::Array(_)) => next.extend(value.children()),
                (Leg::Cell(index), _) => next.extend(index.within(cells.len()).map(|at| &cells[at])),
                (Leg::Range(first, last), _) => {
                    let (start, end) = (first.position(cells.len()).max(0), (last.position(cells.len()) + 1).max(0));
                    next.extend(cells.iter().take(end as usize).skip(start as usize));
                }
                (Leg::Descendants, _) => descend(value, &mut next, &mut seen),
                _ => {}
            }
        }
        if legs.contains(&Leg::Descendants) {
            seen.clear();
            next.retain(|&value| seen.insert(value));
        }
        found = next;
    }
    found
}

fn descend<'a>(value: &'a Json, found: &mut Vec<&'a Json>, seen: &mut HashSet<*const Json>) {
    if seen.insert(value) {
        found.push(value);
        value.children().for_each(|child| descend(child, found, seen));
    }
}
