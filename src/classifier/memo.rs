//! What the fits of a search leave for one another. Outside a search there is nothing.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::Features;

/// Notes are filed by a pair of classes.
type Key = (usize, usize);
type Notes = HashMap<Key, Box<dyn Any + Send>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Memo<'a> {
    /// Shared by the fits of one chain: one fold, and models that differ only in strength.
    notes: Option<Arc<Mutex<Notes>>>,
    /// The most memory that the fit may take for its own kernel cache.
    pub cache_bytes: Option<usize>,
    /// Where kernel values can be left for the rest of the chain.
    pub own: Option<Store>,
    /// Where they can be left for the other folds too, with the features of the whole search and
    /// the place of each of this fold's rows among them.
    pub common: Option<(Store, Features<'a>, Arc<[usize]>)>,
}

/// A place for one shared value, of at most `bytes`.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub bytes: usize,
    value: Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Store {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, value: Arc::default() }
    }

    /// The value, which is made if there is none. No lock is held meanwhile, as `make` may use the pool.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<Arc<T>> {
        let known = lock(&self.value).clone();
        let value = known.unwrap_or_else(|| Arc::new(make()));
        lock(&self.value).get_or_insert(value).clone().downcast().ok()
    }
}

impl Memo<'_> {
    /// For a chain of `length` fits that may each use `cache_bytes`, and as much again together if
    /// it `shares`.
    pub(crate) fn for_chain(cache_bytes: usize, length: usize, shares: bool) -> Self {
        let (notes, own) =
            ((length > 1).then(Arc::default), (length > 1 && shares).then(|| Store::new(cache_bytes)));
        Self { notes, cache_bytes: Some(cache_bytes), own, common: None }
    }

    /// For the same rows with other features.
    pub(crate) fn transformed(&self) -> Memo<'static> {
        Memo { notes: self.notes.clone(), cache_bytes: self.cache_bytes, own: self.own.clone(), common: None }
    }

    pub(crate) fn take<T: Any>(&self, key: Key) -> Option<T> {
        let note = lock(self.notes.as_ref()?).remove(&key)?;
        note.downcast().ok().map(|note| *note)
    }

    pub(crate) fn keep<T: Any + Send>(&self, key: Key, note: impl FnOnce() -> T) {
        if let Some(notes) = &self.notes {
            let note = Box::new(note());
            lock(notes).insert(key, note);
        }
    }
}
