//! Trains a machine for each pair of classes, and gathers them into one model.

use ndarray::Array2;
use rayon::prelude::*;

use super::{
    forms::{Binary, Dual},
    kernel::{Kernel, function::Kind, shared::Shared, space::Space},
    machine::Machine,
    model::{Lazy, Model},
    scorer::at_shift,
    smo::Limits,
    solver::Solver,
    subgradient,
};
use crate::{
    classifier::{
        concurrent::{run_concurrently, worker_count},
        decomposition::{Pairs, class_pairs},
        family::Family,
        progress::{Monitor, Watcher},
        report::FitReport,
        samples::Rows,
        settings::Resolved,
    },
    error::{Error, Result, require},
    linalg::{
        features::Features,
        packed::Layout,
        used::Narrowed,
        vector::{group_sums, largest},
    },
};

/// LIBSVM's.
pub(super) const DEFAULT_TOLERANCE: f64 = 1e-3;
pub(super) const DEFAULT_CACHE_MEGABYTES: usize = 512;
/// A ν may exceed its limit by this share, which is rounding.
const NU_ROUNDING: f64 = 1e-12;
/// Two entries of a kernel matrix that differ by more than this share are not the same number in `f32`.
const ASYMMETRY_SHARE: f64 = 1e-5;

/// The settings that only a kernel SVM has.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Options {
    pub kernel: Kernel,
    pub solver: Solver,
    pub nu: Option<f64>,
    pub cache_megabytes: usize,
}

impl Options {
    pub(super) fn family(&self) -> Option<Family> {
        self.kernel.family().filter(|_| self.solver == Solver::Auto)
    }
}

pub(super) fn train(rows: &Rows<'_>, settings: &Resolved, options: &Options) -> Result<(Model, FitReport)> {
    options.nu.map_or(Ok(()), |nu| check_nu(nu, rows, &settings.weights))?;
    let pairs = Pairs::new(&rows.targets, rows.class_count)?;
    let classes: Vec<_> = class_pairs(rows.class_count).collect();
    let monitor = Monitor::new(&settings.progress, classes.len(), rows.memo.monitor.clone());
    let budget =
        options.cache_megabytes.saturating_mul(1 << 20).min(rows.memo.cache_bytes.unwrap_or(usize::MAX));
    let workers = worker_count(budget, pairs.most_rows(), classes.len());
    let limits = Limits {
        tolerance: settings.tolerance,
        max_iterations: settings.max_iterations,
        cache_bytes: budget / workers,
    };
    let train_pair = |space: &Space<'_>, pair: (usize, usize)| {
        let members = pairs.rows(pair);
        let binary = Binary {
            space: space.select(&members),
            signs: members.iter().map(|&row| if rows.targets[row] == pair.1 { 1.0 } else { -1.0 }).collect(),
            weights: members.iter().map(|&row| settings.weights[row]).collect(),
            memo: &rows.memo,
            pair,
        };
        let dual = monitor.watch(|watcher| solve(&binary, settings, options, limits, watcher))?;
        machine(pair, &members, dual)
    };
    // Of the two solvers, SMO alone keeps Σβ at 0.
    let is_balanced = options.solver == Solver::Auto;
    let train_all = |space: &Space<'_>| run_concurrently(workers, classes, |pair| train_pair(space, pair));
    let (model, reports) = in_space(rows, &options.kernel, is_balanced, &monitor, train_all)?;
    Ok((model, FitReport::combine(reports)))
}

