//! Learning curves: a model's performance against the number of training rows.

use rand::seq::SliceRandom;

use super::evaluation::Evaluation;
use crate::{
    classifier::samples::{Rows, rows_by_class},
    util::random::generator,
};

/// One size of the training set in a [learning curve](super::CrossValidation::learning_curve).
#[derive(Clone, Debug)]
pub struct LearningPoint {
    pub(super) rows: f64,
    pub(super) evaluation: Evaluation,
}

impl LearningPoint {
    /// The number of training rows, averaged over the folds.
    pub fn rows(&self) -> f64 {
        self.rows
    }

    /// The metric on the held-out rows and, in [`Evaluation::training`], on the training rows.
    pub fn evaluation(&self) -> &Evaluation {
        &self.evaluation
    }
}

/// A random `fraction` of each class among the `training` rows, with at least one row of each. For the same `seed`, the
/// subset for a larger fraction contains that for a smaller one.
pub(super) fn subset(all: &Rows<'_>, training: &[usize], fraction: f64, seed: u64) -> Vec<usize> {
    let mut random = generator(seed);
    let targets: Vec<usize> = training.iter().map(|&row| all.targets[row]).collect();
    let mut kept = Vec::new();
    for mut members in rows_by_class(&targets, all.class_count) {
        members.shuffle(&mut random);
        let count = (fraction * members.len() as f64).round().max(1.0) as usize;
        kept.extend(members.into_iter().take(count).map(|at| training[at]));
    }
    kept.sort_unstable();
    kept
}
