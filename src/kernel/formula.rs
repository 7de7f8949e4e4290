//! Kernel values as part of a formula.

use std::sync::Arc;

use super::{
    Kernel,
    function::{Closure, Kind},
};
use crate::{
    error::Result,
    formula::{Arithmetic, Formula, Function, Measure, Routine, Value, Work},
    linalg::{Matrix, Row},
};

impl Kernel {
    /// Adds to `formula` the kernel values between `x` and each of `points`. A precomputed kernel reads them from the
    /// given `columns` of `x`.
    pub(crate) fn write(
        &self,
        formula: &mut Formula,
        x: Value,
        points: &Arc<Matrix>,
        columns: &[usize],
    ) -> Result<Value> {
        x.require_width(points.ncols())?;
        let super::Function { kind, gamma, coef0 } = self.function();
        let outer = match kind {
            Kind::Precomputed => return Ok(formula.select(x, columns.iter().copied())),
            Kind::Custom(closure) => {
                return Ok(formula.routine(x, Custom { closure, points: points.clone() }, points.nrows()));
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
    points: Arc<Matrix>,
}

impl Routine for Custom {
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str {
        "a custom kernel"
    }

    fn reserve(&self, work: &mut Work) {
        work.values.reserve(2 * self.points.ncols());
    }

    fn run(&self, row: Row<'_>, work: &mut Work, out: &mut [f64]) {
        work.values.resize(2 * self.points.ncols(), 0.0);
        let (own, point) = work.values.split_at_mut(self.points.ncols());
        row.write_to(own);
        for (index, out) in out.iter_mut().enumerate() {
            self.points.entries(index).write_to(point);
            *out = (self.closure.0)(own, point);
        }
    }
}
