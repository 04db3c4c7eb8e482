"""Every type between Epochline and real MySQL: replicated both ways, and printed by mysqlbinlog."""

from collections.abc import Iterator

import pytest
from programs import MYSQL_BIN, login, run, stock
from sites import PASSWORD, Epochline, MySQL, Site

# Each type, and two values.
COLUMNS = [
    ("YEAR", "1901", "0"),
    ("MEDIUMINT", "-8388608", "1"),
    ("BIT(10)", "b'1'", "1023"),
    ("BIGINT UNSIGNED", "18446744073709551615", "0"),
    ("DECIMAL(65,30)", "-1e-30", "12345678901234567890123456789012345.5"),
    ("DECIMAL(5,2) UNSIGNED", "999.99", "0"),
    ("FLOAT", "-1.5", "3e38"),
    ("DOUBLE", "-1e308", "0.1"),
    ("ENUM('z', 'é') CHARSET latin1", "'z'", "'é'"),
    ("BINARY(3)", "x'00ff'", "'a'"),
    ("CHAR(200) COLLATE utf8mb4_general_ci", "'é😀'", "''"),
    ("SET('b', 'a')", "''", "'a,b'"),
    ("VARCHAR(5) CHARSET utf8mb3 COLLATE utf8mb3_unicode_ci", "'ß'", "'st '"),
    ("TEXT CHARSET ascii", "'a'", "REPEAT('x', 300)"),
    ("DATE", "'1999-12-31'", "'1000-01-01'"),
    ("TIME", "'-838:59:59'", "'00:00:01'"),
    ("TIME(1)", "'-00:00:01.5'", "'00:00:00.1'"),
    ("TIME(4)", "'-00:00:00.0001'", "'100:00:00.25'"),
    ("TIME(6)", "'-01:02:03.000004'", "'01:02:03.000004'"),
    ("DATETIME(6)", "'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'"),
    ("TIMESTAMP(3)", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'"),
    ("JSON", """'{"a": [1, -70000, 2.5, null, 5000000000]}'""", "JSON_ARRAY(1.50, DATE '2020-01-02', -1, REPEAT('x', 70000))"),
]


def write(site: Site) -> None:
    site.sql("CREATE DATABASE typed")
    columns = ", ".join(f"c{at} {column[0]}" for at, column in enumerate(COLUMNS))
    site.sql(f"CREATE TABLE typed.t (id INT PRIMARY KEY, {columns})")
    for row in (1, 2):
        site.sql(f"INSERT INTO typed.t VALUES ({row}, {', '.join(column[row] for column in COLUMNS)})")
    site.sql("INSERT INTO typed.t (id) VALUES (3)")
    site.sql("UPDATE typed.t SET c1 = 7 WHERE id = 1")


def rows(site: Site) -> str:
    return stock("mysql", site, "--binary-as-hex", "--execute=SELECT * FROM typed.t ORDER BY id")


@pytest.fixture(autouse=True)
def tidy(mysql: MySQL) -> Iterator[None]:
    yield
    for statement in ("STOP REPLICA", "RESET REPLICA ALL", "DROP DATABASE IF EXISTS typed"):
        mysql.sql(statement)


@pytest.mark.parametrize("to_mysql", [True, False])
def test_every_type_replicates(mysql: MySQL, epochline: Epochline, to_mysql: bool) -> None:
    source, replica = (epochline, mysql) if to_mysql else (mysql, epochline)
    mysql.sql("CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (mysql.ndb_apply_status)")
    replica.follow(source)
    replica.sql("START REPLICA")
    write(source)
    replica.wait_for(source.position(), seconds=60)
    assert rows(replica) == rows(source)


def test_mysqlbinlog_prints_the_same_rows_and_columns(mysql: MySQL, epochline: Epochline) -> None:
    def printed(site: Site) -> list[str]:
        file, offset = site.position()
        write(site)
        site.position()
        options = ["--read-from-remote-server", "-vv", "--print-table-metadata", f"--start-position={offset}"]
        lines = run(MYSQL_BIN / "mysqlbinlog", *login(site), *options, file, MYSQL_PWD=PASSWORD).splitlines()
        wanted = [line for line in lines if line.startswith("###   @") or line.startswith("#         `c")]
        # The rows of ndb_apply_status have five columns.
        return sorted({line for line in wanted if not line.startswith(tuple(f"###   @{at}=" for at in range(1, 6)))})

    metadata = mysql.sql("SELECT @@binlog_row_metadata")[0][0]
    mysql.sql("SET GLOBAL binlog_row_metadata = FULL")
    expected = printed(mysql)
    mysql.sql(f"SET GLOBAL binlog_row_metadata = {metadata}")
    assert len(expected) > 3 * len(COLUMNS)
    assert printed(epochline) == expected
