//! Labels, and the sorted list of classes that turns them into indices.

use std::{borrow::Borrow, cmp::Ordering, fmt::Debug, ops::Deref};

use crate::error::{Error, Result};

/// The maximum number of classes in a fit or a metric. More than this is nearly always a continuous target.
pub(crate) const MAX_CLASSES: usize = 10_000;

/// A class label: an integer, a float, a `bool`, a string, or an enum of your own.
pub trait Label: Clone + PartialOrd + Debug + Send + Sync {}

impl<L: Clone + PartialOrd + Debug + Send + Sync> Label for L {}

/// A value that stands for a label of type `L`: the label itself, or a `&str` for a `String`.
pub trait IntoLabel<L> {
    /// Converts the value.
    fn into_label(self) -> L;
}

impl<L> IntoLabel<L> for L {
    fn into_label(self) -> L {
        self
    }
}

impl IntoLabel<String> for &str {
    fn into_label(self) -> String {
        self.into()
    }
}

/// Distinct labels in ascending order.
#[derive(Clone, Debug)]
pub(crate) struct Classes<L> {
    labels: Vec<L>,
    /// For a model from another library's file, the class indices in that file's order, which breaks ties. Otherwise
    /// empty.
    pub file_order: Vec<usize>,
    /// The labels of the input that are not classes, because all their rows have weight 0. They are in ascending order,
    /// and are not saved.
    pub dropped: Vec<L>,
}

impl<L: Label> Classes<L> {
    /// The distinct labels among `(row, label)` pairs.
    pub(crate) fn of<'a>(labels: impl IntoIterator<Item = (usize, &'a L)>) -> Result<Self>
    where
        L: 'a,
    {
        let mut classes = Self { labels: Vec::new(), file_order: Vec::new(), dropped: Vec::new() };
        labels.into_iter().try_for_each(|(row, label)| match classes.index(label) {
            Some(_) => Ok(()),
            None => classes.insert(row, label),
        })?;
        Ok(classes)
    }

    /// Validates a list of classes that the caller supplies: at least two `labels`, in strictly ascending order.
    pub(crate) fn given(labels: Vec<L>) -> Result<Self> {
        let classes = Self::of(labels.iter().enumerate())?;
        crate::error::require(
            classes.labels == labels,
            "the list of classes",
            format_args!("{labels:?}"),
            "ascending, with each once",
        )?;
        classes.require_two_or_more().map(|()| classes)
    }

    /// Adds to `dropped` those of `labels` that are not classes. `labels` are the labels of the rows of weight 0.
    pub(crate) fn with_dropped<'a>(mut self, labels: impl Iterator<Item = &'a L>) -> Self
    where
        L: 'a,
    {
        let mut dropped =
            Self { labels: std::mem::take(&mut self.dropped), file_order: Vec::new(), dropped: Vec::new() };
        for label in labels {
            if self.index(label).is_none() && dropped.index(label).is_none() {
                // A row of weight 0 may have any label, even NaN, so errors are ignored.
                _ = dropped.insert(0, label);
            }
        }
        Self { dropped: dropped.labels, ..self }
    }

    #[cold]
    fn insert(&mut self, row: usize, label: &L) -> Result<()> {
        let at = self.labels.partition_point(|class| class < label);
        let before_next = self.labels.get(at).is_none_or(|next| label < next);
        if label.partial_cmp(label) != Some(Ordering::Equal) || !before_next {
            return Err(Error::InvalidLabel { row });
        }
        if self.labels.len() == MAX_CLASSES {
            return Err(Self::too_many());
        }
        self.labels.insert(at, label.clone());
        Ok(())
    }

    pub(crate) fn too_many() -> Error {
        Error::too_large("classes", MAX_CLASSES, "check that the labels are classes and not measurements")
    }

    #[inline]
    pub(crate) fn index(&self, label: &L) -> Option<usize> {
        let at = self.rank(label);
        (self.labels.get(at)? == label).then_some(at)
    }

    /// The index of a label that is known to be a class.
    #[inline]
    pub(crate) fn rank(&self, label: &L) -> usize {
        self.labels.partition_point(|class| class < label)
    }

    /// The index of `label`, or an error that ends with `hint`.
    pub(crate) fn find(&self, label: &L, hint: &'static str) -> Result<usize> {
        self.index(label)
            .ok_or_else(|| Error::UnknownClass { label: format!("{label:?}"), cure: hint.into() })
    }

    /// Adds the labels of a one-vs-one problem to the message of `error`, if there are more than two classes.
    pub(crate) fn pair_context(&self, error: Error, (first, second): (usize, usize)) -> Error {
        if self.len() == 2 {
            return error;
        }
        error.in_context(format_args!("{:?} against {:?}", self[first], self[second]))
    }

    /// Adds the label of a one-vs-rest problem to the message of `error`, if there are more than two classes.
    pub(crate) fn against_rest_context(&self, error: Error, class: usize) -> Error {
        if self.len() == 2 {
            return error;
        }
        error.in_context(format_args!("{:?} against the rest", self[class]))
    }

    pub(crate) fn require_two_or_more(&self) -> Result<()> {
        match &self.labels[..] {
            [] => Err(Error::empty("classes")),
            [label] => Err(Error::OneClass { label: format!("{label:?}") }),
            _ => Ok(()),
        }
    }
}

