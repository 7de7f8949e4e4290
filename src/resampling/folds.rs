//! Ways to divide the rows for cross-validation.

use std::{borrow::Cow, collections::HashMap, hash::Hash};

use ndarray::Array2;
use rand::seq::SliceRandom;

use super::{counts::as_cases, groups};
use crate::{
    classifier::samples::{Rows, Samples, rows_by_class},
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures, need::Need},
    util::random::{Generator, generator},
};

/// How rows are divided into folds, each of which is held out once. The default is five stratified
/// folds. Every class must keep a training row in every fold.
///
/// A weighted row is held out whole. But if the rows are a table of counts, in which most combinations of features occur with several classes,
/// shuffled folds share out each row's cases.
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
    StratifiedGrouped(usize, Vec<usize>),
    InTimeOrder { count: usize, gap: usize },
}

/// One division of the samples.
pub(crate) struct Fold {
    /// Ascending.
    pub held_out: Vec<usize>,
    /// The samples before this that are not held out are for training.
    end: usize,
}

impl Fold {
    /// The fold that trains on all others of so many `rows`.
    pub(crate) fn holding_out(held_out: Vec<usize>, rows: usize) -> Self {
        Self { held_out, end: rows }
    }

    pub(crate) fn training(&self) -> Vec<usize> {
        let mut next = self.held_out.iter().peekable();
        (0..self.end).filter(|row| next.next_if_eq(&row).is_none()).collect()
    }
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

    /// Folds that keep each group's rows together, and come as near to their share of every class as the groups allow.
    pub fn stratified_grouped(count: usize, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self::of(Scheme::StratifiedGrouped(count, numbered(groups)))
    }

    /// For rows in the order of time. They are cut into `count` + 1 equal stretches, and each but the first is held out
    /// once. Training is on all rows before it, less the last `gap` of them.
    ///
    /// ```
    /// let (folds, y) = (maxmargin::model_selection::Folds::in_time_order(2, 1), [0, 1, 0, 1, 0, 1, 0, 1, 0]);
    /// assert_eq!(folds.held_out_rows(y)?, [[3, 4, 5], [6, 7, 8]]);
    /// assert_eq!(folds.training_rows(y)?, [vec![0, 1], vec![0, 1, 2, 3, 4]]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    pub fn in_time_order(count: usize, gap: usize) -> Self {
        Self::of(Scheme::InTimeOrder { count, gap })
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
        Ok(self.of_labels(y)?.into_iter().map(|fold| fold.held_out).collect())
    }

    /// The ascending rows that each fold trains on.
    ///
    /// # Errors
    /// As [`Self::held_out_rows`].
    pub fn training_rows<L: Label>(&self, y: impl AsVector<Elem = L>) -> Result<Vec<Vec<usize>>> {
        Ok(self.of_labels(y)?.iter().map(Fold::training).collect())
    }

    fn of_labels<L: Label>(&self, y: impl AsVector<Elem = L>) -> Result<Vec<Fold>> {
        self.divide(&Samples::new(Array2::<f32>::zeros((y.as_vector().len(), 1)).as_features(), y)?)
    }

    fn check_repeats(&self) -> Result<()> {
        let allowed = format!("from 1 to {MAX_REPEATS}");
        require((1..=MAX_REPEATS).contains(&self.repeats), "the number of repeats", self.repeats, &allowed)?;
        let can_repeat = self.repeats == 1 || !matches!(self.scheme, Scheme::InTimeOrder { .. });
        require(
            can_repeat,
            "the number of repeats",
            self.repeats,
            "1 in time order, where all would be the same",
        )
    }

    /// The samples to divide. Shuffled folds take the cases of a table of counts one by one.
    pub(crate) fn cases<'s, 'a, L: Label>(&self, samples: &'s Samples<'a, L>) -> Cow<'s, Samples<'a, L>> {
        let is_shuffled = matches!(self.scheme, Scheme::Stratified(_) | Scheme::Plain(_));
        match is_shuffled.then(|| as_cases(&samples.rows)).flatten() {
            Some(rows) => Cow::Owned(Samples { classes: samples.classes.clone(), rows }),
            None => Cow::Borrowed(samples),
        }
    }

    pub(crate) fn divide<L: Label>(&self, samples: &Samples<'_, L>) -> Result<Vec<Fold>> {
        self.check_repeats()?;
        Need::per_row(self.repeats + 14).require("the folds", samples.features())?;
        let mut random = generator(self.seed);
        let mut folds = Vec::new();
        for _ in 0..self.repeats {
            folds.extend(self.divide_once(samples, &mut random)?);
        }
        let targets = &samples.rows.targets;
        let members = rows_by_class(targets, samples.classes.len());
        for (index, Fold { held_out, end }) in folds.iter().enumerate() {
            let mut left: Vec<usize> =
                members.iter().map(|rows| rows.partition_point(|row| row < end)).collect();
            held_out.iter().filter(|&row| row < end).for_each(|&row| left[targets[row]] -= 1);
            let Some(class) = left.iter().position(|&rows| rows == 0).map(|class| &samples.classes[class])
            else {
                continue;
            };
            return Err(if *end < targets.len() {
                Error::unsupported(
                    format!("fold {index} has no earlier row of the class {class:?}"),
                    "use fewer folds or a smaller gap, or merge or drop the class",
                )
            } else {
                Error::unsupported(
                    format!("fold {index} holds out every row of the class {class:?}"),
                    "spread the class over the folds, or merge or drop it",
                )
            });
        }
        Ok(folds)
    }

    /// For a caller that pools the held-out rows of all folds, so that stratified ones need not each have every class. The only row of
    /// a class is then in no fold, and such rows are returned too.
    pub(crate) fn divide_for_pooling<L: Label>(
        &self,
        samples: &Samples<'_, L>,
    ) -> Result<(Vec<Fold>, Vec<usize>)> {
        let members = rows_by_class(&samples.rows.targets, samples.classes.len());
        let count = match self.scheme {
            Scheme::Stratified(count) if count >= 2 && members.iter().any(|rows| rows.len() < count) => count,
            _ => return Ok((self.divide(samples)?, Vec::new())),
        };
        self.check_repeats()?;
        let (single, others): (Vec<_>, Vec<_>) = members.into_iter().partition(|rows| rows.len() == 1);
        let mut random = generator(self.seed);
        let mut folds = Vec::new();
        for _ in 0..self.repeats {
            let order = shuffled(others.clone(), &mut random);
            for fold in 0..count.min(order.len()) {
                let mut held_out: Vec<usize> = order[fold..].iter().copied().step_by(count).collect();
                held_out.sort_unstable();
                folds.push(Fold::holding_out(held_out, samples.rows.len()));
            }
        }
        Ok((folds, single.concat()))
    }

    fn divide_once<L: Label>(&self, samples: &Samples<'_, L>, random: &mut Generator) -> Result<Vec<Fold>> {
        let rows = &samples.rows;
        let fold_of = match self.scheme {
            Scheme::InTimeOrder { count, gap } => return in_time_order(rows, count, gap),
            Scheme::LeaveOneOut => (0..rows.len()).collect(),
            Scheme::Assigned(ref folds) => of_samples("fold numbers", folds, rows)?,
            Scheme::Plain(count) => {
                check_count(count, rows.len(), "rows")?;
                deal(count, vec![(0..rows.len()).collect()], random)
            }
            Scheme::Stratified(count) => {
                check_count(count, rows.len(), "rows")?;
                let members = rows_by_class(&rows.targets, rows.class_count);
                if let Some(class) = members.iter().position(|members| members.len() < count) {
                    let of = format!(
                        "rows of the class {:?}, to stratify; or merge or drop that class",
                        samples.classes[class]
                    );
                    check_count(count, members[class].len(), &of)?;
                }
                deal(count, members, random)
            }
            Scheme::Grouped(count, ref all) | Scheme::StratifiedGrouped(count, ref all) => {
                let groups = numbered(of_samples("groups", all, rows)?);
                let members = rows_by_class(&groups, groups.iter().max().map_or(0, |last| last + 1));
                check_count(count, members.len(), "groups")?;
                let place = if matches!(self.scheme, Scheme::Grouped(..)) {
                    groups::by_weight
                } else {
                    groups::by_class
                };
                let folds = place(count, &members, rows, random);
                groups.into_iter().map(|group| folds[group]).collect()
            }
        };
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by_key(|&row| fold_of[row]);
        let fold = |held_out: &[usize]| Fold::holding_out(held_out.into(), rows.len());
        Ok(order.chunk_by(|&a, &b| fold_of[a] == fold_of[b]).map(fold).collect())
    }
}

