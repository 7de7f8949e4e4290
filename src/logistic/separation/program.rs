//! Konis's linear program (2007): maximise the summed margins over a box, with none negative.
//!
//! Only margins that turn out negative become constraints. Columns are scaled to a typical size of 1, and
//! then rows to a 1-norm of 1, so that neither units nor far rows matter.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use microlp::{ComparisonOp, OptimizationDirection, Problem, Solution, SolveOutcome, Variable};

use super::margins::{Margin, Margins};
use crate::{error::Result, optimize::Loss, progress::Monitor, util::sorting::sort_by_number};

/// The rounds of adding constraints, after which the program counts as unsolved.
const MAX_ROUNDS: usize = 200;
/// The constraints that a round adds, beyond one for each variable.
const EXTRA_CONSTRAINTS: usize = 50;
/// A scaled margin below this has fallen. It is a little more than the solver's own tolerance.
const FALLEN: f64 = -1e-7;
/// A direction that raises no scaled margin by this much is no direction.
const RISEN: f64 = 1e-4;
/// How often the fit's callback is polled, and the solver is asked to pause.
const TIME_SLICE: Duration = Duration::from_millis(200);

struct Program<'a> {
    margins: &'a Margins<'a>,
    problem: Problem,
    /// Shaped as θ.
    variables: Vec<Variable>,
    /// The factor on each column, and on each row.
    column_units: Vec<f64>,
    row_units: Vec<f64>,
}

/// `None` means that the program could not be solved, or that its answer did not stand up.
pub(super) fn has_rising_direction(margins: &Margins<'_>) -> Result<Option<bool>> {
    let mut program = Program::new(margins);
    for _ in 0..MAX_ROUNDS {
        let Some(direction) = program.solve()? else { break };
        let scaled = |margin: Margin| Margin { size: margin.size * program.row_units[margin.row], ..margin };
        let mut moves: Vec<Margin> = margins.of(&margins.design.scores(&direction)).map(scaled).collect();
        let rises = moves.iter().any(|margin| margin.size > RISEN);
        moves.retain(|margin| margin.size < FALLEN);
        if moves.is_empty() {
            return Ok(if rises { margins.is_rising(&direction).then_some(true) } else { Some(false) });
        }
        sort_by_number(&mut moves, |one| one.size);
        moves.truncate(EXTRA_CONSTRAINTS + direction.len());
        moves.into_iter().for_each(|margin| program.forbid_fall(margin));
    }
    Ok(None)
}

/// The outputs that a margin depends on, with their signs.
fn terms(margins: &Margins<'_>, Margin { row, other, .. }: Margin) -> Vec<(usize, f64)> {
    match margins.loss.outputs() {
        1 => vec![(0, 1.0 - 2.0 * other as f64)],
        _ => vec![(margins.loss.targets[row], 1.0), (other, -1.0)],
    }
}

/// Resumes the solver after each of its pauses, for as long as the answer is wanted.
fn solve_while(problem: &Problem, is_wanted: impl Fn() -> bool) -> Option<Solution> {
    let mut outcome = problem.solve().ok()?;
    loop {
        match outcome {
            SolveOutcome::Solution(solution) => return Some(solution),
            paused if is_wanted() => outcome = paused.resume().ok()?,
            _ => return None,
        }
    }
}

/// The solver pauses only once in a thousand pivots, which can take many seconds. So it gets a thread of its own
/// while this one polls. After a cancel, that thread ends at the next pause.
fn solve_aside(problem: Problem, monitor: &Monitor) -> Result<Option<Solution>> {
    let (sender, receiver) = mpsc::channel();
    let waiting = Arc::new(());
    let waiter = Arc::downgrade(&waiting);
    let work = move || _ = sender.send(solve_while(&problem, || waiter.strong_count() > 0));
    if thread::Builder::new().spawn(work).is_err() {
        return Ok(None);
    }
    loop {
        match receiver.recv_timeout(TIME_SLICE) {
            Err(RecvTimeoutError::Timeout) => monitor.poll()?,
            received => return Ok(received.ok().flatten()),
        }
    }
}

