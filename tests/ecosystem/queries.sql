SELECT floor(x) AS bin, count(*), avg(y) FROM t WHERE y > 0.5 GROUP BY bin;
SELECT sum(CASE WHEN x > 1 OR y < 3 THEN x * y END) FROM t;
