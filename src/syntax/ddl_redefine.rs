//! What the clauses of ALTER TABLE make of a table: its new definition, and where each column's values come from.

use super::ddl_alter::{Clauses, ColumnEdit, Dropped, Place};
use super::ddl_column::{invalid_default, set_default};
use super::ddl_table::{complete, too_many_columns};
use crate::error::{Code, Error, Result};
use crate::schema::{
    Column, DdlSettings, KeyKind, KeyPart, KeyRef, KeySpec, PRIMARY, Reshape, RowOrder, Source, TableDef, same_name,
    wrong_index_name,
};
use crate::value::{Collation, ColumnType, Members, SqlMode};

/// A column of the new table.
#[derive(Clone)]
struct Slot {
    column: Column,
    /// Its position in the old table.
    origin: Option<usize>,
    asks_for_null: bool,
    wrong_default: Option<Error>,
}

/// Takes the first item that `is_it` out of a list.
fn take<T>(items: &mut Vec<T>, is_it: impl FnMut(&T) -> bool) -> Option<T> {
    items.iter().position(is_it).map(|position| items.remove(position))
}

pub(super) fn redefine(from: &TableDef, mut clauses: Clauses, settings: &DdlSettings) -> Result<(TableDef, Reshape)> {
    if clauses.columns.len() + clauses.edits.len() + clauses.dropped_columns.len() > 2 * TableDef::MAX_COLUMNS {
        return Err(too_many_columns());
    }
    clauses.columns.iter().try_for_each(|clause| clause.spec.check_form())?;
    let mut to = from.clone();
    (to.primary_key, to.primary_options, to.indexes) = Default::default();
    // The old table's counter is carried over with its rows.
    to.first_auto_increment = 1;
    clauses.options.apply(&mut to)?;
    let conversion = clauses.convert_to.as_ref().map(|choice| choice.resolve(to.collation)).transpose()?;
    to.collation = conversion.unwrap_or(to.collation);
    check_constraints(from, &clauses)?;

    let mut slots = columns(from, &mut clauses, to.collation, settings)?;
    let mut keys = kept_keys(from, &mut clauses, &slots)?;
    keys.append(&mut clauses.keys);
    if let Some(name) = clauses.dropped_columns.iter().chain(clauses.dropped_keys.iter().map(|(_, name)| name)).next() {
        return Err(Error::new(Code::DROP_MISSING_INDEX, format!("Can't DROP '{name}'; check that column/key exists")));
    }
    if let Some((name, _)) = clauses.renamed_keys.first() {
        return Err(Error::new(
            Code::UNKNOWN_KEY,
            format!("Key '{name}' doesn't exist in table '{}'", from.name.table),
        ));
    }
    if let Some(collation) = conversion {
        slots.iter_mut().try_for_each(|slot| convert(&mut slot.column, collation))?;
    }
    to.columns = slots.iter().map(|slot| slot.column.clone()).collect();
    complete(&mut to, &keys, |column| slots[column].asks_for_null)?;
    if let Some(partitioning) = &clauses.partitioning {
        partitioning.check(&to)?;
    }
    slots.iter().find_map(|slot| slot.wrong_default.clone()).map_or(Ok(()), Err)?;

    let source = |(slot, column): (&Slot, &Column)| match slot.origin {
        Some(origin) => Ok(Source::Column(origin)),
        None => Source::for_new(column, settings),
    };
    let sources = slots.iter().zip(&to.columns).map(source).collect::<Result<_>>()?;
    let restarts_counter = clauses.options.auto_increment.is_some();
    let mut reshape = Reshape {
        sources,
        settings: settings.clone(),
        restarts_counter,
        order: RowOrder::default(),
        zeroes_dates: false,
    };
    let mode = settings.sql_mode;
    reshape.zeroes_dates = !mode.is_strict() && mode.has(SqlMode::NO_ZERO_IN_DATE) && reshape.rebuilds(from, &to);
    reshape.check_conversions(from, &to)?;
    if reshape.numbered_column(from, &to).is_some() {
        reshape.order = RowOrder::of(from)?;
    }
    if clauses.must_not_block && reshape.numbered_column(from, &to).is_some() {
        let message = "LOCK=NONE is not supported. Reason: Adding an auto-increment column requires a lock. \
                       Try LOCK=SHARED.";
        return Err(Error::new(Code::METHOD_NOT_SUPPORTED, message));
    }
    Ok((to, reshape))
}

