//! Trains logistic regression: chooses a solver and a starting point, and iterates until the duality gap certifies
//! convergence.

use super::{
    Solver, ascent,
    inference::Statistics,
    likelihood::{Likelihood, Prior},
    local_maxima::local_maxima,
    loss::LogLoss,
    path::Path,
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
        constant::ConstantColumns,
        features::{AsFeatures, Features},
        used_columns::WithoutEmptyColumns,
    },
    numeric::vector::group_sums,
    optimize::{
        Barrier, Certificate, Descent, Design, FixedStep, Goal, Loss, Method, Newton, NewtonSystem,
        Objective, OffsetLimit, Penalty, Proximal, RowSpan, Run, Sample, check_hessian_size,
    },
    progress::{Monitor, Watcher},
    report::{FitReport, StopReason},
    util::memory::require_memory,
};

/// The default iteration limit of Newton's method and of Firth's fit. A fit that converges needs far fewer.
const MAX_NEWTON_STEPS: usize = 500;
/// The default iteration limit of proximal Newton. A fit that converges needs far fewer.
const MAX_PROXIMAL_STEPS: usize = 1000;
/// The default iteration limit of gradient descent, which needs many more iterations than the Newton methods.
const MAX_DESCENT_STEPS: usize = 100_000;

/// With up to this many classes, narrow rows are faster to read by columns.
const MAX_CLASSES_BY_COLUMNS: usize = 16;

/// The initial fit on a subsample uses at most one row in this many. It is prime, so that every class is sampled even if the
/// labels repeat in a cycle.
const SAMPLE_STRIDE: usize = 13;
/// The maximum number of values per rank in the subsample of a shard, which is copied into memory (about 50 MB). The
/// stride is increased to stay near this.
const MAX_SAMPLE_ENTRIES: f64 = 4e6;
/// The minimum number of rows in the subsample. A fit on fewer says too little about the full data, and is skipped.
const MIN_SAMPLE_ROWS: usize = 2000;
/// The minimum number of subsample rows per parameter. With fewer, the subsample would overfit, and is not used.
const SAMPLE_ROWS_PER_PARAMETER: usize = 15;
/// The number of subsample rows per parameter beyond which more would save no step on all rows.
const MAX_SAMPLE_ROWS_PER_PARAMETER: usize = 400;
/// The stopping rule of the subsample fit. It is loose, because the subsample's optimum is no closer than this to the
/// optimum on all rows.
const SAMPLE_GOAL: Goal = Goal { tolerance: 1e-4, max_iterations: 10, floor: 0.0 };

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
    /// The offset of each row. It is set only in the copy of the options for one fit.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub offsets: Vec<f64>,
}

impl Options {
    /// A key for the options that all models on one regularisation path have in common. It is `None` for Firth's fit,
    /// and if the user has set a warm start or a step size.
    pub(super) fn path_key(&self) -> Option<FitKey> {
        let key = FitKey::of(("logistic regression", self.l1_ratio, self.intercept));
        (self.step_size.is_none() && self.warm_start.is_none() && !self.firth).then_some(key)
    }
}

/// The result of [`train`]. `statistics` is present only for a converged fit that supports inference.
pub(super) struct Trained {
    pub model: LinearModel,
    pub report: FitReport,
    pub statistics: Option<Statistics>,
}

/// Whether a model with `width` columns and this number of `classes` has few enough parameters for inference.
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

/// Fits logistic regression to `rows`. It starts from a solution in the search cache if there is one, and otherwise
/// from `start` if that is given.
pub(super) fn train(
    rows: &TrainingRows<'_>,
    settings: Resolved,
    options: &Options,
    start: Option<&LinearModel>,
) -> Result<Trained> {
    with_trainer(rows, options, settings.c.is_infinite(), |trainer| trainer.fit(settings, start))
}

