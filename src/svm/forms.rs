//! Each form of the kernel SVM, cast as the one quadratic program that SMO solves.

use rand::seq::SliceRandom;

use super::{
    dual::Dual,
    linear::problem::MIN_MARGIN,
    primal::LinearKernel,
    smo::{self, Limits, Program, SMALL_ROWS, Solution, Unit},
};
use crate::{
    classifier::search_cache::{Pair, SearchCache, WarmStart},
    error::{Error, Result},
    kernel::{
        cutoff::{LocalKernel, local_axes},
        exact::exact_sums,
        function::Kind,
        space::Space,
    },
    linalg::copies::{Merged, first_copies},
    numeric::vector::{evenly_spaced, largest, median},
    optimize::Gap,
    progress::Watcher,
    report::{FitReport, StopReason},
    tiles::kd_tree::{kd_order, positions_in},
    util::random::generator,
};

/// The number of rows sampled to estimate the typical distance between rows.
const SAMPLE_ROWS: usize = 64;
/// The minimum number of rows for skipping distant pairs. With fewer, sorting into k-d order costs more than it saves.
const MIN_LOCAL_ROWS: usize = 5000;
/// The solver gives up on separating the classes only once ‖w‖² is below this fraction of the minimum accepted, so that
/// rounding cannot change the decision.
const MIN_NORM_FRACTION: f64 = 0.5;
/// A one-class SVM's ρ is lowered by this fraction of the largest kernel sum, which exceeds the rounding error of a
/// score. Rows on the boundary then count as inside.
const SCORE_ROUNDING: f64 = 1e-11;
/// The unit of a one-class SVM's tolerance starts at no less than this fraction of a typical squared distance.
/// Otherwise large scores could never meet the tolerance.
const MIN_UNIT_FRACTION: f64 = 1e-4;

/// A two-class problem, whose labels are `signs` of ±1.
pub(super) struct Binary<'a> {
    pub space: Space<'a>,
    pub signs: Vec<f64>,
    pub weights: Vec<f64>,
    /// The search cache, which keeps the solution for a smaller C under `pair`, as a warm start.
    pub cache: &'a SearchCache<'a>,
    pub pair: Pair,
    /// Whether some rows may be equal, which is `false` only if they are known to be distinct.
    pub may_have_copies: bool,
}

