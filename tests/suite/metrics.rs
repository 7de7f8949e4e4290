//! Metrics against worked examples, their definitions, scikit-learn and pROC.

use maxmargin::{datasets, metrics::*, ndarray::Array2, prelude::*, threshold::Thresholded};
use proptest::prelude::*;
use rand::RngExt;

use crate::common::*;

const INF: f64 = f64::INFINITY;

fn letters(text: &str) -> Vec<char> {
    text.chars().collect()
}

fn four(counts: Counts) -> [f64; 4] {
    [counts.true_positives(), counts.false_positives(), counts.false_negatives(), counts.true_negatives()]
}

#[test]
fn worked_confusion_matrices() {
    for (truth, predicted, expected, rates) in [
        ("PNPNNPPPNNNNP", "PPPNNNPPNNNPP", [5.0, 2.0, 1.0, 5.0], (5.0 / 6.0, 2.0 / 7.0)),
        ("PNPPNNNNPPP", "PPNPNNNNNPN", [3.0, 1.0, 3.0, 4.0], (0.5, 0.2)),
    ] {
        let counts = ConfusionMatrix::new(letters(truth), letters(predicted)).unwrap().binary().unwrap();
        assert_eq!((four(counts), (counts.tpr().unwrap(), counts.fpr().unwrap())), (expected, rates));
    }
    let counts = ConfusionMatrix::new([1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 1, 0]).unwrap().binary().unwrap();
    assert_eq!(
        [counts.precision(), counts.recall(), counts.f1()].map(Result::unwrap),
        [0.5, 0.25, 1.0 / 3.0]
    );
}

#[test]
fn labels_of_either_side_are_classes_and_undefined_rates_say_so() {
    let matrix = ConfusionMatrix::new(letters("caba"), letters("aada")).unwrap();
    assert_eq!(matrix.classes(), letters("abcd"));
    assert_eq!([[0, 0], [1, 3], [2, 0]].map(|cell| matrix.counts()[cell]), [2.0, 1.0, 1.0]);
    assert!(
        matrix.to_string().starts_with("truth ↓  predicted →  a  b  c  d\na                     2  0  0  0")
    );
    assert!(matrix.report().to_string().contains("undefined"));
    assert_fails(
        matrix.average(Average::Macro, Counts::precision),
        "no row is predicted positive for the class 'b'",
    );
    assert_fails(matrix.binary(), "exactly two classes");
    assert_fails(ConfusionMatrix::new([0, 1], [1, 1]).unwrap().mcc(), "MCC is undefined");
}

#[test]
fn worked_aucs() {
    let auc = |positives: &[f64], negatives: &[f64]| {
        roc_auc(
            [vec![1; positives.len()], vec![0; negatives.len()]].concat(),
            [positives, negatives].concat(),
        )
        .unwrap()
    };
    assert_eq!(auc(&[1.7, 8.1, 7.8, 9.3], &[6.2, 6.1, 1.2, 2.9, 5.8, 6.3]), 19.0 / 24.0);
    assert_eq!(auc(&[2.0, 1.0, 7.0, 8.1, 9.6, 1.1], &[6.9, 9.2, 2.8, 5.3]), 10.0 / 24.0);
    assert_eq!(auc(&[4e-14, 2e-14], &[1e-14, 3e-14]), 0.75);
    assert_eq!(auc(&[0.0], &[-0.0]), 0.5);
    assert_eq!(auc(&[INF, -1.0], &[-INF, INF]), 0.625);
    let (y, s) = ([1, 0, 0, 1, 0, 1], [0.4, 0.7, 0.4, 0.7, 0.1, 0.9]);
    assert_eq!(
        [Ties::Half, Ties::Strict].map(|ties| pairwise_auc(y, s, ties).unwrap()),
        [7.0 / 9.0, 6.0 / 9.0]
    );
}

#[test]
fn roc_end_points() {
    for top in [3e17, INF] {
        let curve = RocCurve::new([1, 0, 1], [top, 2e17, 1e17]).unwrap();
        let points: Vec<_> = curve.points().iter().map(|point| (point.fpr(), point.tpr())).collect();
        assert_eq!(points, [(0.0, 0.0), (0.0, 0.5), (1.0, 0.5), (1.0, 1.0)]);
        assert_eq!(curve.points().iter().filter(|point| top >= point.threshold()).count(), 3);
    }
    let at = |threshold| {
        four(ConfusionMatrix::from_scores([0, 1], [1.0, 2.0], threshold).unwrap().binary().unwrap())
    };
    assert_eq!(
        [at(-INF), at(2.0), at(INF)],
        [[1.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 1.0], [0.0, 0.0, 1.0, 1.0]]
    );
}

