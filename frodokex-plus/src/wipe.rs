//! Heap buffers that wipe themselves. `Zeroizing` writes one element at a time, which for
//! buffers of this size costs more than the arithmetic on them.

use std::ops::{Deref, DerefMut};

/// A value that can be overwritten with zeros in bulk.
pub(crate) trait Blank: Copy {
    const BLANK: Self;
}

macro_rules! blank_integers {
    ($($integer:ty),*) => {$(
        impl Blank for $integer {
            const BLANK: Self = 0;
        }
    )*};
}
blank_integers!(u8, i16, i32);

impl<T: Blank, const LEN: usize> Blank for [T; LEN] {
    const BLANK: Self = [T::BLANK; LEN];
}

/// Secret working memory. It stays in one place, so moving it leaves no copy behind.
pub(crate) struct Wiped<T: Blank>(Box<T>);

impl<T: Blank> Wiped<T> {
    pub(crate) fn blank() -> Self {
        Self(Box::new(T::BLANK))
    }
}

impl<T: Blank> Drop for Wiped<T> {
    fn drop(&mut self) {
        *self.0 = T::BLANK;
        zeroize::optimization_barrier(&*self.0);
    }
}

impl<T: Blank> Deref for Wiped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Blank> DerefMut for Wiped<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
