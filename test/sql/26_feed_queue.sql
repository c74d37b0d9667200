-- How a queue keeps changes: many to a row, in step with their transaction.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA queuing;
SET search_path = queuing, public;
SELECT haul.create_feed(name, queue => true) FROM unnest('{q,other}'::text[]) name;

-- The table "sent" is rolled back by the server, and so says what should arrive.
CREATE TABLE sent (feed text, number bigint, n int, v text);
CREATE TABLE q (arrival serial, n int, v text);
CREATE TABLE other (LIKE q INCLUDING DEFAULTS);
CREATE FUNCTION post(feed text, n int, v text DEFAULT NULL) RETURNS void LANGUAGE sql AS $$
    INSERT INTO queuing.sent
    VALUES (feed, haul.enqueue(feed, ins('queuing.' || feed, jsonb_strip_nulls(jsonb_build_object('n', n, 'v', v)))), n, v)
$$;
CREATE VIEW waiting AS
SELECT name, queued, queued = (SELECT count(*) FROM sent WHERE feed = name) AS is_right FROM haul.feed_status ORDER BY 1;
CREATE VIEW arrived AS
SELECT array(SELECT (n, v) FROM q ORDER BY arrival) = array(SELECT (n, v) FROM sent WHERE feed = 'q' ORDER BY number) AS q,
       array(SELECT (n, v) FROM other ORDER BY arrival) = array(SELECT (n, v) FROM sent WHERE feed = 'other' ORDER BY number) AS other;

