//! A starting point from clusters of the rows, each solved alone (DC-SVM; Hsieh, Si and Dhillon, 2014).
//!
//! With an RBF kernel, a row interacts mostly with those near it. So the solutions of compact clusters already put most β
//! at the right bound, for a fraction of the kernel values, and the clusters are independent tasks.

use super::{
    program::{Limits, Program},
    rounds::Rounds,
    state::State,
};
use crate::{
    error::Result,
    kernel::{function::Kind, matrix::KernelMatrix, space::Space, terms::Terms},
    linalg::need::MemoryEstimate,
    numeric::{simd::Real, vector::evenly_spaced},
    progress::Monitor,
    util::parallel::InParallel,
};

/// The minimum number of rows. With fewer, computing the first gradient costs as much as the clusters save.
const MIN_ROWS: usize = 10_000;
/// The number of clusters.
const CLUSTERS: usize = 16;
/// The KKT gap to which a cluster is solved. The other clusters change its gradients by about as much.
const CLUSTER_GAP: f64 = 0.6;
/// For the memory check: the numbers that the solvers of the clusters hold for each row.
const NUMBERS_PER_ROW: usize = 40;
/// The number of rounds of k-medoids, each on a sample of the rows.
const ROUNDS: usize = 4;
/// The number of rows from which the centres are found.
const SAMPLE_ROWS: usize = 2048;

/// If β is 0 and clusters would pay, sets it to their solutions. The gradient is not updated.
pub(super) fn start<T: Real>(
    space: &Space<'_>,
    matrix: &KernelMatrix<'_, T>,
    state: &mut State<'_>,
    limits: Limits,
) -> Result<()> {
    let is_plain = space.function.kind == Kind::Rbf && space.local.is_none() && space.shared.is_none();
    let is_cold = state.support().next().is_none() && limits.max_iterations.is_none();
    if !(is_plain && is_cold) || space.len() < MIN_ROWS || matrix.is_expensive() {
        return Ok(());
    }
    // The clusters that are being solved hold another copy of their rows.
    MemoryEstimate::per_row(NUMBERS_PER_ROW).copies(1).require("the clusters", &space.x)?;
    let (program, clusters) = (state.program, clusters(matrix, space.len())?);
    let limits = Limits { tolerance: CLUSTER_GAP, cache_bytes: limits.cache_bytes / CLUSTERS, ..limits };
    let solve = |rows: &Vec<usize>| {
        let program = Program {
            linear: rows.iter().map(|&row| program.linear[row]).collect(),
            bounds: rows.iter().map(|&row| program.bounds[row]).collect(),
            groups: vec![0; rows.len()],
            ..*program
        };
        let space = space.select(rows);
        let (matrix, magnitudes) = space.matrix::<T>()?;
        let mut state = State::new(&program, vec![0.0; rows.len()]);
        let mut rounds = Rounds::new(&space, &matrix, &magnitudes, &mut state, None, limits)?;
        Monitor::default().watch(|watcher| rounds.run(&mut state, 0, watcher))?;
        Ok((state.beta, state.iterations))
    };
    let solutions: Result<Vec<_>> = clusters.iter().in_parallel().with_max_len(1).try_map(solve);
    for (rows, (beta, iterations)) in clusters.iter().zip(solutions?) {
        rows.iter().zip(beta).for_each(|(&row, beta)| state.set(row, beta));
        state.iterations += iterations;
    }
    Ok(())
}

/// Divides all `rows` among centres that are rows themselves, by their kernel values. Each round moves a centre to the
/// member of its cluster that has the largest sum of kernel values with the others.
fn clusters<T: Real>(matrix: &KernelMatrix<'_, T>, rows: usize) -> Result<Vec<Vec<usize>>> {
    let sample = Vec::from_iter(evenly_spaced(rows, SAMPLE_ROWS));
    let mut centres = Vec::from_iter(evenly_spaced(rows, CLUSTERS));
    for _ in 0..ROUNDS {
        let clusters = around(matrix, &centres, &sample)?;
        centres.clear();
        for members in clusters {
            let sums = matrix.sum(&members, Terms::computed(members.iter().map(|&row| (row, 1.0))))?;
            centres.extend(sums.iter().zip(members).max_by(|a, b| a.0.total_cmp(b.0)).map(|best| best.1));
        }
    }
    around(matrix, &centres, &Vec::from_iter(0..rows))
}

/// Groups `rows` by the nearest of the `centres`. No group is empty.
fn around<T: Real>(
    matrix: &KernelMatrix<'_, T>,
    centres: &[usize],
    rows: &[usize],
) -> Result<Vec<Vec<usize>>> {
    let mut values = vec![vec![T::ZERO; rows.len()]; centres.len()];
    matrix.rows(rows, centres.to_vec(), values.iter_mut().map(|line| &mut line[..]).collect())?;
    let mut groups = vec![Vec::new(); centres.len()];
    for (at, &row) in rows.iter().enumerate() {
        let nearest =
            (0..centres.len()).max_by(|&a, &b| values[a][at].wide().total_cmp(&values[b][at].wide()));
        groups[nearest.unwrap_or(0)].push(row);
    }
    groups.retain(|group| !group.is_empty());
    Ok(groups)
}
