//! Rows that a query holds: values and fields packed into bytes, and read back without a copy.

use bytes::{Buf, BufMut};

use super::frame::{Frame, Slot};
use super::names::Item;
use super::run::Output;
use crate::error::{Error, Result};
use crate::sql::buffer::{Arena, Place, check_size};
use crate::sql::plain::Plain;
use crate::sql::scalar::{Context, Row, Scalar};
use crate::value::{Collation, DateTime, Datum, Decimal, Time};

/// The first byte of a packed value.
mod tag {
    pub const NULL: u8 = 0;
    pub const SMALL_INT: u8 = 1;
    pub const INT: u8 = 2;
    pub const DECIMAL: u8 = 3;
    pub const DOUBLE: u8 = 4;
    pub const FLOAT: u8 = 5;
    pub const TEXT: u8 = 6;
    pub const HEX: u8 = 7;
    pub const MEMBER: u8 = 8;
    pub const BIT: u8 = 9;
    pub const DATE: u8 = 10;
    pub const DATETIME: u8 = 11;
    pub const TIME: u8 = 12;
    pub const JSON: u8 = 13;
}

#[inline]
fn pack_bytes(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    check_size(out.len() + bytes.len())?;
    out.put_u32_le(bytes.len() as u32);
    out.extend_from_slice(bytes);
    Ok(())
}

fn pack_moment(DateTime { year, month, day, time }: DateTime, out: &mut Vec<u8>) {
    out.put_u16_le(year);
    out.extend([month, day]);
    out.put_i64_le(time.0);
}

#[inline(always)]
fn pack_small_int(number: i32, out: &mut Vec<u8>) {
    out.push(tag::SMALL_INT);
    out.extend_from_slice(&number.to_le_bytes());
}

#[inline(always)]
pub fn pack_scalar<'a>(scalar: &'a Scalar, context: &'a Context, row: &Row<'a>, out: &mut Vec<u8>) -> Result<()> {
    match scalar.plain(context, row) {
        Plain::Int(number) if i32::try_from(number).is_ok() => pack_small_int(number as i32, out),
        _ => pack_value(&scalar.eval(context, row)?, out)?,
    }
    Ok(())
}

#[inline]
pub fn pack_value(value: &Datum, out: &mut Vec<u8>) -> Result<()> {
    match *value {
        Datum::Null => out.push(tag::NULL),
        Datum::Int(number) if i32::try_from(number).is_ok() => pack_small_int(number as i32, out),
        Datum::Int(number) => {
            out.push(tag::INT);
            out.put_i128_le(number);
        }
        Datum::Decimal(ref number) => {
            let (number, scale) = (number.rounded(), number.shown_scale());
            let precision = (number.whole_digits() + scale).max(1);
            out.extend([tag::DECIMAL, precision, scale]);
            number.append_field(precision, scale, out);
        }
        Datum::Double(number) => {
            out.push(tag::DOUBLE);
            out.put_f64_le(number);
        }
        Datum::Float(number) => {
            out.push(tag::FLOAT);
            out.put_f32_le(number);
        }
        Datum::Text(ref text, collation) => {
            out.extend([tag::TEXT, collation as u8]);
            pack_bytes(text, out)?;
        }
        Datum::Member(ref text, collation, number) => {
            out.extend([tag::MEMBER, collation as u8]);
            pack_bytes(text, out)?;
            out.put_u64_le(number);
        }
        Datum::Hex(ref bytes) | Datum::Json(ref bytes) => {
            out.push(if matches!(value, Datum::Hex(_)) { tag::HEX } else { tag::JSON });
            pack_bytes(bytes, out)?;
        }
        Datum::Bit(bits, length) => {
            out.push(tag::BIT);
            out.put_u64_le(bits);
            out.push(length);
        }
        Datum::Date(date) => {
            out.push(tag::DATE);
            pack_moment(date, out);
        }
        Datum::DateTime(moment, fraction) => {
            out.push(tag::DATETIME);
            pack_moment(moment, out);
            out.push(fraction);
        }
        Datum::Time(time, fraction) => {
            out.push(tag::TIME);
            out.put_i64_le(time.0);
            out.push(fraction);
        }
    }
    Ok(())
}

/// Reads packed values.
pub struct Unpacker<'a>(pub &'a [u8]);

