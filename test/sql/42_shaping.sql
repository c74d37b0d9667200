-- map, filter, _record and identity.
CREATE SCHEMA shaping;
SET search_path = shaping, public;
SET datestyle = ISO;
\pset format unaligned
\pset tuples_only on

-- What a load of the bytes into the emptied table comes to, and its rows.
CREATE FUNCTION run(content bytea, arguments text, t text DEFAULT 't') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'DELETE FROM ' || t;
    RETURN outcome(format('SELECT counts(r) FROM haul.load(%L, %L, %s) r', t, put_bytes('in', content), arguments))
           || coalesce(E'\n' || outcome(format('SELECT string_agg(t::text, '' '' ORDER BY t) FROM %s t', t)), '');
END $$;

CREATE TABLE t (id int, name varchar(5), total numeric(8,2), day date);

-- A mapped column has a field only if an expression reads it.
SELECT run(E'1,a\n2,b\n', $$map => '{"total": 1.5, "day": "''2027-01-04''", "name": "upper(name)"}'$$);
SELECT run(E'id,day,total\n1,x,2\n', $$map => '{"day": null}'$$);

-- Other fields get the type that their use calls for.
SELECT run(E'Id,Price,Qty,First Name,ymd\n1,2.50,4,ann,20270104\n2,9,10,bo,20270105\n3,10,,cy,\n',
           $$map => '{"total": "price * qty", "name": "initcap(first_name)", "day": "to_date(ymd, ''YYYYMMDD'')"}',
             filter => 'price < 9.5 OR qty IS NULL'$$);
SELECT run(E'1,9,10\n2,10,9\n', $$columns => '{id,low,high}', filter => 'low < high'$$);
SELECT run(E'1,9,10\n2,10,9\n', $$columns => '{id,low,high}', filter => 'low::int < high::int'$$);
SELECT run(E'1,n/a\n2,3.5\n', $$columns => '{id,total}', map => '{"total": "nullif(total, ''n/a'')"}'$$);
SELECT run(E'1,n/a\n2,3.5\n', $$columns => '{id,x}', map => '{"total": "CASE WHEN x <> ''n/a'' THEN x::numeric END"}'$$);
SELECT run(E'id;amount\n1;2,5\n', $$map => '{"total": "amount * 2"}', options => '{"decimal": ","}'$$);

-- No value is changed by being read as another type first, nor by DateStyle.
SELECT run(E'id,x\n1,007\n', arguments) FROM unnest(ARRAY[
    $$filter => 'x > 5', map => '{"name": "x"}'$$, $$filter => 'x > 5', map => '{"name": "x || ''!''"}'$$,
    $$filter => 'x::int > 5', map => '{"name": "x"}'$$, $$filter => 'x > 5', map => '{"id": "x"}', columns => '{NULL,x}', options => '{"header": true}'$$]) arguments;
SELECT run(E'id,x\n1,03/04/2026\n', arguments) FROM unnest(ARRAY[
    $$map => '{"day": "x"}'$$, $$map => '{"day": "x"}', options => '{"date_format": "DMY"}'$$, $$map => '{"day": "trim(x)"}'$$]) arguments;

-- A record that is filtered out need not be readable; NULL filters out.
SELECT run(E'1,a,1,2027-01-04\n2,b,oops,never\n,c,1,\n', $$filter => 'id <> 2'$$);

-- An expression that fails rejects its record.
SELECT run(E'1,abc\n0,abc\n2,abcd\n', $$columns => '{id,name}', map => '{"total": "1 / id", "name": "name || ''xy''"}', max_rejects => 2$$);
TABLE last_rejects;

-- Mistakes.
SELECT run(E'id,x\n1,2\n', arguments) FROM unnest(ARRAY[
    $$map => '{"totl": "x"}'$$, $$map => '{"total": "x + y"}'$$, $$map => '["x"]'$$, $$map => '{"total": {}}'$$,
    $$map => '{"total": "x; DROP TABLE t"}'$$, $$map => '{"total": "x FROM t"}'$$, $$map => '{"total": "(SELECT x)"}'$$,
    $$map => '{"total": "sum(x)"}'$$, $$map => '{"total": "other.x"}'$$, $$map => '{"day": "id"}'$$,
    $$map => '{"total": "x + $1"}'$$, $$filter => 'id'$$, $$filter => ''$$, $$identity => 'keep'$$]) arguments;

-- A function of the user's can take the record apart itself.
CREATE FUNCTION part(record bytea, n int) RETURNS text LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN split_part(convert_from(record, 'UTF8'), '/', n); END $$;
SELECT run(E'1/a\r\n# a, comment\r\n2/b\r\n',
           $$map => '{"id": "part(_record, 1)", "name": "part(_record, 2)", "total": 0, "day": null}',
             filter => 'get_byte(_record, 0) <> ascii(''#'')'$$);
