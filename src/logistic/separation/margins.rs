//! A *margin* is the lead of a row's true class over one other class.
//!
//! Whether a direction lowers one is judged against the rounding of that row's own scores. Judged against
//! the largest rise, a real fall would pass for rounding beside one far row.

use std::sync::OnceLock;

use crate::{
    logistic::loss::LogLoss,
    numeric::vector::largest,
    optimize::{Design, Loss},
};

/// A margin above this share of its terms is positive whatever their rounding.
const POSITIVE_FRACTION: f64 = 3.2e-14;
/// A margin within this share of the terms that make it up has not moved.
const UNMOVED_FRACTION: f64 = 1e-9;
/// It has risen if it is above this share of them.
const RISEN_FRACTION: f64 = 1e-6;
/// The parts of a direction that move typical scores by less than this share of its largest are noise.
const NOISE_FRACTION: f64 = 1e-5;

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

    /// Where the slope of a row's wrong class is.
    pub(super) fn position(&self, row: usize, other: usize) -> usize {
        if self.loss.classes == 2 { row } else { row * self.loss.classes + other }
    }

    /// With two classes, the first has a score of 0.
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

    /// The margins of θ, each as a share of the terms that make it up.
    fn relative(&self, theta: &[f64]) -> Vec<f64> {
        let magnitudes = self.design.score_magnitudes(theta);
        let share = |Margin { row, other, size }| {
            let terms =
                self.score(&magnitudes, row, self.loss.targets[row]) + self.score(&magnitudes, row, other);
            if size == 0.0 { 0.0 } else { size / terms }
        };
        self.of(&self.design.scores(theta)).map(share).collect()
    }

    /// Whether θ separates every row from every other class.
    pub(super) fn all_rise(&self, theta: &[f64]) -> bool {
        self.of(&self.design.scores(theta)).all(|margin| margin.size > 0.0)
            && self.relative(theta).iter().all(|&share| share > POSITIVE_FRACTION)
    }

    /// Whether the direction, cleared of its noise, lowers no margin and raises one.
    pub(super) fn is_rising(&self, direction: &[f64]) -> bool {
        let k = self.loss.outputs();
        let effect = |at: usize| direction[at].abs() * self.typical_sizes()[at / k];
        let noise = NOISE_FRACTION * largest((0..direction.len()).map(effect));
        let cleared: Vec<f64> =
            (0..direction.len()).map(|at| if effect(at) > noise { direction[at] } else { 0.0 }).collect();
        [&cleared, direction].into_iter().any(|direction| {
            let shares = self.relative(direction);
            shares.iter().all(|&share| share >= -UNMOVED_FRACTION)
                && shares.iter().any(|&share| share > RISEN_FRACTION)
        })
    }

    /// For the constant and each column, the geometric mean of the sizes of its values other than 0.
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
