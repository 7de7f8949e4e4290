//! What a search passes down to its fits, and what those fits leave for one another: solutions to start from,
//! and kernel values. Outside a search the cache is empty.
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

/// The two classes of a problem. One class against the rest is that class twice.
pub(crate) type Pair = (usize, usize);

/// The problem that something was computed for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CacheKey {
    settings: FitKey,
    /// The fingerprint of the features, if a step has made them.
    features: Option<u64>,
}

/// A solution for one C, from which the fit for the next C starts.
#[derive(Debug, Default)]
pub(crate) struct WarmStart {
    /// θ of a linear model, or β of a kernel model.
    pub solution: Vec<f64>,
    /// For a kernel model, Kβ as it was computed, and a bound on the rounding error of each entry.
    pub sums: Vec<f64>,
    pub errors: Vec<f64>,
}

impl WarmStart {
    /// A solution of which nothing more is known.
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

/// A table, or the finding that none is worth having.
type Keyed = (CacheKey, Option<Arc<KernelTable>>);

/// A slot for one kernel table of at most `bytes`.
#[derive(Clone, Debug)]
pub(crate) struct TableStore {
    pub bytes: usize,
    content: Arc<Mutex<Option<Keyed>>>,
}

impl TableStore {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, content: Arc::default() }
    }

    /// The table, which is made if there is none. No lock is held meanwhile, as `make` may use the pool.
    pub(crate) fn get_or_make(
        &self,
        key: &CacheKey,
        make: impl FnOnce() -> Option<KernelTable>,
    ) -> Option<Arc<KernelTable>> {
        let known = lock(&self.content).clone();
        let content = known.unwrap_or_else(|| (key.clone(), make().map(Arc::new)));
        let (made_for, table) = lock(&self.content).get_or_insert(content).clone();
        table.filter(|_| made_for == *key)
    }
}

/// A table that all folds share.
#[derive(Clone, Debug)]
pub(crate) struct CommonTable<'a> {
    pub store: TableStore,
    /// The features of the whole search.
    pub x: Features<'a>,
    /// The index among them of each of this fold's rows.
    pub positions: Arc<[usize]>,
}

type Starts = HashMap<Pair, (CacheKey, WarmStart)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct SearchCache<'a> {
    /// Shared by the fits along one regularisation path on one fold.
    starts: Option<Arc<Mutex<Starts>>>,
    features: Option<u64>,
    /// The most memory that the fit may take for its own kernel cache.
    pub cache_bytes: Option<usize>,
    /// Where kernel values can be left for the rest of the regularisation path.
    pub path_table: Option<TableStore>,
    pub common_table: Option<CommonTable<'a>>,
    /// The monitor of the search, which may cancel the fit.
    pub monitor: Option<Arc<Monitor>>,
    /// Whether the model has just been fitted on more rows, so that a search in it is to fit only its winner again.
    pub keeps_choices: bool,
}

impl SearchCache<'_> {
    /// For a fit that shares nothing with others.
    pub(crate) fn alone(cache_bytes: usize, monitor: Option<Arc<Monitor>>) -> Self {
        Self { cache_bytes: Some(cache_bytes), monitor, ..Self::default() }
    }

    /// Keeps only what holds for any rows.
    pub(crate) fn for_other_rows(&self) -> Self {
        Self {
            cache_bytes: self.cache_bytes,
            monitor: self.monitor.clone(),
            keeps_choices: self.keeps_choices,
            ..Self::default()
        }
    }

    /// Lets the fits that get this cache pass on their solutions.
    pub(crate) fn chained(self) -> Self {
        Self { starts: Some(Arc::default()), ..self }
    }

    /// For the same rows, after a step has turned them into `x`.
    pub(crate) fn transformed(&self, x: &Features<'_>) -> SearchCache<'static> {
        let Self { starts, cache_bytes, path_table, monitor, keeps_choices, .. } = self.clone();
        let features = starts.is_some().then(|| fingerprint(x));
        SearchCache { starts, features, cache_bytes, path_table, common_table: None, monitor, keeps_choices }
    }

    pub(crate) fn key(&self, settings: FitKey) -> CacheKey {
        CacheKey { settings, features: self.features }
    }

    pub(crate) fn take(&self, pair: Pair, key: &CacheKey) -> Option<WarmStart> {
        let (made_for, start) = lock(self.starts.as_ref()?).remove(&pair)?;
        (made_for == *key).then_some(start)
    }

    pub(crate) fn keep(&self, pair: Pair, key: &CacheKey, start: impl FnOnce() -> WarmStart) {
        if let Some(starts) = &self.starts {
            let entry = (key.clone(), start());
            lock(starts).insert(pair, entry);
        }
    }
}
