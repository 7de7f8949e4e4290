//! Hunts for false claims of convergence, over all models and solvers.
//!
//! `SWEEP=0..20000 cargo test --release --test suite sweep -- --nocapture` runs other seeds, and prints counts.

mod judge;
mod problems;

use std::collections::BTreeMap;

use maxmargin::{
    Error, FitReport, Result, logistic,
    ndarray::{Axis, array},
    prelude::*,
    svm,
};

use self::{
    judge::{Line, Loss, Objective, kkt_violation},
    problems::Problem,
};
use crate::{
    common::sparse,
    seeds::{Dice, for_each_seed},
};

const QUICK_SEEDS: std::ops::Range<u64> = 0..400;
/// Up to this C, all but a hundredth of the fits of an exact solver must converge.
const USUAL_C: f64 = 1e4;
/// A rival need not converge: any point that is lower than a claim allows refutes it.
const RIVAL_STEPS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Converged,
    NotConverged,
    /// The problem has no solution, and the error says so.
    Refused,
    False,
}

struct Outcome {
    model: &'static str,
    is_exact: bool,
    /// Whether the solver is exact and C is usual.
    must_converge: bool,
    verdict: Verdict,
    details: String,
}

fn fit(model: &mut impl Classifier<usize>, problem: &Problem) -> Result<FitReport> {
    let Problem { x, y, weights, .. } = problem;
    if problem.is_sparse {
        model.fit_weighted(sparse(x), y, weights)
    } else {
        model.fit_weighted(x, y, weights)
    }
}

fn refusal(error: &Error) -> Verdict {
    match error {
        Error::Separation { .. } | Error::NotSeparable { .. } => Verdict::Refused,
        Error::InvalidParameter { name: "nu", .. } => Verdict::Refused,
        _ => Verdict::NotConverged,
    }
}

fn linear_problem(dice: &mut Dice) -> Problem {
    let (rows, width) = dice.pick(&[(12, 1), (30, 3), (100, 8), (400, 5), (200, 30), (40, 150), (1500, 3)]);
    let rows = rows + dice.below(rows / 2);
    Problem::new(dice, rows, width)
}

/// Every claim of a report is checked, also the bound of one that has not converged.
fn judge_linear(
    objective: &Objective<'_>,
    report: &FitReport,
    tolerance: f64,
    line: Line,
    rivals: &[Line],
) -> (Verdict, String) {
    let own = objective.value(&line);
    let least =
        rivals.iter().map(|rival| objective.value(rival)).fold(objective.least_nearby(&line), f64::min);
    let gap = report.optimality().unwrap_or(1.0);
    let misreports = (report.objective().unwrap() / own - 1.0).abs() > tolerance.max(gap);
    let verdict = if misreports
        || 1.0 - least / own > gap + 0.01 * tolerance
        || (report.converged() && gap > tolerance)
    {
        Verdict::False
    } else if report.converged() {
        Verdict::Converged
    } else {
        Verdict::NotConverged
    };
    (verdict, format!("{report}; it is {own:e}, and the least found is {least:e}"))
}

macro_rules! line {
    ($model:expr) => {
        ($model.coefficients().unwrap().to_owned(), $model.intercepts().unwrap().to_owned())
    };
}

fn logistic_regression(dice: &mut Dice) -> Outcome {
    use logistic::Solver::*;
    let problem = linear_problem(dice);
    let c = if dice.bernoulli(0.15) { f64::INFINITY } else { dice.power(-3.0, 6.0) };
    let l1_ratio = dice.pick(&[0.0, 0.0, 0.5, 1.0]);
    let intercept = dice.bernoulli(0.8);
    let solver = if l1_ratio > 0.0 {
        Auto
    } else {
        dice.pick(&[Auto, GradientDescent, Newton, NewtonCg, ProximalNewton])
    };
    let plain = LogisticRegression::new().with_c(c).with_l1_ratio(l1_ratio).with_intercept(intercept);
    let mut on_clean = plain.clone().with_c(c.min(USUAL_C));
    on_clean.fit(&problem.clean, &problem.y).unwrap();
    let mut rivals = vec![line!(on_clean)];
    let mut model = plain.clone().with_solver(solver.clone());
    let is_warm = dice.bernoulli(0.25);
    if is_warm {
        model = model.with_warm_start(rivals[0].0.clone(), rivals[0].1.clone());
    }
    let mut tight = plain.with_c(c.min(1e12)).with_tolerance(1e-11).with_max_iterations(RIVAL_STEPS);
    rivals.extend(fit(&mut tight, &problem).ok().map(|_| line!(tight)));

    let objective = Objective { problem: &problem, loss: Loss::Log, c, l1_ratio, intercept };
    let (verdict, found) = match fit(&mut model, &problem) {
        Ok(report) => judge_linear(&objective, &report, model.tolerance(), line!(model), &rivals),
        Err(error) => (refusal(&error), error.to_string()),
    };
    let settings = format!("{solver:?}, C = {c:.1e}, L1 {l1_ratio}, intercept {intercept}, warm {is_warm}");
    let name = if c.is_finite() { "logistic regression" } else { "logistic regression without a penalty" };
    Outcome {
        model: name,
        is_exact: true,
        must_converge: c <= USUAL_C,
        verdict,
        details: details(&problem, &settings, &found),
    }
}

