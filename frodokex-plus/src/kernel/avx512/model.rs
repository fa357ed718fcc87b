//! The instructions in plain Rust, so that the kernel is tested on CPUs that lack them.

use std::array::from_fn;

use super::{Avx2, Avx512, Instructions, Lanes};

#[derive(Clone, Copy)]
pub(in crate::kernel) struct Model(Avx2);

impl Avx512<Model> {
    pub(in crate::kernel) fn model() -> Option<&'static Self> {
        let avx2 = *Avx2::detect()?;
        Some(Box::leak(Box::new(Self { isa: Model(avx2), avx2 })))
    }
}

type Words = [i16; 32];

impl Instructions for Model {
    const NAME: &'static str = "avx512-model";
    type Vector = Words;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        self.0.enable(work)
    }

    fn vector(self, words: Words) -> Words {
        words
    }

    fn words(self, vector: Words) -> Words {
        vector
    }

    fn doublewords(self, vector: Words) -> [i32; 16] {
        from_fn(|i| i32::from(vector[2 * i + 1]) << 16 | i32::from(vector[2 * i] as u16))
    }

    fn vpaddw(self, a: Words, b: Words) -> Words {
        from_fn(|i| a[i].wrapping_add(b[i]))
    }

    fn vpsubw(self, mask: u32, a: Words, b: Words) -> Words {
        from_fn(|i| if mask >> i & 1 == 1 { a[i].wrapping_sub(b[i]) } else { b[i] })
    }

    fn vpminuw(self, a: Words, b: Words) -> Words {
        from_fn(|i| (a[i] as u16).min(b[i] as u16) as i16)
    }

    fn vpermw(self, indices: Words, table: Words) -> Words {
        indices.map(|index| table[index as usize & 31])
    }

    fn vpdpwssd(self, sums: Words, a: Words, b: Words) -> Words {
        let sums = self.doublewords(sums);
        let product = |i: usize| i32::from(a[i]) * i32::from(b[i]);
        split::<16, 32>(from_fn(|i| {
            sums[i].wrapping_add(product(2 * i)).wrapping_add(product(2 * i + 1))
        }))
    }

    fn fold(self, vector: Words) -> <Avx2 as Lanes>::Sums {
        let lanes = self.doublewords(vector);
        self.0.load(&split::<8, 16>(from_fn(|i| lanes[i].wrapping_add(lanes[i + 8]))))
    }
}

fn split<const LEN: usize, const TWICE: usize>(doublewords: [i32; LEN]) -> [i16; TWICE] {
    from_fn(|i| (doublewords[i / 2] >> (16 * (i % 2))) as i16)
}
