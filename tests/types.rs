//! Every type through replication, a restart and a backup, and time zones by name. `golden/values_*` has the rest.

mod common;

use common::{PASSWORD, Server, epochline, error_code, run_all};
use mysql::Row;
use mysql::prelude::Queryable;
use rand::prelude::*;

/// Each type, and two values in ascending order.
const COLUMNS: [(&str, &str, &str); 18] = [
    ("MEDIUMINT", "-8388608", "8388607"),
    ("BIT(10)", "b'1'", "1023"),
    ("DECIMAL(65,30)", "-1e-30", "12345678901234567890123456789012345.5"),
    ("FLOAT", "-1.5", "3e38"),
    ("DOUBLE", "-1e308", "-5e-324"),
    ("BINARY(3)", "x'00ff'", "'a'"),
    ("CHAR(200) COLLATE utf8mb4_general_ci", "'é'", "'F'"),
    ("VARCHAR(5) CHARSET utf8mb3 COLLATE utf8mb3_unicode_ci", "'ß'", "'st'"),
    ("VARCHAR(5) CHARSET ascii", "'a'", "'B'"),
    ("ENUM('z', 'é') CHARSET latin1", "'z'", "'é'"),
    ("SET('b', 'a')", "'b'", "'a,b'"),
    ("DATE", "'1999-12-31'", "'2000-01-01'"),
    ("TIME(3)", "'-00:00:01.5'", "'-00:00:01.25'"),
    ("DATETIME(6)", "'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"),
    ("TIMESTAMP(1)", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.9'"),
    ("YEAR", "1901", "2155"),
    ("BOOL", "FALSE", "TRUE"),
    ("JSON", "'{\"a\": [1, 2.5, null]}'", "JSON_ARRAY(1.50, DATE '2020-01-02')"),
];

fn fill(server: &Server) {
    let definitions = COLUMNS.iter().enumerate().map(|(at, (ty, ..))| match *ty {
        "JSON" => format!(", c{at} JSON"),
        _ => format!(", c{at} {ty}, UNIQUE KEY (c{at})"),
    });
    let (lows, highs): (Vec<_>, Vec<_>) = COLUMNS.iter().map(|&(_, low, high)| (low, high)).unzip();
    server.run(&format!("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY{})", definitions.collect::<String>()));
    server.run(&format!("INSERT INTO d.t VALUES (3, {}), (1, {})", lows.join(", "), highs.join(", ")));
    server.run("INSERT INTO d.t (id) VALUES (4); UPDATE d.t SET id = 2 WHERE id = 3");
}

/// The rows as each index finds them.
fn contents(server: &Server) -> Vec<Vec<Row>> {
    let query = |(at, (_, low, _))| {
        server.rows(&format!("SELECT * FROM d.t WHERE c{at} IS NOT NULL OR c{at} = {low} ORDER BY c{at}"))
    };
    COLUMNS[..COLUMNS.len() - 1].iter().copied().enumerate().map(query).collect()
}

#[test]
fn every_type_survives_replication_a_restart_and_a_backup() {
    let (mut source, replica) = (Server::start(1, &[]), Server::start(2, &[]));
    replica.follow(&source);
    fill(&source);
    let expected = contents(&source);
    for rows in &expected {
        assert_eq!(rows.iter().map(|row| row.get(0).unwrap()).collect::<Vec<u32>>(), [2, 1]);
    }

    replica.catch_up(&source);
    assert_eq!(contents(&replica), expected);
    source.kill();
    source.restart();
    assert_eq!(contents(&source), expected);

    let (folder, mut restored) = (tempfile::tempdir().unwrap(), Server::stopped(3, &[]));
    assert!(epochline().args(["backup", &source.url()]).arg(folder.path()).output().unwrap().status.success());
    assert!(
        epochline()
            .arg("restore")
            .arg(folder.path())
            .arg("--datadir")
            .arg(restored.datadir())
            .env("EPOCHLINE_ROOT_PASSWORD", PASSWORD)
            .output()
            .unwrap()
            .status
            .success()
    );
    restored.restart();
    assert_eq!(contents(&restored), expected);
}

#[test]
fn named_zones_follow_daylight_saving_time() {
    let server = Server::start(1, &[]);
    let mut connection = server.connect();
    let setup =
        "CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY, at TIMESTAMP); SET time_zone = 'europe/berlin';
        INSERT INTO d.t VALUES (1, '2024-01-15 12:00:00'), (2, '2024-07-15 12:00:00'), (3, '2024-10-27 02:30:00');
        INSERT IGNORE INTO d.t VALUES (4, '2024-03-31 02:30:00')";
    run_all(&mut connection, setup).unwrap();
    assert_eq!(error_code(connection.query_drop("INSERT INTO d.t VALUES (5, '2024-03-31 02:30:00')")), 1292);
    let in_utc: Vec<String> = server.rows("SELECT at FROM d.t ORDER BY id");
    assert_eq!(in_utc, ["2024-01-15 11:00:00", "2024-07-15 10:00:00", "2024-10-27 00:30:00", "2024-03-31 01:00:00"]);
    let converted: String = server.one("SELECT CONVERT_TZ('2024-07-15 12:00:00', 'America/New_York', 'Asia/Kolkata')");
    assert_eq!(converted, "2024-07-15 21:30:00");
}

#[test]
fn dates_and_times_are_parameters_and_come_back_the_same() {
    use mysql::Value::{Date, Time};
    let server = Server::start(1, &[]);
    server.run("CREATE DATABASE d; CREATE TABLE d.t (d DATE PRIMARY KEY, dt DATETIME(6), t TIME(6))");
    let mut connection = server.connect();
    let row = (Date(2024, 2, 29, 0, 0, 0, 0), Date(2024, 2, 29, 1, 2, 3, 4), Time(true, 34, 22, 59, 58, 5));
    connection.exec_drop("INSERT INTO d.t VALUES (?, ?, ?)", row.clone()).unwrap();
    let found = connection.exec_first("SELECT * FROM d.t WHERE d = ? AND dt = ? AND t = ?", row.clone()).unwrap();
    assert_eq!(found, Some(row));
    assert_eq!(
        error_code(connection.exec_drop("INSERT INTO d.t (d) VALUES (?)", (Date(2023, 2, 29, 0, 0, 0, 0),))),
        1292
    );
}

/// Values at the edges of every type, and the columns of `d.t`.
const OPERANDS: &str = r#"NULL;0;1;-1;3;9223372036854775807;-9223372036854775808;18446744073709551615;0.5;-2.5;1e308;-1e-308;
    99999999999999999999999999999999999999999999999999999999999999999;0.000000000000000000000000000001;1/3;'';'é😀';x'ff80';b'1';
    _latin1 x'e9';'%Y%j%D%U%x%W%M%r%f';'%d %m %Y %j';'$';'$[last - 4294967295]';'$**.a';'one';'[1, {"a": [2]}]';'+14:00';'1e999';'(a|)*';
    '0000-00-00';'0000-01-01';'2024-00-00';'9999-12-31 23:59:59.9999999';'-838:59:59.9';'99999999999999999999:1';DATE '2024-02-29';
    c1;c2;c3;c4;c5;c7;c9;c10;c11;c12;c13;c14;c15;c17"#;
const FORMS: &str = "# + #;# - #;# * #;# / #;# DIV #;# % #;- #;# << #;~ #;# < #;# BETWEEN # AND #;# IN (#, #);# LIKE #;
    # + INTERVAL # MONTH;# - INTERVAL # SECOND;# + INTERVAL # DAY_MICROSECOND;EXTRACT(DAY_MICROSECOND FROM #);
    TIMESTAMPDIFF(YEAR, #, #);CASE # WHEN # THEN # ELSE # END;CAST(# AS DECIMAL(65,30));CAST(# AS TIME(6));CAST(# AS DATETIME);
    CAST(# AS YEAR);CAST(# AS JSON);CAST(# AS FLOAT);CAST(# AS UNSIGNED);CONVERT(# USING latin1)";

/// Error 1105 would say that a value is not of its column's type.
#[test]
fn every_function_in_the_manual_answers_any_operands_in_its_declared_type() {
    let server = Server::start(1, &[]);
    fill(&server);
    let manual = include_str!("../docs/functions.md");
    let table = &manual[manual.find("| Choice").unwrap()..manual.find("| Waits").unwrap()];
    let calls = table
        .split('`')
        .skip(1)
        .step_by(2)
        .flat_map(|name| (0..5).map(move |count| format!("{name}({})", vec!["#"; count].join(", "))));
    let (operands, mut random): (Vec<_>, _) = (OPERANDS.split(';').collect(), StdRng::seed_from_u64(1));
    let rounds = std::env::var("EPOCHLINE_FUNCTION_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    let mut connection = server.connect();
    for form in calls.chain(FORMS.split(';').map(String::from)) {
        for _ in 0..rounds {
            let parts = form.split('#').map(String::from);
            let expression =
                parts.reduce(|text, part| format!("{text}({}){part}", operands.choose(&mut random).unwrap())).unwrap();
            match connection.exec::<Row, _, _>(format!("SELECT {expression} FROM d.t"), ()) {
                Ok(_) => {}
                Err(mysql::Error::MySqlError(error)) if matches!(error.code, 1064 | 1582) => break,
                Err(mysql::Error::MySqlError(error))
                    if error.code != 1105 && !error.message.contains("'the function") => {}
                Err(error) => panic!("{expression}: {error}"),
            }
        }
    }
}

#[test]
fn a_named_lock_passes_on_when_its_session_ends_and_a_cycle_is_a_deadlock() {
    let server = Server::start(1, &[]);
    let take_both = |mut connection: mysql::Conn, second: &str| {
        connection.query_first::<bool, _>(format!("SELECT GET_LOCK('{second}', -1)"))
    };
    let [one, other] = ["a", "b"].map(|name| {
        let mut connection = server.connect();
        connection.query_drop(format!("DO GET_LOCK('{name}', 0)")).unwrap();
        connection
    });
    let answers = std::thread::scope(|scope| {
        [scope.spawn(|| take_both(one, "b")), scope.spawn(|| take_both(other, "a"))]
            .map(|thread| thread.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| matches!(answer, Ok(Some(true))));
    assert_eq!((won.len(), lost.into_iter().map(error_code).collect()), (1, vec![3058]));
}
