-- Numbers and dates as people write them
\pset format unaligned
\pset tuples_only on
SET DateStyle = 'ISO, MDY';
SET TimeZone = 'UTC';

-- What each spelling is read as, if a query and a load agree.
CREATE FUNCTION spelled(type text, options text, VARIADIC spellings text[]) RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT spelling || ' => ' || split_part(read_both('v ' || type, concat_ws(', ', 'header ''false''', options),
                                                      convert_to('"' || spelling || E'"\n', 'UTF8')), ' @ ', 1)
    FROM unnest(spellings) spelling
$$;

-- Numbers
SELECT spelled('numeric', NULL, '1,250', '1.250', '1,25', '0,125', '1234,567', '1,250.5', '1.250,5', '1,250,000',
               '1.250.000', '1 250,5', E'1\u202f250', '1''250.5', '12,34,567', '7.25-', '(7,25)', E'\u22127',
               '1,5e3', '1,2,3', '12,34.5', 'NaN', '1 2');
SELECT spelled('int', NULL, '1,250', '1.250', '1,000', '12.0', '12,00', '12.5', '1 250', ' 7 ', '3,000,000,000');
SELECT spelled('numeric', $$decimal ','$$, '1,250', '1.250', '1.25', '1.250,5', '1,250.5');
SELECT spelled('numeric', $$decimal '.'$$, '1,250', '1.250', '1,25');
SELECT spelled('float8', $$thousands '.'$$, '1,250', '1.250', '1 250');
SELECT spelled('numeric', $$thousands ''$$, '1,250', '1,250,000');
SELECT spelled('bigint', $$thousands '_'$$, '1_250', '12_50');
SELECT spelled('numeric', $$delimiter ';'$$, '1.250', '1.25', '0.125');
SELECT spelled('numeric', $$delimiter ';', decimal '.'$$, '1.250');
SELECT spelled('money', NULL, '1,250', '1.250,50', '$1,250.50');

-- Dates, under a DateStyle that would read some of them otherwise
SELECT spelled('date', NULL, '03/04/2026', '13/04/2026', '04/13/2026', '4.4.2026', '2026/4/3', '20260403', '3 Apr 2026',
               'April 3, 2026', '03-Apr-26', '13/04/26', '46115', '31/04/2026', 'infinity', '0044-03-15 BC');
SELECT spelled('date', $$date_format 'DMY'$$, '03/04/2026', '3.4.26', '04/13/2026', '2026-04-03');
SELECT spelled('date', $$date_format 'YMD'$$, '26/04/03', '03/04/2026');
SELECT spelled('date', $$date_format 'datestyle'$$, '03/04/2026');
SELECT spelled('date', $$date_format 'DD.MM.YYYY'$$, '31.12.1998', '29.02.2000', '29.02.1900', '03.04.26', '03/04/2026',
               '03.04.2026x', '2026-04-03');
SELECT spelled('date', $$date_format 'YYYYDDD'$$, '2024366', '2026366');
SELECT spelled('timestamp', $$date_format 'excel'$$, '46115', '46115.75', '60');
SELECT spelled('timestamp', NULL, '03/04/2026 10:00', '13/04/2026 9:05 PM');
SELECT spelled('timestamptz', $$timestamp_format 'MM/DD/YYYY HH12:MI:SS.FF AM TZH:TZM'$$,
               '03/04/2026 12:05:06.5 AM +02:00', '3/4/2026 1:05:06 pm -08:00', '03/04/2026', '03/04/2026 13:05:06 PM +02');
SELECT spelled('date[]', NULL, '{13/04/2026,NULL}', '{03/04/2026}');
SELECT spelled('daterange', $$date_format 'DMY'$$, '[03/04/2026,05/04/2026)');

-- Options of single columns, and other formats
SELECT read_both($$a date, b date OPTIONS (date_format 'MDY'), c numeric, d numeric OPTIONS (decimal '.'), e text$$,
                 $$date_format 'DMY', decimal ','$$, '03/04/2026;03/04/2026;1,250;1,250;1,250');
SELECT read_both('a date, b numeric', $$fields '8, 8', date_format 'DDMMYYYY', decimal ','$$, '03042026 1.250,5');
SELECT read_both($$a date OPTIONS (type 'DECIMAL(8,0)')$$, $$format 'hirdb', framing 'sentinel', date_format 'DDMMYYYY'$$,
                 hex('003042026c'));

SELECT outcome(format('CREATE FOREIGN TABLE f (v int) SERVER haul_files OPTIONS (%s)', options))
FROM unnest(ARRAY[$$decimal ';'$$, $$decimal ',', thousands ','$$, $$thousands '..'$$, $$date_format 'DD/MM'$$,
                  $$date_format 'DD/MM/YYYY Q'$$, $$timestamp_format 'YYYY-MM-DD HH24:MM'$$,
                  $$timestamp_format 'YYYY-MM-DD HH:MI'$$, $$time_zone 'Nowhere'$$, $$time_zone '+09:00'$$]) options;