/// Prepares `rows` for fits with these `options`, and calls `work` to make them. `is_unpenalised` says whether C is
/// infinite in all of them, or else in none.
pub(super) fn with_trainer<T>(
    rows: &TrainingRows<'_>,
    options: &Options,
    is_unpenalised: bool,
    work: impl FnOnce(&mut Trainer<'_>) -> Result<T>,
) -> Result<T> {
    if rows.is_shard() && !matches!(options.solver, Solver::Auto | Solver::Newton | Solver::NewtonCg) {
        return Err(Error::unsupported(
            format!("{:?} cannot fit a shard", options.solver),
            "use `Solver::Auto`",
        ));
    }
    if options.firth {
        check_firth(rows, options)?;
    }
    Design::require_memory_for(&rows.x, LinearModel::outputs(rows.class_count))?;
    // Empty columns are kept for inference, which must be able to report one as collinear.
    let supports_inference = is_unpenalised && is_small_enough(rows.x.ncols(), rows.class_count);
    let x =
        if supports_inference { WithoutEmptyColumns::whole(&rows.x) } else { rows.without_empty_columns() };
    let monitor = Monitor::new(&Default::default(), 1, rows.cache.monitor.clone());
    let design = Design::of_rows(rows, x.features(), options.intercept, &monitor)
        .without_offsets(OffsetLimit::ROUNDING);
    monitor.poll()?;
    // With many classes, the work for each class outweighs that of reading a row.
    if rows.class_count <= MAX_CLASSES_BY_COLUMNS {
        design.store_narrow_rows_by_columns();
    }
    // The copies are optional, and the first estimate does not include them.
    Design::require_memory_for(&x.features(), LinearModel::outputs(rows.class_count))?;
    work(&mut Trainer {
        rows,
        options,
        x: &x,
        design,
        supports_inference,
        span: None,
        span_failed: false,
        constants: None,
        path: Path::default(),
    })
}

/// The set-up that the fits of a regularisation path share, and what each passes on to the next.
pub(super) struct Trainer<'a> {
    rows: &'a TrainingRows<'a>,
    options: &'a Options,
    x: &'a WithoutEmptyColumns<'a>,
    design: Design<'a>,
    supports_inference: bool,
    span: Option<RowSpan>,
    /// Whether rounding spoilt a solution from the span, as it does beside a column of huge values.
    span_failed: bool,
    constants: Option<ConstantColumns>,
    path: Path,
}

impl Trainer<'_> {
    /// Makes the next fit. The first starts from a solution in the search cache if there is one, and otherwise from
    /// `start` if that is given.
    pub(super) fn fit(&mut self, mut settings: Resolved, start: Option<&LinearModel>) -> Result<Trained> {
        let Self { rows, options, x, .. } = *self;
        let penalty = Penalty::new(&settings, options.l1_ratio)?;
        if rows.is_shard() {
            penalty.check_for_shard(settings.c)?;
        }
        let (penalty, c) =
            if settings.c.is_infinite() { (Penalty::NONE, 1.0) } else { (penalty, settings.c) };
        let k = LinearModel::outputs(rows.class_count);
        let has_hessian = options.solver == Solver::Newton && penalty.lasso == 0.0;
        let mut model = zero_model(&rows.x, rows.class_count, start, has_hessian)?;

        let monitor = Monitor::new(&settings.progress, 1, rows.cache.monitor.clone());
        let design = &self.design.watched_by(&monitor);
        require_memory("the fit", design.working_memory(k))?;
        let may_use_span =
            !self.span_failed && options.solver == Solver::Auto && settings.max_iterations.is_none();
        if self.span.is_none() && may_use_span {
            self.span = RowSpan::of(design, penalty, k)?;
        }
        let costs = settings.costs(c, rows.is_shard());
        let loss = LogLoss {
            classes: rows.class_count,
            targets: rows.map_classes(|class| class),
            costs,
            offsets: options.offsets.clone(),
        };
        let problem = Problem { objective: Objective { design, loss: &loss, penalty }, loss: &loss };

        let cache_key = options.path_key().map(|key| rows.cache.key(key));
        let earlier = cache_key.as_ref().and_then(|cache_key| rows.cache.take((0, 0), cache_key));
        let start = (self.path.last().or(earlier.map(|start| start.solution)))
            .or_else(|| start.map(|start| design.shifted(&start.theta(x.columns()))));
        let (theta, report) = monitor.watch(|watcher| {
            let proposal = match &self.span {
                Some(span) => Some(problem.solve_in_span(span, settings.tolerance, watcher)?),
                None if options.solver == Solver::Auto
                    && start.is_none()
                    && settings.max_iterations.is_none()
                    && ascent::suits(&problem.objective, &loss) =>
                {
                    Some(ascent::ascend(&problem.certificate(), &loss, settings.tolerance, watcher)?)
                }
                None if options.solver == Solver::Auto && !penalty.is_none() => {
                    self.path.follow(&problem.objective, &problem.certificate(), &settings, watcher)?
                }
                None => None,
            };
            let Some((theta, report)) = proposal else {
                return problem.solve(start, &settings, options, watcher);
            };
            let steps = report.iterations();
            if report.converged() || Some(steps) == settings.max_iterations {
                return Ok((theta, report));
            }
            self.span_failed |= self.span.take().is_some();
            settings.max_iterations = settings.max_iterations.map(|limit| limit - steps);
            let (theta, report) =
                watcher.after(steps, |watcher| problem.solve(Some(theta), &settings, options, watcher))?;
            Ok((theta, report.after(steps)))
        })?;
        if let Some(cache_key) = &cache_key {
            rows.cache.keep((0, 0), cache_key, || WarmStart::cold(theta.clone()));
        }
        model.fill(0..k, &design.unshifted(&theta), x.columns())?;
        model.absorb(self.constants.get_or_insert_with(|| rows.nonzero_constants()), options.intercept);
        let has_statistics = self.supports_inference && report.converged();
        let statistics = has_statistics.then(|| problem.statistics(theta.clone())).transpose()?;
        self.path.record(c, theta);
        Ok(Trained { model, report, statistics })
    }
}

