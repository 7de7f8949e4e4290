//! Pins the amount of work on each path through the solvers, so that a change which slows one down fails a test.
//!
//! Work is counted and never timed. The counts differ a little between instruction sets, so each may be larger or
//! smaller than the pinned one by a factor of [`SLACK`]. After a speed-up, pin the new counts, which the failing test
//! prints.

use std::{ops::ControlFlow, sync::Arc};

use ndarray::Array2;
use rand::RngExt;

use crate::{
    classifier::{Classifier, samples::Samples},
    error::{Error, Result},
    linalg::{csr::CsrMatrix, features::AsFeatures},
    logistic::{self, LogisticRegression},
    model_selection::GridSearch,
    progress::{
        Callback, Monitor,
        Work::{self, *},
    },
    report::FitReport,
    svm::{Kernel, LinearSvc, Loss, Svc},
    util::random::generator,
};

/// The factor by which a count may differ from the pinned one, to allow for different instruction sets.
const SLACK: f64 = 1.25;
/// An absolute difference that is allowed on top of [`SLACK`], which alone is too tight for small counts.
const MIN_SLACK: f64 = 2.0;

/// Random rows in a cube, in which a fraction `density` of the entries is not zero. The classes are intervals of a
/// row's sum plus noise.
struct Problem {
    x: Array2<f64>,
    y: Vec<usize>,
    is_sparse: bool,
}

impl Problem {
    fn new(rows: usize, width: usize, classes: usize, density: f64) -> Self {
        let mut random = generator(0);
        let mut entry = || f64::from(random.random_bool(density)) * random.random_range(-1.0..1.0);
        let x = Array2::from_shape_simple_fn((rows, width), &mut entry);
        let spread = (density * width as f64).sqrt();
        let class = |sum: f64| {
            let position = 0.5 + sum / spread / 2.0 + random.random_range(-0.15..0.15);
            ((position * classes as f64) as usize).min(classes - 1)
        };
        let y = x.outer_iter().map(|row| row.sum()).map(class).collect();
        Self { x, y, is_sparse: density < 1.0 }
    }

    /// Fits `model` with a `monitor` that counts its work, passed in the same way as a search does.
    fn fit(&self, mut model: impl Classifier<usize>, monitor: &Arc<Monitor>) -> Result<FitReport> {
        let sparse = CsrMatrix::from_dense(&self.x)?;
        let x = if self.is_sparse { sparse.as_features() } else { self.x.as_features() };
        let mut samples = Samples::new(x, &self.y)?;
        samples.rows.cache.monitor = Some(monitor.clone());
        model.fit_samples(&samples)
    }

    /// Asserts that `model` converges in about this many `iterations`, and with about the `pinned` count of each kind
    /// of work.
    #[track_caller]
    fn takes(&self, model: impl Classifier<usize>, iterations: usize, pinned: &[(Work, usize)]) {
        let monitor = Arc::default();
        let report = self.fit(model, &monitor).unwrap();
        assert!(report.converged(), "{report}");
        let counts: Vec<_> = pinned.iter().map(|&(work, _)| (work, monitor.counted(work))).collect();
        let is_near = |found: usize, pinned: usize| {
            found.max(pinned) as f64 <= SLACK * found.min(pinned) as f64 + MIN_SLACK
        };
        let are_near = counts.iter().zip(pinned).all(|(found, pinned)| is_near(found.1, pinned.1));
        assert!(
            are_near && is_near(report.iterations(), iterations),
            "it takes {}, &{counts:?}",
            report.iterations()
        );
    }
}

#[test]
fn smo_in_one_block() {
    Problem::new(250, 5, 2, 1.0).takes(Svc::new().with_c(10.0), 461, &[(KernelValues, 65_500)]);
}

#[test]
fn smo_from_a_sample_with_shrinking() {
    Problem::new(9000, 6, 2, 1.0).takes(Svc::new().with_c(10.0), 16_300, &[(KernelValues, 40_400_000)]);
}

/// From a sample of the rows, and with scattered working sets, it takes far more steps.
#[test]
fn smo_from_clusters_with_sets_of_neighbours() {
    let model = Svc::new().with_kernel(Kernel::rbf().with_gamma(2.0)).with_c(10.0);
    Problem::new(20_000, 6, 2, 1.0).takes(model, 66_400, &[(KernelValues, 347_000_000)]);
}

