//! Translates each operation of a formula to ONNX's core operators, on `f64`.

use std::sync::Arc;

use super::{
    coupling::couple,
    functions::{log_odds, log_of_second, map, rbf},
    graph::Tensor,
    proto::DOUBLE,
    stream::Data,
};
use crate::{
    error::{Error, Result},
    formula::{Arithmetic, Condition, Levels, Measure, Node, Operation, Points},
};

/// Adds the ONNX nodes for one formula `node` to the graph of its `inputs`, and returns the result.
pub(super) fn translate<'g>(node: Node, inputs: &[Tensor<'g>]) -> Result<Tensor<'g>> {
    let (x, width) = (inputs[0], node.inputs[0].width);
    let graph = x.graph;
    Ok(match node.operation {
        Operation::Input => x,
        Operation::Require(condition) => {
            violates(x, condition).reject();
            x
        }
        Operation::Each(Arithmetic::Add, numbers) => x + graph.row(numbers),
        Operation::Each(Arithmetic::Multiply, numbers) => x * graph.row(numbers),
        Operation::Each(Arithmetic::Divide, numbers) => x / graph.row(numbers),
        Operation::Map(function) => map(x, &function),
        Operation::Fill(fills) => x.is_nan().choose(graph.row(fills), x),
        Operation::Linear { weights, intercepts } => {
            let scores =
                x.times_transposed(Data::Doubles(weights), [node.width, width]) + graph.row(intercepts);
            scores.is_not_finite().reject();
            scores
        }
        Operation::Sums(sums) => x.sums(width, sums),
        Operation::Select(selection) => x.columns(&selection.columns),
        Operation::Join => graph.join(inputs),
        Operation::Product => x * inputs[1],
        Operation::Compare(points) => compare(x, width, &points),
        Operation::OneHot(columns) => {
            x.with("Greater", x.map("Floor")).reject();
            let encode = |(column, levels)| one_hot(x.columns(&[column]), levels);
            graph.join(&Vec::from_iter(columns.iter().enumerate().map(encode)))
        }
        Operation::UnitLength => {
            let maximum = x.map("Abs").across("ReduceMax");
            let is_zero = maximum.with("Equal", 0.0);
            let scaled = x / is_zero.choose(1.0, maximum);
            x / is_zero.choose(1.0, maximum * (scaled * scaled).across("ReduceSum").map("Sqrt"))
        }
        Operation::Softmax => x.map("Softmax"),
        Operation::LogOdds => log_odds(x),
        Operation::LogOfSecond => log_of_second([x.columns(&[0]), x.columns(&[1])], inputs[1]),
        Operation::Couple(order, precision) => couple(x, &order, precision),
        Operation::Routine(routine) => {
            let what = format!("{} cannot be exported to ONNX", routine.name());
            return Err(Error::unsupported(what, "ship it with a `Predictor`, or choose another kind"));
        }
    })
}

/// The approximate size of `node` in the ONNX graph, in units of a few ONNX nodes. It is used to estimate memory.
pub(super) fn part_count(node: &Node) -> usize {
    match &node.operation {
        Operation::Sums(sums) => sums.len(),
        Operation::OneHot(columns) => 4 * columns.len(),
        Operation::Compare(points) if matches!(points.measure, Measure::Rbf(gamma) if points.needs_differences(gamma)) => {
            2 * points.columns.len()
        }
        Operation::Couple(order, _) => order.len() * (order.len() + 32),
        _ => 1,
    }
}

/// Whether each element of `x` violates `condition`.
fn violates(x: Tensor<'_>, condition: Condition) -> Tensor<'_> {
    match condition {
        Condition::Finite => x.is_not_finite(),
        Condition::NotInfinite => x.map("Abs").with("GreaterOrEqual", f64::INFINITY),
        Condition::NotNegative => x.with("Less", 0.0),
        Condition::AboveMinusOne => x.with("Less", (-1f64).next_up()),
    }
}

/// The dot product or the RBF kernel value of each row of `x`, which has `width` columns, with each of the `points`.
fn compare<'g>(mut x: Tensor<'g>, width: usize, points: &Arc<Points>) -> Tensor<'g> {
    let Points { measure, layout, columns, squares, .. } = &**points;
    if !layout.shift.is_empty() {
        let mut shift = vec![0.0; width];
        layout.shift.iter().for_each(|&(column, amount)| shift[column as usize] = amount);
        x = x - x.graph.row(shift);
    }
    if let Measure::Rbf(gamma) = *measure
        && points.needs_differences(gamma)
    {
        return rbf(distances_by_column(x, width, points), gamma);
    }
    let used = if columns.len() == width { x } else { x.columns(columns) };
    let products =
        used.times_transposed(Data::Points(points.clone(), 0..columns.len()), [squares.len(), columns.len()]);
    match measure {
        Measure::Product => products,
        Measure::Rbf(gamma) => {
            let distances = (x * x).across("ReduceSum") + x.graph.row(&squares[..]) - 2.0 * products;
            rbf(distances.with("Max", 0.0), *gamma)
        }
    }
}

/// The squared distance from each row of `x` to each of the `points`. Summing one column at a time keeps every
/// intermediate tensor no larger than the result.
fn distances_by_column<'g>(x: Tensor<'g>, width: usize, points: &Arc<Points>) -> Tensor<'g> {
    let mut is_outside = vec![1.0; width];
    points.columns.iter().for_each(|&column| is_outside[column] = 0.0);
    let outside = x * x.graph.row(is_outside);
    let add = |sum: Tensor<'g>, (index, &column): (usize, &usize)| {
        let values = x.graph.doubles(Data::Points(points.clone(), index..index + 1), &[points.squares.len()]);
        let differences = x.columns(&[column]) - values;
        sum + differences * differences
    };
    points.columns.iter().enumerate().fold((outside * outside).across("ReduceSum"), add)
}

/// One-hot encodes the column `code`. It first computes the index of each row's 1, which is −1 for a row of zeros.
fn one_hot<'g>(code: Tensor<'g>, levels: &Levels) -> Tensor<'g> {
    let graph = code.graph;
    let position = |output: Option<usize>| output.map_or(-1.0, |output| output as f64);
    // An encoder that saw only missing values has no codes. NaN keeps the list non-empty, and matches nothing.
    let known = levels.known.iter().copied().chain([(f64::NAN, None)]);
    let (codes, positions): (Vec<f64>, Vec<f64>) =
        known.map(|(code, output)| (code, position(output))).unzip();
    let matches = code.with("Equal", graph.row(codes)).cast(DOUBLE);
    let mut is_seen = matches.across("ReduceSum").with("Greater", 0.0);
    let mut positions = matches.times_transposed(Data::Doubles(positions), [1, levels.known.len() + 1]);
    if let Some(output) = levels.missing {
        let is_missing = code.is_nan();
        is_seen = is_seen.with("Or", is_missing);
        positions = is_missing.choose(position(output), positions);
    }
    let positions = match levels.unseen {
        Some(output) => is_seen.choose(positions, position(output)),
        None => {
            is_seen.map("Not").reject();
            positions
        }
    };
    positions.with("Equal", graph.row(Vec::from_iter((0..levels.outputs).map(|at| at as f64)))).cast(DOUBLE)
}
