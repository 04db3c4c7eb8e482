//! `mysql.ndb_replication`: which row holds, what is refused, and how each `binlog_type` logs.

use mysql::prelude::Queryable;

use crate::{Pair, deliver, read, start, support, write};

const TABLE: &str = "CREATE TABLE r (id INT PRIMARY KEY, v INT NOT NULL, ts INT UNSIGNED NOT NULL)";
const FOUR: &str = "a INT UNSIGNED, b INT UNSIGNED, c BIGINT UNSIGNED, d INT UNSIGNED, PRIMARY KEY (a, b, c, d)";

fn rule(values: &str) -> String {
    format!("INSERT INTO mysql.ndb_replication VALUES {values}")
}

#[test]
fn a_statement_shows_the_rule_and_its_program() {
    let server = start(1, &[]);
    write(&server, TABLE);
    let shown = || read(&server, "SHOW CONFLICT RULES FOR t.r").remove(0);
    assert!(shown().starts_with("t r LATEST_WRITE_WINS  0  write: if change stamp < row stamp, reject"), "{}", shown());
    write(&server, &rule("('T', '_', 2, 7, 'NDB$EPOCH()')"));
    assert!(shown().starts_with("t r NONE  0  write: apply\nupdate: if row missing, skip; apply"), "{}", shown());
    write(&server, &format!("CREATE TABLE r$ex ({FOUR}, id BIGINT); {}", rule("('%', 'R', 1, 9, 'NDB$MAX(ts)')")));
    let expected = "t r NDB$MAX(ts) ('%', 'R', 1) 9 r$ex write: if row exists, reject ROW_ALREADY_EXISTS; apply\n\
        update: if row missing, reject ROW_DOES_NOT_EXIST; if row exists and after.ts <= stored.ts, reject DATA_IN_CONFLICT; apply\n\
        delete: if row missing, reject ROW_DOES_NOT_EXIST; if before.ts <> stored.ts, reject DATA_IN_CONFLICT; apply";
    assert_eq!(shown(), expected);
}

#[test]
fn the_statement_that_breaks_a_rule_fails() {
    let server = start(1, &[]);
    write(&server, TABLE);
    let mut conn = server.connect();
    conn.query_drop("USE t").unwrap();
    for (values, code) in [
        ("('t', 'r%', 0, 7, NULL), ('t', '%r', 0, 7, NULL)", 1625),
        ("('t', 'r', 0, 7, 'NDB$NEWEST(ts)')", 1626),
        ("('t', 'r', 0, 7, '')", 1626),
        ("('t', 'r', 0, 7, 'NDB$MAX(v)')", 1005),
        ("('t', 'r', 0, 7, 'NDB$MAX(TS)')", 1005),
        ("('t', 'r', 0, 3, 'NDB$MAX(ts)')", 1005),
        ("('t', 'r', 0, 9, 'NDB$OLD(ts)')", 1005),
        ("('t', 'r', 1, 2, 'NDB$EPOCH2()')", 1005),
        ("('t', 'r', 2, 7, 'NDB$EPOCH()'), ('t', 'r', 1, 2, NULL)", 1005),
    ] {
        for begin in ["BEGIN", "COMMIT"] {
            conn.query_drop(begin).unwrap();
            assert_eq!(support::failure(&mut conn, &rule(values)), Some(code), "{values}");
        }
    }
    assert_eq!(server.one::<u32>("SELECT COUNT(*) FROM mysql.ndb_replication"), 0);

    write(&server, &rule("('t', 'r', 0, 7, 'NDB$OLD(ts)')"));
    let extended = "NDB$a INT UNSIGNED, NDB$b INT UNSIGNED, NDB$c BIGINT UNSIGNED, NDB$d INT UNSIGNED, PRIMARY KEY (NDB$a, NDB$b, NDB$c, NDB$d)";
    for columns in [
        "id INT PRIMARY KEY".to_owned(),
        format!("{FOUR}, id SMALLINT NOT NULL"),
        format!("{FOUR}, id INT NOT NULL, remark INT NOT NULL"),
        format!("{extended}, id INT"),
        format!("{extended}, v$OLD VARCHAR(9)"),
        format!("{extended}, NDB$OP_TYPE ENUM('a', 'b')"),
    ] {
        assert_eq!(support::failure(&mut conn, &format!("CREATE TABLE r$EX ({columns})")), Some(1005), "{columns}");
    }
}

#[test]
fn each_binlog_type_logs_its_columns_and_a_replica_follows() {
    let pair = Pair::apart(&[], "SELECT 1");
    pair.b.point_at(&pair.a, &pair.a.position());
    let (whole, key) = (|v: i64| Some(vec![1, v, 7]), Some(vec![1]));
    for (binlog_type, update, deleted) in [
        (0, (whole(0), whole(5)), whole(5)),
        (2, (None, Some(vec![1, 5])), key.clone()),
        (3, (None, whole(5)), whole(5)),
        (4, (Some(vec![1, 0]), Some(vec![1, 5])), key.clone()),
        (6, (Some(vec![1, 0]), Some(vec![1, 5])), key.clone()),
        (7, (whole(0), whole(5)), whole(5)),
        (8, (key.clone(), Some(vec![5])), key.clone()),
        (9, (key.clone(), Some(vec![5, 7])), whole(5)),
    ] {
        // The table is there before its rule, which holds all the same.
        write(&pair.a, &format!("DROP TABLE IF EXISTS r; {TABLE}; DELETE FROM mysql.ndb_replication"));
        write(
            &pair.a,
            &format!(
                "{}; INSERT INTO r VALUES (1, 0, 7); UPDATE r SET v = 5",
                rule(&format!("('t', 'r', 0, {binlog_type}, NULL)"))
            ),
        );
        deliver(&pair.a, &pair.b);
        assert_eq!(read(&pair.b, "SELECT * FROM t.r"), ["1 5 7"], "{binlog_type}");
        assert_eq!(pair.b.one::<u32>("SELECT binlog_type FROM mysql.ndb_replication"), binlog_type);
        write(&pair.a, "DELETE FROM r");
        deliver(&pair.a, &pair.b);
        assert_eq!(pair.b.one::<u32>("SELECT COUNT(*) FROM t.r"), 0);

        let changes = support::binlog::groups(&pair.a).into_iter().flat_map(|group| group.changes);
        let images: Vec<_> =
            changes.inspect(|change| assert_eq!(change.table, "r")).map(|it| (it.before, it.after)).collect();
        assert_eq!(images[images.len() - 3..], [(None, whole(0)), update, (deleted, None)], "{binlog_type}");
    }
}
