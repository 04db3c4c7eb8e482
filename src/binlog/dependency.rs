//! Which earlier transaction of the file an epoch must wait for on a parallel replica: the last one that
//! touched one of its primary or unique keys.

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::stamp::Marks;
use crate::suma::{Change, Changes, EpochChanges};

/// MySQL's `binlog_transaction_dependency_history_size`. An epoch that would pass it waits for all before it.
const MAX_KEYS: usize = 25_000;

#[derive(Default)]
pub(super) struct History {
    /// By a key's hash. A collision only makes a replica wait.
    last_writers: HashMap<u64, u64>,
    /// Every later transaction waits for this one.
    barrier: u64,
}

impl History {
    /// Notes the transaction with the number `sequence`, and returns the last one that it depends on.
    pub fn add(&mut self, changes: &EpochChanges, sequence: u64) -> u64 {
        self.add_keys(changes, sequence).unwrap_or_else(|| {
            self.last_writers.clear();
            self.barrier = sequence;
            sequence - 1
        })
    }

    /// `None` if the keys do not tell.
    fn add_keys(&mut self, changes: &EpochChanges, sequence: u64) -> Option<u64> {
        let (mut depends_on, mut key) = (self.barrier, Vec::new());
        for piece in changes.pieces() {
            let table = &piece.table;
            for (by, change) in Changes::new(&piece.changes) {
                // A replica finds a row without a key by scanning, and a refresh does not say which values it gives up.
                if table.layout.has_hidden_key() || by.marks.has(Marks::REFRESH) || self.last_writers.len() >= MAX_KEYS
                {
                    return None;
                }
                let images = match change.within(&piece.changes) {
                    Change::Update { before, after } => [Some(before), Some(after)],
                    Change::Write { after: image } | Change::Delete { before: image } => [Some(image), None],
                    Change::DeleteKey { .. } => return None,
                };
                let mut touch = |index: usize, key: &[u8]| {
                    let hash = xxh3_64_with_seed(key, u64::from(table.id) << 32 | index as u64);
                    let earlier = self.last_writers.insert(hash, sequence).filter(|&earlier| earlier != sequence);
                    depends_on = depends_on.max(earlier.unwrap_or(0));
                };
                for image in images.into_iter().flatten() {
                    touch(0, table.primary_key_of(image, &mut key));
                    for (index, layout) in table.index_keys.iter().enumerate() {
                        if table.def.indexes[index].unique && !layout.has_null(&table.layout, image) {
                            touch(1 + index, table.index_key_of(index, image, &mut key));
                        }
                    }
                }
            }
        }
        changes.ddl.is_none().then_some(depends_on)
    }
}
