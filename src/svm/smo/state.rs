//! A feasible β with its gradient, and how far that is from optimal.

use super::program::{GROUPS, Program};
use crate::{
    error::{Error, Result},
    util::parallel::InParallel,
};

/// The rows that one task looks through for violators. They make some microseconds of work.
pub(super) const TASK_ROWS: usize = 4096;

/// In one group: the highest gradient of a row that may rise, and the lowest of one that may fall.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub highest: f64,
    pub lowest: f64,
    /// Those two rows.
    pub rows: [usize; 2],
}

impl Extremes {
    pub(super) const NONE: Self = Self { highest: f64::NEG_INFINITY, lowest: f64::INFINITY, rows: [0; 2] };

    #[inline]
    pub(super) fn include(&mut self, row: usize, [rising, falling]: [f64; 2]) {
        if rising > self.highest {
            self.highest = rising;
            self.rows[0] = row;
        }
        if falling < self.lowest {
            self.lowest = falling;
            self.rows[1] = row;
        }
    }

    pub(super) fn gap(self) -> f64 {
        (self.highest - self.lowest).max(0.0)
    }

    /// The gradient that free rows approach.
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
    /// What the tolerance is relative to. It can be negative early on.
    pub unit: f64,
}

impl Violation {
    pub(super) fn levels(&self) -> [f64; GROUPS] {
        self.groups.map(Extremes::level)
    }

    /// The most violating pair.
    pub(super) fn pair(&self) -> [usize; 2] {
        self.groups[usize::from(self.groups[1].gap() > self.groups[0].gap())].rows
    }
}

pub(super) struct State<'a> {
    pub program: &'a Program,
    pub beta: Vec<f64>,
    /// Stale for the rows that are shrunk.
    pub gradient: Vec<f64>,
    /// See [`masks`].
    masks: Vec<[f32; 2]>,
    /// Pair steps, and one for each exact step.
    pub iterations: usize,
    /// Whether an exact step on all free rows has gained.
    pub has_crept: bool,
}

/// 0 if β may rise and else −∞; then 0 if it may fall and else +∞. Adding these to the gradient takes the
/// place of a branch that cannot be predicted.
#[inline]
pub(super) fn masks(beta: f64, (lower, upper): (f64, f64)) -> [f32; 2] {
    [if beta < upper { 0.0 } else { f32::NEG_INFINITY }, if beta > lower { 0.0 } else { f32::INFINITY }]
}

impl<'a> State<'a> {
    /// The gradient is left to be computed.
    pub(super) fn new(program: &'a Program, beta: Vec<f64>) -> Self {
        debug_assert!(program.admits(&beta));
        let masks = beta.iter().zip(&program.bounds).map(|(&beta, &bounds)| masks(beta, bounds)).collect();
        Self { program, gradient: vec![0.0; beta.len()], beta, masks, iterations: 0, has_crept: false }
    }

    pub(super) fn len(&self) -> usize {
        self.beta.len()
    }

    pub(super) fn set(&mut self, row: usize, beta: f64) {
        let bounds = self.program.bounds[row];
        debug_assert!(!(beta < bounds.0 || beta > bounds.1), "β has left its box");
        self.beta[row] = beta;
        self.masks[row] = masks(beta, bounds);
    }

    /// The rows whose β is not 0, each with its β.
    pub(super) fn support(&self) -> impl Iterator<Item = (usize, f64)> {
        self.beta.iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0)
    }

    /// The `(row, step)` that leads to each `(row, β)`.
    pub(super) fn steps_to(&self, targets: &[(usize, f64)]) -> Vec<(usize, f64)> {
        targets.iter().map(|&(row, beta)| (row, beta - self.beta[row])).collect()
    }

    /// Takes each `(row, sum)` from that row's gradient.
    pub(super) fn subtract(&mut self, sums: impl Iterator<Item = (usize, f64)>) -> Result<()> {
        let mut finite = true;
        for (row, sum) in sums {
            self.gradient[row] -= sum;
            finite &= sum.is_finite();
        }
        if finite { Ok(()) } else { Err(Error::Overflow { what: "the kernel" }) }
    }

    /// One entry of Kβ.
    pub(super) fn sum(&self, row: usize) -> f64 {
        self.program.linear[row] - self.gradient[row]
    }

    /// βᵀKβ, if no row is shrunk.
    pub(super) fn squared_norm(&self) -> f64 {
        self.support().map(|(row, beta)| beta * self.sum(row)).sum()
    }

    /// The gradient as of a row that may rise and as of one that may fall, infinite where it may not.
    #[inline]
    pub(super) fn offers(&self, row: usize) -> [f64; 2] {
        self.masks[row].map(|mask| self.gradient[row] + f64::from(mask))
    }

    /// How far the row is on the violating side of its group's level. It is negative on the other side.
    #[inline]
    pub(super) fn violation_of(&self, row: usize, levels: [f64; GROUPS]) -> f64 {
        let [rising, falling] = self.offers(row);
        let level = levels[self.program.group(row)];
        (rising - level).max(level - falling)
    }

    pub(super) fn is_free(&self, row: usize) -> bool {
        self.masks[row] == [0.0; 2]
    }

    pub(super) fn violation(&self, rows: impl IntoIterator<Item = usize>) -> Violation {
        let mut groups = [Extremes::NONE; GROUPS];
        rows.into_iter().for_each(|row| groups[self.program.group(row)].include(row, self.offers(row)));
        self.violation_between(groups)
    }

    /// The same for many rows, which the threads share out.
    pub(super) fn violation_among(&self, rows: &[usize]) -> Violation {
        let parts =
            rows.chunks(TASK_ROWS).in_parallel().map(|rows| self.violation(rows.iter().copied()).groups);
        let mut groups = [Extremes::NONE; GROUPS];
        for (group, part) in parts.into_iter().flat_map(|part| part.into_iter().enumerate()) {
            groups[group].include(part.rows[0], [part.highest, f64::INFINITY]);
            groups[group].include(part.rows[1], [f64::NEG_INFINITY, part.lowest]);
        }
        self.violation_between(groups)
    }

    fn violation_between(&self, groups: [Extremes; GROUPS]) -> Violation {
        let gap = groups.map(Extremes::gap).into_iter().fold(0.0, f64::max);
        Violation { groups, gap, unit: self.program.unit_for(groups.map(Extremes::level)) }
    }

    /// The mean gradient of each group's free rows or, without any, the middle of the range that is left.
    pub(super) fn levels(&self) -> [f64; GROUPS] {
        let middles = self.violation(0..self.len()).levels();
        let mut totals = [0.0; GROUPS];
        let mut counts = [0.0f64; GROUPS];
        for row in (0..self.len()).filter(|&row| self.is_free(row)) {
            totals[self.program.group(row)] += self.gradient[row];
            counts[self.program.group(row)] += 1.0;
        }
        std::array::from_fn(
            |group| if counts[group] > 0.0 { totals[group] / counts[group] } else { middles[group] },
        )
    }
}
