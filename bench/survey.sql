-- The tables of bench/survey, which are unlike those of bench/run.

-- A text key that is in no order, and types that are not the commonest.
CREATE TABLE devices (serial_number text NOT NULL, id uuid, state device_state, tags text[],
                      ports int[], address inet, uptime interval, seen timestamptz);
CREATE VIEW devices_numbered (a, b, c, d, e, f, g, h, i) AS
SELECT 'SN-' || upper(to_hex(i * 2654435761 % 4294967296)), md5(i::text)::uuid,
       ('{new,active,idle,retired}'::device_state[])[1 + pick(i, 1, 4)],
       ARRAY['rack' || pick(i, 2, 40), left(short, 12)], ARRAY[22, 1024 + pick(i, 3, 9000)],
       inet '10.0.0.0' + pick(i, 4, 16000000), pick(i, 5, 400) * interval '1 day 61 s',
       timestamptz '2026-01-01 00:00+00' + pick(i, 6, 30000000) * interval '1 s', i
FROM numbers;
CREATE VIEW devices_rows AS SELECT a, b, c, d, e, f, g, h FROM devices_numbered;
CREATE VIEW devices_changes (i, changed) AS
SELECT i, ROW(a, b, 'idle', d, e, f, g + '1 h', h + '1 h')::devices FROM devices_numbered;

CREATE TABLE devices_keyed (LIKE devices, PRIMARY KEY (serial_number));
CREATE INDEX ON devices_keyed (id);

-- A key of three columns, and wide rows that are half NULL.
CREATE FUNCTION sometimes(i bigint, salt int, value anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE AS 'SELECT CASE WHEN pick(i, salt, 2) = 0 THEN value END';

CREATE VIEW claims_numbered AS
SELECT 'BR' || 100 + i % 50 AS branch, date '2025-01-01' + i / 5000 AS filed,
       i / 50 % 100 AS number, pick(i, 1, 100000)::bigint AS customer,
       (pick(i, 2, 1000000) * 0.01)::numeric(12, 2) AS amount,
       sometimes(i, 3, pick(i, 3, 90000) * 0.01) AS paid, sometimes(i, 4, pick(i, 4, 900) * 0.1) AS fee,
       sometimes(i, 5, pick(i, 5, 5000) * 0.01) AS tax, sometimes(i, 6, pick(i, 6, 99)::smallint) AS grade,
       sometimes(i, 7, pick(i, 7, 999)) AS clerk, sometimes(i, 8, pick(i, 8, 9999)) AS assessor,
       sometimes(i, 9, i % 3 = 0) AS disputed, sometimes(i, 10, i % 7 = 0) AS urgent,
       sometimes(i, 11, date '2025-01-01' + pick(i, 11, 700)) AS due,
       sometimes(i, 12, date '2025-01-01' + pick(i, 12, 700)) AS closed,
       sometimes(i, 13, timestamp '2025-01-01' + pick(i, 13, 9999999) * interval '1 s') AS called,
       sometimes(i, 14, time '08:00' + pick(i, 14, 600) * interval '1 min') AS slot,
       sometimes(i, 15, pick(i, 15, 1000) / 8::float8) AS score,
       sometimes(i, 16, 'C' || pick(i, 16, 999)) AS cause, sometimes(i, 17, 'R' || pick(i, 17, 99)) AS region,
       sometimes(i, 18, 'EUR'::char(3))::char(3) AS currency, sometimes(i, 19, trim(short)) AS remark,
       sometimes(i, 20, pick(i, 20, 99999)::text) AS postcode, sometimes(i, 21, i::bigint * 7) AS policy, i
FROM numbers;

SELECT format('CREATE VIEW claims_rows AS SELECT %s FROM claims_numbered', names),
       'CREATE TABLE claims (LIKE claims_rows)',
       format('CREATE VIEW claims_changes (i, changed) AS SELECT i, ROW(%s)::claims FROM claims_numbered',
              replace(names, 'amount', 'amount + 1'))
FROM (SELECT string_agg(attname, ', ' ORDER BY attnum) AS names FROM pg_attribute
      WHERE attrelid = 'claims_numbered'::regclass AND attname <> 'i') list
\gexec

CREATE TABLE claims_keyed (LIKE claims, PRIMARY KEY (branch, filed, number));
CREATE INDEX ON claims_keyed (customer);
CREATE UNLOGGED TABLE claims_landing (LIKE claims);

CREATE TABLE claims_parted (LIKE claims) PARTITION BY LIST (branch);
SELECT format('CREATE TABLE claims_%s PARTITION OF claims_parted FOR VALUES IN (''BR%1$s'')', i)
FROM generate_series(100, 149) i
\gexec

CREATE TABLE claimants AS SELECT generate_series(0, 100000)::bigint AS id;
ALTER TABLE claimants ADD PRIMARY KEY (id);
CREATE TABLE claims_checked (LIKE claims, FOREIGN KEY (customer) REFERENCES claimants);

CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN NEW.seen := date_trunc('hour', NEW.seen); RETURN NEW; END$$;

-- For loads through a view, and by a role that a policy applies to.
CREATE VIEW devices_view AS TABLE devices_keyed;
CREATE ROLE clerk IN ROLE pg_read_server_files, pg_read_all_data, pg_write_all_data;
CREATE POLICY dated ON devices_keyed USING (seen > '2000-01-01');
