//! Backups, taken over the network by a client on a machine of its own, whose power fails during or after each.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use epochline::backup::{self, Backup, Describe};
use epochline::epoch::Epoch;
use epochline::mysql::Client;
use epochline::runtime::{self, Cores};
use epochline::sql::admin;
use epochline::txn::Engine;

use crate::disk::Disk;
use crate::process::{Crash, Process};
use crate::site::Site;
use crate::view::View;
use crate::world::World;

const NAME: &str = "backup client";

/// What the backup restores to, with its epoch as the applied one. `None` if it is refused as incomplete.
pub async fn take_and_restore(world: &Rc<World>, source: &Site, folder: PathBuf) -> Option<View> {
    let disk = Rc::new(RefCell::new(Disk::new(folder.clone())));
    let (process, is_reported) = (Process::server(world, NAME, disk.clone()), Rc::new(Cell::new(false)));
    match world.within(0..6) {
        0 => process.doom.set(Some((Crash::PowerCut, world.within(0..14)))),
        1 => process.good_syncs.set(Some(world.within(0..2))),
        _ => {}
    }
    let (client_process, report, login, path) = (process.clone(), is_reported.clone(), source.login(), folder.clone());
    process.spawn_thread(async move {
        if let Ok(mut client) = Client::connect(&login).await {
            report.set(backup::download(&mut client, &path, |_| ()).await.is_ok() && client_process.is_alive());
        }
        client_process.crash(Crash::PowerCut);
    });
    process.ended().await;
    disk.borrow_mut().thaw();
    match Backup::open(&folder) {
        Ok(backup) => {
            world.count(NAME, "backup");
            Some(restore(&backup).await)
        }
        Err(error) => {
            assert!(!is_reported.get(), "promise 3: a finished backup is lost to a power cut: {error}");
            world.count(NAME, "unfinished backup");
            None
        }
    }
}

async fn restore(backup: &Backup) -> View {
    let (engine, (cores, threads)) = (Engine::temporary(2), Cores::simulated(2));
    threads.into_iter().for_each(|thread| drop(runtime::spawn(thread)));
    let describe = Describe { database: admin::create_database_sql, table: admin::create_table_sql };
    backup::load(backup, &engine, &cores, describe, drop).await.expect("a backup that opens restores");
    View { applied: Epoch(backup.manifest.origin.epoch), ..View::of_engine(&engine) }
}
