-- farlock's one table, for SQLite 3.37+. Times are microseconds since 1970 by the host's clock.
CREATE TABLE IF NOT EXISTS farlock (
    lock_key    BLOB    NOT NULL,             -- namespace/name
    slot        BLOB    NOT NULL DEFAULT x'', -- empty in a lock's own row, else lock_value
    lock_value  BLOB    NOT NULL,             -- the claim's id
    mode        TEXT    NOT NULL,             -- free, excl, writ, read or COUNT/LIMIT
    ticket      INTEGER NOT NULL,
    line_ticket INTEGER NOT NULL DEFAULT 0,
    expire_time INTEGER NOT NULL,
    keep_time   INTEGER NOT NULL DEFAULT 0,
    revoked     INTEGER NOT NULL DEFAULT 0,
    claimant    BLOB    NOT NULL DEFAULT x'',
    PRIMARY KEY (lock_key, slot)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS farlock_line ON farlock (lock_key, line_ticket) WHERE slot <> x'';
