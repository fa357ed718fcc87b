//! What the rival protocols share: identities, the prekey pool, K-Waay's batch signature and
//! K-Waay's framing. Each protocol adds only its [`Flow`].

use std::collections::HashMap;

use kwaay_core::MAX_PREKEYS;
use kwaay_primitives::{Digest, Domain, merkle};
use kwaay_proto as proto;
use prost::Message;

use crate::party::{IDENTITY_PREFIX, cut};
use crate::signer::{Algorithm, Signer};
use crate::{Contact, Error, Key, Party};

pub(crate) const DOMAIN: Domain = Domain::new("K-Waay baselines v1");
const VERSION: u8 = 1;

/// A message names its prekey by this many bytes of the prekey's digest.
const ID_LEN: usize = 8;

/// A party of a rival protocol.
pub(crate) struct Device<F: Flow> {
    flow: F,
    signer: Signer,
    contact: Contact,
    /// Of the verifying key, the long-term keys and the semi-static keys.
    lengths: [usize; 3],
    as_sender: Digest,
    as_receiver: Digest,
    prekeys: HashMap<[u8; ID_LEN], (Digest, F::Prekey)>,
}

/// A protocol's own secrets and steps.
pub(crate) trait Flow {
    /// The secret of a one-time prekey.
    type Prekey;

    /// Whether a party that has a signing key signs its one-time prekeys.
    fn signs_prekeys(&self) -> bool {
        true
    }

    /// A one-time secret and its encoded public keys.
    fn prekey(&self) -> (Self::Prekey, Vec<u8>);

    /// The key and the ciphertext.
    fn send(&self, run: &Run<'_>, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error>;

    fn receive(&self, run: &Run<'_>, secret: Self::Prekey, ciphertext: &[u8])
    -> Result<Key, Error>;

    /// [`Flow::send`] with the receiver's secrets.
    fn forge(&self, _: &Run<'_>, _: &Self::Prekey, _: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        Err(Error::NoForgery)
    }
}

/// A new flow and its encoded public keys.
pub(crate) struct Generated<F> {
    pub flow: F,
    pub long_term: Vec<u8>,
    /// Only senders need these, so a message does not carry them.
    pub semi_static: Vec<u8>,
}

/// All that is public when a handshake starts, and this party's signer.
pub(crate) struct Run<'a> {
    pub sender: Keys<'a>,
    pub receiver: Keys<'a>,
    pub signer: &'a Signer,
    /// Of the sender, the receiver and the prekey.
    digests: [Digest; 3],
}

/// A party's encoded public keys.
pub(crate) struct Keys<'a> {
    pub verifying: &'a [u8],
    pub long_term: &'a [u8],
    pub semi_static: &'a [u8],
}

impl Run<'_> {
    /// The session id: both names, both parties' keys, the prekey and `ciphertext`.
    pub fn sid(&self, ciphertext: &[u8]) -> Digest {
        DOMAIN.digest("sid", &[self.digests.as_flattened(), ciphertext])
    }
}

impl<F: Flow> Device<F> {
    /// `tag` tells the protocols apart.
    pub fn new(
        name: &str,
        tag: u8,
        algorithm: Algorithm,
        generate: impl FnOnce(&Signer) -> Generated<F>,
    ) -> Self {
        let (signer, verifying) = Signer::generate(algorithm);
        let Generated { flow, long_term, semi_static } = generate(&signer);
        let identity = [&[VERSION, tag][..], &verifying, &long_term, &semi_static].concat();
        Self {
            flow,
            signer,
            lengths: [verifying.len(), long_term.len(), semi_static.len()],
            as_sender: party_digest(name, &identity[..identity.len() - semi_static.len()]),
            as_receiver: party_digest(name, &identity),
            contact: Contact { name: name.to_owned(), identity },
            prekeys: HashMap::new(),
        }
    }

    fn signs_prekeys(&self) -> bool {
        !matches!(self.signer, Signer::Unsigned) && self.flow.signs_prekeys()
    }

