-- Exception tables, dry runs, and reloading rejects.
CREATE SCHEMA exceptions;
SET search_path = exceptions, public;
SET datestyle = ISO;
\pset format unaligned
\pset tuples_only on

CREATE DOMAIN positive AS numeric(5,1) CHECK (VALUE > 0);
CREATE TABLE t (id int PRIMARY KEY, gone int, paid date, amount positive, note varchar(3) NOT NULL);
ALTER TABLE t DROP gone;
CREATE FUNCTION last_run() RETURNS bigint LANGUAGE sql RETURN (SELECT max(run_id) FROM haul.rejects);
CREATE FUNCTION try(statement text) RETURNS text LANGUAGE sql
RETURN regexp_replace(replace(outcome(statement), full_path(''), ''), '(run |bad-)\d+', '\1N', 'g');

SELECT put(E'id,paid,amount,note\n1,2027-01-04,1,a\n2,2027-02-30,2,b\n3,2027-01-04,-3,c\n1,,4,d\n5,,5,\n6,2027-01-06\n7,,7,"x"y\n', 'a.csv');
SELECT put(E'note;id\nlong;8\nok;9', 'b.csv');

-- A dry run reports every reject, and stores and uses up nothing.
SET client_min_messages = error;
SELECT counts(r) FROM haul.load('t', 'haul/[ab].csv', dry_run => true, load_id => 'first', exception_table => 'Tried') r;
SELECT pg_relation_size('t'), count(*) FROM tried;
SELECT file, line, kind, sqlstate FROM haul.rejects WHERE run_id = (SELECT last_run()) ORDER BY reject_number;
SELECT try('SELECT haul.reload_rejects(last_run())');

SELECT counts(r) FROM haul.load('t', 'haul/[ab].csv', max_rejects => -1, load_id => 'first', exception_table => 'exceptions."T errors"') r;
SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
FROM pg_attribute WHERE attrelid = '"T errors"'::regclass AND attnum > 0;
SELECT id, paid, amount, note, haul_error, haul_sqlstate, haul_constraint, haul_file, haul_line, haul_load_id, haul_run_id = (SELECT last_run())
FROM "T errors";
ALTER TABLE tried DROP haul_run_id;
SELECT count(*) FROM (TABLE tried EXCEPT SELECT id, paid, amount, note, haul_error, haul_sqlstate, haul_constraint,
                                                haul_file, haul_line, haul_load_id FROM "T errors") d;
SELECT try($$SELECT haul.load('t', 'haul/a.csv', exception_table => 'tried')$$);

-- Corrected in the view, each goes by its own file's header.  The rest are rejected again.
SELECT last_run() AS first \gset
UPDATE haul.rejects SET record = '2,2027-02-28,2,b' WHERE run_id = :first AND line = 3;
UPDATE haul.rejects SET record = E'lng;8\n' WHERE run_id = :first AND file = 'haul/b.csv';
DELETE FROM haul.rejects WHERE run_id = :first AND line > 4;
SELECT counts(r) FROM haul.reload_rejects(:first, dry_run => true) r;
SELECT try(format('SELECT haul.reload_rejects(%s, max_rejects => 0)', :first));
SELECT counts(r) FROM haul.reload_rejects(:first) r;
SELECT try(format('SELECT haul.reload_rejects(%s)', :first));
SELECT DISTINCT reloaded_by = last_run() FROM haul.rejects WHERE run_id = :first;
SELECT file, line, sqlstate FROM haul.rejects WHERE run_id = last_run();
ALTER DOMAIN positive DROP CONSTRAINT positive_check;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT * FROM t ORDER BY id;

-- A replace does not empty the table again, and skipped lines are not skipped again.
CREATE TABLE u (id int PRIMARY KEY, v text CONSTRAINT short CHECK (length(v) < 3));
CREATE FUNCTION loud(text) RETURNS text LANGUAGE sql RETURN upper($1);
SELECT counts(r) FROM haul.load('u', put(E'title\nanything\n1,-,abc\n2,-,a\n3,-,xyz\n'), mode => 'replace', max_rejects => 2,
                                columns => '{id,NULL,raw}', map => '{"v": "loud(raw)"}', exception_table => 'u_errors',
                                options => '{"skip": 1, "header": true}') r;
SELECT id, v FROM u_errors;
ALTER TABLE u DROP CONSTRAINT short;
SELECT last_run() AS run \gset
RESET search_path;
SELECT counts(r) FROM haul.reload_rejects(:run) r;
SET search_path = exceptions, public;
SELECT * FROM u ORDER BY id;

