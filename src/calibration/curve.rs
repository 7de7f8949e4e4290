//! The map from one score to the log-odds of one class.

use ndarray::ArrayView1;

use super::Method;
use crate::{
    classifier::scores::log_sigmoid,
    error::{Error, Result},
    formula::{Arithmetic, Formula, Function, Value},
    labels::weights::unit_weight,
    numeric::{
        math::{interpolated, sublinear_log},
        quantile::{ascending, quantile},
    },
};

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Curve {
    /// The log-odds are slope · (score − centre) + intercept. A `knee` is the magnitude beyond which scores are
    /// compressed logarithmically: if there is one, the score is first divided by it and passed through [`sublinear_log`].
    Sigmoid {
        centre: f64,
        slope: f64,
        intercept: f64,
        #[cfg_attr(feature = "serde", serde(default))]
        knee: Option<f64>,
    },
    /// The (score, probability) knots of a piecewise linear function, in ascending order of score.
    Isotonic(Vec<(f64, f64)>),
}

/// The minimum slope of a sigmoid, for scores with a mean absolute deviation of 1. It preserves the order of the
/// scores, and changes no probability by more than a few millionths.
const MIN_SLOPE: f64 = 1e-6;

/// The scores have outliers if their largest magnitude exceeds the median by this factor. A few outliers would
/// determine the slope of a plain sigmoid.
const OUTLIER_FACTOR: f64 = 10.0;
/// The knees that are tried for scores with outliers, as multiples of the median magnitude.
const KNEES: [f64; 5] = [8.0, 2.0, 0.5, 0.125, 0.031_25];
/// A knee is used only if it reduces the log loss below this fraction of the plain sigmoid's, so that a marginal gain
/// does not change the form of the curve.
const MAX_LOSS_FRACTION: f64 = 0.95;

/// The maximum magnitude of the log-odds, which keeps their differences finite.
const MAX_LOG_ODDS: f64 = 1e300;

/// A score, its target probability and its weight.
type Sample = (f64, f64, f64);

impl Curve {
    pub(super) fn fit(
        method: Method,
        scores: ArrayView1<'_, f64>,
        signs: &[f64],
        weights: &[f64],
    ) -> Result<Self> {
        if let Some((row, &value)) = scores.iter().enumerate().find(|(_, score)| !score.is_finite()) {
            return Err(Error::InvalidScore {
                row,
                value,
                expected: "`Calibrated` a model whose scores are finite",
            });
        }
        let total =
            |sign: f64| signs.iter().zip(weights).filter(|row| *row.0 == sign).map(|row| row.1).sum::<f64>();
        // Weights that are fractions rather than counts must not pull Platt's targets towards ½.
        let unit = unit_weight(weights);
        let targets = [unit / (total(-1.0) + 2.0 * unit), 1.0 - unit / (total(1.0) + 2.0 * unit)]
            .map(|p| p.clamp(1e-15, 1.0 - 1e-15));
        let samples = scores
            .iter()
            .zip(signs)
            .zip(weights)
            .map(|((&score, &sign), &weight)| (score, targets[usize::from(sign > 0.0)], weight));
        Ok(if method == Method::Isotonic {
            isotonic(samples.collect())
        } else {
            robust_sigmoid(samples.collect())
        })
    }

