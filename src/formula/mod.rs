//! A fitted model as a list of simple operations on one row.
//!
//! Each model and step writes its formula once. `Predictor` runs it, and the ONNX export translates it, so neither knows any
//! model. The model's own code for batches is the reference for both.

mod operation;
mod outputs;
mod points;
pub(crate) mod run;

use std::sync::Arc;

pub(crate) use self::{
    operation::{Arithmetic, Condition, Function, Levels, Operation, Routine, Sum, Work},
    outputs::Outputs,
    points::{Measure, Points},
};
use crate::{
    classifier::linear_model::LinearModel,
    error::{Error, Result, require_length},
    linalg::{Matrix, constant::ConstantColumns},
    util::memory::require_memory,
};

/// A classifier that can be written as a formula.
pub(crate) trait Model {
    /// Adds what the model does with the row `x`.
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs>;
}

/// A step that can be written as a formula.
pub(crate) trait Step {
    /// Adds what the step does with the row `x`.
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value>;
}

/// A row that the formula computes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Value {
    /// The place of the node that gives it.
    pub node: usize,
    pub width: usize,
    /// Whether it may hold NaN for a missing value.
    has_missing: bool,
}

impl Value {
    pub(crate) fn require_width(self, expected: usize) -> Result<Self> {
        if self.width == expected {
            Ok(self)
        } else {
            Err(Error::WidthMismatch { expected, found: self.width })
        }
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub operation: Operation,
    /// They come before the node.
    pub inputs: Vec<Value>,
    pub width: usize,
}

/// The first node is the input.
pub(crate) struct Formula {
    pub nodes: Vec<Node>,
}

impl Formula {
    /// An empty formula, and its input once that has been checked.
    pub(crate) fn new(width: usize, accepts_missing: bool) -> (Self, Value) {
        let mut formula = Self { nodes: Vec::new() };
        let input = formula.push(Operation::Input, &[], width);
        let checked = formula.require(input, Condition::of_input(accepts_missing));
        (formula, Value { has_missing: accepts_missing, ..checked })
    }

    pub(crate) fn push(&mut self, operation: Operation, inputs: &[Value], width: usize) -> Value {
        let only_moves = matches!(operation, Operation::Select(_) | Operation::Join);
        let has_missing = only_moves && inputs.iter().any(|input| input.has_missing);
        self.nodes.push(Node { operation, inputs: inputs.to_vec(), width });
        Value { node: self.nodes.len() - 1, width, has_missing }
    }

    /// The nodes that `outputs` rest on, in their order and without the input.
    pub(crate) fn needed_for(&self, outputs: &[Value]) -> Vec<usize> {
        let mut is_needed = vec![false; self.nodes.len()];
        outputs.iter().for_each(|output| is_needed[output.node] = true);
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if is_needed[at] {
                node.inputs.iter().for_each(|input| is_needed[input.node] = true);
            }
        }
        (1..self.nodes.len()).filter(|&at| is_needed[at]).collect()
    }

    pub(crate) fn require(&mut self, x: Value, condition: Condition) -> Value {
        self.push(Operation::Require(condition), &[x], x.width)
    }

    /// `x`, as the input of something that may not accept missing values.
    pub(crate) fn admit(&mut self, x: Value, accepts_missing: bool) -> Value {
        if x.has_missing && !accepts_missing { self.require(x, Condition::Finite) } else { x }
    }

    /// Combines each column with a number of its own.
    pub(crate) fn each(
        &mut self,
        x: Value,
        arithmetic: Arithmetic,
        numbers: impl IntoIterator<Item = f64>,
    ) -> Result<Value> {
        require_memory("the formula of a model", 2 * x.width)?;
        let numbers = Vec::from_iter(numbers);
        x.require_width(numbers.len())?;
        if numbers.iter().all(|&number| number == arithmetic.neutral()) {
            return Ok(x);
        }
        Ok(self.push(Operation::Each(arithmetic, numbers), &[x], x.width))
    }

