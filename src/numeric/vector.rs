//! Sums and updates over slices.

use super::simd::{Real, Simd, dispatch, lanes, vectors, vectors_mut};

#[inline(always)]
pub(crate) fn dot_with<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (S::as_simd_f64s(a), S::as_simd_f64s(&b[..a.len()]));
    let ((a4, a1), (b4, b1)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [simd.splat_f64s(0.0); 4];
    for (a, b) in a4.iter().zip(b4) {
        for k in 0..4 {
            sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
        }
    }
    for (&a, &b) in a1.iter().zip(b1) {
        sums[0] = simd.mul_add_e_f64s(a, b, sums[0]);
    }
    let mut sum =
        simd.reduce_sum_f64s(simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3])));
    for (a, b) in a_rest.iter().zip(b_rest) {
        sum += a * b;
    }
    sum
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(|simd| dot_with(simd, a, b))
}

/// Σ values\[k\] · dense\[positions\[k\]\]. It uses four independent accumulators, so that the additions can overlap.
#[inline(always)]
pub(crate) fn sparse_dot<T: Real>(positions: &[u32], values: &[T], dense: &[T]) -> T {
    let ((positions, last_positions), (values, last_values)) =
        (positions.as_chunks::<4>(), values.as_chunks::<4>());
    let mut sums = [T::ZERO; 4];
    for (positions, values) in positions.iter().zip(values) {
        for k in 0..4 {
            sums[k] = sums[k] + values[k] * dense[positions[k] as usize];
        }
    }
    for (&position, &value) in last_positions.iter().zip(last_values) {
        sums[0] = sums[0] + value * dense[position as usize];
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// dense\[positions\[k\]\] += factor · values\[k\], for distinct positions. Several entries are read before any is
/// written, because a CPU may stall every load until the address of the last store is known.
#[inline(always)]
pub(crate) fn sparse_add<T: Real>(positions: &[u32], values: &[T], factor: T, dense: &mut [T]) {
    #[inline(always)]
    fn add<'a, T: Real, const N: usize>(
        positions: &'a [u32],
        values: &'a [T],
        factor: T,
        dense: &mut [T],
    ) -> (&'a [u32], &'a [T]) {
        let ((positions, last_positions), (values, last_values)) =
            (positions.as_chunks::<N>(), values.as_chunks::<N>());
        for (&positions, values) in positions.iter().zip(values) {
            let mut sums = [T::ZERO; N];
            for k in 0..N {
                sums[k] = dense[positions[k] as usize] + factor * values[k];
            }
            for k in 0..N {
                dense[positions[k] as usize] = sums[k];
            }
        }
        (last_positions, last_values)
    }
    let (positions, values) = add::<T, 8>(positions, values, factor, dense);
    let (positions, values) = add::<T, 3>(positions, values, factor, dense);
    add::<T, 1>(positions, values, factor, dense);
}

/// out += Σ factors\[k\] · rows\[k\], reading and writing `out` once.
#[inline(always)]
pub(crate) fn add_rows<T: Real, S: Simd, const N: usize>(
    simd: S,
    out: &mut [T],
    factors: [T; N],
    rows: [&[T]; N],
) {
    let count = out.len() / lanes::<T, S>(simd);
    let mut splats = [T::splat(simd, T::ZERO); N];
    let mut whole = [&[][..]; N];
    for k in 0..N {
        splats[k] = T::splat(simd, factors[k]);
        whole[k] = &vectors(simd, rows[k])[..count];
    }
    for (at, sum) in vectors_mut(simd, out)[..count].iter_mut().enumerate() {
        for k in 0..N {
            *sum = T::vfma(simd, splats[k], whole[k][at], *sum);
        }
    }
    for at in count * lanes::<T, S>(simd)..out.len() {
        for k in 0..N {
            out[at] = out[at] + factors[k] * rows[k][at];
        }
    }
}

/// out += Σ factor · row over `terms`, four rows at a time.
#[inline(always)]
pub(crate) fn add_all<'a, T: Real, S: Simd>(
    simd: S,
    out: &mut [T],
    terms: impl Iterator<Item = (T, &'a [T])>,
) {
    let mut factors = [T::ZERO; 4];
    let mut rows = [&[][..]; 4];
    let mut held = 0;
    for (factor, row) in terms {
        factors[held] = factor;
        rows[held] = row;
        held += 1;
        if held == 4 {
            add_rows(simd, out, factors, rows);
            held = 0;
        }
    }
    for k in 0..held {
        add_rows(simd, out, [factors[k]], [rows[k]]);
    }
}

/// out += factor · values.
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    dispatch!(|simd| add_rows(simd, out, [factor], [values]));
}

/// out\[k\] = values\[positions\[k\]\]. Whole groups are read before they are written, so that their cache misses
/// overlap.
pub(crate) fn gather<T: Real>(out: &mut [T], values: &[T], positions: &[usize]) {
    let ((groups, rest), (positions, last)) =
        (out[..positions.len()].as_chunks_mut::<8>(), positions.as_chunks::<8>());
    for (out, positions) in groups.iter_mut().zip(positions) {
        let mut group = [T::ZERO; 8];
        for k in 0..8 {
            group[k] = values[positions[k]];
        }
        *out = group;
    }
    rest.iter_mut().zip(last).for_each(|(out, &position)| *out = values[position]);
}

/// The maximum of `values` and 0.
pub(crate) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

/// The Euclidean norm of `values`, or 1 if that is 0. The values are scaled first, so that their squares cannot
/// overflow.
pub(crate) fn length_or_one(values: &[f64]) -> f64 {
    let max_abs = largest(values.iter().map(|value| value.abs()));
    if max_abs == 0.0 {
        1.0
    } else {
        max_abs * values.iter().map(|value| (value / max_abs).powi(2)).sum::<f64>().sqrt()
    }
}

/// At most `count` indices spread evenly over `0..len`.
pub(crate) fn evenly_spaced(len: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    let count = count.min(len);
    (0..count as u64).map(move |k| (k * len as u64 / count as u64) as usize)
}

/// The lower median of `values`, or `None` if there are none. It reorders `values`.
pub(crate) fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The sum of `values` in each of `count` groups, given the group of each value.
pub(crate) fn group_sums(groups: &[usize], values: &[f64], count: usize) -> Vec<f64> {
    if count == 2 {
        // A sum in memory would make each addition wait for the one before.
        let mut sums = [0.0; 2];
        for (&group, value) in groups.iter().zip(values) {
            let of_second = f64::from_bits(value.to_bits() * group as u64);
            sums = [sums[0] + f64::from_bits(value.to_bits() ^ of_second.to_bits()), sums[1] + of_second];
        }
        return sums.into();
    }
    let mut sums = vec![0.0; count];
    groups.iter().zip(values).for_each(|(&group, value)| sums[group] += value);
    sums
}
