//! Products by the number-theoretic transform. 128 divides q − 1, so it is complete.
//!
//! A polynomial is eight rows of eight. Three layers of butterflies work between whole rows, and
//! after a transposition the other three do too. A transform stays transposed.
//!
//! Only products are reduced. A layer adds at most 1.25q, so a transform is within ±10q, and a sum
//! of 18 products within ±2⁴⁷. A layer of the inverse doubles, which takes ±q to ±64q.

use super::lanes::Lanes;
use crate::params::{K, N, Poly, Q, Row, Vector};

/// A root of X⁶⁴ + 1 modulo q.
const ROOT: i64 = 478;

/// For each half of the layers, the factors of its 1 + 2 + 4 groups of butterflies.
type Twiddles = [[Factor; 7]; 2];

const FORWARD: Twiddles = twiddles(ROOT);
const INVERSE: Twiddles = twiddles(power(ROOT, 2 * N - 1));

/// 2³² / 64, which undoes the Montgomery reduction and the inverse transform's doubling.
const SCALE: Factor = Factor::new([(1 << 26) % Q as i64; 8]);

/// 1 / q modulo 2³². Each step of Newton's method doubles the bits that are right.
const Q_INVERSE: i32 = {
    let mut inverse = Q;
    while inverse.wrapping_mul(Q) != 1 {
        inverse = inverse.wrapping_mul(2i32.wrapping_sub(inverse.wrapping_mul(Q)));
    }
    inverse
};

#[inline(always)]
pub(super) fn transform<L: Lanes>(lanes: L, polys: &mut [Poly]) {
    for poly in polys {
        let mut rows = [lanes.splat(0); 8];
        for (words, row) in rows.iter_mut().zip(&*poly) {
            *words = lanes.load(row);
        }
        let rows = lanes.transpose(forward(lanes, rows, &FORWARD[0]));
        for (row, words) in poly.iter_mut().zip(forward(lanes, rows, &FORWARD[1])) {
            *row = lanes.store(words);
        }
    }
}

#[inline(always)]
pub(super) fn add_product<L: Lanes>(lanes: L, sum: &mut Poly, left: &[&Poly; K], right: &Vector) {
    let mut rows = [lanes.splat(0); 8];
    // Four rows of sums fill half of the registers.
    for (half, rows) in rows.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let mut sums = [lanes.zero(); 4];
        for (left, right) in left.iter().zip(right) {
            for (row, sums) in (4 * half..).zip(&mut sums) {
                *sums = lanes.mul_add(*sums, lanes.load(&left[row]), lanes.load(&right[row]));
            }
        }
        for (words, sums) in rows.iter_mut().zip(sums) {
            *words = montgomery(lanes, sums);
        }
    }
    let rows = lanes.transpose(inverse(lanes, rows, &INVERSE[1]));
    for (row, words) in sum.iter_mut().zip(inverse(lanes, rows, &INVERSE[0])) {
        let product = reduce(lanes, SCALE.times(lanes, words));
        *row = lanes.store(reduce(lanes, lanes.add(product, lanes.load(row))));
    }
}

#[inline(always)]
fn forward<L: Lanes>(lanes: L, mut rows: [L::Words; 8], factors: &[Factor; 7]) -> [L::Words; 8] {
    for layer in 0..3 {
        for pair in 0..4 {
            let (upper, lower, group) = butterfly(layer, pair);
            let product = factors[group].times(lanes, rows[lower]);
            (rows[upper], rows[lower]) =
                (lanes.add(rows[upper], product), lanes.sub(rows[upper], product));
        }
    }
    rows
}

#[inline(always)]
fn inverse<L: Lanes>(lanes: L, mut rows: [L::Words; 8], factors: &[Factor; 7]) -> [L::Words; 8] {
    for layer in [2, 1, 0] {
        for pair in 0..4 {
            let (upper, lower, group) = butterfly(layer, pair);
            let difference = lanes.sub(rows[upper], rows[lower]);
            rows[upper] = lanes.add(rows[upper], rows[lower]);
            rows[lower] = factors[group].times(lanes, difference);
        }
    }
    rows
}

/// The two rows of one of a layer's four butterflies, and which of the seven factors it takes.
#[inline(always)]
fn butterfly(layer: usize, pair: usize) -> (usize, usize, usize) {
    let (distance, group) = (4 >> layer, pair >> (2 - layer));
    let upper = pair + group * distance;
    (upper, upper + distance, (1 << layer) - 1 + group)
}

/// Each sum divided by 2³² modulo q, within ±q.
#[inline(always)]
fn montgomery<L: Lanes>(lanes: L, sums: L::Sums) -> L::Words {
    let [low, high] = lanes.halves(sums);
    let multiple = lanes.mul_low(low, lanes.splat(Q_INVERSE));
    lanes.sub(high, lanes.mul_high(multiple, lanes.splat(Q)))
}

/// x mod q, for x from −q to 2q − 1.
#[inline(always)]
fn reduce<L: Lanes>(lanes: L, x: L::Words) -> L::Words {
    let q = lanes.splat(Q);
    let (below, above) = (lanes.greater(lanes.splat(0), x), lanes.greater(x, lanes.splat(Q - 1)));
    lanes.sub(lanes.add(x, lanes.and(below, q)), lanes.and(above, q))
}

/// A constant for each lane, ready for Shoup's multiplication.
#[derive(Clone, Copy)]
struct Factor {
    /// Within ±q/2.
    value: Row,
    /// `value`·2³² / q, to the nearest integer.
    ratio: Row,
}

impl Factor {
    /// Each value is from 0 to q − 1.
    const fn new(values: [i64; 8]) -> Self {
        let (mut factor, mut lane, q) = (Self { value: [0; 8], ratio: [0; 8] }, 0, Q as i64);
        while lane < 8 {
            let value = (values[lane] + q / 2) % q - q / 2;
            factor.value[lane] = value as i32;
            factor.ratio[lane] = ((value << 32) + q / 2).div_euclid(q) as i32;
            lane += 1;
        }
        factor
    }

    /// The product modulo q, from −q/4 to 5q/4.
    #[inline(always)]
    fn times<L: Lanes>(&self, lanes: L, x: L::Words) -> L::Words {
        let quotient = lanes.mul_high(x, lanes.load(&self.ratio));
        let product = lanes.mul_low(x, lanes.load(&self.value));
        lanes.sub(product, lanes.mul_low(quotient, lanes.splat(Q)))
    }
}

/// The groups of all six layers form a binary tree, numbered from 1, and the factor of group g is
/// `root` to the power of g with its six bits reversed. After the transposition, lane i continues
/// from group 8 + i.
const fn twiddles(root: i64) -> Twiddles {
    let (mut twiddles, mut index) = ([[Factor::new([0; 8]); 7]; 2], 0usize);
    while index < 14 {
        let (half, node) = (index / 7, index % 7 + 1);
        let (mut values, mut lane) = ([0; 8], 0);
        while lane < 8 {
            let top = if half == 0 { 1 } else { 8 + lane };
            let group = node + ((top - 1) << node.ilog2());
            values[lane] = power(root, ((group as u8).reverse_bits() >> 2) as usize);
            lane += 1;
        }
        twiddles[half][node - 1] = Factor::new(values);
        index += 1;
    }
    twiddles
}

const fn power(base: i64, exponent: usize) -> i64 {
    let (mut result, mut done) = (1, 0);
    while done < exponent {
        (result, done) = (result * base % Q as i64, done + 1);
    }
    result
}
