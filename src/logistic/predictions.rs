//! Confidence intervals for predicted probabilities.

use ndarray::{Array1, Array2, ArrayView1, s};

use super::{inference::Inference, offsets::check_offsets};
use crate::{
    classifier::scores::{log_sigmoid, make_log_softmax},
    error::{Error, Result},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    numeric::distributions::critical_value,
    util::memory::require_memory,
};

impl Inference {
    /// The lower and upper bound of a confidence interval for each predicted probability, at a `level` such as 0.95. The result
    /// has a row for each row of `x`, and a column for each class, as `predict_proba` has.
    ///
    /// They are Wald intervals of the log-odds, as from R's `predict(type = "link", se.fit = TRUE)`, with this table's kind of
    /// standard errors.
    ///
    /// ```
    /// use maxmargin::{datasets, prelude::*};
    ///
    /// let ((x, y), mut model) = (datasets::moons(200, 0.3, 0), LogisticRegression::new().with_c(f64::INFINITY));
    /// model.fit(&x, &y)?;
    /// let (low, high) = model.inference()?.probability_intervals(&x, 0.95)?[[0, 1]];
    /// assert!((low..high).contains(&model.predict_proba(&x)?[[0, 1]]));
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `level` is not strictly between 0 and 1.
    /// - [`Error::WidthMismatch`] or [`Error::NonFiniteFeature`] if `x` has the wrong number of columns or an invalid value.
    #[doc(alias("se.fit", "get_prediction"))]
    pub fn probability_intervals(&self, x: impl AsFeatures, level: f64) -> Result<Array2<(f64, f64)>> {
        self.intervals(&x.as_features(), None, level)
    }

    /// The [intervals of the probabilities](Self::probability_intervals) of rows that have
    /// [`offsets`](super::LogisticRegression::fit_with_offsets).
    ///
    /// # Errors
    /// The errors of [`Self::probability_intervals`], [`Error::NotBinary`] for more than two classes, and
    /// [`Error::LengthMismatch`] or [`Error::InvalidParameter`] unless there is one finite offset for each row.
    pub fn probability_intervals_with_offsets(
        &self,
        x: impl AsFeatures,
        offsets: impl AsVector<Elem = f64>,
        level: f64,
    ) -> Result<Array2<(f64, f64)>> {
        let x = x.as_features();
        check_offsets(offsets.as_vector(), x.nrows(), self.class_names.len())?;
        self.intervals(&x, Some(offsets.as_vector()), level)
    }

    fn intervals(
        &self,
        x: &Features<'_>,
        offsets: Option<ArrayView1<'_, f64>>,
        level: f64,
    ) -> Result<Array2<(f64, f64)>> {
        let (z, classes) = (critical_value(level)?, self.class_names.len());
        x.validate()?;
        x.check_width(self.feature_names().len())?;
        require_memory("the intervals", x.nrows().saturating_mul(2 * classes))?;
        let first = usize::from(self.has_intercept);
        let (mut intervals, mut reader) = (Array2::default((x.nrows(), classes)), x.reader());
        let mut features = vec![1.0; first + x.ncols()];
        for row in 0..x.nrows() {
            reader.row(row).write_to(&mut features[first..]);
            let (mut scores, covariance) = self.scores_of(ArrayView1::from(&features));
            scores[1] += offsets.map_or(0.0, |offsets| offsets[row]);
            for class in 0..classes {
                // The log-odds of a class are its score minus the log-sum-exp of the others.
                let mut others = scores.clone();
                others[class] = f64::NEG_INFINITY;
                let rival = (0..classes).max_by(|&a, &b| others[a].total_cmp(&others[b])).unwrap_or(0);
                make_log_softmax(others.view_mut());
                let log_odds = scores[class] - scores[rival] + others[rival];
                let mut gradient = others.mapv_into(|logarithm| -logarithm.exp());
                gradient[class] = 1.0;
                let half_width = z * gradient.dot(&covariance.dot(&gradient)).max(0.0).sqrt();
                if !(log_odds + half_width).is_finite() {
                    return Err(Error::Overflow { what: "a score" });
                }
                intervals[[row, class]] =
                    [-half_width, half_width].map(|change| log_sigmoid(log_odds + change).exp()).into();
            }
        }
        Ok(intervals)
    }

    /// The score of each class for one row of `features`, which start with any constant, and the covariance of those scores.
    fn scores_of(&self, features: ArrayView1<'_, f64>) -> (Array1<f64>, Array2<f64>) {
        let (classes, size) = (self.class_names.len(), features.len());
        let (mut scores, mut covariance) = (Array1::zeros(classes), Array2::zeros((classes, classes)));
        for (i, class) in self.other_classes().enumerate() {
            scores[class] = self.estimates().slice(s![i * size..(i + 1) * size]).dot(&features);
            let products = self.covariance().slice(s![.., i * size..(i + 1) * size]).dot(&features);
            for (j, other) in self.other_classes().enumerate() {
                covariance[[class, other]] = products.slice(s![j * size..(j + 1) * size]).dot(&features);
            }
        }
        (scores, covariance)
    }
}