-- Corrected in the reject file, which is certainly the run's if its path says so.
SELECT counts(r) FROM haul.load('u', put(E'v,id\nd,four\ne,5\n'), max_rejects => 1, reject_file => full_path('bad-{run_id}')) r;
CALL shell('sed s/four/4/ bad-* >fixed && cat fixed >$(echo bad-*)');
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT counts(r) FROM haul.load('u', put(E'six,f\n'), max_rejects => 1, reject_file => full_path('bad')) r;
SELECT put(E'6,f\n', 'bad') AS bad, last_run() AS run \gset
SELECT try('SELECT haul.reload_rejects(last_run())');
SELECT counts(r) FROM haul.reload_rejects(last_run(), source => 'haul.rejects', dry_run => true) r;
SELECT counts(r) FROM haul.reload_rejects(:run, source => :'bad') r;
SELECT string_agg(u::text, ' ' ORDER BY id) FROM u;

-- However often they are rejected, records keep their file and line.
SELECT counts(r) FROM haul.load('u', put(E'id,v\n20,a\nx,"b\nb"\n21,c\ny,d\r\n22,e\nz,f'), max_rejects => 9) r;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
UPDATE haul.rejects SET record = E'23,g\nw,h\nv,i' WHERE run_id = last_run() AND line = 6;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT file, line, chr(get_byte(record, 0)) FROM haul.rejects WHERE run_id = last_run() ORDER BY reject_number;
SELECT counts(r) FROM haul.load('u', put_query($$VALUES (24, 'a'), (20, 'b'), (25, 'c'), (21, 'd')$$, 'again.bin', 'FORMAT binary'),
                                max_rejects => 9, options => '{"format": "binary"}') r;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT file, line FROM haul.rejects WHERE run_id = last_run() ORDER BY reject_number;
DELETE FROM u WHERE id >= 20;

-- A delimiter too many is still one; other formats and encodings; keyed modes.
SELECT counts(r) FROM haul.load('u', put(E'7,g\n8,h,\n'), max_rejects => 1) r;
SELECT rows_loaded, rows_rejected FROM haul.reload_rejects(last_run());
SELECT counts(r) FROM haul.load('u', put_query($$VALUES (1, 'binary'), (10, 'j')$$, 'in.bin', 'FORMAT binary'), max_rejects => 1,
                                exception_table => 'u_errors', options => '{"format": "binary"}') r;
DELETE FROM u WHERE id = 1;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT counts(r) FROM haul.load('u', put_bytes('in', hex('fffe 3100 3100 2c00 e900 0a00 3100 3100 2c00 fc00')), max_rejects => 2,
                                mode => 'update', map => '{"v": "target.v || source.v"}', options => '{"encoding": "UTF-16"}') r;
INSERT INTO u VALUES (11, 'k');
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT string_agg(u::text, ' ' ORDER BY id) FROM u WHERE id IN (1, 11);
SELECT id, v FROM u_errors WHERE haul_file = 'haul/in.bin';

-- Dry runs of the other modes and writers leave the table as it was.
CREATE TABLE was AS TABLE u;
CREATE VIEW u_view AS TABLE u WITH CHECK OPTION;
SELECT counts(r), rows_inserted, rows_updated, rows_deleted
FROM (VALUES ('u', 'append'), ('u', 'replace'), ('u', 'upsert'), ('u', 'update'), ('u', 'delete'), ('u_view', 'append')) v (t, mode),
     haul.load(t::regclass, put(E'1,x\n20,y\n20,z\nbad,z\n'), mode => mode, dry_run => true) r;
SELECT rows_differing('u', 'was'), checked('u');
CREATE TABLE counted (id serial PRIMARY KEY, v int);
RESET client_min_messages;
\set VERBOSITY terse
SELECT counts(r) FROM haul.load('counted', put(E'v\n1\n2\nx\n'), dry_run => true, min_rows => 3) r;
SELECT nextval('counted_id_seq');

-- A record that was cut short does not become a key when it is reloaded, nor the reverse.
CREATE TABLE doomed (batch int, id int PRIMARY KEY);
INSERT INTO doomed SELECT 5, generate_series(1, 6);
SELECT counts(r) FROM haul.load('doomed', put(E'5,1\n5\n'), mode => 'delete', max_rejects => 1) r;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
UPDATE haul.rejects SET record = '5,2' WHERE run_id = (SELECT last_run());
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT counts(r) FROM haul.load('doomed', put(E'3\n4,5\n'), mode => 'delete', max_rejects => 1) r;
SELECT counts(r) FROM haul.reload_rejects(last_run()) r;
SELECT array_agg(id ORDER BY id) FROM doomed;

-- A run's arguments go with the last of its rejects.
SELECT run_id AS run FROM haul.load('doomed', put(E'1,x\n1,y\n'), max_rejects => 2) \gset
DELETE FROM haul.rejects WHERE run_id = :run AND line = 1;
SELECT count(*) FROM haul.reject_run WHERE run_id = :run;
SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
DELETE FROM haul.rejects WHERE run_id = :run;
DROP PUBLICATION everything;
SELECT count(*) FROM haul.reject_run WHERE run_id = :run;

SET client_min_messages = warning;
DROP SCHEMA exceptions CASCADE;
