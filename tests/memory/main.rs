//! The working memory of fits and of scoring. It is a program of its own, as it counts all allocations.

mod allocator;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/common.rs"]
mod common;
mod jobs;
#[path = "../suite/zoo.rs"]
mod zoo;

use std::sync::{LazyLock, Mutex, MutexGuard, atomic::Ordering::Relaxed};

use maxmargin::{
    AsFeatures, Predictor,
    linalg::CsrMatrix,
    prelude::*,
    preprocessing::{Imputer, MaxAbsScaler},
    shard::Loader,
    svm::Loss,
};
use rand::RngExt;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::{allocator::*, common::*};

/// The right to allocate, which one test has at a time.
struct Turn {
    pool: MutexGuard<'static, ThreadPool>,
}

impl Turn {
    fn take() -> Self {
        static POOL: LazyLock<Mutex<ThreadPool>> = LazyLock::new(|| {
            let (pool, (x, y)) =
                (ThreadPoolBuilder::new().num_threads(2).build().unwrap(), noisy(500, 12, 1.0, 0));
            // At its first matrix product, a thread takes a buffer whose size depends on the processor's cache.
            pool.broadcast(|_| fitted(LogisticRegression::new(), &x, &y));
            Mutex::new(pool)
        });
        Self { pool: POOL.lock().unwrap_or_else(|poisoned| poisoned.into_inner()) }
    }

    /// The result of `work`, and the most that it held beyond that result. Each thread has scratch space, so
    /// their number is fixed.
    fn working_megabytes<T: Send>(&self, work: impl FnOnce() -> T + Send) -> (T, usize) {
        PEAK.store(HELD.load(Relaxed), Relaxed);
        let result = self.pool.install(work);
        (result, (PEAK.load(Relaxed) - HELD.load(Relaxed)) >> 20)
    }

    /// The most that `work` held, with what it keeps.
    fn megabytes(&self, work: impl FnOnce() + Send) -> usize {
        let before = HELD.load(Relaxed);
        self.working_megabytes(work);
        PEAK.load(Relaxed).saturating_sub(before) >> 20
    }
}

/// Rows of 20 ones among 2,000 columns, which stand `stride` apart.
fn spread_rows(rows: usize, stride: u32) -> CsrMatrix {
    let mut random = generator(0);
    let columns =
        (0..20 * rows as u32).map(|at| stride * (at % 20 * 100 + random.random_range(0..100))).collect();
    let starts = (0..=rows).map(|row| 20 * row).collect();
    CsrMatrix::new((rows, 2000 * stride as usize), starts, columns, vec![1.0; 20 * rows]).unwrap()
}

#[test]
fn empty_columns_cost_no_memory_and_change_no_score() {
    let turn = Turn::take();
    let y: Vec<usize> = (0..200).map(|row| row % 3).collect();
    let (narrow, wide) = (spread_rows(200, 1), spread_rows(200, 1000));
    let models: [Box<dyn Classifier<usize>>; 7] = [
        Box::new(LogisticRegression::new()),
        Box::new(LogisticRegression::new().with_l1_ratio(1.0)),
        Box::new(LinearSvc::new()),
        Box::new(LinearSvc::new().with_l1_ratio(0.5)),
        Box::new(Svc::new().with_kernel(Kernel::rbf().with_gamma(0.05))),
        Box::new(Svc::new().with_kernel(Kernel::linear())),
        Box::new(Pipeline::new(MaxAbsScaler::new(), LinearSvc::new())),
    ];
    for model in models {
        let expected = scores(&fitted(model.clone(), &narrow, &y), &narrow);
        let (model, megabytes) = turn.working_megabytes(|| fitted(model, &wide, &y));
        assert!(megabytes < 8, "{megabytes} MB for {}, where one number a column is 15", model.describe());
        assert_close(&scores(&model, &wide), &expected, 1e-2);
    }
}

#[test]
fn scoring_many_classes_keeps_no_score_for_each_row_and_pair() {
    let turn = Turn::take();
    let (x, y) = overlapping(300, 4, 150, 1.0, 0);
    let model = fitted(Svc::new(), &x, &y);
    let new = overlapping(3000, 4, 150, 1.0, 1).0;
    let megabytes = turn.megabytes(|| drop(model.predict(&new).unwrap()));
    assert!(megabytes < 20, "{megabytes} MB, where the scores of the classes are 4");
}

