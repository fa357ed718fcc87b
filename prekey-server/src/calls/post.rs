use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use kwaay_core::{Handshake, PrekeyId, Suite, Time};
use kwaay_proto::envelope::Content;
use kwaay_proto::{self as proto, Code, ENVELOPE_VERSION, Envelope, Letter, MAX_PAGE_BYTES};
use prost::Message;

use super::accounts::Recipient;
use super::mailbox::{OVERHEAD, TOTAL, add_to_shares, find_letters};
use super::{Caller, check_items, remove_letters};
use crate::Limits;
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};

const ID_LEN: usize = 16;

/// What the public checks found in an envelope: its handshake's prekey and suite, if it has one.
type Checked = Outcome<Option<(PrekeyId, Suite)>>;

impl Caller {
    pub(super) async fn post(self, call: proto::Post) -> Outcome<proto::Posted> {
        check_items(call.letters.len())?;
        if call.letters.is_empty() {
            return Err(Fault::invalid("the post has no envelopes"));
        }
        if call.letters.iter().map(|letter| letter.envelope.len()).sum::<usize>() > MAX_PAGE_BYTES {
            let why = format!("a post has at most {MAX_PAGE_BYTES} bytes of envelopes");
            return Err(Fault::new(Code::TooLarge, why));
        }
        // Signatures are verified before any lock is taken.
        let letters =
            call.letters.into_iter().map(|letter| (self.check(&letter), letter)).collect();
        let posted = self.write(|me, sql| async move {
            let to = Recipient::lock(&sql, call.recipient).await?;
            let taken = Slot::open(&me, &sql, &to).await?.take_all(letters).await?;
            Ok((to, taken))
        });
        let (to, (accepted, any_new)) = posted.await?;
        // Also for a repeat: the process that took the first post may have died before it rang.
        self.state.ring(to.id);
        if let Some(wake) = self.state.options.wake.as_ref().filter(|_| any_new) {
            wake(&to.address);
        }
        Ok(proto::Posted { accepted, ..Default::default() })
    }

    fn check(&self, letter: &Letter) -> Checked {
        let max = self.limits().envelope_bytes;
        if letter.envelope.len() > max {
            return Err(Fault::new(Code::TooLarge, format!("an envelope has at most {max} bytes")));
        }
        if letter.id.len() != ID_LEN {
            return Err(Fault::invalid(format!("an envelope's id has {ID_LEN} bytes")));
        }
        let handshake = match Envelope::decode(letter.envelope.clone()) {
            Ok(Envelope { version: ENVELOPE_VERSION, content: Some(content) }) => match content {
                Content::Ciphertext(sealed) if !sealed.handshake.is_empty() => sealed.handshake,
                _ => return Ok(None),
            },
            Ok(Envelope { version, .. }) if version > ENVELOPE_VERSION => {
                return Err(Fault::invalid(format!(
                    "the envelope has format version {version}, and this server knows version \
                     {ENVELOPE_VERSION}; ask its operator to upgrade it"
                )));
            }
            _ => return Err(Fault::invalid("the envelope is malformed")),
        };
        let (from, now) = (self.address.to_string(), Time::from_unix(self.state.now()));
        let handshake = Handshake::from_shared(handshake).map_err(Fault::invalid)?;
        let handshake = handshake.verify(from.as_bytes(), now).map_err(Fault::invalid)?;
        let identity = handshake.sender().identity();
        if identity.fingerprint()[..] != self.fingerprint {
            return Err(Fault::invalid("the handshake is not from this device's identity"));
        }
        Ok(Some((*handshake.prekey_id(), identity.suite())))
    }
}

/// A locked mailbox, as one sender fills it.
struct Slot<'a> {
    from: &'a Caller,
    sql: &'a Sql,
    to: &'a Recipient,
    sender: String,
    alias: i64,
    last_seq: i64,
    /// The bytes waiting from anyone, and from the sender's account.
    total: usize,
    share: usize,
    /// Rows that are counted above and not yet written, and their bytes.
    rows: Vec<Vec<Value>>,
    unwritten: usize,
}

impl<'a> Slot<'a> {
    async fn open(from: &'a Caller, sql: &'a Sql, to: &'a Recipient) -> Outcome<Self> {
        let select = "SELECT COALESCE((SELECT max(seq) FROM letters WHERE device = $1), 0),
            COALESCE((SELECT bytes FROM shares WHERE device = $1 AND alias = $2), 0),
            COALESCE((SELECT bytes FROM shares WHERE device = $1 AND alias = $3), 0)";
        let (sender, alias) = (from.address.to_string(), from.alias());
        let (last_seq, total, share): (_, i64, i64) =
            sql.one(select, params![to.id, TOTAL, alias]).await?;
        let (total, share) = (total as usize, share as usize);
        Ok(Self {
            from,
            sql,
            to,
            sender,
            alias,
            last_seq,
            total,
            share,
            rows: vec![],
            unwritten: 0,
        })
    }

