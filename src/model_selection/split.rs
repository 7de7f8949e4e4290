//! One stratified split into training and test rows.

use ndarray::Array1;
use rand::seq::SliceRandom;

use crate::{
    classifier::samples::{Samples, rows_by_class},
    error::{Error, Result, require},
    labels::classes::Label,
    linalg::{Matrix, as_vector::AsVector, features::AsFeatures, need::MemoryEstimate},
    util::random::generator,
};

/// The training and test sets that [`train_test_split`] returns. Each keeps the order of the input rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split<L> {
    /// The training features.
    pub x_train: Matrix,
    /// The training labels.
    pub y_train: Array1<L>,
    /// The test features.
    pub x_test: Matrix,
    /// The test labels.
    pub y_test: Array1<L>,
    /// The indices of the input rows in the training set.
    pub train_rows: Vec<usize>,
    /// The indices of the input rows in the test set.
    pub test_rows: Vec<usize>,
}

/// Splits the rows into a training set and a stratified test set, which has a random `test_fraction` of each class.
/// Every class keeps at least one training row. The features may have missing values.
///
/// ```
/// use maxmargin::{datasets, model_selection::train_test_split};
///
/// let (x, y) = datasets::iris();
/// let split = train_test_split(&x, &y, 0.2, 0)?;
/// assert_eq!(split.y_test.iter().filter(|&&label| label == "setosa").count(), 10);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::InvalidParameter`] unless `test_fraction` is above 0 and below 1, and
///   large enough to give a test row.
/// - [`Error::Empty`] if `x` has no rows or no columns, and
///   [`Error::LengthMismatch`] unless `y` has one label per row.
/// - [`Error::NonFiniteFeature`] if a feature is infinite, and [`Error::Unsupported`] for records: see [`split_rows`].
/// - [`Error::InvalidLabel`] if a label is NaN, and
///   [`Error::OneClass`] if all labels are the same.
#[doc(alias("test_size", "stratify", "createDataPartition"))]
pub fn train_test_split<L: Label>(
    x: impl AsFeatures,
    y: impl AsVector<Elem = L>,
    test_fraction: f64,
    seed: u64,
) -> Result<Split<L>> {
    let (x, y) = (x.as_features(), y.as_vector());
    if x.is_records() {
        let hint = "choose the rows with `split_rows`, and take them with `Records::select_rows`";
        return Err(Error::unsupported("`train_test_split` takes numbers, not records", hint));
    }
    let (train_rows, test_rows) =
        stratified(&Samples::checked(x.clone(), y.view(), None, true)?, test_fraction, seed)?;
    MemoryEstimate::per_row(4 + size_of::<L>()).copies(1).require("a copy of the rows", &x)?;
    let [(x_train, y_train), (x_test, y_test)] = [&train_rows, &test_rows]
        .map(|rows| (x.select(rows).to_compact_matrix(), rows.iter().map(|&row| y[row].clone()).collect()));
    Ok(Split { x_train, y_train, x_test, y_test, train_rows, test_rows })
}

/// The indices of the training rows and of the test rows that [`train_test_split`] would choose for the labels `y`, each
/// in ascending order. Use it to split [`Records`](crate::Records) or documents.
///
/// ```
/// # #[cfg(feature = "io")] {
/// use maxmargin::{io::CsvReader, model_selection::split_rows};
///
/// let records = CsvReader::new().read_records(&b"age,buys\n41,yes\n30,no\n52,yes\n25,no"[..])?;
/// let (training, test) = split_rows(records.labels()?, 0.5, 0)?;
/// let (training, test) = (records.select_rows(&training)?, records.select_rows(&test)?);
/// assert_eq!((training.nrows(), test.labels()?.len()), (2, 2));
/// # }
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::InvalidParameter`] unless `test_fraction` is above 0 and below 1, and large enough to give a test row.
/// - [`Error::Empty`] if there are no labels, [`Error::InvalidLabel`] if one is NaN, and [`Error::OneClass`] if all are
///   the same.
pub fn split_rows<L: Label>(
    y: impl AsVector<Elem = L>,
    test_fraction: f64,
    seed: u64,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let (y, zero) = (y.as_vector(), ndarray::aview1(&[0.0]));
    let x = zero.broadcast((y.len(), 1)).expect("one value can be repeated");
    stratified(&Samples::new(x.as_features(), &y)?, test_fraction, seed)
}

fn stratified<L: Label>(
    samples: &Samples<'_, L>,
    test_fraction: f64,
    seed: u64,
) -> Result<(Vec<usize>, Vec<usize>)> {
    require(
        test_fraction > 0.0 && test_fraction < 1.0,
        "the test fraction",
        test_fraction,
        "above 0 and below 1",
    )?;
    let (mut random, mut train_rows, mut test_rows) = (generator(seed), Vec::new(), Vec::new());
    for mut members in rows_by_class(samples.class_indices(), samples.classes().len()) {
        members.shuffle(&mut random);
        // Rounding the running total keeps the overall fraction right, however many classes there are.
        let seen = train_rows.len() + test_rows.len() + members.len();
        let test_count = ((test_fraction * seen as f64).round() as usize).saturating_sub(test_rows.len());
        test_rows.extend(members.drain(..test_count.min(members.len() - 1)));
        train_rows.extend(members);
    }
    require(!test_rows.is_empty(), "the test fraction", test_fraction, "large enough for one test row")?;
    train_rows.sort_unstable();
    test_rows.sort_unstable();
    Ok((train_rows, test_rows))
}
