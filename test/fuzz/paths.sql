-- Paths and patterns, for a role with one granted directory that has links of every kind.
-- The data is what follows that directory's name.

SELECT current_setting('data_directory') || '/files' AS files \gset
SELECT format('cd %s && mkdir -p granted/sub && cd granted
               echo 1,secret >../s; echo 2,a >a; echo 3,b >sub/b
               ln -s sub in; ln -s .. up; ln -s ../s out; ln -s loop loop
               ln -s ../a sub/back; ln -s %1$s/granted/sub abs; ln -s %1$s far', :'files') AS script \gset
COPY (SELECT WHERE false) TO PROGRAM :'script';

CREATE ROLE confined;
GRANT INSERT ON t_loaded TO confined;
SELECT haul.grant_directory(:'files' || '/granted', 'confined', 'read');

CREATE FUNCTION load_confined(path text) RETURNS bigint SECURITY DEFINER
RETURN (haul.load('t_loaded', path)).rows_loaded;
ALTER FUNCTION load_confined OWNER TO confined;

-- What is loaded from a plain path must be what the system finds there.
CREATE FUNCTION check_path(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    path text := (setting ->> 'directory') || attempt($sql$SELECT convert_from($1, 'UTF8')$sql$, data);
    loaded text;
BEGIN
    DELETE FROM t_loaded;
    IF path IS NULL OR attempt(format('SELECT load_confined(%L)', path)) IS NULL THEN
        RETURN false;
    END IF;

    loaded := string_agg(format(E'%s,%s\n', id, words), '') FROM t_loaded;
    ASSERT strpos(loaded, 'secret') = 0, 'a file outside was read';
    IF path !~ '[*?[]' AND NOT (pg_stat_file(path)).isdir THEN
        ASSERT loaded = pg_read_file(path), 'another file was read';
    END IF;
    RETURN true;
END $$;

SELECT add_variant('paths', 'path', 'check_path', jsonb_build_object('directory', :'files' || '/granted/'),
                   'a', 'in/./back', 'abs//../a', 'up/granted/sub/b', 'far/granted/a', 's?[a-c]/b*');
