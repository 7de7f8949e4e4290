//! Counts of the terms of a vocabulary.

use std::sync::OnceLock;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    analyzer::{Analyzer, Splitter, Unit, analyzer_settings},
    batches::{count, in_batches},
    term::Term,
};
use crate::{
    error::{Error, Result, require, require_fraction},
    linalg::CsrMatrix,
    util::{memory::require_memory, sync::get_or_make},
};

/// The most distinct terms, before any limit on documents. They take about 1 GB.
const MAX_TERMS: usize = 10_000_000;

/// Learns the terms of some documents, and counts them in any. Its defaults and its columns, which are the sorted terms, are those
/// of scikit-learn's `CountVectorizer`.
///
/// The limits on documents and terms look at all that `fit` is given. Where those are later split, set the limits on
/// [`TfIdf`](crate::preprocessing::TfIdf) instead.
///
/// ```
/// use maxmargin::{ndarray::array, text::CountVectorizer};
///
/// let mut words = CountVectorizer::new().with_stop_words(["the"]);
/// words.fit(&["The café, the dog.", "A dog"])?;
/// assert_eq!(words.terms()?, ["café", "dog"]);
/// assert_eq!(words.transform(&["Dog eats dog"])?.to_dense(), array![[0.0, 2.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CountVectorizer {
    analyzer: Analyzer,
    options: Options,
    fitted: Option<Vocabulary>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    min_documents: usize,
    max_document_share: f64,
    max_terms: Option<usize>,
    is_binary: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { min_documents: 1, max_document_share: 1.0, max_terms: None, is_binary: false }
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Vocabulary {
    /// Sorted.
    terms: Vec<String>,
    /// The column of each term, made on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    columns: OnceLock<HashMap<Term, u32>>,
}

/// How often one term occurs. No count passes the bytes of text times lengths of n-gram, which are below 2³².
#[derive(Clone, Copy, Default)]
struct Frequency {
    documents: u32,
    occurrences: u32,
    /// The last document of its batch that had it, from 1.
    last_document: u32,
}

/// The 8-byte numbers for each term of a hash table that has just grown.
const NUMBERS_PER_TERM: usize = 14;
/// The same for each byte of text, if most of its terms are new.
const NUMBERS_PER_BYTE: usize = 3;

type Frequencies = HashMap<Term, Frequency>;

fn too_many_terms() -> Error {
    Error::too_large("distinct terms", MAX_TERMS, "narrow the range of n-grams, or use `HashingVectorizer`")
}

fn frequencies_in(splitter: &mut Splitter<'_>, batch: &[&str]) -> Result<Frequencies> {
    let mut frequencies = Frequencies::default();
    for (document, number) in batch.iter().zip(1..) {
        splitter.for_each_term(document, |term| {
            if let Some(frequency) = frequencies.get_mut(term.as_bytes()) {
                frequency.documents += u32::from(frequency.last_document != number);
                frequency.occurrences += 1;
                frequency.last_document = number;
            } else if frequencies.len() <= MAX_TERMS {
                frequencies.insert(
                    Term::new(term),
                    Frequency { documents: 1, occurrences: 1, last_document: number },
                );
            }
        });
    }
    if frequencies.len() > MAX_TERMS { Err(too_many_terms()) } else { Ok(frequencies) }
}

impl CountVectorizer {
    /// Counts single words, in lower case.
    pub fn new() -> Self {
        Self::default()
    }

    fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { fitted: None, ..self }
    }

    analyzer_settings!();

    /// Keeps only the terms that at least so many documents have.
    #[must_use]
    pub fn with_min_documents(self, min_documents: usize) -> Self {
        self.changed(|own| own.options.min_documents = min_documents)
    }

    /// Keeps only the terms that at most this share of the documents have.
    #[must_use]
    pub fn with_max_document_share(self, share: f64) -> Self {
        self.changed(|own| own.options.max_document_share = share)
    }

    /// Keeps only so many of those: the ones that occur most often, and of equally common ones the first.
    #[must_use]
    pub fn with_max_terms(self, max_terms: usize) -> Self {
        self.changed(|own| own.options.max_terms = Some(max_terms))
    }

    /// Sets whether every count is cut to 1.
    #[must_use]
    pub fn with_binary(self, is_binary: bool) -> Self {
        self.changed(|own| own.options.is_binary = is_binary)
    }

    /// The term of each column.
    ///
    /// # Errors
    /// No fit.
    pub fn terms(&self) -> Result<&[String]> {
        Ok(&self.fitted.as_ref().ok_or(Error::NotFitted)?.terms)
    }

    /// Learns the terms.
    ///
    /// # Errors
    /// A setting out of range, no term within the limits, more than 10,000,000 distinct ones, or more than 2³² bytes of text times
    /// lengths of n-gram.
    pub fn fit(&mut self, documents: &[impl AsRef<str>]) -> Result<()> {
        let Options { min_documents, max_document_share, max_terms, .. } = self.options;
        require_fraction("the largest share of the documents", max_document_share)?;
        require(max_terms != Some(0), "the number of terms", 0, "at least 1")?;
        if documents.is_empty() {
            return Err(Error::empty("documents"));
        }
        let analyzer = Analyzer { heeds_spelling: true, ..self.analyzer.clone() };
        let mut all = Frequencies::default();
        in_batches(&analyzer, documents, NUMBERS_PER_BYTE, frequencies_in, |batch| {
            if all.len() + batch.len() > all.capacity() {
                require_memory("the vocabulary", NUMBERS_PER_TERM * (all.len() + batch.len()))?;
                all.reserve(batch.len());
            }
            for (term, Frequency { documents, occurrences, .. }) in batch {
                let total = all.entry(term).or_default();
                total.documents += documents;
                total.occurrences += occurrences;
            }
            if all.len() > MAX_TERMS { Err(too_many_terms()) } else { Ok(()) }
        })?;

        require_memory("the vocabulary", NUMBERS_PER_TERM * all.len())?;
        let is_within = |count: usize| {
            count >= min_documents && count as f64 / documents.len() as f64 <= max_document_share
        };
        let mut terms: Vec<_> =
            all.into_iter().filter(|(_, frequency)| is_within(frequency.documents as usize)).collect();
        if let Some(most) = max_terms.filter(|&most| most < terms.len()) {
            terms.select_nth_unstable_by(most, |a, b| {
                b.1.occurrences.cmp(&a.1.occurrences).then(a.0.bytes().cmp(b.0.bytes()))
            });
            terms.truncate(most);
        }
        if terms.is_empty() {
            let hint = "widen the limits on documents, or count single letters with `with_word_boundaries` or `with_character_ngrams`";
            return Err(Error::unsupported("the documents have no term to count", hint));
        }
        let mut terms: Vec<String> = terms.into_iter().map(|(term, _)| term.text()).collect();
        terms.par_sort_unstable();
        self.analyzer = analyzer;
        self.fitted = Some(Vocabulary { terms, columns: OnceLock::new() });
        Ok(())
    }

    /// A row of counts for each document. Terms that `fit` did not keep are passed over.
    ///
    /// # Errors
    /// No fit, or too much text, as for [`Self::fit`].
    pub fn transform(&self, documents: &[impl AsRef<str>]) -> Result<CsrMatrix<f64>> {
        let Vocabulary { terms, columns } = self.fitted.as_ref().ok_or(Error::NotFitted)?;
        let columns = get_or_make(columns, || {
            require_memory("the vocabulary", NUMBERS_PER_TERM * terms.len())?;
            Ok(terms.iter().map(|term| Term::new(term)).zip(0..).collect())
        })?;
        let mut counts =
            count(&self.analyzer, documents, terms.len(), |term| Some((*columns.get(term.as_bytes())?, 1)))?;
        if self.options.is_binary {
            counts.change_rows(|_, counts| counts.fill(1.0));
        }
        Ok(counts)
    }

    /// Learns the terms and counts them.
    ///
    /// # Errors
    /// As [`Self::fit`].
    pub fn fit_transform(&mut self, documents: &[impl AsRef<str>]) -> Result<CsrMatrix<f64>> {
        self.fit(documents)?;
        self.transform(documents)
    }
}

saved!(CountVectorizer { analyzer: Analyzer, options: Options, fitted: Option<Vocabulary> }, |vectorizer| {
    vectorizer.fitted.iter().all(|vocabulary| vocabulary.terms.is_sorted_by(|a, b| a < b))
});