/// Prepares the rows for a kernel, lets `train` make the machines, and gathers those. Each comes with something to hand back.
/// A shift of the rows leaves a linear kernel's w as it is only if Σβ = 0, that is if β `is_balanced`.
pub(crate) fn in_space<T>(
    rows: &Rows<'_>,
    given: &Kernel,
    is_balanced: bool,
    monitor: &Monitor,
    train: impl FnOnce(&Space<'_>) -> Result<Vec<(Machine, T)>>,
) -> Result<(Model, Vec<T>)> {
    let narrowed = if given.kind.is_formula() { Narrowed::of(&rows.x) } else { Narrowed::whole(&rows.x) };
    let x = narrowed.features();
    let kernel = given.resolve(&x, rows.x.ncols(), &rows.weights)?;
    let function = kernel.function();
    let may_shift = is_balanced || kernel.kind != Kind::Linear;
    let layout = if may_shift { function.layout(&x) } else { Layout::of(&x, false) };
    let space = Space {
        columns: if kernel.kind == Kind::Precomputed { kernel_columns(rows, monitor)? } else { Vec::new() },
        shared: Shared::find(rows, &function, given.gamma().is_some(), monitor),
        ..Space::new(&function, &layout, x, monitor)
    };
    let (machines, others) = train(&space)?.into_iter().unzip();
    Ok((gather(rows, &space, kernel, machines)?, others))
}

pub(super) fn check_nu_range(nu: f64) -> Result<()> {
    require(nu > 0.0 && nu <= 1.0, "nu", nu, "above 0 and at most 1")
}

/// ν can be at most twice the smaller class's share of each pair of classes.
fn check_nu(nu: f64, rows: &Rows<'_>, weights: &[f64]) -> Result<()> {
    check_nu_range(nu)?;
    let totals = group_sums(&rows.targets, weights, rows.class_count);
    let lightest = totals.iter().copied().fold(f64::INFINITY, f64::min);
    let most = 2.0 * lightest / (lightest + largest(totals));
    // The limit is named with four digits and rounded down, so that it works when it is typed in.
    let decimals = (3.0 - most.log10().floor()).clamp(4.0, 300.0);
    let scale = 10f64.powf(decimals);
    let named = (most * (1.0 + NU_ROUNDING / 2.0) * scale).floor() / scale;
    let expected = format!(
        "at most {named:.0$}, twice the smaller class's share of a pair of classes",
        decimals as usize
    );
    require(nu <= most * (1.0 + NU_ROUNDING), "nu", nu, &expected)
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

/// A machine whose positions are still training rows, and whose intercept is still for shifted rows.
pub(super) fn machine(
    classes: (usize, usize),
    members: &[usize],
    dual: Dual,
) -> Result<(Machine, FitReport)> {
    Ok((Machine::of_rows(classes, members, dual.beta, dual.intercept, Some(dual.squared_norm))?, dual.report))
}

/// Makes a linear kernel's intercepts hold for rows that are not shifted.
fn unshift(machines: &mut [Machine], support: &Features<'_>, shift: &[(u32, f64)]) -> Result<()> {
    let layout = Layout::of(support, true);
    machines.par_iter_mut().try_for_each(|machine| {
        machine.intercept -= at_shift(machine, support, &layout, shift);
        if machine.intercept.is_finite() { Ok(()) } else { Err(Error::Overflow { what: "the solution" }) }
    })
}

fn gather(rows: &Rows<'_>, space: &Space<'_>, kernel: Kernel, mut machines: Vec<Machine>) -> Result<Model> {
    let mut support: Vec<usize> =
        machines.iter().flat_map(|machine| machine.positions.iter().copied()).collect();
    support.sort_unstable();
    support.dedup();
    for machine in &mut machines {
        machine.support_indices = machine.positions.iter().map(|&row| rows.origins[row]).collect();
        machine.positions.iter_mut().for_each(|row| *row = support.partition_point(|other| other < row));
    }
    if kernel.kind == Kind::Linear {
        unshift(&mut machines, &space.x.select(&support), &space.layout.shift)?;
    }
    let x = rows.x.select(&support);
    Ok(Model {
        width: x.ncols(),
        support: if kernel.kind == Kind::Precomputed {
            Array2::zeros((0, x.ncols())).into()
        } else {
            x.to_matrix()
        },
        support_indices: support.iter().map(|&row| rows.origins[row]).collect(),
        support_classes: support.iter().map(|&row| rows.targets[row]).collect(),
        support_columns: space.select(&support).columns,
        kernel,
        machines,
        sigmoids: Vec::new(),
        scorer: Lazy::default(),
    })
}

/// Checks a kernel matrix, and returns the column that belongs to each row.
fn kernel_columns(rows: &Rows<'_>, monitor: &Monitor) -> Result<Vec<usize>> {
    let columns = rows.kernel_columns()?;
    let differs = |i: usize, j: usize| {
        let [a, b, own, other] =
            [(i, j), (j, i), (i, i), (j, j)].map(|(row, of)| rows.x.get(row, columns[of]));
        (a - b).abs() > ASYMMETRY_SHARE * (a.abs() + b.abs() + own.abs().sqrt() * other.abs().sqrt())
    };
    let asymmetry = |i: usize, j: usize| {
        let [i, j] = [i, j].map(|row| rows.origins[row]);
        Error::malformed(format!(
            "a kernel matrix must be symmetric, but entries ({i}, {j}) and ({j}, {i}) differ; average it with its transpose"
        ))
    };
    let fault =
        |i: usize| monitor.poll().err().or_else(|| (0..i).find(|&j| differs(i, j)).map(|j| asymmetry(i, j)));
    (0..rows.len()).into_par_iter().find_map_first(fault).map_or(Ok(columns), Err)
}
