//! The error numbers below are MySQL 8.4's for the same statements, but for 1235.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::schema::{Column, IndexDef};
use crate::syntax::parse_admin;
use crate::value::ColumnType;

/// The database `d` with the table `t`.
struct OneTable(TableDef);

impl Definitions for OneTable {
    fn database_collation(&self, name: &str) -> Result<Collation> {
        (name == "d").then_some(self.0.collation).ok_or_else(|| Error::new(Code::UNKNOWN_DATABASE, name))
    }

    fn table_def(&self, name: &TableName) -> Result<&TableDef> {
        (*name == self.0.name).then_some(&self.0).ok_or_else(|| Error::new(Code::UNKNOWN_TABLE, name.to_string()))
    }
}

fn parse_in(database: Option<&str>, sql: &str) -> Result<Option<Ddl>> {
    let columns = vec![Column::new("a", ColumnType::Year)];
    let mut def = TableDef::new(TableName::new("d", "t"), Collation::Latin1SwedishCi, columns, vec![0]);
    def.indexes.push(IndexDef::new("i", vec![0], false));
    parse_ddl(sql, DdlContext::new(database, &OneTable(def), &DdlSettings::default()))
}

fn parse(sql: &str) -> Result<Option<Ddl>> {
    parse_in(Some("d"), sql)
}

fn table(body: &str) -> Result<TableDef> {
    match parse(&format!("CREATE TABLE t {body}"))? {
        Some(Ddl::CreateTable { def, .. }) => Ok(def),
        other => panic!("{other:?}"),
    }
}

#[test]
fn reads_columns_defaults_and_keys() {
    let def = table(
        "(id INTEGER NOT NULL AUTO_INCREMENT, k SMALLINT DEFAULT '-2' NOT NULL, c CHAR(120) DEFAULT 'é ' NOT NULL,
          `a``b` VARBINARY(4) DEFAULT 0x41ff UNIQUE, PRIMARY KEY USING HASH (ID), KEY (k), INDEX (k, c) USING BTREE)
         ENGINE = ndbcluster, AUTO_INCREMENT=7;",
    )
    .unwrap();
    let defaults: Vec<_> = def.columns.iter().map(|column| column.default.as_deref()).collect();
    assert_eq!(defaults, [None, Some(&[0xfe, 0xff][..]), Some(&[0xe9]), Some(&[0x41, 0xff])]);
    let indexes: Vec<_> = def.indexes.iter().map(|index| (&*index.name, &*index.columns, index.unique)).collect();
    assert_eq!(indexes, [("a`b", &[3][..], true), ("k", &[1], false), ("k_2", &[1, 2], false)]);
    assert_eq!((def.name, def.primary_key, def.first_auto_increment), (TableName::new("d", "t"), vec![0], 7));
}

#[test]
fn collations_are_inherited_from_the_nearest_declaration() {
    let types = |options| {
        let body = "(a CHAR, b CHAR CHARSET latin1, c TEXT(100), d BLOB(65536), PRIMARY KEY (a))";
        table(&format!("{body} {options}")).unwrap().columns.iter().map(|column| column.ty).collect::<Vec<_>>()
    };
    let expected = |collation, length_bytes| {
        [
            ColumnType::Char { chars: 1, collation },
            ColumnType::Char { chars: 1, collation: Collation::Latin1SwedishCi },
            ColumnType::Text { length_bytes, collation },
            ColumnType::Text { length_bytes: 3, collation: Collation::Binary },
        ]
    };
    assert_eq!(types(""), expected(Collation::Latin1SwedishCi, 1));
    assert_eq!(types("DEFAULT COLLATE = latin1_bin"), expected(Collation::Latin1Bin, 1));
    assert_eq!(types("CHARACTER SET 'utf8mb4'"), expected(Collation::Utf8mb4AiCi, 2));
}

