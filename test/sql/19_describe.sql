-- haul.describe
\pset format unaligned
\pset tuples_only on

-- The columns for a file, and the rows that a table of those is loaded with.
CREATE FUNCTION described(content text, options jsonb DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    statement text := haul.describe(put(content, 'target.csv'), options);
    result text := failure(format('%s; SELECT haul.load(''target'', ''haul/target.csv'', options => %L)', statement, options));
BEGIN
    IF result = 'no error' THEN
        result := coalesce(rows_of('target'), 'no rows');
        DROP TABLE target;
    END IF;
    RETURN regexp_replace(substring(statement FROM '\(\s*(.*)\n\)'), '\s+', ' ', 'g') || ': ' || result;
END $$;

SELECT haul.describe(put(E'Order ID,Placed-On,select,Price (EUR)\n1,2027-01-04,a,1.50\n', 'Daily Orders.2027.csv'));

-- A type must fit every value, and change none.
SET TimeZone = 'UTC';
SELECT described(E'v,w\n' || replace(list, '|', E',x\n') || E',x\n') FROM unnest(ARRAY[
    'true|F|', 'y|n', '0|1|-2147483648', '1|2147483648', '1|9223372036854775808', '1|-2.50', '1|007', '+4930123', '1|""', '|',
    '1|one', '"1,5"', '2027-01-04', '2027-01-04|2027-02-30', '03/04/2027', '2027-01-04 10:00:00|2027-01-04T10:00:00.5',
    '2027-01-04 10:00:00+02', '2027-01-04 10:00+02', '10:00:00', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11']) list;
SELECT haul.describe(put_query('SELECT CASE WHEN i < 50000 THEN i ELSE 0.5 END, i FROM generate_series(1, 50000) i'));

-- Headers
SELECT described(content) FROM unnest(ARRAY[
    E'1,a\n2,b\n', E'a,1\n2,3\n', E'a,b\n', E'e,f\n1,2\n', E't,a\nf,b\n', E'id,2nd\n1,a\n', E'a,,b\nc,d,e\n', E',a\n0,1.5\n',
    E'xmin,xmax\n1,2\n', E'column_3,a,A\n1,2,3\n', E'\uFEFFÉté,b\r\n1,2\r\n\r\n']) content;
SELECT described(E'a,b\nc,d\n', '{"header": false}');
SELECT described(E'name,2026\na,1\n', '{"header": true}');

-- Options, and several files
SELECT described(E'Title\na;b\n1;NA\n2;3\n', '{"skip": 1, "delimiter": ";", "null": "NA"}');
SELECT described(E'a\tb\n1\t\\N\n2\t3\n', '{"format": "text"}');
SELECT put(E'a,b\n1,2\n', 'part1.csv'), put(E'a,b\n1.5,2\n', 'part2.csv');
CALL shell('gzip part2.csv');
SELECT haul.describe('haul/part?.csv*');
SELECT put(E'b,a\n1,x\n', 'part3.csv');
SELECT failure($$SELECT haul.describe('haul/part?.csv*')$$);
CALL shell('rm part?.csv*');

-- Copybooks
SELECT haul.describe(put('
01 CUSTOMER.
   05 ID PIC 9(9).
   05 BIG-ID PIC 9(10) COMP-3.
   05 BALANCE PIC S9(7)V99 COMP-3.
   05 HITS PIC 9(9) COMP.
   05 RATE COMP-1.
   05 FILLER PIC X.
   05 HOME. 10 CITY PIC X(9).
   05 WORK REDEFINES HOME. 10 CITY PIC X(9).
   05 XMIN PIC S9V9 OCCURS 2.
   05 ORDER PIC G(2).', 'Customer.CPY'));
SELECT haul.describe('accounts.dat', jsonb_build_object('copybook', put('01 RATE COMP-1.', 'book.txt'), 'float_format', 'ieee'));

-- Errors
SELECT failure(format('SELECT haul.describe(%L)', put(content, gen || '.csv')))
FROM unnest(ARRAY['', E'1;2,3\n4;5,6\n', E'a,b\n1\n', E'a,b\n1,"2\n', repeat('a,', 1600)]) WITH ORDINALITY c (content, gen);
CALL shell('rm ?.csv');
SELECT failure($$SELECT haul.describe(NULL)$$);
SELECT failure($$SELECT haul.describe('haul/target.csv', '{"fields": "1"}')$$);
SELECT failure($$SELECT haul.describe('haul/none.cpy')$$);

-- Items of one name and group get columns of their own, also if they share a line.
SELECT haul.describe(put(E'01 R.\n 05 A PIC X. 05 A PIC X.\n 05 A-2 PIC X.\n', 'twins.cpy')) AS twins \gset
\echo :twins
:twins;
SELECT rows_loaded FROM haul.load('twins', put('abc'), options => '{"copybook": "haul/twins.cpy", "encoding": "UTF8"}');
TABLE twins;
DROP TABLE twins;

-- No literal gets into the comment that says what is redefined.
SELECT to_json(failure($$SELECT haul.describe(put(E'01 R.\n 05 "a\rb" PIC X.\n 05 C REDEFINES "a\rb" PIC X.\n', 'odd.cpy'))$$));


-- It takes the right to read files.
CREATE ROLE regress_haul_describer;
GRANT USAGE ON SCHEMA haul TO regress_haul_describer;
GRANT EXECUTE ON FUNCTION haul.describe TO regress_haul_describer;
SET ROLE regress_haul_describer;
SELECT failure($$SELECT haul.describe('haul/target.csv')$$);
SELECT failure($$SELECT haul.describe('haul/Customer.CPY')$$);
RESET ROLE;
DROP OWNED BY regress_haul_describer;
DROP ROLE regress_haul_describer;

DROP FUNCTION described;
