-- The benchmark's tables, and for each file a view that makes its rows.
-- Values depend only on the row number, so every run loads the same files.

CREATE FUNCTION pick(i bigint, salt int, choices int) RETURNS int
LANGUAGE sql IMMUTABLE RETURN (hashint8extended(i, salt) & 2147483647) % choices;

CREATE FUNCTION fraction(i bigint, salt int) RETURNS float8
LANGUAGE sql IMMUTABLE RETURN hashint8extended(i, salt) / 9223372036854775807::float8;

CREATE FUNCTION prose(words text[]) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(words[1 + pick(i, 0, cardinality(words))], ' ')
        FROM generate_series(1, 6000) i);

-- Text of two lengths, cut from two made-up vocabularies.
CREATE TABLE phrases AS
SELECT i AS id,
       substr(plain, 1 + pick(i, 1, 20000), 10 + pick(i, 2, 34)) AS short,
       substr(mixed, 1 + pick(i, 3, 20000), 200 + pick(i, 4, 800)) AS long
FROM generate_series(0, 1999) i,
     (SELECT prose('{furiously,carefully,quickly,slyly,final,ironic,pending,regular,
                     express,bold,deposits,requests,accounts,packages,foxes,ideas,
                     sleep,wake,haggle,nag,above,among,the,"even,",special.}'),
             prose(ARRAY['the', 'shipment', 'arrived,', 'größer', 'naïve', 'façade',
                         '東京都', '配送センター', 'доставка', 'завтра', '"fragile"',
                         'invoice', 'número', 'über', 'warehouse.', E'done.\n',
                         'πακέτο', 'was', 'delayed', 'by', 'customs', '📦'])
      OFFSET 0) AS corpus (plain, mixed);

-- Row numbers, with a phrase for each.  The settings say which.
CREATE VIEW numbers AS
SELECT i, short, long
FROM (SELECT generate_series(current_setting('bench.first')::int,
                             current_setting('bench.last')::int)) AS n (i)
     LEFT JOIN phrases ON id = pick(i, 99, 2000);
CREATE INDEX ON phrases (id);
ANALYZE phrases;

-- A hash join keeps the rows in order.
ALTER DATABASE postgres SET enable_mergejoin = off;

-- The columns and value ranges of TPC-H's lineitem.
CREATE TABLE lineitem (
    l_orderkey bigint NOT NULL, l_partkey int NOT NULL, l_suppkey int NOT NULL,
    l_linenumber int NOT NULL, l_quantity numeric(15,2) NOT NULL,
    l_extendedprice numeric(15,2) NOT NULL, l_discount numeric(15,2) NOT NULL,
    l_tax numeric(15,2) NOT NULL, l_returnflag char(1) NOT NULL,
    l_linestatus char(1) NOT NULL, l_shipdate date NOT NULL, l_commitdate date NOT NULL,
    l_receiptdate date NOT NULL, l_shipinstruct char(25) NOT NULL,
    l_shipmode char(10) NOT NULL, l_comment varchar(44) NOT NULL);

CREATE VIEW lineitem_rows (a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) AS
SELECT i / 4 + 1, 1 + pick(i, 1, 200000), 1 + pick(i, 2, 10000), i % 4 + 1,
       1 + pick(i, 3, 50), (90000 + pick(i, 4, 10400000)) * 0.01,
       pick(i, 5, 11) * 0.01, pick(i, 6, 9) * 0.01,
       substr('ANNR', 1 + pick(i, 7, 4), 1), substr('FO', 1 + pick(i, 8, 2), 1),
       date '1992-01-02' + pick(i, 9, 2500), date '1992-01-31' + pick(i, 10, 2460),
       date '1992-01-04' + pick(i, 11, 2550),
       ('{DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN}'::text[])[1 + pick(i, 12, 4)],
       ('{REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB}'::text[])[1 + pick(i, 13, 7)],
       short
FROM numbers;

-- Rows come in no order of l_shipdate, so each goes to another partition.
CREATE TABLE lineitem_7 (LIKE lineitem) PARTITION BY RANGE (l_shipdate);
CREATE TABLE lineitem_500 (LIKE lineitem) PARTITION BY RANGE (l_shipdate);

SELECT format('CREATE TABLE lineitem_%s_%s PARTITION OF lineitem_%1$s
               FOR VALUES FROM (%3$L) TO (%4$L)', parts, n,
              date '1992-01-02' + n * days, date '1992-01-02' + (n + 1) * days)
FROM (VALUES (7, 365), (500, 5)) AS shape (parts, days), generate_series(0, parts - 1) n
\gexec

CREATE TABLE narrow (id int, parent int);
CREATE VIEW narrow_rows AS SELECT i, pick(i, 1, 1000000) FROM numbers;

CREATE TABLE notes (id int, body text);
CREATE VIEW notes_rows AS SELECT i, long FROM numbers;

CREATE TABLE readings (taken timestamptz, stored timestamp, x float8, y float8,
                       z float8, level real);
