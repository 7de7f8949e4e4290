//! Chooses a solver and a starting point, and runs it to a certificate.

use super::{
    Solver,
    inference::Statistics,
    likelihood::{Likelihood, Prior},
    loss::LogLoss,
    peaks::peaks,
    separation::{self, MAX_EXACT_SIZE},
};
use crate::{
    classifier::{
        fit_plan::FitKey,
        linear_model::LinearModel,
        search_cache::WarmStart,
        settings::{Resolved, Strength},
        training_rows::TrainingRows,
    },
    error::{Error, Result, require_positive},
    linalg::{
        features::{AsFeatures, Features},
        used_columns::WithoutEmptyColumns,
    },
    numeric::vector::group_sums,
    optimize::{
        Barrier, Certificate, Descent, Design, FixedStep, Goal, Loss, Method, Newton, NewtonSystem,
        Objective, OffsetLimit, Penalty, Proximal, Run, check_hessian_size,
    },
    progress::{Monitor, Watcher},
    report::{FitReport, StopReason},
    util::memory::require_memory,
};

/// Each method's own cap on iterations. Those that converge need a fraction of it.
const MAX_NEWTON_STEPS: usize = 500;
const MAX_PROXIMAL_STEPS: usize = 1000;
const MAX_DESCENT_STEPS: usize = 100_000;

/// A rough fit takes one row in so many: a prime, so that classes which take turns are all sampled.
const SAMPLE_STRIDE: usize = 13;
/// From a shard it is a copy in memory, and takes fewer rows if it would have more values than this on a rank: 50 MB.
const MAX_SAMPLE_ENTRIES: f64 = 4e6;
/// It says something about all rows if it has this many, and this many for each parameter.
const MIN_SAMPLE_ROWS: usize = 2000;
const SAMPLE_ROWS_PER_PARAMETER: usize = 15;
/// The share of the ridge that the sample gets. It is more than its share of the rows, as it overfits more.
const SAMPLE_RIDGE_FRACTION: f64 = 0.3;
/// Its minimum is no nearer than this to that of all rows.
const SAMPLE_GOAL: Goal = Goal { tolerance: 1e-3, max_iterations: 10, floor: 0.0 };

/// The settings that only logistic regression has.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Options {
    pub solver: Solver,
    pub step_size: Option<f64>,
    pub l1_ratio: f64,
    pub intercept: bool,
    pub warm_start: Option<LinearModel>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub firth: bool,
}

impl Options {
    /// The options that models on one regularisation path share. It is `None` if the user has chosen the start or the steps of the fit.
    pub(super) fn path_key(&self) -> Option<FitKey> {
        let key = FitKey::of(("logistic regression", self.l1_ratio, self.intercept));
        (self.step_size.is_none() && self.warm_start.is_none() && !self.firth).then_some(key)
    }
}

pub(super) struct Trained {
    pub model: LinearModel,
    pub report: FitReport,
    pub statistics: Option<Statistics>,
}

/// Whether a model has few enough parameters for inference.
pub(super) fn is_small_enough(width: usize, classes: usize) -> bool {
    (width + 1).saturating_mul(classes - 1) <= MAX_EXACT_SIZE
}

fn check_firth(rows: &TrainingRows<'_>, options: &Options) -> Result<()> {
    if rows.class_count != 2 {
        Err(Error::NotBinary {
            classes: rows.class_count,
            cure: "use Firth's fit in `OneVsRest`, or set a finite C".into(),
        })
    } else if !is_small_enough(rows.x.ncols(), 2) {
        Err(Error::too_large("columns for Firth's fit", MAX_EXACT_SIZE - 1, "set a finite C instead"))
    } else if options.solver != Solver::Auto || options.step_size.is_some() {
        Err(Error::unsupported("Firth's fit has a solver of its own", "use `Solver::Auto`"))
    } else {
        Ok(())
    }
}

