"""Start a MySQL-protocol server on loopback and talk to it."""

from __future__ import annotations

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import pymysql

PASSWORD = "local-test-only"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Site:
    """One cluster as its clients see it: a port, a server id, and the processes behind them."""

    engine = "NDB"

    def __init__(self, program: str, server_id: int, *flags: str) -> None:
        self.program, self.server_id, self.flags = program, server_id, flags
        self.folder = Path(tempfile.mkdtemp(prefix="site-"))
        self.datadir = self.folder / "data"
        self.port = free_port()
        self.processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Site:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        self.launch()
        self.wait_until_up()

    def wait_until_up(self) -> None:
        deadline = time.time() + 180
        while True:
            try:
                self.connection = self.connect()
                return
            except pymysql.OperationalError:
                if time.time() > deadline or any(p.poll() is not None for p in self.processes):
                    raise SystemExit("the server did not start: " + (self.folder / "log").read_text()[-1500:]) from None
                time.sleep(0.05)

    def kill(self) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        self.processes = []

    def spawn(self, *argv: object, **env: str) -> None:
        with open(self.folder / "log", "ab") as log:
            self.processes.append(
                subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log, stdin=subprocess.DEVNULL, env=os.environ | env)
            )

    def common_flags(self) -> list[str]:
        return [f"--datadir={self.datadir}", f"--port={self.port}", f"--server-id={self.server_id}", "--bind-address=127.0.0.1"]

    def connect(self, **options: Any) -> pymysql.Connection:
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", password=PASSWORD, autocommit=True, **options)

    def sql(self, statement: str) -> tuple[tuple[Any, ...], ...]:
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall()

    def replica_status(self) -> dict[str, Any]:
        with self.connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute("SHOW REPLICA STATUS")
            return cursor.fetchone() or {}

    def position(self) -> tuple[str, int]:
        """The end of the binlog, once it holds everything committed so far."""
        return self.sql("SHOW BINARY LOG STATUS")[0][:2]

    def follow(self, source: Site, port: int | None = None) -> None:
        """From the end of its binlog, through `port` if that is given."""
        file, offset = source.position()
        self.sql(
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT={port or source.port}, SOURCE_USER='root',"
            f" SOURCE_PASSWORD='{PASSWORD}', GET_SOURCE_PUBLIC_KEY=1, SOURCE_LOG_FILE='{file}', SOURCE_LOG_POS={offset}"
        )

    def wait_for(self, position: tuple[str, int], seconds: int = 600) -> None:
        reached = self.sql(f"SELECT SOURCE_POS_WAIT('{position[0]}', {position[1]}, {seconds})")[0][0]
        if reached is None or reached < 0:
            status = self.replica_status()
            raise RuntimeError(f"replica stopped short: {status['Last_IO_Error']} {status['Last_SQL_Error']}")

    def fill(self, table: str, rows: int) -> None:
        """Makes a table of 188-byte rows with the ids from 0, in a database that it makes too."""
        self.sql(f"CREATE DATABASE IF NOT EXISTS {table.split('.')[0]}")
        self.sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL) CHARSET=latin1")
        self.sql(f"INSERT INTO {table} VALUES (0, 0, REPEAT('c', 120), REPEAT('p', 60))")
        count = 1
        while count < rows:
            more = min(count, rows - count, 50_000)
            self.sql(f"INSERT INTO {table} SELECT id + {count}, id, c, pad FROM {table} WHERE id < {more}")
            count += more

    def cpu_seconds(self) -> float:
        stats = (Path(f"/proc/{p.pid}/stat").read_text().rsplit(")", 1)[1].split() for p in self.processes)
        return sum(int(s[11]) + int(s[12]) for s in stats) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        lines = (line for p in self.processes for line in Path(f"/proc/{p.pid}/status").read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))) * 1024


def sysbench(site: Site, rows: int, seconds: int, *words: str) -> int:
    """Runs it with 16 connections, and returns how many transactions it made."""
    flags = (
        f"--mysql-host=127.0.0.1 --mysql-port={site.port} --mysql-user=root --mysql-password={PASSWORD}"
        f" --mysql-storage-engine={site.engine} --table-size={rows} --rand-type=uniform --threads=16 --time={seconds}"
    )
    report = subprocess.run(["sysbench", *flags.split(), *words], check=True, capture_output=True, text=True).stdout
    return sum(map(int, re.findall(r"transactions:\s+(\d+)", report)))


class Epochline(Site):
    """The product."""

    def launch(self) -> None:
        self.spawn(self.program, "serve", *self.common_flags(), *self.flags, EPOCHLINE_ROOT_PASSWORD=PASSWORD)


class MySQL(Site):
    """Stock MySQL on InnoDB, set up for speed: all data cached, about a second of commits at risk.

    Later flags win, so a caller can make it durable again.
    """

    engine = "InnoDB"
    tuning = (
        "--innodb-buffer-pool-size=4G --innodb-redo-log-capacity=4G --innodb-flush-log-at-trx-commit=0"
        " --innodb-doublewrite=OFF --innodb-flush-method=O_DIRECT --innodb-log-writer-threads=OFF"
    ).split()

    def launch(self) -> None:
        base = [self.program, "--no-defaults", *(["--user=root"] if os.geteuid() == 0 else [])]
        if not self.datadir.exists():
            subprocess.run([*base, "--initialize-insecure", f"--datadir={self.datadir}"], check=True, capture_output=True)
        init = self.folder / "init.sql"
        init.write_text(f"SET sql_log_bin=0;\nALTER USER root@localhost IDENTIFIED BY '{PASSWORD}';\n")
        self.spawn(
            *base, *self.common_flags(), f"--socket={self.folder}/socket", f"--init-file={init}", "--mysqlx=OFF",
            "--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci",  # conda-forge builds with other defaults
            "--performance-schema=OFF", "--sync-binlog=0", "--sync-relay-log=0", "--skip-replica-start",
            *self.tuning, *self.flags,
        )
