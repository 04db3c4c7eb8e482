#!/usr/bin/env python3
"""Print seeded random DDL, valid and not, as a golden file.

tools/random_ddl.py create > tests/golden/ddl_random_create.sql && tools/golden.py ddl_random_create
"""

import argparse
from collections.abc import Iterator
from random import Random

NAMES = "abcde"
TYPES = (
    "INT, INT, BIGINT UNSIGNED, TINYINT, SMALLINT, BOOL, CHAR(4), VARCHAR(8), VARCHAR(2), VARCHAR(800), VARBINARY(6), BINARY(3), TEXT,"
    " BLOB, DECIMAL(6,2), DOUBLE, DATE, DATETIME(2), TIMESTAMP, TIME, YEAR, ENUM('1','x','2'), SET('1','2'), BIT(9), JSON,"
    " VARCHAR(5) CHARACTER SET latin1, CHAR(3) COLLATE utf8mb4_bin"
).split(", ")
WRONG_TYPES = "CHAR(256), VARCHAR(20000), INT(300), VARCHAR(0), VARCHAR(16000), DECIMAL(70), TIME(7), CHAR(2) CHARSET nope".split(", ")
ATTRIBUTES = (
    "NOT NULL, NOT NULL, NULL, DEFAULT 1, DEFAULT '2', DEFAULT NULL, DEFAULT 'x', DEFAULT CURRENT_TIMESTAMP, AUTO_INCREMENT, PRIMARY KEY,"
    " UNIQUE, COMMENT 'it''s'"
).split(", ")
OPTIONS = "ENGINE=InnoDB, CHARSET latin1, COLLATE utf8mb4_bin, AUTO_INCREMENT=7, COMMENT 'c', ROW_FORMAT=DYNAMIC".split(", ")
# What ALTER converts between. Each holds small numbers.
HOLDERS = "INT, BIGINT, TINYINT UNSIGNED, CHAR(3), VARCHAR(8), VARCHAR(1), VARBINARY(6), TEXT, DECIMAL(5,1), DOUBLE".split(", ")


def column(rng: Random, name: str) -> str:
    kind = rng.choice(WRONG_TYPES if rng.random() < 0.04 else TYPES)
    return " ".join([name, kind, *rng.sample(ATTRIBUTES, rng.choice([0, 0, 0, 1, 1, 2]))])


def key(rng: Random, names: str) -> str:
    kind = rng.choice(["PRIMARY KEY", "UNIQUE", "UNIQUE i", "KEY", "KEY i", "INDEX j", "KEY a"])
    suffixes = ["", "", "", "", " DESC"] + ([] if kind == "PRIMARY KEY" else ["(2)"])
    return f"{kind} ({', '.join(name + rng.choice(suffixes) for name in rng.choices(names, k=rng.choice([1, 1, 2])))})"


def creations(rng: Random, count: int) -> Iterator[str]:
    for number in range(count):
        names = NAMES[: rng.randint(1, 4)]
        elements = [column(rng, name) for name in names + "a" * (rng.random() < 0.04)]
        elements += [key(rng, names + "z" * (rng.random() < 0.1)) for _ in range(rng.randint(0, 2))]
        options = rng.sample(OPTIONS, rng.choice([0, 0, 1]))
        yield " ".join([f"CREATE TABLE t{number} ({', '.join(elements)})", *options])
        yield f"SHOW CREATE TABLE t{number}"


def clause(rng: Random) -> str:
    old, new = rng.choice(NAMES), rng.choice(NAMES + "fgh")
    attribute = rng.choice(["", "", "", " NOT NULL", " DEFAULT 5", " NOT NULL DEFAULT 6", " UNIQUE"])
    definition = rng.choice(HOLDERS) + attribute + rng.choice(["", "", " FIRST", f" AFTER {rng.choice(NAMES)}"])
    return rng.choice(
        [
            f"ADD {rng.choice('efgh')} {definition}",
            f"DROP {old}",
            f"MODIFY {old} {definition}",
            f"MODIFY {old} {definition}",
            f"CHANGE {old} {new} {definition}",
            f"RENAME COLUMN {old} TO {new}",
            f"ALTER {old} SET DEFAULT 3",
            f"ADD {key(rng, NAMES)}",
            f"DROP INDEX {rng.choice('ijb')}",
            f"RENAME INDEX {rng.choice('ib')} TO {rng.choice('ijk')}",
            "DROP PRIMARY KEY",
            rng.choice(["COMMENT 'd'", "CONVERT TO CHARACTER SET latin1", "DEFAULT CHARSET latin1"]),
        ]
    )


def alterations(rng: Random, count: int) -> Iterator[str]:
    for number in range(count // 4):
        table = f"t{number}"
        yield f"CREATE TABLE {table} (a INT PRIMARY KEY, b INT UNIQUE, c VARCHAR(4), d INT NOT NULL, e CHAR(2), KEY i (c, d))"
        yield f"INSERT INTO {table} VALUES (1, 10, '7', 4, '1'), (2, 20, '77', 4, '2'), (3, 30, {rng.choice(['NULL', '8'])}, 9, '3')"
        for _ in range(4):
            yield f"ALTER TABLE {table} {', '.join(clause(rng) for _ in range(rng.choice([1, 1, 2])))}"
        yield f"SHOW CREATE TABLE {table}"
        yield f"SELECT * FROM {table}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["create", "alter"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=300, help="how many statements of that kind")
    arguments = parser.parse_args()
    print(f"-- Made by tools/random_ddl.py {arguments.kind} --seed {arguments.seed} --count {arguments.count}")
    print("-- file: text only, ignore warnings, ignore counts")
    generate = creations if arguments.kind == "create" else alterations
    for statement in generate(Random(arguments.seed), arguments.count):
        print(f"{statement};")


if __name__ == "__main__":
    main()
