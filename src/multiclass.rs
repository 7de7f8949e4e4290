//! Multiclass classification with any two-class model, by one-vs-rest or one-vs-one. The wrapped model is fitted on
//! `bool` labels, with `true` for the positive class of each binary problem.

use ndarray::Array2;

use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        has_threshold,
        pairs::{Pairs, VoteCount, against_rest, class_pairs},
        samples::{Rows, Samples},
        scores::{Rule, Scores, log_of_second, log_probabilities},
    },
    error::{Error, Result},
    formula::{self, Arithmetic, Formula, Operation, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{features::Features, need::MemoryEstimate},
    report::FitReport,
    resampling::concurrent::{divide_budget, run_concurrently},
    util::memory::{require_memory, require_scores},
};

/// Replaces the infinite threshold of a model that always predicts the same class. It exceeds any usual score, but is
/// small enough that scores relative to it can be summed and keep their order.
const LARGE_THRESHOLD: f64 = 1e9;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(bound(deserialize = "C: serde::Deserialize<'de>, L: Label + serde::Deserialize<'de>"))
)]
struct Fitted<C, L> {
    classes: Classes<L>,
    models: Vec<C>,
    report: FitReport,
    /// Whether some model has a threshold of its own.
    #[cfg_attr(feature = "serde", serde(default))]
    has_thresholds: bool,
}

impl<C: Classifier<bool> + Clone, L: Label> Fitted<C, L> {
    /// Fits a copy of `model` for each binary problem. `rows` gives a problem's rows and its positive class, and `name`
    /// adds the problem's name to an error. `earlier` is the previous fit. If the samples' cache has `refits_best_only`
    /// set, the searches inside it refit only their best candidates.
    fn new<'a, P: Send + Copy>(
        (model, earlier): (&C, Option<&Self>),
        samples: &Samples<'_, L>,
        problems: Vec<P>,
        rows: impl Fn(P) -> (Rows<'a>, usize) + Sync,
        name: impl Fn(Error, P) -> Error + Sync,
    ) -> Result<Self> {
        let (workers, cache) = divide_budget(&model.fit_plan(Internal), &samples.rows, problems.len());
        let sides = Classes::given(vec![false, true])?;
        let earlier = earlier.filter(|earlier| cache.refits_best_only && earlier.classes == samples.classes);
        let fit = |(index, problem): (usize, P)| {
            MemoryEstimate::per_row(10).require("the labels and weights", samples.features())?;
            let (mut rows, positive) = rows(problem);
            rows.poll()?;
            require_memory("the models", RESERVE_PER_MODEL)?;
            let mut model = earlier.map_or(model, |earlier| &earlier.models[index]).clone();
            rows.targets.iter_mut().for_each(|class| *class = usize::from(*class == positive));
            rows.class_count = 2;
            rows.cache = cache.clone();
            let report = model
                .fit_samples(&Samples { classes: sides.clone(), rows })
                .map_err(|error| name(error, problem))?;
            Ok((model, report))
        };
        require_memory("the models", problems.len() * (size_of::<C>() / 2 + 96))?;
        let problems = problems.into_iter().enumerate().collect();
        let (models, reports): (Vec<C>, Vec<_>) =
            run_concurrently(workers, problems, fit)?.into_iter().unzip();
        // Thresholds are recorded only for models with probabilities, since other models are always compared by their
        // scores minus their thresholds.
        let mut has_thresholds = false;
        for model in models.iter().filter(|model| model.supports_probabilities()) {
            samples.rows.poll()?;
            require_memory("the models", RESERVE_PER_MODEL)?;
            has_thresholds = has_thresholds || has_threshold(model, samples.features())?;
        }
        Ok(Self {
            classes: samples.classes.clone(),
            models,
            report: FitReport::combine(reports),
            has_thresholds,
        })
    }

    /// A matrix with a column for each model, computed by `column`.
    fn columns(
        &self,
        x: &Features<'_>,
        column: impl Fn(&C) -> Result<ndarray::Array1<f64>>,
    ) -> Result<Array2<f64>> {
        require_scores(x.nrows(), self.models.len() + 2)?;
        let mut all = Array2::zeros((x.nrows(), self.models.len()));
        for (model, mut out) in self.models.iter().zip(all.columns_mut()) {
            x.poll()?;
            require_memory("the models", RESERVE_PER_MODEL)?;
            let values = column(model)?;
            crate::error::require_length("rows of scores", values.len(), x.nrows())?;
            out.assign(&values);
        }
        Ok(all)
    }

    /// The log-probability of the positive class under each model.
    fn log_probabilities(&self, x: &Features<'_>) -> Result<Scores> {
        let logarithms = |model: &C| {
            let probabilities = model.probabilities_of_features(x)?;
            crate::error::require_length("columns of probabilities", probabilities.ncols(), 2)?;
            let scores = model.score_features(x)?.into_binary()?;
            crate::error::require_length("rows of probabilities", probabilities.nrows(), scores.len())?;
            Ok(probabilities
                .outer_iter()
                .zip(scores)
                .map(|(p, score)| log_of_second([p[0], p[1]], score))
                .collect())
        };
        self.columns(x, logarithms).map(Scores::per_class)
    }