pub(super) fn train(
    rows: &TrainingRows<'_>,
    mut settings: Resolved,
    options: &Options,
    start: Option<&LinearModel>,
) -> Result<Trained> {
    let penalty = Penalty::new(&settings, options.l1_ratio)?;
    if rows.is_shard() {
        penalty.check_for_shard(settings.c)?;
        if !matches!(options.solver, Solver::Auto | Solver::Newton | Solver::NewtonCg) {
            return Err(Error::unsupported(
                format!("{:?} cannot fit a shard", options.solver),
                "use `Solver::Auto`",
            ));
        }
    }
    let (penalty, c) = if settings.c.is_infinite() { (Penalty::NONE, 1.0) } else { (penalty, settings.c) };
    let k = LinearModel::outputs(rows.class_count);
    let has_hessian = options.solver == Solver::Newton && penalty.lasso == 0.0;
    let mut model = blank_model(&rows.x, rows.class_count, start, has_hessian)?;
    // Inference must be able to name an empty column.
    let infers = penalty.is_none() && is_small_enough(rows.x.ncols(), rows.class_count);
    if options.firth {
        check_firth(rows, options)?;
    }
    Design::require_memory_for(&rows.x, k)?;
    let x = if infers { WithoutEmptyColumns::whole(&rows.x) } else { rows.without_empty_columns() };

    let monitor = Monitor::new(&settings.progress, 1, rows.cache.monitor.clone());
    let design = Design::of_rows(rows, x.features(), options.intercept, &monitor)
        .without_offsets(OffsetLimit::ROUNDING);
    require_memory("the fit", design.working_numbers(k))?;
    let costs = settings.costs(c, rows.is_shard());
    let loss = LogLoss { classes: rows.class_count, targets: rows.map_classes(|class| class), costs };
    let problem = Problem { objective: Objective { design: &design, loss: &loss, penalty }, loss: &loss };

    let cache_key = options.path_key().map(|key| rows.cache.key(key));
    let earlier = cache_key
        .as_ref()
        .and_then(|cache_key| rows.cache.take((0, 0), cache_key))
        .map(|start| start.solution);
    let start = earlier.or_else(|| start.map(|start| design.shifted(&start.theta(x.columns()))));
    let (theta, report) = monitor.watch(|watcher| problem.solve(start, &settings, options, watcher))?;
    if let Some(cache_key) = &cache_key {
        rows.cache.keep((0, 0), cache_key, || WarmStart::cold(theta.clone()));
    }
    model.fill(0..k, &design.unshifted(&theta), x.columns())?;
    model.absorb(&rows.nonzero_constants(), options.intercept);
    let statistics = (infers && report.converged()).then(|| problem.statistics(theta)).transpose()?;
    Ok(Trained { model, report, statistics })
}

/// A model of zeros, once the start and the solver are known to suit the data.
fn blank_model(
    x: &Features<'_>,
    classes: usize,
    start: Option<&LinearModel>,
    has_hessian: bool,
) -> Result<LinearModel> {
    if let Some(start) = start {
        start.validate(classes)?;
        x.check_width(start.coefficients.ncols())?;
    }
    let outputs = LinearModel::outputs(classes);
    if has_hessian {
        check_hessian_size((x.ncols() + 1) * outputs)?;
    }
    LinearModel::zeros(outputs, x.ncols())
}

#[derive(Clone, Copy)]
struct Problem<'a> {
    objective: Objective<'a>,
    loss: &'a LogLoss,
}

