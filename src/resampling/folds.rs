//! Ways to divide the rows for cross-validation.

use std::{borrow::Cow, collections::HashMap, hash::Hash};

use ndarray::Array2;
use rand::seq::SliceRandom;

use super::{counts::as_cases, groups};
use crate::{
    classifier::samples::{Rows, Samples, rows_by_class},
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures, need::MemoryEstimate},
    util::random::{Generator, generator},
};

/// How rows are divided into folds, each of which is held out once. The default is five stratified
/// folds. Every class must keep a training row in every fold.
///
/// A weighted row is normally held out whole. The exception is a table of counts, where the weights are whole numbers
/// and most combinations of features occur with several classes. Stratified and plain folds then distribute each row's
/// cases over the folds.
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
#[doc(alias = "cv")]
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

/// One split of the samples into training and held-out rows.
pub(crate) struct Fold {
    /// The indices of the held-out samples, in ascending order.
    pub held_out: Vec<usize>,
    /// The training set consists of the samples before this index that are not held out.
    end: usize,
}

impl Fold {
    /// The fold that holds out `held_out` and trains on all other samples in `0..rows`.
    pub(crate) fn holding_out(held_out: Vec<usize>, rows: usize) -> Self {
        Self { held_out, end: rows }
    }

    pub(crate) fn training(&self) -> Vec<usize> {
        let mut next = self.held_out.iter().peekable();
        (0..self.end).filter(|row| next.next_if_eq(&row).is_none()).collect()
    }
}

