"""PyMySQL and MySQL Connector/Python."""

import threading
import time
from collections.abc import Iterator
from typing import Any

import mysql.connector
import mysql.connector.pooling
import pymysql
import pytest
from programs import PATIENCE_S
from sites import PASSWORD, Site

TABLE = "CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) UNIQUE, data VARBINARY(300), stock BIGINT)"
ROWS = [(number, f"it's \\ 🙂 {number}", bytes(range(number % 256)), -number << 40) for number in range(1, 300)]


def address(site: Site, database: str) -> dict[str, Any]:
    return {"host": "127.0.0.1", "port": site.port, "user": "root", "password": PASSWORD, "database": database}


@pytest.fixture
def connector(site: Site, database: str) -> Iterator[Any]:
    with mysql.connector.connect(**address(site, database)) as connection:
        yield connection


@pytest.mark.parametrize("ssl_disabled", [True, False])
def test_pymysql_writes_and_streams(site: Site, database: str, ssl_disabled: bool) -> None:
    with pymysql.connect(**address(site, database), ssl_disabled=ssl_disabled) as connection:
        cursor = connection.cursor(pymysql.cursors.SSCursor)
        cursor.execute(TABLE)
        assert cursor.executemany("INSERT INTO item VALUES (%s, %s, %s, %s)", ROWS) == len(ROWS)
        connection.commit()
        cursor.execute("INSERT INTO item (name) VALUES (%s)", ["last"])
        assert cursor.lastrowid == 300
        with pytest.raises(pymysql.IntegrityError):
            cursor.execute("INSERT INTO item (name) VALUES ('LAST')")
        connection.rollback()
        connection.ping()
        cursor.execute("SELECT * FROM item ORDER BY id")
        assert list(cursor) == ROWS


def test_pymysql_sends_several_statements(site: Site, database: str) -> None:
    with pymysql.connect(**address(site, database), client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS) as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT ';'; SET @a = 1; SELECT * FROM missing; SET @a = 2")
        assert cursor.fetchall() == ((";",),) and cursor.nextset()
        with pytest.raises(pymysql.ProgrammingError):
            cursor.nextset()
        cursor.execute("SELECT @a")
        assert cursor.fetchall() == ((1,),)


def test_pymysql_kills_a_waiting_statement(site: Site, database: str) -> None:
    site.sql(f"CREATE TABLE {database}.t (id INT PRIMARY KEY)")

    def kill(id: int) -> None:
        deadline = time.time() + PATIENCE_S
        while not any(row[0] == id and row[4] == "Query" for row in site.sql("SHOW PROCESSLIST")) and time.time() < deadline:
            time.sleep(0.01)
        site.sql(f"KILL QUERY {id}")

    with pymysql.connect(**address(site, database)) as holder, pymysql.connect(**address(site, database)) as waiter:
        holder.query("INSERT INTO t VALUES (1)")
        killer = threading.Thread(target=kill, args=[waiter.thread_id()])
        killer.start()
        with pytest.raises(pymysql.OperationalError, match="1317"):
            waiter.query("INSERT INTO t VALUES (1)")
        killer.join()
        assert waiter.query("INSERT INTO t VALUES (2)") == 1


def test_connector_runs_prepared_statements(connector: Any) -> None:
    connector.cursor().execute(TABLE)
    cursor = connector.cursor(prepared=True)
    cursor.executemany("INSERT INTO item VALUES (?, ?, ?, ?)", ROWS)
    connector.commit()
    cursor.execute("SELECT * FROM item WHERE id >= ? ORDER BY id", [250])
    assert cursor.fetchall() == ROWS[249:]
    cursor.execute("UPDATE item SET stock = NULL WHERE id < ?", [4])
    assert cursor.rowcount == 3
    connector.rollback()


def test_connector_resets_and_changes_its_user(connector: Any, database: str, user: str) -> None:
    def ask(sql: str) -> Any:
        cursor = connector.cursor()
        cursor.execute(sql)
        return cursor.fetchall()

    connector.cursor().execute("SET @a = 1")
    assert connector.cmd_reset_connection()
    assert ask("SELECT @a") == [(None,)]
    connector.cmd_change_user(user, "pw", database)
    assert ask("SELECT CURRENT_USER(), DATABASE()") == [(f"{user}@%", database)]
    assert connector.cmd_statistics()["Threads"] >= 1
    with pytest.raises(mysql.connector.ProgrammingError, match="1044"):
        ask("CREATE DATABASE elsewhere")


def test_connector_pools(site: Site, database: str) -> None:
    site.sql(f"CREATE TABLE {database}.t (id INT PRIMARY KEY)")
    pool = mysql.connector.pooling.MySQLConnectionPool(pool_size=1, pool_name=database, **address(site, database))
    for _ in range(3):
        # Going back to the pool rolls the row back.
        with pool.get_connection() as connection, connection.cursor() as cursor:
            cursor.execute("INSERT INTO t VALUES (1)")
    assert site.sql(f"SELECT COUNT(*) FROM {database}.t") == ((0,),)
