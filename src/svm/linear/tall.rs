//! The soft margin for data with hundreds of rows for each column.
//!
//! A fit on a sample gives every margin roughly. For the squared hinge, that is a start for Newton's method. The hinge is
//! linear on either side of the margin, so only the rows near it need be kept one by one (Portnoy and Koenker, 1997). Those
//! far outside are dropped, and those far inside are replaced by their mean in each class. That smaller problem has the same
//! solution unless one of the other rows crosses the margin, which the certificate on all rows would show.

use ndarray::Array2;

use super::{
    lagrangian::{resume_hinge, roughly_squared, soft_margin},
    problem::{Solution, TwoClass},
};
use crate::{
    error::Result,
    linalg::{CsrMatrix, Matrix, features::AsFeatures},
    numeric::vector::{evenly_spaced, median},
    optimize::{Design, Goal, Penalty, READ_AHEAD, Sample},
    progress::Watcher,
    report::{FitReport, StopReason},
    svm::hinge::Loss,
    util::{memory::require_memory, parallel::for_each_row},
};

/// The minimum number of rows for each parameter. With fewer, the sample and the near rows are most of the data.
const MIN_ROWS_PER_PARAMETER: usize = 200;
/// The minimum number of rows. Fewer stay in the CPU cache, where the extra passes cost as much as they save.
const MIN_ROWS: usize = 15_000;
/// The stopping rule on the sample. It is loose, because the sample's optimum is no closer than this to that of all rows.
const SAMPLE_GOAL: Goal = Goal { tolerance: 1e-2, max_iterations: 30, floor: 0.0 };
/// The stopping rule on the sample for the squared hinge. It is tighter, because the weights of rare columns converge last, and
/// are cheaper to find there.
const SQUARED_SAMPLE_GOAL: Goal = Goal { tolerance: 1e-6, ..SAMPLE_GOAL };
/// The smaller problem starts with a σ of this over the width of the band, so that about a quarter of its rows are free.
const SIGMA_TIMES_BAND: f64 = 2.0;
/// A row is near if its margin is within this many standard errors of 1, as the sample estimates it.
const STANDARD_ERRORS: f64 = 2.0;
/// The number of rows from which the width of the band of near rows is estimated.
const BAND_ROWS: usize = 4096;
/// The smaller problem is solved to this fraction of the tolerance, which leaves the rest for rows that cross the margin.
const TOLERANCE_FRACTION: f64 = 0.7;
/// The limit on Newton steps for one smaller problem. A problem that needs more is too hard for a sample to help.
const MAX_STEPS: usize = 60;
/// The number of smaller problems that are tried, each with the rows that crossed the margin in those before.
const MAX_ROUNDS: usize = 3;
/// The smaller problem is given up if it has more than this fraction of the rows.
const MAX_NEAR_FRACTION: f64 = 0.4;
/// The number of rows that one parallel task copies.
const TASK_ROWS: usize = 512;

/// Where a row is, relative to the margin.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Inside,
    Near,
    Outside,
}

/// Whether [`solve_tall`] suits this `design` and `penalty`.
pub(super) fn is_tall(design: &Design<'_>, penalty: Penalty) -> bool {
    penalty.lasso == 0.0
        && design.is_in_memory()
        && design.rows() >= MIN_ROWS.max(MIN_ROWS_PER_PARAMETER * design.size())
}

/// Solves the soft margin from a fit on a sample. An iteration is a Newton step after that fit.
pub(super) fn solve_tall(problem: TwoClass<'_>, goal: Goal, watcher: &mut Watcher<'_>) -> Result<Solution> {
    let design = problem.design;
    let leverages = design.leverages();
    // This size minimises the sum of the rows in the sample and of the near ones.
    let fraction = (2.0 * design.size() as f64 / design.all_rows()).cbrt();
    let sample = Sample::by_leverage(&leverages, fraction);
    let mut theta = watcher.aside(|watcher| fit_sample(problem, &sample, watcher))?;
    let mut steps = 0;
    if problem.loss == Loss::Hinge {
        let found = by_near_rows(problem, theta, (&leverages, sample.rows.len()), goal, watcher)?;
        steps = found.report.iterations();
        if found.report.converged() || steps >= goal.max_iterations {
            return Ok(found);
        }
        theta = found.theta;
    }
    design.store_narrow_rows_by_columns();
    let goal = Goal { max_iterations: goal.max_iterations - steps, ..goal };
    let found = watcher.after(steps, |watcher| soft_margin(problem, theta, goal, watcher))?;
    Ok(Solution { report: found.report.after(steps), ..found })
}