type Solve<'a> = &'a mut dyn FnMut(&Binary<'_>) -> Result<Dual>;

impl Binary<'_> {
    /// Solves the soft-margin SVM (C-SVC). The linear term p is the signs, and β sums to 0 over all rows.
    pub(super) fn soft_margin(&self, c: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        self.prepared(limits, &mut |binary| {
            let program = Program {
                linear: binary.signs.clone(),
                bounds: binary.bounds(c),
                groups: vec![0; binary.signs.len()],
                unit: Unit::Fixed(1.0),
                is_balanced: true,
                min_squared_norm: None,
            };
            let cache_key = self.space.function.path_key().map(|key| self.cache.key(key));
            let earlier = cache_key.as_ref().and_then(|cache_key| self.cache.take(self.pair, cache_key));
            let start = earlier.filter(|start| program.admits(&start.solution));
            let start = start.unwrap_or_else(|| WarmStart::cold(vec![0.0; program.len()]));
            let by_smo = |start, limits, watcher: &mut Watcher<'_>| {
                let solution = smo::solve(&binary.space, &program, start, limits, watcher)?;
                if let Some(cache_key) = &cache_key {
                    let Solution { beta, sums, errors, .. } = &solution;
                    let start =
                        || WarmStart { solution: beta.clone(), sums: sums.clone(), errors: errors.clone() };
                    self.cache.keep(self.pair, cache_key, start);
                }
                let intercept = solution.levels[0];
                Ok(binary.dual(solution, intercept, 1.0, c))
            };
            if self.space.function.kind == Kind::Linear {
                let problem =
                    LinearKernel { space: &binary.space, signs: &binary.signs, weights: &binary.weights, c };
                problem.solve(start, limits, watcher, &by_smo)
            } else {
                by_smo(start, limits, watcher)
            }
        })
    }

    /// Solves the hard-margin SVM. The widest margin is the distance between the convex hulls of the classes. SMO finds
    /// that at a linear rate, whereas the usual dual is unbounded when the hulls intersect.
    pub(super) fn hard_margin(&self, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let firsts = first_copies(&self.space.x, &|_| 0);
        if firsts.iter().zip(&self.signs).any(|(&first, &sign)| self.signs[first] != sign) {
            return Err(Error::not_separable(0.0, "equal rows have different labels, so set a finite C"));
        }
        let hint = "set a finite C, use a more flexible kernel, or scale columns whose units differ";
        self.prepared(limits, &mut |binary| binary.nearest_points(f64::INFINITY, 1.0, hint, limits, watcher))
    }

    /// Solves ν-SVC (Schölkopf, Smola, Williamson and Bartlett, 2000). `nu` must be feasible for the classes' weights.
    pub(super) fn nu(&self, nu: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let mass = nu * self.weights.iter().sum::<f64>() / 2.0;
        let hint = "raise nu, so that more rows may be inside it, or scale columns whose units differ";
        self.prepared(limits, &mut |binary| binary.nearest_points(1.0, mass, hint, limits, watcher))
    }

    /// Solves the one-class SVM. All signs must be 1. The linear term p is 0, and β sums to `nu` times the total
    /// weight.
    pub(super) fn one_class(&self, nu: f64, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let total: f64 = self.weights.iter().sum();
        let mass = nu * total;
        // There is no margin of 1 to serve as the tolerance's unit. With small β or rows close together, a fixed
        // tolerance would be met at once.
        let typical_square =
            Some(self.typical_distance()?.powi(2)).filter(|&square| square > 0.0).unwrap_or(1.0);
        let first_unit = mass.min(total / self.weights.len() as f64).min(1.0)
            * typical_square.min(1.0).max(MIN_UNIT_FRACTION * typical_square);
        // For a kernel without negative values, such as RBF, ρ is no lower than about this.
        let min_unit = mass / self.weights.len() as f64 * typical_square / 2.0;
        self.prepared(limits, &mut |binary| {
            let mut start = binary.filled(1.0, mass);
            let mut unit = first_unit;
            let mut iterations = 0;
            loop {
                let program = Program {
                    linear: vec![0.0; binary.signs.len()],
                    bounds: binary.bounds(1.0),
                    groups: vec![0; binary.signs.len()],
                    unit: Unit::Fixed(unit),
                    is_balanced: false,
                    min_squared_norm: None,
                };
                let limits = limits.after(iterations);
                let solution = watcher.after(iterations, |watcher| {
                    smo::solve(&binary.space, &program, start, limits, watcher)
                })?;
                // The tolerance must also be small relative to ρ, or every row would count as inside. This estimate of
                // ρ decreases as the fit proceeds.
                let next_unit = (solution.squared_norm / mass).max(min_unit);
                if solution.stop != StopReason::Converged || next_unit > unit / 2.0 {
                    let dual = binary.region(solution, mass, unit);
                    return Ok(Dual { report: dual.report.after(iterations), ..dual });
                }
                iterations += solution.iterations;
                unit = next_unit;
                start = WarmStart::cold(solution.beta);
            }
        })
    }

    /// Builds the one-class SVM's model from a `solution` whose β sums to `mass` and whose tolerance is relative to
    /// `unit`.
    fn region(&self, solution: Solution, mass: f64, unit: f64) -> Dual {
        let Solution { beta, sums, errors, squared_norm, .. } = solution;
        // Only a row at its bound may be outside.
        let inside = (0..beta.len()).filter(|&row| beta[row] < self.weights[row]);
        let lowest = inside.map(|row| sums[row] - errors[row]).fold(-solution.levels[0], f64::min);
        let rho = lowest - SCORE_ROUNDING * largest(sums.iter().map(|sum| sum.abs()));
        let loss: f64 =
            sums.iter().zip(&self.weights).map(|(sum, weight)| weight * (rho - sum).max(0.0)).sum();
        let objective = squared_norm / 2.0 + loss - mass * rho;
        let report = FitReport::new(solution.stop, solution.iterations)
            .with_objective(objective)
            .with_optimality(solution.gap / unit);
        // The dual objective is −½‖w‖². That may be 0, so the gap is relative to the unit too.
        let duality_gap = (objective + squared_norm / 2.0) / (squared_norm / 2.0).max(mass * unit);
        Dual { beta, intercept: -rho, squared_norm, c: 1.0, duality_gap, weights: None, report }
    }

    /// Finds the nearest points of the two classes' reduced convex hulls: each |β| is at most `cap` times the row's
    /// weight, and those of a class sum to `mass`. The linear term p is 0, and the margin follows from the solution.
    /// `hint` goes into the error if the hulls intersect.
    fn nearest_points(
        &self,
        cap: f64,
        mass: f64,
        hint: &str,
        limits: Limits,
        watcher: &mut Watcher<'_>,
    ) -> Result<Dual> {
        // Any feasible β bounds the margin by ‖w‖/mass.
        let min_norm = mass * MIN_MARGIN * self.typical_distance()?;
        let program = Program {
            linear: vec![0.0; self.signs.len()],
            bounds: self.bounds(cap),
            groups: self.signs.iter().map(|&sign| u8::from(sign > 0.0)).collect(),
            unit: Unit::BetweenLevels,
            is_balanced: true,
            min_squared_norm: Some(MIN_NORM_FRACTION * min_norm * min_norm),
        };
        let solution = smo::solve(&self.space, &program, self.filled(cap, mass), limits, watcher)?;
        let norm = solution.squared_norm.max(0.0).sqrt();
        if norm <= min_norm {
            return Err(Error::not_separable(norm / mass, hint));
        }
        // A solution that was stopped early may have no margin yet, and is scaled by its norm.
        let margin = if solution.unit > 0.0 { solution.unit } else { solution.squared_norm / (2.0 * mass) };
        let intercept = solution.levels[0].midpoint(solution.levels[1]);
        Ok(self.dual(solution, intercept, margin, cap))
    }

    /// Calls `solve` on an equivalent problem that is faster to solve: with duplicate rows merged and, for a local
    /// kernel, with the rows in k-d order.
    fn prepared(&self, limits: Limits, solve: Solve<'_>) -> Result<Dual> {
        self.without_copies(&mut |distinct| distinct.among_neighbours(limits, solve))
    }

    /// Calls `solve` with the rows in k-d order, if the kernel is local (RBF with a large γ) and skipping distant rows
    /// is faster than caching. Otherwise the rows keep their order.
    fn among_neighbours(&self, limits: Limits, solve: Solve<'_>) -> Result<Dual> {
        let Space { function, x, shared, .. } = &self.space;
        let is_large = x.nrows() >= MIN_LOCAL_ROWS && shared.is_none();
        let local = is_large.then(|| local_axes(function, x)).flatten();
        let Some((axes, near_fraction)) =
            local.filter(|local| smo::prefers_skipping(&self.space, local.1, limits))
        else {
            return solve(self);
        };
        let order = kd_order(x, &axes);
        let local = LocalKernel::new(function, &axes, &x.select(&order), near_fraction);
        let in_order = |values: &[f64]| order.iter().map(|&row| values[row]).collect();
        let dual = solve(&Binary {
            space: Space { local: Some(&local), ..self.space.select(&order) },
            signs: in_order(&self.signs),
            weights: in_order(&self.weights),
            ..*self
        })?;
        Ok(Dual {
            beta: positions_in(&order).into_iter().map(|position| dual.beta[position]).collect(),
            ..dual
        })
    }

    /// Calls `solve` with one weighted row for each set of duplicates. That is faster, and it leaves no two rows whose
    /// kernel values have the same rounding errors, which the certificate relies on.
    fn without_copies(&self, solve: Solve<'_>) -> Result<Dual> {
        if self.signs.len() <= SMALL_ROWS
            || !self.may_have_copies
            || self.space.function.kind == Kind::Precomputed
        {
            return solve(self);
        }
        let merged = Merged::new(first_copies(&self.space.x, &|row| usize::from(self.signs[row] > 0.0)));
        if merged.rows.len() == self.signs.len() {
            return solve(self);
        }
        let dual = solve(&Self {
            space: self.space.select(&merged.rows),
            signs: merged.rows.iter().map(|&row| self.signs[row]).collect(),
            weights: merged.sums(&self.weights),
            ..*self
        })?;
        let caps: Vec<f64> = self.weights.iter().map(|weight| dual.c * weight).collect();
        Ok(Dual { beta: merged.distribute(dual.beta, &caps), ..dual })
    }

    /// The `(lower, upper)` bounds of each row's β, which lies between 0 and sign · `cap` · weight.
    fn bounds(&self, cap: f64) -> Vec<(f64, f64)> {
        let ends = self.signs.iter().zip(&self.weights).map(|(sign, weight)| sign * cap * weight);
        ends.map(|end| (end.min(0.0), end.max(0.0))).collect()
    }

    /// A feasible starting point: the first rows of each class are set to their bounds until their |β| sum to `mass`.
    fn filled(&self, cap: f64, mass: f64) -> WarmStart {
        let mut left = [mass; 2];
        let mut rows: Vec<usize> = (0..self.signs.len()).collect();
        // In k-d order the first rows would all lie in one corner.
        if self.space.local.is_some() {
            rows.shuffle(&mut generator(0));
        }
        let mut beta = vec![0.0; rows.len()];
        for row in rows {
            let left = &mut left[usize::from(self.signs[row] > 0.0)];
            let taken = left.min(cap * self.weights[row]);
            *left -= taken;
            beta[row] = self.signs[row] * taken;
        }
        WarmStart::cold(beta)
    }

    /// Rescales a `solution` with the given `margin` to a margin of 1, and computes its objective and duality gap.
    fn dual(&self, solution: Solution, intercept: f64, margin: f64, cap: f64) -> Dual {
        let c = cap / margin;
        let squared_norm = solution.squared_norm / margin / margin;
        let shortfall = |row: usize| 1.0 - self.signs[row] * (solution.sums[row] + intercept) / margin;
        let rows = 0..self.signs.len();
        let loss = |error: &dyn Fn(usize) -> f64| -> f64 {
            rows.clone().map(|row| self.weights[row] * (shortfall(row) + error(row)).max(0.0)).sum()
        };
        let error = |row: usize| solution.errors[row] / margin;
        let objective = squared_norm / 2.0 + if c.is_finite() { c * loss(&|_| 0.0) } else { 0.0 };
        let report = FitReport::new(solution.stop, solution.iterations)
            .with_objective(objective)
            .with_optimality(solution.gap / margin);
        let beta: Vec<f64> = solution.beta.iter().map(|beta| beta / margin).collect();

        // The worst-case objective within the rounding errors. For the hard margin, w is scaled up until no row is
        // inside the margin.
        let worst = if c.is_finite() {
            squared_norm / 2.0 + c * loss(&error)
        } else {
            let smallest_margin = 1.0 - largest(rows.clone().map(|row| shortfall(row) + error(row)));
            squared_norm / 2.0 / smallest_margin.max(0.0).powi(2)
        };
        let bound = beta.iter().map(|beta| beta.abs()).sum::<f64>() - squared_norm / 2.0;
        let duality_gap = Gap { objective: worst, bound }.relative();
        Dual { beta, intercept: intercept / margin, squared_norm, c, duality_gap, weights: None, report }
    }

    /// The median distance, in the kernel's feature space, between consecutive rows of a sample. It is robust to
    /// outliers.
    fn typical_distance(&self) -> Result<f64> {
        let rows: Vec<usize> = evenly_spaced(self.signs.len(), SAMPLE_ROWS).collect();
        let distance = |pair: &[usize]| {
            let sums = exact_sums(&self.space.select(pair), &[1.0, -1.0], &[0, 1])?.values;
            Ok((sums[0] - sums[1]).abs().sqrt())
        };
        let mut distances = rows.windows(2).map(distance).collect::<Result<Vec<f64>>>()?;
        distances.retain(|&distance| distance > 0.0);
        Ok(median(&mut distances).unwrap_or(0.0))
    }
}
