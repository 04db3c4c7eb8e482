"""What Debezium and Maxwell send. The statements follow their source; the programs themselves are not run."""

from collections.abc import Iterator

import pymysql
import pytest
from pymysql.cursors import Cursor
from sites import Site

# What Connector/J asks at each login.
DRIVER_VARIABLES = """session.auto_increment_increment character_set_client character_set_connection character_set_results
    character_set_server collation_server collation_connection init_connect interactive_timeout license lower_case_table_names
    max_allowed_packet net_write_timeout performance_schema sql_mode system_time_zone time_zone transaction_isolation wait_timeout"""
STREAM_VARIABLES = {"log_bin": "ON", "binlog_format": "ROW", "binlog_row_image": "FULL", "binlog_checksum": "CRC32", "GTID_MODE": "OFF"}


def ask(cursor: Cursor, statement: str, *values: object) -> tuple:
    cursor.execute(statement, values or None)
    return cursor.fetchall()


@pytest.fixture
def cursor(site: Site, database: str, user: str) -> Iterator[Cursor]:
    """After the driver's login, with the privileges that Debezium's manual asks for. `database` has the table `t`."""
    site.sql(f"GRANT SELECT, RELOAD, SHOW DATABASES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}")
    site.sql(f"CREATE TABLE {database}.t (e ENUM('x', 'y'), id INT UNSIGNED, at DATETIME(3), PRIMARY KEY (id, e)) CHARSET latin1")
    site.sql(f"INSERT INTO {database}.t VALUES ('x', 1, NULL)")
    with pymysql.connect(host="127.0.0.1", port=site.port, user=user, password="pw") as connection, connection.cursor() as cursor:
        ask(cursor, "/* driver */SELECT " + ", ".join(f"@@{name} AS {name.split('.')[-1]}" for name in DRIVER_VARIABLES.split()))
        for statement in ("SET NAMES utf8mb4", "SET character_set_results = NULL", "SET autocommit=1"):
            ask(cursor, statement)
        assert ask(cursor, "SELECT @@session.transaction_read_only") == ((0,),)
        yield cursor


def test_their_binlog_client(site: Site, cursor: Cursor) -> None:
    for name, value in STREAM_VARIABLES.items():
        for scope in ("", "GLOBAL"):
            assert ask(cursor, f"SHOW {scope} VARIABLES LIKE '{name}'")[0][1] == value
    assert ask(cursor, "select @@server_id") == ((site.server_id,),)
    for setting in ("@master_binlog_checksum= @@global.binlog_checksum", "@master_heartbeat_period=48000000000", "net_write_timeout=600"):
        ask(cursor, f"set {setting}")


def test_debezium_takes_a_snapshot(site: Site, database: str, cursor: Cursor) -> None:
    ask(cursor, "SET autocommit=0")
    assert dict(ask(cursor, "SHOW VARIABLES"))["lower_case_table_names"] == "0"
    for statement, rows in [
        ("SHOW VARIABLES WHERE Variable_name IN ('character_set_server','collation_server')", 2),
        ("SHOW VARIABLES WHERE Variable_name = 'sql_mode'", 1),
        ("SHOW SESSION VARIABLES WHERE Variable_name = 'time_zone'", 1),
        ("SHOW GLOBAL VARIABLES WHERE Variable_name = 'system_time_zone'", 1),
        ("SHOW GLOBAL VARIABLES LIKE 'binlog_row_metadata'", 1),
        ("SHOW SESSION STATUS LIKE 'Ssl_version'", 1),
        ("SELECT @@global.gtid_purged", 1),
        (f"SHOW FULL TABLES IN `{database}` where Table_Type = 'BASE TABLE'", 1),
    ]:
        assert len(ask(cursor, statement)) == rows, statement
    assert "RELOAD" in ask(cursor, "SHOW GRANTS FOR CURRENT_USER")[0][0]
    for (name,) in ask(cursor, "SHOW DATABASES"):
        ask(cursor, f"SHOW FULL TABLES IN `{name}` where Table_Type = 'BASE TABLE'")
    for statement in (
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "SET SESSION lock_wait_timeout=10",
        "SET SESSION innodb_lock_wait_timeout=10",
        "FLUSH TABLES WITH READ LOCK",
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    ):
        ask(cursor, statement)
    file, _, _, _, _ = ask(cursor, "SHOW BINARY LOG STATUS")[0]
    assert file in [row[0] for row in ask(cursor, "SHOW BINARY LOGS")]
    schemata = "SELECT schema_name, default_character_set_name, default_collation_name FROM information_schema.schemata"
    assert (database, "utf8mb4", "utf8mb4_0900_ai_ci") in ask(cursor, schemata)
    assert "PRIMARY KEY" in ask(cursor, f"SHOW CREATE TABLE `{database}`.`t`")[0][1]
    ask(cursor, "UNLOCK TABLES")
    ask(cursor, f"USE `{database}`;")
    assert isinstance(ask(cursor, "SHOW TABLE STATUS LIKE 't';")[0][4], int)
    rows = f"SELECT `e`, `id`, `at` FROM `{database}`.`t`"
    assert ask(cursor, rows) == (("x", 1, None),)
    site.sql(f"INSERT INTO {database}.t VALUES ('y', 2, NULL)")
    assert ask(cursor, rows) == (("x", 1, None),)
    ask(cursor, "ROLLBACK")