fn fit_sample(problem: TwoClass<'_>, sample: &Sample, watcher: &mut Watcher<'_>) -> Result<Vec<f64>> {
    let zeros = vec![0.0; problem.design.size()];
    let signs = Vec::from_iter(sample.rows.iter().map(|&row| problem.signs[row]));
    if !(signs.contains(&1.0) && signs.contains(&-1.0)) {
        return Ok(zeros);
    }
    let design = &problem.design.with_rows(&sample.rows);
    design.store_narrow_rows_by_columns();
    let few = TwoClass { design, signs: &signs, costs: &sample.weighted(problem.costs), ..problem };
    if problem.loss == Loss::SquaredHinge {
        return roughly_squared(few, zeros, SQUARED_SAMPLE_GOAL, watcher);
    }
    Ok(soft_margin(few, zeros, SAMPLE_GOAL, watcher)?.theta)
}

/// Solves the hinge on the rows near the margin of `theta`, which was fitted to `sample_size` rows. Unless the report says
/// that it has converged, only the θ of the result is of use.
fn by_near_rows(
    problem: TwoClass<'_>,
    mut theta: Vec<f64>,
    (leverages, sample_size): (&[f64], usize),
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let TwoClass { design, signs, .. } = problem;
    let scores = design.scores(&theta);
    let mut objective = problem.estimate(&theta, &scores);
    let (mut sides, band) = sides(problem, &scores, leverages, sample_size);
    let mut steps = 0;
    for _ in 0..MAX_ROUNDS {
        let Some(reduced) = Reduced::new(problem, &sides) else { break };
        let own_design = &design.of_copy(reduced.x.as_features());
        own_design.store_narrow_rows_by_columns();
        let few = TwoClass { design: own_design, signs: &reduced.signs, costs: &reduced.costs, ..problem };
        // The α of a near row may end at either bound, and that of a mean stays at its cost.
        let first_alpha =
            |(at, cost): (usize, &f64)| if at < reduced.near.len() { cost / 2.0 } else { *cost };
        let start = (
            theta.clone(),
            reduced.costs.iter().enumerate().map(first_alpha).collect(),
            SIGMA_TIMES_BAND / band,
        );
        let own_goal =
            Goal::new(TOLERANCE_FRACTION * goal.tolerance, MAX_STEPS.min(goal.max_iterations - steps));
        let found = watcher.after(steps, |watcher| resume_hinge(few, start, own_goal, watcher))?;
        steps += found.report.iterations();

        let dual = found.dual.unwrap_or_default();
        let certificate = problem.certificate();
        let dual = certificate.dual_point(reduced.spread(problem, &sides, &dual));
        let (gap, scores) = certificate.evaluate_with_scores(&found.theta, &dual)?;
        if gap.is_within(goal.tolerance) {
            let alpha = reduced.spread(problem, &sides, &found.alpha);
            let report = gap.report(goal.tolerance, steps, StopReason::Stalled);
            return Ok(Solution { theta: found.theta, alpha, report, dual: Some(dual.derivatives) });
        }
        if gap.objective < objective {
            (theta, objective) = (found.theta, gap.objective);
        }
        if !found.report.converged() {
            break;
        }
        for (side, (sign, score)) in sides.iter_mut().zip(signs.iter().zip(scores)) {
            if (*side == Side::Inside) != (sign * score < 1.0) {
                *side = Side::Near;
            }
        }
    }
    let report = FitReport::new(goal.stop_reason(steps), steps).with_objective(objective);
    Ok(Solution { theta, alpha: Vec::new(), report, dual: None })
}

