//! LDA and QDA: against R's MASS, scikit-learn and the textbook, and on singular data.

use maxmargin::{
    discriminant::{Lda, Qda},
    io::CsvReader,
    metrics::accuracy,
    ndarray::{Array1, Array2, Axis, concatenate, s},
    prelude::*,
};

use crate::common::*;

const PRIORS: [f64; 4] = [1.0, 2.0, 3.0, 4.0];

fn probabilities<L: maxmargin::Label>(model: impl Classifier<L>, x: &Array2<f64>, y: &[L]) -> Array2<f64> {
    fitted(model, x, y).predict_proba(x).unwrap()
}

#[test]
fn both_agree_with_mass() {
    let (x, y) = vehicle();
    let mass = fixture("discriminant");
    assert_close(sampled(&probabilities(Lda::new(), &x, &y)), &mass("lda"), 1e-9);
    assert_close(sampled(&probabilities(Qda::new(), &x, &y)), &mass("qda"), 1e-9);
    assert_close(sampled(&probabilities(Qda::new().with_priors(PRIORS), &x, &y)), &mass("qda_priors"), 1e-9);

    let lda = fitted(Lda::new().with_priors(PRIORS), &x, &y);
    assert_close(lda.predict_proba(sampled(&x)).unwrap().iter(), &mass("lda_priors"), 1e-9);
    assert_close(lda.variance_shares().unwrap(), &mass("shares"), 1e-10);
    let ours = lda.transform(sampled(&x)).unwrap().into_dense();
    let theirs = Array2::from_shape_vec(ours.dim(), mass("projection")).unwrap();
    let signs = (&ours.row(0) * &theirs.row(0)).signum();
    assert_close(&(ours * signs), &theirs, 1e-9);
}

#[test]
fn shrinkage_agrees_with_scikit_learn() {
    let (x, y) = vehicle();
    let theirs = fixture("baselines");
    for (name, lda, qda) in [
        ("fixed", Lda::new().with_shrinkage(0.3), Qda::new().with_shrinkage(0.3)),
        ("automatic", Lda::new().with_automatic_shrinkage(), Qda::new().with_automatic_shrinkage()),
    ] {
        assert_close(fitted(lda, &x, &y).coefficients().unwrap(), &theirs(&format!("lda_{name}")), 1e-9);
        assert_close(sampled(&probabilities(qda, &x, &y)), &theirs(&format!("qda_{name}")), 1e-9);
    }
}

#[test]
fn lda_gives_table_4_4_of_islr() {
    let table = CsvReader::new().with_reference_levels(true).read_path(path("data/default.csv.gz")).unwrap();
    let (x, y) = (table.features(), table.labels().unwrap());
    let predicted = fitted(Lda::new(), x, y).predict(x).unwrap();
    let count =
        |said: &str, truth: &str| predicted.iter().zip(y).filter(|&(a, b)| a == said && b == truth).count();
    assert_eq!(
        [count("No", "No"), count("No", "Yes"), count("Yes", "No"), count("Yes", "Yes")],
        [9644, 252, 23, 81]
    );
}

#[test]
fn with_more_columns_than_rows_lda_uses_them_all() {
    let (x, y) = vehicle();
    let (x, y) = (x.slice(s![..16, ..]), Vec::from_iter(y[..16].iter().map(|label| label == "van")));
    let weights = fitted(Lda::new(), x, &y).coefficients().unwrap().to_owned();
    assert_close(&(&weights / weights.pow2().sum().sqrt()), &fixture("baselines")("lda_wide"), 1e-7);
    let twice = fitted(Lda::new(), concatenate![Axis(0), x, x], y.repeat(2));
    assert_close(twice.coefficients().unwrap(), &(&weights * 15.0 / 14.0), 1e-6);
    assert_fails(Qda::new().fit(x, &y), "use `with_shrinkage`");
    assert!(accuracy(&y, fitted(Qda::new().with_shrinkage(0.01), x, &y).predict(x).unwrap()).unwrap() > 0.8);
}

