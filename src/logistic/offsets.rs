//! Fits and predictions with an offset: a known amount that is added to each row's log-odds.

use ndarray::{Array2, ArrayView1};

use super::{
    regression::LogisticRegression,
    training::{Options, train},
};
use crate::{
    classifier::{
        Classifier,
        samples::{Rows, Samples},
        samples_for,
        scores::{Scores, log_probabilities},
        training_rows::TrainingRows,
    },
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures},
    report::FitReport,
    util::parallel::in_pool,
};

/// Checks that there is one finite offset for each of this number of `rows`, and that there are two `classes`.
pub(super) fn check_offsets(offsets: ArrayView1<'_, f64>, rows: usize, classes: usize) -> Result<()> {
    require_length("offsets", offsets.len(), rows)?;
    if classes != 2 {
        return Err(Error::NotBinary {
            classes,
            cure: "fit one class against the rest to use offsets".into(),
        });
    }
    let invalid = offsets.indexed_iter().find(|(_, offset)| !offset.is_finite());
    invalid.map_or(Ok(()), |(row, offset)| {
        require(false, "an offset", format_args!("{offset} in row {row}"), "finite")
    })
}

impl Options {
    /// A copy with the `offsets` of those input rows that are among `rows`.
    pub(super) fn with_offsets(&self, offsets: ArrayView1<'_, f64>, rows: &Rows<'_>) -> Result<Self> {
        check_offsets(offsets, rows.input_rows, rows.class_count)?;
        if self.firth {
            return Err(Error::unsupported(
                "Firth's fit takes no offsets",
                "use `with_c(f64::INFINITY)` instead",
            ));
        }
        Ok(Self { offsets: rows.origins.iter().map(|&row| offsets[row]).collect(), ..self.clone() })
    }
}

impl<L: Label> LogisticRegression<L> {
    /// Fits two classes with an offset for each row: a known amount that is added to the log-odds of the second class, as by
    /// `offset()` in R. It can be the log-odds from an earlier model, or a correction for sampling.
    ///
    /// The offsets are not part of the model. [`predict`](Classifier::predict) and the like give the result for an offset of
    /// 0, so use [`Self::predict_proba_with_offsets`] for rows that have one.
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*};
    ///
    /// let (x, y) = (array![[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1]);
    /// let mut model = LogisticRegression::new().with_c(f64::INFINITY);
    /// model.fit_with_offsets(&x, y, [0.0, 0.0, 2.0, 2.0])?;
    /// assert!((model.coefficients()?[[0, 0]] + 2.0).abs() < 1e-6);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] unless there is one offset for each row, and [`Error::InvalidParameter`] if one is not
    ///   finite.
    /// - [`Error::NotBinary`] for more than two classes, and [`Error::Unsupported`] for Firth's fit.
    /// - Any error of [`fit`](Classifier::fit).
    #[doc(alias = "offset")]
    pub fn fit_with_offsets(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<FitReport> {
        self.fit_beside(&samples_for(self, x.as_features(), y.as_vector(), None)?, offsets.as_vector())
    }

    /// Fits two classes with a weight and an [offset](Self::fit_with_offsets) for each row.
    ///
    /// # Errors
    /// The errors of [`Self::fit_with_offsets`] and of [`fit_weighted`](Classifier::fit_weighted).
    pub fn fit_weighted_with_offsets(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<FitReport> {
        self.fit_beside(
            &samples_for(self, x.as_features(), y.as_vector(), Some(weights.as_vector()))?,
            offsets.as_vector(),
        )
    }

    fn fit_beside(&mut self, samples: &Samples<'_, L>, offsets: ArrayView1<'_, f64>) -> Result<FitReport> {
        let samples = &*self.settings.class_weights.kept(samples)?;
        let options = &self.options.with_offsets(offsets, &samples.rows)?;
        let settings = self.settings.resolve(samples, self.tolerance())?;
        let rows = TrainingRows::in_memory(&samples.rows);
        let trained = in_pool(|| train(&rows, settings, options, options.warm_start.as_ref()))?;
        self.keep(&samples.classes, trained)
    }

    /// The log-odds of the second class for each row of `x`, with its [offset](Self::fit_with_offsets) added. The predicted
    /// classes follow by [`Scores::predicted_indices`].
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] unless there is one offset for each row, and [`Error::InvalidParameter`] if one is not
    ///   finite.
    /// - [`Error::NotBinary`] for more than two classes.
    /// - Any error of [`decision_function`](Classifier::decision_function).
    pub fn decision_function_with_offsets(
        &self,
        x: impl AsFeatures,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<Scores> {
        let scores = self.decision_function(x)?;
        check_offsets(offsets.as_vector(), scores.nrows(), scores.class_count())?;
        Ok(Scores::binary(scores.into_binary()? + offsets.as_vector()))
    }

    /// The probabilities of the two classes for each row of `x`, with its [offset](Self::fit_with_offsets).
    ///
    /// # Errors
    /// The errors of [`Self::decision_function_with_offsets`].
    pub fn predict_proba_with_offsets(
        &self,
        x: impl AsFeatures,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<Array2<f64>> {
        Ok(log_probabilities(self.decision_function_with_offsets(x, offsets)?).mapv_into(f64::exp))
    }
}
