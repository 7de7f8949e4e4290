//! Prediction sets cover the true label as often as they promise.

use maxmargin::{conformal::Conformal, naive_bayes::GaussianNb, ndarray::s, prelude::*};

use crate::common::*;

/// The mean coverage over many samples: overall, and in the class that is rare.
fn coverage<C: Classifier<usize> + Clone>(model: &Conformal<C>) -> [f64; 2] {
    let mut counts = [[0.0; 2]; 2];
    for seed in 0..60 {
        let (x, y) = noisy(900, 2, 2.0, seed);
        let y =
            Vec::from_iter(y.iter().enumerate().map(|(row, &class)| if row % 7 == 0 { 2 } else { class }));
        let model = fitted(model.clone(), x.slice(s![..600, ..]), &y[..600]);
        for (set, class) in model.predict_sets(x.slice(s![600.., ..])).unwrap().iter().zip(&y[600..]) {
            for [covered, all] in counts.iter_mut().take(if *class == 2 { 2 } else { 1 }) {
                *covered += f64::from(set.contains(class));
                *all += 1.0;
            }
        }
    }
    counts.map(|[covered, all]| covered / all)
}

#[test]
fn the_coverage_holds_overall_and_for_each_class() {
    let [overall, rare] = coverage(&Conformal::new(GaussianNb::new(), 0.8));
    assert!((0.785..0.825).contains(&overall) && rare < 0.6, "{overall} {rare}");
    let [overall, rare] = coverage(&Conformal::new(LinearSvc::new(), 0.8).with_per_class(true));
    assert!((0.785..0.84).contains(&overall) && (0.77..0.87).contains(&rare), "{overall} {rare}");
}

#[test]
fn classes_of_one_row_count_against_the_coverage() {
    let (x, y) = noisy(4000, 2, 2.0, 0);
    let y =
        Vec::from_iter(y.iter().enumerate().map(|(row, &class)| if row % 10 == 0 { 2 + row } else { class }));
    let model = fitted(Conformal::new(GaussianNb::new(), 0.8), x.slice(s![..2000, ..]), &y[..2000]);
    let sets = model.predict_sets(x.slice(s![2000.., ..])).unwrap();
    let covered = sets.iter().zip(&y[2000..]).filter(|(set, class)| set.contains(class)).count();
    assert!((1540..1680).contains(&covered), "{covered}");
}

#[test]
fn the_threshold_is_the_order_statistic() {
    let (x, y) = noisy(119, 2, 2.0, 0);
    let mut model = Conformal::new(fitted(LogisticRegression::new(), x.slice(s![..100, ..]), &y[..100]), 0.9);
    assert_fails(model.predict_sets(&x), "not fitted");
    for (rows, expected) in [(19, 18), (9, 9)] {
        let (x, y) = (x.slice(s![119 - rows.., ..]), &y[119 - rows..]);
        model.calibrate(x, y).unwrap();
        let sets = model.predict_sets(x).unwrap();
        assert_eq!(sets.iter().zip(y).filter(|(set, class)| set.contains(class)).count(), expected);
    }
    model.calibrate(x.slice(s![111.., ..]), &y[111..]).unwrap();
    assert!(model.predict_sets(&x).unwrap().iter().all(|set| set.len() == 2));
    assert_fails(Conformal::new(Svc::new(), 90.0).fit(&x, &y), "such as 0.9");
}

#[cfg(feature = "io")]
#[test]
fn a_saved_model_of_any_type_gives_the_same_sets() {
    let (x, y) = noisy(200, 2, 2.0, 0);
    let (model, mut file) = (fitted(Conformal::new(Svc::new(), 0.9), &x, &y), Vec::new());
    maxmargin::io::write_model(&model, &mut file).unwrap();
    let loaded: maxmargin::AnyModel<usize> = maxmargin::io::read_model(&file[..]).unwrap();
    assert_eq!(loaded.predict_sets(&x).unwrap(), model.predict_sets(&x).unwrap());
    let model = fitted(Conformal::new(LogisticRegression::new(), 0.9).with_per_class(true), &x, &y);
    crate::saving::check_frozen("conformal", &model, &x, |model, x| {
        Ok(column(&Vec::from_iter(model.predict_sets(x)?.iter().map(|set| set.len() as f64))))
    });
}
