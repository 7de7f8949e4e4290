//! Greedily assigns whole groups of rows to folds, each to the fold that keeps the folds most balanced.

use rand::RngExt;

use crate::{
    classifier::samples::Rows,
    util::{random::Generator, sorting::sort_by_number},
};

/// Each group's size is multiplied by a random factor in this range before the groups are sorted, so that different
/// seeds give different folds.
const JITTER: std::ops::Range<f64> = 0.25..1.0;

/// The groups in roughly descending order of size. Assigning large groups first balances the folds, and the jitter lets
/// the seed affect the result.
fn largest_first(sizes: &[f64], random: &mut Generator) -> Vec<usize> {
    let keys: Vec<f64> = sizes.iter().map(|size| size * random.random_range(JITTER)).collect();
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    sort_by_number(&mut order, |&at| -keys[at]);
    order
}

/// The fold of each group, for folds of equal weight. `members` has the rows of each group.
pub(super) fn by_weight(
    count: usize,
    members: &[Vec<usize>],
    rows: &Rows<'_>,
    random: &mut Generator,
) -> Vec<usize> {
    let weights: Vec<f64> =
        members.iter().map(|members| members.iter().map(|&row| rows.weights[row]).sum()).collect();
    let mut loads = vec![0.0f64; count];
    let mut folds = vec![0; members.len()];
    for group in largest_first(&weights, random) {
        folds[group] = (0..count).min_by(|&a, &b| loads[a].total_cmp(&loads[b])).unwrap_or(0);
        loads[folds[group]] += weights[group];
    }
    folds
}

/// The fold of each group, for folds with equal fractions of each class. `members` has the rows of each group. A group
/// goes to the fold where it adds least to the sum of the squared fractions.
pub(super) fn by_class(
    count: usize,
    members: &[Vec<usize>],
    rows: &Rows<'_>,
    random: &mut Generator,
) -> Vec<usize> {
    let totals = rows.class_totals();
    let fractions_of = |members: &Vec<usize>| {
        let mut weights = std::collections::BTreeMap::new();
        members.iter().for_each(|&row| *weights.entry(rows.targets[row]).or_insert(0.0) += rows.weights[row]);
        weights.into_iter().map(|(class, weight)| (class, weight / totals[class])).collect()
    };
    let fractions: Vec<Vec<(usize, f64)>> = members.iter().map(fractions_of).collect();
    let sizes: Vec<f64> =
        fractions.iter().map(|fractions| fractions.iter().map(|fraction| fraction.1).sum()).collect();

    let mut loads = vec![vec![0.0; rows.class_count]; count];
    let mut group_counts = vec![0usize; count];
    let mut folds = vec![0; members.len()];
    for group in largest_first(&sizes, random) {
        let overlap = |fold: usize| {
            fractions[group].iter().map(|&(class, fraction)| fraction * loads[fold][class]).sum::<f64>()
        };
        // Compare as `f32`, so that sums that differ only by rounding tie. The fold with the fewest groups then wins.
        let key = |fold: usize| ((overlap(fold) as f32).to_bits(), group_counts[fold]);
        let fold = (0..count).min_by_key(|&fold| key(fold)).unwrap_or(0);
        fractions[group].iter().for_each(|&(class, fraction)| loads[fold][class] += fraction);
        group_counts[fold] += 1;
        folds[group] = fold;
    }
    folds
}
