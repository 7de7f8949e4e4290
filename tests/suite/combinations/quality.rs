//! A model comes near to the best that its source allows, and its wrappers keep what it can do.

use maxmargin::{AnyModel, Result, conformal::Conformal, metrics, ndarray::Axis, prelude::*};

use super::{
    Trial,
    recipes::{Extra, Filler, Kind, Recipe, Reduction, Scaler, Wrapper},
    tables::{Column, Source, Table},
};
use crate::seeds::Dice;

/// A wrapper may lose so much accuracy or AUC.
const MAX_WRAPPER_LOSS: f64 = 0.12;
/// A model may lose so much accuracy against the best possible, and this fraction of what that gains over the commonest class.
const MAX_MODEL_LOSS: f64 = 0.08;
const MAX_LOST_GAIN: f64 = 0.5;
/// The perceptron has no guarantee where the classes overlap much, as they do if the best accuracy is below this.
const MIN_PERCEPTRON_BEST: f64 = 0.85;
/// With fewer rows of a class, luck decides too much.
const MIN_CLASS_ROWS: f64 = 12.0;
/// A loss counts if it shows in most of so many training sets, or in one at this multiple of its limit.
const DRAWS: usize = 5;
const GROSS_FACTOR: f64 = 3.0;

/// Whether nothing in the source rules out a good fit by this recipe.
fn suits(recipe: &Recipe, source: &Source) -> bool {
    let has_unequal_units = source.has(|column| match column {
        Column::Measurement { offset, unit, .. } => *offset != 0.0 || *unit != 1.0,
        other => matches!(other, Column::Timestamp | Column::Unused(1013.0)),
    });
    let is_scaled =
        recipe.scaler == Some(Scaler::Standard) || (recipe.scaler.is_none() && !has_unequal_units);
    let is_discrete = source.is_discrete();
    // A count may stand for a class in any way, which no line follows.
    let has_counts = source.has(|column| matches!(column, Column::Discrete { probabilities, is_category: false } if probabilities[0].len() > 2));
    let suits_model = match recipe.kind {
        Kind::Logistic
        | Kind::Lasso
        | Kind::Unpenalised
        | Kind::Hinge
        | Kind::SquaredHingeL1
        | Kind::LinearKernel => is_scaled || recipe.scaler.is_none(),
        Kind::Lda => !is_discrete,
        Kind::ShrunkLda => is_scaled && !is_discrete,
        Kind::Rbf | Kind::Knn | Kind::WeightedKnn | Kind::Quadratic | Kind::Perceptron => is_scaled,
        // A column of 0 and 1 is far from normal, above all where it is constant in a class.
        Kind::Gaussian | Kind::Qda | Kind::ShrunkQda => {
            !(source.has_missing && recipe.filler == Some(Filler::Median))
                && is_scaled
                && !source.has(|column| matches!(column, Column::Discrete { .. }))
        }
        Kind::Bernoulli => is_discrete && recipe.scaler.is_none(),
        Kind::Nu | Kind::Multinomial => false,
    };
    // No line parts a class in the middle from the rest.
    let is_against_rest = recipe.reduction == Some(Reduction::OneVsRest)
        || matches!(recipe.kind, Kind::Hinge | Kind::SquaredHingeL1 | Kind::Perceptron);
    suits_model
        && !(is_against_rest && source.priors.len() > 2)
        && matches!(recipe.extra, None | Some(Extra::Discriminants))
        && !has_counts
        && !recipe.is_balanced
        && source.sentinel.is_none()
        && source.training_rows > 100
}

fn accuracy(model: &AnyModel<usize>, later: &Table, is_balanced: bool) -> Result<f64> {
    let predicted = model.predict(&later.x)?;
    if !is_balanced {
        return metrics::accuracy(&later.y, predicted);
    }
    let counts = metrics::ConfusionMatrix::new(&later.y, predicted)?.counts().to_owned();
    Ok(counts.outer_iter().enumerate().map(|(class, row)| row[class] / row.sum()).sum::<f64>()
        / counts.nrows() as f64)
}

