//! Training input, validated once.

use ndarray::ArrayView1;

use super::search_cache::SearchCache;
use crate::{
    error::{Error, Result, require_length},
    labels::{
        classes::{Classes, Label},
        weights::check_weights,
    },
    linalg::{as_vector::AsVector, features::Features},
    numeric::vector::group_sums,
    util::memory::require_memory,
};

/// A validated training set: finite features, a class index and a positive weight for each row, and at least two
/// classes. The features can contain NaN only for a classifier that
/// [accepts missing values](crate::Classifier::accepts_missing).
///
/// ```
/// use maxmargin::{AsFeatures, Samples, ndarray::array};
///
/// let x = array![[9.0], [0.0], [2.0]];
/// let samples = Samples::weighted(x.as_features(), ["c", "b", "a"], [0.0, 1.0, 2.0])?;
/// assert_eq!(samples.classes(), ["a", "b"]);
/// assert_eq!(samples.class_indices(), [1, 0]);
/// assert_eq!(samples.row_indices(), [1, 2]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Samples<'a, L> {
    pub(crate) classes: Classes<L>,
    pub(crate) rows: Rows<'a>,
}

/// The part of [`Samples`] that does not depend on the label type. Solvers see only this.
#[derive(Clone, Debug)]
pub(crate) struct Rows<'a> {
    pub x: Features<'a>,
    pub class_count: usize,
    /// The class index of each row.
    pub targets: Vec<usize>,
    pub weights: Vec<f64>,
    /// The index of each row in the caller's input.
    pub origins: Vec<usize>,
    /// The number of rows in the caller's input, including those of weight 0.
    pub input_rows: usize,
    /// The column that belongs to each row, if `x` is a kernel matrix whose columns a fold has selected.
    pub columns: Option<Vec<usize>>,
    pub cache: SearchCache<'a>,
}

impl<'a, L: Label> Samples<'a, L> {
    /// Validates the features `x` and the labels `y`, and gives every row a weight of 1.
    ///
    /// # Errors
    /// - [`Error::Empty`] if `x` has no rows or no columns.
    /// - [`Error::LengthMismatch`] if `y` does not have one label for each row.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::InvalidLabel`] if a label is NaN, and [`Error::OneClass`] if all labels are equal.
    /// - [`Error::TooLarge`] for more than 10,000 classes or 100,000,000 columns.
    /// - [`Error::OutOfMemory`] if the labels and weights cannot be allocated.
    pub fn new(x: Features<'a>, y: impl AsVector<Elem = L>) -> Result<Self> {
        Self::checked(x, y.as_vector(), None, false)
    }

    /// Validates the features `x`, the labels `y` and the sample `weights`. Rows of weight 0 are dropped before their
    /// features and labels are checked.
    ///
    /// # Errors
    /// - [`Error::InvalidWeight`] if a weight is negative or not finite.
    /// - [`Error::LengthMismatch`] if there is not one label and one weight for each row.
    /// - [`Error::Empty`] if every weight is 0, and [`Error::InvalidParameter`] if the sum of the weights overflows.
    /// - Any other error of [`Samples::new`], such as [`Error::NonFiniteFeature`] or [`Error::OneClass`].
    pub fn weighted(
        x: Features<'a>,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<Self> {
        Self::checked(x, y.as_vector(), Some(weights.as_vector()), false)
    }

    pub(crate) fn checked(
        x: Features<'a>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
        accepts_missing: bool,
    ) -> Result<Self> {
        let samples = Self::of_any_classes(x, y, weights, accepts_missing)?;
        samples.classes.require_two_or_more().map(|()| samples)
    }

    /// Validates the input, but allows a single class.
    pub(crate) fn of_any_classes(
        x: Features<'a>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
        accepts_missing: bool,
    ) -> Result<Self> {
        let input_rows = x.nrows();
        require_length("labels", y.len(), input_rows)?;
        let weights_given = weights;
        let (x, origins, weights) = weighted_rows(x, weights, accepts_missing)?;
        let classes = Classes::of(origins.iter().map(|&row| (row, &y[row])))?;
        let weightless = weights_given.iter().flatten().zip(y).filter(|row| *row.0 == 0.0);
        let classes = classes.with_dropped(weightless.map(|row| row.1));
        let targets = origins.iter().map(|&row| classes.rank(&y[row])).collect();
        let mut cache = SearchCache::default();
        cache.monitor = x.monitor.clone();
        Ok(Self {
            rows: Rows {
                x,
                class_count: classes.len(),
                targets,
                weights,
                origins,
                input_rows,
                columns: None,
                cache,
            },
            classes,
        })
    }

    /// Renumbers the class indices to refer to `classes`, which may have more classes than these samples. `hint` ends
    /// the error for a label that is not among them.
    pub(crate) fn among(mut self, classes: Classes<L>, hint: &'static str) -> Result<Self> {
        classes.require_two_or_more()?;
        let indices: Vec<usize> =
            self.classes.iter().map(|label| classes.find(label, hint)).collect::<Result<_>>()?;
        self.rows.targets.iter_mut().for_each(|class| *class = indices[*class]);
        self.rows.class_count = classes.len();
        Ok(Self { classes, ..self })
    }

