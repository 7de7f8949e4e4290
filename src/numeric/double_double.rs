//! Sums of products with twice the precision of `f64` (Ogita, Rump and Oishi, 2005), for sums whose terms cancel.

#[derive(Clone, Copy, Default)]
pub(crate) struct DoubleDouble {
    sum: f64,
    /// The accumulated rounding error of `sum`.
    error: f64,
}

impl DoubleDouble {
    #[inline]
    pub(crate) fn add_product(&mut self, a: f64, b: f64) {
        let term = a * b;
        let sum = self.sum + term;
        let taken = sum - self.sum;
        self.error += a.mul_add(b, -term) + ((self.sum - (sum - taken)) + (term - taken));
        self.sum = sum;
    }

    pub(crate) fn add_multiple(&mut self, factor: f64, other: Self) {
        self.add_product(factor, other.sum);
        self.add_product(factor, other.error);
    }

    pub(crate) fn value(self) -> f64 {
        self.sum + self.error
    }
}
