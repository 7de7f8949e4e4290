//! One stratified split into training and test rows.

use ndarray::Array1;
use rand::seq::SliceRandom;

use crate::{
    classifier::samples::{Samples, rows_by_class},
    error::{Result, require},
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
/// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) unless `test_fraction` is above 0 and below 1, and
///   large enough to give a test row.
/// - [`Error::Empty`](crate::Error::Empty) if `x` has no rows or no columns, and
///   [`Error::LengthMismatch`](crate::Error::LengthMismatch) unless `y` has one label per row.
/// - [`Error::NonFiniteFeature`](crate::Error::NonFiniteFeature) if a feature is infinite.
/// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) if a label is NaN, and
///   [`Error::OneClass`](crate::Error::OneClass) if all labels are the same.
#[doc(alias("test_size", "stratify", "createDataPartition"))]
pub fn train_test_split<L: Label>(
    x: impl AsFeatures,
    y: impl AsVector<Elem = L>,
    test_fraction: f64,
    seed: u64,
) -> Result<Split<L>> {
    require(
        test_fraction > 0.0 && test_fraction < 1.0,
        "the test fraction",
        test_fraction,
        "above 0 and below 1",
    )?;
    let samples = Samples::checked(x.as_features(), y.as_vector(), None, true)?;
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
    let y = y.as_vector();
    MemoryEstimate::per_row(4 + size_of::<L>())
        .copies(1)
        .require("a copy of the rows", samples.features())?;
    let [(x_train, y_train), (x_test, y_test)] = [&mut train_rows, &mut test_rows].map(|rows| {
        rows.sort_unstable();
        (samples.features().select(rows).to_matrix(), rows.iter().map(|&row| y[row].clone()).collect())
    });
    Ok(Split { x_train, y_train, x_test, y_test, train_rows, test_rows })
}
