-- Classes
SELECT REGEXP_REPLACE('José Ñu!', '[^[:alnum:] ]', ''), 'b' REGEXP '[:alpha:]', 'я' REGEXP '[[:alnum:]]', REGEXP_SUBSTR('a1b', '[[:^digit:]]+', 2);
SELECT REGEXP_REPLACE('aÉ٣ $+!_~\t', '[[:punct:]]', '#'), REGEXP_REPLACE('aÉ٣ $\t', '[[:graph:]]', '#'), REGEXP_REPLACE('aÉ٣ $\t', '[[:print:]]', '#');
SELECT REGEXP_REPLACE('aÉé', '[[:upper:]]', '#', 1, 0, 'c'), REGEXP_REPLACE('aÉé1', '[[:lower:]]', '#'), REGEXP_REPLACE('fg٣ \t\n', '[[:xdigit:][:blank:]]', '#');
SELECT REGEXP_REPLACE('a]-^~&:.$', '[]~~:.$-]', '#'), REGEXP_REPLACE('abc', '[a-c&&[^b]]', '#'), REGEXP_REPLACE('aB1', '[^b]', '#'), 'a_1' REGEXP '^[[:alnum:]_]{1,255}$';
SELECT '<' REGEXP '\\<', 'a>' REGEXP 'a\\>', 'a b' REGEXP 'a\\hb', 'é' REGEXP '\\p{L}', 'é' REGEXP '\\u00e9', 'A' REGEXP '\\x{41}', 'a b' REGEXP '\\bb';
-- Line ends
SELECT 'a\n' REGEXP 'a$', 'a\r\n' REGEXP 'a$', 'a\n\n' REGEXP 'a$', 'a\nb\n' REGEXP 'a$', 'a\n' REGEXP 'a\\z', 'a\n' REGEXP 'a\\Z', 'a\r' REGEXP 'a.';
SELECT REGEXP_LIKE('a\r', 'a.', 'u'), REGEXP_LIKE('a\r', 'a$', 'u'), REGEXP_LIKE('a\n', 'a.', 'n'), 'a\n' REGEXP '(?s)a.', 'A' REGEXP '(?-i)a', 'Ab' REGEXP '(?-i:A)B';
SELECT HEX(REGEXP_REPLACE('a\nb\n', '$', '#')), HEX(REGEXP_REPLACE('a\r\n', '$', '#')), HEX(REGEXP_REPLACE(' a \n', '^ +| +$', '')), HEX(REGEXP_REPLACE('a,b\n', '(\\w)(,|$)', '<$2$1>'));
SELECT HEX(REGEXP_REPLACE('a\nb\n', '^', '#', 1, 0, 'm')), HEX(REGEXP_REPLACE('a\r\nb\n', '$', '#', 1, 0, 'm')), 'a\n' REGEXP '(?m)^$', REGEXP_INSTR('ab\n', 'b$', 1, 1, 1);
-- From match to match
SELECT REGEXP_REPLACE('abc', 'b*', 'X'), REGEXP_REPLACE('éé', 'x*', '-'), REGEXP_REPLACE('', 'x*', '-'), REGEXP_REPLACE('aaa', 'a', 'b', 1, 2), REGEXP_REPLACE('abc', '(?<n>b)', '$1$1');
SELECT REGEXP_INSTR('ab', '^b', 2), REGEXP_SUBSTR('ab', '^b', 2), REGEXP_REPLACE('ab', '^b', 'x', 2), REGEXP_SUBSTR('a b', '\\w', 1, 3);
SELECT LENGTH(REGEXP_REPLACE(REPEAT('ab é ', 8000), '[a-z]+', 'x'));
-- Errors
SELECT 'a' REGEXP '[a';
SELECT 'a' REGEXP 'a**';
SELECT 'a' REGEXP 'a)';
-- file: refused
SELECT 'aa' REGEXP '^a*+a$';
SELECT 'aa' REGEXP '(?>a)';
SELECT 'a' REGEXP '(?x) a';
SELECT 'a' REGEXP '[[:<:]]a';
SELECT 'a\n' REGEXP 'a$\\n';
SELECT REGEXP_REPLACE('abc', '(?<n>b)', '${n}');
