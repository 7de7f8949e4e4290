//! What the examples that read files share.
#![allow(dead_code, reason = "no example uses all of it")]

use std::{path::Path, process::ExitCode};

use maxmargin::{
    AnyStep, Result,
    io::{CsvReader, CsvSchema, Missing, SvmlightFormat, Table},
    prelude::*,
    preprocessing::{Columns, Imputer, OneHotEncoder},
};

/// Fills in and scales the numbers, and one-hot encodes the categories. All of it learns within each fold.
pub fn table_step(schema: &CsvSchema) -> AnyStep {
    let numbers = Imputer::median().with_indicators(true).then(StandardScaler::new());
    let categories = OneHotEncoder::new().with_category_names(schema.categories());
    Columns::only(schema.number_columns(), numbers)
        .beside(Columns::only(schema.code_columns(), categories))
        .into()
}

/// What settles a file that could be read in two ways.
#[derive(clap::Args)]
pub struct Format {
    /// CSV: whether the decimal mark is a comma (`with_decimal_comma`)
    #[arg(long)]
    decimal_comma: Option<bool>,
    /// CSV: whether there is a header (`with_header`)
    #[arg(long)]
    header: Option<bool>,
    /// CSV: the lines above the table (`with_skipped_lines`)
    #[arg(long)]
    skipped_lines: Option<usize>,
    /// CSV: the encoding, such as windows-1252 (`with_encoding`)
    #[arg(long)]
    encoding: Option<String>,
    /// CSV: a word for a missing value, in place of the usual ones (`with_missing_words`)
    #[arg(long)]
    missing: Option<Vec<String>>,
    /// svmlight: the index of the first column (`with_index_base`)
    #[arg(long, default_value_t = 1)]
    index_base: usize,
}

impl Format {
    pub fn csv(&self) -> CsvReader {
        let reader = self.decimal_comma.into_iter().fold(CsvReader::new(), CsvReader::with_decimal_comma);
        let reader = self.header.into_iter().fold(reader, CsvReader::with_header);
        let reader = self.encoding.iter().fold(reader, CsvReader::with_encoding);
        let reader = self.missing.iter().fold(reader, CsvReader::with_missing_words);
        self.skipped_lines.into_iter().fold(reader, CsvReader::with_skipped_lines)
    }

    pub fn svmlight(&self) -> SvmlightFormat {
        SvmlightFormat::new().with_index_base(self.index_base)
    }
}

/// Which columns and rows of a table to learn from.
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
    /// CSV: leave out rows with a missing value (`Missing::DropRows`) [default: fill it in]
    #[arg(long)]
    drop_missing: bool,
}

impl TableOptions {
    pub fn read(&self, file: &Path, format: &Format) -> Result<Table> {
        let reader = format
            .csv()
            .with_category_codes(true)
            .without_columns(self.drop.clone())
            .with_categorical(self.categorical.clone())
            .with_missing(if self.drop_missing { Missing::DropRows } else { Missing::Keep });
        self.label.clone().into_iter().fold(reader, CsvReader::with_label).read_path(file)
    }
}

pub fn is_csv(file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    [".csv", ".tsv"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
}

/// Shows an error by its message, where returning it from `main` would show its fields.
pub fn exit(result: Result<()>) -> ExitCode {
    result
        .inspect_err(|error| remark(format!("error: {error}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Prints a line to the standard error in one write, so that `mpirun` cannot mix it with others.
pub fn remark(line: String) {
    eprint!("{}", line + "\n");
}
