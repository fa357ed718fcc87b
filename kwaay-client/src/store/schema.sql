-- Version 1 of a device's store. Times are seconds since 1970. A column marked "sealed" is
-- encrypted under the store key, and must stay the last of its table: see cipher.rs.

CREATE TABLE device (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    key_kind TEXT NOT NULL,
    salt BLOB NOT NULL,
    server TEXT,
    authority BLOB,
    pool INTEGER NOT NULL,
    registered INTEGER NOT NULL DEFAULT 0,
    -- From registering until the next look-up of the own account: 1 to join it, 0 to found it.
    asked_to_join INTEGER,
    -- How many prekeys this device has spent. A server that knows of more reveals a restore.
    spent INTEGER NOT NULL DEFAULT 0,
    restored INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL DEFAULT 0,
    refill_error TEXT,
    -- The last account that wrote in a later format, until the app dismisses that.
    newer_from TEXT
) STRICT;

CREATE TABLE identity (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    -- Sealed: the bearer token, then the identity's secrets.
    secrets BLOB NOT NULL
) STRICT;

CREATE TABLE client_key (
    -- A new identity brings a new store key, and so takes this row with it.
    id INTEGER PRIMARY KEY REFERENCES identity ON DELETE CASCADE,
    -- Sealed: a KEMTLS client certificate and its secret key.
    pem BLOB NOT NULL
) STRICT;

CREATE TABLE prekeys (
    id BLOB NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('one-time', 'shared', 'sender', 'reserved')),
    batch BLOB NOT NULL,
    expires INTEGER NOT NULL,
    -- Set in the commit that fixes this prekey's only batch of handshakes.
    opened_at INTEGER,
    -- The one device that may use a prekey from a reset.
    reserved_for TEXT,
    -- Sealed.
    secret BLOB NOT NULL
) STRICT;
CREATE INDEX prekeys_by_age ON prekeys (kind, expires);

-- The reserved prekey that resets to a device carry at present.
CREATE TABLE reservations (
    peer TEXT PRIMARY KEY,
    prekey BLOB NOT NULL UNIQUE REFERENCES prekeys (id) ON DELETE CASCADE,
    made_at INTEGER NOT NULL,
    public BLOB NOT NULL
) STRICT;
CREATE INDEX reservations_by_age ON reservations (made_at);

-- Batches of prekeys that the server has not confirmed.
CREATE TABLE uploads (id BLOB NOT NULL UNIQUE, batch BLOB NOT NULL) STRICT;

CREATE TABLE contacts (
    account TEXT PRIMARY KEY,
    blocked INTEGER NOT NULL DEFAULT 0,
    -- When to ask the server for the roster, if it is unknown or in doubt.
    lookup_at INTEGER,
    -- A changed identity that waits for the app's word.
    proposed BLOB,
    roster BLOB
) STRICT;
CREATE INDEX contacts_in_doubt ON contacts (lookup_at) WHERE lookup_at IS NOT NULL;
CREATE INDEX contacts_changed ON contacts (account) WHERE proposed IS NOT NULL;

