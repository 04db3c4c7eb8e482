#!/usr/bin/env python3
"""Draw flamegraphs of a source under load and of a replica that catches up with it.

    apt-get install linux-perf; cargo install inferno; pip install pymysql cryptography
    flamegraph.py [--workload mixed] [--seconds 10] [--out DIR]

Builds the release binary with frame pointers, in a target folder of its own, and writes
source.svg and applier.svg.
"""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sites import PASSWORD, Epochline, Site

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ("perf", "inferno-collapse-perf", "inferno-flamegraph")


def build() -> str:
    target = ROOT / "target" / "profile"
    environment = os.environ | {"RUSTFLAGS": "-C force-frame-pointers=yes"}
    subprocess.run(["cargo", "build", "--release", "--target-dir", target], cwd=ROOT, env=environment, check=True)
    return str(target / "release" / "epochline")


@contextmanager
def profiled(site: Site, title: str, svg: Path) -> Iterator[None]:
    samples = site.folder / "perf.data"
    record = ["perf", "record", "--quiet", "-F", "4999", "-g", "-o", str(samples), "-p", str(site.processes[0].pid)]
    with subprocess.Popen(record) as perf:
        try:
            time.sleep(0.5)  # perf does not say when it has attached
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    data = b""
    for stage in (["perf", "script", "-i", str(samples)], ["inferno-collapse-perf"], ["inferno-flamegraph", "--title", title]):
        data = subprocess.run(stage, input=data, stdout=subprocess.PIPE, check=True).stdout
    svg.write_bytes(data)
    print(svg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochline", help="profile this binary instead of building one")
    parser.add_argument("--workload", default="mixed", help="as for `epochline load`")
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=ROOT / "target" / "flamegraphs")
    args = parser.parse_args()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        parser.error(f"not installed: {', '.join(missing)}")
    program = args.epochline or build()
    args.out.mkdir(parents=True, exist_ok=True)

    with Epochline(program, 100) as source, Epochline(program, 200) as replica:
        replica.follow(source)
        load = [program, "load", f"mysql://root@127.0.0.1:{source.port}", f"--workload={args.workload}", f"--duration={args.seconds}"]
        with profiled(source, f"source, {args.workload} load", args.out / "source.svg"):
            subprocess.run(load, env=os.environ | {"MYSQL_PWD": PASSWORD}, check=True)
        end = source.position()
        with profiled(replica, "replica, catching up", args.out / "applier.svg"):
            replica.sql("START REPLICA")
            replica.wait_for(end)


if __name__ == "__main__":
    main()