/// The losses of one training set, each with its name, as multiples of their limits.
fn losses(trial: &Trial, training: &Table, wrapped: &AnyModel<usize>) -> Result<Vec<(&'static str, f64)>> {
    let Trial { source, recipe, later, .. } = trial;
    let mut bare = recipe.bare().build(None);
    bare.fit(&training.x, &training.y)?;
    let commonest = source.priors.iter().copied().fold(0.0, f64::max);
    let mut losses = Vec::new();
    let best = metrics::accuracy(&later.y, &later.best)?;
    if suits(recipe, source)
        && !trial.fits_rounding()
        && (recipe.kind != Kind::Perceptron || best > MIN_PERCEPTRON_BEST)
    {
        let limit = MAX_MODEL_LOSS + MAX_LOST_GAIN * (best - commonest).max(0.0);
        losses.push(("the model's accuracy", (best - accuracy(&bare, later, false)?) / limit));
    }
    let Some(&outermost) = recipe.wrappers.iter().rfind(|wrapper| **wrapper != Wrapper::Threshold) else {
        return Ok(losses);
    };
    // Prediction sets leave their model fewer rows, so it is compared with one that had the same rows.
    if recipe.wrappers.contains(&Wrapper::Conformal) {
        let rows = Conformal::new((), 0.9).folds().training_rows(&training.y)?.pop().unwrap_or_default();
        bare.fit(training.x.select(Axis(0), &rows), Vec::from_iter(rows.iter().map(|&row| training.y[row])))?;
    }
    // A search by AUC does not mind the accuracy.
    if !matches!(recipe.wrappers[..], [Wrapper::SearchByAuc, Wrapper::Conformal])
        && outermost != Wrapper::SearchByAuc
        && (recipe.wrappers.last() == Some(&outermost) || outermost != Wrapper::TunedBalance)
    {
        let [own, other] =
            [wrapped, &bare].map(|model| accuracy(model, later, outermost == Wrapper::TunedBalance));
        losses.push(("the wrappers' accuracy", (other? - own?) / MAX_WRAPPER_LOSS));
    }
    // A search by accuracy does not mind the AUC.
    if source.priors.len() == 2 && !recipe.wrappers.contains(&Wrapper::Search) {
        let [own, other] = [wrapped, &bare]
            .map(|model| metrics::roc_auc(&later.y, model.decision_function(&later.x)?.into_binary()?));
        losses.push(("the wrappers' AUC", (other? - own?) / MAX_WRAPPER_LOSS));
    }
    Ok(losses)
}

pub fn check(trial: &Trial, dice: &mut Dice) -> Result<Option<String>> {
    let source = &trial.source;
    let has_enough_rows =
        source.priors.iter().all(|prior| prior * source.training_rows as f64 >= MIN_CLASS_ROWS);
    let Ok(first) = losses(trial, &trial.training, &trial.model) else { return Ok(None) };
    let Some(worst) = (0..first.len()).max_by(|&a, &b| first[a].1.total_cmp(&first[b].1)) else {
        return Ok(None);
    };
    let (name, loss) = first[worst];
    if loss <= 1.0 || !has_enough_rows {
        return Ok(None);
    }
    let again = |_| {
        let (training, mut model) = (source.training(dice), trial.recipe.build(None));
        model.fit(&training.x, &training.y).ok()?;
        Some(losses(trial, &training, &model).ok()?[worst].1)
    };
    let all = Vec::from_iter([loss].into_iter().chain((1..DRAWS).filter_map(again)));
    let is_usual = all.iter().filter(|&&loss| loss > 1.0).count() >= DRAWS - 1;
    let is_gross = loss > GROSS_FACTOR && source.training_rows > 100;
    Ok((is_usual || is_gross).then(|| format!("{name} is low, by these multiples of the limit: {all:.1?}")))
}
