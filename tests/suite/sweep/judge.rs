//! Judges a fit from its public parts and the data, with none of the crate's arguments.
//!
//! A linear model is convicted by a point with a lower objective, and a kernel model by the KKT conditions.

use maxmargin::{
    ndarray::{Array1, Array2, ArrayView1},
    prelude::*,
};

use super::problems::Problem;

/// Σ a·b, with twice the digits of `f64` along the way.
fn exact_dot(terms: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut sum = 0.0f64;
    let mut lost = 0.0;
    for (a, b) in terms {
        let product = a * b;
        let next = sum + product;
        lost += a.mul_add(b, -product)
            + if sum.abs() > product.abs() { sum - next + product } else { product - next + sum };
        sum = next;
    }
    sum + lost
}

fn median(values: ArrayView1<'_, f64>) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Log,
    Hinge,
    SquaredHinge,
}

pub struct Objective<'a> {
    pub problem: &'a Problem,
    pub loss: Loss,
    pub c: f64,
    pub l1_ratio: f64,
    pub intercept: bool,
}

/// Coefficients with a row for each output, and intercepts.
pub type Line = (Array2<f64>, Array1<f64>);

impl Objective<'_> {
    fn scores(&self, (w, b): &Line) -> Array2<f64> {
        let x = &self.problem.x;
        let terms = |row: usize, output: usize| {
            x.row(row).into_iter().copied().zip(w.row(output).into_iter().copied()).chain([(1.0, b[output])])
        };
        // A softmax reads only differences, which rounding would spoil if a far cell made all scores huge.
        let is_softmax = matches!(self.loss, Loss::Log) && b.len() > 1;
        Array2::from_shape_fn((x.nrows(), b.len()), |(row, output)| {
            let own = terms(row, self.problem.y[row].min(b.len() - 1)).filter(|_| is_softmax);
            exact_dot(terms(row, output).chain(own.map(|(value, weight)| (-value, weight))))
        })
    }

    fn of_row(&self, scores: ArrayView1<'_, f64>, class: usize) -> f64 {
        let sign = |output: usize| if class == output + usize::from(scores.len() == 1) { 1.0 } else { -1.0 };
        let slacks = scores.iter().enumerate().map(|(output, score)| (1.0 - sign(output) * score).max(0.0));
        match self.loss {
            Loss::Hinge => slacks.sum(),
            Loss::SquaredHinge => slacks.map(|slack| slack * slack).sum(),
            Loss::Log if scores.len() == 1 => {
                (-sign(0) * scores[0]).max(0.0) + (-scores[0].abs()).exp().ln_1p()
            }
            Loss::Log => {
                let top = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap();
                let others =
                    (0..scores.len()).filter(|&at| at != top).map(|at| (scores[at] - scores[top]).exp());
                scores[top] - scores[class] + others.sum::<f64>().ln_1p()
            }
        }
    }

    fn with_scores(&self, w: &Array2<f64>, scores: &Array2<f64>) -> f64 {
        let rows = scores.outer_iter().zip(&self.problem.y).zip(&self.problem.weights);
        let loss: f64 = rows.map(|((scores, &class), weight)| weight * self.of_row(scores, class)).sum();
        let penalty: f64 =
            w.iter().map(|w| (1.0 - self.l1_ratio) * w * w / 2.0 + self.l1_ratio * w.abs()).sum();
        if self.c.is_finite() { penalty + self.c * loss } else { loss }
    }

    pub fn value(&self, line: &Line) -> f64 {
        self.with_scores(&line.0, &self.scores(line))
    }

    /// The least value that steps of every size along one coefficient find, for some of the coefficients.
    pub fn least_nearby(&self, line: &Line) -> f64 {
        const COLUMNS: usize = 12;
        let x = &self.problem.x;
        let scores = self.scores(line);
        let mut best = (self.with_scores(&line.0, &scores), line.clone());
        for (output, column) in (0..line.1.len())
            .flat_map(|output| (0..x.ncols().min(COLUMNS)).map(move |column| (output, column)))
        {
            let centre = if self.intercept { median(x.column(column)) } else { 0.0 };
            for step in (-7..2).flat_map(|power| [1.0, -1.0].map(|sign| sign * 10f64.powi(power))) {
                let mut moved = line.clone();
                moved.0[[output, column]] += step;
                moved.1[output] -= step * centre;
                let mut scores = scores.clone();
                scores.column_mut(output).scaled_add(step, &(&x.column(column) - centre));
                let value = self.with_scores(&moved.0, &scores);
                if value < best.0 {
                    best = (value, moved);
                }
            }
        }
        self.value(&best.1)
    }
}

