//! From a data file to a tuned, evaluated and saved model.
//!
//!     cargo run --release --example classify -- [FILE] [--save MODEL]

mod common;

use std::{ops::ControlFlow, path::PathBuf, process::ExitCode};

use clap::Parser;
use common::{Saved, Scaled};
use indicatif::ProgressBar;
use maxmargin::{
    Result, datasets,
    io::{CsvReader, CsvSchema, Missing, save_model},
    linalg::Matrix,
    metrics::{Average, ConfusionMatrix, RocCurve, one_vs_rest_auc},
    model_selection::{Split, train_test_split},
    plot,
    prelude::*,
};

/// Tunes an RBF SVM and logistic regression, and compares them on held-out rows.
#[derive(Parser)]
struct Arguments {
    /// A .csv or .tsv file, or else one in svmlight format [default: the breast cancer data]
    file: Option<PathBuf>,
    /// CSV: the column of the labels [default: the last]
    #[arg(long)]
    label: Option<String>,
    /// CSV: a column to leave out
    #[arg(long)]
    drop: Vec<String>,
    /// CSV: a column whose values are categories, exactly as typed (`with_categorical`)
    #[arg(long)]
    categorical: Vec<String>,
    /// CSV: leave out rows with a missing value (`Missing::DropRows`)
    #[arg(long)]
    drop_missing: bool,
    #[command(flatten)]
    format: common::Format,
    /// Where to save the SVM, for the `predict` example
    #[arg(long)]
    save: Option<PathBuf>,
    /// Where to draw the ROC curves of two classes
    #[arg(long, default_value = "roc.svg")]
    plot: PathBuf,
}

fn load(arguments: &Arguments) -> Result<(Matrix, Vec<String>, Option<CsvSchema>)> {
    let Some(file) = &arguments.file else {
        let (x, y) = datasets::breast_cancer();
        return Ok((x.into(), y.iter().map(ToString::to_string).collect(), None));
    };
    if !common::is_csv(file) {
        let (x, y) = arguments.format.svmlight().read_path(file)?;
        return Ok((x.into(), y.iter().map(ToString::to_string).collect(), None));
    }
    let missing = if arguments.drop_missing { Missing::DropRows } else { Missing::Error };
    let reader = arguments
        .format
        .csv()
        .with_text_encoded(true)
        .without_columns(arguments.drop.clone())
        .with_categorical(arguments.categorical.clone())
        .with_missing(missing);
    let table = arguments.label.clone().into_iter().fold(reader, CsvReader::with_label).read_path(file)?;
    Ok((table.features().clone().into(), table.labels()?.to_vec(), Some(table.schema().clone())))
}

/// Searches with a progress bar, and prints how the best candidate does on the test rows.
fn tune<C: Classifier<String> + Clone>(
    candidates: impl Iterator<Item = C>,
    split: &Split<String>,
) -> Result<(Scaled<C>, Option<RocCurve>)> {
    let scaler = StandardScaler::new().with_centering(split.x_train.as_dense().is_some());
    let bar = ProgressBar::new(100);
    let shown = bar.clone();
    let mut search = GridSearch::new(candidates.map(|model| Pipeline::new(scaler.clone(), model)))
        .with_progress(move |progress| {
            shown.set_position((100.0 * progress.fraction()) as u64);
            ControlFlow::Continue(())
        });
    let report = search.fit(&split.x_train, &split.y_train)?;
    bar.finish_and_clear();

    let matrix = ConfusionMatrix::new(&split.y_test, search.predict(&split.x_test)?)?;
    println!("\n{search:.3}\nThe best, on all training rows: {report}\n\n{matrix}\n");
    let (scores, classes) = (search.decision_function(&split.x_test)?.into_matrix(), search.classes()?);
    match one_vs_rest_auc(&split.y_test, &scores, classes, Average::Macro) {
        Ok(auc) => println!("test accuracy {:.4}, AUC {auc:.4}", matrix.accuracy()),
        Err(error) => println!("test accuracy {:.4}; {error}", matrix.accuracy()),
    }
    let curve = RocCurve::new(&split.y_test, scores.column(1)).ok().filter(|_| classes.len() == 2);
    Ok((search.into_best()?, curve))
}

fn run(arguments: Arguments) -> Result<()> {
    let (x, y, schema) = load(&arguments)?;
    let (split, width) = (train_test_split(&x, &y, 0.25, 0)?, x.ncols());
    println!("{} training rows, {} test rows, {width} features", split.y_train.len(), split.y_test.len());

    let kernels = [0.1, 0.3, 1.0, 3.0].map(|factor| Kernel::rbf().with_gamma(factor / width as f64));
    let svms = [1.0, 10.0, 100.0]
        .into_iter()
        .flat_map(|c| kernels.clone().map(|kernel| Svc::new().with_c(c).with_kernel(kernel)));
    let (model, svm_curve) = tune(svms, &split)?;
    println!("{}", model.model());
    let (_, logistic_curve) =
        tune([0.01, 0.1, 1.0, 10.0].into_iter().map(|c| LogisticRegression::new().with_c(c)), &split)?;

    if let Some(path) = &arguments.save {
        let saved: Saved = (schema, model);
        save_model(&saved, path)?;
        println!("\nsaved the SVM to {}", path.display());
    }
    if let (Some(svm), Some(logistic)) = (svm_curve, logistic_curve) {
        plot::roc([("SVM", &svm), ("logistic regression", &logistic)]).save(&arguments.plot)?;
        println!("\ndrew {}", arguments.plot.display());
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