/// The maximum number of repeats. The held-out indices of all repeats are in memory at once.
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

    /// Stratified k-fold: `count` shuffled folds, each with about the same class proportions.
    #[doc(alias = "StratifiedKFold")]
    pub fn stratified(count: usize) -> Self {
        Self::of(Scheme::Stratified(count))
    }

    /// Plain k-fold: `count` shuffled folds, without regard to class.
    #[doc(alias = "KFold")]
    pub fn plain(count: usize) -> Self {
        Self::of(Scheme::Plain(count))
    }

    /// Group k-fold: `count` folds of about equal weight that keep each group's rows together. `groups` gives the group
    /// of each row.
    #[doc(alias = "GroupKFold")]
    pub fn grouped(count: usize, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self::of(Scheme::Grouped(count, numbered(groups)))
    }

    /// Stratified group k-fold: `count` folds that keep each group's rows together, with class proportions as equal as
    /// the groups allow. `groups` gives the group of each row.
    #[doc(alias = "StratifiedGroupKFold")]
    pub fn stratified_grouped(count: usize, groups: impl IntoIterator<Item = impl Hash + Eq>) -> Self {
        Self::of(Scheme::StratifiedGrouped(count, numbered(groups)))
    }

    /// Folds for rows in time order. The rows are cut into `count` + 1 equal blocks, with any remainder in the first,
    /// and each block but the first is held out once. A fold trains on all rows before its block, except the last `gap`
    /// of them.
    ///
    /// ```
    /// let (folds, y) = (maxmargin::model_selection::Folds::in_time_order(2, 1), [0, 1, 0, 1, 0, 1, 0, 1, 0]);
    /// assert_eq!(folds.held_out_rows(y)?, [[3, 4, 5], [6, 7, 8]]);
    /// assert_eq!(folds.training_rows(y)?, [vec![0, 1], vec![0, 1, 2, 3, 4]]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias = "TimeSeriesSplit")]
    pub fn in_time_order(count: usize, gap: usize) -> Self {
        Self::of(Scheme::InTimeOrder { count, gap })
    }

    /// Leave-one-out: one fold for each row.
    #[doc(alias("LeaveOneOut", "loocv"))]
    pub fn leave_one_out() -> Self {
        Self::of(Scheme::LeaveOneOut)
    }

    /// Predefined folds: `folds` gives the fold number of each row. The folds are taken in ascending order of number.
    #[doc(alias("PredefinedSplit", "LeaveOneGroupOut", "foldid"))]
    pub fn assigned(folds: impl IntoIterator<Item = usize>) -> Self {
        Self::of(Scheme::Assigned(folds.into_iter().collect()))
    }

    /// Sets how many times the rows are divided, with a new shuffle each time. The default is 1 and the maximum is
    /// 1,000. Folds in time order cannot be repeated.
    #[doc(alias("n_repeats", "RepeatedKFold", "RepeatedStratifiedKFold"))]
    #[must_use]
    pub fn with_repeats(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the seed of the shuffles. The default is 0.
    #[doc(alias = "random_state")]
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many times the rows are divided.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// The seed of the shuffles.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The indices of the rows that each fold holds out, in ascending order, for rows with the labels `y`.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if there are fewer than two folds, more folds than rows or groups, or more
    ///   stratified folds than rows in some class, or if the number of repeats is invalid.
    /// - [`Error::LengthMismatch`] if the groups or the assigned folds do not have one entry per label.
    /// - [`Error::Unsupported`] if a fold has no training row of some class.
    /// - [`Error::Empty`], [`Error::InvalidLabel`] or [`Error::OneClass`] if `y` is empty, contains NaN or has only one
    ///   class.
    #[doc(alias = "split")]
    pub fn held_out_rows<L: Label>(&self, y: impl AsVector<Elem = L>) -> Result<Vec<Vec<usize>>> {
        Ok(self.of_labels(y)?.into_iter().map(|fold| fold.held_out).collect())
    }

    /// The indices of the rows that each fold trains on, in ascending order, for rows with the labels `y`.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if there are fewer than two folds, more folds than rows or groups, or more
    ///   stratified folds than rows in some class, or if the number of repeats is invalid.
    /// - [`Error::LengthMismatch`] if the groups or the assigned folds do not have one entry per label.
    /// - [`Error::Unsupported`] if a fold has no training row of some class.
    /// - [`Error::Empty`], [`Error::InvalidLabel`] or [`Error::OneClass`] if `y` is empty, contains NaN or has only one
    ///   class.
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

    /// The samples to divide into folds. For stratified and plain folds, the rows of a table of counts are split into
    /// cases.
    pub(crate) fn cases<'s, 'a, L: Label>(&self, samples: &'s Samples<'a, L>) -> Cow<'s, Samples<'a, L>> {
        let is_shuffled = matches!(self.scheme, Scheme::Stratified(_) | Scheme::Plain(_));
        match is_shuffled.then(|| as_cases(&samples.rows)).flatten() {
            Some(rows) => Cow::Owned(Samples { classes: samples.classes.clone(), rows }),
            None => Cow::Borrowed(samples),
        }
    }

    pub(crate) fn divide<L: Label>(&self, samples: &Samples<'_, L>) -> Result<Vec<Fold>> {
        self.check_repeats()?;
        MemoryEstimate::per_row(self.repeats + 14).require("the folds", samples.features())?;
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

    /// Divides the samples for a caller that pools the held-out rows of all folds, so that a stratified fold need not
    /// have every class. The only row of a class is then held out by no fold. Returns the folds and such rows.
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
                round_robin(count, vec![(0..rows.len()).collect()], random)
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
                round_robin(count, members, random)
            }
            Scheme::Grouped(count, ref all) | Scheme::StratifiedGrouped(count, ref all) => {
                let groups = numbered(of_samples("groups", all, rows)?);
                let members = rows_by_class(&groups, groups.iter().max().map_or(0, |last| last + 1));
                check_count(count, members.len(), "groups")?;
                let assign = if matches!(self.scheme, Scheme::Grouped(..)) {
                    groups::by_weight
                } else {
                    groups::by_class
                };
                let folds = assign(count, &members, rows, random);
                groups.into_iter().map(|group| folds[group]).collect()
            }
        };
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by_key(|&row| fold_of[row]);
        let fold = |held_out: &[usize]| Fold::holding_out(held_out.into(), rows.len());
        Ok(order.chunk_by(|&a, &b| fold_of[a] == fold_of[b]).map(fold).collect())
    }
}

/// Selects the entries of `all`, which has one per input row, that belong to the samples in `rows`.
fn of_samples(what: &'static str, all: &[usize], rows: &Rows<'_>) -> Result<Vec<usize>> {
    require_length(what, all.len(), rows.input_rows)?;
    Ok(rows.origins.iter().map(|&row| all[row]).collect())
}

fn check_count(count: usize, max_count: usize, of: &str) -> Result<()> {
    require(
        (2..=max_count).contains(&count),
        "the number of folds",
        count,
        &format!("at least 2, and at most the {max_count} {of}"),
    )
}

/// Shuffles each of `parts`, and concatenates them.
fn shuffled(mut parts: Vec<Vec<usize>>, random: &mut Generator) -> Vec<usize> {
    parts.iter_mut().for_each(|part| part.shuffle(random));
    parts.concat()
}

/// The fold of each row, after shuffling each of `parts` and assigning the rows to `count` folds in round-robin order.
fn round_robin(count: usize, parts: Vec<Vec<usize>>, random: &mut Generator) -> Vec<usize> {
    let order = shuffled(parts, random);
    let mut folds = vec![0; order.len()];
    order.into_iter().enumerate().for_each(|(at, row)| folds[row] = at % count);
    folds
}

/// The folds of scikit-learn's `TimeSeriesSplit`. `gap` counts input rows, including those dropped for a weight of 0.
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
