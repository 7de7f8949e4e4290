//! Builds an ONNX graph. A tensor has a row for each row of the input, unless it is a constant.

use std::{
    cell::{Cell, RefCell},
    ops,
};

use super::proto::{self, Attribute, DOUBLE, GRAPH_ATTRIBUTE, INT_ATTRIBUTE, INT64, ValueInfo};
use crate::error::{Error, Result};

/// The most bytes of a protocol buffer.
const MAX_BYTES: usize = i32::MAX as usize;

/// Checks the size of a file, or of a part of one before it is made.
pub(super) fn require_fits(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::too_large(
            "bytes in an ONNX file",
            MAX_BYTES,
            "use a smaller model, or a `Predictor`",
        ));
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Graph {
    names: Cell<usize>,
    nodes: RefCell<Vec<proto::Node>>,
    constants: RefCell<Vec<proto::Tensor>>,
}

/// Its operators add nodes to the graph. They broadcast as numpy's do.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'g> {
    pub graph: &'g Graph,
    id: usize,
}

impl Graph {
    /// A tensor that nothing computes yet. The first is the input.
    pub(super) fn fresh(&self) -> Tensor<'_> {
        Tensor { graph: self, id: self.names.replace(self.names.get() + 1) }
    }

    pub(super) fn constant(&self, tensor: proto::Tensor, shape: &[usize]) -> Tensor<'_> {
        let constant = self.fresh();
        let dims = shape.iter().map(|&length| length as i64).collect();
        self.constants.borrow_mut().push(proto::Tensor { name: constant.name(), dims, ..tensor });
        constant
    }

    pub(super) fn doubles(&self, values: &[f64], shape: &[usize]) -> Tensor<'_> {
        let raw_data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.constant(proto::Tensor { data_type: DOUBLE, raw_data, ..Default::default() }, shape)
    }

    pub(super) fn integers(&self, values: impl IntoIterator<Item = i64>, shape: &[usize]) -> Tensor<'_> {
        let raw_data = values.into_iter().flat_map(i64::to_le_bytes).collect();
        self.constant(proto::Tensor { data_type: INT64, raw_data, ..Default::default() }, shape)
    }

    pub(super) fn number(&self, value: f64) -> Tensor<'_> {
        self.doubles(&[value], &[])
    }

    /// A number for each column.
    pub(super) fn row(&self, values: &[f64]) -> Tensor<'_> {
        self.doubles(values, &[values.len()])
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
            graph: None,
            kind: INT_ATTRIBUTE,
        };
        let output = self.fresh();
        self.nodes.borrow_mut().push(proto::Node {
            inputs: inputs.iter().map(|input| input.name()).collect(),
            output: output.name(),
            name: String::new(),
            op_type: op_type.into(),
            attributes: attributes.iter().map(attribute).collect(),
        });
        output
    }

    fn change_last_node(&self, change: impl FnOnce(&mut proto::Node)) {
        self.nodes.borrow_mut().last_mut().map(change);
    }

    pub(super) fn join(&self, parts: &[Tensor<'_>]) -> Tensor<'_> {
        self.node("Concat", parts, &[("axis", 1)])
    }

    /// Applies `step` to a state of this `width`, at most so many `times`. It gives the next state, and whether to go on.
    pub(super) fn repeat<'g>(
        &'g self,
        times: usize,
        (state, width): (Tensor<'g>, usize),
        step: impl FnOnce(Tensor<'g>) -> (Tensor<'g>, Tensor<'g>),
    ) -> Tensor<'g> {
        let outer_nodes = self.nodes.take();
        let [turn, went_on, before] = [(); 3].map(|()| self.fresh());
        let (after, goes_on) = step(before);
        let flag = |tensor: Tensor<'_>| ValueInfo::new(&tensor.name(), proto::BOOL, &[]);
        let rows = |tensor: Tensor<'_>| ValueInfo::new(&tensor.name(), DOUBLE, &[None, Some(width)]);
        let body = proto::Graph {
            nodes: self.nodes.replace(outer_nodes),
            name: format!("step of {}", state.name()),
            initializers: Vec::new(),
            inputs: vec![ValueInfo::new(&turn.name(), INT64, &[]), flag(went_on), rows(before)],
            outputs: vec![flag(goes_on), rows(after)],
        };
        let starts = self.integers([1], &[]).cast(proto::BOOL);
        let last = self.node("Loop", &[self.integers([times as i64], &[]), starts, state], &[]);
        let body = Attribute { name: "body".into(), integer: None, graph: Some(body), kind: GRAPH_ATTRIBUTE };
        self.change_last_node(|node| node.attributes.push(body));
        last
    }

    /// All that has been added.
    pub(super) fn finish(&self, input: ValueInfo, outputs: Vec<ValueInfo>) -> proto::Graph {
        let (nodes, initializers) = (self.nodes.take(), self.constants.take());
        proto::Graph { nodes, name: "classifier".into(), initializers, inputs: vec![input], outputs }
    }
}

/// A tensor, or a number that stands for one.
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

    /// Makes this an output of the graph.
    pub(super) fn output(self, name: &str, element_type: i32, shape: &[Option<usize>]) -> ValueInfo {
        self.map("Identity");
        self.graph.change_last_node(|node| node.output = name.into());
        ValueInfo::new(name, element_type, shape)
    }

    pub(super) fn map(self, op_type: &str) -> Self {
        self.graph.node(op_type, &[self], &[])
    }

    pub(super) fn with(self, op_type: &str, other: impl Operand<'g>) -> Self {
        self.graph.node(op_type, &[self, other.within(self.graph)], &[])
    }

    /// `yes` where this holds, and else `no`.
    pub(super) fn choose(self, yes: impl Operand<'g>, no: impl Operand<'g>) -> Self {
        self.graph.node("Where", &[self, yes.within(self.graph), no.within(self.graph)], &[])
    }

    pub(super) fn cast(self, element_type: i32) -> Self {
        self.graph.node("Cast", &[self], &[("to", element_type.into())])
    }

    /// The last axis is reduced to a length of 1.
    pub(super) fn across(self, reduction: &str) -> Self {
        self.with(reduction, self.graph.integers([-1], &[1]))
    }

    /// An axis of length 1 is added or removed.
    pub(super) fn reshaped(self, op_type: &str, axis: i64) -> Self {
        self.with(op_type, self.graph.integers([axis], &[1]))
    }

    /// The `places` along the second axis, which the axes of `shape` replace.
    pub(super) fn gather(self, places: impl IntoIterator<Item = usize>, shape: &[usize]) -> Self {
        let places = self.graph.integers(places.into_iter().map(|place| place as i64), shape);
        self.graph.node("Gather", &[self, places], &[("axis", 1)])
    }

    pub(super) fn columns(self, columns: &[usize]) -> Self {
        self.gather(columns.iter().copied(), &[columns.len()])
    }

    /// The products with each row of `weights`. Runtimes may round a factor beside `MatMul` to `f32`, but not one beside `Gemm`.
    pub(super) fn times_transposed(self, weights: &[f64], shape: [usize; 2]) -> Self {
        self.graph.node("Gemm", &[self, self.graph.doubles(weights, &shape)], &[("transB", 1)])
    }

    /// How many of these truth values hold, in all rows.
    pub(super) fn count(self) -> Self {
        self.graph.node("ReduceSum", &[self.cast(INT64)], &[("keepdims", 0)])
    }

    /// This tensor, or a failure if any of `faults` holds. ONNX cannot raise an error, so a node whose name is the `message` gets
    /// an index that is out of range.
    pub(super) fn refusing(self, faults: Self, message: &str) -> Self {
        let one = self.graph.row(&[1.0]).with("Gather", faults.count());
        self.graph.change_last_node(|node| node.name = format!("{message} ({})", one.name()));
        self * one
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
