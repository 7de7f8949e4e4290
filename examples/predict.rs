//! Labels a new file with a model that the `classify` example saved.
//!
//!     cargo run --release --example predict -- MODEL FILE

mod common;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::Parser;
use maxmargin::{Error, Result, io::load_model, linalg::Matrix, prelude::*};

/// Prints the predicted label of each row.
#[derive(Parser)]
struct Arguments {
    /// What `classify --save` wrote
    model: PathBuf,
    /// Data in the format that the model was trained on. CSV columns are matched by name
    file: PathBuf,
    #[command(flatten)]
    format: common::Format,
}

fn run(Arguments { model, file, format }: Arguments) -> Result<()> {
    let (schema, model): common::Saved = load_model(model)?;
    let x: Matrix = match schema {
        Some(schema) => {
            format.csv().with_schema(schema).without_label().read_path(file)?.into_features().into()
        }
        None if common::is_csv(&file) => {
            return Err(Error::other("the model has no column names; give svmlight data"));
        }
        None => {
            let width = model.step().scales()?.len();
            let (x, _) =
                format.svmlight().with_width(width).with_extra_columns_dropped(true).read_path(file)?;
            if model.step().centering() { x.to_dense().into() } else { x.into() }
        }
    };
    let mut out = std::io::stdout().lock();
    model.predict(&x)?.iter().try_for_each(|label| writeln!(out, "{label}")).map_err(Error::other)
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
