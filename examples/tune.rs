//! Tunes C and γ on handwritten digits, calibrates the best model, and draws `tune.svg`.

use maxmargin::{
    Result, datasets,
    metrics::{accuracy, multiclass_log_loss},
    model_selection::{rbf_grid, train_test_split},
    plot,
    prelude::*,
    preprocessing::MaxAbsScaler,
};

fn main() -> Result<()> {
    let (x, y) = datasets::digits();
    let split = train_test_split(&x, &y, 0.5, 0)?;
    let mut search = GridSearch::new(rbf_grid().map(|svc| Pipeline::new(MaxAbsScaler::new(), svc)));
    search.fit(&split.x_train, &split.y_train)?;
    println!("{search:.5}\n\ntest accuracy {:.4}", accuracy(&split.y_test, search.predict(&split.x_test)?)?);
    plot::grid_search(&search)?.save("tune.svg")?;

    let mut calibrated = Calibrated::new(search.into_best()?);
    calibrated.fit(&split.x_train, &split.y_train)?;
    let probabilities = calibrated.predict_proba(&split.x_test)?;
    println!(
        "test log loss {:.4}",
        multiclass_log_loss(&split.y_test, &probabilities, calibrated.classes()?)?
    );
    Ok(())
}
