"""Real MySQL gives the answers that tests/accounts/privileges.txt expects of Epochline."""

from pathlib import Path

import pymysql
from sites import MySQL

TRANSCRIPT = Path(__file__).parents[2] / "tests/accounts/privileges.txt"


def answer(connection: pymysql.Connection, sql: str) -> str:
    try:
        cursor = connection.cursor()
        cursor.execute(sql)
        return "; ".join(", ".join(map(str, row)) for row in cursor.fetchall())
    except pymysql.MySQLError as error:
        return f"error {error.args[0]}"


def test_the_transcript_of_privileges_is_true_of_mysql(mysql: MySQL) -> None:
    connections, differences = {"root": mysql.connect()}, []
    for line in TRANSCRIPT.read_text().splitlines():
        if line and not line.startswith("#"):
            user, _, rest = line.partition(": ")
            sql, _, expected = rest.partition(" =>")
            if user not in connections:
                connections[user] = pymysql.connect(host="127.0.0.1", port=mysql.port, user=user, password="pw", autocommit=True)
            if (given := answer(connections[user], sql)) != expected.strip():
                differences.append(f"{line}\n    MySQL: {given}")
    assert not differences, "\n".join(differences)
