"""ALTER TABLE gives the same rows on both ends of replication between MySQL and Epochline."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
import pytest
from programs import EPOCHLINE, stock
from sites import Epochline, Site

CHANGES = """
SET time_zone = '+05:30', collation_server = latin1_bin;
CREATE DATABASE altered;
USE altered;
CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, at DATETIME, s VARCHAR(9), n INT);
INSERT INTO t VALUES ('c', '2020-01-01 10:00', 'abcdef', NULL), ('a', NULL, 'é', 300);
ALTER TABLE t ADD made TIMESTAMP(6) DEFAULT NOW(6), ADD local DATETIME(3) DEFAULT NOW(3), MODIFY at TIMESTAMP NULL;
SET sql_mode = '';
ALTER TABLE t MODIFY s CHAR(2), MODIFY n TINYINT NOT NULL, ADD KEY (s(1));
ALTER TABLE t ADD id INT AUTO_INCREMENT UNIQUE FIRST;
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


def test_a_new_auto_increment_column_numbers_rows_alike(ends: tuple[Site, Site]) -> None:
    source, replica = ends
    rows = ", ".join(f"({n * 7 % 20})" for n in range(20))
    tables = {"keyless": "v INT", "promoted": "v INT NOT NULL UNIQUE", "backwards": "v INT, PRIMARY KEY (v DESC)"}
    source.sql("CREATE DATABASE altered")
    for name, body in tables.items():
        source.sql(f"CREATE TABLE altered.{name} ({body})")
        source.sql(f"INSERT INTO altered.{name} VALUES {rows}")
        source.sql(f"ALTER TABLE altered.{name} ADD id INT AUTO_INCREMENT UNIQUE")
        replica.wait_for(source.position())
        report = f"SELECT * FROM altered.{name} ORDER BY id"
        assert replica.sql(report) == source.sql(report), name


def test_what_innodb_would_refuse_is_not_logged(mysql: Site) -> None:
    script = """
        CREATE DATABASE altered; CREATE DATABASE x; USE altered;
        CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, algorithm INT) ENGINE=NDB ROW_FORMAT=FIXED PARTITION BY KEY();
        ALTER TABLE t MODIFY algorithm BIGINT, ALGORITHM=INPLACE, LOCK=NONE, ROW_FORMAT=DYNAMIC KEY_BLOCK_SIZE=8;
        ALTER TABLE t /*!50100 PARTITION BY KEY (id) */; ALTER TABLE t REMOVE PARTITIONING;
        CREATE INDEX i ON t (algorithm) ALGORITHM=INSTANT;
        CREATE TABLE a (i INT); CREATE TABLE x.a (i INT); DROP TABLE a, x.a;
    """
    with Epochline(EPOCHLINE, 2, "--binlog-ignore-db=x") as source, replicating(source, mysql, mysql):
        stock("mysql", source, stdin=script)
        mysql.wait_for(source.position())
        assert mysql.sql("SHOW TABLES FROM altered") == (("t",),)


def test_changes_that_mysql_would_make_differently_are_refused(epochline: Site) -> None:
    epochline.sql("CREATE DATABASE d")
    epochline.sql("CREATE TABLE d.t (i INT, b BIT(8), s VARCHAR(9), y YEAR, at TIMESTAMP NULL, PRIMARY KEY (i, y DESC))")
    epochline.sql("SET sql_mode = ''")
    changes = ["i ENUM('2', '1')", "b VARCHAR(9)", "s BIT(16)", "y VARCHAR(9)", "at TIMESTAMP NOT NULL", "s INT AUTO_INCREMENT UNIQUE"]
    for change in changes:
        with pytest.raises(pymysql.MySQLError, match="1235"):
            epochline.sql(f"ALTER TABLE d.t MODIFY {change}")
