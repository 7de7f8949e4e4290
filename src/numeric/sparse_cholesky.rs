//! Factors AᵀA + D for a very sparse A and a diagonal D, as a preconditioner.
//!
//! Columns are eliminated in the order of minimum degree (Tinney and Walker, 1967) for as long as they stay sparse. On
//! short texts those are the rare words. What remains, the *core*, is factored as a dense matrix.

use super::cholesky::{Cholesky, Poll};
use crate::{error::Result, util::memory::require_memory};

/// This fraction of the diagonal is added to it, because A may have dependent columns. It is well above the rounding
/// error of a pivot.
const RIDGE: f64 = 1e-11;
/// A column goes to the core if it is coupled to more than one in this many of the columns that remain. Dense
/// arithmetic is about the square of this as fast as sparse arithmetic.
const COLUMNS_PER_NEIGHBOUR: usize = 8;
/// The maximum number of columns. The graph has a bit for each pair of them, and then takes 128 MB.
const MAX_COLUMNS: usize = 32_000;
/// The maximum number of columns in the core, which then takes 200 MB.
const MAX_CORE: usize = 5000;
/// The maximum number of products that form AᵀA. They then take about as long as factoring the largest core.
const MAX_PRODUCTS: f64 = 5e8;
/// The number of bits in a word of the graph.
const BITS: usize = u64::BITS as usize;

/// The indices and values of a sparse vector, by ascending index.
pub(crate) type Entries = Vec<(usize, f64)>;

pub(crate) struct SparseCholesky {
    /// The columns in the order of elimination. Those of the core come last.
    order: Vec<usize>,
    /// The factor's columns before the core, indexed by position in `order`. Each starts with its diagonal entry.
    sparse: Vec<Entries>,
    core: Cholesky,
}

impl SparseCholesky {
    /// Factors AᵀA + `diagonal`, where A has these `columns`. Every diagonal entry of that sum must be positive. Returns
    /// `None` if the factor would be mostly dense, or too large.
    pub(crate) fn new(columns: &[Entries], diagonal: &[f64], poll: Poll<'_>) -> Result<Option<Self>> {
        let (size, stored) = (columns.len(), columns.iter().map(Vec::len).sum::<usize>());
        if !(1..=MAX_COLUMNS).contains(&size)
            || require_memory("a factor", size * size / BITS + 4 * stored).is_err()
        {
            return Ok(None);
        }
        let rows = transposed(columns);
        if rows.iter().map(|row| (row.len() as f64).powi(2)).sum::<f64>() > MAX_PRODUCTS {
            return Ok(None);
        }
        let Some((order, neighbours)) = by_minimum_degree(&rows, size, poll)? else { return Ok(None) };
        let (first, width) = (neighbours.len(), size - neighbours.len());
        let fill: usize = neighbours.iter().map(Vec::len).sum();
        if require_memory("a factor", 3 * width * width + 4 * fill).is_err() {
            return Ok(None);
        }
        let mut positions = vec![0; size];
        order.iter().enumerate().for_each(|(position, &column)| positions[column] = position);

        let mut sparse: Vec<Entries> = Vec::with_capacity(first);
        let mut core = vec![0.0; width * width];
        // For each position, the earlier columns of the factor that have an entry there, and where in them it is.
        let mut updates = vec![Vec::<(usize, usize)>::new(); size];
        let mut work = vec![0.0; size];
        for (position, &column) in order.iter().enumerate() {
            poll()?;
            for &(row, value) in &columns[column] {
                rows[row].iter().for_each(|&(other, factor)| work[positions[other]] += value * factor);
            }
            let ridge = RIDGE * (work[position] + diagonal[column]);
            work[position] += diagonal[column] + ridge;
            for (earlier, at) in std::mem::take(&mut updates[position]) {
                let entries = &sparse[earlier][at..];
                entries.iter().for_each(|&(other, value)| work[other] -= entries[0].1 * value);
            }
            work[position] = work[position].max(ridge);
            if position >= first {
                let line = position - first;
                core[line * width..][line..width].copy_from_slice(&work[position..]);
                work[position..].fill(0.0);
                continue;
            }
            let mut pattern = Vec::from_iter(neighbours[position].iter().map(|&other| positions[other]));
            pattern.push(position);
            pattern.sort_unstable();
            pattern.iter().enumerate().skip(1).for_each(|(at, &other)| updates[other].push((position, at)));
            let pivot = work[position].sqrt();
            sparse.push(pattern.into_iter().map(|at| (at, std::mem::take(&mut work[at]) / pivot)).collect());
        }
        // Only a cancellation is an error, since a fit can go on without a preconditioner.
        let core = Cholesky::new(&core, width, poll);
        poll()?;
        Ok(core.ok().map(|core| Self { order, sparse, core }))
    }

