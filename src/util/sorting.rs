//! A stable sort for lists that are short or seldom sorted. It is compiled once, whereas `sort_by` is compiled again
//! for each caller.

/// Sorts `items` by ascending `key`, in the order of `f64::total_cmp`. Items with equal keys keep their order.
pub(crate) fn sort_by_number<T>(items: &mut [T], key: impl Fn(&T) -> f64) {
    for (at, other) in swaps(items.len(), &|at| key(&items[at])).into_iter().enumerate() {
        items.swap(at, other);
    }
}

/// The swaps that sort `count` items by `key`: for each index in turn, the index to swap it with.
fn swaps(count: usize, key: &dyn Fn(usize) -> f64) -> Vec<usize> {
    let mut keys: Vec<(f64, usize)> = (0..count).map(|at| (key(at), at)).collect();
    keys.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut swaps: Vec<usize> = Vec::with_capacity(count);
    for (at, (_, mut from)) in keys.into_iter().enumerate() {
        // An item that was at an earlier index has already been swapped away.
        while from < at {
            from = swaps[from];
        }
        swaps.push(from);
    }
    swaps
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        let mut random = generator(0);
        for count in 0..60 {
            let mut items: Vec<(i32, usize)> =
                (0..count).map(|at| (random.random_range(-4..5), at)).collect();
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            sort_by_number(&mut items, |item| item.0.into());
            assert_eq!(items, expected);
        }
    }
}
