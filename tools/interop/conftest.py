"""The servers that checks run against. A check that takes `site` runs on both, so real MySQL vouches for it."""

import itertools
from collections.abc import Iterator

import pytest
from programs import EPOCHLINE, MYSQL_9_BIN, MYSQL_BIN
from sites import Epochline, MySQL, Site

MYSQL_FLAGS = (
    "--innodb-buffer-pool-size=64M",
    "--innodb-redo-log-capacity=32M",
    "--default-time-zone=+00:00",
    "--transaction-isolation=READ-COMMITTED",
    "--loose-mysql-native-password=ON",
    "--local-infile=ON",
    # Each epoch writes its row there again, which InnoDB would take for a duplicate.
    "--replicate-ignore-table=mysql.ndb_apply_status",
)
numbers = itertools.count(1)


@pytest.fixture(scope="session")
def mysql() -> Iterator[MySQL]:
    """Real MySQL with a binlog, as server 1. All checks share it, so each leaves it as it found it."""
    with MySQL(str(MYSQL_BIN / "mysqld"), 1, *MYSQL_FLAGS) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_9() -> Iterator[MySQL]:
    """As `mysql`, in a version that has GTIDs on by default."""
    with MySQL(str(MYSQL_9_BIN / "mysqld"), 1, *MYSQL_FLAGS) as server:
        yield server


@pytest.fixture
def epochline() -> Iterator[Epochline]:
    """A fresh Epochline, as server 2."""
    with Epochline(EPOCHLINE, 2) as server:
        yield server


@pytest.fixture(params=["mysql", "epochline"])
def site(request: pytest.FixtureRequest) -> Site:
    return request.getfixturevalue(request.param)


@pytest.fixture
def database(site: Site) -> Iterator[str]:
    """The name of an empty database on `site`."""
    name = f"check_{next(numbers)}"
    site.sql(f"CREATE DATABASE {name}")
    yield name
    site.sql(f"DROP DATABASE IF EXISTS {name}")


@pytest.fixture
def user(site: Site, database: str) -> Iterator[str]:
    """The name of an account with the password `pw` and all privileges on `database`."""
    site.sql(f"CREATE USER {database} IDENTIFIED BY 'pw'")
    site.sql(f"GRANT ALL ON {database}.* TO {database}")
    yield database
    site.sql(f"DROP USER {database}")
