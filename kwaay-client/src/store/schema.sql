-- Version 2 of a device's data. Times are seconds since 1970. A row with a `slot` has its `sealed`
-- column encrypted under that row of `keys`: see vault.rs.

CREATE TABLE keys (slot INTEGER PRIMARY KEY, key BLOB NOT NULL) STRICT;
CREATE TABLE free_slots (slot INTEGER PRIMARY KEY) STRICT;
CREATE TRIGGER slot_freed AFTER INSERT ON free_slots
BEGIN UPDATE keys SET key = zeroblob(32) WHERE slot = NEW.slot; END;

-- This device. Each of these tables but `tokens` has one row.

CREATE TABLE identity (party BLOB NOT NULL, digest_key BLOB NOT NULL) STRICT;

CREATE TABLE route (server TEXT, authority BLOB, client_key BLOB, token BLOB NOT NULL) STRICT;

-- The token that each address was given.
CREATE TABLE tokens (server TEXT PRIMARY KEY, token BLOB NOT NULL) STRICT;

CREATE TABLE stamp (number INTEGER NOT NULL, inode INTEGER, born INTEGER, changed INTEGER) STRICT;

-- `Device` in device.rs explains the columns.
CREATE TABLE device (
    registered INTEGER NOT NULL DEFAULT 0,
    asked_to TEXT,
    awaiting_since INTEGER,
    has_siblings INTEGER NOT NULL DEFAULT 0,
    pool INTEGER NOT NULL,
    pool_is_fixed INTEGER NOT NULL,
    sender_pool INTEGER NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0,
    tags BLOB NOT NULL DEFAULT x'0000000000000000',
    confirmed INTEGER NOT NULL DEFAULT -1,
    era INTEGER NOT NULL DEFAULT 0,
    stock_heard INTEGER NOT NULL DEFAULT 0,
    stock_taken INTEGER,
    uploads INTEGER NOT NULL DEFAULT 0,
    refill_failure TEXT,
    refill_at INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL DEFAULT 0,
    upkeep_at INTEGER NOT NULL DEFAULT 0,
    checked_at INTEGER NOT NULL DEFAULT 0,
    written_at INTEGER NOT NULL DEFAULT 0,
    arrivals INTEGER NOT NULL DEFAULT 0,
    line_up INTEGER,
    line_down INTEGER,
    line_ceiling INTEGER
) STRICT;

-- What the app is told until it dismisses it. `about` is an account, a device's number, or empty.
CREATE TABLE notices (kind TEXT NOT NULL, about TEXT NOT NULL, UNIQUE (kind, about)) STRICT;

-- Prekeys.

