"""A stock MySQL replica, 8.4 or 9 and with its parallel workers, follows Epochline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from programs import EPOCHLINE, PATIENCE_S, stock
from sites import Epochline, MySQL, Site
from workload import DDL_FORMS, assert_catches_up, change_rows_of_every_type, definitions, swap_unique_values


@pytest.fixture(params=["mysql", "mysql_9"])
def replica(request: pytest.FixtureRequest) -> MySQL:
    return request.getfixturevalue(request.param)


@contextmanager
def following(replica: MySQL, source: Site, options: str = "SOURCE_CONNECT_RETRY=1") -> Iterator[None]:
    """Meanwhile `source` has the database `d`."""
    replica.sql("CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (mysql.ndb_apply_status)")
    replica.follow(source)
    replica.sql(f"CHANGE REPLICATION SOURCE TO {options}")
    replica.sql("START REPLICA")
    source.sql("CREATE DATABASE d")
    try:
        yield
    finally:
        for statement in ("STOP REPLICA", "RESET REPLICA ALL", "DROP DATABASE IF EXISTS d"):
            replica.sql(statement)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--ndb-log-transaction-id --ndb-log-updated-only --ndb-log-update-minimal",
        "--ndb-log-transaction-dependency --ndb-log-transaction-compression",
    ],
)
def test_every_type_and_unique_swaps(replica: MySQL, flags: str) -> None:
    with Epochline(EPOCHLINE, 2, "--time-between-epochs=10", *flags.split()) as source, following(replica, source):
        change_rows_of_every_type(source, "d", seed=len(flags))
        swap_unique_values(source, "d")
        assert_catches_up(replica, source, "d")
        assert "ENGINE=InnoDB" in replica.sql("SHOW CREATE TABLE d.keyed")[0][1]


def test_every_form_of_ddl_over_a_compressed_link(replica: MySQL, epochline: Epochline) -> None:
    with following(replica, epochline, "SOURCE_COMPRESSION_ALGORITHMS='zstd'"):
        stock("mysql", epochline, "d", stdin=DDL_FORMS)
        assert_catches_up(replica, epochline, "d")
        assert definitions(replica, "d") == definitions(epochline, "d")
        assert [row[0] for row in epochline.sql("SHOW REPLICAS")] == [replica.server_id]


def test_rules_stay_out_of_sight(replica: MySQL, epochline: Epochline) -> None:
    with following(replica, epochline):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        epochline.sql("CREATE TABLE IF NOT EXISTS mysql.ndb_replication (db VARBINARY(63) PRIMARY KEY) ENGINE=NDB")
        epochline.sql("INSERT INTO mysql.ndb_replication VALUES ('d', 'a', 0, 7, NULL)")
        epochline.position()
        for statement in ("BEGIN", "INSERT INTO d.t VALUES (1)", "DELETE FROM mysql.ndb_replication", "COMMIT"):
            epochline.sql(statement)
        assert_catches_up(replica, epochline, "d")
        assert not replica.sql("SHOW TABLES FROM mysql LIKE 'ndb_replication'")


def test_downstream_of_two_clusters_that_both_write(replica: MySQL, epochline: Epochline) -> None:
    def concurrently(here: str, there: str, there_first: bool) -> None:
        for site in (epochline, peer):
            site.sql("STOP REPLICA")
        for site, statement in [(epochline, here), (peer, there)][:: -1 if there_first else 1]:
            site.sql(statement)
        for site in (epochline, peer):
            site.sql("START REPLICA")
        epochline.wait_for(peer.position())
        peer.wait_for(epochline.position())
        assert_catches_up(replica, epochline, "d")

    with Epochline(EPOCHLINE, 3) as peer:
        epochline.follow(peer)
        peer.follow(epochline)
        peer.sql("START REPLICA")
        with following(replica, epochline):
            epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY, v INT UNIQUE)")
            epochline.sql("INSERT INTO d.t VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
            peer.wait_for(epochline.position())
            concurrently("DELETE FROM d.t WHERE id = 1", "DELETE FROM d.t WHERE id = 1", False)
            concurrently("DELETE FROM d.t WHERE id = 2", "UPDATE d.t SET v = 20 WHERE id = 2", False)
            for at, there_first in enumerate((False, True)):
                concurrently(f"INSERT INTO d.t VALUES (5{at}, 5{at})", f"INSERT INTO d.t VALUES (5{at}, 6{at})", there_first)
                concurrently(f"INSERT INTO d.t VALUES (7{at}, 7{at})", f"INSERT INTO d.t VALUES (8{at}, 7{at})", there_first)
            concurrently("INSERT INTO d.t VALUES (9, 9)", "TRUNCATE d.t", True)


def test_a_gap_stops_it(replica: MySQL, epochline: Epochline) -> None:
    with following(replica, epochline):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        replica.wait_for(epochline.position())
        replica.sql("STOP REPLICA")
        for id, flags in enumerate([("--skip-log-bin",), ()]):
            epochline.kill()
            epochline.flags = flags
            epochline.start()
            epochline.sql(f"INSERT INTO d.t VALUES ({id})")
        replica.sql("START REPLICA")
        with pytest.raises(RuntimeError, match="LOST_EVENTS"):
            replica.wait_for(epochline.position(), 60)
        if replica.sql("SELECT @@gtid_mode") == (("ON",),):
            uuid, *_, last = replica.replica_status()["Retrieved_Gtid_Set"].split(":")
            # The GAP's number comes just before that of the insert after it.
            for statement in (f"SET gtid_next = '{uuid}:{last.split('-')[0]}'", "BEGIN", "COMMIT", "SET gtid_next = AUTOMATIC"):
                replica.sql(statement)
        else:
            replica.sql("SET GLOBAL sql_replica_skip_counter = 1")
        replica.sql("START REPLICA")
        replica.wait_for(epochline.position())
        assert replica.sql("SELECT * FROM d.t") == ((1,),)


def test_gtids_are_dense_and_the_same_after_a_restart(mysql_9: MySQL, epochline: Epochline) -> None:
    with following(mysql_9, epochline):
        epochline.sql("CREATE TABLE d.t (v INT)")
        for turn in range(3):
            for statement in ("INSERT INTO d.t (v) VALUES (1), (2)", "ALTER TABLE d.t ADD id SERIAL", "ALTER TABLE d.t DROP id"):
                epochline.sql(statement)
            epochline.sql("FLUSH LOGS" if turn else "DO 0")
        assert_catches_up(mysql_9, epochline, "d")
        received = mysql_9.replica_status()["Retrieved_Gtid_Set"]
        assert received.count(":") <= 2
        mysql_9.sql("STOP REPLICA")
        epochline.kill()
        epochline.start()
        mysql_9.sql("CHANGE REPLICATION SOURCE TO SOURCE_LOG_FILE='binlog.000001', SOURCE_LOG_POS=4")
        mysql_9.sql("START REPLICA")
        assert_catches_up(mysql_9, epochline, "d")
        assert mysql_9.replica_status()["Retrieved_Gtid_Set"] == received


def test_a_replica_whose_gtid_mode_is_not_its_default(replica: MySQL) -> None:
    modes = ["OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]
    modes = modes[::-1] if replica.sql("SELECT @@gtid_mode") == (("ON",),) else modes
    replica.sql("SET GLOBAL enforce_gtid_consistency = ON")
    try:
        for mode in modes:
            replica.sql(f"SET GLOBAL gtid_mode = {mode}")
        with Epochline(EPOCHLINE, 2, f"--replica-gtids={modes[-1]}") as source, following(replica, source):
            swap_unique_values(source, "d")
            assert_catches_up(replica, source, "d")
            assert source.sql("SELECT @@gtid_mode") == (("OFF",),)
    finally:
        for mode in modes[::-1]:
            replica.sql(f"SET GLOBAL gtid_mode = {mode}")
        replica.sql("SET GLOBAL enforce_gtid_consistency = DEFAULT")


def test_heartbeats_around_a_rotation(replica: MySQL, epochline: Epochline) -> None:
    def connections() -> list[int]:
        return [row[0] for row in epochline.sql("SHOW PROCESSLIST")]

    with following(replica, epochline, "SOURCE_HEARTBEAT_PERIOD=0.02"):
        epochline.sql("CREATE TABLE d.t (id INT PRIMARY KEY)")
        replica.wait_for(epochline.position(), PATIENCE_S)
        before = connections()
        for id in range(2):
            time.sleep(0.3)
            epochline.sql("FLUSH LOGS")
            time.sleep(0.3)
            epochline.sql(f"INSERT INTO d.t VALUES ({id})")
        assert_catches_up(replica, epochline, "d")
        assert (connections(), replica.replica_status()["Last_IO_Errno"]) == (before, 0)
