//! A preprocessing step and a classifier, as one classifier.

use std::sync::Arc;

use ndarray::Array2;

use super::{
    Transformer,
    kept_outputs::KeptOutputs,
    output::{fit_transformed, transformed},
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        samples::{Rows, Samples},
        scores::Scores,
    },
    error::{Error, Result, require},
    formula::{self, Formula, Outputs, Value},
    labels::classes::Label,
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
        need::MemoryEstimate,
    },
    report::FitReport,
    shard::Shard,
    util::memory::require_memory,
};

/// A fitted scaler or imputer holds at most this many numbers for each column.
const STEP_NUMBERS_PER_COLUMN: usize = 4;

/// A preprocessing step followed by a classifier, which together act as one classifier.
///
/// Fitting the pipeline fits both parts, so in cross-validation the step sees only each fold's training rows. For
/// several steps, [chain](Transformer::then) them.
///
/// ```
/// use maxmargin::{datasets, metrics::accuracy, prelude::*};
///
/// let (x, y) = datasets::breast_cancer();
/// let mut model = Pipeline::new(StandardScaler::new(), Svc::new());
/// model.fit(&x, &y)?;
/// assert!(accuracy(&y, model.predict(&x)?)? > 0.98);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("make_pipeline", "workflow"))]
#[derive(Clone, Debug)]
pub struct Pipeline<S, C> {
    step: S,
    model: C,
    kept: KeptOutputs,
}

impl<S, C> Pipeline<S, C> {
    /// Creates a pipeline that feeds the output of `step` to `model`. A part that is already fitted stays fitted.
    pub fn new(step: S, model: C) -> Self {
        Self { step, model, kept: KeptOutputs::default() }
    }

    /// The preprocessing step.
    #[doc(alias = "named_steps")]
    pub fn step(&self) -> &S {
        &self.step
    }

    /// The classifier that follows the step.
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Splits the pipeline into its step and its classifier.
    pub fn into_parts(self) -> (S, C) {
        (self.step, self.model)
    }
}

impl<S: Transformer, C> Pipeline<S, C> {
    /// The names of the columns that the classifier receives, given `input_names`, the names of the pipeline's input
    /// columns.
    ///
    /// # Errors
    /// If the step changes the columns: [`Error::NotFitted`] before a fit, and
    /// [`Error::LengthMismatch`] unless there is one name for each input column.
    #[doc(alias = "get_feature_names_out")]
    pub fn output_names(&self, input_names: impl IntoIterator<Item = impl ToString>) -> Result<Vec<String>> {
        self.step.output_names(&Vec::from_iter(input_names.into_iter().map(|name| name.to_string())))
    }

    /// The names of the columns that the classifier receives, for a pipeline on [`Records`](crate::Records) or
    /// documents. For a pipeline on numbers, use [`output_names`](Self::output_names).
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit, and [`Error::Unsupported`] if the first step does not take records.
    pub fn feature_names(&self) -> Result<Vec<String>> {
        if !self.step.accepts_records() {
            return Err(Error::unsupported("a matrix has no column names", "pass them to `output_names`"));
        }
        self.step.output_names(&[])
    }

    /// Transforms `x` with the step, and checks that the result is valid input for the model.
    fn input<L: Label>(&self, x: &Features<'_>) -> Result<Arc<Matrix>>
    where
        C: Classifier<L>,
    {
        self.kept.output(x, || with_columns(transformed(&self.step, x, self.model.accepts_missing())?))
    }

    /// Fits the model on `x`, the output of the fitted `step` for `samples`, and stores `step` with its `kept` outputs if
    /// that succeeds. `earlier` is the model of a previous candidate in a search, whose work the fit may reuse.
    fn fit_model<L: Label>(
        &mut self,
        (step, kept): (S, KeptOutputs),
        x: &Matrix,
        samples: &Samples<'_, L>,
        earlier: Option<&C>,
    ) -> Result<FitReport>
    where
        C: Classifier<L>,
    {
        MemoryEstimate::per_row(8).require("the labels and weights", samples.features())?;
        let cache = samples.rows.cache.transformed(&x.as_features());
        let rows = Rows { x: x.as_features(), cache, ..samples.rows.clone() };
        let samples = Samples { classes: samples.classes.clone(), rows };
        let report = match earlier {
            Some(earlier) => self.model.fit_samples_after(&samples, earlier, Internal),
            None => self.model.fit_samples(&samples),
        }?;
        (self.step, self.kept) = (step, kept);
        Ok(report)
    }
}

/// Fails if a step's `output` has no columns.
fn with_columns(output: Matrix) -> Result<Matrix> {
    require(output.ncols() > 0, "the number of columns from the step", 0, "at least 1").map(|()| output)
}

/// The features of `samples`, with the search's progress monitor attached so that a step can be cancelled.
fn watched<'a, L: Label>(samples: &Samples<'a, L>) -> Features<'a> {
    samples.features().clone().with_monitor(&samples.rows.cache.monitor)
}