impl<'a> Program<'a> {
    fn new(margins: &'a Margins<'a>) -> Self {
        let design = margins.design;
        let k = margins.loss.outputs();
        let unit = |size: &f64| if *size > 0.0 { size.recip() } else { 0.0 };
        let column_units: Vec<f64> = margins.typical_sizes().iter().map(unit).collect();
        let row_units: Vec<f64> = design.score_magnitudes(&column_units).iter().map(unit).collect();

        let mut factors = vec![0.0; design.rows() * k];
        for margin in margins.of(&factors.clone()) {
            for (output, sign) in terms(margins, margin) {
                factors[margin.row * k + output] += sign * row_units[margin.row];
            }
        }
        let mut problem = Problem::new(OptimizationDirection::Maximize);
        if design.monitor.is_watched() {
            problem.set_time_limit(TIME_SLICE);
        }
        let gains = design.transposed(&factors).into_iter().enumerate();
        let variables =
            gains.map(|(at, gain)| problem.add_var(gain * column_units[at / k], (-1.0, 1.0))).collect();
        Self { margins, problem, variables, column_units, row_units }
    }

    /// The best direction under the constraints so far.
    fn solve(&self) -> Result<Option<Vec<f64>>> {
        let monitor = self.margins.design.monitor;
        monitor.poll()?;
        let solution = if monitor.is_watched() {
            solve_aside(self.problem.clone(), monitor)?
        } else {
            solve_while(&self.problem, || true)
        };
        let k = self.margins.loss.outputs();
        Ok(solution.map(|solution| {
            let value = |(at, &variable)| solution.var_value(variable) * self.column_units[at / k];
            self.variables.iter().enumerate().map(value).collect()
        }))
    }

    fn forbid_fall(&mut self, margin: Margin) {
        let design = self.margins.design;
        let k = self.margins.loss.outputs();
        let terms = terms(self.margins, margin);
        let mut reader = design.reader();
        let features = reader.row(margin.row).iter().map(|(column, value)| (column + 1, value));
        let mut constraint = Vec::new();
        for (column, value) in
            [(0, design.constant)].into_iter().chain(features).filter(|entry| entry.1 != 0.0)
        {
            let scaled = value * self.column_units[column] * self.row_units[margin.row];
            constraint.extend(
                terms.iter().map(|(output, sign)| (self.variables[column * k + output], sign * scaled)),
            );
        }
        self.problem.add_constraint(constraint, ComparisonOp::Ge, 0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        linalg::features::AsFeatures,
        logistic::loss::LogLoss,
        optimize::{Design, OffsetLimit},
        progress::Monitor,
    };

    #[test]
    fn overlap_is_told_from_separation_however_far_a_row_lies() {
        for (targets, rises) in [
            ([0, 0, 1, 1, 1, 1], true),
            ([0, 0, 1, 0, 1, 1], false),
            ([0, 0, 1, 1, 1, 0], false),
            ([0, 1, 0, 2, 1, 2], true),
            ([0, 1, 2, 0, 2, 1], false),
        ] {
            for last in [3.0, 1e10] {
                let x = ndarray::array![[-1.0], [0.0], [0.0], [1.0], [2.0], [last]];
                let classes = 1 + targets.iter().max().unwrap();
                let loss = LogLoss { classes, targets: targets.into(), costs: vec![1.0; 6] };
                let monitor = Monitor::default();
                let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
                let found = has_rising_direction(&Margins::new(&design, &loss));
                assert_eq!(found.unwrap(), Some(rises), "{targets:?}, {last}");
                let margins = Margins::new(&design, &loss);
                let problem = Program::new(&margins).problem;
                let aside = solve_aside(problem.clone(), &monitor).unwrap().unwrap();
                assert_eq!(aside.objective(), solve_while(&problem, || true).unwrap().objective());
            }
        }
    }
}
