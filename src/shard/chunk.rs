//! A batch of rows with their labels and weights.

use crate::{
    labels::classes::Label,
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
};
use ndarray::ArrayView1;

/// A borrowed batch of rows with their labels and optional weights. It is also a [`Source`](super::Source) of just
/// these rows.
///
/// ```
/// use maxmargin::{datasets, shard::{Chunk, Loader}};
///
/// let (x, y) = datasets::iris();
/// assert_eq!(Loader::new().hold(&mut Chunk::new(&x, &y))?.classes().len(), 3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "batch")]
pub struct Chunk<'a, L> {
    x: Features<'a>,
    y: ArrayView1<'a, L>,
    weights: Option<ArrayView1<'a, f64>>,
}

impl<'a, L: Label> Chunk<'a, L> {
    /// A chunk with the features `x` and the labels `y`, in which every row has a weight of 1.
    pub fn new(x: &'a (impl AsFeatures + ?Sized), y: &'a (impl AsVector<Elem = L> + ?Sized)) -> Self {
        Self { x: x.as_features(), y: y.as_vector(), weights: None }
    }

    /// Sets a sample weight for each row.
    #[doc(alias = "sample_weight")]
    #[must_use]
    pub fn with_weights(self, weights: &'a (impl AsVector<Elem = f64> + ?Sized)) -> Self {
        Self { weights: Some(weights.as_vector()), ..self }
    }

    /// The features, with a row for each sample.
    pub fn features(&self) -> &Features<'a> {
        &self.x
    }

    /// The label of each row.
    pub fn labels(&self) -> ArrayView1<'a, L> {
        self.y
    }

    /// The sample weights, or `None` if none were set.
    pub fn weights(&self) -> Option<ArrayView1<'a, f64>> {
        self.weights
    }
}
