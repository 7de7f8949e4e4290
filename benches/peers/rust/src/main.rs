//! Times linfa or smartcore, at its defaults, on a dense two-class job: `rust-peers LIBRARY FOLDER`.

use std::{env, error::Error, fs, path::Path, time::Instant};

use linfa::prelude::*;
use ndarray::{Array1, Array2};
use serde_json::{Value, json};
use smartcore::{
    linalg::basic::{arrays::Array, matrix::DenseMatrix},
    linear::logistic_regression::{LogisticRegression, LogisticRegressionParameters},
};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, library, folder] = &env::args().collect::<Vec<_>>()[..] else { return Err("usage: LIBRARY FOLDER".into()) };
    let read = |name| fs::read(Path::new(folder).join(name));
    let job: Value = serde_json::from_slice(&read("job.json")?)?;
    let values: Vec<f64> = read("values")?.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
    let labels: Vec<i32> = read("labels")?.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes)).collect();
    let (rows, width) = (labels.len(), values.len() / labels.len());
    let (c, gamma) = (job["c"].as_f64().ok_or("no c")?, job["gamma"].as_f64().ok_or("no gamma")?);
    let matrix = DenseMatrix::new(rows, width, values.clone(), false)?;
    let data = Dataset::new(Array2::from_shape_vec((rows, width), values)?, Array1::from_iter(labels.iter().map(|&y| y == 1)));

    let start = Instant::now();
    let mut answer = if library == "smartcore" {
        let model = LogisticRegression::fit(&matrix, &labels, LogisticRegressionParameters::default().with_alpha(1.0 / c))?;
        json!({ "coefficients": model.coefficients().iterator(0).collect::<Vec<_>>(), "intercepts": model.intercept().get((0, 0)) })
    } else if job["suite"] == "logistic" {
        let model = linfa_logistic::LogisticRegression::default().alpha(1.0 / c).fit(&data)?;
        let sign = if model.labels().pos.class { 1.0 } else { -1.0 };
        json!({ "coefficients": (model.params() * sign).to_vec(), "intercepts": sign * model.intercept() })
    } else {
        let model = linfa_svm::Svm::<f64, bool>::params().pos_neg_weights(c, c).gaussian_kernel(1.0 / gamma).eps(1e-3).fit(&data)?;
        let (support, coefficients): (Vec<usize>, Vec<f64>) = model.alpha.iter().copied().enumerate().filter(|term| term.1 != 0.0).unzip();
        json!({ "machines": [{ "classes": [0, 1], "support": support, "coefficients": coefficients, "intercept": -model.rho }] })
    };
    answer["seconds"] = json!(start.elapsed().as_secs_f64());
    println!("{answer}");
    Ok(())
}
