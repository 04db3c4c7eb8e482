CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9), KEY by_s (s), KEY by_both (s, id));
INSERT INTO t VALUES (1, 'a');
-- Index hints
SELECT id FROM t USE INDEX (PRIMARY, BY_S) IGNORE INDEX (by_b);
SELECT id FROM t USE INDEX (nope);
SELECT id FROM t FORCE INDEX (by_);
UPDATE t USE INDEX (nope) SET s = 'b';
SELECT /*+ NO_ICP(t) */ id FROM t /*+ MAX_EXECUTION_TIME(1) */;
-- Bytes that become text
SELECT CONCAT(s, x'c3a9') FROM t;
SELECT CONCAT(s, x'f0') FROM t;
SELECT REPLACE(s, 'a', x'f0') FROM t;
SELECT LPAD(s, 3, x'f0') FROM t;
SELECT HEX(CONCAT('a', x'f0'));
SELECT HEX(IF(id = 2, s, x'f0')) FROM t;
-- The next transaction only
SET SESSION transaction_isolation = 'READ-COMMITTED';
SET @@transaction_isolation = 'REPEATABLE-READ';
SELECT @@transaction_isolation;
BEGIN;
SELECT s FROM t;
-- next: other connection
UPDATE t SET s = 'b';
SELECT s FROM t;
SET @@transaction_isolation = 'READ-COMMITTED';
COMMIT;
BEGIN;
SELECT s FROM t;
-- next: other connection
UPDATE t SET s = 'c';
SELECT s FROM t;
COMMIT;
SET @@transaction_read_only = 1;
BEGIN;
DELETE FROM t;
COMMIT;
DELETE FROM t;
SELECT IF(GET_LOCK('a', 0), 'y', 'n'), RELEASE_LOCK('a') AND IS_FREE_LOCK('a');
-- file: refused
SELECT IF(0, GET_LOCK('a', 0), 0);
SELECT CASE WHEN 0 THEN RELEASE_LOCK('a') END;
SELECT 0 AND SLEEP(1);
SELECT /*+ MAX_EXECUTION_TIME(1) */ 1;
INSERT /*+ set_var(sql_mode = '') */ INTO t VALUES (2, 'b');
SET insert_id = 100;
SET completion_type = 1;
