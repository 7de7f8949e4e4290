//! From a messy CSV file to a tuned, calibrated model, with its explanation and prediction sets. It draws `explain.svg`.

use maxmargin::{
    Result,
    conformal::Conformal,
    inspection::{PartialDependence, PermutationImportance},
    io::{CsvReader, save_model},
    metrics::calibration_curve,
    model_selection::{Metric, rbf_grid, split_rows},
    plot::{self, Figure},
    prelude::*,
};

fn main() -> Result<()> {
    let records = CsvReader::new().with_label("outcome").read_records(&include_bytes!("loans.csv")[..])?;
    let (train, test) = split_rows(records.labels()?, 0.3, 0)?;
    let (train, test) = (records.select_rows(&train)?, records.select_rows(&test)?);

    let grid = rbf_grid().map(|svc| Pipeline::new(TableEncoder::new().with_text("note"), svc));
    let mut search = GridSearch::new(grid).with_metric(Metric::roc_auc()).with_halving(3);
    search.fit(&train, train.labels()?)?;
    println!("{search:.3}\n");
    let mut model = Conformal::new(Calibrated::new(search.into_best()?), 0.9);
    model.fit(&train, train.labels()?)?;
    save_model(&model, "loans.model")?;

    let importances = PermutationImportance::new().with_metric(Metric::roc_auc()).evaluate(
        &model,
        &test,
        test.labels()?,
    )?;
    println!(
        "{importances}\n\nLabels that are right 90% of the time: {:?}",
        &model.predict_sets(&test)?[..6]
    );
    let bins = calibration_curve(test.labels()?, model.probabilities_for(&test, "unpaid")?, 8)?;
    let of_age = plot::partial_dependence(&PartialDependence::of("age").evaluate(&model, &test)?)?;
    Figure::grid([plot::importances(&importances)?, of_age, plot::calibration([("SVM", bins)])], 3)
        .save("explain.svg")
}
