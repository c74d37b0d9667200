-- EBCDIC with two-byte characters, which not every iconv has.
SELECT failure($$CREATE FOREIGN TABLE f (v text) SERVER haul_files OPTIONS (encoding 'IBM930');
                 ALTER FOREIGN TABLE f OPTIONS (SET encoding 'IBM939');
                 DROP FOREIGN TABLE f$$) LIKE '%the server or iconv knows%' AS skip_test \gset
\if :skip_test
\quit
\endif
\pset format unaligned
\pset tuples_only on

SELECT read_both('n int, v text', $$encoding 'IBM930'$$, hex('F1 6B C1 0E 4541 0F 15'));

-- Mixed strings have shifts, and national ones have none.
SELECT options, read_both(format('v text OPTIONS (%s)', options),
                          $$format 'hirdb', framing 'sentinel', encoding 'IBM930'$$, hex(digits))
FROM (VALUES ($$type 'MCHAR(6)'$$, 'C1 0E45410F 40'),
             ($$type 'NCHAR(3)'$$, '4541 4542 4040 | 427B 427B 4040'),
             ($$type 'MCHAR(5)', sentinel '一'$$, '0E45410F40 0E45420F40')) v(options, digits);
SELECT read_both($$v text OPTIONS (type 'NCHAR(2)', encoding 'IBM930')$$, $$format 'hirdb', framing 'sentinel'$$, hex('4541 4040'));

SELECT read_both('a text', format($$copybook %L, encoding 'IBM939'$$, put('01 A PIC X(7).', 'in.cpy')), hex('C1 0E 4562 4566 0F'));

-- Some codes stand for two characters, between which the room for the output must not end.
CREATE TABLE pairs (v text);
SELECT sum(rows_loaded) FROM generate_series(0, 5) n,
    haul.load('pairs', put_bytes('in', hex(repeat('C1', n) || '0E' || repeat('ECB5', 20000) || '0F15')),
              options => '{"encoding": "IBM1390", "header": false}');
SELECT count(*) FROM pairs WHERE ltrim(v, 'A') = repeat(U&'\304B\309A', 20000);
DROP TABLE pairs;
