CREATE TABLE dept (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, budget DECIMAL(8,2), UNIQUE KEY (name));
CREATE TABLE emp (id INT PRIMARY KEY, dept INT, name VARCHAR(20), boss INT, pay INT NOT NULL, hired DATE, KEY (dept), KEY (name));
CREATE TABLE tag (id INT, label VARCHAR(10));
INSERT INTO dept VALUES (1, 'Ops', 100.50), (2, 'Dev', NULL), (3, 'Law', 7);
INSERT INTO emp VALUES (1, 1, 'Ann', NULL, 30, '2020-01-02'), (2, 1, 'bob', 1, 20, '2021-03-04'), (3, 2, 'Cy', 1, 20, NULL), (4, NULL, 'ops', 3, 10, '2020-01-02'), (5, 9, NULL, 3, 5, '2022-12-31');
INSERT INTO tag VALUES (1, 'a'), (1, 'a'), (2, 'B'), (NULL, '3'), (7, NULL);

SELECT * FROM emp JOIN dept ON dept.id = emp.dept;
SELECT e.name, d.name FROM emp e, dept d WHERE d.id = e.dept AND d.name = 'ops';
SELECT e.id, d.* FROM emp AS e LEFT JOIN dept AS d ON d.id = e.dept;
SELECT e.id, d.id FROM emp e RIGHT OUTER JOIN dept d ON d.id = e.dept AND e.pay > 20;
SELECT e.id FROM emp e LEFT JOIN dept d ON d.id = e.dept WHERE d.id IS NULL;
SELECT e.id FROM emp e LEFT JOIN dept d ON d.id = e.dept WHERE d.budget > 1;
SELECT e.id, d.id FROM emp e LEFT JOIN dept d ON FALSE;
SELECT e.id, d.id FROM emp e LEFT JOIN dept d ON d.id = 3 WHERE 1 = 0;
SELECT COUNT(*) FROM emp CROSS JOIN dept CROSS JOIN tag;
SELECT e.name, b.name, bb.name FROM emp e LEFT JOIN emp b ON b.id = e.boss LEFT JOIN emp bb ON bb.id = b.boss;
SELECT e.id, d.id, t.label FROM emp e LEFT JOIN (dept d JOIN tag t ON t.id = d.id) ON d.id = e.dept;
SELECT e.id, d.id, t.label FROM emp e LEFT JOIN dept d JOIN tag t ON t.id = d.id ON d.id = e.dept;
SELECT e.id, d.id, t.label FROM emp e JOIN dept d ON d.id = e.dept RIGHT JOIN tag t ON t.id = d.id;
SELECT e.id, d.id FROM emp e JOIN dept d ON e.name = d.name;
SELECT e.id, t.label FROM emp e JOIN tag t ON t.label = e.id;
SELECT e.id, d.id FROM emp e JOIN dept d ON d.budget = e.pay + 2;
SELECT a.id, b.id FROM emp a JOIN emp b ON a.hired = b.hired AND a.id < b.id;
SELECT a.id, b.id FROM emp a JOIN emp b ON a.boss <=> b.boss AND a.id <> b.id;
SELECT a.id, b.id FROM emp a JOIN emp b ON b.id BETWEEN a.id + 1 AND a.id + 2 ORDER BY a.id DESC, b.id DESC LIMIT 4;
SELECT * FROM emp JOIN tag USING (id);
SELECT * FROM dept LEFT JOIN tag USING (id);
SELECT * FROM dept RIGHT JOIN tag USING (id);
SELECT id, dept.id, tag.id FROM dept RIGHT JOIN tag USING (id) WHERE id > 1;
SELECT * FROM dept NATURAL JOIN tag;
SELECT * FROM emp NATURAL LEFT JOIN dept;
SELECT STRAIGHT_JOIN e.id FROM emp e USE INDEX (dept) STRAIGHT_JOIN dept d FORCE KEY FOR JOIN (PRIMARY) ON d.id = e.dept;
SELECT golden.emp.id, golden.dept.name FROM golden.emp JOIN dept ON emp.dept = dept.id ORDER BY emp.id LIMIT 1, 1;
SELECT id FROM emp JOIN dept;
SELECT * FROM emp JOIN emp;
SELECT * FROM emp, dept JOIN tag ON tag.id = emp.id;
SELECT * FROM emp JOIN dept USING (pay);
SELECT * FROM emp LEFT JOIN dept;
SELECT x.* FROM emp;
SELECT emp.id FROM emp e;
SELECT e.name, d.name FROM emp e JOIN dept d ON d.id = e.dept ORDER BY name;