    /// Each model's scores minus its threshold.
    fn scores(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.columns(x, |model| from_threshold(model, x))
    }
}

/// The estimated memory for the formula of one small model, in 8-byte numbers.
const FORMULA_NUMBERS: usize = 400;
/// The free memory, in 8-byte numbers, that is checked before each model is processed. A single model's allocations may
/// be too small for `require_memory` to check, but those of many models add up.
const RESERVE_PER_MODEL: usize = 1 << 15;

impl<C: formula::Model, L> Fitted<C, L> {
    fn write_each(&self, formula: &mut Formula, x: Value) -> Result<Vec<Outputs>> {
        require_memory("the formula of a model", FORMULA_NUMBERS * self.models.len())?;
        let write = |model: &C| {
            require_memory("the formula of a model", RESERVE_PER_MODEL)?;
            model.write(formula, x)?.require_classes(2)
        };
        self.models.iter().map(write).collect()
    }
}

/// Adds the computation of [`Fitted::scores`] to `formula`.
fn write_scores(formula: &mut Formula, models: &[Outputs]) -> Result<Value> {
    let scores = formula.join(&Vec::from_iter(models.iter().map(|model| model.scores)))?;
    let offset =
        |model: &Outputs| if let Rule::Threshold(threshold) = model.rule { -finite(threshold) } else { 0.0 };
    formula.each(scores, Arithmetic::Add, models.iter().map(offset))
}

fn from_threshold(model: &impl Classifier<bool>, x: &Features<'_>) -> Result<ndarray::Array1<f64>> {
    let scores = model.score_features(x)?.checked(x.nrows(), 2)?;
    let threshold = scores.threshold().map_or(0.0, finite);
    Ok(scores.into_binary()? - threshold)
}

fn finite(threshold: f64) -> f64 {
    if threshold.is_finite() { threshold } else { LARGE_THRESHOLD.copysign(threshold) }
}

macro_rules! wrapper {
    ($(#[$docs:meta])* $name:ident, $count:expr) => {
        $(#[$docs])*
        #[derive(Clone, Debug)]
        pub struct $name<C, L> {
            model: C,
            fitted: Option<Fitted<C, L>>,
        }

        impl<C, L> $name<C, L> {
            /// Wraps `model`, which is cloned and fitted for each binary problem.
            pub fn new(model: C) -> Self {
                Self { model, fitted: None }
            }

            /// The model that was passed to [`Self::new`]. Only its copies are fitted.
            #[doc(alias = "estimator")]
            pub fn model(&self) -> &C {
                &self.model
            }

            /// The fitted copies, one for each binary problem, in the order of the classes or pairs. With two classes
            /// there is only one.
            ///
            /// # Errors
            /// [`Error::NotFitted`] before `fit`.
            #[doc(alias = "estimators_")]
            pub fn models(&self) -> Result<&[C]> {
                Ok(&self.fitted()?.models)
            }

            pub(crate) fn converted<D>(self) -> $name<D, L>
            where
                C: Into<D>,
            {
                let convert = |Fitted { classes, models, report, has_thresholds }: Fitted<C, L>| {
                    Fitted { classes, models: models.into_iter().map(Into::into).collect(), report, has_thresholds }
                };
                $name { model: self.model.into(), fitted: self.fitted.map(convert) }
            }

            fn fitted(&self) -> Result<&Fitted<C, L>> {
                self.fitted.as_ref().ok_or(Error::NotFitted)
            }
        }

        saved!($name<C, L: Label> { model: C, fitted: Option<Fitted<C, L>> }, |wrapper| {
            wrapper.fitted.as_ref().is_none_or(|fitted| fitted.models.len() == $count(fitted.classes.len()))
        });
    };
}

/// The `Classifier` methods that are the same for both wrappers.
macro_rules! wrapper_methods {
    () => {
        fn classes(&self) -> Result<&[L]> {
            Ok(&self.fitted()?.classes)
        }

        fn report(&self) -> Option<&FitReport> {
            Some(&self.fitted.as_ref()?.report)
        }

        fn fit_plan(&self, internal: Internal) -> FitPlan {
            self.model.fit_plan(internal).on_other_samples()
        }

        fn describe(&self) -> Description {
            self.model.describe().wrapped_in(Description::of_type::<Self>().name())
        }

        crate::classifier::forward::forward!([model]: is_pairwise, accepts_missing, accepts_records);
    };
}

wrapper! {
    /// One-vs-rest: fits a model for each class against all the others, and predicts the class with the highest score.
    ///
    /// If the model has probabilities, they are normalised over the classes, and with more than two classes the scores
    /// are the models' log-probabilities. If the model has a threshold, however, each score is the model's own score
    /// minus that threshold.
    ///
    /// ```
    /// use maxmargin::{datasets, multiclass::OneVsRest, prelude::*};
    ///
    /// let ((x, y), mut model) = (datasets::iris(), OneVsRest::new(Svc::new()));
    /// model.fit(&x, &y)?;
    /// assert_eq!(model.predict(&x)?[0], "setosa");
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias("OneVsRestClassifier", "ovr", "one_vs_all"))]
    OneVsRest, |classes| against_rest(classes).len()
}

