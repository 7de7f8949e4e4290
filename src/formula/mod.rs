//! A *formula* is a fitted model expressed as a computation graph: a list of simple operations on one row.
//!
//! Each model and step writes its formula once. `Predictor` runs the formula and the ONNX export translates it, so
//! neither needs code for particular models. The model's own batch prediction is the reference for both.

mod inputs;
mod operation;
mod outputs;
mod points;
pub(crate) mod run;

use std::sync::Arc;

pub(crate) use self::{
    inputs::{RecordInput, TermCounter},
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
    /// Appends the nodes that score the row `x` to `formula`, and returns the classifier's outputs.
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs>;
}

/// A step that can be written as a formula.
pub(crate) trait Step {
    /// Appends the nodes that transform the row `x` to `formula`, and returns the transformed row.
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value>;
}

/// A handle to a row that the formula computes: the output of one node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Value {
    /// The index of the node that computes the row.
    pub node: usize,
    pub width: usize,
    /// Whether the row may hold NaN for a missing value.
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

/// One operation of a formula, with its inputs and the width of its output.
#[derive(Clone)]
pub(crate) struct Node {
    pub operation: Operation,
    /// The rows that the operation reads. Their nodes come earlier in the formula.
    pub inputs: Vec<Value>,
    pub width: usize,
}

/// A computation graph for one row, with its nodes in the order of evaluation. The first node is the input.
pub(crate) struct Formula {
    pub nodes: Vec<Node>,
    /// For a model on records, what the columns of the input are computed from, in order.
    pub record_inputs: Vec<RecordInput>,
}

/// The number of nodes that [`Formula::new`] makes: the input, and its check.
const INPUT_NODES: usize = 2;

impl Formula {
    /// Starts a formula for rows of `width` columns, and returns it with the validated input row. Infinities are
    /// rejected, and so is NaN unless `accepts_missing` is set.
    pub(crate) fn new(width: usize, accepts_missing: bool) -> (Self, Value) {
        let mut formula = Self { nodes: Vec::new(), record_inputs: Vec::new() };
        let input = formula.push(Operation::Input, &[], width);
        let checked = formula.require(input, Condition::of_input(accepts_missing));
        (formula, Value { has_missing: accepts_missing, ..checked })
    }

    /// Widens the formula's input by the columns that `input` computes from a record, and returns those columns.
    pub(crate) fn record_input(&mut self, input: RecordInput) -> Result<Value> {
        let (first, count) = (self.nodes[0].width, input.width()?);
        let width = first + count;
        crate::linalg::csr::check_width(width)?;
        require_memory("the formula of a model", count)?;
        self.record_inputs.push(input);
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.inputs
                .iter_mut()
                .filter(|input| input.node < INPUT_NODES)
                .for_each(|input| input.width = width);
            if index < INPUT_NODES {
                node.width = width;
            }
        }
        // A later input may widen the row again, so this selection is needed even if it takes every column so far.
        let selection = operation::Selection { columns: (first..width).collect(), ascend: true };
        Ok(self.push(
            Operation::Select(selection),
            &[Value { node: INPUT_NODES - 1, width, has_missing: true }],
            count,
        ))
    }

    pub(crate) fn push(&mut self, operation: Operation, inputs: &[Value], width: usize) -> Value {
        let only_moves = matches!(operation, Operation::Select(_) | Operation::Join);
        let has_missing = only_moves && inputs.iter().any(|input| input.has_missing);
        self.nodes.push(Node { operation, inputs: inputs.to_vec(), width });
        Value { node: self.nodes.len() - 1, width, has_missing }
    }

    /// The indices of the nodes that `outputs` depend on, in the order of evaluation. The input node is left out.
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

    /// Prepares `x` as the input of a step or model. Adds a check for finite values if `x` may hold missing values and
    /// `accepts_missing` is `false`.
    pub(crate) fn validate_for(&mut self, x: Value, accepts_missing: bool) -> Value {
        if x.has_missing && !accepts_missing { self.require(x, Condition::Finite) } else { x }
    }

    /// Applies `arithmetic` to each column of `x` and the corresponding entry of `numbers`. Adds no node if that would
    /// change nothing.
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

    /// Applies `arithmetic` to every column of `x` and the same `number`.
    pub(crate) fn all(&mut self, x: Value, arithmetic: Arithmetic, number: f64) -> Result<Value> {
        self.each(x, arithmetic, std::iter::repeat_n(number, x.width))
    }

    /// Resets each column of `x` that was constant in training to its training value.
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

    /// Computes the `measure` between the row `x` and each of the fixed `rows`. The result has a column for each of
    /// `rows`.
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

    /// Computes Σ factorᵢ · dᵢ² + constant, where d = x − centre. If `project` is given, that linear map is applied to
    /// d first.
    pub(crate) fn quadratic(
        &mut self,
        x: Value,
        centre: ndarray::ArrayView1<'_, f64>,
        project: Option<&LinearModel>,
        (factors, constant): (Vec<f64>, f64),
    ) -> Result<Value> {
        let differences = self.each(x, Arithmetic::Add, centre.iter().map(|mean| -mean))?;
        let differences = project.map_or(Ok(differences), |project| self.linear(differences, project))?;
        let squares = self.map(differences.require_width(factors.len())?, Function::Power(2));
        Ok(self.push(Operation::Linear { weights: factors, intercepts: vec![constant] }, &[squares], 1))
    }

    pub(crate) fn sums(&mut self, x: Value, sums: impl IntoIterator<Item = Sum>) -> Value {
        let sums = Vec::from_iter(sums);
        let width = sums.len();
        self.push(Operation::Sums(sums), &[x], width)
    }

    /// Takes the given `columns` of `x`, in the order given. Each must be below the width of `x`.
    pub(crate) fn select(&mut self, x: Value, columns: impl IntoIterator<Item = usize>) -> Value {
        let columns = Vec::from_iter(columns);
        let width = columns.len();
        if columns.iter().copied().eq(0..x.width) {
            return x;
        }
        let ascend = columns.is_sorted_by(|a, b| a < b);
        self.push(Operation::Select(operation::Selection { columns, ascend }), &[x], width)
    }

    /// Concatenates the columns of `parts`.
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
