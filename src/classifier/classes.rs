//! Labels, and the sorted list of classes that turns them into indices.

use std::{cmp::Ordering, fmt::Debug, ops::Deref};

use crate::{Error, Result};

/// The most classes in a fit or a metric. More than this is nearly always a continuous target.
pub const MAX_CLASSES: usize = 10_000;

/// A class label: an integer, a float, a `bool`, a string, or an enum of your own.
pub trait Label: Clone + PartialOrd + Debug + Send + Sync {}

impl<L: Clone + PartialOrd + Debug + Send + Sync> Label for L {}

/// Distinct labels in ascending order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Classes<L>(Vec<L>);

impl<L: Label> Classes<L> {
    /// The distinct labels among `(row, label)` pairs.
    pub(crate) fn of<'a>(labels: impl IntoIterator<Item = (usize, &'a L)>) -> Result<Self>
    where
        L: 'a,
    {
        let mut classes = Self(Vec::new());
        labels.into_iter().try_for_each(|(row, label)| match classes.index(label) {
            Some(_) => Ok(()),
            None => classes.insert(row, label),
        })?;
        Ok(classes)
    }

    /// Labels that a caller states to be the classes.
    pub(crate) fn given(labels: Vec<L>) -> Result<Self> {
        let classes = Self::of(labels.iter().enumerate())?;
        crate::error::require(
            classes.0 == labels,
            "the list of classes",
            format_args!("{labels:?}"),
            "ascending, with each once",
        )?;
        classes.require_two_or_more().map(|()| classes)
    }

    #[cold]
    fn insert(&mut self, row: usize, label: &L) -> Result<()> {
        let at = self.0.partition_point(|class| class < label);
        let before_next = self.0.get(at).is_none_or(|next| label < next);
        if label.partial_cmp(label) != Some(Ordering::Equal) || !before_next {
            return Err(Error::InvalidLabel { row });
        }
        if self.0.len() == MAX_CLASSES {
            let cure = "check that the labels are classes and not measurements";
            return Err(Error::TooLarge { what: "classes", limit: MAX_CLASSES, cure });
        }
        self.0.insert(at, label.clone());
        Ok(())
    }

    #[inline]
    pub(crate) fn index(&self, label: &L) -> Option<usize> {
        let at = self.rank(label);
        (self.0.get(at)? == label).then_some(at)
    }

    /// The index of a label that is known to be a class.
    #[inline]
    pub(crate) fn rank(&self, label: &L) -> usize {
        self.0.partition_point(|class| class < label)
    }

    /// The index of `label`, or an error that ends with `cure`.
    pub(crate) fn find(&self, label: &L, cure: &'static str) -> Result<usize> {
        self.index(label).ok_or_else(|| Error::UnknownClass { label: format!("{label:?}"), cure })
    }

    pub(crate) fn require_two_or_more(&self) -> Result<()> {
        match &self.0[..] {
            [] => Err(Error::Empty { what: "classes" }),
            [label] => Err(Error::OneClass { label: format!("{label:?}") }),
            _ => Ok(()),
        }
    }
}

impl<L> Deref for Classes<L> {
    type Target = [L];

    fn deref(&self) -> &[L] {
        &self.0
    }
}
