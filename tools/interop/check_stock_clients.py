"""mysql, mysqladmin and the MariaDB client."""

import pytest
from programs import HOME, PATIENCE_S, login, run, stock
from sites import PASSWORD, Epochline, Site

SCRIPT = """
CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) NOT NULL, stock INT, UNIQUE KEY (name));
INSERT INTO item (name, stock) VALUES ('café; 🙂', 3), ('tea', NULL);
BEGIN; UPDATE item SET stock = 0; ROLLBACK;
UPDATE item SET stock = stock + 1 WHERE name = 'CAFE; 🙂';
DELIMITER //
SELECT * FROM item ORDER BY id; SELECT COUNT(*) FROM item //
DELIMITER ;
SHOW TABLES;
"""
ANSWER = "1\tcafé; 🙂\t4\n2\ttea\tNULL\n2\nitem\n"


def mariadb(site: Site, *argv: str, stdin: str = "", password: str = PASSWORD) -> str:
    libraries = next((HOME / "mariadb/usr/lib").glob("*-linux-gnu"))
    options = [f"--plugin-dir={libraries}/libmariadb3/plugin", "--default-character-set=utf8mb4", "--skip-column-names"]
    program = HOME / "mariadb/usr/bin/mariadb"
    return run(program, *login(site), *options, *argv, stdin=stdin, MYSQL_PWD=password, LD_LIBRARY_PATH=str(libraries))


@pytest.mark.parametrize("transport", ["--ssl-mode=DISABLED", "--ssl-mode=REQUIRED", "--tls-version=TLSv1.2"])
def test_mysql_runs_a_script(site: Site, database: str, transport: str) -> None:
    assert stock("mysql", site, transport, "--skip-column-names", database, stdin=SCRIPT) == ANSWER


@pytest.mark.parametrize("transport", ["--skip-ssl", "--ssl"])
def test_mariadb_runs_a_script(site: Site, database: str, user: str, transport: str) -> None:
    assert mariadb(site, transport, f"--user={user}", database, stdin=SCRIPT, password="pw") == ANSWER


def test_mysql_shows_its_status_and_resets(site: Site, database: str) -> None:
    output = stock("mysql", site, "--named-commands", stdin=f"use {database}\nstatus\nSET @a = 1;\nresetconnection\nSELECT @a;")
    assert f"Current database:\t{database}" in output and "Cipher in use is TLS_" in output and "Uptime:" in output
    assert output.endswith("@a\nNULL\n")


def test_an_account_of_the_old_kind(site: Site, user: str) -> None:
    site.sql(f"ALTER USER {user} IDENTIFIED WITH mysql_native_password BY 'old'")
    ask = [f"--user={user}", "--execute=SELECT CURRENT_USER()"]
    assert mariadb(site, *ask, password="old") == f"{user}@%\n"
    assert "ERROR 1045" in stock("mysql", site, *ask, password="pw", fails=True)


def test_mysqladmin(site: Site, user: str) -> None:
    assert stock("mysqladmin", site, "ping") == "mysqld is alive\n"
    assert stock("mysqladmin", site, "status").startswith("Uptime: ")
    assert "Server version\t\t8.4." in stock("mysqladmin", site, "version")
    assert "| max_connections " in stock("mysqladmin", site, "variables")
    assert "| Uptime " in stock("mysqladmin", site, "extended-status")
    stock("mysqladmin", site, "create", "made", "flush-privileges", "reload", "flush-logs", "--force", "drop", "made")
    victim = site.connect()
    assert f"| {victim.thread_id()} " in stock("mysqladmin", site, "processlist")
    stock("mysqladmin", site, "kill", victim.thread_id())
    with pytest.raises(victim.OperationalError):
        victim.query("SELECT SLEEP(60)")
    stock("mysqladmin", site, f"--user={user}", "password", "new", password="pw")
    assert stock("mysqladmin", site, f"--user={user}", "status", password="new").startswith("Uptime: ")


def test_mysqladmin_shuts_the_server_down(epochline: Epochline) -> None:
    stock("mysqladmin", epochline, "shutdown")
    assert epochline.processes[0].wait(PATIENCE_S) == 0


def test_the_generated_certificate_passes_the_strictest_mode(epochline: Epochline) -> None:
    strict = ["--ssl-mode=VERIFY_IDENTITY", f"--ssl-ca={epochline.datadir}/ca.pem"]
    assert stock("mysql", epochline, *strict, "--skip-column-names", "--execute=SHOW STATUS LIKE 'Ssl_version'") == "Ssl_version\tTLSv1.3\n"


def test_first_logins_after_a_restart(epochline: Epochline) -> None:
    """The server then holds only slow hashes, so each client must hand over its password in its own way."""
    for user in "abcd":
        epochline.sql(f"CREATE USER {user} IDENTIFIED BY 'pw'")
    epochline.kill()
    epochline.start()
    ask = "--execute=SELECT 7"
    for user, transport in [("a", "--ssl-mode=DISABLED"), ("b", "--ssl-mode=REQUIRED")]:
        assert "ERROR 1045" in stock("mysql", epochline, f"--user={user}", transport, ask, password="no", fails=True)
        assert stock("mysql", epochline, f"--user={user}", transport, ask, password="pw") == "7\n7\n"
    for user, transport in [("c", "--skip-ssl"), ("d", "--ssl")]:
        assert mariadb(epochline, f"--user={user}", transport, ask, password="pw") == "7\n"
