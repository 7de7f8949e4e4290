//! Newton's method on the free rows, for where SMO creeps.
//!
//! With large C, a flat kernel or unscaled columns, pair steps zigzag for millions of iterations among a few
//! hundred free rows. An exact step factors their kernel as LLᵀ and heads for their optimum. Each row that
//! meets a bound on the way is held there, and the others go on: the primal active-set method (Nocedal and
//! Wright, section 16.5). SMO frees rows between such steps.
//!
//! In the coordinates y = Lᵀd of a step d, the Newton step is L⁻¹g, and keeping aᵀd = 0 is a projection off
//! L⁻¹a. Group sums and held rows are both such constraints, so the factor is never changed.
//!
//! A step is taken once the pair steps since the last have cost as much as it will, so it never loses much.

use super::{program::GROUPS, state::State};
use crate::{
    Result,
    linalg::{
        cycles,
        dense::factor_in_place,
        simd::dispatch,
        vector::{add_rows, add_scaled, dot, dot_with, evenly_spaced},
    },
    svm::kernel::{matrix::KernelMatrix, space::Space},
};

/// The most rows of a step. Its matrices then take 100 MB.
const MAX_ROWS: usize = 2000;
/// With fewer free rows, a pair step is exact already.
const LEAST_ROWS: usize = 3;
/// Pair steps must have cost this many times the price.
const PATIENCE: f64 = 1.0;
/// A step holds about this share of its rows.
const HELD_SHARE: f64 = 0.3;
/// The cycles of a step however small it is.
const LEAST_PRICE: f64 = 100_000.0;
/// What is added to the scaled diagonal, as the kernel may be singular. The second is tried if rounding
/// defeats the first, and a kernel that defeats both is not positive semi-definite.
const RIDGES: [f64; 2] = [1e-13, 1e-10];
/// After a step that gains nothing, the next must wait this many times as long.
const DISAPPOINTMENT: f64 = 4.0;

pub(super) struct ExactSteps<'a> {
    space: &'a Space<'a>,
    /// For one kernel value in `f64`.
    value_cycles: f64,
    /// The cycles that SMO has spent on rows that had moved before, since the last step.
    spent: f64,
    /// What it must have spent before the free rows are counted again.
    next_look: f64,
    patience: f64,
}

impl<'a> ExactSteps<'a> {
    pub(super) fn new(space: &'a Space<'a>, value_cycles: f64) -> Self {
        Self { space, value_cycles, spent: 0.0, next_look: LEAST_PRICE, patience: PATIENCE }
    }

    pub(super) fn spend(&mut self, cycles: f64) {
        self.spent += cycles;
    }

    fn price(&self, rows: usize) -> f64 {
        let rows = rows as f64;
        let entry = 2.0 * self.value_cycles + cycles::CHOLESKY_ENTRY;
        let cube = cycles::CHOLESKY_CUBE + HELD_SHARE * cycles::FACTOR_UPDATE_ENTRY;
        LEAST_PRICE + (entry + cube * rows) * rows * rows
    }

    /// The new β of each row that moves. A step is due at once if SMO `is_stuck`.
    pub(super) fn take_if_due(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        is_stuck: bool,
    ) -> Result<Vec<(usize, f64)>> {
        let is_last_resort = is_stuck && self.spent > 0.0;
        if self.spent < self.next_look && !is_last_resort {
            return Ok(Vec::new());
        }
        let free: Vec<usize> = active.iter().copied().filter(|&row| state.is_free(row)).collect();
        let due = self.patience * self.price(free.len().min(MAX_ROWS));
        if free.len() < LEAST_ROWS || (self.spent < due && !is_last_resort) {
            // The free rows may become fewer, and the price lower.
            self.next_look = due.min(2.0 * self.spent);
            return Ok(Vec::new());
        }
        // Of too many rows, each step takes others.
        let place = |at: usize| (at + state.iterations) % free.len();
        let rows: Vec<usize> = evenly_spaced(free.len(), MAX_ROWS).map(|at| free[place(at)]).collect();
        let targets = exact_step(self.space, state, &rows)?;
        if targets.is_empty() {
            self.patience *= DISAPPOINTMENT;
        }
        self.spent = 0.0;
        self.next_look = due / 2.0;
        Ok(targets)
    }
}

/// The new β of each of the free `rows` that moves; none unless the objective surely gains.
fn exact_step(space: &Space<'_>, state: &State<'_>, rows: &[usize]) -> Result<Vec<(usize, f64)>> {
    let size = rows.len();
    let places: Vec<usize> = (0..size).collect();
    let mut kernel = vec![0.0; size * size];
    let matrix = KernelMatrix::<f64>::new(space.function, space.select(rows).points(), space.monitor);
    matrix.rows(&places, places.clone(), kernel.chunks_mut(size).collect())?;
    let Some(factor) = Factor::new(&kernel, size, space)? else { return Ok(Vec::new()) };

    let mut path = Path::new(factor, state, rows);
    let gradient = path.gradient.clone();
    while path.advance() {
        space.monitor.poll()?;
    }
    let steps: Vec<f64> = rows.iter().zip(&path.beta).map(|(&row, beta)| beta - state.beta[row]).collect();
    let curvature: f64 = kernel.chunks(size).zip(&steps).map(|(line, step)| step * dot(line, &steps)).sum();
    let gains = dot(&gradient, &steps) - curvature / 2.0 > 0.0;
    Ok(rows.iter().copied().zip(path.beta).filter(|&(row, beta)| gains && beta != state.beta[row]).collect())
}

/// The Cholesky factor of the kernel, scaled to a unit diagonal so that far rows do not drown the others.
struct Factor {
    /// Column-major, in the lower triangle.
    lower: Vec<f64>,
    scales: Vec<f64>,
}

