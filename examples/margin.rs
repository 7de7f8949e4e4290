//! Compares linear SVMs: a hard margin, decreasing values of C, an error budget, and the subgradient solver. Draws
//! `margin.svg`.

use maxmargin::{
    Result, datasets,
    plot::{self, Figure},
    prelude::*,
    svm::{Solver, Subgradient},
};

fn main() -> Result<()> {
    let (x, y) = datasets::blobs(60, &[[0.0, 0.0], [4.0, 3.0]], 1.0, 2);
    let with = |c| LinearSvc::new().with_c(c);
    let mut plots = Vec::new();
    for (title, mut svm) in [
        ("Hard margin", with(f64::INFINITY)),
        ("C = 0.3", with(0.3)),
        ("C = 0.03", with(0.03)),
        ("C = 0.003", with(0.003)),
        ("Slacks that sum to 3", LinearSvc::new().with_error_budget(3.0)),
        ("C = 0.03, by subgradients", with(0.03).with_solver(Solver::Subgradient(Subgradient::stochastic()))),
    ] {
        let report = svm.fit(&x, &y)?;
        println!(
            "{title:26} margin {:.3}, slack {:6.3}: {report}",
            svm.margins()?[0],
            svm.slacks(&x, &y)?.sum()
        );
        plots.push(plot::decision_regions(&svm, &x, &y)?.with_title(title));
    }
    Figure::grid(plots, 3).save("margin.svg")
}
