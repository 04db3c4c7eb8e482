#!/usr/bin/env python3
"""Time each family of statements beside stock MySQL, at two sizes of table, as text and prepared.

    pip install pymysql cryptography
    statements.py --epochline target/release/epochline --mysqld DIR/bin/mysqld [--rows 1000 1000000] [WORD ...]

One connection sends one statement at a time, over loopback and without TLS. Requests are encoded beforehand
and answers are not decoded, and the client's CPU time for a bare exchange is taken off, up to half. A cell
shows the median microseconds for Epochline and for MySQL, then how many times faster Epochline is. Each
read's answer is first compared between the two. Neither server syncs a commit, and both keep a binlog. WORDs
choose families by name.
"""

from __future__ import annotations

import argparse
import random
import socket
import statistics
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from sites import Epochline, MySQL, Site

Values = Sequence[int | str]
QUERY, PING, PREPARE, EXECUTE = 0x03, 0x0E, 0x16, 0x17
LONGLONG, VAR_STRING = 8, 253
ORDERS_PER_CUSTOMER = 10
MOST_REQUESTS = 2000


@dataclass
class Family:
    name: str
    sql: str
    # From a random source and the number of orders, the values of the `?`s.
    values: Callable[[random.Random, int], Values] = lambda _rng, _rows: ()
    # Writes that cannot be repeated are rolled back, outside the timing.
    undone: bool = False


def order(rng: random.Random, rows: int) -> Values:
    return (rng.randint(1, rows),)


