//! TF-IDF: weights word counts by how rare the words are.

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_fraction, require_length},
    formula::{Arithmetic, Formula, Function, Step, Value},
    linalg::{
        Matrix, columns::select_columns, features::Features, need::MemoryEstimate,
        used_columns::WithoutEmptyColumns,
    },
    numeric::{math::sublinear_log, vector::length_or_one},
};

/// Multiplies each count by the inverse document frequency, ln((1 + documents)/(1 + documents with the word)) + 1, and
/// scales each row to a Euclidean norm of 1, as scikit-learn's `TfidfTransformer` does.
///
/// It also drops the columns that are 0 in every training row. So words can be [counted](crate::text::CountVectorizer)
/// once, before any split, and nothing leaks from the rows that a fold holds out.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::TfIdf};
///
/// let mut step = TfIdf::new();
/// step.fit(&array![[1.0, 0.0, 2.0], [4.0, 0.0, 1.0]])?;
/// assert_eq!(step.transform(&array![[3.0, 9.0, 4.0]])?.into_dense(), array![[0.6, 0.8]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("TfidfTransformer", "TfidfVectorizer"))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TfIdf {
    options: Options,
    fitted: Option<Fitted>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    log_counts: bool,
    unit_rows: bool,
    min_documents: usize,
    max_document_share: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { log_counts: false, unit_rows: true, min_documents: 1, max_document_share: 1.0 }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    width: usize,
    /// The indices of the columns that are kept, in ascending order.
    columns: Vec<usize>,
    /// The inverse document frequency of each column that is kept.
    idf: Vec<f64>,
}

impl TfIdf {
    /// Creates an unfitted step with scikit-learn's defaults: raw counts, a smoothed IDF and rows of norm 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether a count n is replaced by 1 + ln n, which scikit-learn calls `sublinear_tf`. The default is `false`.
    #[doc(alias = "sublinear_tf")]
    #[must_use]
    pub fn with_log_counts(self, log_counts: bool) -> Self {
        Self { options: Options { log_counts, ..self.options }, fitted: None }
    }

    /// Sets whether each output row is scaled to a Euclidean (L2) norm of 1. The default is `true`.
    #[doc(alias = "norm")]
    #[must_use]
    pub fn with_unit_rows(self, unit_rows: bool) -> Self {
        Self { options: Options { unit_rows, ..self.options }, fitted: None }
    }

    /// Drops the columns that are non-zero in fewer than `min_documents` training rows, counted by their weights. The
    /// default is 1, which keeps every column that occurs in training.
    #[doc(alias = "min_df")]
    #[must_use]
    pub fn with_min_documents(self, min_documents: usize) -> Self {
        Self { options: Options { min_documents, ..self.options }, fitted: None }
    }

    /// Drops the columns that are non-zero in more than the fraction `max_fraction` of the training rows, counted by
    /// their weights. The default is 1, which drops none.
    #[doc(alias = "max_df")]
    #[must_use]
    pub fn with_max_document_share(self, max_fraction: f64) -> Self {
        Self { options: Options { max_document_share: max_fraction, ..self.options }, fitted: None }
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The indices of the input columns that are kept, in ascending order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    pub fn selected(&self) -> Result<&[usize]> {
        Ok(&self.fitted()?.columns)
    }

    /// The inverse document frequency of each output column, in the order of [`selected`](Self::selected).
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "idf_")]
    pub fn idf(&self) -> Result<&[f64]> {
        Ok(&self.fitted()?.idf)
    }
}

impl Transformer for TfIdf {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        let Options { min_documents, max_document_share, .. } = self.options;
        require(min_documents > 0, "the minimum number of documents", 0, "at least 1")?;
        require_fraction("the maximum fraction of the documents", max_document_share)?;
        require_length("weights", weights.len(), x.nrows())?;
        MemoryEstimate::per_row(0)
            .per_column(8)
            .copies(x.is_sparse().into())
            .require("the frequencies of the terms", x)?;
        let used = WithoutEmptyColumns::of(x);
        let nonempty = used.features();
        let mut documents = vec![0.0; nonempty.ncols()];
        let mut reader = nonempty.reader();
        for (row, weight) in weights.iter().enumerate() {
            reader.row(row).for_each(|column, count| documents[column] += weight * f64::from(count != 0.0));
        }
        let total: f64 = weights.iter().sum();
        // Weights below 1 must not drop a word by default.
        let is_common =
            |documents: f64| documents > 0.0 && (min_documents == 1 || documents >= min_documents as f64);
        let kept = used
            .columns()
            .zip(documents)
            .filter(|&(_, documents)| is_common(documents) && documents / total <= max_document_share);
        let (columns, idf): (Vec<_>, _) =
            kept.map(|(column, documents)| (column, ((1.0 + total) / (1.0 + documents)).ln() + 1.0)).unzip();
        if columns.is_empty() {
            return Err(Error::unsupported(
                "no word is left",
                "give rows with non-zero counts, lower `with_min_documents`, or raise `with_max_document_share`",
            ));
        }
        self.fitted = Some(Fitted { width: x.ncols(), columns, idf });
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let Fitted { width, columns, idf } = self.fitted()?;
        require_width(x, Some(*width))?;
        let Options { log_counts, unit_rows, .. } = self.options;
        let mut output = select_columns(x, columns)?;
        output.change_rows(|columns, values| {
            for (at, value) in values.iter_mut().enumerate() {
                let count = if log_counts { sublinear_log(*value) } else { *value };
                *value = count * idf[columns.map_or(at, |columns| columns[at] as usize)];
            }
            let length = if unit_rows { length_or_one(values) } else { 1.0 };
            values.iter_mut().for_each(|value| *value /= length);
        });
        Ok(output)
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, Some(self.fitted()?.width))?;
        Ok(self.selected()?.iter().map(|&column| input_names[column].clone()).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { options, fitted: _ } = self;
        StepPlan::low_memory(("TfIdf", *options))
    }

    fn describe(&self) -> Description {
        let Options { log_counts, unit_rows, min_documents, max_document_share } = self.options;
        Description::new("TfIdf")
            .with_default("min_documents", min_documents as f64, 1.0)
            .with_default("max_document_share", max_document_share, 1.0)
            .with_option_if(log_counts, "log counts")
            .with_option_if(!unit_rows, "no unit rows")
    }
}

impl Step for TfIdf {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let Fitted { width, columns, idf } = self.fitted()?;
        let counts = formula.select(x.require_width(*width)?, columns.iter().copied());
        let counts =
            if self.options.log_counts { formula.map(counts, Function::SublinearLog) } else { counts };
        let weighted = formula.each(counts, Arithmetic::Multiply, idf.iter().copied())?;
        Ok(if self.options.unit_rows { formula.unit_length(weighted) } else { weighted })
    }
}

saved!(TfIdf { options: Options, fitted: Option<Fitted> }, |step| {
    step.fitted.iter().all(|Fitted { width, columns, idf }| {
        crate::util::saved::ascend_below(columns, *width) && idf.len() == columns.len() && crate::util::saved::all_finite(idf)
    })
});
