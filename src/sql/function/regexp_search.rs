//! Compiled regular expressions, and the walk from match to match.
//!
//! One search takes linear time, but it may read far past its match. So repeated searches share a budget.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use regex::{CaptureLocations, Regex, RegexBuilder};
use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::syntax;

use super::regexp_syntax::{Mode, malformed, refused, translate};
use crate::error::{Code, Error, Result};

const MAX_PATTERN_BYTES: usize = 1 << 16;
const KEPT_PATTERNS: usize = 16;
/// What the searches of one call may read, besides 64 times the subject.
const SPARE_BYTES: usize = 1 << 24;

pub struct Pattern {
    source: String,
    mode: Mode,
    regex: Regex,
    /// Among the groups of `regex`, the user's own from number 0, and those that mark the end of a match.
    groups: Vec<usize>,
    end_marks: Vec<usize>,
    starts_line: bool,
    /// Tells how far a search reads, which `regex` does not.
    meter: OnceCell<Option<(DFA, RefCell<Cache>)>>,
}

impl Pattern {
    pub fn cached(source: String, mode: Mode) -> Result<Rc<Self>> {
        thread_local!(static RECENT: RefCell<Vec<Rc<Pattern>>> = const { RefCell::new(Vec::new()) });
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.iter().find(|known| known.source == source && known.mode == mode) {
                return Ok(known.clone());
            }
            let pattern = Rc::new(Self::new(source, mode)?);
            recent.truncate(KEPT_PATTERNS - 1);
            recent.insert(0, pattern.clone());
            Ok(pattern)
        })
    }

    fn new(source: String, mode: Mode) -> Result<Self> {
        let translation = match source.len() {
            0 => Err(Error::new(Code::REGEXP_ILLEGAL_ARGUMENT, "Illegal argument to a regular expression.")),
            1..=MAX_PATTERN_BYTES => translate(&source, mode),
            _ => Err(Error::unsupported("a regular expression of over 64 KB")),
        }?;
        let mut builder = RegexBuilder::new(&translation.pattern);
        let regex = builder.case_insensitive(mode.caseless).nest_limit(64).build().map_err(refusal)?;
        let names = Vec::from_iter(regex.capture_names());
        let (groups, end_marks) = (0..names.len()).partition(|&group| names[group].is_none());
        Ok(Self {
            source,
            mode,
            regex,
            groups,
            end_marks,
            starts_line: translation.starts_line,
            meter: OnceCell::new(),
        })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        if self.starts_line { Ok(self.search(text, 0).next_match()?.is_some()) } else { Ok(self.regex.is_match(text)) }
    }

    pub fn search<'a>(&'a self, text: &'a str, start: usize) -> Search<'a> {
        let (locations, budget) = (self.regex.capture_locations(), SPARE_BYTES + 64 * text.len());
        Search { pattern: self, text, position: start, locations, end: 0, budget }
    }

    /// How many bytes a search from `start` reads, if that can be told.
    fn reach(&self, text: &str, start: usize) -> Option<usize> {
        let build = || {
            let dfa = DFA::builder()
                .configure(DFA::config().unicode_word_boundary(true))
                .syntax(syntax::Config::new().case_insensitive(self.mode.caseless))
                .build(self.regex.as_str())
                .ok()?;
            let cache = dfa.create_cache().into();
            Some((dfa, cache))
        };
        let (dfa, cache) = self.meter.get_or_init(build).as_ref()?;
        let cache = &mut cache.borrow_mut();
        let mut state = dfa.start_state_forward(cache, &Input::new(text).range(start..)).ok()?;
        for (read, &byte) in text.as_bytes()[start..].iter().enumerate() {
            state = dfa.next_state(cache, state, byte).ok().filter(|state| !state.is_quit())?;
            if state.is_dead() {
                return Some(read);
            }
        }
        None
    }
}

fn refusal(error: regex::Error) -> Error {
    let text = error.to_string();
    let reason = text.rsplit("error: ").next().unwrap_or_default();
    let code = match reason {
        "unclosed group" | "unopened group" => Code::REGEXP_MISMATCHED_PARENTHESIS,
        "repetition operator missing expression" => Code::REGEXP_SYNTAX,
        _ => return refused(format_args!("{reason:.100}")),
    };
    malformed(code, reason)
}

pub struct Search<'a> {
    pattern: &'a Pattern,
    text: &'a str,
    /// Where the next match may start.
    position: usize,
    /// Of the latest match.
    locations: CaptureLocations,
    end: usize,
    budget: usize,
}

impl<'a> Search<'a> {
    /// As in ICU, an empty match may follow another match directly.
    pub fn next_match(&mut self) -> Result<Option<Range<usize>>> {
        let (pattern, text) = (self.pattern, self.text);
        let Some(left) = text.len().checked_sub(self.position) else { return Ok(None) };
        // On a short rest, even a search from every byte to the end stays within the budget.
        if left > SPARE_BYTES.isqrt() {
            let read = pattern.reach(text, self.position).unwrap_or(left);
            self.budget = self.budget.checked_sub(read).ok_or_else(|| refused("its search is too costly"))?;
        }
        let found = pattern.regex.captures_read_at(&mut self.locations, text, self.position);
        let Some(found) = found.filter(|it| !pattern.starts_line || it.start() < text.len()) else { return Ok(None) };
        let mark = pattern.end_marks.iter().find_map(|&group| self.locations.get(group));
        self.end = mark.map_or(found.end(), |(at, _)| at);
        self.position = self.end;
        if found.start() == self.end {
            let rest = &text[self.end..];
            let is_before_crlf = mark.is_some() && rest == "\r\n";
            self.position += if is_before_crlf { 2 } else { rest.chars().next().map_or(1, char::len_utf8) };
        }
        Ok(Some(found.start()..self.end))
    }

    /// Counts from 1.
    pub fn nth_match(&mut self, occurrence: i64) -> Result<Option<Range<usize>>> {
        for _ in 1..occurrence {
            if self.next_match()?.is_none() {
                return Ok(None);
            }
        }
        self.next_match()
    }

    /// Of the latest match. `None` if the pattern has no such group.
    pub fn group(&self, number: usize) -> Option<&'a str> {
        let span = self.locations.get(*self.pattern.groups.get(number)?);
        Some(span.map_or("", |(start, end)| &self.text[start.min(self.end)..end.min(self.end)]))
    }
}
