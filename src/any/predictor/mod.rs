//! Scores one row at a time, by a model's formula.

mod differences;
mod fold;
mod panels;
mod run;
mod slot;

use std::{fmt, sync::Arc};

use self::{differences::Differences, panels::Panels, slot::Slot};
use super::AnyModel;
use crate::{
    classifier::{Classifier, classes::Label},
    error::{Error, Result},
    formula::{Condition, Formula, Measure, Node, Operation, Rule, Value, Work},
    linalg::{Row, memory::require_room},
};

/// A fitted model, made ready to score one row at a time: with no allocation, no lock and no thread pool. Threads may share
/// it, and each brings a [`Scratch`].
///
/// It adds in another order than the model, so the two agree to rounding. A row is a slice, or a [`Row::sparse`].
///
/// ```
/// use maxmargin::{Predictor, datasets, linalg::Row, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), Pipeline::new(StandardScaler::new(), LogisticRegression::new()));
/// model.fit(&x, &y)?;
/// let predictor = Predictor::new(&model.into())?;
/// let mut scratch = predictor.scratch();
/// assert_eq!(*predictor.predict(&[5.1, 3.5, 1.4, 0.2], &mut scratch)?, "setosa");
/// assert!(predictor.predict_proba(Row::sparse(&[0, 1], &[5.0, 3.5])?, &mut scratch)?[0] > 0.9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone)]
pub struct Predictor<L> {
    classes: Vec<L>,
    program: Arc<Program>,
}

/// The room in which a [`Predictor`] works. One that another predictor has made will do too, but grows at first.
#[derive(Debug, Default)]
pub struct Scratch {
    /// For each node, its output.
    slots: Vec<Slot>,
    work: Work,
}

/// The part of a predictor that knows no labels.
struct Program {
    nodes: Vec<Node>,
    rule: Rule,
    /// What the input must meet.
    condition: Condition,
    /// The nodes to run, of which the last gives the result.
    scores: Vec<usize>,
    probabilities: Option<Vec<usize>>,
}

impl<L: Label> Predictor<L> {
    /// Takes a copy of all that scoring needs.
    ///
    /// # Errors
    /// No fit, or parts that do not belong together.
    pub fn new(model: &AnyModel<L>) -> Result<Self> {
        let (formula, outputs) = model.formula()?;
        let condition = Condition::of_input(model.accepts_missing());
        let program = Program::new(formula, outputs.rule, condition, outputs.scores, outputs.probabilities)?;
        Ok(Self { classes: model.classes()?.to_vec(), program: Arc::new(program) })
    }

    /// All the room that any row needs.
    pub fn scratch(&self) -> Scratch {
        self.program.scratch()
    }

    /// The sorted classes.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The number of columns in a row.
    pub fn feature_count(&self) -> usize {
        self.program.nodes[0].width
    }

    /// Whether [`predict_proba`](Self::predict_proba) works.
    pub fn supports_probabilities(&self) -> bool {
        self.program.probabilities.is_some()
    }

    /// The score of the second of two classes, or else a score for each class.
    ///
    /// # Errors
    /// Another width than at `fit`, or a value that the model refuses.
    pub fn decision_function<'r, 's>(
        &self,
        row: impl Into<Row<'r>>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [f64]> {
        self.program.run(&self.program.scores, row.into(), scratch)
    }

    /// The predicted label.
    ///
    /// # Errors
    /// As [`decision_function`](Self::decision_function).
    pub fn predict<'r>(&self, row: impl Into<Row<'r>>, scratch: &mut Scratch) -> Result<&L> {
        Ok(&self.classes[self.program.rule.class(self.decision_function(row, scratch)?)])
    }

    /// The probability of each class.
    ///
    /// # Errors
    /// As [`decision_function`](Self::decision_function), or [`Error::NoProbabilities`].
    pub fn predict_proba<'r, 's>(
        &self,
        row: impl Into<Row<'r>>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [f64]> {
        let Some(plan) = &self.program.probabilities else { return Err(Error::NoProbabilities) };
        self.program.run(plan, row.into(), scratch)
    }
}

impl<L: Label> fmt::Debug for Predictor<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Predictor");
        fields
            .field("classes", &self.classes)
            .field("feature_count", &self.feature_count())
            .finish_non_exhaustive()
    }
}

impl Program {
    fn new(
        mut formula: Formula,
        rule: Rule,
        condition: Condition,
        scores: Value,
        probabilities: Option<Value>,
    ) -> Result<Self> {
        require_room(
            "a predictor",
            formula.nodes.iter().map(|node| 8 * node.width + 32).fold(0, usize::saturating_add),
        )?;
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
        // A column's index takes half as much as its value.
        let values = program
            .used()
            .map(|at| 2 * program.nodes[at].width + size_of::<Slot>())
            .fold(0, usize::saturating_add);
        require_room("a predictor's scratch", values).map(|()| program)
    }

    /// The nodes that run for the scores, and then those for the probabilities. One that both need comes twice.
    fn used(&self) -> impl Iterator<Item = usize> {
        self.scores.iter().chain(self.probabilities.iter().flatten()).copied()
    }

    fn scratch(&self) -> Scratch {
        let mut scratch = Scratch::default();
        scratch.slots.resize_with(self.nodes.len(), Slot::default);
        for at in self.used() {
            scratch.slots[at].reserve(self.nodes[at].width);
            run::reserve(&self.nodes[at], &mut scratch.work);
        }
        scratch
    }

    fn run<'s>(&self, plan: &[usize], row: Row<'_>, scratch: &'s mut Scratch) -> Result<&'s [f64]> {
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
        let Scratch { slots, work } = scratch;
        if slots.len() < self.nodes.len() {
            slots.resize_with(self.nodes.len(), Slot::default);
        }
        work.goes_backward = !work.goes_backward;
        for &at in plan {
            let (earlier, later) = slots.split_at_mut(at);
            let node = &self.nodes[at];
            let input = |place: usize| match node.inputs[place].node {
                0 => row,
                from => earlier[from].row(),
            };
            if let Err(error) = run::apply(node, input, work, &mut later[0]) {
                return Err(self.explained(error, at, row));
            }
        }
        Ok(slots[plan[plan.len() - 1]].row().values)
    }

    /// An error of the node `at`, in terms of the input.
    #[cold]
    fn explained(&self, mut error: Error, at: usize, row: Row<'_>) -> Error {
        // Weights take their input unchecked, and find its faults in their result.
        if let Some((column, value)) = row.iter().find(|entry| !self.condition.holds(entry.1)) {
            return Error::NonFiniteFeature { row: 0, column, value };
        }
        if let Error::NonFiniteFeature { column, .. } = &mut error {
            *column = self.origin(at, *column);
        }
        error
    }

    /// The column of the input that has been passed on to this one of the node `at`.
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
