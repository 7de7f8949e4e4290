//! Scalers for columns and for rows. A constant column may be shifted, but is never divided. A column whose values
//! differ only by rounding error counts as constant.

use super::{Transformer, summaries::Input};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require},
    formula::{Arithmetic, Formula, Step, Value},
    labels::classes::Label,
    linalg::{
        Matrix, constant::ConstantColumns, features::Features, moments::ROUNDING_NOISE, need::require_copy,
    },
    shard::Shard,
};

/// Maps each value to (value − offset)/scale.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Affine {
    offsets: Vec<f64>,
    scales: Vec<f64>,
}

impl Affine {
    fn new(offsets: Vec<f64>, mut scales: Vec<f64>) -> Result<Self> {
        if !offsets.iter().chain(&scales).all(|value| value.is_finite()) {
            return Err(Error::unsupported(
                "the spread of a column overflows",
                "divide the features by a constant first",
            ));
        }
        scales.iter_mut().filter(|scale| **scale == 0.0).for_each(|scale| *scale = 1.0);
        Ok(Self { offsets, scales })
    }

    #[cfg(feature = "serde")]
    fn is_valid(&self) -> bool {
        let Self { offsets, scales } = self;
        offsets.len() == scales.len()
            && crate::util::saved::all_finite(offsets.iter().chain(scales))
            && !scales.contains(&0.0)
    }

    /// Transforms `x` with a scaler's `fitted` map. For dense input, `finish` is then applied to each value. Sparse
    /// input is only divided by the scales, so the offsets must all be 0.
    fn apply(fitted: Option<&Self>, x: &Features<'_>, finish: impl Fn(f64) -> f64 + Sync) -> Result<Matrix> {
        let Self { offsets, scales } = fitted.ok_or(Error::NotFitted)?;
        x.check_width(scales.len())?;
        require_copy(x)?;
        if x.is_sparse() {
            return Ok(x.map_sparse(|_, column, value| value / scales[column]).into());
        }
        let scale_row = |row: &mut [f64]| {
            let columns = row.iter_mut().zip(offsets.iter().zip(scales));
            columns.for_each(|(value, (offset, scale))| *value = finish((*value - offset) / scale));
        };
        Ok(x.map_dense(scale_row).into())
    }

    fn write(fitted: Option<&Self>, formula: &mut Formula, x: Value) -> Result<Value> {
        let Self { offsets, scales } = fitted.ok_or(Error::NotFitted)?;
        let shifted = formula.each(x, Arithmetic::Add, offsets.iter().map(|offset| -offset))?;
        formula.each(shifted, Arithmetic::Divide, scales.iter().copied())
    }
}

fn refuse_to_shift(x: &Features<'_>) -> Result<()> {
    if x.is_sparse() { Err(Error::NeedsDense) } else { Ok(()) }
}

/// Standardises each column to mean 0 and standard deviation 1, like scikit-learn's `StandardScaler`.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let scaled = StandardScaler::new().fit_transform(&array![[1.0, 7.0], [5.0, 7.0]])?;
/// assert_eq!(scaled.into_dense(), array![[-1.0, 0.0], [1.0, 0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("scale", "standardize", "z-score"))]
#[derive(Clone, Debug, PartialEq)]
pub struct StandardScaler {
    centering: bool,
    fitted: Option<Affine>,
}

impl Default for StandardScaler {
    fn default() -> Self {
        Self { centering: true, fitted: None }
    }
}

impl StandardScaler {
    /// Creates an unfitted scaler that both centres and scales the columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether each column's mean is subtracted. The default is `true`. Sparse input needs `false`.
    #[doc(alias("with_mean", "center"))]
    #[must_use]
    pub fn with_centering(self, centering: bool) -> Self {
        Self { centering, fitted: None }
    }

    /// Whether the mean is subtracted.
    pub fn centering(&self) -> bool {
        self.centering
    }