    /// The samples of the classes for which `is_kept` is true. The other rows are treated as if their weight were 0.
    pub(crate) fn of_classes(&self, is_kept: impl Fn(&L) -> bool) -> Result<Self> {
        if self.classes.iter().all(&is_kept) {
            return Ok(self.clone());
        }
        let classes = Classes::of(self.classes.iter().filter(|class| is_kept(class)).enumerate())?;
        let classes = classes.with_dropped(self.classes.iter().chain(&self.classes.dropped));
        classes.require_two_or_more()?;
        let indices: Vec<Option<usize>> = self.classes.iter().map(|class| classes.index(class)).collect();
        let kept: Vec<usize> =
            (0..self.rows.len()).filter(|&row| indices[self.rows.targets[row]].is_some()).collect();
        let mut rows = self.rows.select(&kept);
        rows.targets = rows.targets.iter().filter_map(|&class| indices[class]).collect();
        rows.class_count = classes.len();
        rows.cache = self.rows.cache.for_other_rows();
        Ok(Self { classes, rows })
    }

    /// Validates one chunk of a stream. `classes` lists all classes of the stream, including any that the chunk lacks.
    pub(crate) fn chunk(
        x: Features<'a>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
        classes: ArrayView1<'_, L>,
    ) -> Result<Self> {
        let classes = Classes::of(classes.iter().enumerate())?;
        Self::of_any_classes(x, y, weights, false)?
            .among(classes, "list every class in the call of `partial_fit`")
    }

    /// The features, with a row for each sample.
    pub fn features(&self) -> &Features<'a> {
        &self.rows.x
    }

    /// The class labels, in ascending order.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// Each sample's class, as an index into [`Self::classes`].
    pub fn class_indices(&self) -> &[usize] {
        &self.rows.targets
    }

    /// Each sample's weight.
    pub fn weights(&self) -> &[f64] {
        &self.rows.weights
    }

    /// Each sample's row index in the input of `fit`, which also counts the dropped rows of weight 0.
    pub fn row_indices(&self) -> &[usize] {
        &self.rows.origins
    }

    /// For a [pairwise](crate::Classifier::is_pairwise) model, the column of the kernel matrix that
    /// belongs to each sample. The columns of dropped rows belong to no sample.
    ///
    /// # Errors
    /// [`Error::MalformedMatrix`] if the input was not square.
    pub fn kernel_columns(&self) -> Result<Vec<usize>> {
        self.rows.kernel_columns()
    }
}

impl Rows<'_> {
    pub(crate) fn len(&self) -> usize {
        self.targets.len()
    }

    /// Fails if the search that this fit is part of has been cancelled.
    pub(crate) fn poll(&self) -> Result<()> {
        self.cache.monitor.as_ref().map_or(Ok(()), |monitor| monitor.poll())
    }

    /// The total weight of each class.
    pub(crate) fn class_totals(&self) -> Vec<f64> {
        group_sums(&self.targets, &self.weights, self.class_count)
    }

    /// The given `rows`, with the same class indices and an empty search cache.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(all: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| all[row]).collect()
        }
        Self {
            x: self.x.select(rows),
            targets: pick(&self.targets, rows),
            weights: pick(&self.weights, rows),
            origins: pick(&self.origins, rows),
            columns: self.columns.as_ref().map(|columns| pick(columns, rows)),
            cache: SearchCache::default(),
            ..*self
        }
    }

    /// 1 for the rows of `class`, and −1 for the others.
    pub(crate) fn signs(&self, class: usize) -> Vec<f64> {
        self.targets.iter().map(|&target| if target == class { 1.0 } else { -1.0 }).collect()
    }

    /// If the features are a kernel matrix, the column that belongs to each row.
    pub(crate) fn kernel_columns(&self) -> Result<Vec<usize>> {
        if let Some(columns) = &self.columns {
            return Ok(columns.clone());
        }
        let (rows, columns) = (self.input_rows, self.x.ncols());
        if rows != columns {
            return Err(Error::malformed(format!(
                "a kernel matrix must be square, but this is {rows} × {columns}; give K between all training rows, \
                 one for each serial number of a LIBSVM file, and without that column (`with_serial_column`)"
            )));
        }
        Ok(self.origins.clone())
    }
}

/// The memory that any fit needs per row, in 8-byte numbers: its class, weight and index, and a few copies of them.
const NUMBERS_PER_ROW: usize = 10;

/// Validates `x` and `weights`. Returns the rows of positive weight, their indices in `x`, and their weights.
pub(crate) fn weighted_rows<'a>(
    x: Features<'a>,
    weights: Option<ArrayView1<'_, f64>>,
    accepts_missing: bool,
) -> Result<(Features<'a>, Vec<usize>, Vec<f64>)> {
    let rows = x.nrows();
    if rows == 0 || (x.ncols() == 0 && !x.is_records()) {
        x.validate_for(true)?;
        return Err(Error::empty(if rows == 0 { "rows" } else { "columns" }));
    }
    require_memory("the labels and weights", NUMBERS_PER_ROW * rows)?;
    let (origins, weights): (Vec<_>, Vec<_>) = match weights {
        Some(weights) => {
            check_weights(weights, rows)?;
            weights.iter().copied().enumerate().filter(|&(_, weight)| weight > 0.0).unzip()
        }
        None => ((0..rows).collect(), vec![1.0; rows]),
    };
    if origins.is_empty() {
        return Err(Error::empty("rows of positive weight"));
    }
    let x = if origins.len() < rows { x.select(&origins) } else { x };
    x.validate_for(accepts_missing)?;
    Ok((x, origins, weights))
}

/// The indices of the rows of each class.
pub(crate) fn rows_by_class(targets: &[usize], classes: usize) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); classes];
    targets.iter().enumerate().for_each(|(row, &class)| members[class].push(row));
    members
}
