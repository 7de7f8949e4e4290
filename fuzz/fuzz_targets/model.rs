//! The length and the checksum are put right, so that changes reach the decoder and its checks. The files in
//! `tests/fixtures/v1` make good seeds.
#![no_main]

use maxmargin::{
    AnyLabel, AnyModel, AnyStep, Predictor, Result,
    io::{ModelFile, read_model},
    ndarray::Array2,
    prelude::*,
    svm::OneClassSvm,
};

/// Wider rows than this are the fuzzer's own allocation.
const MAX_WIDTH: usize = 1000;

fn predict(model: &AnyModel<AnyLabel>) -> Result<()> {
    let row = vec![1.0; model.feature_count()?.min(MAX_WIDTH)];
    let x = Array2::from_elem((2, row.len()), 1.0);
    let _ = (model.predict(&x), model.predict_proba(&x), model.to_string());
    let predictor = Predictor::new(model)?;
    let mut scratch = predictor.scratch();
    predictor.predict(&row[..], &mut scratch)?;
    predictor.predict_proba(&row[..], &mut scratch).map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read_model::<AnyModel<AnyLabel>>(bytes);
    let Some(payload) = bytes.get(21..bytes.len().saturating_sub(4)) else { return };
    let mut file = [&b"maxmargin\x01\0\0\0"[..], &(payload.len() as u64).to_le_bytes(), payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    let file = ModelFile::read(&file[..]).expect("all around the payload is right");
    let _ = file.model().and_then(|model| predict(&model));
    if let Some(x) = file.part::<Array2<f64>>() {
        let _ = file.part::<AnyStep>().map(|step| step.transform(&x));
        let _ = file.part::<OneClassSvm>().map(|model| model.decision_function(&x));
    }
});