impl<L: Label, S: Transformer + Clone, C: Classifier<L> + Clone> Classifier<L> for Pipeline<S, C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let (mut step, x) = (self.step.clone(), watched(samples));
        // The output of a step such as a scaler is as quick to compute again as it would be to read from memory.
        let kept = if step.fit_plan(Internal).is_low_memory {
            KeptOutputs::default()
        } else {
            KeptOutputs::for_fit_on(&x)
        };
        let targets = (Some(samples.class_indices()), samples.weights());
        let output = kept.output(&x, || {
            with_columns(fit_transformed(&mut step, &x, targets, self.model.accepts_missing())?)
        })?;
        self.fit_model((step, kept), &output, samples, None)
    }

    fn fit_samples_after(
        &mut self,
        samples: &Samples<'_, L>,
        earlier: &Self,
        _: Internal,
    ) -> Result<FitReport> {
        // The earlier output was validated for the earlier model.
        if !self.step.fit_plan(Internal).learns_the_same_as(&earlier.step.fit_plan(Internal))
            || (earlier.model.accepts_missing() && !self.model.accepts_missing())
        {
            return self.fit_samples(samples);
        }
        require_memory(
            "a copy of the step",
            STEP_NUMBERS_PER_COLUMN.saturating_mul(samples.features().ncols()),
        )?;
        let step = (earlier.step.clone(), earlier.kept.clone());
        let output = earlier.input(&watched(samples))?;
        self.fit_model(step, &output, samples, Some(&earlier.model))
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let mut step = self.step.clone();
        step.fit_shard(shard)?;
        let report = self.model.fit_shard(&step.transform_shard(shard)?)?;
        self.step = step;
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.model.score_features(&self.input(x)?.as_features())
    }

    fn predict_features(&self, x: &Features<'_>, _: Internal) -> Result<Vec<usize>> {
        self.model.predict_features(&self.input(x)?.as_features(), Internal)
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.model.probabilities_of_features(&self.input(x)?.as_features())
    }

    fn pair_scores_of_features(&self, x: &Features<'_>, _: Internal) -> Result<Array2<f64>> {
        self.model.pair_scores_of_features(&self.input(x)?.as_features(), Internal)
    }

    fn accepts_missing(&self) -> bool {
        self.step.accepts_missing()
    }

    fn accepts_records(&self) -> bool {
        self.step.accepts_records()
    }

    fn support_rows_in(&self, x: &Features<'_>, internal: Internal) -> Option<&[usize]> {
        self.model.support_rows_in(&self.input(x).ok()?.as_features(), internal)
    }

    fn fit_plan(&self, internal: Internal) -> FitPlan {
        self.model.fit_plan(internal).after(self.step.fit_plan(internal))
    }

    fn describe(&self) -> Description {
        self.model.describe().after(self.step.describe())
    }

    crate::classifier::forward::forward!([model]: classes, supports_probabilities, is_pairwise, report);
}

impl<S: formula::Step, C: formula::Model> formula::Model for Pipeline<S, C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let between = self.step.write_step(formula, x)?;
        self.model.write(formula, between)
    }
}

saved!(Pipeline<S, C> { step: S, model: C, #[serde(skip)] kept: KeptOutputs });
