//! The calibration methods.

/// How scores are mapped to probabilities. All methods fit Platt's smoothed targets, which are slightly above 0 and
/// below 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Method {
    /// Platt scaling: a sigmoid for each class against the rest. It needs few rows, and preserves the order of the
    /// scores. If the scores have outliers, as those of naive Bayes do, large scores are first compressed
    /// logarithmically, provided that this improves the fit.
    #[doc(alias = "platt")]
    #[default]
    Sigmoid,
    /// Isotonic regression: the best non-decreasing function, with linear interpolation. It needs a thousand rows or
    /// more.
    #[doc(alias = "IsotonicRegression")]
    Isotonic,
    /// A sigmoid for each pair of classes, followed by pairwise coupling, as in LIBSVM. It is the best method for an
    /// [`Svc`](crate::svm::Svc) with more than two classes, because it uses the scores of the pairwise SVMs instead of
    /// their votes. For two classes it is the same as `Sigmoid`.
    Pairwise,
}
