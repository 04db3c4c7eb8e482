-- Named locks, and what a session remembers of its last statement.
SELECT GET_LOCK('a', 0), GET_LOCK('A', 1), GET_LOCK('b', 0), IS_FREE_LOCK('a'), IS_FREE_LOCK('c');
-- next: ignore types
SELECT IS_USED_LOCK('a') = CONNECTION_ID(), IS_USED_LOCK('c');
-- next: other connection
SELECT GET_LOCK('a', 0), GET_LOCK('a', 0.01), RELEASE_LOCK('a'), RELEASE_LOCK('c');
SELECT RELEASE_LOCK('a');
-- next: other connection
SELECT GET_LOCK('a', 0);
SELECT RELEASE_LOCK('a');
-- next: other connection
SELECT GET_LOCK('a', -1), RELEASE_LOCK('a');
-- next: ignore types
SELECT GET_LOCK('b', 0), RELEASE_ALL_LOCKS(), IS_FREE_LOCK('b');
SELECT GET_LOCK('', 0);
SELECT GET_LOCK(NULL, 0);
SELECT GET_LOCK(REPEAT('x', 65), 0);
CREATE TABLE t (id INT PRIMARY KEY, n INT);
INSERT INTO t VALUES (1, 10), (2, 20);
-- next: text only
SELECT ROW_COUNT();
-- next: text only
SELECT ROW_COUNT();
UPDATE t SET n = LAST_INSERT_ID(n + 1) WHERE id = 2;
SELECT LAST_INSERT_ID();
