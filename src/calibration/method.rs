//! The ways to calibrate.

/// How scores are mapped to probabilities. All use Platt's targets, which are just inside 0 and 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Method {
    /// Platt's sigmoid, for each class against the rest. It needs few rows, and keeps the order of the scores. Scores with
    /// outliers, such as those of naive Bayes, are first put on a logarithmic scale beyond some size, if that fits them better.
    #[default]
    Sigmoid,
    /// The best rising function, joined up by lines. It needs a thousand rows or more.
    Isotonic,
    /// A sigmoid for each pair of classes, and then their coupling, as in LIBSVM. For an [`Svc`](crate::svm::Svc) of
    /// many classes it is the best, as it reads the machines' scores and not their votes. For two it is `Sigmoid`.
    Pairwise,
}
