"""ALTER TABLE gives the same rows on both ends of replication between MySQL and Epochline."""

from collections.abc import Iterator

import pytest
from programs import stock
from sites import Site

CHANGES = """
SET time_zone = '+05:30', collation_server = latin1_bin;
CREATE DATABASE altered;
USE altered;
CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, at DATETIME, s VARCHAR(9), n INT);
INSERT INTO t VALUES ('c', '2020-01-01 10:00', 'abcdef', NULL), ('a', NULL, 'é', 300);
ALTER TABLE t ADD made TIMESTAMP(6) DEFAULT NOW(6), ADD local DATETIME(3) DEFAULT NOW(3), MODIFY at TIMESTAMP NULL;
SET sql_mode = '';
ALTER TABLE t MODIFY s CHAR(2), MODIFY n TINYINT NOT NULL, ADD KEY (s(1));
ALTER TABLE t ADD id INT AUTO_INCREMENT UNIQUE FIRST;
RENAME TABLE t TO u;
UPDATE u SET n = 1 WHERE k = 'c';
"""


@pytest.fixture(params=["from MySQL", "to MySQL"])
def ends(request: pytest.FixtureRequest, mysql: Site, epochline: Site) -> Iterator[tuple[Site, Site]]:
    source, replica = (mysql, epochline) if request.param == "from MySQL" else (epochline, mysql)
    if replica is mysql:
        mysql.sql("CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ('mysql.%')")
    replica.follow(source)
    replica.sql("START REPLICA")
    yield source, replica
    replica.sql("STOP REPLICA")
    replica.sql("RESET REPLICA ALL")
    mysql.sql("CHANGE REPLICATION FILTER REPLICATE_WILD_IGNORE_TABLE = ()")
    mysql.sql("DROP DATABASE IF EXISTS altered")


def test_the_statements_zone_mode_and_time_reach_the_replica(ends: tuple[Site, Site]) -> None:
    source, replica = ends
    stock("mysql", source, stdin=CHANGES)
    replica.wait_for(source.position())
    report = "SET time_zone = '+00:00'; SHOW CREATE TABLE altered.u; SELECT * FROM altered.u ORDER BY k"
    assert stock("mysql", replica, stdin=report) == stock("mysql", source, stdin=report)