impl Factor {
    fn new(kernel: &[f64], size: usize, space: &Space<'_>) -> Result<Option<Self>> {
        let diagonal = || kernel.iter().step_by(size + 1).copied();
        // A row at the origin has no scale of its own.
        let least = diagonal().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(1.0);
        let scales: Vec<f64> = diagonal().map(|value| value.max(least).sqrt().recip()).collect();
        for ridge in RIDGES {
            let mut lower = kernel.to_vec();
            for (column, values) in lower.chunks_mut(size).enumerate() {
                values.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale * scales[column]);
                values[column] += ridge;
            }
            if factor_in_place(&mut lower, size, &|| space.monitor.poll())? {
                return Ok(Some(Self { lower, scales }));
            }
        }
        Ok(None)
    }

    /// L⁻¹·values.
    fn forward(&self, mut values: Vec<f64>) -> Vec<f64> {
        values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        dispatch!(|simd| for (at, column) in self.lower.chunks(values.len()).enumerate() {
            if values[at] != 0.0 {
                let value = values[at] / column[at];
                values[at] = value;
                add_rows(simd, &mut values[at + 1..], [-value], [&column[at + 1..]]);
            }
        });
        values
    }

    /// L⁻ᵀ·values.
    fn backward(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(|simd| for (at, column) in self.lower.chunks(values.len()).enumerate().rev() {
            values[at] = (values[at] - dot_with(simd, &column[at + 1..], &values[at + 1..])) / column[at];
        });
        values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        values
    }
}

/// The way to the optimum of some free rows. All vectors have a place for each of them.
struct Path {
    factor: Factor,
    beta: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    /// At the start, less each group's mean.
    gradient: Vec<f64>,
    /// The places of each group that are not held.
    moving: [Vec<usize>; GROUPS],
    /// An orthonormal basis of the constraints, and what is left of the Newton step, both in y.
    constraints: Vec<Vec<f64>>,
    remaining: Vec<f64>,
}

impl Path {
    fn new(factor: Factor, state: &State<'_>, rows: &[usize]) -> Self {
        let in_group = |group| (0..rows.len()).filter(|&at| state.program.group(rows[at]) == group).collect();
        let moving: [Vec<usize>; GROUPS] = std::array::from_fn(in_group);
        let mut gradient: Vec<f64> = rows.iter().map(|&row| state.gradient[row]).collect();
        for places in &moving {
            let mean = places.iter().map(|&at| gradient[at]).sum::<f64>() / places.len() as f64;
            places.iter().for_each(|&at| gradient[at] -= mean);
        }
        let mut path = Self {
            remaining: factor.forward(gradient.clone()),
            factor,
            beta: rows.iter().map(|&row| state.beta[row]).collect(),
            bounds: rows.iter().map(|&row| state.program.bounds[row]).collect(),
            gradient,
            moving: moving.clone(),
            constraints: Vec::new(),
        };
        moving.iter().filter(|places| !places.is_empty()).for_each(|places| path.keep_sum_of(places));
        path
    }

    /// Adds the constraint that the β in these places keep their sum.
    fn keep_sum_of(&mut self, places: &[usize]) {
        let mut indicator = vec![0.0; self.beta.len()];
        places.iter().for_each(|&at| indicator[at] = 1.0);
        let mut normal = self.factor.forward(indicator);
        // Gram–Schmidt is done twice, as the vectors are nearly dependent.
        for other in self.constraints.iter().chain(&self.constraints) {
            let overlap = dot(&normal, other);
            add_scaled(&mut normal, -overlap, other);
        }
        let length = dot(&normal, &normal).sqrt();
        normal.iter_mut().for_each(|value| *value /= length);
        let overlap = dot(&self.remaining, &normal);
        add_scaled(&mut self.remaining, -overlap, &normal);
        self.constraints.push(normal);
    }

    /// The rest of the Newton step, made to keep the constraints exactly.
    fn direction(&self) -> Vec<f64> {
        let rough = self.factor.backward(self.remaining.clone());
        let mut direction = vec![0.0; rough.len()];
        for places in self.moving.iter().filter(|places| places.len() > 1) {
            // The excess is taken from where it changes the gradient least.
            let weight = |at: usize| self.factor.scales[at].powi(2);
            let excess = places.iter().map(|&at| rough[at]).sum::<f64>()
                / places.iter().map(|&at| weight(at)).sum::<f64>();
            places.iter().for_each(|&at| direction[at] = rough[at] - excess * weight(at));
        }
        direction
    }

    /// Moves to the first bound and holds that row, or to the optimum. Returns whether there is more to do.
    fn advance(&mut self) -> bool {
        let direction = self.direction();
        if !direction.iter().all(|value| value.is_finite()) {
            return false;
        }
        let bound = |at: usize| if direction[at] > 0.0 { self.bounds[at].1 } else { self.bounds[at].0 };
        let room = |at: usize| (bound(at) - self.beta[at]) / direction[at];
        let moving = self.moving.iter().flatten().copied().filter(|&at| direction[at] != 0.0);
        let blocking = moving.min_by(|&a, &b| room(a).total_cmp(&room(b))).filter(|&at| room(at) < 1.0);
        let length = blocking.map_or(1.0, room);
        let held = blocking.map(|at| (at, bound(at)));
        for ((beta, change), (lower, upper)) in self.beta.iter_mut().zip(&direction).zip(&self.bounds) {
            *beta = (*beta + length * change).clamp(*lower, *upper);
        }
        let Some((at, bound)) = held else { return false };
        self.beta[at] = bound;
        self.moving.iter_mut().for_each(|places| places.retain(|&other| other != at));
        self.remaining.iter_mut().for_each(|value| *value *= 1.0 - length);
        self.keep_sum_of(&[at]);
        true
    }
}
