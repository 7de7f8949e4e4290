//! The positive class, for settings that are made before the type of the labels is known.

use super::classes::Label;
use crate::error::{Error, Result};

/// A label as it prints. So `"ill"` names that class among `String`s too.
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

    /// Its index among the classes.
    pub(crate) fn find(&self, classes: &[impl Label]) -> Result<usize> {
        let found: Vec<usize> =
            (0..classes.len()).filter(|&class| Self::new(&classes[class]) == *self).collect();
        let hint = || format!("name one as positive that prints unlike the others, such as {:?}", classes[0]);
        if let [class] = found[..] {
            Ok(class)
        } else {
            Err(Error::UnknownClass { label: self.0.clone(), cure: hint() })
        }
    }
}
