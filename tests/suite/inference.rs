//! The statistician's job, against R.

use maxmargin::{
    io::{CsvReader, Table},
    logistic::Solver,
    ndarray::{Array2, Axis, array, s},
    prelude::*,
    preprocessing::{CategoryColumns, NumberColumns, OneHotEncoder, Splines},
};

use crate::common::*;

fn patients(reader: CsvReader) -> Table {
    reader
        .with_reference_levels(true)
        .without_columns(["ward", "stage"])
        .read_path(path("data/patients.csv"))
        .unwrap()
}

fn unpenalised<L: maxmargin::Label>() -> LogisticRegression<L> {
    LogisticRegression::new().with_c(f64::INFINITY)
}

#[track_caller]
fn assert_as_in_r<'a>(name: &str, found: impl IntoIterator<Item = &'a f64>, within: f64) {
    let found: Vec<f64> = found.into_iter().copied().collect();
    assert_close(&found, &fixture("inference")(name), within);
}

#[test]
fn the_table_comes_straight_from_the_file() {
    for (name, reader) in [
        ("west_estimates", CsvReader::new().with_reference_level("site", "west")),
        ("estimates", CsvReader::new()),
    ] {
        let table = patients(reader);
        let inference = fitted(unpenalised(), table.features(), table.labels().unwrap()).inference().unwrap();
        assert_as_in_r(name, inference.estimates(), 1e-6);
        assert!(
            inference.with_feature_names(table.feature_names()).unwrap().to_string().contains("site=north")
        );
    }
}

#[test]
fn diagnostics_agree_with_r() {
    let table = patients(CsvReader::new());
    let (x, y) = (table.features(), table.labels().unwrap());
    let model = fitted(unpenalised(), x, y);
    let diagnostics = model.diagnostics(x, y).unwrap().with_feature_names(table.feature_names()).unwrap();
    let wards = CsvReader::new()
        .with_label("ward")
        .with_columns(["age"])
        .read_path(path("data/patients.csv"))
        .unwrap();
    for (name, found) in [
        ("errors", diagnostics.inference().standard_errors()),
        ("robust", diagnostics.robust().unwrap().standard_errors()),
        ("clustered", diagnostics.clustered(wards.labels().unwrap()).unwrap().standard_errors()),
        ("response", diagnostics.response_residuals().unwrap()),
        ("pearson", diagnostics.pearson_residuals().unwrap()),
        ("deviance", diagnostics.deviance_residuals().unwrap()),
        ("leverages", diagnostics.leverages().unwrap()),
        ("cooks", diagnostics.cooks_distances().unwrap()),
    ] {
        assert_as_in_r(name, &found, 1e-6);
    }
    assert_as_in_r(
        "profile",
        diagnostics.profile_intervals(0.9).unwrap().iter().flat_map(|(low, high)| [low, high]),
        1e-5,
    );

    let terms = diagnostics.term_tests().unwrap();
    assert!(terms.iter().map(|(name, test)| (name, test.degrees_of_freedom())).eq([
        ("age", 1),
        ("dose", 1),
        ("site", 2)
    ]));
    assert_as_in_r("term_statistics", &Vec::from_iter(terms.iter().map(|term| term.1.statistic())), 1e-6);
    assert_as_in_r("term_p", &Vec::from_iter(terms.iter().map(|term| term.1.p_value())), 1e-7);

    let of_age =
        |rows: usize| fitted(unpenalised(), x.slice(s![..rows, ..1]), &y[..rows]).inference().unwrap();
    let nested = diagnostics.inference().likelihood_ratio_test(&of_age(150)).unwrap();
    assert_as_in_r("nested", &[nested.statistic(), nested.p_value()], 1e-6);
    assert_fails(diagnostics.inference().likelihood_ratio_test(&of_age(149)), "different rows");
    assert_fails(of_age(150).likelihood_ratio_test(diagnostics.inference()), "call this on the larger");
    assert_fails(model.diagnostics(&(x * 1.01), y), "not the rows");
}

