//! Kernel values as part of a formula.

use ndarray::Array2;

use super::{
    Kernel,
    function::{Closure, Kind},
};
use crate::{
    error::Result,
    formula::{Arithmetic, Formula, Function, Measure, Routine, Value, Work},
    linalg::{Row, features::Features},
};

impl Kernel {
    /// The values between `x` and each of `points`. A precomputed kernel has them in these `columns` of `x`.
    pub(crate) fn write(
        &self,
        formula: &mut Formula,
        x: Value,
        points: &Features<'_>,
        columns: &[usize],
    ) -> Result<Value> {
        x.require_width(points.ncols())?;
        let super::Function { kind, gamma, coef0 } = self.function();
        let outer = match kind {
            Kind::Precomputed => return Ok(formula.select(x, columns.iter().copied())),
            Kind::Custom(closure) => {
                return Ok(formula.routine(x, Custom { closure, points: points.to_dense() }, points.nrows()));
            }
            Kind::Linear => return formula.compare(x, points, Measure::Product),
            Kind::Rbf => return formula.compare(x, points, Measure::Rbf(gamma)),
            Kind::Polynomial(degree) => Function::Power(degree),
            Kind::Sigmoid => Function::Tanh,
        };
        let products = formula.compare(x, points, Measure::Product)?;
        let scaled = formula.all(products, Arithmetic::Multiply, gamma)?;
        let inner = formula.all(scaled, Arithmetic::Add, coef0)?;
        Ok(formula.map(inner, outer))
    }
}

struct Custom {
    closure: Closure,
    points: Array2<f64>,
}

impl Routine for Custom {
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str {
        "a custom kernel"
    }

    fn reserve(&self, work: &mut Work) {
        work.values.reserve(self.points.ncols());
    }

    fn run(&self, row: Row<'_>, work: &mut Work, out: &mut [f64]) {
        let row = row.dense(self.points.ncols(), &mut work.values);
        for (out, point) in out.iter_mut().zip(self.points.outer_iter()) {
            *out = (self.closure.0)(row, point.to_slice().expect("the points are row-major"));
        }
    }
}
