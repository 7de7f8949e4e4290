//! A change that carries no information changes no prediction.

use maxmargin::{
    Result,
    model_selection::Folds,
    ndarray::{Array2, Axis, ShapeBuilder, concatenate},
    prelude::*,
};
use rand::seq::SliceRandom;

use super::{
    Trial,
    recipes::{Extra, Filler, Kind, Recipe, Scaler, Wrapper},
    tables::{Column, Table},
};
use crate::{
    common::{scores, sparse},
    seeds::Dice,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    RowOrder,
    ReversedLabels,
    WeightsForCopies,
    ConstantColumn,
    EmptyColumn,
    LaterValuesOfUnusedColumns,
    Sparse,
    ColumnMajor,
    Units,
}

/// A row's class is clear if its score leads by so much. The solvers' tolerances cannot overturn that.
const CLEAR_LEAD: f64 = 0.1;
/// The fraction of the rows that may change though their class is clear, as a vote among pairs hides how close each was.
const MAX_CHANGED: f64 = 0.03;
/// Scores that vary less than this vary by the solver's tolerance.
const FLAT_DEVIATION: f64 = 1e-4;
const FOLDS: usize = 4;

impl Change {
    fn applies_to(self, Trial { recipe, source, .. }: &Trial) -> bool {
        // These depend on the order of the rows or on their last bits, as they do on their seed.
        let is_random = recipe.kind == Kind::Perceptron || recipe.extra == Some(Extra::Nystroem);
        // These mix the columns of a row, or count them as scikit-learn does in its automatic γ and its smoothing.
        let counts_columns = !matches!(recipe.extra, None | Some(Extra::Discriminants))
            || matches!(
                recipe.kind,
                Kind::Multinomial | Kind::Perceptron | Kind::Quadratic | Kind::ShrunkQda | Kind::ShrunkLda
            )
            || (matches!(recipe.kind, Kind::Rbf | Kind::Nu) && recipe.scaler != Some(Scaler::Standard));
        let computes_features =
            recipe.scaler.is_some() || recipe.extra.is_some() || recipe.filler == Some(Filler::Mean);
        let centres = matches!(recipe.scaler, Some(Scaler::Standard | Scaler::MinMax));
        match self {
            Self::RowOrder => !is_random,
            Self::ReversedLabels => {
                !is_random && !recipe.wrappers.iter().any(|wrapper| wrapper.sets_threshold())
            }
            Self::WeightsForCopies => !is_random || !computes_features,
            Self::ColumnMajor => true,
            Self::ConstantColumn => !counts_columns,
            Self::EmptyColumn => !counts_columns && recipe.filler.is_some(),
            Self::LaterValuesOfUnusedColumns => {
                source.has(|column| matches!(column, Column::Unused(_))) && !source.has_missing
            }
            Self::Sparse => !(centres || is_random && computes_features),
            Self::Units => centres && !is_random,
        }
    }
}

/// The class of each row, if it is clear.
fn clear_classes(
    model: &impl Classifier<usize>,
    x: &dyn maxmargin::AsFeatures,
) -> Result<Vec<Option<usize>>> {
    let scores = model.decision_function(x)?.into_matrix();
    let lead = |row: maxmargin::ndarray::ArrayView1<'_, f64>| {
        let mut sorted = row.to_vec();
        sorted.sort_by(|a, b| b.total_cmp(a));
        sorted[0] - sorted[1]
    };
    let leads = Vec::from_iter(scores.outer_iter().map(lead));
    Ok(model
        .predict(x)?
        .iter()
        .zip(leads)
        .map(|(&class, lead)| (lead > CLEAR_LEAD).then_some(class))
        .collect())
}

