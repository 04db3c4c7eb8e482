//! Change entries, redo records and images.

use std::collections::BTreeMap;

use bytes::Bytes;
use epochline::epoch::Epoch;
use epochline::recovery::image::{ImageDecoder, ImageEncoder, Part};
use epochline::runtime::{Backend, block_on};
use epochline::schema::LogFormat;
use epochline::stamp::{Marks, Provenance, Stamp};
use epochline::store::Commit;
use epochline::store::{Key, RowRef};
use epochline::suma::{Change, Changes};
use epochline::txn::redo::format::{self, FIRST_RECORD_AT, Header, Logging, Record};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::tables::{self, table_and_rows};

/// Lengths around the steps of a varint.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    (any::<u8>(), prop_oneof![0..4usize, 126..130usize, 16_382..16_386usize])
        .prop_map(|(byte, count)| vec![byte; count])
}

fn change() -> impl Strategy<Value = Change<Vec<u8>>> {
    prop_oneof![
        bytes().prop_map(|after| Change::Write { after }),
        (bytes(), bytes()).prop_map(|(before, after)| Change::Update { before, after }),
        bytes().prop_map(|before| Change::Delete { before }),
        bytes().prop_map(|key| Change::DeleteKey { key }),
    ]
}

fn map<'a, A, B>(change: &'a Change<A>, convert: impl Fn(&'a A) -> B) -> Change<B> {
    match change {
        Change::Write { after } => Change::Write { after: convert(after) },
        Change::Update { before, after } => Change::Update { before: convert(before), after: convert(after) },
        Change::Delete { before } => Change::Delete { before: convert(before) },
        Change::DeleteKey { key } => Change::DeleteKey { key: convert(key) },
    }
}

fn provenance() -> impl Strategy<Value = Provenance> {
    let stamp = select(&[Stamp::PENDING, Stamp::ZERO, Stamp { time: 1 << 60, server_id: 7 }][..]);
    (any::<u32>(), 0..32, 0..16u8, stamp).prop_map(|(origin, shift, marks, stamp)| Provenance {
        origin: origin >> shift,
        marks: Marks(marks),
        stamp,
    })
}

proptest! {
    #![proptest_config(crate::cases(256))]

    #[test]
    fn entries_read_back_and_a_cut_leaves_only_whole_ones(
        entries in vec((provenance(), change()), 1..6),
        cut: Index,
    ) {
        let (mut bytes, mut ends, mut last_stamp) = (Vec::new(), vec![0], Stamp::PENDING);
        for (origin, change) in &entries {
            map(change, Vec::as_slice).encode(*origin, &mut last_stamp, &mut bytes);
            ends.push(bytes.len());
        }
        for end in [bytes.len(), cut.index(bytes.len())] {
            let mut changes = Changes::new(&bytes[..end]);
            let owned = |(origin, change): (Provenance, Change<std::ops::Range<usize>>)| (origin, map(&change, |at| bytes[at.clone()].to_vec()));
            let read: Vec<_> = changes.by_ref().map(owned).collect();
            prop_assert_eq!(&read[..], &entries[..ends.partition_point(|&whole| whole <= end) - 1]);
            prop_assert_eq!(changes.is_finished(), ends.contains(&end));
        }
    }

    #[test]
    fn redo_records_read_back_unless_cut_or_changed(
        table: u32,
        logging in select(&[Logging::Unlogged, Logging::Logged, Logging::Passive, Logging::Missed][..]),
        payload in vec(any::<u8>(), 0..40),
        epoch: u64,
        at: Index,
        flip in 1..=255u8,
    ) {
        let log_format = LogFormat::decode([flip % 32, flip, table as u8]);
        let commit = Commit { epoch: Epoch(epoch), stamp: Stamp { time: epoch / 2, server_id: table }, horizon: !epoch };
        let mut changes = [format::begin_changes(table, logging, log_format, 0), payload.clone()].concat();
        format::frame(&mut changes);
        for (mut bytes, record) in [
            (changes, Record::Changes { table, logging, format: log_format, entries: &payload }),
            (format::schema_record(&payload), Record::Schema(&payload)),
            (format::commit_record(commit).into(), Record::Commit(commit)),
            (format::end_record(), Record::End),
        ] {
            let (followed, at) = ([&bytes[..], &payload].concat(), at.index(bytes.len()));
            prop_assert_eq!(Record::decode(&followed), Some((record, bytes.len())));
            prop_assert_eq!(Record::decode(&bytes[..at]), None);
            bytes[at] ^= flip;
            prop_assert_eq!(Record::decode(&bytes), None);
        }
    }

    #[test]
    fn a_redo_header_reads_back(number: u32, synced_bytes: u64, gci_limit: u32) {
        let header = Header { number, synced_bytes, gci_limit };
        let mut file = header.encode();
        file.resize(FIRST_RECORD_AT as usize, 0);
        prop_assert_eq!(Header::decode(&file), Ok(header));
    }
}

proptest! {
    #![proptest_config(crate::cases(48))]

    #[test]
    fn an_image_holds_the_schema_and_each_row_with_its_hidden_columns(
        (def, rows) in table_and_rows(10, 20),
        hidden in vec((0..1u64 << 32, 0..2u8), 20),
    ) {
        let mut stored = BTreeMap::new();
        let encode = async {
            let (engine, table) = tables::create(&def).await;
            for (row, (gci, author)) in rows.iter().zip(hidden) {
                let (image, mut key) = (tables::image(table.layout(), row), Vec::new());
                table.schema.primary_key_of(&image, &mut key);
                stored.insert(key, (table.schema.id, Epoch(gci), author, Stamp { time: gci * 3, server_id: 1 }, image));
            }
            for (key, &(_, gci, author, stamp, ref image)) in &stored {
                let key = Key::new(key);
                table.latch(table.partition_of(key)).load(key, RowRef { image, gci, author }, stamp);
            }
            let cut = engine.cut_at_gci_end().await;
            let mut encoder = ImageEncoder::new(&cut);
            (cut.epoch, std::iter::from_fn(|| encoder.next_record()).map(Bytes::from).collect::<Vec<_>>())
        };
        let (epoch, records) = block_on(Backend::Epoll, encode).unwrap();

        let (mut decoder, mut read) = (ImageDecoder::default(), Vec::new());
        for record in &records {
            prop_assert!(!decoder.is_complete());
            match decoder.decode(record.clone()).unwrap() {
                Part::Head(head) => prop_assert_eq!((head.epoch, &head.tables[0].def), (epoch, &def)),
                Part::Rows { table, rows } => {
                    read.extend(rows.iter().map(|(gci, author, stamp, at)| (table, gci, author, stamp, rows.bytes[at].to_vec())));
                }
                Part::Tombstones(_) | Part::End => {}
            }
        }
        let mut stored: Vec<_> = stored.into_values().collect();
        stored.sort();
        read.sort();
        prop_assert!(decoder.is_complete());
        prop_assert_eq!(read, stored);

        for lost in 0..records.len() {
            let (mut decoder, rest) = (ImageDecoder::default(), [&records[..lost], &records[lost + 1..]].concat());
            prop_assert!(!(rest.into_iter().all(|record| decoder.decode(record).is_ok()) && decoder.is_complete()));
        }
    }
}
