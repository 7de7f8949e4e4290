//! Fits and applies the calibration curves: which model outputs they take, and how their results are combined.

use ndarray::{Array2, ArrayView1, Axis};

use super::{curve::Curve, method::Method};
use crate::{
    classifier::{
        Classifier,
        coupling::{Precision, couple},
        fit_plan::Internal,
        pairs::{Pairs, against_rest, class_pairs, pair_index},
        samples::Rows,
        scores::{Scores, log_odds, log_sigmoid},
    },
    error::{Error, Result, require_length},
    formula::{Formula, Function, Operation, Outputs, Value},
    labels::{classes::Label, weights::unit_weight},
    linalg::features::Features,
    numeric::quantile::{ascending, quantile},
    resampling::{
        cross_fit::Values,
        held_out::{BLOCK_ROWS, HeldOut, cancellable_values},
    },
    util::memory::{require_memory, require_scores},
};

/// If the median class has at most this many rows, all classes share one curve. Separate curves would differ through
/// sampling noise, and so change the order of the classes' scores.
const SMALL_CLASS_ROWS: f64 = 10.0;

/// The estimated memory for fitting a curve, in 8-byte numbers per row.
const CURVE_NUMBERS_PER_ROW: usize = 20;

fn has_small_classes(rows: &Rows<'_>) -> bool {
    let totals = ascending(rows.class_totals().into_iter().map(|total| (total, 1.0)));
    quantile(&totals, 0.5).is_some_and(|median| median <= SMALL_CLASS_ROWS * unit_weight(&rows.weights))
}

/// The model output that the calibration curves take as input.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Input {
    /// The score of each class.
    #[default]
    Scores,
    /// The log-odds of each class, since a softmax's scores are defined only up to a constant in each row.
    LogOdds,
    /// The score of each pair of classes.
    Pairs,
}

impl Input {
    pub(super) fn for_model<L: Label>(model: &impl Classifier<L>, method: Method, classes: usize) -> Self {
        match method {
            _ if classes == 2 => Self::Scores,
            Method::Pairwise => Self::Pairs,
            _ if model.supports_probabilities() => Self::LogOdds,
            _ => Self::Scores,
        }
    }

    pub(super) fn curve_count(self, classes: usize) -> usize {
        if self == Self::Pairs { classes * (classes - 1) / 2 } else { against_rest(classes).len() }
    }

    /// The model's outputs for the rows `x`, with a column for each class or for each pair of classes.
    pub(super) fn values<L: Label>(
        self,
        model: &impl Classifier<L>,
        x: &Features<'_>,
        classes: usize,
    ) -> Result<Array2<f64>> {
        let values = match self {
            Self::Scores => model.score_features(x)?.into_matrix(),
            Self::LogOdds => log_odds(&model.probabilities_of_features(x)?),
            Self::Pairs => model.pair_scores_of_features(x, Internal)?,
        };
        require_length("rows of scores", values.nrows(), x.nrows())?;
        require_length("columns of scores", values.ncols(), self.curve_count(classes).max(2)).map(|()| values)
    }

    /// The values of the `held_out` rows on which the curves are fitted, with a column for each class. For pairs, a row
    /// needs only the scores of its own class against each other class.
    pub(super) fn curve_inputs(
        self,
        values: Values<'_>,
        all: &Rows<'_>,
        held_out: HeldOut<'_>,
    ) -> Result<Array2<f64>> {
        let classes = all.class_count;
        if self != Self::Pairs {
            return cancellable_values(held_out.x, classes, held_out.monitor, values);
        }
        let mut curve_inputs = Array2::zeros((held_out.rows.len(), classes));
        for block in Vec::from_iter(0..held_out.rows.len()).chunks(BLOCK_ROWS) {
            held_out.monitor.map_or(Ok(()), |monitor| monitor.poll())?;
            for (&at, pairs) in block.iter().zip(values(&held_out.x.select(block))?.outer_iter()) {
                let own = all.targets[held_out.rows[at]];
                for other in (0..classes).filter(|&other| other != own) {
                    curve_inputs[[at, other]] = pairs[pair_index((own.min(other), own.max(other)), classes)];
                }
            }
        }
        Ok(curve_inputs)
    }

