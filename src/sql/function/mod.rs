//! Functions. Each file here is a table of them: names, number of arguments, type of the result, and evaluation.

mod control;
mod date;
mod date_arithmetic;
mod date_format;
mod encoding;
pub mod json;
mod json_edit;
mod number;
mod regexp;
mod regexp_search;
mod regexp_syntax;
mod session;
mod string;

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use hashbrown::HashMap;
use smallvec::SmallVec;
pub use string::like;

use super::call::{Call, Typing};
use super::scalar::{Context, Row};
use super::shape::Shape;
use crate::error::{Code, Error, Result};
use crate::mysql::MAX_ALLOWED_PACKET;
use crate::value::{Charset, Collation, Datum, Rules, Value};

const TABLES: &[&[Definition]] = &[
    control::TABLE,
    date::TABLE,
    date_arithmetic::TABLE,
    date_format::TABLE,
    json::TABLE,
    json_edit::TABLE,
    number::TABLE,
    regexp::TABLE,
    encoding::TABLE,
    session::TABLE,
    string::TABLE,
];
/// No limit on the number of arguments.
const MANY: usize = usize::MAX;

type Eval = for<'a> fn(&Args<'a, '_>) -> Result<Datum<'a>>;

struct Definition {
    /// With `,` between them.
    names: &'static str,
    arguments: RangeInclusive<usize>,
    shape: fn(&Typing) -> Shape,
    eval: Eval,
    /// Given a position and the number of arguments, whether that one has a say in the collation.
    collates: fn(usize, usize) -> bool,
    evaluation: Evaluation,
    is_test: bool,
    is_volatile: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Evaluation {
    /// The result is NULL if an argument is.
    NullIfAny,
    TakesNulls,
    /// The function evaluates the arguments that it needs.
    Lazy,
}

const fn define(
    names: &'static str,
    arguments: RangeInclusive<usize>,
    shape: fn(&Typing) -> Shape,
    eval: Eval,
) -> Definition {
    let evaluation = Evaluation::NullIfAny;
    Definition { names, arguments, shape, eval, collates: |_, _| false, evaluation, is_test: false, is_volatile: false }
}

impl Definition {
    const fn collating(self, collates: fn(usize, usize) -> bool) -> Self {
        Self { collates, ..self }
    }

    const fn collating_first(self) -> Self {
        self.collating(|position, _| position == 0)
    }

    const fn collating_two(self) -> Self {
        self.collating(|position, _| position < 2)
    }

    const fn collating_all(self) -> Self {
        self.collating(|_, _| true)
    }

    const fn taking_nulls(self) -> Self {
        Self { evaluation: Evaluation::TakesNulls, ..self }
    }

    const fn lazy(self) -> Self {
        Self { evaluation: Evaluation::Lazy, ..self }
    }

    /// Its result is true or false rather than a number.
    const fn test(self) -> Self {
        Self { is_test: true, ..self }
    }

