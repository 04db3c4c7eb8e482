//! Faults that seeds have found. Any change to the code sends a seed another way, so each is staged here.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use epochline::binlog::DumpRequest;
use epochline::runtime::{self, File, sleep};
use epochline::server::Node;

use crate::disk::Disk;
use crate::process::{Crash, Process};
use crate::simulate;
use crate::site::{SOURCE_ID, Site};
use crate::workload::{self, Writer};
use crate::world::World;

const POLL: Duration = Duration::from_millis(10);

fn check<F: Future<Output = ()> + 'static>(seeds: u64, play: fn(Rc<World>, PathBuf) -> F) {
    (0..seeds).for_each(|seed| assert_eq!(simulate(seed, false, play).failure, None, "seed {seed}"));
}

async fn until_up(site: &Site) -> Node {
    loop {
        match site.node() {
            Some(node) => return node,
            None => sleep(POLL).await,
        }
    }
}

/// Runs `work` as a client of a source that has its tables and meets no other faults. The site checks each restart.
async fn with_source(world: Rc<World>, folder: PathBuf, work: impl AsyncFnOnce(&Writer) + 'static) {
    let model = Rc::default();
    let source = Site::launch(&world, &model, &folder, SOURCE_ID);
    source.is_spared.set(true);
    let (client, (done, end)) = (Process::client(&world, "writer"), tokio::sync::oneshot::channel());
    let writer = Writer { world, model, source, makes_large_changes: false };
    client.spawn_thread(async move {
        while !workload::change_schema(&writer.world, &writer.source).await {
            sleep(POLL).await;
        }
        work(&writer).await;
        done.send(()).unwrap();
    });
    runtime::timeout(Duration::from_secs(60), end).await.expect("the client hangs").unwrap();
}

async fn cut_power(site: &Site) {
    site.process.borrow().crash(Crash::PowerCut);
    until_up(site).await;
}

#[test]
fn a_small_file_does_not_outlive_a_new_file_that_it_names() {
    check(100, |world, folder| async move {
        let folder = folder.join("disk");
        let disk = Rc::new(RefCell::new(Disk::new(folder.clone())));
        let (process, [named, list]) = (Process::server(&world, "server", disk.clone()), ["named", "list"]);
        let (own, paths) = (process.clone(), [named, list].map(|name| folder.join(name)));
        process.doom.set(Some((Crash::PowerCut, world.within(4..9))));
        process.spawn_thread(async move {
            File::open(&paths[0]).unwrap();
            runtime::write_atomically(&paths[1], named.as_bytes()).unwrap();
            own.crash(Crash::PowerCut);
        });
        process.ended().await;
        disk.borrow_mut().thaw();
        assert!(folder.join(named).exists() || !folder.join(list).exists());
    });
}

#[test]
fn epochs_that_are_closed_early_do_not_pile_up_behind_a_stuck_sync() {
    check(16, |world, folder| {
        with_source(world, folder, async |writer| {
            let (engine, process) = (until_up(&writer.source).await.engine, writer.source.process.borrow().clone());
            process.is_disk_stuck.set(true);
            for _ in 0..5 {
                let _ = runtime::timeout(20 * POLL, writer.attempt(&mut None)).await;
                let engine = engine.clone();
                process.spawn_thread(async move { _ = engine.close_epoch().await });
            }
            cut_power(&writer.source).await;
        })
    });
}

#[test]
fn a_late_request_on_an_abandoned_connection_does_not_end_the_live_dump() {
    check(1, |world, folder| {
        with_source(world, folder, async |writer| {
            let binlog = until_up(&writer.source).await.binlog.unwrap();
            let request = DumpRequest { offset: 4, server_id: 2, checksum: Some(true), ..DumpRequest::default() };
            let dump = |connection_id| binlog.dump(DumpRequest { connection_id, ..request.clone() });
            let mut live = dump(8).unwrap();
            assert!(dump(7).is_err());
            assert!(live.next_events(|_| ()).await.is_ok());
            let _later = dump(9).unwrap();
            assert!(live.next_events(|_| ()).await.is_err());
        })
    });
}

#[test]
fn what_a_start_finds_in_the_cache_after_a_failed_sync_survives_a_power_cut() {
    check(24, |world, folder| {
        with_source(world, folder, async |writer| {
            let (process, mut connection) = (writer.source.process.borrow().clone(), None);
            while process.is_alive() {
                process.good_syncs.update(|left| left.or(Some(writer.world.within(3..12))));
                writer.attempt(&mut connection).await;
            }
            until_up(&writer.source).await;
            cut_power(&writer.source).await;
        })
    });
}
