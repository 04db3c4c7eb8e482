#!/usr/bin/env python3
"""Write a golden file of seeded random expressions, stored values, index look-ups or joins.

    random_values.py expressions --seed 1 > tests/golden/values_random_expressions.sql
    golden.py values_random_expressions

Operands are mostly of the kind that a function is meant for, and drawn from the edges of their types.
"""

import argparse
import random
import re
from collections.abc import Callable, Iterator

INTEGERS = "0 1 -1 2 3 7 -7 10 12 69 70 100 127 128 -128 255 256 1000 65535 2147483647 -2147483648 4294967295".split()
HUGE = "9223372036854775807 -9223372036854775807 9223372036854775808 18446744073709551615".split()
DECIMALS = "0.0 0.5 -0.5 1.5 2.5 -2.5 0.001 1.005 3.14159 99.995 -123.456 1000000.01 12345678901234567890.123456789".split()
DOUBLES = "0e0 1e0 -1.5e0 2.5e0 1e-3 1.25e2 1e10 123456.789e0 1e15 -1e20 1.5e-20".split()
NUMERALS = ["'0'", "'1'", "'12'", "' 7'", "'-3'", "'1.5'", "'2.50'", "'1e2'", "'12abc'", "'abc'", "''"]
STRINGS = ["''", "' '", "'a'", "'A'", "'a '", "'ab'", "'b'", "'abc'", "'a,b'", "'é'", "'Straße'", "'x€y'", "'😀'", "'a%'"]
DATES = ["'2024-02-29'", "'2023-12-31'", "'2021-01-03'", "'1999-01-01'", "'1000-01-01'", "'9999-12-31'", "'1970-01-01'"]
MOMENTS = ["'2024-02-29 12:34:56'", "'2023-12-31 23:59:59.999999'", "'2001-09-09 01:46:40.5'", "'2038-01-19 03:14:08'"]
ODD_DATES = ["'2023-02-29'", "'0000-00-00'", "'2024-00-10'", "'24-1-2'", "'20240102'", "'2024-01-02T03:04'", "20240102030405"]
TIMES = ["'00:00:00'", "'12:34:56'", "'-01:02:03.5'", "'11:59:59'", "'23:59:59.9'", "'10:11'"]
ODD_TIMES = ["'1 02:03'", "'838:59:59'", "'23:59:59.999999'", "'839:00:00'", "'10:61:00'", "101112", "'1112'", "-101112.5"]
DOCUMENTS = ["'1'", "'\"a\"'", "'null'", "'[]'", "'[1, 2.5, \"a\", [3]]'", '\'{"a": 1, "bb": {"a": [true, null]}}\'']
PATHS = ["'$'", "'$.a'", "'$.bb.a'", "'$[0]'", "'$[3][0]'", "'$[last]'", "'$.bb.a[5]'", "'$.c'"]
SCALARS = INTEGERS + HUGE + DECIMALS + DOUBLES + NUMERALS + STRINGS + DATES + MOMENTS + ODD_DATES + TIMES + ODD_TIMES

