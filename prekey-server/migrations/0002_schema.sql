-- From version 1 to 2, for both databases. The rules at the top of `0001_schema.sql` hold here too.

ALTER TABLE devices ADD COLUMN tag BIGINT NOT NULL DEFAULT 0; -- the 8 bytes that go with `spent`
ALTER TABLE devices ADD COLUMN stock BIGINT NOT NULL DEFAULT 0; -- changes with its prekeys
ALTER TABLE devices ADD COLUMN protocol BIGINT NOT NULL DEFAULT 1;

-- `accounts.roster` in parts, so that a page of it is cheap. Part 0 is the first device. An account
-- from version 1 has none until it is looked up or changed.
CREATE TABLE roster_parts (
    account TEXT NOT NULL,
    seq BIGINT NOT NULL,
    head {bytes} NOT NULL, -- the chain's digest after this part
    encoded {bytes} NOT NULL, -- a `Roster` with only this part
    PRIMARY KEY (account, seq)
);

-- What became of the devices whose tokens no longer work.
CREATE TABLE removals (
    device BIGINT PRIMARY KEY,
    reason BIGINT NOT NULL, -- a `Removal`
    expires BIGINT NOT NULL
) {clustered};
CREATE INDEX removals_by_expiry ON removals (expires) WHERE device > 0;

-- `size` now includes the body, and a notice has the alias -1.
ALTER TABLE letters ADD COLUMN body BIGINT NOT NULL DEFAULT 0; -- an id in `bodies`, or 0
ALTER TABLE letters ADD COLUMN expires BIGINT NOT NULL DEFAULT 0; -- 0 unless it is ephemeral
DROP INDEX letters_in_order;
CREATE UNIQUE INDEX letters_in_order ON letters (device, seq, size, expires);
CREATE INDEX letters_by_alias ON letters (device, alias, seq) WHERE alias > 0;
CREATE INDEX letters_by_expiry ON letters (expires) WHERE expires > 0;

-- Ciphertexts that letters in several mailboxes share.
CREATE TABLE bodies (id BIGINT PRIMARY KEY, bytes {bytes} NOT NULL);

-- The rows of a body add up to the number of letters that name it. A mailbox lets go by adding a
-- negative row, and so waits for no other mailbox. The sweep adds them up.
CREATE TABLE body_counts (body BIGINT NOT NULL, letters BIGINT NOT NULL);
CREATE INDEX body_counts_by_body ON body_counts (body);
CREATE INDEX body_counts_released ON body_counts (body) WHERE letters < 0;

-- Parts of calls that a device has yet to make.
CREATE TABLE pieces (
    device BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    id {bytes} NOT NULL,
    size BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    bytes {bytes} NOT NULL,
    PRIMARY KEY (device, seq)
);
CREATE INDEX pieces_by_expiry ON pieces (expires) WHERE device > 0;

CREATE TABLE files (
    id BIGINT PRIMARY KEY, -- new for each upload, even under the same hash
    hash {bytes} NOT NULL, -- of the id that its sender chose
    account TEXT NOT NULL, -- empty once it has no owner
    length BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    dropped BIGINT NOT NULL -- 1 while the row only waits for chunks that were still on their way
);
CREATE UNIQUE INDEX files_by_hash ON files (hash) WHERE dropped = 0;
CREATE INDEX files_by_account ON files (account) WHERE length(account) > 0;
CREATE INDEX files_by_expiry ON files (expires) WHERE id > 0;

CREATE TABLE chunks (
    file BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    bytes {bytes} NOT NULL, -- empty if they are in the bucket
    PRIMARY KEY (file, seq)
);

ALTER TABLE devices ADD COLUMN seen BIGINT NOT NULL DEFAULT 0; -- the hour of its last call, or 0

-- What an account has waiting anywhere, for the operator.
CREATE INDEX shares_by_alias ON shares (alias) WHERE alias > 0;

CREATE TABLE bans (name TEXT PRIMARY KEY, since BIGINT NOT NULL) {clustered};

CREATE TABLE banned_identities (
    fingerprint {bytes} NOT NULL,
    account TEXT NOT NULL,
    PRIMARY KEY (fingerprint, account)
) {clustered};

-- An invite now goes with its last use. Until then, these are the accounts that it let in.
DELETE FROM invites WHERE uses = 0;
CREATE INDEX invites_by_expiry ON invites (expires);
CREATE TABLE invitees (
    invite {bytes} NOT NULL,
    alias BIGINT NOT NULL,
    PRIMARY KEY (invite, alias)
) {clustered};
