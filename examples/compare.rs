//! Cross-validates every classifier with the same folds, and draws their ROC curves.
//!
//!     cargo run --release --example compare -- [FILE.csv]

mod common;

use std::{path::PathBuf, process::ExitCode, time::Instant};

use clap::Parser;
use maxmargin::{
    AsFeatures, Features, Result, datasets,
    discriminant::{Lda, Qda},
    linalg::Matrix,
    metrics::{RocCurve, Truth},
    model_selection::{CrossValidation, Evaluation, FittedFolds, Metric},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    ndarray::{Array1, Axis, concatenate},
    neighbors::Knn,
    perceptron::Perceptron,
    plot,
    prelude::*,
};

type Model = Box<dyn Classifier<String>>;

/// A little shrinkage lets QDA handle one-hot columns, which make its covariance matrices singular.
const SHRINKAGE: f64 = 0.01;
/// The perceptron's limit on passes, because it never converges if the classes overlap.
const PASSES: usize = 30;

/// Compares the classifiers, untuned, by cross-validation.
#[derive(Parser)]
struct Arguments {
    /// A .csv or .tsv file [default: the breast cancer data]
    file: Option<PathBuf>,
    #[command(flatten)]
    table: common::TableOptions,
    #[command(flatten)]
    format: common::Format,
    /// Where to draw the ROC curves. The positive class is the one that sorts last
    #[arg(long, default_value = "compare.svg")]
    plot: PathBuf,
}

/// Splits each centred column into its positive part and its negative part, because multinomial naive Bayes needs
/// non-negative features.
#[derive(Clone, Debug)]
struct AboveAndBelow;

impl Transformer for AboveAndBelow {
    fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let x = x.to_dense();
        Ok(concatenate![Axis(1), x, -&x].mapv_into(|value| value.max(0.0)).into())
    }
}

fn models() -> [(&'static str, Model); 10] {
    [
        ("RBF SVM", Box::new(Svc::new())),
        ("linear SVM", Box::new(LinearSvc::new())),
        ("logistic regression", Box::new(LogisticRegression::new())),
        ("LDA", Box::new(Lda::new())),
        ("QDA", Box::new(Qda::new().with_shrinkage(SHRINKAGE))),
        ("Gaussian Bayes", Box::new(GaussianNb::new())),
        ("multinomial Bayes", Box::new(Pipeline::new(AboveAndBelow, MultinomialNb::new()))),
        ("Bernoulli Bayes", Box::new(BernoulliNb::new())),
        ("5 neighbours", Box::new(Knn::new())),
        ("averaged perceptron", Box::new(Perceptron::new().with_averaging(true).with_max_iterations(PASSES))),
    ]
}

/// Formats the mean and the standard deviation of a metric over the folds.
fn spread(evaluation: Result<Evaluation>) -> String {
    let both = evaluation.ok().and_then(|evaluation| evaluation.mean().zip(evaluation.standard_deviation()));
    both.map_or("undefined".into(), |(mean, deviation)| format!("{mean:.3} ± {deviation:.3}"))
}

/// The ROC curve of the out-of-fold scores: each row is scored by the model that was not trained on it.
fn curve<C: Classifier<String>>(
    folds: &FittedFolds<C, String>,
    x: &Features<'_>,
    y: &[String],
) -> Result<RocCurve> {
    let class = y.iter().max().expect("a fit has had rows");
    let mut scores = Array1::zeros(y.len());
    for (model, rows) in folds.models().iter().zip(folds.held_out_rows()) {
        let held_out = x.select_rows(rows)?;
        rows.iter().zip(model.scores_for(held_out, class)?).for_each(|(&row, score)| scores[row] = score);
    }
    RocCurve::new(Truth::new(y).with_positive(class.clone()), &scores)
}

/// Cross-validates `model`, prints its line of the table, and returns its ROC curve.
fn cross_validate(
    name: &str,
    mut model: impl Classifier<String> + Clone,
    x: &Features<'_>,
    y: &[String],
) -> Result<RocCurve> {
    // The folds depend on the labels and on a fixed seed, so every model gets the same folds.
    let folds = CrossValidation::new().fit_folds(&model, x, y)?;
    let curve = curve(&folds, x, y)?;
    let start = Instant::now();
    let report = model.fit(x, y)?;
    let milliseconds = 1000.0 * start.elapsed().as_secs_f64();
    let [accuracy, balanced, auc] = [Metric::accuracy(), Metric::balanced_accuracy(), Metric::roc_auc()]
        .map(|metric| spread(folds.evaluate(&metric)));
    let remark = if report.converged() { "" } else { "  not converged" };
    println!("{name:21}{accuracy:>15}{balanced:>19}{auc:>15}{milliseconds:>11.1}{remark}");
    Ok(curve)
}

fn compare(
    step: impl Transformer + Clone,
    x: &Features<'_>,
    y: &[String],
    arguments: &Arguments,
) -> Result<()> {
    println!("{} rows. Each score is the mean ± the deviation over five folds.\n", x.nrows());
    println!("{:21}{:>15}{:>19}{:>15}{:>11}", "model", "accuracy", "balanced accuracy", "AUC", "fit in ms");
    let mut curves = Vec::new();
    let mut last_error = None;
    for (name, model) in models() {
        match cross_validate(name, Pipeline::new(step.clone(), model), x, y) {
            Ok(curve) => curves.push((name, curve)),
            Err(error) => println!("{name:21}  {}", last_error.insert(error)),
        }
    }
    if curves.is_empty()
        && let Some(error) = last_error
    {
        return Err(error);
    }
    plot::roc(curves.iter().map(|(name, curve)| (name, curve))).save(&arguments.plot)?;
    println!("\ndrew {}", arguments.plot.display());
    Ok(())
}

fn run(arguments: Arguments) -> Result<()> {
    let Some(file) = &arguments.file else {
        let (x, y) = datasets::breast_cancer();
        return compare(
            StandardScaler::new(),
            &x.as_features(),
            &Vec::from_iter(y.iter().map(ToString::to_string)),
            &arguments,
        );
    };
    let (records, encoder) = arguments.table.read(file, &arguments.format)?;
    compare(encoder, &records.as_features(), records.labels()?, &arguments)
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
