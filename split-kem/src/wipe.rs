//! Leaving no secret behind. `Zeroizing` writes one element at a time, which for buffers of our
//! size costs more than the arithmetic on them, so these are wiped in bulk.

use std::ops::{Deref, DerefMut};

/// Secret working memory, wiped on drop. It is on the heap, so moving it leaves no copy.
pub struct Wiped<T: Wipe + ?Sized>(Box<T>);

impl<T: Blank> Wiped<T> {
    /// All zeros.
    pub fn blank() -> Self {
        Self(Box::new(T::BLANK))
    }

    /// Copies `value`, which the caller should wipe.
    pub fn copy_of(value: &T) -> Self {
        let mut copy = Self::blank();
        *copy = *value;
        copy
    }
}

impl<T: Blank> Wiped<[T]> {
    /// So many values of all zeros.
    pub fn blanks(len: usize) -> Self {
        Self(vec![T::BLANK; len].into())
    }
}

impl<T: Wipe + ?Sized> Drop for Wiped<T> {
    fn drop(&mut self) {
        self.0.wipe();
        zeroize::optimization_barrier(&*self.0);
    }
}

impl<T: Wipe + ?Sized> Deref for Wiped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Wipe + ?Sized> DerefMut for Wiped<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Runs `work`, then wipes the stack that it used, where moved hash states and spilled
/// registers stay. The depth covers an optimised build.
pub(crate) fn scrubbed<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn below<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = below(work);
    zeroize::zeroize_stack::<{ 16 * 1024 }>();
    result
}

/// A type that has a value of all zeros.
pub trait Blank: Copy {
    /// That value.
    const BLANK: Self;
}

macro_rules! blank_integers {
    ($($integer:ty),*) => {$(
        impl Blank for $integer {
            const BLANK: Self = 0;
        }
    )*};
}
blank_integers!(u8, i16, i32, u32);

impl<T: Blank, const LEN: usize> Blank for [T; LEN] {
    const BLANK: Self = [T::BLANK; LEN];
}

/// What [`Wiped`] can hold.
pub trait Wipe {
    /// Sets it to all zeros.
    fn wipe(&mut self);
}

impl<T: Blank> Wipe for T {
    fn wipe(&mut self) {
        *self = T::BLANK;
    }
}

impl<T: Blank> Wipe for [T] {
    fn wipe(&mut self) {
        self.fill(T::BLANK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_is_wiped_whole() {
        let mut rows = vec![[7i16; 3]; 5];
        rows[..].wipe();
        assert_eq!(rows, [[0; 3]; 5]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_stack_below_a_call_is_wiped() {
        use std::os::unix::fs::FileExt;

        /// Leaves 12 KiB of sevens on the stack, and gives the address of their deep end.
        #[inline(never)]
        fn litter() -> u64 {
            std::hint::black_box(&[std::hint::black_box(7u8); 12 << 10]).as_ptr() as u64
        }
        let memory = std::fs::File::open("/proc/self/mem").unwrap();
        let left_at = |address| {
            let mut bytes = [0; 8];
            memory.read_exact_at(&mut bytes, address).map(|()| bytes).unwrap()
        };
        assert_eq!(left_at(litter()), [7; 8]);
        assert_eq!(left_at(scrubbed(litter)), [0; 8]);
    }
}
