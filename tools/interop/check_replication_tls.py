"""Replication over TLS between Epochline and real MySQL, with an account that may do nothing else."""

import pytest
from sites import Epochline, MySQL, Site


@pytest.mark.parametrize("plugin", ["caching_sha2_password", "mysql_native_password"])
@pytest.mark.parametrize("mysql_is_source", [True, False])
def test_a_replica_checks_the_certificate(mysql: MySQL, epochline: Epochline, mysql_is_source: bool, plugin: str) -> None:
    pair: list[Site] = [mysql, epochline]
    source, replica = pair if mysql_is_source else reversed(pair)
    replica.follow(source)
    source.sql(f"CREATE USER follower IDENTIFIED WITH {plugin} BY 'pw' REQUIRE SSL")
    source.sql("GRANT REPLICATION SLAVE ON *.* TO follower")
    try:
        # MySQL's generated certificate names no host.
        replica.sql(
            "CHANGE REPLICATION SOURCE TO SOURCE_USER='follower', SOURCE_PASSWORD='pw', SOURCE_SSL=1,"
            f" SOURCE_SSL_CA='{source.datadir}/ca.pem', SOURCE_SSL_VERIFY_SERVER_CERT={int(not mysql_is_source)}"
        )
        replica.sql("START REPLICA")
        for sql in ["CREATE DATABASE sealed", "CREATE TABLE sealed.t (id INT PRIMARY KEY)", "INSERT INTO sealed.t VALUES (7)"]:
            source.sql(sql)
        replica.wait_for(source.position(), 60)
        assert replica.sql("SELECT * FROM sealed.t") == ((7,),)
        with pytest.raises(Exception, match="1141"):
            replica.sql("SHOW GRANTS FOR follower")
    finally:
        replica.sql("STOP REPLICA")
        replica.sql("RESET REPLICA ALL")
        source.sql("DROP USER follower")
        mysql.sql("DROP DATABASE IF EXISTS sealed")
