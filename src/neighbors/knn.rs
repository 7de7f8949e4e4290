//! The public [`Knn`] type: its settings, fitting and prediction.

use std::sync::OnceLock;

use ndarray::Array2;

use super::{
    distance::Distance,
    index::{Index, TrainingSet},
    scan::Scan,
    shortlist::{Neighbor, Ties, WEIGHT_ROUNDING},
    vote::Weighting,
};
use crate::{
    classifier::{
        Classifier,
        description::{Description, display_description},
        fit_plan::{FitPlan, Internal},
        samples::Samples,
        scores::Scores,
        settings::{fitted_accessors, fitted_state},
    },
    error::{Error, Result, require},
    formula::{self, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{
        Matrix,
        constant::ConstantColumns,
        copies::{Merged, first_copies, has_many_copies},
        features::{AsFeatures, Features},
        need::MemoryEstimate,
    },
    report::FitReport,
    tiles::packed::Layout,
    util::{print::number, sync::get_or_make},
};

/// The k-nearest neighbours classifier: the k nearest training rows vote on the class. See the [module
/// documentation](super) for the mathematics.
///
/// The score of a class is its fraction of the votes. For two classes, the single score is the difference of the two
/// fractions. Rows that tie at the k-th distance divide the remaining votes, so the order of the training rows does not
/// matter. A tied vote goes to the second class if there are two classes, and to the first tied class if there are
/// more.
///
/// Distances depend on the units of the columns, so scale the columns first. The model keeps a copy of the training
/// rows.
///
/// ```
/// use maxmargin::{ndarray::array, neighbors::Knn, prelude::*};
///
/// let mut knn = Knn::new().with_neighbors(3);
/// knn.fit(&array![[0.0], [1.0], [4.0], [5.0], [9.0]], ["low", "low", "high", "high", "high"])?;
/// assert_eq!(knn.predict(&array![[3.0]])?[0], "high");
/// let nearest = knn.neighbors_of(&array![[3.0]])?[0][0];
/// assert_eq!((nearest.row(), nearest.distance()), (2, 1.0));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "KNeighborsClassifier")]
#[derive(Clone, Debug)]
pub struct Knn<L> {
    neighbors: usize,
    weighting: Weighting,
    distance: Distance,
    fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
struct Fitted<L> {
    classes: Classes<L>,
    x: Matrix,
    /// The class index of each row of `x`.
    targets: Vec<usize>,
    weights: Vec<f64>,
    /// The index of each row of `x` in the training input, which may also have had rows of weight 0.
    origins: Vec<usize>,
    report: Option<FitReport>,
    /// The columns that were constant in training.
    #[cfg_attr(feature = "serde", serde(default))]
    constants: ConstantColumns,
    /// The search index, which is built on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    index: OnceLock<Index>,
    /// The training set with its duplicates merged, if it has many. It gives the same votes with far fewer ties.
    #[cfg_attr(feature = "serde", serde(skip))]
    distinct: OnceLock<Option<Box<Self>>>,
}

impl<L: Label> Fitted<L> {
    /// The training set in which to count votes.
    fn voters(&self) -> Result<&Self> {
        let merge = || {
            let x = self.x.as_features();
            if !has_many_copies(&x) {
                return Ok(None);
            }
            MemoryEstimate::per_row(8).copies(1).require("the distinct rows", &x)?;
            let merged = Merged::new(first_copies(&x, &|row| self.targets[row]));
            Ok(Some(Box::new(Self {
                classes: self.classes.clone(),
                x: x.select(&merged.rows).to_matrix(),
                targets: merged.rows.iter().map(|&row| self.targets[row]).collect(),
                weights: merged.sums(&self.weights),
                origins: Vec::new(),
                report: None,
                constants: self.constants.clone(),
                index: OnceLock::new(),
                distinct: OnceLock::new(),
            })))
        };
        Ok(get_or_make(&self.distinct, merge)?.as_deref().unwrap_or(self))
    }
}

impl<L> Default for Knn<L> {
    fn default() -> Self {
        Self { neighbors: 5, weighting: Weighting::default(), distance: Distance::default(), fitted: None }
    }
}

impl<L: Label> Knn<L> {
    /// Creates an unfitted model with k = 5, the Euclidean distance and uniform votes.
    pub fn new() -> Self {
        Self::default()
    }

    fitted_state!(Fitted<L>);

    /// Sets k, the number of neighbours that vote. The default is 5.
    #[doc(alias("n_neighbors", "k"))]
    #[must_use]
    pub fn with_neighbors(self, neighbors: usize) -> Self {
        self.changed(|knn| knn.neighbors = neighbors)
    }

    /// Sets how the neighbours' votes are weighted. The default is [`Weighting::Uniform`].
    #[doc(alias = "weights")]
    #[must_use]
    pub fn with_weighting(self, weighting: Weighting) -> Self {
        self.changed(|knn| knn.weighting = weighting)
    }

    /// Sets the distance measure. The default is [`Distance::Euclidean`].
    #[doc(alias = "metric")]
    #[must_use]
    pub fn with_distance(self, distance: Distance) -> Self {
        self.changed(|knn| knn.distance = distance)
    }

    /// The number of neighbours that vote, k.
    pub fn neighbors(&self) -> usize {
        self.neighbors
    }

    /// How the neighbours' votes are weighted.
    pub fn weighting(&self) -> Weighting {
        self.weighting
    }

    /// The distance measure.
    pub fn distance(&self) -> Distance {
        self.distance
    }

    /// The nearest training rows for each row of `x`, nearest first.
    ///
    /// Without sample weights each list has k entries, and ties at the k-th distance go to the earliest training rows.
    /// A query that is itself a training row is not excluded from its own neighbours.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns from the training data.
    /// - [`Error::NonFiniteFeature`] if a value of `x` is NaN or infinite, and [`Error::Overflow`] if a distance
    ///   overflows.
    #[doc(alias = "kneighbors")]
    pub fn neighbors_of(&self, x: impl AsFeatures) -> Result<Vec<Vec<Neighbor>>> {
        let origins = &self.fitted()?.origins;
        let x = x.as_features();
        x.validate()?;
        self.search(self.fitted()?, &x, Ties::Earliest, 3 * self.neighbors, |neighbors| {
            neighbors
                .into_iter()
                .map(|neighbor| Neighbor { row: origins[neighbor.row], ..neighbor })
                .collect()
        })
    }

    /// Finds the neighbours of each of the `queries`, and returns `answer(neighbors)` for each. `answer_numbers` is the
    /// size of one answer in 8-byte numbers, for the memory estimate.
    fn search<T: Send>(
        &self,
        Fitted { x, weights, index, .. }: &Fitted<L>,
        queries: &Features<'_>,
        ties: Ties,
        answer_numbers: usize,
        answer: impl Fn(Vec<Neighbor>) -> T + Sync,
    ) -> Result<Vec<T>> {
        queries.check_width(x.ncols())?;
        let training = TrainingSet { x: x.as_features(), weights, count: self.neighbors, ties };
        let index = get_or_make(index, || {
            MemoryEstimate::per_row(12)
                .per_column(8)
                .copies(2)
                .plus(Layout::working_memory(&training.x))
                .require("the index of the rows", &training.x)?;
            Ok(Index::new(&training.x, self.distance))
        })?;
        let copies = usize::from(self.distance == Distance::Cosine);
        MemoryEstimate::per_row(12 + answer_numbers)
            .per_column(32)
            .copies(copies)
            .require("the neighbours", queries)?;
        let checked = |neighbors: Vec<Neighbor>| {
            neighbors.iter().all(|neighbor| neighbor.distance.is_finite()).then(|| answer(neighbors))
        };
        index
            .search(training, queries, checked)
            .into_iter()
            .collect::<Option<_>>()
            .ok_or(Error::Overflow { what: "a distance" })
    }

    fn check_neighbors(&self, weights: &[f64]) -> Result<()> {
        require(self.neighbors > 0, "the number of neighbours", 0, "at least 1")?;
        let total: f64 = weights.iter().sum();
        let limit = if total == weights.len() as f64 {
            format!("at most {total}, the number of rows")
        } else {
            format!("at most {}, the total weight, as a row of weight 1 is one neighbour", number(total))
        };
        require(
            self.neighbors as f64 * (1.0 - WEIGHT_ROUNDING) <= total,
            "the number of neighbours",
            self.neighbors,
            &limit,
        )
    }
}

impl<L: Label> Classifier<L> for Knn<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let rows = &samples.rows;
        self.check_neighbors(&rows.weights)?;
        MemoryEstimate::per_row(4).per_column(4).copies(1).require("a copy of the rows", &rows.x)?;
        self.fitted = Some(Fitted {
            classes: samples.classes.clone(),
            x: rows.x.to_matrix(),
            targets: rows.targets.clone(),
            weights: rows.weights.clone(),
            origins: rows.origins.clone(),
            report: Some(FitReport::closed_form()),
            constants: ConstantColumns::of(&rows.x),
            index: OnceLock::new(),
            distinct: OnceLock::new(),
        });
        Ok(FitReport::closed_form())
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.probabilities_of_features(x).map(Scores::per_class)
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        let voters @ Fitted { classes, targets, constants, .. } = self.fitted()?.voters()?;
        let ties = if self.weighting == Weighting::Uniform { Ties::SplitUnmeasured } else { Ties::Split };
        let fractions = |neighbors: Vec<Neighbor>| {
            let mut fractions = vec![0.0; classes.len()];
            self.weighting.vote(neighbors.into_iter(), targets, &mut fractions);
            fractions
        };
        let fractions = self
            .search(voters, &constants.restore(x)?.features(), ties, 2 * classes.len(), fractions)?
            .concat();
        Ok(Array2::from_shape_vec((x.nrows(), classes.len()), fractions)
            .expect("the length is rows × classes"))
    }

    fn supports_probabilities(&self) -> bool {
        true
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::low_memory()
    }

    fn describe(&self) -> Description {
        Description::new("Knn")
            .with_parameter("neighbors", self.neighbors as f64)
            .with_option_if(self.distance == Distance::Cosine, "cosine")
            .with_option_if(self.weighting == Weighting::Distance, "weighted by distance")
    }

    fitted_accessors!();
}