#[test]
fn invalid_tables_get_mysqls_error() {
    for (rest, code) in [
        ("ID INT", 1060),
        ("KEY (id, id)", 1060),
        ("a INT, KEY (a), KEY A (id)", 1061),
        ("a CHAR(3) AUTO_INCREMENT UNIQUE", 1063),
        ("order INT", 1064),
        ("a VARCHAR", 1064),
        ("a INT NOT NULL DEFAULT NULL", 1067),
        ("a TINYINT DEFAULT 128", 1067),
        ("a CHAR(2) DEFAULT 'abc'", 1067),
        ("a INT AUTO_INCREMENT UNIQUE DEFAULT 1", 1067),
        ("a INT KEY", 1068),
        (&"KEY (id), ".repeat(64)[..638], 1069),
        ("a VARBINARY(3069), KEY (id, a)", 1071),
        ("KEY (a)", 1072),
        ("a CHAR(256)", 1074),
        ("a VARCHAR(16384) CHARSET utf8mb4", 1074),
        ("a INT AUTO_INCREMENT, KEY (id, a)", 1075),
        ("a SERIAL, b SERIAL", 1075),
        ("a TEXT DEFAULT ''", 1101),
        ("a CHAR CHARSET nope", 1115),
        (&"a INT, ".repeat(1017)[..7117], 1117),
        ("a VARBINARY(65529)", 1118),
        ("`a ` INT", 1166),
        ("a BLOB UNIQUE", 1170),
        ("a VARBINARY(3) COLLATE latin1_bin", 1253),
        ("a CHAR COLLATE nope", 1273),
        ("KEY `primary` (id)", 1280),
        ("a INT(256)", 1439),
        (&format!("{} INT", "a".repeat(65)), 1059),
    ] {
        assert_eq!(table(&format!("(id INT PRIMARY KEY, {rest})")).unwrap_err().code().0, code, "{rest}");
    }
    assert_eq!(table("(id INT NULL, PRIMARY KEY (id))").unwrap_err().code().0, 1171);
    assert!(table("(id INT PRIMARY KEY, a VARBINARY(65528))").is_ok());
}

#[test]
fn refusals_name_the_feature() {
    for (sql, feature) in [
        ("CREATE TABLE t (a INT KEY) ENGINE=MyISAM", "ENGINE=MyISAM"),
        ("CREATE TABLE t (a INT KEY) PARTITION BY HASH (a)", "PARTITION"),
        ("CREATE TABLE t (a INT KEY) COMMENT 'NDB_TABLE=NOLOGGING=1,TTL=9@a'", "NDB_TABLE=TTL"),
        ("CREATE TABLE t (a INT KEY, b GEOMETRY)", "GEOMETRY"),
        ("CREATE TABLE t (a INT KEY CHECK (a > 0))", "CHECK"),
        ("CREATE TABLE t (a INT KEY DEFAULT (1 + 1))", "DEFAULT"),
        ("CREATE TABLE t (a INT KEY, CONSTRAINT f FOREIGN KEY (a) REFERENCES u (a))", "FOREIGN KEY"),
        ("CREATE ALGORITHM=MERGE DEFINER=u VIEW v AS SELECT 1", "CREATE VIEW"),
        ("CREATE TEMPORARY TABLE t (a INT KEY)", "TEMPORARY"),
    ] {
        let error = parse(sql).unwrap_err();
        assert!(error.code() == Code::UNSUPPORTED && error.message().contains(feature), "{sql}: {error}");
    }
}

#[test]
fn names_are_qualified() {
    let names = vec![TableName::new("d", "a"), TableName::new("e", "select")];
    assert_eq!(parse("drop table if exists a, e.select"), Ok(Some(Ddl::DropTables { names, if_exists: true })));
    assert_eq!(parse("DROP TABLE a, d.a").unwrap_err().code().0, 1066);
    assert_eq!(parse("CREATE TABLE e.t (a INT KEY)").unwrap_err().code().0, 1049);
    assert_eq!(parse_in(None, "TRUNCATE t").unwrap_err().code().0, 1046);
    assert_eq!(parse("INSERT INTO t VALUES (1)"), Ok(None));
}

#[test]
fn an_index_can_be_replaced_in_either_order() {
    let replace = parse("ALTER TABLE t ADD UNIQUE KEY i (a), DROP INDEX i").unwrap();
    assert_eq!(replace, parse("ALTER TABLE t DROP KEY i, ALGORITHM=COPY, ADD CONSTRAINT i UNIQUE (a)").unwrap());
}

const STARTS: &[&str] = &["CREATE TABLE t (a ", "CREATE DATABASE d ", "ALTER TABLE t ", "SHOW ", "CHANGE MASTER TO "];
const PIECES: &str = "( ) , . = - ; ' ` \" \\ /* é \r\n 0 4294967295 1e999 0xf a INT TEXT CHAR KEY DEFAULT ADD CHARSET";

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_jumble_belongs_to_exactly_one_grammar(
        start in prop::sample::select(STARTS),
        pieces in prop::collection::vec(prop::sample::select(PIECES.split(' ').collect::<Vec<_>>()), 0..10),
    ) {
        let sql = format!("{start}{}", pieces.join(" "));
        prop_assert_ne!(parse(&sql) == Ok(None), parse_admin(&sql) == Ok(None));
    }
}
