//! From two nearly equal lists of numbers to one key (K-Waay, Figure 8).
//!
//! Everything here is secret, so nothing divides. Arithmetic wraps explicitly, which keeps
//! overflow checks, and so branches, out of builds that have them on.

use crate::wipe::Wiped;

/// What each side computes: 64 numbers below q.
pub type Values = [u32; 64];

/// The sender's values with their noise, and the coins for rounding them.
pub struct Masked {
    /// V.
    pub values: Wiped<Values>,
    /// A bit to subtract from each doubled value, then a bit to add to each.
    pub dither: Wiped<[u8; 16]>,
}

/// One bit for each value.
pub(crate) type Hint = [u8; HINT_LEN];
pub(crate) const HINT_LEN: usize = 8;

/// Four bits for each value.
pub(crate) type RawKey = Wiped<[u8; 32]>;

/// A modulus q, from 2¹¹ to 2¹⁸.
#[derive(Clone, Copy, Debug)]
pub struct Modulus {
    q: u32,
    reciprocal: u64,
}

impl Modulus {
    /// It divides, so call it in a constant.
    pub const fn new(q: u32) -> Self {
        assert!(1 << 11 < q && q < 1 << 18);
        Self { q, reciprocal: (1u64 << 42).div_ceil(q as u64) }
    }

    /// 2⁴² / q, rounded up.
    pub const fn reciprocal(self) -> u64 {
        self.reciprocal
    }

    /// ⌊x / q⌋ for x·q < 2⁴², where the reciprocal errs too little to reach the next integer.
    #[inline(always)]
    pub fn quotient(self, x: u32) -> u32 {
        (u64::from(x).wrapping_mul(self.reciprocal) >> 42) as u32
    }

    /// What the receiver needs to round its values as the sender rounds these.
    pub(crate) fn hint(self, v: &Masked) -> Hint {
        let (rows, (plus, minus)) = (v.values.as_chunks::<8>().0, v.dither.split_at(HINT_LEN));
        std::array::from_fn(|i| {
            let hint_bit = |j: usize| self.hint_bit(rows[i][j], bit(plus[i], j), bit(minus[i], j));
            (0..8).fold(0, |byte, j| byte | (hint_bit(j) as u8) << j)
        })
    }

    /// Rounds `w` as the hint directs.
    pub(crate) fn reconcile(self, w: &Values, hint: &Hint) -> RawKey {
        let (rows, mut raw) = (w.as_chunks::<8>().0, RawKey::blank());
        for ((row, &hint), bytes) in rows.iter().zip(hint).zip(raw.as_chunks_mut().0) {
            let digits = (0..8).map(|j| self.rec(row[j], bit(hint, j)) << (4 * j));
            *bytes = digits.fold(0, |word, digit| word | digit).to_le_bytes();
        }
        raw
    }

    /// ⌊16·((2v − e) mod 2q) / q⌋ mod 2 for e = plus − minus. A multiple of 2q adds an even number
    /// to the quotient, so there is no need to reduce.
    fn hint_bit(self, v: u32, plus: u32, minus: u32) -> u32 {
        let doubled = v.wrapping_add(self.q) << 1;
        self.quotient(doubled.wrapping_sub(plus).wrapping_add(minus) << 4) & 1
    }

    /// ⌊(64w + (1 + 2·hint)·q) / 4q⌋ mod 16.
    fn rec(self, w: u32, hint: u32) -> u32 {
        (self.quotient(w << 6).wrapping_add(hint << 1 | 1) >> 2) & 15
    }
}

fn bit(row: u8, column: usize) -> u32 {
    u32::from(row >> column & 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each scheme's modulus, and the difference that it absorbs.
    const SCHEMES: [(u32, i32); 2] = [(31_751, 495), (261_761, 4089)];

    #[test]
    fn rounding_follows_the_formulas_on_every_input() {
        for (q, _) in SCHEMES {
            let modulus = Modulus::new(q);
            for v in 0..q {
                for (plus, minus) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let doubled = (2 * (v + q) + minus - plus) % (2 * q);
                    assert_eq!(modulus.hint_bit(v, plus, minus), 16 * doubled / q % 2);
                }
                for hint in [0, 1] {
                    assert_eq!(modulus.rec(v, hint), (64 * v + (1 + 2 * hint) * q) / (4 * q) % 16);
                }
            }
        }
    }

    #[test]
    fn reconciliation_absorbs_the_documented_difference_and_no_more() {
        for (q, most) in SCHEMES {
            let modulus = Modulus::new(q);
            let absorbs = |difference: i32| {
                (0..q).all(|v| {
                    let w = (v + q).wrapping_add_signed(difference) % q;
                    [(0, 0), (0, 1), (1, 0)].into_iter().all(|(plus, minus)| {
                        let hint = modulus.hint_bit(v, plus, minus);
                        modulus.rec(w, hint) == modulus.rec(v, hint)
                    })
                })
            };
            assert!(absorbs(most) && absorbs(-most));
            assert!(!(absorbs(most + 1) && absorbs(-most - 1)));
        }
    }

    /// The dither changes a hint only for a value beside a boundary, which no vector has.
    #[test]
    fn each_value_takes_its_own_two_bits_of_dither() {
        let (modulus, values) = (Modulus::new(31_751), Wiped::<Values>::blank);
        for index in 0..64 {
            let mut v = Masked { values: values(), dither: Wiped::blank() };
            v.dither[index / 8] = 1 << (index % 8);
            assert_eq!(u64::from_le_bytes(modulus.hint(&v)), 1 << index);
            v.dither[8 + index / 8] = 1 << (index % 8);
            assert_eq!(modulus.hint(&v), [0; 8]);
        }
    }
}
