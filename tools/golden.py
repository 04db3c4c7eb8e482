#!/usr/bin/env python3
"""Record a real MySQL's answers to tests/golden/NAME.sql in NAME.out, then compare Epochline's with them.

tests/golden.rs describes the files, and does the asking, so that both servers are asked in the same way.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "perf"))

from sites import PASSWORD, MySQL  # noqa: E402

FLAGS = ("--innodb-buffer-pool-size=64M", "--innodb-redo-log-capacity=32M", "--skip-log-bin", "--default-time-zone=+00:00")


def record(names: list[str], url: str) -> int:
    files = ",".join(Path(name).stem + ".sql" for name in names)
    environment = os.environ | {"GOLDEN": files, "GOLDEN_RECORD_FROM": url}
    return subprocess.run(["cargo", "test", "--quiet", "--test", "golden"], cwd=ROOT, env=environment).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_argument("--mysqld", default=shutil.which("mysqld"), help="MySQL 8.4's server (default: from PATH)")
    parser.add_argument("--url", help="use this running MySQL, and drop its databases golden*: mysql://root@127.0.0.1:PORT")
    arguments = parser.parse_args()
    if arguments.url:
        return record(arguments.names, arguments.url)
    if not arguments.mysqld:
        parser.error("mysqld is not on PATH; give --mysqld or --url")
    with MySQL(arguments.mysqld, 1, *FLAGS) as mysql:
        return record(arguments.names, f"mysql://root:{PASSWORD}@127.0.0.1:{mysql.port}?prefer_socket=false")


if __name__ == "__main__":
    sys.exit(main())