    /// The value that is subtracted from each column: its training mean, or 0 if centring is off.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "mean_")]
    pub fn offsets(&self) -> Result<&[f64]> {
        Ok(&self.fitted.as_ref().ok_or(Error::NotFitted)?.offsets)
    }

    /// The divisor of each column: its training standard deviation (with the denominator n, not n − 1), or 1 for a
    /// constant column.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "scale_")]
    pub fn scales(&self) -> Result<&[f64]> {
        Ok(&self.fitted.as_ref().ok_or(Error::NotFitted)?.scales)
    }

    fn learn(&mut self, input: Input<'_>) -> Result<()> {
        if self.centering {
            refuse_to_shift(&input.x())?;
        }
        let [mut offsets, scales] = input.means_and_deviations()?;
        if !self.centering {
            offsets.fill(0.0);
        }
        self.fitted = Some(Affine::new(offsets, scales)?);
        Ok(())
    }
}

impl Transformer for StandardScaler {
    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { centering, fitted: _ } = self;
        StepPlan::low_memory(("StandardScaler", *centering))
    }

    fn describe(&self) -> Description {
        Description::new("StandardScaler").with_option_if(!self.centering, "no centring")
    }

    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        self.learn(Input::Memory(x, weights))
    }

    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()> {
        self.learn(Input::of_shard(&shard.local, &self.describe())?)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        if self.centering {
            refuse_to_shift(x)?;
        }
        Affine::apply(self.fitted.as_ref(), x, |value| value)
    }
}

/// Scales each column linearly, so that its training minimum and maximum map to the ends of a target range. The input
/// must be dense.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::MinMaxScaler};
///
/// let scaled = MinMaxScaler::new().with_range(-1.0, 1.0).fit_transform(&array![[2.0], [3.0], [6.0]])?;
/// assert_eq!(scaled.into_dense(), array![[-1.0], [-0.5], [1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "minmax_scale")]
#[derive(Clone, Debug, PartialEq)]
pub struct MinMaxScaler {
    range: (f64, f64),
    fitted: Option<Affine>,
}

impl Default for MinMaxScaler {
    fn default() -> Self {
        Self { range: (0.0, 1.0), fitted: None }
    }
}

impl MinMaxScaler {
    /// Creates an unfitted scaler with the target range 0 to 1.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the target range, which must be finite with `low` below `high`. The default is 0 to 1.
    #[doc(alias = "feature_range")]
    #[must_use]
    pub fn with_range(self, low: f64, high: f64) -> Self {
        Self { range: (low, high), fitted: None }
    }

    /// The target range, as `(low, high)`.
    pub fn range(&self) -> (f64, f64) {
        self.range
    }

    fn learn(&mut self, input: Input<'_>) -> Result<()> {
        let (low, high) = self.range;
        require(
            low < high && (high - low).is_finite(),
            "the range",
            format_args!("{low} to {high}"),
            "finite, with the lower end first",
        )?;
        refuse_to_shift(&input.x())?;
        let ranges = input.ranges()?;
        let width = |min: f64, max: f64| {
            if max - min <= ROUNDING_NOISE * min.abs() { 0.0 } else { max - min }
        };
        let (offsets, scales) = ranges.into_iter().map(|[min, max]| (min, width(min, max))).unzip();
        self.fitted = Some(Affine::new(offsets, scales)?);
        Ok(())
    }
}

impl Transformer for MinMaxScaler {
    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { range, fitted: _ } = self;
        StepPlan::low_memory(("MinMaxScaler", *range))
    }

    fn describe(&self) -> Description {
        let (low, high) = self.range;
        Description::new("MinMaxScaler").with_option_if(self.range != (0.0, 1.0), format!("{low} to {high}"))
    }

    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        self.learn(Input::Memory(x, weights))
    }

    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()> {
        self.learn(Input::of_shard(&shard.local, &self.describe())?)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let (low, high) = self.range;
        refuse_to_shift(x)?;
        Affine::apply(self.fitted.as_ref(), x, |fraction| low + fraction * (high - low))
    }
}

