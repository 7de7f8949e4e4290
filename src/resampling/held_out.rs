//! Fitting on a fold's training rows, and scoring the rows that it holds out.

use ndarray::{Array2, Axis};

use super::{
    concurrent::{divide_budget, run_concurrently},
    folds::Fold,
};
use crate::{
    classifier::{
        Classifier,
        fit_plan::Internal,
        samples::{Rows, Samples},
        scores::Scores,
    },
    error::{Error, Result, require_length},
    labels::classes::Label,
    linalg::{
        features::{AsFeatures, Features},
        need::MemoryEstimate,
    },
    progress::Monitor,
    report::FitReport,
    util::memory::{require_memory, require_scores},
};

/// The number of rows scored between checks for cancellation. In pairwise calibration, it also limits the rows that
/// have a score for every pair of classes at one time.
pub(crate) const BLOCK_ROWS: usize = 512;

/// Calls `score` on consecutive blocks of the rows of `x`, checking for cancellation before each. If nothing can
/// cancel, all rows are one block.
fn in_blocks<T>(
    x: &Features<'_>,
    monitor: Option<&Monitor>,
    score: impl Fn(&Features<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let Some(monitor) = monitor.filter(|monitor| monitor.has_callback()) else { return Ok(vec![score(x)?]) };
    let rows: Vec<usize> = (0..x.nrows()).collect();
    rows.chunks(BLOCK_ROWS).map(|rows| monitor.poll().and_then(|()| score(&x.select(rows)))).collect()
}

/// The scores of the held-out rows `x`, with checks for cancellation, since scoring with a kernel model can take as
/// long as a fit.
pub(crate) fn cancellable_scores<L: Label>(
    model: &impl Classifier<L>,
    x: &Features<'_>,
    classes: usize,
    monitor: Option<&Monitor>,
) -> Result<Scores> {
    in_blocks(x, monitor, |x| model.score_features(x)?.checked(x.nrows(), classes)).and_then(Scores::joined)
}

/// Computes `values` for the rows of `x`, with checks for cancellation. The result must have a row for each row of `x`,
/// and `columns` columns.
pub(crate) fn cancellable_values(
    x: &Features<'_>,
    columns: usize,
    monitor: Option<&Monitor>,
    values: impl Fn(&Features<'_>) -> Result<Array2<f64>>,
) -> Result<Array2<f64>> {
    let blocks = in_blocks(x, monitor, values)?;
    require_scores(x.nrows(), columns)?;
    let all = ndarray::concatenate(Axis(0), &Vec::from_iter(blocks.iter().map(|block| block.view())));
    let all = all.map_err(Error::other)?;
    require_length("rows of scores", all.nrows(), x.nrows())?;
    require_length("columns of scores", all.ncols(), columns).map(|()| all)
}

/// Calls `work` with the samples of the `training` rows, and the features of the `held_out` ones.
/// For a `pairwise` model, both keep only the columns of the training rows.
pub(crate) fn with_rows<L: Label, T>(
    samples: &Samples<'_, L>,
    training: &[usize],
    held_out: &[usize],
    pairwise: bool,
    work: impl FnOnce(Samples<'_, L>, &Features<'_>) -> Result<T>,
) -> Result<T> {
    let cut_numbers = if pairwise { training.len().saturating_mul(samples.rows.len()) } else { 0 };
    MemoryEstimate::per_row(8).plus(cut_numbers).require("a fold", samples.features())?;
    let rows = samples.rows.select(training);
    let classes = samples.classes.clone();
    if !pairwise {
        return work(Samples { classes, rows }, &samples.rows.x.select(held_out));
    }
    let columns = rows.kernel_columns()?;
    let cut = |of: &[usize]| {
        Array2::from_shape_fn((of.len(), training.len()), |(i, j)| samples.rows.x.get(of[i], columns[j]))
    };
    let [train, test] = [training, held_out].map(cut);
    let rows = Rows { x: train.as_features(), columns: Some((0..training.len()).collect()), ..rows };
    work(Samples { classes, rows }, &test.as_features())
}

/// Adds the fold's index to `error`. `Cancelled` and `NotConverged` keep their variants, because callers match on them.
pub(crate) fn in_fold(fold: usize, error: Error) -> Error {
    match error {
        Error::Cancelled => error,
        Error::NotConverged { .. } => error.in_context(format_args!("fold {fold}")),
        _ => Error::Fold { fold, cause: Box::new(error) },
    }
}

/// The rows on which a fold's fitted model is evaluated.
pub(crate) struct HeldOut<'a> {
    /// The indices of the rows among the samples.
    pub rows: &'a [usize],
    pub x: &'a Features<'a>,
    pub monitor: Option<&'a Monitor>,
}

/// Checks that a model which was fitted in a fold has scores for every class of the samples.
pub(crate) fn require_all_classes<L: Label>(
    model: &impl Classifier<L>,
    samples: &Samples<'_, L>,
) -> Result<()> {
    let classes = model.classes()?;
    if let Some(class) = samples
        .classes()
        .iter()
        .find(|class| classes.len() < samples.classes().len() && !classes.contains(class))
    {
        let what = format!(
            "the model leaves out the class {class:?}, so it cannot be evaluated on that class's rows"
        );
        return Err(Error::unsupported(
            what,
            "drop those rows or give them a weight of 0, in place of a class weight of 0",
        ));
    }
    Ok(())
}

/// Fits a copy of `model` for each fold, and calls `evaluate_fold` with the copy, the held-out rows and the training
/// rows. Returns the results of those calls and the reports of the fits.
pub(crate) fn for_each_fold<L: Label, C: Classifier<L> + Clone, T: Send>(
    model: &C,
    samples: &Samples<'_, L>,
    folds: &[Fold],
    evaluate_fold: impl Fn(C, [HeldOut<'_>; 2]) -> Result<T> + Sync,
) -> Result<(Vec<T>, Vec<FitReport>)> {
    let (workers, cache) = divide_budget(&model.fit_plan(Internal), &samples.rows, folds.len());
    let run = |(index, fold): (usize, &Fold)| {
        let training = fold.training();
        let evaluated = with_rows(samples, &training, &fold.held_out, model.is_pairwise(), |mut train, x| {
            let mut model = model.clone();
            train.rows.cache = cache.clone();
            let report = model.fit_samples(&train)?;
            require_all_classes(&model, samples)?;
            let parts = [(&fold.held_out, x), (&training, train.features())];
            Ok((
                evaluate_fold(
                    model,
                    parts.map(|(rows, x)| HeldOut { rows, x, monitor: cache.monitor.as_deref() }),
                )?,
                report,
            ))
        });
        evaluated.map_err(|error| in_fold(index, error))
    };
    Ok(run_concurrently(workers, folds.iter().enumerate().collect(), run)?.into_iter().unzip())
}

/// The indices of the samples that some fold holds out, in ascending order, and the mean of each one's `values` over
/// those folds.
pub(crate) fn averaged(
    folds: &[Fold],
    values: &[Array2<f64>],
    samples: usize,
) -> Result<(Vec<usize>, Array2<f64>)> {
    require_memory("the held-out scores", samples.saturating_mul(3 * values[0].ncols() + 12))?;
    let mut counts = vec![0.0; samples];
    folds.iter().flat_map(|fold| &fold.held_out).for_each(|&row| counts[row] += 1.0);
    let mut all = Array2::zeros((samples, values[0].ncols()));
    for (fold, values) in folds.iter().zip(values) {
        for (&row, values) in fold.held_out.iter().zip(values.outer_iter()) {
            all.row_mut(row).scaled_add(1.0 / counts[row], &values);
        }
    }
    let rows: Vec<usize> = (0..samples).filter(|&row| counts[row] > 0.0).collect();
    let values = all.select(Axis(0), &rows);
    Ok((rows, values))
}
