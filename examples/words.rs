//! Trains on labelled text, and prints the terms with the largest coefficients for each class.
//!
//!     cargo run --release --example words -- [FILE --text COLUMN]

mod common;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use maxmargin::{Result, io::Table, prelude::*, preprocessing::TfIdf, text::CountVectorizer};

/// Made-up messages, written and labelled by a model.
const MESSAGES: &str = include_str!("messages.csv");
/// The number of top-weighted terms to print for each class.
const SHOWN_WORDS: usize = 8;

/// Tunes a logistic regression on the TF-IDF of words and pairs of words.
#[derive(Parser)]
struct Arguments {
    /// A CSV file [default: a few made-up messages]
    file: Option<PathBuf>,
    /// The column of the text
    #[arg(long, default_value = "text")]
    text: String,
    /// The column of the labels [default: the last column other than the text]
    #[arg(long)]
    label: Option<String>,
    #[command(flatten)]
    format: common::Format,
}

fn load(arguments: &Arguments) -> Result<Table> {
    // `[0; 0]` is an empty list of feature columns, so any column other than the text and the label is ignored.
    let mut reader = arguments.format.csv().with_columns([0; 0]).with_text_columns([&*arguments.text]);
    if let Some(label) = &arguments.label {
        reader = reader.with_label(label.as_str());
    }
    match &arguments.file {
        Some(file) => reader.read_path(file),
        None => reader.read(MESSAGES.as_bytes()),
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let table = load(&arguments)?;
    let mut words = CountVectorizer::new().with_word_ngrams(1, 2);
    let counts = words.fit_transform(table.text(&arguments.text)?)?;
    println!("{} documents, {} terms\n", counts.nrows(), counts.ncols());

    // `TfIdf` is refitted within each fold, and drops the terms that occur only in held-out rows.
    let step = TfIdf::new().with_log_counts(true).with_min_documents(2);
    let mut search = GridSearch::new(
        [1.0, 10.0, 100.0].map(|c| Pipeline::new(step.clone(), LogisticRegression::new().with_c(c))),
    );
    search.fit(&counts, table.labels()?)?;
    println!("{search}\n");

    let best = search.best()?;
    let terms = best.output_names(words.terms()?)?;
    for class in best.classes()? {
        let strongest = best.model().strongest_features(class, &terms, SHOWN_WORDS)?;
        let top_terms: Vec<&str> = strongest.iter().map(|&(term, _)| term).collect();
        println!("{class}: {}", top_terms.join(", "));
    }
    Ok(())
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}
