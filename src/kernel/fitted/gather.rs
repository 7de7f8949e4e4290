//! The stages before and after training: prepares the rows, and gathers the trained machines into one model.

use std::sync::Arc;

use ndarray::Array2;

use super::{
    machine::Machine,
    model::{Lazy, Model},
    scorer::at_shift,
};
use crate::{
    classifier::samples::Rows,
    error::{Error, Result},
    kernel::{Kernel, function::Kind, shared::Shared, space::Space},
    linalg::{
        constant::ConstantColumns, features::Features, need::MemoryEstimate,
        used_columns::WithoutEmptyColumns,
    },
    progress::Monitor,
    tiles::packed::Layout,
    util::parallel::InParallel,
};

/// A precomputed kernel matrix is rejected as asymmetric if K(i, j) and K(j, i) differ by more than this fraction of
/// their scale, which `f32` rounding cannot explain.
const ASYMMETRY_FRACTION: f64 = 1e-5;

/// The side of the blocks in which a kernel matrix is compared with its transpose. Two of them stay in the CPU cache.
const BLOCK: usize = 64;

/// The number of 8-byte values that a solver holds per row, for the memory check. It excludes the kernel cache, which
/// shrinks if memory is short.
const NUMBERS_PER_ROW: usize = 48;

/// Prepares `rows` for the `given` kernel, calls `train` to make the machines, and gathers them into a model. The value
/// that `train` returns with each machine is passed on.
///
/// `is_balanced` tells whether the solver keeps Σβ = 0. Only then can the rows be shifted without changing a linear
/// kernel's w.
pub(crate) fn in_space<T>(
    rows: &Rows<'_>,
    given: &Kernel,
    is_balanced: bool,
    monitor: &Monitor,
    train: impl FnOnce(&Space<'_>) -> Result<Vec<(Machine, T)>>,
) -> Result<(Model, Vec<T>)> {
    // Each pair of classes keeps a few numbers for each of its support vectors.
    let per_row = NUMBERS_PER_ROW + 3 * rows.class_count;
    MemoryEstimate::per_row(per_row)
        .per_column(40)
        .copies(3)
        .plus(32 * rows.class_count.pow(2) + Layout::working_memory(&rows.x))
        .require("the fit", &rows.x)?;
    let non_empty = if given.kind.is_formula() {
        WithoutEmptyColumns::of_copy(&rows.x, rows.x.contiguous_copy())
    } else {
        WithoutEmptyColumns::whole(&rows.x)
    };
    let x = non_empty.features();
    let kernel = given.resolve(&x, rows.x.ncols(), &rows.weights)?;
    let function = kernel.function();
    let may_shift = is_balanced || kernel.kind != Kind::Linear;
    let layout = if may_shift { function.layout(&x) } else { Layout::of(&x, false) };
    let space = Space {
        columns: if kernel.kind == Kind::Precomputed { kernel_columns(rows, monitor)? } else { Vec::new() },
        shared: Shared::find(rows, &function, given.gamma().is_some(), monitor),
        ..Space::new(&function, &layout, x, monitor)
    };
    let (mut machines, others): (Vec<Machine>, _) = train(&space)?.into_iter().unzip();
    for (column, _) in machines.iter_mut().flat_map(|machine| machine.weights.iter_mut().flatten()) {
        *column = non_empty.column(*column as usize) as u32;
    }
    Ok((gather(rows, &space, kernel, machines)?, others))
}

/// Corrects a linear kernel's intercepts so that they apply to unshifted rows.
fn unshift(machines: &mut [Machine], support: &Features<'_>, shift: &[(u32, f64)]) -> Result<()> {
    let layout = Layout::of(support, true);
    machines.iter_mut().filter(|machine| machine.weights.is_none()).in_parallel().try_for_each(|machine| {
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
    MemoryEstimate::per_row(4).copies(1).require("the support vectors", &x)?;
    Ok(Model {
        width: x.ncols(),
        support: Arc::new(if kernel.kind == Kind::Precomputed {
            Array2::zeros((0, x.ncols())).into()
        } else {
            x.to_matrix()
        }),
        support_indices: support.iter().map(|&row| rows.origins[row]).collect(),
        support_classes: support.iter().map(|&row| rows.targets[row]).collect(),
        support_columns: space.select(&support).columns,
        kernel,
        machines,
        sigmoids: Vec::new(),
        constants: ConstantColumns::default(),
        scorer: Lazy::default(),
    })
}

/// Checks that a precomputed kernel matrix is square and symmetric, and returns the column that belongs to each row.
fn kernel_columns(rows: &Rows<'_>, monitor: &Monitor) -> Result<Vec<usize>> {
    let columns = rows.kernel_columns()?;
    let roots =
        Vec::from_iter(columns.iter().enumerate().map(|(row, &own)| rows.x.get(row, own).abs().sqrt()));
    let asymmetry = |i: usize, j: usize| {
        let [i, j] = [i, j].map(|row| rows.origins[row]);
        Error::malformed(format!(
            "a kernel matrix must be symmetric, but entries ({i}, {j}) and ({j}, {i}) differ; put the rows in the order of the columns \
             (in a LIBSVM file, that of their serial numbers), or if they are, average the matrix with its transpose"
        ))
    };
    let check_band = |(band, own): (usize, &[usize])| {
        monitor.poll()?;
        let (mut below, mut above) = (vec![0f64; BLOCK * own.len()], vec![0f64; BLOCK * BLOCK]);
        for (block, others) in columns.chunks(BLOCK).enumerate().take(band + 1) {
            rows.x.gather(band * BLOCK.., others, &mut below, BLOCK);
            rows.x.gather(block * BLOCK.., own, &mut above[..others.len() * BLOCK], BLOCK);
            for (line, i) in below.chunks(BLOCK).zip(0..) {
                let pairs = || line[..others.len()].iter().zip(above[i..].iter().step_by(BLOCK));
                if pairs().fold(true, |are_equal, (a, b)| are_equal & (a == b)) {
                    continue;
                }
                for ((a, b), j) in pairs().zip(block * BLOCK..) {
                    let i = band * BLOCK + i;
                    if (a - b).abs() > ASYMMETRY_FRACTION * (a.abs() + b.abs() + roots[i] * roots[j]) {
                        return Err(asymmetry(i.max(j), i.min(j)));
                    }
                }
            }
        }
        Ok(())
    };
    columns.chunks(BLOCK).enumerate().in_parallel().try_for_each(check_band)?;
    Ok(columns)
}
