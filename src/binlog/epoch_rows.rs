//! An epoch's rows in the order of the binlog, and the form in which each is logged.

use hashbrown::HashMap;

use super::event::kind;
use super::order::{Logged, order};
use crate::mysql::quote_identifier;
use crate::schema::{TableKind, TableSchema};
use crate::stamp::{Marks, Provenance, Stamp};
use crate::suma::{Change, Changes, EpochChanges, LoggedDdl, Piece};

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub piece: &'a Piece,
    pub by: Provenance,
    pub change: Change<&'a [u8]>,
    /// The numbers of the columns that an update assigned, if its images are partial.
    assigned: &'a [[u8; 2]],
}

pub(super) struct EpochRows<'a> {
    /// Those still to be read, last first.
    pub pieces: Vec<&'a Piece>,
    /// The rows that come next, last first, and the first piece that they are from.
    rows: Vec<Logged<'a>>,
    piece: Option<&'a Piece>,
    /// For `rows`, by the address of the after-image.
    assigned: HashMap<usize, &'a [[u8; 2]]>,
}

impl<'a> EpochRows<'a> {
    pub fn new(changes: &'a EpochChanges) -> Self {
        let mut pieces: Vec<_> = changes.pieces().filter(|_| changes.ddl.is_none()).collect();
        pieces.sort_by_key(|piece| (piece.lsn, piece.table.id));
        pieces.reverse();
        Self { pieces, rows: Vec::new(), piece: None, assigned: HashMap::new() }
    }

    #[inline]
    fn read(&mut self, piece: &'a Piece) {
        self.rows.extend(Changes::new(&piece.changes).map(|(by, change)| (by, change.within(&piece.changes))));
        if piece.format.updated_only {
            let updates = Changes::new(&piece.changes).assigned();
            self.assigned.extend(updates.map(|(after, columns)| (after.as_ptr().addr(), columns)));
        }
    }
}

impl<'a> Iterator for EpochRows<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        while self.rows.is_empty() {
            let piece = self.pieces.pop()?;
            self.piece = Some(piece);
            self.read(piece);
            let (has_unique, is_keyless) = (piece.table.unique_mask != 0, piece.table.layout.has_hidden_key());
            if has_unique || is_keyless {
                while let Some(more) =
                    self.pieces.pop_if(|more| (more.lsn, more.table.id) == (piece.lsn, piece.table.id))
                {
                    self.read(more);
                }
            }
            if is_keyless {
                // InnoDB keeps such rows as they come, and shows them in that order.
                self.rows.sort_by_key(|&(_, change)| match change {
                    Change::Write { after: image }
                    | Change::Update { after: image, .. }
                    | Change::Delete { before: image } => piece.table.layout.split_hidden_key(image).1,
                    Change::DeleteKey { key } => key,
                });
            }
            if has_unique {
                self.rows = order(&piece.table, std::mem::take(&mut self.rows));
            }
            self.rows.reverse();
        }
        let (piece, (by, change)) = self.piece.zip(self.rows.pop())?;
        let assigned = match change {
            Change::Update { after, .. } if piece.format.updated_only => self.assigned.remove(&after.as_ptr().addr()),
            _ => None,
        };
        let by = Provenance { stamp: by.stamp.or_commit(piece.stamp), ..by };
        Some(Row { piece, by, change, assigned: assigned.unwrap_or_default() })
    }
}

/// The transactions after DDL that give a stock reader its table's rows again. After ALTER TABLE they begin with a
/// TRUNCATE. Epochline's applier skips them, as it has their epoch.
pub(super) fn sequels(changes: &EpochChanges) -> Vec<EpochChanges> {
    let Some(ddl @ LoggedDdl { survivors: Some(rows), stamp: None, .. }) = &changes.ddl else {
        return changes.survivors().into_iter().collect();
    };
    let (sql, database) = (format!("TRUNCATE {}", quote_identifier(&rows.def.name.table)), &rows.def.name.database);
    let ddl = LoggedDdl { sql, database: Some(database.clone()), stamp: Some(Stamp::ZERO), ..ddl.clone() };
    let truncate = EpochChanges { partitions: Vec::new(), ddl: Some(ddl), ..*changes };
    let rows = truncate.survivors();
    [truncate].into_iter().chain(rows).collect()
}

pub(super) fn event_kind<B>(change: &Change<B>) -> u8 {
    match change {
        Change::Write { .. } => kind::WRITE_ROWS,
        Change::Update { .. } => kind::UPDATE_ROWS,
        Change::Delete { .. } | Change::DeleteKey { .. } => kind::DELETE_ROWS,
    }
}

impl<'a> Row<'a> {
    pub fn table(&self) -> &'a TableSchema {
        &self.piece.table
    }

    pub fn is_hidden(&self) -> bool {
        self.by.marks.has(Marks::GHOST) || self.by.marks.has(Marks::HIDDEN) || self.table().kind == TableKind::Rules
    }

    /// The type of its event, and its images. The second is empty but for an update.
    #[inline]
    pub fn images(&self) -> (u8, [&'a [u8]; 2]) {
        let as_write = self.piece.format.update_as_write || self.table().kind == TableKind::ApplyStatus;
        match self.change {
            Change::Update { after, .. } if as_write => (kind::WRITE_ROWS, [after, &[]]),
            Change::Update { before, after } => (kind::UPDATE_ROWS, [before, after]),
            Change::Write { after: image } | Change::Delete { before: image } => {
                (event_kind(&self.change), [image, &[]])
            }
            Change::DeleteKey { .. } => unreachable!("a logged delete has its before-image"),
        }
    }

    /// Says which columns each image is to have. An empty list stands for all.
    #[inline]
    pub fn choose_columns(&self, present: &mut [Vec<bool>; 2]) {
        present.iter_mut().for_each(Vec::clear);
        if self.piece.format.updated_only || self.piece.format.minimal || self.by.marks.has(Marks::REFRESH) {
            self.choose_some_columns(present);
        }
    }

    fn choose_some_columns(&self, [first, second]: &mut [Vec<bool>; 2]) {
        let (table, format) = (self.table(), self.piece.format);
        let is_key = |column: usize| table.def.primary_key.contains(&column);
        let key = (0..table.def.columns.len()).map(is_key);
        match self.change {
            _ if table.layout.has_hidden_key() || self.by.marks == Marks::IDLE_REPAIR => {}
            Change::Delete { .. } if format.updated_only || self.by.marks.has(Marks::REFRESH) => first.extend(key),
            Change::Update { before, after } => {
                let is_assigned =
                    |column: u16| self.assigned.contains(&column.to_le_bytes()) || format.kept_column == Some(column);
                let is_kept = |column| !format.updated_only || is_key(column) || is_assigned(column as u16);
                let fields = table.layout.fields(before).zip(table.layout.fields(after));
                first.extend(fields.enumerate().map(|(column, (old, new))| old != new || is_kept(column)));
                if format.minimal && !format.update_as_write {
                    // A text key may change its case or its accents and stay the same key.
                    let is_implied =
                        |column: usize| is_key(column) && table.def.columns[column].ty.collation().is_none();
                    second.extend(first.drain(..).enumerate().map(|(column, has)| has && !is_implied(column)));
                    first.extend(key);
                } else {
                    second.clone_from(first);
                }
            }
            _ => {}
        }
    }

    /// Whether it is an update whose images would have nothing but the key.
    #[inline]
    pub fn is_empty_update(&self) -> bool {
        self.piece.format.updated_only
            && self.assigned.is_empty()
            && matches!(self.change, Change::Update { before, after } if before == after)
    }
}
