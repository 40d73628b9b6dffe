CREATE TABLE keys (
	i bigint, t text, u uuid, d numeric(8, 2), day date, at timestamptz, b bytea, flag boolean, n int,
	PRIMARY KEY (t, i, u, d, day, at, b, flag)
);
INSERT INTO keys
SELECT g * 3000000000, 'ké ' || g, md5(g::text)::uuid, g * -1.25, date '2020-01-01' + g,
	timestamptz '2020-01-01 00:00:00.000001Z' + g * interval '1 hour', int4send(g), g % 2 = 0, g
FROM generate_series(1, 6) g;

CREATE TABLE shaped (id text PRIMARY KEY, n int, secret text);
INSERT INTO shaped SELECT 'id' || g, g, 'secret' FROM generate_series(0, 5) g;

CREATE TABLE keyless (id int, n int);
ALTER TABLE keyless REPLICA IDENTITY FULL;
INSERT INTO keyless VALUES (1, 1), (1, 1), (2, 2);

CREATE TABLE big (id int PRIMARY KEY, n int);
INSERT INTO big SELECT g, g FROM generate_series(1, 200) g;
