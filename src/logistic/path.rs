//! Follows a regularisation path in small steps of C.
//!
//! Each fit starts on the line through the last two solutions. With an L1 penalty it considers only the columns that
//! the strong rule keeps (Tibshirani et al., JRSS B, 2012). One Newton step is then usually enough. The certificate
//! reads all columns, so it both catches a mistake of the rule and supplies the rule's input for the next fit.

use crate::{
    classifier::settings::Resolved,
    error::Result,
    optimize::{Certificate, Goal, Method, Newton, NewtonSystem, Objective, Proximal, Run},
    progress::Watcher,
    report::FitReport,
};

/// The largest factor between successive values of C for which the last solution counts as near the next.
const MAX_RATIO: f64 = 1.5;
/// The line through two solutions is followed for at most this many times their distance, since it magnifies their errors.
const MAX_EXTRAPOLATION: f64 = 2.0;
/// The number of certificates after which a fit is left to the general solver. A failure usually shows a column that must
/// enter, which the next attempt adds.
const MAX_ATTEMPTS: usize = 3;
/// The number of steps after which a fit is left to the general solver, because its start was not near after all.
const MAX_STEPS: usize = 12;

#[derive(Default)]
pub(super) struct Path {
    /// C and θ of the last two fits, the latest last.
    solutions: Vec<(f64, Vec<f64>)>,
    /// Xᵀ times the loss derivatives at the last solution, if its certificate gave them.
    sums: Option<Vec<f64>>,
    proximal: Proximal,
}

impl Path {
    /// The latest solution.
    pub(super) fn last(&self) -> Option<Vec<f64>> {
        self.solutions.last().map(|solution| solution.1.clone())
    }

    pub(super) fn record(&mut self, c: f64, theta: Vec<f64>) {
        self.solutions.drain(..self.solutions.len().saturating_sub(1));
        self.solutions.push((c, theta));
    }

    /// Attempts the next fit, and returns its θ and its report, which may not be converged. Returns `None` if no earlier
    /// solution is near.
    pub(super) fn follow(
        &mut self,
        objective: &Objective<'_>,
        certificate: &Certificate<'_>,
        settings: &Resolved,
        watcher: &mut Watcher<'_>,
    ) -> Result<Option<(Vec<f64>, FitReport)>> {
        let sums = self.sums.take();
        let Some((last_c, last)) = self.solutions.last() else { return Ok(None) };
        let ratio = (settings.c / last_c).max(last_c / settings.c);
        if ratio > MAX_RATIO {
            return Ok(None);
        }
        let lasso = objective.penalty.lasso;
        let mut run = Run::new(
            objective,
            self.extrapolated(settings.c, last, if lasso > 0.0 { objective.outputs() } else { last.len() }),
        );
        run.supplies_dual = true;
        let goal = Goal::new(settings.tolerance, settings.max_iterations.unwrap_or(MAX_STEPS).min(MAX_STEPS));
        let mut newton = Newton::new(NewtonSystem::Auto);
        let mut sums = sums.unwrap_or_else(|| objective.design.transposed(&run.point.derivatives));
        let mut attempts = 0;
        let report = loop {
            let method: &mut dyn Method = if lasso > 0.0 {
                self.proximal.screen(
                    objective.design,
                    &run.point.theta,
                    &sums,
                    lasso * (2.0 / ratio - 1.0),
                )?;
                &mut self.proximal
            } else {
                &mut newton
            };
            let report;
            (report, sums) = run.attempt(method, (objective, certificate), goal, watcher)?;
            attempts += 1;
            if report.converged() || attempts == MAX_ATTEMPTS || run.steps() >= goal.max_iterations {
                break report;
            }
        };
        self.sums = Some(sums);
        Ok(Some((run.point.theta, report)))
    }

    /// The point for `c` on the line, in ln C, through the last two solutions. The parameters from `first_kinked` on
    /// have an L1 penalty, and stop at 0.
    fn extrapolated(&self, c: f64, last: &[f64], first_kinked: usize) -> Vec<f64> {
        let [(earlier_c, earlier), (last_c, _)] = &self.solutions[..] else { return last.to_vec() };
        let factor = (c / last_c).ln() / (last_c / earlier_c).ln();
        if !(0.0..=MAX_EXTRAPOLATION).contains(&factor) {
            return last.to_vec();
        }
        let next = |(at, (&last, earlier)): (usize, (&f64, &f64))| {
            let next = last + factor * (last - earlier);
            if at < first_kinked || next * last > 0.0 { next } else { 0.0 }
        };
        last.iter().zip(earlier).enumerate().map(next).collect()
    }
}