fn linear_svm(dice: &mut Dice) -> Outcome {
    use svm::Solver::*;
    let problem = linear_problem(dice);
    let c = dice.power(-3.0, 6.0);
    let approximate = Subgradient(svm::Subgradient::stochastic());
    let solver =
        dice.pick(&[Auto, Auto, Auto, Auto, Newton, DualCoordinate, DualCoordinate, approximate.clone()]);
    let is_exact = solver != approximate;
    let is_squared = is_exact && dice.bernoulli(0.4);
    let l1_ratio = if solver == DualCoordinate { 0.0 } else { dice.pick(&[0.0, 0.0, 0.5, 1.0]) };
    let intercept = dice.bernoulli(0.8);
    let plain = LinearSvc::new().with_c(c).with_l1_ratio(l1_ratio).with_intercept(intercept);
    let plain = plain.with_loss(if is_squared { svm::Loss::SquaredHinge } else { svm::Loss::Hinge });
    let mut model = plain.clone().with_solver(solver.clone());
    if !is_exact {
        model = model.with_max_iterations(300);
    }
    let mut tight = plain.with_solver(Newton).with_tolerance(1e-8).with_max_iterations(RIVAL_STEPS);
    let rivals = Vec::from_iter(fit(&mut tight, &problem).ok().map(|_| line!(tight)));

    let loss = if is_squared { Loss::SquaredHinge } else { Loss::Hinge };
    let objective = Objective { problem: &problem, loss, c, l1_ratio, intercept };
    let (verdict, found) = match fit(&mut model, &problem) {
        Ok(report) => judge_linear(&objective, &report, model.tolerance(), line!(model), &rivals),
        Err(error) => (refusal(&error), error.to_string()),
    };
    let settings = format!("{solver:?}, {loss:?}, C = {c:.1e}, L1 {l1_ratio}, intercept {intercept}");
    let name = if is_exact { "linear SVM" } else { "linear SVM by subgradients" };
    Outcome {
        model: name,
        is_exact,
        must_converge: is_exact && c <= USUAL_C,
        verdict,
        details: details(&problem, &settings, &found),
    }
}

fn kernel_svm(dice: &mut Dice) -> Outcome {
    let (rows, width) = dice.pick(&[(30, 2), (150, 5), (320, 2), (400, 10), (600, 20), (320, 60)]);
    let rows = rows + dice.below(rows / 2);
    let problem = Problem::new(dice, rows, width);
    let gamma = dice.power(-1.5, 1.0) / width as f64;
    let polynomial = Kernel::polynomial(2 + dice.below(2) as u32).with_automatic_gamma();
    let narrow = Kernel::rbf().with_gamma(gamma);
    let kernel =
        dice.pick(&[Kernel::rbf(), narrow.clone(), narrow, Kernel::linear(), polynomial, Kernel::sigmoid()]);
    let c = dice.bernoulli(0.85).then(|| dice.power(-2.0, 5.0));
    let nu = dice.power(-1.3, -0.2);
    let model = Svc::new().with_kernel(kernel.clone());
    let mut model = c.map_or(model.clone().with_nu(nu), |c| model.with_c(c));
    let (verdict, found) = match fit(&mut model, &problem) {
        Ok(report) => {
            let violation = kkt_violation(&model, &problem, c);
            let claim = report.optimality().unwrap().min(model.tolerance()) * 1.001 + 1e-12;
            // A linear kernel may be finished on the primal, under the certificate of the duality gap.
            let is_primal_optimum =
                || c.is_some_and(|c| kernel.gamma().is_none() && primal_excess(&model, &problem, c) <= claim);
            let verdict = match report.converged() {
                true if violation > claim && !is_primal_optimum() => Verdict::False,
                true => Verdict::Converged,
                false => Verdict::NotConverged,
            };
            (verdict, format!("{report}; the violation is {violation:e}"))
        }
        Err(error) => (refusal(&error), error.to_string()),
    };
    let settings = c.map_or(format!("{kernel}, ν = {nu:.2}"), |c| format!("{kernel}, C = {c:.1e}"));
    let name = if c.is_some() { "kernel SVM" } else { "ν-SVC" };
    let must_converge = c.is_some_and(|c| c <= USUAL_C);
    Outcome {
        model: name,
        is_exact: true,
        must_converge,
        verdict,
        details: details(&problem, &settings, &found),
    }
}

