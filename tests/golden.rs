//! SQL through a real server, against the recorded answers of MySQL 8.4, as text and as prepared statements.
//!
//! `golden/NAME.sql` holds statements, each ending with `;` at the end of a line. `tools/golden.py NAME` records
//! `golden/NAME.out`. `GOLDEN=prefix cargo test --test golden` replays only the files whose names begin so.
//!
//! A file starts on a new connection in the empty database `golden`; name other databases `golden_*`. Rows of a
//! query without ORDER BY are sorted. A comment `-- next: OPTION, ...` applies to one statement, and
//! `-- file: OPTION, ...` to all that follow:
//!
//! | Option | Meaning |
//! |---|---|
//! | `text only` | never prepare it |
//! | `refused` | Epochline must answer 1235; MySQL is not asked |
//! | `unordered` | sort the rows in any case |
//! | `ignore types`, `ignore rows`, `ignore warnings`, `ignore counts` | leave that out of the answer |
//! | `other connection` | run it on a second connection |

mod common;

use std::path::{Path, PathBuf};
use std::{env, fs};

use common::{Server, error_code};
use mysql::consts::{ColumnFlags, ColumnType};
use mysql::prelude::{Protocol, Queryable};
use mysql::{Column, Conn, Opts, QueryResult, Row, Value};

const OPTIONS: [&str; 8] = [
    "text only",
    "refused",
    "unordered",
    "ignore types",
    "ignore rows",
    "ignore warnings",
    "ignore counts",
    "other connection",
];
/// Comes before the prepared statement's answer, where that differs from the text's.
const PREPARED: &str = "\n-- prepared:\n";
const CANNOT_PREPARE: u16 = 1295;
const BINARY: u16 = 63;
const DIFFERENCES_SHOWN: usize = 40;

struct Statement<'a> {
    line: usize,
    sql: String,
    options: Vec<&'a str>,
}

impl Statement<'_> {
    fn has(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    fn is_unordered(&self) -> bool {
        let (mut depth, mut outermost) = (0, String::new());
        for character in self.sql.to_uppercase().chars() {
            match character {
                '(' => depth += 1,
                ')' => depth -= 1,
                _ if depth == 0 => outermost.push(character),
                _ => {}
            }
        }
        let is_query = ["SELECT", "WITH", "TABLE", "UNION"].iter().any(|verb| outermost.trim_start().starts_with(verb));
        self.has("unordered") || (is_query && !outermost.contains("ORDER BY"))
    }
}

fn statements(script: &str) -> Vec<Statement<'_>> {
    let (mut all, mut for_file, mut for_next, mut sql) = (Vec::new(), Vec::new(), Vec::new(), String::new());
    for (line, text) in (1..).zip(script.lines()) {
        if let Some(options) = text.strip_prefix("-- file: ") {
            for_file = options.split(", ").collect();
        } else if let Some(options) = text.strip_prefix("-- next: ") {
            for_next.extend(options.split(", "));
        } else if let Some(end) = text.strip_suffix(';').filter(|_| !text.starts_with("-- ")) {
            let options: Vec<_> = for_next.drain(..).chain(for_file.iter().copied()).collect();
            assert!(options.iter().all(|option| OPTIONS.contains(option)), "line {line}: unknown option: {options:?}");
            all.push(Statement { line, sql: std::mem::take(&mut sql) + end, options });
        } else if !text.is_empty() && !text.starts_with("-- ") {
            sql.extend([text, "\n"]);
        }
    }
    assert!(sql.is_empty(), "the last statement lacks its `;`");
    all
}

fn show_column(column: &Column, statement: &Statement) -> String {
    let name = column.name_str().replace('\n', "\\n");
    if statement.has("ignore types") {
        return name;
    }
    let is_unsigned = column.column_type().is_numeric_type() && column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let ty = format!("{:?}", column.column_type()).replace("MYSQL_TYPE_", "").to_lowercase();
    format!("{name} ({ty}{})", if is_unsigned { " unsigned" } else { "" })
}

