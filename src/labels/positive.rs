//! The positive class, for settings that are made before the label type is known.

use super::classes::Label;
use crate::error::{Error, Result};

/// The `Debug` text of the positive label. Comparing text lets the `&str` `"ill"` match a `String` label too.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Positive(String);

impl Positive {
    pub(crate) fn new(label: &impl Label) -> Self {
        Self(format!("{label:?}"))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    /// The index of the positive label in `classes`. It is an error unless exactly one class has the same `Debug` text.
    pub(crate) fn find(&self, classes: &[impl Label]) -> Result<usize> {
        let found: Vec<usize> =
            (0..classes.len()).filter(|&class| Self::new(&classes[class]) == *self).collect();
        let hint = || {
            format!(
                "choose a positive class that prints differently from the others, such as {:?}",
                classes[0]
            )
        };
        if let [class] = found[..] {
            Ok(class)
        } else {
            Err(Error::UnknownClass { label: self.0.clone(), cure: hint() })
        }
    }
}
