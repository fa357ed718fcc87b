use std::collections::HashSet;

use bytes::Bytes;
use kwaay_primitives::{Digest, merkle::Tree};
use kwaay_proto as proto;
use prost::Message;

use super::header::Header;
use super::keys::Keys;
use super::{MAX_PREKEYS, PrekeyId, PrekeyKind, ReceiverKeys, SenderKeys, Signed};
use crate::codec::unframe;
use crate::{DecodeError, Party, Peer, Suite, Time, VerifyError};

/// Prekeys of one kind under one signature, as they are uploaded: well formed, not yet verified.
#[derive(Clone, Debug)]
pub struct PrekeyBatch {
    header: Header,
    keys: Bytes,
    ids: Vec<PrekeyId>,
    tree: Tree,
}

impl PrekeyBatch {
    /// More bytes than any batch has.
    pub const MAX_ENCODED: usize = (MAX_PREKEYS + 1) * (23 << 10);

    /// Signs `keys`, of which there are 1 to [`MAX_PREKEYS`].
    pub(super) fn sign<K: Keys>(
        owner: &Party,
        kind: PrekeyKind,
        keys: Vec<K>,
        now: Time,
    ) -> (Self, Vec<Signed<K>>) {
        let ids: Vec<_> = keys.iter().map(|keys| keys.id(owner.suite())).collect();
        let tree = Tree::new(&ids).expect("a batch is not empty");
        let header = Header::sign(owner, kind, ids.len(), &tree.root(), now);
        let encoded = keys.iter().flat_map(K::parts).collect::<Vec<_>>().concat().into();
        let signed = keys.into_iter().enumerate().map(|(index, keys)| Signed {
            header: header.clone(),
            index: index as u32,
            path: tree.path(index),
            id: ids[index],
            keys,
        });
        let signed = signed.collect();
        (Self { header, keys: encoded, ids, tree }, signed)
    }

    /// Reads a batch and every key in it.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let batch: proto::PrekeyBatch = unframe("prekey batch", bytes, Self::MAX_ENCODED)?;
        let header = Header::decode(&batch.header, &batch.signature)?;
        if batch.keys.is_empty() || !batch.keys.len().is_multiple_of(header.count) {
            return Err(DecodeError::Truncated("prekey batch"));
        }
        let id =
            if header.kind == PrekeyKind::Sender { id::<SenderKeys> } else { id::<ReceiverKeys> };
        let each = batch.keys.chunks(batch.keys.len() / header.count);
        let ids: Vec<_> = each
            .map(|keys| id(header.suite, &batch.keys.slice_ref(keys)))
            .collect::<Result<_, _>>()?;
        if ids.iter().collect::<HashSet<_>>().len() != ids.len() {
            return Err(DecodeError::Invalid("batch, which repeats a prekey,"));
        }
        let tree = Tree::new(&ids).expect("the count is not 0");
        Ok(Self { header, keys: batch.keys, ids, tree })
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (header, signature) = (self.header.encoded.clone(), self.header.signature.clone());
        proto::PrekeyBatch { header, signature, keys: self.keys.clone() }.encode_to_vec()
    }

    /// Its Merkle root, which names it.
    pub fn id(&self) -> Digest {
        self.tree.root()
    }

    /// What its prekeys are for.
    pub fn kind(&self) -> PrekeyKind {
        self.header.kind
    }

    /// When its prekeys stop verifying.
    pub fn expires(&self) -> Time {
        self.header.expires
    }

    /// Each prekey with its id, ready to be handed out.
    pub fn prekeys(&self) -> impl ExactSizeIterator<Item = (PrekeyId, proto::Prekey)> {
        let len = self.keys.len() / self.ids.len();
        self.ids.iter().enumerate().map(move |(index, &id)| {
            let keys = self.keys.slice(index * len..(index + 1) * len);
            (id, self.header.frame(index as u32, &self.tree.path(index), keys))
        })
    }

    /// Checks that `owner` signed it, under that address, and that it has not expired.
    pub fn verify(self, owner: &Peer, now: Time) -> Result<VerifiedBatch, VerifyError> {
        self.header.verify(&self.tree.root(), owner, now)?;
        Ok(VerifiedBatch(self))
    }
}

fn id<K: Keys>(suite: Suite, bytes: &Bytes) -> Result<PrekeyId, DecodeError> {
    Ok(K::decode(suite, bytes)?.id(suite))
}

/// A batch whose signature, owner and expiry have been checked.
#[derive(Clone, Debug)]
pub struct VerifiedBatch(PrekeyBatch);

impl std::ops::Deref for VerifiedBatch {
    type Target = PrekeyBatch;

    fn deref(&self) -> &PrekeyBatch {
        &self.0
    }
}
