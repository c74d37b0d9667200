-- Input that is cut short: which column is named, and at which byte.
\pset format unaligned
\pset tuples_only on

-- The outcomes of cutting a file's last record after each number of bytes
CREATE FUNCTION cuts(columns text, options text, first bytea, last bytea)
RETURNS TABLE (kept int[], outcome text) LANGUAGE sql AS $$
    SELECT array_agg(n ORDER BY n), regexp_replace(result, '"haul/in", |(:| of) "[^"]*"$', '', 'g')
    FROM generate_series(1, length(last) - 1) n,
         read_both(columns, options, first || substr(last, 1, n)) result
    GROUP BY 2 ORDER BY 1
$$;

-- Fixed records.  The columns are not in the order of their fields, and there are gaps.
SELECT * FROM cuts('c text, a text, b text', $$fields '7-8, 1-2, 4-6', record_length '10'$$, 'aa.bbbcc..', 'aa.bbbcc..');

-- A last line, and one whose positions count characters
SELECT * FROM cuts('a int, b text', $$fields '2, 3'$$, E'01abc\n', '02abc');
SELECT * FROM cuts('a text, b text', $$fields '2, 2', position_unit 'characters'$$, E'aabb\n', convert_to('éébb', 'UTF8'));

-- Only the columns of the record's own kind count, once that is known.
SELECT put('01 R. 05 K PIC XX. 05 A. 10 A1 PIC X. 10 A2 PIC XXX. 05 B REDEFINES A. 10 B1 PIC XX. 10 B2 PIC X.', 'in.cpy');
SELECT last, cuts.* FROM unnest('{AAabbb, BBccd., XX....}'::text[]) last,
     cuts($$a1 text OPTIONS (condition 'k = ''AA'''), a2 text OPTIONS (condition 'k = ''AA'''),
            b1 text OPTIONS (condition 'k = ''BB'''), b2 text OPTIONS (condition 'k = ''BB''')$$,
          $$copybook 'haul/in.cpy', encoding 'LATIN1', record_condition 'k <> ''XX'''$$, 'AAabbb', last::bytea);

-- A count moves the fields after it, whether or not it has a column itself.
SELECT put('01 R. 05 N PIC 99. 05 V PIC XX OCCURS 0 TO 3 DEPENDING ON N. 05 Z PIC XX.', 'in.cpy');
SELECT columns, cuts.* FROM unnest(ARRAY['n int, v text[], z text', 'z text']) columns,
     cuts(columns, $$copybook 'haul/in.cpy', encoding 'LATIN1', record_format 'rdw'$$,
          hex('00080000') || '00zz', hex('000A0000') || '01vvzz');
SELECT * FROM cuts('v text[], z text', $$copybook 'haul/in.cpy', encoding 'LATIN1'$$, '00zz......', '00zz......');

-- Format "hirdb".  With offsets, a NULL is whole as soon as its offset is.
SELECT * FROM cuts('a smallint, b int', $$format 'hirdb', framing 'sentinel'$$, hex('0100 01000000'), hex('0200 02000000'));
SELECT * FROM cuts('a smallint, b text, c smallint[]', $$format 'hirdb', framing 'sentinel'$$,
                   hex('0100 0000 0000'), hex('0200 0100 61 0100 0700'));
SELECT * FROM cuts('a smallint, b text, c smallint', $$format 'hirdb'$$,
                   hex('10000000 00000000 00000000 00000000'), hex('15000000 00000000 10000000 13000000 0100 61 0700'));

-- Format "binary"
\set header '5047434F50590AFF0D0A00 00000000 00000000'
SELECT * FROM cuts('a smallint, b text', $$format 'binary'$$, hex(:'header'), hex('0002 00000002 0001 00000001 61'));

-- A field that a load leaves out is passed over for the next column.
CREATE TABLE t (a smallint, c smallint);
CREATE FUNCTION partly(options text, content bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE f (a smallint, b text, c smallint, d text) SERVER haul_files OPTIONS (%s)', options);
    result := failure(format('SELECT haul.load(''t'', %L, layout => ''f'', columns => ''{a, c}'')', put_bytes('in', content)));
    DROP FOREIGN TABLE f;
    RETURN result;
END $$;
SELECT partly(options, hex(digits))
FROM (VALUES ($$fields '1, 2, 1, 2', record_format 'fixed'$$, '31 62'),
             ($$fields '1, 2, 1, 2', record_format 'fixed'$$, '31 6262 33 64'),
             ($$format 'hirdb', framing 'sentinel'$$, '0100 0200 62'),
             ($$format 'hirdb', framing 'sentinel'$$, '0100 0200 6262 0300 0200 64'),
             ($$format 'hirdb'$$, '1C000000 14000000 16000000 1A000000 00000000 0100 0200 62'),
             ($$format 'hirdb'$$, '1A000000 14000000 16000000 00000000 00000000 0100 0200 62'),
             ($$format 'binary'$$, :'header' || '0004 00000002 0001 00000002 62'),
             ($$format 'binary'$$, :'header' || '0004 00000002 0001 FFFFFFFE')) v (options, digits);

-- Short lines can be rejects.
SELECT counts(haul.load('t', put(E'01..03\n0\n01.\n01..0\n01..0', 'in'), max_rejects => 4,
                        columns => '{a, NULL, c}', options => '{"fields": "2, 2, 2", "pad_lines": false}'));
SELECT line, column_name, message FROM haul.rejects WHERE run_id = (SELECT max(run_id) FROM haul.rejects) ORDER BY line;

-- Far into a file, with helpers
CALL use_helpers();
SELECT read_both('a int, b text', $$fields '2, 3', record_format 'fixed'$$, (repeat('01abc', 5000) || '02a')::bytea);

DROP TABLE t;
DROP FUNCTION cuts, partly;
