//! What must hold once the faults have ended.

use std::collections::BTreeMap;
use std::sync::Arc;

use epochline::binlog::event::{HEADER_BYTES, Header, kind};
use epochline::binlog::{DumpRequest, Marker};
use epochline::cluster::Role;
use epochline::epoch::Epoch;
use epochline::mysql::{Client, ConnectOptions};
use epochline::runtime::sleep;
use epochline::schema::TableKind;
use epochline::server::Node;
use epochline::txn::{Engine, system};
use mysql::binlog::BinlogVersion;
use mysql::binlog::events::{Event, EventData, FormatDescriptionEvent};

use super::clients::{self, insist, numbers};
use super::{POLL, Run};

/// Each user table's definition and rows, in order.
fn contents(engine: &Arc<Engine>) -> BTreeMap<String, Vec<Vec<u8>>> {
    let catalog = engine.catalog();
    let content = |table: &Arc<epochline::store::Table>| {
        let (def, mut rows) = (table.def(), system::rows(engine, table));
        rows.sort();
        (format!("{} {:?} {:?}", def.name, def.columns, def.indexes), rows)
    };
    catalog.all_tables().filter(|table| table.kind() == TableKind::User).map(content).collect()
}

/// Each logged epoch, with the one before it and its changes. Also whether the binlog has a gap.
async fn logged_epochs(node: &Node) -> (BTreeMap<Epoch, (Epoch, Vec<String>)>, bool) {
    const DO_NOT_WAIT: u16 = 1;
    let request = DumpRequest { offset: 4, flags: DO_NOT_WAIT, checksum: Some(true), ..DumpRequest::default() };
    let (mut dump, mut events) = (node.binlog.as_ref().unwrap().dump(request).unwrap(), Vec::new());
    while dump.next_events(|event| events.push(event.to_vec())).await.unwrap() {}

    let (mut epochs, mut has_gap) = (BTreeMap::new(), false);
    let (mut tables, mut marker, mut changes) = (BTreeMap::new(), None, Vec::new());
    let mut description = FormatDescriptionEvent::new(BinlogVersion::Version4);
    // It begins with a made-up rotation, which stock readers take only after a format description.
    for bytes in events.iter().skip(1).chain([&Vec::new()]) {
        let header = Header::decode(bytes).ok();
        if header.as_ref().is_none_or(|header| [kind::ANONYMOUS_GTID, kind::FORMAT_DESCRIPTION].contains(&header.kind))
        {
            changes.sort();
            if let Some(Marker { epoch, previous, .. }) = marker.take().filter(|_| !changes.is_empty()) {
                assert!(
                    epochs.insert(epoch, (previous, std::mem::take(&mut changes))).is_none(),
                    "{epoch} is logged twice"
                );
            }
        }
        let Some(header) = header else { break };
        has_gap |= header.kind == kind::INCIDENT;
        if header.kind == kind::IGNORABLE {
            marker = marker.or(Marker::decode(&bytes[HEADER_BYTES..bytes.len() - 4]).unwrap());
            continue;
        }
        let event = Event::read(&description, &bytes[..]).unwrap();
        match event.read_data().unwrap() {
            Some(EventData::FormatDescriptionEvent(next)) => {
                description = next.into_owned().with_footer(event.footer())
            }
            Some(EventData::TableMapEvent(table)) => drop(tables.insert(table.table_id(), table.into_owned())),
            Some(EventData::QueryEvent(query)) => changes.push(query.query().into()),
            Some(EventData::RowsEvent(rows)) => {
                let table = &tables[&rows.table_id()];
                // Each binlog has status rows of its own.
                let rows = rows.rows(table).filter(|_| table.table_name() != "ndb_apply_status");
                changes.extend(rows.map(|row| format!("{}: {:?}", table.table_name(), row.unwrap())));
            }
            _ => {}
        }
    }
    (epochs, has_gap)
}

