//! Explanations, against their definitions.

use maxmargin::{
    Records,
    inspection::*,
    model_selection::Metric,
    ndarray::{Array2, Axis, array},
    prelude::*,
    preprocessing::{MaxAbsScaler, PolynomialFeatures},
};

use crate::common::*;

/// Records whose class depends on `age` and `town`, and not on `noise` or `note`.
fn people() -> (Records, Vec<bool>) {
    let x = noisy(400, 3, 0.0, 0).0;
    let town = |row: usize| ["Ayr", "Bath", "Cork"][row % 3];
    let age = |row: usize| if row.is_multiple_of(20) { f64::NAN } else { 40.0 + 10.0 * x[[row, 0]] };
    let records = (|| {
        Records::new()
            .with_numbers("noise", x.column(1).to_vec())?
            .with_numbers("age", (0..400).map(age))?
            .with_strings("town", (0..400).map(town))?
            .with_strings("note", (0..400).map(|row| ["will call", "no answer"][row % 2]))
    })();
    (records.unwrap(), (0..400).map(|row| 2.0 * x[[row, 0]] + f64::from(town(row) == "Ayr") > 0.3).collect())
}

fn on_records() -> Pipeline<TableEncoder, LogisticRegression<bool>> {
    Pipeline::new(TableEncoder::new().with_text("note"), LogisticRegression::new())
}

#[test]
fn shuffling_the_only_useful_column_leaves_chance() {
    let x = noisy(2000, 3, 0.0, 0).0;
    let y = x.column(1).mapv(|value| value > 0.0);
    let model = fitted(LinearSvc::new(), &x, &y);
    let importances = PermutationImportance::new().evaluate(&model, &x, &y).unwrap();
    assert_close(importances.means(), &[0.0, 0.5, 0.0], 0.02);
    let again = on_threads(3, || PermutationImportance::new().evaluate(&model, sparse(&x), &y).unwrap());
    assert_eq!(again, importances);
    assert_fails(
        PermutationImportance::new().with_metric(Metric::brier()).evaluate(&model, &x, &y),
        "probabilities",
    );
    assert_fails(PermutationImportance::new().with_repeats(0).evaluate(&model, &x, &y), "repeats");
    assert_fails(importances.with_feature_names(["a"]), "1 feature names");
}

#[test]
fn importances_are_those_of_the_columns_of_records() {
    let (records, y) = people();
    let model = fitted(on_records(), &records, &y);
    let importances =
        PermutationImportance::new().with_metric(Metric::log_loss()).evaluate(&model, &records, &y).unwrap();
    assert_eq!(importances.names(), records.names());
    assert_eq!(importances.ranking()[..2], [1, 2]);
    assert!(importances.means()[2] > 0.02 && importances.means()[0].abs() < 0.01, "{importances}");
}

#[test]
fn partial_dependence_is_the_mean_prediction() {
    let (x, y) = overlapping(90, 4, 3, 0.7, 0);
    let model = fitted(LogisticRegression::new(), &x, &y);
    let mut expected = Array2::zeros((0, 3));
    for value in [-1.0, 0.0, 2.5] {
        let mut changed = x.clone();
        changed.column_mut(2).fill(value);
        expected.push_row(model.predict_proba(&changed).unwrap().mean_axis(Axis(0)).unwrap().view()).unwrap();
    }
    assert_close(&partial_dependence(&model, &x, 2, &[-1.0, 0.0, 2.5]).unwrap(), &expected, 1e-12);
    assert_close(&partial_dependence(&model, sparse(&x), 2, &[-1.0, 0.0, 2.5]).unwrap(), &expected, 1e-12);
    assert_fails(partial_dependence(&model, &x, 4, &[0.0]), "column");

    let (records, y) = people();
    let model = fitted(on_records(), &records, &y);
    let of_age = PartialDependence::of("age").evaluate(&model, &records).unwrap();
    assert!(of_age.numbers().unwrap().is_sorted() && of_age.means().column(1).iter().is_sorted());
    let of_town = PartialDependence::of("town").evaluate(&model, &records).unwrap();
    assert_eq!(of_town.cells(), ["Ayr", "Bath", "Cork"]);
    assert!(of_town.means()[[0, 1]] > 0.1 + of_town.means()[[1, 1]]);
    assert_fails(PartialDependence::of("height").evaluate(&model, &records), "height");
}