/// Checks that `start` matches the data and, if the solver `has_hessian`, that the Hessian is not too large. Returns a
/// model with all coefficients 0.
fn zero_model(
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
    fn certificate(&self) -> Certificate<'_> {
        Certificate { design: self.objective.design, loss: self.loss, penalty: self.objective.penalty }
    }

    /// Solves the problem in the `span` of its rows, and checks the result against the rows themselves.
    fn solve_in_span(
        &self,
        span: &RowSpan,
        tolerance: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let design = &span.design(self.objective.design);
        let reduced = Problem { objective: Objective { design, ..self.objective }, loss: self.loss };
        let goal = Goal::new(tolerance, MAX_NEWTON_STEPS);
        let mut run = Run::new(&reduced.objective, reduced.null_model());
        run.supplies_dual = true;
        run.approach(&mut Newton::new(NewtonSystem::Auto), &reduced.objective, goal, watcher)?;
        run.point.theta = span.lift(self.objective.design, &run.point.theta);
        let (report, _) = run.check((&self.objective, &self.certificate()), goal)?;
        Ok((run.point.theta, report))
    }

    fn solve(
        &self,
        start: Option<Vec<f64>>,
        settings: &Resolved,
        options: &Options,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, FitReport)> {
        let objective = &self.objective;
        let penalty = objective.penalty;
        if options.firth {
            let goal = Goal::new(settings.tolerance, settings.max_iterations.unwrap_or(MAX_NEWTON_STEPS));
            let likelihood = Likelihood { objective: self.objective, loss: self.loss, prior: Prior::Firth };
            let (best, report) =
                local_maxima(&likelihood, self.null_model(), None, goal, watcher)?.swap_remove(0);
            return Ok((best.theta, report));
        }
        let (mut method, default_limit) = method(objective, settings, options)?;
        let smoothing = |_, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]| {
            _ = self.loss.evaluate(0, scores, derivatives, curvatures)
        };
        let certificate = self.certificate();
        let barrier =
            Barrier { certificate, outputs: self.loss.outputs(), smoothing: &smoothing, barriers_per_row: 0 };
        barrier.or_else(settings.tolerance, settings.max_iterations, watcher, |limit, watcher| {
            let floor = if penalty.is_none() { separation::floor(self.loss) } else { 0.0 };
            let goal =
                Goal { tolerance: settings.tolerance, max_iterations: limit.unwrap_or(default_limit), floor };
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
        let penalty = objective.penalty;
        let mut run = self.begin(start, options, watcher)?;
        run.supplies_dual = true;
        let ending = run.approach(method, objective, goal, watcher)?;

        // The duality gap also closes at an infimum, so it cannot show that a finite minimum exists.
        let is_finite = !penalty.is_none()
            || watcher.aside(|watcher| separation::check(objective, self.loss, &run.point.theta, watcher))?;
        let mut report = run.prove(ending, method, (objective, &self.certificate()), goal, watcher)?;
        if report.converged() && !is_finite {
            report = report.with_stop_reason(StopReason::Stalled);
        }
        Ok((run.point.theta, report))
    }

    /// Chooses the starting point: `start`, a fit on a subsample, or the null model.
    fn begin(&self, start: Option<Vec<f64>>, options: &Options, watcher: &mut Watcher<'_>) -> Result<Run> {
        let objective = &self.objective;
        let Penalty { ridge, lasso } = objective.penalty;
        let uses_subsample = options.solver == Solver::Auto && ridge > 0.0 && lasso == 0.0;
        let start = if start.is_none() && uses_subsample { self.fit_subsample(watcher)? } else { start };
        let Some(mut theta) = start else { return Ok(Run::new(objective, self.null_model())) };
        if !objective.design.has_intercept() {
            theta[..objective.outputs()].fill(0.0);
        }
        objective.centre(&mut theta);
        let run = Run::new(objective, theta);
        // A start from other data can give such large scores that the loss has almost no curvature to guide the solver.
        let is_useful = objective.value(&run.point) <= self.null_loss() || options.step_size.is_some();
        if is_useful {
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

    /// The θ of the null model: the best intercepts, with all coefficients 0.
    fn null_model(&self) -> Vec<f64> {
        let design = self.objective.design;
        let k = self.loss.outputs();
        let totals = self.class_totals();
        let mut theta = vec![0.0; design.size() * k];
        for (intercept, total) in theta.iter_mut().zip(&totals[totals.len() - k..]) {
            *intercept = design.constant * (total.ln() - totals[0].ln());
        }
        if !self.loss.offsets.is_empty() && design.has_intercept() {
            theta[0] = self.loss.intercept_beside_offsets(theta[0]);
        }
        self.objective.centre(&mut theta[..k]);
        theta
    }

    /// The loss of the null model, which uses no features.
    fn null_loss(&self) -> f64 {
        if !self.loss.offsets.is_empty() {
            return self.objective.point(self.null_model()).loss;
        }
        let totals = self.class_totals();
        let sum: f64 = totals.iter().sum();
        let design = self.objective.design;
        design.agreed(if design.has_intercept() {
            totals.iter().map(|total| total * (sum.ln() - total.ln())).sum()
        } else {
            sum * (totals.len() as f64).ln()
        })
    }

    /// Fits a subsample of the rows to get a starting point, which saves the first few passes over tall data. Returns
    /// `None` if the subsample would be too small or would miss a class.
    fn fit_subsample(&self, watcher: &mut Watcher<'_>) -> Result<Option<Vec<f64>>> {
        let Objective { design, penalty, .. } = self.objective;
        let parameters = design.size() * self.loss.outputs();
        let stride = sample_stride(design);
        if design.all_rows() as usize / stride < (SAMPLE_ROWS_PER_PARAMETER * parameters).max(MIN_SAMPLE_ROWS)
        {
            return Ok(None);
        }
        let sample = if design.is_alone() {
            let rows =
                (MAX_SAMPLE_ROWS_PER_PARAMETER * parameters).max(MIN_SAMPLE_ROWS).min(design.rows() / stride);
            Sample::by_leverage(&design.leverages(), rows as f64 / design.all_rows())
        } else {
            let rows: Vec<usize> = (0..design.rows()).step_by(stride).collect();
            Sample { weights: vec![stride as f64; rows.len()], rows }
        };
        let rows = &sample.rows;
        let copy = (!design.is_in_memory()).then(|| design.copy_rows(rows));
        let design = &match &copy {
            Some(copy) => design.with_features(copy.as_features()),
            None => design.with_rows(rows),
        };
        design.store_narrow_rows_by_columns();
        let loss = &LogLoss { costs: sample.weighted(&self.loss.costs), ..self.loss.select(rows) };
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
    if design.is_in_memory() {
        return SAMPLE_STRIDE;
    }
    let entries = design.entries_per_row() * design.all_rows() / design.rank_count() as f64;
    // An odd stride samples both classes if their rows alternate.
    SAMPLE_STRIDE.max((entries / MAX_SAMPLE_ENTRIES) as usize | 1)
}

/// Chooses the optimisation method, and returns it with its default iteration limit.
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
