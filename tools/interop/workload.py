"""Seeded work that the checks of replication run at one end, and how they compare it at the other."""

import json
import random
from collections.abc import Callable
from typing import Any

import pytest
from pymysql.converters import escape_string
from sites import Site

Rows = tuple[tuple[Any, ...], ...]
Literal = Callable[[random.Random], object]


def integer(bits: int, signed: bool) -> Literal:
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return lambda rng: rng.choice([low, high, -signed, rng.randint(low, high)])


def text(longest: int, alphabet: str = "ab 'é雪🙂\\") -> Literal:
    return lambda rng: f"'{escape_string(''.join(rng.choices(alphabet, k=rng.randint(0, longest))))}'"


def binary(longest: int) -> Literal:
    return lambda rng: f"x'{rng.randbytes(rng.randint(0, longest)).hex()}'"


def date(rng: random.Random, first: int = 1000, last: int = 9999) -> str:
    return f"{rng.randint(first, last)}-{rng.randint(1, 12)}-{rng.randint(1, 28)}"


def clock(rng: random.Random, hours: int = 23) -> str:
    return f"{rng.randint(0, hours)}:{rng.randint(0, 59)}:{rng.randint(0, 59)}.{rng.randrange(10**6):06}"


def document(rng: random.Random) -> str:
    members = {"n": rng.randint(-(10**12), 10**12), "list": [1.5, None, True, "é" * rng.randint(0, 90)]}
    return f"'{json.dumps(members, ensure_ascii=False)}'"


INTEGERS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32, "BIGINT": 64}
TYPES: dict[str, Literal] = {
    **{name: integer(bits, True) for name, bits in INTEGERS.items()},
    "YEAR": lambda rng: rng.randint(1901, 2155),
    **{f"{name} UNSIGNED": integer(bits, False) for name, bits in INTEGERS.items()},
    "DECIMAL(30,8)": lambda rng: f"{rng.randint(-(10**21), 10**21)}.{rng.randrange(10**8)}",
    "FLOAT": lambda rng: rng.randint(-4000, 4000) / 8,
    "DOUBLE": lambda rng: f"{rng.uniform(-9, 9)}e{rng.randint(-200, 200)}",
    "BIT(12)": lambda rng: rng.randrange(1 << 12),
    "CHAR(70)": text(70),
    "VARCHAR(300)": text(300),
    "VARCHAR(9) CHARSET latin1": text(9, "aé "),
    "BINARY(4)": binary(4),
    "VARBINARY(9)": binary(9),
    "TINYTEXT": text(60),
    "TEXT": text(3000),
    "MEDIUMBLOB": binary(9000),
    "LONGBLOB": binary(9),
    "ENUM('x','y','é')": lambda rng: rng.randint(1, 3),
    "SET('p','q','r')": lambda rng: rng.randrange(8),
    "DATE": lambda rng: f"'{date(rng)}'",
    "TIME": lambda rng: f"'{rng.choice(['', '-'])}{clock(rng, 837)}'",
    "TIME(3)": lambda rng: f"'{rng.choice(['', '-'])}{clock(rng, 837)}'",
    "DATETIME(6)": lambda rng: f"'{date(rng)} {clock(rng)}'",
    "TIMESTAMP(2)": lambda rng: f"'{date(rng, 1971, 2037)} {clock(rng)}'",
    "JSON": document,
}


