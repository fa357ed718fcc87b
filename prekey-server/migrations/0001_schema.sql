-- The schema for both databases. `db/schema.rs` fills in the few words that differ.
-- PostgreSQL keeps a checksum of this text, comments included, so it can never be edited.
-- Times are seconds since 1970. No column is ever NULL. Every table below `devices` is keyed by
-- the device that owns the mailbox, and is written only under a lock on that device's row, but for
-- the sweep of `allowances`.
-- Each index by time has the condition `device > 0`, which always holds and only the sweep states.
-- A planner therefore cannot choose it for one device's rows, and read every other device's too.

CREATE TABLE secrets (name TEXT PRIMARY KEY, value {bytes} NOT NULL);

CREATE TABLE invites (
    hash {bytes} PRIMARY KEY,
    uses BIGINT NOT NULL,
    expires BIGINT NOT NULL
);

CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    created BIGINT NOT NULL,
    statements BIGINT NOT NULL,
    roster {bytes} NOT NULL
);

CREATE TABLE devices (
    id BIGINT PRIMARY KEY, -- 63 bits of token_hash
    token_hash {bytes} NOT NULL,
    account TEXT NOT NULL,
    number BIGINT NOT NULL,
    suite TEXT NOT NULL,
    fingerprint {bytes} NOT NULL,
    spent BIGINT NOT NULL,
    joining_until BIGINT NOT NULL -- 0 once it is in the roster
) {clustered};
CREATE INDEX devices_by_address ON devices (account, number);
CREATE INDEX devices_joining ON devices (joining_until) WHERE joining_until > 0;

CREATE TABLE identities (device BIGINT PRIMARY KEY, encoded {bytes} NOT NULL);

-- A row outlives its keys, so that a repeated upload brings none back.
CREATE TABLE batches (
    device BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    id {bytes} NOT NULL,
    expires BIGINT NOT NULL,
    readable BIGINT NOT NULL, -- how many sender prekeys `body` holds
    body {bytes} NOT NULL, -- a whole sender batch, or a receiver batch's header and signature
    PRIMARY KEY (device, seq)
);
CREATE UNIQUE INDEX batches_by_id ON batches (device, id);
CREATE INDEX batches_readable ON batches (device, seq) WHERE readable > 0;
CREATE INDEX batches_by_expiry ON batches (expires) WHERE device > 0;

-- All that a claim rewrites. The keys lie apart, in `prekey_keys`.
CREATE TABLE prekeys (
    device BIGINT NOT NULL,
    holder BIGINT NOT NULL, -- -1: shared, 0: unclaimed, else the device that claimed it
    seq BIGINT NOT NULL, -- 128 times the batch's seq, plus the index
    id {bytes} NOT NULL,
    expires BIGINT NOT NULL,
    handshakes BIGINT NOT NULL,
    PRIMARY KEY (device, holder, seq)
) {clustered};

CREATE TABLE prekey_keys (
    device BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    keys {bytes} NOT NULL,
    PRIMARY KEY (device, seq)
);

-- Who was given a shared prekey.
CREATE TABLE entries (
    device BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    alias BIGINT NOT NULL, -- a keyed hash of the sender's account
    holder BIGINT NOT NULL,
    paid BIGINT NOT NULL, -- 1 if the next handshake is already counted against the claim limit
    used BIGINT NOT NULL, -- 1 if it counts in prekeys.handshakes
    PRIMARY KEY (device, seq, alias, holder)
) {clustered};

CREATE TABLE seals (
    device BIGINT NOT NULL,
    id {bytes} NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (device, id)
) {clustered};
CREATE INDEX seals_by_expiry ON seals (expires) WHERE device > 0;

-- Rate limits that hold across processes. Alias 0 is the device's own.
CREATE TABLE allowances (
    device BIGINT NOT NULL,
    alias BIGINT NOT NULL,
    full_at BIGINT NOT NULL, -- microseconds
    PRIMARY KEY (device, alias)
) {clustered};

CREATE TABLE letters (
    device BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    id {bytes} NOT NULL,
    sender TEXT NOT NULL,
    alias BIGINT NOT NULL,
    size BIGINT NOT NULL,
    posted BIGINT NOT NULL,
    prekey {bytes} NOT NULL, -- the id that its handshake names, or empty
    envelope {bytes} NOT NULL
);
CREATE UNIQUE INDEX letters_in_order ON letters (device, seq, size);
CREATE UNIQUE INDEX letters_by_id ON letters (device, id, sender);
CREATE INDEX letters_by_prekey ON letters (device, prekey, sender) WHERE length(prekey) > 0;
CREATE INDEX letters_by_age ON letters (posted) WHERE device > 0;

-- What each sender has waiting in a mailbox. Alias 0 is the total.
CREATE TABLE shares (
    device BIGINT NOT NULL,
    alias BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (device, alias)
) {clustered};
