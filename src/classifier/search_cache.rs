//! The data that a grid search shares between its fits: solutions for warm starts, and kernel values. Outside a search
//! the cache is empty.
//!
//! A wrapper from outside the crate may pass the same samples to different models, and a step may transform
//! them differently each time. So everything in the cache has a [`CacheKey`], and only a fit with the same
//! key gets it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use super::fit_plan::FitKey;
use crate::{
    linalg::{features::Features, hash::fingerprint},
    progress::Monitor,
    tiles::packed::Packed,
    util::sync::lock,
};

/// The class indices of a binary problem. A one-vs-rest problem has the same class twice.
pub(crate) type Pair = (usize, usize);

/// Identifies the problem that a cache entry was computed for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CacheKey {
    settings: FitKey,
    /// The hash of the features, if they are the output of a preprocessing step.
    features: Option<u64>,
}

/// A solution for one C, from which the fit for the next C starts.
#[derive(Debug, Default)]
pub(crate) struct WarmStart {
    /// θ of a linear model, or β of a kernel model.
    pub solution: Vec<f64>,
    /// For a kernel model, Kβ as it was computed.
    pub sums: Vec<f64>,
    /// For a kernel model, a bound on the rounding error of each entry of `sums`.
    pub errors: Vec<f64>,
}

impl WarmStart {
    /// A warm start that has only the `solution`, without Kβ.
    pub(crate) fn cold(solution: Vec<f64>) -> Self {
        Self { solution, ..Self::default() }
    }
}

/// The `f32` kernel matrix of some rows, which is filled in a row at a time.
#[derive(Debug)]
pub(crate) struct KernelTable {
    pub packed: Packed<f32>,
    pub rows: Vec<OnceLock<Vec<f32>>>,
}

/// A kernel table with its key. `None` records that a table is not worthwhile.
type Keyed = (CacheKey, Option<Arc<KernelTable>>);

/// A shared slot for one kernel table, whose size is limited to `bytes`.
#[derive(Clone, Debug)]
pub(crate) struct TableStore {
    pub bytes: usize,
    content: Arc<Mutex<Option<Keyed>>>,
}

impl TableStore {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, content: Arc::default() }
    }

    /// The table for `key`. An empty slot is first filled by `make`. Returns `None` if `make` declined, or if the slot
    /// was filled for another key. No lock is held while `make` runs, because it may use the thread pool.
    pub(crate) fn get_or_make(
        &self,
        key: &CacheKey,
        make: impl FnOnce() -> Option<KernelTable>,
    ) -> Option<Arc<KernelTable>> {
        let known = lock(&self.content).clone();
        let content = known.unwrap_or_else(|| (key.clone(), make().map(Arc::new)));
        let (made_for, table) = lock(&self.content).get_or_insert(content).clone();
        if made_for == *key { table } else { None }
    }
}

/// A kernel table that all folds share.
#[derive(Clone, Debug)]
pub(crate) struct CommonTable<'a> {
    pub store: TableStore,
    /// The features of the whole search.
    pub x: Features<'a>,
    /// The index in `x` of each of this fold's rows.
    pub positions: Arc<[usize]>,
}

type Starts = HashMap<Pair, (CacheKey, WarmStart)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct SearchCache<'a> {
    /// The warm starts, shared by the fits along one regularisation path on one fold.
    starts: Option<Arc<Mutex<Starts>>>,
    /// The hash of the features, if they are the output of a preprocessing step.
    features: Option<u64>,
    /// The maximum size of the fit's own kernel cache, in bytes.
    pub cache_bytes: Option<usize>,
    /// The kernel table that the fits along one regularisation path share.
    pub path_table: Option<TableStore>,
    pub common_table: Option<CommonTable<'a>>,
    /// The monitor of the search, which may cancel the fit.
    pub monitor: Option<Arc<Monitor>>,
    /// Whether the model has just been fitted to more rows, so that a grid search inside it refits only its best
    /// candidate.
    pub refits_best_only: bool,
}

impl SearchCache<'_> {
    /// The cache of a fit that shares nothing with others, and whose kernel cache is limited to `cache_bytes`.
    pub(crate) fn alone(cache_bytes: usize, monitor: Option<Arc<Monitor>>) -> Self {
        Self { cache_bytes: Some(cache_bytes), monitor, ..Self::default() }
    }

    /// A copy for a fit on different rows. It has the memory limit, the monitor and `refits_best_only`, but no cached
    /// data.
    pub(crate) fn for_other_rows(&self) -> Self {
        Self {
            cache_bytes: self.cache_bytes,
            monitor: self.monitor.clone(),
            refits_best_only: self.refits_best_only,
            ..Self::default()
        }
    }

    /// Enables warm starts between the fits that receive this cache.
    pub(crate) fn with_warm_starts(self) -> Self {
        Self { starts: Some(Arc::default()), ..self }
    }

    /// A copy for the same rows, after a preprocessing step has transformed them into `x`.
    pub(crate) fn transformed(&self, x: &Features<'_>) -> SearchCache<'static> {
        let Self { starts, cache_bytes, path_table, monitor, refits_best_only, .. } = self.clone();
        let features = starts.is_some().then(|| fingerprint(x));
        SearchCache {
            starts,
            features,
            cache_bytes,
            path_table,
            common_table: None,
            monitor,
            refits_best_only,
        }
    }

    pub(crate) fn key(&self, settings: FitKey) -> CacheKey {
        CacheKey { settings, features: self.features }
    }

    /// Removes the warm start of `pair`, and returns it if it was stored under `key`.
    pub(crate) fn take(&self, pair: Pair, key: &CacheKey) -> Option<WarmStart> {
        let (made_for, start) = lock(self.starts.as_ref()?).remove(&pair)?;
        (made_for == *key).then_some(start)
    }

    /// Stores a warm start for `pair` under `key`. `start` is called only if warm starts are enabled.
    pub(crate) fn keep(&self, pair: Pair, key: &CacheKey, start: impl FnOnce() -> WarmStart) {
        if let Some(starts) = &self.starts {
            let entry = (key.clone(), start());
            lock(starts).insert(pair, entry);
        }
    }
}
