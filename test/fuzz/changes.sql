-- Change files, queued changes, and the messages of pgoutput and of AMQP.  The checks are in
-- changes.c, lines.c and messages.c.

CREATE FUNCTION check_events(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_events';
CREATE FUNCTION check_json(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_json';
CREATE FUNCTION check_lines(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_lines';
CREATE FUNCTION check_bundle(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_bundle';
CREATE FUNCTION check_pgoutput(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_pgoutput';

CREATE FUNCTION one_line(document json) RETURNS bytea
RETURN utf8(regexp_replace(document::text, '\s*\n\s*|(?<=[:,]) ', '', 'g') || E'\n');

SELECT add_variant('changes', 'own_events', 'check_events', '{}',
    one_line('{"op": "u", "table": "s.t", "key": {"a": 1}, "unchanged": ["g"], "types": {"b": "text"},
               "after": {"b": "x\n\u5c71", "i": {"k": [1]}, "j": [[1, null], [2, 3]]}}'),
    one_line('{"op": "u", "table": "\"T\"", "before": {"a": 1},
               "elements": [{"column": "j", "op": "set", "index": 2, "value": 7}]}'));

SELECT add_variant('changes', 'wal2json', 'check_events', '{}',
    one_line('{"action": "B", "xid": 7, "timestamp": "2024-02-29 12:00:00+00"}') ||
    one_line('{"action": "U", "xid": 7, "schema": "s", "table": "t",
               "columns": [{"name": "a", "type": "integer", "value": 2}, {"name": "g", "value": "00ff"}],
               "identity": [{"name": "a", "value": 1}]}') ||
    one_line('{"action": "C", "xid": 7}'));

SELECT add_variant('changes', 'debezium', 'check_events', '{}',
    one_line('{"op": "u", "source": {"db": "s", "table": "t", "txId": 5, "ts_ms": 1700000000000},
               "before": {"a": 1},
               "after": {"d": 19000, "g": "AP8=", "c": {"scale": 2, "value": "MDk="}, "b": "__none",
                         "m": {"x": 1, "y": 2}, "f": 1700000000000, "e": 5, "k": 9, "r": ["AA=="]}}'),
    one_line('{"schema": {"fields": [{"field": "after", "fields": [
                   {"field": "c", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
                   {"field": "h", "name": "io.debezium.data.Bits", "parameters": {"length": "9"}},
                   {"field": "f", "name": "io.debezium.time.NanoTimestamp"},
                   {"field": "e", "name": "io.debezium.time.MicroTime"},
                   {"field": "r", "type": "array", "items": {"type": "bytes"}}]}]},
               "payload": {"op": "c", "source": {"schema": "s", "table": "t"},
                           "after": {"c": "z8c=", "h": "/wE=", "f": -1, "e": 86400000000, "r": ["AA=="]}}}'));

SELECT add_variant('lines', 'lines', 'check_lines', '{}', string_agg(seed, ''),
                   hex('efbbbf') || string_agg(seed, hex('0d0a')) || utf8(repeat('x', 1100)))
FROM variants, unnest(seeds) seed WHERE checker = 'check_events'::regproc;

SELECT haul.create_feed('bundled', queue => true);
SELECT haul.enqueue('bundled', convert_from(seed, 'UTF8')::jsonb)
FROM variants, unnest(seeds || seeds[1]) seed WHERE name = 'own_events';
SELECT add_variant('changes', 'bundle', 'check_bundle', '{}', bundle) FROM haul.feed_queue;

SELECT add_variant('changes', 'json', 'check_json', '{}',
                   utf8('{"a": [1, -2.5e+3, true, null], "b\t": {"": "\ud83d\ude00"}}'));

CREATE FUNCTION messages(VARIADIC digits text[]) RETURNS bytea
RETURN (SELECT string_agg(set_byte('x', 0, length(hex(d))) || hex(d), '') FROM unnest(digits) d);

SELECT '00004000 7300 7400 64 0002 01 6100 00000017 ffffffff 00 6200 00000019 ffffffff' AS relation,
       '00004000 4e 0002 74 00000001 31 6e' AS inserted,
       '00 0000000000000010 0000000000000020 0000000000000001' AS committed \gset

SELECT add_variant('changes', 'pgoutput', 'check_pgoutput', '{}',
    messages('42 0000000000000010 0000000000000001 00000009', '52' || :'relation', '49' || :'inserted',
             '55 00004000 4b 0002 74 00000001 31 6e 4e 0002 74 00000001 32 75',
             '54 00000001 02 00004000', '43' || :'committed'),
    messages('53 00000009 01', '52 00000009' || :'relation', '49 00000009' || :'inserted',
             '49 0000000a' || :'inserted', '45', '41 00000009 0000000a', '63 00000009' || :'committed'));

CREATE FUNCTION check_message(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_message';

SELECT add_variant('messages', 'message', 'check_message', '{}',
    hex('005370 45  005373 c0 05 01 a1 02 6964  005375 a0 01 31  005375 b0 00000001 32'),
    hex('00 80 0000000000000073 d0 00000006 00000001 55 07  00 a3 11') || utf8('amqp:amqp-value:*') || hex('a1 01 31'));
