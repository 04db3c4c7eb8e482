#!/usr/bin/env python3
"""What conflict handling costs an applier.

    conflicts.py --epochline target/release/epochline [--rows N] [--runs N]

One source logs inserts, updates and deletes, ten rows in random key order to a transaction. A fresh replica
applies that backlog under each rule in turn, timed from START REPLICA. The figures are medians.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from sites import Epochline, Site

FLAGS = ("--commit-durability=epoch", "--ndb-log-transaction-id", "--ndb-applier-conflict-role=PRIMARY")
REPLICA_ID = 200
PHASES = ("insert", "update", "delete")
ROWS_PER_TRANSACTION = 10
# A name, the server id and function of its rule, and whether every tenth transaction of the updates conflicts.
VARIANTS: list[tuple[str, tuple[int, str] | None, bool]] = [
    ("unchecked", (REPLICA_ID + 1, "NDB$EPOCH()"), False),
    ("default rule", None, False),
    ("NDB$OLD", (0, "NDB$OLD(ts)"), False),
    ("NDB$MAX_INS", (0, "NDB$MAX_INS(ts)"), False),
    ("NDB$EPOCH", (REPLICA_ID, "NDB$EPOCH()"), False),
    ("NDB$EPOCH2", (0, "NDB$EPOCH2()"), False),
    ("NDB$EPOCH_TRANS, 10% in conflict", (REPLICA_ID, "NDB$EPOCH_TRANS()"), True),
    ("NDB$EPOCH2_TRANS, 10% in conflict", (0, "NDB$EPOCH2_TRANS()"), True),
]
TABLES = (
    "CREATE DATABASE d",
    "CREATE TABLE d.t (id INT PRIMARY KEY, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL, ts INT UNSIGNED NOT NULL)"
    " CHARSET=latin1",
    "CREATE TABLE d.t$EX (a INT UNSIGNED, b INT UNSIGNED, c BIGINT UNSIGNED, d INT UNSIGNED, id INT NOT NULL,"
    " PRIMARY KEY (a, b, c, d))",
)
Position = tuple[str, int]
Timings = dict[tuple[str, str], list[tuple[float, float]]]


def transactions(phase: str, rows: int) -> Iterator[list[int]]:
    keys = random.Random(phase).sample(range(rows), rows)
    return (keys[at : at + ROWS_PER_TRANSACTION] for at in range(0, rows, ROWS_PER_TRANSACTION))


def statement(phase: str, keys: list[int]) -> str:
    text, listed = random.randbytes(60).hex(), ",".join(map(str, keys))
    if phase == "insert":
        return "INSERT INTO d.t VALUES " + ",".join(f"({key},'{text}','{text[:60]}',0)" for key in keys)
    if phase == "update":
        return f"UPDATE d.t SET c='{text}', ts=ts+1 WHERE id IN ({listed})"
    return f"DELETE FROM d.t WHERE id IN ({listed})"


def prepare(site: Site, rule: tuple[int, str] | None) -> None:
    site.sql("SET sql_log_bin=0")
    if rule:
        site.sql(f"INSERT INTO mysql.ndb_replication VALUES ('d', 't', {rule[0]}, 7, '{rule[1]}')")
    for sql in TABLES:
        site.sql(sql)
    site.sql("SET sql_log_bin=1")


def cause_conflicts(replica: Site, rows: int) -> int:
    keys = [keys[0] for keys in list(transactions("update", rows))[::10]]
    for at in range(0, len(keys), 1000):
        replica.sql(f"UPDATE d.t SET pad='local' WHERE id IN ({','.join(map(str, keys[at : at + 1000]))})")
    return len(keys)


def apply_phase(replica: Site, end: Position) -> tuple[float, float]:
    """Returns the time until the rows are visible, and the CPU time until they are also logged."""
    replica.position()
    cpu_before, began = replica.cpu_seconds(), time.perf_counter()
    replica.sql("START REPLICA")
    replica.wait_for(end)
    seconds = time.perf_counter() - began
    replica.sql("STOP REPLICA")
    replica.position()
    return seconds, replica.cpu_seconds() - cpu_before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    seconds: Timings = defaultdict(list)
    for _ in range(args.runs):
        measure_once(args.epochline, args.rows, seconds)
    for name, _, _ in VARIANTS:
        cells = []
        for phase in (phase for phase in PHASES if seconds[name, phase]):
            (wall, cpu), (base_wall, base_cpu) = (
                map(statistics.median, zip(*seconds[variant, phase], strict=True)) for variant in (name, "unchecked")
            )
            cells.append(f"{phase} {args.rows / wall:>9,.0f} rows/s, time {wall / base_wall:.2f}x, CPU {cpu / base_cpu:.2f}x")
        print(f"{name:34}", "   ".join(cells))


def measure_once(program: str, rows: int, seconds: Timings) -> None:
    """Every replica takes each phase before the source begins the next, as none can stop part of the way."""
    with ExitStack() as stack:
        source = stack.enter_context(Epochline(program, 100, *FLAGS))
        prepare(source, None)
        replicas = []
        for name, rule, has_conflicts in random.sample(VARIANTS, len(VARIANTS)):
            replica = stack.enter_context(Epochline(program, REPLICA_ID, *FLAGS, "--checkpoint-redo-size=64G"))
            prepare(replica, rule)
            replica.follow(source)
            replicas.append((name, has_conflicts, replica))
        # As in a pair, the source has a source, so it promises nothing and the replicas keep tombstones.
        source.follow(replicas[0][2])

        for phase in PHASES:
            for keys in transactions(phase, rows):
                source.sql(statement(phase, keys))
            end = source.position()
            for name, has_conflicts, replica in replicas:
                if has_conflicts and phase == "delete":
                    continue
                expected = cause_conflicts(replica, rows) if has_conflicts and phase == "update" else 0
                os.sync()
                seconds[name, phase].append(apply_phase(replica, end))
                counts = dict(replica.sql("SHOW STATUS LIKE '%conflict%'"))
                if int(counts["Ndb_conflict_trans_reject_count"]) != expected or int(counts["Epochline_conflicts"]):
                    raise SystemExit(f"{name}: expected {expected} rejected transactions, and found {counts}")


if __name__ == "__main__":
    main()