/// The side of each row at these `scores`, and how far from 1 the margin of a typical near row may be.
fn sides(problem: TwoClass<'_>, scores: &[f64], leverages: &[f64], sample_size: usize) -> (Vec<Side>, f64) {
    let slack = |row: usize| 1.0 - problem.signs[row] * scores[row];
    // The variance of a margin is proportional to the row's leverage, with 1 for the intercept among the parameters.
    let of_intercept = (problem.design.size() as f64).recip();
    let squared_distance = |row: usize| slack(row).powi(2) / (leverages[row] + of_intercept);
    let some = evenly_spaced(scores.len(), BAND_ROWS);
    let inside = (some.clone().filter(|&row| slack(row) > 0.0).count() + 1) as f64 / BAND_ROWS as f64;
    // The standard error of a margin, times the density of the rows at the margin, by the asymptotics of a quantile.
    let standard_error = (inside * problem.design.size() as f64 / sample_size as f64).sqrt();
    let mut distances = Vec::from_iter(some.map(squared_distance));
    let count = (2.0 * STANDARD_ERRORS * standard_error * BAND_ROWS as f64) as usize;
    let (nearer, &mut limit, _) = distances.select_nth_unstable_by(count.min(BAND_ROWS - 1), f64::total_cmp);
    let band = 2.0 * median(nearer).unwrap_or(limit).sqrt();
    let side = |row: usize| match slack(row) {
        _ if squared_distance(row) <= limit => Side::Near,
        slack if slack > 0.0 => Side::Inside,
        _ => Side::Outside,
    };
    ((0..scores.len()).map(side).collect(), band)
}

/// The smaller problem: the near rows, followed by the mean of the inside rows of each class that has some.
struct Reduced {
    near: Vec<usize>,
    x: Matrix,
    signs: Vec<f64>,
    costs: Vec<f64>,
}

impl Reduced {
    /// Returns `None` if too many rows are near, or memory is short.
    fn new(problem: TwoClass<'_>, sides: &[Side]) -> Option<Self> {
        let design = problem.design;
        let near = Vec::from_iter((0..sides.len()).filter(|&row| sides[row] == Side::Near));
        let values = 4.0 * (design.entries_per_row() + 8.0) * near.len() as f64;
        if near.is_empty() || near.len() as f64 > MAX_NEAR_FRACTION * sides.len() as f64 {
            return None;
        }
        require_memory("the rows near the margin", values as usize + design.working_memory(1)).ok()?;
        let (mut signs, mut costs): (Vec<f64>, Vec<f64>) =
            near.iter().map(|&row| (problem.signs[row], problem.costs[row])).unzip();
        let mut means = Vec::new();
        for sign in [-1.0, 1.0] {
            let cost = |row: usize| {
                f64::from((sides[row] == Side::Inside) & (problem.signs[row] == sign)) * problem.costs[row]
            };
            let weights = Vec::from_iter((0..sides.len()).map(cost));
            let total: f64 = weights.iter().sum();
            if total > 0.0 {
                means.push(Vec::from_iter(design.transposed(&weights)[1..].iter().map(|sum| sum / total)));
                signs.push(sign);
                costs.push(total);
            }
        }
        Some(Self { x: copy(design, &near, &means), near, signs, costs })
    }

    /// Spreads one dual value for each row of this problem over all rows. Those of a mean share it by their costs.
    fn spread(&self, problem: TwoClass<'_>, sides: &[Side], values: &[f64]) -> Vec<f64> {
        let mut per_cost = [0.0; 2];
        for at in self.near.len()..values.len() {
            per_cost[usize::from(self.signs[at] > 0.0)] = values[at] / self.costs[at];
        }
        let share = |row: usize| {
            f64::from(sides[row] == Side::Inside)
                * problem.costs[row]
                * per_cost[usize::from(problem.signs[row] > 0.0)]
        };
        let mut all = Vec::from_iter((0..sides.len()).map(share));
        self.near.iter().zip(values).for_each(|(&row, &value)| all[row] = value);
        all
    }
}

/// A matrix of the given `rows` of `design`, followed by the dense rows in `more`.
fn copy(design: &Design<'_>, rows: &[usize], more: &[Vec<f64>]) -> Matrix {
    let width = design.width();
    if design.is_sparse() {
        let (mut x, mut reader) = (CsrMatrix::with_capacity(width, 0), design.reader());
        for &row in rows {
            reader.row(row).for_each(|column, value| x.push(column, value));
            x.end_row();
        }
        more.iter().for_each(|values| x.push_row(values.iter().copied().enumerate()));
        return x.into();
    }
    let mut values = vec![0.0; (rows.len() + more.len()) * width];
    for_each_row(
        &mut values,
        width,
        TASK_ROWS,
        || design.reader(),
        |reader, at, out| {
            if let Some(&soon) = rows.get(at + READ_AHEAD) {
                reader.prefetch(soon);
            }
            out.copy_from_slice(if at < rows.len() {
                reader.row(rows[at]).values
            } else {
                &more[at - rows.len()]
            });
        },
    );
    Array2::from_shape_vec((rows.len() + more.len(), width), values).expect("there is a row for each").into()
}
