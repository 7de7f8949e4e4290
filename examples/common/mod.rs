//! Command-line options and helpers for the examples that read files.
#![allow(dead_code, reason = "no example uses all of it")]

use std::{path::Path, process::ExitCode};

use maxmargin::{
    Records, Result,
    io::{CsvReader, Missing, SvmlightFormat},
    prelude::*,
};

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
    /// CSV: whether quotes enclose cells (`with_quoting`)
    #[arg(long)]
    quoting: Option<bool>,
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
        if let Some(quoting) = self.quoting {
            reader = reader.with_quoting(quoting);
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
    /// CSV: a column of numbers, even if it looks like an identifier (`with_numbers`)
    #[arg(long)]
    numbers: Vec<String>,
    /// CSV: a column of free text (`with_text`)
    #[arg(long)]
    text: Vec<String>,
    /// CSV: a column of dates and their format, such as %d/%m/%Y (`with_date_format`)
    #[arg(long, num_args = 2, value_names = ["COLUMN", "FORMAT"])]
    dates: Vec<String>,
    /// CSV: leave out rows with a missing value (`Missing::DropRows`) [default: impute it]
    #[arg(long)]
    drop_missing: bool,
}

impl TableOptions {
    /// Reads `file`, and returns its records with the step that encodes them.
    pub fn read(&self, file: &Path, format: &Format) -> Result<(Records, TableEncoder)> {
        let mut reader = format
            .csv()
            .without_columns(self.drop.clone())
            .with_categorical(self.categorical.clone())
            .with_text_columns(self.text.clone())
            .with_missing(if self.drop_missing { Missing::DropRows } else { Missing::Keep });
        if let Some(label) = &self.label {
            reader = reader.with_label(label.as_str());
        }
        let mut encoder = TableEncoder::new().with_numbers(&self.numbers);
        for column_and_format in self.dates.chunks(2) {
            encoder = encoder.with_date_format(&column_and_format[..1], &column_and_format[1]);
        }
        Ok((reader.read_records_path(file)?, encoder))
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