    fn keys<'a>(&self, contact: &'a Contact) -> Result<Keys<'a>, Error> {
        let prefix = &self.contact.identity[..IDENTITY_PREFIX];
        let keys = contact.identity.strip_prefix(prefix).ok_or(Error::Malformed("identity"))?;
        let [verifying, long_term, semi_static] = cut("identity", keys, self.lengths)?;
        Ok(Keys { verifying, long_term, semi_static })
    }

    /// The part of the sender's identity that its message carries.
    fn carried<'a>(&self, sender: &'a Contact) -> Result<&'a [u8], Error> {
        let left_out = self.keys(sender)?.semi_static.len();
        Ok(&sender.identity[..sender.identity.len() - left_out])
    }

    fn run<'a>(
        &'a self,
        [sender, receiver]: [&'a Contact; 2],
        digests: [Digest; 3],
    ) -> Result<Run<'a>, Error> {
        let (sender, receiver) = (self.keys(sender)?, self.keys(receiver)?);
        Ok(Run { sender, receiver, signer: &self.signer, digests })
    }

    fn incoming<'a>(&'a self, from: &'a Contact, prekey: Digest) -> Result<Run<'a>, Error> {
        let sender = party_digest(&from.name, self.carried(from)?);
        self.run([from, &self.contact], [sender, self.as_receiver, prekey])
    }

    fn verify_prekey(&self, run: &Run<'_>, prekey: &proto::Prekey) -> Result<(), Error> {
        let [_, owner, digest] = &run.digests;
        let (&[count], (path, [])) = (&prekey.header[..], prekey.path.as_chunks()) else {
            return Err(Error::Malformed("prekey"));
        };
        let root = merkle::root_from_path(digest, prekey.index as usize, count.into(), path);
        let statement = batch_statement(owner, count, &root.ok_or(Error::Malformed("prekey"))?);
        Ok(self.signer.verify(run.receiver.verifying, &statement, &prekey.signature)?)
    }

    fn frame(&self, from: &Contact, prekey: &Digest, sent: Vec<u8>) -> Result<Vec<u8>, Error> {
        let message = proto::Handshake {
            identity: self.carried(from)?.to_vec().into(),
            sender_prekey: None,
            receiver_prekey_id: id(prekey).to_vec().into(),
            ciphertexts: sent.into(),
        };
        Ok(message.encode_to_vec())
    }
}

impl<F: Flow> Party for Device<F> {
    fn contact(&self) -> &Contact {
        &self.contact
    }

    fn init_receiver(&mut self, count: usize) -> Vec<Vec<u8>> {
        assert!((1..=MAX_PREKEYS).contains(&count), "a batch has 1 to {MAX_PREKEYS} prekeys");
        let (mut digests, mut prekeys) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let (secret, keys) = self.flow.prekey();
            let digest = prekey_digest(&keys);
            self.prekeys.insert(id(&digest), (digest, secret));
            digests.push(digest);
            prekeys.push(proto::Prekey { keys: keys.into(), ..Default::default() });
        }
        if self.signs_prekeys() {
            let tree = merkle::Tree::new(&digests).expect("the count is not 0");
            let statement = batch_statement(&self.as_receiver, count as u8, &tree.root());
            let signature = self.signer.sign(&statement);
            for (index, prekey) in prekeys.iter_mut().enumerate() {
                prekey.header = vec![count as u8].into();
                prekey.signature = signature.clone().into();
                prekey.index = index as u32;
                prekey.path = tree.path(index).concat().into();
            }
        }
        prekeys.iter().map(Message::encode_to_vec).collect()
    }

    fn send(&mut self, to: &Contact, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let prekey = proto::Prekey::decode(prekey)?;
        let digest = prekey_digest(&prekey.keys);
        let digests = [self.as_sender, party_digest(&to.name, &to.identity), digest];
        let run = self.run([&self.contact, to], digests)?;
        if self.signs_prekeys() {
            self.verify_prekey(&run, &prekey)?;
        }
        let (key, ciphertext) = self.flow.send(&run, &prekey.keys)?;
        Ok((key, self.frame(&self.contact, &digest, ciphertext)?))
    }

    fn receive(&mut self, from: &Contact, message: &[u8]) -> Result<Key, Error> {
        let message = proto::Handshake::decode(message)?;
        if message.identity != self.carried(from)? {
            return Err(Error::WrongSender);
        }
        let prekey = self.prekeys.remove(&message.receiver_prekey_id[..]);
        let (digest, secret) = prekey.ok_or(Error::NoPrekey)?;
        self.flow.receive(&self.incoming(from, digest)?, secret, &message.ciphertexts)
    }

    fn forge(&self, from: &Contact, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let keys = proto::Prekey::decode(prekey)?.keys;
        let (digest, secret) =
            self.prekeys.get(&id(&prekey_digest(&keys))).ok_or(Error::NoPrekey)?;
        let (key, ciphertext) = self.flow.forge(&self.incoming(from, *digest)?, secret, &keys)?;
        Ok((key, self.frame(from, digest, ciphertext)?))
    }
}

fn party_digest(name: &str, identity: &[u8]) -> Digest {
    DOMAIN.digest("party", &[name.as_bytes(), identity])
}

fn prekey_digest(keys: &[u8]) -> Digest {
    DOMAIN.digest("prekey", &[keys])
}

fn id(prekey: &Digest) -> [u8; ID_LEN] {
    prekey.as_chunks().0[0]
}

/// The owner's digest covers its semi-static keys, so one signature vouches for those too.
fn batch_statement(owner: &Digest, count: u8, root: &Digest) -> Vec<u8> {
    DOMAIN.encode("prekey batch", &[owner, &[count], root])
}
