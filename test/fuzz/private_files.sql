-- The files that pg_haul keeps in the data directory: index information, and runs.
-- Unless the knobs say otherwise, their checksums are made to fit.

CREATE FUNCTION native_bytes(value bigint) RETURNS bytea
RETURN number(value, 4, 'little');

-- A key's own bytes are trusted as those on a page are, so the keys have a fixed width.
CREATE TABLE indexed (id integer, filler char(400));
CREATE INDEX indexed_id ON indexed (id);
SELECT write_file(path_of('input'), utf8(string_agg(format(E'%s,x\n', nullif(i % 9, 0)), '')))
FROM generate_series(1, 30) i;
SELECT haul.load('indexed', path_of('input'), index_mode => 'info-output');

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
        source := attempt($sql$SELECT source FROM haul.build_indexes('indexed')$sql$);
    ELSE
        source := (haul.build_indexes('indexed')).source;
        PERFORM bt_index_parent_check('indexed_id', heapallindexed => true);
    END IF;
    RETURN coalesce(source LIKE 'file%', false);
END $$;

SELECT add_variant('private', 'information', 'check_information',
                   jsonb_build_object('path', 'pg_haul/' || name), pg_read_binary_file('pg_haul/' || name))
FROM pg_ls_dir('pg_haul') name;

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
