//! One stratified split into training and test rows.

use ndarray::Array1;
use rand::seq::SliceRandom;

use crate::{
    classifier::samples::{Samples, rows_by_class},
    error::{Result, require},
    labels::classes::Label,
    linalg::{Matrix, as_vector::AsVector, features::AsFeatures, need::Need},
    util::random::generator,
};

/// What [`train_test_split`] returns. Each part keeps the order of the input.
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
    /// The rows of the input that went to training.
    pub train_rows: Vec<usize>,
    /// The rows of the input that went to the test.
    pub test_rows: Vec<usize>,
}

/// Sets aside a random `test_share` of each class. Every class keeps a training row.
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
/// Input that `fit` would refuse, but for missing values, or a share that leaves one side empty.
pub fn train_test_split<L: Label>(
    x: impl AsFeatures,
    y: impl AsVector<Elem = L>,
    test_share: f64,
    seed: u64,
) -> Result<Split<L>> {
    require(test_share > 0.0 && test_share < 1.0, "the test share", test_share, "above 0 and below 1")?;
    let samples = Samples::checked(x.as_features(), y.as_vector(), None, true)?;
    let (mut random, mut train_rows, mut test_rows) = (generator(seed), Vec::new(), Vec::new());
    for mut members in rows_by_class(samples.class_indices(), samples.classes().len()) {
        members.shuffle(&mut random);
        // Rounding the running total keeps the overall share right, however many classes there are.
        let seen = train_rows.len() + test_rows.len() + members.len();
        let wanted = ((test_share * seen as f64).round() as usize).saturating_sub(test_rows.len());
        test_rows.extend(members.drain(..wanted.min(members.len() - 1)));
        train_rows.extend(members);
    }
    require(!test_rows.is_empty(), "the test share", test_share, "large enough for one test row")?;
    let y = y.as_vector();
    Need::per_row(4 + size_of::<L>()).copies(1).require("a copy of the rows", samples.features())?;
    let [(x_train, y_train), (x_test, y_test)] = [&mut train_rows, &mut test_rows].map(|rows| {
        rows.sort_unstable();
        (samples.features().select(rows).to_matrix(), rows.iter().map(|&row| y[row].clone()).collect())
    });
    Ok(Split { x_train, y_train, x_test, y_test, train_rows, test_rows })
}