#[test]
fn weights_count_as_rows_and_sparse_rows_as_dense_ones() {
    for (classes, intercept) in [(2, true), (2, false), (3, true)] {
        let (x, y) = overlapping(90, 3, classes, 0.7, 0);
        let weights: Vec<f64> = (0..90).map(|row| (row % 4) as f64).collect();
        let copies: Vec<usize> = (0..90).flat_map(|row| vec![row; row % 4]).collect();
        let (long_x, long_y) =
            (sparse(&x.select(Axis(0), &copies)), Vec::from_iter(copies.iter().map(|&row| y[row])));
        let mut model = unpenalised().with_intercept(intercept);
        let long_model = fitted(model.clone(), &long_x, &long_y);
        model.fit_weighted(&x, &y, &weights).unwrap();
        let short = model.diagnostics_weighted(&x, &y, &weights).unwrap();
        let long = long_model.diagnostics(&long_x, &long_y).unwrap();
        assert_close(short.robust().unwrap().covariance(), long.robust().unwrap().covariance(), 1e-7);
        let clustered = long.clustered(copies.iter().map(|row| row / 5)).unwrap();
        assert_close(
            short.clustered((0..90).map(|row| row / 5)).unwrap().covariance(),
            clustered.covariance(),
            1e-7,
        );
        let all = short.test_columns(&[0, 1, 2]).unwrap();
        assert_eq!(all.degrees_of_freedom(), 3 * (classes - 1));
        assert_close(
            &[short.test_columns(&[1]).unwrap().statistic()],
            &[long.test_columns(&[1]).unwrap().statistic()],
            1e-6,
        );
        if classes == 2 {
            assert_close(
                &[short.profile_intervals(0.95).unwrap()[0].1],
                &[long.profile_intervals(0.95).unwrap()[0].1],
                1e-6,
            );
        }
    }
}

#[test]
fn many_classes_get_the_table_of_multinom() {
    let table = CsvReader::new()
        .with_label("stage")
        .with_columns(["age", "dose"])
        .read_path(path("data/patients.csv"))
        .unwrap();
    let model = fitted(unpenalised(), table.features() - array![55.0, 0.0], table.labels().unwrap());
    let inference = model.inference().unwrap().with_feature_names(table.feature_names()).unwrap();
    assert_eq!(inference.names()[2..4], ["late: dose", "mid: (intercept)"]);
    assert_as_in_r("many_estimates", inference.estimates(), 1e-5);
    assert_as_in_r("many_errors", &inference.standard_errors(), 1e-5);
    assert_as_in_r("many_aic", &[inference.aic()], 1e-6);
    // A shift moves only the intercepts.
    let shifted = fitted(unpenalised(), table.features(), table.labels().unwrap()).inference().unwrap();
    assert_close(
        &shifted.standard_errors().select(Axis(0), &[1, 2, 4, 5]),
        &inference.standard_errors().select(Axis(0), &[1, 2, 4, 5]),
        1e-6,
    );
}

#[test]
fn firth_agrees_with_brglm2_and_is_finite_under_separation() {
    let table = patients(CsvReader::new());
    let inference =
        fitted(LogisticRegression::new().with_firth(true), table.features(), table.labels().unwrap())
            .inference()
            .unwrap();
    assert_as_in_r("firth_estimates", inference.estimates(), 1e-6);
    assert_as_in_r("firth_errors", &inference.standard_errors(), 1e-6);

    // For one indicator, it adds ½ to each cell of the table.
    let (x, y, counts) = (column(&[0.0, 0.0, 1.0]), [0, 1, 1], [7.0, 2.0, 5.0]);
    assert_fails(unpenalised().fit_weighted(&x, y, counts), "with_firth");
    let mut model = LogisticRegression::new().with_firth(true);
    assert!(model.fit_weighted(&x, y, counts).unwrap().converged());
    assert_close(&model.inference().unwrap().odds_ratios(), &[2.5 / 7.5, 5.5 / 0.5 * 7.5 / 2.5], 1e-5);
    let padded = (column(&[0.0, 0.0, 1.0, 1.0]), [0, 1, 0, 1], [7.5, 2.5, 0.5, 5.5]);
    let mut plain = unpenalised();
    plain.fit_weighted(&padded.0, padded.1, padded.2).unwrap();
    let own = model.diagnostics_weighted(&x, y, counts).unwrap().profile_intervals(0.95).unwrap()[1];
    let other =
        plain.diagnostics_weighted(&padded.0, padded.1, padded.2).unwrap().profile_intervals(0.95).unwrap()
            [1];
    assert_close(&[own.0, own.1], &[other.0, other.1], 1e-5);
    assert!(!model.with_c(1.0).firth());
}

#[test]
fn powers_of_the_calendar_year_are_not_collinear() {
    let y = fixture("inference")("year_labels");
    let powers = |degree| {
        Array2::from_shape_fn((y.len(), degree), |(row, power)| {
            ((2000 + row % 21) as f64).powi(power as i32 + 1)
        })
    };
    let z = [2, 3]
        .map(|degree| fitted(unpenalised(), powers(degree), &y).inference().unwrap().z_values()[degree]);
    assert_close(&z, &fixture("inference")("year_z")[..2], 1e-3);
}

