//! The protocol's integers, parameters and result rows, and text that is quoted into SQL.

use std::cell::RefCell;

use epochline::mysql::{Client, ConnectOptions, Param, Put, Reader, quote_identifier, quote_string};
use epochline::runtime::{Backend, block_on};
use epochline::schema::{Ddl, TableName};
use epochline::syntax::{self, Encoding, Template};
use epochline::txn::Catalog;
use epochline::value::{Charset, Collation, Datum};
use mysql::prelude::Queryable;
use mysql::{Row, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::common::{PASSWORD, Server};

/// Of every width.
fn number() -> impl Strategy<Value = u64> {
    prop_oneof![(any::<u64>(), 0..64).prop_map(|(number, shift)| number >> shift), 249..257u64]
}

proptest! {
    #![proptest_config(crate::cases(512))]

    #[test]
    fn integers_and_strings_read_back_unless_cut(number in number(), length in 0..300usize, name in "[^\0]{0,4}") {
        let (mut packet, text) = (Vec::new(), vec![number as u8; length]);
        packet.put_varint(number);
        packet.put_counted(&text);
        packet.put_terminated(name.as_bytes());
        let read = |end: usize| {
            let mut reader = Reader(&packet[..end]);
            Some((reader.varint().ok()?, reader.counted().ok()?, reader.terminated().ok()?, reader.is_empty()))
        };
        prop_assert_eq!(read(packet.len()), Some((number, &text[..], name.as_bytes(), true)));
        prop_assert!((0..packet.len()).all(|end| read(end).is_none()));
    }

    #[test]
    fn a_quoted_string_is_one_literal_with_the_same_text(text in "['\"`\\\\\0\n\r\x1a%_0n#/*;? é😀-]{0,10}") {
        let (sql, mut template) = (format!("DELETE FROM t WHERE a = {} AND b = 1", quote_string(&text)), Template::default());
        prop_assert_eq!((template.lift(sql.as_bytes()), template.literals.len()), (Ok(true), 2));
        let encoding = Encoding { client: Charset::Utf8mb4, connection: Collation::Utf8mb4AiCi };
        prop_assert_eq!(template.literals[0].value(sql.as_bytes(), encoding), Ok(Datum::text(text)));
    }

    #[test]
    fn a_quoted_name_is_the_same_name(names in proptest::array::uniform2("['\"`\\\\\n.,#/*!;? 1é-]{0,8}[`\\\\a]")) {
        let sql = format!("TRUNCATE {}.{}", quote_identifier(&names[0]), quote_identifier(&names[1]));
        let parsed = syntax::parse_ddl(&sql, syntax::DdlContext::new(None, &Catalog::new(1, 0), &Default::default()));
        prop_assert_eq!(parsed, Ok(Some(Ddl::Truncate { name: TableName::new(&names[0], &names[1]) })));
    }
}

/// Enough of them to need several bytes of a NULL bitmap.
fn values() -> impl Strategy<Value = Vec<Value>> {
    let value = prop_oneof![
        Just(Value::NULL),
        number().prop_map(|number| Value::Int(number as i64)),
        number().prop_map(|number| Value::Int(!number as i64)),
        (1 << 63..=u64::MAX).prop_map(Value::UInt),
        proptest::num::f64::NORMAL.prop_map(Value::Double),
        (".{0,3}", 0..100usize).prop_map(|(text, copies)| Value::from(text.repeat(copies))),
    ];
    vec(value, 1..20)
}

fn select(items: impl Iterator<Item = String>) -> String {
    format!("SELECT {}", items.collect::<Vec<_>>().join(", "))
}

/// Reads `text` as a value of the same kind as `like`.
fn from_text(text: Option<Vec<u8>>, like: &Value) -> Value {
    let Some(text) = text.map(|bytes| String::from_utf8(bytes).unwrap()) else { return Value::NULL };
    match like {
        Value::Int(_) => Value::Int(text.parse().unwrap()),
        Value::UInt(_) => Value::UInt(text.parse().unwrap()),
        Value::Double(_) => Value::Double(text.parse().unwrap()),
        _ => text.into(),
    }
}

#[test]
fn another_client_gets_its_values_back_in_binary_and_in_text_rows() {
    let server = Server::start(1, &[]);
    let conn = RefCell::new(server.connect());
    proptest!(crate::cases(200), |(values in values())| {
        let mut conn = conn.borrow_mut();
        let row: Row = conn.exec_first(select(values.iter().map(|_| "?".into())), values.clone())?.unwrap();
        prop_assert_eq!(&row.unwrap(), &values);

        let literal = |value: &Value| match value {
            Value::Double(number) => format!("{number:e}"),
            other => other.as_sql(false),
        };
        let row: Row = conn.query_first(select(values.iter().map(literal)))?.unwrap();
        let cells = row.unwrap().into_iter().zip(&values);
        prop_assert_eq!(&cells.map(|(cell, like)| from_text(mysql::from_value(cell), like)).collect::<Vec<_>>(), &values);
    });
}

fn param(value: &Value) -> Param<'_> {
    match value {
        Value::Int(number) => Param::Int(*number),
        Value::UInt(number) => Param::UInt(*number),
        Value::Double(number) => Param::Double(*number),
        Value::Bytes(text) => Param::Text(text),
        _ => Param::Null,
    }
}

#[test]
fn our_client_gets_its_parameters_back() {
    let server = Server::start(1, &[]);
    let (host, user, password) = ("127.0.0.1".into(), "root".into(), PASSWORD.into());
    let options = ConnectOptions { host, port: server.port, user, password, ..ConnectOptions::default() };
    let echo = async {
        let (mut client, mut runner) = (Client::connect(&options).await.unwrap(), TestRunner::new(crate::cases(200)));
        for _ in 0..runner.config().cases {
            let values = values().new_tree(&mut runner).unwrap().current();
            let statement = client.prepare(&select(values.iter().map(|_| "?".into()))).await.unwrap();
            let mut answer = client.execute(statement, &values.iter().map(param).collect::<Vec<_>>()).await.unwrap();
            let cells = answer.rows.remove(0).into_iter().zip(&values);
            assert_eq!(cells.map(|(cell, like)| from_text(cell, like)).collect::<Vec<_>>(), values);
        }
    };
    block_on(Backend::Epoll, echo).unwrap();
}
