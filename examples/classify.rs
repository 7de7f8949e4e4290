//! Reads a data file, then tunes, evaluates and saves a model.
//!
//!     cargo run --release --example classify -- [FILE] [--save MODEL]

mod common;

use std::{ops::ControlFlow, path::PathBuf, process::ExitCode};

use clap::Parser;
use common::table_step;
use indicatif::ProgressBar;
use maxmargin::{
    AnyModel, AnyStep, Result, datasets,
    io::{CsvSchema, save_model},
    metrics::{ConfusionMatrix, RocCurve, Truth},
    model_selection::{Split, train_test_split},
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
    split: &Split<String>,
) -> Result<Tuned> {
    let bar = ProgressBar::new(100);
    let shown = bar.clone();
    let mut search = GridSearch::new(candidates.map(|model| Pipeline::new(step.clone(), model)))
        .with_progress(move |progress| {
            shown.set_position((100.0 * progress.fraction()) as u64);
            ControlFlow::Continue(())
        });
    let report = search.fit(&split.x_train, &split.y_train)?;
    bar.finish_and_clear();

    let matrix = ConfusionMatrix::new(&split.y_test, search.predict(&split.x_test)?)?;
    println!("\n{search:.3}\nThe best, on all training rows: {report}\n\n{matrix}\n");
    let classes = search.classes()?;
    let curve_for = |class: &String| {
        RocCurve::new(
            Truth::new(&split.y_test).with_positive(class.clone()),
            search.scores_for(&split.x_test, class)?,
        )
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
            let table = arguments.table.read(file, &arguments.format)?;
            let split = train_test_split(table.features(), table.labels()?, TEST_FRACTION, 0)?;
            compare(table_step(table.schema()), &split, Some(table.schema().clone()), &arguments)
        }
        Some(file) => {
            let (x, y) = arguments.format.svmlight().read_path(file)?;
            let split = train_test_split(&x, y.map(ToString::to_string), TEST_FRACTION, 0)?;
            compare(StandardScaler::new().with_centering(false).into(), &split, None, &arguments)
        }
        None => {
            let (x, y) = datasets::breast_cancer();
            let split = train_test_split(&x, y.map(ToString::to_string), TEST_FRACTION, 0)?;
            compare(StandardScaler::new().into(), &split, None, &arguments)
        }
    }
}

fn compare(
    step: AnyStep,
    split: &Split<String>,
    schema: Option<CsvSchema>,
    arguments: &Arguments,
) -> Result<()> {
    let width = split.x_train.ncols();
    println!("{} training rows, {} test rows, {width} columns", split.y_train.len(), split.y_test.len());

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
        save_model(&(schema, best), path)?;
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