impl Problem<'_> {
    fn solve(
        &self,
        start: Option<Vec<f64>>,
        settings: &Resolved,
        options: &Options,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let objective = &self.objective;
        let Objective { design, penalty, .. } = self.objective;
        if options.firth {
            let goal = Goal::new(settings.tolerance, settings.max_iterations.unwrap_or(MAX_NEWTON_STEPS));
            let likelihood = Likelihood { objective: self.objective, loss: self.loss, prior: Prior::Firth };
            let (best, report) = peaks(&likelihood, self.null_model(), None, goal, watcher)?.swap_remove(0);
            return Ok((best.theta, report));
        }
        let (mut method, cap) = method(objective, settings, options)?;
        let smoothing = |_, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]| {
            _ = self.loss.evaluate(0, scores, derivatives, curvatures)
        };
        let certificate = Certificate { design, loss: self.loss, penalty };
        let barrier =
            Barrier { certificate, outputs: self.loss.outputs(), smoothing: &smoothing, barriers_per_row: 0 };
        barrier.or_else(settings.tolerance, settings.max_iterations, watcher, |limit, watcher| {
            let floor = if penalty.is_none() { separation::floor(self.loss) } else { 0.0 };
            let goal = Goal { tolerance: settings.tolerance, max_iterations: limit.unwrap_or(cap), floor };
            self.run(method.as_mut(), start, options, goal, watcher)
        })
    }

    fn run(
        &self,
        method: &mut dyn Method,
        start: Option<Vec<f64>>,
        options: &Options,
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let objective = &self.objective;
        let Objective { design, penalty, .. } = self.objective;
        let mut run = self.begin(start, options, watcher)?;
        run.proves = true;
        let ending = run.approach(method, objective, goal, watcher)?;
        // The gap closes at an infimum too, so it cannot tell whether there is a minimum.
        let is_finite = !penalty.is_none()
            || watcher.aside(|watcher| separation::check(objective, self.loss, &run.point.theta, watcher))?;
        let certificate = Certificate { design, loss: self.loss, penalty };
        let mut report = run.prove(ending, method, (objective, &certificate), goal, watcher)?;
        if report.converged() && !is_finite {
            report = report.with_stop_reason(StopReason::Stalled);
        }
        Ok((run.point.theta, report))
    }

    fn begin(&self, start: Option<Vec<f64>>, options: &Options, watcher: &mut Watcher<'_>) -> Result<Run> {
        let objective = &self.objective;
        let Penalty { ridge, lasso } = objective.penalty;
        let samples = options.solver == Solver::Auto && ridge > 0.0 && lasso == 0.0;
        let start = if start.is_none() && samples { self.rough_fit(watcher)? } else { start };
        let Some(mut theta) = start else { return Ok(Run::new(objective, self.null_model())) };
        if !objective.design.has_intercept() {
            theta[..objective.outputs()].fill(0.0);
        }
        objective.centre(&mut theta);
        let run = Run::new(objective, theta);
        // A start from other data can be so far out that the loss has no curvature left to steer by.
        let helps = objective.value(&run.point) <= self.null_loss() || options.step_size.is_some();
        if helps {
            return Ok(run);
        }
        drop(run);
        Ok(Run::new(objective, self.null_model()))
    }

    fn class_totals(&self) -> Vec<f64> {
        let mut totals = group_sums(&self.loss.targets, &self.loss.costs, self.loss.classes);
        self.objective.design.total(&mut totals);
        totals
    }

    /// The best θ without features.
    fn null_model(&self) -> Vec<f64> {
        let design = self.objective.design;
        let k = self.loss.outputs();
        let totals = self.class_totals();
        let mut theta = vec![0.0; design.size() * k];
        for (intercept, total) in theta.iter_mut().zip(&totals[totals.len() - k..]) {
            *intercept = design.constant * (total.ln() - totals[0].ln());
        }
        self.objective.centre(&mut theta[..k]);
        theta
    }

    /// Its loss.
    fn null_loss(&self) -> f64 {
        let totals = self.class_totals();
        let sum: f64 = totals.iter().sum();
        let design = self.objective.design;
        design.agreed(if design.has_intercept() {
            totals.iter().map(|total| total * (sum.ln() - total.ln())).sum()
        } else {
            sum * (totals.len() as f64).ln()
        })
    }

    /// For tall data, a fit of a sample saves the first few passes over all rows.
    fn rough_fit(&self, watcher: &mut Watcher<'_>) -> Result<Option<Vec<f64>>> {
        let Objective { design, penalty, .. } = self.objective;
        let parameters = design.size() * self.loss.outputs();
        let stride = sample_stride(design);
        if design.all_rows() as usize / stride < (SAMPLE_ROWS_PER_PARAMETER * parameters).max(MIN_SAMPLE_ROWS)
        {
            return Ok(None);
        }
        let rows: Vec<usize> = (0..design.rows()).step_by(stride).collect();
        let copy = (!design.is_whole()).then(|| design.copy_rows(&rows));
        let design = &match &copy {
            Some(copy) => design.with_features(copy.as_features()),
            None => design.with_rows(&rows),
        };
        let loss = &self.loss.select(&rows);
        let ridge_share = SAMPLE_RIDGE_FRACTION * (SAMPLE_STRIDE as f64 / stride as f64);
        let penalty = Penalty { ridge: ridge_share * penalty.ridge, lasso: 0.0 };
        let sample = Problem { objective: Objective { design, loss, penalty }, loss };
        if sample.class_totals().contains(&0.0) {
            return Ok(None);
        }
        let mut run = Run::new(&sample.objective, self.null_model());
        let mut newton = Newton::new(NewtonSystem::Auto);
        watcher.aside(|watcher| run.approach(&mut newton, &sample.objective, SAMPLE_GOAL, watcher))?;
        Ok(Some(run.point.theta))
    }

    fn statistics(&self, theta: Vec<f64>) -> Result<Statistics> {
        Statistics::new(self.objective.design, &self.objective.point(theta), self.null_loss(), self.loss)
    }
}