-- Runs of changes, some longer than a page, in subtransactions of which a third fail.
CREATE SEQUENCE step;
CREATE FUNCTION wander(depth int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i int;
BEGIN
    FOR turn IN 1..7 LOOP
        i := nextval('step');
        IF depth < 3 AND pick(i, 1, 2) = 0 THEN
            BEGIN
                PERFORM wander(depth + 1);
                ASSERT pick(i, 2, 3) > 0;
            EXCEPTION WHEN assert_failure THEN
            END;
        ELSE
            PERFORM post(CASE pick(i, 3, 3) WHEN 0 THEN 'other' ELSE 'q' END, i * 1000 + j,
                         CASE pick(i + j, 4, 50) WHEN 0 THEN repeat('long', 3000) WHEN 1 THEN NULL ELSE md5(j::text) END)
            FROM generate_series(1, CASE pick(i, 5, 8) WHEN 0 THEN 200 ELSE 2 END) j;
        END IF;
    END LOOP;
END $$;
BEGIN;
SELECT wander(0), wander(0);
TABLE waiting;
SAVEPOINT left_open;
SELECT post('q', 1);
COMMIT;
TABLE waiting;
SELECT count(*) * 5 < sum(count) AS are_bundled FROM haul.feed_queue;

BEGIN;
SELECT post('q', 2);
ROLLBACK;

-- A deferred trigger sends as the transaction commits.
CREATE TABLE late (n int);
CREATE FUNCTION post_late() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM post('q', NEW.n);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER post AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION post_late();
INSERT INTO late VALUES (3), (4);

-- A session's first changes could come from a callback at commit, too late to add ours.
-- They are kept back only in a client's statement that has not committed.
\c
SET search_path = queuing, public;
BEGIN;
DECLARE as_a_callback_could CURSOR FOR SELECT post('q', 6), post('q', 7);
FETCH as_a_callback_could;
SELECT haul.feed_unwritten(feed_id) FROM haul.feeds WHERE name = 'q';
COMMIT;
\c
SET search_path = queuing, public;
DO $$ BEGIN
    COMMIT;
    PERFORM post('q', 8);
    RAISE INFO '%', (SELECT haul.feed_unwritten(feed_id) FROM haul.feeds WHERE name = 'q');
    COMMIT;
    PERFORM post('q', 9);
    RAISE INFO '%', (SELECT haul.feed_unwritten(feed_id) FROM haul.feeds WHERE name = 'q');
END $$;
\c
SET search_path = queuing, public;
BEGIN;
SELECT post('q', 10);
SELECT haul.feed_unwritten(feed_id) FROM haul.feeds WHERE name = 'q';
COMMIT;

-- A feed that is dropped takes its unwritten changes along, unless that is rolled back.
BEGIN;
SELECT post('other', 5);
SAVEPOINT s;
SELECT haul.drop_feed('other');
ROLLBACK TO s;
SELECT haul.create_feed('brief', queue => true), haul.enqueue('brief', ins('t', '{}')) > 0;
SELECT haul.drop_feed('brief'), failure($$SELECT haul.enqueue('brief', ins('t', '{}'))$$);
COMMIT;
SELECT count(*) AS orphans FROM haul.feed_queue WHERE feed_id NOT IN (SELECT feed_id FROM haul.feeds);

SELECT haul.start_feed('q'), haul.start_feed('other');
SELECT haul.wait_feed('q', '2 min'), haul.wait_feed('other', '2 min');
TABLE arrived;
SELECT count(*) FROM haul.feed_queue;

-- More shapes than a row of the queue takes.
SELECT haul.map_table('q', 't' || i, NULL) FROM generate_series(1, 300) i \g /dev/null
SELECT count(haul.enqueue('q', change('t', 't' || i))) FROM generate_series(1, 300) i;
SELECT applied();
SELECT truncates, filtered FROM haul.feed_status WHERE name = 'q';

-- Stored bundles must stay readable.  This one was written in LATIN1, and restored here.
CREATE TABLE kept (id int PRIMARY KEY, "café" text, tel text[]);
INSERT INTO kept VALUES (1, 'old', '{a}'), (2, 'gone', NULL);
CREATE PROCEDURE store(bundle bytea) LANGUAGE sql AS $$
    INSERT INTO haul.feed_queue (feed_id, sender, number, sent_at, count, bundle)
    SELECT feed_id, 1, 3, now(), 3, bundle FROM haul.feeds WHERE name = 'q'
$$;
SELECT decode('
    4c4154494e3100630000000000000001000307434658f742000000003371756575696e67006b65707400000000000100
    000069640000000000000074656c00000000000000636166e9000000000000000000001d4e00036a00000001336a0000
    00055b22e9225d74000000056372e86d65750000000000000002000307434658f74b010000003371756575696e67006b
    657074000000000001000000636166e90000000000000069640001000000000074656c00000000000000000000244500
    00000200000001000000017400000001fc4b0003006a0000000131004e00036e00006400000000000000030003074346
    58f74d020000001e71756575696e67006b6570740000000000010000006964000100000000000000000d4b00016a0000
    0001324e000100
', 'hex') AS bundle \gset
CALL store(:'bundle');
SELECT applied('kept');

-- A damaged one stops the feed, and none of it is applied.
CREATE PROCEDURE restart_with(bundle bytea) LANGUAGE sql AS $$
    SELECT haul.stop_feed('q');
    DELETE FROM haul.feed_queue;
    CALL store(bundle);
    SELECT haul.start_feed('q');
$$;
\set ECHO none
SELECT format('CALL restart_with(%L)', damaged), format('SELECT %L, applied()', damage)
FROM (SELECT :'bundle'::bytea) t (b), LATERAL (VALUES
    ('kind', set_byte(b, 7, ascii('x'))),
    ('spelling', set_byte(b, position('kept' IN b) + 8, 9)),
    ('action', set_byte(b, position('\x4500000002' IN b) + 4, 127)),
    ('cut in a change', substr(b, 1, 100)),
    ('cut after a change', substr(b, 1, 113)),
    ('cut before all', substr(b, 1, 7))) d (damage, damaged) \gexec
\set ECHO all
SELECT queued, last_error FROM haul.feed_status WHERE name = 'q';
DELETE FROM haul.feed_queue;
SELECT haul.start_feed('q');
SELECT applied('kept');

SELECT haul.drop_feed('q'), haul.drop_feed('other');
SET client_min_messages = warning;
DROP SCHEMA queuing CASCADE;
