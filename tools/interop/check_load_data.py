"""LOAD DATA LOCAL on files as people save them: the rows, the counts and the warnings must be MySQL's."""

from pathlib import Path
from typing import Any

import pymysql
import pytest
from sites import Site

TABLE = "id INT PRIMARY KEY, name VARCHAR(8), price DECIMAL(6,2) NOT NULL DEFAULT 1, day DATE, note TEXT"
DEPRECATED_DATE_FORM = 4096
CSV = "INTO TABLE t FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'"
CLAUSES = [
    "INTO TABLE t",
    CSV,
    f"REPLACE {CSV}",
    f"{CSV} IGNORE 1 LINES",
    f"{CSV} ESCAPED BY '\"' LINES TERMINATED BY '\\r\\n'",
    f"{CSV} ESCAPED BY '' LINES STARTING BY '1'",
    f"{CSV} (id, @name, price) SET note = CONCAT(@name, price)",
    "INTO TABLE t CHARACTER SET latin1 FIELDS TERMINATED BY ';'",
]
PLAIN = '1,Zoë,2.50,2024-01-02,a\n2,"b, ""c""",3,\\N,"two\nlines"\n3,NULL,\\N,NULL,"NULL"\n1,again,4,2024-02-03,x\\ty\n'
FILES = {
    "plain": PLAIN.encode(),
    "one line": b"1,a,2,2024-01-02,b\n",
    "no last newline": PLAIN.encode()[:-1],
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "CR": PLAIN.replace("\n", "\r").encode(),
    "byte order mark": PLAIN.encode("utf-8-sig"),
    "tabs": PLAIN.replace(",", "\t").encode(),
    "semicolons in latin1": PLAIN.replace(",", ";").encode("latin1"),
    "blank lines": PLAIN.replace("\n", "\n\n").encode(),
    "header": b"id,name,price,day,note\n" + PLAIN.encode(),
    "ragged": b"1\n2,b\n3,c,,,\n4,d,1,2024-01-01,e,\n5,e,1,2024-01-01,f,more\n6,",
    "spaces": b'1 , a , 2.5 , 2024-01-02 , "b"\n',
    "open quote": b'1,"a,2\n2,b,3\n',
    "empty": b"",
}


def load(site: Site, file: Path) -> dict[str, tuple[Any, ...]]:
    """The result with each of the clauses. Which warnings there are counts, but not how often."""
    results: dict[str, tuple[Any, ...]] = {}
    with site.connect(local_infile=True) as connection, connection.cursor() as cursor:
        for statement in ("CREATE DATABASE loading", "USE loading", f"CREATE TABLE t ({TABLE})", "SET autocommit = 0"):
            cursor.execute(statement)
        for clauses in CLAUSES:
            try:
                count = cursor.execute(f"LOAD DATA LOCAL INFILE '{file}' {clauses}")
                cursor.execute("SHOW WARNINGS")
                warnings = {code for _, code, _ in cursor.fetchall()} - {DEPRECATED_DATE_FORM}
                cursor.execute("SELECT * FROM t ORDER BY id")
                results[clauses] = count, warnings, cursor.fetchall()
            except pymysql.MySQLError as error:
                results[clauses] = error.args[:1]
            connection.rollback()
        cursor.execute("DROP DATABASE loading")
    return results


@pytest.mark.parametrize("name", FILES)
def test_a_file_loads_as_in_mysql(mysql: Site, epochline: Site, tmp_path: Path, name: str) -> None:
    file = tmp_path / "rows"
    file.write_bytes(FILES[name])
    assert load(epochline, file) == load(mysql, file)


def test_a_client_that_offers_no_files_is_refused(site: Site, database: str) -> None:
    site.sql(f"CREATE TABLE {database}.t ({TABLE})")
    with pytest.raises(pymysql.MySQLError, match="3948"):
        site.sql(f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {database}.t")
