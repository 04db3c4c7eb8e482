#!/usr/bin/env python3
"""Record collation weights from a running MySQL 8.4 into src/value/weights/.

    collation_weights.py src/value/weights mysql --user=root --socket=PATH

Stored keys depend on these weights, so the files must never change. src/value/weights/mod.rs draws their layout.
"""

import argparse
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

SURROGATES = range(0xD800, 0xE000)
LATIN1 = "CONVERT(CHAR(n) USING latin1) COLLATE latin1_swedish_ci"
UNICODE = "CONVERT(CONVERT(UNHEX(LPAD(HEX(n), 8, '0')) USING utf32) USING utf8mb4) COLLATE utf8mb4_{}"
# The code points that each collation tells apart. It gives one weight to all others.
UNICODE_COLLATIONS = {"0900_ai_ci": 0x110000, "unicode_520_ci": 0x110000, "general_ci": 0x10000, "unicode_ci": 0x10000}


def weigh(client: list[str], character: str, count: int) -> dict[int, bytes]:
    """The weight string of `character`, an expression in n, for each n below `count`."""
    query = (
        f"SET cte_max_recursion_depth = {count};"
        f"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}) "
        f"SELECT n, HEX(WEIGHT_STRING({character})) FROM numbers "
        f"WHERE n NOT BETWEEN {SURROGATES[0]} AND {SURROGATES[-1]} ORDER BY n"
    )
    command = [*client, "--batch", "--skip-column-names"]
    output = subprocess.run(command, input=query, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = (line.split("\t") for line in output.splitlines())
    return {int(number): bytes.fromhex(weights) for number, weights in rows}


def runs(weights: dict[int, bytes]) -> Iterator[bytes]:
    """One record for each run of code points whose last weight rises by one."""
    first, base = 0, None
    for code_point, weight in weights.items():
        step = code_point - first if weight else 0
        if base is None or len(base) != len(weight) or int.from_bytes(base) + step != int.from_bytes(weight):
            first, base = code_point, weight
            yield struct.pack(">I", code_point << 8 | len(weight)) + weight


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("client", nargs=argparse.REMAINDER, help="the mysql command that connects")
    args = parser.parse_args()
    (args.output / "latin1_swedish_ci.bin").write_bytes(b"".join(weigh(args.client, LATIN1, 0x100).values()))
    for name, count in UNICODE_COLLATIONS.items():
        weights = weigh(args.client, UNICODE.format(name), count)
        ascii_weights = (weights[code_point].ljust(2, b"\0") for code_point in range(0x80))
        (args.output / f"{name}.bin").write_bytes(b"".join([*ascii_weights, *runs(weights)]))


if __name__ == "__main__":
    main()
