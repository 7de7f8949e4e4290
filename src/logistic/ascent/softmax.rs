//! The dual variables for more than two classes, in `f32` with the classes across the SIMD lanes. A row's is a distribution
//! p, which is kept with its logarithms t.

use super::duals::{Duals, squares};
use crate::{
    logistic::loss::LogLoss,
    numeric::{
        aligned::Aligned,
        math::exp2,
        simd::{Simd, dispatch, lanes, prefetch, vectors, vectors_mut},
    },
    optimize::{Design, READ_AHEAD},
};

/// The logarithm from which a wrong class starts at a row's first visit.
const FIRST_LOGARITHM: f32 = -5.0;
/// A Newton step raises a logarithm by at most this, because its probability grows exponentially.
const MAX_RISE: f32 = 1.0;
/// A logarithm may always rise to this, since its probability is then still small.
const SMALL_LOGARITHM: f32 = -3.0;
/// A Newton step is the last of a visit if its product with the change of p is below this.
const SHORT_STEP: f32 = 0.01;
/// The limit on Newton steps in one visit. The next visit goes on from there.
const MAX_STEPS: usize = 20;

pub(super) struct Softmax<'a> {
    design: &'a Design<'a>,
    loss: &'a LogLoss,
    squares: Vec<f64>,
    rho: f32,
    /// The number of classes, padded to whole SIMD vectors. Each *line* below has this length.
    stride: usize,
    /// A line for each column.
    weights: Aligned<f32>,
    /// Two lines for each row: t and p.
    duals: Aligned<f32>,
    is_new: Vec<bool>,
    intercepts: Aligned<f32>,
    imbalance: Aligned<f32>,
    /// 1 for each class, and 0 for the padding.
    used: Aligned<f32>,
}

impl<'a> Softmax<'a> {
    pub(super) fn new(design: &'a Design<'a>, loss: &'a LogLoss, rho: f64) -> Self {
        let stride = dispatch!(|simd| loss.classes.next_multiple_of(lanes::<f32, _>(simd)));
        let [weights, mut duals, intercepts, imbalance, mut used] =
            [design.width(), 2 * design.rows(), 1, 1, 1].map(|lines| Aligned::zeros(lines * stride));
        used[..loss.classes].fill(1.0);
        for (dual, &target) in duals.chunks_mut(2 * stride).zip(&loss.targets) {
            dual[..loss.classes].fill(FIRST_LOGARITHM);
            (dual[target], dual[stride + target]) = (0.0, 1.0);
        }
        let is_new = vec![true; design.rows()];
        Self {
            design,
            loss,
            squares: squares(design),
            rho: rho as f32,
            stride,
            weights,
            duals,
            is_new,
            intercepts,
            imbalance,
            used,
        }
    }

    #[inline(always)]
    fn visit_with<S: Simd>(&mut self, simd: S, rows: &[usize], gaps: &mut [f64]) {
        let zero = simd.splat_f32s(0.0);
        let count = self.stride / lanes::<f32, S>(simd);
        let [mut scores, mut old, mut scratch] = [vec![zero; count], vec![zero; count], vec![zero; count]];
        let (intercepts, used) = (vectors(simd, &self.intercepts), vectors(simd, &self.used));
        let (weights, imbalance) =
            (vectors_mut(simd, &mut self.weights), vectors_mut(simd, &mut self.imbalance));
        let mut reader = self.design.reader();
        for (at, &index) in rows.iter().enumerate() {
            if let Some(&soon) = rows.get(at + READ_AHEAD) {
                reader.prefetch(soon);
                prefetch(&self.duals[2 * soon * self.stride..][..2 * self.stride]);
            }
            let row = reader.row(index);
            let entries = (row.columns.unwrap_or_default(), row.values);
            for j in 0..count {
                scores[j] = simd.mul_add_e_f32s(simd.splat_f32s(self.rho), imbalance[j], intercepts[j]);
            }
            by_groups::<S, false>(simd, entries, weights, &mut scores);

            let cost = self.loss.costs[index] as f32;
            let (t, p) =
                vectors_mut(simd, &mut self.duals)[2 * index * count..][..2 * count].split_at_mut(count);
            old.copy_from_slice(p);
            let curvature = simd.splat_f32s(cost * (self.squares[index] as f32 + self.rho));
            let mut visit =
                Visit { simd, used, scores: &scores, old: &old, curvature, t, p, scratch: &mut scratch };
            if std::mem::take(&mut self.is_new[index]) {
                visit.normalise();
            }
            gaps[at] = f64::from(cost * visit.maximise());

            for j in 0..count {
                old[j] = simd.mul_f32s(simd.splat_f32s(cost), simd.sub_f32s(old[j], p[j]));
                imbalance[j] = simd.add_f32s(imbalance[j], old[j]);
            }
            by_groups::<S, true>(simd, entries, weights, &mut old);
        }
    }
}