/// Takes out the clauses whose outcome `table` has. A column that is there is declared anew, to be compared.
pub(super) fn leave_out_done(clauses: &mut Clauses, table: &TableDef) {
    let (keys, has_column) = (table.keys(), |name: &str| table.column(name).is_some());
    let has_key = |name: &str| keys.iter().any(|key| same_name(key.name, name));
    for clause in clauses.columns.iter_mut().filter(|clause| has_column(&clause.spec.name)) {
        (clause.replaces, clause.place) = (Some(clause.spec.name.clone()), None);
    }
    clauses.edits.retain(|(old, edit)| !matches!(edit, ColumnEdit::Rename(new) if !has_column(old) && has_column(new)));
    clauses.dropped_columns.retain(|name| has_column(name));
    clauses.renamed_keys.retain(|(old, new)| has_key(old) || !has_key(new));
    clauses.options.auto_increment = None;

    let is_alike = |spec: &KeySpec, key: &KeyRef| {
        let parts = spec.parts.iter().map(|part| (table.column(&part.column), part.prefix_chars));
        spec.kind == key.kind
            && (key.kind == KeyKind::Primary || spec.name.as_ref().is_none_or(|name| same_name(name, key.name)))
            && parts.eq(key.columns.iter().map(|&column| (Some(column), key.options.prefix_of(column))))
    };
    let added: Vec<_> =
        keys.iter().filter(|key| take(&mut clauses.keys, |spec| is_alike(spec, key)).is_some()).collect();
    clauses.dropped_keys.retain(|(_, name)| has_key(name) && !added.iter().any(|key| same_name(key.name, name)));
}

/// The only constraints that a table can have are its unique keys.
fn check_constraints(from: &TableDef, clauses: &Clauses) -> Result<()> {
    let is_unique = |name| from.keys().iter().any(|key| key.kind != KeyKind::Plain && same_name(key.name, name));
    clauses.dropped_keys.iter().try_for_each(|(kind, name)| match kind {
        Dropped::Constraint if !is_unique(name) => {
            Err(Error::new(Code::UNKNOWN_CONSTRAINT, format!("Constraint '{name}' does not exist.")))
        }
        Dropped::Check => {
            Err(Error::new(Code::UNKNOWN_CHECK, format!("Check constraint '{name}' is not found in the table.")))
        }
        _ => Ok(()),
    })
}

fn columns(from: &TableDef, clauses: &mut Clauses, collation: Collation, settings: &DdlSettings) -> Result<Vec<Slot>> {
    let unknown =
        |name: &str| Error::new(Code::UNKNOWN_COLUMN, format!("Unknown column '{name}' in '{}'", from.name.table));
    let mut declared = Vec::new();
    for clause in &clauses.columns {
        let (column, wrong_default) = clause.spec.resolve(collation, settings)?;
        declared
            .push((clause, Slot { column, origin: None, asks_for_null: clause.spec.asks_for_null(), wrong_default }));
    }

    let mut slots = Vec::new();
    for (origin, old) in from.columns.iter().enumerate() {
        if take(&mut clauses.dropped_columns, |name| same_name(name, &old.name)).is_some() {
            continue;
        }
        let replaces_it = |name: &Option<String>| name.as_ref().is_some_and(|name| same_name(name, &old.name));
        let mut slot = Slot { column: old.clone(), origin: Some(origin), asks_for_null: false, wrong_default: None };
        if let Some((_, new)) = declared.iter_mut().find(|(clause, _)| replaces_it(&clause.replaces)) {
            new.origin = Some(origin);
            slot = new.clone();
        } else if let Some((_, edit)) = take(&mut clauses.edits, |(name, _)| same_name(name, &old.name)) {
            match edit {
                ColumnEdit::Rename(name) => slot.column.name = name,
                ColumnEdit::Default(default) => {
                    set_default(&mut slot.column, default.as_ref(), settings)?;
                    slot.column.lacks_default = default.is_none();
                }
            }
        }
        slots.push(slot);
    }

    for (clause, slot) in declared {
        match (&clause.replaces, slot.origin, &clause.place) {
            (Some(name), None, _) => return Err(unknown(name)),
            (_, Some(_), None) => continue,
            (_, Some(_), Some(_)) => slots.retain(|other| other.origin != slot.origin),
            (None, None, _) => {}
        }
        let position = match &clause.place {
            None => slots.len(),
            Some(Place::First) => 0,
            Some(Place::After(name)) => {
                1 + slots.iter().position(|other| same_name(&other.column.name, name)).ok_or_else(|| unknown(name))?
            }
        };
        slots.insert(position, slot);
    }
    if let Some((name, _)) = clauses.edits.first() {
        return Err(unknown(name));
    }
    if slots.is_empty() {
        let message = "You can't delete all columns with ALTER TABLE; use DROP TABLE instead";
        return Err(Error::new(Code::DROP_ALL_COLUMNS, message));
    }
    Ok(slots)
}

