use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Fault, KwaayError, Result};

/// A secret that Rust would take by value. Of any number of threads, one gets it.
pub(crate) struct Spendable<T>(Mutex<Option<T>>);

impl<T> Spendable<T> {
    pub fn new(secret: T) -> Self {
        Self(Mutex::new(Some(secret)))
    }

    pub fn look<R>(&self, look: impl FnOnce(&T) -> R) -> Result<R> {
        lock(&self.0).as_ref().map(look).ok_or_else(spent)
    }

    pub fn spend(&self) -> Result<T> {
        lock(&self.0).take().ok_or_else(spent)
    }
}

fn spent() -> KwaayError {
    Fault::Spent.error("this secret works once, and has been used or exported; make another")
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
