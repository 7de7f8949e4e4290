//! Each form of the two-class SVM, cast as the one quadratic program that SMO solves.

use super::{
    copies::{Merged, first_copies},
    kernel::{Kind, expansion::expand_within, function::Space},
    smo::{self, Form, Limits, Problem, Solution, Start},
};
use crate::{
    Error, FitReport, Result,
    classifier::{memo::Memo, progress::Watcher},
    linalg::vector::largest,
};

/// A margin below this share of the data's spread in the kernel's space counts as none.
pub(super) const LEAST_MARGIN: f64 = 1e-6;

/// From this many rows on, it pays to look for equal ones.
const MERGED_ROWS: usize = 2000;

/// Two classes, with signs of ±1.
pub(super) struct Binary<'a> {
    pub space: Space<'a>,
    pub signs: Vec<f64>,
    pub weights: Vec<f64>,
    /// Where a search keeps the solution for a smaller C, under `pair`.
    pub memo: &'a Memo<'a>,
    pub pair: (usize, usize),
}

/// f = Σ βⱼ K(xⱼ, ·) + intercept, scaled so that the margins are at ±1.
pub(super) struct Dual {
    pub beta: Vec<f64>,
    pub intercept: f64,
    /// ‖w‖².
    pub squared_norm: f64,
    pub report: FitReport,
}

impl Binary<'_> {
    pub(super) fn soft_margin(&self, c: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        if self.signs.len() < MERGED_ROWS || self.space.function.kind == Kind::Precomputed {
            return self.soft_margin_as_is(c, limits, watcher);
        }
        let merged = Merged::new(first_copies(&self.space.x, |row| self.signs[row] > 0.0));
        let distinct = Binary {
            space: self.space.select(&merged.rows),
            signs: merged.rows.iter().map(|&row| self.signs[row]).collect(),
            weights: merged.sums(&self.weights),
            ..*self
        };
        let dual = distinct.soft_margin_as_is(c, limits, watcher)?;
        Ok(Dual { beta: merged.share_out(dual.beta, &self.problem(Form::SoftMargin, c).caps), ..dual })
    }

    fn soft_margin_as_is(&self, c: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let problem = self.problem(Form::SoftMargin, c);
        let earlier = self.memo.take(self.pair).filter(|start: &Start| problem.admits(&start.beta));
        let start = earlier.unwrap_or_else(|| Start { beta: vec![0.0; self.signs.len()], sums: None });
        let solution = smo::solve(&self.space, &problem, start, limits, watcher)?;
        self.memo
            .keep(self.pair, || Start { beta: solution.beta.clone(), sums: Some(solution.sums.clone()) });
        Ok(self.dual(solution, c))
    }

    /// The widest margin is the distance between the convex hulls of the classes. SMO finds that
    /// at a linear rate, whereas the usual dual only grows without end when the hulls meet.
    pub(super) fn hard_margin(&self, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let cure = "set a finite C, or use a more flexible kernel";
        if first_copies(&self.space.x, |_| true)
            .iter()
            .zip(&self.signs)
            .any(|(&first, &sign)| self.signs[first] != sign)
        {
            return Err(Error::NotSeparable {
                margin_bound: 0.0,
                cure: "equal rows have different labels, so set a finite C".into(),
            });
        }
        let least_norm = LEAST_MARGIN * self.spread();
        let problem = self.problem(Form::HardMargin { least_norm }, f64::INFINITY);
        let solution = smo::solve(&self.space, &problem, fill(&problem, 1.0), limits, watcher)?;
        separated(&solution, 1.0, least_norm, cure)?;
        Ok(self.dual(solution, 0.0))
    }

    /// ν-SVC (Schölkopf, Smola, Williamson and Bartlett, 2000).
    pub(super) fn nu(&self, nu: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let total: f64 = self.weights.iter().sum();
        let positive: f64 =
            self.weights.iter().zip(&self.signs).map(|(weight, sign)| weight * sign.max(0.0)).sum();
        let most = 2.0 * positive.min(total - positive) / total;
        if nu > most * (1.0 + 1e-12) {
            let expected = format!("at most {most:.4}, twice the smaller class's share of a pair of classes");
            return Err(Error::invalid_parameter("nu", nu, expected));
        }
        let (problem, mass) = (self.problem(Form::Nu, 1.0), nu * total / 2.0);
        let solution = smo::solve(&self.space, &problem, fill(&problem, mass), limits, watcher)?;
        separated(
            &solution,
            mass,
            LEAST_MARGIN * self.spread(),
            "raise nu, so that more rows may be inside it",
        )?;
        let c = 1.0 / unit(&solution);
        Ok(self.dual(solution, c))
    }

    fn problem(&self, form: Form, c: f64) -> Problem {
        Problem {
            form,
            signs: self.signs.clone(),
            caps: self.weights.iter().map(|weight| c * weight).collect(),
        }
    }

    /// Scales a solution to a margin of 1. `c` weighs the slacks in the objective.
    fn dual(&self, mut solution: Solution, c: f64) -> Dual {
        let unit = unit(&solution);
        solution.beta.iter_mut().for_each(|beta| *beta /= unit);
        let (intercept, squared_norm) = (solution.intercept / unit, solution.squared_norm / unit / unit);
        let slacks =
            self.signs.iter().zip(&solution.sums).map(|(sign, sum)| 1.0 - sign * (sum / unit + intercept));
        let loss: f64 = slacks.zip(&self.weights).map(|(slack, weight)| weight * slack.max(0.0)).sum();
        let report = FitReport::new(solution.stop, solution.iterations)
            .with_objective(squared_norm / 2.0 + c * loss)
            .with_optimality(solution.gap / unit);
        Dual { beta: solution.beta, intercept, squared_norm, report }
    }

    /// The largest distance from the first row in the kernel's space, on a sample of the rows.
    fn spread(&self) -> f64 {
        let distance = |row: usize| {
            let sums = expand_within(&self.space.select(&[0, row]), &[1.0, -1.0], &[0, 1]);
            (sums[0] - sums[1]).abs().sqrt()
        };
        largest(crate::linalg::vector::spread(self.signs.len(), 64).map(distance))
    }
}

/// The margin of a solution. One that was cut short may have none yet, and is scaled by its norm.
fn unit(solution: &Solution) -> f64 {
    let mass: f64 = solution.beta.iter().map(|beta| beta.abs()).sum();
    if solution.margin > 0.0 { solution.margin } else { solution.squared_norm / mass }
}

/// A feasible start: the first rows of each class, filled until their |β| add up to `mass`.
fn fill(problem: &Problem, mass: f64) -> Start {
    let mut left = [mass; 2];
    let take = |(&sign, &cap): (&f64, &f64)| {
        let left = &mut left[usize::from(sign > 0.0)];
        let taken = left.min(cap);
        *left -= taken;
        sign * taken
    };
    Start { beta: problem.signs.iter().zip(&problem.caps).map(take).collect(), sums: None }
}

/// Any feasible β with `mass` in each class bounds the margin by ‖w‖/mass.
fn separated(solution: &Solution, mass: f64, least: f64, cure: &'static str) -> Result<()> {
    let margin_bound = solution.squared_norm.max(0.0).sqrt() / mass;
    if margin_bound > least { Ok(()) } else { Err(Error::NotSeparable { margin_bound, cure: cure.into() }) }
}
