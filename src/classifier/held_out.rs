//! Fitting on all rows but a fold's, and scoring that fold.

use ndarray::{Array2, Axis};

use super::{
    concurrent::{divide_budget, run_concurrently},
    progress::Monitor,
    samples::Rows,
};
use crate::{
    classifier::{Classifier, classes::Label, report::FitReport, samples::Samples, scores::Scores},
    error::{Error, Result},
    linalg::features::{AsFeatures, Features},
};

/// The rows that are scored between two chances to cancel.
const WATCHED_ROWS: usize = 512;

/// `score` for consecutive blocks of the rows, or for all at once if nothing can cancel.
pub(crate) fn in_blocks<T>(
    x: &Features<'_>,
    monitor: Option<&Monitor>,
    score: impl Fn(&Features<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let Some(monitor) = monitor.filter(|monitor| monitor.is_watched()) else { return Ok(vec![score(x)?]) };
    let rows: Vec<usize> = (0..x.nrows()).collect();
    rows.chunks(WATCHED_ROWS).map(|rows| monitor.poll().and_then(|()| score(&x.select(rows)))).collect()
}

/// The scores of held-out rows, which for a kernel model can take as long as a fit.
pub(crate) fn watched_scores<L: Label>(
    model: &impl Classifier<L>,
    x: &Features<'_>,
    classes: usize,
    monitor: Option<&Monitor>,
) -> Result<Scores> {
    in_blocks(x, monitor, |x| model.score_features(x)?.checked(x.nrows(), classes)).and_then(Scores::joined)
}

/// Calls `work` with the training samples, their places among `samples`, and the held-out features.
/// For a `pairwise` model, both keep only the columns of the training rows.
pub(crate) fn with_fold<L: Label, T>(
    samples: &Samples<'_, L>,
    held_out: &[usize],
    pairwise: bool,
    work: impl FnOnce(Samples<'_, L>, &[usize], &Features<'_>) -> Result<T>,
) -> Result<T> {
    let mut next = held_out.iter().peekable();
    let kept: Vec<usize> = (0..samples.rows.len()).filter(|row| next.next_if_eq(&row).is_none()).collect();
    let rows = samples.rows.select(&kept);
    let classes = samples.classes.clone();
    if !pairwise {
        return work(Samples { classes, rows }, &kept, &samples.rows.x.select(held_out));
    }
    let columns = rows.kernel_columns()?;
    let cut = |of: &[usize]| {
        Array2::from_shape_fn((of.len(), kept.len()), |(i, j)| samples.rows.x.get(of[i], columns[j]))
    };
    let (train, test) = (cut(&kept), cut(held_out));
    let rows = Rows { x: train.as_features(), columns: Some((0..kept.len()).collect()), ..rows };
    work(Samples { classes, rows }, &kept, &test.as_features())
}

/// Names the fold in an error.
pub(crate) fn in_fold(fold: usize, error: Error) -> Error {
    if let Error::Cancelled = error { error } else { Error::Fold { fold, cause: Box::new(error) } }
}

/// Each sample's scores from the copies of `model` that did not see it, averaged over repeats, with a
/// column for each class; how those fits ended; and their threshold, if there are two classes.
pub(crate) fn held_out_scores<L: Label, C: Classifier<L> + Clone>(
    model: &C,
    samples: &Samples<'_, L>,
    folds: &[Vec<usize>],
) -> Result<(Array2<f64>, FitReport, Option<f64>)> {
    let rows = samples.rows.len();
    let (workers, memo) = divide_budget(&samples.rows, folds.len());
    let score_fold = |(fold, held_out): (usize, &Vec<usize>)| {
        let scored = with_fold(samples, held_out, model.is_pairwise(), |mut train, _, test| {
            let mut model = model.clone();
            train.rows.memo = memo.clone();
            let report = model.fit_samples(&train)?;
            Ok((watched_scores(&model, test, samples.classes.len(), memo.monitor.as_deref())?, report))
        });
        scored.map_err(|error| in_fold(fold, error))
    };
    let (scores, reports): (Vec<Scores>, Vec<_>) =
        run_concurrently(workers, folds.iter().enumerate().collect(), score_fold)?.into_iter().unzip();
    let mut all = Array2::zeros((rows, samples.classes.len()));
    let repeats = folds.iter().map(Vec::len).sum::<usize>() / rows;
    let threshold = scores[0].threshold();
    for (held_out, scores) in folds.iter().zip(scores) {
        let scores = scores.into_matrix();
        held_out
            .iter()
            .zip(scores.axis_iter(Axis(0)))
            .for_each(|(&row, scores)| all.row_mut(row).scaled_add(1.0 / repeats as f64, &scores));
    }
    Ok((all, FitReport::combine(reports), threshold))
}
