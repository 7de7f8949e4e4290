//! The outputs of a fitted step on the rows of one fold, which the candidates of a search share.

use std::{
    fmt,
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use crate::{
    error::Result,
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
};

/// The output for the training rows and for the held-out rows. It belongs to one fit of a step on one fold, and is
/// passed on only together with that fitted step. The default keeps nothing.
#[derive(Clone, Default)]
pub(super) struct KeptOutputs(Option<Arc<[OnceLock<Arc<Matrix>>; 2]>>);

impl KeptOutputs {
    /// Storage for a step that is fitted on `training`. It keeps nothing unless those are the rows of a search's fold.
    pub(super) fn for_fit_on(training: &Features<'_>) -> Self {
        Self(training.fold.as_ref().filter(|fold| !fold.is_held_out).map(|_| Arc::default()))
    }

    /// The step's output for `x`. It is computed by `transform` unless it has been kept, and is kept if the search's
    /// memory budget allows.
    pub(super) fn output(
        &self,
        x: &Features<'_>,
        transform: impl FnOnce() -> Result<Matrix>,
    ) -> Result<Arc<Matrix>> {
        let Some((slots, fold)) = self.0.as_ref().zip(x.fold.as_ref()) else {
            return transform().map(Arc::new);
        };
        let slot = &slots[usize::from(fold.is_held_out)];
        if let Some(output) = slot.get() {
            return Ok(output.clone());
        }
        let output = Arc::new(transform()?);
        let bytes = output.as_features().stored() * (size_of::<f64>() + size_of::<u32>());
        if fold.free_bytes.try_update(Relaxed, Relaxed, |free| free.checked_sub(bytes)).is_ok() {
            slot.get_or_init(|| output.clone());
        }
        Ok(output)
    }
}

impl fmt::Debug for KeptOutputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
