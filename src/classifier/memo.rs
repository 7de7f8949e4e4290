//! What one fit leaves for the next on the same rows, during a search.

use std::{
    any::Any,
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

/// Notes are filed by a pair of classes.
type Key = (usize, usize);
type Notes = HashMap<Key, Box<dyn Any + Send>>;

/// Notes that are shared by the fits of one chain. Outside a search there are none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memo(Option<Arc<Mutex<Notes>>>);

impl Memo {
    pub(crate) fn take<T: Any>(&self, key: Key) -> Option<T> {
        let note = self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner).remove(&key)?;
        note.downcast().ok().map(|note| *note)
    }

    pub(crate) fn keep<T: Any + Send>(&self, key: Key, note: impl FnOnce() -> T) {
        if let Some(notes) = &self.0 {
            let note = Box::new(note());
            notes.lock().unwrap_or_else(PoisonError::into_inner).insert(key, note);
        }
    }
}