/// The index of `label` in a model's `classes`, or [`Error::UnknownClass`].
pub(crate) fn index_among<L: Borrow<Q>, Q: PartialEq + Debug + ?Sized>(
    classes: &[L],
    label: &Q,
) -> Result<usize> {
    let unknown =
        || Error::UnknownClass { label: format!("{label:?}"), cure: "choose one of `classes`".into() };
    classes.iter().position(|class| class.borrow() == label).ok_or_else(unknown)
}

impl<L: PartialEq> PartialEq for Classes<L> {
    fn eq(&self, other: &Self) -> bool {
        self.labels == other.labels && self.file_order == other.file_order
    }
}

impl<L> Deref for Classes<L> {
    type Target = [L];

    fn deref(&self) -> &[L] {
        &self.labels
    }
}

/// Classes are saved with the name of their type, because a saved integer 1 would otherwise load as an `f64` too.
#[cfg(feature = "serde")]
mod saving {
    use std::any::type_name;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::{Classes, Label};
    use crate::labels::any_label::AnyLabel;

    #[derive(Serialize, Deserialize)]
    struct Saved<Labels> {
        label_type: String,
        labels: Labels,
        file_order: Vec<usize>,
    }

    fn label_type<L>() -> &'static str {
        macro_rules! named {
            ($($type:ty),*) => { [$((type_name::<$type>(), stringify!($type))),*] };
        }
        let plain = named!(
            bool, char, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, String,
            AnyLabel
        );
        let mut names =
            plain.into_iter().chain([(type_name::<&str>(), "String"), (type_name::<&String>(), "String")]);
        names.find(|name| name.0 == type_name::<L>()).map_or("another type", |name| name.1)
    }

    impl<L: Serialize> Serialize for Classes<L> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            Saved {
                label_type: label_type::<L>().into(),
                labels: &self.labels,
                file_order: self.file_order.clone(),
            }
            .serialize(serializer)
        }
    }

    impl<'de, L: Label + Deserialize<'de>> Deserialize<'de> for Classes<L> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let Saved { label_type: found, labels, file_order } = Saved::<Vec<L>>::deserialize(deserializer)?;
            let types = [&found, label_type::<L>()];
            // 128-bit integers are saved as bytes, which an `AnyLabel` would mistake for a string.
            let is_any =
                types.contains(&label_type::<AnyLabel>()) && !types.iter().any(|name| name.ends_with("128"));
            if found != label_type::<L>() && !is_any {
                return Err(D::Error::custom(format!("its labels are {found}, not {}", label_type::<L>())));
            }
            let mut sorted = file_order.clone();
            sorted.sort_unstable();
            if !sorted.is_empty() && !sorted.into_iter().eq(0..labels.len()) {
                return Err(D::Error::custom("the order of its classes does not list each once"));
            }
            Ok(Self { file_order, ..Self::given(labels).map_err(D::Error::custom)? })
        }
    }
}
