//! Chooses a solver for the linear SVM, and trains each class against the rest.

use std::sync::Mutex;

use super::{
    ascent::ascend,
    budget::within_budget,
    choice::starts_with_ascent,
    hard_margin::hard_margin,
    lagrangian::soft_margin,
    problem::{Solution, TwoClass},
    tall::{is_tall, solve_tall},
};
use crate::{
    classifier::{
        fit_plan::FitKey, linear_model::LinearModel, pairs::against_rest, search_cache::WarmStart,
        settings::Resolved, training_rows::TrainingRows,
    },
    error::{Error, Result, require},
    linalg::copies::{Merged, first_copies, has_many_copies},
    optimize::{Barrier, Design, Goal, OffsetLimit, Penalty, RowSpan},
    progress::{Monitor, Watcher},
    report::{FitReport, StopReason},
    svm::{hinge::Loss, solver::Solver, subgradient},
    util::{
        memory::require_memory,
        parallel::InParallel,
        sync::{lock, unlock},
    },
};

/// The sweeps that `Solver::DualCoordinate` makes before it may pass to Newton's method. LIBLINEAR stops at this number.
const SWEEPS_ON_REQUEST: usize = 1000;
/// In the span of the rows, a problem is solved to this fraction of the tolerance. That leaves the rest for the rounding
/// errors of the way back.
const SPAN_TOLERANCE_FRACTION: f64 = 0.5;
/// The default limit on Newton steps. Fits that converge need only a fraction of it.
pub(in crate::svm) const MAX_NEWTON_STEPS: usize = 2000;

/// The settings that only the linear SVM has.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Options {
    pub solver: Solver,
    pub loss: Loss,
    pub l1_ratio: f64,
    pub intercept: bool,
    pub error_budget: Option<f64>,
}

impl Options {
    pub(super) fn validate(&self, settings: &Resolved) -> Result<()> {
        let budget = self.error_budget.unwrap_or(0.0);
        require(budget >= 0.0 && budget.is_finite(), "the error budget", budget, "finite and not negative")?;
        let hard = self.is_hard(settings);
        let constrained = hard || self.error_budget.is_some();
        let lasso = self.l1_ratio > 0.0;
        let is_plain = self.loss == Loss::Hinge;
        let exact = "use `Solver::Auto`";
        let (what, hint) = match self.solver {
            _ if constrained && lasso => {
                ("a hard margin or an error budget takes no L1 penalty", "set a finite C instead")
            }
            _ if budget > 0.0 && !is_plain => {
                ("an error budget limits the sum of the slacks, not of their squares", "use `Loss::Hinge`")
            }
            Solver::Subgradient(_) if constrained => ("the subgradient solver needs a finite C", exact),
            Solver::Subgradient(_) if !is_plain => {
                ("the subgradient solver fits the plain hinge only", exact)
            }
            Solver::DualCoordinate if hard || lasso => {
                ("`DualCoordinate` fits neither a hard margin nor an L1 penalty", exact)
            }
            _ => return Ok(()),
        };
        Err(Error::unsupported(what, hint))
    }

    fn check_for_shard(&self, is_one_rank: bool) -> Result<()> {
        let automatic = "use `Solver::Auto`";
        let (what, hint) = match self.solver {
            _ if self.error_budget.is_some() => {
                ("an error budget needs all rows in memory", "set a finite C, or use `fit`")
            }
            Solver::Subgradient(_) => ("the subgradient solver cannot fit a shard", automatic),
            Solver::DualCoordinate if !is_one_rank => {
                ("`DualCoordinate` cannot be spread over ranks", automatic)
            }
            _ => return Ok(()),
        };
        Err(Error::unsupported(what, hint))
    }

    fn is_hard(&self, settings: &Resolved) -> bool {
        self.error_budget.map_or(settings.c.is_infinite(), |budget| budget == 0.0)
    }

