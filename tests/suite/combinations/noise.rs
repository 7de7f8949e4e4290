//! Nothing is found where nothing is.

use maxmargin::{ClassWeights, Result, model_selection::CrossValidation, prelude::*};
use rand::seq::SliceRandom;

use super::Trial;
use crate::{
    common::table,
    seeds::{Dice, for_each_seed},
};

/// A result is chance if it is within so many standard deviations of that.
const MAX_DEVIATIONS: f64 = 4.5;
const LEVEL: f64 = 0.05;

/// With shuffled labels, the held-out accuracy is no better than the commonest class.
pub fn check(trial: &Trial, dice: &mut Dice) -> Result<Option<String>> {
    let mut y = trial.training.y.clone();
    y.shuffle(&mut dice.0);
    let rows = y.len() as f64;
    let count = |class: usize| y.iter().filter(|&&own| own == class).count();
    let commonest = (0..trial.source.priors.len()).map(count).max().unwrap() as f64 / rows;
    // Other labels may call for another remedy than the trial's own.
    let evaluation = CrossValidation::new().evaluate(&trial.recipe.build(None), &trial.training.x, &y);
    let limit = commonest + MAX_DEVIATIONS * (commonest * (1.0 - commonest) / rows).sqrt();
    let accuracy = evaluation.ok().and_then(|evaluation| evaluation.mean());
    Ok(accuracy
        .filter(|&accuracy| accuracy > limit)
        .map(|accuracy| format!("the accuracy on noise is {accuracy:.2}")))
}

/// The p-values of a column of noise, by each test that the fit allows, each with the name of its case.
fn p_values(seed: u64) -> Vec<(String, f64)> {
    let dice = &mut Dice::new(seed);
    let (prevalence, unit, offset) = (dice.pick(&[0.5, 0.1]), dice.power(-3.0, 6.0), dice.pick(&[0.0, 1e3]));
    let (x, y) = table(600, seed, |_, _| {
        let class = usize::from(dice.bernoulli(prevalence));
        (vec![unit * (offset + dice.normal()), dice.normal() + class as f64], class)
    });
    let (weighting, weights) = dice.pick(&[
        ("no class weights", ClassWeights::default()),
        ("balanced class weights", ClassWeights::balanced()),
        ("given class weights", ClassWeights::given([(0, 3.0), (1, 8.0)])),
    ]);
    let mut model = LogisticRegression::new().with_c(f64::INFINITY).with_class_weights(weights);
    model.fit(&x, &y).unwrap();
    let diagnostics = model.diagnostics(&x, &y).unwrap();
    let tests = [
        ("the plain table", model.inference().map(|table| table.p_values()[1])),
        ("the robust table", diagnostics.robust().map(|table| table.p_values()[1])),
        (
            "the clustered table",
            diagnostics.clustered((0..y.len()).map(|row| row / 4)).map(|table| table.p_values()[1]),
        ),
        ("the ratio test", diagnostics.test_columns(&[0]).map(|test| test.p_value())),
    ];
    tests.into_iter().filter_map(|(test, p)| Some((format!("{test} with {weighting}"), p.ok()?))).collect()
}

#[test]
fn tests_at_five_percent_reject_five_percent() {
    let mut cases = std::collections::BTreeMap::<String, Vec<f64>>::new();
    for (case, p) in for_each_seed(0..600, p_values).into_iter().flatten() {
        cases.entry(case).or_default().push(p);
    }
    assert!(cases.len() >= 8);
    for (case, p_values) in cases {
        let count = p_values.len() as f64;
        let rejected = p_values.iter().filter(|&&p| p < LEVEL).count() as f64 / count;
        println!("{case} rejects {rejected:.3}");
        assert!(
            (rejected - LEVEL).abs() < MAX_DEVIATIONS * (LEVEL * (1.0 - LEVEL) / count).sqrt(),
            "{case} rejects {rejected:.3}"
        );
    }
}