/// With `ADDS`, adds `line` times each of a row's `entries` to the `weights` of its column. Otherwise adds those weights
/// times the entries to `line`.
#[inline(always)]
fn by_groups<S: Simd, const ADDS: bool>(
    simd: S,
    entries: (&[u32], &[f64]),
    weights: &mut [S::f32s],
    line: &mut [S::f32s],
) {
    /// The number of SIMD vectors of a line that are kept in registers at a time.
    const GROUP: usize = 4;
    let count = line.len();
    for (at, line) in line.chunks_mut(GROUP).enumerate() {
        let weights = (&mut weights[GROUP * at..], count);
        match line.len() {
            1 => group::<S, ADDS, 1>(simd, entries, weights, line),
            2 => group::<S, ADDS, 2>(simd, entries, weights, line),
            3 => group::<S, ADDS, 3>(simd, entries, weights, line),
            _ => group::<S, ADDS, GROUP>(simd, entries, weights, line),
        }
    }
}

#[inline(always)]
fn group<S: Simd, const ADDS: bool, const N: usize>(
    simd: S,
    (columns, values): (&[u32], &[f64]),
    (weights, count): (&mut [S::f32s], usize),
    line: &mut [S::f32s],
) {
    let mut held = line.as_chunks::<N>().0[0];
    for (&column, &value) in columns.iter().zip(values) {
        let value = simd.splat_f32s(value as f32);
        for (held, weight) in held.iter_mut().zip(&mut weights[column as usize * count..][..N]) {
            if ADDS {
                *weight = simd.mul_add_e_f32s(value, *held, *weight);
            } else {
                *held = simd.mul_add_e_f32s(value, *weight, *held);
            }
        }
    }
    line.copy_from_slice(&held);
}

/// The maximisation over one row's p. It solves t + curvature · (p − `old`) = `scores` + a constant.
struct Visit<'a, S: Simd> {
    simd: S,
    used: &'a [S::f32s],
    scores: &'a [S::f32s],
    old: &'a [S::f32s],
    curvature: S::f32s,
    t: &'a mut [S::f32s],
    p: &'a mut [S::f32s],
    scratch: &'a mut [S::f32s],
}