CREATE TABLE prekeys (
    id BLOB NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    batch BLOB NOT NULL,
    expires INTEGER NOT NULL,
    -- Whether the server hands it out, or will once it has its batch.
    offered INTEGER NOT NULL,
    -- The device's count of uploads when the server took its batch. Null until then.
    uploaded INTEGER,
    -- Set in the commit that fixes this prekey's only batch of handshakes: the time, and the
    -- count of spends that the server must confirm first.
    opened_at INTEGER,
    spend INTEGER,
    -- The one device that may use a prekey from a reset.
    reserved_for TEXT,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX prekeys_by_kind ON prekeys (kind, offered, expires, uploaded, opened_at, batch, id);
CREATE TRIGGER prekey_dropped AFTER DELETE ON prekeys
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- The reserved prekey that resets to a device carry at present.
CREATE TABLE reservations (
    peer TEXT PRIMARY KEY,
    prekey BLOB NOT NULL UNIQUE REFERENCES prekeys (id) ON DELETE CASCADE,
    made_at INTEGER NOT NULL,
    public BLOB NOT NULL
) STRICT;

-- Signed batches of prekeys that the server has not confirmed.
CREATE TABLE uploads (id BLOB NOT NULL UNIQUE, batch BLOB NOT NULL) STRICT;

-- Other accounts and devices.

CREATE TABLE contacts (
    account TEXT PRIMARY KEY,
    -- An encoded `ContactEntry`, which all devices of this account share.
    entry BLOB NOT NULL DEFAULT x'',
    blocked INTEGER NOT NULL DEFAULT 0,
    changed_at INTEGER NOT NULL DEFAULT 0,
    untold INTEGER NOT NULL DEFAULT 0,
    -- When to ask the server for the roster, if it is unknown or in doubt; and how often it was.
    lookup_at INTEGER,
    doubts INTEGER NOT NULL DEFAULT 0,
    lookup_failure TEXT,
    -- The limit on skipped keys: the time up to which its allowance is used.
    skips_until INTEGER NOT NULL DEFAULT 0,
    -- The count of arrivals when its identity last changed.
    renewed INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX contacts_in_doubt ON contacts (lookup_at) WHERE lookup_at IS NOT NULL;
CREATE INDEX contacts_untold ON contacts (account) WHERE untold;

-- A roster is adopted, or else proposed as an identity change. `head` is its last digest.
CREATE TABLE rosters (
    account TEXT NOT NULL REFERENCES contacts ON DELETE CASCADE,
    proposed INTEGER NOT NULL,
    head BLOB NOT NULL,
    roster BLOB NOT NULL,
    UNIQUE (account, proposed)
) STRICT;
CREATE INDEX rosters_proposed ON rosters (account) WHERE proposed;

-- This account's devices, the removed ones too.
CREATE TABLE siblings (
    number INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    labelled_at INTEGER NOT NULL,
    linked_at INTEGER NOT NULL,
    untold INTEGER NOT NULL
) STRICT;

-- Every device ever removed from this account. Its roster forgets them when it starts anew.
CREATE TABLE unlinked (fingerprint BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- `Peer` in peers.rs explains the columns.
CREATE TABLE peers (
    address TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES contacts ON DELETE CASCADE,
    fingerprint BLOB,
    outdated INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL DEFAULT 0,
    cause TEXT,
    leased_until INTEGER NOT NULL DEFAULT 0,
    resets_until INTEGER NOT NULL DEFAULT 0,
    owed TEXT,
    asking INTEGER NOT NULL DEFAULT 0,
    whole INTEGER NOT NULL DEFAULT 0,
    parts INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX peers_by_account ON peers (account);

-- The prekey from a device's last reset, for the next handshake.
CREATE TABLE reset_prekeys (
    peer TEXT PRIMARY KEY REFERENCES peers ON DELETE CASCADE,
    prekey BLOB NOT NULL
) STRICT;

CREATE TABLE sessions (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id BLOB NOT NULL,
    used INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    -- The peer's prekey that it began on, if this device began it.
    prekey BLOB,
    -- When it ends, once another has superseded it; and when its next skipped key does.
    expires INTEGER,
    keys_expire INTEGER,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL,
    UNIQUE (peer, id)
) STRICT;
CREATE INDEX sessions_superseded ON sessions (expires) WHERE expires IS NOT NULL;
CREATE INDEX sessions_skipping ON sessions (keys_expire) WHERE keys_expire IS NOT NULL;
CREATE TRIGGER session_dropped AFTER DELETE ON sessions
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- The large parts of a session, apart from the state that each message rewrites: the identity at
-- its other end, and its handshake until a first message takes that along.
CREATE TABLE openings (
    peer TEXT NOT NULL,
    id BLOB NOT NULL,
    identity BLOB NOT NULL,
    handshake BLOB,
    UNIQUE (peer, id),
    FOREIGN KEY (peer, id) REFERENCES sessions (peer, id) ON DELETE CASCADE
) STRICT;

-- Sessions that this device has ended, until the peer confirms an envelope later than `after`.
CREATE TABLE ended (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id BLOB NOT NULL,
    prekey BLOB,
    after INTEGER NOT NULL,
    UNIQUE (peer, id)
) STRICT;

-- The outbox. outbox.rs explains the columns.

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    author INTEGER NOT NULL,
    sender INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    conversation TEXT,
    digest BLOB,
    expires INTEGER,
    open INTEGER NOT NULL DEFAULT 1,
    UNIQUE (id, author)
) STRICT;
CREATE INDEX messages_by_age ON messages (open, expires);

CREATE TABLE bodies (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE TRIGGER body_dropped AFTER DELETE ON bodies
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- Attachments that the server does not have whole yet.
CREATE TABLE files (
    id BLOB NOT NULL UNIQUE,
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    length INTEGER NOT NULL,
    retry_at INTEGER NOT NULL DEFAULT 0,
    cause TEXT
) STRICT;
CREATE INDEX files_by_message ON files (message);

CREATE TRIGGER message_closed AFTER UPDATE OF open ON messages WHEN NOT NEW.open
BEGIN DELETE FROM bodies WHERE message = NEW.seq; DELETE FROM files WHERE message = NEW.seq; END;

CREATE TABLE recipients (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    account TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT,
    identity BLOB,
    exposures INTEGER NOT NULL DEFAULT 0,
    round INTEGER NOT NULL DEFAULT 0,
    untold INTEGER NOT NULL DEFAULT 0,
    dismissed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message, account)
) STRICT, WITHOUT ROWID;
CREATE INDEX recipients_under_way ON recipients (account, message) WHERE state IN ('queued', 'sent');
CREATE INDEX recipients_undelivered ON recipients (message)
    WHERE state IN ('unconfirmed', 'failed') AND NOT dismissed;
CREATE INDEX recipients_untold ON recipients (message) WHERE untold;

-- Each change of a recipient's state, for a day.
CREATE TABLE ticks (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL,
    account TEXT NOT NULL,
    state TEXT NOT NULL,
    cause TEXT,
    at INTEGER NOT NULL
) STRICT;

-- A message's way to one device. Dropping its envelope has it encrypted anew.
CREATE TABLE deliveries (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    account TEXT NOT NULL,
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    state TEXT NOT NULL DEFAULT 'queued',
    envelope INTEGER REFERENCES envelopes ON DELETE SET NULL,
    PRIMARY KEY (message, account, peer)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_by_peer ON deliveries (peer);
CREATE INDEX deliveries_by_envelope ON deliveries (envelope) WHERE envelope IS NOT NULL;
CREATE INDEX deliveries_open ON deliveries (message) WHERE state IN ('queued', 'sent');
CREATE INDEX deliveries_to_encrypt ON deliveries (peer, message)
    WHERE envelope IS NULL AND state IN ('queued', 'sent');

CREATE VIEW unencrypted AS SELECT peer, message FROM deliveries INDEXED BY deliveries_to_encrypt
    WHERE envelope IS NULL AND state IN ('queued', 'sent');

CREATE TRIGGER delivery_ended AFTER UPDATE OF state ON deliveries
WHEN NEW.state NOT IN ('queued', 'sent')
BEGIN DELETE FROM envelopes WHERE seq = NEW.envelope; END;

CREATE TRIGGER delivery_dropped AFTER DELETE ON deliveries
BEGIN DELETE FROM envelopes WHERE seq = OLD.envelope; END;

-- envelopes.rs explains the columns.
CREATE TABLE envelopes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id BLOB NOT NULL,
    session BLOB,
    message INTEGER,
    shared INTEGER NOT NULL,
    opens INTEGER NOT NULL,
    riding INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    -- When to ask the server whether it still has it. Null while it waits to be posted.
    check_at INTEGER,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX envelopes_by_session ON envelopes (peer, session, id);
CREATE INDEX envelopes_unposted ON envelopes (riding, peer) WHERE check_at IS NULL;
CREATE INDEX envelopes_posted ON envelopes (check_at) WHERE check_at IS NOT NULL;

-- Receipts and resets that this device owes and has not put into envelopes.

CREATE TABLE receipts (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    owed_at INTEGER NOT NULL,
    PRIMARY KEY (peer, id, sent_at)
) STRICT, WITHOUT ROWID;

CREATE TABLE resets (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    session BLOB NOT NULL,
    owed_at INTEGER NOT NULL,
    UNIQUE (peer, session)
) STRICT;

-- What comes in. `seq` is the place in the order of arrival, in each of these tables.

-- The ids of each page that is stored and not acknowledged, as an encoded `Acknowledge`.
CREATE TABLE pages (seq INTEGER PRIMARY KEY, ids BLOB NOT NULL) STRICT;

-- Envelopes that wait for a handshake.
CREATE TABLE incoming (
    seq INTEGER PRIMARY KEY,
    sender TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    session BLOB NOT NULL,
    kind TEXT NOT NULL,
    arrived_at INTEGER NOT NULL,
    -- A ratchet message, or a reset's prekey.
    content BLOB NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX incoming_by_sender ON incoming (sender);

-- The handshakes of those envelopes, until their prekey is spent.
CREATE TABLE handshakes (
    envelope INTEGER PRIMARY KEY REFERENCES incoming,
    sender TEXT NOT NULL,
    prekey BLOB NOT NULL REFERENCES prekeys (id) ON DELETE CASCADE,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX handshakes_by_prekey ON handshakes (prekey);
CREATE INDEX handshakes_by_sender ON handshakes (sender);

-- What a handshake gave. It becomes a session once the envelope's message decrypts.
CREATE TABLE agreed (
    envelope INTEGER PRIMARY KEY REFERENCES incoming ON DELETE CASCADE,
    identity BLOB NOT NULL,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE TRIGGER agreed_dropped AFTER DELETE ON agreed
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- Payloads from an identity that is not trusted.
CREATE TABLE held (
    seq INTEGER PRIMARY KEY,
    account TEXT NOT NULL,
    device INTEGER NOT NULL,
    fingerprint BLOB NOT NULL,
    envelope BLOB NOT NULL,
    size INTEGER NOT NULL,
    -- Since when it has waited for a look-up. Null once it waits for the user.
    looking_since INTEGER,
    identity BLOB NOT NULL,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX held_by_writer ON held (account, device, fingerprint, size);
CREATE INDEX held_looking ON held (looking_since) WHERE looking_since IS NOT NULL;
CREATE TRIGGER held_dropped AFTER DELETE ON held
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- Unread messages, each as an encoded `Payload`.
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY,
    sender TEXT NOT NULL,
    id TEXT NOT NULL,
    size INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX inbox_sizes ON inbox (size);
CREATE TRIGGER message_read AFTER DELETE ON inbox
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- Ephemeral messages, likewise.
CREATE TABLE signals (
    seq INTEGER PRIMARY KEY,
    sender TEXT NOT NULL,
    arrived_at INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE TRIGGER signal_dropped AFTER DELETE ON signals
BEGIN INSERT INTO free_slots VALUES (OLD.slot); END;

-- Envelopes that opened, and reset prekeys that were used.
CREATE TABLE seen (
    seq INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    seen_at INTEGER NOT NULL,
    -- For a message: a digest of its author, id and time; its sender's fingerprint; its id and time.
    message BLOB,
    fingerprint BLOB,
    id TEXT,
    sent_at INTEGER
) STRICT;
CREATE INDEX seen_messages ON seen (message) WHERE message IS NOT NULL;
