//! The columns of a table as far as a Table_map event with full metadata tells them: enough to read its rows.

use super::source_table::{ENUM, JSON, MappedColumn, SET, STRING, TableMap, numbers};
use super::table_map::PRIMARY_KEY;
use crate::error::{Error, Result};
use crate::schema::Column;
use crate::value::{Collation, ColumnType, Members, Storage};

fn column_type(column: &MappedColumn) -> Option<ColumnType> {
    let unsigned = column.unsigned.unwrap_or(false);
    let collation = || Collation::from_id(u16::try_from(column.collation?).ok()?);
    let members = || Some(Members::new(column.members.clone()?));
    let chars = |max_bytes: u32| Some(max_bytes / collation()?.max_char_bytes());
    let ty = match (column.ty, column.storage) {
        ((1..=3 | 8 | 9, _), Storage::Fixed { bytes }) => ColumnType::Int { bytes, unsigned },
        ((4 | 5, _), Storage::Fixed { bytes }) => ColumnType::Float { bytes, digits: None, unsigned },
        ((10, _), _) => ColumnType::Date,
        ((13, _), _) => ColumnType::Year,
        ((16, &[bits, bytes]), _) => ColumnType::Bit { bits: bits.checked_add(8 * bytes)? },
        ((17, &[fraction]), _) => ColumnType::Timestamp { fraction },
        ((18, &[fraction]), _) => ColumnType::DateTime { fraction },
        ((19, &[fraction]), _) => ColumnType::Time { fraction },
        ((246, &[precision, scale]), _) => ColumnType::Decimal { precision, scale, unsigned },
        ((JSON, _), _) => ColumnType::Json,
        ((252, &[length_bytes]), _) => ColumnType::Text { length_bytes, collation: collation()? },
        ((STRING, [ENUM, _]), _) => ColumnType::Enum { members: members()?, collation: Collation::Utf8mb4Bin },
        ((STRING, [SET, _]), _) => ColumnType::Set { members: members()?, collation: Collation::Utf8mb4Bin },
        ((STRING, _), Storage::Prefixed { max_bytes, .. }) => {
            ColumnType::Char { chars: chars(max_bytes)?, collation: collation()? }
        }
        ((15, _), Storage::Prefixed { max_bytes, .. }) => {
            ColumnType::Varchar { chars: chars(max_bytes)?, collation: collation()? }
        }
        _ => return None,
    };
    (ty.is_well_formed() && ty.storage() == column.storage).then_some(ty)
}

impl TableMap<'_> {
    /// The columns, and the positions of the primary key's. Members of ENUMs and SETs are taken to be UTF-8.
    pub fn definition(&self) -> Result<(Vec<Column>, Vec<usize>)> {
        let column = |mapped: &MappedColumn| {
            let column = Column::new(&*String::from_utf8_lossy(mapped.name?), column_type(mapped)?);
            Some(Column { nullable: mapped.nullable, ..column })
        };
        let columns = self.columns()?.iter().map(column).collect::<Option<_>>();
        let columns = columns.ok_or_else(|| Error::unsupported("reading rows without full metadata"))?;
        Ok((columns, numbers(self.field(PRIMARY_KEY)).into_iter().map(|at| at as usize).collect()))
    }
}
