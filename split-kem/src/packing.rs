//! Public keys as bytes: `BITS` bits a coefficient, least significant bit first. So a *row* of
//! eight coefficients takes `BITS` bytes. `BITS` is 15 or 18.

/// Writes a row. Each coefficient must fit.
#[inline(always)]
pub fn pack_row<const BITS: usize>(coefficients: [u32; 8]) -> [u8; BITS] {
    let (mut row, mut pending, mut held, mut written) = ([0; BITS], 0u64, 0, 0);
    for coefficient in coefficients {
        pending |= u64::from(coefficient) << held;
        held += BITS;
        if held >= 32 {
            row[written..][..4].copy_from_slice(&(pending as u32).to_le_bytes());
            (pending, held, written) = (pending >> 32, held - 32, written + 4);
        }
    }
    row[written..].copy_from_slice(&pending.to_le_bytes()[..BITS - written]);
    row
}

/// Reads a row.
#[inline(always)]
pub fn unpack_row<const BITS: usize>(row: &[u8; BITS]) -> [u32; 8] {
    std::array::from_fn(|i| bits_from(row, i) as u32 & ((1 << BITS) - 1))
}

/// Whether every coefficient is below `q`, tested several to a word: adding 2^`BITS` − q to a
/// coefficient carries into its neighbour exactly when it is q or more.
#[inline(always)]
pub fn is_reduced<const BITS: usize>(rows: &[[u8; BITS]], q: u32) -> bool {
    let per_word = if BITS <= 15 { 4 } else { 2 };
    let ones = (0..per_word).fold(0u64, |ones, i| ones | 1 << (BITS * i));
    let gaps = ones * ((1 << BITS) - u64::from(q));
    let mut carries = 0;
    for row in rows {
        for word in 0..8 / per_word {
            let word = bits_from(row, word * per_word);
            carries |= word.wrapping_add(gaps) ^ word ^ gaps;
        }
    }
    carries & ones << BITS == 0
}

/// The row from one coefficient on, as far as one load of eight bytes reaches.
#[inline(always)]
fn bits_from<const BITS: usize>(row: &[u8; BITS], coefficient: usize) -> u64 {
    let start = (BITS * coefficient / 8).min(BITS - 8);
    u64::from_le_bytes(std::array::from_fn(|i| row[start + i])) >> (BITS * coefficient - 8 * start)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn rows_follow_the_definition() {
        fn check<const BITS: usize>() {
            let mut rng = rand::rngs::StdRng::seed_from_u64(1);
            for _ in 0..1000 {
                let row: [u32; 8] = std::array::from_fn(|_| rng.random_range(..1 << BITS));
                let packed = pack_row::<BITS>(row);
                for bit in 0..8 * BITS {
                    let expected = row[bit / BITS] >> (bit % BITS) & 1;
                    assert_eq!(u32::from(packed[bit / 8] >> (bit % 8) & 1), expected);
                }
                assert_eq!(unpack_row(&packed), row);
                let most = row.into_iter().max().unwrap();
                assert!(is_reduced(&[packed], most + 1) && !is_reduced(&[packed], most));
            }
        }
        check::<15>();
        check::<18>();
    }
}
