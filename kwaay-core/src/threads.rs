use rayon::prelude::*;

/// How many cores a [`Party`](crate::Party) may use for large batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    /// The calling thread alone.
    #[default]
    One,
    /// The current `rayon` pool, which has every core unless the caller installs another.
    All,
}

/// Below this many items, waking threads costs more than it saves.
const LARGE: usize = 16;

impl Threads {
    /// Whether `items` are worth sharing out.
    pub(crate) fn share(self, items: usize) -> bool {
        self == Self::All && items >= LARGE
    }

    pub(crate) fn map<T: Send, U: Send>(self, items: Vec<T>, f: impl Fn(T) -> U + Sync) -> Vec<U> {
        if self.share(items.len()) {
            items.into_par_iter().map(&f).collect()
        } else {
            items.into_iter().map(f).collect()
        }
    }

    /// Gives each thread one run of `items`, for work that is cheaper in bulk.
    pub(crate) fn map_runs<T: Sync, U: Send>(
        self,
        items: &[T],
        f: impl Fn(&[T]) -> Vec<U> + Sync,
    ) -> Vec<U> {
        if !self.share(items.len()) {
            return f(items);
        }
        let run = items.len().div_ceil(rayon::current_num_threads()).max(LARGE / 2);
        items.par_chunks(run).flat_map_iter(&f).collect()
    }
}
