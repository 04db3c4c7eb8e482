#!/usr/bin/env python3
"""Write seeded random queries and changes of rows as a golden file, for tools/golden.py to record.

    tools/random_queries.py --seed 1 --count 300 > tests/golden/random_queries.sql

Every statement has one right answer: a LIMIT comes with a total order, and no two strings that a collation
takes as equal meet where either could be shown.
"""

import argparse
import random
from dataclasses import dataclass

TABLES = {
    "a": "id INT PRIMARY KEY, x INT, y INT NOT NULL, s VARCHAR(8), d DECIMAL(5,1), KEY (x), KEY (s, y)",
    "b": "id INT PRIMARY KEY, x INT, y INT NOT NULL, s VARCHAR(8), d DECIMAL(5,1), UNIQUE KEY (x, y), KEY (d)",
    "c": "id INT NOT NULL, x INT, y INT NOT NULL, s VARCHAR(8), d DECIMAL(5,1)",
}
WORDS = ["", "a", "ab", "abc", "B", "ba", "c", "é"]
COMPARISONS = ["=", "=", "<", "<=", ">", ">=", "<>"]


@dataclass
class Generator:
    rng: random.Random
    aliases: int = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: str) -> str:
        return self.rng.choice(choices)

    def small(self) -> str:
        return str(self.rng.randint(0, 6))

    def word(self) -> str:
        return f"'{self.pick(*WORDS)}'"

    def row(self, key: int) -> str:
        x, s, d = ("NULL" if self.chance(0.15) else value for value in (self.small(), self.word(), self.small() + self.pick(".0", ".5")))
        return f"({key}, {x}, {self.small()}, {s}, {d})"

    def column(self, scope: list[str], *names: str) -> str:
        return f"{self.pick(*scope)}.{self.pick(*names or ('id', 'x', 'x', 'y', 'd'))}"

    def number(self, scope: list[str], depth: int) -> str:
        match self.rng.randrange(12):
            case 0:
                return f"({self.column(scope)} {self.pick('+', '-', '*')} {self.column(scope)})"
            case 1:
                return f"COALESCE({self.column(scope)}, {self.small()})"
            case 2 if depth:
                source, inner = self.source(0)
                total = f"{self.pick('COUNT', 'MIN', 'MAX', 'SUM')}({self.column(inner)})"
                return f"(SELECT {total} FROM {source}{self.where(inner, scope, depth - 1)})"
        return self.column(scope)

    def test(self, scope: list[str], outer: list[str], depth: int) -> str:
        left, others = self.column(scope), outer or scope
        match self.rng.randrange(14):
            case 0:
                return f"{left} IS {self.pick('', 'NOT ')}NULL"
            case 1:
                operator = self.pick("IN", "NOT IN")
                return f"{left} {operator} ({self.small()}, {self.small()}, {self.pick(self.small(), 'NULL', self.column(others))})"
            case 2:
                return f"{left} BETWEEN {self.small()} AND {self.pick(self.small(), self.column(others))}"
            case 3:
                return f"{self.column(scope, 's')} {self.pick(*COMPARISONS)} {self.pick(self.word(), self.column(others, 's'))}"
            case 4:
                return f"{self.column(scope, 's')} LIKE '{self.pick(*WORDS)}{self.pick('%', '_', '%c')}'"
            case 5:
                return f"({self.test(scope, outer, depth)} {self.pick('OR', 'OR', 'AND NOT')} {self.test(scope, outer, 0)})"
            case 6 | 7 | 8 if depth:
                source, inner = self.source(0)
                rest = f"FROM {source}{self.where(inner, scope, depth - 1)}"
                use = self.pick("IN", "IN", "NOT IN", f"{self.pick(*COMPARISONS)} {self.pick('ANY', 'ALL')}")
                return self.pick(f"{self.pick('', 'NOT ')}EXISTS (SELECT 1 {rest})", f"{left} {use} (SELECT {self.column(inner)} {rest})")
        return f"{left} {self.pick(*COMPARISONS)} {self.pick(self.small(), self.number(others, depth))}"

    def where(self, scope: list[str], outer: list[str], depth: int) -> str:
        tests = [self.test(scope, outer if self.chance(0.6) else [], depth) for _ in range(self.rng.choice([0, 1, 1, 1, 2]))]
        return f" WHERE {' AND '.join(tests)}" if tests else ""

    def source(self, joins: int, tables: str = "abc") -> tuple[str, list[str]]:
        """A FROM item, and the aliases in it."""
        if joins:
            on_left = self.rng.randrange(joins)
            (left, lefts), (right, rights) = self.source(on_left), self.source(joins - 1 - on_left)
            on = f"{self.column(lefts)} = {self.column(rights)}" if self.chance(0.8) else self.test(rights, lefts, 0)
            on += f" AND {self.test(lefts + rights, [], 0)}" if self.chance(0.3) else ""
            return f"({left} {self.pick('', 'LEFT ', 'LEFT ', 'RIGHT ')}JOIN {right} ON {on})", lefts + rights
        self.aliases += 1
        alias, table = f"t{self.aliases}", self.pick(*tables)
        if self.chance(0.15):
            picked = f"SELECT * FROM {table}{self.where([table], [], 0)}"
            grouped = f"SELECT COUNT(*) id, x, MAX(y) y, MIN(s) s, SUM(d) d FROM {table} GROUP BY x"
            table = f"({self.pick(picked, grouped, f'{picked} UNION SELECT * FROM b')})"
        return f"{table} {alias}", [alias]

    def select(self) -> str:
        source, scope = self.source(self.rng.choice([0, 0, 1, 1, 2, 3]))
        rest = f"FROM {source}{self.where(scope, [], 2)}"
        if self.chance(0.65):
            first = self.pick("", "", "DISTINCT ") + self.number(scope, 1)
            return f"SELECT {first} p, {self.pick(self.column(scope), f'({self.test(scope, [], 1)})')} q {rest}"
        total = f"{self.pick('COUNT', 'SUM', 'AVG', 'MIN', 'MAX')}({self.pick('', '', 'DISTINCT ')}{self.column(scope)})"
        if self.chance(0.3):
            column = self.column(scope)
            return f"SELECT MIN({column}) p, {self.pick(total, f'MAX({column})')} q {rest}"
        having = self.pick("", "", f" HAVING COUNT(*) > {self.rng.randint(1, 2)}", f" HAVING q < {self.small()}")
        return f"SELECT {self.column(scope)} p, {total} q {rest} GROUP BY 1{having}"

    def query(self) -> str:
        query = self.select() + (f" UNION {self.pick('', 'ALL ')}{self.select()}" if self.chance(0.1) else "")
        order = f"p{self.pick('', ' DESC')}, q{self.pick('', ' DESC')}"
        return f"{query} ORDER BY {order} LIMIT {self.pick('', '', '2, ')}{self.pick('3', '8', '20')}"

    def change(self) -> list[str]:
        table, other = self.rng.sample("ab", 2)
        rows = ", ".join(self.row(self.rng.randint(1, 14)) for _ in range(self.rng.randint(1, 3)))
        tested = f"{self.column([table])} {self.pick('IN', 'NOT IN')}"
        listed = f"{tested} (SELECT x FROM {other} WHERE y <= {self.pick(self.small(), f'{table}.y')})"
        chosen = f"WHERE {self.pick(self.test([table], [], 0), listed)}"
        chosen += f" ORDER BY {self.pick('', 'y, ')}id{self.pick('', ' DESC')} LIMIT {self.small()}"
        statement = self.pick(
            f"INSERT IGNORE INTO {table} VALUES {rows}",
            f"REPLACE INTO {table} VALUES {rows}",
            f"INSERT INTO {table} VALUES {rows} AS new ON DUPLICATE KEY UPDATE d = new.d, s = {self.word()}",
            f"INSERT IGNORE INTO {table} SELECT * FROM {other}{self.where([other], [], 0)} ORDER BY id",
            f"UPDATE {table} SET y = (y + 1) % 7, d = (SELECT MAX(d) FROM {other} WHERE x = {table}.x) {chosen}",
            f"DELETE FROM {table} {chosen}",
        )
        return [statement, f"SELECT COUNT(*), SUM(id * y), SUM(id * x), SUM(id * d), SUM(id * LENGTH(s)) FROM {table}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=300)
    args = parser.parse_args()
    generator, statements = Generator(random.Random(args.seed)), []
    for name, columns in TABLES.items():
        rows = ", ".join(generator.row(key) for key in range(1, 11))
        statements += [f"CREATE TABLE {name} ({columns})", f"INSERT IGNORE INTO {name} VALUES {rows}"]
    for _ in range(args.count):
        generator.aliases = 0
        statements += generator.change() if generator.chance(0.2) else [generator.query()]
    print(f"-- Written by tools/random_queries.py --seed {args.seed} --count {args.count}")
    print("-- file: ignore types")
    print(*(f"{statement};" for statement in statements), sep="\n")


if __name__ == "__main__":
    main()
