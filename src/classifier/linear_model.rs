//! A fitted linear model without its labels.

use std::ops::Range;

use ndarray::{ArcArray2, Array1, Array2};

use super::{pairs::against_rest, scores::finite_scores};
use crate::{
    error::{Error, Result, require, require_length},
    labels::classes::{Classes, Label},
    linalg::{constant::ConstantColumns, features::Features},
    util::{
        memory::{require_scores, zero_coefficients},
        sorting::sort_by_number,
    },
};

/// Coefficients and intercepts. There is one row of coefficients for two classes, and otherwise one per class, in
/// row-major layout.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct LinearModel {
    /// Reference-counted, so that cloning a model with many columns is cheap.
    pub coefficients: ArcArray2<f64>,
    pub intercepts: Array1<f64>,
}

impl LinearModel {
    /// The number of scores per row for this number of `classes`: 1 for two classes, and otherwise one per class.
    pub(crate) fn outputs(classes: usize) -> usize {
        against_rest(classes).len()
    }

    pub(crate) fn new(coefficients: Array2<f64>, intercepts: Array1<f64>) -> Self {
        let coefficients = if coefficients.is_standard_layout() {
            coefficients
        } else {
            coefficients.as_standard_layout().into_owned()
        };
        Self { coefficients: coefficients.into(), intercepts }
    }

    /// A model of zeros, for [`Self::fill`]. Allocate it before solving, so that a model that is too large fails early.
    pub(crate) fn zeros(outputs: usize, width: usize) -> Result<Self> {
        Ok(Self {
            coefficients: zero_coefficients(outputs, width)?.into(),
            intercepts: Array1::zeros(outputs),
        })
    }

    /// Sets the given `outputs` from the solver's vector θ. `theta` has the intercepts and then a row for each of
    /// `columns`, each with one value per output.
    pub(crate) fn fill(
        &mut self,
        outputs: Range<usize>,
        theta: &[f64],
        columns: impl Iterator<Item = usize>,
    ) -> Result<()> {
        if !theta.iter().all(|value| value.is_finite()) {
            return Err(Error::Overflow { what: "the solution" });
        }
        let (intercepts, weights) = theta.split_at(outputs.len());
        outputs.clone().zip(intercepts).for_each(|(output, &value)| self.intercepts[output] = value);
        let mut coefficients = self.coefficients.view_mut();
        for (column, weights) in columns.zip(weights.chunks(outputs.len())) {
            for (output, &weight) in outputs.clone().zip(weights) {
                // Skip zeros, so that pages that hold only zeros are never touched and take no memory.
                if weight != 0.0 {
                    coefficients[[output, column]] = weight;
                }
            }
        }
        Ok(())
    }

    /// Moves the contribution of constant columns into the intercepts, so that later values in those columns change no
    /// score. No training row's score changes and the penalty does not rise, so the optimality certificate still holds.
    /// A model without an intercept is left unchanged, because a constant column acts as its intercept.
    pub(crate) fn absorb(&mut self, constants: &ConstantColumns, has_intercept: bool) {
        if !has_intercept {
            return;
        }
        for (mut weights, intercept) in self.coefficients.outer_iter_mut().zip(&mut self.intercepts) {
            for &(column, value) in constants.values() {
                *intercept += value * std::mem::take(&mut weights[column as usize]);
            }
        }
    }

    /// The columns whose coefficients favour `class`, each with the size of its coefficient, in descending order.
    pub(crate) fn columns_for(&self, class: usize) -> Vec<(usize, f64)> {
        // Two classes share one row, whose positive coefficients favour the second class.
        let (output, sign) = match self.coefficients.nrows() {
            1 => (0, if class == 1 { 1.0 } else { -1.0 }),
            _ => (class, 1.0),
        };
        let weights = self.coefficients.row(output).into_iter().map(|weight| sign * weight);
        let mut columns = Vec::from_iter(weights.enumerate().filter(|&(_, weight)| weight > 0.0));
        sort_by_number(&mut columns, |&(_, weight)| -weight);
        columns
    }

    /// The solver's vector θ for all outputs and the given `columns`. It is the inverse of [`Self::fill`].
    pub(crate) fn theta(&self, columns: impl Iterator<Item = usize>) -> Vec<f64> {
        let weights = columns.flat_map(|column| self.coefficients.column(column));
        self.intercepts.iter().chain(weights).copied().collect()
    }

    /// Validates classes, coefficients and intercepts that the user supplies, and builds a model from them.
    pub(crate) fn given<L: Label>(
        classes: impl crate::linalg::as_vector::AsVector<Elem = L>,
        coefficients: Array2<f64>,
        intercepts: Array1<f64>,
    ) -> Result<(Classes<L>, Self)> {
        let classes = Classes::given(classes.as_vector().to_vec())?;
        let model = Self::new(coefficients, intercepts);
        model.validate(classes.len()).map(|()| (classes, model))
    }

    /// Checks that the shapes suit this number of `classes`, and that all values are finite. For a model from the user
    /// or from a file.
    pub(crate) fn validate(&self, classes: usize) -> Result<()> {
        require_length("rows of coefficients", self.coefficients.nrows(), Self::outputs(classes))?;
        require_length("intercepts", self.intercepts.len(), Self::outputs(classes))?;
        require(self.coefficients.ncols() > 0, "the number of coefficients", 0, "at least 1")?;
        require(self.is_finite(), "a coefficient or intercept", "NaN or infinite", "finite")
    }

