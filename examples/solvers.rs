//! Compares the convergence of gradient descent and Newton's method on one problem. Draws `solvers.svg`.

use maxmargin::{Result, datasets, logistic::Solver, plot, prelude::*};

fn main() -> Result<()> {
    let (x, y) = datasets::breast_cancer();
    let x = StandardScaler::new().fit_transform(&x)?;
    let with = |solver| LogisticRegression::new().with_solver(solver).with_tolerance(1e-9);
    let mut reports = Vec::new();
    for (name, mut model) in [
        ("fixed step", with(Solver::GradientDescent).with_step_size(1e-3)),
        ("line search", with(Solver::GradientDescent)),
        ("Newton-CG", with(Solver::NewtonCg)),
        ("Newton", with(Solver::Newton)),
    ] {
        let report = model.fit(&x, &y)?;
        println!("{name:12} {report}");
        reports.push((name, report));
    }
    plot::convergence(reports.iter().map(|(name, report)| (name, report)))?.save("solvers.svg")
}