#[test]
fn bad_input_is_named() {
    assert_fails(roc_auc([0, 1], [0.0, f64::NAN]), "score of row 1 is NaN");
    assert_fails(RocCurve::new([0, 1], [0.0, f64::NAN]), "score of row 1 is NaN");
    assert_fails(roc_auc([1, 1], [0.0, 1.0]), "at least two classes");
    assert_fails(roc_auc([0, 1, 2], [0.0; 3]), "exactly two classes but there are 3");
    assert_fails(roc_auc([0.0, 1.0, f64::NAN], [0.0; 3]), "label of row 2");
    assert_fails(roc_auc(Truth::new(&[0, 1]).with_positive(5), [0.0; 2]), "label 5 is not among");
    assert_fails(roc_auc([0; 0], [0.0; 0]), "no rows");
    assert_fails(roc_auc([0, 1], [0.0]), "1 scores where 2");
    assert_fails(log_loss([0, 1], [0.5, 1.5]), "between 0 and 1");
    assert_fails(auc_interval([0, 1, 1], [0.0; 3], 0.95), "at most one row");
}

#[test]
fn agrees_with_scikit_learn_and_proc() {
    let get = fixture("metrics");
    let [y, classes, w, s, p] = ["y", "classes", "w", "s", "p"].map(&get);
    let (table, names) = (Array2::from_shape_vec((80, 4), get("table")).unwrap(), [0.0, 1.0, 2.0, 3.0]);
    let check = |key: &str, found: Vec<maxmargin::Result<f64>>| {
        assert_close(&found.into_iter().map(Result::unwrap).collect::<Vec<_>>(), &get(key), 1e-12);
    };
    let (two, many) = (&Truth::new(&y).with_weights(&w), &Truth::new(&classes).with_weights(&w));
    let curve = RocCurve::new(two, &s).unwrap();
    check("fpr", curve.points().iter().map(|point| Ok(point.fpr())).collect());
    check("tpr", curve.points().iter().map(|point| Ok(point.tpr())).collect());
    check("partial_auc", vec![curve.standardized_partial_auc(0.3)]);
    check("of_scores", vec![roc_auc(two, &s), average_precision(two, &s), hinge_loss(two, &s)]);
    check("of_probabilities", vec![log_loss(two, &p), brier_score(two, &p)]);
    check("multiclass_log_loss", vec![multiclass_log_loss(many, &table, names)]);
    let bins = calibration_curve(&y, &p, 5).unwrap();
    check(
        "calibration",
        bins.iter()
            .map(CalibrationBin::observed)
            .chain(bins.iter().map(CalibrationBin::predicted))
            .map(Ok)
            .collect(),
    );
    let matrix = ConfusionMatrix::new(many, get("predicted")).unwrap();
    check(
        "overall",
        vec![Ok(matrix.accuracy()), Ok(matrix.balanced_accuracy()), matrix.mcc(), matrix.kappa()],
    );
    let averages = [Average::Macro, Average::Micro, Average::Weighted];
    let rates: [fn(&Counts) -> _; 3] = [Counts::precision, Counts::recall, |counts| counts.f_beta(2.0)];
    check(
        "rates",
        averages.iter().flat_map(|&average| rates.map(|rate| matrix.average(average, rate))).collect(),
    );
    check("ovr", averages.map(|average| one_vs_rest_auc(many, &table, names, average)).into());
    check(
        "ovo",
        [averages[0], averages[2]].map(|average| one_vs_one_auc(&classes, &table, names, average)).into(),
    );
    let ((lower, upper), test) =
        (auc_interval(&y, &s, 0.9).unwrap().bounds(), compare_aucs(&y, &s, get("other")).unwrap());
    check("delong", [lower, upper, test.z_value(), test.p_value()].map(Ok).into());
}

#[test]
fn many_buckets_count_the_same_pairs_as_a_sort() {
    let mut random = generator(0);
    let y: Vec<bool> = (0..600_000).map(|_| random.random_bool(0.4)).collect();
    let shapes: [fn(f64) -> f64; 4] = [
        |u| u,
        |u| (u * 4.0).round(),
        |u| (30.0 * u).sinh(),
        |u| if u > 0.9 { INF } else { 1.0 + 1e-12 * u },
    ];
    for shape in shapes {
        let s: Vec<f64> =
            y.iter().map(|&y| shape(random.random_range(-1.0..1.0) + 0.3 * f64::from(y))).collect();
        let sorted = roc_auc(Truth::new(&y).with_weights(&vec![1.0; y.len()]), &s).unwrap();
        assert_close(&[roc_auc(&y, &s).unwrap()], &[sorted], 1e-11);
    }
}

