//! The quadratic program, a point on the way to its solution, and that solution.

use crate::{Error, Result, StopReason};

/// Rows whose β may be traded against one another. A problem has one or two such groups.
pub(super) const GROUPS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// p is the signs, and the sum over all rows is fixed.
    SoftMargin,
    /// p is 0 and each class's sum is fixed: the nearest points of two shrunken convex hulls. The
    /// margin ρ comes out of the solution, and the tolerance is relative to it.
    Nu,
    /// The same for the whole hulls. The search ends once ‖w‖ is below `least_norm`.
    HardMargin { least_norm: f64 },
}

/// βᵢ lies between 0 and `signs[i] * caps[i]`.
pub(crate) struct Problem {
    pub form: Form,
    pub signs: Vec<f64>,
    pub caps: Vec<f64>,
}

impl Problem {
    /// Whether `beta` is within the box.
    pub(crate) fn admits(&self, beta: &[f64]) -> bool {
        beta.len() == self.signs.len()
            && beta
                .iter()
                .enumerate()
                .all(|(row, beta)| (self.bounds(row).0..=self.bounds(row).1).contains(beta))
    }

    #[inline]
    pub(super) fn group(&self, row: usize) -> usize {
        usize::from(self.form != Form::SoftMargin && self.signs[row] > 0.0)
    }

    pub(super) fn linear_term(&self, row: usize) -> f64 {
        if self.form == Form::SoftMargin { self.signs[row] } else { 0.0 }
    }

    #[inline]
    pub(super) fn bounds(&self, row: usize) -> (f64, f64) {
        let end = self.signs[row] * self.caps[row];
        (end.min(0.0), end.max(0.0))
    }
}

/// In one group: the highest residual that may rise, and the lowest that may fall.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub highest: f64,
    pub lowest: f64,
}

impl Extremes {
    /// The residual that free rows approach.
    pub(super) fn level(self) -> f64 {
        match (self.highest.is_finite(), self.lowest.is_finite()) {
            (true, true) => self.highest.midpoint(self.lowest),
            (true, false) => self.highest,
            (false, true) => self.lowest,
            (false, false) => 0.0,
        }
    }
}

/// How far some rows are from optimal.
#[derive(Clone, Copy)]
pub(super) struct Violation {
    pub groups: [Extremes; GROUPS],
    pub gap: f64,
    /// The margin, in the units of the residuals.
    pub unit: f64,
}

pub(super) struct State<'a> {
    pub problem: &'a Problem,
    pub beta: Vec<f64>,
    pub residuals: Vec<f64>,
    /// For each row, 0 if it may rise and else −∞; then 0 if it may fall and else +∞. Adding these
    /// to the residual takes the place of a branch that cannot be predicted.
    pub masks: Vec<[f32; 2]>,
    pub iterations: usize,
}

impl<'a> State<'a> {
    /// The residuals are left to be computed.
    pub(super) fn new(problem: &'a Problem, beta: Vec<f64>) -> Self {
        let masks = beta.iter().enumerate().map(|(row, &beta)| masks(beta, problem.bounds(row))).collect();
        Self { problem, residuals: vec![0.0; beta.len()], beta, masks, iterations: 0 }
    }

    pub(super) fn set(&mut self, row: usize, beta: f64) {
        (self.beta[row], self.masks[row]) = (beta, masks(beta, self.problem.bounds(row)));
    }

    /// Takes each `(row, sum)` from that row's residual.
    pub(super) fn subtract(&mut self, sums: impl Iterator<Item = (usize, f64)>) -> Result<()> {
        let mut finite = true;
        for (row, sum) in sums {
            self.residuals[row] -= sum;
            finite &= sum.is_finite();
        }
        if finite { Ok(()) } else { Err(Error::Overflow { what: "the kernel" }) }
    }

    /// The residual as a row that may rise and as one that may fall, infinite where it may not.
    #[inline]
    pub(super) fn offers(&self, row: usize) -> [f64; 2] {
        self.masks[row].map(|mask| self.residuals[row] + f64::from(mask))
    }

    pub(super) fn is_free(&self, row: usize) -> bool {
        self.masks[row] == [0.0; 2]
    }

    pub(super) fn violation(&self, rows: impl IntoIterator<Item = usize>) -> Violation {
        let mut groups = [Extremes { highest: f64::NEG_INFINITY, lowest: f64::INFINITY }; GROUPS];
        for row in rows {
            let ([rising, falling], group) = (self.offers(row), &mut groups[self.problem.group(row)]);
            if rising > group.highest {
                group.highest = rising;
            }
            if falling < group.lowest {
                group.lowest = falling;
            }
        }
        let gap = groups.iter().map(|group| group.highest - group.lowest).fold(0.0, f64::max);
        let unit = if self.problem.form == Form::SoftMargin {
            1.0
        } else {
            (groups[0].level() - groups[1].level()) / 2.0
        };
        Violation { groups, gap, unit }
    }

    /// βᵀKβ, if `rows` include the whole support.
    pub(super) fn squared_norm(&self, rows: impl IntoIterator<Item = usize>) -> f64 {
        rows.into_iter()
            .map(|row| self.beta[row] * (self.problem.linear_term(row) - self.residuals[row]))
            .sum()
    }

    pub(super) fn into_solution(self, stop: StopReason) -> Solution {
        let rows = 0..self.beta.len();
        let violation = self.violation(rows.clone());
        let [first, second] = [0, 1].map(|group| {
            let free = rows.clone().filter(|&row| self.is_free(row) && self.problem.group(row) == group);
            let (count, sum) =
                free.fold((0.0, 0.0), |(count, sum), row| (count + 1.0, sum + self.residuals[row]));
            if count > 0.0 { sum / count } else { violation.groups[group].level() }
        });
        let soft = self.problem.form == Form::SoftMargin;
        let (intercept, margin) =
            if soft { (first, 1.0) } else { (first.midpoint(second), (first - second) / 2.0) };
        let squared_norm = self.squared_norm(rows.clone());
        let sums = rows.map(|row| self.problem.linear_term(row) - self.residuals[row]).collect();
        let Self { beta, iterations, .. } = self;
        Solution { beta, sums, intercept, margin, squared_norm, gap: violation.gap, iterations, stop }
    }
}

#[inline]
pub(super) fn masks(beta: f64, (lower, upper): (f64, f64)) -> [f32; 2] {
    [if beta < upper { 0.0 } else { f32::NEG_INFINITY }, if beta > lower { 0.0 } else { f32::INFINITY }]
}

/// The function Kβ + `intercept` is ±`margin` on the free rows.
pub(crate) struct Solution {
    pub beta: Vec<f64>,
    /// Kβ.
    pub sums: Vec<f64>,
    pub intercept: f64,
    pub margin: f64,
    pub squared_norm: f64,
    pub gap: f64,
    pub iterations: usize,
    pub stop: StopReason,
}
