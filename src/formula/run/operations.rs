//! Evaluates one node of a formula. A sparse row stays sparse if the operation maps zeros to zeros.

use super::slot::Slot;
use crate::{
    classifier::{
        coupling::{couple_row, coupling_buffer_len},
        pairs::tie_breaker,
        scores::{log_of_second, log_sigmoid, make_log_odds, make_log_softmax},
    },
    error::{Error, Result},
    formula::{Arithmetic, Condition, Function, Levels, Node, Operation, Work},
    linalg::Row,
    numeric::{
        math::{interpolated, sublinear_log, tanh},
        simd::{Simd, dispatch},
        vector::{length_or_one, sparse_dot},
    },
};

/// Reserves the capacity in `work` that [`apply`] needs for `node`.
pub(super) fn reserve(node: &Node, work: &mut Work) {
    work.clear();
    match &node.operation {
        Operation::Sums(_) | Operation::OneHot(_) | Operation::Product => {
            work.values.reserve(node.inputs[0].width)
        }
        Operation::Couple(order, _) => work.values.reserve(coupling_buffer_len(order.len())),
        Operation::Routine(routine) => routine.reserve(work),
        _ => {}
    }
}

#[inline]
pub(super) fn apply<'a>(
    node: &Node,
    input: impl Fn(usize) -> Row<'a>,
    work: &mut Work,
    out: &mut Slot,
) -> Result<()> {
    // A linear model is the commonest, and is so fast that the overhead of the general dispatch would show.
    if let Operation::Linear { weights, intercepts } = &node.operation {
        return linear(input(0), (weights, node.inputs[0].width), intercepts, out.dense(node.width));
    }
    apply_other(node, &input, work, out)
}

#[inline(never)]
fn apply_other<'a>(
    node: &Node,
    input: &dyn Fn(usize) -> Row<'a>,
    work: &mut Work,
    out: &mut Slot,
) -> Result<()> {
    let (x, width) = (input(0), node.width);
    work.clear();
    match &node.operation {
        Operation::Input | Operation::Linear { .. } | Operation::Compare(_) => {
            unreachable!("these never come here")
        }
        Operation::Require(condition) => {
            require(x, *condition)?;
            out.copy(x);
        }
        Operation::Each(Arithmetic::Add, numbers) => {
            with_each((None, out.copy_dense(x, width)), numbers, |a, b| a + b)
        }
        Operation::Each(Arithmetic::Multiply, numbers) => with_each(out.copy(x), numbers, |a, b| a * b),
        Operation::Each(Arithmetic::Divide, numbers) => with_each(out.copy(x), numbers, |a, b| a / b),
        Operation::Fill(fills) => with_each(out.copy(x), fills, |a, fill| if a.is_nan() { fill } else { a }),
        Operation::Map(function) if x.columns.is_some() && keeps_zero(function) => {
            map(function, out.copy(x).1)
        }
        Operation::Map(function) => map(function, out.copy_dense(x, width)),
        Operation::Sums(sums) => {
            let (x, out) = (x.dense(node.inputs[0].width, &mut work.values), out.dense(width));
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sparse_dot(&sum.columns, &sum.factors, x));
            return require_finite(out);
        }
        Operation::Select(selection) if x.columns.is_some() && selection.ascend => {
            out.start_sparse();
            x.for_each(|column, value| {
                if let Ok(position) = selection.columns.binary_search(&column) {
                    out.push(position, value);
                }
            });
        }
        Operation::Select(selection) => {
            out.dense(width)
                .iter_mut()
                .zip(&selection.columns)
                .for_each(|(out, &column)| *out = x.get(column));
        }
        Operation::Join => join(node, input, out),
        Operation::Product => {
            with_each(out.copy(x), input(1).dense(width, &mut work.values), |a, b| a * b);
        }
        Operation::OneHot(columns) => return one_hot(x.dense(columns.len(), &mut work.values), columns, out),
        Operation::UnitLength => {
            let length = length_or_one(x.values);
            out.copy(x).1.iter_mut().for_each(|value| *value /= length);
        }
        Operation::Softmax => {
            let values = out.copy_dense(x, width);
            make_log_softmax(values.into());
            values.iter_mut().for_each(|value| *value = value.exp());
        }
        Operation::LogOdds => make_log_odds(out.copy_dense(x, width).into()),
        Operation::LogOfSecond => out.dense(1)[0] = log_of_second([x.get(0), x.get(1)], input(1).get(0)),
        Operation::Couple(order, precision) => {
            couple_row(x.values.into(), order, *precision, &mut work.values, out.dense(width));
        }
        Operation::Routine(routine) => {
            let out = out.dense(width);
            routine.run(x, work, out);
            return require_finite(out);
        }
    }
    Ok(())
}