/// The largest fraction by which a rival is below the objective of a machine with a linear kernel.
fn primal_excess(model: &Svc<usize>, problem: &Problem, c: f64) -> f64 {
    let coefficients = model.coefficients().unwrap();
    let machines = model.machines().unwrap().iter().zip(coefficients.outer_iter());
    let excesses = machines.map(|(machine, w)| {
        let pair = problem.of_pair(machine.classes());
        let objective = Objective { problem: &pair, loss: Loss::Hinge, c, l1_ratio: 0.0, intercept: true };
        let line = (w.to_owned().insert_axis(Axis(0)), array![machine.intercept()]);
        let mut rival = LinearSvc::new().with_c(c).with_tolerance(1e-8).with_max_iterations(RIVAL_STEPS);
        fit(&mut rival, &pair).unwrap();
        1.0 - objective.value(&line!(rival)).min(objective.least_nearby(&line)) / objective.value(&line)
    });
    excesses.fold(0.0, f64::max)
}

/// The KKT violation of a model that was fitted on rows of weight 1.
pub fn violation(model: &Svc<usize>, x: maxmargin::ndarray::Array2<f64>, y: Vec<usize>, c: f64) -> f64 {
    let weights = vec![1.0; y.len()];
    let problem = Problem { clean: x.clone(), x, y, weights, is_sparse: false, faults: Vec::new() };
    kkt_violation(model, &problem, Some(c))
}

fn details(problem: &Problem, settings: &str, found: &str) -> String {
    let classes = problem.y.iter().max().unwrap() + 1;
    format!("{:?} in {classes} classes, {:?}, {settings}: {found}", problem.x.dim(), problem.faults)
}

/// Its far cells magnify what rounding leaves of Σβ.
#[test]
fn a_linear_kernel_answers_for_the_drift_of_its_sum() {
    let outcome = kernel_svm(&mut Dice::new(3224));
    assert!(outcome.details.contains("linear") && outcome.verdict != Verdict::False, "{}", outcome.details);
}

#[test]
fn no_claim_is_false_and_nearly_all_fits_converge() {
    let run = |seed: u64| {
        let outcome = [logistic_regression, linear_svm, kernel_svm][seed as usize % 3](&mut Dice::new(seed));
        if outcome.verdict == Verdict::False || (outcome.verdict == Verdict::NotConverged && outcome.is_exact)
        {
            println!("seed {seed}, {}, {:?}: {}", outcome.model, outcome.verdict, outcome.details);
        }
        outcome
    };
    let outcomes = for_each_seed(QUICK_SEEDS, run);
    let mut counts = BTreeMap::new();
    for outcome in &outcomes {
        *counts
            .entry((outcome.must_converge, outcome.model))
            .or_insert(BTreeMap::new())
            .entry(outcome.verdict)
            .or_insert(0) += 1;
    }
    for ((must_converge, model), counts) in counts {
        println!("{model}{}: {counts:?}", if must_converge { ", C ≤ 1e4" } else { "" });
    }
    assert_eq!(outcomes.iter().filter(|outcome| outcome.verdict == Verdict::False).count(), 0);
    let usual: Vec<_> = outcomes.iter().filter(|outcome| outcome.must_converge).collect();
    let failed = usual.iter().filter(|outcome| outcome.verdict != Verdict::Converged).count();
    assert!(100 * failed <= usual.len(), "{failed} of {} did not converge", usual.len());
}
