//! The values of a plan's `?`s: a prepared statement's parameters, or the literals lifted from a text statement.

use smallvec::SmallVec;

use super::input::wrong_arguments;
use super::write::InsertRow;
use crate::error::Result;
use crate::mysql::Param;
use crate::syntax::{Encoding, Template, Token};
use crate::value::{Collation, Datum, Time};

pub type Params<'a> = SmallVec<[Datum<'a>; 4]>;

#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    Bound(&'a [Param<'a>], Encoding),
    Lifted(&'a [u8], &'a Template, Encoding),
}

impl<'a> Arguments<'a> {
    /// The rows of a text INSERT are left for [`Rows::next`] to decode one at a time.
    #[inline]
    pub fn decode(self, count: usize, params: &mut Params<'a>) -> Result<()> {
        match self {
            Self::Bound(bound, encoding) => {
                for param in bound {
                    params.push(decode_param(param, encoding)?);
                }
            }
            Self::Lifted(_, template, _) if !template.rows.is_empty() => params.resize(count, Datum::Null),
            Self::Lifted(sql, template, encoding) => {
                for literal in &template.literals {
                    params.push(literal.value(sql, encoding)?);
                }
            }
        }
        if params.len() == count { Ok(()) } else { Err(wrong_arguments("mysqld_stmt_execute")) }
    }

    /// Decodes the literals that follow the rows of a text INSERT, whose own `?`s end at `start`.
    pub fn decode_after_rows(self, start: usize, params: &mut Params<'a>) -> Result<()> {
        if let Self::Lifted(sql, template, encoding) = self {
            for (param, literal) in params[start..].iter_mut().rev().zip(template.literals.iter().rev()) {
                *param = literal.value(sql, encoding)?;
            }
        }
        Ok(())
    }

    pub fn rows<'p>(self, planned: &'p [InsertRow]) -> Rows<'a, 'p> {
        let (shapes, literals) = match self {
            Self::Lifted(_, template, _) => (template.rows.as_slice(), template.literals.as_slice()),
            Self::Bound(..) => Default::default(),
        };
        Rows { arguments: self, planned, shapes, literals, position: 0 }
    }
}

#[inline]
fn decode_param<'a>(param: &Param<'a>, encoding: Encoding) -> Result<Datum<'a>> {
    let fraction = Time::needed_fraction;
    Ok(match *param {
        Param::Null => Datum::Null,
        Param::Int(number) => Datum::Int(number.into()),
        Param::UInt(number) => Datum::Int(number.into()),
        Param::Double(number) if number.is_finite() => Datum::Double(number),
        Param::Double(_) => return Err(wrong_arguments("mysqld_stmt_execute")),
        Param::Decimal(digits) => Datum::parse_number(digits)?,
        Param::Text(text) => encoding.string(text.into()),
        Param::Blob(bytes) => Datum::Text(bytes.into(), Collation::Binary),
        Param::Date(date) if date.is_valid() => Datum::Date(date),
        Param::DateTime(moment) if moment.is_valid() => Datum::DateTime(moment, fraction(moment.time)),
        Param::Time(time) if time == time.clamped() => Datum::Time(time, fraction(time)),
        // What takes the string will complain of it.
        Param::Date(moment) | Param::DateTime(moment) => {
            Datum::text(moment.display(Some(fraction(moment.time))).to_string())
        }
        Param::Time(time) => Datum::text(time.display(fraction(time)).to_string()),
    })
}

/// The rows of an INSERT.
pub struct Rows<'a, 'p> {
    arguments: Arguments<'a>,
    planned: &'p [InsertRow],
    /// Which planned row each row is. Empty if the plan has all of them in order.
    shapes: &'a [u32],
    literals: &'a [Token],
    position: usize,
}

impl<'a, 'p> Rows<'a, 'p> {
    pub fn count(&self) -> usize {
        if self.shapes.is_empty() { self.planned.len() } else { self.shapes.len() }
    }

    /// The next row, with its values put into `params`.
    #[inline]
    pub fn next(&mut self, params: &mut Params<'a>) -> Result<Option<&'p InsertRow>> {
        let position = self.position;
        self.position += 1;
        let (Arguments::Lifted(sql, _, encoding), [_, ..]) = (self.arguments, self.shapes) else {
            return Ok(self.planned.get(position));
        };
        let Some(&shape) = self.shapes.get(position) else { return Ok(None) };
        let mismatch = || wrong_arguments("VALUES");
        let row = self.planned.get(shape as usize).ok_or_else(mismatch)?;
        let literals = self.literals.split_off(..row.params.len()).ok_or_else(mismatch)?;
        for (param, literal) in params[row.params.clone()].iter_mut().zip(literals) {
            *param = literal.value(sql, encoding)?;
        }
        Ok(Some(row))
    }
}
