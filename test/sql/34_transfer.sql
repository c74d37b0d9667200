-- Transfers within one database.  Those from another server are in test/t.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA transfers;
SET search_path = transfers, public;
SET DateStyle = ISO;
CALL use_helpers();
CALL shell('mkdir moving moving/lobs');
CREATE TABLE t AS TABLE assorted;
CREATE TABLE plain AS TABLE t;
ALTER TABLE plain DROP place;

-- Every type arrives, by each way.
CREATE FUNCTION arrives(source text, arguments text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE target (LIKE %s)', source);
    EXECUTE format('SELECT rows_loaded FROM haul.transfer(''target'', %L, workers => 3%s)', source, arguments) INTO result;
    result := format('%s loaded, %s differ', result, rows_differing(source, 'target'));
    DROP TABLE target;
    RETURN result;
END $$;
SELECT source, arguments, arrives(source, arguments)
FROM unnest('{t,plain}'::text[]) source,
     unnest(ARRAY['', ', max_rejects => 5', $$, output_file => full_path('moving/rows.bin')$$]) arguments;
SELECT listing('moving');

-- Types are converted as by INSERT, and else by way of their text.
CREATE TABLE converted (i int, n numeric(5,1), t text, d date, u uuid, m feeling, a bigint[], b text, z timestamptz);
SELECT count(*) FROM unnest(ARRAY[0, 1]) max_rejects,
    haul.transfer('converted', $$SELECT 1.5, 2.25::float8, 'a'::char(3), timestamp '2027-01-04 10:00', md5('a'), 'sad'::text,
                                        ARRAY[1, 2], true, date '2027-01-04'$$, max_rejects => max_rejects);
INSERT INTO converted SELECT 1.5, 2.25::float8, 'a'::char(3), timestamp '2027-01-04 10:00', md5('a')::uuid, 'sad',
                             ARRAY[1, 2], true, date '2027-01-04';
SELECT *, count(*) FROM converted GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9;
SELECT rows_loaded FROM haul.transfer('converted', 'SELECT 20270105 AS "D"', 'replace');
SELECT rows_loaded FROM haul.transfer('converted', $$SELECT '06/01/2027' AS d$$, options => '{"date_format": "DD/MM/YYYY"}');
SELECT d FROM converted;

-- The modes of a load, with its rejects
CREATE TABLE account (id int PRIMARY KEY, balance int CHECK (balance >= 0));
CREATE INDEX ON account (balance);
SELECT counts(r), indexes_pending FROM haul.transfer('account', 'SELECT id, id % 10 FROM t', index_mode => 'info-output') r;
SELECT count(*) FROM haul.build_indexes('account');
SELECT rows_updated, rows_inserted
FROM haul.transfer('account', 'SELECT id * 2 AS id, 5 AS amount FROM t', 'upsert', filter => 'source.id > 10',
                   map => '{"balance": "coalesce(target.balance, 0) + source.amount"}');
SELECT rows_deleted FROM haul.transfer('account', 'SELECT id FROM account WHERE id > 5', 'delete');
SELECT counts(r) FROM haul.transfer('account', 'SELECT id, balance - 3 FROM account', 'replace', max_rejects => 2, workers => 1,
                                    reject_file => full_path('moving/rejects')) r;
TABLE last_rejects;
SELECT convert_from(bytes_of('moving/rejects'), 'UTF8');
SELECT rows_of('account'), checked('account');
ALTER TABLE account DROP CONSTRAINT account_balance_check;
SELECT rows_loaded FROM haul.reload_rejects((SELECT max(run_id) FROM haul.rejects));
SELECT failure($$SELECT haul.transfer('account', 'SELECT 1, 2')$$);
SELECT kind, status FROM haul.runs ORDER BY run_id DESC LIMIT 1;

-- A table's name is never taken for a key word.
CREATE TABLE "user" AS SELECT 'a row' AS name;
CREATE TABLE people (name text);
SELECT rows_loaded, rows_of('people') FROM haul.transfer('people', 'user');

-- Another wrapper's table
CREATE FOREIGN TABLE outside (id int, balance int) SERVER haul_files OPTIONS (program 'echo 70,7');
SELECT counts(r) FROM haul.transfer('account', 'outside', workers => 2) r;

-- A kept file outlives a failed load, and restores the rows.
CREATE TABLE strict (LIKE t, CHECK (id < 2000));
CREATE FUNCTION keep(keep_output boolean, if_exists text DEFAULT 'error') RETURNS bigint LANGUAGE sql
RETURN (SELECT rows_loaded FROM haul.transfer('strict', 't', output_file => full_path('moving/t.bin'), keep_output => keep_output,
                                              if_exists => if_exists, options => jsonb_build_object('lob_dir', full_path('moving/lobs'))));
SELECT left(failure('SELECT keep(false)'), 5), listing('moving'), listing('moving/lobs');
SELECT left(failure('SELECT keep(true)'), 5), listing('moving'),
       (SELECT count(*) FROM pg_ls_dir('haul/moving/lobs')) = (SELECT count(bytes) FROM t);
ALTER TABLE strict DROP CONSTRAINT strict_id_check;
SELECT rows_loaded, rows_differing('t', 'strict') FROM haul.load('strict', 'haul/moving/t.bin');
SELECT failure('SELECT keep(true)');
SELECT keep(false, 'overwrite'), listing('moving'), listing('moving/lobs');

-- A file that is not kept goes, but the one that made way for it still loads.
SELECT keep(true);
CALL shell('touch -d 2027-01-04T02:00Z moving/t.bin* moving/lobs/*');
SELECT keep(false, 'rename_old'), listing('moving'), listing('moving/lobs');
SELECT rows_loaded, rows_differing('t', 'strict') FROM haul.load('strict', 'haul/moving/t.bin.20270104T020000Z', 'replace');

SELECT failure(format('SELECT haul.transfer(''account'', %s)', arguments))
FROM unnest(ARRAY['NULL', $$'SELECT 1, 2, 3'$$, $$'SELECT 1 AS balance, 2'$$, $$'account', keep_output => true$$,
                  $$'account', options => '{"delimiter": ";"}'$$, $$'account', options => '{"encoding": "SJIS"}'$$,
                  $$'account', output_file => '/dev/null'$$, $$'account', server => 'haul_files'$$,
                  $$'account', output_file => full_path('x'), options => '{"manifest": false}'$$]) arguments;

-- It takes no right to files, and no more rows than a query would.
CREATE ROLE regress_haul_mover;
GRANT USAGE ON SCHEMA transfers TO regress_haul_mover;
GRANT INSERT ON account TO regress_haul_mover;
SET ROLE regress_haul_mover;
SELECT rows_loaded FROM haul.transfer('account', 'SELECT 80, 8');
SELECT failure($$SELECT haul.transfer('account', 'SELECT id + 100, 0 FROM t')$$);
SELECT failure($$SELECT haul.transfer('strict', 'SELECT 1 AS id')$$);
SELECT failure($$SELECT haul.transfer('account', 'SELECT 90, 9', output_file => full_path('x'))$$);
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA transfers CASCADE;
DROP ROLE regress_haul_mover;