# For the default database.
DDL_FORMS = """
CREATE TABLE a (id INT NOT NULL AUTO_INCREMENT, v VARCHAR(20), PRIMARY KEY USING HASH (id), UNIQUE KEY (v) USING HASH) ENGINE=NDB;
CREATE TABLE b (x INT, y INT, t TEXT, PRIMARY KEY (x, y)) ENGINE=NDB CHARSET=latin1 PARTITION BY KEY (x);
CREATE TABLE c LIKE a;
CREATE TABLE gone (id INT PRIMARY KEY) ENGINE=NDB PARTITION BY KEY () PARTITIONS 2;
INSERT INTO a (v) VALUES ('p'), ('q'); INSERT INTO b VALUES (1, 2, 't'); INSERT INTO c (v) VALUES ('r');
CREATE INDEX i ON b (y); DROP INDEX i ON b;
ALTER TABLE a ADD n INT NOT NULL DEFAULT 4 AFTER id, MODIFY v VARCHAR(300);
ALTER TABLE a ALGORITHM=INPLACE, ADD later INT;
ALTER TABLE b CHANGE t note TEXT, ADD KEY (y), ENGINE=NDB;
ALTER TABLE b CONVERT TO CHARACTER SET utf8mb4;
ALTER TABLE c DROP v;
ALTER DATABASE CHARACTER SET latin1;
RENAME TABLE c TO renamed; TRUNCATE renamed; DROP TABLE IF EXISTS gone, never;
CREATE TABLE tuned (id INT COLUMN_FORMAT FIXED STORAGE MEMORY PRIMARY KEY, b BLOB COMMENT 'NDB_COLUMN=BLOB_INLINE_SIZE=900')
    ENGINE=NDB STORAGE MEMORY COMMENT 'NDB_TABLE=READ_BACKUP=1,PARTITION_BALANCE=FOR_RP_BY_LDM';
ALTER TABLE tuned ADD n INT COLUMN_FORMAT DYNAMIC;
CREATE TABLE late (id INT PRIMARY KEY, v CHAR(1));
INSERT INTO a (v) VALUES ('s'); UPDATE b SET note = 'é'; INSERT INTO renamed VALUES (); INSERT INTO late VALUES (1, 'x');
"""


def change_rows_of_every_type(site: Site, database: str, seed: int, statements: int = 120) -> None:
    """Makes the tables `keyed` and `keyless`, and inserts, updates, moves and deletes their rows."""
    rng, literals = random.Random(seed), list(TYPES.values())
    columns = ", ".join(f"c{at} {name} NULL" for at, name in enumerate(TYPES))
    site.sql(f"CREATE TABLE {database}.keyed (id INT PRIMARY KEY, {columns}) ENGINE={site.engine}")
    site.sql(f"CREATE TABLE {database}.keyless (id INT, {columns}) ENGINE={site.engine}")

    def value(at: int) -> str:
        return "NULL" if rng.random() < 0.15 else str(literals[at](rng))

    ids: list[int] = []
    for fresh in range(statements):
        kind, old = rng.random(), rng.choice(ids or [0])
        if kind < 0.45:
            ids.append(fresh)
            sql = f"INSERT INTO @table VALUES ({fresh}, {', '.join(map(value, range(len(literals))))})"
        elif kind < 0.85:
            changes = [f"c{at} = {value(at)}" for at in rng.sample(range(len(literals)), 3)]
            if kind > 0.75:
                ids.append(fresh)
                changes.append(f"id = {fresh}")
            sql = f"UPDATE @table SET {', '.join(changes)} WHERE id = {old}"
        else:
            sql = f"DELETE FROM @table WHERE id = {old}"
        for table in ("keyed", "keyless"):
            site.sql(sql.replace("@table", f"{database}.{table}"))


def swap_unique_values(site: Site, database: str) -> None:
    site.sql(f"CREATE TABLE {database}.seats (id INT PRIMARY KEY, seat INT NOT NULL UNIQUE) ENGINE={site.engine}")
    site.sql(f"INSERT INTO {database}.seats VALUES {', '.join(f'({id}, {id})' for id in range(1, 21))}")
    for turn in range(1, 9):
        site.sql("BEGIN")
        site.sql(f"UPDATE {database}.seats SET seat = -seat")
        site.sql(f"UPDATE {database}.seats SET seat = (-seat + {turn}) % 20 + 1")
        site.sql("COMMIT")
        if turn % 3 == 0:
            site.position()


def contents(site: Site, database: str) -> dict[str, Rows]:
    names = (name for (name,) in site.sql(f"SHOW TABLES FROM {database}"))
    return {name: tuple(sorted(site.sql(f"SELECT * FROM {database}.`{name}`"), key=repr)) for name in names}


def definitions(site: Site, database: str) -> Rows:
    names = sorted(contents(site, database))
    return tuple(column[:7] for name in names for column in site.sql(f"SHOW FULL COLUMNS FROM {database}.`{name}`"))


def assert_catches_up(replica: Site, source: Site, database: str) -> None:
    replica.wait_for(source.position())
    expected = contents(source, database)
    assert any(expected.values())
    assert contents(replica, database) == expected


def stopping_error(replica: Site, source: Site) -> tuple[int, str]:
    with pytest.raises(RuntimeError):
        replica.wait_for(source.position())
    status = replica.replica_status()
    return status["Last_SQL_Errno"], status["Last_SQL_Error"]
