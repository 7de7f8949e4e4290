//! Hunts for silent wrong answers in combinations of awkward tables, steps, models and wrappers.
//!
//! `SWEEP=0..20000 cargo test --release --test suite combinations -- --nocapture` runs other seeds.

mod changes;
mod noise;
mod quality;
mod recipes;
mod tables;

use maxmargin::{AnyModel, Predictor, Result, prelude::*};

use self::{
    recipes::{Kind, Recipe, Reduction, Scaler},
    tables::{Column, Source, Table},
};
use crate::{
    common::scores,
    seeds::{Dice, for_each_seed},
};

const QUICK_SEEDS: std::ops::Range<u64> = 0..400;
const LATER_ROWS: usize = 400;
/// A recipe can have several mistakes, each with an error of its own.
const MAX_REMEDIES: usize = 8;
/// Cross-validation is expensive, so only this fraction of the seeds tries it on noise.
const NOISE_FRACTION: f64 = 0.1;
/// A `Predictor` or an ONNX graph may differ from its model by this fraction of the row's largest score, or of 1.
pub const ROUNDING: f64 = 1e-4;

/// A fitted model, and where it came from.
pub struct Trial {
    source: Source,
    recipe: Recipe,
    training: Table,
    pub later: Table,
    pub model: AnyModel<usize>,
}

impl Trial {
    /// Follows the advice of each error until the model fits and predicts. It fails if there is no advice, or none that is new.
    pub fn new(dice: &mut Dice) -> std::result::Result<Self, String> {
        let mut source = Source::new(dice);
        let (mut training, later) = (source.training(dice), source.later(LATER_ROWS, dice));
        let (mut recipe, mut message) = (Recipe::new(&source, dice), String::new());
        for _ in 0..=MAX_REMEDIES {
            let mut model = recipe.build(None);
            match model.fit(&training.x, &training.y).and_then(|_| model.predict(&later.x)) {
                Ok(_) => return Ok(Self { source, recipe, training, later, model }),
                Err(error) => message = error.to_string(),
            }
            if message.ends_with("give more rows") {
                source.training_rows *= 4;
                training = source.training(dice);
            } else if !recipe.follow(&message) {
                break;
            }
        }
        Err(format!("no remedy works: {message}\n  {recipe:?}\n  {source:.2?}"))
    }

    /// Whether rounding decides many predictions, whatever the implementation.
    fn depends_on_rounding(&self) -> bool {
        let Recipe { kind, reduction, extra, filler, scaler, .. } = self.recipe;
        let source = &self.source;
        let is_kernel_svm = matches!(kind, Kind::LinearKernel | Kind::Rbf | Kind::Quadratic | Kind::Nu);
        let votes =
            source.priors.len() > 2 && reduction.map_or(is_kernel_svm, |own| own == Reduction::OneVsOne);
        // After a scaler, a sentinel leaves the other values of its column nearly equal.
        let has_few_distinct_rows = source.is_discrete()
            || kind == Kind::Bernoulli
            || (source.sentinel.is_some() && scaler.is_some());
        let has_ties = match kind {
            Kind::Knn | Kind::WeightedKnn => extra.is_some() && source.is_discrete(),
            // It cuts at 0, where a scaled mean lies.
            Kind::Bernoulli => filler.is_some() && scaler == Some(Scaler::Standard),
            _ => false,
        };
        has_ties || (votes && has_few_distinct_rows) || self.fits_rounding()
    }

    /// Without a penalty, the maximum likelihood fits the rounding of fractions that sum to 1, as it does in R.
    fn fits_rounding(&self) -> bool {
        self.recipe.kind == Kind::Unpenalised
            && self.source.has(|column| matches!(column, Column::Fractions { .. }))
    }

    #[cfg(feature = "onnx")]
    pub fn has_neighbours(&self) -> bool {
        matches!(self.recipe.kind, Kind::Knn | Kind::WeightedKnn)
    }

    /// Whether another order of the sums gives the same predictions. The terms of a polynomial kernel on unscaled columns cancel.
    pub fn is_reproducible(&self) -> bool {
        !self.depends_on_rounding() && (self.recipe.kind != Kind::Quadratic || self.recipe.scaler.is_some())
    }

    /// The saved copy and the `Predictor` give what the model gives.
    fn check_shipping(&self, _: &mut Dice) -> Result<Option<String>> {
        let (model, x) = (&self.model, &self.later.x);
        let expected = scores(model, x);
        #[cfg(feature = "io")]
        {
            let mut file = Vec::new();
            maxmargin::io::write_model(model, &mut file)?;
            if scores(&maxmargin::io::read_model::<AnyModel<usize>>(&file[..])?, x) != expected {
                return Ok(Some("the saved copy has other scores".into()));
            }
        }
        if !self.is_reproducible() {
            return Ok(None);
        }
        let predictor = Predictor::new(model)?;
        let scratch = &mut predictor.scratch();
        for (row, expected) in x.outer_iter().zip(expected.outer_iter()) {
            let found = predictor.decision_function(&row.to_vec()[..], scratch)?;
            let size = expected.iter().fold(1.0, |size, score| score.abs().max(size));
            // Of two classes, only the second has a score.
            if !found.iter().rev().zip(expected.iter().rev()).all(|(a, b)| (a - b).abs() <= ROUNDING * size) {
                return Ok(Some(format!("the predictor gives {found:?} for {expected}")));
            }
        }
        Ok(None)
    }
}

fn findings(seed: u64) -> Vec<String> {
    let dice = &mut Dice::new(seed);
    let trial = match Trial::new(dice) {
        Ok(trial) => trial,
        Err(finding) => return vec![finding],
    };
    let mut checks: Vec<fn(&Trial, &mut Dice) -> _> =
        vec![Trial::check_shipping, changes::check, quality::check];
    checks.extend(dice.bernoulli(NOISE_FRACTION).then_some(noise::check as fn(&Trial, &mut Dice) -> _));
    let findings = checks
        .into_iter()
        .filter_map(|check| check(&trial, dice).unwrap_or_else(|error| Some(error.to_string())));
    findings.map(|finding| format!("{finding}\n  {:?}\n  {:.2?}", trial.recipe, trial.source)).collect()
}

#[test]
fn no_combination_is_silently_wrong() {
    let count = |seed| findings(seed).iter().inspect(|finding| println!("seed {seed}: {finding}")).count();
    assert_eq!(for_each_seed(QUICK_SEEDS, count).iter().sum::<usize>(), 0);
}
