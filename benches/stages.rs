//! Each stage of a row's way from a client to a replica, alone. Rows have sysbench's shape.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use epochline::binlog::event::{self, EventBuffer};
use epochline::binlog::{EpochEncoder, Identity, Position};
use epochline::epoch::Epoch;
use epochline::mysql::{Cell, ColumnInfo, Param, ResultSink};
use epochline::replica::{Applier, Group, Grouper, Tuning};
use epochline::runtime::{self, Backend, Cores, SegmentWriter};
use epochline::sql::admin::Admin;
use epochline::sql::{Login, Services, Session};
use epochline::stamp::{Provenance, Stamp};
use epochline::store::{Edit, RowRef, Table};
use epochline::suma::{Change, EpochChanges, Limits, Piece, Suma};
use epochline::txn::{Cadence, Engine, TxnOptions, system};
use rand::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLE_ROWS: u32 = 1_000_000;
const EPOCH_ROWS: u32 = 10_000;
const COMMIT_ROWS: usize = 10;

struct Discard;

impl ResultSink for Discard {
    fn columns(&mut self, _: &[ColumnInfo]) {}

    fn cell(&mut self, cell: Cell<'_>) {
        black_box(cell);
    }

    fn is_full(&self) -> bool {
        false
    }

    async fn flush(&mut self) -> epochline::error::Result<()> {
        Ok(())
    }
}

fn run<T>(task: impl Future<Output = T>) -> T {
    runtime::block_on(Backend::detect(), task).unwrap()
}

/// Times `iterations` calls of `step` on one executor.
fn timed(iterations: u64, mut step: impl AsyncFnMut()) -> Duration {
    run(async {
        let start = Instant::now();
        for _ in 0..iterations {
            step().await;
        }
        start.elapsed()
    })
}

/// A full table on a running engine.
struct Fixture {
    cores: Cores,
    engine: Arc<Engine>,
    table: Arc<Table>,
    session: Session,
    rng: StdRng,
}

fn row(table: &Table, id: u32) -> Vec<u8> {
    system::image(table.layout(), &[&id.to_le_bytes(), &id.to_le_bytes(), &[b'c'; 120], &[b'p'; 60]])
}

impl Fixture {
    fn new() -> Self {
        let cores = Cores::start(&Cores::available_cpus(), Backend::detect()).unwrap();
        let engine = Engine::temporary(cores.count());
        let services = Services::new(engine.clone(), Admin::new(engine.clone(), None, None, Vec::new()));
        let login = Login {
            connection_id: 1,
            user: "root".into(),
            host: "".into(),
            collation_id: 8,
            found_rows: false,
            access: epochline::accounts::Access::unrestricted(),
        };
        let mut session = Session::new(services, login).unwrap();
        let table = run(async {
            let create = "CREATE TABLE d.t (id INT PRIMARY KEY, k INT, c CHAR(120), pad CHAR(60)) CHARSET=latin1";
            for sql in ["CREATE DATABASE d", create] {
                session.query(sql.as_bytes(), &mut Discard).await.unwrap();
            }
            let table = engine.catalog().tables("d").next().unwrap().clone();
            for id in 0..TABLE_ROWS {
                let mut txn = engine.begin(TxnOptions::default());
                txn.insert(&table, &row(&table, id)).await.unwrap();
                txn.commit().await.unwrap();
            }
            table
        });
        let cadence = Cadence { epoch: Duration::from_millis(100), global_checkpoint: Duration::from_secs(2) };
        engine.start(&cores, cadence);
        Self { cores, engine, table, session, rng: StdRng::seed_from_u64(1) }
    }

    /// An epoch that updates random rows.
    fn epoch(&mut self) -> EpochChanges {
        let piece = |lsn| {
            let mut changes = Vec::new();
            for _ in 0..COMMIT_ROWS {
                let image = row(&self.table, self.rng.random_range(0..TABLE_ROWS));
                Change::Update { before: &image[..], after: &image[..] }.encode(
                    Provenance::LOCAL,
                    &mut { Stamp::PENDING },
                    &mut changes,
                );
            }
            Piece {
                lsn,
                stamp: Stamp { time: lsn, server_id: 2 },
                format: Default::default(),
                table: self.table.schema.clone(),
                changes: changes.into(),
                passive: false,
            }
        };
        let pieces = (0..u64::from(EPOCH_ROWS) / COMMIT_ROWS as u64).map(piece).collect();
        EpochChanges { epoch: Epoch(1), partitions: vec![pieces], ..Default::default() }
    }

    fn encode(&self, changes: &EpochChanges, out: &mut EventBuffer) {
        let mut encoder =
            EpochEncoder::new(Identity { server_id: 1, history: 1 }, changes, Epoch::NONE, &Default::default())
                .unwrap();
        encoder.begin(&self.engine.catalog().system_table(system::APPLY_STATUS).schema, 1, 0, out);
        while encoder.fill(usize::MAX, out) {}
    }

    fn encoded_epoch(&mut self) -> Bytes {
        let (changes, mut out) = (self.epoch(), EventBuffer::new(4));
        self.encode(&changes, &mut out);
        out.bytes.into()
    }
}

fn receive(mut stream: Bytes) -> Group {
    let mut grouper = Grouper::new(Position { file: "binlog.000001".into(), offset: 4 }, true);
    loop {
        let event = stream.split_to(event::first(&stream).unwrap().len());
        if let Some(group) = grouper.push(event).unwrap() {
            return group;
        }
    }
}

