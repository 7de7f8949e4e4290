//! Naive Bayes for features that are present or absent.

use ndarray::{Array2, ArrayView1, ArrayView2};

use super::{
    counts::{Factors, class_sums},
    model::{Likelihood, naive_bayes},
};
use crate::{
    classifier::{description::Description, priors::Priors, samples::Rows},
    error::{Result, require, require_positive},
    formula::{Formula, Function, Value},
    labels::classes::Label,
    linalg::features::Features,
};

/// Naive Bayes for binary features. A feature is present if its value is above the [cutoff](Self::with_cutoff).
///
/// Unlike [`MultinomialNb`](super::MultinomialNb), it also treats an absent feature as evidence. See the [module
/// documentation](super) for the mathematics.
///
/// ```
/// use maxmargin::{naive_bayes::BernoulliNb, ndarray::array, prelude::*};
///
/// let mut model = BernoulliNb::new();
/// model.fit(&array![[1.0, 0.0], [7.0, 1.0], [0.0, 1.0], [0.0, 0.0]], ["flu", "flu", "well", "well"])?;
/// assert!((model.probabilities_for(&array![[1.0, 1.0]], &"flu")?[0] - 0.75).abs() < 1e-12);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BernoulliNb<L> {
    options: Options,
    priors: Priors,
    fitted: Option<Fitted<L>>,
}

type Fitted<L> = super::model::Fitted<L, Array2<f64>, Factors>;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    smoothing: f64,
    cutoff: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { smoothing: 1.0, cutoff: 0.0 }
    }
}

impl Options {
    fn describe(&self, description: Description) -> Description {
        description.with_parameter("smoothing", self.smoothing).with_default("cutoff", self.cutoff, 0.0)
    }

    fn presence(&self, value: f64) -> f64 {
        f64::from(value > self.cutoff)
    }
}

impl<L: Label> BernoulliNb<L> {
    /// Sets the additive (Laplace) smoothing α, which is added both to the count of rows that have a feature and to the
    /// count of those that lack it. The default is 1.
    ///
    /// It must be positive, because otherwise a feature that never occurred in a class would rule that class out.
    #[doc(alias("alpha", "laplace"))]
    #[must_use]
    pub fn with_smoothing(self, smoothing: f64) -> Self {
        self.changed(|model| model.options.smoothing = smoothing)
    }

    /// Sets the value above which a feature is present. It cannot be negative. The default is 0.
    #[doc(alias = "binarize")]
    #[must_use]
    pub fn with_cutoff(self, cutoff: f64) -> Self {
        self.changed(|model| model.options.cutoff = cutoff)
    }

    /// The additive smoothing α.
    pub fn smoothing(&self) -> f64 {
        self.options.smoothing
    }

    /// The value above which a feature is present.
    pub fn cutoff(&self) -> f64 {
        self.options.cutoff
    }

    /// The total weight of the training rows in which each feature is present, with one row per class.
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    #[doc(alias = "feature_count_")]
    pub fn counts(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.statistics.view())
    }
}

impl Likelihood for Options {
    type Statistics = Array2<f64>;
    type Scorer = Factors;

    fn gather(&self, rows: &Rows<'_>) -> Result<Array2<f64>> {
        require_positive("the smoothing", self.smoothing)?;
        require(
            self.cutoff >= 0.0 && self.cutoff.is_finite(),
            "the cutoff",
            self.cutoff,
            "finite and not negative",
        )?;
        class_sums(rows, |value| self.presence(value))
    }

    fn merge((earlier, _): (&Array2<f64>, &[f64]), (later, _): (&mut Array2<f64>, &[f64])) {
        *later += earlier;
    }

    /// Each class's constant is the score of a row with no features, and each present feature adds its log-odds.
    fn scorer(&self, counts: &Array2<f64>, totals: &[f64]) -> Result<Factors> {
        let lacking = |class: usize, count: f64| (totals[class] - count).max(0.0) + self.smoothing;
        let of_empty_row = |(class, counts): (usize, ArrayView1<'_, f64>)| {
            let all = totals[class] + 2.0 * self.smoothing;
            counts.iter().map(|&count| (lacking(class, count) / all).ln()).sum()
        };
        let constants = counts.outer_iter().enumerate().map(of_empty_row).collect();
        Factors::new(counts, constants, |class, count| {
            (count + self.smoothing).ln() - lacking(class, count).ln()
        })
    }

    fn log_likelihoods(&self, factors: &Factors, x: &Features<'_>) -> Result<Array2<f64>> {
        Ok(factors.scores(x, |value| self.presence(value)))
    }

    fn write(&self, factors: &Factors, formula: &mut Formula, x: Value) -> Result<Value> {
        let present = formula.map(x, Function::Above(self.cutoff));
        factors.write(formula, present)
    }
}

naive_bayes!(BernoulliNb);

saved!(BernoulliNb<L: Label> { options: Options, priors: Priors, fitted: Option<Fitted<L>> }, |model| {
    model.fitted.iter().all(|fitted| fitted.is_valid(&[&fitted.statistics]))
});