fn sample_stride(design: &Design<'_>) -> usize {
    if design.is_whole() {
        return SAMPLE_STRIDE;
    }
    let entries = design.entries_per_row() * design.all_rows() / design.rank_count() as f64;
    // An odd stride samples both of two classes that take turns.
    SAMPLE_STRIDE.max((entries / MAX_SAMPLE_ENTRIES) as usize | 1)
}

/// The method, and its own cap on iterations.
fn method(
    objective: &Objective<'_>,
    settings: &Resolved,
    options: &Options,
) -> Result<(Box<dyn Method + Send>, usize)> {
    if options.step_size.is_some() && options.solver != Solver::GradientDescent {
        let hint = "set `Solver::GradientDescent` too";
        return Err(Error::unsupported("only gradient descent takes a step size", hint));
    }
    let penalty = objective.penalty;
    let parameters = objective.design.size() * objective.outputs();
    let newton = |system| (Box::new(Newton::new(system)) as _, MAX_NEWTON_STEPS);
    let proximal = || (Box::new(Proximal::default()) as _, MAX_PROXIMAL_STEPS);
    Ok(match &options.solver {
        Solver::ProximalNewton => proximal(),
        Solver::Auto if penalty.lasso > 0.0 => proximal(),
        solver if penalty.lasso > 0.0 => {
            let hint = "use `Solver::Auto` or `ProximalNewton`";
            return Err(Error::unsupported(format!("{solver:?} cannot fit an L1 penalty"), hint));
        }
        Solver::Auto if penalty.is_none() && parameters <= MAX_EXACT_SIZE => newton(NewtonSystem::Direct),
        Solver::Auto => newton(NewtonSystem::Auto),
        Solver::Newton => newton(NewtonSystem::Direct),
        Solver::NewtonCg => newton(NewtonSystem::Conjugate),
        Solver::GradientDescent => {
            let fixed = options.step_size.map(|size| fixed_step(size, settings)).transpose()?;
            (Box::new(Descent::new(fixed)), MAX_DESCENT_STEPS)
        }
    })
}

fn fixed_step(size: f64, settings: &Resolved) -> Result<FixedStep> {
    require_positive("the step size", size)?;
    let c = if settings.c.is_finite() { settings.c } else { 1.0 };
    let factor = match settings.regularization.0 {
        Strength::C(_) => 1.0,
        Strength::SumLambda(_) => 1.0 / c,
        Strength::MeanLambda(_) => 1.0 / (c * settings.weights.iter().sum::<f64>()),
    };
    Ok(FixedStep { size, factor })
}