SELECT run(E'1,"a"\n# a, comment, too\n', $$columns => '{id,name}', map => '{"total": "length(_record)"}',
                                           filter => '_record NOT LIKE ''#%'''$$);

-- Other formats, and a layout.
SELECT run(E'01 25ab\n02100cd\n', $$columns => '{id,cents,name}', map => '{"total": "cents / 100"}', filter => 'id = 1',
                                   options => '{"format": "fixed", "fields": "2,3,2"}'$$);
SELECT put_query('VALUES (1, 250::int8), (2, 100)', 'in.bin', 'FORMAT binary');
SELECT run(pg_read_binary_file('haul/in.bin'), $$columns => '{id,cents}', map => '{"total": "cents / 100.0"}', options => '{"format": "binary"}'$$);
SELECT run(pg_read_binary_file('haul/in.bin'), $$columns => '{id,cents}', map => '{"total": "cents / 100.0"}',
           options => '{"format": "binary", "column_options": {"cents": {"type": "bigint"}}}'$$);
CREATE FOREIGN TABLE described (id int NOT NULL, cents smallint NOT NULL) SERVER haul_files
    OPTIONS (filename 'unused', format 'hirdb', framing 'sentinel', byte_order 'big');
SELECT run(hex('00000001 00fa 00000002 0064'),
           $$layout => 'described', map => '{"total": "cents / 100.0", "name": "length(_record)"}', filter => 'cents > 100'$$);

-- The table's rules apply to what the map gives, with either writer and with staging.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE ruled (id serial PRIMARY KEY, n positive NOT NULL, twice int GENERATED ALWAYS AS (2 * n) STORED CHECK (twice < 10));
CREATE VIEW ruled_view AS SELECT id, n FROM ruled WITH CHECK OPTION;
SELECT run(E'id,x\n1,2\n2,1\n3,\n4,9\n5,7\n', $$map => '{"n": "x - 1"}', filter => 'id < 5', max_rejects => 3$$ || more, t)
FROM (VALUES ('ruled', ''), ('ruled', ', staging => true'), ('ruled', $$, order_by => 'n'$$), ('ruled_view', '')) v (t, more);
SELECT run(E'id,x\n1,2\n', $$map => '{"twice": "x"}'$$, 'ruled');

-- Helpers give what INSERT ... SELECT does, byte for byte.
CREATE TABLE raw AS SELECT i AS id, pick(i, 1, 1000) * 0.01 AS price, nullif(pick(i, 2, 9), 0) AS qty,
                           repeat(md5(i::text), CASE pick(i, 3, 500) WHEN 0 THEN 200 ELSE 1 END) AS note
                    FROM generate_series(1, 20000) i;
CREATE TABLE by_insert (n serial, id int, batch text, total numeric(10,1), note text);
CREATE TABLE by_load (n serial, id int, batch text, total numeric(10,1), note text);
INSERT INTO by_insert (id, batch, total, note) SELECT id, 'b1', price * qty, note || '!' FROM raw WHERE price > 3;
CALL use_helpers();
SELECT counts(r), workers
FROM haul.load('by_load', put_query('TABLE shaping.raw', options => 'FORMAT csv, HEADER'), workers => 3,
               map => '{"batch": "''b1''", "total": "price * qty", "note": "note || ''!''"}', filter => 'price > 3') r;
SELECT contents_differing('by_insert', 'by_load');
RESET pg_haul.min_parallel_input;

-- A cast of a field's text follows the options wherever it stands, and never DateStyle.
SELECT run(E'id,x\n1,03/04/2026\n', format('map => %L, options => %L', jsonb_build_object('day', expression), options))
FROM unnest(ARRAY['CASE WHEN id > 0 THEN x::date END', $$nullif(x, 'n/a')::date$$, 'date(x)', $$(x || ' 10:00')::timestamp$$,
                  'greatest(x::date, x::date)']) expression,
     unnest(ARRAY['{}', '{"column_options": {"x": {"date_format": "DMY"}}}']) options;
SELECT run(E'id;x\n1;1.250\n', format($$map => %L, options => '{"decimal": ","}'$$, jsonb_build_object('total', expression)))
FROM unnest(ARRAY['trim(x)', $$CASE WHEN x <> 'n/a' THEN x::numeric END$$, $$nullif(x, 'n/a')::int$$,
                  $$replace(x, '.', '')::numeric / 2$$]) expression;
SELECT run(E'id,x\n1,2026-04-03 01:00\n', $$map => '{"name": "extract(hour FROM trim(x)::timestamptz AT TIME ZONE ''UTC'')"}',
           options => '{"time_zone": "Asia/Tokyo"}'$$);
