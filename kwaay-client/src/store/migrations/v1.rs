//! From version 1, in which `store.db` held everything, and only secrets and bodies were encrypted.

use std::path::Path;
use std::time::SystemTime;

use kwaay_core::{Address, Identity, Name, Party, Roster, Session, Time};
use kwaay_primitives::aead::{self, NONCE_LEN};
use kwaay_primitives::{Digest, Secret};
use kwaay_proto::payload::Content;
use kwaay_proto::{ContactEntry, Payload, Text, Token};
use prost::Message;
use rand::{RngExt, SeedableRng};
use zeroize::Zeroizing;

use crate::error::Result;
use crate::format::{Body, Entry};
use crate::store::data::Data;
use crate::store::front::{self, LockedKey};
use crate::store::sql::{Sql, record};
use crate::store::vault::Sealed;
use crate::store::{DOMAIN, HeldPayload, MAILBOX, Mode, Origin, Rng, Tx};
use crate::{KeyKind, StoreError, StoreKey};

record! {
    struct OldDevice {
        key_kind: KeyKind,
        salt: [u8; 16],
        server: Option<String>,
        authority: Option<Vec<u8>>,
        secrets: Vec<u8>,
    }
}

record! {
    struct OldSecret {
        rowid: i64,
        identity: Vec<u8>,
        state: Vec<u8>,
    }
}

record! {
    struct OldContact {
        account: Name,
        blocked: bool,
        roster: Option<Vec<u8>>,
        proposed: Option<Vec<u8>>,
    }
}

record! {
    struct OldMessage {
        account: Name,
        device: u32,
        id: String,
        recipient: String,
        sent_at: i64,
        held: Option<Vec<u8>>,
        envelope: Option<Digest>,
        body: Vec<u8>,
    }
}

/// Opens version 1's values: `length ‖ ciphertext ‖ zeros ‖ salt`.
struct OldCipher(Secret<32>);

pub(in crate::store) fn has_device(front: Sql<'_>) -> Result<bool> {
    front.exists("SELECT 1 FROM device", &[])
}

/// Builds `data.db` whole, and only then empties `store.db`. Until the caller commits that, the
/// store is still one of version 1, and the next try starts over.
pub(super) fn migrate(front: Sql<'_>, folder: &Path, user: &StoreKey, rng: &mut Rng) -> Result<()> {
    let old: OldDevice = front.one("SELECT {*} FROM device, identity", &[])?;
    user.expect(old.key_kind)?;
    let cipher = OldCipher(user.derive(folder, &old.salt)?);
    let secrets =
        cipher.open("identity", &old.secrets).or(Err(StoreError::WrongKey(old.key_kind)))?;
    let key = Secret::random(&mut **rng);
    let rng = Box::new(rand::rngs::StdRng::from_rng(rng));
    copy(&old, &cipher, &secrets, Data::create(folder, &key, rng), folder)
        .inspect_err(|_| Data::remove(folder))?;
    super::clear(front)?;
    LockedKey::under(&key, old.key_kind, old.salt, &cipher.0).save(front)
}

fn copy(
    old: &OldDevice,
    cipher: &OldCipher,
    secrets: &[u8],
    data: Result<Data>,
    folder: &Path,
) -> Result<()> {
    let (token, exported): (&Token, _) =
        secrets.split_first_chunk().ok_or(StoreError::damaged("no token"))?;
    let party = Party::import(exported).map_err(StoreError::damaged)?;
    let address: Address = String::from_utf8_lossy(party.peer().address()).parse()?;
    let mut data = data?;
    let file = folder.join(front::FILE);
    data.sql().run("ATTACH ? AS v1 KEY ''", &[&file.as_os_str().as_encoded_bytes()])?;
    // Deferred, since the caller holds the lock for writing to the attached file.
    data.transaction(Mode::Read, |data| {
        let sql = data.sql();
        let client_key = sql.first::<Vec<u8>>("SELECT pem FROM v1.client_key", &[])?;
        let client_key = client_key.map(|pem| cipher.open("client key", &pem)).transpose()?;
        sql.run(
            "INSERT INTO main.identity VALUES (?, ?)",
            &[&exported, &data.rng.borrow_mut().random::<[u8; 32]>()],
        )?;
        sql.run(
            "INSERT INTO route VALUES (?, ?, ?, ?)",
            &[&old.server, &old.authority, &client_key, token],
        )?;
        sql.run("INSERT INTO siblings VALUES (?, '', 0, 0, 0)", &[&address.device])?;
        sql.0.execute_batch(include_str!("v1.sql"))?;
        data.apply((&party, &address), (Mode::Lazy, Time::from(SystemTime::now()).unix()), |tx| {
            copy_secrets(tx, cipher)?;
            copy_contacts(tx)?;
            copy_messages(tx, cipher)
        })
    })?;
    data.sql().run("DETACH v1", &[])?;
    data.checkpoint()
}

