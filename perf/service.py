#!/usr/bin/env python3
"""Measure what a running server's users feel: lag, idle cost, restart time, and commits beside background work.

    pip install pymysql cryptography
    service.py --epochline target/release/epochline [--rows N] [lag] [idle] [storage]

lag      commit on the source to visible on the replica, with default settings, at several rates.
idle     the CPU that a source and its connected replica use when nothing happens.
storage  on a table of --rows rows: commit latency alone, beside a backup and beside checkpoints, and the
         time from starting the process to the first answer after kill -9.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

from sites import PASSWORD, Epochline, Site

ENVIRONMENT = os.environ | {"MYSQL_PWD": PASSWORD}
NO_CHECKPOINTS = "--checkpoint-redo-size=1000G"
# Work that began on an idle server would run flat out, and the first commits would queue behind it.
HEAD_START_SECONDS = 0.3
WINDOW_SECONDS = 2


def url(site: Site) -> str:
    return f"mysql://root@127.0.0.1:{site.port}"


def load(site: Site, *options: str) -> Any:
    command = [site.program, "load", url(site), "--json", *options]
    return json.loads(subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True).stdout)


def percentiles(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {figures[name]:.2f}" for name in ("p50", "p99", "max")) + " ms"


def lag(program: str, seconds: int) -> None:
    with Epochline(program, 100) as source, Epochline(program, 200) as replica:
        replica.follow(source)
        replica.sql("START REPLICA")
        for rate in (["--rate=1000"], ["--rate=10000"], []):
            report = load(source, "--workload=update", f"--duration={seconds}", f"--replica={url(replica)}", *rate)
            print(f"lag at {report['transactions_per_second']:,.0f} commits/s: {percentiles(report['lag_ms'])}")


def idle(program: str, seconds: int) -> None:
    with Epochline(program, 100) as source, Epochline(program, 200) as replica:
        replica.follow(source)
        replica.sql("START REPLICA")
        load(source, "--duration=1")
        replica.wait_for(source.position())
        before = [site.cpu_seconds() for site in (source, replica)]
        time.sleep(seconds)
        for name, site, used in zip(("source", "replica"), (source, replica), before, strict=True):
            print(f"idle {name}: {(site.cpu_seconds() - used) / seconds:.2%} of a core")


def restart(site: Site, *flags: str) -> float:
    site.kill()
    site.flags = flags
    began = time.perf_counter()
    site.start()
    return time.perf_counter() - began


def commits_beside(site: Site, seconds: int, work: Callable[[], None] | None) -> str:
    """Commit latency while `work` is done over and over, and at least once from start to end.

    The rate is low, so that a queue at the disk hides nothing. It is measured in windows, so that a stall of the
    machine's shows as one bad window and not as the p99 of all.
    """
    done, finished_once = threading.Event(), threading.Event()

    def repeat() -> None:
        time.sleep(HEAD_START_SECONDS)
        try:
            while work and not done.is_set():
                work()
                finished_once.set()
        finally:
            finished_once.set()

    background = threading.Thread(target=repeat)
    background.start()
    windows: list[dict[str, float]] = []
    try:
        while len(windows) * WINDOW_SECONDS < seconds or not finished_once.is_set():
            windows.append(load(site, "--workload=update", "--rows=1000", "--rate=1000", f"--duration={WINDOW_SECONDS}")["latency_ms"])
    finally:
        done.set()
        background.join()
    p99s, longest = [window["p99"] for window in windows], max(window["max"] for window in windows)
    return f"median p99 {statistics.median(p99s):.2f} ms, max {longest:.0f} ms; each p99: {' '.join(f'{p99:.2f}' for p99 in p99s)}"


def storage(program: str, rows: int, seconds: int) -> None:
    with Epochline(program, 100, NO_CHECKPOINTS) as site:
        load(site, "--workload=update", f"--rows={rows}", "--duration=1ms", "--keep-tables")
        site.position()
        os.sync()
        print(f"restart from redo: {rows / restart(site, NO_CHECKPOINTS):,.0f} rows/s")
        print(f"commits alone: {commits_beside(site, seconds, None)}")

        def back_up() -> None:
            # With defaults, on the server's cores and disk. It is removed only with the site.
            began, folder = time.perf_counter(), tempfile.mkdtemp(dir=site.folder)
            subprocess.run([program, "backup", url(site), folder], env=ENVIRONMENT, check=True, capture_output=True)
            print(f"  a backup took {time.perf_counter() - began:.1f} s")

        print(f"commits beside backups: {commits_beside(site, seconds, back_up)}")
        with site.connect() as connection:

            def checkpoint() -> None:
                connection.query("FLUSH ENGINE LOGS")

            print(f"commits beside checkpoints: {commits_beside(site, seconds, checkpoint)}")
        print(f"commits alone again: {commits_beside(site, seconds, None)}")
        print("the checkpoints took", ", ".join(re.findall(r"and took (\S+)", (site.folder / "log").read_text())))
        print(f"restart from a checkpoint: {rows / restart(site):,.0f} rows/s, {site.resident_bytes() / rows:.0f} bytes a row")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["lag", "idle", "storage"])
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    if "lag" in args.parts:
        lag(args.epochline, args.seconds)
    if "idle" in args.parts:
        idle(args.epochline, args.seconds)
    if "storage" in args.parts:
        storage(args.epochline, args.rows, args.seconds)


if __name__ == "__main__":
    main()
