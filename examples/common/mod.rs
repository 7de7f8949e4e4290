//! What `classify` and `predict` share.

use std::{path::Path, process::ExitCode};

use maxmargin::{
    Result,
    io::{CsvReader, CsvSchema, SvmlightFormat},
    prelude::*,
};

pub type Scaled<C> = Pipeline<StandardScaler, C>;

/// A model file: the columns, if the data was CSV, and the model.
pub type Saved = (Option<CsvSchema>, Scaled<Svc<String>>);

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
    /// svmlight: the index of the first column (`with_index_base`)
    #[arg(long, default_value_t = 1)]
    index_base: usize,
}

impl Format {
    pub fn csv(&self) -> CsvReader {
        let reader = self.decimal_comma.into_iter().fold(CsvReader::new(), CsvReader::with_decimal_comma);
        let reader = self.header.into_iter().fold(reader, CsvReader::with_header);
        self.skipped_lines.into_iter().fold(reader, CsvReader::with_skipped_lines)
    }

    pub fn svmlight(&self) -> SvmlightFormat {
        SvmlightFormat::new().with_index_base(self.index_base)
    }
}

pub fn is_csv(file: &Path) -> bool {
    file.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("csv") || extension.eq_ignore_ascii_case("tsv")
    })
}

/// Shows an error by its message, where returning it from `main` would show its fields.
pub fn exit(result: Result<()>) -> ExitCode {
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