#[test]
fn smo_computes_one_triangle_of_an_expensive_block() {
    Problem::new(300, 400, 2, 1.0).takes(Svc::new(), 329, &[(KernelValues, 50_900)]);
}

#[test]
fn smo_with_expensive_values_in_the_cache() {
    Problem::new(2000, 200, 2, 1.0).takes(Svc::new().with_c(10.0), 5880, &[(KernelValues, 4_060_000)]);
}

#[test]
fn smo_with_a_cache_that_is_too_small() {
    Problem::new(2000, 200, 2, 1.0).takes(
        Svc::new().with_c(10.0).with_cache_megabytes(2),
        5880,
        &[(KernelValues, 19_700_000)],
    );
}

#[test]
fn smo_with_exact_steps() {
    Problem::new(2000, 6, 2, 1.0).takes(Svc::new().with_c(1e4), 47_000, &[(KernelValues, 8_700_000)]);
}

/// Without skipping the rows beyond the kernel's cutoff radius, it computes twice as many values.
#[test]
fn smo_with_a_large_gamma() {
    let model = Svc::new().with_kernel(Kernel::rbf().with_gamma(200.0));
    Problem::new(12_000, 3, 2, 1.0).takes(model, 34_800, &[(KernelValues, 235_000_000)]);
}

#[test]
fn smo_with_two_groups_on_sparse_rows() {
    Problem::new(1500, 500, 3, 0.03).takes(Svc::new().with_nu(0.4), 12_800, &[(KernelValues, 10_900_000)]);
}

#[test]
fn a_search_shares_starts_and_kernel_values() {
    let models = [0.3, 1.0, 3.0].map(|c| Svc::new().with_kernel(Kernel::rbf().with_gamma(0.01)).with_c(c));
    Problem::new(1000, 200, 2, 1.0).takes(GridSearch::new(models), 2768, &[(KernelValues, 2_990_000)]);
}

/// A shared table would compute fewer values, but reading it takes longer than computing these does.
#[test]
fn a_search_computes_cheap_kernel_values_afresh() {
    let models = [0.3, 1.0, 3.0].map(|c| Svc::new().with_kernel(Kernel::rbf().with_gamma(0.01)).with_c(c));
    Problem::new(1000, 60, 2, 1.0).takes(GridSearch::new(models), 1245, &[(KernelValues, 14_800_000)]);
}

#[test]
fn newton_from_a_sample_with_a_factor() {
    Problem::new(40_000, 8, 2, 1.0).takes(
        LogisticRegression::new(),
        3,
        &[(RowsRead, 378_000), (GramMatrices, 6)],
    );
}

#[test]
fn newton_that_switches_to_a_factor() {
    let mut problem = Problem::new(2000, 300, 2, 1.0);
    // Running sums make the columns nearly collinear, so conjugate gradients converge slowly.
    problem.x.accumulate_axis_inplace(ndarray::Axis(1), |before, value| *value += before);
    problem.takes(LogisticRegression::new(), 9, &[(HessianProducts, 33), (GramMatrices, 2)]);
}

/// Conjugate gradients spend what a factor would cost, but only in the last steps, and each of those is cheap.
#[test]
fn newton_that_puts_off_a_factor() {
    Problem::new(12_000, 500, 2, 1.0).takes(
        LogisticRegression::new(),
        5,
        &[(HessianProducts, 22), (GramMatrices, 0)],
    );
}

#[test]
fn newton_on_wide_sparse_rows() {
    let model = LogisticRegression::new().with_c(30.0);
    Problem::new(1000, 3000, 4, 0.01).takes(model, 8, &[(HessianProducts, 27), (GramMatrices, 0)]);
}

/// Most steps only update the Hessian.
#[test]
fn newton_that_keeps_its_hessian() {
    let model = LinearSvc::new().with_loss(Loss::SquaredHinge).with_c(10.0);
    Problem::new(9000, 90, 2, 1.0).takes(model, 9, &[(GramMatrices, 2)]);
}

#[test]
fn logistic_ascent_on_wide_sparse_rows() {
    let model = LogisticRegression::new().with_c(3.0);
    Problem::new(1000, 3000, 2, 0.01).takes(model, 8, &[(RowsRead, 13_200), (HessianProducts, 0)]);
}

