//! Fits on the first four fifths of the rows, and labels the rest.

use maxmargin::{AsFeatures, prelude::*};
use serde_json::json;

fn main() -> probe::Result<()> {
    let (job, x, y) = probe::read_job()?;
    let rows: Vec<usize> = (0..y.len()).collect();
    let (training, rest) = rows.split_at((4 * y.len()).div_ceil(5));
    let (training, rest) = (x.as_features().select_rows(training)?, x.as_features().select_rows(rest)?);
    let (seconds, (report, svc)) = probe::best_time(|| {
        let mut svc = job.svc(job.c, job.gamma);
        Ok((svc.fit(&training, &y[..training.nrows()])?, svc))
    })?;
    let (predict_seconds, labels) = probe::best_time(|| svc.predict(&rest))?;
    let answer = json!({
        "converged": report.converged(),
        "machines": probe::machines(&svc)?,
        "labels": labels.to_vec(),
        "predict_seconds": predict_seconds,
    });
    probe::print_answer(seconds, answer)
}
