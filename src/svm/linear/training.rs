//! Chooses a solver for the linear SVM, and trains each class against the rest.

use rayon::prelude::*;

use super::{budget::within_budget, lagrangian};
use crate::{
    Error, FitReport, Result,
    classifier::{
        decomposition::against_rest,
        progress::{Monitor, Watcher},
        samples::Rows,
        settings::Resolved,
    },
    error::require,
    optimize::{
        Design, Goal, LinearModel, Penalty,
        dual::{Certified, TwoClass},
    },
    svm::{Loss, Solver, subgradient},
};

/// Sweeps after which `Auto` hands a problem that is slow in the dual to Newton's method.
const PATIENCE: usize = 500;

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
        let (hard, lasso, squared) =
            (self.is_hard(settings), self.l1_ratio > 0.0, self.loss == Loss::SquaredHinge);
        let (constrained, exact) = (hard || self.error_budget.is_some(), "use `Solver::Auto`");
        let (what, cure) = match self.solver {
            _ if constrained && lasso => {
                ("a hard margin or an error budget takes no L1 penalty", "set a finite C instead")
            }
            _ if budget > 0.0 && squared => ("an error budget sums plain slacks", "use `Loss::Hinge`"),
            Solver::Subgradient(_) if constrained => ("the subgradient solver needs a finite C", exact),
            Solver::Subgradient(_) if squared => ("the subgradient solver fits the plain hinge only", exact),
            Solver::DualCoordinate if hard || lasso => {
                ("`DualCoordinate` fits neither a hard margin nor an L1 penalty", exact)
            }
            _ => return Ok(()),
        };
        Err(Error::unsupported(what, cure))
    }

    fn is_hard(&self, settings: &Resolved) -> bool {
        self.error_budget.map_or(settings.c.is_infinite(), |budget| budget == 0.0)
    }
}

/// The model, the rows that are support vectors of some class, and the report.
pub(super) fn train(
    rows: &Rows<'_>,
    settings: &Resolved,
    options: &Options,
) -> Result<(LinearModel, Vec<usize>, FitReport)> {
    let penalty = Penalty::new(settings, options.l1_ratio)?;
    options.validate(settings)?;
    let design = Design::new(rows.x.clone(), options.intercept);
    let costs: Vec<f64> = match options.error_budget {
        _ if options.is_hard(settings) => vec![1.0; rows.len()],
        Some(_) => settings.weights.clone(),
        None => settings.weights.iter().map(|weight| settings.c * weight).collect(),
    };
    let positives = against_rest(rows.class_count);
    let monitor = Monitor::new(&settings.progress, positives.len());
    let train_class = |class: usize| {
        let signs = rows.signs(class);
        let problem = TwoClass { design: &design, signs: &signs, costs: &costs, penalty };
        let start =
            rows.memo.take((class, class)).filter(|theta: &Vec<f64>| theta.len() == design.width() + 1);
        let Certified { theta, alpha, report } =
            monitor.watch(|watcher| solve(problem, start, settings, options, watcher))?;
        rows.memo.keep((class, class), || theta.clone());
        Ok((theta, (alpha.iter().map(|&alpha| alpha > 0.0).collect(), report)))
    };
    let (thetas, rest): (Vec<_>, Vec<(Vec<bool>, _)>) =
        positives.into_par_iter().map(train_class).collect::<Result<_>>()?;
    let support = (0..rows.len()).filter(|&row| rest.iter().any(|class| class.0[row])).collect();
    Ok((
        design.stacked(&thetas).finite()?,
        support,
        FitReport::combine(rest.into_iter().map(|class| class.1)),
    ))
}

fn solve(
    problem: TwoClass<'_>,
    start: Option<Vec<f64>>,
    settings: &Resolved,
    options: &Options,
    watcher: &mut Watcher<'_>,
) -> Result<Certified> {
    let goal = |cap, tolerance| Goal {
        tolerance,
        max_iterations: settings.max_iterations.unwrap_or(cap),
        floor: 0.0,
    };
    let exact =
        |problem: TwoClass<'_>, start: Option<Vec<f64>>, tolerance: f64, watcher: &mut Watcher<'_>| {
            let (design, loss) = (problem.design, options.loss);
            let mut theta = start.unwrap_or_else(|| vec![0.0; design.width() + 1]);
            if options.solver == Solver::DualCoordinate {
                return problem.ascend(&loss, goal(100_000, tolerance), watcher);
            }
            if options.solver == Solver::Auto && options.l1_ratio == 0.0 && design.is_wide() {
                let found = problem.ascend(&loss, goal(PATIENCE, tolerance), watcher)?;
                if found.report.converged() || settings.max_iterations.is_some() {
                    return Ok(found);
                }
                theta = found.theta;
            }
            lagrangian::soft_margin(problem, loss, theta, goal(2000, tolerance), watcher)
        };
    match (&options.solver, options.error_budget) {
        _ if options.is_hard(settings) => {
            lagrangian::hard_margin(problem, goal(2000, settings.tolerance), watcher)
        }
        (Solver::Subgradient(config), _) => subgradient::linear::fit(problem, config, settings, watcher),
        (_, Some(budget)) => {
            within_budget(problem, budget, settings.tolerance, watcher, |problem, watcher| {
                exact(problem, None, (1e-5 * settings.tolerance).max(1e-12), watcher)
            })
        }
        (_, None) => exact(problem, start, settings.tolerance, watcher),
    }
}
