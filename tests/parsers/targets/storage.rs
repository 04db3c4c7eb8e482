//! Stored files, through a restart or a restore. In an input each record is: kind u8 | payload.

use std::fs;
use std::path::Path;

use epochline::backup::{self, Backup, Describe, Manifest};
use epochline::binlog::EpochEncoder;
use epochline::binlog::event::EventBuffer;
use epochline::epoch::Epoch;
use epochline::recovery::{self, Restart};
use epochline::replica::Replica;
use epochline::runtime;
use epochline::server::DataFolder;
use epochline::sql::admin;
use epochline::suma::Limits;
use epochline::syntax::SourceOptions;
use epochline::txn::redo::format::{self, FIRST_RECORD_AT, Header};
use epochline::txn::{Durability, Engine, EngineConfig, LogPolicy, system};

use super::{SEPARATOR, Seeds, machine, pieces, sample};

const REDO: &str = "redo.000001";
const JSON_FILES: [&str; 3] = ["identity.json", "replica.json", "manifest.json"];

fn framed(input: &[u8]) -> Vec<u8> {
    let records = pieces(input).into_iter().filter_map(<[u8]>::split_first);
    records.flat_map(|(&kind, payload)| format::record(kind, payload)).collect()
}

fn unframed(mut file: &[u8]) -> Seeds {
    let next = || {
        let (kind, payload, size) = format::unframe(file)?;
        file = &file[size..];
        Some([&[kind], payload].concat())
    };
    std::iter::from_fn(next).collect()
}

/// Recovers, encodes what the binlog lacks, and uses the tables.
fn restart(files: &[(&str, Vec<u8>)]) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let binlog_covers = Some(Epoch::NONE);
    let restart =
        Restart { folder: folder.path(), partitions: 1, data_memory: 1 << 30, binlog_covers, membership: None };
    let Ok(recovered) = recovery::read(restart) else { return };
    let go_on = async |_| {
        let config = EngineConfig {
            server_id: 1,
            history: 1,
            log: LogPolicy::NO_BINLOG,
            buffer_limits: Limits { max_epochs: 1, max_bytes: 1 },
        };
        let (engine, backlog) = recovered.open(config, Durability::Epoch).unwrap();
        let status = engine.catalog().system_table(system::APPLY_STATUS);
        for mut encoder in backlog
            .epochs
            .iter()
            .filter_map(|epoch| EpochEncoder::new(sample::IDENTITY, epoch, Epoch::NONE, &Default::default()))
        {
            let mut out = EventBuffer::new(4);
            encoder.begin(&status.schema, 1, 0, &mut out);
            encoder.fill(usize::MAX, &mut out);
        }
        sample::use_tables(&engine).await;
    };
    machine::run(go_on).expect("the recovered engine hangs");
}

pub fn redo(input: &[u8]) {
    restart(&[(REDO, [Header::empty_file(1, 100), framed(input)].concat())]);
}

pub fn redo_seeds() -> Seeds {
    let records = unframed(&fs::read(sample::folder(false).path().join(REDO)).unwrap()[FIRST_RECORD_AT as usize..]);
    (2..=records.len()).step_by(2).map(|count| records[..count].join(SEPARATOR)).collect()
}

pub fn checkpoint(input: &[u8]) {
    restart(&[("checkpoint.000001", framed(input)), (REDO, Header::empty_file(1, 100))]);
}

pub fn checkpoint_seeds() -> Seeds {
    vec![unframed(&fs::read(sample::folder(true).path().join("checkpoint.000002")).unwrap()).join(SEPARATOR)]
}

fn write_backup(folder: &Path, image: &[u8]) {
    let file = zstd::bulk::compress(image, 1).unwrap();
    let manifest =
        Manifest { file_bytes: file.len() as u64, file_crc32: crc32fast::hash(&file), ..Manifest::default() };
    fs::write(folder.join("image.zst"), file).unwrap();
    runtime::save_checked(&folder.join("manifest.json"), backup::FORMAT, &manifest).unwrap();
}

pub fn backup(input: &[u8]) {
    let restore = async |cores| {
        let (folder, engine) = (tempfile::tempdir().unwrap(), Engine::temporary(2));
        write_backup(folder.path(), &framed(input));
        let describe = Describe { database: admin::create_database_sql, table: admin::create_table_sql };
        if backup::load(&Backup::open(folder.path()).unwrap(), &engine, &cores, describe, drop).await.is_ok() {
            sample::use_tables(&engine).await;
        }
    };
    machine::run(restore).expect("the restore hangs");
}

/// The input is a file up to its checksum. Each reader gets it.
pub fn json(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let file = [input, format!(",\"crc32\":\"{:08x}\"}}\n", crc32fast::hash(input)).as_bytes()].concat();
    JSON_FILES.iter().for_each(|name| fs::write(folder.path().join(name), &file).unwrap());
    let _ = (DataFolder::open(folder.path(), None), Backup::open(folder.path()));
    machine::run(async |cores| {
        let config = sample::node_config(folder.path());
        Replica::open(Engine::temporary(1), cores, config.datadir, 2, config.replica).map(|replica| replica.status())
    });
}

pub fn json_seeds() -> Seeds {
    let folder = tempfile::tempdir().unwrap();
    DataFolder::open(folder.path(), None).unwrap();
    write_backup(folder.path(), &[]);
    machine::run(async |cores| {
        let config = sample::node_config(folder.path());
        let replica = Replica::open(Engine::temporary(1), cores, config.datadir, 2, config.replica).unwrap();
        replica.change_source(SourceOptions { host: Some("h".into()), ..SourceOptions::default() }).await.unwrap()
    });
    let content = |name| {
        let file = fs::read_to_string(folder.path().join(name)).unwrap();
        file.rsplit_once(",\"crc32\"").unwrap().0.into()
    };
    JSON_FILES.map(content).into()
}
