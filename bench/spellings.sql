-- The table of bench/spellings.sh, and its rows in several spellings.

CREATE TABLE ledger (id bigint, booked date, due date, entered timestamp, account text,
                     units int, amount numeric(14,2), balance numeric(14,2), rate float8);

CREATE VIEW ledger_values AS
SELECT i AS id, date '2015-01-01' + pick(i, 1, 4000) AS booked,
       date '2015-02-01' + pick(i, 2, 4000) AS due,
       timestamp '2015-01-01' + pick(i, 3, 345600000) * interval '1 second' AS entered,
       'account ' || pick(i, 4, 50000) AS account, pick(i, 5, 30000) AS units,
       (pick(i, 6, 2000000) - 500000) * 0.01 AS amount, pick(i, 7, 900000000) * 0.01 AS balance,
       pick(i, 8, 1000000) * 0.0001 AS rate
FROM numbers;

CREATE VIEW ledger_masks_rows (a, b, c, d, e, f, g, h, i) AS
SELECT id, to_char(booked, 'DD.MM.YYYY'), to_char(due, 'DD.MM.YYYY'),
       to_char(entered, 'DD.MM.YYYY HH24:MI:SS'), account, units, amount, balance, rate
FROM ledger_values;

CREATE VIEW ledger_american_rows (a, b, c, d, e, f, g, h, i) AS
SELECT id, to_char(booked, 'FMMM/FMDD/YYYY'), to_char(due, 'FMMM/FMDD/YYYY'),
       to_char(entered, 'FMMM/FMDD/YYYY FMHH12:MI:SS AM'), account, units, amount, balance, rate
FROM ledger_values;

-- No other field has a point or a comma, so that tr can make these numbers plain.
CREATE VIEW ledger_marks_rows (a, b, c, d, e, f, g, h, i) AS
SELECT id, booked, due, entered, account, translate(to_char(units, 'FM99,990'), ',', '.'),
       translate(to_char(amount, 'FM99,990.00'), '.,', ',.'),
       translate(to_char(balance, 'FM9,999,990.00'), '.,', ',.'), translate(rate::text, '.', ',')
FROM ledger_values;

CREATE VIEW ledger_unstated_rows (a, b, c, d, e, f, g, h, i) AS
SELECT id, to_char(booked, 'DD Mon YYYY'), to_char(due, 'YYYY/MM/DD'),
       to_char(entered, 'DD-Mon-YYYY HH24:MI'), account, units, translate(amount::text, '.', ','),
       translate(balance::text, '.', ','), translate(rate::text, '.', ',')
FROM ledger_values;