#[test]
fn softmax_ascent_on_wide_sparse_rows() {
    let model = LogisticRegression::new().with_c(3.0);
    Problem::new(1000, 3000, 11, 0.01).takes(model, 8, &[(RowsRead, 11_200), (HessianProducts, 0)]);
}

#[test]
fn proximal_newton() {
    let model = LogisticRegression::new().with_l1_ratio(1.0);
    Problem::new(1000, 3000, 2, 0.01).takes(model, 6, &[(RowsRead, 16_000), (CoordinateSteps, 13_100)]);
}

#[test]
fn proximal_newton_with_a_support_that_is_too_large_to_factor() {
    let model = LogisticRegression::new().with_l1_ratio(1.0).with_c(30.0);
    Problem::new(6000, 20_000, 2, 0.0005).takes(
        model,
        13,
        &[(RowsRead, 186_000), (CoordinateSteps, 862_000)],
    );
}

#[test]
fn proximal_newton_with_a_sparse_factor() {
    for (rows, classes) in [(2500, 2), (1200, 3)] {
        let mut problem = Problem::new(rows, 2 * rows, classes, 2.5 / rows as f64);
        problem.x.mapv_inplace(|value| f64::from(value != 0.0));
        let model = LogisticRegression::new().with_l1_ratio(1.0).with_c(1000.0);
        let monitor = Arc::default();
        assert!(problem.fit(model, &monitor).unwrap().converged());
        // Nothing else forms a Gram matrix of wide rows. How many it takes depends on rounding.
        assert!(monitor.counted(GramMatrices) > 0, "{classes} classes");
    }
}

#[test]
fn proximal_newton_on_a_gram_matrix() {
    let model = LogisticRegression::new().with_l1_ratio(0.5);
    Problem::new(3000, 30, 3, 1.0).takes(model, 7, &[(RowsRead, 54_000), (CoordinateSteps, 5800)]);
}

#[test]
fn a_lasso_that_keeps_no_feature_takes_one_step() {
    let model = LogisticRegression::new().with_l1_ratio(1.0).with_c(1e-4);
    Problem::new(2000, 50, 2, 1.0).takes(model, 1, &[(RowsRead, 6000)]);
}

#[test]
fn gradient_descent() {
    let model = LogisticRegression::new().with_solver(logistic::Solver::GradientDescent);
    Problem::new(1000, 20, 2, 1.0).takes(model, 30, &[(RowsRead, 65_000)]);
}

#[test]
fn the_augmented_lagrangian() {
    Problem::new(10_000, 20, 2, 1.0).takes(LinearSvc::new(), 12, &[(RowsRead, 338_000), (GramMatrices, 12)]);
}

/// On all rows, Newton's method reads each over 30 times.
#[test]
fn the_hinge_on_the_rows_near_the_margin() {
    Problem::new(60_000, 30, 2, 1.0).takes(LinearSvc::new(), 11, &[(RowsRead, 889_000)]);
}

#[test]
fn the_squared_hinge_from_a_sample() {
    Problem::new(60_000, 30, 2, 1.0).takes(
        LinearSvc::new().with_loss(Loss::SquaredHinge),
        3,
        &[(RowsRead, 570_000)],
    );
}

#[test]
fn the_squared_hinge() {
    let model = LinearSvc::new().with_loss(Loss::SquaredHinge);
    Problem::new(10_000, 20, 2, 1.0).takes(model, 5, &[(RowsRead, 120_000), (GramMatrices, 5)]);
}

#[test]
fn dual_coordinate_ascent() {
    Problem::new(1000, 3000, 2, 0.01).takes(
        LinearSvc::new(),
        23,
        &[(RowsRead, 23_500), (HessianProducts, 0)],
    );
}

#[test]
fn dual_coordinate_ascent_beside_a_year_and_a_timestamp() {
    let mut problem = Problem::new(1000, 3000, 2, 0.01);
    for (row, mut values) in problem.x.outer_iter_mut().enumerate() {
        values[0] = 1990.0 + (row % 31) as f64;
        values[1] = 1.6e9 + 86_400.0 * (row * row % 997) as f64;
    }
    problem.takes(LinearSvc::new(), 24, &[(RowsRead, 26_600), (HessianProducts, 0)]);
}