def customer(rng: random.Random, rows: int) -> Values:
    return (rng.randint(1, rows // ORDERS_PER_CUSTOMER),)


def hundred(rng: random.Random, rows: int) -> Values:
    first = rng.randint(1, rows - 99)
    return (first, first + 99)


def new_orders(count: int) -> Callable[[random.Random, int], Values]:
    return lambda rng, rows: [value for _ in range(count) for value in (*customer(rng, rows), rng.randbytes(20).hex())]


def rewritten(rng: random.Random, rows: int) -> Values:
    return (*order(rng, rows), *customer(rng, rows), rng.randbytes(20).hex())


JOINED = "orders o JOIN customers c ON c.id = o.customer"
FAMILIES = [
    Family("point select", "SELECT * FROM orders WHERE id = ?", order),
    Family("index lookup", "SELECT * FROM orders WHERE customer = ?", customer),
    Family("IN list", f"SELECT * FROM orders WHERE id IN ({', '.join('?' * 20)})", lambda rng, rows: rng.sample(range(1, rows), 20)),
    Family("range of 100", "SELECT * FROM orders WHERE id BETWEEN ? AND ?", hundred),
    Family("LIKE prefix", "SELECT id FROM customers WHERE name LIKE ?", lambda rng, rows: (f"name {customer(rng, rows)[0]:07}%",)),
    Family("ORDER BY index, LIMIT", "SELECT * FROM orders WHERE id < ? ORDER BY id DESC LIMIT 20", order),
    Family("MIN and MAX", "SELECT MIN(id), MAX(id) FROM orders"),
    Family("COUNT(*)", "SELECT COUNT(*) FROM orders"),
    Family("scan with a filter", "SELECT COUNT(*), SUM(amount) FROM orders WHERE amount > 500 AND status <> 'paid'"),
    Family("functions", "SELECT SUM(CHAR_LENGTH(CONCAT(status, note))) FROM orders WHERE note LIKE '%ab%'"),
    Family("whole table", "SELECT * FROM orders"),
    Family("sort, LIMIT", "SELECT * FROM orders ORDER BY note LIMIT 10"),
    Family("sort", "SELECT id, amount FROM orders ORDER BY amount, id"),
    Family("DISTINCT", "SELECT DISTINCT amount FROM orders"),
    Family("GROUP BY, few", "SELECT status, COUNT(*), AVG(amount) FROM orders GROUP BY status"),
    Family("GROUP BY, many", "SELECT customer, SUM(amount) s FROM orders GROUP BY customer HAVING s > 7000"),
    Family("join of one row", f"SELECT c.name, o.amount FROM {JOINED} WHERE c.id = ?", customer),
    Family("join by key", f"SELECT c.region, SUM(o.amount) FROM {JOINED} GROUP BY c.region"),
    Family("hash join", "SELECT COUNT(*) FROM orders o JOIN customers c ON c.code = o.amount"),
    Family("left join", "SELECT COUNT(*) FROM customers c LEFT JOIN orders o ON o.customer = c.id AND o.amount > 900 WHERE o.id IS NULL"),
    Family("IN subquery", "SELECT COUNT(*) FROM orders WHERE customer IN (SELECT id FROM customers WHERE region = 3)"),
    Family("EXISTS", "SELECT COUNT(*) FROM customers c WHERE EXISTS (SELECT 1 FROM orders WHERE customer = c.id AND amount > 990)"),
    Family("scalar subquery", "SELECT id, (SELECT name FROM customers WHERE id = customer) FROM orders WHERE id BETWEEN ? AND ?", hundred),
    Family("derived table", "SELECT MAX(n) FROM (SELECT amount, COUNT(*) n FROM orders GROUP BY amount) d"),
    Family("UNION", "SELECT amount FROM orders WHERE status = 'new' UNION SELECT region FROM customers"),
    Family("FOR UPDATE", "SELECT * FROM orders WHERE id = ? FOR UPDATE", order),
    Family("insert", "INSERT INTO orders (customer, note) VALUES (?, ?)", new_orders(1)),
    Family("insert 100", f"INSERT INTO orders (customer, note) VALUES {', '.join(['(?, ?)'] * 100)}", new_orders(100), undone=True),
    Family("INSERT SELECT", "INSERT INTO orders (customer, note) SELECT id, name FROM customers", undone=True),
    Family("upsert", "INSERT INTO orders (id, customer, note) VALUES (?, ?, ?) AS n ON DUPLICATE KEY UPDATE note = n.note", rewritten),
    Family("REPLACE", "REPLACE INTO orders (id, customer, note) VALUES (?, ?, ?)", rewritten),
    Family("point update", "UPDATE orders SET amount = amount + 1 WHERE id = ?", order),
    Family("update 100", "UPDATE orders SET amount = amount + 1 WHERE id BETWEEN ? AND ?", hundred),
    Family("update by scan", "UPDATE orders SET amount = amount + 1 WHERE amount < 100", undone=True),
    Family("point delete", "DELETE FROM orders WHERE id = ?", order, undone=True),
    Family("delete, LIMIT", "DELETE FROM orders WHERE id > ? ORDER BY id LIMIT 100", order, undone=True),
]


class Wire:
    """A logged-in connection that finds the end of an answer without reading its rows."""

    def __init__(self, site: Site) -> None:
        self.connection = site.connect(ssl_disabled=True)
        self.connection.select_db("shop")
        self.socket: socket.socket = self.connection._sock  # type: ignore[attr-defined]
        # An error in the middle of a result would otherwise be waited out for ever.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 120, 0))
        self.buffer = bytearray(1 << 20)
        ping, began = packet(PING, b""), time.thread_time()
        for _ in range(MOST_REQUESTS):
            self.ask(ping)
        self.own_seconds = (time.thread_time() - began) / MOST_REQUESTS

    def ask(self, request: bytes) -> None:
        self.socket.sendall(request)
        size = self.socket.recv_into(self.buffer)
        if self.buffer[4] == 0xFF:
            raise SystemExit(f"{request[5:80]!r}: {self.buffer[13:size].decode()}")
        if self.buffer[4] == 0:
            return
        # A result ends with its second EOF packet, the first having ended the column definitions.
        first_end = self.first_eof(size)
        tail, seen = bytes(self.buffer[max(size - 9, 0) : size]), size
        while not (seen > first_end and tail[:3] == b"\5\0\0" and tail[4] == 0xFE):
            size = self.socket.recv_into(self.buffer)
            if size == 0:
                raise SystemExit("the server closed the connection")
            tail, seen = (tail + self.buffer[max(size - 9, 0) : size])[-9:], seen + size

    def first_eof(self, size: int) -> int:
        at = 0
        while self.buffer[at + 4] != 0xFE:
            at += 4 + self.buffer[at] + (self.buffer[at + 1] << 8)
            if at + 4 >= size:
                raise SystemExit("the column definitions came in pieces")
        return at + 9

    def prepare(self, sql: str) -> bytes:
        """Returns the statement's number as requests carry it."""
        self.socket.sendall(packet(PREPARE, sql.encode()))
        with self.socket.makefile("rb") as answer:

            def read() -> bytes:
                return answer.read(int.from_bytes(answer.read(4)[:3], "little"))

            first = read()
            if first[0] != 0:
                raise SystemExit(f"{sql:.80}: {first[9:].decode()}")
            for count in struct.unpack_from("<HH", first, 5):
                for _ in range(count + (count > 0)):
                    read()
        return first[1:5]


def packet(command: int, body: bytes) -> bytes:
    return (len(body) + 1).to_bytes(4, "little") + bytes([command]) + body


def filled(sql: str, values: Values) -> str:
    return sql.replace("?", "{!r}").format(*values)


def execution(statement: bytes, values: Values) -> bytes:
    body = statement + b"\0\1\0\0\0"
    if values:
        body += bytes((len(values) + 7) // 8) + b"\1"
        body += b"".join(bytes([LONGLONG if isinstance(value, int) else VAR_STRING, 0]) for value in values)
        body += b"".join(struct.pack("<q", value) if isinstance(value, int) else bytes([len(value)]) + value.encode() for value in values)
    return packet(EXECUTE, body)


def median_seconds(wire: Wire, requests: list[bytes], undone: bool, seconds: float) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    for request in requests:
        if undone:
            wire.ask(packet(QUERY, b"BEGIN"))
        began = time.perf_counter()
        wire.ask(request)
        times.append(time.perf_counter() - began)
        if undone:
            wire.ask(packet(QUERY, b"ROLLBACK"))
        if time.perf_counter() > deadline:
            break
    return statistics.median(times)


def load(sites: list[Site], rows: int) -> None:
    rng, customers = random.Random(rows), rows // ORDERS_PER_CUSTOMER
    statements = [
        "DROP DATABASE IF EXISTS shop",
        "CREATE DATABASE shop",
        "USE shop",
        "CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40) NOT NULL, region INT NOT NULL, code INT NOT NULL, KEY (name))",
        "CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, customer INT NOT NULL, amount INT NOT NULL DEFAULT 0,"
        " status VARCHAR(10) NOT NULL DEFAULT 'new', note VARCHAR(60) NOT NULL, KEY (customer))",
    ]
    states = ["new", "paid", "sent", "returned"]
    tables: dict[str, list[Values]] = {
        "customers": [(n, f"name {n:07}", rng.randrange(20), n * 7) for n in range(1, customers + 1)],
        "orders": [
            (n, rng.randint(1, customers), rng.randrange(1000), rng.choice(states), rng.randbytes(20).hex()) for n in range(1, rows + 1)
        ],
    }
    for name, table in tables.items():
        statements += (f"INSERT INTO {name} VALUES {','.join(map(repr, table[at : at + 5000]))}" for at in range(0, len(table), 5000))
    for site in sites:
        for statement in statements:
            site.sql(statement)
        if isinstance(site, MySQL):
            site.sql("ANALYZE TABLE customers, orders")


def race(sites: list[Site], wires: list[Wire], family: Family, rows: int, seconds: float) -> str:
    rng = random.Random(family.name)
    count = MOST_REQUESTS // max(1, family.sql.count("?") // 20)
    cells = []
    if family.sql.startswith("SELECT") and family.name not in ("whole table", "sort"):
        sample = filled(family.sql, family.values(rng, rows))
        if len({tuple(sorted(site.sql(sample))) for site in sites}) > 1:
            raise SystemExit(f"the answers to {sample} differ")
    for prepared in (False, True):
        values, times = [family.values(rng, rows) for _ in range(count)], []
        for wire in wires:
            if prepared:
                statement = wire.prepare(family.sql)
                requests = [execution(statement, each) for each in values]
            else:
                requests = [packet(QUERY, filled(family.sql, each).encode()) for each in values]
            median = median_seconds(wire, requests, family.undone, seconds)
            times.append(1e6 * max(median - min(each.own_seconds for each in wires), median / 2))
        cells.append("".join(f"{each:12,.0f}" for each in times) + f"{times[-1] / times[0]:7.1f}")
    return "".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--epochline", required=True)
    parser.add_argument("--mysqld", required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000], help="of the larger table; at least 1000")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure, which takes at least one statement")
    args = parser.parse_args()
    families = [family for family in FAMILIES if not args.words or any(word in family.name for word in args.words)]
    with ExitStack() as stack:
        sites = [stack.enter_context(Epochline(args.epochline, 1, "--commit-durability=epoch")), stack.enter_context(MySQL(args.mysqld, 2))]
        for rows in args.rows:
            load(sites, rows)
            wires = [Wire(site) for site in sites]
            print(
                f"\n{f'{rows:,} rows, microseconds':30}" + "".join(f"{form:>12}{'MySQL':>12}{'ratio':>7}" for form in ("text", "prepared"))
            )
            for family in families:
                print(f"{family.name:30}{race(sites, wires, family, rows, args.seconds)}", flush=True)


if __name__ == "__main__":
    main()
