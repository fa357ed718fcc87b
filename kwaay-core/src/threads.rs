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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Party, Suite};

    #[test]
    fn only_large_jobs_of_a_party_that_allows_it_leave_the_calling_thread() {
        let party = Party::generate(Suite::Pq512, "alice", &mut rand::rng()).unwrap();
        let (one, all) = (party.threads, party.with_threads(Threads::All).threads);
        let in_pool = || rayon::current_thread_index().is_some();
        for (threads, len, shared) in
            [(one, 99, false), (all, LARGE - 1, false), (all, LARGE, true)]
        {
            assert_eq!(threads.map(vec![(); len], |()| in_pool()), vec![shared; len]);
            let each = |run: &[()]| vec![in_pool(); run.len()];
            assert_eq!(threads.map_runs(&vec![(); len], each), vec![shared; len]);
        }
    }

    #[test]
    fn runs_are_even_and_not_too_short() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let runs =
            |len| pool.install(|| Threads::All.map_runs(&vec![(); len], |run| vec![run.len()]));
        assert_eq!([runs(20), runs(100)], [vec![8, 8, 4], vec![25; 4]]);
    }
}
