-- farlock's one table, for MySQL 8+ and MariaDB 10.6+. Times are microseconds since 1970 by the
-- server's clock.
CREATE TABLE IF NOT EXISTS farlock (
    lock_key    VARBINARY(577) NOT NULL,            -- namespace/name
    slot        VARBINARY(24)  NOT NULL DEFAULT '', -- empty in a lock's own row, else lock_value
    lock_value  VARBINARY(320) NOT NULL,            -- the claim's id
    mode        VARBINARY(24)  NOT NULL,            -- free, excl, writ, read or COUNT/LIMIT
    ticket      BIGINT         NOT NULL,
    line_ticket BIGINT         NOT NULL DEFAULT 0,
    expire_time BIGINT         NOT NULL,
    keep_time   BIGINT         NOT NULL DEFAULT 0,
    revoked     TINYINT        NOT NULL DEFAULT 0,
    claimant    VARBINARY(600) NOT NULL DEFAULT '',
    PRIMARY KEY (lock_key, slot),
    KEY farlock_line (lock_key, line_ticket)
) ENGINE = InnoDB;