    fn is_finite(&self) -> bool {
        self.coefficients.iter().chain(&self.intercepts).all(|value| value.is_finite())
    }

    /// Returns the model, or [`Error::Overflow`] if a coefficient or intercept is not finite.
    pub(crate) fn finite(self) -> Result<Self> {
        if self.is_finite() { Ok(self) } else { Err(Error::Overflow { what: "the solution" }) }
    }

    /// The scores of the rows of `x`, with a column for each output.
    pub(crate) fn scores(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        x.check_width(self.coefficients.ncols())?;
        require_scores(x.nrows(), self.intercepts.len())?;
        finite_scores(x.times_transposed(&self.coefficients) + &self.intercepts)
    }
}

/// Defines the setters and getters of a linear model whose `options` have a solver, an L1 ratio and an intercept, and
/// whose fit has a `model`.
macro_rules! linear_settings {
    () => {
        /// Sets the optimisation algorithm. See [`Solver`] for the choices.
        #[must_use]
        pub fn with_solver(self, solver: Solver) -> Self {
            self.changed(|model| model.options.solver = solver)
        }

        /// Sets the fraction r of the penalty that is L1: 0 (the default) for ridge, 1 for the lasso, and a value in
        /// between for the elastic net. With r > 0, coefficients can be exactly 0.
        #[doc(alias("penalty", "lasso", "elasticnet"))]
        #[must_use]
        pub fn with_l1_ratio(self, l1_ratio: f64) -> Self {
            self.changed(|model| model.options.l1_ratio = l1_ratio)
        }

        /// Sets whether to fit an intercept. The default is `true`. The intercept is never penalised.
        #[doc(alias = "fit_intercept")]
        #[must_use]
        pub fn with_intercept(self, intercept: bool) -> Self {
            self.changed(|model| model.options.intercept = intercept)
        }

        /// The optimisation algorithm, as set with [`Self::with_solver`].
        pub fn solver(&self) -> &Solver {
            &self.options.solver
        }

        /// The fraction of the penalty that is L1: 0 for ridge, and 1 for the lasso.
        pub fn l1_ratio(&self) -> f64 {
            self.options.l1_ratio
        }

        /// Whether an intercept is fitted.
        pub fn has_intercept(&self) -> bool {
            self.options.intercept
        }

        /// The fitted coefficients w, with a column for each feature. There is one row for two classes, and otherwise
        /// one per class.
        ///
        /// # Errors
        /// [`NotFitted`](crate::Error::NotFitted) before `fit`.
        #[doc(alias("coef_", "coef"))]
        pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
            Ok(self.fitted()?.model.coefficients.view())
        }

        /// The `count` features whose coefficients most favour `class`, in descending order. `names` has the name of
        /// each column. Each result is a name and the size of its coefficient. There are fewer than `count` if fewer
        /// features favour the class. Coefficients are comparable only if the columns have similar scales.
        ///
        /// ```
        /// use maxmargin::{prelude::*, text::CountVectorizer};
        ///
        /// let (mut words, mut model) = (CountVectorizer::new(), LogisticRegression::new());
        /// model.fit(&words.fit_transform(&["win cash", "win now", "lunch now"])?, ["spam", "spam", "ham"])?;
        /// assert_eq!(model.strongest_features(&"spam", words.terms()?, 1)?[0].0, "win");
        /// assert_eq!(model.strongest_features(&"ham", words.terms()?, 1)?[0].0, "lunch");
        /// # Ok::<(), maxmargin::Error>(())
        /// ```
        ///
        /// # Errors
        /// - [`NotFitted`](crate::Error::NotFitted) before `fit`.
        /// - [`UnknownClass`](crate::Error::UnknownClass) if `class` is not one of the model's classes.
        /// - [`LengthMismatch`](crate::Error::LengthMismatch) if `names` does not have one name for each column.
        #[doc(alias = "top_features")]
        pub fn strongest_features<'a, Q: PartialEq + std::fmt::Debug + ?Sized>(
            &self,
            class: &Q,
            names: &'a [impl AsRef<str>],
            count: usize,
        ) -> Result<Vec<(&'a str, f64)>>
        where
            L: std::borrow::Borrow<Q>,
        {
            let fitted = self.fitted()?;
            let class = $crate::labels::classes::index_among(&fitted.classes, class)?;
            $crate::error::require_length("feature names", names.len(), fitted.model.coefficients.ncols())?;
            let strongest = fitted.model.columns_for(class).into_iter().take(count);
            Ok(strongest.map(|(column, weight)| (names[column].as_ref(), weight)).collect())
        }

        /// The fitted intercepts b, one for each row of [`Self::coefficients`].
        ///
        /// # Errors
        /// [`NotFitted`](crate::Error::NotFitted) before `fit`.
        #[doc(alias("intercept_", "bias"))]
        pub fn intercepts(&self) -> Result<ArrayView1<'_, f64>> {
            Ok(self.fitted()?.model.intercepts.view())
        }

        fn summarize(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{}", self.describe())?;
            if let Ok(coefficients) = self.coefficients() {
                let used = coefficients.iter().filter(|&&weight| weight != 0.0).count();
                write!(f, "\n{used} of {} coefficients are not 0", coefficients.len())?;
            }
            self.report().map_or(Ok(()), |report| write!(f, "\n{report}"))
        }
    };
}
pub(crate) use linear_settings;
