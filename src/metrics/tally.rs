//! The metrics of a model on rows that are on disk, or spread over ranks.

use ndarray::Array2;

use super::{ConfusionMatrix, losses::clipped_neg_log, truth::any_number};
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    labels::classes::{Classes, Label},
    shard::{Shard, communicator::Communicator},
};

/// The confusion matrix, log loss and AUC of a model on the shards of all ranks, computed in one pass.
///
/// The values equal those of the metric functions for rows in memory. With two classes, the second is positive, and
/// computing the AUC takes 32 bytes per row. For any other metric, use [`Shard::for_each_chunk`].
///
/// ```
/// use maxmargin::{datasets, metrics::{Tally, accuracy}, prelude::*, shard::{Chunk, Loader}};
///
/// let ((x, y), mut model) = (datasets::iris(), Svc::new());
/// model.fit(&x, &y)?;
/// let tally = Tally::of(&model, &Loader::new().spool(&mut Chunk::new(&x, &y))?)?;
/// assert_eq!(tally.confusion_matrix().accuracy(), accuracy(&y, model.predict(&x)?)?);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tally<L> {
    matrix: ConfusionMatrix<L>,
    has_probabilities: bool,
    log_loss: Option<f64>,
    auc: Option<f64>,
}

/// The score and the weight of each row of one class.
type Scored = Vec<[f64; 2]>;

impl<L: Label> Tally<L> {
    /// Evaluates `model` on every row of `shard`. With several ranks, all must call this with the same model, and all
    /// get the same result.
    ///
    /// # Errors
    /// - The errors of [`decision_function`](Classifier::decision_function), such as [`Error::NotFitted`] and
    ///   [`Error::WidthMismatch`].
    /// - [`Error::InvalidScore`] if a score for the AUC is NaN.
    /// - [`Error::Unsupported`] if the model's classes differ between ranks.
    /// - [`Error::Rank`] if only some ranks fail, or if they fail with different errors.
    pub fn of(model: &impl Classifier<L>, shard: &Shard<'_, L>) -> Result<Self> {
        shard.local.run_on_all_ranks(|communicator| {
            let known = model.classes()?;
            communicator.require_same("the classes of the model", &format!("{known:?}"))?;
            let all = Classes::of(known.iter().chain(shard.classes()).enumerate())?;
            // If so, the model's classes are `all`, with the same indices.
            let knows_all = all.len() == known.len();
            let has_loss = knows_all && model.supports_probabilities();
            let has_auc = all.len() == 2 && shard.classes().len() == 2;
            let [predicted_to_all, true_to_all] = [known, shard.classes()]
                .map(|classes| Vec::from_iter(classes.iter().map(|label| all.rank(label))));

            let mut counts = Array2::zeros((all.len(), all.len()));
            let mut loss = 0.0;
            let mut scored = [Scored::new(), Scored::new()];
            shard.local.for_each_chunk(|rows, x| {
                let first = rows.start;
                let truth =
                    shard.local.map_labels_and_weights(rows, |class, weight| (true_to_all[class], weight));
                let scores = model.decision_function(x)?;
                for (&(class, weight), predicted) in truth.iter().zip(scores.predicted_indices()) {
                    counts[[class, predicted_to_all[predicted]]] += weight;
                }
                if has_auc {
                    for (row, (&(class, weight), score)) in
                        truth.iter().zip(scores.into_binary()?).enumerate()
                    {
                        scored[class].push([any_number(first + row, score)?, weight]);
                    }
                }
                if has_loss {
                    let probabilities = model.predict_proba(x)?;
                    let rows = truth.iter().zip(probabilities.outer_iter());
                    loss +=
                        rows.map(|(&(class, weight), row)| weight * clipped_neg_log(row[class])).sum::<f64>();
                }
                Ok(())
            })?;

            communicator.sum(counts.as_slice_mut().expect("a new array is contiguous"));
            let loss = communicator.sum_of(loss) / shard.totals.iter().sum::<f64>();
            let auc = has_auc.then(|| wins(communicator, scored) / shard.totals[0] / shard.totals[1]);
            communicator.check()?;
            Ok(Self {
                matrix: ConfusionMatrix::from_counts(&all, &counts)?,
                has_probabilities: model.supports_probabilities(),
                log_loss: has_loss.then_some(loss),
                auc: auc.map(|auc| auc.min(1.0)),
            })
        })
    }

    /// The confusion matrix, from which the accuracy, precision, recall and other rates follow.
    pub fn confusion_matrix(&self) -> &ConfusionMatrix<L> {
        &self.matrix
    }

    /// The [log loss](super::multiclass_log_loss) over the rows of all ranks.
    ///
    /// # Errors
    /// [`Error::NoProbabilities`] if the model has no probabilities, and [`Error::Undefined`] if some row has a label
    /// that is not among the model's classes.
    pub fn log_loss(&self) -> Result<f64> {
        self.log_loss.ok_or_else(|| match self.has_probabilities {
            true => Error::undefined(
                "the log loss",
                "some rows have a label that the model does not know; drop them",
            ),
            false => Error::NoProbabilities,
        })
    }

    /// The [area under the ROC curve](super::roc_auc) over the rows of all ranks.
    ///
    /// # Errors
    /// [`Error::Undefined`] unless the model and the rows have the same two classes.
    pub fn roc_auc(&self) -> Result<f64> {
        let reason = "the model and the rows do not have the same two classes; use the confusion matrix";
        self.auc.ok_or_else(|| Error::undefined("the AUC", reason))
    }
}

/// The total weight of the pairs in which the positive row has the higher score, plus half the weight of the tied
/// pairs. Each rank compares its own negative rows with the positive rows of all ranks.
fn wins(communicator: &Communicator<'_>, mut scored: [Scored; 2]) -> f64 {
    scored.iter_mut().for_each(|rows| rows.sort_unstable_by(|a, b| a[0].total_cmp(&b[0])));
    let [mut negatives, positives] = scored;
    // Replace the weights by their cumulative sums.
    (1..negatives.len()).for_each(|at| negatives[at][1] += negatives[at - 1][1]);
    let weight_of_first = |count: usize| count.checked_sub(1).map_or(0.0, |last| negatives[last][1]);
    let mut wins = 0.0;
    communicator.for_each_rank(positives.as_flattened(), |positives| {
        let mut below = 0;
        let mut not_above = 0;
        for &[score, weight] in positives.as_chunks().0 {
            below += negatives[below..].iter().take_while(|other| other[0] < score).count();
            not_above += negatives[not_above..].iter().take_while(|other| other[0] <= score).count();
            wins += weight * weight_of_first(below).midpoint(weight_of_first(not_above));
        }
    });
    communicator.sum_of(wins)
}
