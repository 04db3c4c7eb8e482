#!/usr/bin/env python3
"""Measure resident memory against the goal: 64 MiB, and 240 bytes for each 188-byte row.

    pip install pymysql cryptography
    memory.py --epochline target/release/epochline [--rows N] [--indexed] [--seconds N] [rows] [growth] [soak]

rows    a source and its replica: after inserts and after updates of every row, in random order, and after restarts.
growth  the longest commit of one connection, while another makes the table grow to --rows.
soak    a pair that both insert and delete for --seconds, while the number of rows stays the same.
"""

from __future__ import annotations

import argparse
import itertools
import random
import threading
import time

from service import NO_CHECKPOINTS, restart
from sites import Epochline, Site

BASE_BYTES, ROW_BYTES = 64 << 20, 240
ROWS_PER_STATEMENT = 2000
# Freed memory goes back to the system within this time.
REST_SECONDS = 4
FLAGS = ("--commit-durability=epoch", NO_CHECKPOINTS)
VALUES = "REPEAT('c', 120), REPEAT('p', 60)"


def create(site: Site, indexed: bool) -> None:
    """The table of race.py, and one of numbers to make its rows from."""
    site.sql("CREATE DATABASE d")
    index = ", KEY (k)" if indexed else ""
    site.sql(f"CREATE TABLE d.t (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL{index}) CHARSET=latin1")
    site.sql("CREATE TABLE d.numbers (n INT PRIMARY KEY)")
    site.sql("INSERT INTO d.numbers VALUES " + ",".join(f"({n})" for n in range(ROWS_PER_STATEMENT)))


def scrambled(number: str) -> str:
    """A key in no order. On 32 bits, neither an odd factor nor CRC32 gives any value twice."""
    return f"CAST(CRC32(UNHEX(LPAD(HEX(({number}) * 40503 % 4294967296), 8, '0'))) AS SIGNED) - 2147483648"


def insert(start: int | str, count: int = ROWS_PER_STATEMENT) -> str:
    return f"INSERT INTO d.t SELECT {scrambled(f'n + {start}')}, RAND() * 1e9, {VALUES} FROM d.numbers WHERE n < {count}"


def show(what: str, rows: int, sites: dict[str, Site]) -> None:
    time.sleep(REST_SECONDS)
    for name, site in sites.items():
        used, goal = site.resident_bytes(), BASE_BYTES + ROW_BYTES * rows
        print(f"{name} {what}: {used / 2**20:,.0f} MiB, {used / rows:.1f} bytes a row, {used / goal:.1%} of the goal", flush=True)


def measure_rows(program: str, rows: int, indexed: bool) -> None:
    with Epochline(program, 100, *FLAGS) as source, Epochline(program, 200, *FLAGS, "--skip-log-bin") as replica:
        sites = {"source": source, "replica": replica}
        replica.follow(source)
        replica.sql("START REPLICA")
        create(source, indexed)
        print(f"empty: {source.resident_bytes() / 2**20:.0f} MiB")
        for start in range(0, rows, ROWS_PER_STATEMENT):
            source.sql(insert(start))
        replica.wait_for(source.position())
        show("after inserts", rows, sites)
        # Neighbours by key lie far apart in memory.
        width = 2**32 * ROWS_PER_STATEMENT // rows
        starts = range(-(2**31), 2**31, width)
        for start in random.sample(starts, len(starts)):
            source.sql(f"UPDATE d.t SET k = k + 1 WHERE id >= {start} AND id < {start + width}")
        replica.wait_for(source.position())
        show("after updates", rows, sites)
        restart(replica, *replica.flags)
        show("restarted from redo", rows, {"replica": replica})
        source.sql("FLUSH ENGINE LOGS")
        restart(source, *source.flags)
        show("restarted from a checkpoint", rows, {"source": source})


def growth(program: str, rows: int, indexed: bool) -> None:
    """The bulk inserts are short, so that a commit that waits for one has waited for growth."""
    with Epochline(program, 100, *FLAGS, "--skip-log-bin") as site:
        create(site, indexed)
        site.sql(insert(0, 1))
        done, waits = threading.Event(), list[float]()

        def probe() -> None:
            with site.connect() as connection:
                while not done.wait(0.001):
                    began = time.perf_counter()
                    connection.query(f"UPDATE d.t SET k = k + 1 WHERE id = {key}")
                    waits.append(time.perf_counter() - began)

        key, prober, inserts = site.sql("SELECT id FROM d.t")[0][0], threading.Thread(target=probe), []
        prober.start()
        try:
            for start in range(1, rows, 250):
                site.sql(f"SET @start = {start}")  # One text, so that planning adds no pauses.
                began = time.perf_counter()
                site.sql(insert("@start", 250))
                inserts.append(time.perf_counter() - began)
        finally:
            done.set()
            prober.join()
        for name, times in (("updates of one row", sorted(waits)), ("inserts of 250 rows", sorted(inserts))):
            p99, slow = times[len(times) * 99 // 100], sum(seconds > 0.01 for seconds in times)
            print(f"{len(times):,} {name}: p99 {p99 * 1e3:.2f} ms, max {times[-1] * 1e3:.1f} ms, {slow} over 10 ms")


def soak(program: str, rows: int, indexed: bool, seconds: int, checkpoints: bool) -> None:
    flags = (*FLAGS[: 1 if checkpoints else 2], "--binlog-expire-logs-seconds=10", "--max-binlog-size=64M")
    with Epochline(program, 100, *flags) as east, Epochline(program, 200, *flags) as west:
        for replica, source in ((east, west), (west, east)):
            replica.follow(source)
            replica.sql("START REPLICA")
        create(east, indexed)
        starts = itertools.count(0, ROWS_PER_STATEMENT)
        for start in itertools.islice(starts, rows // ROWS_PER_STATEMENT):
            east.sql(insert(start))
        west.wait_for(east.position())
        began, reports = time.monotonic(), 0
        for start, site in zip(starts, itertools.cycle((east, west))):
            site.sql(insert(start))
            oldest = site.sql(f"SELECT {scrambled(f'n + {start - rows}')} FROM d.numbers")
            site.sql(f"DELETE FROM d.t WHERE id IN ({','.join(str(key) for (key,) in oldest)})")
            if time.monotonic() - began >= seconds * reports / 10:
                used = " and ".join(f"{site.resident_bytes() / 2**20:,.0f}" for site in (east, west))
                print(f"{time.monotonic() - began:4.0f} s, {start - rows:,} rows replaced: {used} MiB", flush=True)
                if (reports := reports + 1) > 10:
                    break
        show("at rest", rows, {"east": east, "west": west})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["rows", "growth"])
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--indexed", action="store_true", help="with a secondary index")
    parser.add_argument("--seconds", type=int, default=1200)
    parser.add_argument("--no-checkpoints", action="store_true", help="for the soak, whose redo then grows without limit")
    args = parser.parse_args()
    if "rows" in args.parts:
        measure_rows(args.epochline, args.rows, args.indexed)
    if "growth" in args.parts:
        growth(args.epochline, args.rows, args.indexed)
    if "soak" in args.parts:
        soak(args.epochline, args.rows, args.indexed, args.seconds, not args.no_checkpoints)


if __name__ == "__main__":
    main()
