//! Chooses a solver and a starting point, and runs it.

use super::{
    Solver,
    inference::Statistics,
    loss::LogLoss,
    separation::{self, MAX_EXACT_SIZE},
};
use crate::{
    Error, FitReport, Result, StopReason,
    classifier::{
        progress::{Monitor, Watcher},
        samples::Rows,
        settings::{Resolved, Strength},
    },
    error::require_positive,
    linalg::vector::group_sums,
    optimize::{
        Design, Goal, LinearModel, Loss, Method, Objective, Penalty,
        descent::Descent,
        gram::check_hessian_size,
        minimize,
        newton::{Linear, Newton, centre},
        proximal::Proximal,
    },
};

/// The settings that only logistic regression has.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Options {
    pub solver: Solver,
    pub step_size: Option<f64>,
    pub l1_ratio: f64,
    pub intercept: bool,
    pub warm_start: Option<LinearModel>,
}

pub(super) struct Trained {
    pub model: LinearModel,
    pub report: FitReport,
    pub statistics: Option<Statistics>,
}

pub(super) fn train(
    rows: &Rows<'_>,
    settings: &Resolved,
    options: &Options,
    start: Option<&LinearModel>,
) -> Result<Trained> {
    let (mut penalty, mut c) = (Penalty::new(settings, options.l1_ratio)?, settings.c);
    let unpenalised = c.is_infinite();
    if unpenalised {
        (penalty, c) = (Penalty::NONE, 1.0);
    }
    if let Some(start) = start {
        start.validate(rows.class_count)?;
        rows.x.check_width(start.coefficients.ncols())?;
    }
    let costs = settings.weights.iter().map(|weight| c * weight).collect();
    let loss = LogLoss { classes: rows.class_count, targets: rows.targets.clone(), costs };
    let design = Design::new(rows.x.clone(), options.intercept);
    let objective = Objective { design: &design, loss: &loss, penalty };
    let (mut method, cap) = method(&objective, settings, options)?;
    let floor = if unpenalised { separation::floor(&loss) } else { 0.0 };
    let goal =
        Goal { tolerance: settings.tolerance, max_iterations: settings.max_iterations.unwrap_or(cap), floor };

    Monitor::new(&settings.progress, 1).watch(|watcher| {
        let ridge_only = options.solver == Solver::Auto && options.l1_ratio == 0.0 && !unpenalised;
        let mut theta = match start {
            Some(start) => design.theta(start),
            None if ridge_only => from_sample(&objective, &loss, watcher)?,
            None => null_model(&design, &loss),
        };
        let (k, size) = (loss.outputs(), theta.len());
        centre(k, &mut theta[..if penalty.lasso > 0.0 { k } else { size }]);
        let mut point = objective.point(theta);
        let mut report = minimize(method.as_mut(), &objective, &mut point, goal, watcher)?;
        let mut statistics = None;
        if unpenalised {
            if !watcher.aside(|watcher| separation::check(&objective, &loss, point.clone(), watcher))?
                && report.converged()
            {
                report = report.with_stop_reason(StopReason::Stalled);
            }
            if k == 1 && size <= MAX_EXACT_SIZE && report.converged() {
                statistics = Some(Statistics::new(
                    &objective,
                    &point,
                    objective.point(null_model(&design, &loss)).loss,
                    loss.costs.iter().sum(),
                )?);
            }
        }
        centre(k, &mut point.theta[..if unpenalised { size } else { k }]);
        Ok(Trained { model: design.model(&point.theta).finite()?, report, statistics })
    })
}

/// The method, and its own cap on iterations.
fn method(
    objective: &Objective<'_>,
    settings: &Resolved,
    options: &Options,
) -> Result<(Box<dyn Method + Send>, usize)> {
    let (Penalty { ridge, lasso }, size) =
        (objective.penalty, (objective.design.width() + 1) * objective.outputs());
    if options.step_size.is_some() && options.solver != Solver::GradientDescent {
        return Err(Error::unsupported(
            "only gradient descent takes a step size",
            "set `Solver::GradientDescent` too",
        ));
    }
    let newton = |linear| Box::new(Newton::new(linear));
    Ok(match &options.solver {
        Solver::ProximalNewton => (Box::new(Proximal::default()), 500),
        Solver::Auto if lasso > 0.0 => (Box::new(Proximal::default()), 500),
        solver if lasso > 0.0 => {
            return Err(Error::unsupported(
                format!("{solver:?} cannot fit an L1 penalty"),
                "use `Solver::Auto` or `ProximalNewton`",
            ));
        }
        Solver::Auto if ridge == 0.0 && size <= MAX_EXACT_SIZE => (newton(Linear::Direct), 200),
        Solver::Auto => (newton(Linear::Auto), 200),
        Solver::Newton => check_hessian_size(size).map(|()| (newton(Linear::Direct) as _, 200))?,
        Solver::NewtonCg => (newton(Linear::Conjugate), 200),
        Solver::GradientDescent => {
            options.step_size.map_or(Ok(()), |step| require_positive("the step size", step))?;
            let c = if ridge > 0.0 { settings.c } else { 1.0 };
            let factor = match settings.regularization.0 {
                Strength::C(_) => 1.0,
                Strength::SumLambda(_) => 1.0 / c,
                Strength::MeanLambda(_) => 1.0 / (c * settings.weights.iter().sum::<f64>()),
            };
            (Box::new(Descent::new(options.step_size.map(|step| (step, factor)))), 100_000)
        }
    })
}

/// The best θ without features.
fn null_model(design: &Design<'_>, loss: &LogLoss) -> Vec<f64> {
    let (k, totals) = (loss.outputs(), group_sums(&loss.targets, &loss.costs, loss.classes));
    let mut theta = vec![0.0; (design.width() + 1) * k];
    for (intercept, total) in theta.iter_mut().zip(&totals[loss.classes - k..]) {
        *intercept = design.constant * (total.ln() - totals[0].ln());
    }
    centre(k, &mut theta[..k]);
    theta
}

/// For tall data, a rough fit of a sample saves the first few passes over all rows.
fn from_sample(objective: &Objective<'_>, loss: &LogLoss, watcher: &mut Watcher<'_>) -> Result<Vec<f64>> {
    /// A prime, so that classes which take turns are all sampled.
    const STRIDE: usize = 13;
    let (design, mut theta) = (objective.design, null_model(objective.design, loss));
    if design.rows() / STRIDE >= (15 * theta.len()).max(2000) {
        let rows: Vec<usize> = (0..design.rows()).step_by(STRIDE).collect();
        let (design, loss) = (design.with_rows(&rows), loss.select(&rows));
        if group_sums(&loss.targets, &loss.costs, loss.classes).iter().all(|&total| total > 0.0) {
            let sample = Objective {
                design: &design,
                loss: &loss,
                penalty: Penalty { ridge: objective.penalty.ridge * 0.3, lasso: 0.0 },
            };
            let (mut point, goal) =
                (sample.point(theta), Goal { tolerance: 1e-3, max_iterations: 10, floor: 0.0 });
            watcher.aside(|watcher| {
                minimize(&mut Newton::new(Linear::Auto), &sample, &mut point, goal, watcher)
            })?;
            theta = point.theta;
        }
    }
    Ok(theta)
}
