//! The code that all naive Bayes models have in common: priors, incremental fitting and the public methods.

use std::sync::OnceLock;

use ndarray::{Array1, Array2};

use crate::{
    classifier::{
        priors::{IMPOSSIBLE_SCORE, Priors, log_prior},
        samples::{Rows, Samples},
        scores::finite_scores,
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

/// The maximum number of classes × columns tables that a fit allocates at once, for its memory estimate.
const TABLES: usize = 2;
/// The maximum number of classes × columns tables that a scorer holds, for its memory estimate.
const SCORER_TABLES: usize = 3;

/// How one kind of naive Bayes models the columns. It is implemented by that kind's options. In all methods, `totals`
/// are the total weights of the classes.
pub(super) trait Likelihood {
    /// The sufficient statistics of the training rows.
    type Statistics;
    /// Tables that are derived from the statistics to score rows quickly.
    type Scorer;

    /// Validates the options, and computes the statistics of `rows`.
    fn gather(&self, rows: &Rows<'_>) -> Result<Self::Statistics>;
    /// Adds the statistics of the `earlier` rows to those of the `later` rows. Each is paired with its class totals.
    fn merge(earlier: (&Self::Statistics, &[f64]), later: (&mut Self::Statistics, &[f64]));
    fn scorer(&self, statistics: &Self::Statistics, totals: &[f64]) -> Result<Self::Scorer>;
    /// Σⱼ ln p(xⱼ | class) for each row of `x`, with one column per class.
    fn log_likelihoods(&self, scorer: &Self::Scorer, x: &Features<'_>) -> Result<Array2<f64>>;
    /// Appends the log-likelihood of `x` under each class to `formula`.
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
    /// The priors of the remaining classes, if some labels were dropped because all their rows had weight 0.
    #[cfg_attr(feature = "serde", serde(default))]
    kept_priors: Option<Priors>,
    pub report: Option<FitReport>,
    /// The columns that were constant in training.
    #[cfg_attr(feature = "serde", serde(default))]
    constants: ConstantColumns,
    /// The scoring tables, which are built on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    scorer: OnceLock<T>,
}

impl<L: Label, S, T> Fitted<L, S, T> {
    /// Fits `samples`, and merges in the statistics of an `earlier` fit if there is one.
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
        priors.probabilities(&totals)?;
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

    pub(super) fn priors(&self, given: &Priors) -> Result<Vec<f64>> {
        self.kept_priors.as_ref().unwrap_or(given).probabilities(&self.totals)
    }

    /// The log-prior of each class. A class that has had no rows yet gets [`IMPOSSIBLE_SCORE`], which outweighs any
    /// likelihood.
    fn log_priors(&self, priors: &Priors) -> Result<Vec<f64>> {
        Ok(self
            .priors(priors)?
            .into_iter()
            .zip(&self.totals)
            .map(|(prior, &total)| if total == 0.0 { IMPOSSIBLE_SCORE } else { log_prior(prior) })
            .collect())
    }

    pub(super) fn joint_log_likelihoods(
        &self,
        kind: &impl Likelihood<Statistics = S, Scorer = T>,
        priors: &Priors,
        x: &Features<'_>,
    ) -> Result<Array2<f64>> {
        x.check_width(self.width)?;
        let (scorer, restored) = (self.scorer(kind)?, self.constants.restore(x)?);
        require_scores(x.nrows(), self.totals.len())?;
        let mut scores = kind.log_likelihoods(scorer, &restored.features())?;
        scores += &Array1::from(self.log_priors(priors)?);
        finite_scores(scores)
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

    /// Whether a fit that was loaded from a file is consistent, and all its `tables` are classes × columns.
    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self, tables: &[&Array2<f64>]) -> bool {
        self.width > 0
            && self.constants.is_valid()
            && self.totals.len() == self.classes.len()
            && tables.iter().all(|table| table.dim() == (self.classes.len(), self.width))
    }
}

/// Implements everything for a naive Bayes model except its own setters and getters. The model needs the fields
/// `options`, `priors` and `fitted`, and its options need a `describe` method.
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
                    settings::{fitted_accessors, fitted_state},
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
                /// Creates an unfitted model with the default smoothing, and with priors estimated from the training
                /// data.
                pub fn new() -> Self {
                    Self::default()
                }

                fitted_state!(Fitted<L>);
                prior_settings!();

                /// Updates the model with one more chunk of rows, or starts a fit if there is none. `classes` lists
                /// every label that the chunks can contain, and must be the same in every call. A class has a
                /// probability of 0 until one of its rows has been seen.
                ///
                /// # Errors
                /// - [`Error::UnknownClass`](crate::Error::UnknownClass) if a label is not in `classes`.
                /// - [`Error::WidthMismatch`](crate::Error::WidthMismatch) if `x` has a different number of columns
                ///   from the earlier chunks.
                /// - [`Error::Unsupported`](crate::Error::Unsupported) if `classes` differ from those of the earlier
                ///   chunks, or if `MultinomialNb` is given a negative value.
                /// - [`Error::LengthMismatch`](crate::Error::LengthMismatch),
                ///   [`Error::NonFiniteFeature`](crate::Error::NonFiniteFeature) or
                ///   [`Error::InvalidLabel`](crate::Error::InvalidLabel) if the chunk is invalid.
                /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if a setting is out of range.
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

                /// Updates the model with one more chunk of rows, with one of `weights` for each row. `classes` lists
                /// every label that the chunks can contain, and must be the same in every call.
                ///
                /// # Errors
                /// [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a weight is negative or not finite,
                /// [`Error::LengthMismatch`](crate::Error::LengthMismatch) if there is not one weight per row, and the
                /// errors of [`Self::partial_fit`] for an invalid chunk or invalid settings.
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

                /// The total weight of the training rows of each class.
                ///
                /// # Errors
                /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
                #[doc(alias = "class_count_")]
                pub fn class_totals(&self) -> Result<&[f64]> {
                    Ok(&self.fitted()?.totals)
                }

                /// The prior probability of each class, as the model uses it.
                ///
                /// # Errors
                /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
                #[doc(alias("class_prior_", "class_log_prior_"))]
                pub fn fitted_priors(&self) -> Result<Vec<f64>> {
                    self.fitted()?.priors(&self.priors)
                }

                /// ln p(row, class) for each row of `x`, with a column for each class.
                ///
                /// # Errors
                /// The errors of [`decision_function`](Classifier::decision_function).
                #[doc(alias = "predict_joint_log_proba")]
                pub fn joint_log_likelihoods(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
                    let (fitted, x) = (self.fitted()?, x.as_features());
                    x.validate().and_then(|()| fitted.joint_log_likelihoods(&self.options, &self.priors, &x))
                }

                fn learn(&mut self, samples: &Samples<'_, L>, is_incremental: bool) -> Result<FitReport> {
                    let earlier = if is_incremental { self.fitted.as_ref() } else { None };
                    self.fitted = Some(Fitted::new(&self.options, &self.priors, samples, earlier)?);
                    Ok(FitReport::closed_form())
                }
            }

            impl<L: Label> Classifier<L> for $name<L> {
                fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
                    self.learn(samples, false)
                }

                fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
                    self.fitted()?
                        .joint_log_likelihoods(&self.options, &self.priors, x)
                        .map(Scores::per_class)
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
