//! The margins that the separation check examines. A *margin* is the score of a row's true class minus the score of one
//! other class.
//!
//! Whether a direction lowers a margin is measured against the rounding error of that row's own scores. If it were
//! measured against the largest increase, one outlier could make a real decrease look like rounding error.

use std::sync::OnceLock;

use crate::{
    logistic::loss::LogLoss,
    numeric::vector::largest,
    optimize::{Design, Loss},
};

/// A margin above this fraction of the summed magnitudes of its terms is positive despite rounding error.
const POSITIVE_FRACTION: f64 = 3.2e-14;
/// A margin counts as not decreasing if it falls by at most this fraction of the summed magnitudes of its terms.
const UNCHANGED_FRACTION: f64 = 1e-9;
/// A margin counts as increasing if it rises by more than this fraction of the summed magnitudes of its terms.
const INCREASE_FRACTION: f64 = 1e-6;
/// A component of a direction is treated as noise if its effect on a typical score is at most this fraction of the
/// largest component's effect.
const NOISE_FRACTION: f64 = 1e-5;

/// The margin of one `row` over the class `other`.
#[derive(Clone, Copy)]
pub(super) struct Margin {
    pub row: usize,
    pub other: usize,
    pub size: f64,
}

pub(super) struct Margins<'a> {
    pub design: &'a Design<'a>,
    pub loss: &'a LogLoss,
    typical: OnceLock<Vec<f64>>,
}

impl<'a> Margins<'a> {
    pub(super) fn new(design: &'a Design<'a>, loss: &'a LogLoss) -> Self {
        Self { design, loss, typical: OnceLock::new() }
    }

    /// The index of the entry for `row` and class `other` in the scores, derivatives and curvatures. With two classes,
    /// a row has only one entry.
    pub(super) fn position(&self, row: usize, other: usize) -> usize {
        if self.loss.classes == 2 { row } else { row * self.loss.classes + other }
    }

    /// The score of `class` for `row`. With two classes, the first class has a score of 0.
    fn score(&self, scores: &[f64], row: usize, class: usize) -> f64 {
        if self.loss.classes == 2 && class == 0 { 0.0 } else { scores[self.position(row, class)] }
    }

    pub(super) fn of(&self, scores: &[f64]) -> impl Iterator<Item = Margin> {
        self.loss.targets.iter().enumerate().flat_map(move |(row, &own)| {
            let size = move |other| self.score(scores, row, own) - self.score(scores, row, other);
            let others = (0..self.loss.classes).filter(move |&other| other != own);
            others.map(move |other| Margin { row, other, size: size(other) })
        })
    }

    /// The margins at `theta`, each as a fraction of the summed magnitudes of its terms.
    fn relative(&self, theta: &[f64]) -> Vec<f64> {
        let magnitudes = self.design.score_magnitudes(theta);
        let fraction = |Margin { row, other, size }| {
            let terms =
                self.score(&magnitudes, row, self.loss.targets[row]) + self.score(&magnitudes, row, other);
            if size == 0.0 { 0.0 } else { size / terms }
        };
        self.of(&self.design.scores(theta)).map(fraction).collect()
    }

    /// Whether every margin is positive at `theta`, which proves complete separation.
    pub(super) fn all_positive(&self, theta: &[f64]) -> bool {
        self.of(&self.design.scores(theta)).all(|margin| margin.size > 0.0)
            && self.relative(theta).iter().all(|&fraction| fraction > POSITIVE_FRACTION)
    }

    /// Whether `direction`, with or without its noise components, lowers no margin and raises at least one.
    pub(super) fn is_separating(&self, direction: &[f64]) -> bool {
        let k = self.loss.outputs();
        let effect = |at: usize| direction[at].abs() * self.typical_sizes()[at / k];
        let noise = NOISE_FRACTION * largest((0..direction.len()).map(effect));
        let denoised: Vec<f64> =
            (0..direction.len()).map(|at| if effect(at) > noise { direction[at] } else { 0.0 }).collect();
        [&denoised, direction].into_iter().any(|direction| {
            let fractions = self.relative(direction);
            fractions.iter().all(|&fraction| fraction >= -UNCHANGED_FRACTION)
                && fractions.iter().any(|&fraction| fraction > INCREASE_FRACTION)
        })
    }

    /// For the constant and each column, the geometric mean of the absolute values of its non-zero entries.
    pub(super) fn typical_sizes(&self) -> &[f64] {
        self.typical.get_or_init(|| {
            let ones = vec![1.0; self.design.rows()];
            let counts = self.design.transposed_map(&ones, |value| f64::from(value != 0.0));
            let logs =
                self.design.transposed_map(&ones, |value| if value == 0.0 { 0.0 } else { value.abs().ln() });
            let mean = |(log, count): (f64, f64)| if count > 0.0 { (log / count).exp() } else { 0.0 };
            let mut sizes: Vec<f64> = logs.into_iter().zip(counts).map(mean).collect();
            sizes[0] = self.design.constant;
            sizes
        })
    }
}
