//! Prediction sets with guaranteed coverage (split conformal prediction; Vovk, Gammerman and Shafer, 2005).

use ndarray::Array2;

use crate::{
    classifier::{
        Classifier, admits,
        description::Description,
        fit_plan::{FitPlan, Internal},
        forward::forward,
        samples::{Rows, Samples},
        samples_for,
    },
    error::{Error, Result, require, require_length},
    formula::{self, Formula, Outputs, Value},
    labels::{
        classes::{Classes, Label},
        weights::unit_weight,
    },
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    numeric::quantile::{WEIGHT_ROUNDING, ascending},
    report::FitReport,
    resampling::{folds::Folds, held_out::require_all_classes},
    util::memory::require_memory,
};

/// By default, one row in this many is held out to calibrate the sets.
const DEFAULT_FOLDS: usize = 4;
/// For the memory check: the numbers that calibration holds for each row.
const NUMBERS_PER_ROW: usize = 16;

/// Wraps any classifier to predict a *set* of labels for each row, which contains the true label with a chosen probability,
/// the *coverage*. A set with several labels marks a row that is hard to classify, and an empty one a row that fits no class.
///
/// `fit` trains the model on three quarters of the rows, and finds on the rest how low the probability of a true class can
/// be. For a model without probabilities it uses the lead of a class's score over the best other. The guarantee holds however
/// poor the model is, on average over new rows from the same source as the training rows. A rare class can still be missed
/// often, unless the coverage is [for each class](Self::with_per_class).
///
/// A coverage of 0.9 needs 9 held-out rows, and 0.99 needs 99. With fewer, every set has all labels. The same
/// holds if so many classes have one row that classes which were never seen may cause all allowed misses. Sample weights count as
/// numbers of rows. `predict` and the scores are those of the wrapped model.
///
/// ```
/// use maxmargin::{conformal::Conformal, datasets, prelude::*};
///
/// let ((x, y), (new_x, new_y)) = (datasets::moons(2000, 0.4, 0), datasets::moons(1000, 0.4, 1));
/// let mut model = Conformal::new(Svc::new(), 0.95);
/// model.fit(&x, &y)?;
/// let covered = model.predict_sets(&new_x)?.iter().zip(&new_y).filter(|(set, label)| set.contains(label)).count();
/// assert!((920..980).contains(&covered));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("MAPIE", "SplitConformalClassifier"))]
#[derive(Clone, Debug)]
pub struct Conformal<C> {
    model: C,
    coverage: f64,
    is_per_class: bool,
    folds: Folds,
    /// For each class, the conformity at or above which it is in a set. `None` means always.
    thresholds: Option<Vec<Option<f64>>>,
}

impl<C> Conformal<C> {
    /// Wraps `model`, for sets that contain the true label with the probability `coverage`, such as 0.9.
    pub fn new(model: C, coverage: f64) -> Self {
        Self {
            model,
            coverage,
            is_per_class: false,
            folds: Folds::stratified(DEFAULT_FOLDS),
            thresholds: None,
        }
    }

    /// Sets whether the coverage holds among the rows of each class, and not only overall. The sets are then larger.
    #[doc(alias = "Mondrian")]
    #[must_use]
    pub fn with_per_class(self, is_per_class: bool) -> Self {
        Self { is_per_class, thresholds: None, ..self }
    }

