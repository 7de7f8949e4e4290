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
fn what_cannot_be_drawn_is_an_error() {
    let (x, y) = datasets::iris();
    assert_fails(plot::decision_regions(&fitted(Svc::new(), &x, &y), &x, &y), "need 2 features, not 4");
    assert_fails(Figure::grid([], 1).to_svg(), "no plots");
    let matrix = plot::confusion_matrix(&ConfusionMatrix::new(&y, &y).unwrap()).unwrap();
    assert_fails(matrix.save(path("plot.png")), "named `.svg`");
    assert_fails(matrix.save(path("no such folder/plot.svg")), "no such folder");
}
