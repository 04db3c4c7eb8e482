"""mysqlbinlog, python-mysql-replication, and what a consumer needs beside the stream."""

import os
import subprocess
import time
from collections.abc import Iterator

import pytest
from programs import EPOCHLINE, MYSQL_BIN, login, run, stock
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import DeleteRowsEvent, UpdateRowsEvent, WriteRowsEvent
from sites import PASSWORD, Epochline, MySQL, Site
from workload import change_rows_of_every_type, contents, swap_unique_values

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# The full check takes 150 seconds and 500,000 rows.
STALL_S = float(os.environ.get("STALL_SECONDS", 3))
BIG_EPOCH_ROWS = int(os.environ.get("BIG_EPOCH_ROWS", 16_384))


def reader(site: Site, start: tuple[str, int]) -> BinLogStreamReader:
    settings = {"host": "127.0.0.1", "port": site.port, "user": "root", "password": PASSWORD}
    events = [WriteRowsEvent, UpdateRowsEvent, DeleteRowsEvent]
    return BinLogStreamReader(
        settings, 99, log_file=start[0], log_pos=start[1], resume_stream=True, only_schemas=["d"], only_events=events, enable_logging=False
    )


def changes(site: Site, start: tuple[str, int]) -> Iterator[tuple[str, dict | None, dict | None]]:
    """Each row's table, and its images before and after."""
    site.position()
    for event in reader(site, start):
        for row in event.rows:
            before = row.get("values" if isinstance(event, DeleteRowsEvent) else "before_values")
            yield event.table, before, row.get("values" if isinstance(event, WriteRowsEvent) else "after_values")


@pytest.mark.parametrize("flag", ["--ndb-log-transaction-id", "--ndb-log-transaction-compression"])
def test_mysqlbinlog_rebuilds_the_data(mysql: MySQL, flag: str) -> None:
    with Epochline(EPOCHLINE, 2, "--time-between-epochs=10", flag) as source:
        source.sql("CREATE DATABASE d")
        source.sql("USE d")
        source.sql("INSERT INTO mysql.ndb_replication VALUES ('d', 'other', 0, 7, NULL)")
        change_rows_of_every_type(source, "d", seed=7, statements=60)
        source.sql("FLUSH LOGS")
        swap_unique_values(source, "d")
        source.position()
        files = sorted(source.datadir.glob("binlog.0*"))
        from_files = run(MYSQL_BIN / "mysqlbinlog", "--no-defaults", "--verify-binlog-checksum", "-v", "--database=d", *files)
        remote = ["--read-from-remote-server", "--to-last-log"]
        from_server = run(MYSQL_BIN / "mysqlbinlog", *login(source), *remote, "--database=d", files[0].name, MYSQL_PWD=PASSWORD)
        for script in (from_files, from_server):
            try:
                stock("mysql", mysql, "--binary-mode", stdin=script.encode(errors="surrogateescape"))
                assert contents(mysql, "d") == contents(source, "d")
            finally:
                mysql.sql("DROP DATABASE IF EXISTS d")


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_mysqlbinlog_rebuilds_the_data_in_epochline(site: Site, image: str) -> None:
    start = site.position()
    site.sql("CREATE DATABASE d")
    try:
        if isinstance(site, MySQL):
            site.sql(f"SET binlog_row_image = {image}, binlog_transaction_compression = {image == 'MINIMAL'}")
        change_rows_of_every_type(site, "d", seed=len(image), statements=40)
        swap_unique_values(site, "d")
        site.position()
        script = run(MYSQL_BIN / "mysqlbinlog", "--no-defaults", f"--start-position={start[1]}", site.datadir / start[0])
        with Epochline(EPOCHLINE, 3) as target:
            stock("mysql", target, "--binary-mode", stdin=script.encode(errors="surrogateescape"))
            assert contents(target, "d") == contents(site, "d")
    finally:
        site.connection = site.connect()
        site.sql("DROP DATABASE d")


def test_mysqlbinlog_follows_across_a_rotation(epochline: Epochline) -> None:
    argv = [MYSQL_BIN / "mysqlbinlog", *login(epochline), "--read-from-remote-server", "--stop-never", "-v", "binlog.000001"]
    environment = os.environ | {"MYSQL_PWD": PASSWORD}
    with subprocess.Popen(["timeout", "120", "stdbuf", "-oL", *argv], stdout=subprocess.PIPE, env=environment) as tool:
        try:
            for statement in ("CREATE DATABASE d", "CREATE TABLE d.t (v MEDIUMINT)", "FLUSH LOGS", "INSERT INTO d.t VALUES (-5)"):
                epochline.sql(statement)
            assert any(line.startswith(b"###   @1=-5") for line in tool.stdout)
        finally:
            tool.terminate()


