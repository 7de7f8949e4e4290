//! What loads must predict or refuse.
#![no_main]

use maxmargin::{io::read_libsvm_model, ndarray::Array2, prelude::*};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read_libsvm_model::<i32>(bytes, 3).and_then(|svc| svc.predict(Array2::<f64>::eye(3)));
});
