//! Each operation of a formula in ONNX's core operators, on `f64`.

use ndarray::{Array2, ArrayView1};

use super::{
    functions::{couple, log_odds, log_of_second, map, rbf},
    graph::{Tensor, require_fits},
    proto::DOUBLE,
};
use crate::{
    error::{Error, Result},
    formula::{Arithmetic, Condition, Levels, Measure, Node, Operation, Points, Sum},
};

/// Sums become one matrix if that has no more entries than this, or than so many for each term.
const FEW_ENTRIES: usize = 1 << 16;
const MAX_ENTRIES_PER_TERM: usize = 4;

pub(super) fn translate<'g>(node: &Node, inputs: &[Tensor<'g>]) -> Result<Tensor<'g>> {
    let (x, width) = (inputs[0], node.inputs[0].width);
    let graph = x.graph;
    Ok(match &node.operation {
        Operation::Input => x,
        Operation::Require(condition) => require(x, *condition),
        Operation::Each(Arithmetic::Add, numbers) => x + graph.row(numbers),
        Operation::Each(Arithmetic::Multiply, numbers) => x * graph.row(numbers),
        Operation::Each(Arithmetic::Divide, numbers) => x / graph.row(numbers),
        Operation::Map(function) => map(x, function),
        Operation::Fill(fills) => x.map("IsNaN").choose(graph.row(fills), x),
        Operation::Linear { weights, intercepts } => {
            require_fits(size_of_val(&weights[..]))?;
            let scores = x.times_transposed(weights, [node.width, width]) + graph.row(intercepts);
            scores.refusing(is_not_finite(scores), "a score overflows; scale the features")
        }
        Operation::Sums(terms) => sums(x, width, terms),
        Operation::Select(selection) => x.columns(&selection.columns),
        Operation::Join => graph.join(inputs),
        Operation::Product => x * inputs[1],
        Operation::Compare(points) => compare(x, width, points)?,
        Operation::OneHot(columns) => {
            let has_fraction = (x - x.map("Round")).map("Abs").with("Greater", 0.0);
            let codes = x.refusing(has_fraction, "a value is no code of a category; give whole numbers");
            let encode = |(column, levels)| one_hot(codes.columns(&[column]), levels);
            graph.join(&Vec::from_iter(columns.iter().enumerate().map(encode)))
        }
        Operation::UnitLength => {
            let most = x.map("Abs").across("ReduceMax");
            let is_zero = most.with("Equal", 0.0);
            let shares = x / is_zero.choose(1.0, most);
            x / is_zero.choose(1.0, most * (shares * shares).across("ReduceSum").map("Sqrt"))
        }
        Operation::Softmax => x.map("Softmax"),
        Operation::LogOdds => log_odds(x),
        Operation::LogOfSecond => log_of_second([x.columns(&[0]), x.columns(&[1])], inputs[1]),
        Operation::Couple(order, precision) => couple(x, order, *precision),
        Operation::Routine(routine) => {
            let what = format!("{} cannot be exported to ONNX", routine.name());
            return Err(Error::unsupported(what, "ship it with a `Predictor`, or choose another kind"));
        }
    })
}

fn is_not_finite(x: Tensor<'_>) -> Tensor<'_> {
    x.map("IsNaN").with("Or", x.map("IsInf"))
}

fn require(x: Tensor<'_>, condition: Condition) -> Tensor<'_> {
    match condition {
        Condition::Finite => {
            x.refusing(is_not_finite(x), "a feature is NaN or infinite; fill it in or drop the row")
        }
        Condition::NotInfinite => {
            x.refusing(x.map("IsInf"), "a feature is infinite; give NaN for a missing value")
        }
        Condition::NotNegative => {
            x.refusing(x.with("Less", 0.0), "a count is negative; leave the columns uncentred")
        }
    }
}

pub(super) fn sums<'g>(x: Tensor<'g>, width: usize, sums: &[Sum]) -> Tensor<'g> {
    let terms: usize = sums.iter().map(|sum| sum.columns.len()).sum();
    if sums.len().saturating_mul(width) > FEW_ENTRIES.max(terms.saturating_mul(MAX_ENTRIES_PER_TERM)) {
        let one = |Sum { columns, factors }: &Sum| {
            let own = x.gather(columns.iter().map(|&column| column as usize), &[columns.len()]);
            own.times_transposed(factors, [1, factors.len()])
        };
        return x.graph.join(&Vec::from_iter(sums.iter().map(one)));
    }
    let mut matrix = vec![0.0; sums.len() * width];
    for (at, Sum { columns, factors }) in sums.iter().enumerate() {
        columns
            .iter()
            .zip(factors)
            .for_each(|(&column, &factor)| matrix[at * width + column as usize] = factor);
    }
    x.times_transposed(&matrix, [sums.len(), width])
}