#[test]
fn a_refusal_names_its_real_cause() {
    let (x, y) = overlapping(90, 3, 2, 1.0, 0);
    assert_fails(fitted(LogisticRegression::new(), &x, &y).inference(), "without a penalty");
    let mut cut_short = unpenalised().with_max_iterations(1);
    cut_short.fit(&x, &y).unwrap();
    assert_fails(cut_short.inference(), "needs the optimum, but the fit did not converge");
    let given = LogisticRegression::from_coefficients([0, 1], array![[1.0]], array![0.0]).unwrap();
    assert_fails(given.inference(), "was not fitted here");
}

#[test]
fn profile_intervals_of_billions_of_rows_are_walds() {
    let (x, y, weights) = (array![[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1], [3e10, 1e10, 1e10, 3e10]);
    let mut model = unpenalised();
    model.fit_weighted(&x, y, weights).unwrap();
    let profile = model.diagnostics_weighted(&x, y, weights).unwrap().profile_intervals(0.95).unwrap();
    let wald = model.inference().unwrap().confidence_intervals(0.95).unwrap();
    assert_close(&[profile[1].0, profile[1].1], &[wald[1].0, wald[1].1], 1e-8);
}

#[test]
fn turning_firth_off_keeps_the_penalty() {
    let model = LogisticRegression::<u8>::new().with_c(2.0).with_firth(false);
    assert_eq!(model.regularization().to_c(1.0), 2.0);
}

fn ends(intervals: impl IntoIterator<Item = (f64, f64)>) -> Vec<f64> {
    intervals.into_iter().flat_map(|(low, high)| [low, high]).collect()
}

fn numbers(columns: &[&str]) -> Array2<f64> {
    let reader = CsvReader::new().with_columns(columns.iter().copied());
    reader.read_path(path("data/patients.csv")).unwrap().features().clone()
}

#[test]
fn intervals_and_hc3_agree_with_r() {
    let table = patients(CsvReader::new());
    let (x, y) = (table.features(), table.labels().unwrap());
    let model = fitted(unpenalised(), x, y);
    let inference = model.inference().unwrap();
    assert_as_in_r("hc3", &model.diagnostics(x, y).unwrap().robust_hc3().unwrap().standard_errors(), 1e-6);
    assert_as_in_r("odds_intervals", &ends(inference.odds_ratio_intervals(0.9).unwrap()), 1e-6);
    let intervals = inference.probability_intervals(x.slice(s![..10, ..]), 0.9).unwrap();
    assert_as_in_r("intervals", &ends(intervals.column(1).to_vec()), 1e-6);
    assert_fails(inference.probability_intervals(x, 90.0), "level");
}

#[test]
fn offsets_agree_with_r() {
    let table = patients(CsvReader::new());
    let (x, y) = (table.features(), table.labels().unwrap());
    let offsets = numbers(&["ward"]).column(0).mapv(f64::ln);
    let (first, first_offsets) = (x.slice(s![..10, ..]), offsets.slice(s![..10]));
    for solver in [Solver::Auto, Solver::Newton, Solver::NewtonCg] {
        let mut model = unpenalised().with_solver(solver);
        assert!(model.fit_with_offsets(x, y, &offsets).unwrap().converged());
        let diagnostics = model.diagnostics_with_offsets(x, y, &offsets).unwrap();
        let diagnostics = diagnostics.with_feature_names(table.feature_names()).unwrap();
        let inference = diagnostics.inference();
        assert_as_in_r("offset_estimates", inference.estimates(), 1e-5);
        assert_as_in_r("offset_errors", &inference.standard_errors(), 1e-5);
        assert_as_in_r("offset_deviances", &[inference.deviance(), inference.null_deviance()], 1e-6);
        assert_as_in_r("offset_hc3", &diagnostics.robust_hc3().unwrap().standard_errors(), 1e-5);
        let terms = Vec::from_iter(diagnostics.term_tests().unwrap().iter().map(|term| term.1.statistic()));
        assert_as_in_r("offset_terms", &terms, 1e-5);
        assert_as_in_r(
            "offset_fitted",
            model.predict_proba_with_offsets(first, first_offsets).unwrap().column(1),
            1e-6,
        );
        let intervals = inference.probability_intervals_with_offsets(first, first_offsets, 0.9).unwrap();
        assert_as_in_r("offset_intervals", &ends(intervals.column(1).to_vec()), 1e-6);
        assert_fails(model.diagnostics(x, y), "not the rows");
        assert_fails(model.fit_with_offsets(x, y, first_offsets), "10 offsets");
    }
}

#[test]
fn a_constant_offset_moves_only_the_intercept() {
    let (tall, wide) = (overlapping(3000, 5, 2, 1.0, 0), overlapping(150, 600, 2, 0.05, 0));
    for ((x, y), l1_ratio) in [(&tall, 0.0), (&tall, 1.0), (&wide, 0.0), (&wide, 0.5)] {
        let mut model = LogisticRegression::new().with_l1_ratio(l1_ratio).with_tolerance(1e-12);
        let plain = scores(&fitted(model.clone(), x, y), x);
        let offsets = vec![7.0; y.len()];
        assert!(model.fit_with_offsets(sparse(x), y, &offsets).unwrap().converged());
        assert_close(&model.decision_function_with_offsets(x, &offsets).unwrap().into_matrix(), &plain, 1e-4);
    }
}

#[test]
fn interactions_and_their_marginal_effects_agree_with_r() {
    let records = CsvReader::new().read_records_path(path("data/patients.csv")).unwrap();
    let dose = NumberColumns::new(["dose"]);
    let site = CategoryColumns::new(["site"]).with_encoder(OneHotEncoder::new().with_reference_levels(true));
    let mut terms = dose.clone().beside(site.clone()).beside(dose.times(site));
    let (x, y) = (terms.fit_transform(&records).unwrap(), records.labels().unwrap());
    let model = fitted(unpenalised(), &x, y);
    let diagnostics =
        model.diagnostics(&x, y).unwrap().with_feature_names(terms.output_names(&[]).unwrap()).unwrap();
    assert_as_in_r("crossed_estimates", diagnostics.inference().estimates(), 1e-6);
    let effects = diagnostics.marginal_effects().unwrap();
    assert_eq!(effects.names(), ["dose", "site=north", "site=west"]);
    assert_as_in_r("effects", effects.estimates(), 1e-6);
    assert_as_in_r("effect_errors", effects.standard_errors(), 1e-6);
    let tests = diagnostics.term_tests().unwrap();
    assert_eq!(
        tests.iter().last().map(|(name, test)| (name, test.degrees_of_freedom())),
        Some(("dose × site", 2))
    );
}

#[test]
fn the_reference_class_can_be_chosen() {
    let table = CsvReader::new()
        .with_label("stage")
        .with_columns(["age", "dose"])
        .read_path(path("data/patients.csv"))
        .unwrap();
    let model = fitted(unpenalised(), table.features() - array![55.0, 0.0], table.labels().unwrap());
    let inference = model.inference().unwrap().with_reference_class("mid").unwrap();
    assert_as_in_r("mid_estimates", inference.estimates(), 1e-5);
    assert_as_in_r("mid_errors", &inference.standard_errors(), 1e-5);
    assert_fails(model.inference().unwrap().with_reference_class("none"), "none");
}

#[test]
fn splines_agree_with_r() {
    let basis = Splines::new(5).fit_transform(numbers(&["dose"])).unwrap().into_dense();
    assert_as_in_r("splines", basis.slice(s![..20, ..]), 1e-9);
}

#[test]
fn marginal_effects_refuse_scaled_products_and_leave_out_curves() {
    use maxmargin::preprocessing::{Columns, Logarithm, PolynomialFeatures};
    let table = patients(CsvReader::new().with_label("ill"));
    let (x, y) = (numbers(&["age", "dose"]), table.labels().unwrap());
    let effects = |mut step: Box<dyn Transformer>| {
        let x = step.fit_transform(&x)?;
        let names = step.output_names(&["age".into(), "dose".into()])?;
        fitted(unpenalised(), &x, y).diagnostics(&x, y)?.with_feature_names(names)?.marginal_effects()
    };
    assert_fails(
        effects(Box::new(PolynomialFeatures::new(2).then(StandardScaler::new()))),
        "not the product",
    );
    assert_eq!(effects(Box::new(Columns::new([1], Splines::new(3)))).unwrap().names(), ["age"]);
    let with_logarithm = StandardScaler::new().beside(Columns::only([1], Logarithm::new()));
    assert_eq!(effects(Box::new(with_logarithm)).unwrap().names(), ["age"]);
}