    /// Fits the calibration curves to `curve_inputs`, which has a row for each of `rows`.
    pub(super) fn curves(
        self,
        method: Method,
        curve_inputs: &Array2<f64>,
        rows: &Rows<'_>,
    ) -> Result<Vec<Curve>> {
        let curves_at_once = if has_small_classes(rows) { rows.class_count } else { 1 };
        require_memory(
            "the calibration",
            CURVE_NUMBERS_PER_ROW * curves_at_once * rows.len() + 16 * self.curve_count(rows.class_count),
        )?;
        let pairs = (self == Self::Pairs).then(|| Pairs::new(&rows.targets, rows.class_count)).transpose()?;
        let of_pair = |pairs: &Pairs, (first, second)| {
            let members = pairs.rows((first, second));
            let column =
                |value: &dyn Fn(usize) -> f64| members.iter().map(|&row| value(row)).collect::<Vec<_>>();
            // A row's score for this pair is in the column of the pair's other class.
            let scores = column(&|row| curve_inputs[[row, first + second - rows.targets[row]]]);
            let signs = column(&|row| if rows.targets[row] == second { 1.0 } else { -1.0 });
            [scores, signs, column(&|row| rows.weights[row])]
        };
        let of_class = |class| [curve_inputs.column(class).to_vec(), rows.signs(class), rows.weights.clone()];
        let problems: Box<dyn Iterator<Item = [Vec<f64>; 3]>> = match &pairs {
            Some(pairs) => Box::new(class_pairs(rows.class_count).map(move |pair| of_pair(pairs, pair))),
            None => Box::new(against_rest(rows.class_count).map(of_class)),
        };
        let fit = |[scores, signs, weights]: [Vec<f64>; 3]| {
            Curve::fit(method, ArrayView1::from(&scores), &signs, &weights)
        };
        if rows.class_count == 2 || !has_small_classes(rows) {
            return problems.map(fit).collect();
        }
        let mut pooled = [const { Vec::new() }; 3];
        problems.for_each(|parts| pooled.iter_mut().zip(parts).for_each(|(all, part)| all.extend(part)));
        Ok(vec![fit(pooled)?; self.curve_count(rows.class_count)])
    }

    /// The calibrated scores: log-odds for two classes, and log-probabilities (up to a constant in each row) for more.
    pub(super) fn scores<L: Label>(
        self,
        model: &impl Classifier<L>,
        curves: &[Curve],
        x: &Features<'_>,
    ) -> Result<Scores> {
        let classes = model.classes()?.len();
        require_length("calibration curves", curves.len(), self.curve_count(classes))?;
        if let [curve] = curves {
            return Ok(Scores::binary(
                self.values(model, x, classes)?.column(1).mapv(|score| curve.log_odds(score)),
            ));
        }
        let log_odds = |x: &Features<'_>| {
            let mut values = self.values(model, x, classes)?;
            values.indexed_iter_mut().for_each(|((_, curve), value)| *value = curves[curve].log_odds(*value));
            Result::<_>::Ok(values)
        };
        if self != Self::Pairs {
            return Ok(Scores::per_class(log_odds(x)?.mapv_into(log_sigmoid)));
        }
        // Work in blocks of rows, so that the scores of all pairs are never in memory for all rows at once.
        let order: Vec<usize> = (0..classes).collect();
        require_scores(x.nrows(), classes)?;
        let mut scores = Array2::zeros((x.nrows(), classes));
        let rows: Vec<usize> = (0..x.nrows()).collect();
        for (block, mut out) in rows.chunks(BLOCK_ROWS).zip(scores.axis_chunks_iter_mut(Axis(0), BLOCK_ROWS))
        {
            out.assign(&couple(&log_odds(&x.select(block))?, &order, Precision::FULL).mapv_into(f64::ln));
        }
        Ok(Scores::per_class(scores))
    }

    /// Adds the computation of [`Self::scores`] to `formula`.
    pub(super) fn write_scores(
        self,
        formula: &mut Formula,
        model: &Outputs,
        curves: &[Curve],
    ) -> Result<Value> {
        let classes = model.class_count();
        require_length("calibration curves", curves.len(), self.curve_count(classes))?;
        require_memory("the formula of a model", 64 * curves.len())?;
        let values = match self {
            _ if classes == 2 => model.scores,
            Self::Scores => model.scores,
            Self::LogOdds => formula.push(
                Operation::LogOdds,
                &[model.probabilities.ok_or(Error::NoProbabilities)?],
                classes,
            ),
            Self::Pairs => model.pairs.unwrap_or_else(|| formula.differences(model.scores)),
        };
        let log_odds = Curve::write_all(curves, formula, values)?;
        Ok(match self {
            _ if classes == 2 => log_odds,
            Self::Pairs => {
                let probabilities = formula.couple(log_odds, (0..classes).collect(), Precision::FULL);
                formula.map(probabilities, Function::Ln)
            }
            _ => formula.map(log_odds, Function::LogSigmoid),
        })
    }
}