    /// The number of sweeps that dual coordinate ascent makes before it may pass to Newton's method, or `None` if it does
    /// not go first.
    fn min_sweeps(&self, design: &Design<'_>, settings: &Resolved) -> Option<usize> {
        let mean_cost = match self.error_budget {
            Some(_) => f64::INFINITY,
            None => settings.c * settings.weights.iter().sum::<f64>() / design.rows() as f64,
        };
        match self.solver {
            Solver::DualCoordinate => Some(SWEEPS_ON_REQUEST),
            Solver::Auto if self.l1_ratio == 0.0 && starts_with_ascent(design, self.loss, mean_cost) => {
                Some(0)
            }
            _ => None,
        }
    }

    pub(super) fn path_key(&self) -> FitKey {
        FitKey::of(("linear SVM", self.l1_ratio, self.intercept, self.loss, self.solver.clone()))
    }
}

pub(super) struct Trained {
    pub model: LinearModel,
    /// The rows that are support vectors of at least one decision boundary. It is empty for a fit on a shard.
    pub support: Vec<usize>,
    pub report: FitReport,
}

/// Trains each class against the rest. `name_class` adds the name of a class to an error that its fit gave.
pub(super) fn train(
    rows: &TrainingRows<'_>,
    mut settings: Resolved,
    options: &Options,
    name_class: &(dyn Fn(Error, usize) -> Error + Sync),
) -> Result<Trained> {
    let penalty = Penalty::new(&settings, options.l1_ratio)?;
    if rows.is_shard() {
        options.check_for_shard(rows.communicator.is_alone())?;
        penalty.check_for_shard(settings.c)?;
    }
    options.validate(&settings)?;
    let positives = against_rest(rows.class_count);
    let model = Mutex::new(LinearModel::zeros(positives.len(), rows.x.ncols())?);
    Design::require_memory_for(&rows.x, positives.len().min(rayon::current_num_threads()))?;
    let x = rows.without_empty_columns();
    let monitor = Monitor::new(&settings.progress, positives.len(), rows.cache.monitor.clone());
    let is_plain =
        options.solver == Solver::Auto && options.error_budget.is_none() && !options.is_hard(&settings);
    let (mut features, mut classes) = (x.features(), None);
    let mut merged = None;
    // Copies of a row make the hinge degenerate, so one weighted row replaces them.
    if is_plain && !rows.is_shard() && has_many_copies(&features) {
        require_memory("the distinct rows", 8 * features.nrows())?;
        let all = rows.map_classes(|class| class);
        let merged = merged.insert(Merged::new(first_copies(&features, &|row| all[row])));
        classes = Some(Vec::from_iter(merged.rows.iter().map(|&row| all[row])));
        settings.weights = merged.sums(&settings.weights);
        features = features.select(&merged.rows);
    }
    let design = Design::of_rows(rows, features, options.intercept, &monitor);
    // Coordinate ascent is sequential, so a fit on several ranks uses only Newton's method.
    let min_sweeps = if design.is_alone() { options.min_sweeps(&design, &settings) } else { None };
    let design = design.without_offsets(offset_limit(min_sweeps));
    require_memory("the fit", design.working_memory(1))?;
    let span = if is_plain && settings.max_iterations.is_none() {
        RowSpan::of(&design, penalty, positives.len())?
    } else {
        None
    };
    // The hinge reads tall data too seldom for a copy to pay.
    let is_reduced = options.loss == Loss::Hinge && is_tall(&design, penalty);
    if min_sweeps.is_none() && !is_reduced && !matches!(options.solver, Solver::Subgradient(_)) {
        design.store_narrow_rows_by_columns();
    }
    let costs = match options.error_budget {
        _ if options.is_hard(&settings) => vec![1.0; design.rows()],
        Some(_) => settings.weights.clone(),
        None => settings.costs(settings.c, rows.is_shard()),
    };

    let cache_key = rows.cache.key(options.path_key());
    let is_support = Mutex::new(vec![false; if rows.is_shard() { 0 } else { design.rows() }]);
    let train_class = |class: usize| {
        let sign = |own: usize| if own == class { 1.0 } else { -1.0 };
        let signs = classes
            .as_ref()
            .map_or_else(|| rows.map_classes(sign), |classes| classes.iter().copied().map(sign).collect());
        let design = design.for_one_problem();
        let problem = TwoClass { design: &design, signs: &signs, costs: &costs, loss: options.loss, penalty };
        let start = rows.cache.take((class, class), &cache_key).map(|start| design.shifted(&start.solution));
        let Solution { theta, alpha, report, .. } = monitor.watch(|watcher| {
            let Some(span) = &span else {
                return solve(problem, start, min_sweeps, &settings, options, watcher);
            };
            let found = solve_in_span(problem, span, &settings, options, watcher)?;
            if found.report.converged() {
                Ok(found)
            } else {
                solve(problem, start, min_sweeps, &settings, options, watcher)
            }
        })?;
        let output = class - positives.start;
        // The next fit of a search may shift the rows in another way.
        let theta = design.unshifted(&theta);
        lock(&model).fill(output..output + 1, &theta, x.columns())?;
        lock(&is_support).iter_mut().zip(alpha).for_each(|(is_support, alpha)| *is_support |= alpha > 0.0);
        rows.cache.keep((class, class), &cache_key, || WarmStart::cold(theta));
        Ok(report)
    };
    let train_class = |class| train_class(class).map_err(|error| name_class(error, class));
    // All ranks must compute their sums in the same order, and a shard has memory for only one class at a time.
    let reports = if rows.is_shard() {
        positives.clone().map(train_class).collect::<Result<_>>()?
    } else {
        positives.clone().in_parallel().try_map(train_class)?
    };
    let is_support = unlock(is_support);
    let support = match merged {
        Some(merged) => (0..rows.x.nrows()).filter(|&row| is_support[merged.positions[row]]).collect(),
        None => (0..is_support.len()).filter(|&row| is_support[row]).collect(),
    };
    let mut model = unlock(model);
    model.absorb(&rows.nonzero_constants(), options.intercept);
    Ok(Trained { model, support, report: FitReport::combine(reports) })
}

