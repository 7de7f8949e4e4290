//! What the kinds of naive Bayes share: priors, fits in chunks, and their methods.

use std::sync::OnceLock;

use ndarray::{Array1, Array2};

use crate::{
    classifier::{
        priors::{Priors, RULED_OUT, log_prior},
        samples::{Rows, Samples},
        scores::{Scores, finite_scores},
    },
    error::{Error, Result},
    formula::{Arithmetic, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{constant::ConstantColumns, features::Features},
    report::FitReport,
    util::{
        memory::{require_memory, require_scores},
        sync::get_or_make,
    },
};

/// The most tables of classes × columns that a fit makes at once, and that are derived from it for scoring.
const TABLES: usize = 2;
const SCORER_TABLES: usize = 3;
/// The options of one kind, and how it models the columns. `totals` are the weights of the classes.
pub(super) trait Likelihood {
    /// All that the kind needs to know of the rows.
    type Statistics;
    /// Those, in the form that scores rows quickly.
    type Scorer;

    /// Also checks the options.
    fn gather(&self, rows: &Rows<'_>) -> Result<Self::Statistics>;
    /// Adds the statistics of earlier rows to those of `later` ones. Each comes with its totals.
    fn merge(earlier: (&Self::Statistics, &[f64]), later: (&mut Self::Statistics, &[f64]));
    fn scorer(&self, statistics: &Self::Statistics, totals: &[f64]) -> Result<Self::Scorer>;
    /// Σⱼ ln p(xⱼ | class), with a column for each class.
    fn log_likelihoods(&self, scorer: &Self::Scorer, x: &Features<'_>) -> Result<Array2<f64>>;
    /// The same, as part of a formula.
    fn write(&self, scorer: &Self::Scorer, formula: &mut Formula, x: Value) -> Result<Value>;
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(bound(
        serialize = "L: serde::Serialize, S: serde::Serialize",
        deserialize = "L: Label + serde::Deserialize<'de>, S: serde::Deserialize<'de>"
    ))
)]
pub(super) struct Fitted<L, S, T> {
    pub classes: Classes<L>,
    pub width: usize,
    pub totals: Vec<f64>,
    pub statistics: S,
    /// The priors of the classes, if they were given also for labels whose rows all weighed 0.
    #[cfg_attr(feature = "serde", serde(default))]
    kept_priors: Option<Priors>,
    pub report: Option<FitReport>,
    /// The columns that were constant in training.
    #[cfg_attr(feature = "serde", serde(default))]
    constants: ConstantColumns,
    /// Made on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    scorer: OnceLock<T>,
}

impl<L: Label, S, T> Fitted<L, S, T> {
    /// Learns from the samples, and from the rows of an `earlier` fit.
    pub(super) fn new<K: Likelihood<Statistics = S>>(
        kind: &K,
        priors: &Priors,
        samples: &Samples<'_, L>,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let rows = &samples.rows;
        if let Some(earlier) = earlier {
            rows.x.check_width(earlier.width)?;
            if *earlier.classes != *samples.classes {
                return Err(Error::unsupported(
                    "this model was fitted on other classes",
                    "start a new model",
                ));
            }
        }
        let mut totals = rows.class_totals();
        let priors = priors.of_classes(&samples.classes);
        priors.shares(&totals)?;
        require_memory(
            "the model",
            (TABLES * totals.len() + 8).saturating_mul(rows.x.ncols()) + 4 * rows.len(),
        )?;
        let mut statistics = kind.gather(rows)?;
        let mut constants = ConstantColumns::of(&rows.x);
        if let Some(earlier) = earlier {
            constants = constants.shared_with(&earlier.constants);
            K::merge((&earlier.statistics, &earlier.totals), (&mut statistics, &totals));
            totals.iter_mut().zip(&earlier.totals).for_each(|(total, earlier)| *total += earlier);
        }
        let report = Some(FitReport::closed_form());
        Ok(Self {
            classes: samples.classes.clone(),
            width: rows.x.ncols(),
            totals,
            statistics,
            kept_priors: (!samples.classes.dropped.is_empty()).then_some(priors),
            report,
            constants,
            scorer: OnceLock::new(),
        })
    }

    pub(super) fn scorer(&self, kind: &impl Likelihood<Statistics = S, Scorer = T>) -> Result<&T> {
        get_or_make(&self.scorer, || {
            require_memory("the model", (SCORER_TABLES * self.totals.len() + 6).saturating_mul(self.width))?;
            kind.scorer(&self.statistics, &self.totals)
        })
    }

    /// A class that has had no rows yet is ruled out, and the likelihood is lost beside that.
    fn log_priors(&self, priors: &Priors) -> Result<Vec<f64>> {
        let shares = self.kept_priors.as_ref().unwrap_or(priors).shares(&self.totals)?;
        Ok(shares
            .into_iter()
            .zip(&self.totals)
            .map(|(share, &total)| if total == 0.0 { RULED_OUT } else { log_prior(share) })
            .collect())
    }

    pub(super) fn scores(
        &self,
        kind: &impl Likelihood<Statistics = S, Scorer = T>,
        priors: &Priors,
        x: &Features<'_>,
    ) -> Result<Scores> {
        x.check_width(self.width)?;
        let (scorer, restored) = (self.scorer(kind)?, self.constants.restore(x)?);
        require_scores(x.nrows(), self.totals.len())?;
        let mut scores = kind.log_likelihoods(scorer, &restored.features())?;
        scores += &Array1::from(self.log_priors(priors)?);
        Ok(Scores::per_class(finite_scores(scores)?))
    }

    pub(super) fn write(
        &self,
        (kind, priors): (&impl Likelihood<Statistics = S, Scorer = T>, &Priors),
        formula: &mut Formula,
        x: Value,
    ) -> Result<Outputs> {
        let x = formula.restore(x, &self.constants)?;
        let likelihoods = kind.write(self.scorer(kind)?, formula, x)?;
        let scores = formula.each(likelihoods, Arithmetic::Add, self.log_priors(priors)?)?;
        Ok(formula.posterior(scores))
    }

    /// Whether a fit from a file has all its `tables` in the right shape.
    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self, tables: &[&Array2<f64>]) -> bool {
        self.width > 0
            && self.constants.is_valid()
            && self.totals.len() == self.classes.len()
            && tables.iter().all(|table| table.dim() == (self.classes.len(), self.width))
    }
}

/// All but the own settings of a model with the fields `options`, `priors` and `fitted`. The options have a `describe`.
macro_rules! naive_bayes {
    ($name:ident) => {
        const _: () = {
            use $crate::{
                classifier::{
                    Classifier,
                    description::{Description, display_description},
                    priors::{posterior_probabilities, prior_settings},
                    samples::Samples,
                    scores::Scores,
                    settings::{fit_keeping, fitted_accessors},
                },
                formula::{Model, Outputs},
                linalg::as_vector::AsVector,
                linalg::features::AsFeatures,
                report::FitReport,
            };

            impl<L> Default for $name<L> {
                fn default() -> Self {
                    Self { options: Options::default(), priors: Priors::default(), fitted: None }
                }
            }

            impl<L: Label> $name<L> {
                /// The default smoothing, and the priors of the data.
                pub fn new() -> Self {
                    Self::default()
                }

                fit_keeping!(Fitted<L>);
                prior_settings!();

                /// Adds a chunk of rows to the fit, if there is one. `classes` are all the labels that the chunks can have, and must
                /// be the same in every call. A class has a probability of 0 until it has had a row.
                ///
                /// # Errors
                /// As [`fit`](Classifier::fit), a label that is not among `classes`, or other classes or columns than before.
                pub fn partial_fit(
                    &mut self,
                    x: impl AsFeatures,
                    y: impl AsVector<Elem = L>,
                    classes: impl AsVector<Elem = L>,
                ) -> Result<FitReport> {
                    self.learn(
                        &Samples::chunk(x.as_features(), y.as_vector(), None, classes.as_vector())?,
                        true,
                    )
                }

                /// [`Self::partial_fit`], with a weight for each row.
                ///
                /// # Errors
                /// As [`Self::partial_fit`], or a weight that is negative or not finite.
                pub fn partial_fit_weighted(
                    &mut self,
                    x: impl AsFeatures,
                    y: impl AsVector<Elem = L>,
                    weights: impl AsVector<Elem = f64>,
                    classes: impl AsVector<Elem = L>,
                ) -> Result<FitReport> {
                    let weights = Some(weights.as_vector());
                    self.learn(
                        &Samples::chunk(x.as_features(), y.as_vector(), weights, classes.as_vector())?,
                        true,
                    )
                }

                fn learn(&mut self, samples: &Samples<'_, L>, goes_on: bool) -> Result<FitReport> {
                    let earlier = self.fitted.as_ref().filter(|_| goes_on);
                    self.fitted = Some(Fitted::new(&self.options, &self.priors, samples, earlier)?);
                    Ok(FitReport::closed_form())
                }
            }

            impl<L: Label> Classifier<L> for $name<L> {
                fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
                    self.learn(samples, false)
                }

                fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
                    self.fitted()?.scores(&self.options, &self.priors, x)
                }

                fn fit_plan(
                    &self,
                    _: $crate::classifier::fit_plan::Internal,
                ) -> $crate::classifier::fit_plan::FitPlan {
                    $crate::classifier::fit_plan::FitPlan::low_memory()
                }

                fn describe(&self) -> Description {
                    self.priors.describe(self.options.describe(Description::new(stringify!($name))))
                }

                posterior_probabilities!();
                fitted_accessors!();
            }

            impl<L: Label> Model for $name<L> {
                fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
                    self.fitted()?.write((&self.options, &self.priors), formula, x)
                }
            }

            display_description!($name);
        };
    };
}
pub(super) use naive_bayes;
