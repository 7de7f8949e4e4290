//! Scores for feature selection: how informative each column is about the classes.

use crate::{
    classifier::{
        Classifier,
        samples::{Samples, rows_by_class},
    },
    error::{Error, Result},
    linalg::{features::Features, moments::Moments},
    logistic::LogisticRegression,
    numeric::vector::largest,
};

/// The total weight and the moments of each class that has rows.
fn class_moments(
    x: &Features<'_>,
    classes: &[usize],
    weights: &[f64],
) -> impl Iterator<Item = (f64, Moments)> {
    let members = rows_by_class(classes, classes.iter().max().map_or(0, |last| last + 1));
    members.into_iter().filter(|rows| !rows.is_empty()).map(move |rows| {
        let weights: Vec<f64> = rows.iter().map(|&row| weights[row]).collect();
        (weights.iter().sum(), Moments::of(&x.select(&rows), &weights))
    })
}

/// The F statistic of a one-way analysis of variance for each column. It is 0 for a constant column, and `f64::MAX` for
/// one that varies between classes but is constant within each.
pub(super) fn f_statistics(x: &Features<'_>, classes: &[usize], weights: &[f64]) -> Vec<f64> {
    let all = Moments::of(x, weights);
    let mut between = vec![0.0; x.ncols()];
    let mut within = between.clone();
    let mut count = 0.0;
    for (weight, Moments { means, variances }) in class_moments(x, classes, weights) {
        count += 1.0;
        for column in 0..x.ncols() {
            between[column] += weight * (means[column] - all.means[column]).powi(2);
            within[column] += weight * variances[column];
        }
    }
    // The degrees of freedom stay positive, so weights that are fractions and not counts give the same ranking.
    let freedom = (weights.iter().sum::<f64>() - count).max(1.0) / f64::max(count - 1.0, 1.0);
    let statistic = |column: usize| {
        if all.is_constant(column) { 0.0 } else { (freedom * between[column] / within[column]).min(f64::MAX) }
    };
    (0..x.ncols()).map(statistic).collect()
}

/// The χ² statistic of each column. It compares the column's sum in each class with the sum expected from that class's
/// fraction of the total weight.
pub(super) fn chi_squared(x: &Features<'_>, classes: &[usize], weights: &[f64]) -> Result<Vec<f64>> {
    if let Some((row, ..)) = x.first_invalid(|value| value >= 0.0) {
        let what = format!("χ² is for counts, but row {row} has a negative value");
        return Err(Error::unsupported(what, "select before centring, or by the F test"));
    }
    let overall = Moments::of(x, weights).means;
    let mut statistics = vec![0.0; x.ncols()];
    for (weight, Moments { means, .. }) in class_moments(x, classes, weights) {
        for ((statistic, mean), overall) in
            statistics.iter_mut().zip(means).zip(&overall).filter(|(_, overall)| **overall > 0.0)
        {
            *statistic += weight * (mean - overall).powi(2) / overall;
        }
    }
    Ok(statistics)
}

/// The largest absolute coefficient of each column in a logistic regression with an L1 penalty.
pub(super) fn lasso_magnitudes(
    x: &Features<'_>,
    classes: &[usize],
    weights: &[f64],
    c: f64,
) -> Result<Vec<f64>> {
    let mut model = LogisticRegression::new().with_l1_ratio(1.0).with_c(c);
    let report = model.fit_samples(&Samples::weighted(x.clone(), classes, weights)?)?;
    if !report.converged() {
        return Err(Error::unsupported(
            format!("the lasso that selects the columns {report}"),
            "scale the columns first, or lower its C",
        ));
    }
    Ok(model
        .coefficients()?
        .columns()
        .into_iter()
        .map(|column| largest(column.iter().map(|weight| weight.abs())))
        .collect())
}