-- Every device ever removed from the own account. Its roster forgets them when it starts anew.
CREATE TABLE unlinked (fingerprint BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Other devices.
CREATE TABLE peers (
    address TEXT PRIMARY KEY,
    account TEXT NOT NULL REFERENCES contacts ON DELETE CASCADE,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_at INTEGER NOT NULL DEFAULT 0,
    cause TEXT,
    -- The rate limit on resets: the time up to which its allowance is used.
    resets_until INTEGER NOT NULL DEFAULT 0,
    -- From that device's last reset, for the next handshake.
    reset_prekey BLOB
) STRICT;
CREATE INDEX peers_by_account ON peers (account);

CREATE TABLE sessions (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id BLOB NOT NULL,
    used INTEGER NOT NULL,
    identity BLOB NOT NULL,
    -- Sealed.
    state BLOB NOT NULL,
    UNIQUE (peer, id)
) STRICT;

-- The outbox.

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    account TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    -- Set by the first sync, when the clock has been checked.
    expires INTEGER,
    state TEXT NOT NULL DEFAULT 'queued',
    cause TEXT,
    -- Whether some device may still need the body.
    open INTEGER NOT NULL DEFAULT 1,
    dismissed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX messages_by_age ON messages (open, expires);
CREATE INDEX messages_by_state ON messages (state, dismissed, account);

CREATE TABLE bodies (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    -- Sealed.
    body BLOB NOT NULL
) STRICT;

CREATE TRIGGER message_closed AFTER UPDATE OF open ON messages WHEN NOT NEW.open
BEGIN DELETE FROM bodies WHERE message = NEW.seq; END;

-- A message's way to one device. Dropping its envelope has it encrypted anew.
CREATE TABLE deliveries (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    state TEXT NOT NULL DEFAULT 'queued',
    envelope INTEGER REFERENCES envelopes ON DELETE SET NULL,
    PRIMARY KEY (message, peer)
) STRICT, WITHOUT ROWID;
CREATE INDEX deliveries_by_peer ON deliveries (peer);
CREATE INDEX deliveries_by_envelope ON deliveries (envelope) WHERE envelope IS NOT NULL;
CREATE INDEX deliveries_to_encrypt ON deliveries (peer, message)
    WHERE envelope IS NULL AND state IN ('queued', 'sent');

CREATE VIEW unencrypted AS SELECT peer, message FROM deliveries INDEXED BY deliveries_to_encrypt
    WHERE envelope IS NULL AND state IN ('queued', 'sent');

CREATE TRIGGER delivery_ended AFTER UPDATE OF state ON deliveries
WHEN NEW.state NOT IN ('queued', 'sent')
BEGIN DELETE FROM envelopes WHERE seq = NEW.envelope; END;

CREATE TRIGGER delivery_dropped AFTER DELETE ON deliveries
BEGIN DELETE FROM envelopes WHERE seq = OLD.envelope; END;

CREATE TABLE envelopes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id BLOB NOT NULL,
    -- Null for a reset.
    session BLOB,
    post_at INTEGER NOT NULL DEFAULT 0,
    -- Set for receipts and resets, which are posted once. Others live as long as their delivery.
    expires INTEGER,
    bytes BLOB NOT NULL
) STRICT;
CREATE INDEX envelopes_by_peer ON envelopes (peer, post_at);
CREATE INDEX envelopes_resets ON envelopes (peer, id) WHERE session IS NULL;
CREATE INDEX envelopes_due ON envelopes (post_at, peer);
CREATE INDEX envelopes_by_age ON envelopes (expires) WHERE expires IS NOT NULL;

-- Receipts and resets that this device owes and has not put into envelopes.

CREATE TABLE receipts (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    id TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    owed_at INTEGER NOT NULL,
    UNIQUE (peer, id, sent_at)
) STRICT;

CREATE TABLE resets (
    peer TEXT NOT NULL REFERENCES peers ON DELETE CASCADE,
    session BLOB NOT NULL,
    owed_at INTEGER NOT NULL,
    UNIQUE (peer, session)
) STRICT;

-- The inbox.

-- Envelopes that are acknowledged and not yet opened.
CREATE TABLE incoming (
    seq INTEGER PRIMARY KEY,
    sender TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    session BLOB NOT NULL,
    is_reset INTEGER NOT NULL,
    -- A ratchet message, or a reset's prekey.
    content BLOB NOT NULL
) STRICT;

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
    -- Sealed.
    state BLOB NOT NULL
) STRICT;

CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    account TEXT NOT NULL,
    device INTEGER NOT NULL,
    id TEXT NOT NULL,
    recipient TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    message BLOB NOT NULL,
    size INTEGER NOT NULL,
    -- The identity that wrote it, for as long as that is not trusted.
    held BLOB,
    -- Sealed.
    body BLOB NOT NULL
) STRICT;
CREATE INDEX inbox_sizes ON inbox (size);
CREATE INDEX inbox_held ON inbox (account) WHERE held IS NOT NULL;

-- Envelopes that opened, and reset prekeys that were used.
CREATE TABLE seen (
    digest BLOB PRIMARY KEY,
    seen_at INTEGER NOT NULL,
    -- For a message: a digest of its sender, id and time; its sender's fingerprint; its id and time.
    message BLOB,
    fingerprint BLOB,
    id TEXT,
    sent_at INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX seen_by_age ON seen (seen_at);
CREATE INDEX seen_messages ON seen (message) WHERE message IS NOT NULL;