#[test]
fn units_offsets_and_idle_columns_change_nothing() {
    let (x, y) = overlapping(200, 4, 3, 1.0, 0);
    let moved = &x * &Array1::from(vec![1e-9, 1.0, 1e9, 1.0]) + Array1::from(vec![0.0, 1e6, 0.0, -3.0]);
    let constants = Array2::from_shape_fn((200, 3), |(_, column)| [0.0, 0.1, 1e9 + 0.1][column]);
    let padded = concatenate![Axis(1), moved, constants];
    assert_close(&probabilities(Qda::new(), &padded, &y), &probabilities(Qda::new(), &x, &y), 1e-8);
    let automatic = || Lda::new().with_automatic_shrinkage();
    assert_close(&probabilities(automatic(), &moved, &y), &probabilities(automatic(), &x, &y), 1e-8);

    let sum = (&x.column(0) + &x.column(3)).insert_axis(Axis(1));
    let collinear = concatenate![Axis(1), padded, sum];
    let expected = probabilities(Lda::new(), &x, &y);
    assert_close(&probabilities(Lda::new(), &collinear, &y), &expected, 1e-8);
    assert_close(
        &fitted(Lda::new(), sparse(&collinear), &y).predict_proba(&collinear).unwrap(),
        &expected,
        1e-8,
    );
    assert_fails(Qda::new().fit(&collinear, &y), "in the class 0, column 7 is constant or a combination");
}

#[test]
fn lda_sees_the_minutes_between_two_timestamps() {
    let (noise, y) = overlapping(400, 2, 2, 1.0, 4);
    let start = |row: usize| 1.7e9 + (1.5e7 * noise[[row, 0]]).round();
    let length = |row: usize| 60.0 * (1 + y[row]) as f64 + (15.0 * noise[[row, 1]]).round();
    let x = Array2::from_shape_fn((400, 3), |(row, column)| start(row) + [0.0, length(row), 0.0][column]);
    for x in [x.slice(s![.., ..2]), x.view()] {
        assert!(accuracy(&y, fitted(Lda::new(), x, &y).predict(x).unwrap()).unwrap() > 0.99);
    }
}

#[test]
fn shrinkage_lets_no_constant_column_vote() {
    let (x, y) = overlapping(90, 3, 3, 1.0, 5);
    let x = concatenate![Axis(1), x, Array2::zeros((90, 20))];
    let qda = fitted(Qda::new().with_shrinkage(1e-6), &x, &y);
    assert_close(&qda.predict_proba(&x).unwrap(), &probabilities(Qda::new(), &x, &y), 1e-4);
}

#[test]
fn weights_may_be_shares() {
    let (x, y) = overlapping(60, 3, 3, 1.0, 1);
    let mut qda = Qda::new().with_automatic_shrinkage();
    qda.fit_weighted(&x, &y, [1.0 / 60.0; 60]).unwrap();
    assert_close(&qda.predict_proba(&x).unwrap(), &probabilities(qda.clone(), &x, &y), 1e-12);
}

#[test]
fn a_column_that_gives_the_class_away_is_named() {
    let (mut x, y) = overlapping(60, 3, 2, 1.0, 2);
    x.column_mut(1).assign(&y.iter().map(|&class| class as f64).collect::<Array1<f64>>());
    assert_fails(Lda::new().fit(&x, &y), "column 1 is constant within each class");
    assert_eq!(fitted(Lda::new().with_shrinkage(0.01), &x, &y).predict(&x).unwrap().to_vec(), y);
    assert_fails(Lda::new().fit(x.slice(s![..4, ..]), &y[..4]), "column 1 is constant within each class");
    let hidden = &x.column(1) + &x.column(0);
    x.column_mut(1).assign(&hidden);
    assert_fails(Lda::new().fit(&x, &y), "a combination of columns");
}