wrapper! {
    /// One-vs-one: fits a model for each pair of classes, in the order (0, 1), (0, 2), …, (1, 2), …. The models vote in
    /// the same way as the pairwise SVMs of an [`Svc`](crate::svm::Svc).
    ///
    /// ```
    /// use maxmargin::{datasets, multiclass::OneVsOne, prelude::*};
    ///
    /// let ((x, y), mut model) = (datasets::digits(), OneVsOne::new(LinearSvc::new()));
    /// model.fit(&x, &y)?;
    /// assert_eq!(model.models()?.len(), 45);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias("OneVsOneClassifier", "ovo"))]
    OneVsOne, |classes| class_pairs(classes).count()
}

impl<C: Classifier<bool> + Clone, L: Label> Classifier<L> for OneVsRest<C, L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let positives = against_rest(samples.classes().len()).collect();
        let fitted = Fitted::new(
            (&self.model, self.fitted.as_ref()),
            samples,
            positives,
            |class| (samples.rows.clone(), class),
            |error, class| samples.classes.against_rest_context(error, class),
        )?;
        Ok(self.fitted.insert(fitted).report.clone())
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let fitted = self.fitted()?;
        if fitted.models.len() == 1 || fitted.has_thresholds || !self.supports_probabilities() {
            return fitted.scores(x).map(Scores::from_columns);
        }
        fitted.log_probabilities(x)
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        match self.models()? {
            [model] => model.probabilities_of_features(x),
            _ if self.supports_probabilities() => {
                Ok(log_probabilities(self.fitted()?.log_probabilities(x)?).mapv_into(f64::exp))
            }
            _ => Err(Error::NoProbabilities),
        }
    }

    crate::classifier::forward::forward!([model]: supports_probabilities);
    wrapper_methods!();
}

impl<C: Classifier<bool> + Clone, L: Label> Classifier<L> for OneVsOne<C, L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let rows = &samples.rows;
        let pairs = Pairs::new(&rows.targets, rows.class_count)?;
        let fitted = Fitted::new(
            (&self.model, self.fitted.as_ref()),
            samples,
            class_pairs(rows.class_count).collect(),
            |pair| (rows.select(&pairs.rows(pair)), pair.1),
            |error, pair| samples.classes.pair_context(error, pair),
        )?;
        Ok(self.fitted.insert(fitted).report.clone())
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let fitted = self.fitted()?;
        let classes = fitted.classes.len();
        if classes == 2 {
            return fitted.scores(x).map(Scores::from_columns);
        }
        require_memory("the votes", x.nrows().saturating_mul(3 * classes + 4))?;
        let mut tally = VoteCount::new(x.nrows(), classes, &[]);
        for (pair, model) in class_pairs(classes).zip(&fitted.models) {
            tally.add(pair, &from_threshold(model, x)?.to_vec());
        }
        let mut votes = Array2::zeros((x.nrows(), classes));
        tally.write(votes.as_slice_mut().expect("a new array is contiguous"));
        Ok(Scores::per_class(votes))
    }

    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        self.fitted()?.scores(x)
    }

    wrapper_methods!();
}

impl<C: formula::Model, L> formula::Model for OneVsRest<C, L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let models = self.fitted()?.write_each(formula, x)?;
        let probabilities: Option<Vec<Value>> = models.iter().map(|model| model.probabilities).collect();
        if let [model] = &models[..] {
            let probabilities = model.probabilities;
            return Ok(Outputs { probabilities, ..Outputs::new(write_scores(formula, &models)?, &[]) });
        }
        let Some(probabilities) = probabilities else {
            return Ok(Outputs { probabilities: None, ..Outputs::new(write_scores(formula, &models)?, &[]) });
        };
        let logarithm =
            |(p, model): (Value, &Outputs)| formula.push(Operation::LogOfSecond, &[p, model.scores], 1);
        let logarithms: Vec<Value> = probabilities.into_iter().zip(&models).map(logarithm).collect();
        let scores = formula.join(&logarithms)?;
        let mut outputs = formula.posterior(scores);
        if self.fitted()?.has_thresholds {
            outputs.scores = write_scores(formula, &models)?;
        }
        Ok(outputs)
    }
}

impl<C: formula::Model, L> formula::Model for OneVsOne<C, L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let fitted = self.fitted()?;
        let models = fitted.write_each(formula, x)?;
        let pairs = write_scores(formula, &models)?;
        formula.votes(pairs, fitted.classes.len(), &[])
    }
}
