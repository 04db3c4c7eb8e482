//! One table's rows on both sides: finds the keys that differ, describes them, and has them repaired.

use std::collections::{BTreeMap, HashMap};

use super::pair::Keys;
use super::report::{Kind, RowDifference};
use super::side::{Side, ask_both};
use crate::compare::wire::{Grid, Message, Request, Totals, Version, items};
use crate::error::{Code, Error, Result};
use crate::mysql::Put;
use crate::schema::{TableDef, TableKind, TableName, TableSchema};
use crate::stamp::Time;
use crate::value::Collation;

const ROWS_PER_BUCKET: u64 = 256;
/// Each listing takes a pass over the table, so there are few, of this many rows or more.
const MAX_LISTINGS: u64 = 16;
const LISTED_ROWS: u64 = 1 << 20;
const KEYS_PER_READ: usize = 2048;
const MAX_VALUE_CHARS: usize = 200;

/// Each key that differs, with the hash of its row on the first side that has it.
pub type Differences = BTreeMap<Vec<u8>, (Kind, u64)>;

#[derive(Clone, Copy)]
pub struct Repairs {
    /// The side that logs them.
    pub writer: usize,
    /// The second's clock at its first pin. What others than the first have written there since is left alone.
    pub began: Time,
    pub first_id: u32,
}

pub struct Rows<'a> {
    sides: &'a mut [Side; 2],
    schema: TableSchema,
    grid: Grid,
    estimated_rows: u64,
}

fn pack<'k>(keys: impl IntoIterator<Item = &'k Vec<u8>>) -> Vec<u8> {
    let mut body = Vec::new();
    keys.into_iter().for_each(|key| body.put_counted(key));
    body
}

/// Adds the keys on which two listings disagree.
fn add_differences(listings: &[Message<()>; 2], left_out: &Keys, differences: &mut Differences) -> Result<()> {
    let entries = |side: usize| items(&listings[side].body, |reader| Ok((reader.counted()?, reader.uint(8)?)));
    let mut first = entries(0).collect::<Result<HashMap<_, _>>>()?;
    let mut add = |key: &[u8], kind, hash| {
        if !left_out.contains(key) {
            differences.insert(key.into(), (kind, hash));
        }
    };
    for entry in entries(1) {
        let (key, hash) = entry?;
        match first.remove(key) {
            None => add(key, Kind::Extra, hash),
            Some(own) if own != hash => add(key, Kind::Changed, own),
            Some(_) => {}
        }
    }
    first.into_iter().for_each(|(key, hash)| add(key, Kind::Missing, hash));
    Ok(())
}

/// Takes out each missing row together with an extra one that has the same contents.
pub fn cancel_equal_rows(differences: &mut Differences) {
    let mut counts = HashMap::<_, usize>::new();
    let mut entries = Vec::new();
    for (key, (kind, hash)) in std::mem::take(differences) {
        let halves = if kind == Kind::Changed { 0 } else { 1 };
        *counts.entry((kind, hash)).or_default() += halves;
        entries.push((key, kind, hash));
    }
    for (key, kind, hash) in entries {
        let opposite = if kind == Kind::Missing { Kind::Extra } else { Kind::Missing };
        match counts.get_mut(&(opposite, hash)).filter(|count| **count > 0 && kind != Kind::Changed) {
            Some(count) => *count -= 1,
            None => drop(differences.insert(key, (kind, hash))),
        }
    }
}

impl<'a> Rows<'a> {
    pub fn new(sides: &'a mut [Side; 2], def: &TableDef, estimated_rows: u64, seed: u64) -> Result<Self> {
        if !def.is_well_formed() {
            return Err(Error::new(Code::MALFORMED_PACKET, format!("the definition of {} is malformed", def.name)));
        }
        sides.iter_mut().for_each(|side| side.expect_rows(estimated_rows));
        let bits = (estimated_rows / ROWS_PER_BUCKET).max(1).ilog2().min(Grid::MAX_BITS);
        let schema = TableSchema::new(0, TableKind::User, def.clone());
        Ok(Self { sides, schema, grid: Grid { seed, bits }, estimated_rows })
    }

    fn name(&self) -> TableName {
        self.schema.def.name.clone()
    }

    /// Compares the table's sums, then those of its buckets, then the rows of the buckets that differ.
    /// Returns the number of rows on the first side too.
    pub async fn compare_all(&mut self, left_out: &Keys) -> Result<(Differences, u64)> {
        let (grid, mut differences) = (self.grid, Differences::new());
        let digest = Request::Digest { table: self.name(), grid };
        let [first, second] = ask_both::<Totals>(self.sides, &digest, &pack(left_out)).await?.map(|it| it.head);
        if first != second {
            let [first, second] = ask_both::<Vec<u64>>(self.sides, &Request::Buckets, &[]).await?.map(|it| it.head);
            let sums = (0..).zip(first.into_iter().zip(second));
            let buckets: Vec<u32> = sums.filter(|(_, (first, second))| first != second).map(|(at, _)| at).collect();
            let listings = (self.estimated_rows / LISTED_ROWS).clamp(1, MAX_LISTINGS) as usize;
            for buckets in buckets.chunks((1usize << grid.bits).div_ceil(listings)) {
                let list = Request::List { table: self.name(), grid, buckets: buckets.into() };
                add_differences(&ask_both(self.sides, &list, &[]).await?, left_out, &mut differences)?;
            }
        }
        Ok((differences, first.rows))
    }

