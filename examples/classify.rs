//! Reads a data file, then tunes, evaluates and saves a model.
//!
//!     cargo run --release --example classify -- [FILE] [--save MODEL]

mod common;

use std::{ops::ControlFlow, path::PathBuf, process::ExitCode};

use clap::Parser;
use indicatif::ProgressBar;
use maxmargin::{
    AnyModel, AnyStep, AsFeatures, Features, Result, datasets,
    io::save_model,
    metrics::{ConfusionMatrix, RocCurve, Truth},
    model_selection::split_rows,
    plot,
    prelude::*,
};

/// The fraction of the rows that is held out for testing.
const TEST_FRACTION: f64 = 0.25;

/// Tunes an RBF SVM and logistic regression, and compares them on held-out rows.
#[derive(Parser)]
struct Arguments {
    /// A .csv or .tsv file, or else one in svmlight format [default: the breast cancer data]
    file: Option<PathBuf>,
    #[command(flatten)]
    table: common::TableOptions,
    #[command(flatten)]
    format: common::Format,
    /// Where to save the model that did best in cross-validation, for the `predict` example
    #[arg(long)]
    save: Option<PathBuf>,
    /// Where to draw the ROC curves, if there are two classes
    #[arg(long, default_value = "roc.svg")]
    plot: PathBuf,
}

/// Some rows of the data, with their labels.
struct Part<'a> {
    x: Features<'a>,
    y: Vec<String>,
}

/// The best candidate of a search over one type of model.
struct Tuned {
    model: Pipeline<AnyStep, AnyModel<String>>,
    /// The model's mean cross-validation accuracy. The test rows are not used for any selection.
    accuracy: Option<f64>,
    curve: Option<RocCurve>,
}

/// Runs a grid search over `candidates` with a progress bar, and prints the best one's results on the test rows.
fn tune(
    step: &AnyStep,
    candidates: impl Iterator<Item = AnyModel<String>>,
    [training, test]: &[Part<'_>; 2],
) -> Result<Tuned> {
    let bar = ProgressBar::new(100);
    let shown = bar.clone();
    let mut search = GridSearch::new(candidates.map(|model| Pipeline::new(step.clone(), model)))
        .with_progress(move |progress| {
            shown.set_position((100.0 * progress.fraction()) as u64);
            ControlFlow::Continue(())
        });
    let report = search.fit(&training.x, &training.y)?;
    bar.finish_and_clear();

    let matrix = ConfusionMatrix::new(&test.y, search.predict(&test.x)?)?;
    println!("\n{search:.3}\nThe best, on all training rows: {report}\n\n{matrix}\n");
    let classes = search.classes()?;
    let curve_for = |class: &String| {
        RocCurve::new(Truth::new(&test.y).with_positive(class.clone()), search.scores_for(&test.x, class)?)
    };
    let curves = classes.iter().map(curve_for).collect::<Result<Vec<_>>>();
    match &curves {
        Ok(curves) => {
            let auc = curves.iter().map(RocCurve::auc).sum::<f64>() / curves.len() as f64;
            println!("test accuracy {:.4}, AUC {auc:.4}", matrix.accuracy());
        }
        Err(error) => println!("test accuracy {:.4}; no AUC, as {error}", matrix.accuracy()),
    }
    let curve = curves.ok().filter(|curves| curves.len() == 2).and_then(|mut curves| curves.pop());
    let accuracy = search.results()?[search.best_index()?].mean();
    Ok(Tuned { model: search.into_best()?, accuracy, curve })
}

fn run(arguments: Arguments) -> Result<()> {
    match &arguments.file {
        Some(file) if common::is_csv(file) => {
            let (records, encoder) = arguments.table.read(file, &arguments.format)?;
            compare(encoder.into(), &records.as_features(), records.labels()?, &arguments)
        }
        Some(file) => {
            let (x, y) = arguments.format.svmlight().read_path(file)?;
            let step = StandardScaler::new().with_centering(false);
            compare(step.into(), &x.as_features(), &y.map(ToString::to_string).to_vec(), &arguments)
        }
        None => {
            let (x, y) = datasets::breast_cancer();
            compare(
                StandardScaler::new().into(),
                &x.as_features(),
                &y.map(ToString::to_string).to_vec(),
                &arguments,
            )
        }
    }
}

fn compare(step: AnyStep, x: &Features<'_>, y: &[String], arguments: &Arguments) -> Result<()> {
    let part = |rows: &[usize]| {
        x.select_rows(rows).map(|x| Part { x, y: rows.iter().map(|&row| y[row].clone()).collect() })
    };
    let (training_rows, test_rows) = split_rows(y, TEST_FRACTION, 0)?;
    let split = &[part(&training_rows)?, part(&test_rows)?];
    let mut fitted_step = step.clone();
    let width = fitted_step.fit_transform(&split[0].x)?.ncols();
    if let AnyStep::TableEncoder(encoder) = fitted_step {
        println!("{encoder}\n");
    }
    println!("{} training rows, {} test rows, {width} features", training_rows.len(), test_rows.len());

    let kernels = [0.1, 0.3, 1.0, 3.0].map(|factor| Kernel::rbf().with_gamma(factor / width as f64));
    let svms = [1.0, 10.0, 100.0]
        .into_iter()
        .flat_map(|c| kernels.clone().map(|kernel| Svc::new().with_c(c).with_kernel(kernel).into()));
    let svm = tune(&step, svms, split)?;
    println!("{}", svm.model.model());
    let regressions = [0.01, 0.1, 1.0, 10.0].map(|c| LogisticRegression::new().with_c(c).into());
    let logistic = tune(&step, regressions.into_iter(), split)?;

    if let Some(path) = &arguments.save {
        let best = if svm.accuracy > logistic.accuracy { &svm.model } else { &logistic.model };
        save_model(best, path)?;
        println!("\nsaved {} to {}", best.model().describe(), path.display());
    }
    if let (Some(svm), Some(logistic)) = (svm.curve, logistic.curve) {
        plot::roc([("SVM", &svm), ("logistic regression", &logistic)]).save(&arguments.plot)?;
        println!("\ndrew {}", arguments.plot.display());
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