#[test]
fn small_classes_and_bad_settings() {
    let (x, y) = (column(&[0.0, 1.0, 2.0, 9.0]), ["a", "a", "a", "b"]);
    // The pooled variance is 1, so w is 9 − 1.
    assert_close(fitted(Lda::new(), &x, y).coefficients().unwrap(), &[8.0], 1e-12);
    assert_fails(Qda::new().with_shrinkage(0.5).fit(&x, y), "the class \"b\" has no two rows that differ");
    assert_fails(Lda::new().fit(column(&[0.0, 1.0]), [0, 1]), "no class has two rows that differ");
    assert_fails(Lda::new().with_priors([1.0]).fit(&x, y), "1 priors where 2");
    assert_fails(Lda::new().with_priors([1.0, -1.0]).fit(&x, y), "a prior is -1");
    assert_fails(Qda::new().with_shrinkage(1.5).fit(&x, y), "between 0 and 1");
    assert_fails(Lda::new().with_components(0).fit(&x, y), "at least 1");
    assert_fails(Qda::new().fit(Array2::<f64>::zeros((4, 8001)), y), "more than 8000 columns");
    assert_fails(Lda::new().fit(x * 1e200, y), "overflows");
}

#[test]
fn the_projection_has_unit_variance_within_the_classes() {
    let (x, y) = overlapping(300, 5, 4, 0.8, 3);
    let mut step = Lda::new().with_components(2);
    step.fit_labelled(&x, &y).unwrap();
    let mut positions = step.transform(&x).unwrap().into_dense();
    let centres = step.transform(step.means().unwrap()).unwrap().into_dense();
    positions -= &centres.select(Axis(0), &y);
    assert_close(&(positions.t().dot(&positions) / 296.0), &Array2::eye(2), 1e-12);
    assert_fails(step.fit_transform(&x), "needs the classes");
}

/// Weighted rows are fewer than the columns, and their copies are not, so the two fits take different methods.
#[test]
fn wide_rows_give_the_model_of_the_whole_covariance() {
    let (mut x, y) = overlapping(24, 60, 3, 1.0, 0);
    x.column_mut(5).mapv_inplace(|value| 1e6 + 1e3 * value);
    x.column_mut(7).fill(3.0);
    let copies = Vec::from_iter((0..24 * 3).map(|row| row % 24));
    let (all, labels) = (x.select(Axis(0), &copies), Vec::from_iter(copies.iter().map(|&row| y[row])));
    for mut wide in [Lda::new(), Lda::new().with_shrinkage(0.3), Lda::new().with_automatic_shrinkage()] {
        let whole = fitted(wide.clone(), &all, &labels);
        wide.fit_weighted(&x, &y, [3.0; 24]).unwrap();
        assert_close(wide.fitted_shrinkages().unwrap(), whole.fitted_shrinkages().unwrap(), 1e-9);
        assert_close(wide.coefficients().unwrap(), whole.coefficients().unwrap(), 1e-7);
        assert_close(wide.discriminants().unwrap(), whole.discriminants().unwrap(), 1e-7);
    }
}

/// The automatic shrinkage of a class of two rows is 0, but rounding can leave a little.
#[test]
fn wide_classes_of_two_rows_give_the_same_model_in_any_unit() {
    let (x, _) = overlapping(40, 300, 2, 1.0, 0);
    let y = Vec::from_iter((0..40).map(|row| row % 20));
    let coefficients = |unit: f64| {
        fitted(Lda::new().with_automatic_shrinkage(), &(&x * unit), &y).coefficients().unwrap().to_owned()
            * unit
    };
    for unit in [3.0, 0.1, 7.0] {
        assert_close(&coefficients(unit), &coefficients(1.0), 1e-6);
    }
}

#[test]
fn covariances_are_the_unbiased_ones() {
    use maxmargin::ndarray::{Array2, Axis};
    let (mut x, y) = overlapping(60, 4, 2, 1.0, 0);
    x.column_mut(1).fill(3.0);
    let of_class = |class: usize| {
        let rows = x.select(Axis(0), &Vec::from_iter((0..60).filter(|&row| y[row] == class)));
        let centred = &rows - rows.mean_axis(Axis(0)).unwrap();
        (centred.t().dot(&centred), rows.nrows() as f64 - 1.0)
    };
    let mut pooled = Array2::zeros((4, 4));
    for (class, found) in fitted(Qda::new(), &x, &y).covariances().unwrap().iter().enumerate() {
        let (scatter, divisor) = of_class(class);
        assert_close(found, &(&scatter / divisor), 1e-12);
        pooled += &scatter;
    }
    assert_close(&Lda::new().covariance_of(&x, &y).unwrap(), &(pooled / 58.0), 1e-12);
}
