//! Trains a perceptron for each class against the rest or, with a kernel, for each pair of classes.

use super::{
    basis::{Columns, KernelRows},
    passes::{Options, Trained, TwoClass},
};
use crate::{
    classifier::{
        linear_model::LinearModel,
        pairs::{Pairs, against_rest, class_pairs},
        samples::Rows,
    },
    error::Result,
    kernel::{
        Kernel,
        fitted::{gather::in_space, machine::Machine, model::Model},
        space::Space,
    },
    linalg::{constant::ConstantColumns, need::MemoryEstimate, used_columns::WithoutEmptyColumns},
    progress::{Callback, Monitor},
    util::parallel::InParallel,
};

/// Trains linear perceptrons one-vs-rest. Returns the model, and the outcome of each two-class problem.
pub(super) fn linear(
    rows: &Rows<'_>,
    options: &Options,
    progress: &Callback,
) -> Result<(LinearModel, Vec<Trained>)> {
    let positives = against_rest(rows.class_count);
    let mut model = LinearModel::zeros(positives.len(), rows.x.ncols())?;
    let monitor = Monitor::new(progress, positives.len(), rows.cache.monitor.clone());
    let at_once = positives.len().min(rayon::current_num_threads());
    MemoryEstimate::per_row(10 * at_once)
        .per_column(positives.len() + 4 * at_once)
        .copies(rows.x.is_sparse().into())
        .require("the fit", &rows.x)?;
    let nonempty = WithoutEmptyColumns::of(&rows.x);
    let x = nonempty.features();
    let solve = |class: usize| {
        let problem = TwoClass { x: &rows.x, signs: &rows.signs(class), weights: &rows.weights };
        monitor.watch(|watcher| problem.solve(&mut Columns::new(&x), options, watcher))
    };
    let mut outcomes = positives.in_parallel().try_map(solve)?;
    for (output, outcome) in outcomes.iter_mut().enumerate() {
        // A linear model takes the intercept first.
        outcome.theta.rotate_right(1);
        model.fill(output..output + 1, &outcome.theta, nonempty.columns())?;
    }
    model.absorb(&ConstantColumns::nonzero(&rows.x), options.intercept);
    Ok((model, outcomes))
}

/// Trains kernel perceptrons one-vs-one. Returns the model, and the outcome of each two-class problem.
pub(super) fn with_kernel(
    rows: &Rows<'_>,
    kernel: &Kernel,
    options: &Options,
    progress: &Callback,
) -> Result<(Model, Vec<Trained>)> {
    let pairs = Pairs::new(&rows.targets, rows.class_count)?;
    let classes: Vec<_> = class_pairs(rows.class_count).collect();
    let monitor = Monitor::new(progress, classes.len(), rows.cache.monitor.clone());
    let solve = |space: &Space<'_>, pair: (usize, usize)| {
        let members = pairs.rows(pair);
        let own = rows.select(&members);
        let problem = TwoClass { x: &own.x, signs: &own.signs(pair.1), weights: &own.weights };
        let space = space.select(&members);
        let mut outcome =
            monitor.watch(|watcher| problem.solve(&mut KernelRows::new(&space)?, options, watcher))?;
        let mut beta = std::mem::take(&mut outcome.theta);
        let intercept = beta.pop().expect("θ has an intercept");
        Ok((Machine::of_rows(pair, &members, beta, intercept, None)?, outcome))
    };
    let (model, outcomes) = in_space(rows, kernel, false, &monitor, |space| {
        classes.iter().in_parallel().try_map(|&pair| solve(space, pair))
    })?;
    Ok((model.ignoring_constants(&rows.x), outcomes))
}