#[test]
fn a_linear_kernel_keeps_no_dense_weights_for_sparse_rows() {
    let turn = Turn::take();
    let x = spread_rows(400, 100);
    let y: Vec<usize> = (0..400).map(|row| row % 20).collect();
    let model = fitted(Svc::new().with_kernel(Kernel::linear()), &x, &y);
    let megabytes = turn.megabytes(|| drop(model.predict(&x).unwrap()));
    assert!(megabytes < 20, "{megabytes} MB for 8,000 stored values");
}

#[test]
fn a_fit_from_disk_keeps_at_most_64_bytes_a_row() {
    const CHUNK_ROWS: usize = 1 << 14;
    let turn = Turn::take();
    let models: [Box<dyn Classifier<usize>>; 3] = [
        Box::new(LogisticRegression::new()),
        Box::new(LinearSvc::new().with_loss(Loss::SquaredHinge)),
        Box::new(LinearSvc::new().with_tolerance(1e-9)),
    ];
    let mut chunks = (0..32).map(|seed| Ok(noisy(CHUNK_ROWS, 12, 1.0, seed)));
    let mut shard = None;
    let megabytes = turn.megabytes(|| shard = Some(Loader::new().spool(&mut chunks).unwrap()));
    assert!(megabytes < 4, "{megabytes} MB to read rows that take 48");
    for mut model in models {
        let megabytes =
            turn.megabytes(|| assert!(model.fit_shard(shard.as_ref().unwrap()).unwrap().converged()));
        // The rest does not grow with the rows: the threads' pages, and the rows that are polished.
        assert!(megabytes <= 32 + 2, "{megabytes} MB for {}", model.describe());
    }
}

#[test]
fn a_predictor_allocates_nothing() {
    let _turn = Turn::take();
    for zoo::Animal { name, model, x } in zoo::zoo() {
        let (predictor, csr) = (Predictor::new(&model).unwrap(), sparse(&x));
        let (x, mut scratch) = (x.as_standard_layout(), predictor.scratch());
        let features = csr.as_features();
        let mut reader = features.reader();
        let before = ALLOCATIONS.get();
        for (at, dense) in x.as_slice().unwrap().chunks(x.ncols()).enumerate() {
            for row in [dense.into(), reader.row(at)] {
                predictor.predict(row, &mut scratch).unwrap();
                assert_eq!(
                    predictor.predict_proba(row, &mut scratch).is_ok(),
                    model.supports_probabilities()
                );
            }
        }
        assert_eq!(ALLOCATIONS.get(), before, "{name}");
    }
}

/// Each job starts with little memory, and after each refusal gets just what it asked for. An allocation that the job has not asked for aborts
/// this program. With `NAME_JOBS=1`, the last line before that names the job. `RUST_BACKTRACE=1` then also
/// lifts the cap at the first refusal, so that the backtrace can be printed.
#[test]
fn a_job_without_memory_is_an_error_and_no_abort() {
    /// What does not grow with the input may take this much.
    const FIRST_BYTES: usize = 300_000;
    const SLACK_BYTES: usize = 50_000;
    let _turn = Turn::take();
    let mut refusals = 0;
    on_threads(1, || {
        let (x, y) = noisy(500, 12, 1.0, 0);
        fitted(LogisticRegression::new(), &x, &y);
        // An abort ends the test, so this variable can name the job after which to go on.
        let mut skipped_until = std::env::var("AFTER_JOB").ok();
        jobs::for_each_job(&mut |name, job| {
            if skipped_until.is_some() {
                return drop(skipped_until.take_if(|last| *last == name));
            }
            if std::env::var_os("NAME_JOBS").is_some() {
                LIFTS_CAP.store(std::env::var("RUST_BACKTRACE").is_ok_and(|value| value == "1"), Relaxed);
                std::io::Write::write_all(&mut std::io::stderr(), format!("{name}\n").as_bytes()).unwrap();
            }
            let mut bytes = FIRST_BYTES;
            while let (Err(error), lacked @ 1..) = capped(bytes, &job) {
                assert!(error.to_string().contains("memory"), "{name}: {error}");
                bytes += lacked + SLACK_BYTES;
                refusals += 1;
            }
        });
    });
    assert!(refusals > 300, "{refusals}");
}