/// Divides each column by its largest absolute value in training. Sparse input stays sparse.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::MaxAbsScaler};
///
/// assert_eq!(MaxAbsScaler::new().fit_transform(&array![[-4.0], [2.0]])?.into_dense(), array![[-1.0], [0.5]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "maxabs_scale")]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MaxAbsScaler {
    fitted: Option<Affine>,
}

impl MaxAbsScaler {
    /// Creates an unfitted scaler.
    pub fn new() -> Self {
        Self::default()
    }

    fn learn(&mut self, input: Input<'_>) -> Result<()> {
        let scales = input.magnitudes()?;
        self.fitted = Some(Affine::new(vec![0.0; scales.len()], scales)?);
        Ok(())
    }
}

impl Transformer for MaxAbsScaler {
    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::low_memory("MaxAbsScaler")
    }

    fn describe(&self) -> Description {
        Description::new("MaxAbsScaler")
    }

    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        self.learn(Input::Memory(x, weights))
    }

    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()> {
        self.learn(Input::of_shard(&shard.local, &self.describe())?)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        Affine::apply(self.fitted.as_ref(), x, |value| value)
    }
}

/// Scales each row to a Euclidean (L2) norm of 1, like scikit-learn's `Normalizer`. A row of zeros is left as it is.
/// The step needs no fit, and sparse input stays sparse.
///
/// In a [`Pipeline`](super::Pipeline), a column that was constant in training is first reset to that constant, so new
/// values in it do not affect the norm.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::UnitRows};
///
/// assert_eq!(UnitRows::new().transform(&array![[3.0, 4.0]])?.into_dense(), array![[0.6, 0.8]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("Normalizer", "normalize"))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitRows {
    constants: ConstantColumns,
}

impl UnitRows {
    /// Creates the step, which can be used without a fit.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Transformer for UnitRows {
    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::low_memory("UnitRows")
    }

    fn describe(&self) -> Description {
        Description::new("UnitRows")
    }

    fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
        *self = Self::new();
        Ok(())
    }

    fn fit_shard<L: Label>(&mut self, _: &Shard<'_, L>) -> Result<()> {
        *self = Self::new();
        Ok(())
    }

    /// Records the columns that are constant in training. The classifier that follows learns nothing about them, so new
    /// values in them must not change the output.
    fn fit_with_classes(&mut self, x: &Features<'_>, _: &[usize], _: &[f64]) -> Result<()> {
        self.constants = ConstantColumns::of(x);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let restored = self.constants.restore(x)?;
        require_copy(x).map(|()| restored.features().unit_rows())
    }
}

impl Step for StandardScaler {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        Affine::write(self.fitted.as_ref(), formula, x)
    }
}

impl Step for MinMaxScaler {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let (low, high) = self.range;
        let fractions = Affine::write(self.fitted.as_ref(), formula, x)?;
        let stretched = formula.all(fractions, Arithmetic::Multiply, high - low)?;
        formula.all(stretched, Arithmetic::Add, low)
    }
}

impl Step for MaxAbsScaler {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        Affine::write(self.fitted.as_ref(), formula, x)
    }
}

impl Step for UnitRows {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let x = formula.restore(x, &self.constants)?;
        Ok(formula.unit_length(x))
    }
}

saved!(StandardScaler { centering: bool, fitted: Option<Affine> }, |scaler| { scaler.fitted.iter().all(Affine::is_valid) });
saved!(MinMaxScaler { range: (f64, f64), fitted: Option<Affine> }, |scaler| { scaler.fitted.iter().all(Affine::is_valid) });
saved!(MaxAbsScaler { fitted: Option<Affine> }, |scaler| { scaler.fitted.iter().all(Affine::is_valid) });
saved!(
    UnitRows {
        #[serde(default)]
        constants: ConstantColumns
    },
    |step| { step.constants.is_valid() }
);
