//! Counts the terms of documents against a learnt vocabulary.

use std::sync::OnceLock;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{
    analyzer::{Analyzer, Splitter, Unit, analyzer_settings},
    batches::{count, in_batches},
    term::Term,
};
use crate::{
    classifier::{description::Description, fit_plan::FitKey},
    error::{Error, Result, require, require_fraction},
    formula::TermCounter,
    linalg::CsrMatrix,
    util::{memory::require_memory, sync::get_or_make},
};

/// The maximum number of distinct terms, before any are filtered by document frequency. This many take about 1 GB.
const MAX_TERMS: usize = 10_000_000;

/// Learns a vocabulary of terms from documents, and turns documents into rows of term counts. The defaults and the
/// columns, which are the terms in sorted order, match scikit-learn's `CountVectorizer`.
///
/// It is also a step. In a [`Pipeline`](crate::preprocessing::Pipeline), the vocabulary and its limits are learnt from the
/// training rows of each fold, so nothing leaks from the test rows.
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
#[doc(alias("DocumentTermMatrix", "bag_of_words"))]
#[derive(Clone, Debug, Default)]
pub struct CountVectorizer {
    analyzer: Analyzer,
    options: Options,
    column: Option<String>,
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

impl Options {
    fn validate(self) -> Result<()> {
        require_fraction("the maximum fraction of the documents", self.max_document_share)?;
        require(self.max_terms != Some(0), "the number of terms", 0, "at least 1")
    }
}

impl Default for Options {
    fn default() -> Self {
        Self { min_documents: 1, max_document_share: 1.0, max_terms: None, is_binary: false }
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Vocabulary {
    /// The term of each column, in sorted order.
    terms: Vec<String>,
    /// The column of each term, made on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    columns: OnceLock<HashMap<Term, u32>>,
}

/// How often one term occurs. The counts fit in a `u32`, because `in_batches` keeps the bytes of text times the number
/// of n-gram lengths below 2³².
#[derive(Clone, Copy, Default)]
struct Frequency {
    documents: u32,
    occurrences: u32,
    /// The last document in the batch that contained the term, counted from 1.
    last_document: u32,
}

/// The memory for each term in a hash table that has just grown, in 8-byte numbers.
const NUMBERS_PER_TERM: usize = 14;
/// The memory of a batch's hash table for each byte of text, in 8-byte numbers, when most of its terms are distinct.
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
    /// Creates an unfitted vectorizer that counts single words, in lower case.
    pub fn new() -> Self {
        Self::default()
    }

    fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        Self { fitted: None, ..self }
    }

    analyzer_settings!();

    /// Keeps only the terms that occur in at least `min_documents` documents. The default is 1.
    #[doc(alias = "min_df")]
    #[must_use]
    pub fn with_min_documents(self, min_documents: usize) -> Self {
        self.changed(|own| own.options.min_documents = min_documents)
    }

    /// Keeps only the terms that occur in at most the fraction `max_fraction` of the documents. The default is 1, which
    /// keeps all.
    #[doc(alias = "max_df")]
    #[must_use]
    pub fn with_max_document_share(self, max_fraction: f64) -> Self {
        self.changed(|own| own.options.max_document_share = max_fraction)
    }

    /// Keeps at most `max_terms` terms: those with the most occurrences, among the terms within the limits on document
    /// frequency. Ties go to the term that sorts first. By default there is no such limit.
    #[doc(alias = "max_features")]
    #[must_use]
    pub fn with_max_terms(self, max_terms: usize) -> Self {
        self.changed(|own| own.options.max_terms = Some(max_terms))
    }

    /// Sets whether every non-zero count is replaced by 1. The default is `false`.
    #[must_use]
    pub fn with_binary(self, is_binary: bool) -> Self {
        self.changed(|own| own.options.is_binary = is_binary)
    }

    /// All settings, for comparing the candidates of a search.
    pub(crate) fn settings(&self) -> FitKey {
        let Self { analyzer, options, column, fitted: _ } = self;
        FitKey::of((analyzer.clone(), *options, column.clone()))
    }

    pub(crate) fn description(&self) -> Description {
        let Options { min_documents, max_document_share, max_terms, is_binary } = self.options;
        self.analyzer
            .description("CountVectorizer", self.column())
            .with_default("min_documents", min_documents as f64, 1.0)
            .with_default("max_document_share", max_document_share, 1.0)
            .with_some("max_terms", max_terms.map(|terms| terms as f64))
            .with_option_if(is_binary, "binary")
    }

    /// The vocabulary: the term of each column, in sorted order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias("vocabulary_", "get_feature_names_out"))]
    pub fn terms(&self) -> Result<&[String]> {
        Ok(&self.fitted.as_ref().ok_or(Error::NotFitted)?.terms)
    }