    pub async fn compare_keys(&mut self, keys: &Keys) -> Result<Differences> {
        let (hash, mut differences) = (Request::Hash { table: self.name(), grid: self.grid }, Differences::new());
        add_differences(&ask_both(self.sides, &hash, &pack(keys)).await?, &Keys::new(), &mut differences)?;
        Ok(differences)
    }

    /// Shows both sides' versions of the first few keys, and returns of how many.
    async fn read(&mut self, keys: &[&Vec<u8>], mut visit: impl FnMut([Version; 2])) -> Result<usize> {
        let (read, keys) = (Request::Read { table: self.name() }, keys.iter().copied().take(KEYS_PER_READ));
        let [first, second] = ask_both::<()>(self.sides, &read, &pack(keys)).await?;
        let (is_row, mut count) = (|image: &[u8]| self.schema.layout.measure(image) == Some(image.len()), 0);
        let misfit = || Error::new(Code::MALFORMED_PACKET, format!("a row does not fit {}", self.schema.def.name));
        for (first, second) in items(&first.body, Version::decode).zip(items(&second.body, Version::decode)) {
            let versions = [first?, second?];
            if versions.iter().any(|it| it.exists && !is_row(it.image)) || versions.iter().all(|it| !it.exists) {
                return Err(misfit());
            }
            visit(versions);
            count += 1;
        }
        Some(count).filter(|&count| count > 0).ok_or_else(misfit)
    }

    pub async fn describe(&mut self, mut keys: &[&Vec<u8>]) -> Result<Vec<RowDifference>> {
        let (schema, mut rows) = (TableSchema::new(0, TableKind::User, self.schema.def.clone()), Vec::new());
        while !keys.is_empty() {
            let count = self.read(keys, |versions| rows.push(describe(&schema, versions))).await?;
            keys = keys.get(count..).unwrap_or_default();
        }
        Ok(rows)
    }

    /// Has one side log the first's version of each key.
    pub async fn repair(&mut self, mut keys: &[&Vec<u8>], Repairs { writer, began, first_id }: Repairs) -> Result<()> {
        let (request, mut body) = (Request::Repair { table: self.name(), adopts: writer == 1 }, Vec::new());
        while !keys.is_empty() {
            let add = |versions: [Version; 2]| {
                let ([first, second], stamp) = (versions, versions[1 - writer].stamp);
                let image = if first.exists { first.image } else { second.image };
                // To a later round, a write that an earlier one has spared looks like drift.
                if second.stamp.time <= began || { second.stamp.server_id } == first_id {
                    Version { exists: first.exists, stamp, image }.encode(&mut body);
                }
            };
            keys = keys.get(self.read(keys, add).await?..).unwrap_or_default();
            // A unique value may move between any two rows, so such a table is repaired in one transaction.
            if keys.is_empty() || self.schema.unique_mask == 0 {
                self.sides[writer].exchange::<u64>(&request, &std::mem::take(&mut body)).await?;
            }
        }
        Ok(())
    }
}

fn describe(schema: &TableSchema, [first, second]: [Version; 2]) -> RowDifference {
    let (def, layout) = (&schema.def, &schema.layout);
    let (kind, image) = match (first.exists, second.exists) {
        (true, true) => (Kind::Changed, first.image),
        (true, false) => (Kind::Missing, first.image),
        _ => (Kind::Extra, second.image),
    };
    let all: Vec<usize> = (0..def.columns.len()).collect();
    let value = |&at: &usize| {
        let text = layout.field(image, at).map(|field| match def.columns[at].ty.collation() {
            Some(Collation::Binary) => field.iter().fold("0x".into(), |hex: String, byte| hex + &format!("{byte:02X}")),
            _ => def.columns[at].ty.describe(field),
        });
        let cut = |text: String| match text.char_indices().nth(MAX_VALUE_CHARS) {
            Some((end, _)) if def.primary_key.is_empty() => format!("{}…", &text[..end]),
            _ => text,
        };
        (def.columns[at].name.clone(), text.map(cut))
    };
    let differs =
        |&&at: &&usize| kind == Kind::Changed && layout.field(first.image, at) != layout.field(second.image, at);
    RowDifference {
        kind,
        key: if def.primary_key.is_empty() { &all } else { &def.primary_key }.iter().map(value).collect(),
        columns: all.iter().filter(differs).map(|&at| def.columns[at].name.clone()).collect(),
    }
}
