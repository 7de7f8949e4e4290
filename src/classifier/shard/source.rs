//! Where the rows of a shard come from.

use ndarray::ArrayView1;

use super::loader::Sink;
use crate::{
    classifier::{classes::Label, vector::AsVector},
    error::Result,
    linalg::features::{AsFeatures, Features},
};

/// Some rows with their labels, and perhaps with weights. It is a [`Source`] too, of just these rows.
///
/// ```
/// use maxmargin::{datasets, shard::{Chunk, Loader}};
///
/// let (x, y) = datasets::iris();
/// assert_eq!(Loader::new().hold(&mut Chunk::new(&x, &y))?.classes().len(), 3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chunk<'a, L> {
    x: Features<'a>,
    y: ArrayView1<'a, L>,
    weights: Option<ArrayView1<'a, f64>>,
}

impl<'a, L: Label> Chunk<'a, L> {
    /// Rows of weight 1.
    pub fn new(x: &'a (impl AsFeatures + ?Sized), y: &'a (impl AsVector<Elem = L> + ?Sized)) -> Self {
        Self { x: x.as_features(), y: y.as_vector(), weights: None }
    }

    /// Sets a weight for each row.
    #[must_use]
    pub fn with_weights(self, weights: &'a (impl AsVector<Elem = f64> + ?Sized)) -> Self {
        Self { weights: Some(weights.as_vector()), ..self }
    }

    /// The features.
    pub fn features(&self) -> &Features<'a> {
        &self.x
    }

    /// The labels.
    pub fn labels(&self) -> ArrayView1<'a, L> {
        self.y
    }

    /// The weights, if any were set.
    pub fn weights(&self) -> Option<ArrayView1<'a, f64>> {
        self.weights
    }
}

/// Labelled rows that are read once, a chunk at a time.
///
/// Files are sources, through `SvmlightFormat::files` and `CsvReader::files`. So is any iterator of `Result<(x, y)>`, which
/// on ranks stands for the rank's own rows. All chunks are dense and equally wide, or all are sparse.
///
/// ```
/// use maxmargin::{Result, datasets, shard::{Chunk, Loader, Sink, Source}};
///
/// struct Days(u64);
///
/// impl Source for Days {
///     type Label = usize;
///
///     fn read_into(&mut self, sink: &mut Sink<'_, usize>) -> Result<()> {
///         for day in (sink.rank() as u64..self.0).step_by(sink.rank_count()) {
///             let (x, y) = datasets::moons(100, 0.2, day);
///             sink.push(&Chunk::new(&x, &y).with_weights(&vec![1.0 + day as f64; 100]))?;
///         }
///         Ok(())
///     }
/// }
///
/// assert_eq!(Loader::new().spool(&mut Days(7))?.total_rows(), 700);
/// # Ok::<(), maxmargin::Error>(())
/// ```
pub trait Source {
    /// The type of the labels.
    type Label: Label;

    /// Pushes all of this rank's rows.
    ///
    /// # Errors
    /// Rows that cannot be had, or the sink's error.
    fn read_into(&mut self, sink: &mut Sink<'_, Self::Label>) -> Result<()>;

    /// Hears the sorted classes of all ranks, once all have been read.
    ///
    /// # Errors
    /// Classes that cannot be right, such as two spellings of one.
    fn check_classes(&mut self, classes: &[Self::Label]) -> Result<()> {
        let _ = classes;
        Ok(())
    }
}

impl<L: Label> Source for Chunk<'_, L> {
    type Label = L;

    fn read_into(&mut self, sink: &mut Sink<'_, L>) -> Result<()> {
        sink.push(self)
    }
}

impl<I, X, Y> Source for I
where
    I: Iterator<Item = Result<(X, Y)>>,
    X: AsFeatures,
    Y: AsVector<Elem: Label>,
{
    type Label = Y::Elem;

    fn read_into(&mut self, sink: &mut Sink<'_, Y::Elem>) -> Result<()> {
        self.try_for_each(|chunk| chunk.and_then(|(x, y)| sink.push(&Chunk::new(&x, &y))))
    }
}
