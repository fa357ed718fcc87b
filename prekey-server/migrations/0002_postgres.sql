-- What PostgreSQL needs on top of `0002_schema.sql`.

-- Which process holds a long poll of which device. Each fills it anew after a crash or a failover.
CREATE UNLOGGED TABLE kwaay_waiting (
    device BIGINT NOT NULL,
    process BIGINT NOT NULL,
    PRIMARY KEY (device, process)
);

-- Whose turn it is to sweep. It has one row.
CREATE TABLE kwaay_sweeper (process BIGINT PRIMARY KEY, until TIMESTAMPTZ NOT NULL);
INSERT INTO kwaay_sweeper VALUES (0, '-infinity');

ALTER TABLE roster_parts ALTER encoded SET STORAGE EXTERNAL;
ALTER TABLE bodies ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE pieces ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE roster_parts ALTER account SET (n_distinct = 1);
ALTER TABLE chunks ALTER bytes SET STORAGE EXTERNAL;
