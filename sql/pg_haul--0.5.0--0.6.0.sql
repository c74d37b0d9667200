\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit
