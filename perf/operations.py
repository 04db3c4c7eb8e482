#!/usr/bin/env python3
"""How fast `epochline join` copies, and how long `epochline switchover` pauses writes.

    operations.py --epochline target/release/epochline [--rows N] [--switchovers N]

The join is timed from the command's start to its end, from an idle source and from one under load. The pause is
what a client sees: the longest time between two acknowledged writes, while it moves to whichever server takes them.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
from sites import PASSWORD, Epochline, Site

WRITERS = 4
READ_ONLY = 1290
MOST_SECONDS = 600


def url(site: Site) -> str:
    return f"mysql://root@127.0.0.1:{site.port}"


def command(site: Site, *words: str) -> float:
    """Returns the seconds that it took."""
    start = time.perf_counter()
    done = subprocess.run([site.program, *words], capture_output=True, text=True, env=os.environ | {"MYSQL_PWD": PASSWORD})
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - start


def write(sites: list[Site], key: int, acknowledged: list[float], stop: threading.Event) -> None:
    cursors, deadline = [site.connect().cursor() for site in sites], time.perf_counter() + MOST_SECONDS
    while not stop.wait(0.001) and time.perf_counter() < deadline:
        try:
            cursors[0].execute(f"UPDATE d.t SET k = k + 1 WHERE id = {key}")
            acknowledged.append(time.perf_counter())
        except pymysql.OperationalError as error:
            if error.args[0] != READ_ONLY:
                raise
            cursors.reverse()


@contextmanager
def load(*sites: Site) -> Iterator[list[float]]:
    """Gives the times at which writes were acknowledged."""
    acknowledged: list[float] = []
    stop = threading.Event()
    threads = [threading.Thread(target=write, args=(list(sites), key, acknowledged, stop)) for key in range(WRITERS)]
    for thread in threads:
        thread.start()
    try:
        time.sleep(0.5)
        yield acknowledged
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def join(target: Site, source: Site, rows: int, label: str) -> None:
    seconds = command(target, "join", url(target), "--source", url(source))
    print(f"join, {label}: {rows:,} rows in {seconds:.2f} s, {rows / seconds:,.0f} rows/s", flush=True)


def switch_over(old: Site, new: Site, times: int) -> None:
    pauses_ms = []
    with load(old, new) as acknowledged:
        start = time.perf_counter()
        for _ in range(times):
            first = len(acknowledged) - 1
            command(old, "switchover", "--from", url(old), "--to", url(new))
            time.sleep(0.3)
            moments = sorted(acknowledged[first:]) + [time.perf_counter()]
            pauses_ms.append(1000 * max(later - earlier for earlier, later in zip(moments, moments[1:], strict=False)))
            old, new = new, old
        rate = len(acknowledged) / (time.perf_counter() - start)
    median_ms = statistics.median(pauses_ms)
    print(f"switchover, {times} times at {rate:,.0f} commits/s: median {median_ms:.0f} ms, worst {max(pauses_ms):.0f} ms", flush=True)
    command(old, "verify", url(old), url(new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--switchovers", type=int, default=20)
    options = parser.parse_args()
    with Epochline(options.epochline, 1) as source:
        source.fill("d.t", options.rows)
        source.sql("FLUSH ENGINE LOGS")
        with Epochline(options.epochline, 2) as target:
            join(target, source, options.rows, "idle source")
        with Epochline(options.epochline, 3) as target:
            with load(source):
                join(target, source, options.rows, "busy source")
            switch_over(source, target, options.switchovers)


if __name__ == "__main__":
    main()