    /// Sets which rows `fit` holds out: those of the last of these `folds`. The default is four stratified folds. Use grouped
    /// folds if rows come in groups, such as the visits of one patient.
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        Self { folds, thresholds: None, ..self }
    }

    /// The probability with which a set contains the true label.
    pub fn coverage(&self) -> f64 {
        self.coverage
    }

    /// Whether the coverage holds for each class.
    pub fn is_per_class(&self) -> bool {
        self.is_per_class
    }

    /// The folds whose last is held out.
    pub fn folds(&self) -> &Folds {
        &self.folds
    }

    /// The wrapped model.
    #[doc(alias = "estimator")]
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Consumes the wrapper and returns the wrapped model.
    pub fn into_model(self) -> C {
        self.model
    }

    pub(crate) fn converted<D>(self) -> Conformal<D>
    where
        C: Into<D>,
    {
        let Self { model, coverage, is_per_class, folds, thresholds } = self;
        Conformal { model: model.into(), coverage, is_per_class, folds, thresholds }
    }

    /// Calibrates the sets of an already fitted model, on rows that it was not trained on. The model is not refitted.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the wrapped model is not fitted.
    /// - [`Error::InvalidParameter`] unless the coverage is above 0 and below 1.
    /// - [`Error::UnknownClass`] if a label is not among the model's classes, and the input errors of
    ///   [`fit`](Classifier::fit).
    #[doc(alias("prefit", "conformalize"))]
    pub fn calibrate<L: Label>(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<()>
    where
        C: Classifier<L>,
    {
        self.check()?;
        let classes = Classes::given(self.model.classes()?.to_vec())?;
        let samples = samples_for(&self.model, x.as_features(), y.as_vector(), None)?;
        let rows = samples.among(classes, "calibrate on rows of the model's classes")?.rows;
        self.thresholds = Some(self.thresholds_for(&conformities(&self.model, &rows.x)?, &rows, 0.0)?);
        Ok(())
    }

    /// The set of labels of each row of `x`, with the most likely label first.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit` or `calibrate`, and the errors of [`predict`](Classifier::predict).
    #[doc(alias = "predict_set")]
    pub fn predict_sets<L: Label>(&self, x: impl AsFeatures) -> Result<Vec<Vec<L>>>
    where
        C: Classifier<L>,
    {
        let (thresholds, classes) =
            (self.thresholds.as_ref().ok_or(Error::NotFitted)?, self.model.classes()?);
        require_length("thresholds", thresholds.len(), classes.len())?;
        let x = x.as_features();
        x.validate_for(admits(&self.model, &x)?)?;
        let all = conformities(&self.model, &x)?;
        require_memory("the sets", x.nrows().saturating_mul(8 + classes.len() * size_of::<L>().div_ceil(2)))?;
        let set = |row: ndarray::ArrayView1<'_, f64>| {
            let is_member =
                |&class: &usize| thresholds[class].is_none_or(|threshold| row[class] >= threshold);
            let mut members = Vec::from_iter((0..classes.len()).filter(is_member));
            members.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
            members.into_iter().map(|class| classes[class].clone()).collect()
        };
        Ok(all.outer_iter().map(set).collect())
    }

    fn check(&self) -> Result<()> {
        require(
            self.coverage > 0.0 && self.coverage < 1.0,
            "the coverage",
            self.coverage,
            "above 0 and below 1, such as 0.9",
        )
    }

    /// The thresholds from the `conformities` of the held-out `rows`. Beside them, rows of the weight `missed` count as never
    /// covered.
    fn thresholds_for(
        &self,
        conformities: &Array2<f64>,
        rows: &Rows<'_>,
        missed: f64,
    ) -> Result<Vec<Option<f64>>> {
        require_memory("the held-out scores", NUMBERS_PER_ROW * rows.len())?;
        let mut groups = vec![Vec::new(); if self.is_per_class { rows.class_count } else { 1 }];
        for (row, (&class, &weight)) in rows.targets.iter().zip(&rows.weights).enumerate() {
            groups[if self.is_per_class { class } else { 0 }].push((-conformities[[row, class]], weight));
        }
        let (new_row, missed) = (unit_weight(&rows.weights), if self.is_per_class { 0.0 } else { missed });
        let threshold = |group: Vec<(f64, f64)>| {
            // The new row counts as one more, which might be the least conforming of all.
            let total = new_row + missed + group.iter().map(|row| row.1).sum::<f64>();
            let mut needed = (self.coverage - WEIGHT_ROUNDING) * total;
            let last = ascending(group).into_iter().find(|row| {
                needed -= row.1;
                needed <= 0.0
            });
            last.map(|row| -row.0).filter(|threshold| threshold.is_finite())
        };
        Ok(Vec::from_iter(groups.into_iter().map(threshold))
            .into_iter()
            .cycle()
            .take(rows.class_count)
            .collect())
    }
}

