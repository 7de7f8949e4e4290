//! Subgradient descent on f = Σ βⱼ K(xⱼ, ·) + b, where a step for row j adds to βⱼ alone.

use super::{
    Subgradient,
    iterate::Iterate,
    passes::{Basis, Passes},
};
use crate::{
    Result,
    classifier::{progress::Watcher, settings::Resolved},
    linalg::{
        aligned::Aligned,
        simd::{PADDING, Simd},
        vector::{add_rows, dot},
    },
    optimize::{
        Penalty,
        dual::{Certified, DualLoss, balance},
    },
    svm::{
        Loss,
        forms::{Binary, Dual},
        kernel::{gram::Gram, terms::Terms},
    },
};

/// What the schedule takes for the number of columns.
const DIMENSIONS: f64 = 10.0;

/// The scores of a block of rows, and the kernel among them that keeps those current.
struct Expansion<'a> {
    gram: &'a Gram<'a, f64>,
    products: Vec<f64>,
    block: Aligned<f64>,
}

fn sums(gram: &Gram<'_, f64>, rows: &[usize], beta: &[f64]) -> Vec<f64> {
    gram.sum(rows, Terms::computed(beta.iter().copied().enumerate().filter(|term| term.1 != 0.0)))
}

impl Basis for Expansion<'_> {
    fn prepare(&mut self, rows: &[usize], iterate: &Iterate, stepping: bool) {
        let stride = rows.len().next_multiple_of(PADDING);
        self.products = sums(self.gram, rows, &iterate.values);
        self.block.reuse(if stepping { rows.len() * stride } else { 0 });
        if stepping {
            self.gram.rows(rows, rows.to_vec(), self.block.chunks_mut(stride).collect());
        }
    }

    #[inline(always)]
    fn product<S: Simd>(&mut self, _: S, place: usize, _: usize, _: &mut Iterate) -> f64 {
        self.products[place]
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, place: usize, row: usize, amount: f64, iterate: &mut Iterate) {
        iterate.targets(amount).into_iter().for_each(|(factor, target)| target[row] += factor);
        if let Some(line) = self.block.chunks(self.products.len().next_multiple_of(PADDING)).nth(place) {
            add_rows(simd, &mut self.products, [amount], [line]);
        }
    }
}

pub(in crate::svm) fn fit(
    binary: &Binary<'_>,
    config: &Subgradient,
    settings: &Resolved,
    watcher: &mut Watcher<'_>,
) -> Result<Dual> {
    let (function, signs, points) = (binary.space.function, &binary.signs[..], binary.space.points::<f64>());
    let (roots, count) = (points.magnitudes(function)?.roots, signs.len() as f64);
    let (gram, all) = (Gram::new(function, points), (0..signs.len()).collect::<Vec<_>>());
    let costs: Vec<f64> = binary.weights.iter().map(|weight| settings.c * weight).collect();
    let (total_cost, square) = (costs.iter().sum::<f64>(), dot(&roots, &roots) / count);
    let passes = Passes {
        config,
        signs,
        costs: &costs,
        mean_cost: total_cost / count,
        penalty: Penalty { ridge: 1.0 / total_cost, lasso: 0.0 },
        square: if square > 0.0 { square } else { 1.0 },
        columns: DIMENSIONS,
        constant: 1.0,
    };
    let mut squared_norm = 0.0;
    let bounds = |theta: &[f64], alpha: &[f64]| {
        let scores = sums(&gram, &all, &theta[1..]);
        squared_norm = dot(&theta[1..], &scores);
        let losses: f64 =
            all.iter().map(|&row| costs[row] * Loss::Hinge.loss(signs[row] * (scores[row] + theta[0]))).sum();
        let mut alpha = alpha.to_vec();
        balance(&mut alpha, signs);
        let beta: Vec<f64> = alpha.iter().zip(signs).map(|(alpha, sign)| alpha * sign).collect();
        (squared_norm / 2.0 + losses, alpha.iter().sum::<f64>() - dot(&beta, &sums(&gram, &all, &beta)) / 2.0)
    };
    let mut basis = Expansion { gram: &gram, products: Vec::new(), block: Aligned::default() };
    let Certified { mut theta, report, .. } =
        passes.run(&mut basis, Iterate::new(signs.len(), false), settings, watcher, bounds)?;
    Ok(Dual { intercept: theta.remove(0), beta: theta, squared_norm, report })
}
