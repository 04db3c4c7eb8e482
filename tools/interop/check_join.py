"""`epochline join` and `switchover` from stock MySQL, by the commands in docs/howto/migrate.md."""

import re
import shlex
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pymysql
import pytest
from programs import EPOCHLINE, run, stock
from sites import PASSWORD, Epochline, MySQL, Site
from workload import assert_catches_up, change_rows_of_every_type, contents, definitions

PAGE = Path(__file__).parents[2] / "docs/howto/migrate.md"
READ_ONLY = 1290


@pytest.fixture
def east(mysql: MySQL) -> Iterator[MySQL]:
    mysql.sql("CREATE DATABASE shop")
    yield mysql
    for sql in ["SET GLOBAL read_only = OFF", "RESET PERSIST", "DROP DATABASE shop"]:
        mysql.sql(sql)
    for (user,) in mysql.sql("SELECT User FROM mysql.user WHERE User REGEXP '^epochline_2_'"):
        mysql.sql(f"DROP USER {user}")


def run_line(line: str, hosts: dict[str, Site], fails: bool = False) -> str:
    program, *words = shlex.split(re.sub(r"@(east|west)", lambda host: f"@127.0.0.1:{hosts[host[1]].port}", line))
    if program == "mysql":
        return stock("mysql", hosts[words[1]], *words[2:])
    if words[0] == "switchover" and "--timeout" not in line:
        words.append("--timeout=300")  # A busy machine may need longer to catch up than the default allows.
    return run(EPOCHLINE, *words, fails=fails, MYSQL_PWD=PASSWORD)


def write_until_read_only(site: Site) -> int:
    """Returns how many inserts were acknowledged."""
    with site.connect() as connection, connection.cursor() as cursor:
        for count in range(100_000):
            try:
                cursor.execute("INSERT INTO shop.log VALUES (SLEEP(0.002))")
            except pymysql.OperationalError as error:
                assert error.args[0] == READ_ONLY
                return count
    raise AssertionError("the writes were never stopped")


def test_the_page_moves_a_busy_server(east: MySQL, epochline: Epochline) -> None:
    hosts: dict[str, Site] = {"east": east, "west": epochline}
    lines = [line for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL) for line in block.splitlines()]
    change_rows_of_every_type(east, "shop", seed=1)
    east.sql("CREATE TABLE shop.log (n INT)")
    east.sql("CREATE TABLE shop.legacy (id INT, FOREIGN KEY (id) REFERENCES shop.keyed (id))")
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until_read_only, east)
        try:
            assert "Cannot copy 'shop.legacy'" in run_line(lines[0], hosts, fails=True)
            for line in lines[1:]:
                run_line(line, hosts)
        finally:
            east.sql("SET GLOBAL super_read_only = ON")
    assert epochline.sql("SELECT COUNT(*), @@read_only FROM shop.log") == ((writer.result(), 0),)
    east.sql("SET GLOBAL read_only = OFF")
    east.sql("DROP TABLE shop.legacy")
    assert (contents(epochline, "shop"), definitions(epochline, "shop")) == (contents(east, "shop"), definitions(east, "shop"))


def test_odd_values_are_copied_exactly_and_myisam_needs_a_still_source(east: MySQL, epochline: Epochline) -> None:
    hosts: dict[str, Site] = {"east": east, "west": epochline}
    join = "epochline join mysql://root@west --source mysql://root@east"
    members = ", ".join(f"'m{at}'" for at in range(64))
    columns = f"f FLOAT, r FLOAT(9, 3), e ENUM('1', '0'), s SET({members}), b BIT(64), y YEAR, d DATE, t TIMESTAMP NULL, z INT"
    east.sql(f"CREATE TABLE shop.odd ({columns}, c CHAR(3) CHARSET latin1, m DECIMAL(65, 30)) ENGINE=MyISAM")
    top, digits = 2**64 - 1, f"-{'9' * 35}.{'9' * 30}"
    east.sql(f"INSERT IGNORE INTO shop.odd VALUES (1.2345678, 1.001, 'x', {top}, {top}, 0, '2027-00-00', 0, 7, X'81', {digits})")
    east.sql("INSERT INTO shop.odd (f, e, y) VALUES (3.4e38, '0', 2000), (1e-40, '1', 1901)")
    assert "read_only" in run_line(join, hosts, fails=True)
    east.sql("SET GLOBAL read_only = ON")
    run_line(join, hosts)
    exact = "SELECT CAST(f AS DOUBLE), r, e + 0, s, b + 0, y, d, t, z, HEX(c), m FROM shop.odd ORDER BY 1"
    assert epochline.sql(exact) == east.sql(exact)
    east.sql("DELETE FROM shop.odd WHERE z = 7")
    assert_catches_up(epochline, east, "shop")


@pytest.mark.parametrize("timeout", [1, 2])
def test_an_undone_switchover_leaves_nothing_waiting_in_mysql(east: MySQL, epochline: Epochline, timeout: int) -> None:
    hosts: dict[str, Site] = {"east": east, "west": epochline}
    east.sql("CREATE TABLE shop.log (n INT)")
    run_line("epochline join mysql://root@west --source mysql://root@east", hosts)
    switchover = f"epochline switchover --from mysql://root@east --to mysql://root@west --timeout={timeout}"
    with east.connect() as connection, connection.cursor() as cursor:
        cursor.execute("LOCK TABLES shop.log WRITE")
        assert "was undone" in run_line(switchover, hosts, fails=True)
        assert east.sql("SELECT id FROM performance_schema.processlist WHERE info LIKE 'SET PERSIST%'") == ()
    east.sql("INSERT INTO shop.log VALUES (1)")
    assert_catches_up(epochline, east, "shop")
