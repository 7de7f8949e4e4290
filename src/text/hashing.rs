//! Feature hashing: each term is counted in the column given by its hash (Weinberger et al., ICML 2009).

use super::{
    analyzer::{Analyzer, Unit, analyzer_settings},
    batches::count,
};
use crate::{
    classifier::description::Description,
    error::{Result, require},
    formula::TermCounter,
    linalg::{CsrMatrix, csr::MAX_COLUMNS},
    numeric::vector::dot,
};

/// Counts terms by hashing them to columns. It has no vocabulary, so it needs no fit and can work on a stream, but
/// several terms may share a column. The defaults and the output match scikit-learn's `HashingVectorizer`.
///
/// Before [`TfIdf`](crate::preprocessing::TfIdf) or χ² selection, set [`with_signs`](Self::with_signs) and
/// [`with_unit_rows`](Self::with_unit_rows) to `false` to get plain counts.
///
/// ```
/// use maxmargin::text::HashingVectorizer;
///
/// let counts = HashingVectorizer::new().with_signs(false).with_unit_rows(false).transform(&["dog eats dog"])?;
/// assert_eq!((counts.ncols(), counts.values().iter().sum::<f64>()), (1 << 20, 3.0));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "FeatureHasher")]
#[derive(Clone, Debug, PartialEq)]
pub struct HashingVectorizer {
    analyzer: Analyzer,
    width: usize,
    signs: bool,
    unit_rows: bool,
    column: Option<String>,
}

impl Default for HashingVectorizer {
    fn default() -> Self {
        Self { analyzer: Analyzer::default(), width: 1 << 20, signs: true, unit_rows: true, column: None }
    }
}

impl HashingVectorizer {
    /// Creates a vectorizer that hashes single words, in lower case, into 2²⁰ columns.
    pub fn new() -> Self {
        Self::default()
    }

    fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    analyzer_settings!();

    /// Sets the number of output columns. The default is 2²⁰.
    #[doc(alias = "n_features")]
    #[must_use]
    pub fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// Sets whether the hash also gives each term a sign. About half of the terms then count as −1, so that collisions
    /// in a column tend to cancel. The default is `true`.
    #[doc(alias = "alternate_sign")]
    #[must_use]
    pub fn with_signs(self, signs: bool) -> Self {
        Self { signs, ..self }
    }

    /// Sets whether each output row is scaled to a Euclidean (L2) norm of 1. The default is `true`.
    #[doc(alias = "norm")]
    #[must_use]
    pub fn with_unit_rows(self, unit_rows: bool) -> Self {
        Self { unit_rows, ..self }
    }

    pub(crate) fn description(&self) -> Description {
        self.analyzer
            .description("HashingVectorizer", self.column())
            .with_default("width", self.width as f64, Self::default().width as f64)
            .with_option_if(!self.signs, "no signs")
            .with_option_if(!self.unit_rows, "no unit rows")
    }

    /// The number of output columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Returns a sparse row of hashed term counts for each of the `documents`.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the width or the n-gram range is out of range.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) if the bytes of text times the number of n-gram lengths reach 2³²
    ///   − 1.
    /// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the counts do not fit in memory.
    pub fn transform(&self, documents: &[impl AsRef<str>]) -> Result<CsrMatrix<f64>> {
        require(
            (1..=MAX_COLUMNS).contains(&self.width),
            "the width",
            self.width,
            &format!("from 1 to {MAX_COLUMNS}"),
        )?;
        let mut counts = count(&self.analyzer, documents, self.width, |term| {
            let hash = murmur3(term.as_bytes()) as i32;
            Some((hash.unsigned_abs() % self.width as u32, if self.signs && hash < 0 { -1 } else { 1 }))
        })?;
        if self.unit_rows {
            counts.change_rows(|_, counts| {
                let length = dot(counts, counts).sqrt();
                counts.iter_mut().for_each(|count| *count /= length);
            });
        }
        Ok(counts)
    }
}

impl TermCounter for HashingVectorizer {
    fn column(&self) -> Option<&str> {
        self.column.as_deref()
    }

    #[cfg(feature = "onnx")]
    fn vocabulary(&self) -> Option<&[String]> {
        None
    }

    fn output_width(&self) -> Result<usize> {
        self.counts(&[]).map(|counts| counts.ncols())
    }

    fn counts(&self, documents: &[&str]) -> Result<CsrMatrix> {
        self.transform(documents)
    }
}

/// Appleby's 32-bit MurmurHash3, with the seed 0. Saved models depend on its exact output.
fn murmur3(bytes: &[u8]) -> u32 {
    let scrambled = |word: [u8; 4]| {
        u32::from_le_bytes(word).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593)
    };
    let (words, rest) = bytes.as_chunks::<4>();
    let add =
        |hash: u32, &word| (hash ^ scrambled(word)).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    let hash = words.iter().fold(0, add) ^ scrambled(last) ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

saved!(HashingVectorizer { analyzer: Analyzer, width: usize, signs: bool, unit_rows: bool, #[serde(default)] column: Option<String> });