# Each column's type, the kind of operand that it is, and values that it holds.
COLUMNS = {
    "ti": ("TINYINT", "int", ["0", "1", "-128", "127", "7"]),
    "iu": ("INT UNSIGNED", "int", ["0", "1", "4294967295", "12"]),
    "bi": ("BIGINT", "int", ["0", "-7", "2147483647", *HUGE[:2]]),
    "bu": ("BIGINT UNSIGNED", "int", ["0", "3", *HUGE[2:]]),
    "bt": ("BIT(10)", "int", ["0", "1", "65", "1023"]),
    "de": ("DECIMAL(10,2)", "num", DECIMALS[:-1]),
    "dw": ("DECIMAL(65,30)", "num", DECIMALS),
    "fl": ("FLOAT", "num", DOUBLES),
    "db": ("DOUBLE", "num", DOUBLES),
    "ch": ("CHAR(6) COLLATE utf8mb4_0900_ai_ci", "str", STRINGS),
    "vc": ("VARCHAR(8)", "str", STRINGS + NUMERALS),
    "vb": ("VARCHAR(8) COLLATE utf8mb4_bin", "str", STRINGS),
    "en": ("ENUM('b','a','abc','12')", "str", ["'a'", "'b'", "'abc'", "'12'"]),
    "se": ("SET('b','a','c')", "str", ["''", "'a'", "'a,b'", "'c'"]),
    "da": ("DATE", "date", DATES),
    "dt": ("DATETIME(3)", "date", MOMENTS + DATES),
    "ts": ("TIMESTAMP", "date", MOMENTS[:3]),
    "tm": ("TIME(1)", "time", TIMES),
    "yr": ("YEAR", "int", ["1901", "2024", "2155", "1970"]),
    "js": ("JSON", "json", DOCUMENTS),
}
LITERALS = {
    "int": INTEGERS + HUGE,
    "small": "0 1 2 3 5 -1 -2".split(),
    "num": INTEGERS + DECIMALS + DOUBLES + NUMERALS,
    "str": STRINGS + NUMERALS,
    "date": DATES + MOMENTS + [f"DATE {date}" for date in DATES] + [f"TIMESTAMP {moment}" for moment in MOMENTS],
    "time": TIMES + [f"TIME {time}" for time in TIMES],
    "json": DOCUMENTS,
    "path": PATHS,
}
# <kind> is an operand, and {a|b} a choice.
FORMS = {
    "int": [
        "(<int> {+|-|*|DIV|%} <int>)", "(<int> {&|^|>>} <int>)", "(<num> DIV <num>)", "CAST(<num> AS {SIGNED|UNSIGNED})",
        "{LENGTH|CHAR_LENGTH|ASCII|CRC32}(<str>)", "{LOCATE|STRCMP|FIND_IN_SET|FIELD}(<str>, <str>)", "SIGN(<num>)",
        "{YEAR|MONTH|DAY|DAYOFWEEK|DAYOFYEAR|QUARTER|TO_DAYS|WEEKOFYEAR}(<date>)", "{WEEK|YEARWEEK}(<date>, {0|1|2|3|4|5|6|7})",
        "{HOUR|MINUTE|SECOND|MICROSECOND|TIME_TO_SEC}(<time>)", "DATEDIFF(<date>, <date>)", "{JSON_LENGTH|JSON_DEPTH}(<json>)",
        "TIMESTAMPDIFF({YEAR|MONTH|WEEK|DAY|SECOND}, <date>, <date>)", "EXTRACT({YEAR_MONTH|DAY|WEEK} FROM <date>)",
        "<test>",
    ],
    "test": [
        "(<num> {=|<|>=|<>|<=>} <num>)", "(<int> {=|<|>=} <int>)", "(<str> {=|<|>=|LIKE} <str>)", "(<date> {=|<|>=} <date>)",
        "(<num> BETWEEN <num> AND <num>)", "(<str> BETWEEN <str> AND <str>)", "(<num> {IN|NOT IN} (<num>, <num>))",
        "(<test> {AND|OR|XOR} <test>)", "(NOT <num>)", "(<any> IS {NULL|NOT NULL})", "JSON_CONTAINS(<json>, <json>)",
        "((<int>, <str>) {=|<|>=|<>} (<int>, <str>))", "(CAST(<time> AS TIME(6)) {=|<} <time>)",
    ],
    "num": [
        "(<num> {+|-|*|/|%} <num>)", "(-<num>)", "{ABS|FLOOR|CEIL|ROUND|SQRT}(<num>)", "{ROUND|TRUNCATE}(<num>, <small>)",
        "CAST(<num> AS {DECIMAL(8,3)|DECIMAL|DOUBLE})", "{COALESCE|GREATEST|LEAST|NULLIF}(<num>, <num>)",
        "IF(<test>, <num>, <num>)", "CASE WHEN <test> THEN <num> ELSE <num> END", "UNIX_TIMESTAMP(<date>)", "<int>",
    ],
    "str": [
        "CONCAT(<any>, <str>)", "CONCAT_WS(<str>, <str>, <num>)", "{UPPER|LOWER|TRIM|REVERSE|HEX|MD5|QUOTE}(<str>)",
        "{LEFT|RIGHT|SUBSTRING|REPEAT}(<str>, <small>)", "SUBSTRING(<str>, <small>, <small>)", "REPLACE(<str>, <str>, <str>)",
        "{LPAD|RPAD}(<str>, <small>, <str>)", "SUBSTRING_INDEX(<str>, <str>, <small>)", "CAST(<any> AS {CHAR|CHAR(3)})",
        "CASE WHEN <test> THEN <any> ELSE <str> END", "CASE <int> WHEN <int> THEN <str> ELSE '' END", "IFNULL(<str>, <any>)",
        "DATE_FORMAT(<date>, {'%Y-%m-%d %T'|'%a %b %D %j'|'%x-%v %r %f'})", "{DAYNAME|MONTHNAME}(<date>)",
        "FORMAT(<num>, <small>)", "{JSON_TYPE|JSON_UNQUOTE}(<json>)",
    ],
    "date": [
        "(<date> {+|-} INTERVAL <small> {DAY|MONTH|YEAR|HOUR|MICROSECOND})", "{DATE|LAST_DAY|TIMESTAMP}(<date>)",
        "DATE_ADD(<date>, INTERVAL {'1:2'|'-3 4'} {HOUR_MINUTE|DAY_SECOND|YEAR_MONTH})", "ADDTIME(TIMESTAMP(<date>), <time>)",
        "CAST(<date> AS {DATE|DATETIME|DATETIME(2)})", "CONVERT_TZ(<date>, '+00:00', '-05:30')", "COALESCE(<date>, <date>)",
    ],
    "time": ["TIME(<date>)", "CAST(<time> AS {TIME|TIME(3)})", "{ADDTIME|SUBTIME|TIMEDIFF}(<time>, <time>)", "SEC_TO_TIME(<int>)"],
    "json": [
        "JSON_EXTRACT(<json>, <path>)", "JSON_EXTRACT(<json>, {'$[*]'|'$**.a'|'$.*'|'$[1 to 2]'})", "JSON_ARRAY(<any>, <json>)",
        "{JSON_SET|JSON_INSERT|JSON_REPLACE|JSON_ARRAY_APPEND}(<json>, <path>, <num>)", "JSON_OBJECT('k', <any>)",
        "{JSON_MERGE_PRESERVE|JSON_MERGE_PATCH}(<json>, <json>)", "JSON_REMOVE(<json>, <path>)", "JSON_KEYS(<json>)",
    ],
}  # fmt: skip
STORED_TYPES = [column[0] for column in COLUMNS.values()] + [
    "DECIMAL(4,1) UNSIGNED", "FLOAT(5,2)", "BINARY(3)", "VARCHAR(3) CHARSET latin1", "VARCHAR(4) CHARSET utf8mb3", "DATETIME",
]  # fmt: skip
# Values that MySQL warns of twice, or cuts in a way of its own, in the types that match.
QUIRKS = {"TINYINT|INT": DOUBLES + DECIMALS[-1:], r"TIME\(": NUMERALS + DOUBLES, r"\w+\([34]\)": DOUBLES}


