COPY (SELECT WHERE false) TO PROGRAM 'rm -r haul';

DROP VIEW last_rejects;
DROP FUNCTION counts;
DROP EXTENSION pg_haul;
SELECT count(*) AS left_behind FROM pg_class WHERE relnamespace = 'haul'::regnamespace;