-- Groups
SELECT dept, COUNT(*), COUNT(name), SUM(pay), AVG(pay), MIN(name), YEAR(MAX(hired)) + 0 FROM emp GROUP BY dept;
SELECT COUNT(*), SUM(pay), MIN(pay), BIT_AND(pay), BIT_OR(pay), GROUP_CONCAT(name) FROM emp WHERE id > 99;
SELECT dept, COUNT(*) FROM emp WHERE id > 99 GROUP BY dept;
SELECT COUNT(DISTINCT pay), COUNT(DISTINCT dept, pay), SUM(DISTINCT pay), AVG(DISTINCT pay), BIT_XOR(pay) FROM emp;
SELECT VAR_POP(pay), VAR_SAMP(pay), STD(pay), STDDEV_SAMP(pay) FROM emp GROUP BY dept;
SELECT SUM(budget), AVG(budget), SUM(name), MAX(budget) - MIN(budget) FROM dept;
SELECT MIN(id), MAX(id) FROM emp;
SELECT MIN(dept), MAX(dept) FROM emp WHERE pay > 5;
SELECT MAX(name) FROM emp WHERE name < 'c';
SELECT pay, GROUP_CONCAT(name ORDER BY id DESC), GROUP_CONCAT(DISTINCT boss, '!' ORDER BY 1 SEPARATOR ' / ') FROM emp GROUP BY 1;
SET group_concat_max_len = 5;
-- next: ignore types
SELECT GROUP_CONCAT(name ORDER BY name) FROM emp;
SET group_concat_max_len = DEFAULT;
SELECT pay DIV 10 AS band, COUNT(*) AS n FROM emp GROUP BY band HAVING n > 1 OR band = 0 ORDER BY n DESC;
SELECT pay + 1, COUNT(*) FROM emp WHERE id > 0 GROUP BY pay + 1 ORDER BY pay + 1;
SELECT dept FROM emp GROUP BY dept HAVING SUM(pay) > 10 ORDER BY MAX(pay) DESC, dept;
SELECT id, pay * 2 AS twice FROM emp HAVING twice > 30;
SELECT COUNT(*) FROM emp HAVING MAX(pay) > 100;
SELECT DISTINCT COUNT(*) FROM emp GROUP BY pay ORDER BY COUNT(*);
-- next: ignore types
SELECT DISTINCT pay, dept IS NULL FROM emp ORDER BY pay DESC LIMIT 1, 2;
SELECT d.name, d.budget, COUNT(e.id) FROM dept d LEFT JOIN emp e ON e.dept = d.id GROUP BY d.id;
SELECT d.id, COUNT(*) FROM dept d JOIN emp e ON e.dept = d.id GROUP BY d.name;
SELECT d.name FROM emp e LEFT JOIN dept d ON d.id = e.dept GROUP BY e.id;
SELECT name, MAX(pay) FROM emp WHERE id = 2;
-- next: ignore types
SELECT dept, ANY_VALUE(boss) FROM emp WHERE id > 1 GROUP BY dept;
SELECT name FROM emp GROUP BY dept;
SELECT name, COUNT(*) FROM emp;
SELECT dept FROM emp GROUP BY dept ORDER BY pay;
SELECT dept FROM emp GROUP BY dept HAVING pay > 1;
SELECT COUNT(*) AS n FROM emp GROUP BY n;
SELECT dept FROM emp GROUP BY 2;
SELECT id FROM emp WHERE COUNT(*) > 1;
SELECT SUM(COUNT(*)) FROM emp;
SELECT id FROM emp ORDER BY COUNT(*);
SELECT DISTINCT dept FROM emp ORDER BY pay;
SET sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,ERROR_FOR_DIVISION_BY_ZERO';
SELECT name, COUNT(*) FROM emp WHERE id > 99;
SET sql_mode = DEFAULT;
-- next: refused
SELECT dept FROM emp GROUP BY dept WITH ROLLUP;

-- Subqueries
SELECT id, (SELECT name FROM dept WHERE id = emp.dept) FROM emp WHERE id < 9;
SELECT id FROM emp WHERE id = (SELECT MAX(boss) FROM emp);
SELECT id FROM emp e WHERE pay > (SELECT AVG(pay) FROM emp WHERE boss = e.boss);
SELECT (SELECT id FROM dept);
SELECT (SELECT id, name FROM dept);
SELECT id, CASE WHEN id > 9 THEN (SELECT id FROM dept) ELSE 0 END FROM emp;
SELECT id, dept IN (SELECT id FROM dept), id IN (SELECT id FROM tag), id NOT IN (SELECT boss FROM emp WHERE boss > 0), dept IN (SELECT 1 FROM tag WHERE FALSE) FROM emp;
SELECT id FROM emp WHERE dept IN (SELECT id FROM dept WHERE budget > 1);
SELECT id FROM emp WHERE id IN ((SELECT boss FROM emp)) ORDER BY id DESC;
SELECT id FROM emp WHERE name IN (SELECT name FROM dept);
SELECT id, (dept, boss) IN (SELECT id, 1 FROM tag) FROM emp;
SELECT id FROM emp WHERE (id, pay) IN (SELECT id FROM dept);
SELECT id, pay > ALL (SELECT pay FROM emp WHERE dept = 2), id <= ANY (SELECT id FROM tag), id <> ALL (SELECT id FROM dept), id = ALL (SELECT id FROM tag WHERE label = 'a') FROM emp;
SELECT id FROM dept d WHERE EXISTS (SELECT * FROM emp WHERE dept = d.id);
SELECT id FROM emp e WHERE NOT EXISTS (SELECT 1 FROM tag WHERE tag.id = e.id);
SELECT id FROM dept d WHERE EXISTS (SELECT 1 FROM emp e WHERE e.dept = d.id AND e.id IN (SELECT id FROM tag WHERE id >= d.id));
SELECT dept, (SELECT name FROM dept WHERE id = emp.dept) FROM emp GROUP BY dept HAVING COUNT(*) IN (SELECT id FROM tag WHERE id > 1);
SELECT SUM((SELECT COUNT(*) FROM tag WHERE tag.id = emp.id)) FROM emp;
SELECT id FROM dept ORDER BY (SELECT COUNT(*) FROM emp WHERE dept = dept.id), id;
SELECT e.id, d.id FROM emp e LEFT JOIN dept d ON d.id = (SELECT MIN(id) FROM tag WHERE tag.id >= e.id);
SET @most = (SELECT MAX(pay) FROM emp);
DO (SELECT 1), @most;
SELECT @most + 0 = 30, EXISTS (SELECT 1 FROM emp LIMIT 0);

