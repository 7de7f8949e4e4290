//! Builds an ONNX graph. Every tensor other than a constant has one row for each row of the input.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    ops,
};

use super::{
    proto::{self, Attribute, DOUBLE, INT_ATTRIBUTE, INT64, ValueInfo},
    stream::{Constant, Data},
};
use crate::formula::Sum;

/// Sparse sums are always written as one dense matrix if it has at most this many entries. One product needs fewer
/// nodes than a gather and a product for each sum.
const SMALL_MATRIX_ENTRIES: usize = 1 << 16;
/// A larger set of sums is written as one dense matrix only if it has at most this many entries for each term. This
/// limits the space that zeros take in the file.
const MAX_ENTRIES_PER_TERM: usize = 4;

#[derive(Default)]
pub(super) struct Graph {
    names: Cell<usize>,
    nodes: RefCell<Vec<proto::Node>>,
    constants: RefCell<Vec<Constant>>,
    /// The ids of one-column tensors that are positive in the rows that the model rejects.
    rejections: RefCell<Vec<usize>>,
}

/// A value in the graph. Its methods and arithmetic operators add nodes to the graph, and broadcast as in NumPy.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'g> {
    pub graph: &'g Graph,
    id: usize,
}

impl Graph {
    /// Creates a tensor with a new name, which no node computes yet. The first one created is the graph's input.
    pub(super) fn fresh(&self) -> Tensor<'_> {
        Tensor { graph: self, id: self.names.replace(self.names.get() + 1) }
    }

    pub(super) fn constant(&self, header: proto::Tensor, data: Data, shape: &[usize]) -> Tensor<'_> {
        let constant = self.fresh();
        let dims = shape.iter().map(|&length| length as i64).collect();
        self.constants
            .borrow_mut()
            .push(Constant { header: proto::Tensor { name: constant.name(), dims, ..header }, data });
        constant
    }

    pub(super) fn doubles(&self, data: Data, shape: &[usize]) -> Tensor<'_> {
        self.constant(proto::Tensor { data_type: DOUBLE, ..Default::default() }, data, shape)
    }

    pub(super) fn integers(&self, values: impl IntoIterator<Item = i64>, shape: &[usize]) -> Tensor<'_> {
        let data = Data::Bytes(values.into_iter().flat_map(i64::to_le_bytes).collect());
        self.constant(proto::Tensor { data_type: INT64, ..Default::default() }, data, shape)
    }

    pub(super) fn number(&self, value: f64) -> Tensor<'_> {
        self.doubles(Data::Doubles(vec![value]), &[])
    }

    /// A constant vector with one value for each column, which broadcasts over the rows.
    pub(super) fn row(&self, values: impl Into<Vec<f64>>) -> Tensor<'_> {
        let values = values.into();
        let shape = [values.len()];
        self.doubles(Data::Doubles(values), &shape)
    }

    pub(super) fn node(
        &self,
        op_type: &str,
        inputs: &[Tensor<'_>],
        attributes: &[(&str, i64)],
    ) -> Tensor<'_> {
        let attribute = |&(name, value): &(&str, i64)| Attribute {
            name: name.into(),
            integer: Some(value),
            kind: INT_ATTRIBUTE,
        };
        let output = self.fresh();
        self.nodes.borrow_mut().push(proto::Node {
            inputs: inputs.iter().map(|input| input.name()).collect(),
            output: output.name(),
            // onnxruntime derives the names of fused nodes from these names, and rejects duplicates.
            name: output.name(),
            op_type: op_type.into(),
            attributes: attributes.iter().map(attribute).collect(),
        });
        output
    }

    fn change_last_node(&self, change: impl FnOnce(&mut proto::Node)) {
        if let Some(node) = self.nodes.borrow_mut().last_mut() {
            change(node);
        }
    }

    pub(super) fn join(&self, parts: &[Tensor<'_>]) -> Tensor<'_> {
        self.node("Concat", parts, &[("axis", 1)])
    }

    /// A boolean column that is true in the rows that the model rejects.
    pub(super) fn is_rejected(&self) -> Tensor<'_> {
        let counts = self.rejections.take().into_iter().map(|id| Tensor { graph: self, id });
        counts.reduce(ops::Add::add).expect("every formula checks its input").with("Greater", 0.0)
    }

    /// Returns the graph and its constants, without anything that the outputs do not depend on. A node whose result is
    /// unused makes onnxruntime before 1.19 overwrite other results.
    pub(super) fn finish(&self, input: ValueInfo, outputs: Vec<ValueInfo>) -> (proto::Graph, Vec<Constant>) {
        let mut needed: HashSet<String> = outputs.iter().map(|output| output.name.clone()).collect();
        let (mut nodes, mut constants) = (self.nodes.take(), self.constants.take());
        for node in nodes.iter().rev() {
            if needed.contains(&node.output) {
                needed.extend(node.inputs.iter().cloned());
            }
        }
        nodes.retain(|node| needed.contains(&node.output));
        constants.retain(|constant| needed.contains(&constant.header.name));
        (proto::Graph { nodes, name: "classifier".into(), inputs: vec![input], outputs }, constants)
    }
}

