//! Chooses the threshold of a fire alarm, for which a miss costs fifty times as much as a false alarm. Draws
//! `alarm.svg`.

use maxmargin::{
    Result, datasets,
    metrics::{ConfusionMatrix, PrecisionRecallCurve, RocCurve, auc_interval},
    model_selection::{CrossValidation, train_test_split},
    plot::{self, Figure},
    prelude::*,
    threshold::Thresholded,
};

/// The cost of a false negative.
const MISS: f64 = 50.0;
/// The cost of a false positive.
const FALSE_ALARM: f64 = 1.0;

fn main() -> Result<()> {
    // One reading in ten comes from a fire.
    let mut centres = [[0.0, 0.0]; 10];
    centres[0] = [1.8, 1.4];
    let (x, cloud) = datasets::blobs(8000, &centres, 1.0, 0);
    let split = train_test_split(&x, cloud.mapv(|cloud| if cloud == 0 { "fire" } else { "calm" }), 0.5, 0)?;

    // The threshold is chosen on training rows, each scored by a model that had not seen it.
    let mut model = LogisticRegression::new();
    let scores =
        CrossValidation::new().out_of_fold_scores(&model, &split.x_train, &split.y_train)?.into_binary()?;
    let curve = RocCurve::new(&split.y_train, &scores)?;
    let cheapest = curve.lowest_cost(MISS, FALSE_ALARM)?;
    let (low, high) = auc_interval(&split.y_train, &scores, 0.95)?.bounds();
    println!("AUC {:.3}, 95% interval {low:.3} to {high:.3}", curve.auc());

    model.fit(&split.x_train, &split.y_train)?;
    let evaluate = |name: &str, threshold: f64| {
        let matrix = ConfusionMatrix::new(
            &split.y_test,
            Thresholded::new(model.clone(), threshold).predict(&split.x_test)?,
        )?;
        let counts = matrix.binary()?;
        let cost = MISS * counts.false_negatives() + FALSE_ALARM * counts.false_positives();
        println!(
            "\n{name}: threshold {threshold:.2}, TPR {:.3}, FPR {:.3}, cost {cost}\n{matrix}",
            counts.tpr()?,
            counts.fpr()?
        );
        Ok::<_, maxmargin::Error>(matrix)
    };
    evaluate("default", 0.0)?;
    evaluate("Youden's index", curve.youden().threshold())?;
    let matrix = evaluate("lowest cost", cheapest.threshold())?;

    let precision = PrecisionRecallCurve::new(&split.y_train, &scores)?;
    let plots = [
        plot::roc([("alarm", &curve)]),
        plot::precision_recall([("alarm", &precision)]),
        plot::confusion_matrix(&matrix)?,
    ];
    Figure::grid(plots, 3).with_marked_point(&cheapest).save("alarm.svg")
}