@pytest.mark.parametrize("ids", ["ON", "OFF"])
def test_python_reads_what_it_reads_from_mysql(mysql: MySQL, epochline: Epochline, ids: str) -> None:
    epochline.sql(f"SET GLOBAL ndb_log_transaction_id = {ids}")
    mysql.sql("SET GLOBAL binlog_row_metadata = FULL")
    seen = []
    try:
        for site in (mysql, epochline):
            start = site.position()
            site.sql("CREATE DATABASE d")
            change_rows_of_every_type(site, "d", seed=len(ids), statements=40)
            site.sql("CREATE TABLE d.four (id INT PRIMARY KEY, a MEDIUMINT, b INT, c INT)")
            site.sql("INSERT INTO d.four VALUES (1, -5, 2, 3)")
            site.sql("UPDATE d.four SET b = 20")
            *earlier, last = changes(site, start)
            assert last == ("four", {"id": 1, "a": -5, "b": 2, "c": 3}, {"id": 1, "a": -5, "b": 20, "c": 3})
            rows = {}
            for table, before, after in earlier:
                assert not before or rows.pop((table, before["id"])) == before
                rows |= {(table, after["id"]): after} if after else {}
            seen.append(rows)
    finally:
        mysql.sql("SET GLOBAL binlog_row_metadata = DEFAULT")
        mysql.sql("DROP DATABASE IF EXISTS d")
    assert seen[0] and seen[1] == seen[0]


def test_a_consumer_stalls_and_reconnects_inside_an_epoch(epochline: Epochline) -> None:
    epochline.sql("CREATE DATABASE d")
    epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY, pad VARBINARY(1000))")
    start = epochline.position()
    epochline.sql("BEGIN")
    for first in range(0, BIG_EPOCH_ROWS, 4096):
        epochline.sql(f"INSERT INTO d.t VALUES {','.join(f'({id}, REPEAT(1, 1000))' for id in range(BIG_EPOCH_ROWS)[first:][:4096])}")
    epochline.sql("COMMIT")
    epochline.position()
    abandoned = reader(epochline, start)
    assert abandoned.fetchone().rows
    abandoned.close()
    ids = []
    for _, _, row in changes(epochline, start):
        time.sleep(0 if ids else STALL_S)
        ids.append(row["id"])
    assert sorted(ids) == list(range(BIG_EPOCH_ROWS))


def test_a_snapshot_and_its_position_are_taken_under_a_read_lock(site: Site, database: str) -> None:
    """As Debezium and `mysqldump --single-transaction --source-data` do."""
    site.sql(f"CREATE TABLE {database}.t (id INT PRIMARY KEY)")
    with site.connect() as writer:
        writer.query("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1")
        site.sql("FLUSH TABLES WITH READ LOCK")
        site.sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        site.sql("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        with pytest.raises(writer.OperationalError, match="1205"):
            writer.query(f"INSERT INTO {database}.t VALUES (1)")
        position = site.position()
        site.sql("UNLOCK TABLES")
        writer.query(f"INSERT INTO {database}.t VALUES (2)")
    assert not site.sql(f"SELECT * FROM {database}.t") and site.position() > position
    site.sql("COMMIT")
    dump = stock("mysqldump", site, "--single-transaction", "--source-data", "--set-gtid-purged=OFF", database)
    assert "SOURCE_LOG_FILE='{}', SOURCE_LOG_POS={};".format(*site.position()) in dump and "VALUES (2)" in dump


def test_partial_images_are_reported() -> None:
    with Epochline(EPOCHLINE, 2, "--ndb-log-updated-only") as site:
        assert site.sql("SELECT @@binlog_row_image") == (("MINIMAL",),)


def test_a_client_compresses_with_zstd(site: Site) -> None:
    script = "SELECT REPEAT('ab', 400000);\nSELECT LENGTH('" + "x" * 100_000 + "');\nresetconnection\nSELECT 1;"
    output = stock("mysql", site, "--compression-algorithms=zstd", "--skip-column-names", "--named-commands", stdin=script)
    assert output == "ab" * 400_000 + "\n100000\n1\n"
