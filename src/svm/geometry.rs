//! Distances and slacks, from scores with a column for each boundary.

use ndarray::{Array1, Array2, ArrayView1};

use crate::{
    error::{Error, Result, require_length},
    labels::classes::{Classes, Label},
};

pub(super) fn distances(scores: Array2<f64>, margins: &Array1<f64>) -> Result<Array2<f64>> {
    if margins.iter().any(|margin| margin.is_infinite()) {
        return Err(Error::undefined(
            "the distance to the boundary",
            "w is 0, so there is no boundary; raise C",
        ));
    }
    Ok(scores * (margins / 2.0))
}

/// Turns `scores` into slacks max(0, 1 − y f(x)). `side(class, boundary)` tells whether the class is the positive one
/// of that boundary, or is `None` if the class is not involved, which gives a slack of 0.
pub(super) fn slacks<L: Label>(
    mut scores: Array2<f64>,
    labels: ArrayView1<'_, L>,
    classes: &Classes<L>,
    side: impl Fn(usize, usize) -> Option<bool>,
) -> Result<Array2<f64>> {
    require_length("labels", labels.len(), scores.nrows())?;
    for (mut row, label) in scores.outer_iter_mut().zip(labels) {
        let class = classes.find(label, "give only rows of the classes that the model was fitted on")?;
        for (boundary, score) in row.iter_mut().enumerate() {
            *score =
                side(class, boundary).map_or(0.0, |up| (1.0 - if up { *score } else { -*score }).max(0.0));
        }
    }
    Ok(scores)
}