    /// Combines all columns with one number.
    pub(crate) fn all(&mut self, x: Value, arithmetic: Arithmetic, number: f64) -> Result<Value> {
        self.each(x, arithmetic, std::iter::repeat_n(number, x.width))
    }

    /// Puts the training value back into each constant column.
    pub(crate) fn restore(&mut self, x: Value, constants: &ConstantColumns) -> Result<Value> {
        if constants.is_none() {
            return Ok(x);
        }
        let width = x.require_width(constants.width())?.width;
        require_memory("the formula of a model", 2 * width)?;
        let mut factors = vec![1.0; width];
        let mut values = vec![0.0; width];
        for (column, value) in constants.iter() {
            factors[column] = 0.0;
            values[column] = value;
        }
        let cleared = self.each(x, Arithmetic::Multiply, factors)?;
        self.each(cleared, Arithmetic::Add, values)
    }

    pub(crate) fn map(&mut self, x: Value, function: Function) -> Value {
        self.push(Operation::Map(function), &[x], x.width)
    }

    /// Compares the row `x` with each of the fixed `rows`, and gives a column for each.
    pub(crate) fn compare(&mut self, x: Value, rows: &Arc<Matrix>, measure: Measure) -> Result<Value> {
        x.require_width(rows.ncols())?;
        Ok(self.push(Operation::Compare(Arc::new(Points::new(rows, measure)?)), &[x], rows.nrows()))
    }

    pub(crate) fn unit_length(&mut self, x: Value) -> Value {
        self.push(Operation::UnitLength, &[x], x.width)
    }

    pub(crate) fn linear(&mut self, x: Value, model: &LinearModel) -> Result<Value> {
        let (outputs, width) = model.coefficients.dim();
        x.require_width(width)?;
        require_length("intercepts", model.intercepts.len(), outputs)?;
        require_memory("the formula of a model", outputs * width)?;
        let (weights, intercepts) = (model.coefficients.iter().copied().collect(), model.intercepts.to_vec());
        Ok(self.push(Operation::Linear { weights, intercepts }, &[x], outputs))
    }

    /// Σ factor · (x − centre)² + constant, where `project` may first change the differences.
    pub(crate) fn quadratic(
        &mut self,
        x: Value,
        centre: ndarray::ArrayView1<'_, f64>,
        project: Option<&LinearModel>,
        (factors, constant): (Vec<f64>, f64),
    ) -> Result<Value> {
        let steps = self.each(x, Arithmetic::Add, centre.iter().map(|mean| -mean))?;
        let steps = project.map_or(Ok(steps), |project| self.linear(steps, project))?;
        let squares = self.map(steps.require_width(factors.len())?, Function::Power(2));
        Ok(self.push(Operation::Linear { weights: factors, intercepts: vec![constant] }, &[squares], 1))
    }

    pub(crate) fn sums(&mut self, x: Value, sums: impl IntoIterator<Item = Sum>) -> Value {
        let sums = Vec::from_iter(sums);
        let width = sums.len();
        self.push(Operation::Sums(sums), &[x], width)
    }

    /// The `columns` must be below the width.
    pub(crate) fn select(&mut self, x: Value, columns: impl IntoIterator<Item = usize>) -> Value {
        let columns = Vec::from_iter(columns);
        let width = columns.len();
        if columns.iter().copied().eq(0..x.width) {
            return x;
        }
        let ascend = columns.is_sorted_by(|a, b| a < b);
        self.push(Operation::Select(operation::Selection { columns, ascend }), &[x], width)
    }

    /// The parts side by side.
    pub(crate) fn join(&mut self, parts: &[Value]) -> Result<Value> {
        let width = parts.iter().map(|part| part.width).fold(0, usize::saturating_add);
        crate::linalg::csr::check_width(width)?;
        Ok(match Vec::from_iter(parts.iter().copied().filter(|part| part.width > 0))[..] {
            [] => parts[0],
            [only] => only,
            ref parts => self.push(Operation::Join, parts, width),
        })
    }

    pub(crate) fn routine(&mut self, x: Value, routine: impl Routine + 'static, width: usize) -> Value {
        self.push(Operation::Routine(Arc::new(routine)), &[x], width)
    }
}
