use crate::params::Row;

/// Operations on eight signed 32-bit lanes. Arithmetic wraps, and takes the same time on all data.
/// A value of the type proves that the CPU has the instructions.
///
/// Whatever uses these must be inlined into [`Lanes::enter`], so it has loops and no closures.
pub(super) trait Lanes: Copy {
    const NAME: &'static str;

    /// Eight lanes.
    type Words: Copy;

    /// Eight sums of 64 bits.
    type Sums: Copy;

    /// Runs `work`, compiled for these instructions.
    #[inline(always)]
    fn enter(self, work: impl FnOnce()) {
        work();
    }

    fn load(self, row: &Row) -> Self::Words;

    fn store(self, words: Self::Words) -> Row;

    #[inline(always)]
    fn splat(self, word: i32) -> Self::Words {
        self.load(&[word; 8])
    }

    fn add(self, a: Self::Words, b: Self::Words) -> Self::Words;

    fn sub(self, a: Self::Words, b: Self::Words) -> Self::Words;

    fn and(self, a: Self::Words, b: Self::Words) -> Self::Words;

    /// A logical shift right by one bit.
    fn halve(self, a: Self::Words) -> Self::Words;

    /// −1 where a > b, and 0 elsewhere.
    fn greater(self, a: Self::Words, b: Self::Words) -> Self::Words;

    /// The low half of each product.
    fn mul_low(self, a: Self::Words, b: Self::Words) -> Self::Words;

    /// The high half of each product. No lane of `b` is `i32::MIN`.
    fn mul_high(self, a: Self::Words, b: Self::Words) -> Self::Words;

    fn transpose(self, rows: [Self::Words; 8]) -> [Self::Words; 8];

    fn zero(self) -> Self::Sums;

    fn mul_add(self, sums: Self::Sums, a: Self::Words, b: Self::Words) -> Self::Sums;

    /// The low and the high half of each sum.
    fn halves(self, sums: Self::Sums) -> [Self::Words; 2];
}
