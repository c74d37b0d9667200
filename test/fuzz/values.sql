-- The native parsers, and the spellings of numbers and dates.  The checks are in values.c.

CREATE FUNCTION check_value(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_value';
CREATE FUNCTION check_spelling(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_spelling';

ALTER SYSTEM SET timezone = 'Europe/Berlin';

SELECT add_variant('values', 'native ' || type, 'check_value', jsonb_build_object('type', type),
                   utf8(seed))
FROM (VALUES
    ('smallint', '-32767'), ('integer', '2147483647'), ('bigint', '-922337203685477580'),
    ('real', '1.25e3'), ('float8', '-12345.678901e-3'), ('numeric', '-1234567.00890'),
    ('numeric(9,2)', '1234.5'), ('numeric(30,12)', '0.000123'), ('numeric(3,0)', '999'),
    ('date', '2024-02-29'), ('time', '13:05:09.5'), ('time(2)', '23:59:59.99'),
    ('timestamp', '1999-12-31 23:59:59.123456'), ('timestamp(0)', '2024-02-29T12:00:00'),
    ('timestamptz', '2024-03-31 03:30:00'), ('timestamptz(3)', '2024-02-29 12:00:00.5+09:30'),
    ('text', '山田'), ('varchar(5)', '山abcd'), ('char(4)', 'ab'), ('bytea', '\x00ff10Ab'),
    ('uuid', 'c4ca4238-a0b9-2382-0dcc-509a6f75849b'), ('boolean', 'true'),
    ('json', '{"a": [1, 2.5, "x\n"], "b": null}'),
    ('jsonb', '{"b": [1, -2.50, true], "a": {"c": "x\n山"}, "b2": null}'),
    ('integer[]', '{1,-2,3}'), ('text[]', '{ab,"c d"}'), ('numeric(5,1)[]', '{1.5,20}'),
    ('timestamp[]', '{"2024-02-29 12:00:00"}')) seeds (type, seed);

SELECT add_variant('values', 'spelled ' || type, 'check_spelling', jsonb_build_object('type', type),
                   VARIADIC ARRAY(SELECT utf8(replace(seed, '|', E'\n')) FROM unnest(seeds) seed))
FROM (VALUES
    ('bigint', ARRAY['||1,234,567', ',|.|1.250-']),
    ('numeric', ARRAY['||1.234,56', '.|,|(1,234.50)', ',| |1 234,5']),
    ('float8', ARRAY[',||1,5e3']),
    ('date', ARRAY['||29.02.2024', 'DMY||1/2/2024', 'excel||46115', '||Sept 3, 2024',
                   'DD-MON-YY||03-SEP-24', 'YYYYMMDD||20240229']),
    ('timestamp', ARRAY['MDY||1/2/2024 9:05:06', 'excel||46115.75',
                        '|DD.MM.YYYY HH24:MI:SS.FF|29.02.2024 13:05:06.5']),
    ('timestamptz', ARRAY['||29.02.2024 13:05:06+09']),
    ('date[]', ARRAY['DMY||{1.2.2024,3.4.2024}'])) seeds (type, seeds);
