//! Tunes C and γ on handwritten digits with 40 random candidates and successive halving, and writes `search.csv`.

use maxmargin::{datasets, prelude::*, preprocessing::MaxAbsScaler};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut log_uniform = |low: f64, high: f64| random.random_range(low.ln()..high.ln()).exp();
    let candidates = (0..40).map(|_| {
        let kernel = Kernel::rbf().with_gamma(log_uniform(1e-3, 10.0));
        Pipeline::new(MaxAbsScaler::new(), Svc::new().with_c(log_uniform(0.1, 1e3)).with_kernel(kernel))
    });
    let (x, y) = datasets::digits();
    let mut search = GridSearch::new(candidates).with_halving(3);
    search.fit(&x, &y)?;
    println!("{search:.5}");
    Ok(search.write_csv(std::fs::File::create("search.csv")?)?)
}