-- Each error names the option that settles it.
CREATE TABLE t (day date, amount numeric, name text);
SELECT counts(r) FROM haul.load('t', put_bytes('in.csv', E'03/04/2026;1;a\n;1,250;b\n;1;\\351\n13/04/2026;1,25;d\n'),
                                max_rejects => 3) r;
SELECT line, message FROM haul.rejects WHERE run_id = (SELECT max(run_id) FROM haul.rejects) ORDER BY line;
SELECT haul.load('t', 'haul/in.csv', options => '{"date_format": "DMY", "decimal": ","}');
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace',
                                options => '{"date_format": "DMY", "decimal": ",", "encoding": "latin1"}') r;
SELECT rows_of('t');
DROP TABLE t;

-- Time zones
SELECT spelled('timestamptz', $$time_zone 'Europe/Berlin'$$, '2026-01-04 10:00', '2026-07-04 10:00', '2026-07-04 10:00+09',
               'July 4, 2026 10:00 AM', '2026-07-04 10:00 UTC', '2026-07-04 25:00');
SELECT timestamptz '2026-01-04 10:00' AS in_the_session;
SELECT spelled('timestamptz[]', $$time_zone 'Asia/Tokyo'$$, '{2026-01-04T10:00}');
SELECT spelled('tstzrange', $$time_zone 'Asia/Tokyo'$$, '[2026-01-04 10:00,)');
SELECT spelled('timestamp', $$time_zone 'Asia/Tokyo'$$, '2026-01-04 10:00');
SELECT spelled($$timestamptz OPTIONS (type 'timestamp', time_zone 'Asia/Tokyo')$$, NULL, '2026-01-04 10:00');
SELECT spelled($$timestamp OPTIONS (type 'timestamptz', time_zone 'Asia/Tokyo')$$, NULL, '2026-01-04 10:00');
CREATE DOMAIN early AS timestamptz CHECK (extract(hour FROM VALUE) < 6);
SELECT spelled('early', $$time_zone 'Asia/Tokyo'$$, '2026-01-04 10:00');
SELECT read_both('v early', $$time_zone 'Asia/Tokyo'$$, '2026-01-04 03:00');
DROP DOMAIN early;
SELECT read_both($$a timestamptz OPTIONS (type 'TIMESTAMP')$$, $$format 'hirdb', framing 'sentinel', time_zone 'Asia/Tokyo'$$,
                 hex('20260104100000'));

-- Seeded values, as to_char() spells them, come back the same from several processes.
CREATE TABLE original AS
SELECT date '1900-01-01' + pick(i, 1, 70000) AS day,
       timestamp '1950-01-01' + pick(i, 2, 40000) * interval '1 day' + pick(i, 3, 86400000) * interval '1 ms' AS stamp,
       (pick(i, 4, 2000000000) - 1000000000) / (10 ^ pick(i, 5, 8))::int * 0.001 AS amount,
       pick(i, 6, 2000000000) / (10 ^ pick(i, 7, 9))::int AS count
FROM generate_series(1, 3000) i;
ALTER TABLE original ADD zoned timestamptz;
UPDATE original SET zoned = stamp AT TIME ZONE 'America/New_York';
CREATE TABLE t (LIKE original);

CREATE FUNCTION differing(date_mask text, time_mask text, marks text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM haul.load('t', put_query(format($q$
        SELECT to_char(day, %1$L), to_char(stamp, %2$L), translate(to_char(amount, 'FM9,999,990.000'), '.,', %3$L),
               translate(to_char(count, 'FM9,999,999,990'), '.,', %3$L), to_char(stamp, %2$L)
        FROM original$q$, date_mask, date_mask || time_mask, marks)), 'replace', workers => 3,
        options => jsonb_build_object('date_format', date_mask, 'timestamp_format', date_mask || time_mask,
                                      'decimal', left(marks, 1), 'thousands', substr(marks, 2),
                                      'time_zone', 'America/New_York'));
    RETURN rows_differing('t', 'original');
END $$;

CALL use_helpers();
SELECT date_mask, differing(date_mask, time_mask, marks) FROM (VALUES
    ('DD.MM.YYYY', ' HH24:MI:SS.MS', ',.'), ('FMMM/FMDD/YYYY', ' FMHH12:MI:SS.US AM', '.,'),
    ('YYYYMMDD', 'HH24MISSMS', ', '), ('DD-MON-YYYY', '"T"HH24.MI.SS,FF3', '.'''),
    ('Dy, FMMonth DD YYYY', ' HH24:MI:SS.FF6', ','), ('YYYY-DD-MM', ' HH24:MI:SS.MS', '.'),
    ('YYYY/DDD', ' HH24:MI:SS.MS', ',.')) spelling (date_mask, time_mask, marks);

DROP TABLE t, original;
DROP FUNCTION spelled, differing;
