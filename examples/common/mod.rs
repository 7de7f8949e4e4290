//! Command-line options and helpers for the examples that read files.
#![allow(dead_code, reason = "no example uses all of it")]

use std::{path::Path, process::ExitCode};

use maxmargin::{
    AnyStep, Result,
    io::{CsvReader, CsvSchema, Missing, SvmlightFormat, Table},
    prelude::*,
    preprocessing::{Columns, Imputer, OneHotEncoder},
};

/// The preprocessing for a CSV table: imputes and scales the numeric columns, and one-hot encodes the categorical ones.
/// As a pipeline step, it is refitted within each fold.
pub fn table_step(schema: &CsvSchema) -> AnyStep {
    let numbers = Imputer::median().with_indicators(true).then(StandardScaler::new());
    let categories = OneHotEncoder::new().with_category_names(schema.categories());
    Columns::only(schema.number_columns(), numbers)
        .beside(Columns::only(schema.code_columns(), categories))
        .into()
}

/// Options that resolve an ambiguous file format.
#[derive(clap::Args)]
pub struct Format {
    /// CSV: whether the decimal mark is a comma (`with_decimal_comma`)
    #[arg(long)]
    decimal_comma: Option<bool>,
    /// CSV: whether there is a header (`with_header`)
    #[arg(long)]
    header: Option<bool>,
    /// CSV: the number of lines to skip before the table (`with_skipped_lines`)
    #[arg(long)]
    skipped_lines: Option<usize>,
    /// CSV: the encoding, such as windows-1252 (`with_encoding`)
    #[arg(long)]
    encoding: Option<String>,
    /// CSV: a word for a missing value, instead of the default words (`with_missing_words`)
    #[arg(long)]
    missing: Option<Vec<String>>,
    /// svmlight: the index of the first column (`with_index_base`)
    #[arg(long, default_value_t = 1)]
    index_base: usize,
}

impl Format {
    pub fn csv(&self) -> CsvReader {
        let mut reader = CsvReader::new();
        if let Some(decimal_comma) = self.decimal_comma {
            reader = reader.with_decimal_comma(decimal_comma);
        }
        if let Some(header) = self.header {
            reader = reader.with_header(header);
        }
        if let Some(encoding) = &self.encoding {
            reader = reader.with_encoding(encoding);
        }
        if let Some(words) = &self.missing {
            reader = reader.with_missing_words(words);
        }
        if let Some(lines) = self.skipped_lines {
            reader = reader.with_skipped_lines(lines);
        }
        reader
    }

    pub fn svmlight(&self) -> SvmlightFormat {
        SvmlightFormat::new().with_index_base(self.index_base)
    }
}

/// Options that select the columns and rows of a table to train on.
#[derive(clap::Args)]
pub struct TableOptions {
    /// CSV: the column of the labels [default: the last]
    #[arg(long)]
    label: Option<String>,
    /// CSV: a column to leave out
    #[arg(long)]
    drop: Vec<String>,
    /// CSV: a column whose values are categories, exactly as typed (`with_categorical`)
    #[arg(long)]
    categorical: Vec<String>,
    /// CSV: leave out rows with a missing value (`Missing::DropRows`) [default: impute it]
    #[arg(long)]
    drop_missing: bool,
}

impl TableOptions {
    pub fn read(&self, file: &Path, format: &Format) -> Result<Table> {
        let mut reader = format
            .csv()
            .with_category_codes(true)
            .without_columns(self.drop.clone())
            .with_categorical(self.categorical.clone())
            .with_missing(if self.drop_missing { Missing::DropRows } else { Missing::Keep });
        if let Some(label) = &self.label {
            reader = reader.with_label(label.as_str());
        }
        reader.read_path(file)
    }
}

pub fn is_csv(file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    [".csv", ".tsv"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
}

/// Converts `result` to an exit code, and prints its error with [`remark`]. Returning the error from `main` would show
/// the same message, but in several writes, which `mpirun` can interleave.
pub fn exit(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            remark(format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

/// Prints `line` to standard error in a single write, so that `mpirun` cannot interleave it with other ranks' output.
pub fn remark(line: String) {
    eprint!("{}", line + "\n");
}
