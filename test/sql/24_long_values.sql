-- Many long values are stored as COPY would store them.
CREATE TABLE copied (id int PRIMARY KEY, gone int, plain bytea, packed text, kept text, middling text);
ALTER TABLE copied DROP gone, ALTER kept SET STORAGE EXTERNAL, ALTER middling SET STORAGE MAIN;
CREATE INDEX ON copied (md5(plain));
CREATE TABLE loaded (LIKE copied INCLUDING ALL);

-- Of each length, some compress and some do not.  Every tenth row is short.
SELECT put_query($$
    SELECT i, substr(noise, 1 + i, CASE WHEN i % 10 > 0 THEN pick(i, 1, 60000) ELSE 9 END),
           CASE WHEN i % 10 > 1 THEN repeat(encode(substr(noise, i, 200), 'hex') || repeat('x', 90), i)
                                     || repeat(md5(i::text), pick(i, 2, 30000)) END,
           CASE WHEN i % 10 > 5 THEN repeat('k', 8100 + i) END,
           CASE WHEN i % 10 > 7 THEN encode(substr(noise, i, pick(i, 3, 5000)), 'hex') END
    FROM generate_series(1, 160) i,
         (SELECT string_agg(sha512(int4send(n)), '') FROM generate_series(1, 1000) n) AS s (noise)$$);
SELECT full_path('in.csv') AS path \gset
COPY copied FROM :'path' (FORMAT csv);

CREATE FUNCTION chunks_of(t regclass) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT chunk_seq || md5(chunk_data) FROM %s',
                                (SELECT reltoastrelid::regclass FROM pg_class WHERE oid = t));
END $$;

CREATE VIEW compared AS
SELECT rows_differing('loaded', 'copied') AS rows,
       rows_differing('(SELECT chunks_of(''loaded''))', '(SELECT chunks_of(''copied''))') AS chunks,
       (SELECT count(*) FROM verify_heapam('loaded', check_toast => true)) AS faults,
       checked('loaded') AS indexes, checked(reltoastrelid) AS toast_indexes,
       pg_table_size('loaded') < 1.05 * pg_table_size('copied') AS as_small
FROM pg_class WHERE relname = 'loaded';

SELECT counts(haul.load('loaded', 'haul/in.csv'));
TABLE compared;

-- With helpers, and a trigger that reads each value.
CREATE TABLE seen (id int, digest text);
CREATE FUNCTION note_digest() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN INSERT INTO seen VALUES (NEW.id, md5(NEW.plain)); RETURN NULL; END';
CREATE TRIGGER noted AFTER INSERT ON loaded FOR EACH ROW EXECUTE FUNCTION note_digest();
CALL use_helpers();
SELECT counts(haul.load('loaded', 'haul/in.csv', mode => 'replace', index_mode => 'update'));
TABLE compared;
SELECT rows_differing('seen', '(SELECT id, md5(plain) FROM copied)');

-- Room that a DELETE has left is used again.
DELETE FROM loaded WHERE id < 150;
VACUUM loaded;
SELECT counts(haul.load('loaded', 'haul/in.csv', max_rejects => -1));
TABLE compared;

-- Values of a few kB are moved only if the table's toast_tuple_target says so.
SELECT put_query($$
    SELECT i, substr(noise, i, 1900 + pick(i, 1, 5000)), encode(substr(noise, i, 100), 'hex') || repeat('x', pick(i, 2, 3000)),
           repeat('k', pick(i, 3, 300)), NULL
    FROM generate_series(1, 1000) i,
         (SELECT string_agg(sha512(int4send(n)), '') FROM generate_series(1, 200) n) AS s (noise)$$);
CREATE FUNCTION with_target(target int) RETURNS compared LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE copied SET (toast_tuple_target = %1$s); ALTER TABLE loaded SET (toast_tuple_target = %1$s);
                    TRUNCATE copied, loaded; COPY copied FROM %2$L (FORMAT csv)', target, full_path('in.csv'));
    PERFORM haul.load('loaded', 'haul/in.csv');
    RETURN (SELECT compared FROM compared);
END $$;
SELECT target, c.* FROM unnest('{128, 2032, 4080}'::int[]) target, with_target(target) c;

DROP FUNCTION with_target;
DROP VIEW compared;
DROP TABLE copied, loaded, seen;
DROP FUNCTION chunks_of, note_digest;
