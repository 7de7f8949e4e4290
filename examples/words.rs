//! Trains on labelled text, and prints the terms with the largest coefficients for each class.
//!
//!     cargo run --release --example words -- [FILE --text COLUMN]

mod common;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use maxmargin::{Result, prelude::*, preprocessing::TfIdf, text::CountVectorizer};

/// Made-up messages, written and labelled by a model.
const MESSAGES: &str = include_str!("messages.csv");
/// The number of top-weighted terms to print for each class.
const SHOWN_WORDS: usize = 8;

/// Tunes a logistic regression on the TF-IDF of words, with and without pairs of words.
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

fn run(arguments: Arguments) -> Result<()> {
    let mut reader = arguments.format.csv().with_text_columns([&*arguments.text]);
    if let Some(label) = arguments.label {
        reader = reader.with_label(label);
    }
    let records = match &arguments.file {
        Some(file) => reader.read_records_path(file)?,
        None => reader.read_records(MESSAGES.as_bytes())?,
    };

    let words = CountVectorizer::new().with_column(arguments.text).with_min_documents(2);
    let steps = [1, 2].map(|n| words.clone().with_word_ngrams(1, n).then(TfIdf::new().with_log_counts(true)));
    let mut search = GridSearch::new(steps.iter().flat_map(|step| {
        [1.0, 10.0, 100.0].map(|c| Pipeline::new(step.clone(), LogisticRegression::new().with_c(c)))
    }));
    search.fit(&records, records.labels()?)?;
    println!("{search}\n");

    let best = search.best()?;
    let terms = best.feature_names()?;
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
