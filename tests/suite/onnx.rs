//! Exports every kind, with the results that it must give. `tests/onnx/check.py` then runs them in onnxruntime and tract.

use std::path::Path;

use maxmargin::{
    AnyLabel, AnyModel, Label,
    io::{save_onnx, write_onnx},
    ndarray::Array2,
    prelude::*,
    preprocessing::OneHotEncoder,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    combinations::{ROUNDING, Trial},
    common::*,
    seeds::Dice,
    zoo::*,
};

/// So many models of the sweep of combinations are exported too.
const COMBINATIONS: u64 = 300;
/// How far the other models' results may differ.
const WITHIN: f64 = 1e-9;

fn export<L: Label + Into<AnyLabel> + Serialize>(
    file: &Path,
    name: &str,
    model: &AnyModel<L>,
    x: &Array2<f64>,
    within: f64,
) {
    save_onnx(model, file.with_extension("onnx")).expect(name);
    // JSON has no NaN or infinity.
    let texts = |x: &Array2<f64>| Vec::from_iter(x.outer_iter().map(|row| row.map(f64::to_string).to_vec()));
    let with_value = |value: f64| {
        let mut row = column(&x.row(0).to_vec()).reversed_axes();
        row[[0, 0]] = value;
        row
    };
    let refused = [f64::NAN, f64::INFINITY, -0.5, 77.0]
        .map(with_value)
        .into_iter()
        .filter(|row| model.predict(row).is_err());
    let expected = json!({
        "name": name,
        "within": within,
        "x": texts(x),
        "label": model.predict(x).unwrap().to_vec(),
        "scores": texts(&scores(model, x)),
        "probabilities": model.predict_proba(x).ok().as_ref().map(texts),
        "refused": Vec::from_iter(refused.map(|row| texts(&row))),
    });
    std::fs::write(file.with_extension("json"), expected.to_string()).unwrap();
}

#[test]
fn every_kind_is_exported_or_named() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("onnx");
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    for (at, Animal { name, model, x }) in zoo().iter().enumerate() {
        match ["Knn", "custom"].into_iter().find(|kind| name.contains(kind)) {
            Some(kind) => assert_fails(write_onnx(model, Vec::new()), kind),
            None => export(&folder.join(at.to_string()), name, model, x, WITHIN),
        }
    }

    for seed in 0..COMBINATIONS {
        let trial = Trial::new(&mut Dice::new(seed)).unwrap();
        let name = format!("{} of seed {seed}", trial.model.describe());
        if trial.is_reproducible() && !trial.has_neighbours() {
            export(&folder.join(format!("seed{seed}")), &name, &trial.model, &trial.later.x, ROUNDING);
        }
    }

    let (x, svc) = (column(&[0.0, 2.0]), || Svc::new());
    let strict = Pipeline::new(OneHotEncoder::new().with_unseen_refused(true), svc());
    export(&folder.join("texts"), "texts", &fitted(strict.into(), &x, ["nä", "ja"]), &x, WITHIN);
    export(&folder.join("truths"), "truths", &fitted(Svc::new().into(), &x, [true, false]), &x, WITHIN);
    export(&folder.join("floats"), "floats", &fitted(Svc::new().into(), &x, [0.5, -1.0]), &x, WITHIN);
    let far = column(&[-30.0, 30.0]);
    export(&folder.join("far"), "far rows", &fitted(Svc::new().into(), &x, [0.5, -1.0]), &far, WITHIN);
    assert_fails(write_onnx(&fitted(Svc::new().into(), &x, [0, u64::MAX]), Vec::new()), "labels");
    assert_fails(write_onnx(&Svc::<i32>::new().into(), Vec::new()), "not fitted");
}

#[test]
#[cfg(feature = "io")]
fn a_schema_tells_another_language_how_to_encode_a_record() {
    use maxmargin::{
        io::{CsvReader, Missing, save_onnx_with_schema},
        preprocessing::Imputer,
    };

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("onnx").with_extension("tables");
    std::fs::create_dir_all(&folder).unwrap();
    let text = "age,town,floor,buys\n41,Ayr,1,yes\n,Bath,2,no\n52,,1,yes\n30,Köln,3,no";
    let records = [
        json!({ "age": 41, "town": "Ayr", "floor": "1" }),
        json!({ "age": null, "town": "bath", "floor": 2 }),
        json!({ "age": 52, "town": null, "floor": 3.0 }),
        json!({ "age": 30, "town": " Köln", "floor": 1 }),
        json!({ "age": 30, "town": "Cork", "floor": 1 }),
    ];
    let readers = [
        CsvReader::new().with_category_codes(true).with_missing(Missing::Keep),
        CsvReader::new().with_text_encoded(true).with_missing(Missing::FillMean),
        CsvReader::new().with_reference_levels(true).with_missing(Missing::Keep),
    ];
    for (at, reader) in readers.iter().enumerate() {
        let table = reader.clone().with_categorical(["floor"]).read(text.as_bytes()).unwrap();
        let (x, file) = (table.features(), folder.join(format!("{at}.onnx")));
        let model =
            fitted(AnyModel::from(Pipeline::new(Imputer::mean(), Svc::new())), x, table.labels().unwrap());
        save_onnx_with_schema(&model, table.schema(), &file).unwrap();
        let encoded = records.iter().map(|record| {
            let cells = record.as_object().unwrap();
            Some(Vec::from_iter(table.schema().encode_record(cells).ok()?.iter().map(f64::to_string)))
        });
        let expected = json!({ "records": records, "x": Vec::from_iter(encoded) });
        std::fs::write(file.with_extension("json"), expected.to_string()).unwrap();

        let narrow = fitted(AnyModel::from(Svc::new()), column(&[0.0, 2.0]), [0, 1]);
        assert_fails(save_onnx_with_schema(&narrow, table.schema(), &file), "columns but the fit had 1");
    }
}

#[test]
#[cfg(feature = "io")]
fn a_model_on_records_describes_its_inputs_unasked() {
    use maxmargin::{
        Predictor, RowBuffer,
        io::{CsvReader, save_onnx},
    };

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("onnx").with_extension("tables");
    std::fs::create_dir_all(&folder).unwrap();
    let text =
        "age,town,joined,seen,buys\n41,Ayr,2024-01-05,5/1/2024,yes\n,Bath,2024-02-01T06:00Z,9/2/2024,no";
    let records = CsvReader::new().read_records(text.as_bytes()).unwrap();
    let model =
        Pipeline::new(TableEncoder::new().with_date_format(["seen"], "%d/%m/%Y"), LogisticRegression::new());
    let model = fitted(AnyModel::from(model), &records, records.labels().unwrap());
    let file = folder.join("records.onnx");
    save_onnx(&model, &file).unwrap();
    let record =
        [("age", "47"), ("town", "Cork"), ("joined", "2024-03-01T12:00+06:00"), ("seen", "29/2/2024")];
    let (mut buffer, predictor) = (RowBuffer::default(), Predictor::new(&model).unwrap());
    let row = predictor.encode(&record, &mut buffer).unwrap();
    assert_eq!(row.values(), [47.0, 19_783.25, 19_782.0, 2.0]);
    let probabilities = predictor.predict_proba(row, &mut predictor.scratch()).unwrap().to_vec();
    let row = Vec::from_iter(row.values().iter().map(f64::to_string));
    let expected = json!({ "records": [std::collections::BTreeMap::from(record)], "x": [row], "probabilities": probabilities });
    std::fs::write(file.with_extension("json"), expected.to_string()).unwrap();
}