/// How well each class suits each row of `x`: its probability, or else the lead of its score over the best other.
fn conformities<L: Label>(model: &dyn Classifier<L>, x: &Features<'_>) -> Result<Array2<f64>> {
    let classes = model.classes()?.len();
    if model.supports_probabilities() {
        let probabilities = model.probabilities_of_features(x)?;
        require_length("rows of probabilities", probabilities.nrows(), x.nrows())?;
        return require_length("columns of probabilities", probabilities.ncols(), classes)
            .map(|()| probabilities);
    }
    let mut scores = model.score_features(x)?.checked(x.nrows(), classes)?.into_matrix();
    for mut row in scores.outer_iter_mut() {
        let best_two =
            |[best, second]: [f64; 2], &score: &f64| [best.max(score), second.max(best.min(score))];
        let [best, second] = row.fold([f64::NEG_INFINITY; 2], best_two);
        row.mapv_inplace(|score| score - if score == best { second } else { best });
    }
    Ok(scores)
}

macro_rules! in_model {
    ($wrapper:expr, $model:ident => $call:expr) => {{
        let $model = $wrapper.thresholds.as_ref().map(|_| &$wrapper.model).ok_or(Error::NotFitted)?;
        $call
    }};
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for Conformal<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        self.check()?;
        let samples = &*self.folds.cases(samples);
        let (mut folds, single_rows) = self.folds.divide_for_pooling(samples)?;
        let fold = folds.pop().ok_or_else(|| {
            Error::unsupported("every class has only one row, so none can be held out", "give more rows")
        })?;
        require_memory("the held-out rows", NUMBERS_PER_ROW * samples.rows.len())?;
        // A precomputed kernel keeps all its columns, so that new rows have the same width as those given to `fit`.
        let columns = self.model.is_pairwise().then(|| samples.rows.kernel_columns()).transpose()?;
        let all = Rows { columns, ..samples.rows.clone() };
        let rows = Rows { cache: samples.rows.cache.for_other_rows(), ..all.select(&fold.training()) };
        let mut model = self.model.clone();
        let report = model.fit_samples(&Samples { classes: samples.classes.clone(), rows })?;
        require_all_classes(&model, samples)?;
        let held_out = all.select(&fold.held_out);
        // The only row of a class stands for new rows of classes that the model has never seen (Good, 1953).
        let single: f64 = single_rows.iter().map(|&row| all.weights[row]).sum();
        let missed =
            single * held_out.weights.iter().sum::<f64>() / (all.weights.iter().sum::<f64>() - single);
        self.thresholds =
            Some(self.thresholds_for(&conformities(&model, &held_out.x)?, &held_out, missed)?);
        self.model = model;
        Ok(report)
    }

    forward!((in_model): score_features, predict_features, probabilities_of_features, pair_scores_of_features, classes);
    forward!([model]: supports_probabilities, is_pairwise, accepts_missing, accepts_records);

    fn report(&self) -> Option<&FitReport> {
        self.thresholds.as_ref().and(self.model.report())
    }

    fn fit_plan(&self, internal: Internal) -> FitPlan {
        self.model.fit_plan(internal).on_other_samples()
    }

    fn describe(&self) -> Description {
        let description =
            self.model.describe().wrapped_in("Conformal").with_parameter("coverage", self.coverage);
        description.with_option_if(self.is_per_class, "for each class")
    }
}

impl<C: formula::Model> formula::Model for Conformal<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        in_model!(self, model => model.write(formula, x))
    }
}

saved!(Conformal<C> { model: C, coverage: f64, is_per_class: bool, folds: Folds, thresholds: Option<Vec<Option<f64>>> });