-- Derived tables and unions
SELECT * FROM (SELECT id, name AS who FROM emp WHERE pay > 10) AS e WHERE id <> 2;
SELECT d.name, s.total FROM dept d LEFT JOIN (SELECT dept, SUM(pay) total, 1 AS one FROM emp GROUP BY dept) s ON s.dept = d.id;
SELECT s.total FROM (SELECT dept, SUM(pay) total FROM emp GROUP BY dept) s GROUP BY s.dept;
SELECT COUNT(*), MAX(b) FROM (SELECT DISTINCT pay, pay + 1 FROM emp ORDER BY pay LIMIT 3) t (a, b);
-- next: ignore types
SELECT * FROM ((SELECT 1 AS a) x JOIN (SELECT 2 AS b) y);
SELECT id, (SELECT COUNT(*) FROM (SELECT DISTINCT pay FROM emp WHERE dept = dept.id) p) FROM dept;
SELECT * FROM (SELECT 1);
SELECT * FROM (SELECT id, id FROM emp) t;
SELECT * FROM (SELECT 1, 2) t (a);
SELECT name FROM emp UNION SELECT name FROM dept;
SELECT id FROM tag UNION ALL SELECT id FROM dept ORDER BY id DESC LIMIT 4;
SELECT 1 AS a UNION ALL SELECT 1 UNION SELECT 2 UNION ALL SELECT 2;
SELECT id, hired, name FROM emp WHERE id = 1 UNION SELECT budget, NULL, id FROM dept;
(SELECT id FROM emp ORDER BY id DESC LIMIT 2) UNION ALL (SELECT id FROM dept ORDER BY id LIMIT 1) ORDER BY 1;
(SELECT id FROM emp ORDER BY id DESC LIMIT 3) ORDER BY id LIMIT 2;
SELECT id FROM emp WHERE id IN ((SELECT 1) UNION (SELECT 4));
SELECT SUM(id) FROM (SELECT id FROM emp UNION ALL SELECT id FROM tag) u;
SELECT id, name FROM emp UNION ALL SELECT budget, id FROM dept;
SELECT 1 UNION SELECT 1, 2;
SELECT id FROM emp UNION SELECT id FROM dept ORDER BY pay;
WITH emp AS (SELECT id, pay FROM emp WHERE pay > 5), top (most) AS (SELECT MAX(pay) FROM emp WHERE id > 1)
  SELECT a.id, b.id FROM emp a JOIN emp b ON a.id < b.id JOIN top ON b.pay = most WHERE a.id IN (SELECT id FROM golden.emp WHERE id < 3);
SELECT id FROM dept WHERE id IN (WITH c AS (SELECT dept FROM emp) SELECT * FROM c);
WITH c AS (SELECT 1), c AS (SELECT 2) SELECT * FROM c;
WITH c AS (SELECT * FROM later), later AS (SELECT 2) SELECT * FROM c;
SELECT (SELECT MAX(id) FROM dept) AS most FROM emp WHERE id = 1 ORDER BY most;
SELECT COUNT(*) - COUNT(DISTINCT r) FROM (SELECT FLOOR(RAND() * 9) AS r FROM emp, dept, tag GROUP BY r) g;

-- Patterns that an index serves, locks, and INTO
SELECT id FROM emp WHERE name LIKE 'a%' OR name LIKE 'O_s';
SELECT id FROM emp WHERE name LIKE '%b';
SELECT e.id FROM emp e JOIN dept d ON d.id = e.dept FOR UPDATE;
SELECT COUNT(*) FROM emp WHERE dept IN (SELECT id FROM dept FOR SHARE) LOCK IN SHARE MODE;
SELECT name, pay INTO @name, @pay FROM emp WHERE id = 3;
SELECT name FROM emp WHERE id = 99 INTO @name;
SELECT name FROM emp INTO @other;
SELECT 1, 2 INTO @other;
-- next: ignore types
SELECT @name, @pay;
SET sql_select_limit = 2;
SELECT id FROM emp ORDER BY id;
SELECT id FROM emp ORDER BY id LIMIT 3;
