//! Quadratic discriminant analysis.

use ndarray::{Array1, Array2, s};

use super::covariance::{Scatter, Shrinkage, covariance_settings, nearly_equal, scatters};
use crate::{
    classifier::{
        Classifier,
        description::{Description, display_description},
        fit_plan::{FitPlan, Internal},
        linear_model::LinearModel,
        priors::{Priors, log_prior, posterior_probabilities, prior_settings},
        samples::Samples,
        scores::{Scores, finite_scores},
        settings::{fitted_accessors, fitted_state},
    },
    error::{Error, Result},
    formula::{self, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::features::Features,
    numeric::{
        aligned::Aligned,
        cholesky::{Cholesky, Poll},
        gemm::product,
        simd::dispatch,
    },
    report::FitReport,
    tiles::strip::{BATCH, Strip, strip_width},
    util::{
        memory::{require_memory, require_scores},
        parallel::InParallel,
    },
};

/// The maximum total number of entries in the covariances of all classes. At this size they take 2 GB.
const MAX_ENTRIES: usize = 1 << 28;

/// A column counts as collinear if the earlier columns leave less than this fraction of its variance unexplained, as in
/// R's MASS. The residual is then mostly rounding in the data, which the scores would magnify.
const MIN_INDEPENDENCE: f64 = 1e-8;

/// Quadratic discriminant analysis: normally distributed classes, each with its own covariance. See the [module
/// documentation](super) for the mathematics.
///
/// A class with a singular covariance is an error, whose message suggests shrinkage. The causes include a full set of
/// dummy columns, a column that is constant within the class, and fewer rows than columns. A column that has the same
/// value in all rows is left out of the scores.
///
/// ```
/// use maxmargin::{datasets, discriminant::Qda, metrics::accuracy, prelude::*};
///
/// let (x, y) = datasets::circles(200, 0.05, 0);
/// let mut qda = Qda::new();
/// qda.fit(&x, &y)?;
/// assert!(accuracy(&y, qda.predict(&x)?)? > 0.95);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "QuadraticDiscriminantAnalysis")]
#[derive(Clone, Debug)]
pub struct Qda<L> {
    priors: Priors,
    shrinkage: Shrinkage,
    fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
struct Fitted<L> {
    classes: Classes<L>,
    means: Array2<f64>,
    shrinkages: Vec<f64>,
    normals: Vec<Normal>,
    report: Option<FitReport>,
}

/// The normal distribution of one class, apart from its mean.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Normal {
    /// L⁻¹, where LLᵀ is the covariance. It is lower triangular.
    inverse_factor: Array2<f64>,
    /// The class's score at its mean: ln prior − ½ ln |Σ|.
    peak: f64,
}

impl<L> Default for Qda<L> {
    fn default() -> Self {
        Self { priors: Priors::default(), shrinkage: Shrinkage::Fixed(0.0), fitted: None }
    }
}

impl<L: Label> Qda<L> {
    /// Creates an unfitted model with no shrinkage, and with priors estimated from the training data.
    pub fn new() -> Self {
        Self::default()
    }

    fitted_state!(Fitted<L>);
    prior_settings!();
    covariance_settings!();

    /// The covariance matrix of each class, after shrinkage.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`, and [`Error::OutOfMemory`] if the matrices cannot be allocated.
    #[doc(alias = "covariance_")]
    pub fn covariances(&self) -> Result<Vec<Array2<f64>>> {
        let normals = &self.fitted()?.normals;
        require_memory("the covariances", (normals.len() + 2) * normals[0].inverse_factor.len())?;
        Ok(normals.iter().map(Normal::covariance).collect())
    }
}

impl Normal {
    /// Factors the covariance of `class`. `unused` lists the columns that are left out because they have the same value
    /// in every row.
    fn new(
        scatter: Scatter,
        unused: &[usize],
        prior: f64,
        class: &impl Label,
        poll: Poll<'_>,
    ) -> Result<Self> {
        if !scatter.varies.contains(&true) {
            let what = format!("the class {class:?} has no two rows that differ, and so no covariance");
            return Err(Error::unsupported(what, "give it more rows, or use `Lda`"));
        }
        let mut covariance = scatter.matrix / scatter.divisor;
        unused.iter().for_each(|&column| covariance[[column, column]] = 1.0);
        let values = covariance.as_slice().expect("the matrix is row-major");
        let factor = Cholesky::new(values, covariance.nrows(), poll)?;
        if let Some(column) = factor.independence().position(|fraction| fraction < MIN_INDEPENDENCE) {
            let what = format!(
                "in the class {class:?}, column {column} is constant or a combination of earlier columns"
            );
            let hint = if scatter.shrinkage > 0.0 {
                "use a larger value in `with_shrinkage`"
            } else {
                "scale the columns and use `with_shrinkage`, or drop it"
            };
            return Err(Error::unsupported(what, hint));
        }
        let mut inverse_factor = factor.inverse_root(poll)?.t().as_standard_layout().into_owned();
        let peak = log_prior(prior) + inverse_factor.diag().iter().map(|value| value.ln()).sum::<f64>();
        unused.iter().for_each(|&column| inverse_factor[[column, column]] = 0.0);
        Ok(Self { inverse_factor, peak })
    }

    /// LLᵀ, with L found from L⁻¹ by forward substitution. An unused column gets a variance of 0.
    fn covariance(&self) -> Array2<f64> {
        let mut factor = Array2::zeros(self.inverse_factor.dim());
        for (at, row) in self.inverse_factor.outer_iter().enumerate().filter(|(at, row)| row[*at] != 0.0) {
            let mut solved = -factor.slice(s![..at, ..]).t().dot(&row.slice(s![..at]));
            solved[at] = 1.0;
            factor.row_mut(at).assign(&(solved / row[at]));
        }
        product(factor.view(), factor.t())
    }
}

/// Scratch space for scoring one strip of rows at a time. The buffers are transposed: each has one line per column,
/// with one entry per row of the strip.
struct Scorer {
    rows: Vec<f64>,
    centred: Aligned<f64>,
    whitened: Aligned<f64>,
    strip: Strip<f64>,
}

impl Scorer {
    fn new(columns: usize) -> Self {
        let width = strip_width::<f64>();
        let [centred, whitened] = [columns, BATCH].map(|lines| Aligned::zeros(lines * width));
        Self { rows: vec![0.0; columns * width], centred, whitened, strip: Strip::new() }
    }

    /// Writes to `out` the class scores of the rows of `x` from row `first` on, for as many rows as `out` holds.
    fn score(
        &mut self,
        means: &Array2<f64>,
        normals: &[Normal],
        (x, first): (&Features<'_>, usize),
        out: &mut [f64],
    ) {
        let width = strip_width::<f64>();
        let targets: Vec<usize> = (first..).take(out.len() / normals.len()).collect();
        let columns: Vec<usize> = (0..x.ncols()).collect();
        let mut reader = x.reader();
        self.rows.fill(0.0);
        for (lane, &row) in targets.iter().enumerate() {
            reader.row(row).for_each(|column, value| self.rows[column * width + lane] = value);
        }
        self.strip.prepare(&targets, columns.len());
        for (class, (mean, normal)) in means.outer_iter().zip(normals).enumerate() {
            dispatch!(|_simd| for ((centred, line), mean) in
                self.centred.chunks_mut(width).zip(self.rows.chunks(width)).zip(mean)
            {
                centred.iter_mut().zip(line).for_each(|(centred, value)| *centred = value - mean);
            });
            self.strip.set_columns(0, &self.centred, columns.len());
            let inverse_factor = normal.inverse_factor.as_slice().expect("the factor is row-major");
            let mut squares = vec![0.0; targets.len()];
            for batch in columns.chunks(BATCH) {
                self.strip.lower_products(inverse_factor, columns.len(), batch, &mut self.whitened);
                dispatch!(|_simd| for line in self.whitened.chunks(width).take(batch.len()) {
                    squares.iter_mut().zip(line).for_each(|(square, value)| *square += value * value);
                });
            }
            out.chunks_mut(normals.len())
                .zip(squares)
                .for_each(|(out, square)| out[class] = normal.peak - square / 2.0);
        }
    }
}

impl<L: Label> Classifier<L> for Qda<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let rows = &samples.rows;
        let priors = self.priors.of_classes(&samples.classes).probabilities(&rows.class_totals())?;
        let scatters = scatters(rows, self.shrinkage)?;
        let width = rows.x.ncols();
        if rows.class_count.saturating_mul(width * width) > MAX_ENTRIES {
            return Err(Error::too_large(
                "entries in the covariances",
                MAX_ENTRIES,
                "select fewer columns, or use `Lda`",
            ));
        }
        require_memory("the covariances", (rows.class_count + 5) * width * width + 4 * rows.len())?;
        let scatters: Vec<Scatter> = scatters.collect::<Result<_>>()?;
        let means =
            Array2::from_shape_fn((rows.class_count, width), |(class, column)| scatters[class].mean[column]);
        let shrinkages = scatters.iter().map(|scatter| scatter.shrinkage).collect();
        let is_unused = |&column: &usize| {
            scatters.iter().all(|scatter| !scatter.varies[column])
                && means.column(column).iter().all(|&mean| nearly_equal(mean, means[[0, column]]))
        };
        let unused: Vec<usize> = (0..width).filter(is_unused).collect();
        let normal = |((scatter, prior), class)| Normal::new(scatter, &unused, prior, class, &|| rows.poll());
        let normals =
            scatters.into_iter().zip(priors).zip(samples.classes()).map(normal).collect::<Result<_>>()?;
        let report = Some(FitReport::closed_form());
        self.fitted = Some(Fitted { classes: samples.classes.clone(), means, shrinkages, normals, report });
        Ok(FitReport::closed_form())
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { means, normals, .. } = self.fitted()?;
        x.check_width(means.ncols())?;
        let width = strip_width::<f64>();
        require_scores(x.nrows() + width * x.ncols(), normals.len())?;
        let mut scores = Array2::zeros((x.nrows(), normals.len()));
        let strips =
            scores.as_slice_mut().expect("the scores are row-major").chunks_mut(width * normals.len());
        strips.enumerate().in_parallel().for_each_init(
            || Scorer::new(x.ncols()),
            |scorer, (strip, out)| scorer.score(means, normals, (x, strip * width), out),
        );
        Ok(Scores::per_class(finite_scores(scores)?))
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::low_memory()
    }

    fn describe(&self) -> Description {
        self.priors.describe(self.shrinkage.describe(Description::new("Qda")))
    }

    posterior_probabilities!();
    fitted_accessors!();
}

impl<L: Label> formula::Model for Qda<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { means, normals, .. } = self.fitted()?;
        let width = means.ncols();
        let score = |(mean, normal): (_, &Normal)| {
            require_memory("the formula of a model", width * width)?;
            let whiten = LinearModel::new(normal.inverse_factor.clone(), Array1::zeros(width));
            formula.quadratic(x, mean, Some(&whiten), (vec![-0.5; width], normal.peak))
        };
        let scores = means.outer_iter().zip(normals).map(score).collect::<Result<Vec<_>>>()?;
        let scores = formula.join(&scores)?;
        Ok(formula.posterior(scores))
    }
}

display_description!(Qda);

saved!(Qda<L: Label> { priors: Priors, shrinkage: Shrinkage, fitted: Option<Fitted<L>> }, |qda| {
    qda.fitted.iter().all(|Fitted { classes, means, normals, .. }| {
        means.ncols() > 0
            && [means.nrows(), normals.len()] == [classes.len(); 2]
            && normals.iter().all(|normal| normal.inverse_factor.dim() == (means.ncols(), means.ncols()))
    })
});
