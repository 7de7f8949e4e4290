//! Predicts the labels of a new file with any saved model.
//!
//!     cargo run --release --example predict -- MODEL [FILE]

mod common;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use maxmargin::{
    AnyLabel, AnyModel, AnyStep, AsFeatures, Error, Result,
    io::{CsvSchema, ModelFile, Table},
    linalg::Matrix,
    prelude::*,
    svm::OneClassSvm,
    text::{CountVectorizer, HashingVectorizer},
};

/// Prints the predicted label of each row.
#[derive(Parser)]
struct Arguments {
    /// A model file from `save_model`, such as `classify --save` writes
    model: PathBuf,
    /// A .csv or .tsv file, or else one in svmlight format [default: describe the model]
    file: Option<PathBuf>,
    /// CSV: print each row's line number before its label
    #[arg(long)]
    lines: bool,
    /// CSV: the column of the text, for a model that was saved with a vectoriser
    #[arg(long, default_value = "text")]
    text: String,
    #[command(flatten)]
    format: common::Format,
}

enum Model {
    Classifier(AnyModel<AnyLabel>),
    OneClass(Box<OneClassSvm>),
}

impl Model {
    fn feature_count(&self) -> Result<usize> {
        match self {
            Self::Classifier(model) => model.feature_count(),
            Self::OneClass(model) => model.feature_count(),
        }
    }

    fn predict(&self, x: impl AsFeatures) -> Result<Vec<AnyLabel>> {
        match self {
            Self::Classifier(model) => Ok(model.predict(x)?.to_vec()),
            Self::OneClass(model) => Ok(model.predict(x)?.into_iter().map(AnyLabel::from).collect()),
        }
    }
}

fn describe(saved: &ModelFile, model: &Model) -> Result<()> {
    println!("{saved}");
    println!("{} features", model.feature_count()?);
    if let Model::Classifier(model) = model {
        println!("classes {:?}\n{}", model.classes()?, model.describe());
    }
    Ok(())
}

/// Rejects a file that holds a preprocessing step outside a `Pipeline`. A saved tuple does not say in which order its
/// steps should run.
fn reject_loose_steps(saved: &ModelFile, model: &Model) -> Result<()> {
    // An `Lda` is both a preprocessing step and a model.
    let is_model = |step: &AnyStep| matches!(model, Model::Classifier(model) if model.kind() == step.kind());
    match saved.part::<AnyStep>().filter(|step| !is_model(step)) {
        Some(step) => Err(Error::other(format!(
            "the file holds a {} beside the model; save them as one `Pipeline`, or apply it in a program of your own",
            step.kind()
        ))),
        None => Ok(()),
    }
}

/// Reads a CSV `file`, and builds its features with the vectoriser or the schema that was saved with the model.
fn read_table(saved: &ModelFile, file: &Path, arguments: &Arguments) -> Result<(Matrix, Table)> {
    let reader = arguments.format.csv().without_label();
    let (counts, hashes) = (saved.part::<CountVectorizer>(), saved.part::<HashingVectorizer>());
    if counts.is_some() || hashes.is_some() {
        // `[0; 0]` is an empty list of feature columns, so every column other than the text is ignored.
        let table = reader.with_columns([0; 0]).with_text_columns([&*arguments.text]).read_path(file)?;
        let documents = table.text(&arguments.text)?;
        let x = match counts {
            Some(counts) => counts.transform(documents),
            None => hashes.unwrap_or_default().transform(documents),
        };
        return Ok((x?.into(), table));
    }
    let table = match saved.part::<CsvSchema>() {
        Some(schema) => reader.with_schema(schema).without_label().read_path(file)?,
        None => {
            eprintln!(
                "the model was saved without a schema, so every column is a feature, in the order of the file"
            );
            reader.read_path(file)?
        }
    };
    Ok((table.features().clone().into(), table))
}

fn run(arguments: Arguments) -> Result<()> {
    let saved = ModelFile::read_path(&arguments.model)?;
    let model = match saved.part() {
        Some(model) => Model::OneClass(model),
        None => Model::Classifier(saved.model()?),
    };
    let Some(file) = &arguments.file else { return describe(&saved, &model) };
    reject_loose_steps(&saved, &model)?;

    let (labels, lines) = if common::is_csv(file) || saved.part::<CsvSchema>().is_some() {
        let (x, table) = read_table(&saved, file, &arguments)?;
        if !table.skipped_lines().is_empty() && !arguments.lines {
            eprintln!("the lines {:?} have no row and get no label; see --lines", table.skipped_lines());
        }
        (model.predict(x)?, arguments.lines.then(|| table.lines().to_vec()))
    } else {
        let format = arguments.format.svmlight().with_width(model.feature_count()?);
        let (x, _) = format.with_extra_columns_dropped(true).read_path(file)?;
        match model.predict(&x) {
            // A step that centres its columns rejects sparse input.
            Err(Error::NeedsDense) => (model.predict(x.to_dense())?, None),
            labels => (labels?, None),
        }
    };
    let mut out = std::io::stdout().lock();
    for (row, label) in labels.iter().enumerate() {
        let line = lines.as_ref().map(|lines| format!("{}\t", lines[row])).unwrap_or_default();
        writeln!(out, "{line}{label}").map_err(Error::other)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
