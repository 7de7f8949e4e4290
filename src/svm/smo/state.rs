//! A feasible β with its gradient, and how far that is from optimal.

use super::program::{GROUPS, Program};
use crate::{
    error::{Error, Result},
    util::parallel::InParallel,
};

/// The number of rows that one parallel task scans for violators, which is a few microseconds of work.
pub(super) const TASK_ROWS: usize = 4096;

/// For one group, the highest gradient of a row whose β may increase, and the lowest of a row whose β may decrease.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub highest: f64,
    pub lowest: f64,
    /// The rows with the `highest` and the `lowest` gradient.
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

    /// The group's level: an estimate of the gradient that its free rows converge to.
    pub(super) fn level(self) -> f64 {
        match (self.highest.is_finite(), self.lowest.is_finite()) {
            (true, true) => self.highest.midpoint(self.lowest),
            (true, false) => self.highest,
            (false, true) => self.lowest,
            (false, false) => 0.0,
        }
    }
}

/// The violation of the KKT conditions by a set of rows.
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
    /// The gradient p − Kβ. It is stale for shrunk rows.
    pub gradient: Vec<f64>,
    /// For each row, whether β may increase and whether it may decrease, encoded by [`masks`].
    masks: Vec<[f32; 2]>,
    /// The number of pair steps, plus one for each exact step.
    pub iterations: usize,
    /// Whether an exact step on all free rows has improved the objective, which shows that SMO converges slowly.
    pub converges_slowly: bool,
}

/// Two masks for a `beta` with the given bounds. The first is 0 if β may increase and otherwise −∞. The second is 0 if
/// it may decrease and otherwise +∞. Adding them to the gradient replaces an unpredictable branch.
#[inline]
pub(super) fn masks(beta: f64, (lower, upper): (f64, f64)) -> [f32; 2] {
    [if beta < upper { 0.0 } else { f32::NEG_INFINITY }, if beta > lower { 0.0 } else { f32::INFINITY }]
}

impl<'a> State<'a> {
    /// Creates the state for a feasible `beta`. The caller must compute the gradient.
    pub(super) fn new(program: &'a Program, beta: Vec<f64>) -> Self {
        debug_assert!(program.admits(&beta));
        let masks = beta.iter().zip(&program.bounds).map(|(&beta, &bounds)| masks(beta, bounds)).collect();
        Self { program, gradient: vec![0.0; beta.len()], beta, masks, iterations: 0, converges_slowly: false }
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

    /// Converts each `(row, new β)` in `targets` to the `(row, step)` from the current β.
    pub(super) fn steps_to(&self, targets: &[(usize, f64)]) -> Vec<(usize, f64)> {
        targets.iter().map(|&(row, beta)| (row, beta - self.beta[row])).collect()
    }

    /// Subtracts each `(row, sum)` from that row's gradient. Fails if a sum is not finite.
    pub(super) fn subtract(&mut self, sums: impl Iterator<Item = (usize, f64)>) -> Result<()> {
        let mut finite = true;
        for (row, sum) in sums {
            self.gradient[row] -= sum;
            finite &= sum.is_finite();
        }
        if finite { Ok(()) } else { Err(Error::Overflow { what: "the kernel" }) }
    }

    /// The entry of Kβ for `row`.
    pub(super) fn sum(&self, row: usize) -> f64 {
        self.program.linear[row] - self.gradient[row]
    }

    /// βᵀKβ. It is valid only if no row is shrunk.
    pub(super) fn squared_norm(&self) -> f64 {
        self.support().map(|(row, beta)| beta * self.sum(row)).sum()
    }

    /// The gradient of `row` twice: first with −∞ in its place if β may not increase, and then with +∞ if β may not
    /// decrease.
    #[inline]
    pub(super) fn masked_gradients(&self, row: usize) -> [f64; 2] {
        self.masks[row].map(|mask| self.gradient[row] + f64::from(mask))
    }

    /// How far the row is on the violating side of its group's level. It is negative on the other side.
    #[inline]
    pub(super) fn violation_of(&self, row: usize, levels: [f64; GROUPS]) -> f64 {
        let [rising, falling] = self.masked_gradients(row);
        let level = levels[self.program.group(row)];
        (rising - level).max(level - falling)
    }

    pub(super) fn is_free(&self, row: usize) -> bool {
        self.masks[row] == [0.0; 2]
    }

    pub(super) fn violation(&self, rows: impl IntoIterator<Item = usize>) -> Violation {
        let mut groups = [Extremes::NONE; GROUPS];
        rows.into_iter()
            .for_each(|row| groups[self.program.group(row)].include(row, self.masked_gradients(row)));
        self.violation_between(groups)
    }

    /// The KKT violation of `rows`, computed in parallel.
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

    /// The level of each group: the mean gradient of its free rows or, if it has none, the middle of the feasible
    /// range.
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
