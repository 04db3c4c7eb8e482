#!/usr/bin/env python3
"""Measure a cluster of nodes: what its copies cost, and how long writes pause when a node fails.

    pip install pymysql cryptography; apt-get install sysbench iproute2
    cluster.py --epochline target/release/epochline [--seconds N] [cost] [failures]

cost      sysbench oltp_write_only on 1, 2 and 4 data nodes, each with its binlog, and the TCP traffic between the nodes.
failures  the longest time without a commit when each role is killed, stopped, cut off or shut down.
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import functools
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator

import pymysql
from sites import PASSWORD, Epochline, Site, free_port, sysbench

ROWS = 100_000


class Node(Epochline):
    def launch(self) -> None:
        secrets = {"EPOCHLINE_ROOT_PASSWORD": PASSWORD, "EPOCHLINE_CLUSTER_SECRET": "local-test-only-cluster-secret"}
        self.spawn(self.program, "serve", *self.common_flags(), *self.flags, **secrets)


class Switchboard:
    """Passes the nodes' connections on, and holds back those of one that is cut off."""

    def __init__(self) -> None:
        self.cut_off: int | None = None
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def open(self, ends: tuple[int, int], port: int) -> int:
        start = asyncio.start_server(functools.partial(self.serve, ends, port), "127.0.0.1", 0)
        return int(asyncio.run_coroutine_threadsafe(start, self.loop).result().sockets[0].getsockname()[1])

    async def serve(self, ends: tuple[int, int], port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(self.carry(ends, reader, far_writer), self.carry(ends, far_reader, writer))

    async def carry(self, ends: tuple[int, int], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                while self.cut_off in ends:
                    await asyncio.sleep(0.01)
                writer.write(data)
                await writer.drain()


@contextlib.contextmanager
def cluster(program: str, roles: list[str], *flags: str, board: Switchboard | None = None) -> Iterator[tuple[list[Site], list[int]]]:
    """Its nodes, of which the first leads, and the ports on which they talk."""
    ports = [free_port() for _ in roles]
    with contextlib.ExitStack() as stack:
        nodes: list[Site] = []
        for own in range(len(roles)):
            seen = [board.open((own, other), port) if board and other != own else port for other, port in enumerate(ports)]
            layout = ",".join(f"{at + 1}=127.0.0.1:{seen[at]}/{role}" for at, role in enumerate(roles))
            seat = [f"--node-id={own + 1}", f"--cluster={layout}", f"--no-of-replicas={roles.count('data')}"]
            nodes.append(Node(program, own + 1, *(seat if len(roles) > 1 else []), *flags))
            stack.push(nodes[-1])
            nodes[-1].launch()
        for node, role in zip(nodes, roles, strict=True):
            if role != "arbiter":
                node.wait_until_up()
        yield nodes, ports


def traffic(ports: list[int]) -> tuple[int, int]:
    """The segments with data, and their bytes, that the open connections to these ports have carried."""
    wanted = " or ".join(f"sport = :{port} or dport = :{port}" for port in ports)
    report = subprocess.run(["ss", "-tinH", wanted], check=True, capture_output=True, text=True).stdout
    segments, sent = (sum(map(int, re.findall(rf"\b{name}:(\d+)", report))) for name in ("data_segs_out", "bytes_sent"))
    return segments, sent


def cost(program: str, seconds: int) -> None:
    print("durability  data nodes  clients on      tx/s  tx/CPU-s  of lone  commit p50  p99 ms  messages/tx  bytes/tx")
    for durability in ("disk", "epoch"):
        lone = 0.0
        for count, target in ((1, 0), (2, 0), (2, 1), (4, 0)):
            roles = ["data"] * count + ["arbiter"] * (count > 1)
            with cluster(program, roles, f"--commit-durability={durability}") as (nodes, ports):
                site = nodes[target]
                site.sql("CREATE DATABASE sbtest CHARACTER SET latin1")
                sysbench(site, ROWS, seconds, "oltp_write_only", "prepare")
                cpu_before, traffic_before = sum(node.cpu_seconds() for node in nodes), traffic(ports)
                done = sysbench(site, ROWS, seconds, "oltp_write_only", "run")
                per_cpu = done / (sum(node.cpu_seconds() for node in nodes) - cpu_before)
                # A forwarded session's link closes with it, so its traffic cannot be counted afterwards.
                messages, sent = ((after - before) / done for after, before in zip(traffic(ports), traffic_before, strict=True))
                latencies = sorted(timed_update(site, row) for row in range(1, 2001))
                lone = lone or per_cpu
                between = f"{messages:11.2f}  {sent:8,.0f}" if target == 0 else ""
                print(
                    f"{durability:10}  {count:10}  {('leader', 'follower')[target]:10}  {done / seconds:8,.0f}  {per_cpu:8,.0f}"
                    f"  {per_cpu / lone:7.0%}  {latencies[1000]:10.2f}  {latencies[1980]:6.2f}  {between}"
                )


def timed_update(site: Site, row: int) -> float:
    began = time.perf_counter()
    site.sql(f"UPDATE sbtest.sbtest1 SET k = k + 1 WHERE id = {row}")
    return 1000 * (time.perf_counter() - began)


def write(site: Site, moments: list[float], until: float) -> None:
    """Transactions on one row, so that a lock that a failed node holds stops them too."""
    with contextlib.suppress(pymysql.OperationalError), site.connect(read_timeout=4) as connection:
        while time.monotonic() < until:
            try:
                connection.begin()
                connection.cursor().execute("UPDATE d.t SET v = v + 1")
                connection.commit()
                moments.append(time.monotonic())
            except pymysql.OperationalError as error:
                if error.args[0] != 1297:
                    raise


def longest_pause(program: str, roles: list[str], victim: int, fault: str) -> float:
    board = Switchboard()
    with cluster(program, roles, board=board) as (nodes, _):
        for statement in ("CREATE DATABASE d", "CREATE TABLE d.t (v INT)", "INSERT INTO d.t VALUES (0)"):
            nodes[0].sql(statement)
        until, moments = time.monotonic() + 3, list[list[float]]([[], []])
        writers = [threading.Thread(target=write, args=(nodes[at], moments[at], until)) for at in range(2)]
        for writer in writers:
            writer.start()
        time.sleep(0.5)
        if fault == "split":
            board.cut_off = victim
        else:
            nodes[victim].processes[0].send_signal(getattr(signal, fault))
        survivor = 1 if victim == 0 else 0
        writers[survivor].join()
        acknowledged = sum(map(len, moments))
        kept = nodes[survivor].sql("SELECT v FROM d.t")[0][0]
    for writer in writers:
        writer.join()
    if kept < acknowledged:
        raise SystemExit(f"{fault} of node {victim + 1} has lost a commit")
    times = [*moments[survivor], until]
    return max(later - earlier for earlier, later in zip(times, times[1:], strict=False))


def failures(program: str) -> None:
    faults = ("SIGKILL", "SIGSTOP", "split", "SIGTERM")
    print(f"{'longest pause, ms':20}" + "".join(f"{fault:>10}" for fault in faults))
    for name, third, victim in (("leader", "arbiter", 0), ("member", "arbiter", 1), ("arbiter", "arbiter", 2), ("binlog", "binlog", 2),
                                ("leader, no arbiter", "binlog", 0)):
        pauses = (longest_pause(program, ["data", "data", third], victim, fault) for fault in faults)
        print(f"{name:20}" + "".join(f"{1000 * pause:10,.0f}" for pause in pauses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["cost", "failures"])
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    if "cost" in args.parts:
        cost(args.epochline, args.seconds)
    if "failures" in args.parts:
        failures(args.epochline)


if __name__ == "__main__":
    main()
