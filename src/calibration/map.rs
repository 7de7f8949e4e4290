//! What is learnt in calibration: the curves, the values that they read, and how they are put together.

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
    labels::{classes::Label, weights::one_row},
    linalg::features::Features,
    numeric::quantile::{ascending, quantile},
    resampling::{
        cross_fit::Values,
        held_out::{BLOCK_ROWS, HeldOut, watched_values},
    },
    util::memory::{require_memory, require_scores},
};

/// If the median class has at most so many rows, all classes share one curve. Curves of their own would differ by chance, and change the
/// order of the classes' scores.
const SMALL_CLASS_ROWS: f64 = 10.0;

/// The 8-byte numbers that the fit of a curve holds for each row.
const CURVE_NUMBERS_PER_ROW: usize = 20;

fn has_small_classes(rows: &Rows<'_>) -> bool {
    let totals = ascending(rows.class_totals().into_iter().map(|total| (total, 1.0)));
    quantile(&totals, 0.5).is_some_and(|median| median <= SMALL_CLASS_ROWS * one_row(&rows.weights))
}

/// What the curves are given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Input {
    /// The score of each class.
    #[default]
    Scores,
    /// The log-odds of each class. A softmax's scores hold only up to a constant in each row.
    LogOdds,
    /// The score of each pair of classes.
    Pairs,
}

impl Input {
    pub(super) fn suiting<L: Label>(model: &impl Classifier<L>, method: Method, classes: usize) -> Self {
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

    /// A column for each class, or for each pair.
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

    /// What the curves learn from, with a column for each class. Of the pairs, a row needs only those of its
    /// own class with each other one.
    pub(super) fn evidence(
        self,
        values: Values<'_>,
        all: &Rows<'_>,
        held_out: HeldOut<'_>,
    ) -> Result<Array2<f64>> {
        let classes = all.class_count;
        if self != Self::Pairs {
            return watched_values(held_out.x, classes, held_out.monitor, values);
        }
        let mut evidence = Array2::zeros((held_out.rows.len(), classes));
        for block in Vec::from_iter(0..held_out.rows.len()).chunks(BLOCK_ROWS) {
            held_out.monitor.map_or(Ok(()), |monitor| monitor.poll())?;
            for (&at, pairs) in block.iter().zip(values(&held_out.x.select(block))?.outer_iter()) {
                let own = all.targets[held_out.rows[at]];
                for other in (0..classes).filter(|&other| other != own) {
                    evidence[[at, other]] = pairs[pair_index((own.min(other), own.max(other)), classes)];
                }
            }
        }
        Ok(evidence)
    }

    /// `evidence` has a row for each of `rows`.
    pub(super) fn curves(
        self,
        method: Method,
        evidence: &Array2<f64>,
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
            // A row's score for this pair stands in the column of the pair's other class.
            let scores = column(&|row| evidence[[row, first + second - rows.targets[row]]]);
            let signs = column(&|row| if rows.targets[row] == second { 1.0 } else { -1.0 });
            [scores, signs, column(&|row| rows.weights[row])]
        };
        let of_class = |class| [evidence.column(class).to_vec(), rows.signs(class), rows.weights.clone()];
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

    /// The calibrated scores: log-odds for two classes, and for more, logarithms of probabilities.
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
        // Only a block of rows at a time has a score for each pair.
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

    /// [`Self::scores`], as part of a formula.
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