    /// Sets `out` to the solution for the right-hand side `values`.
    pub(crate) fn solve(&self, values: &[f64], out: &mut [f64]) {
        let mut work = Vec::from_iter(self.order.iter().map(|&column| values[column]));
        for (position, entries) in self.sparse.iter().enumerate() {
            work[position] /= entries[0].1;
            let solved = work[position];
            entries[1..].iter().for_each(|&(other, value)| work[other] -= solved * value);
        }
        self.core.solve(&mut work[self.sparse.len()..]);
        for (position, entries) in self.sparse.iter().enumerate().rev() {
            let known: f64 = entries[1..].iter().map(|&(other, value)| work[other] * value).sum();
            work[position] = (work[position] - known) / entries[0].1;
        }
        self.order.iter().zip(work).for_each(|(&column, value)| out[column] = value);
    }
}

fn transposed(columns: &[Entries]) -> Vec<Entries> {
    let count = columns.iter().filter_map(|entries| Some(entries.last()?.0 + 1)).max().unwrap_or(0);
    let mut rows = vec![Vec::new(); count];
    for (column, entries) in columns.iter().enumerate() {
        entries.iter().for_each(|&(row, value)| rows[row].push((column, value)));
    }
    rows
}

/// The order of elimination, and the columns to which each before the core is coupled when its turn comes.
type Elimination = (Vec<usize>, Vec<Vec<usize>>);

/// Orders the `size` columns of these `rows`. Returns `None` if the core is too large, or has nearly all columns.
fn by_minimum_degree(rows: &[Entries], size: usize, poll: Poll<'_>) -> Result<Option<Elimination>> {
    let words = size.div_ceil(BITS);
    let mut graph = vec![0u64; size * words];
    for row in rows {
        poll()?;
        for &(column, _) in row {
            row.iter().for_each(|&(other, _)| graph[column * words + other / BITS] |= 1 << (other % BITS));
        }
    }
    let count = |line: &[u64]| line.iter().map(|word| word.count_ones() as usize).sum::<usize>();
    let mut degrees = Vec::from_iter(graph.chunks(words).map(count));
    let (mut order, mut neighbours) = (Vec::new(), Vec::new());
    let mut left = Vec::from_iter(0..size);
    while let Some(at) = (0..left.len()).min_by_key(|&at| degrees[left[at]])
        && degrees[left[at]].max(1) * COLUMNS_PER_NEIGHBOUR <= left.len()
    {
        poll()?;
        let column = left.swap_remove(at);
        let line = graph[column * words..][..words].to_vec();
        let is_coupled = |other: &usize| line[other / BITS] >> (other % BITS) & 1 == 1;
        let coupled = Vec::from_iter(left.iter().copied().filter(is_coupled));
        for &other in &coupled {
            let own = &mut graph[other * words..][..words];
            own.iter_mut().zip(&line).for_each(|(own, word)| *own |= word);
            own[column / BITS] &= !(1 << (column % BITS));
            degrees[other] = count(own);
        }
        order.push(column);
        neighbours.push(coupled);
    }
    let pays = left.len() <= MAX_CORE && order.len() * COLUMNS_PER_NEIGHBOUR >= size;
    order.extend(left);
    Ok(pays.then_some((order, neighbours)))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn the_solution_satisfies_the_system_unless_the_matrix_is_too_dense() {
        let mut random = generator(0);
        for (size, rows, density) in [(300, 250, 0.01), (130, 400, 0.004), (100, 100, 0.5)] {
            let column = |index: usize| {
                let chance = if index == 7 { 1.0 } else { density };
                let entry = |row| random.random_bool(chance).then(|| (row, random.random_range(-3.0..3.0)));
                (0..rows).filter_map(entry).collect()
            };
            let columns: Vec<Entries> = (0..size).map(column).collect();
            let factor = SparseCholesky::new(&columns, &vec![0.01; size], &|| Ok(())).unwrap();
            assert_eq!(factor.is_some(), density < 0.5);
            let Some(factor) = factor else { continue };
            let (values, mut solution) =
                (Vec::from_iter((0..size).map(|at| (at as f64).sin())), vec![0.0; size]);
            factor.solve(&values, &mut solution);
            let mut image = vec![0.0; rows];
            for (entries, weight) in columns.iter().zip(&solution) {
                entries.iter().for_each(|&(row, value)| image[row] += value * weight);
            }
            for (at, entries) in columns.iter().enumerate() {
                let product: f64 = entries.iter().map(|&(row, value)| value * image[row]).sum();
                assert!((product + 0.01 * solution[at] - values[at]).abs() < 1e-6, "column {at} of {size}");
            }
        }
    }
}