impl<S: Simd> Visit<'_, S> {
    /// Takes Newton steps on t. Returns the term that the row had in the duality gap, for a cost of 1.
    #[inline(always)]
    fn maximise(&mut self) -> f32 {
        let simd = self.simd;
        let (zero, one) = (simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        let mut gap = 0.0;
        for step in 0..MAX_STEPS {
            // The constant is the one for which the step keeps the sum of p.
            let (mut total, mut weighted) = (zero, zero);
            for j in 0..self.t.len() {
                let excess = simd.sub_f32s(self.t[j], self.scores[j]);
                self.scratch[j] =
                    simd.mul_add_e_f32s(self.curvature, simd.sub_f32s(self.p[j], self.old[j]), excess);
                let weight = simd.div_f32s(self.p[j], simd.mul_add_e_f32s(self.curvature, self.p[j], one));
                total = simd.add_f32s(total, weight);
                weighted = simd.mul_add_e_f32s(weight, self.scratch[j], weighted);
            }
            let constant = simd.splat_f32s(simd.reduce_sum_f32s(weighted) / simd.reduce_sum_f32s(total));
            let (mut squares, mut size) = (zero, zero);
            for j in 0..self.t.len() {
                let residual = simd.mul_f32s(self.used[j], simd.sub_f32s(constant, self.scratch[j]));
                squares = simd.mul_add_e_f32s(simd.mul_f32s(self.p[j], residual), residual, squares);
                let change = simd.div_f32s(residual, simd.mul_add_e_f32s(self.curvature, self.p[j], one));
                let max_rise = simd.max_f32s(
                    simd.splat_f32s(MAX_RISE),
                    simd.sub_f32s(simd.splat_f32s(SMALL_LOGARITHM), self.t[j]),
                );
                self.t[j] = simd.add_f32s(self.t[j], simd.min_f32s(change, max_rise));
                size = simd.sub_f32s(size, simd.mul_f32s(self.p[j], change));
                self.scratch[j] = change;
            }
            if step == 0 {
                gap = simd.reduce_sum_f32s(squares) / 2.0;
            }
            self.normalise();
            for j in 0..self.t.len() {
                size = simd.mul_add_e_f32s(self.p[j], self.scratch[j], size);
            }
            if simd.reduce_sum_f32s(size) < SHORT_STEP {
                break;
            }
        }
        gap
    }

    /// Sets p from t, and scales it to sum to 1.
    #[inline(always)]
    fn normalise(&mut self) {
        let simd = self.simd;
        let mut total = simd.splat_f32s(0.0);
        for j in 0..self.t.len() {
            let power = simd.mul_f32s(self.t[j], simd.splat_f32s(std::f32::consts::LOG2_E));
            self.p[j] = simd.mul_f32s(self.used[j], exp2::<f32, S>(simd, power));
            total = simd.add_f32s(total, self.p[j]);
        }
        let total = simd.reduce_sum_f32s(total);
        let (factor, shift) = (simd.splat_f32s(total.recip()), simd.splat_f32s(-total.ln()));
        for j in 0..self.t.len() {
            self.p[j] = simd.mul_f32s(self.p[j], factor);
            self.t[j] = simd.mul_add_e_f32s(self.used[j], shift, self.t[j]);
        }
    }
}

impl Duals for Softmax<'_> {
    fn visit(&mut self, rows: &[usize], gaps: &mut [f64]) {
        dispatch!(|simd| self.visit_with(simd, rows, gaps));
    }

    fn end_sweep(&mut self) -> f64 {
        self.intercepts
            .iter_mut()
            .zip(&*self.imbalance)
            .for_each(|(intercept, imbalance)| *intercept += self.rho * imbalance);
        self.imbalance.iter().map(|&imbalance| f64::from(self.rho * imbalance * imbalance)).sum()
    }

    fn loss(&self) -> f64 {
        let rows = self.duals.chunks(2 * self.stride).zip(self.loss.targets.iter().zip(&self.loss.costs));
        rows.map(|(t, (&target, cost))| -cost * f64::from(t[target])).sum()
    }

    fn theta(&self) -> Vec<f64> {
        let mut theta = Vec::with_capacity(self.design.size() * self.loss.classes);
        for line in self.intercepts.chunks(self.stride).chain(self.weights.chunks(self.stride)) {
            theta.extend(line[..self.loss.classes].iter().map(|&value| f64::from(value)));
        }
        theta
    }

    /// The entry of each row's own class lacks its −cost, because the certificate derives that entry from the others.
    fn derivatives(&self) -> Vec<f64> {
        let mut derivatives = Vec::with_capacity(self.design.rows() * self.loss.classes);
        for (dual, cost) in self.duals.chunks(2 * self.stride).zip(&self.loss.costs) {
            derivatives.extend(dual[self.stride..][..self.loss.classes].iter().map(|&p| cost * f64::from(p)));
        }
        derivatives
    }
}
