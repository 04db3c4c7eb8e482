//! Logs repairs.
//!
//! A repair is a row's version, stamped just above the two that were compared. Every applier takes it, whatever the
//! table's rule, unless its own row has a later stamp. So it beats both compared versions, and loses to any logged
//! write since. Unlogged changes keep their stamps, and so never hold one off.

use std::sync::Arc;
use std::time::Duration;

use super::Turns;
use super::wire::{Version, items};
use crate::error::{Code, Error, Result};
use crate::stamp::{ADOPTED, HybridClock, Marks, Provenance, Time};
use crate::store::{Growth, Key, Table};
use crate::txn::{Claimed, Engine, Span, TxnOptions, system};

/// It holds other rows' locks meanwhile.
const LOCK_WAIT: Duration = Duration::from_secs(2);
/// How far the other server's clock may be ahead, which this one's then follows: a year.
const MAX_LEAD: Time = (365 * 24 * 3600 * 1_000_000) << 8;

/// Logs each row as it is here, or `adopts` the one given. Returns for how many: the others have a later write.
pub async fn repair(
    engine: &Arc<Engine>,
    table: &Arc<Table>,
    span: &Span,
    adopts: bool,
    versions: &[u8],
    options: TxnOptions,
) -> Result<u64> {
    // Logging a row anew changes no data, so a read-only server may.
    let refused_from = options.refused_from.filter(|_| adopts);
    let mut txn = engine.begin(TxnOptions { log_bin: true, lock_wait: LOCK_WAIT, refused_from, ..options });
    let ([_, view], latest) = (span.views(), engine.clock_time().max(HybridClock::wall_time() + MAX_LEAD));
    let (mut key, mut own_image, mut count, mut turns) = (Vec::new(), Vec::new(), 0, Turns::default());
    for theirs in items(versions, Version::decode) {
        let Version { exists, stamp, image } = theirs?;
        if table.layout().measure(image) != Some(image.len()) || stamp.time > latest {
            let message =
                format!("A repair does not fit the columns of '{}', or has an impossible time", table.def().name);
            return Err(Error::new(Code::WRONG_ARGUMENTS, message));
        }
        let key = Key::new(table.schema.primary_key_of(image, &mut key));
        let compared = table.visit_version(key.bytes, view, |_, stamp| stamp);
        let stamp = stamp.max(compared).just_above(engine.server_id);
        engine.observe_time(stamp.time);
        let write = |Claimed { fragment, writer, row }: Claimed| {
            if fragment.stamp_of(key, row) > compared {
                return false;
            }
            let own = row.and_then(|id| fragment.newest(id)).map(|own| own.image);
            own.unwrap_or_default().clone_into(&mut own_image);
            let wanted = if adopts { exists.then_some(image) } else { own.map(|_| &own_image[..]) };
            let marks = if own == wanted { Marks::IDLE_REPAIR } else { Marks::REPAIR };
            // As if an applier had written it, so that no epoch function rejects a change for its sake.
            let by = Provenance { origin: ADOPTED, marks, stamp };
            match wanted {
                Some(wanted) => drop(fragment.put(writer, key, row, wanted, by)),
                None => fragment.remove(writer, key, row, image, by),
            }
            true
        };
        count += u64::from(txn.share(table, table.partition_of(key)).await?.with_row(key, write).await?);
        table.raise_auto_increment(table.schema.auto_increment_of(image));
        table.check_memory(Growth::Passing)?;
        turns.one_of(Turns::ROWS / 4).await;
    }
    for share in txn.shares().filter(|_| adopts && table.schema.unique_mask != 0) {
        if !share.find_suspects().await.is_empty() {
            let message = format!("A repair would give two rows of '{}' one unique value", table.def().name);
            return Err(Error::new(Code::DUPLICATE_ENTRY, message));
        }
    }
    txn.commit().await.map(|()| count)
}

/// Deletes a rule that does not exist. Stock readers never see that table, and each cluster passes the delete on.
pub async fn nudge(engine: &Arc<Engine>) -> Result<()> {
    let table = engine.catalog().system_table(system::RULES);
    let zero = &0u32.to_le_bytes();
    let (image, mut key) = (system::image(table.layout(), &[b"\0", b"\0", zero, zero, b""]), Vec::new());
    let key = Key::new(table.schema.primary_key_of(&image, &mut key));
    let mut txn = engine.begin(TxnOptions { lock_wait: LOCK_WAIT, ..TxnOptions::default() });
    let remove = |Claimed { fragment, writer, row }: Claimed| {
        if row.and_then(|id| fragment.newest(id)).is_none() {
            fragment.remove(writer, key, row, &image, Provenance::LOCAL);
        }
    };
    txn.share(&table, table.partition_of(key)).await?.with_row(key, remove).await?;
    txn.commit().await
}
