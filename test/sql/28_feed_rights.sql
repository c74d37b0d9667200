-- Whose rights a feed's work is done with, and who may have to do with it.
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_haul_feeder LOGIN;
CREATE ROLE regress_haul_other LOGIN;
CREATE SCHEMA rights;
GRANT ALL ON SCHEMA rights TO PUBLIC;
SET search_path = rights, public;
CREATE TABLE foreign_land (id int PRIMARY KEY);
GRANT ALL ON foreign_land TO PUBLIC;

-- Notes who runs it.  It claims to be immutable, so that it can go anywhere.
CREATE TABLE witnessed (what text, who text);
GRANT ALL ON witnessed TO PUBLIC;
CREATE FUNCTION testify(what text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO rights.witnessed SELECT what, CASE WHEN rolsuper THEN 'superuser' ELSE rolname END
    FROM pg_catalog.pg_roles WHERE rolname = current_user
$$;
CREATE FUNCTION witness(what text, v anyelement) RETURNS anyelement LANGUAGE plpgsql IMMUTABLE AS
'BEGIN PERFORM rights.testify(what); RETURN v; END';
CREATE VIEW testimony AS SELECT who, string_agg(DISTINCT what, ', ' ORDER BY what) FROM witnessed GROUP BY 1 ORDER BY 1;
CREATE FUNCTION edit_row(c jsonb) RETURNS jsonb LANGUAGE sql RETURN witness('row editor', c);
CREATE FUNCTION edit_value(v text) RETURNS text LANGUAGE sql RETURN witness('column editor', v);

SET ROLE regress_haul_feeder;
CREATE DOMAIN checked AS text CHECK (witness('domain', VALUE) <> 'bad');
CREATE TYPE level AS ENUM ('low');
CREATE FUNCTION level(n int) RETURNS level LANGUAGE sql RETURN witness('cast ' || n, 'low'::level);
CREATE CAST (int AS level) WITH FUNCTION level(int) AS ASSIGNMENT;
CREATE TABLE t (id int PRIMARY KEY CHECK (witness('check', id) > 0), plain checked, mapped checked, edited checked,
                many checked[], l level, d int DEFAULT witness('default', (random() * 0)::int),
                g int GENERATED ALWAYS AS (witness('generated', id)) STORED);
CREATE INDEX ON t (witness('index', id));
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM rights.testify(TG_NAME);
    IF NEW.id = 13 THEN
        RESET SESSION AUTHORIZATION;
    END IF;
    RETURN NEW;
END $$;
CREATE TABLE fired (id int PRIMARY KEY);
CREATE TRIGGER "before trigger" BEFORE INSERT ON fired FOR EACH ROW EXECUTE FUNCTION fire();
CREATE TRIGGER "after trigger" AFTER INSERT ON fired FOR EACH ROW EXECUTE FUNCTION fire();
CREATE TRIGGER "truncate trigger" AFTER TRUNCATE ON fired EXECUTE FUNCTION fire();
CREATE TABLE late (id int);
CREATE CONSTRAINT TRIGGER "deferred trigger" AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire();
RESET ROLE;

CREATE PROCEDURE define() LANGUAGE sql AS $$
    SELECT haul.create_feed('q', queue => true, triggers => 'origin'), haul.start_feed('q'),
           haul.map_table('q', 't', 't', row_editor => 'edit_row', filter => 'witness(''filter'', source.id) <> 0',
                          map => '{"mapped": "witness(''map'', source.plain)", "l": "1"}',
                          column_editors => '{"edited": "edit_value", "many": "edit_value"}')
$$;
CREATE PROCEDURE send_all() LANGUAGE sql AS $$
    CALL send(ins('t', '{"id": 1, "plain": "a", "edited": "b", "many": ["c"]}'),
              change('u', 't', '{"id": 1}', NULL, '[{"column": "many", "op": "add", "value": "d"}]'),
              ins('rights.fired', '{"id": 1}'), change('t', 'rights.fired'))
$$;

-- In a superuser's feed, only what the superuser wrote has its rights.
TRUNCATE witnessed;
CALL define();
CALL send_all();
SELECT applied('t');
TABLE testimony;

-- The same for rows in bulk.
TRUNCATE witnessed;
SELECT count(haul.enqueue('q', ins('rights.t', jsonb_build_object('id', i, 'd', 0)))) FROM generate_series(2, 500) i;
SELECT applied();
TABLE testimony;

-- A trigger cannot take them back, nor get them by waiting for the commit.
TRUNCATE witnessed;
CALL send(ins('rights.fired', '{"id": 13}'));
SELECT applied();
SELECT haul.skip_change('q');
CALL send(ins('rights.late', '{"id": 1}'));
SELECT applied('late');
SELECT haul.skip_change('q');
SELECT applied();
SELECT applied, error FROM haul.retry_unimported('q');
TABLE testimony;

-- Others can neither see the feed, send to it, nor control it.
CREATE FUNCTION meddle() RETURNS SETOF text LANGUAGE sql AS $f$
    SELECT DISTINCT failure('SELECT haul.' || call) FROM unnest(ARRAY[
        $$enqueue('q', change('t', 't'))$$, $$map_table('q', 's', NULL)$$, $$unmap_table('q', 't')$$, $$start_feed('q')$$,
        $$stop_feed('q')$$, $$wait_feed('q')$$, $$alter_feed('q', workers => 2)$$, $$drop_feed('q')$$, $$skip_change('q')$$,
        $$retry_unimported('q')$$, $$discard_unimported('q')$$, $$verify_feed('q')$$, $$sync_sequences('q')$$,
        $$feed_retained_wal('q')$$]) call;
$f$;
CREATE FUNCTION visible() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', (SELECT count(*) FROM haul.feeds), (SELECT count(*) FROM haul.feed_tables),
                     (SELECT count(*) FROM haul.feed_status), (SELECT count(*) FROM haul.unimported))
