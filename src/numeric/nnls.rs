//! Non-negative least squares, by Lawson and Hanson's active set method (Solving Least Squares Problems, 1974, chapter 23).
//!
//! It minimises ‖g + Σ λᵢaᵢ‖ over λ ≥ 0. The caller chooses which column aᵢ enters next, so it need never hold all columns.
//! The columns with λᵢ > 0 are kept with their QR factorisation: Gram–Schmidt adds a column, and Givens rotations remove one.

use super::vector::{add_scaled, dot};

/// A column depends on the active ones if they leave less than this fraction of its length unexplained.
const MIN_INDEPENDENCE: f64 = 1e-12;

/// The least-squares solution on the active columns, all of whose weights are positive.
pub(crate) struct Nnls {
    offset: Vec<f64>,
    columns: Vec<Vec<f64>>,
    weights: Vec<f64>,
    /// The orthonormal columns of Q.
    q: Vec<Vec<f64>>,
    /// The columns of the upper triangle R, each without the zeros below the diagonal.
    r: Vec<Vec<f64>>,
}

impl Nnls {
    /// Starts at λ = 0, where the residual is the `offset` g.
    pub(crate) fn new(offset: Vec<f64>) -> Self {
        Self { offset, columns: Vec::new(), weights: Vec::new(), q: Vec::new(), r: Vec::new() }
    }

    /// The residual g + Σ λᵢaᵢ, by projection. It is orthogonal to the active columns however small it is.
    pub(crate) fn projected_residual(&self) -> Vec<f64> {
        let mut residual = self.offset.clone();
        self.orthogonalise(&mut residual);
        residual
    }

    /// The residual g + Σ λᵢaᵢ, summed from the weights, so that it does not rest on the factorisation.
    pub(crate) fn summed_residual(&self) -> Vec<f64> {
        let mut residual = self.offset.clone();
        for (column, &weight) in self.columns.iter().zip(&self.weights) {
            add_scaled(&mut residual, weight, column);
        }
        residual
    }

    /// Makes `column` active, whose product with the residual must be negative, and drops the columns whose weights fall to 0.
    /// A column that depends on the active ones changes nothing.
    pub(crate) fn add(&mut self, column: Vec<f64>) {
        let mut remainder = column.clone();
        let mut coordinates = self.orthogonalise(&mut remainder);
        let length = dot(&remainder, &remainder).sqrt();
        if length <= MIN_INDEPENDENCE * dot(&column, &column).sqrt() {
            return;
        }
        remainder.iter_mut().for_each(|value| *value /= length);
        coordinates.push(length);
        self.q.push(remainder);
        self.r.push(coordinates);
        self.columns.push(column);
        self.weights.push(0.0);
        loop {
            let target = self.unconstrained_weights();
            let Some((blocking, step)) = self.first_to_reach_zero(&target) else {
                self.weights = target;
                return;
            };
            for (weight, target) in self.weights.iter_mut().zip(target) {
                *weight = (*weight + step * (target - *weight)).max(0.0);
            }
            self.remove(blocking);
        }
    }

    /// Subtracts from `vector` its projection on the active columns, and returns that projection's coordinates in Q.
    /// The second pass removes what rounding left of the first.
    fn orthogonalise(&self, vector: &mut [f64]) -> Vec<f64> {
        let mut coordinates = vec![0.0; self.q.len()];
        for _ in 0..2 {
            for (axis, coordinate) in self.q.iter().zip(&mut coordinates) {
                let along = dot(axis, vector);
                add_scaled(vector, -along, axis);
                *coordinate += along;
            }
        }
        coordinates
    }

    /// Solves Rλ = −Qᵀg.
    fn unconstrained_weights(&self) -> Vec<f64> {
        let mut weights: Vec<f64> = self.q.iter().map(|axis| -dot(axis, &self.offset)).collect();
        for (index, column) in self.r.iter().enumerate().rev() {
            let weight = weights[index] / column[index];
            weights[index] = weight;
            add_scaled(&mut weights[..index], -weight, &column[..index]);
        }
        weights
    }

    /// The first weight that reaches 0 on the way to `target`, and the fraction of the way at which it does.
    fn first_to_reach_zero(&self, target: &[f64]) -> Option<(usize, f64)> {
        let pairs = self.weights.iter().zip(target).enumerate().filter(|(_, (_, target))| **target <= 0.0);
        let steps = pairs.map(|(index, (now, target))| (index, now / (now - target).max(f64::MIN_POSITIVE)));
        steps.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Drops an active column. Each later column of R then has one entry below the diagonal, which a rotation removes.
    fn remove(&mut self, index: usize) {
        self.columns.remove(index);
        self.weights.remove(index);
        self.r.remove(index);
        for row in index..self.r.len() {
            let (diagonal, below) = (self.r[row][row], self.r[row][row + 1]);
            let length = diagonal.hypot(below);
            let (cos, sin) = (diagonal / length, below / length);
            let rotated = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
            for column in &mut self.r[row..] {
                (column[row], column[row + 1]) = rotated(column[row], column[row + 1]);
            }
            self.r[row].pop();
            let (upper, lower) = self.q.split_at_mut(row + 1);
            for (a, b) in upper[row].iter_mut().zip(&mut lower[0]) {
                (*a, *b) = rotated(*a, *b);
            }
        }
        self.q.pop();
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn the_solution_meets_the_optimality_conditions() {
        let mut random = generator(0);
        for size in (1..12).cycle().take(200) {
            let mut vector = || Vec::from_iter((0..size).map(|_| random.random_range(-1.0..1.0)));
            let columns = Vec::from_iter((0..2 * size).map(|_| vector()));
            let mut solver = Nnls::new(vector());
            let violated = |solver: &Nnls| {
                let residual = solver.projected_residual();
                columns.iter().find(|column| dot(column, &residual) < -1e-10).cloned()
            };
            for _ in 0..1000 {
                let Some(column) = violated(&solver) else { break };
                solver.add(column);
            }
            assert_eq!(violated(&solver), None);
            assert!(solver.weights.iter().all(|&weight| weight > 0.0));
            let residual = solver.summed_residual();
            assert!(solver.columns.iter().all(|column| dot(column, &residual).abs() < 1e-9));
        }
    }
}