#[inline]
fn linear(x: Row<'_>, (weights, width): (&[f64], usize), intercepts: &[f64], out: &mut [f64]) -> Result<()> {
    let mut are_finite = true;
    for (at, (out, intercept)) in out.iter_mut().zip(intercepts).enumerate() {
        *out = x.dot(&weights[at * width..][..width]) + intercept;
        are_finite &= out.is_finite();
    }
    if are_finite { Ok(()) } else { require_finite(out) }
}

fn require_finite(values: &[f64]) -> Result<()> {
    // 0 times a finite value is ±0, and 0 times any other is NaN. The compiler vectorises an `or` of the bits well.
    let bits = dispatch!(|_simd| values.iter().fold(0, |bits, value| bits | (0.0 * value).to_bits()));
    if f64::from_bits(bits) == 0.0 { Ok(()) } else { Err(Error::Overflow { what: "a score" }) }
}

fn require(x: Row<'_>, condition: Condition) -> Result<()> {
    let Some(at) = x.values.iter().position(|&value| !condition.holds(value)) else { return Ok(()) };
    let (column, value) = (x.columns.map_or(at, |columns| columns[at] as usize), x.values[at]);
    Err(match condition {
        Condition::NotNegative => Error::negative_count(0, column, value),
        Condition::AboveMinusOne if value.is_finite() => Error::no_logarithm(0, column, value),
        _ => Error::NonFiniteFeature { row: 0, column, value },
    })
}

/// Combines each stored value with its column's number.
fn with_each(
    (columns, values): (Option<&[u32]>, &mut [f64]),
    numbers: &[f64],
    combine: impl Fn(f64, f64) -> f64,
) {
    match columns {
        None => dispatch!(|_simd| for (value, &number) in values.iter_mut().zip(numbers) {
            *value = combine(*value, number);
        }),
        Some(columns) => {
            values
                .iter_mut()
                .zip(columns)
                .for_each(|(value, &at)| *value = combine(*value, numbers[at as usize]));
        }
    }
}

fn keeps_zero(function: &Function) -> bool {
    let mut zero = [0.0];
    map(function, &mut zero);
    zero == [0.0]
}

fn map(function: &Function, values: &mut [f64]) {
    fn each(values: &mut [f64], change: impl Fn(f64) -> f64) {
        values.iter_mut().for_each(|value| *value = change(*value));
    }
    match *function {
        Function::Tanh | Function::Power(_) => dispatch!(|simd| {
            let (vectors, rest) = as_vectors(simd, values);
            for vector in vectors {
                *vector = map_vector(simd, function, *vector);
            }
            simd.partial_store_f64s(rest, map_vector(simd, function, simd.partial_load_f64s(rest)));
        }),
        Function::Ln => each(values, f64::ln),
        Function::Ln1p => each(values, f64::ln_1p),
        Function::LogSigmoid => each(values, log_sigmoid),
        Function::Logit => each(values, |p| (p / (1.0 - p)).ln()),
        Function::Above(cutoff) => each(values, |value| f64::from(value > cutoff)),
        Function::IsMissing => each(values, |value| f64::from(value.is_nan())),
        Function::SublinearLog => each(values, sublinear_log),
        Function::TieBreak => each(values, tie_breaker),
        Function::Limit(limit) => each(values, |value| value.clamp(-limit, limit)),
        Function::Interpolate(ref knots) => each(values, |value| interpolated(knots, value)),
    }
}

#[inline(always)]
fn as_vectors<S: Simd>(_: S, values: &mut [f64]) -> (&mut [S::f64s], &mut [f64]) {
    S::as_mut_simd_f64s(values)
}

/// Applies `Power` or `Tanh` to a SIMD vector. These two are vectorised because kernels evaluate them once for each
/// support vector.
#[inline(always)]
fn map_vector<S: Simd>(simd: S, function: &Function, vector: S::f64s) -> S::f64s {
    match *function {
        Function::Power(degree) => {
            let mut power = vector;
            for _ in 1..degree {
                power = simd.mul_f64s(power, vector);
            }
            power
        }
        _ => tanh::<f64, S>(simd, vector),
    }
}

fn join<'a>(node: &Node, input: &dyn Fn(usize) -> Row<'a>, out: &mut Slot) {
    let parts = || node.inputs.iter().enumerate().map(|(index, part)| (input(index), part.width));
    let mut first = 0;
    if parts().any(|(part, _)| part.columns.is_some()) {
        out.start_sparse();
        for (part, width) in parts() {
            part.for_each(|column, value| out.push(first + column, value));
            first += width;
        }
    } else {
        let out = out.dense(node.width);
        for (part, width) in parts() {
            out[first..][..width].copy_from_slice(part.values);
            first += width;
        }
    }
}

fn one_hot(codes: &[f64], columns: &[Levels], out: &mut Slot) -> Result<()> {
    out.start_sparse();
    let mut first = 0;
    for (column, (&code, levels)) in codes.iter().zip(columns).enumerate() {
        if let Some(output) = levels.output(code, 0, column)? {
            out.push(first + output, 1.0);
        }
        first += levels.outputs;
    }
    Ok(())
}