#[test]
fn a_thresholded_model_lands_on_its_point_of_the_curve() {
    let (x, y) = datasets::moons(200, 0.4, 1);
    let svc = fitted(Svc::new(), &x, &y);
    for positive in [0, 1] {
        let truth = Truth::new(&y).with_positive(positive);
        let point = RocCurve::new(&truth, scores(&svc, &x).column(positive)).unwrap().best_tpr(0.05).unwrap();
        let wrap = [Thresholded::for_first_class, Thresholded::new][positive];
        let predicted = wrap(svc.clone(), point.threshold()).predict(&x).unwrap();
        assert_eq!(ConfusionMatrix::new(&truth, predicted).unwrap().binary().unwrap(), point.counts());
    }
    assert_fails(Thresholded::new(Svc::new(), 0.0).fit(column(&[0.0; 3]), [0, 1, 2]), "exactly two classes");
}

fn tied_rows() -> impl Strategy<Value = Vec<(bool, f64, f64)>> {
    let row = (any::<bool>(), (-4..4).prop_map(f64::from), (0..4).prop_map(f64::from));
    prop::collection::vec(row, 0..60)
        .prop_map(|rows| [rows, vec![(true, 1.0, 2.0), (false, 0.0, 2.0)]].concat())
        .prop_shuffle()
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn auc_is_the_double_sum_and_the_area(rows in tied_rows()) {
        let (y, s, w): (Vec<_>, Vec<_>, Vec<_>) = rows.iter().copied().collect();
        let truth = &Truth::new(&y).with_weights(&w);
        let (copied_y, copied_s): (Vec<_>, Vec<_>) = rows.iter().rev().flat_map(|&(y, s, w)| vec![(y, s); w as usize]).unzip();
        for (ties, tie) in [(Ties::Half, 0.5), (Ties::Strict, 0.0)] {
            let pairs = rows.iter().filter(|a| a.0).flat_map(|a| rows.iter().filter(|b| !b.0).map(move |b| (a.1 - b.1, a.2 * b.2)));
            let won: f64 = pairs.clone().map(|(lead, weight)| weight * if lead == 0.0 { tie } else { f64::from(lead > 0.0) }).sum();
            let found = [pairwise_auc(truth, &s, ties), pairwise_auc(&copied_y, &copied_s, ties)].map(Result::unwrap);
            assert_close(&found, &[won / pairs.map(|pair| pair.1).sum::<f64>(); 2], 1e-14);
        }
        let curve = RocCurve::new(truth, &s).unwrap();
        assert_close(&[curve.auc()], &[roc_auc(truth, &s).unwrap()], 1e-14);
        prop_assert_eq!(curve, RocCurve::new(&copied_y, &copied_s).unwrap());
        let errors = [auc_interval(truth, &s, 0.9), auc_interval(&copied_y, &copied_s, 0.9)].map(|i| i.unwrap().standard_error());
        assert_close(&errors[..1], &errors[1..], 1e-14);
    }

    #[test]
    fn curves_are_monotone_and_their_choices_are_best(rows in tied_rows(), limit in 0.0..1.0) {
        let (y, s, w): (Vec<_>, Vec<_>, Vec<_>) = rows.iter().copied().collect();
        let truth = &Truth::new(&y).with_weights(&w);
        let curve = RocCurve::new(truth, &s).unwrap();
        prop_assert!(curve.points().is_sorted_by(|a, b| a.threshold() > b.threshold() && a.tpr() <= b.tpr() && a.fpr() <= b.fpr()));
        let (capped, floored) = (curve.best_tpr(limit).unwrap(), curve.best_fpr(limit).unwrap());
        prop_assert!(capped.fpr() <= limit && floored.tpr() >= limit);
        let cost = |point: &OperatingPoint| 5.0 * point.counts().false_negatives() + point.counts().false_positives();
        let distance = |point: &OperatingPoint| point.fpr().hypot(1.0 - point.tpr());
        for point in curve.points() {
            prop_assert_eq!(ConfusionMatrix::from_scores(truth, &s, point.threshold()).unwrap().binary().unwrap(), point.counts());
            prop_assert!(point.fpr() > limit || point.tpr() <= capped.tpr());
            prop_assert!(point.tpr() < limit || point.fpr() >= floored.fpr());
            prop_assert!(point.tpr() - point.fpr() <= curve.youden().tpr() - curve.youden().fpr() + 1e-12);
            prop_assert!(distance(point) >= distance(&curve.nearest_to_corner()) - 1e-12);
            prop_assert!(cost(point) >= cost(&curve.lowest_cost(5.0, 1.0).unwrap()));
        }
    }
}