CREATE VIEW readings_rows (a, b, c, d, e, f) AS
SELECT timestamptz '2026-01-01 00:00+00' + i * interval '1.234567 s',
       timestamp '2026-01-01' + pick(i, 1, 30000000) * interval '1 s',
       fraction(i, 2), 180 * fraction(i, 3), round(1e6 * fraction(i, 4)) / 1000,
       (100 * fraction(i, 5))::real
FROM numbers;

CREATE TABLE events (id bigint, payload jsonb);
CREATE VIEW events_rows AS
SELECT i, json_build_object(
           'type', ('{click,view,purchase,signup}'::text[])[1 + pick(i, 1, 4)],
           'user', json_build_object('id', pick(i, 2, 1000000), 'name', 'user' || pick(i, 3, 9999),
                                     'premium', pick(i, 4, 5) = 0),
           'amount', pick(i, 5, 100000) * 0.01, 'comment', short, 'referrer', NULL,
           'items', ARRAY[pick(i, 6, 100), pick(i, 7, 10000), pick(i, 8, 10)])
FROM numbers;

-- The file has no id.
CREATE TABLE tickets (id bigserial, customer int, opened date, subject text);
CREATE VIEW tickets_rows (a, b, c) AS
SELECT pick(i, 1, 1000000), date '2020-01-01' + pick(i, 2, 2000), short FROM numbers;

CREATE TABLE vectors (id int, tags text[], embedding real[]);
CREATE VIEW vectors_rows (a, b, c) AS
SELECT i, string_to_array(trim(short), ' '),
       ARRAY(SELECT fraction(i, k)::real FROM generate_series(1, 16) k)
FROM numbers;

-- Each of these has a primary key and two more B-trees.

CREATE TABLE lineitem_keyed (LIKE lineitem, PRIMARY KEY (l_orderkey, l_linenumber));
CREATE INDEX ON lineitem_keyed (l_partkey);
CREATE INDEX ON lineitem_keyed (l_shipdate);

CREATE VIEW lineitem_changes (i, changed) AS
SELECT (a - 1) * 4 + d - 1, ROW(a, b, c, d, e + 1, f, g, h, i, 'X', k, l, m, n, o, p)::lineitem
FROM lineitem_rows;

CREATE VIEW shuffled_rows AS
SELECT * FROM lineitem_rows ORDER BY hashint8extended(a * 4::bigint + d, 0);

CREATE TABLE accounts (id uuid PRIMARY KEY, email text, owner uuid, opened timestamptz,
                       remark text);
CREATE INDEX ON accounts (email);
CREATE INDEX ON accounts (owner);
CREATE VIEW accounts_rows (a, b, c, d, e) AS
SELECT md5(i::text)::uuid, 'user.' || left(md5((-i)::text), 4 + pick(i, 1, 12)) || '@example.org',
       md5(pick(i, 2, 500000)::text)::uuid,
       timestamptz '2020-01-01 00:00+00' + pick(i, 3, 200000000) * interval '1 s', short
FROM numbers;

CREATE TABLE accounts_collated (LIKE accounts, PRIMARY KEY (id));
CREATE COLLATION english (locale = 'en_US.utf8');
ALTER TABLE accounts_collated ALTER email TYPE text COLLATE english;
CREATE INDEX ON accounts_collated (email);
CREATE INDEX ON accounts_collated (owner);

-- Statements that create a table's indexes, with or without its primary key.
CREATE FUNCTION index_definitions(t regclass, with_key bool) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(coalesce('ALTER TABLE ' || t || ' ADD ' || pg_get_constraintdef(c.oid),
                                   pg_get_indexdef(indexrelid)), '; ')
        FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid
        WHERE indrelid = t AND (with_key OR NOT indisprimary));

CREATE PROCEDURE drop_indexes(t regclass, with_key bool) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT string_agg(CASE WHEN indisprimary THEN 'ALTER TABLE ' || t || ' DROP CONSTRAINT '
                                    ELSE 'DROP INDEX ' END || indexrelid::regclass, '; ')
             FROM pg_index WHERE indrelid = t AND (with_key OR NOT indisprimary));
END $$;

CREATE UNLOGGED TABLE lineitem_landing (LIKE lineitem);

CREATE TABLE days (day date PRIMARY KEY);
INSERT INTO days SELECT date '2020-01-01' + i FROM generate_series(0, 1999) i;
CREATE TABLE tickets_checked (id bigserial, customer int, opened date REFERENCES days, subject text);

-- In the rest, most of the work is the server's own.

CREATE TABLE documents (id int, body text);
CREATE VIEW documents_rows AS
SELECT i, (SELECT string_agg(p.long, ' ') FROM generate_series(1, 7) k
           JOIN phrases p ON p.id = pick(i, k, 2000))
FROM numbers;

CREATE TABLE lineitem_edited (LIKE lineitem);
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER keep BEFORE INSERT ON lineitem_edited FOR EACH ROW EXECUTE FUNCTION keep();

-- Queries to extract.
CREATE TABLE part AS SELECT i AS l_partkey, md5(i::text) AS p_name FROM generate_series(1, 200000) i;
ANALYZE part;
CREATE VIEW joined AS SELECT * FROM lineitem JOIN part USING (l_partkey);
CREATE VIEW sorted AS SELECT * FROM lineitem ORDER BY l_partkey;