    /// Its result may differ from row to row with the same arguments.
    const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Function(&'static Definition);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.names == other.0.names
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

impl Function {
    /// `name` is in upper case.
    pub fn find(name: &str) -> Option<Self> {
        static BY_NAME: LazyLock<HashMap<&str, Function>> = LazyLock::new(|| {
            let definitions = TABLES.iter().copied().flatten();
            definitions.flat_map(|it| it.names.split(',').map(move |name| (name, Function(it)))).collect()
        });
        BY_NAME.get(name).copied()
    }

    /// As messages show it.
    pub fn name(self) -> String {
        self.0.names.split(',').next().unwrap_or_default().to_lowercase()
    }

    pub fn check_arguments(self, count: usize) -> Result<()> {
        if self.0.arguments.contains(&count) { Ok(()) } else { Err(wrong_count(&self.name())) }
    }

    pub fn collates(self, position: usize, count: usize) -> bool {
        (self.0.collates)(position, count)
    }

    pub fn is_test(self) -> bool {
        self.0.is_test
    }

    /// Whether it may leave out arguments after the first.
    pub fn is_lazy(self) -> bool {
        self.0.evaluation == Evaluation::Lazy
    }

    pub fn is_volatile(self) -> bool {
        self.0.is_volatile
    }

    pub fn shape(self, typing: &Typing) -> Shape {
        let shape = Shape { is_stored: false, ..(self.0.shape)(typing) };
        shape.with_nullable(shape.nullable || (self.0.evaluation == Evaluation::NullIfAny && typing.any_nullable()))
    }

    pub fn eval<'a>(self, call: &'a Call, context: &'a Context, row: &Row<'a>) -> Result<Datum<'a>> {
        Args::gather(call, context, row, self.0.evaluation)?.map_or(Ok(Datum::Null), |args| (self.0.eval)(&args))
    }
}

pub fn wrong_count(name: &str) -> Error {
    Error::new(Code::PARAMETER_COUNT, format!("Incorrect parameter count in the call to native function '{name}'"))
}

pub fn too_long(rules: Rules) -> Result<Value> {
    rules.give_up(Error::new(Code::RESULT_TOO_LARGE, "Result of a string function was larger than max_allowed_packet"))
}

/// The arguments of one evaluation.
struct Args<'a, 'r> {
    call: &'a Call,
    context: &'a Context<'a>,
    rules: Rules<'a>,
    row: &'r Row<'a>,
    /// Empty for a lazy function.
    values: SmallVec<[Datum<'a>; 3]>,
}

impl<'a> std::ops::Deref for Args<'a, '_> {
    type Target = [Datum<'a>];

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl<'a, 'r> Args<'a, 'r> {
    /// `None` if the result is NULL.
    fn gather(call: &'a Call, context: &'a Context, row: &'r Row<'a>, evaluation: Evaluation) -> Result<Option<Self>> {
        let (mut args, mut computed_bytes) =
            (Self { call, context, rules: context.rules, row, values: SmallVec::new() }, 0);
        for position in (0..call.args.len()).filter(|_| evaluation != Evaluation::Lazy) {
            let value = args.eval(position)?;
            match &value {
                Datum::Null if evaluation == Evaluation::NullIfAny => return Ok(None),
                Datum::Text(Cow::Owned(bytes), _) | Datum::Json(Cow::Owned(bytes)) => computed_bytes += bytes.len(),
                _ => {}
            }
            if computed_bytes > 2 * MAX_ALLOWED_PACKET {
                return too_long(context.rules).map(|_| None);
            }
            args.values.push(value);
        }
        Ok(Some(args))
    }

    /// Of the function, for messages.
    fn name(&self) -> String {
        self.call.callee.to_string()
    }

    fn eval(&self, position: usize) -> Result<Datum<'a>> {
        self.call.args[position].eval(self.context, self.row)
    }

    fn truth(&self, position: usize) -> Result<Option<bool>> {
        self.call.args[position].truth(self.context, self.row)
    }

    /// Of the result.
    fn shape(&self) -> Shape {
        self.call.shape(self.context)
    }

    /// A value as one of the result's type.
    fn coerce(&self, value: Datum<'a>) -> Result<Datum<'a>> {
        self.shape().coerce(value, self.rules)
    }

    fn int(&self, position: usize) -> Result<i64> {
        Ok(self[position].to_integer(self.rules)?.clamp((-i64::MAX).into(), i64::MAX.into()) as i64)
    }

    fn int_or(&self, position: usize, default: i64) -> Result<i64> {
        if position < self.len() { self.int(position) } else { Ok(default) }
    }

    /// The collation that the function works in.
    fn collation(&self) -> Collation {
        let collating = self.iter().enumerate().filter(|(at, _)| self.call.callee.collates(*at, self.len()));
        let merged = || collating.filter_map(|(_, value)| value.collation()).reduce(Collation::merge);
        self.call.collation.or_else(merged).unwrap_or_else(|| self.rules.collation())
    }

    fn charset(&self) -> Charset {
        self.collation().charset()
    }

    /// An argument in the function's character set.
    fn bytes(&self, position: usize) -> Result<Cow<'_, [u8]>> {
        text_in(&self[position], self.collation())
    }

    /// A result in the function's collation.
    fn text(&self, bytes: impl Into<Vec<u8>>) -> Result<Value> {
        let bytes = bytes.into();
        if bytes.len() > MAX_ALLOWED_PACKET {
            too_long(self.rules)
        } else {
            Ok(Datum::Text(bytes.into(), self.collation()))
        }
    }

    /// As [`Self::text`], for Unicode.
    fn unicode(&self, text: &str) -> Result<Value> {
        self.text(Charset::Utf8mb4.convert_lossy(text.as_bytes(), self.charset()))
    }
}

/// A value in the character set of `collation`. Bytes must be text of that set already.
fn text_in<'v>(value: &'v Datum, collation: Collation) -> Result<Cow<'v, [u8]>> {
    let (bytes, charset) = (value.bytes_in(collation)?, collation.charset());
    if value.text_collation() == Collation::Binary && Charset::Binary.convert(&bytes, charset).is_none() {
        let shown = bytes[..bytes.len().min(32)].escape_ascii();
        let message = format!("Cannot convert string '{shown}' from binary to {}", charset.name());
        return Err(Error::new(Code::CANNOT_CONVERT_STRING, message));
    }
    Ok(bytes)
}

fn integer(_: &Typing) -> Shape {
    Shape::SIGNED
}

/// An integer that shows as at most this many characters.
fn narrow<const CHARS: u32>(_: &Typing) -> Shape {
    Shape::integer(CHARS, false)
}

fn truth(_: &Typing) -> Shape {
    Shape::TRUTH
}

fn int(number: impl TryInto<i128>) -> Result<Value> {
    Ok(number.try_into().map_or(Datum::Null, Datum::Int))
}
