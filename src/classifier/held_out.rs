//! Fitting on all rows but a fold's, and scoring that fold.

use ndarray::{Array2, Axis};

use super::{
    lanes::{divide_budget, run_in_lanes},
    samples::Rows,
};
use crate::{AsFeatures, Classifier, Error, Features, FitReport, Label, Result, Samples};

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
    let (rows, classes) = (samples.rows.select(&kept), samples.classes.clone());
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
    let (rows, classes) = (samples.rows.len(), samples.classes.len());
    let (lanes, cache_bytes) = divide_budget(&samples.rows, folds.len());
    let score_fold = |(fold, held_out): (usize, &Vec<usize>)| {
        let scored = with_fold(samples, held_out, model.is_pairwise(), |mut train, _, test| {
            let mut model = model.clone();
            train.rows.memo.cache_bytes = cache_bytes;
            let report = model.fit_samples(&train)?;
            Ok((model.score_features(test)?.checked(held_out.len(), classes)?, report))
        });
        scored.map_err(|error| in_fold(fold, error))
    };
    let (scores, reports): (Vec<crate::Scores>, Vec<_>) =
        run_in_lanes(lanes, folds.iter().enumerate().collect(), score_fold)?.into_iter().unzip();
    let (mut all, repeats) =
        (Array2::zeros((rows, classes)), folds.iter().map(Vec::len).sum::<usize>() / rows);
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
