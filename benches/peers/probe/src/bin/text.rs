use maxmargin::{AsFeatures, prelude::*, preprocessing::TfIdf, text::CountVectorizer};
use serde_json::json;

fn main() -> probe::Result<()> {
    let file = std::env::args().nth(1).ok_or("usage: text FILE")?;
    let documents: Vec<String> = serde_json::from_slice(&std::fs::read(file)?)?;
    let (seconds, matrix) =
        probe::best_time(|| TfIdf::new().fit_transform(CountVectorizer::new().fit_transform(&documents)?))?;
    let vector: Vec<f64> = (0..matrix.ncols()).map(|column| (column as f64).sin()).collect();
    let features = matrix.as_features();
    let mut reader = features.reader();
    let products: Vec<f64> = (0..matrix.nrows()).map(|row| reader.row(row).dot(&vector)).collect();
    probe::print_answer(seconds, json!({ "terms": matrix.ncols(), "products": products }))
}
