//! Where the rows of a shard come from.

use super::{chunk::Chunk, sink::Sink};
use crate::{
    error::Result,
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures},
};

/// Labelled rows that are read once, a chunk at a time.
///
/// Files are sources, through `SvmlightFormat::files` and `CsvReader::files`. So is any iterator of `Result<(x, y)>`.
/// With several ranks, an iterator must yield only its own rank's rows. Either all chunks are dense and have the same
/// width, or all are sparse.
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

    /// Pushes all of this rank's rows into `sink`.
    ///
    /// # Errors
    /// Any error in reading the rows, such as [`Error::Io`](crate::Error::Io) or [`Error::Parse`](crate::Error::Parse),
    /// and any error of [`Sink::push`].
    fn read_into(&mut self, sink: &mut Sink<'_, Self::Label>) -> Result<()>;

    /// Validates the sorted `classes` of all ranks. The loader calls this after all rows are read. The default accepts
    /// any classes.
    ///
    /// # Errors
    /// An error such as [`Error::Unsupported`](crate::Error::Unsupported) if the classes cannot be right, as when one
    /// class is written in two ways.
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
