//! A WebAssembly module that trains, loads and predicts. `run.mjs` calls it.

use std::{cell::RefCell, error::Error};

use maxmargin::{
    AnyModel, Predictor, datasets,
    discriminant::{Lda, Qda},
    io::{read_model, write_model},
    metrics::accuracy,
    naive_bayes::GaussianNb,
    ndarray::{Array2, s},
    neighbors::Knn,
    prelude::*,
    preprocessing::{Nystroem, PolynomialFeatures},
};

type Outcome = Result<(), Box<dyn Error>>;

thread_local! {
    /// The bytes of a file on the way in, and of a message on the way out.
    static BYTES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The address of the shared bytes, once they have this length.
#[unsafe(no_mangle)]
pub extern "C" fn bytes(length: usize) -> *mut u8 {
    BYTES.with_borrow_mut(|bytes| {
        bytes.resize(length, 0);
        bytes.as_mut_ptr()
    })
}

/// The length of the error's message, or 0.
fn report(outcome: Outcome) -> usize {
    BYTES.set(outcome.err().map(|error| error.to_string().into_bytes()).unwrap_or_default());
    BYTES.with_borrow(Vec::len)
}

fn require(holds: bool, what: impl ToString) -> Outcome {
    if holds { Ok(()) } else { Err(what.to_string().into()) }
}

fn compare_with_predictor(model: &AnyModel<usize>, x: &Array2<f64>) -> Outcome {
    let predictor = Predictor::new(model)?;
    let mut scratch = predictor.scratch();
    for (row, label) in x.outer_iter().zip(model.predict(x)?) {
        require(*predictor.predict(&row.to_vec()[..], &mut scratch)? == label, model)?;
    }
    Ok(())
}

fn train_all() -> Outcome {
    // Enough rows for several working sets, and for counts of work that pass 32 bits.
    let (x, y) = datasets::blobs(4200, &[[0.0; 6], [1.2; 6]], 1.0, 0);
    let models: [AnyModel<usize>; 11] = [
        Svc::new().with_c(10.0).into(),
        Pipeline::new(Nystroem::new(Kernel::rbf(), 20), LinearSvc::new()).into(),
        Pipeline::new(PolynomialFeatures::new(2), LogisticRegression::new()).into(),
        Pipeline::new(StandardScaler::new(), LogisticRegression::new().with_l1_ratio(1.0)).into(),
        LogisticRegression::new().with_c(f64::INFINITY).into(),
        Calibrated::new(LinearSvc::new()).into(),
        GridSearch::new([0.01, 0.1].map(|c| LinearSvc::new().with_c(c))).into(),
        Lda::new().into(),
        Qda::new().into(),
        GaussianNb::new().into(),
        Knn::new().into(),
    ];
    for mut model in models {
        let (report, mut file) = (model.fit(&x, &y)?, Vec::new());
        require(report.converged(), format!("{model}: {report}"))?;
        write_model(&model, &mut file)?;
        let (loaded, x): (AnyModel<usize>, _) = (read_model(&file[..])?, x.slice(s![..300, ..]).to_owned());
        require(accuracy(y.slice(s![..300]), loaded.predict(&x)?)? > 0.85, &model)?;
        compare_with_predictor(&loaded, &x)?;
    }
    Ok(())
}

/// A file of `tests/fixtures/v1` holds a model, rows, and the scores that a 64-bit machine gave them.
fn score_file(file: &[u8]) -> Outcome {
    let (model, x, then): (AnyModel<usize>, Array2<f64>, Array2<f64>) = read_model(file)?;
    let now = model.decision_function(&x)?.into_matrix();
    require(now.iter().zip(&then).all(|(now, then)| (now - then).abs() < 1e-9), &model)?;
    compare_with_predictor(&model, &x)
}

#[unsafe(no_mangle)]
pub extern "C" fn train() -> usize {
    report(train_all())
}

#[unsafe(no_mangle)]
pub extern "C" fn score() -> usize {
    report(score_file(&BYTES.take()))
}
