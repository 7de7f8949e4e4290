//! The solver's input and output. They are plain data, independent of the form of SVM.

use crate::report::StopReason;

/// The maximum number of groups. Each has its own constraint on Σβ, so a step moves β only within one group.
pub(crate) const GROUPS: usize = 2;

/// What the tolerance is relative to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Fixed(f64),
    /// Half of the first group's level minus the second group's, which is the margin.
    BetweenLevels,
}

pub(crate) struct Program {
    /// The linear term p of the objective.
    pub linear: Vec<f64>,
    /// The lower and upper bound of each row's β.
    pub bounds: Vec<(f64, f64)>,
    pub groups: Vec<u8>,
    pub unit: Unit,
    /// Whether β sums to 0 over all rows.
    pub is_balanced: bool,
    /// The solver gives up once βᵀKβ is below this.
    pub min_squared_norm: Option<f64>,
}

impl Program {
    pub(crate) fn len(&self) -> usize {
        self.linear.len()
    }

    /// Whether `beta` is within the box.
    pub(crate) fn admits(&self, beta: &[f64]) -> bool {
        let is_within = |(beta, (lower, upper)): (&f64, &(f64, f64))| lower <= beta && beta <= upper;
        beta.len() == self.len() && beta.iter().zip(&self.bounds).all(is_within)
    }

    #[inline]
    pub(super) fn group(&self, row: usize) -> usize {
        // The remainder changes nothing, but avoids a bounds check wherever the group is used as an index.
        usize::from(self.groups[row]) % GROUPS
    }

    pub(super) fn unit_for(&self, levels: [f64; GROUPS]) -> f64 {
        match self.unit {
            Unit::Fixed(unit) => unit,
            Unit::BetweenLevels => (levels[0] - levels[1]) / 2.0,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub tolerance: f64,
    pub max_iterations: Option<usize>,
    pub cache_bytes: usize,
}

impl Limits {
    /// The limits that remain after `iterations` iterations have been used.
    pub(crate) fn after(self, iterations: usize) -> Self {
        Self { max_iterations: self.max_iterations.map(|limit| limit.saturating_sub(iterations)), ..self }
    }
}

pub(crate) struct Solution {
    pub beta: Vec<f64>,
    /// The product Kβ.
    pub sums: Vec<f64>,
    /// A bound on the error of each entry of `sums`.
    pub errors: Vec<f64>,
    /// The gradient of each group's free rows.
    pub levels: [f64; GROUPS],
    pub unit: f64,
    /// βᵀKβ, which is ‖w‖².
    pub squared_norm: f64,
    /// An upper bound on the exact KKT gap.
    pub gap: f64,
    pub iterations: usize,
    pub stop: StopReason,
}