impl<L: Label> formula::Model for Knn<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Self { neighbors, weighting, distance, .. } = *self;
        let Fitted { classes, x: training, targets, weights, constants, .. } = self.fitted()?.voters()?;
        let mut x = formula.restore(x.require_width(training.ncols())?, constants)?;
        if distance == Distance::Cosine {
            x = formula.unit_length(x);
        }
        MemoryEstimate::per_row(8).copies(1).require("the formula of a model", &training.as_features())?;
        let training = distance.prepared(&training.as_features()).unwrap_or_else(|| training.clone());
        let scan = Scan {
            x: training,
            targets: targets.clone(),
            weights: weights.clone(),
            neighbors,
            weighting,
            distance,
        };
        let fractions = formula.routine(x, scan, classes.len());
        let scores = if classes.len() == 2 { formula.differences(fractions) } else { fractions };
        Ok(Outputs { probabilities: Some(fractions), ..Outputs::new(scores, &[]) })
    }
}

display_description!(Knn);

saved!(Knn<L: Label> { neighbors: usize, weighting: Weighting, distance: Distance, fitted: Option<Fitted<L>> }, |knn| {
    knn.fitted.iter().all(|Fitted { classes, x, targets, weights, origins, constants, .. }| {
        x.ncols() > 0
            && constants.is_valid()
            && x.as_features().validate().is_ok()
            && [targets.len(), weights.len(), origins.len()] == [x.nrows(); 3]
            && targets.iter().all(|&class| class < classes.len())
            && weights.iter().all(|&weight| weight > 0.0)
            && knn.check_neighbors(weights).is_ok()
    })
});