impl<'a> Unpacker<'a> {
    #[inline]
    fn take_bytes(&mut self, count: usize) -> &'a [u8] {
        self.0.split_off(..count).expect("it was packed here")
    }

    #[inline]
    fn bytes(&mut self) -> &'a [u8] {
        let count = self.0.get_u32_le() as usize;
        self.take_bytes(count)
    }

    #[inline]
    fn collation(&mut self) -> Collation {
        Collation::all()[usize::from(self.0.get_u8())]
    }

    fn moment(&mut self) -> DateTime {
        DateTime {
            year: self.0.get_u16_le(),
            month: self.0.get_u8(),
            day: self.0.get_u8(),
            time: Time(self.0.get_i64_le()),
        }
    }

    /// Takes the next value only if it is an integer of 32 bits.
    #[inline(always)]
    pub fn small_int(&mut self) -> Option<i32> {
        let (&[tag::SMALL_INT, number @ ..], rest) = self.0.split_first_chunk::<5>()? else { return None };
        self.0 = rest;
        Some(i32::from_le_bytes(number))
    }

    /// Fills `slots` as [`RowList::save`] packed them, or with the values of a query.
    #[inline]
    pub fn restore(mut self, slots: &[Slot], frame: &mut Frame) {
        for &slot in slots {
            match slot {
                Slot::Field(slot) => frame.fields[slot].copy((self.0.get_u8() != tag::NULL).then(|| self.bytes())),
                Slot::Value(slot) => match self.small_int() {
                    Some(number) => frame.set_integer(slot, number.into()),
                    None => frame.set_value(slot, self.next().unwrap_or_default()),
                },
            }
        }
    }
}

impl<'a> Iterator for Unpacker<'a> {
    type Item = Datum<'a>;

    #[inline]
    fn next(&mut self) -> Option<Datum<'a>> {
        Some(match *self.0.split_off_first()? {
            tag::SMALL_INT => Datum::Int(self.0.get_i32_le().into()),
            tag::INT => Datum::Int(self.0.get_i128_le()),
            tag::DECIMAL => {
                let (precision, scale) = (self.0.get_u8(), self.0.get_u8());
                let field = self.take_bytes(Decimal::field_bytes(precision, scale).into());
                Datum::Decimal(Decimal::from_field(field, precision, scale))
            }
            tag::DOUBLE => Datum::Double(self.0.get_f64_le()),
            tag::FLOAT => Datum::Float(self.0.get_f32_le()),
            tag::TEXT => {
                let collation = self.collation();
                Datum::Text(self.bytes().into(), collation)
            }
            tag::MEMBER => {
                let collation = self.collation();
                Datum::Member(self.bytes().into(), collation, self.0.get_u64_le())
            }
            tag::HEX => Datum::Hex(self.bytes().into()),
            tag::JSON => Datum::Json(self.bytes().into()),
            tag::BIT => Datum::Bit(self.0.get_u64_le(), self.0.get_u8()),
            tag::DATE => Datum::Date(self.moment()),
            tag::DATETIME => Datum::DateTime(self.moment(), self.0.get_u8()),
            tag::TIME => Datum::Time(Time(self.0.get_i64_le()), self.0.get_u8()),
            _ => Datum::Null,
        })
    }
}

#[derive(Default)]
pub struct RowList {
    arena: Arena,
    places: Vec<Place>,
    packed: Vec<u8>,
}

impl RowList {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.arena.bytes()
    }

    pub fn clear(&mut self) {
        self.arena.clear();
        self.places.clear();
    }

    #[inline]
    pub fn get(&self, row: usize) -> Unpacker<'_> {
        Unpacker(self.arena.get(self.places[row]))
    }

    pub fn iter(&self) -> impl Iterator<Item = Unpacker<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Adds a row that holds some slots of the frame.
    #[inline]
    pub(super) fn save(&mut self, slots: &[Slot], frame: &Frame) -> Result<()> {
        self.packed.clear();
        for &slot in slots {
            match slot {
                Slot::Field(slot) => {
                    let field = frame.fields[slot].get();
                    self.packed.push(field.is_some().into());
                    field.map_or(Ok(()), |field| pack_bytes(field, &mut self.packed))?;
                }
                Slot::Value(slot) => pack_value(frame.values[slot].as_ref().map_err(Error::clone)?, &mut self.packed)?,
            }
        }
        self.end_row()
    }

    #[inline]
    pub(super) fn restore(&self, row: usize, slots: &[Slot], frame: &mut Frame) {
        self.get(row).restore(slots, frame);
    }

    #[inline]
    fn end_row(&mut self) -> Result<()> {
        // An index of the rows would take as much again as their places.
        self.places.push(self.arena.push(&self.packed, 2 * size_of::<Place>())?);
        Ok(())
    }
}

impl Output for RowList {
    #[inline]
    fn items<'v>(&mut self, items: &'v [Item], context: &'v Context, row: &Row<'v>) -> Result<()> {
        self.packed.clear();
        for item in items {
            pack_scalar(&item.scalar, context, row, &mut self.packed)?;
        }
        self.end_row()
    }

    #[inline]
    fn row<'v>(&mut self, values: impl Iterator<Item = Result<Datum<'v>>>, _: &Context) -> Result<()> {
        self.packed.clear();
        for value in values {
            pack_value(&value?, &mut self.packed)?;
        }
        self.end_row()
    }
}