    /// Learns the vocabulary from `documents`.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::Empty`] if there are no documents.
    /// - [`Error::Unsupported`] if the documents have no term within the limits on document frequency.
    /// - [`Error::TooLarge`] if there are more than 10,000,000 distinct terms, or if the bytes of text times the number
    ///   of n-gram lengths reach 2³² − 1.
    /// - [`Error::OutOfMemory`] if the terms do not fit in memory.
    pub fn fit(&mut self, documents: &[impl AsRef<str>]) -> Result<()> {
        self.options.validate()?;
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
        let counted =
            all.into_iter().map(|(term, count)| (term, count.documents.into(), count.occurrences.into()));
        self.keep_terms(analyzer, counted.collect(), documents.len() as f64)
    }

    /// Learns the vocabulary from `documents`, each of which counts as many times as its entry of `weights`.
    pub(crate) fn fit_with_weights(&mut self, documents: &[&str], weights: &[f64]) -> Result<()> {
        let has_limits = self.options != Options { is_binary: self.options.is_binary, ..Options::default() };
        if !has_limits || weights.iter().all(|&weight| weight == 1.0) {
            return self.fit(documents);
        }
        self.options.validate()?;
        let mut unlimited = Self { options: Options::default(), ..self.clone() };
        let counts = unlimited.fit_transform(documents)?;
        require_memory("the vocabulary", NUMBERS_PER_TERM * counts.ncols())?;
        let mut terms = Vec::from_iter(unlimited.terms()?.iter().map(|term| (Term::new(term), 0.0, 0.0)));
        for (row, weight) in weights.iter().enumerate() {
            let (columns, occurrences) = counts.row(row);
            for (&column, occurrences) in columns.iter().zip(occurrences) {
                terms[column as usize].1 += weight;
                terms[column as usize].2 += weight * occurrences;
            }
        }
        self.keep_terms(unlimited.analyzer, terms, weights.iter().sum())
    }

    /// Makes a vocabulary of the `terms` that are within the limits. Each comes with its number of documents, out of
    /// `total`, and its number of occurrences.
    fn keep_terms(&mut self, analyzer: Analyzer, mut terms: Vec<(Term, f64, f64)>, total: f64) -> Result<()> {
        let Options { min_documents, max_document_share, max_terms, .. } = self.options;
        // Weights below 1 must not drop a term by default.
        let is_common = |documents: f64| min_documents <= 1 || documents >= min_documents as f64;
        terms.retain(|term| is_common(term.1) && term.1 / total <= max_document_share);
        if let Some(limit) = max_terms.filter(|&limit| limit < terms.len()) {
            terms
                .select_nth_unstable_by(limit, |a, b| b.2.total_cmp(&a.2).then(a.0.bytes().cmp(b.0.bytes())));
            terms.truncate(limit);
        }
        if terms.is_empty() {
            let hint = "lower `with_min_documents`, raise `with_max_document_share`, or count single letters \
                        with `with_word_boundaries` or `with_character_ngrams`";
            return Err(Error::unsupported("the documents have no term to count", hint));
        }
        let mut terms: Vec<String> = terms.into_iter().map(|term| term.0.text()).collect();
        terms.par_sort_unstable();
        self.analyzer = analyzer;
        self.fitted = Some(Vocabulary { terms, columns: OnceLock::new() });
        Ok(())
    }

    /// Returns a sparse row of term counts for each of the `documents`. Terms outside the vocabulary are ignored.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before a fit.
    /// - [`Error::TooLarge`] if the bytes of text times the number of n-gram lengths reach 2³² − 1.
    /// - [`Error::OutOfMemory`] if the counts do not fit in memory.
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

    /// Learns the vocabulary from `documents`, and returns a sparse row of term counts for each of them.
    ///
    /// # Errors
    /// Any error of [`fit`](Self::fit), such as [`Error::Empty`] if there are no documents, or [`Error::Unsupported`]
    /// if they have no term within the limits on document frequency.
    pub fn fit_transform(&mut self, documents: &[impl AsRef<str>]) -> Result<CsrMatrix<f64>> {
        self.fit(documents)?;
        self.transform(documents)
    }
}

impl TermCounter for CountVectorizer {
    fn column(&self) -> Option<&str> {
        self.column.as_deref()
    }

    #[cfg(feature = "onnx")]
    fn vocabulary(&self) -> Option<&[String]> {
        self.terms().ok()
    }

    fn output_width(&self) -> Result<usize> {
        self.terms().map(<[_]>::len)
    }

    fn counts(&self, documents: &[&str]) -> Result<CsrMatrix> {
        self.transform(documents)
    }
}

saved!(CountVectorizer { analyzer: Analyzer, options: Options, #[serde(default)] column: Option<String>, fitted: Option<Vocabulary> }, |vectorizer| {
    vectorizer.fitted.iter().all(|vocabulary| vocabulary.terms.is_sorted_by(|a, b| a < b))
});