/// Of `all`, which has an entry for each row of the input, those of the samples.
fn of_samples(what: &'static str, all: &[usize], rows: &Rows<'_>) -> Result<Vec<usize>> {
    require_length(what, all.len(), rows.input_rows)?;
    Ok(rows.origins.iter().map(|&row| all[row]).collect())
}

fn check_count(count: usize, most: usize, of: &str) -> Result<()> {
    require(
        (2..=most).contains(&count),
        "the number of folds",
        count,
        &format!("at least 2, and at most the {most} {of}"),
    )
}

/// The rows of one of the `parts` after another, each in a random order.
fn shuffled(mut parts: Vec<Vec<usize>>, random: &mut Generator) -> Vec<usize> {
    parts.iter_mut().for_each(|part| part.shuffle(random));
    parts.concat()
}

/// The fold of each row, if each of the `parts` is shuffled and they are dealt out in turn.
fn deal(count: usize, parts: Vec<Vec<usize>>, random: &mut Generator) -> Vec<usize> {
    let order = shuffled(parts, random);
    let mut folds = vec![0; order.len()];
    order.into_iter().enumerate().for_each(|(at, row)| folds[row] = at % count);
    folds
}

/// As scikit-learn's `TimeSeriesSplit`. The gap counts rows of the input, also those that were dropped.
fn in_time_order(rows: &Rows<'_>, count: usize, gap: usize) -> Result<Vec<Fold>> {
    check_count(count, rows.len() - 1, "rows after the first")?;
    let length = rows.len() / (count + 1);
    let fold = |from_end: usize| {
        let start = rows.len() - from_end * length;
        let end = rows.origins.partition_point(|origin| origin.saturating_add(gap) < rows.origins[start]);
        Fold { held_out: (start..start + length).collect(), end }
    };
    Ok((1..=count).rev().map(fold).collect())
}

/// Numbers the distinct items by first appearance.
pub(crate) fn numbered(items: impl IntoIterator<Item = impl Hash + Eq>) -> Vec<usize> {
    let mut numbers = HashMap::new();
    let number = |item| {
        let next = numbers.len();
        *numbers.entry(item).or_insert(next)
    };
    items.into_iter().map(number).collect()
}
