//! What people write: SQL, command lines, URLs and option files.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Parser;
use epochline::cli;
use epochline::server::Settings;
use epochline::txn::Engine;

use super::{SEPARATOR, Seeds, machine, pieces, sample};

/// Some golden files are long runs of generated statements.
const MAX_PER_FILE: usize = 200;

/// Strings of many megabytes are allowed, but would take up the whole run.
pub fn may_repeat_at_length(sql: &[u8]) -> bool {
    sql.windows(6).any(|word| word.eq_ignore_ascii_case(b"repeat"))
        && sql.windows(5).any(|number| number.iter().all(u8::is_ascii_digit))
}

pub fn sql(input: &[u8]) {
    if may_repeat_at_length(input) {
        return;
    }
    machine::run(async |_| {
        let mut session = sample::fill(&Engine::temporary(2)).await;
        // Running a statement costs far less than making the tables.
        for sql in pieces(input) {
            let _ = session.prepare(sql);
            let _ = sample::query(&mut session, sql).await;
        }
    });
}

/// The statements of the golden files, a few at a time, each time after the tables that they name.
pub fn sql_seeds() -> Seeds {
    let admin = [
        "SHOW FULL TABLES FROM d LIKE 'a%'",
        "SHOW CREATE TABLE a",
        "SHOW GLOBAL VARIABLES LIKE '%log%'",
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST='h', SOURCE_LOG_POS=4, SOURCE_HEARTBEAT_PERIOD=0.5",
        "SET @a = 1, SESSION innodb_lock_wait_timeout = 2",
        "ALTER TABLE a DROP KEY n, ADD UNIQUE i (n, s) /*!50100 USING BTREE */",
    ];
    let mut seeds: Seeds = admin.iter().chain(sample::CHANGES).map(|sql| sql.as_bytes().into()).collect();
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("tests/golden"));
    let files = folders.find_map(|folder| folder.read_dir().ok()).unwrap().map(|file| file.unwrap().path());
    let scripts: BTreeSet<_> = files.filter(|file| file.extension().is_some_and(|it| it == "sql")).collect();
    for file in scripts {
        let text = std::fs::read_to_string(file).unwrap();
        let statements: Vec<_> = text.lines().filter_map(|line| line.strip_suffix(';')).take(MAX_PER_FILE).collect();
        for few in statements.chunks(2) {
            let is_needed = |sql: &&str| {
                let table = sql.strip_prefix("CREATE TABLE ").or_else(|| sql.strip_prefix("INSERT INTO "));
                table.is_some_and(|table| {
                    few.iter().any(|sql| sql.split(' ').any(|word| table.split(' ').next() == Some(word)))
                })
            };
            let seed = statements.iter().copied().filter(is_needed).take(2).chain(few.iter().copied());
            seeds.push(seed.map(str::as_bytes).collect::<Vec<_>>().join(SEPARATOR));
        }
    }
    seeds
}

/// Only read, never acted on.
pub fn arguments(input: &[u8]) {
    let words: Vec<String> = String::from_utf8_lossy(input).split(' ').map(String::from).collect();
    match words[0].as_str() {
        "serve" => drop(Settings::parse(&words[1..])),
        url if url.contains(':') => drop(cli::parse_url(url, |_| Ok(String::new()))),
        _ => drop(cli::Command::try_parse_from(["epochline".into()].into_iter().chain(words))),
    }
}

pub fn argument_seeds() -> Seeds {
    let lines = [
        "serve --datadir=d --data-memory=1G --cpus=0,2-3 --skip-log-bin --bind-address ::1 --ndb_log_bin=OFF",
        "load mysql://u@h --duration=1.5s --keys=zipf --zipf-exponent=0.9 --rate 5 --replica-timeout=2m",
        "restore b --datadir=d --until-epoch=5/2 --binlog binlog.000001",
        "restore b --datadir=d --until-time=2027-01-02T03:04:05.5+01:00 --binlog binlog.000001",
        "mysql://a%40b:p%2Fw@[::1]:7/my%20db",
    ];
    lines.map(Vec::from).into()
}

/// An include would read whatever file it names, so those inputs are left out.
pub fn option_file(input: &[u8]) {
    if memchr::memmem::find(input, b"include").is_none() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        let _ = epochline::mysql::read_option_file(file.path(), &["client"]);
    }
}

pub fn option_file_seeds() -> Seeds {
    vec!["\u{feff}; a\r\n[mysqld]\nport=1\n [client] # b\nssl_mode\npassword = \"a\\\"#é\\s\" # it's\nuser='u'".into()]
}
