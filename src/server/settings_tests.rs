//! The spellings of options, on the command line and in files.

use super::*;

fn parse(line: &str) -> Result<Settings, String> {
    Settings::parse(&format!("--datadir=d {line}").split_whitespace().map(String::from).collect::<Vec<_>>())
}

#[test]
fn spellings_of_one_option_agree() {
    let same = [
        &["--log-replica-updates=OFF", "--log_replica-updates=0", "--skip-log-replica-updates"][..],
        &["--disable_ndb_log_bin", "--ndb-log-bin false", "--enable-ndb-log-bin=0"],
        &["--skip-replica-start", "--skip_replica_start=on", "--enable-skip-replica-start"],
        &["--max-binlog-size=2M", "--max_binlog_size 2048k", "--max-binlog-size=1G --max-binlog-size=2097152"],
        &["--skip-log-bin", "--log-bin=other --disable-log-bin"],
        &["--cpus=0,0-2", "--cpus 0,0,1,2"],
    ];
    for lines in same {
        assert_ne!(parse(lines[0]).unwrap(), parse("").unwrap(), "{}", lines[0]);
        lines.iter().for_each(|line| assert_eq!(parse(line), parse(lines[0]), "{line}"));
    }
    assert_eq!(parse("--skip-log-bin --log-bin --skip-ndb-log-bin=0"), parse(""));
}

#[test]
fn mistakes_are_named() {
    for (line, expected) in [
        ("--sever-id=2", "the nearest is --server-id"),
        ("--skip-logbin", "the nearest is --skip-log-bin"),
        ("--server-id=0", "from 1 to 2147483647"),
        ("--server-id=2147483648", "from 1 to 2147483647"),
        ("--max-binlog-size=99999999999T", "a whole number"),
        ("--port --server-id=2", "--port needs a value"),
        ("--skip-port", "not a switch"),
        ("--ndb-log-bin=maybe", "ON or OFF"),
        ("--commit-durability=none", "disk or epoch"),
        ("--log-bin=OFF", "--skip-log-bin"),
        ("--log-bin=../x", "lives in the data folder"),
        ("--log-bin=redo", "the redo log"),
        ("--cpus=3-1", "such as 0,2-5"),
        ("--cpus=0-99999999999", "such as 0,2-5"),
        ("--datadir=", "is required"),
        ("port=1", "unexpected argument"),
    ] {
        let message = parse(line).unwrap_err();
        assert!(message.contains(expected), "{line}: {message}");
    }
}

#[test]
fn every_option_is_documented() {
    let page = concat!(include_str!("../../docs/server.md"), include_str!("../../docs/cluster.md"));
    OPTIONS.iter().for_each(|option| assert!(page.contains(&format!("`--{}", option.name)), "{}", option.name));
}

fn parse_file(text: &[u8], line: &str) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my.cnf");
    runtime::write_atomically(&file, text).unwrap();
    parse(&format!("{line} --defaults-file {}", file.display()))
}

#[test]
fn a_file_means_what_the_command_line_means_and_gives_way_to_it() {
    let text =
        b"\xef\xbb\xbf# gr\xf6\xdfe\r\n[client]\r\nport = 1\r\n\r\n[mysqld]\r\n\tserver_id\t= 7 # ours\r\nport=2\r\n\
        bind-address = \"*\"\r\nlog_bin\r\nlog_slave_updates = off\r\nloose-skip-ssl\r\nmax_binlog_size='100m'\r\n\
        ;read-only\r\nwait_timeout = 1K\r\nskip-autocommit\r\n[epochline]\r\nsuper_read_only";
    let line = "--server-id=7 --port=3 --bind-address=* --skip-log-replica-updates --skip-ssl --max-binlog-size=100M \
        --wait-timeout 1024 --autocommit=OFF --super-read-only";
    assert_eq!(parse_file(text, "--port=3"), Ok(parse(line).unwrap()));
    assert_eq!(parse(line).unwrap().variables()[0], ("wait_timeout", Value::Int(1024)));
}

#[test]
fn every_mistake_of_a_file_is_named_with_its_line() {
    let text = b"[mysqld]\nwait_timout=1\nport\nuser=mysql\nbinlog_format=STATEMENT\npasword=hunter2\nwait_timeout=0";
    let message = parse_file(text, "").unwrap_err();
    let expected =
        ["nearest is --wait-timeout", "needs a value", "as that user", "STATEMENT", "--pasword", "out of range"];
    assert_eq!(message.lines().count(), expected.len(), "{message}");
    for ((number, line), expected) in (2..).zip(message.lines()).zip(expected) {
        assert!(line.contains(&format!("my.cnf: line {number}: ")) && line.contains(expected), "{line}");
    }
    assert!(!message.contains("hunter2"));
}

#[test]
fn what_has_no_effect_is_a_warning() {
    let text = b"[mysqld]\nndbcluster\ninnodb_buffer_pool_size=1G\nloose_mysqlx_prot=0\nloose-no-such-thing=1\nbinlog_format=row";
    assert_eq!(parse_file(text, "").unwrap().warnings.len(), 4);
    assert!(parse_file(b"[mysqd]\nport=1", "").unwrap().warnings[0].contains("no options under [mysqld]"));
}