fn statements(criterion: &mut Criterion, Fixture { session, engine, table, rng, .. }: &mut Fixture) {
    let mut group = criterion.benchmark_group("statement");
    let prepared = [
        ("select by key", "SELECT c FROM d.t WHERE id = ?"),
        ("select 100 rows", "SELECT c FROM d.t WHERE id >= ? LIMIT 100"),
        ("update by key", "UPDATE d.t SET k = k + 1 WHERE id = ?"),
    ];
    for (name, sql) in prepared {
        let mut statement = session.prepare(sql.as_bytes()).unwrap();
        let mut step = async || {
            let id = Param::Int(rng.random_range(0..TABLE_ROWS).into());
            session.execute(&mut statement, &[id], &mut Discard).await.unwrap();
        };
        group.bench_function(name, |bencher| bencher.iter_custom(|iterations| timed(iterations, &mut step)));
    }
    let mut text = async || {
        let sql = format!("SELECT c FROM d.t WHERE id = {}", rng.random_range(0..TABLE_ROWS));
        session.query(sql.as_bytes(), &mut Discard).await.unwrap();
    };
    group.bench_function("select by key, as text", |bencher| bencher.iter_custom(|count| timed(count, &mut text)));

    let mut commit = async || {
        let (mut txn, mut key) = (engine.begin(TxnOptions::default()), Vec::new());
        for _ in 0..COMMIT_ROWS {
            let image = row(table, rng.random_range(0..TABLE_ROWS));
            let overwrite = |_: RowRef, new: &mut Vec<u8>| {
                new.extend(&image);
                Ok(Edit::Update)
            };
            txn.modify(table, table.schema.primary_key_of(&image, &mut key), overwrite).await.unwrap();
        }
        txn.commit().await.unwrap();
    };
    group.bench_function("commit of ten rows", |bencher| bencher.iter_custom(|count| timed(count, &mut commit)));
}

fn epochs(criterion: &mut Criterion, fixture: &mut Fixture) {
    let mut group = criterion.benchmark_group("epoch");
    group.throughput(Throughput::Elements(EPOCH_ROWS.into()));
    let (changes, stream) = (fixture.epoch(), fixture.encoded_epoch());

    let suma = Suma::new(1, Limits { max_epochs: 100, max_bytes: 500 << 20 });
    let (mut subscription, mut epoch) = (suma.subscribe(), Epoch::NONE);
    let mut buffer = async || {
        epoch = epoch.next();
        for piece in changes.pieces() {
            suma.add(0, epoch, Piece { table: piece.table.clone(), changes: piece.changes.clone(), ..*piece });
        }
        suma.complete(EpochChanges { epoch, ..Default::default() }).await;
        let received = subscription.next().await;
        subscription.acknowledge(received.epoch);
    };
    group.bench_function("SUMA", |bencher| bencher.iter_custom(|count| timed(count, &mut buffer)));

    let mut out = EventBuffer::new(4);
    group.bench_function("encode", |bencher| bencher.iter(|| (fixture.encode(&changes, &mut out), out.advance())));

    let folder = tempfile::tempdir().unwrap();
    let new_segment = || SegmentWriter::create(&folder.path().join("segment")).unwrap();
    group.bench_function("append to a segment", |bencher| {
        bencher.iter_batched_ref(new_segment, |segment| segment.append(&stream, &[]).unwrap(), BatchSize::PerIteration)
    });
    group.bench_function("receive", |bencher| bencher.iter(|| receive(stream.clone())));

    // Without its marker an epoch can be applied again and again.
    let mut groups: Vec<_> = (0..50).map(|_| receive(fixture.encoded_epoch())).collect();
    groups.iter_mut().for_each(|group| drop(group.events.remove(2)));
    let tuning = Tuning::default();
    let mut applier = Applier::new(fixture.engine.clone(), &fixture.cores, 1, &[], Arc::new(tuning));
    let mut groups = groups.iter().cycle();
    let mut apply = async || {
        let lsn = applier.apply(groups.next().unwrap(), std::future::pending).await.unwrap();
        fixture.engine.make_durable(lsn).await;
    };
    group.bench_function("apply", |bencher| bencher.iter_custom(|count| timed(count, &mut apply)));
}

/// What it would cost a statement to ask a row's own core for it, rather than take the partition's latch.
fn between_cores(criterion: &mut Criterion, fixture: &Fixture) {
    let ((requests, mut inbox), (outbox, mut replies)) = (runtime::ring(1), runtime::ring(1));
    fixture.cores.spawn(fixture.cores.count() - 1, move || async move {
        while let Some(()) = inbox.pop().await {
            outbox.push(()).await;
        }
    });
    let mut ask = async || assert!(requests.push(()).await && replies.pop().await.is_some());
    criterion.bench_function("ring/there and back", |bencher| bencher.iter_custom(|count| timed(count, &mut ask)));
}

fn stages(criterion: &mut Criterion) {
    let mut fixture = Fixture::new();
    statements(criterion, &mut fixture);
    epochs(criterion, &mut fixture);
    between_cores(criterion, &fixture);
}

criterion_group! {
    name = benches;
    // Short, because the stages that commit write real redo.
    config = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2)).sample_size(20);
    targets = stages
}
criterion_main!(benches);
