//! What a sender does with mailboxes, and the checks that need no lock.

use std::collections::BTreeSet;

use bytes::Bytes;
use kwaay_core::{Handshake, Time};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    self as proto, Code, ENVELOPE_VERSION, Envelope, Letter, MAX_ENVELOPE, MAX_PAGE_BYTES,
    MAX_SHARED, Posted, Verdict,
};
use prost::Message;

use super::caller::Caller;
use super::letters::{ID_LEN, still_waiting};
use super::mailbox::page;
use super::posting::{Checked, Parcel, Posting, refused};
use super::recipient::{Named, Recipient};
use super::refusals::{check_items, refusable};
use crate::error::{Fault, Outcome};

impl Caller {
    pub(super) async fn post(self, call: proto::Post) -> Outcome<Posted> {
        let proto::Post { recipient, letters, parcels, bodies, room } = call;
        let mut posted = Posted::default();
        if recipient.is_none() && letters.is_empty() {
            posted.verdicts = self.post_parcels(parcels, bodies).await?;
        } else if letters.is_empty() {
            return Err(Fault::invalid("the post has no envelopes"));
        } else if !parcels.is_empty() {
            return Err(Fault::invalid("a post has one recipient or parcels, and not both"));
        } else {
            let parcel = proto::Parcel { recipient, letters };
            posted.accepted = match self.post_parcels(vec![parcel], bodies).await?.remove(0) {
                Verdict { accepted: 0, refusal: Some(why), .. } => return Err(Fault::Refused(why)),
                verdict => verdict.accepted,
            };
        }
        if room.is_some() {
            self.settle().await?;
            posted.page = Some(page(&self.state, self.id, room).await?);
        }
        Ok(posted)
    }

    /// Posts in one transaction, and gives a verdict for each parcel.
    pub(super) async fn post_parcels(
        &self,
        parcels: Vec<proto::Parcel>,
        bodies: Vec<Bytes>,
    ) -> Outcome<Vec<Verdict>> {
        if parcels.is_empty() {
            return Ok(Vec::new());
        }
        check_lists(&parcels)?;
        check_items(bodies.len())?;
        let letters = parcels.iter().flat_map(|parcel| &parcel.letters);
        let contents = letters.map(|letter| &letter.envelope).chain(&bodies);
        // This bounds the signatures too: each comes with a handshake of several kilobytes.
        if contents.map(Bytes::len).sum::<usize>() > MAX_PAGE_BYTES {
            let why = format!("a post has at most {MAX_PAGE_BYTES} bytes of envelopes and bodies");
            return Err(Fault::new(Code::TooLarge, why));
        }

        let (mut checked, mut addresses) = (Vec::new(), BTreeSet::new());
        for proto::Parcel { recipient, letters } in parcels {
            checked.push(match Named::parse(recipient) {
                Ok(to) if addresses.insert(to.address.clone()) => {
                    Ok(Parcel { to, letters: self.check_all(letters, &bodies).await })
                }
                Ok(to) => {
                    Err(Fault::invalid(format!("the post has two parcels for {}", to.address)))
                }
                Err(fault) => Err(fault),
            });
        }
        let posted = self
            .write(|me, sql| async move { Posting::new(&me, &sql, bodies).run(checked).await })
            .await?;
        for (slot, _) in posted.iter().filter(|(_, verdict)| verdict.accepted > 0) {
            let Some(slot) = slot else { continue };
            // Also for a repeat: the process that took the first post may have died before it rang.
            self.state.ring(slot.to.id);
            if let Some(wake) = self.state.options.wake.as_ref().filter(|_| slot.worth_waking) {
                wake(&slot.to.address);
            }
        }
        Ok(posted.into_iter().map(|(_, verdict)| verdict).collect())
    }

    pub(super) async fn holds(self, call: proto::Holds) -> Outcome<Posted> {
        check_lists(&call.parcels)?;
        self.settle().await?;
        let mut verdicts = Vec::new();
        for parcel in call.parcels {
            let verdict = refusable(self.look_for(parcel).await)?;
            verdicts.push(verdict.unwrap_or_else(refused));
        }
        Ok(Posted { verdicts, ..Posted::default() })
    }

    async fn look_for(&self, parcel: proto::Parcel) -> Outcome<Verdict> {
        let named = Named::parse(parcel.recipient)?;
        let to = Recipient::find(self.read(), &named.address).await?;
        to.check_known_as(&named)?;
        let asked: Vec<_> = parcel.letters.into_iter().map(|letter| (to.id, letter.id)).collect();
        let held = still_waiting(self.read(), &self.address.to_string(), asked.clone()).await?;
        let missing = (0..).zip(&asked).filter(|(_, letter)| !held.contains(letter));
        Ok(Verdict {
            accepted: asked.len() as u32,
            refusal: None,
            outdated: to.outdated,
            missing: missing.map(|(place, _)| place).collect(),
        })
    }

    async fn check_all(&self, letters: Vec<Letter>, bodies: &[Bytes]) -> Vec<(Checked, Letter)> {
        let mut checked = Vec::new();
        for letter in letters {
            let found = self.check_sizes(&letter, bodies).and_then(|()| self.check(&letter));
            if !matches!(found, Ok(None)) {
                // A signature may have been verified, and other calls share this thread.
                tokio::task::yield_now().await;
            }
            checked.push((found, letter));
        }
        checked
    }

    fn check_sizes(&self, letter: &Letter, bodies: &[Bytes]) -> Outcome<()> {
        let max = self.limits().envelope_bytes;
        if letter.envelope.len() > max {
            return Err(Fault::new(Code::TooLarge, format!("an envelope has at most {max} bytes")));
        }
        if letter.id.len() != ID_LEN {
            return Err(Fault::invalid(format!("an envelope's id has {ID_LEN} bytes")));
        }
        let max = max.saturating_add(MAX_SHARED - MAX_ENVELOPE).min(MAX_SHARED);
        match letter.body.checked_sub(1).map(|index| bodies.get(index as usize)) {
            Some(None) => Err(Fault::invalid("the letter names a body that the post lacks")),
            Some(Some(body)) if body.len() > max => {
                Err(Fault::new(Code::TooLarge, format!("a body has at most {max} bytes")))
            }
            _ => Ok(()),
        }
    }

    fn check(&self, letter: &Letter) -> Checked {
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

fn check_lists(parcels: &[proto::Parcel]) -> Outcome<()> {
    check_items(parcels.len())?;
    check_items(parcels.iter().map(|parcel| parcel.letters.len()).sum())
}