    pub(super) fn log_odds(&self, score: f64) -> f64 {
        match self {
            Self::Sigmoid { centre, slope, intercept, knee } => {
                let score = knee.map_or(score, |knee| sublinear_log(score / knee));
                (slope * (score - centre) + intercept).clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)
            }
            Self::Isotonic(knots) => {
                let p = interpolated(knots, score);
                (p / (1.0 - p)).ln()
            }
        }
    }

    /// Adds to `formula` the log-odds of each column of `scores`, by that column's curve.
    pub(super) fn write_all(curves: &[Self], formula: &mut Formula, scores: Value) -> Result<Value> {
        let terms = |curve: &Self| match *curve {
            Self::Sigmoid { centre, slope, intercept, knee: None } => Some([-centre, slope, intercept]),
            _ => None,
        };
        if let Some(sigmoids) = curves.iter().map(terms).collect::<Option<Vec<_>>>() {
            let mut values = scores;
            for (at, arithmetic) in
                [Arithmetic::Add, Arithmetic::Multiply, Arithmetic::Add].into_iter().enumerate()
            {
                values = formula.each(values, arithmetic, sigmoids.iter().map(|terms| terms[at]))?;
            }
            return Ok(formula.map(values, Function::Limit(MAX_LOG_ODDS)));
        }
        let write_one = |(column, curve): (usize, &Self)| {
            let score = formula.select(scores, [column]);
            match *curve {
                Self::Isotonic(ref knots) => {
                    let probability = formula.map(score, Function::Interpolate(knots.clone()));
                    Ok(formula.map(probability, Function::Logit))
                }
                Self::Sigmoid { centre, slope, intercept, knee } => {
                    let mut score = score;
                    if let Some(knee) = knee {
                        let scaled = formula.all(score, Arithmetic::Divide, knee)?;
                        score = formula.map(scaled, Function::SublinearLog);
                    }
                    Self::write_all(&[Self::Sigmoid { centre, slope, intercept, knee: None }], formula, score)
                }
            }
        };
        let columns = curves.iter().enumerate().map(write_one).collect::<Result<Vec<_>>>()?;
        formula.join(&columns)
    }

    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self) -> bool {
        match self {
            Self::Sigmoid { centre, slope, intercept, knee } => {
                (centre + slope + intercept).is_finite() && knee.is_none_or(|knee| knee > 0.0)
            }
            Self::Isotonic(knots) => {
                !knots.is_empty()
                    && knots.is_sorted_by(|a, b| a.0 <= b.0)
                    && knots.iter().all(|&(s, p)| s.is_finite() && p > 0.0 && p < 1.0)
            }
        }
    }
}

/// Fits Platt's sigmoid, with a knee if the scores have outliers and the knee clearly improves the fit.
fn robust_sigmoid(samples: Vec<Sample>) -> Curve {
    // Count each distinct magnitude once, because most scores can be the same extreme value, such as the log-odds of a
    // class with no votes.
    let mut sizes = ascending(samples.iter().map(|sample| (sample.0.abs(), 1.0)).filter(|size| size.0 > 0.0));
    sizes.dedup_by_key(|size| size.0);
    let plain = sigmoid(samples.clone(), None);
    let Some(median) =
        quantile(&sizes, 0.5).filter(|median| sizes[sizes.len() - 1].0 > OUTLIER_FACTOR * median)
    else {
        return plain;
    };
    let loss = |curve: &Curve| -> f64 {
        samples.iter().map(|&(score, target, weight)| weight * log_loss(curve.log_odds(score), target)).sum()
    };
    let mut best = (MAX_LOSS_FRACTION * loss(&plain), plain);
    for knee in KNEES {
        let curve = sigmoid(samples.clone(), Some(knee * median));
        if loss(&curve) < best.0 {
            best = (loss(&curve), curve);
        }
    }
    best.1
}

fn log_loss(log_odds: f64, target: f64) -> f64 {
    (1.0 - target) * log_odds - log_sigmoid(log_odds)
}

