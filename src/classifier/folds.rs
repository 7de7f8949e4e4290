//! Ways to divide the rows for cross-validation.

use std::{collections::HashMap, hash::Hash};

use ndarray::Array2;
use rand::{RngExt, seq::SliceRandom};

use super::samples::rows_by_class;
use crate::{
    classifier::{classes::Label, samples::Samples, vector::AsVector},
    error::{Error, Result, require, require_length},
    linalg::features::AsFeatures,
    random::{Generator, generator},
};

/// How rows are divided into folds, each of which is held out once. The default is five stratified
/// folds. Every class must keep a training row in every fold.
///
/// ```
/// use maxmargin::model_selection::Folds;
///
/// let by_patient = Folds::grouped(2, ["ann", "ann", "bo", "bo"]).with_seed(7);
/// let mut held_out = by_patient.held_out_rows([0, 1, 0, 1])?;
/// held_out.sort();
/// assert_eq!(held_out, [[0, 1], [2, 3]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Folds {
    scheme: Scheme,
    repeats: usize,
    seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Scheme {
    Stratified(usize),
    Plain(usize),
    Grouped(usize, Vec<usize>),
    LeaveOneOut,
    Assigned(Vec<usize>),
}

const MAX_REPEATS: usize = 1000;

impl Default for Folds {
    fn default() -> Self {
        Self::stratified(5)
    }
}

impl Folds {
    fn of(scheme: Scheme) -> Self {
        Self { scheme, repeats: 1, seed: 0 }
    }

    /// Shuffled folds that each have their share of every class.
    pub fn stratified(count: usize) -> Self {
        Self::of(Scheme::Stratified(count))
    }

    /// Shuffled folds, without regard to class.
    pub fn plain(count: usize) -> Self {
        Self::of(Scheme::Plain(count))
    }

    /// Folds of about equal weight that keep each group's rows together. `groups` has one for each row.
    pub fn grouped(count: usize, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self::of(Scheme::Grouped(count, numbered(groups)))
    }

    /// A fold for each row.
    pub fn leave_one_out() -> Self {
        Self::of(Scheme::LeaveOneOut)
    }

    /// The fold of each row, as given. The folds are taken in ascending order.
    pub fn assigned(folds: impl IntoIterator<Item = usize>) -> Self {
        Self::of(Scheme::Assigned(folds.into_iter().collect()))
    }

    /// Divides the rows so many times, up to 1,000, with a new shuffle for each.
    #[must_use]
    pub fn with_repeats(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the seed of the shuffles. The default is 0.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many times the rows are divided.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The ascending rows that each fold holds out, for rows with the labels `y`.
    ///
    /// # Errors
    /// More folds than rows or groups, a class with fewer rows than stratified folds, or a fold that
    /// holds out a whole class.
    pub fn held_out_rows<L: Label>(&self, y: impl AsVector<Elem = L>) -> Result<Vec<Vec<usize>>> {
        self.divide(&Samples::new(Array2::<f32>::zeros((y.as_vector().len(), 1)).as_features(), y)?)
    }

    pub(crate) fn divide<L: Label>(&self, samples: &Samples<'_, L>) -> Result<Vec<Vec<usize>>> {
        require(
            (1..=MAX_REPEATS).contains(&self.repeats),
            "the number of repeats",
            self.repeats,
            "from 1 to 1000",
        )?;
        let (mut random, mut folds) = (generator(self.seed), Vec::new());
        for _ in 0..self.repeats {
            let fold_of = self.assign(samples, &mut random)?;
            let mut rows: Vec<usize> = (0..fold_of.len()).collect();
            rows.sort_by_key(|&row| fold_of[row]);
            folds.extend(rows.chunk_by(|&a, &b| fold_of[a] == fold_of[b]).map(<[usize]>::to_vec));
        }
        let targets = &samples.rows.targets;
        let sizes: Vec<usize> = rows_by_class(targets, samples.classes.len()).iter().map(Vec::len).collect();
        for (fold, held_out) in folds.iter().enumerate() {
            let mut left = sizes.clone();
            held_out.iter().for_each(|&row| left[targets[row]] -= 1);
            if let Some(class) = left.iter().position(|&rows| rows == 0) {
                let what =
                    format!("fold {fold} holds out every row of the class {:?}", samples.classes[class]);
                return Err(Error::unsupported(what, "spread the class over the folds, or merge or drop it"));
            }
        }
        Ok(folds)
    }

    /// The fold of each sample.
    fn assign<L: Label>(&self, samples: &Samples<'_, L>, random: &mut Generator) -> Result<Vec<usize>> {
        let rows = &samples.rows;
        let of_samples = |what, all: &[usize]| {
            require_length(what, all.len(), rows.input_rows)
                .map(|()| rows.origins.iter().map(|&row| all[row]).collect::<Vec<_>>())
        };
        let check = |count: usize, most: usize, of: &str| {
            require(
                (2..=most).contains(&count),
                "the number of folds",
                count,
                &format!("at least 2, and at most the {most} {of}"),
            )
        };
        let mut deal = |count: usize, parts: Vec<Vec<usize>>| {
            let mut folds = vec![0; rows.len()];
            let shuffled = |mut part: Vec<usize>| {
                part.shuffle(random);
                part
            };
            parts.into_iter().flat_map(shuffled).enumerate().for_each(|(at, row)| folds[row] = at % count);
            folds
        };
        match self.scheme {
            Scheme::LeaveOneOut => Ok((0..rows.len()).collect()),
            Scheme::Assigned(ref folds) => of_samples("fold numbers", folds),
            Scheme::Plain(count) => {
                check(count, rows.len(), "rows").map(|()| deal(count, vec![(0..rows.len()).collect()]))
            }
            Scheme::Stratified(count) => {
                check(count, rows.len(), "rows")?;
                let members = rows_by_class(&rows.targets, rows.class_count);
                for (class, members) in
                    samples.classes.iter().zip(&members).filter(|class| class.1.len() < count)
                {
                    check(
                        count,
                        members.len(),
                        &format!("rows of the class {class:?}, to stratify; or merge or drop that class"),
                    )?;
                }
                Ok(deal(count, members))
            }
            Scheme::Grouped(count, ref groups) => {
                let groups = numbered(of_samples("groups", groups)?);
                let weights = crate::linalg::vector::group_sums(
                    &groups,
                    &rows.weights,
                    groups.iter().max().map_or(0, |last| last + 1),
                );
                check(count, weights.len(), "groups")?;
                let mut order: Vec<usize> = (0..weights.len()).collect();
                // Heavy groups go first, which evens the folds, but not so strictly that the seed is idle.
                let keys: Vec<f64> =
                    weights.iter().map(|weight| weight * random.random_range(0.25..1.0)).collect();
                order.sort_by(|&a, &b| keys[b].total_cmp(&keys[a]));
                let (mut loads, mut folds) = (vec![0.0f64; count], vec![0; weights.len()]);
                for group in order {
                    folds[group] = (0..count).min_by(|&a, &b| loads[a].total_cmp(&loads[b])).unwrap_or(0);
                    loads[folds[group]] += weights[group];
                }
                Ok(groups.into_iter().map(|group| folds[group]).collect())
            }
        }
    }
}

/// Numbers the distinct items by first appearance.
fn numbered(items: impl IntoIterator<Item = impl Hash + Eq>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |item| {
        let next = numbers.len();
        *numbers.entry(item).or_insert(next)
    };
    items.into_iter().map(number).collect()
}