/// Chooses how far from 0 a column may lie before it is centred. Coordinate ascent, which goes first if `min_sweeps` is
/// set, is more sensitive to uncentred columns than Newton's method, so they are centred sooner.
fn offset_limit(min_sweeps: Option<usize>) -> OffsetLimit {
    if min_sweeps.is_some() { OffsetLimit::CONDITIONING } else { OffsetLimit::ROUNDING }
}

/// Solves the soft margin in the `span` of the rows, and checks the result against the rows themselves.
fn solve_in_span(
    problem: TwoClass<'_>,
    span: &RowSpan,
    settings: &Resolved,
    options: &Options,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let design = &span.design(problem.design);
    let tolerance = SPAN_TOLERANCE_FRACTION * settings.tolerance;
    let min_sweeps = options.min_sweeps(design, settings);
    let found =
        by_ascent_or_newton(TwoClass { design, ..problem }, None, tolerance, None, min_sweeps, watcher)?;
    let theta = span.lift(problem.design, &found.theta);
    let certificate = problem.certificate();
    let dual =
        found.dual.map_or_else(|| problem.dual_point(&found.alpha), |dual| certificate.dual_point(dual));
    let report = certificate.evaluate(&theta, &dual)?.report(
        settings.tolerance,
        found.report.iterations(),
        StopReason::Stalled,
    );
    Ok(Solution { theta, alpha: found.alpha, report, dual: None })
}

fn solve(
    problem: TwoClass<'_>,
    start: Option<Vec<f64>>,
    min_sweeps: Option<usize>,
    settings: &Resolved,
    options: &Options,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let exact = |problem: TwoClass<'_>, start, tolerance, watcher: &mut Watcher<'_>| {
        solve_exactly(problem, start, tolerance, settings.max_iterations, min_sweeps, watcher)
    };
    if options.is_hard(settings) {
        let goal = Goal::new(settings.tolerance, settings.max_iterations.unwrap_or(MAX_NEWTON_STEPS));
        return hard_margin(problem, goal, watcher);
    }
    match (&options.solver, options.error_budget) {
        (Solver::Subgradient(config), _) => subgradient::linear::fit(problem, config, settings, watcher),
        (_, Some(budget)) => {
            within_budget(problem, budget, settings.tolerance, watcher, |problem, tolerance, watcher| {
                exact(problem, None, tolerance, watcher)
            })
        }
        (_, None) => exact(problem, start, settings.tolerance, watcher),
    }
}

