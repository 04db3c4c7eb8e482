#!/usr/bin/env python3
"""Measure the stream across its two borders: from a real MySQL source, and over a slow link.

    stream.py --epochline target/release/epochline --mysqld DIR/bin/mysqld [catch-up] [lag]

catch-up  one MySQL source builds a backlog of small transactions: inserts, then updates, in random key order.
          Epochline and a MySQL replica each apply it, timed from START REPLICA to the last position, fetch
          included. So is a reader that only takes the dump off its socket, which shows how fast the source can send.
lag       the time from a commit on an Epochline source until its replica shows the row, through a loopback proxy
          that adds no delay, and then half of --round-trip-ms each way.
"""

from __future__ import annotations

import argparse
import asyncio
import itertools
import random
import statistics
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sites import Epochline, MySQL, Site

TABLE = "CREATE TABLE stream.t (id INT NOT NULL PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL) CHARSET=latin1"


def build_backlog(source: Site, rows: int, rows_per_transaction: int, seed: int) -> None:
    rng = random.Random(seed)
    for phase in ("insert", "update"):
        keys = rng.sample(range(rows), rows)
        for at in range(0, rows, rows_per_transaction):
            some = keys[at : at + rows_per_transaction]
            if phase == "insert":
                values = (f"({k},{k},'{rng.randbytes(60).hex()}','{rng.randbytes(30).hex()}')" for k in some)
                source.sql(f"INSERT INTO stream.t VALUES {','.join(values)}")
            else:
                source.sql(f"UPDATE stream.t SET k=k+1, c='{rng.randbytes(60).hex()}' WHERE id IN ({','.join(map(str, some))})")


def seconds_to_send(source: Site, start: tuple[str, int], end: tuple[str, int]) -> float:
    """Reads a dump's bytes without looking at them. Packets add five bytes an event, which are left unread."""
    sizes = {name: size for name, size, _ in source.sql("SHOW BINARY LOGS") if start[0] <= name <= end[0]}
    remaining, buffer = sum(sizes.values()) - start[1], bytearray(1 << 20)
    connection: Any = source.connect(ssl_disabled=True)
    connection.query("SET @source_binlog_checksum = 'CRC32'")
    request = struct.pack("<BIHI", 0x12, start[1], 1, 0) + start[0].encode()
    began = time.perf_counter()
    connection._sock.sendall(struct.pack("<I", len(request)) + request)
    while remaining > 0:
        count = connection._sock.recv_into(buffer)
        if not count:
            raise SystemExit("the source ended the dump")
        remaining -= count
    seconds = time.perf_counter() - began
    connection.close()
    return seconds


def catch_up(args: argparse.Namespace) -> None:
    workers = f"--replica-parallel-workers={args.workers}"
    with (
        MySQL(args.mysqld, 100) as source,
        Epochline(args.epochline, 200, "--commit-durability=epoch", "--skip-log-bin") as ours,
        MySQL(args.mysqld, 300, "--skip-log-bin", workers) as theirs,
    ):
        for site in (source, ours, theirs):
            site.sql("CREATE DATABASE stream")
            site.sql(TABLE)
        start = source.position()
        for replica in (ours, theirs):
            replica.follow(source)
        build_backlog(source, args.rows, args.rows_per_transaction, args.seed)
        end, seconds = source.position(), {}
        seconds["the source sends"] = min(seconds_to_send(source, start, end) for _ in range(2))
        for name, replica in (("Epochline applies", ours), ("MySQL applies", theirs)):
            began = time.perf_counter()
            replica.sql("START REPLICA")
            replica.wait_for(end)
            seconds[name] = time.perf_counter() - began
            check = "SELECT COUNT(*), SUM(k), SUM(CRC32(c)) FROM stream.t"
            if replica.sql(check) != source.sql(check):
                raise SystemExit("a replica differs from its source")
    for name, taken in seconds.items():
        print(f"{name:20}{2 * args.rows / taken:12,.0f} rows/s")
    sending, applying, peer = seconds.values()
    print(f"Epochline: {peer / applying:.1f} times MySQL's rate, {sending / applying:.0%} of the source's")


@contextmanager
def proxy(port: int, delay_s: float) -> Iterator[int]:
    """Yields a loopback port that leads to `port`. Bytes are delayed each way, but not throttled."""
    loop = asyncio.new_event_loop()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                loop.call_later(delay_s, writer.write, data)
        await asyncio.sleep(delay_s)
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async def close() -> None:
        server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield server.sockets[0].getsockname()[1]
    asyncio.run_coroutine_threadsafe(close(), loop).result(10)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def lags_ms(source: Site, replica: Site, keys: Iterator[int], args: argparse.Namespace) -> list[float]:
    """Commits at random times, several in flight at once, while another thread watches the replica."""
    committed: dict[int, float] = {}
    seen: list[tuple[float, int]] = []
    rng, done = random.Random(args.seed), threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            newest = replica.sql("SELECT id FROM stream.t ORDER BY id DESC LIMIT 1")
            seen.append((time.perf_counter(), newest[0][0] if newest else -1))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    end = time.perf_counter() + args.seconds
    while time.perf_counter() < end:
        some = list(itertools.islice(keys, 100))
        source.sql("INSERT INTO stream.t VALUES " + ",".join(f"({key},0,REPEAT('c',120),'')" for key in some))
        committed[some[-1]] = time.perf_counter()
        time.sleep(rng.uniform(0, 0.02))
    while not seen or seen[-1][1] < max(committed):
        if time.perf_counter() > end + 30:
            raise SystemExit("the replica did not catch up")
        time.sleep(0.05)
    done.set()
    watcher.join()
    return [1000 * (next(at for at, newest in seen if newest >= key) - since) for key, since in committed.items()]


def lag(args: argparse.Namespace) -> None:
    figures, keys = [], itertools.count()
    with Epochline(args.epochline, 100) as source, Epochline(args.epochline, 200) as replica:
        for site in (source, replica):
            site.sql("CREATE DATABASE stream")
            site.sql(TABLE)
        for round_trip_ms in (0, args.round_trip_ms):
            with proxy(source.port, round_trip_ms / 2000) as port:
                replica.follow(source, port)
                replica.sql("START REPLICA")
                source.sql(f"INSERT INTO stream.t VALUES ({next(keys)}, 0, '', '')")
                replica.wait_for(source.position())
                percentiles = statistics.quantiles(lags_ms(source, replica, keys, args), n=100)
                replica.sql("STOP REPLICA")
            figures.append((percentiles[49], percentiles[98]))
            print(f"round trip {round_trip_ms:4} ms: lag p50 {figures[-1][0]:6.1f} ms, p99 {figures[-1][1]:6.1f} ms")
    print(f"lag grows by {figures[1][0] - figures[0][0]:.1f} ms at p50, {figures[1][1] - figures[0][1]:.1f} ms at p99")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurements", nargs="*", default=["catch-up", "lag"])
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--mysqld", default="mysqld")
    parser.add_argument("--workers", type=int, default=0, help="MySQL replica_parallel_workers; 0 is its fastest on two cores")
    parser.add_argument("--rows", type=int, default=200_000, help="each is inserted, then updated")
    parser.add_argument("--rows-per-transaction", type=int, default=1)
    parser.add_argument("--round-trip-ms", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=10, help="of each lag measurement")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()
    for name in args.measurements:
        {"catch-up": catch_up, "lag": lag}[name](args)


if __name__ == "__main__":
    main()