fn copy_secrets(tx: &Tx<'_>, cipher: &OldCipher) -> Result<()> {
    let identity = |bytes: &[u8]| Identity::from_bytes(bytes).map_err(StoreError::damaged);
    for old in tx.sql.all::<OldSecret>("SELECT rowid, x'', secret FROM v1.prekeys", &[])? {
        let Sealed { slot, sealed } = tx.seal(&cipher.open("prekey", &old.state)?)?;
        tx.sql.run(
            "UPDATE main.prekeys SET slot = ?, sealed = ? WHERE rowid = ?",
            &[&slot, &sealed, &old.rowid],
        )?;
    }
    for old in tx.sql.all::<OldSecret>("SELECT {*} FROM v1.sessions", &[])? {
        let Sealed { slot, sealed } = tx.seal(&cipher.open("session", &old.state)?)?;
        let sql = "UPDATE main.sessions SET fingerprint = ?, slot = ?, sealed = ? WHERE rowid = ?";
        tx.sql.run(sql, &[identity(&old.identity)?.fingerprint(), &slot, &sealed, &old.rowid])?;
    }
    let superseded = "UPDATE main.sessions AS s SET expires = ? WHERE used <
                      (SELECT max(used) FROM main.sessions WHERE peer = s.peer AND fingerprint = s.fingerprint)";
    tx.sql.run(superseded, &[&(tx.now + MAILBOX)])?;
    let sql = "SELECT envelope + (SELECT ifnull(max(seq), 0) FROM v1.inbox), identity, state FROM v1.agreed";
    for old in tx.sql.all::<OldSecret>(sql, &[])? {
        let session =
            Session::import(&cipher.open("session", &old.state)?).map_err(StoreError::damaged)?;
        tx.incoming().agree(old.rowid, &identity(&old.identity)?, &session)?;
    }
    Ok(())
}

fn copy_contacts(tx: &mut Tx<'_>) -> Result<()> {
    let stamp = (tx.address.device, tx.now);
    for name in tx.sql.all::<Name>("SELECT account FROM v1.contacts", &[])? {
        let old: OldContact =
            tx.sql.one("SELECT {*} FROM v1.contacts WHERE account = ?", &[&name])?;
        let import =
            |bytes: Vec<u8>| Roster::import(&old.account, &bytes).map_err(StoreError::damaged);
        let mut entry = Entry::from(ContactEntry::default());
        if let Some(roster) = old.roster.map(import).transpose()? {
            tx.contacts().set_roster(&roster)?;
            entry.pin_to(stamp, &roster, false);
            for (number, identity) in roster.devices() {
                tx.peers().update(&name.device(number), |peer| {
                    peer.fingerprint = Some(*identity.fingerprint())
                })?;
            }
            let bind = "UPDATE recipients SET identity = ? WHERE account = ?";
            tx.sql.run(bind, &[roster.first().1.fingerprint(), &name])?;
            tx.device.has_siblings |= name == *tx.me() && roster.devices().count() > 1;
        }
        old.proposed
            .map(import)
            .transpose()?
            .map_or(Ok(()), |roster| tx.contacts().propose(&roster))?;
        if old.blocked {
            entry.set_blocked(stamp, true);
        }
        if tx.sql.exists("SELECT 1 FROM v1.messages WHERE account = ?", &[&name])? {
            entry.set_written();
        }
        if name != *tx.me() {
            tx.contacts().set_entry(&name, &entry.into_stored(), old.blocked, Origin::Whole)?;
        }
    }
    // A device that is not linked yet has no pins of its own to go by.
    tx.device.awaiting_since = (!tx.device.registered && tx.address.device != 1).then_some(tx.now);
    Ok(())
}

fn copy_messages(tx: &Tx<'_>, cipher: &OldCipher) -> Result<()> {
    let text = |old: &OldMessage| -> Result<Payload> {
        let body = cipher.open("body", &old.body)?.to_vec().into();
        let (id, to) = (old.id.clone(), old.recipient.clone());
        let text = Text { id, sent_at: old.sent_at, to, body, ..Text::default() };
        Ok(Payload { content: Some(Content::Text(text)), ..Payload::default() })
    };
    // One at a time, as a store may hold more than the memory does.
    for seq in tx.sql.all::<i64>("SELECT message FROM v1.bodies", &[])? {
        let sql = "SELECT account, 0, id, account, sent_at, NULL, NULL, body
                   FROM v1.messages JOIN v1.bodies ON message = seq WHERE seq = ?";
        let payload = text(&tx.sql.one(sql, &[&seq])?)?;
        tx.outbox().set_body(seq, &Body::new(tx.random(), payload).to_bytes())?;
    }
    for seq in tx.sql.all::<i64>("SELECT seq FROM v1.inbox", &[])? {
        let sql = "SELECT {*} FROM (SELECT *,
                   (SELECT digest FROM v1.seen WHERE seen.message = inbox.message) AS envelope
                   FROM v1.inbox WHERE seq = ?)";
        let old: OldMessage = tx.sql.one(sql, &[&seq])?;
        let (sender, payload) =
            (old.account.device(old.device), Zeroizing::new(text(&old)?.encode_to_vec()));
        match &old.held {
            None => tx.inbox().add(seq, &sender, &old.id, &payload)?,
            Some(identity) => {
                let identity = Identity::from_bytes(identity).map_err(StoreError::damaged)?;
                let held =
                    HeldPayload { seq, envelope: old.envelope.unwrap_or_else(|| tx.random()) };
                tx.held().add(&held, &sender, &identity, &payload)?;
                tx.held().looked_up(&old.account, seq)?;
            }
        }
    }
    Ok(())
}

impl OldCipher {
    fn open(&self, purpose: &str, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, StoreError> {
        let open = || {
            let (len, rest) = sealed.split_first_chunk()?;
            let (rest, salt) = rest.split_last_chunk::<32>()?;
            let ciphertext = rest.get(..u32::from_be_bytes(*len) as usize)?;
            let key = DOMAIN.xof(purpose, &[self.0.expose(), salt]);
            aead::open(&key, &[0; NONCE_LEN], &[], ciphertext).ok()
        };
        open()
            .map(Zeroizing::new)
            .ok_or_else(|| StoreError::damaged(format!("a {purpose} does not decrypt")))
    }
}
