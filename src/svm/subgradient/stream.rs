//! Subgradient descent on chunks of a stream.

use super::{Subgradient, iterate::Iterate, linear::passes};
use crate::{
    classifier::{
        linear_model::LinearModel,
        pairs::against_rest,
        samples::{Rows, Samples},
        settings::{Resolved, Strength},
        stream_history::History,
    },
    error::{Error, Result},
    labels::classes::Label,
    linalg::features::AsFeatures,
    optimize::{Design, OffsetLimit, Penalty},
    progress::Monitor,
    report::{FitReport, StopReason},
    svm::{hinge::Loss, linear::problem::TwoClass},
    util::{memory::require_memory, parallel::InParallel},
};

/// For the memory check: the vectors of one number per column that each decision boundary needs. They hold its
/// iterate, and the copy that is being updated.
const VECTORS: usize = 8;

/// The state that `partial_fit` carries from one chunk to the next.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Stream {
    /// The (column, offset) pairs that centre the first chunk. All later chunks must use the same.
    shift: Vec<(u32, f64)>,
    /// One iterate for each decision boundary. They apply to rows whose large-scale columns have been divided by the
    /// divisors of [`History::large_columns`].
    iterates: Vec<Iterate>,
    /// Over all rows so far: their number, their weight with class weights, and their weight without. The saved
    /// format has a fourth number, which is not used.
    totals: [f64; 4],
    chunks: usize,
    #[cfg_attr(feature = "serde", serde(default))]
    history: History,
}

impl Stream {
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self, model: &LinearModel) -> bool {
        let (outputs, width) = model.coefficients.dim();
        self.iterates.len() == outputs
            && self.iterates.iter().all(|iterate| iterate.is_valid(width))
            && self.history.is_valid(width)
            && self.shift.is_sorted_by(|a, b| a.0 < b.0)
            && self.shift.iter().all(|shift| (shift.0 as usize) < width)
    }

    /// Makes one pass over the chunk `samples`, from the state `stream` or from 0. Returns the new state, the model
    /// and the report.
    pub(crate) fn learn<L: Label>(
        stream: Option<Self>,
        samples: &Samples<'_, L>,
        settings: &Resolved,
        config: &Subgradient,
        l1_ratio: f64,
        intercept: bool,
    ) -> Result<(Self, LinearModel, FitReport)> {
        config.validate()?;
        let rows = &samples.rows;
        let penalty = Penalty::new(settings, l1_ratio)?;
        let positives = against_rest(rows.class_count);
        let total_weight = stated_weight(settings, config)?;
        let width = rows.x.ncols();
        let mut model = LinearModel::zeros(positives.len(), width)?;
        require_memory("a stream", (VECTORS * positives.len()).saturating_mul(width))?;
        let monitor = Monitor::new(&settings.progress, positives.len(), None);
        let mut stream = stream.unwrap_or_else(|| Self {
            shift: Design::new(rows.x.clone(), intercept, OffsetLimit::ROUNDING, &monitor).shift().to_vec(),
            iterates: vec![Iterate::new(width, penalty.lasso > 0.0); positives.len()],
            totals: [0.0; 4],
            chunks: 0,
            history: History::default(),
        });
        rows.x.check_width(stream.iterates[0].values.len())?;
        let (divisors, mean_square) = stream.update_history(samples)?;
        let divisor = |column: usize| {
            divisors.binary_search_by_key(&(column as u32), |entry| entry.0).map_or(1.0, |at| divisors[at].1)
        };
        let divided =
            (!divisors.is_empty()).then(|| rows.x.map_values(|column, value| value / divisor(column)));
        let x = divided.as_ref().map_or_else(|| rows.x.clone(), AsFeatures::as_features);
        let shift = stream
            .shift
            .iter()
            .map(|&(column, offset)| (column, offset / divisor(column as usize)))
            .collect();
        let design = Design::with_shift(x, intercept, shift, &monitor);
        stream.count(rows, settings);

        let [seen, weight, plain_weight, _] = stream.totals;
        let total_weight = total_weight * weight / plain_weight;
        let total_cost = total_weight * settings.regularization.to_c(total_weight);
        let learn_class = |(class, iterate): (usize, &mut Iterate)| {
            let signs = rows.signs(class);
            let problem = TwoClass {
                design: &design,
                signs: &signs,
                costs: &settings.weights,
                loss: Loss::Hinge,
                penalty,
            };
            let passes = passes(problem, config, total_cost, weight / seen, mean_square);
            monitor.watch(|_| passes.pass(&mut design.reader(), iterate, &mut vec![0.0; rows.len()], 0.0))?;
            let mut theta = design.unshifted(&iterate.theta(passes.averages()));
            divisors.iter().for_each(|&(column, divisor)| theta[column as usize + 1] /= divisor);
            Ok(theta)
        };
        let thetas = positives.zip(&mut stream.iterates).in_parallel().try_map(learn_class)?;
        for (output, theta) in thetas.iter().enumerate() {
            model.fill(output..output + 1, theta, 0..width)?;
        }
        model.absorb(&stream.history.constants, intercept);
        let report = FitReport::new(StopReason::IterationLimit, stream.chunks);
        Ok((stream, model, report))
    }

    /// Adds `chunk` to the history, and returns the new result of [`History::large_columns`].
    ///
    /// Where a column's divisor decreases, its weight is rescaled so that no score changes. Where the divisor
    /// increases, as that of a timestamp does, the weight is kept and so has less effect, because it was learnt on a
    /// smaller range (Ross, Mineiro and Langford, 2013).
    fn update_history<L: Label>(&mut self, chunk: &Samples<'_, L>) -> Result<(Vec<(u32, f64)>, f64)> {
        let (old, _) = self.history.large_columns();
        self.history = self.history.after(chunk, &self.shift)?;
        let (new, mean_square) = self.history.large_columns();
        for (column, old) in old {
            let new = new.iter().find(|entry| entry.0 == column).map_or(1.0, |entry| entry.1);
            self.iterates
                .iter_mut()
                .for_each(|iterate| iterate.multiply(column as usize, (new / old).min(1.0)));
        }
        Ok((new, mean_square))
    }

    /// Adds a chunk to the totals.
    fn count(&mut self, rows: &Rows<'_>, settings: &Resolved) {
        let own = [rows.len() as f64, settings.weights.iter().sum(), rows.weights.iter().sum(), 0.0];
        self.totals = std::array::from_fn(|at| self.totals[at] + own[at]);
        self.chunks = self.chunks.saturating_add(1);
    }
}

/// The total weight of the whole stream, as the user has set it. It cancels where λ goes with the mean loss, so then
/// it is 1.
fn stated_weight(settings: &Resolved, config: &Subgradient) -> Result<f64> {
    match (settings.regularization.0, config.total_weight) {
        (Strength::MeanLambda(_), _) => Ok(1.0),
        (_, Some(total)) => Ok(total),
        (_, None) => {
            let hint = "use `Regularization::mean_lambda`, or `Subgradient::with_total_weight`";
            Err(Error::unsupported("what C means depends on the number of rows of the whole stream", hint))
        }
    }
}
