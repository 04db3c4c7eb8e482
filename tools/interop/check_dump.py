"""mysqldump carries a database from MySQL into Epochline and back, and nothing changes on the way."""

from collections.abc import Iterator

import pytest
from programs import stock
from sites import Site

SHOP = r"""
CREATE DATABASE shop CHARACTER SET latin1;
USE shop;
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO', time_zone = '+05:30';
CREATE TABLE numbers (
  id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY COMMENT 'it''s', tiny TINYINT NOT NULL DEFAULT -1, flag BOOL, medium MEDIUMINT,
  big BIGINT UNSIGNED, exact DECIMAL(65,30) DEFAULT 1.5, f FLOAT, d DOUBLE, bits BIT(12) DEFAULT b'101', KEY (medium DESC, tiny)
) AUTO_INCREMENT = 50 COMMENT 'two\nlines' ROW_FORMAT = DYNAMIC;
INSERT INTO numbers VALUES (0, -128, TRUE, -8388608, 18446744073709551615, -0.000000000000000000000000000001, 1.5e30, 1e-300, 4095),
  (7, 127, NULL, NULL, 0, 99999999999999999999999999999999999, -0.25, 0.1, b'100111');
CREATE TABLE `odd ``name` (
  code CHAR(3) PRIMARY KEY, name VARCHAR(191) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci DEFAULT 'é\\', plain TEXT,
  wide LONGTEXT CHARACTER SET utf8mb4, raw VARBINARY(8) DEFAULT 0x00FF, fixed BINARY(3), lump BLOB, kind ENUM('a','b''c','é'),
  tags SET('x','y'), doc JSON, UNIQUE KEY (name(20)), KEY (plain(10)) COMMENT 'k'
);
INSERT INTO `odd ``name` VALUES
  ('a', 'Straße 😀', 'é\0\r\n''"\\\Z', REPEAT('😀;', 40000), 0x00275C0AFF, 'a', 0xFFFE00, 'b''c', 'x,y', '{"b": [2.5, null], "a": "é"}'),
  ('B', '', '', NULL, '', NULL, '', 'é', '', 'null');
CREATE TABLE times (
  id SERIAL PRIMARY KEY, day DATE, clock TIME(6), local DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3), y YEAR,
  at TIMESTAMP(6) NULL DEFAULT '2020-01-01 00:00:00' ON UPDATE CURRENT_TIMESTAMP(6)
) CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci;
INSERT INTO times VALUES (1, '0000-00-00', '-838:59:59', '9999-12-31 23:59:59.999', 1901, '2038-01-19 08:44:07.999999'),
  (2, '2024-02-29', '00:00:00.000001', '2020-00-00 00:00:00', 0, NULL);
CREATE TABLE bag (a INT, b VARCHAR(10));
INSERT INTO bag VALUES (1, 'same'), (1, 'same'), (NULL, NULL);
CREATE TABLE nothing (a INT PRIMARY KEY);
CREATE TABLE many (id INT PRIMARY KEY, pad VARCHAR(200));
SET cte_max_recursion_depth = 20000;
INSERT INTO many WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 9000) SELECT id, REPEAT(MD5(id), 5) FROM n;
"""


@pytest.fixture
def shop(mysql: Site) -> Iterator[Site]:
    stock("mysql", mysql, stdin=SHOP)
    yield mysql
    mysql.sql("DROP DATABASE IF EXISTS shop")


def dump(site: Site, *options: str) -> bytes:
    return stock("mysqldump", site, *options, "--databases", "shop").encode(errors="surrogateescape")


def comparable(site: Site) -> list[bytes]:
    """The definitions, then a line for each row. Without a primary key their order is the server's choice."""
    lines = dump(site, "--single-transaction", "--skip-comments", "--skip-extended-insert").splitlines()
    return sorted(lines, key=lambda line: line if line.startswith(b"INSERT") else b"")


@pytest.mark.parametrize(
    "options", ["--single-transaction", "--single-transaction --hex-blob --complete-insert --routines --events", "--lock-tables"]
)
def test_a_dump_goes_there_and_back(shop: Site, epochline: Site, options: str) -> None:
    original = comparable(shop)
    stock("mysql", epochline, stdin=dump(shop, *options.split()))
    assert comparable(epochline) == original
    shop.sql("DROP DATABASE shop")
    stock("mysql", shop, stdin=dump(epochline, *options.split()))
    assert comparable(shop) == original