#[test]
fn awkward_columns_get_sensible_values_and_names() {
    let day = |row: usize| {
        if row == 7 { "NA".into() } else { format!("{}-01-{:02}", 2000 + row / 20, 1 + row % 20) }
    };
    let records = Records::new()
        .with_numbers("rare", (0..400).map(|row| if row % 40 == 0 { 60_601.0 + f64::from(row) } else { 0.0 }))
        .and_then(|records| records.with_strings("day", (0..400).map(day)))
        .and_then(|records| records.with_strings("size", (0..400).map(|row| ["10 × 20", "A4"][row % 2])))
        .unwrap();
    let model = fitted(Pipeline::new(TableEncoder::new(), LogisticRegression::new()), &records, people().1);
    let cells = |name| {
        PartialDependence::of(name).with_points(6).evaluate(&model, &records).unwrap().cells().to_vec()
    };
    assert!(
        cells("rare").len() == 6 && cells("rare")[0] == "0" && cells("rare")[5].ends_with('1'),
        "{:?}",
        cells("rare")
    );
    assert!(cells("day")[5].starts_with("201"));
    assert_fails(partial_dependence(&model, &records, 2, &[1.0]), "does not hold numbers");
    assert_eq!(
        Contributions::new(&model, &records).unwrap().explain(&records, &true).unwrap().names(),
        records.names()
    );
}

#[test]
fn contributions_add_up_to_the_score() {
    let (x, y) = overlapping(90, 3, 3, 0.7, 0);
    let model = fitted(LogisticRegression::new(), &x, &y);
    let explanation = Contributions::new(&model, sparse(&x)).unwrap().explain(&x, &2).unwrap();
    let expected = (&x - x.mean_axis(Axis(0)).unwrap()) * model.coefficients().unwrap().row(2);
    assert_close(explanation.values(), &expected, 1e-12);

    let steps = PolynomialFeatures::new(2).then(MaxAbsScaler::new());
    let model = fitted(Pipeline::new(steps, LinearSvc::new()), &x, &y);
    let explanation = Contributions::new(&model, &x).unwrap().explain(&x, &1).unwrap();
    assert_close(
        &(explanation.values().sum_axis(Axis(1)) + explanation.baseline()),
        &model.scores_for(&x, &1).unwrap(),
        1e-9,
    );
    assert_fails(Contributions::new(&fitted(Svc::new(), &x, &y), &x), "linear");
    assert_fails(Contributions::new(&model, &x).unwrap().explain(array![[0.0]], &1), "1 column");

    let (records, y) = people();
    let model = fitted(on_records(), &records, &y);
    for class in [false, true] {
        let explanation = Contributions::new(&model, &records).unwrap().explain(&records, &class).unwrap();
        assert_eq!(explanation.names(), records.names());
        let sums = explanation.values().sum_axis(Axis(1)) + explanation.baseline();
        assert_close(&sums, &model.scores_for(&records, &class).unwrap(), 1e-9);
    }
}

#[cfg(feature = "plot")]
#[test]
fn plots_of_explanations_keep_names_as_text() {
    use maxmargin::{metrics, plot};
    let ((x, y), names) = (noisy(90, 2, 1.0, 0), ["<b>".to_string(), "long name ".repeat(30)]);
    let model = fitted(LogisticRegression::new(), &x, &y);
    let importances =
        PermutationImportance::new().evaluate(&model, &x, &y).unwrap().with_feature_names(&names);
    let dependence = PartialDependence::of_index(0).evaluate(&model, &x).unwrap().with_name("<b>");
    let explanation =
        Contributions::new(&model, &x).unwrap().with_feature_names(&names).unwrap().explain(&x, &1).unwrap();
    let probabilities = model.probabilities_for(&x, &1).unwrap();
    let width = |svg: &str| svg.split('"').nth(1).unwrap().parse::<u32>().unwrap();
    for figure in [
        plot::importances(&importances.unwrap()).unwrap(),
        plot::partial_dependence(&dependence).unwrap(),
        plot::contributions(&explanation, 3).unwrap(),
        plot::calibration([("<b>", metrics::calibration_curve(&y, &probabilities, 5).unwrap())]),
        plot::thresholds(&metrics::RocCurve::new(&y, &probabilities).unwrap()).unwrap().with_title("<b>"),
    ] {
        let svg = figure.clone().with_size(900, 500).to_svg().unwrap();
        assert!(svg.contains("&lt;b&gt;") && !svg.contains("<b>") && !svg.contains("NaN"));
        assert!(width(&svg) > 900 && width(&svg) - width(&figure.to_svg().unwrap()) > 300);
    }
    assert_fails(plot::contributions(&explanation, 90), "row");
}