fn compare<'g>(mut x: Tensor<'g>, width: usize, points: &Points) -> Result<Tensor<'g>> {
    let Points { measure, layout, columns, rows, squares } = points;
    require_fits(rows.nrows().saturating_mul(columns.len()).saturating_mul(size_of::<f64>()))?;
    if !layout.shift.is_empty() {
        let mut shift = vec![0.0; width];
        layout.shift.iter().for_each(|&(column, amount)| shift[column as usize] = amount);
        x = x - x.graph.row(&shift);
    }
    let dense = rows.to_dense();
    if let Measure::Rbf(gamma) = *measure
        && points.needs_differences(gamma)
    {
        return Ok(rbf(distances_by_column(x, width, columns, &dense), gamma));
    }
    let used = if columns.len() == width { x } else { x.columns(columns) };
    let products =
        used.times_transposed(dense.as_slice().expect("a new array is contiguous"), rows.dim().into());
    Ok(match measure {
        Measure::Product => products,
        Measure::Rbf(gamma) => {
            let distances = (x * x).across("ReduceSum") + x.graph.row(squares) - 2.0 * products;
            rbf(distances.with("Max", 0.0), *gamma)
        }
    })
}

/// The squared distances to `points`, which have these `columns` of `x`. One column at a time takes no more memory than the result.
fn distances_by_column<'g>(
    x: Tensor<'g>,
    width: usize,
    columns: &[usize],
    points: &Array2<f64>,
) -> Tensor<'g> {
    let mut is_outside = vec![1.0; width];
    columns.iter().for_each(|&column| is_outside[column] = 0.0);
    let outside = x * x.graph.row(&is_outside);
    let add = |sum: Tensor<'g>, (&column, values): (&usize, ArrayView1<'_, f64>)| {
        let differences = x.columns(&[column]) - x.graph.row(&values.to_vec());
        sum + differences * differences
    };
    columns.iter().zip(points.columns()).fold((outside * outside).across("ReduceSum"), add)
}

/// Finds the place of each row's 1, which is −1 if it has none.
fn one_hot<'g>(code: Tensor<'g>, levels: &Levels) -> Tensor<'g> {
    let graph = code.graph;
    let place = |output: Option<usize>| output.map_or(-1.0, |output| output as f64);
    // An encoder that has seen only gaps has no code, and NaN equals none.
    let known = levels.known.iter().copied().chain([(f64::NAN, None)]);
    let (codes, places): (Vec<f64>, Vec<f64>) = known.map(|(code, output)| (code, place(output))).unzip();
    let matches = code.with("Equal", graph.row(&codes)).cast(DOUBLE);
    let mut is_seen = matches.across("ReduceSum").with("Greater", 0.0);
    let mut places = matches.times_transposed(&places, [1, places.len()]);
    if let Some(output) = levels.missing {
        let is_missing = code.map("IsNaN");
        is_seen = is_seen.with("Or", is_missing);
        places = is_missing.choose(place(output), places);
    }
    let places = match levels.unseen {
        Some(output) => is_seen.choose(places, place(output)),
        None => {
            places.refusing(is_seen.map("Not"), "a category has a level that training did not; correct it")
        }
    };
    places.with("Equal", graph.row(&Vec::from_iter((0..levels.outputs).map(|at| at as f64)))).cast(DOUBLE)
}