def operand(draw: random.Random, kind: str, depth: int) -> str:
    if kind == "any":
        kind = draw.choice(["int", "num", "str", "date", "time"])
    if kind in FORMS and (kind == "test" or (depth > 0 and draw.random() < 0.6)):
        return expression(draw, kind, depth - 1)
    columns = [name for name, (_, own, _) in COLUMNS.items() if own == kind]
    if columns and draw.random() < 0.5:
        return draw.choice(columns)
    return draw.choice(LITERALS[kind])


def expression(draw: random.Random, kind: str, depth: int) -> str:
    form = re.sub(r"\{(.*?)\}", lambda match: draw.choice(match[1].split("|")), draw.choice(FORMS[kind]))
    return re.sub(r"<([a-z]+)>", lambda match: operand(draw, match[1], depth), form)


def table(draw: random.Random, rows: int, indexed: bool) -> Iterator[str]:
    parts = [f"{name} {ty}" for name, (ty, _, _) in COLUMNS.items()]
    parts += [f"KEY ({name})" for name in COLUMNS if indexed and name != "js"]
    yield f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(parts)})"
    for number in range(rows):
        values = (draw.choice([*held, "NULL"]) for _, _, held in COLUMNS.values())
        yield f"INSERT INTO t VALUES ({number}, {', '.join(values)})"


