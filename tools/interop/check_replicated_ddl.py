"""ALTER TABLE gives the same rows on both ends of replication between MySQL and Epochline."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pymysql
import pytest
from programs import EPOCHLINE, stock
from sites import Epochline, Site
from workload import assert_catches_up, contents, stopping_error

CHANGES = """
SET time_zone = '+05:30', collation_server = latin1_bin;
CREATE DATABASE altered;
USE altered;
CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, at DATETIME, s VARCHAR(9), n INT);
INSERT INTO t VALUES ('c', '2020-01-01 10:00', 'abcdef', NULL), ('a', NULL, 'é', 300);
ALTER TABLE t ADD made TIMESTAMP(6) DEFAULT NOW(6), ADD local DATETIME(3) DEFAULT NOW(3), MODIFY at TIMESTAMP NULL;
SET sql_mode = '';
ALTER TABLE t MODIFY s CHAR(2), MODIFY n TINYINT NOT NULL, ADD KEY (s(1));
ALTER TABLE t ADD id INT FIRST;
UPDATE t SET id = 4 WHERE k = 'a';
UPDATE t SET id = 2 WHERE k = 'c';
ALTER TABLE t MODIFY id BIGINT AUTO_INCREMENT UNIQUE;
RENAME TABLE t TO u;
UPDATE u SET n = 1 WHERE k = 'c';
"""


@contextmanager
def replicating(source: Site, replica: Site, mysql: Site) -> Iterator[None]:
    if replica is mysql:
        mysql.sql("CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ('mysql.%')")
    replica.follow(source)
    replica.sql("START REPLICA")
    try:
        yield
    finally:
        replica.sql("STOP REPLICA")
        replica.sql("RESET REPLICA ALL")
        mysql.sql("CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ()")
        mysql.sql("DROP DATABASE IF EXISTS altered")


@pytest.fixture(params=["from MySQL", "to MySQL"])
def ends(request: pytest.FixtureRequest, mysql: Site, epochline: Site) -> Iterator[tuple[Site, Site]]:
    source, replica = (mysql, epochline) if request.param == "from MySQL" else (epochline, mysql)
    with replicating(source, replica, mysql):
        yield source, replica


def test_the_statements_zone_mode_and_time_reach_the_replica(ends: tuple[Site, Site]) -> None:
    source, replica = ends
    stock("mysql", source, stdin=CHANGES)
    replica.wait_for(source.position())
    report = "SET time_zone = '+00:00'; SHOW CREATE TABLE altered.u; SELECT * FROM altered.u ORDER BY k"
    assert stock("mysql", replica, stdin=report) == stock("mysql", source, stdin=report)


@pytest.mark.parametrize("options", ["PARTITION BY KEY (id) PARTITIONS 3", "ENGINE=InnoDB"])
def test_numbering_by_mysql_stops_the_applier(mysql: Site, epochline: Site, options: str) -> None:
    with replicating(mysql, epochline, mysql):
        script = f"""
            CREATE DATABASE altered; USE altered; CREATE TABLE t (id INT PRIMARY KEY) {options};
            INSERT INTO t VALUES (3), (1), (2), (4); ALTER TABLE t ADD n INT NOT NULL AUTO_INCREMENT, ADD KEY (n);
        """
        stock("mysql", mysql, stdin=script)
        number, message = stopping_error(epochline, mysql)
        assert number == 1235 and "does not tell their order" in message


@pytest.mark.parametrize("ends", ["to MySQL"], indirect=True)
def test_a_new_auto_increment_column_numbers_rows_alike(ends: tuple[Site, Site]) -> None:
    source, replica = ends
    rows = ", ".join(f"({n * 7 % 20})" for n in range(20))
    tables = {"promoted": "v INT NOT NULL UNIQUE", "backwards": "v INT, PRIMARY KEY (v DESC)"}
    source.sql("CREATE DATABASE altered")
    for name, body in tables.items():
        source.sql(f"CREATE TABLE altered.{name} ({body})")
        source.sql(f"INSERT INTO altered.{name} VALUES {rows}")
        source.sql(f"ALTER TABLE altered.{name} ADD id INT AUTO_INCREMENT UNIQUE")
        replica.wait_for(source.position())
        report = f"SELECT * FROM altered.{name} ORDER BY id"
        assert replica.sql(report) == source.sql(report), name


def test_numbering_after_inserts_that_overlapped(ends: tuple[Site, Site], mysql: Site) -> None:
    source, replica = ends
    source.sql("CREATE DATABASE altered")
    source.sql("CREATE TABLE altered.t (v INT)")
    with source.connect() as slow:
        slow.begin()
        slow.query("INSERT INTO altered.t VALUES (10)")
        source.sql("INSERT INTO altered.t VALUES (20)")
        slow.commit()
    source.sql("ALTER TABLE altered.t ADD id INT AUTO_INCREMENT PRIMARY KEY")
    source.sql("UPDATE altered.t SET v = v + 1 WHERE id = 2")
    assert source.sql("SELECT * FROM altered.t ORDER BY id") == ((10, 1), (21, 2))
    if source is mysql:
        assert "does not tell their order" in stopping_error(replica, source)[1]
    else:
        assert_catches_up(replica, source, "altered")


@pytest.mark.parametrize("mode", ["DEFAULT", "TRADITIONAL", "'NO_ZERO_IN_DATE,NO_ZERO_DATE'"])
def test_an_alter_over_zero_dates(ends: tuple[Site, Site], mysql: Site, mode: str) -> None:
    source, replica = ends
    # MySQL itself refuses in strict mode.
    mode = "''" if source is mysql and "ZERO" not in mode else mode
    script = f"""
        SET sql_mode = ''; CREATE DATABASE altered; USE altered;
        CREATE TABLE t (id INT PRIMARY KEY, d DATE DEFAULT 0, at DATETIME, ts TIMESTAMP NULL, KEY (d));
        INSERT INTO t VALUES (1, 0, 0, 0), (2, '2020-00-01', '2020-01-00 01:02:03', NULL);
        SET sql_mode = {mode};
        CREATE TABLE copied LIKE t; ALTER TABLE t ADD n INT, FORCE; ALTER TABLE t MODIFY id BIGINT;
    """
    stock("mysql", source, stdin=script)
    assert_catches_up(replica, source, "altered")


@pytest.mark.parametrize("corpus", ["ddl_random_create", "ddl_random_alter", "ddl_alter", "ddl_tables", "ddl_partitions"])
def test_mysql_takes_all_ddl_that_epochline_takes(mysql: Site, epochline: Site, corpus: str) -> None:
    script = (Path(__file__).parents[2] / "tests/golden" / f"{corpus}.sql").read_text()
    before = set(mysql.sql("SHOW DATABASES"))
    with replicating(epochline, mysql, mysql):
        epochline.sql("CREATE DATABASE altered")
        stock("mysql", epochline, "--force", "altered", stdin=script)
        mysql.wait_for(epochline.position())
        assert contents(mysql, "altered") == contents(epochline, "altered") != {}
    for (name,) in set(mysql.sql("SHOW DATABASES")) - before:
        mysql.sql(f"DROP DATABASE `{name}`")


@pytest.mark.parametrize("ends", ["to MySQL"], indirect=True)
def test_the_position_of_a_mysql_replica_gives_its_epoch(ends: tuple[Site, Site]) -> None:
    source, replica = ends
    source.sql("CREATE DATABASE altered")
    source.sql("CREATE TABLE altered.t (id INT PRIMARY KEY)")
    source.sql("INSERT INTO altered.t VALUES (1)")
    source.position()
    source.sql("FLUSH BINARY LOGS")
    replica.wait_for(source.position())
    replica.sql("STOP REPLICA")
    source.sql("INSERT INTO altered.t VALUES (2)")
    source.position()
    status = replica.replica_status()
    file, offset = status["Relay_Source_Log_File"], status["Exec_Source_Log_Pos"]
    applied = f"next_file < '{file}' OR (next_file = '{file}' AND next_position <= {offset})"
    ((epoch,),) = source.sql(f"SELECT MAX(epoch) FROM mysql.ndb_binlog_index WHERE {applied}")
    ((file, offset),) = source.sql(f"SELECT next_file, next_position FROM mysql.ndb_binlog_index WHERE epoch = {epoch}")
    replica.sql(f"CHANGE REPLICATION SOURCE TO SOURCE_LOG_FILE='{file}', SOURCE_LOG_POS={offset}")
    replica.sql("START REPLICA")
    assert_catches_up(replica, source, "altered")


def test_ndb_attributes_are_shown_as_mysql_shows_them(mysql: Site, epochline: Site) -> None:
    script = """
        CREATE DATABASE altered; USE altered;
        CREATE TABLE t (a INT STORAGE DISK COLUMN_FORMAT FIXED COMMENT 'x', b INT NOT NULL DEFAULT 1 STORAGE MEMORY,
            c INT STORAGE DEFAULT COLUMN_FORMAT DEFAULT) STORAGE MEMORY COMMENT 'NDB_TABLE=NOLOGGING=1 and more';
        SHOW CREATE TABLE t; ALTER TABLE t MODIFY a INT COLUMN_FORMAT DYNAMIC, RENAME COLUMN b TO d, STORAGE DISK;
        CREATE TABLE u LIKE t; SHOW CREATE TABLE u; DROP DATABASE altered;
    """
    assert stock("mysql", epochline, stdin=script) == stock("mysql", mysql, stdin=script)


def test_what_innodb_would_refuse_is_not_logged(mysql: Site) -> None:
    script = """
        CREATE DATABASE altered; CREATE DATABASE x; USE altered;
        CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, algorithm INT) ENGINE=NDB ROW_FORMAT=FIXED PARTITION BY KEY();
        ALTER TABLE t MODIFY algorithm BIGINT, ALGORITHM=INPLACE, LOCK=NONE, ROW_FORMAT=DYNAMIC KEY_BLOCK_SIZE=8;
        ALTER TABLE t /*!50100 PARTITION BY KEY (id) */; ALTER TABLE t REMOVE PARTITIONING;
        CREATE INDEX i ON t (algorithm) ALGORITHM=INSTANT;
        CREATE TABLE a (i INT); CREATE TABLE x.a (i INT); DROP TABLE a, x.a;
        CREATE TABLE x.a (i INT, KEY USING HASH (i DESC)); CREATE TABLE a LIKE x.a; CREATE TABLE b LIKE mysql.ndb_apply_status;
        ALTER TABLE a ADD UNIQUE (i ASC) COMMENT '' USING HASH; CREATE INDEX j USING HASH ON a (i DESC) USING HASH;
        RENAME TABLE x.a TO x.b, a TO c; RENAME TABLE b TO x.swap, c TO b, x.swap TO c;
    """
    with Epochline(EPOCHLINE, 2, "--binlog-ignore-db=x") as source, replicating(source, mysql, mysql):
        stock("mysql", source, stdin=script)
        mysql.wait_for(source.position())
        assert mysql.sql("SHOW TABLES FROM altered") == (("b",), ("c",), ("t",))
        for statement in ("RENAME TABLE x.b TO altered.d", "ALTER TABLE x.b RENAME altered.d", "ALTER TABLE altered.b RENAME x.d"):
            with pytest.raises(pymysql.MySQLError, match="across binlog-do-db"):
                source.sql(statement)


def test_changes_that_mysql_would_make_differently_are_refused(epochline: Site) -> None:
    epochline.sql("CREATE DATABASE d")
    epochline.sql("CREATE TABLE d.t (i INT, b BIT(8), s VARCHAR(9), y YEAR, at TIMESTAMP NULL, PRIMARY KEY (i, y DESC))")
    epochline.sql("SET sql_mode = ''")
    changes = ["i ENUM('2', '1')", "b VARCHAR(9)", "s BIT(16)", "y VARCHAR(9)", "at TIMESTAMP NOT NULL", "s INT AUTO_INCREMENT UNIQUE"]
    for change in changes:
        with pytest.raises(pymysql.MySQLError, match="1235"):
            epochline.sql(f"ALTER TABLE d.t MODIFY {change}")
