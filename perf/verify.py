#!/usr/bin/env python3
"""Measure `epochline verify`.

    pip install pymysql cryptography
    verify.py --epochline target/release/epochline [--rows N] [--runs N] [drift] [alarms]

drift   one changed, one missing and one extra row among --rows: the time to find and to repair them.
alarms  --runs runs on equal copies under load, one way and both ways. Each must end with 0.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from service import ENVIRONMENT, NO_CHECKPOINTS, url
from sites import Epochline, Site

LOADED_ROWS = 200_000
HOT_KEYS = 10


def verify(first: Site, second: Site, *options: str) -> tuple[Any, float]:
    """The report, and the time from starting the process to its end."""
    began, command = time.perf_counter(), [first.program, "verify", url(first), url(second), "--json", *options]
    output = subprocess.run(command, env=ENVIRONMENT, check=False, capture_output=True).stdout
    return json.loads(output), time.perf_counter() - began


@contextmanager
def linked(program: str, rows: int, both_ways: bool) -> Iterator[tuple[Site, Site]]:
    with Epochline(program, 100, NO_CHECKPOINTS) as first, Epochline(program, 200, NO_CHECKPOINTS) as second:
        for replica, source in [(second, first), (first, second)][: 1 + both_ways]:
            replica.follow(source)
            replica.sql("START REPLICA")
        first.fill("d.t", rows)
        second.wait_for(first.position())
        yield first, second


def drift(program: str, rows: int) -> None:
    with linked(program, rows, both_ways=False) as (first, second):

        def show(what: str, verdict: str, *options: str) -> Any:
            report, seconds = verify(first, second, *options)
            if report["verdict"] != verdict:
                raise SystemExit(f"{what}: expected {verdict}, got {report}")
            print(f"{what}: {seconds:.2f} s, {report['compared_rows'] / seconds / 1e6:.1f} M rows/s")
            return report

        show("equal", "equal")
        changed, missing = random.sample(range(rows), 2)
        second.sql("SET sql_log_bin = 0")
        second.sql(f"UPDATE d.t SET k = k + 1 WHERE id = {changed}")
        second.sql(f"DELETE FROM d.t WHERE id = {missing}")
        second.sql(f"INSERT INTO d.t VALUES ({rows}, 0, '', '')")
        found = {row["kind"]: int(row["key"]["id"]) for row in show("three rows differ", "different")["tables"][0]["rows"]}
        if found != {"changed": changed, "missing": missing, "extra": rows}:
            raise SystemExit(f"the wrong rows were named: {found}")
        show("found and repaired", "equal", "--repair")
        show("equal again", "equal")


def write(site: Site, done: threading.Event, counts: Counter[int]) -> None:
    """Updates, deletes and inserts. A fifth of them go to a few keys that every writer shares."""
    with site.connect() as connection:
        while not done.is_set():
            key, value = random.randrange(HOT_KEYS if random.random() < 0.2 else LOADED_ROWS), random.randrange(1 << 30)
            statements = [
                f"UPDATE d.t SET k = {value} WHERE id BETWEEN {key} AND {key + 9}",
                f"DELETE FROM d.t WHERE id = {key}",
                f"REPLACE INTO d.t VALUES ({key}, {value}, 'again', '')",
            ]
            counts[site.server_id] += connection.query(random.choice(statements))


def alarms(program: str, runs: int, both_ways: bool) -> None:
    with linked(program, LOADED_ROWS, both_ways) as sites:
        done, counts, began = threading.Event(), Counter[int](), time.perf_counter()
        writers = [threading.Thread(target=write, args=(site, done, counts)) for site in sites[: 1 + both_ways]]
        for writer in writers:
            writer.start()
        try:
            results = [verify(sites[run % 2], sites[1 - run % 2]) for run in range(runs)]
        finally:
            done.set()
            for writer in writers:
                writer.join()
        rate, verdicts = counts.total() / (time.perf_counter() - began), Counter(report["verdict"] for report, _ in results)
        print(
            f"{'both ways' if both_ways else 'one way'}, beside {rate:,.0f} written rows/s: {dict(verdicts)};"
            f" median {statistics.median(seconds for _, seconds in results):.2f} s;"
            f" at most {max(report['busy_rows'] for report, _ in results)} busy rows"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["drift", "alarms"])
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    if "drift" in args.parts:
        drift(args.epochline, args.rows)
    if "alarms" in args.parts:
        for both_ways in (False, True):
            alarms(args.epochline, args.runs, both_ways)


if __name__ == "__main__":
    main()
