//! The length and the checksum are put right, so that changes reach the decoder and its checks.
#![no_main]

use maxmargin::{
    discriminant::*, io::read_model, naive_bayes::*, ndarray::Array2, neighbors::Knn, perceptron::Perceptron, prelude::*,
};

/// The files in `tests/fixtures/v1`, which make good seeds, hold a model and two arrays.
type Fixture<M> = (M, Array2<f64>, Array2<f64>);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read_model::<Svc<usize>>(bytes);
    let Some(payload) = bytes.get(21..bytes.len().saturating_sub(4)) else { return };
    let mut file = [&b"maxmargin\x01\0\0\0"[..], &(payload.len() as u64).to_le_bytes(), payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    macro_rules! load_as {
        ($($model:ty),*) => {$(
            let _ = read_model::<Fixture<$model>>(&file[..]).and_then(|(model, ..)| model.predict(Array2::<f64>::eye(3)));
        )*};
    }
    load_as!(Svc<usize>, LinearSvc<usize>, LogisticRegression<usize>, Calibrated<Svc<usize>>);
    load_as!(Lda<usize>, Qda<usize>, Knn<usize>, Perceptron<usize>);
    load_as!(GaussianNb<usize>, MultinomialNb<usize>, BernoulliNb<usize>);
});
