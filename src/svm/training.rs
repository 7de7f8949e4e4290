//! Trains a machine for each pair of classes.

use super::{
    dual::Dual,
    forms::Binary,
    smo::{Limits, SMALL_ROWS},
    solver::Solver,
    subgradient,
};
use crate::{
    classifier::{
        fit_plan::FitKey,
        pairs::{Pairs, class_pairs},
        samples::Rows,
        settings::Resolved,
    },
    error::{Error, Result, require, require_near_optimum},
    kernel::{
        Kernel,
        fitted::{gather::in_space, machine::Machine, model::Model},
        function::Kind,
        space::Space,
    },
    linalg::copies::first_copies,
    numeric::vector::{group_sums, largest},
    progress::{Monitor, Watcher},
    report::FitReport,
    resampling::concurrent::{run_concurrently, worker_count},
};

/// The default bound on the KKT violation, which is the same as LIBSVM's.
pub(super) const DEFAULT_TOLERANCE: f64 = 1e-3;
/// The default limit on the memory for cached kernel values.
pub(super) const DEFAULT_CACHE_MEGABYTES: usize = 512;
/// ν may exceed its feasible maximum by this fraction, to allow for rounding.
const NU_ROUNDING: f64 = 1e-12;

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
    pub(super) fn path_key(&self) -> Option<FitKey> {
        self.kernel.path_key().filter(|_| self.solver == Solver::Auto)
    }
}

/// Trains one machine for each pair of classes. `name_pair` adds the names of a pair's classes to that pair's error.
pub(super) fn train(
    rows: &Rows<'_>,
    settings: &Resolved,
    options: &Options,
    name_pair: &(dyn Fn(Error, (usize, usize)) -> Error + Sync),
) -> Result<(Model, FitReport)> {
    options.nu.map_or(Ok(()), |nu| check_nu(nu, rows, &settings.weights))?;
    let pairs = Pairs::new(&rows.targets, rows.class_count)?;
    let classes: Vec<_> = class_pairs(rows.class_count).collect();
    let monitor = Monitor::new(&settings.progress, classes.len(), rows.cache.monitor.clone());
    let budget =
        options.cache_megabytes.saturating_mul(1 << 20).min(rows.cache.cache_bytes.unwrap_or(usize::MAX));
    let workers = worker_count(budget, pairs.max_rows(), classes.len());
    let limits = Limits {
        tolerance: settings.tolerance,
        max_iterations: settings.max_iterations,
        cache_bytes: budget / workers,
    };
    let has_copies = classes_with_copies(rows, pairs.max_rows());
    let train_pair = |space: &Space<'_>, pair: (usize, usize)| {
        let members = pairs.rows(pair);
        let binary = Binary {
            space: space.select(&members),
            signs: members.iter().map(|&row| if rows.targets[row] == pair.1 { 1.0 } else { -1.0 }).collect(),
            weights: members.iter().map(|&row| settings.weights[row]).collect(),
            cache: &rows.cache,
            pair,
            may_have_copies: has_copies[pair.0] || has_copies[pair.1],
        };
        let dual = monitor.watch(|watcher| solve(&binary, settings, options, limits, watcher))?;
        // The subgradient solver is approximate by design, so its fits are always kept.
        if options.solver == Solver::Auto {
            require_near_optimum(&dual.report, Some(dual.duality_gap), settings.max_iterations)?;
        }
        machine(pair, &members, dual)
    };
    // Of the two solvers, only SMO keeps Σβ at 0.
    let is_balanced = options.solver == Solver::Auto;
    let train_all = |space: &Space<'_>| {
        run_concurrently(workers, classes, |pair| {
            train_pair(space, pair).map_err(|error| name_pair(error, pair))
        })
    };
    let (model, reports) = in_space(rows, &options.kernel, is_balanced, &monitor, train_all)?;
    Ok((model.ignoring_constants(&rows.x), FitReport::combine(reports)))
}

/// Whether each class may have equal rows. Many classes are examined here, once, to spare the work for each of their pairs.
fn classes_with_copies(rows: &Rows<'_>, max_pair_rows: usize) -> Vec<bool> {
    if rows.class_count == 2 || max_pair_rows <= SMALL_ROWS {
        return vec![true; rows.class_count];
    }
    let mut has_copies = vec![false; rows.class_count];
    for (row, first) in first_copies(&rows.x, &|row| rows.targets[row]).into_iter().enumerate() {
        has_copies[rows.targets[row]] |= first != row;
    }
    has_copies
}

pub(super) fn check_nu_range(nu: f64) -> Result<()> {
    require(nu > 0.0 && nu <= 1.0, "nu", nu, "above 0 and at most 1")
}

/// Checks that `nu` is feasible: in each pair of classes, it can be at most twice the smaller class's fraction of the
/// weight.
fn check_nu(nu: f64, rows: &Rows<'_>, weights: &[f64]) -> Result<()> {
    check_nu_range(nu)?;
    let totals = group_sums(&rows.targets, weights, rows.class_count);
    let lightest = totals.iter().copied().fold(f64::INFINITY, f64::min);
    let max_nu = 2.0 * lightest / (lightest + largest(totals));
    // The message gives the limit to four digits, rounded down, so that the value is accepted when it is typed in.
    let decimals = (3.0 - max_nu.log10().floor()).clamp(4.0, 300.0);
    let scale = 10f64.powf(decimals);
    let named = (max_nu * (1.0 + NU_ROUNDING / 2.0) * scale).floor() / scale;
    let expected = format!(
        "at most {named:.0$}, twice the smaller class's fraction of the weight in a pair of classes",
        decimals as usize
    );
    require(nu <= max_nu * (1.0 + NU_ROUNDING), "nu", nu, &expected)
}

fn solve(
    binary: &Binary<'_>,
    settings: &Resolved,
    options: &Options,
    limits: Limits,
    watcher: &mut Watcher<'_>,
) -> Result<Dual> {
    let hint = "use `Solver::Auto`";
    match (&options.solver, options.nu) {
        (Solver::Auto, Some(nu)) => binary.nu(nu, limits, watcher),
        (Solver::Auto, None) if settings.c.is_infinite() => binary.hard_margin(limits, watcher),
        (Solver::Auto, None) => binary.soft_margin(settings.c, limits, watcher),
        (Solver::Subgradient(_), _) if options.kernel.kind == Kind::Sigmoid => Err(Error::unsupported(
            "the objective has no minimum for the sigmoid kernel, which is not positive definite",
            hint,
        )),
        (Solver::Subgradient(config), None) if settings.c.is_finite() => {
            subgradient::kernel::fit(binary, config, settings, watcher)
        }
        (Solver::Subgradient(_), _) => {
            Err(Error::unsupported("the subgradient solver needs a finite C", hint))
        }
        (solver, _) => Err(Error::unsupported(format!("`{solver:?}` is a solver of `LinearSvc`"), hint)),
    }
}

/// Builds the machine for the training rows `members`. Its positions are still indices of training rows, and its
/// intercept still applies to shifted rows.
pub(super) fn machine(
    classes: (usize, usize),
    members: &[usize],
    dual: Dual,
) -> Result<(Machine, FitReport)> {
    let machine = Machine::of_rows(classes, members, dual.beta, dual.intercept, Some(dual.squared_norm))?;
    Ok((
        Machine { weights: dual.weights, iterations: Some(dual.report.iterations()), ..machine },
        dual.report,
    ))
}