def expressions(draw: random.Random, count: int) -> Iterator[str]:
    yield from table(draw, 3, indexed=False)
    for _ in range(count):
        yield f"SELECT {expression(draw, draw.choice(list(FORMS)), draw.randrange(2))} AS v FROM t ORDER BY id"


def stores(draw: random.Random, count: int) -> Iterator[str]:
    for number, ty in enumerate(STORED_TYPES):
        yield f"-- next: ignore warnings\nCREATE TABLE t{number} (id INT PRIMARY KEY, v {ty})"
        values = SCALARS + DOCUMENTS + [value for own, _, held in COLUMNS.values() if own == ty for value in held]
        values = [value for value in values if not any(re.match(it, ty) and value in odd for it, odd in QUIRKS.items())]
        for row, value in enumerate(draw.sample(values, min(len(values), count // len(STORED_TYPES)))):
            yield f"INSERT INTO t{number} VALUES ({2 * row}, {value})"
            yield f"INSERT IGNORE INTO t{number} VALUES ({2 * row + 1}, {value})"
        yield f"SELECT * FROM t{number} ORDER BY id"


def lookups(draw: random.Random, count: int) -> Iterator[str]:
    yield from table(draw, 16, indexed=True)
    for _ in range(count):
        name, (_, kind, held) = draw.choice([column for column in COLUMNS.items() if column[0] != "js"])
        # Through an index, MySQL rounds a time to the column's digits, and overlooks a TIME literal among strings.
        choices = {"ts": DATES + MOMENTS[:1], "dt": DATES + MOMENTS[2:], "tm": TIMES, "yr": held}.get(name, held + LITERALS[kind])
        one, other = draw.choice(choices), draw.choice(choices)
        test = draw.choice([f"= {one}", f"< {one}", f">= {one}", f"BETWEEN {one} AND {other}", f"IN ({one}, {other})"])
        yield f"SELECT id FROM t WHERE {name} {test} ORDER BY {name}, id"


def combinations(draw: random.Random, count: int) -> Iterator[str]:
    """Joins, groups, unions and aggregates, of columns that are of one kind."""
    yield from table(draw, 10, indexed=draw.random() < 0.5)
    kinds = [["ti", "iu", "bi", "bu", "de", "dw", "db", "fl"], ["ch", "vc", "vb", "en", "se"], ["da", "dt", "ts"], ["tm"]]
    for _ in range(count):
        one, other = draw.choices(draw.choice(kinds), k=2)
        yield draw.choice([
            f"SELECT a.id, b.id FROM t a JOIN t b ON a.{one} = b.{other}",
            f"SELECT id FROM t WHERE {one} IN (SELECT {other} FROM t WHERE id < 5)",
            f"SELECT MIN(id), COUNT(*), COUNT(DISTINCT {other}) FROM t GROUP BY {one}",
            f"SELECT {one} FROM t WHERE id < 3 UNION ALL SELECT {other} FROM t WHERE id > 7",
            f"SELECT * FROM (SELECT id, {one} FROM t) d WHERE id < 3",
        ])  # fmt: skip


KINDS: dict[str, Callable[[random.Random, int], Iterator[str]]] = {
    "expressions": expressions,
    "stores": stores,
    "lookups": lookups,
    "combinations": combinations,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=400)
    arguments = parser.parse_args()
    print(f"-- Written by tools/random_values.py {arguments.kind} --seed {arguments.seed} --count {arguments.count}")
    if arguments.kind != "stores":
        # MySQL evaluates an operand, and warns of it, as often as its plan happens to.
        print("-- file: ignore warnings")
    for statement in KINDS[arguments.kind](random.Random(arguments.seed), arguments.count):
        print(f"{statement};")


if __name__ == "__main__":
    main()
