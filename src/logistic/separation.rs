//! Whether the unpenalised problem has a finite optimum. A small gradient proves nothing.
//!
//! A *margin* is the lead of a row's true class over one other class. There is no finite optimum
//! exactly if some direction lowers no margin and raises one (Albert and Anderson, 1984).

use microlp::{ComparisonOp, OptimizationDirection, Problem};

use super::loss::LogLoss;
use crate::{
    Error, Result,
    classifier::progress::Watcher,
    linalg::vector::largest,
    optimize::{
        Goal, Loss, Objective, Point, minimize,
        newton::{Linear, Newton},
    },
};

/// Up to this many parameters, the check uses the exact Hessian and a linear program.
pub(super) const MAX_EXACT_SIZE: usize = 2001;
/// A margin that falls by less than this share of the largest rise has not fallen.
const ROUNDING: f64 = 1e-9;

/// The row, the other class and the size of each margin.
fn margins<'a>(loss: &'a LogLoss, scores: &'a [f64]) -> impl Iterator<Item = (usize, usize, f64)> + 'a {
    let score = move |row: usize, class: usize| match loss.classes {
        2 => class as f64 * scores[row],
        k => scores[row * k + class],
    };
    loss.targets.iter().enumerate().flat_map(move |(row, &own)| {
        (0..loss.classes)
            .filter(move |&other| other != own)
            .map(move |other| (row, other, score(row, own) - score(row, other)))
    })
}

/// An objective below which every margin must be positive.
pub(super) fn floor(loss: &LogLoss) -> f64 {
    loss.costs.iter().copied().fold(f64::INFINITY, f64::min) * std::f64::consts::LN_2
}

/// Errs if the classes are separated, and else tells whether the optimum is known to be finite.
pub(super) fn check(
    objective: &Objective<'_>,
    loss: &LogLoss,
    mut point: Point,
    watcher: &mut Watcher<'_>,
) -> Result<bool> {
    let exact = point.theta.len() <= MAX_EXACT_SIZE;
    let mut newton = Newton::new(if exact { Linear::Direct } else { Linear::Conjugate });
    minimize(
        &mut newton,
        objective,
        &mut point,
        Goal { tolerance: 1e-7, max_iterations: 100, floor: floor(loss) },
        watcher,
    )?;
    let least_margin =
        |scores: &[f64]| margins(loss, scores).map(|margin| margin.2).fold(f64::INFINITY, f64::min);
    if least_margin(&point.scores) > ROUNDING {
        return Err(Error::Separation { complete: true });
    }
    let direction = newton.direction(objective, &point, f64::INFINITY, watcher)?;
    let mut along = vec![0.0; point.scores.len()];
    objective.design.multiply(&direction.step, &mut along);
    // Rows that are all but certain may be lost to rounding in the Hessian, unless the other rows
    // alone leave no direction flat.
    let sound = || -> Result<bool> {
        let shifts = if loss.classes == 2 {
            usize::from(objective.design.constant == 0.0)
        } else {
            point.theta.len() / loss.classes
        };
        Ok(largest(margins(loss, &point.scores).map(|margin| margin.2)) < 16.0
            || exact
                && Newton::exact(objective, &point, 0.0)?
                    .0
                    .independence()
                    .filter(|&share| share < 1e-9)
                    .count()
                    <= shifts)
    };
    if direction.trusted && proves_finite(loss, &point, &along) && sound()? {
        return Ok(true);
    }
    let rise = largest(margins(loss, &along).map(|margin| margin.2));
    if rise > 0.1 && least_margin(&along) >= -ROUNDING * rise {
        return Err(Error::Separation { complete: false });
    }
    match if exact { has_rising_direction(objective, loss, watcher)? } else { None } {
        Some(true) => Err(Error::Separation { complete: false }),
        known => Ok(known.is_some()),
    }
}

/// The Newton step yields weights with which all margins balance, which rules out a rising
/// direction if the weights are positive. They are, with room to spare, if no wrong class's score
/// falls by ½ against the row's mean. Quasi-separated data sits at a fall of exactly 1.
fn proves_finite(loss: &LogLoss, point: &Point, along: &[f64]) -> bool {
    let k = loss.outputs();
    loss.targets.iter().zip(&loss.costs).enumerate().all(|(row, (&own, cost))| {
        if k == 1 {
            let right = 1.0 - point.slopes[row].abs() / cost;
            return right * along[row] * (2.0 * own as f64 - 1.0) < 0.5;
        }
        let changes = &along[row * k..][..k];
        let mean = changes
            .iter()
            .zip(&point.curvatures[row * k..])
            .map(|(change, q)| change * q / cost)
            .sum::<f64>();
        changes.iter().enumerate().all(|(class, change)| class == own || mean - change < 0.5)
    })
}