/// Fits the trial's recipe with and without a change, and says how they differ.
pub fn check(trial: &Trial, dice: &mut Dice) -> Result<Option<String>> {
    use Change::*;
    if trial.depends_on_rounding() {
        return Ok(None);
    }
    let all = [
        RowOrder,
        ReversedLabels,
        WeightsForCopies,
        ConstantColumn,
        EmptyColumn,
        LaterValuesOfUnusedColumns,
        Sparse,
        ColumnMajor,
        Units,
    ];
    let change = dice.pick(&Vec::from_iter(all.into_iter().filter(|change| change.applies_to(trial))));
    // The other wrappers choose among near ties, which rounding may decide.
    let mut recipe = Recipe { is_precise: true, ..trial.recipe.clone() };
    recipe
        .wrappers
        .retain(|wrapper| matches!(wrapper, Wrapper::Sigmoid | Wrapper::Pairwise | Wrapper::Threshold));

    // Each row keeps its fold, wherever it moves.
    let mut by_class = Vec::from_iter(0..trial.training.y.len());
    by_class.sort_by_key(|&row| trial.training.y[row]);
    let mut folds = vec![0; by_class.len()];
    by_class.iter().enumerate().for_each(|(rank, &row)| folds[row] = rank % FOLDS);
    let build = |rows: &[usize]| recipe.build(Some(Folds::assigned(rows.iter().map(|&row| folds[row]))));

    let mut rows = Vec::from_iter(0..folds.len());
    let counts =
        Vec::from_iter(rows.iter().map(|_| if change == WeightsForCopies { 1 + dice.below(3) } else { 1 }));
    let copies = Vec::from_iter(rows.iter().flat_map(|&row| vec![row; counts[row]]));
    let (mut first, copied) = (build(&copies), trial.training.select(&copies));
    // These folds and counts may call for another remedy than the trial's own.
    let Ok(expected) = first.fit(&copied.x, &copied.y).and_then(|_| clear_classes(&first, &trial.later.x))
    else {
        return Ok(None);
    };

    if change == RowOrder {
        rows.shuffle(&mut dice.0);
    }
    let (Table { mut x, mut y, .. }, mut later) = (trial.training.select(&rows), trial.later.x.clone());
    let last = trial.source.priors.len() - 1;
    let renamed = |class: usize| if change == ReversedLabels { last - class } else { class };
    y.iter_mut().for_each(|class| *class = renamed(*class));
    change_columns(change, trial, &mut x, &mut later, dice);

    let mut second = build(&rows);
    let weights = Vec::from_iter(counts.iter().map(|&count| count as f64));
    let found = if change == Sparse {
        second.fit(sparse(&x), &y).and_then(|_| clear_classes(&second, &sparse(&later)))
    } else {
        second.fit_weighted(&x, &y, &weights).and_then(|_| clear_classes(&second, &later))
    };
    let found = match found {
        Ok(found) => found,
        // That is no wrong answer. Sparse rows, for one, cannot be centred as well as dense ones.
        Err(error) if error.to_string().contains("did not converge") => return Ok(None),
        Err(error) => return Ok(Some(format!("{change:?} gives an error: {error}"))),
    };
    let differs =
        |pair: &(&Option<usize>, &Option<usize>)| matches!(pair, (Some(a), Some(b)) if renamed(*a) != *b);
    let changed = expected.iter().zip(&found).filter(differs).count() as f64 / found.len() as f64;
    let is_fault = changed > MAX_CHANGED && !is_flat(&recipe, trial)?;
    Ok(is_fault.then(|| format!("{change:?} changes {changed:.2} of the predictions")))
}

/// Whether the model in the wrappers gives all rows the same score but for its tolerance, which a calibration then magnifies.
fn is_flat(recipe: &Recipe, trial: &Trial) -> Result<bool> {
    let mut bare = recipe.bare().build(None);
    bare.fit(&trial.training.x, &trial.training.y)?;
    let deviations = scores(&bare, &trial.training.x).std_axis(Axis(0), 0.0);
    Ok(!recipe.wrappers.is_empty() && deviations.iter().all(|&deviation| deviation < FLAT_DEVIATION))
}

fn change_columns(
    change: Change,
    trial: &Trial,
    x: &mut Array2<f64>,
    later: &mut Array2<f64>,
    dice: &mut Dice,
) {
    match change {
        Change::ConstantColumn | Change::EmptyColumn => {
            let value = if change == Change::EmptyColumn { f64::NAN } else { dice.pick(&[0.0, 1.0, 2024.0]) };
            *x = concatenate![Axis(1), *x, Array2::from_elem((x.nrows(), 1), value)];
            *later = concatenate![Axis(1), *later, Array2::from_elem((later.nrows(), 1), 2025.0)];
        }
        Change::LaterValuesOfUnusedColumns => {
            let unused = trial.source.positions(|column| matches!(column, Column::Unused(_)));
            unused.into_iter().for_each(|position| later.column_mut(position).fill(1.0));
        }
        Change::ColumnMajor => {
            for table in [x, later] {
                let mut by_columns = Array2::zeros(table.dim().f());
                by_columns.assign(table);
                *table = by_columns;
            }
        }
        Change::Units => {
            for position in (0..x.ncols()).filter(|position| !trial.recipe.categories.contains(position)) {
                let (unit, offset) = (dice.power(-4.0, 4.0), dice.pick(&[0.0, 273.0]));
                for table in [&mut *x, &mut *later] {
                    table.column_mut(position).mapv_inplace(|value| unit * (value + offset));
                }
            }
        }
        _ => {}
    }
}
