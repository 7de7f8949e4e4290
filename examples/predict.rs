//! Predicts the labels of a new file with any saved model.
//!
//!     cargo run --release --example predict -- MODEL [FILE]

mod common;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::Parser;
use maxmargin::{
    AnyLabel, AnyModel, AnyStep, AsFeatures, Error, Result, io::ModelFile, prelude::*, svm::OneClassSvm,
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
    #[command(flatten)]
    format: common::Format,
}

enum Model {
    Classifier(AnyModel<AnyLabel>),
    OneClass(Box<OneClassSvm>),
    OneClassPipeline(Box<Pipeline<AnyStep, OneClassSvm>>),
}

impl Model {
    fn load(saved: &ModelFile) -> Result<Self> {
        if let Some(model) = saved.part() {
            return Ok(Self::OneClassPipeline(model));
        }
        match (saved.part::<OneClassSvm>(), saved.part::<AnyStep>()) {
            (Some(model), Some(step)) => Ok(Self::OneClassPipeline(Pipeline::new(step, model).into())),
            (Some(model), None) => Ok(Self::OneClass(model.into())),
            (None, _) => saved.pipeline().map(Self::Classifier),
        }
    }

    fn takes_records(&self) -> bool {
        match self {
            Self::Classifier(model) => model.accepts_records(),
            Self::OneClass(_) => false,
            Self::OneClassPipeline(model) => model.step().accepts_records(),
        }
    }

    fn feature_count(&self) -> Result<usize> {
        match self {
            Self::Classifier(model) => model.feature_count(),
            Self::OneClass(model) => model.feature_count(),
            Self::OneClassPipeline(_) => Err(Error::other("give a one-class pipeline a CSV file")),
        }
    }

    fn predict(&self, x: impl AsFeatures) -> Result<Vec<AnyLabel>> {
        Ok(match self {
            Self::Classifier(model) => model.predict(x)?.to_vec(),
            Self::OneClass(model) => model.predict(x)?.into_iter().map(AnyLabel::from).collect(),
            Self::OneClassPipeline(model) => model.predict(x)?.into_iter().map(AnyLabel::from).collect(),
        })
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let saved = ModelFile::read_path(&arguments.model)?;
    let model = Model::load(&saved)?;
    let Some(file) = &arguments.file else {
        println!("{saved}");
        if let Model::Classifier(model) = model {
            println!("classes {:?}\n{}", model.classes()?, model.describe());
        }
        return Ok(());
    };
    let reader = arguments.format.csv().without_label();
    let (labels, lines) = if model.takes_records() {
        let records = reader.read_records_path(file)?;
        (model.predict(&records)?, records.lines().to_vec())
    } else if common::is_csv(file) {
        eprintln!("the model has no column names, so it takes the file's columns in their order");
        let table = reader.read_path(file)?;
        (model.predict(table.features())?, table.lines().to_vec())
    } else {
        let format = arguments.format.svmlight().with_width(model.feature_count()?);
        let (x, _) = format.with_extra_columns_dropped(true).read_path(file)?;
        match model.predict(&x) {
            // A step that centres its columns rejects sparse input.
            Err(Error::NeedsDense) => (model.predict(x.to_dense())?, Vec::new()),
            labels => (labels?, Vec::new()),
        }
    };
    if !arguments.lines && !lines.is_sorted_by(|line, next| line + 1 == *next) {
        eprintln!("some lines start no row and get no label; see --lines");
    }
    let mut out = std::io::stdout().lock();
    for (row, label) in labels.iter().enumerate() {
        let line = lines.get(row).filter(|_| arguments.lines).map(|line| format!("{line}\t"));
        writeln!(out, "{}{label}", line.unwrap_or_default()).map_err(Error::other)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
