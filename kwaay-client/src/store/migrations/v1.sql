-- Copies version 1, attached as `v1`, into an empty version 2. v1.rs then fills in what is sealed.

INSERT INTO tokens SELECT server, token FROM route WHERE server IS NOT NULL;

-- A pool of 32 was the default, and now follows its use.
INSERT INTO device (registered, asked_to, pool, pool_is_fixed, sender_pool, spent, arrivals)
SELECT registered, CASE asked_to_join WHEN 1 THEN 'join' WHEN 0 THEN 'found' END,
       pool, pool != 32, 16, spent,
       (SELECT ifnull(max(seq), 0) FROM v1.inbox) + (SELECT ifnull(max(seq), 0) FROM v1.incoming)
FROM v1.device;

INSERT INTO notices SELECT 'restored', '' FROM v1.device WHERE restored;
INSERT INTO notices SELECT 'newer-format', newer_from FROM v1.device WHERE newer_from IS NOT NULL;

INSERT INTO prekeys (rowid, id, kind, batch, expires, offered, uploaded, opened_at, spend, reserved_for, slot, sealed)
SELECT rowid, id, kind, batch, expires, kind != 'reserved' AND opened_at IS NULL,
       iif(batch IN (SELECT id FROM v1.uploads), NULL, 0),
       opened_at, iif(opened_at IS NULL, NULL, (SELECT spent FROM v1.device)), reserved_for, 0, x''
FROM v1.prekeys;
INSERT INTO reservations SELECT * FROM v1.reservations;
INSERT INTO uploads SELECT * FROM v1.uploads;

INSERT INTO contacts (account, blocked, lookup_at) SELECT account, blocked, lookup_at FROM v1.contacts;
INSERT INTO unlinked SELECT * FROM v1.unlinked;
INSERT INTO peers (address, account, outdated, failures, resets_until)
SELECT address, account, 1, failures, resets_until FROM v1.peers;
INSERT INTO reset_prekeys SELECT address, reset_prekey FROM v1.peers WHERE reset_prekey IS NOT NULL;

-- Each session's skipped keys get their age at the next upkeep.
INSERT INTO sessions (rowid, peer, id, used, fingerprint, keys_expire, slot, sealed)
SELECT rowid, peer, id, used, x'', 0, 0, x'' FROM v1.sessions;
INSERT INTO openings SELECT peer, id, identity, NULL FROM v1.sessions;

INSERT INTO messages (seq, id, author, sender, sent_at, expires, open)
SELECT seq, id, (SELECT number FROM siblings), (SELECT number FROM siblings), sent_at, expires, open
FROM v1.messages;

-- Version 1 kept sentences for causes. It also said "failed" of what may have arrived, and kept no
-- count of its posts. So whatever has had a device to go to may have got there.
WITH old AS (
    SELECT *, CASE
        WHEN cause LIKE 'there is no account%' THEN 'unknown-account'
        WHEN cause LIKE '% is blocked;%' THEN 'blocked'
        WHEN cause LIKE '% was removed from the contacts' THEN 'forgotten'
        WHEN cause LIKE '% uses the suite %' THEN 'suite-mismatch'
        WHEN state = 'failed' THEN 'too-large'
        WHEN state = 'unconfirmed' THEN 'expired'
    END AS kind,
    EXISTS (SELECT 1 FROM v1.deliveries JOIN v1.peers ON address = peer
            WHERE message = seq AND peers.account = messages.account) AS addressed
    FROM v1.messages
)
INSERT INTO recipients (message, account, state, cause, exposures, dismissed)
SELECT seq, account,
       iif(state = 'failed' AND kind != 'too-large' AND (addressed OR kind = 'forgotten'), 'unconfirmed', state),
       kind, addressed OR state = 'sent', dismissed
FROM old;

INSERT INTO envelopes (seq, peer, id, session, message, shared, opens, riding, made_at, check_at, bytes)
SELECT seq, peer, id, session, (SELECT message FROM v1.deliveries WHERE envelope = seq), 0, 0, 0,
       ifnull(expires, 0) - 30 * 86400, nullif(post_at, 0), bytes
FROM v1.envelopes;
INSERT INTO deliveries
SELECT message, account, peer, iif(state = 'failed', (SELECT max(r.state) FROM recipients AS r
           WHERE r.message = deliveries.message), state), envelope
FROM v1.deliveries JOIN v1.peers ON address = peer;
INSERT INTO receipts SELECT * FROM v1.receipts;
INSERT INTO resets SELECT * FROM v1.resets;

-- What is not opened yet comes after all of the inbox.
INSERT INTO incoming
SELECT seq + (SELECT ifnull(max(seq), 0) FROM v1.inbox), sender, digest, session,
       iif(is_reset, 'reset', 'ciphertext'), 0, content, x''
FROM v1.incoming;
INSERT INTO handshakes
SELECT envelope + (SELECT ifnull(max(seq), 0) FROM v1.inbox), sender, prekey, bytes FROM v1.handshakes;

-- A held message now counts as stored only once it is released.
INSERT INTO seen (digest, seen_at, message, fingerprint, id, sent_at)
SELECT digest, seen_at,
       iif(message IN (SELECT message FROM v1.inbox WHERE held IS NOT NULL), NULL, message),
       fingerprint, id, sent_at
FROM v1.seen;