    /// Takes the longest prefix that it can. Returns its length, and whether any of it was new.
    async fn take_all(mut self, letters: Vec<(Checked, Letter)>) -> Outcome<(u32, bool)> {
        let ids = letters.iter().map(|(_, letter)| params![&letter.id]);
        // Only an account with something waiting can be repeating itself.
        let ids = if self.share > 0 { ids.collect() } else { Vec::new() };
        let found = find_letters(self.sql, self.to.id, ids).await?.into_iter();
        let mut present: BTreeSet<Bytes> =
            found.filter(|(_, id)| id.sender == self.sender).map(|(_, id)| id.id).collect();
        let (mut accepted, before) = (0, self.last_seq);
        for (checked, letter) in letters {
            if present.insert(letter.id.clone()) {
                match self.take(checked, letter).await {
                    Err(Fault::Refused(_)) if accepted > 0 => break,
                    taken => taken?,
                }
            }
            accepted += 1;
        }
        self.flush().await?;
        Ok((accepted, self.last_seq > before))
    }

    /// Takes one new envelope. A refusal changes nothing.
    async fn take(&mut self, checked: Checked, letter: Letter) -> Outcome<()> {
        self.to.check_current()?;
        let handshake = checked?;
        if let Some((_, suite)) = handshake.filter(|(_, suite)| suite.name() != self.to.suite) {
            let theirs = &self.to.suite;
            return Err(Fault::invalid(format!("the sender uses {suite}, the recipient {theirs}")));
        }
        let size = letter.envelope.len();
        self.check_room(self.from.limits(), size)?;
        if let Some((prekey, _)) = &handshake
            && self.from.use_prekey(self.sql, self.to, prekey).await?
        {
            self.remove_older(prekey).await?;
        }

        self.last_seq += 1;
        let Self { to, alias, last_seq: seq, .. } = *self;
        let prekey = handshake.as_ref().map_or(&[][..], |(prekey, _)| prekey);
        let (sender, now, Letter { id, envelope, .. }) =
            (&*self.sender, self.from.state.now(), &letter);
        self.rows.push(params![to.id, seq, id, sender, alias, size, now, prekey, envelope]);
        for bytes in [&mut self.total, &mut self.share, &mut self.unwritten] {
            *bytes += size + OVERHEAD;
        }
        Ok(())
    }

    fn check_room(&self, limits: &Limits, size: usize) -> Outcome<()> {
        let max_share = limits.mailbox_bytes / limits.mailbox_shares.max(1);
        let (small, cost) = (size <= limits.small_envelope_bytes, size + OVERHEAD);
        let why = if small && self.share == 0 {
            return Ok(());
        } else if !small && cost > max_share {
            let why = format!("one sender may have at most {max_share} bytes in a mailbox");
            return Err(Fault::new(Code::TooLarge, why));
        } else if self.share + cost > max_share {
            format!("this account has filled its share of the mailbox of {}", self.to.address)
        } else if self.total + cost > limits.mailbox_bytes {
            format!("the mailbox of {} is full", self.to.address)
        } else {
            return Ok(());
        };
        Err(Fault::later(Code::MailboxFull, Duration::from_secs(5), why))
    }

    /// Removes this device's earlier handshake on a shared prekey.
    async fn remove_older(&mut self, prekey: &PrekeyId) -> Outcome<()> {
        self.flush().await?;
        let select = "SELECT seq FROM letters
            WHERE device = $1 AND prekey = $2 AND sender = $3 AND length(prekey) > 0";
        let older = self.sql.all(select, params![self.to.id, prekey, &*self.sender]).await?;
        let older = older.into_iter().map(|(seq,)| seq).collect();
        let freed = remove_letters(self.sql, self.to.id, older).await?;
        self.total = self.total.saturating_sub(freed);
        self.share = self.share.saturating_sub(freed);
        Ok(())
    }

    async fn flush(&mut self) -> Outcome<()> {
        if !self.rows.is_empty() {
            self.sql.insert("letters", std::mem::take(&mut self.rows)).await?;
            let added = [(self.alias, std::mem::take(&mut self.unwritten) as i64)];
            add_to_shares(self.sql, self.to.id, added.into()).await?;
        }
        Ok(())
    }
}
