-- SHOW, variables and information_schema. MySQL's own types here vary with its query plan.
-- file: ignore types
-- next: ignore warnings
CREATE TABLE t (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, name VARCHAR(10) NOT NULL DEFAULT 'é' COMMENT 'c', b VARBINARY(3) DEFAULT 'ab',
  body TEXT CHARSET latin1, price DECIMAL(6,2) DEFAULT 1, f FLOAT, d DOUBLE(7,3), bits BIT(3) DEFAULT 5, y YEAR, tm TIME(2),
  kind ENUM('a','bcd'), tags SET('x','yy'), at TIMESTAMP(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
  doc JSON, flag BOOL, UNIQUE (name), UNIQUE pair (price, y), KEY (body(5), f DESC) COMMENT 'i') COMMENT 'table';
CREATE TABLE `T2` (a INT NOT NULL, b INT, UNIQUE (a));
SHOW DATABASES LIKE 'gold%';
SHOW DATABASES WHERE `Database` IN ('golden', 'information_schema');
SHOW TABLES;
SHOW FULL TABLES FROM golden LIKE 't%';
SHOW FULL TABLES WHERE Table_type = 'BASE TABLE' AND Tables_in_golden <> 't';
SHOW TABLES FROM golden_none;
SHOW TABLES WHERE nothing = 1;
SHOW COLUMNS FROM t;
SHOW FULL COLUMNS FROM t WHERE Field LIKE 'n%' OR `Key` = 'PRI';
DESCRIBE T2;
EXPLAIN t 'p%';
SHOW COLUMNS FROM nothing;
SHOW INDEX FROM T2 WHERE Non_unique = 0;
SHOW TRIGGERS LIKE 't';
SHOW EVENTS;
SHOW FUNCTION STATUS WHERE Db = 'golden';
SHOW CHARACTER SET WHERE Charset IN ('ascii', 'binary', 'latin1', 'utf8mb3', 'utf8mb4');
SHOW COLLATION WHERE Id IN (8, 11, 33, 45, 46, 47, 63, 83, 224, 255);
-- next: ignore rows
SHOW TABLE STATUS LIKE 't';
-- next: ignore rows
SHOW ENGINES;
-- next: ignore rows
SHOW PLUGINS;
ANALYZE TABLE t, nothing;
FLUSH TABLES;
SHOW VARIABLES WHERE Variable_name IN ('sql_mode', 'character_set_database', 'foreign_key_checks', 'div_precision_increment');
SET sql_mode = 'traditional,no_auto_value_on_zero', unique_checks = 0, information_schema_stats_expiry = 0;
SELECT @@sql_mode, @@unique_checks, @@information_schema_stats_expiry, @@global.information_schema_stats_expiry;
SET sql_mode = 'nothing';
SET sql_mode = '', character_set_server = latin1, default_storage_engine = innodb;
SELECT @@sql_mode, @@collation_server, @@default_storage_engine;
SET default_storage_engine = nothing;
FLUSH STATUS;
INSERT INTO T2 VALUES (1, 1);
SHOW SESSION STATUS WHERE Variable_name IN ('Com_insert', 'Com_delete');
