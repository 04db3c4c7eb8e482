"""Epochline follows a stock MySQL source."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from programs import EPOCHLINE, stock
from sites import Epochline, MySQL, Site
from workload import DDL_FORMS, assert_catches_up, change_rows_of_every_type, contents, definitions, stopping_error, swap_unique_values


@contextmanager
def following(replica: Site, mysql: MySQL) -> Iterator[None]:
    """Meanwhile `mysql` has the database `d`."""
    replica.follow(mysql)
    replica.sql("START REPLICA")
    mysql.sql("CREATE DATABASE d")
    try:
        yield
    finally:
        mysql.connection = mysql.connect()
        mysql.sql("DROP DATABASE d")


@pytest.mark.parametrize(
    "settings",
    ["binlog_row_image = FULL", "binlog_row_image = MINIMAL, binlog_transaction_compression = ON", "binlog_row_image = NOBLOB"],
)
def test_every_type(mysql: MySQL, epochline: Epochline, settings: str) -> None:
    with following(epochline, mysql):
        mysql.sql(f"SET {settings}, binlog_rows_query_log_events = ON")
        change_rows_of_every_type(mysql, "d", seed=len(settings))
        swap_unique_values(mysql, "d")
        assert_catches_up(epochline, mysql, "d")


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_partial_json_updates(mysql: MySQL, epochline: Epochline, image: str) -> None:
    with following(epochline, mysql):
        mysql.sql(f"SET binlog_row_image = {image}, binlog_row_value_options = PARTIAL_JSON")
        start = mysql.position()
        for table, key in [("d.keyed", "PRIMARY KEY"), ("d.keyless", "")]:
            mysql.sql(f"CREATE TABLE {table} (id INT {key}, other JSON, doc JSON)")
            document = "JSON_OBJECT('a', REPEAT('x', 300), 'b c', JSON_ARRAY(1, 2, 3), 'd', 1)"
            mysql.sql(f"INSERT INTO {table} VALUES (1, '[]', {document}), (2, NULL, {document}), (3, NULL, NULL)")
            for change in [
                "doc = JSON_SET(doc, '$.d', id, '$.\"b c\"[1]', 'two')",
                "doc = JSON_REMOVE(doc, '$.\"b c\"[0]', '$.d'), id = id + 10",
                "doc = JSON_SET(doc, '$.a', 'short', '$.e', 5, '$.\"b c\"[7]', 7), other = '{}'",
            ]:
                mysql.sql(f"UPDATE {table} SET {change}")
        assert "Update_rows_partial" in [row[2] for row in mysql.sql(f"SHOW BINLOG EVENTS IN '{start[0]}' FROM {start[1]}")]
        assert_catches_up(epochline, mysql, "d")


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_inserts_that_leave_out_columns(mysql: MySQL, epochline: Epochline, image: str) -> None:
    with following(epochline, mysql):
        script = f"""
            SET binlog_row_image = {image};
            CREATE TABLE t (a INT DEFAULT 4 PRIMARY KEY, e ENUM('x', 'y') NOT NULL, n INT NOT NULL, b TEXT NOT NULL);
            INSERT INTO t (a, n, b) VALUES (1, 1, 'b'); INSERT IGNORE INTO t (a) VALUES (2); INSERT IGNORE INTO t (n) VALUES (3);
        """
        stock("mysql", mysql, "d", stdin=script)
        assert_catches_up(epochline, mysql, "d")


def test_rows_of_tables_without_a_primary_key_are_found(mysql: MySQL, epochline: Epochline) -> None:
    with following(epochline, mysql):
        script = """
            SET GLOBAL binlog_row_metadata = FULL, SESSION binlog_row_image = MINIMAL;
            CREATE TABLE t (a INT NOT NULL UNIQUE, v INT);
            INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET v = 5 WHERE a = 1; DELETE FROM t WHERE a = 2;
            SET GLOBAL binlog_row_metadata = DEFAULT;
            CREATE TABLE j (j JSON);
            INSERT INTO j VALUES ('1.0'), ('1'), ('[2]'), ('[2.0]'); DELETE FROM j WHERE CAST(j AS CHAR) IN ('1.0', '[2]');
        """
        stock("mysql", mysql, "d", stdin=script)
        assert_catches_up(epochline, mysql, "d")


@pytest.mark.parametrize(
    ("setting", "harmless", "clause"),
    [
        ("sql_mode = NO_BACKSLASH_ESCAPES", "ADD s CHAR(9) DEFAULT 'c'", r"ADD p CHAR(9) DEFAULT 'c:\new'"),
        ("sql_mode = TIME_TRUNCATE_FRACTIONAL", "ADD s DATETIME", "MODIFY at DATETIME"),
        ("NAMES latin1", "ADD s CHAR(9) DEFAULT 'é'", "ADD b VARBINARY(9) DEFAULT 'é'"),
        ("NAMES latin1", "ADD s CHAR(9) DEFAULT _utf8mb4'e'", "ADD b CHAR(9) DEFAULT _utf8mb4'é'"),
        ("auto_increment_increment = 2", "ADD s INT", "ADD n INT AUTO_INCREMENT UNIQUE"),
    ],
)
def test_a_session_setting_stops_ddl_only_where_it_matters(
    mysql: MySQL, epochline: Epochline, setting: str, harmless: str, clause: str
) -> None:
    with following(epochline, mysql):
        mysql.sql("CREATE TABLE d.t (id INT PRIMARY KEY, at DATETIME(6))")
        mysql.sql(f"SET {setting}")
        mysql.sql(f"ALTER TABLE d.t {harmless}")
        epochline.wait_for(mysql.position())
        mysql.sql(f"ALTER TABLE d.t {clause}")
        assert stopping_error(epochline, mysql)[0] == 1235


def test_views_and_programs_of_an_ignored_database(mysql: MySQL) -> None:
    with Epochline(EPOCHLINE, 2, "--replicate-ignore-db=d") as replica, following(replica, mysql):
        mysql.sql("CREATE TABLE d.t (a INT)")
        mysql.sql("CREATE VIEW d.v AS SELECT 1")
        mysql.sql("CREATE TRIGGER d.r BEFORE INSERT ON d.t FOR EACH ROW SET @a = 1")
        mysql.sql("CREATE PROCEDURE d.p() SELECT 1")
        mysql.sql("DROP VIEW d.v")
        replica.wait_for(mysql.position())
        assert ("d",) not in replica.sql("SHOW DATABASES")


def test_an_exchange_with_a_partition_that_is_filtered_out(mysql: MySQL) -> None:
    with Epochline(EPOCHLINE, 2, "--replicate-ignore-table=d.p") as replica, following(replica, mysql):
        script = """
            CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
            INSERT INTO p VALUES (2); ALTER TABLE p EXCHANGE PARTITION p0 WITH TABLE t;
        """
        stock("mysql", mysql, "d", stdin=script)
        number, message = stopping_error(replica, mysql)
        assert number == 1235 and "EXCHANGE PARTITION between 'd.p' and 'd.t'" in message


@pytest.mark.parametrize("entering", ["ALTER TABLE x_t ADD v INT, RENAME TO new", "RENAME TABLE b TO x_old, x_t TO b"])
def test_renames_across_a_filter(mysql: MySQL, entering: str) -> None:
    with Epochline(EPOCHLINE, 2, "--replicate-wild-ignore-table=d.x%") as replica, following(replica, mysql):
        script = """
            CREATE TABLE a (id INT); CREATE TABLE b LIKE a; CREATE TABLE x_a LIKE a; INSERT INTO a VALUES (1);
            RENAME TABLE a TO x_swap, x_a TO x_t, b TO a, x_swap TO b; ALTER TABLE a RENAME x_gone;
        """
        stock("mysql", mysql, "d", stdin=script)
        replica.wait_for(mysql.position())
        assert contents(replica, "d") == {"b": ((1,),)}
        stock("mysql", mysql, "d", stdin=entering)
        number, message = stopping_error(replica, mysql)
        assert number == 1235 and "'d.x_t', which a replication filter leaves out" in message


@pytest.mark.parametrize(("setting", "option"), [("sql_mode = ''", "ENGINE=BLACKHOLE"), ("default_storage_engine = BLACKHOLE", "")])
def test_rows_that_the_source_does_not_keep(mysql: MySQL, epochline: Epochline, setting: str, option: str) -> None:
    with following(epochline, mysql):
        stock("mysql", mysql, "d", stdin="SET sql_mode = ''; CREATE TABLE kept (id INT) ENGINE=MyISAM; INSERT INTO kept VALUES (1)")
        assert_catches_up(epochline, mysql, "d")
        stock("mysql", mysql, "d", stdin=f"SET {setting}; CREATE TABLE t (id INT) {option}; INSERT INTO t VALUES (1)")
        number, message = stopping_error(epochline, mysql)
        assert number == 1235 and "BLACKHOLE" in message


def test_a_restart_needs_no_file_that_the_replica_has_passed(mysql: MySQL, epochline: Epochline) -> None:
    with following(epochline, mysql):
        mysql.sql("FLUSH BINARY LOGS")
        mysql.sql("FLUSH BINARY LOGS")
        epochline.wait_for(mysql.position())
        epochline.kill()
        mysql.sql(f"PURGE BINARY LOGS TO '{mysql.position()[0]}'")
        epochline.start()
        mysql.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        mysql.sql("INSERT INTO d.t VALUES (1)")
        assert_catches_up(epochline, mysql, "d")


def test_ddl_in_its_sessions_terms(mysql: MySQL, epochline: Epochline) -> None:
    with following(epochline, mysql):
        stock("mysql", mysql, "d", stdin=DDL_FORMS.replace("=NDB", "=InnoDB"))
        script = """
            SET NAMES latin1, time_zone = '+05:30', sql_mode = '';
            CREATE TABLE café (id INT PRIMARY KEY, e ENUM('é') DEFAULT 'é', t TIMESTAMP DEFAULT '2020-01-01', z DATE DEFAULT 0);
            BEGIN; INSERT INTO café (id) VALUES (1); SAVEPOINT a; DELETE FROM café; ROLLBACK TO a; COMMIT;
            SET binlog_row_image = MINIMAL; INSERT INTO café (id) VALUES (2);
            ALTER TABLE café ADD made DATETIME(6) DEFAULT NOW(6);
            CREATE TABLE copied AS SELECT id FROM café;
            ANALYZE TABLE café; OPTIMIZE TABLE café; FLUSH TABLES; FLUSH LOGS;
            CREATE USER passing; DROP USER passing;
        """
        stock("mysql", mysql, "d", stdin=script.encode("latin1"))
        assert_catches_up(epochline, mysql, "d")
        # Row 2 has shown the defaults: MySQL lists that of a TIMESTAMP in the zone in which it was set.
        assert [column[:5] for column in definitions(epochline, "d")] == [column[:5] for column in definitions(mysql, "d")]


def test_gtids_heartbeats_and_a_compressed_link(mysql: MySQL, epochline: Epochline) -> None:
    epochline.sql("CHANGE REPLICATION SOURCE TO SOURCE_COMPRESSION_ALGORITHMS = 'zstd', SOURCE_HEARTBEAT_PERIOD = 0.01")
    with following(epochline, mysql):
        mysql.sql("SET GLOBAL gtid_mode = OFF_PERMISSIVE")
        mysql.sql("CREATE TABLE d.t (id INT PRIMARY KEY, v LONGTEXT)")
        for id, tag in enumerate(["", "tagged:"]):
            mysql.sql(f"SET gtid_next = '3e11fa47-71ca-11e1-9e33-c80aa9429562:{tag}1'")
            mysql.sql(f"INSERT INTO d.t VALUES ({id}, REPEAT('ab', 200000))")
            mysql.sql("SET gtid_next = AUTOMATIC")
            mysql.sql("DO SLEEP(0.1)")
        mysql.sql("SET GLOBAL gtid_mode = OFF")
        assert_catches_up(epochline, mysql, "d")


def test_a_backlog_is_grouped_and_stops_exactly_at_a_statement(mysql: MySQL, epochline: Epochline) -> None:
    with following(epochline, mysql):
        mysql.sql("CREATE TABLE d.t (id INT AUTO_INCREMENT PRIMARY KEY)")
        epochline.wait_for(mysql.position())
        epochline.sql("STOP REPLICA")
        mysql.sql("SET transaction_isolation = 'REPEATABLE-READ'")
        for id in range(1, 401):
            mysql.sql(f"SET binlog_format = {'STATEMENT' if id == 300 else 'ROW'}")
            if id == 300:
                file, offset = mysql.position()
            mysql.sql("INSERT INTO d.t VALUES (NULL)")
        epochline.sql("START REPLICA")
        number, message = stopping_error(epochline, mysql)
        assert number == 1235 and "statement-based" in message and f"position {offset} of '{file}'" in message
        assert epochline.replica_status()["Exec_Source_Log_Pos"] == offset
        epochline.kill()
        epochline.start()
        assert stopping_error(epochline, mysql) == (number, message)
        assert epochline.sql("SELECT COUNT(*) FROM d.t") == ((299,),)
        epochline.sql("SET GLOBAL sql_replica_skip_counter = 1")
        epochline.sql("START REPLICA")
        mysql.sql("DELETE FROM d.t WHERE id = 300")
        assert_catches_up(epochline, mysql, "d")


def test_skipped_errors_and_local_writes_to_a_keyless_table(mysql: MySQL) -> None:
    with Epochline(EPOCHLINE, 2, "--replica-skip-errors=1032,1062") as replica, following(replica, mysql):
        mysql.sql("CREATE TABLE d.t (id INT PRIMARY KEY, v INT UNIQUE)")
        mysql.sql("CREATE TABLE d.k (v INT)")
        mysql.sql("INSERT INTO d.k VALUES (1), (2), (3), (4)")
        mysql.sql("DELETE FROM d.k WHERE v = 1")
        replica.wait_for(mysql.position())
        for statement in ("INSERT INTO d.t VALUES (9, 1)", "DELETE FROM d.k WHERE v < 4", "INSERT INTO d.k VALUES (3)"):
            replica.sql(statement)
        mysql.sql("INSERT INTO d.t VALUES (1, 1), (2, 2)")
        mysql.sql("UPDATE d.k SET v = v * 10")
        replica.wait_for(mysql.position())
        assert replica.sql("SELECT * FROM d.t ORDER BY id") == ((2, 2), (9, 1))
        assert replica.sql("SELECT * FROM d.k ORDER BY v") == ((30,), (40,))
