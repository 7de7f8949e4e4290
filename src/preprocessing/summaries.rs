//! The column statistics that the scalers need, computed from rows in memory or from the shards of all ranks.

use crate::{
    classifier::description::Description,
    error::{Result, require_length},
    linalg::{features::Features, moments::Moments, need::MemoryEstimate, used_columns::WithoutEmptyColumns},
    shard::local::LocalShard,
    util::memory::require_memory,
};

/// The peak memory for the statistics of one column, in 8-byte numbers. It is used to check the memory in advance.
const NUMBERS_PER_COLUMN: usize = 12;

/// The rows that a scaler is fitted on.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    /// Features, and the weight of each row.
    Memory(&'a Features<'a>, &'a [f64]),
    Shard(&'a LocalShard<'a>),
}

impl<'a> Input<'a> {
    /// Wraps this rank's shard, after checking that every rank has the same `scaler` settings.
    pub(super) fn of_shard(local_shard: &'a LocalShard<'a>, scaler: &Description) -> Result<Self> {
        local_shard.run_on_all_ranks(|communicator| {
            communicator.require_same("the settings of the scaler", &format!("{scaler:?}"))
        })?;
        Ok(Self::Shard(local_shard))
    }

    /// The features in memory, or those of this rank's shard.
    pub(super) fn x(self) -> Features<'a> {
        match self {
            Self::Memory(x, _) => x.clone(),
            Self::Shard(local_shard) => local_shard.x(),
        }
    }

    /// The mean and the standard deviation of each column. The deviation is 0 if the values differ only by rounding.
    pub(super) fn means_and_deviations(self) -> Result<[Vec<f64>; 2]> {
        let deviations = |moments: &Moments| {
            let deviation =
                |column| if moments.is_constant(column) { 0.0 } else { moments.variances[column].sqrt() };
            Vec::from_iter((0..moments.means.len()).map(deviation))
        };
        match self {
            Self::Memory(x, weights) => {
                require_length("weights", weights.len(), x.nrows())?;
                MemoryEstimate::per_row(0)
                    .per_column(NUMBERS_PER_COLUMN)
                    .copies(x.is_sparse().into())
                    .require("a scaler", x)?;
                let used = WithoutEmptyColumns::of(x);
                let moments = Moments::of(&used.features(), weights);
                let deviations = for_all_columns(&used, x.ncols(), deviations(&moments))?;
                Ok([for_all_columns(&used, x.ncols(), moments.means)?, deviations])
            }
            Self::Shard(local_shard) => {
                let moments = moments_of_shard(local_shard)?;
                let deviations = deviations(&moments);
                Ok([moments.means, deviations])
            }
        }
    }

    /// The minimum and the maximum of each column of dense rows.
    pub(super) fn ranges(self) -> Result<Vec<[f64; 2]>> {
        let start = [f64::INFINITY, f64::NEG_INFINITY];
        match self {
            Self::Memory(x, _) => Ok(ranges(x, start)),
            Self::Shard(local_shard) => ranges_of_shard(local_shard, start),
        }
    }

    /// The largest absolute value of each column.
    pub(super) fn magnitudes(self) -> Result<Vec<f64>> {
        let magnitudes = |ranges: Vec<[f64; 2]>| ranges.into_iter().map(|[low, high]| high.max(-low));
        match self {
            Self::Memory(x, _) => {
                let used = WithoutEmptyColumns::of(x);
                for_all_columns(&used, x.ncols(), magnitudes(ranges(&used.features(), [0.0; 2])))
            }
            Self::Shard(local_shard) => Ok(magnitudes(ranges_of_shard(local_shard, [0.0; 2])?).collect()),
        }
    }
}

/// Expands `values`, one for each non-empty column in `used`, to all `width` columns. Empty columns get 0.
fn for_all_columns(
    used: &WithoutEmptyColumns<'_>,
    width: usize,
    values: impl IntoIterator<Item = f64>,
) -> Result<Vec<f64>> {
    require_memory("a scaler", 2 * width)?;
    let mut all = vec![0.0; width];
    used.columns().zip(values).for_each(|(column, value)| all[column] = value);
    Ok(all)
}

/// The minimum and the maximum of the stored values in each column. Each range begins as `start`, and is widened to
/// include the values.
fn ranges(x: &Features<'_>, start: [f64; 2]) -> Vec<[f64; 2]> {
    let mut ranges = vec![start; x.ncols()];
    let mut reader = x.reader();
    for row in 0..x.nrows() {
        reader.row(row).for_each(|column, value| widen(&mut ranges[column], [value; 2]));
    }
    ranges
}

fn widen(range: &mut [f64; 2], [low, high]: [f64; 2]) {
    *range = [low.min(range[0]), high.max(range[1])];
}

fn ranges_of_shard(local_shard: &LocalShard<'_>, start: [f64; 2]) -> Result<Vec<[f64; 2]>> {
    local_shard.run_on_all_ranks(|communicator| {
        require_memory("a scaler", NUMBERS_PER_COLUMN * local_shard.x().ncols())?;
        let own = if local_shard.has_rows { ranges(&local_shard.x(), start) } else { Vec::new() };
        let mut all = vec![start; local_shard.x().ncols()];
        communicator.for_each_rank(own.as_flattened(), |ranges| {
            all.iter_mut().zip(ranges.as_chunks().0).for_each(|(range, &other)| widen(range, other));
        });
        Ok(all)
    })
}

/// The mean and the variance of each column over the rows of all ranks. The overall variance is the weighted mean of
/// the ranks' variances, plus the weighted variance of their means.
fn moments_of_shard(local_shard: &LocalShard<'_>) -> Result<Moments> {
    local_shard.run_on_all_ranks(|communicator| {
        require_memory("a scaler", NUMBERS_PER_COLUMN * local_shard.x().ncols())?;
        let weights = local_shard.map_all_labels_and_weights(|_, weight| weight);
        let own = Moments::of(&local_shard.x(), &weights);
        let weight = if local_shard.has_rows { weights.iter().sum() } else { 0.0 };
        let fraction = weight / communicator.sum_of(weight);

        let mut means: Vec<f64> = own.means.iter().map(|mean| fraction * mean).collect();
        communicator.sum(&mut means);
        let deviations_of_means = own
            .means
            .iter()
            .zip(&means)
            .map(|(own, mean)| if local_shard.has_rows { own - mean } else { 0.0 });
        let mut variances: Vec<f64> = deviations_of_means
            .zip(&own.variances)
            .map(|(difference, variance)| fraction * (variance + difference * difference))
            .collect();
        communicator.sum(&mut variances);
        Ok(Moments { means, variances })
    })
}
