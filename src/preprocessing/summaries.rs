//! What the scalers learn of each column, from rows in memory or from the shards of all ranks.

use crate::{
    error::Result,
    linalg::{features::Features, moments::Moments},
    shard::part::Part,
    util::memory::require_room,
};

/// The numbers for each column that a summary of a shard holds at once.
const NUMBERS_PER_COLUMN: usize = 12;

/// The least and the greatest value of each column, with those of `start`.
pub(super) fn ranges(x: &Features<'_>, start: [f64; 2]) -> Vec<[f64; 2]> {
    let mut ranges = vec![start; x.ncols()];
    let mut reader = x.reader();
    for row in 0..x.nrows() {
        reader.row(row).for_each(|column, value| widen(&mut ranges[column], [value; 2]));
    }
    ranges
}

fn widen(range: &mut [f64; 2], [least, most]: [f64; 2]) {
    *range = [least.min(range[0]), most.max(range[1])];
}

pub(super) fn ranges_of_shard(part: &Part<'_>, start: [f64; 2]) -> Result<Vec<[f64; 2]>> {
    part.together(|team| {
        require_room("a scaler", NUMBERS_PER_COLUMN * part.x().ncols())?;
        let own = if part.has_rows { ranges(&part.x(), start) } else { Vec::new() };
        let mut all = vec![start; part.x().ncols()];
        team.in_turn(own.as_flattened(), |ranges| {
            all.iter_mut().zip(ranges.as_chunks().0).for_each(|(range, &other)| widen(range, other));
        });
        Ok(all)
    })
}

/// The variance of all is the mean of the ranks' variances, plus the variance of their means.
pub(super) fn moments_of_shard(part: &Part<'_>) -> Result<Moments> {
    part.together(|team| {
        require_room("a scaler", NUMBERS_PER_COLUMN * part.x().ncols())?;
        let weights = part.map_all_notes(|_, weight| weight);
        let own = Moments::of(&part.x(), &weights);
        let weight = if part.has_rows { weights.iter().sum() } else { 0.0 };
        let share = weight / team.sum_of(weight);

        let mut means: Vec<f64> = own.means.iter().map(|mean| share * mean).collect();
        team.sum(&mut means);
        let steps =
            own.means.iter().zip(&means).map(|(own, mean)| if part.has_rows { own - mean } else { 0.0 });
        let mut variances: Vec<f64> =
            steps.zip(&own.variances).map(|(step, variance)| share * (variance + step * step)).collect();
        team.sum(&mut variances);
        Ok(Moments { means, variances })
    })
}
