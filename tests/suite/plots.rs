//! Plots keep text as text, and stay small.

use maxmargin::{
    datasets,
    metrics::{ConfusionMatrix, PrecisionRecallCurve, RocCurve},
    plot::{self, Figure},
    prelude::*,
};
use rand::RngExt;

use crate::common::*;

#[test]
fn markup_in_labels_stays_text() {
    let (x, y) = datasets::moons(40, 0.2, 0);
    let (y, nasty) = (y.mapv(|class| ["<b>&\"", "bell\u{7}"][class]), "<b>&\"");
    let curve = RocCurve::new(&y, x.column(0)).unwrap();
    let figures = [
        plot::roc([(nasty, &curve)]),
        plot::roc([("curve", &curve)]).with_title(nasty).with_axis_labels(nasty, nasty),
        plot::confusion_matrix(&ConfusionMatrix::new(&y, &y).unwrap()).unwrap(),
        plot::decision_regions(&fitted(Svc::new(), &x, &y), &x, &y).unwrap(),
    ];
    for figure in figures {
        let svg = figure.to_svg().unwrap();
        assert!(svg.contains("&lt;b&gt;&amp;&quot;") && !svg.contains("<b>") && !svg.contains('\u{7}'));
    }
}

#[test]
fn a_million_points_stay_small() {
    let mut random = generator(0);
    let (y, s): (Vec<bool>, Vec<f64>) = (0..1_000_000)
        .map(|row| (row % 3 == 0, random.random::<f64>() + f64::from(row % 3 == 0) / 4.0))
        .unzip();
    let (roc, precision) = (RocCurve::new(&y, &s).unwrap(), PrecisionRecallCurve::new(&y, &s).unwrap());
    let figure =
        Figure::grid([plot::roc([("a", &roc), ("b", &roc)]), plot::precision_recall([("a", &precision)])], 2);
    let svg = figure.with_marked_point(&roc.youden()).to_svg().unwrap();
    assert!(svg.len() < 200_000, "{}", svg.len());
    assert_eq!(svg.matches("threshold").count(), 2);
}

#[test]
fn a_model_of_counts_is_drawn_down_to_0() {
    let (x, y) = overlapping(30, 2, 2, 0.7, 0);
    let model = fitted(maxmargin::naive_bayes::MultinomialNb::new(), x.abs(), &y);
    assert!(plot::decision_regions(&model, x.abs(), &y).unwrap().to_svg().unwrap().contains("boundary"));
}

#[test]
fn what_cannot_be_drawn_is_an_error() {
    let (x, y) = datasets::iris();
    assert_fails(plot::decision_regions(&fitted(Svc::new(), &x, &y), &x, &y), "need 2 features, not 4");
    assert_fails(Figure::grid([], 1).to_svg(), "no plots");
    let matrix = plot::confusion_matrix(&ConfusionMatrix::new(&y, &y).unwrap()).unwrap();
    assert_fails(matrix.save(path("plot.png")), "named `.svg`");
    assert_fails(matrix.save(path("no such folder/plot.svg")), "no such folder");
}

#[test]
fn only_the_real_support_vectors_are_ringed() {
    let (x, y) = noisy(60, 2, 1.0, 0);
    let models: [Box<dyn Classifier<usize>>; 3] = [
        Box::new(Svc::new()),
        Box::new(LinearSvc::new()),
        Box::new(Pipeline::new(StandardScaler::new(), Svc::new())),
    ];
    for model in models.map(|model| fitted(model, &x, &y)) {
        let is_ringed = |(x, y): &(_, Vec<usize>)| {
            plot::decision_regions(&model, x, y).unwrap().to_svg().unwrap().contains("support vector")
        };
        assert_eq!(
            [noisy(60, 2, 1.0, 0), noisy(60, 2, 1.0, 1), noisy(9, 2, 1.0, 1)].map(|data| is_ringed(&data)),
            [true, false, false]
        );
    }
}

#[test]
fn plots_of_tuning_and_of_coefficients_keep_names_as_text() {
    let (x, y) = overlapping(120, 9, 3, 1.0, 0);
    let names = || (0..9).map(|column| format!("<b>{column}"));
    let model = LogisticRegression::new();
    let steps = [2, 4, 9].map(maxmargin::preprocessing::FeatureSelector::by_f_test);
    let search = fitted(
        GridSearch::new(steps.map(|step| Pipeline::new(step, model.clone()))).with_training_values(true),
        &x,
        &y,
    );
    let points = maxmargin::model_selection::CrossValidation::new()
        .learning_curve(&model, &x, &y, [0.2, 0.5, 1.0])
        .unwrap();
    let inference = fitted(model.clone().with_c(f64::INFINITY), &x, &y)
        .inference()
        .unwrap()
        .with_feature_names(names())
        .unwrap();
    let path = model.with_l1_ratio(1.0).path(&x, &y, [0.01, 0.1, 1.0, 10.0]).unwrap();
    for (figure, words) in [
        (plot::validation_curve(&search, "columns"), "training"),
        (plot::learning_curve(&points), "Training rows"),
        (plot::coefficient_path(&path, names()), "2 others"),
        (plot::coefficients(&inference, 0.9), "2: &lt;b&gt;8"),
    ] {
        let svg = figure.unwrap().to_svg().unwrap();
        assert!(svg.contains(words) && !svg.contains("<b>") && !svg.contains("NaN"), "{words}");
    }
    assert_fails(plot::validation_curve(&search, "gamma"), "choose among [\"c\", \"l1_ratio\", \"columns\"]");
    assert_fails(plot::coefficient_path(&path, ["a"]), "1 feature names");
}

/// The y of the first text in an SVG that reads `words`.
fn height_of(svg: &str, words: &str) -> Option<f64> {
    let reads_so = |element: &&str| element.split(['>', '<']).nth(1).is_some_and(|text| text.trim() == words);
    svg.split("<text").skip(1).find(reads_so)?.split(" y=\"").nth(1)?.split('"').next()?.parse().ok()
}

#[test]
fn the_plots_of_a_search_keep_a_setting_at_its_default() {
    let (x, y) = noisy(60, 3, 1.0, 1);
    let model = |ratio, c| LogisticRegression::new().with_c(c).with_l1_ratio(ratio);
    let grid = [0.0, 0.5, 1.0].into_iter().flat_map(|ratio| [0.1, 1.0].map(|c| model(ratio, c)));
    let search = fitted(GridSearch::new(grid), &x, &y);
    for figure in [plot::validation_curve(&search, "l1_ratio"), plot::grid_search(&search)] {
        let svg = figure.unwrap().to_svg().unwrap();
        assert!(["0", "0.0", "0.00"].iter().any(|tick| height_of(&svg, tick).is_some()));
    }
}

#[test]
fn the_name_of_an_axis_stays_by_its_ticks_beside_a_plot_with_long_labels() {
    let curve = RocCurve::new([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.7]).unwrap();
    let classes = [
        "major depressive episode",
        "no diagnosis at follow-up",
        "generalised anxiety",
        "adjustment disorder",
    ];
    let matrix = plot::confusion_matrix(&ConfusionMatrix::new(classes, classes).unwrap()).unwrap();
    let distance = |figure: Figure| {
        let svg = figure.to_svg().unwrap();
        height_of(&svg, "False positive rate").unwrap() - height_of(&svg, "0.0").unwrap()
    };
    let roc = || plot::roc([("a", &curve)]);
    assert!(distance(Figure::grid([roc(), matrix], 2)) <= 1.5 * distance(roc()));
}