/// The old keys that stay. One loses the columns that are dropped, and goes with the last of them.
fn kept_keys(from: &TableDef, clauses: &mut Clauses, slots: &[Slot]) -> Result<Vec<KeySpec>> {
    let mut kept = Vec::new();
    let mut keys = from.keys();
    // In the order of the store's indexes, which can then stay as they are.
    keys.sort_by_key(|key| from.index(key.name));
    for key in keys {
        let drops_it = |(kind, name): &(Dropped, String)| *kind != Dropped::ForeignKey && same_name(name, key.name);
        if take(&mut clauses.dropped_keys, drops_it).is_some() {
            continue;
        }
        let part = |&old: &usize| {
            let column = &slots.iter().find(|slot| slot.origin == Some(old))?.column;
            let prefix_chars = key.options.prefix_of(old).filter(|&prefix| match column.ty {
                ColumnType::Char { chars, .. } | ColumnType::Varchar { chars, .. } => prefix < chars,
                other => matches!(other, ColumnType::Text { .. }),
            });
            Some(KeyPart {
                column: column.name.clone(),
                prefix_chars,
                descending: key.options.descending.contains(&old),
            })
        };
        let parts: Vec<_> = key.columns.iter().filter_map(part).collect();
        if parts.is_empty() {
            continue;
        }
        let name = match take(&mut clauses.renamed_keys, |(old, _)| same_name(old, key.name)) {
            Some(_) if key.kind == KeyKind::Primary => return Err(wrong_index_name(PRIMARY)),
            Some((_, new)) => new,
            None => key.name.into(),
        };
        kept.push(KeySpec { kind: key.kind, name: Some(name), parts, comment: key.options.comment.clone() });
    }
    Ok(kept)
}

/// CONVERT TO CHARACTER SET. A type grows if it must, to hold as many characters as before.
fn convert(column: &mut Column, collation: Collation) -> Result<()> {
    const MAX_VARCHAR_BYTES: u32 = 65_535;
    let old = column.ty;
    let Some(from) = old.collation().filter(|&from| from != Collation::Binary) else { return Ok(()) };
    let bytes = (old.max_bytes() / from.max_char_bytes()).saturating_mul(collation.max_char_bytes());
    let recode = |members: Members| {
        Members::new(members.names().iter().map(|name| from.charset().convert_lossy(name, collation.charset())))
    };
    column.ty = match old {
        ColumnType::Char { chars, .. } => ColumnType::Char { chars, collation },
        ColumnType::Varchar { chars, .. } if bytes <= MAX_VARCHAR_BYTES => ColumnType::Varchar { chars, collation },
        ColumnType::Enum { members, .. } => ColumnType::Enum { members: recode(members), collation },
        ColumnType::Set { members, .. } => ColumnType::Set { members: recode(members), collation },
        _ => ColumnType::Text { length_bytes: bytes.ilog(256) as u8 + 1, collation },
    };
    column.names_collation = false;
    if let Some(field) = column.default.take() {
        let stored = column.ty.fit(&old.value(Some(&field)), &column.name, 1, column.default.insert(Vec::new()));
        stored.map_err(|_| invalid_default(&column.name))?;
    }
    Ok(())
}
