//! What loads must predict or refuse.
#![no_main]

use maxmargin::{io::read_liblinear_model, ndarray::Array2, prelude::*};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read_liblinear_model::<i32>(bytes).and_then(|model| model.into_classifier().predict(Array2::<f64>::eye(2)));
});
