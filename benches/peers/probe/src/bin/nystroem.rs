//! Fits on every second row, times the transform of all, and scores the others.

use maxmargin::{AsFeatures, metrics::accuracy, prelude::*, preprocessing::Nystroem};
use serde_json::json;

const COMPONENTS: usize = 1000;

fn main() -> probe::Result<()> {
    let (job, x, y) = probe::read_job()?;
    let [even, odd] = [0, 1].map(|first| Vec::from_iter((first..y.len()).step_by(2)));
    let labels = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| y[row]));
    let mut step = Nystroem::new(Kernel::rbf().with_gamma(job.gamma), COMPONENTS);
    step.fit(x.as_features().select_rows(&even)?)?;
    let (seconds, features) = probe::best_time(|| step.transform(&x))?;
    let mut model = LogisticRegression::new().with_c(job.c);
    model.fit(features.as_features().select_rows(&even)?, labels(&even))?;
    let predicted = model.predict(features.as_features().select_rows(&odd)?)?;
    probe::print_answer(seconds, json!({ "accuracy": accuracy(labels(&odd), predicted)? }))
}