/// The kernel between two rows.
fn kernel_value(kernel: &Kernel, a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    let product = || exact_dot(a.iter().copied().zip(b.iter().copied()));
    match (kernel.gamma(), kernel.degree(), kernel.coef0()) {
        (None, ..) => product(),
        (Some(gamma), Some(degree), Some(coef0)) => (gamma * product() + coef0).powi(degree as i32),
        (Some(gamma), None, Some(coef0)) => (gamma * product() + coef0).tanh(),
        (Some(gamma), ..) => (-gamma * a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp(),
    }
}

/// The largest KKT violation of any machine beyond this function's own rounding.
/// `c` is `None` for a ν-SVC, whose bound is then the largest |β| over its weight.
pub fn kkt_violation(svc: &Svc<usize>, problem: &Problem, c: Option<f64>) -> f64 {
    let Problem { y, weights, .. } = problem;
    let kernel = svc.fitted_kernel().unwrap();
    let mut x = problem.x.clone();
    let mut shift = Array1::zeros(x.ncols());
    if kernel.gamma().is_none() {
        // As β sums to 0, a shift changes only the intercept, and it spares the products from cancelling.
        shift = x.columns().into_iter().map(median).collect();
        x -= &shift;
    }
    let mut worst = 0.0f64;
    for (number, machine) in svc.machines().unwrap().iter().enumerate() {
        let support =
            || machine.support_indices().iter().copied().zip(machine.dual_coefficients().iter().copied());
        let bound =
            c.unwrap_or_else(|| support().map(|(row, beta)| beta.abs() / weights[row]).fold(0.0, f64::max));
        // For each class, the highest gradient that may rise and the lowest that may fall.
        let mut extremes = [[f64::NEG_INFINITY, f64::INFINITY]; 2];
        for row in (0..y.len()).filter(|&row| y[row] == machine.classes().0 || y[row] == machine.classes().1)
        {
            let sign = if y[row] == machine.classes().1 { 1.0 } else { -1.0 };
            let terms: Vec<_> =
                support().map(|(at, beta)| (beta, kernel_value(kernel, x.row(at), x.row(row)))).collect();
            let rounding =
                4.0 * f64::EPSILON * terms.iter().map(|(a, b)| (a * b).powi(2)).sum::<f64>().sqrt();
            let gradient = sign - exact_dot(terms.into_iter());
            let alpha = support().find(|term| term.0 == row).map_or(0.0, |term| sign * term.1);
            let cap = bound * weights[row];
            assert!(alpha >= 0.0 && alpha <= cap * (1.0 + 1e-12), "α is {alpha}, and its cap {cap}");
            let movable = [alpha < cap * (1.0 - 1e-12), alpha > 0.0];
            let [highest, lowest] = &mut extremes[usize::from(c.is_none() && sign > 0.0)];
            if movable[usize::from(sign < 0.0)] {
                *highest = highest.max(gradient - rounding);
            }
            if movable[usize::from(sign > 0.0)] {
                *lowest = lowest.min(gradient + rounding);
            }
        }
        worst = extremes.iter().map(|[highest, lowest]| highest - lowest).fold(worst, f64::max);
        // The intercept must lie between those too. It is shifted by the w that scores rows, as an offset would magnify
        // any difference from a w that is summed here.
        let w = svc.coefficients().map(|all| all.row(number).to_vec()).unwrap_or_default();
        let products = w.into_iter().zip(shift.iter().copied());
        let terms = Vec::from_iter(products.chain([(1.0, machine.intercept())]));
        let rounding = 4.0 * f64::EPSILON * terms.iter().map(|(a, b)| (a * b).abs()).sum::<f64>();
        let intercept = exact_dot(terms.into_iter());
        let miss = |[highest, lowest]: [f64; 2]| (highest - intercept).max(intercept - lowest) - rounding;
        worst = extremes.map(miss).into_iter().fold(worst, f64::max);

        let size: f64 = support().map(|term| term.1.abs()).sum();
        assert!(support().map(|term| term.1).sum::<f64>().abs() <= 1e-9 * size, "β does not sum to 0");
    }
    worst
}