/// Konis's linear program (2007): maximise the summed margins over a box, with none negative. Only
/// margins that turn out negative become constraints. `None` means that it could not be solved.
fn has_rising_direction(
    objective: &Objective<'_>,
    loss: &LogLoss,
    watcher: &mut Watcher<'_>,
) -> Result<Option<bool>> {
    const MAX_ROUNDS: usize = 200;
    let (design, k, mut reader) = (objective.design, loss.outputs(), objective.design.reader());
    let unit = |square: &f64| if *square > 0.0 { square.sqrt().recip() } else { 0.0 };
    let units: Vec<f64> =
        design.diagonal(&vec![1.0 / design.rows() as f64; design.rows()]).iter().map(unit).collect();
    // The outputs that a margin depends on, with their signs.
    let terms = |row: usize, other: usize| match k {
        1 => vec![(0, 1.0 - 2.0 * other as f64)],
        _ => vec![(loss.targets[row], 1.0), (other, -1.0)],
    };
    let mut along = vec![0.0; design.rows() * k];
    for (row, other, _) in margins(loss, &along.clone()) {
        terms(row, other).into_iter().for_each(|(output, sign)| along[row * k + output] += sign);
    }
    let mut program = Problem::new(OptimizationDirection::Maximize);
    let gains = design.transposed(&along).into_iter().enumerate();
    let variables: Vec<_> = gains
        .map(|(at, gain)| program.add_var(gain * units[at / k] / design.rows() as f64, (-1.0, 1.0)))
        .collect();
    for _ in 0..MAX_ROUNDS {
        watcher.poll()?;
        let Some(solution) = program.solve().ok().and_then(|outcome| outcome.into_solution().ok()) else {
            break;
        };
        let direction: Vec<f64> =
            variables.iter().enumerate().map(|(at, &v)| solution.var_value(v) * units[at / k]).collect();
        design.multiply(&direction, &mut along);
        let mut fallen: Vec<_> = margins(loss, &along).filter(|margin| margin.2 < -1e-6).collect();
        if fallen.is_empty() {
            return Ok(Some(margins(loss, &along).any(|margin| margin.2 > 1e-3)));
        }
        fallen.sort_by(|a, b| a.2.total_cmp(&b.2));
        for &(row, other, _) in fallen.iter().take(50 + variables.len()) {
            let features = reader.row(row).iter().map(|(column, value)| (column + 1, value));
            let (entries, mut margin) = ([(0, design.constant)].into_iter().chain(features), Vec::new());
            for (at, value) in entries.filter(|entry| entry.1 != 0.0) {
                margin.extend(
                    terms(row, other)
                        .into_iter()
                        .map(|(output, sign)| (variables[at * k + output], sign * value * units[at])),
                );
            }
            program.add_constraint(margin, ComparisonOp::Ge, 0.0);
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        AsFeatures,
        classifier::progress::Monitor,
        optimize::{Design, Penalty},
    };

    #[test]
    fn the_linear_program_tells_overlap_from_separation() {
        let x = ndarray::array![[-1.0], [0.0], [0.0], [1.0], [2.0], [3.0]];
        for (targets, rises) in [
            ([0, 0, 1, 1, 1, 1], true),
            ([0, 0, 1, 0, 1, 1], false),
            ([0, 1, 0, 2, 1, 2], true),
            ([0, 1, 2, 0, 2, 1], false),
        ] {
            let loss = LogLoss {
                classes: 1 + targets.iter().max().unwrap(),
                targets: targets.into(),
                costs: vec![1.0; 6],
            };
            let design = Design::new(x.as_features(), true);
            let objective = Objective { design: &design, loss: &loss, penalty: Penalty::NONE };
            let found = Monitor::silent().watch(|watcher| has_rising_direction(&objective, &loss, watcher));
            assert_eq!(found.unwrap(), Some(rises), "{targets:?}");
        }
    }
}
