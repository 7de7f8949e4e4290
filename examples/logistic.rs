//! Prints the coefficient table of an unpenalised logistic regression that predicts whether a tumour is malignant.

use maxmargin::{Result, datasets, ndarray::Axis, prelude::*};

fn main() -> Result<()> {
    let ((x, y), names, chosen) =
        (datasets::breast_cancer(), datasets::breast_cancer_feature_names(), [0, 1, 4, 8]);
    let mut model = LogisticRegression::new().with_c(f64::INFINITY);
    model.fit(x.select(Axis(1), &chosen), &y)?;
    println!("The log-odds of {:?}:\n", model.classes()?[1]);
    println!("{}", model.inference()?.with_feature_names(chosen.map(|column| &names[column]))?);

    if let Err(error) = model.fit(&x, &y) {
        println!("\nWith all 30 columns: {error}");
    }
    Ok(())
}