/// Solves the soft margin by coordinate ascent or Newton's method, or by a barrier method where those fail.
fn solve_exactly(
    problem: TwoClass<'_>,
    start: Option<Vec<f64>>,
    tolerance: f64,
    max_iterations: Option<usize>,
    min_sweeps: Option<usize>,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let TwoClass { signs, costs, loss, .. } = problem;
    let smoothing = |mu: f64, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]| {
        for (row, score) in scores.iter().enumerate() {
            let [alpha, curvature] = loss.with_barrier(signs[row] * score, costs[row], mu);
            derivatives[row] = -signs[row] * alpha;
            curvatures[row] = curvature;
        }
    };
    let barrier = Barrier {
        certificate: problem.certificate(),
        outputs: 1,
        smoothing: &smoothing,
        barriers_per_row: loss.barriers(),
    };
    let mut usual = None;
    let (theta, report) = barrier.or_else(tolerance, max_iterations, watcher, |limit, watcher| {
        let found = usual.insert(by_ascent_or_newton(problem, start, tolerance, limit, min_sweeps, watcher)?);
        Ok((found.theta.clone(), found.report.clone()))
    })?;
    Ok(match usual {
        Some(found) if found.theta == theta => Solution { report, ..found },
        // A barrier method leaves no α at exactly 0, so the support vectors are identified by their margins.
        _ => Solution { alpha: problem.support_marks(&theta, tolerance.sqrt()), theta, report, dual: None },
    })
}

/// Runs coordinate ascent first if `min_sweeps` is set, and then Newton's method unless the ascent has converged or
/// used all of `max_iterations`.
fn by_ascent_or_newton(
    problem: TwoClass<'_>,
    mut start: Option<Vec<f64>>,
    tolerance: f64,
    max_iterations: Option<usize>,
    min_sweeps: Option<usize>,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut sweeps = 0;
    if let Some(min_sweeps) = min_sweeps {
        // Half of the user's limit is left for Newton's method, which may be needed to finish.
        let max_sweeps =
            max_iterations.map_or(usize::MAX, |limit| limit.div_ceil(2).max(SWEEPS_ON_REQUEST).min(limit));
        let goal = Goal::new(tolerance, max_sweeps);
        let found = ascend(problem, goal, min_sweeps, watcher)?;
        sweeps = found.report.iterations();
        if found.report.converged() || Some(sweeps) == max_iterations {
            return Ok(found);
        }
        // An ascent that is far from converged can leave a θ whose objective is much worse than that of θ = 0.
        let at_zero = problem.loss.value(0.0) * problem.costs.iter().sum::<f64>();
        start = found.report.objective().is_some_and(|objective| objective < at_zero).then_some(found.theta);
    }
    if start.is_none() && max_iterations.is_none() && is_tall(problem.design, problem.penalty) {
        let goal = Goal::new(tolerance, MAX_NEWTON_STEPS);
        let found = watcher.after(sweeps, |watcher| solve_tall(problem, goal, watcher))?;
        return Ok(Solution { report: found.report.after(sweeps), ..found });
    }
    problem.design.store_narrow_rows_by_columns();
    let theta = start.unwrap_or_else(|| vec![0.0; problem.design.size()]);
    let goal = Goal::new(tolerance, max_iterations.map_or(MAX_NEWTON_STEPS, |limit| limit - sweeps));
    let found = watcher.after(sweeps, |watcher| soft_margin(problem, theta, goal, watcher))?;
    Ok(Solution { report: found.report.after(sweeps), ..found })
}