/// Values of the binary protocol are shown as the text protocol sends them.
fn show_value(value: &Value, column: &Column) -> String {
    let fraction = |micros: u32| match usize::from(column.decimals()) {
        digits @ 1..=6 => format!(".{micros:06}")[..=digits].to_owned(),
        _ if micros > 0 => format!(".{micros:06}"),
        _ => String::new(),
    };
    // MySQL labels some computed dates as text.
    let is_temporal = ["DATE", "TIME"].iter().any(|word| format!("{:?}", column.column_type()).contains(word));
    match *value {
        Value::Bytes(ref bytes) => match str::from_utf8(bytes) {
            Ok(text) if column.character_set() != BINARY && !is_temporal => format!("{text:?}"),
            _ => bytes.escape_ascii().to_string(),
        },
        Value::Date(year, month, day, ..) if column.column_type() == ColumnType::MYSQL_TYPE_DATE => {
            format!("{year:04}-{month:02}-{day:02}")
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
        Value::Double(number) if number != 0.0 && !(1e-15..1e15).contains(&number.abs()) => format!("{number:e}"),
        _ => value.as_sql(false),
    }
}

fn show_result(result: mysql::Result<QueryResult<impl Protocol>>, statement: &Statement) -> mysql::Result<String> {
    let result = result?;
    let columns = result.columns().as_ref().to_vec();
    if columns.is_empty() && statement.has("ignore counts") {
        return Ok("ok".into());
    } else if columns.is_empty() {
        let id = result.last_insert_id().map(|id| format!(", id {id}")).unwrap_or_default();
        return Ok(format!("ok {}{id} {}", result.affected_rows(), result.info_str()).trim_end().into());
    }
    let show_row = |row: Row| {
        row.unwrap().iter().zip(&columns).map(|(value, column)| show_value(value, column)).collect::<Vec<_>>()
    };
    let mut rows = result.map(|row| row.map(show_row)).collect::<mysql::Result<Vec<_>>>()?;
    if statement.has("ignore rows") {
        rows.clear();
    } else if statement.is_unordered() {
        rows.sort();
    }
    rows.insert(0, columns.iter().map(|column| show_column(column, statement)).collect());
    Ok(rows.iter().map(|cells| cells.join(" | ")).collect::<Vec<_>>().join("\n"))
}

/// The answer, and apart from it the message of an error.
fn ask(connection: &mut Conn, statement: &Statement, prepared: bool) -> (String, String) {
    let handle = (prepared && !statement.has("text only")).then(|| connection.prep(&statement.sql));
    let answer = match handle {
        Some(Ok(handle)) => show_result(connection.exec_iter(handle, ()), statement),
        Some(Err(error)) if !matches!(&error, mysql::Error::MySqlError(it) if it.code == CANNOT_PREPARE) => Err(error),
        _ => show_result(connection.query_iter(&statement.sql), statement),
    };
    match answer {
        Ok(answer) if connection.warnings() == 0 || statement.has("ignore warnings") => (answer, String::new()),
        Ok(answer) => {
            let codes = connection.query_map("SHOW WARNINGS", |(_, code, _): (Value, u16, Value)| code.to_string());
            (format!("{answer}\nwarnings {}", codes.unwrap().join(" ")), String::new())
        }
        Err(error @ mysql::Error::MySqlError(_)) => {
            let message = error.to_string();
            (format!("error {}", error_code::<()>(Err(error))), message)
        }
        Err(error) => panic!("line {}: {}: {error}", statement.line, statement.sql),
    }
}

/// Runs a file's statements from a clean start.
fn run(server: &Opts, script: &[Statement], prepared: bool, is_mysql: bool) -> Vec<(String, String)> {
    let mut connections = [(); 2].map(|()| Conn::new(server.clone()).unwrap());
    for database in connections[0].query::<String, _>("SHOW DATABASES LIKE 'golden%'").unwrap() {
        connections[0].query_drop(format!("DROP DATABASE `{database}`")).unwrap();
    }
    connections[0].query_drop("CREATE DATABASE golden").unwrap();
    for connection in &mut connections {
        connection.query_drop("SET NAMES utf8mb4").unwrap();
        connection.query_drop("USE golden").unwrap();
    }
    let answer = |statement: &Statement| match is_mysql && statement.has("refused") {
        true => ("error 1235".into(), String::new()),
        false => ask(&mut connections[usize::from(statement.has("other connection"))], statement, prepared),
    };
    script.iter().map(answer).collect()
}

fn heading(statement: &Statement) -> String {
    format!("> {}\n", statement.sql.replace('\n', " "))
}

fn record(mysql: &Opts, script: &[Statement]) -> String {
    let [text, prepared] = [false, true].map(|prepared| run(mysql, script, prepared, true));
    let mut recording = String::new();
    for ((statement, (text, _)), (prepared, _)) in script.iter().zip(text).zip(prepared) {
        let variant = if prepared == text { String::new() } else { format!("{PREPARED}{prepared}") };
        recording.extend([&heading(statement), &text, &variant, "\n"]);
    }
    recording
}

fn differences(server: &Opts, path: &Path, script: &[Statement], recording: &str) -> Vec<String> {
    let name = path.file_stem().unwrap().display();
    let mut recorded = Vec::new();
    let mut rest = recording;
    for statement in script {
        let Some(answers) = rest.strip_prefix(&heading(statement)) else {
            return vec![format!("{name}.sql:{}: not recorded; run tools/golden.py {name}", statement.line)];
        };
        let (answer, after) = answers.split_at(answers.find("\n> ").unwrap_or(answers.len() - 1));
        recorded.push(answer.split_once(PREPARED).unwrap_or((answer, answer)));
        rest = &after[1..];
    }
    let mut found = Vec::new();
    for (prepared, protocol) in [(false, "text"), (true, "prepared")] {
        for ((statement, theirs), (ours, message)) in
            script.iter().zip(&recorded).zip(run(server, script, prepared, false))
        {
            let (Statement { line, sql, .. }, theirs) = (statement, if prepared { theirs.1 } else { theirs.0 });
            if ours != theirs {
                found.push(format!("{name}.sql:{line} ({protocol}): {sql}\nMySQL: {theirs}\nOurs:  {ours} {message}"));
            }
        }
        // The second pass would only repeat them.
        if !found.is_empty() {
            break;
        }
    }
    found
}

fn chosen_files() -> Vec<PathBuf> {
    let prefixes = env::var("GOLDEN").unwrap_or_default();
    let is_chosen = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".sql") && prefixes.split(',').any(|prefix| name.starts_with(prefix))
    };
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).filter(is_chosen).collect();
    assert!(!paths.is_empty(), "no golden file begins with {prefixes}");
    paths.sort();
    paths
}

#[test]
fn answers_are_those_of_mysql() {
    let server = Server::start(1, &["--commit-durability=epoch"]);
    let mysql = env::var("GOLDEN_RECORD_FROM").ok().map(|url| Opts::from_url(&url).unwrap());
    let paths = chosen_files();
    let texts: Vec<_> = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let scripts: Vec<_> = texts.iter().map(|text| statements(text)).collect();
    if let Some(mysql) = mysql {
        for (path, script) in paths.iter().zip(&scripts) {
            fs::write(path.with_extension("out"), record(&mysql, script)).unwrap();
        }
    }
    let mut count = 0;
    for (path, script) in paths.iter().zip(&scripts) {
        let recording = fs::read_to_string(path.with_extension("out")).unwrap_or_default();
        let found = differences(&server.options().into(), path, script, &recording);
        found.iter().take(DIFFERENCES_SHOWN).for_each(|difference| println!("{difference}\n"));
        count += found.len();
    }
    assert_eq!(count, 0, "answers differ from MySQL's; at most {DIFFERENCES_SHOWN} are shown for each file");
}
