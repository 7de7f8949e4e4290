//! Naive Bayes for counts.

use ndarray::{Array2, ArrayView2, Axis};

use super::{
    counts::{Factors, class_sums},
    model::{Likelihood, naive_bayes},
};
use crate::{
    classifier::{description::Description, priors::Priors, samples::Rows},
    error::{Error, Result, require_positive},
    formula::{Condition, Formula, Value},
    labels::classes::Label,
    linalg::features::Features,
};

/// Naive Bayes for counts, such as word counts. The counts need not be integers, but cannot be negative. See the
/// [module documentation](super) for the mathematics.
///
/// ```
/// use maxmargin::{naive_bayes::MultinomialNb, prelude::*, text::CountVectorizer};
///
/// let texts = ["win cash now", "lunch at noon", "cash prize", "see you at lunch"];
/// let mut words = CountVectorizer::new();
/// words.fit(&texts)?;
/// let mut model = MultinomialNb::new();
/// model.fit(words.transform(&texts)?, ["spam", "ham", "spam", "ham"])?;
/// assert_eq!(model.predict(words.transform(&["win a prize"])?)?[0], "spam");
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultinomialNb<L> {
    options: Options,
    priors: Priors,
    fitted: Option<Fitted<L>>,
}

type Fitted<L> = super::model::Fitted<L, Array2<f64>, Factors>;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    smoothing: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { smoothing: 1.0 }
    }
}

impl Options {
    fn describe(&self, description: Description) -> Description {
        description.with_parameter("smoothing", self.smoothing)
    }
}

impl<L: Label> MultinomialNb<L> {
    /// Sets the additive (Laplace) smoothing α, which is added to every count. The default is 1.
    ///
    /// It must be positive, because otherwise a word that never occurred in a class would rule that class out.
    #[doc(alias("alpha", "laplace"))]
    #[must_use]
    pub fn with_smoothing(self, smoothing: f64) -> Self {
        self.changed(|model| model.options.smoothing = smoothing)
    }

    /// The additive smoothing α.
    pub fn smoothing(&self) -> f64 {
        self.options.smoothing
    }

    /// The weighted sum of each column over the training rows, with one row per class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "feature_count_")]
    pub fn counts(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.statistics.view())
    }
}

fn refuse_negative(x: &Features<'_>) -> Result<()> {
    let Some((row, column, value)) = x.first_invalid(|value| value >= 0.0) else { return Ok(()) };
    Err(Error::negative_count(row, column, value))
}

impl Likelihood for Options {
    type Statistics = Array2<f64>;
    type Scorer = Factors;

    fn gather(&self, rows: &Rows<'_>) -> Result<Array2<f64>> {
        require_positive("the smoothing", self.smoothing)?;
        refuse_negative(&rows.x)?;
        class_sums(rows, |value| value)
    }

    fn merge((earlier, _): (&Array2<f64>, &[f64]), (later, _): (&mut Array2<f64>, &[f64])) {
        *later += earlier;
    }

    fn scorer(&self, counts: &Array2<f64>, totals: &[f64]) -> Result<Factors> {
        let of_all = counts.sum_axis(Axis(1)).mapv(|sum| (sum + self.smoothing * counts.ncols() as f64).ln());
        Factors::new(counts, vec![0.0; totals.len()], |class, count| {
            (count + self.smoothing).ln() - of_all[class]
        })
    }

    fn log_likelihoods(&self, factors: &Factors, x: &Features<'_>) -> Result<Array2<f64>> {
        refuse_negative(x).map(|()| factors.scores(x, |value| value))
    }

    fn write(&self, factors: &Factors, formula: &mut Formula, x: Value) -> Result<Value> {
        let counts = formula.require(x, Condition::NotNegative);
        factors.write(formula, counts)
    }
}

naive_bayes!(MultinomialNb);

saved!(MultinomialNb<L: Label> { options: Options, priors: Priors, fitted: Option<Fitted<L>> }, |model| {
    model.fitted.iter().all(|fitted| fitted.is_valid(&[&fitted.statistics]))
});