/// Fits the sigmoid of Platt (1999) by damped Newton steps, after centring and scaling the scores.
fn sigmoid(mut samples: Vec<Sample>, knee: Option<f64>) -> Curve {
    if let Some(knee) = knee {
        samples.iter_mut().for_each(|sample| sample.0 = sublinear_log(sample.0 / knee));
    }
    let total: f64 = samples.iter().map(|sample| sample.2).sum();
    let centre: f64 = samples.iter().map(|(score, _, weight)| weight / total * score).sum();
    let spread: f64 = samples.iter().map(|(score, _, weight)| weight / total * (score - centre).abs()).sum();
    let spread = if spread > 1e-14 * centre.abs() { spread } else { f64::INFINITY };
    samples
        .iter_mut()
        .for_each(|(score, _, weight)| (*score, *weight) = ((*score - centre) / spread, *weight / total));
    let loss = |a: f64, b: f64| {
        samples.iter().map(|&(score, target, weight)| weight * log_loss(a * score + b, target)).sum::<f64>()
    };
    let (mut a, mut b) = (0.0, 0.0);
    for _ in 0..100 {
        let [mut ga, mut gb, mut haa, mut hab, mut hbb] = [0.0, 0.0, 1e-14, 0.0, 1e-14];
        for (score, target, weight) in &samples {
            let p = log_sigmoid(a * score + b).exp();
            let (slope, curvature) = (weight * (p - target), weight * p * (1.0 - p));
            (ga, gb) = (ga + slope * score, gb + slope);
            (haa, hab, hbb) = (haa + curvature * score * score, hab + curvature * score, hbb + curvature);
        }
        let (determinant, before) = (haa * hbb - hab * hab, loss(a, b));
        let (da, db) = ((hab * gb - hbb * ga) / determinant, (hab * ga - haa * gb) / determinant);
        let lengths = (0..40).map(|halvings| 0.5f64.powi(halvings));
        let Some(length) =
            lengths.into_iter().find(|length| loss(a + length * da, b + length * db) <= before)
        else {
            break;
        };
        (a, b) = (a + length * da, b + length * db);
        if -(ga * da + gb * db) < 1e-13 * before {
            break;
        }
    }
    if a < MIN_SLOPE {
        // A weak model's out-of-fold scores can be negatively correlated with the label, because each fold's intercept
        // moves away from the rows that it holds out. The best non-decreasing curve is then flat.
        let mean: f64 = samples.iter().map(|(_, target, weight)| weight * target).sum();
        let unit = if spread.is_finite() { spread } else { centre.abs().max(1.0) };
        return Curve::Sigmoid {
            centre,
            slope: MIN_SLOPE / unit,
            intercept: (mean / (1.0 - mean)).ln(),
            knee,
        };
    }
    Curve::Sigmoid { centre, slope: a / spread, intercept: b, knee }
}

/// Isotonic regression by the pool-adjacent-violators algorithm.
fn isotonic(mut samples: Vec<Sample>) -> Curve {
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    // The first and last score, the weighted sum of targets, and the weight of each pool.
    let mut pools: Vec<[f64; 4]> = Vec::new();
    for tied in samples.chunk_by(|a, b| a.0 == b.0) {
        let [mut first, last] = [tied[0].0; 2];
        let (mut sum, mut weight) =
            tied.iter().fold((0.0, 0.0), |(sum, total), (_, t, w)| (sum + w * t, total + w));
        while let Some([start, _, other_sum, other_weight]) =
            pools.pop_if(|pool| pool[2] / pool[3] >= sum / weight * (1.0 - 1e-14))
        {
            (first, sum, weight) = (start, sum + other_sum, weight + other_weight);
        }
        pools.push([first, last, sum, weight]);
    }
    Curve::Isotonic(
        pools
            .into_iter()
            .flat_map(|[first, last, sum, weight]| [(first, sum / weight), (last, sum / weight)])
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use ndarray::array;

    use super::*;

    #[test]
    fn the_scale_of_the_scores_does_not_matter() {
        for method in [Method::Sigmoid, Method::Isotonic] {
            let odds = |scale: f64| {
                let scores = array![-2.0, -1.0, 1.0, 2.0] * scale;
                let curve = Curve::fit(method, scores.view(), &[-1.0, -1.0, 1.0, 1.0], &[1.0; 4]).unwrap();
                scores.mapv(|score| curve.log_odds(score))
            };
            assert_abs_diff_eq!(odds(1.0), odds(1e6), epsilon = 1e-9);
            assert!(odds(1.0)[3] > 1.0);
        }
    }

    #[test]
    fn isotonic_pools_violators_and_interpolates() {
        let curve = isotonic(vec![(0.0, 0.1, 1.0), (1.0, 0.9, 1.0), (2.0, 0.1, 1.0), (4.0, 0.9, 1.0)]);
        let p = array![-9.0, 1.5, 3.0, 9.0].mapv(|score| log_sigmoid(curve.log_odds(score)).exp());
        assert_abs_diff_eq!(p, array![0.1, 0.5, 0.7, 0.9], epsilon = 1e-12);
    }
}
