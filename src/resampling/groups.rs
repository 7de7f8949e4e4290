//! Places whole groups of rows in folds, one at a time, each where it evens the folds most.

use rand::RngExt;

use crate::{
    classifier::samples::Rows,
    util::{random::Generator, sorting::sort_by_number},
};

/// A group's size is multiplied by a number in this range before the groups are ordered.
const JITTER: std::ops::Range<f64> = 0.25..1.0;

/// Large groups go first, which evens the folds, but not so strictly that the seed is idle.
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

/// The same for equal shares of each class. A group goes where it adds least to the sum of the squared shares.
pub(super) fn by_class(
    count: usize,
    members: &[Vec<usize>],
    rows: &Rows<'_>,
    random: &mut Generator,
) -> Vec<usize> {
    let totals = rows.class_totals();
    let shares_of = |members: &Vec<usize>| {
        let mut weights = std::collections::BTreeMap::new();
        members.iter().for_each(|&row| *weights.entry(rows.targets[row]).or_insert(0.0) += rows.weights[row]);
        weights.into_iter().map(|(class, weight)| (class, weight / totals[class])).collect()
    };
    let shares: Vec<Vec<(usize, f64)>> = members.iter().map(shares_of).collect();
    let sizes: Vec<f64> = shares.iter().map(|shares| shares.iter().map(|share| share.1).sum()).collect();

    let mut loads = vec![vec![0.0; rows.class_count]; count];
    let mut group_counts = vec![0usize; count];
    let mut folds = vec![0; members.len()];
    for group in largest_first(&sizes, random) {
        let overlap =
            |fold: usize| shares[group].iter().map(|&(class, share)| share * loads[fold][class]).sum::<f64>();
        // Sums that differ only by rounding are equal, and the fold with the fewest groups then wins.
        let key = |fold: usize| ((overlap(fold) as f32).to_bits(), group_counts[fold]);
        let fold = (0..count).min_by_key(|&fold| key(fold)).unwrap_or(0);
        shares[group].iter().for_each(|&(class, share)| loads[fold][class] += share);
        group_counts[fold] += 1;
        folds[group] = fold;
    }
    folds
}
