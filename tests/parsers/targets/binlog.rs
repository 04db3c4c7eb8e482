//! Binlog events, from a source and from files. In an input each is: type u8 | server id u8 | flags u8 | body.

use std::sync::Arc;

use epochline::backup::{Epochs, Origin, Target};
use epochline::binlog::event::{self, CHECKSUM_BYTES, HEADER_BYTES, Header, MAGIC, kind};
use epochline::binlog::{BinlogConfig, Position, Retention, Tail};
use epochline::replica::{Applier, Grouper, Tuning};
use epochline::txn::Engine;

use super::{SEPARATOR, Seeds, machine, pieces, sample};

const FILE: &str = "binlog.000001";

fn event_at(offset: u64, piece: &[u8]) -> Vec<u8> {
    let (&[kind, server_id, flags], body) = piece.split_first_chunk().unwrap_or((&[0; 3], &[]));
    let end = (offset as u32).wrapping_add((HEADER_BYTES + body.len() + CHECKSUM_BYTES) as u32);
    Header { kind, server_id: server_id.into(), flags: flags.into(), end, ..Header::default() }.frame(body, true)
}

fn sample_events() -> Seeds {
    let file = std::fs::read(sample::folder(false).path().join(FILE)).unwrap();
    let mut rest = &file[MAGIC.len()..];
    let next = || {
        let event = rest.split_off(..event::first(rest)?.len())?;
        let (header, body) = (Header::decode(event).unwrap(), &event[HEADER_BYTES..event.len() - CHECKSUM_BYTES]);
        Some([&[header.kind, header.server_id as u8, header.flags as u8], body].concat())
    };
    std::iter::from_fn(next).collect()
}

pub fn events(input: &[u8]) {
    let apply = async |cores| {
        let engine = Engine::temporary(2);
        sample::fill(&engine).await;
        let tuning = Tuning { batch_bytes: 100.into(), ..Tuning::default() };
        let mut applier = Applier::new(engine.clone(), &cores, 1, &[], Arc::new(tuning));
        let mut grouper = Grouper::new(Position { file: FILE.into(), offset: 4 }, true);
        for piece in pieces(input) {
            let Ok(group) = grouper.push(event_at(grouper.position().offset, piece).into()) else { break };
            if let Some(group) = group
                && let Ok(lsn) = applier.apply(&group, std::future::pending).await
            {
                engine.make_durable(lsn).await;
            }
        }
        sample::use_tables(&engine).await;
    };
    machine::run(apply).expect("the applier hangs");
}

/// Each two transactions that follow one another.
pub fn event_seeds() -> Seeds {
    let events = sample_events();
    let groups = events.chunk_by(|_, next| next[0] != kind::ANONYMOUS_GTID);
    let groups: Seeds = groups.map(|group| group.join(SEPARATOR)).collect();
    let rotate = [&[kind::ROTATE, 1, 0][..], &4u64.to_le_bytes(), b"binlog.000002"].concat();
    groups.windows(2).map(|pair| pair.join(SEPARATOR)).chain([[&rotate[..], &groups[1]].join(SEPARATOR)]).collect()
}

pub fn file(input: &[u8]) {
    let (folder, mut file) = (tempfile::tempdir().unwrap(), MAGIC.to_vec());
    for piece in pieces(input) {
        // A torn end, or other bytes that are no event.
        let raw = piece.strip_prefix(b"raw").map(Vec::from);
        file.extend(raw.unwrap_or_else(|| event_at(file.len() as u64, piece)));
    }
    let path = folder.path().join(FILE);
    std::fs::write(&path, file).unwrap();
    std::fs::write(folder.path().join("binlog.index"), FILE).unwrap();
    let _ = Tail::read(&BinlogConfig {
        folder: folder.path().into(),
        base_name: "binlog".into(),
        max_file_bytes: 1 << 20,
        retention: Retention::default(),
        identity: sample::IDENTITY,
    });
    let origin = Origin { history: uuid::Uuid::from_u128(sample::IDENTITY.history), ..Origin::default() };
    let _ = Epochs::new(&origin, &[path], Target::EndOfFiles).and_then(Epochs::check);
}

pub fn file_seeds() -> Seeds {
    let events = sample_events();
    let torn = [b"raw", &event_at(0, &events[0])[..30]].concat();
    vec![events.join(SEPARATOR), [events[..6].join(SEPARATOR), torn].join(SEPARATOR)]
}
