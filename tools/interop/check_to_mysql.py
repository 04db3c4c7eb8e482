"""A stock MySQL replica, with its parallel workers, follows Epochline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from programs import EPOCHLINE, PATIENCE_S, stock
from sites import Epochline, MySQL, Site
from workload import DDL_FORMS, assert_catches_up, change_rows_of_every_type, definitions, swap_unique_values


@contextmanager
def following(mysql: MySQL, source: Site, options: str = "SOURCE_CONNECT_RETRY=1") -> Iterator[None]:
    """Meanwhile `source` has the database `d`."""
    mysql.sql("CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (mysql.ndb_apply_status)")
    mysql.follow(source)
    mysql.sql(f"CHANGE REPLICATION SOURCE TO {options}")
    mysql.sql("START REPLICA")
    source.sql("CREATE DATABASE d")
    try:
        yield
    finally:
        for statement in ("STOP REPLICA", "RESET REPLICA ALL", "DROP DATABASE IF EXISTS d"):
            mysql.sql(statement)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--ndb-log-transaction-id --ndb-log-updated-only --ndb-log-update-minimal",
        "--ndb-log-transaction-dependency --ndb-log-transaction-compression",
    ],
)
def test_every_type_and_unique_swaps(mysql: MySQL, flags: str) -> None:
    with Epochline(EPOCHLINE, 2, "--time-between-epochs=10", *flags.split()) as source, following(mysql, source):
        change_rows_of_every_type(source, "d", seed=len(flags))
        swap_unique_values(source, "d")
        assert_catches_up(mysql, source, "d")
        assert "ENGINE=InnoDB" in mysql.sql("SHOW CREATE TABLE d.keyed")[0][1]


def test_every_form_of_ddl_over_a_compressed_link(mysql: MySQL, epochline: Epochline) -> None:
    with following(mysql, epochline, "SOURCE_COMPRESSION_ALGORITHMS='zstd'"):
        stock("mysql", epochline, "d", stdin=DDL_FORMS)
        assert_catches_up(mysql, epochline, "d")
        assert definitions(mysql, "d") == definitions(epochline, "d")
        assert [row[0] for row in epochline.sql("SHOW REPLICAS")] == [mysql.server_id]


def test_rules_stay_out_of_sight(mysql: MySQL, epochline: Epochline) -> None:
    with following(mysql, epochline):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        epochline.sql("CREATE TABLE IF NOT EXISTS mysql.ndb_replication (db VARBINARY(63) PRIMARY KEY) ENGINE=NDB")
        epochline.sql("INSERT INTO mysql.ndb_replication VALUES ('d', 'a', 0, 7, NULL)")
        epochline.position()
        for statement in ("BEGIN", "INSERT INTO d.t VALUES (1)", "DELETE FROM mysql.ndb_replication", "COMMIT"):
            epochline.sql(statement)
        assert_catches_up(mysql, epochline, "d")
        assert not mysql.sql("SHOW TABLES FROM mysql LIKE 'ndb_replication'")


def test_downstream_of_two_clusters_that_both_write(mysql: MySQL, epochline: Epochline) -> None:
    def concurrently(here: str, there: str, there_first: bool) -> None:
        for site in (epochline, peer):
            site.sql("STOP REPLICA")
        for site, statement in [(epochline, here), (peer, there)][:: -1 if there_first else 1]:
            site.sql(statement)
        for site in (epochline, peer):
            site.sql("START REPLICA")
        epochline.wait_for(peer.position())
        peer.wait_for(epochline.position())
        assert_catches_up(mysql, epochline, "d")

    with Epochline(EPOCHLINE, 3) as peer:
        epochline.follow(peer)
        peer.follow(epochline)
        peer.sql("START REPLICA")
        with following(mysql, epochline):
            epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY, v INT UNIQUE)")
            epochline.sql("INSERT INTO d.t VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
            peer.wait_for(epochline.position())
            concurrently("DELETE FROM d.t WHERE id = 1", "DELETE FROM d.t WHERE id = 1", False)
            concurrently("DELETE FROM d.t WHERE id = 2", "UPDATE d.t SET v = 20 WHERE id = 2", False)
            for at, there_first in enumerate((False, True)):
                concurrently(f"INSERT INTO d.t VALUES (5{at}, 5{at})", f"INSERT INTO d.t VALUES (5{at}, 6{at})", there_first)
                concurrently(f"INSERT INTO d.t VALUES (7{at}, 7{at})", f"INSERT INTO d.t VALUES (8{at}, 7{at})", there_first)
            concurrently("INSERT INTO d.t VALUES (9, 9)", "TRUNCATE d.t", True)


def test_a_gap_stops_it(mysql: MySQL, epochline: Epochline) -> None:
    with following(mysql, epochline):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        mysql.wait_for(epochline.position())
        mysql.sql("STOP REPLICA")
        for id, flags in enumerate([("--skip-log-bin",), ()]):
            epochline.kill()
            epochline.flags = flags
            epochline.start()
            epochline.sql(f"INSERT INTO d.t VALUES ({id})")
        mysql.sql("START REPLICA")
        with pytest.raises(RuntimeError, match="LOST_EVENTS"):
            mysql.wait_for(epochline.position(), 60)
        mysql.sql("SET GLOBAL sql_replica_skip_counter = 1")
        mysql.sql("START REPLICA")
        mysql.wait_for(epochline.position())
        assert mysql.sql("SELECT * FROM d.t") == ((1,),)


def test_heartbeats_around_a_rotation(mysql: MySQL, epochline: Epochline) -> None:
    def connections() -> list[int]:
        return [row[0] for row in epochline.sql("SHOW PROCESSLIST")]

    with following(mysql, epochline, "SOURCE_HEARTBEAT_PERIOD=0.02"):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        mysql.wait_for(epochline.position(), PATIENCE_S)
        before = connections()
        for id in range(2):
            time.sleep(0.3)
            epochline.sql("FLUSH LOGS")
            time.sleep(0.3)
            epochline.sql(f"INSERT INTO d.t VALUES ({id})")
        assert_catches_up(mysql, epochline, "d")
        assert (connections(), mysql.replica_status()["Last_IO_Errno"]) == (before, 0)
