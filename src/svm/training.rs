//! Trains a machine for each pair of classes, and gathers them into one model.

use ndarray::Array2;
use rayon::prelude::*;

use super::{
    Kernel, Machine, Solver,
    forms::{Binary, Dual},
    kernel::{Kind, function::Space, shared::Shared},
    model::{Lazy, Model, linear_weights},
    smo::Limits,
    subgradient,
};
use crate::{
    Error, FitReport, Result,
    classifier::{
        decomposition::{Pairs, class_pairs},
        lanes::{lane_count, run_in_lanes},
        progress::{Monitor, Watcher},
        samples::Rows,
        settings::Resolved,
    },
    linalg::packed::Layout,
};

/// The settings that only a kernel SVM has.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Options {
    pub kernel: Kernel,
    pub solver: Solver,
    pub nu: Option<f64>,
    pub cache_megabytes: usize,
}

pub(super) fn train(rows: &Rows<'_>, settings: &Resolved, options: &Options) -> Result<(Model, FitReport)> {
    if let Some(nu) = options.nu {
        crate::error::require(nu > 0.0 && nu <= 1.0, "nu", nu, "above 0 and at most 1")?;
    }
    let kernel = options.kernel.resolve(&rows.x, &rows.weights)?;
    let columns = if kernel.kind == Kind::Precomputed { kernel_columns(rows)? } else { Vec::new() };
    let function = kernel.function();
    let mut layout = function.layout(&rows.x);
    if options.solver != Solver::Auto && kernel.kind == Kind::Linear {
        // A shift of the rows leaves w as it is only if Σβ = 0, which SMO alone ensures.
        layout = Layout::of(&rows.x, false);
    }
    let space = Space {
        function: &function,
        layout: &layout,
        x: rows.x.clone(),
        columns,
        shared: Shared::find(rows, &options.kernel, &function),
    };
    let pairs = Pairs::new(&rows.targets, rows.class_count)?;
    let classes: Vec<_> = class_pairs(rows.class_count).collect();

    let budget =
        options.cache_megabytes.saturating_mul(1 << 20).min(rows.memo.cache_bytes.unwrap_or(usize::MAX));
    let lanes = lane_count(budget, pairs.most_rows(), classes.len());
    let limits = Limits {
        tolerance: settings.tolerance,
        max_iterations: settings.max_iterations,
        cache_bytes: budget / lanes,
    };
    let monitor = Monitor::new(&settings.progress, classes.len());
    let train_pair = |pair: (usize, usize)| {
        let members = pairs.rows(pair);
        let binary = Binary {
            space: space.select(&members),
            signs: members.iter().map(|&row| if rows.targets[row] == pair.1 { 1.0 } else { -1.0 }).collect(),
            weights: members.iter().map(|&row| settings.weights[row]).collect(),
            memo: &rows.memo,
            pair,
        };
        let dual = monitor.watch(|watcher| solve(&binary, settings, options, limits, watcher))?;
        machine(&space, pair, &members, dual)
    };
    let (machines, reports): (_, Vec<_>) = run_in_lanes(lanes, classes, train_pair)?.into_iter().unzip();
    Ok((gather(rows, &space, kernel, machines), FitReport::combine(reports)))
}

fn solve(
    binary: &Binary<'_>,
    settings: &Resolved,
    options: &Options,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<Dual> {
    let cure = "use `Solver::Auto`";
    match (&options.solver, options.nu) {
        (Solver::Auto, Some(nu)) => binary.nu(nu, limits, watcher),
        (Solver::Auto, None) if settings.c.is_infinite() => binary.hard_margin(limits, watcher),
        (Solver::Auto, None) => binary.soft_margin(settings.c, limits, watcher),
        (Solver::Subgradient(_), _) if options.kernel.kind == Kind::Sigmoid => Err(Error::unsupported(
            "the objective has no minimum for the sigmoid kernel, which is not positive definite",
            cure,
        )),
        (Solver::Subgradient(config), None) if settings.c.is_finite() => {
            subgradient::kernel::fit(binary, config, settings, watcher)
        }
        (Solver::Subgradient(_), _) => {
            Err(Error::unsupported("the subgradient solver needs a finite C", cure))
        }
        (solver, _) => Err(Error::unsupported(format!("`{solver:?}` is a solver of `LinearSvc`"), cure)),
    }
}

/// A machine whose positions are still rows of `space`.
fn machine(
    space: &Space<'_>,
    classes: (usize, usize),
    members: &[usize],
    dual: Dual,
) -> Result<(Machine, FitReport)> {
    let support = members.iter().copied().zip(dual.beta).filter(|&(_, beta)| beta != 0.0);
    let (positions, coefficients): (Vec<_>, Vec<_>) = support.unzip();
    let mut intercept = dual.intercept;
    if space.function.kind == Kind::Linear {
        let weights = linear_weights(&space.x, space.layout, &positions, &coefficients);
        intercept -=
            space.layout.shift.iter().map(|&(column, by)| weights[column as usize] * by).sum::<f64>();
    }
    if !(intercept.is_finite()
        && dual.squared_norm.is_finite()
        && coefficients.iter().all(|beta| beta.is_finite()))
    {
        return Err(Error::Overflow { what: "the solution" });
    }
    let squared_norm = Some(dual.squared_norm);
    Ok((
        Machine { classes, support_indices: Vec::new(), positions, coefficients, intercept, squared_norm },
        dual.report,
    ))
}

fn gather(rows: &Rows<'_>, space: &Space<'_>, kernel: Kernel, mut machines: Vec<Machine>) -> Model {
    let mut support: Vec<usize> =
        machines.iter().flat_map(|machine| machine.positions.iter().copied()).collect();
    support.sort_unstable();
    support.dedup();
    for machine in &mut machines {
        machine.support_indices = machine.positions.iter().map(|&row| rows.origins[row]).collect();
        machine.positions.iter_mut().for_each(|row| *row = support.partition_point(|other| other < row));
    }
    let Space { x, columns, .. } = space.select(&support);
    Model {
        width: x.ncols(),
        support: if kernel.kind == Kind::Precomputed {
            Array2::zeros((0, x.ncols())).into()
        } else {
            x.to_matrix()
        },
        support_indices: support.iter().map(|&row| rows.origins[row]).collect(),
        support_classes: support.iter().map(|&row| rows.targets[row]).collect(),
        support_columns: columns,
        kernel,
        machines,
        scorer: Lazy::default(),
    }
}

/// Checks a kernel matrix, and returns the column that belongs to each row.
fn kernel_columns(rows: &Rows<'_>) -> Result<Vec<usize>> {
    let (x, columns) = (&rows.x, rows.kernel_columns()?);
    let asymmetric = (0..rows.len()).into_par_iter().find_map_first(|i| {
        let differs = |&j: &usize| {
            let [a, b, own, other] =
                [(i, j), (j, i), (i, i), (j, j)].map(|(row, of)| x.get(row, columns[of]));
            (a - b).abs() > 1e-5 * (a.abs() + b.abs() + own.abs().sqrt() * other.abs().sqrt())
        };
        (0..i).find(differs).map(|j| (rows.origins[i], rows.origins[j]))
    });
    match asymmetric {
        Some((i, j)) => Err(Error::malformed(format!(
            "a kernel matrix must be symmetric, but entries ({i}, {j}) and ({j}, {i}) differ; average it with its transpose"
        ))),
        None => Ok(columns),
    }
}