/// Waits until all nodes serve, and returns the data that they all hold.
async fn level_nodes(run: &Run) -> BTreeMap<String, Vec<Vec<u8>>> {
    let servers = run.servers();
    loop {
        sleep(POLL).await;
        let serves = |host: &super::Host| host.running().filter(|_| host.obstacle().is_none());
        let Some(nodes) = servers.iter().map(|host| Some((host, serves(host)?))).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let places: Vec<_> =
            nodes.iter().map(|(_, node)| (node.engine.last_place(), node.engine.settled_epoch())).collect();
        if places.iter().all(|&(place, settled)| place == places[0].0 && settled >= place.epoch) {
            let mut copies =
                nodes.iter().filter(|(host, _)| host.role == Role::Data).map(|(_, node)| contents(&node.engine));
            let first = copies.next().unwrap();
            assert!(copies.all(|copy| copy == first), "the data nodes differ");
            return first;
        }
    }
}

pub async fn nodes_only(run: &Run) {
    level_nodes(run).await;
    for host in run.servers() {
        let users = run.record.users.borrow().clone();
        let check = async || -> epochline::error::Result<()> {
            clients::read(run, &mut Client::connect(&host.login()).await?).await?;
            for user in &users {
                let login = ConnectOptions { user: user.clone(), password: String::new(), ..host.login() };
                Client::connect(&login).await?;
            }
            Ok(())
        };
        while let Err(error) = check().await {
            assert_ne!(error.code(), epochline::error::Code::ACCESS_DENIED, "{} has lost an account", host.name);
            sleep(POLL).await;
        }
    }
}

pub async fn all(run: &Run) {
    let (servers, expected) = (run.servers(), Vec::from_iter(0..run.record.upstream_rows.get()));
    let applied = "SELECT COUNT(*) FROM mysql.ndb_apply_status WHERE server_id = 10 AND epoch = ";
    insist(run, &run.upstream, "SHOW BINARY LOG STATUS").await;
    let last = numbers(&insist(run, &run.upstream, "SELECT MAX(epoch) FROM mysql.ndb_binlog_index").await)[0];
    while numbers(&insist(run, &servers[0], &format!("{applied}{last}")).await) != [1] {
        sleep(POLL).await;
    }
    let journal = numbers(&insist(run, &servers[0], "SELECT number FROM up.journal ORDER BY 1").await);
    assert_eq!(journal, expected, "promise 5: the cluster's applier has skipped or repeated a row");
    nodes_only(run).await;
    let data = level_nodes(run).await;

    let mut binlogs = Vec::new();
    for host in &servers {
        let (epochs, has_gap) = loop {
            insist(run, host, "SHOW BINARY LOG STATUS").await;
            if let Some(node) = host.running() {
                break logged_epochs(&node).await;
            }
        };
        if has_gap {
            assert!(!run.keeps_redo, "the binlog of {} has a gap, though redo could have filled it", host.name);
            run.world.count(host.name, "gap");
        }
        binlogs.push((epochs, has_gap));
    }
    let whole: BTreeMap<_, _> = binlogs.iter().flat_map(|(epochs, _)| epochs.clone()).collect();
    for (epochs, has_gap) in &binlogs {
        epochs.iter().for_each(|(epoch, logged)| assert_eq!(logged, &whole[epoch], "the binlogs differ in {epoch}"));
        assert!(*has_gap || !run.keeps_redo || epochs.len() == whole.len(), "a binlog lacks epochs");
    }

    // With a gap in every binlog, a replica may be right to stop.
    if binlogs.iter().any(|(epochs, has_gap)| !has_gap && epochs.len() == whole.len()) {
        let node = run.downstream.running().unwrap();
        while contents(&node.engine) != data {
            let status = node.replica.status().unwrap();
            assert!(status.applier_error.is_none(), "the replica's applier stops: {:?}", status.applier_error);
            run.world.note("downstream", format_args!("is behind: {:?}", status.receiver_error));
            sleep(5 * POLL).await;
        }
    }
}