/// Without momentum, it takes hundreds of sweeps.
#[test]
fn dual_coordinate_ascent_with_momentum() {
    let mut problem = Problem::new(600, 6000, 2, 0.002);
    // The same row in both classes makes a pair of α climb all the way to C, by small steps.
    let first = problem.x.row(0).to_owned();
    problem.x.row_mut(1).assign(&first);
    problem.y[1] = 1 - problem.y[0];
    problem.takes(LinearSvc::new().with_c(200.0), 66, &[(HessianProducts, 0)]);
}

/// Newton's method would need a factor of 1,000 columns at each of dozens of steps.
#[test]
fn ascent_is_kept_where_it_is_projected_to_win() {
    let mut problem = Problem::new(4000, 1000, 2, 0.006);
    problem.is_sparse = false;
    problem.takes(LinearSvc::new().with_c(30.0), 183, &[(RowsRead, 285_000), (GramMatrices, 0)]);
}

#[test]
fn ascent_soon_passes_to_newton_where_it_is_projected_to_lose() {
    Problem::new(8000, 120, 2, 1.0).takes(
        LinearSvc::new().with_c(10.0),
        27,
        &[(RowsRead, 423_000), (GramMatrices, 14)],
    );
}

/// With a factor as the preconditioner, each iteration would cost as much as 60 passes over these rows.
#[test]
fn the_squared_hinge_on_tall_sparse_rows() {
    let model = LinearSvc::new().with_loss(Loss::SquaredHinge).with_c(100.0);
    Problem::new(6000, 1500, 2, 0.002).takes(model, 21, &[(HessianProducts, 292), (GramMatrices, 0)]);
}

#[test]
fn copies_of_a_row_are_read_once() {
    let mut problem = Problem::new(10_000, 4, 2, 1.0);
    problem.x.mapv_inplace(f64::round);
    problem.takes(LinearSvc::new(), 6, &[(RowsRead, 2900)]);
}

/// As dense rows, these would be cheap to factor, and the fit would form Hessians.
#[test]
fn a_dense_array_of_zeros_is_fitted_as_sparse_rows() {
    let mut problem = Problem::new(2000, 800, 2, 0.01);
    let counts = [(HessianProducts, 8), (GramMatrices, 0)];
    problem.takes(LogisticRegression::new(), 4, &counts);
    problem.is_sparse = false;
    problem.takes(LogisticRegression::new(), 4, &counts);
}

/// In the span of the rows a Hessian is cheap. On all columns, none would be formed.
#[test]
fn newton_in_the_span_of_few_rows() {
    Problem::new(40, 3000, 2, 1.0).takes(
        LogisticRegression::new(),
        6,
        &[(HessianProducts, 10), (GramMatrices, 1)],
    );
}

#[test]
fn a_path_takes_about_one_step_for_each_c() {
    for (classes, density) in [(2, 1.0), (3, 1.0), (2, 0.05)] {
        let Problem { x, y, .. } = Problem::new(300, 400, classes, density);
        let c_values = (0..60).map(|step| 0.05 / density.sqrt() * 1.05f64.powi(step));
        let path = LogisticRegression::new().with_l1_ratio(1.0).path(&x, &y, c_values).unwrap();
        let reports = Vec::from_iter(path.iter().map(|model| model.report().unwrap()));
        let steps: usize = reports.iter().map(|report| report.iterations()).sum();
        assert!(reports.iter().all(|report| report.converged()) && steps < 90, "{steps} steps");
    }
}

/// A monitor whose progress callback has already cancelled the fit.
fn cancelled() -> Arc<Monitor> {
    let monitor = Monitor::new(&Callback::new(|_| ControlFlow::Break(())), 1, None);
    assert!(monitor.watch(|_| Ok(())).is_err());
    Arc::new(monitor)
}

#[test]
fn the_start_of_nu_svc_can_be_cancelled() {
    let monitor = cancelled();
    let result = Problem::new(5000, 5, 2, 1.0).fit(Svc::new().with_nu(0.5), &monitor);
    assert!(matches!(result, Err(Error::Cancelled)));
    assert!(monitor.counted(KernelValues) < 5000);
}

#[test]
fn cancelling_a_search_stops_the_fits_inside() {
    let monitor = cancelled();
    let result = Problem::new(5000, 5, 2, 1.0).fit(GridSearch::new([Svc::new()]), &monitor);
    assert!(matches!(result, Err(Error::Cancelled)));
    assert!(monitor.counted(KernelValues) < 5000);
}
