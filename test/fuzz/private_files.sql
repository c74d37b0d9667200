-- The files that pg_haul keeps in the data directory: index information, and runs.
-- Unless the knobs say otherwise, their checksums are made to fit.

CREATE FUNCTION native_bytes(value bigint) RETURNS bytea
RETURN number(value, 4, 'little');

CREATE FUNCTION check_information(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    is_sealed boolean := knobs & 7 < 7;
    body bytea := substr(data, 1, greatest(length(data) - 4, 0));
    source text;
BEGIN
    PERFORM write_file(setting ->> 'path',
                       CASE WHEN is_sealed THEN body || native_bytes(crc32c(body)) ELSE data END);
    IF is_sealed THEN
        source := attempt(format('SELECT source FROM haul.build_indexes(%L)', setting ->> 'table'));
    ELSE
        source := (haul.build_indexes((setting ->> 'table')::regclass)).source;
        PERFORM bt_index_parent_check((setting ->> 'table' || '_key')::regclass, heapallindexed => true);
    END IF;
    RETURN coalesce(source LIKE 'file%', false);
END $$;

-- Strings have short and long headers, and one is compressed.
SELECT write_file(path_of('input'),
                  utf8(string_agg(format(E'%s,%s,x\n', nullif(i % 9, 0),
                                         repeat('w', CASE i WHEN 1 THEN 130 WHEN 2 THEN 900
                                                     ELSE nullif(i % 9, 3) END)), '')))
FROM generate_series(1, 30) i;

CREATE PROCEDURE add_information(name text, key text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %s (id integer, words text, filler char(400));
                    CREATE INDEX %1$s_key ON %1$s (%s)', name, key);
    PERFORM haul.load(name::regclass, path_of('input'), index_mode => 'info-output');
    PERFORM add_variant('private', name, 'check_information',
                        jsonb_build_object('table', name, 'path', path), pg_read_binary_file(path))
    FROM (SELECT 'pg_haul/' || file FROM pg_ls_dir('pg_haul') file) files (path)
    WHERE path NOT IN (SELECT setting ->> 'path' FROM variants WHERE target = 'private');
END $$;

CALL add_information('fixed_keys', 'id');
CALL add_information('varying_keys', 'words, id');

-- A run's file has two parts, each after its size and checksum.
CREATE FUNCTION sealed(part bytea) RETURNS bytea
RETURN native_bytes(length(part)) || native_bytes(~crc32c(part)) || part;

CREATE FUNCTION check_run(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    size integer := setting -> 'size';
BEGIN
    PERFORM write_file(setting ->> 'path',
                       sealed(substr(data, 9, size)) || sealed(substr(data, 17 + size)));
    RETURN attempt($sql$SELECT max(r::text) FROM haul.runs r WHERE status <> 'ok'$sql$) IS NOT NULL;
END $$;

BEGIN;
SELECT haul.load('t_loaded', path_of('rows.csv'));
ROLLBACK;

SELECT add_variant('private', 'run', 'check_run',
                   jsonb_build_object('path', path, 'size', get_byte(data, 0) + 256 * get_byte(data, 1)),
                   data)
FROM (SELECT 'pg_haul_runs/' || name FROM pg_ls_dir('pg_haul_runs') name
      ORDER BY split_part(name, '_', 3)::bigint DESC LIMIT 1) last (path),
     pg_read_binary_file(path) data;
