-- What the workloads of files.sh need.

CREATE EXTENSION file_fdw;
CREATE SERVER plain_files FOREIGN DATA WRAPPER file_fdw;

CREATE PROCEDURE define_foreign_tables(shape text, path text) LANGUAGE plpgsql
SET client_min_messages = warning AS $$
DECLARE
    definition text := 'CREATE FOREIGN TABLE %s () INHERITS (foreign_columns) SERVER %s
                        OPTIONS (filename %L, format ''csv'')';
BEGIN
    DROP TABLE IF EXISTS foreign_columns CASCADE;
    EXECUTE format('CREATE TABLE foreign_columns (LIKE %s)', shape);
    EXECUTE format(definition, shape || '_file', 'plain_files', path);
    EXECUTE format(definition, shape || '_haul', 'haul_files', path);
END $$;

CREATE VIEW lineitem_fixed AS
SELECT format('%10s%7s%6s%1s%5s%9s%4s%4s%s%s%s%s%s%s%s%-44s', l_orderkey, l_partkey, l_suppkey,
              l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax, l_returnflag,
              l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode,
              l_comment)
FROM lineitem;

-- Big-endian rows with offsets, in hex.
CREATE FUNCTION packed(n bigint, digits int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN lpad(n::text, digits, '0') || 'C';

CREATE VIEW lineitem_hirdb AS
SELECT upper(concat(
           encode(int4send(173 + octet_length(l_comment)), 'hex'),
           (SELECT string_agg(encode(int4send(place), 'hex'), '')
            FROM unnest('{68,78,82,86,90,98,106,114,122,123,124,128,132,136,161,171}'::int[]) place),
           packed(l_orderkey, 19),
           encode(int4send(l_partkey) || int4send(l_suppkey) || int4send(l_linenumber), 'hex'),
           packed((l_quantity * 100)::bigint, 15), packed((l_extendedprice * 100)::bigint, 15),
           packed((l_discount * 100)::bigint, 15), packed((l_tax * 100)::bigint, 15),
           encode(bpcharsend(l_returnflag) || bpcharsend(l_linestatus), 'hex'),
           replace(concat(l_shipdate, l_commitdate, l_receiptdate), '-', ''),
           encode(bpcharsend(l_shipinstruct) || bpcharsend(l_shipmode)
                  || int2send(octet_length(l_comment)::int2) || textsend(l_comment), 'hex')))
FROM lineitem;

-- Files of 10 to 150 kB that, like photographs, do not compress.
CREATE TABLE pictures (id int, picture bytea);

CREATE PROCEDURE write_pictures(directory text, count int) LANGUAGE plpgsql AS $$
DECLARE
    object oid;
    noise bytea := (SELECT string_agg(sha512(int4send(i)), '') FROM generate_series(1, 20000) i);
BEGIN
    FOR i IN 1..count LOOP
        object := lo_from_bytea(0, substr(noise, 1 + pick(i, 1, 1000000), 10000 + pick(i, 2, 140000)));
        PERFORM lo_export(object, format('%s/%s.jpg', directory, i)), lo_unlink(object);
    END LOOP;
END $$;