/// An operand of a node: a tensor, or a number that becomes a scalar constant.
pub(super) trait Operand<'g>: Copy {
    fn within(self, graph: &'g Graph) -> Tensor<'g>;
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn within(self, _: &'g Graph) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn within(self, graph: &'g Graph) -> Tensor<'g> {
        graph.number(self)
    }
}

impl<'g> Tensor<'g> {
    pub(super) fn name(self) -> String {
        if self.id == 0 { "x".into() } else { format!("t{}", self.id) }
    }

    /// Makes this tensor an output of the graph, called `name`.
    pub(super) fn output(self, name: &str, element_type: i32, shape: &[Option<usize>]) -> ValueInfo {
        self.map("Identity");
        self.graph.change_last_node(|node| node.output = name.into());
        ValueInfo::new(name, element_type, shape)
    }

    /// Applies the unary operator `op_type` to this tensor.
    pub(super) fn map(self, op_type: &str) -> Self {
        self.graph.node(op_type, &[self], &[])
    }

    /// Applies the binary operator `op_type` to this tensor and `other`.
    pub(super) fn with(self, op_type: &str, other: impl Operand<'g>) -> Self {
        self.graph.node(op_type, &[self, other.within(self.graph)], &[])
    }

    /// Selects `yes` where this boolean tensor is true, and `no` elsewhere.
    pub(super) fn choose(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        self.graph.node("Where", &[self, yes.within(self.graph), no.within(self.graph)], &[])
    }

    pub(super) fn cast(self, element_type: i32) -> Self {
        self.graph.node("Cast", &[self], &[("to", element_type.into())])
    }

    /// Reduces each row of this matrix to one column with the operator `reduction`. The axis is given as 1, because
    /// onnxruntime 1.17 to 1.19 misread −1 for an empty batch.
    pub(super) fn across(self, reduction: &str) -> Self {
        self.with(reduction, self.graph.integers([1], &[1]))
    }

    /// Sums over the last of three axes, which leaves a matrix.
    pub(super) fn sum_over_third_axis(self) -> Self {
        self.with("ReduceSum", self.graph.integers([2], &[1])).reshaped("Squeeze", 2)
    }

    /// Adds (`Unsqueeze`) or removes (`TieBreak`) an `axis` of length 1, depending on `op_type`.
    pub(super) fn reshaped(self, op_type: &str, axis: i64) -> Self {
        self.with(op_type, self.graph.integers([axis], &[1]))
    }

    /// Selects `positions` along the second axis. In the result, that axis is replaced by the axes of `shape`.
    pub(super) fn gather(self, positions: impl IntoIterator<Item = usize>, shape: &[usize]) -> Self {
        let positions = self.graph.integers(positions.into_iter().map(|position| position as i64), shape);
        self.graph.node("Gather", &[self, positions], &[("axis", 1)])
    }

    pub(super) fn columns(self, columns: &[usize]) -> Self {
        self.gather(columns.iter().copied(), &[columns.len()])
    }

    /// The dot product of each row with each row of `weights`. It uses `Gemm`, because runtimes may round a factor next
    /// to `MatMul` to `f32`.
    pub(super) fn times_transposed(self, weights: Data, shape: [usize; 2]) -> Self {
        self.graph.node("Gemm", &[self, self.graph.doubles(weights, &shape)], &[("transB", 1)])
    }

    /// Computes one column for each of the weighted `sums` of this tensor's `width` columns.
    pub(super) fn sums(self, width: usize, sums: Vec<Sum>) -> Self {
        let (count, terms) = (sums.len(), sums.iter().map(|sum| sum.columns.len()).sum::<usize>());
        if count.saturating_mul(width) <= SMALL_MATRIX_ENTRIES.max(terms.saturating_mul(MAX_ENTRIES_PER_TERM))
        {
            return self.times_transposed(Data::Sums(sums, width), [count, width]);
        }
        let one = |Sum { columns, factors }: Sum| {
            let own = self.gather(columns.iter().map(|&column| column as usize), &[columns.len()]);
            own.times_transposed(Data::Doubles(factors), [1, columns.len()])
        };
        self.graph.join(&Vec::from_iter(sums.into_iter().map(one)))
    }

    /// Whether each element is NaN. It relies on every comparison with NaN being false, because some runtimes lack
    /// `IsNaN` and `IsInf` for `f64`.
    pub(super) fn is_nan(self) -> Self {
        self.with("GreaterOrEqual", f64::NEG_INFINITY).map("Not")
    }

    pub(super) fn is_not_finite(self) -> Self {
        self.map("Abs").with("Less", f64::INFINITY).map("Not")
    }

    /// Marks as rejected every row in which this boolean matrix has a true element.
    pub(super) fn reject(self) {
        let count = self.cast(DOUBLE).across("ReduceSum");
        self.graph.rejections.borrow_mut().push(count.id);
    }
}

macro_rules! arithmetic {
    ($($operator:ident::$method:ident),*) => {$(
        impl<'g, T: Operand<'g>> ops::$operator<T> for Tensor<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(stringify!($operator), other)
            }
        }

        impl<'g> ops::$operator<Tensor<'g>> for f64 {
            type Output = Tensor<'g>;

            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                other.graph.number(self).with(stringify!($operator), other)
            }
        }
    )*};
}
arithmetic!(Add::add, Sub::sub, Mul::mul, Div::div);
