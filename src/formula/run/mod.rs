//! Runs a formula on one row at a time, without allocating.

mod differences;
mod fold;
mod operations;
mod panels;
pub(crate) mod record;
mod slot;

use std::sync::Arc;

use self::{differences::Differences, panels::Panels, slot::Slot};
use super::{Condition, Formula, Measure, Node, Operation, Value, Work};
use crate::{
    classifier::scores::Rule,
    error::{Error, Result},
    linalg::{Row, as_features::AsRow},
    util::memory::require_memory,
};

/// The reusable buffers in which a [`Predictor`](crate::Predictor) scores a row. Create them with
/// [`Predictor::scratch`](crate::Predictor::scratch).
///
/// A `Scratch` from a different predictor works too, but may allocate until its buffers have grown large enough.
#[derive(Debug, Default)]
pub struct Scratch {
    /// For each node, its output.
    slots: Vec<Slot>,
    work: Work,
    /// The input row, if it had to be converted.
    input: Vec<f64>,
}

/// A formula prepared for running: the part of a predictor that does not depend on the label type.
pub(crate) struct Program {
    pub(crate) nodes: Vec<Node>,
    pub(crate) rule: Rule,
    /// The condition that every input value must meet.
    condition: Condition,
    /// The indices of the nodes to run for the scores. The last one gives the result.
    pub(crate) scores: Vec<usize>,
    /// The indices of the nodes to run for the probabilities, if the model has any. The last one gives the result.
    pub(crate) probabilities: Option<Vec<usize>>,
}

impl Program {
    pub(crate) fn new(
        mut formula: Formula,
        rule: Rule,
        condition: Condition,
        scores: Value,
        probabilities: Option<Value>,
    ) -> Result<Self> {
        // Folding copies the weights of one node at a time, into a list that grows by doubling.
        let weights = |node: &Node| {
            if let Operation::Linear { weights, .. } = &node.operation { weights.len() } else { 0 }
        };
        let largest = formula.nodes.iter().map(weights).max().unwrap_or(0);
        require_memory("a predictor", 32 * formula.nodes.len() + 3 * largest)?;
        fold::into_weights(&mut formula.nodes);
        let scores = formula.needed_for(&[scores]);
        let probabilities = probabilities.map(|output| formula.needed_for(&[output]));
        let mut program = Self { nodes: formula.nodes, rule, condition, scores, probabilities };
        for at in Vec::from_iter(program.used()) {
            let operation = &mut program.nodes[at].operation;
            if let Operation::Compare(points) = operation {
                *operation = Operation::Routine(match points.measure {
                    Measure::Rbf(gamma) if points.needs_differences(gamma) => {
                        Arc::new(Differences { points: points.clone(), rows: points.shifted()?, gamma })
                    }
                    _ => Arc::new(Panels::new(points)?),
                });
            }
        }
        // A slot holds values and column indices. An index takes half as much memory as a value.
        let values = program
            .used()
            .map(|at| 2 * program.nodes[at].width + size_of::<Slot>())
            .fold(program.nodes[0].width, usize::saturating_add);
        require_memory("a predictor's scratch", values).map(|()| program)
    }

    /// The nodes that run for the scores, followed by those for the probabilities. A node that both need appears twice.
    fn used(&self) -> impl Iterator<Item = usize> {
        self.scores.iter().chain(self.probabilities.iter().flatten()).copied()
    }

    pub(crate) fn scratch(&self) -> Scratch {
        let mut scratch = Scratch::default();
        scratch.input.reserve(self.nodes[0].width);
        scratch.slots.resize_with(self.nodes.len(), Slot::default);
        for at in self.used() {
            scratch.slots[at].reserve(self.nodes[at].width);
            operations::reserve(&self.nodes[at], &mut scratch.work);
        }
        scratch
    }

    pub(crate) fn run<'s>(
        &self,
        plan: &[usize],
        row: &dyn AsRow,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [f64]> {
        let Scratch { slots, work, input } = scratch;
        let row = row.as_row(input)?;
        let expected = self.nodes[0].width;
        let found = match row.columns {
            None => row.values.len(),
            Some(columns) => {
                columns.last().map_or(0, |&last| (last as usize).saturating_add(1)).max(expected)
            }
        };
        if found != expected {
            return Err(Error::WidthMismatch { expected, found });
        }
        if slots.len() < self.nodes.len() {
            slots.resize_with(self.nodes.len(), Slot::default);
        }
        work.goes_backward = !work.goes_backward;
        for &at in plan {
            let (earlier, later) = slots.split_at_mut(at);
            let node = &self.nodes[at];
            let input = |position: usize| match node.inputs[position].node {
                0 => row,
                from => earlier[from].row(),
            };
            if let Err(error) = operations::apply(node, input, work, &mut later[0]) {
                return Err(self.explained(error, at, row));
            }
        }
        Ok(slots[plan[plan.len() - 1]].row().values)
    }

    /// Restates an `error` from the node `at` in terms of the user's input `row`.
    #[cold]
    fn explained(&self, mut error: Error, at: usize, row: Row<'_>) -> Error {
        // A linear node may skip the input check, and then sees invalid input only as a non-finite result.
        if let Some((column, value)) = row.iter().find(|entry| !self.condition.holds(entry.1)) {
            return Error::NonFiniteFeature { row: 0, column, value };
        }
        if let Error::NonFiniteFeature { column, .. } = &mut error {
            *column = self.origin(at, *column);
        }
        error
    }

    /// Traces `column` of the node `at` back through selections, checks and joins, to the input column that it came
    /// from.
    fn origin(&self, at: usize, mut column: usize) -> usize {
        let node = &self.nodes[at];
        match &node.operation {
            Operation::Select(selection) => self.origin(node.inputs[0].node, selection.columns[column]),
            Operation::Require(_) | Operation::Join => {
                for input in &node.inputs {
                    if column < input.width {
                        return self.origin(input.node, column);
                    }
                    column -= input.width;
                }
                column
            }
            _ => column,
        }
    }
}
