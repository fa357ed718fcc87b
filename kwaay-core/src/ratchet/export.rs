//! A session's stored form.

use zeroize::Zeroizing;

use super::chain::Chain;
use super::session::{Receiving, Sending, Session};
use super::skipped::{MAX_SKIPPED, Skipped, SkippedKey};
use crate::codec::{Export, Reader};
use crate::seeded_kem::SeededKem;
use crate::{DecodeError, Suite, layout};

impl Session {
    /// Its keys, for an encrypted store. Replace the stored copy after every message.
    pub fn export(&self) -> Zeroizing<Vec<u8>> {
        let mut export = Export::new(layout::SESSION, self.suite);
        export
            .put(&self.sid)
            .put(&[self.is_sender.into()])
            .put(self.root.expose())
            .optional(self.sending.as_ref(), write_sending)
            .optional(self.receiving.as_ref(), write_receiving)
            .u32(self.previous)
            .u32(self.messages_since_offer)
            .optional(self.last_offer, Export::time)
            .u32(self.skipped.0.len() as u32);
        for SkippedKey { turn, index, since, key } in &self.skipped.0 {
            export.u32(*turn).u32(*index).optional(*since, Export::time).put(key.expose());
        }
        export.finish()
    }

    /// Reads what [`Session::export`] gave.
    pub fn import(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (mut reader, version) = Reader::with_version(layout::SESSION, bytes)?;
        let suite = reader.suite()?;
        let session = Self {
            suite,
            sid: *reader.array()?,
            is_sender: reader.flag()?,
            root: reader.secret()?,
            sending: reader.optional(|reader| read_sending(suite, reader))?,
            receiving: reader.optional(|reader| read_receiving(suite, reader))?,
            previous: reader.u32()?,
            messages_since_offer: reader.u32()?,
            last_offer: reader.optional(Reader::time)?,
            skipped: read_skipped(&mut reader, version)?,
        };
        reader.finish(session)
    }
}

fn write_sending<'a>(export: &'a mut Export, sending: &Sending) -> &'a mut Export {
    write_chain(export, &sending.chain)
        .put(sending.secret.export())
        .put(sending.public.as_bytes())
        .optional(sending.offer.as_ref(), |export, offer| export.put(offer.seed.expose()))
        .optional(sending.answer.as_deref(), Export::put)
}

fn read_sending(suite: Suite, reader: &mut Reader<'_>) -> Result<Sending, DecodeError> {
    Ok(Sending {
        chain: read_chain(reader)?,
        secret: reader.x25519_secret()?,
        public: reader.x25519_public()?,
        offer: reader.optional(|reader| Ok(SeededKem::new(suite, reader.secret()?)))?,
        answer: reader.optional(|reader| Ok(reader.take(suite.kem().ciphertext_len())?.into()))?,
    })
}

fn write_receiving<'a>(export: &'a mut Export, receiving: &Receiving) -> &'a mut Export {
    write_chain(export, &receiving.chain)
        .put(receiving.public.as_bytes())
        .optional(receiving.offer.as_ref().map(|offer| offer.as_bytes()), Export::put)
}

fn read_receiving(suite: Suite, reader: &mut Reader<'_>) -> Result<Receiving, DecodeError> {
    let kem = suite.kem();
    Ok(Receiving {
        chain: read_chain(reader)?,
        public: reader.x25519_public()?,
        offer: reader.optional(|reader| Ok(kem.public_key(reader.take(kem.public_key_len())?)?))?,
    })
}

fn write_chain<'a>(export: &'a mut Export, chain: &Chain) -> &'a mut Export {
    export.u32(chain.turn).u32(chain.index).put(chain.key.expose())
}

fn read_chain(reader: &mut Reader<'_>) -> Result<Chain, DecodeError> {
    Ok(Chain { turn: reader.u32()?, index: reader.u32()?, key: reader.secret()? })
}

fn read_skipped(reader: &mut Reader<'_>, version: u8) -> Result<Skipped, DecodeError> {
    let count = reader.u32()?;
    if count as usize > MAX_SKIPPED {
        return Err(DecodeError::TooLong(layout::SESSION.what));
    }
    let key = |_| {
        let (turn, index) = (reader.u32()?, reader.u32()?);
        let since = if version == 1 { None } else { reader.optional(Reader::time)? };
        Ok(SkippedKey { turn, index, since, key: reader.secret()? })
    };
    (0..count).map(key).collect::<Result<_, _>>().map(Skipped)
}
