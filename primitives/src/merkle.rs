//! The Merkle tree of RFC 9162, section 2.1, so that one signature can cover many leaves.

use sha2::{Digest as _, Sha256};

use crate::Digest;

/// A tree over at least one opaque leaf.
#[derive(Clone, Debug)]
pub struct Tree {
    /// From the leaf hashes up to the root. A node without a sibling moves up unchanged, which
    /// gives the same shape as the RFC's split at the largest power of two.
    levels: Vec<Vec<Digest>>,
}

impl Tree {
    /// Builds the tree, or `None` without leaves.
    pub fn new(leaves: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<Self> {
        let mut level: Vec<Digest> = leaves.into_iter().map(|l| leaf_hash(l.as_ref())).collect();
        let mut levels = Vec::new();
        while level.len() > 1 {
            let (pairs, odd) = level.as_chunks();
            let parents = pairs.iter().map(|[left, right]| node_hash(left, right));
            let next = parents.chain(odd.iter().copied()).collect();
            levels.push(std::mem::replace(&mut level, next));
        }
        (!level.is_empty()).then(|| {
            levels.push(level);
            Self { levels }
        })
    }

    /// The digest that commits to every leaf and its position.
    pub fn root(&self) -> Digest {
        self.levels[self.levels.len() - 1][0]
    }

    /// The siblings of leaf `index`, from the bottom up.
    pub fn path(&self, index: usize) -> Vec<Digest> {
        let sibling =
            |(height, level): (usize, &Vec<Digest>)| level.get(index >> height ^ 1).copied();
        self.levels.iter().enumerate().filter_map(sibling).collect()
    }
}

/// The root of a tree of `count` leaves that holds `leaf` at `index`. `None` unless the index is
/// below the count and the path has exactly the right length.
pub fn root_from_path(leaf: &[u8], index: usize, count: usize, path: &[Digest]) -> Option<Digest> {
    if index >= count {
        return None;
    }
    let (mut node, mut index, mut last) = (leaf_hash(leaf), index, count - 1);
    let mut siblings = path.iter();
    while last > 0 {
        if index % 2 == 1 {
            node = node_hash(siblings.next()?, &node);
        } else if index < last {
            node = node_hash(&node, siblings.next()?);
        }
        (index, last) = (index / 2, last / 2);
    }
    siblings.next().is_none().then_some(node)
}

fn leaf_hash(leaf: &[u8]) -> Digest {
    Sha256::new_with_prefix([0]).chain_update(leaf).finalize().into()
}

fn node_hash(left: &Digest, right: &Digest) -> Digest {
    Sha256::new_with_prefix([1]).chain_update(left).chain_update(right).finalize().into()
}
