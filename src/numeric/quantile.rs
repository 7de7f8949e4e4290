//! Quantiles of weighted values. A weight of k counts as k copies.

use crate::util::sorting::sort_by_number;

/// Sums of weights that differ by less than this fraction count as equal, so that rounding error does not decide a tie.
pub(crate) const WEIGHT_ROUNDING: f64 = 1e-12;

/// The value below which this `fraction` of the total weight lies, or `None` if there are no values. If that point
/// falls between two values, the result is their mean. `values` are `(value, weight)` pairs, sorted by value.
pub(crate) fn quantile(values: &[(f64, f64)], fraction: f64) -> Option<f64> {
    let total: f64 = values.iter().map(|value| value.1).sum();
    let first_past = |fraction: f64| {
        let mut sum = 0.0;
        let found = values.iter().find(|value| {
            sum += value.1;
            sum >= fraction * total
        });
        found.or(values.last()).map(|value| value.0)
    };
    Some(first_past(fraction - WEIGHT_ROUNDING)?.midpoint(first_past(fraction + WEIGHT_ROUNDING)?))
}

/// Sorts `(value, weight)` pairs by value, as [`quantile`] requires.
pub(crate) fn ascending(values: impl IntoIterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let mut values = Vec::from_iter(values);
    sort_by_number(&mut values, |value| value.0);
    values
}