#[test]
fn labels_of_many_classes_need_no_score_for_each_row_and_class() {
    let turn = Turn::take();
    let (x, y) = (noisy(10_000, 3, 1.0, 0).0, Vec::from_iter((0..10_000).map(|row| row % 1000)));
    let model = fitted(maxmargin::neighbors::Knn::new(), &x, &y);
    let megabytes = turn.megabytes(|| drop(model.predict(&x).unwrap()));
    assert!(megabytes < 20, "{megabytes} MB, where all scores are 76");
}

#[test]
fn an_imputer_learns_without_a_copy_of_dense_rows() {
    let turn = Turn::take();
    let x = noisy(20_000, 100, 1.0, 0).0;
    for mut imputer in [Imputer::mean(), Imputer::constant(0.0), Imputer::median()] {
        let megabytes = turn.megabytes(|| imputer.fit(&x).unwrap());
        assert!(megabytes < 4, "{megabytes} MB for rows of 15");
    }
}

#[test]
#[cfg(feature = "io")]
fn a_model_is_written_as_a_stream() {
    let turn = Turn::take();
    let (x, y) = noisy(1500, 1000, 100.0, 0);
    let model = maxmargin::AnyModel::from(fitted(Svc::new(), &x, &y));
    assert_eq!(turn.megabytes(|| maxmargin::io::write_model(&model, std::io::sink()).unwrap()), 0);
    #[cfg(feature = "onnx")]
    {
        let megabytes = turn.megabytes(|| maxmargin::io::write_onnx(&model, std::io::sink()).unwrap());
        assert!(megabytes < 4, "{megabytes} MB for a file of 11");
    }
}

#[test]
#[cfg(feature = "io")]
fn reading_a_csv_file_takes_less_than_twice_the_memory_of_its_table() {
    let turn = Turn::take();
    let row = "1234.5,-0.25,".repeat(10) + "yes\n";
    let text = (0..20).fold(String::new(), |header, column| format!("{header}x{column},"))
        + "y\n"
        + &row.repeat(250_000);
    let before = HELD.load(Relaxed);
    let (_table, working) =
        turn.working_megabytes(|| maxmargin::io::CsvReader::new().read(text.as_bytes()).unwrap());
    let megabytes = (HELD.load(Relaxed) - before) >> 20;
    assert!(working < megabytes, "{working} MB besides a table of {megabytes} MB");
}

#[test]
fn a_predictor_encodes_a_record_without_allocating() {
    let _turn = Turn::take();
    let records = maxmargin::Records::new().with_numbers("age", [41.0, 30.0]).unwrap();
    let records = records.with_strings("town", ["Ayr", "Bath"]).unwrap();
    let records = records.with_strings("joined", ["2024-01-05", "2023-02-11"]).unwrap();
    let model = fitted(Pipeline::new(TableEncoder::new(), LogisticRegression::new()), &records, [1, 0]);
    let predictor = Predictor::new(&model.into()).unwrap();
    let (mut buffer, mut scratch) = (maxmargin::RowBuffer::default(), predictor.scratch());
    let record = [("town", "Ayr"), ("age", "47.5"), ("joined", "2024-03-01")];
    predictor.encode(&record, &mut buffer).unwrap();
    let before = ALLOCATIONS.get();
    assert_eq!(*predictor.predict(predictor.encode(&record, &mut buffer).unwrap(), &mut scratch).unwrap(), 1);
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn lda_on_wide_rows_takes_memory_of_their_order() {
    let turn = Turn::take();
    let (x, y) = overlapping(50, 20_000, 3, 1.0, 0);
    for model in
        [maxmargin::discriminant::Lda::new(), maxmargin::discriminant::Lda::new().with_automatic_shrinkage()]
    {
        let megabytes = turn.megabytes(|| drop(fitted(model, &x, &y)));
        assert!(megabytes < 32, "{megabytes} MB for 8 MB of rows");
    }
}