def test_debezium_falls_back_on_table_locks(database: str, cursor: Cursor) -> None:
    for statement in ("SET autocommit=0", f"FLUSH TABLES `{database}`.`t` WITH READ LOCK", "SHOW BINARY LOG STATUS"):
        ask(cursor, statement)
    assert len(ask(cursor, f"SELECT * FROM `{database}`.`t`")) == 1
    ask(cursor, "UNLOCK TABLES")


def test_maxwell_captures_the_schema(site: Site, database: str, cursor: Cursor) -> None:
    assert ask(cursor, "SHOW VARIABLES LIKE 'read_only'")[0][1] == "OFF"
    assert ask(cursor, "SHOW VARIABLES LIKE 'server_id'")[0][1] == str(site.server_id)
    assert ask(cursor, "select @@lower_case_table_names") == ((0,),)
    ask(cursor, "select @@character_set_server")
    assert cursor.description[0][0] == "@@character_set_server"
    schemata = "SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME FROM INFORMATION_SCHEMA.SCHEMATA ORDER BY SCHEMA_NAME"
    assert (database, "utf8mb4") in ask(cursor, schemata)
    tables = """SELECT TABLES.TABLE_NAME, CCSA.CHARACTER_SET_NAME FROM INFORMATION_SCHEMA.TABLES
        JOIN information_schema.COLLATION_CHARACTER_SET_APPLICABILITY AS CCSA ON TABLES.TABLE_COLLATION = CCSA.COLLATION_NAME
        WHERE TABLES.TABLE_SCHEMA = %s"""
    assert ask(cursor, tables, database) == (("t", "latin1"),)
    # It stops at a table map that names a table which it has not captured.
    assert site.engine == "InnoDB" or ("ndb_apply_status", "latin1") in ask(cursor, tables, "mysql")
    columns = """SELECT TABLE_NAME,COLUMN_NAME, DATA_TYPE, CHARACTER_SET_NAME, ORDINAL_POSITION, COLUMN_TYPE, DATETIME_PRECISION,
        COLUMN_KEY FROM `information_schema`.`COLUMNS` WHERE TABLE_SCHEMA = %s ORDER BY TABLE_NAME, ORDINAL_POSITION"""
    assert ask(cursor, columns, database) == (
        ("t", "e", "enum", "latin1", 1, "enum('x','y')", None, "PRI"),
        ("t", "id", "int", None, 2, "int unsigned", None, "PRI"),
        ("t", "at", "datetime", None, 3, "datetime(3)", 3, ""),
    )
    keys = """SELECT TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION FROM information_schema.KEY_COLUMN_USAGE
        WHERE CONSTRAINT_NAME = 'PRIMARY' AND TABLE_SCHEMA = %s ORDER BY TABLE_NAME, ORDINAL_POSITION"""
    assert ask(cursor, keys, database) == (("t", "id", 1), ("t", "e", 2))


def test_maxwell_keeps_its_own_tables(database: str, cursor: Cursor) -> None:
    ask(cursor, f"CREATE DATABASE IF NOT EXISTS `{database}`")
    ask(cursor, f"USE `{database}`")
    columns = "id int unsigned auto_increment NOT NULL primary key, flag tinyint(1) unsigned, pk varchar(1024) charset 'utf8', index (flag)"
    ask(cursor, f"CREATE TABLE IF NOT EXISTS `tables` ({columns})")
    for _ in range(2):
        ask(cursor, "INSERT INTO `tables` set id = 1, flag = 0 ON DUPLICATE KEY UPDATE flag = 1")
    assert ask(cursor, "SELECT * FROM `tables`") == ((1, 1, None),)
