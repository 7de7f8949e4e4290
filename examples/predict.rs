//! Labels a new file with a model that the `classify` example saved.
//!
//!     cargo run --release --example predict -- MODEL FILE

mod common;

use std::{io::Write, path::PathBuf, process::ExitCode};

use clap::Parser;
use common::{Saved, TableStep};
use maxmargin::{
    AsFeatures, Error, Result,
    io::{CsvSchema, load_model},
    prelude::*,
};

/// Prints the predicted label of each row.
#[derive(Parser)]
struct Arguments {
    /// What `classify --save` wrote
    model: PathBuf,
    /// Data in the format that the model was trained on. CSV columns are matched by name
    file: PathBuf,
    /// CSV: print each row's line of the file before its label
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    format: common::Format,
}

fn print(model: &impl Classifier<String>, x: impl AsFeatures, lines: Option<&[usize]>) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for (row, label) in model.predict(x)?.iter().enumerate() {
        let line = lines.map(|lines| format!("{}\t", lines[row])).unwrap_or_default();
        writeln!(out, "{line}{label}").map_err(Error::other)?;
    }
    Ok(())
}

fn label_table(model: &impl Classifier<String>, schema: CsvSchema, arguments: &Arguments) -> Result<()> {
    let table = arguments.format.csv().with_schema(schema).without_label().read_path(&arguments.file)?;
    if !table.skipped_lines().is_empty() && !arguments.lines {
        eprintln!("the lines {:?} have no row and get no label; see --lines", table.skipped_lines());
    }
    print(model, table.features(), arguments.lines.then(|| table.lines()))
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { model: path, file, format, .. } = &arguments;
    if let Ok((Some(schema), model)) = load_model::<Saved<TableStep>>(path) {
        return label_table(&model, schema, &arguments);
    }
    match load_model::<Saved<StandardScaler>>(path)? {
        (Some(schema), model) => label_table(&model, schema, &arguments),
        _ if common::is_csv(file) => Err(Error::other("the model has no column names; give svmlight data")),
        (None, model) => {
            let width = model.step().scales()?.len();
            let (x, _) =
                format.svmlight().with_width(width).with_extra_columns_dropped(true).read_path(file)?;
            if model.step().centering() { print(&model, x.to_dense(), None) } else { print(&model, x, None) }
        }
    }
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