CREATE TABLE latest (id int PRIMARY KEY, day date);
CREATE VIEW latest_view AS SELECT * FROM latest WHERE (SELECT true);
SELECT run(E'id,x\n1,03/04/2026\n1,n/a\n1,01/05/2026\n1,12/02/2026\n', $$mode => 'upsert', key => '{id}', options => '{"date_format": "DMY"}',
           map => '{"day": "greatest(target.day, nullif(x, ''n/a'')::date)"}'$$, t)
FROM unnest('{latest,latest_view}'::text[]) t;
SELECT outcome($$SELECT haul.read_spelled('1', NULL::text, NULL, NULL, NULL, NULL, NULL)$$);

-- With no option too, a cast takes or refuses what the plain field would, and stays with the helpers.
SELECT expression, content, run(convert_to(replace(content, '/', E'\n'), 'UTF8'), format('map => %L', jsonb_build_object('total', expression)))
FROM unnest(ARRAY['x', 'trim(x)', $$nullif(x, 'n/a')::numeric$$, 'CASE WHEN id > 0 THEN x::float8 END']) expression,
     unnest('{id;x/1;1.250, id|x/1|1.250, "id;x/1;1,25/2;1.25/3;1.250,5"}'::text[]) content;
SET pg_haul.min_parallel_input = 0;
TRUNCATE t;
SELECT workers, counts(r)
FROM haul.load('t', put_bytes('in', convert_to(E'id;x\n' || repeat(E'1;1,5\n', 200000) || E'2;1.250\n', 'UTF8')),
               map => '{"total": "trim(x)"}', workers => 2, max_rejects => 1) r;
SELECT sum(total) FROM t;
TRUNCATE t;
RESET pg_haul.min_parallel_input;
SELECT run(E'id;x\n1;1.250\n', $$filter => 'trim(x)::numeric < 2'$$);
SELECT run(E'id;x\n1;1.250\n', $$map => '{"total": "replace(x, '','', ''.'')::numeric"}'$$);

-- Each record goes by its own source, however late its expression is evaluated.
CREATE TABLE sums (id int PRIMARY KEY, total numeric);
CREATE VIEW sums_view AS SELECT id, total, total * 2 AS twice FROM sums;
SELECT count(put_bytes('mixed-' || i, convert_to(format(E'id%1$sx\n%2$s%1$s1.250\n%2$s%1$s2.5\n', delimiter, i), 'UTF8')))
FROM unnest('{|,;,|}'::text[]) WITH ORDINALITY d (delimiter, i);
SELECT replace(put_bytes('mixed-0', ''), '-0', '-[123]') AS mixed \gset
SELECT counts(r) FROM unnest('{sums,sums_view}'::text[]) t,
     haul.load(t, :'mixed', mode => 'upsert', key => '{id}', max_rejects => 1, staging => true,
               map => '{"total": "target.total + trim(x)::numeric"}') r;
TABLE sums ORDER BY id;
TRUNCATE t;
SELECT counts(r) FROM haul.load('t', :'mixed', max_rejects => 1, exception_table => 'doubted', map => '{"total": "trim(x)"}') r;
SELECT id, total, haul_error FROM doubted;
SELECT haul.read_number('1.250', NULL::numeric, mark, NULL, true) FROM unnest('{.,","}'::text[]) mark;

-- Figures are not put in order as text, unless that is asked for.
SELECT run(E'id,x,y\n1,9,10\n', format('filter => %L', filter || ' AND y IS NOT NULL'))
FROM unnest(ARRAY['greatest(x, y) IS NOT NULL', 'x BETWEEN y AND y', $$x > '10'$$, $$x BETWEEN '2026-01-01' AND '2026-12-31'$$,
                  $$x::text > '10'$$, $$x < 'm'$$, 'x BETWEEN 1 AND y']) filter;
SELECT run(E'id,x\n1,007\n', $$filter => 'x > 0', map => '{"name": "concat(x, ''-'')"}'$$);

-- Identity.
CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE);
SELECT run(E'7,a\n5,b\n', $$identity => 'store'$$, 'numbered'), nextval('numbered_id_seq');
SELECT run(E'7,a\n5,b\n', $$identity => 'keep'$$, 'numbered'), nextval('numbered_id_seq');
SELECT run(E'2,a\n', $$identity => 'keep'$$, 'numbered'), nextval('numbered_id_seq');
SELECT run(E'7,a\nx,b\n', $$identity => 'generate'$$, 'numbered');
SELECT run(E'name\nz\ny\nz\n', $$mode => 'upsert', key => '{name}'$$, 'numbered');
SELECT run(E'7,a\n', $$identity => 'generate', mode => 'upsert'$$, 'numbered');

SET client_min_messages = warning;
DROP SCHEMA shaping CASCADE;