$$;
SELECT visible();
BEGIN;
CALL send(change('t', 't'));
SET ROLE regress_haul_feeder;
SELECT meddle(), visible();
SELECT failure('TABLE haul.feed_queue'), failure('TABLE haul.unimported_log');
ROLLBACK;
SELECT haul.drop_feed('q');

-- Another role's feed has its rights alone, even where a superuser retries a change.
TRUNCATE witnessed, t;
SET ROLE regress_haul_feeder;
CALL define();
CALL send_all();
CALL send(ins('rights.late', '{"id": 1}'));
SELECT applied('t', 'late');
SELECT haul.alter_feed('q', skip_sqlstates => '{23505}');
CALL send(ins('t', '{"id": 1, "plain": "again"}'));
SELECT applied();
DELETE FROM t;
RESET ROLE;
SELECT applied, error FROM haul.retry_unimported('q');
TABLE testimony;
SET ROLE regress_haul_other;
SELECT meddle(), visible();

SET ROLE regress_haul_feeder;
SELECT failure($$SELECT haul.map_table('q', 's', 'foreign_land')$$);
CALL send(ins('rights.foreign_land', '{"id": 1}'));
SELECT applied('foreign_land');
SELECT haul.skip_change('q');
SELECT failure($$SELECT haul.map_table('q', 't', 't', map => '{"plain": "pg_read_file(''PG_VERSION'')"}')$$);
SELECT haul.map_table('q', 't', 't', map => '{"plain": "pg_read_file(source.plain)"}');
CALL send(ins('t', '{"id": 2, "plain": "PG_VERSION"}'));
SELECT applied();
SELECT haul.skip_change('q');

-- Row security that binds the owner would be passed over.
ALTER TABLE late ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT failure($$SELECT haul.map_table('q', 's', 'late')$$);

-- Keeping triggers from firing takes the right to.
SELECT haul.alter_feed('q', triggers => 'replica');
CALL send(ins('rights.fired', '{"id": 13}'));
SELECT applied('fired');
RESET ROLE;
GRANT SET ON PARAMETER session_replication_role TO regress_haul_feeder;
SELECT haul.start_feed('q');
SELECT applied('fired');

SELECT haul.drop_feed('q');
SET client_min_messages = warning;
DROP SCHEMA rights CASCADE;
DROP OWNED BY regress_haul_feeder;
DROP ROLE regress_haul_feeder, regress_haul_other;
