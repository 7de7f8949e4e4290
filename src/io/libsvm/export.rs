//! Writes the kernel and the support vectors of a LIBSVM model file, so that `svm-predict` reproduces the model's
//! scores.

use std::io::{BufWriter, Write};

use super::{joined, support::reject_serial_column};
use crate::{
    classifier::samples::rows_by_class,
    error::{Error, Result},
    io::{SvmlightFormat, svmlight::write_entries},
    kernel::{
        fitted::{model::Model, scorer::for_each_weight_vector},
        function::{Function, Kind},
    },
    linalg::features::AsFeatures,
    util::{atomic_file::write_error, memory::zero_coefficients, sorting::sort_by_number},
};

/// The maximum rounding error of a score in `svm-predict`, as a fraction of the margin, for a model to be exported. It
/// equals the solver's default tolerance.
const MAX_ROUNDING: f64 = 1e-3;

/// The `svm_type` and kernel lines of the file, after checking that LIBSVM can represent `model`.
pub(super) fn header(svm_type: &str, model: &Model, format: &SvmlightFormat) -> Result<String> {
    let kernel = &model.kernel;
    if let Kind::Custom(_) = kernel.kind {
        return Err(Error::unsupported("LIBSVM has no custom kernels", "use `Kernel::precomputed`"));
    }
    format.validate()?;
    reject_serial_column(kernel, format)?;
    reject_cancellation(model)?;
    let mut header = format!("svm_type {svm_type}\nkernel_type {}\n", kernel.name().to_lowercase());
    if let Some(degree) = kernel.degree() {
        header += &format!("degree {degree}\n");
    }
    if let Some(gamma) = kernel.gamma() {
        header += &format!("gamma {gamma:?}\n");
    }
    if let Some(coef0) = kernel.coef0() {
        header += &format!("coef0 {coef0:?}\n");
    }
    Ok(header)
}

/// Rejects a polynomial kernel whose terms are so much larger than their sum that `svm-predict`, which adds them in a
/// different order, would give different labels.
///
/// Other kernels need no check: a linear kernel is written as its weight vector, and RBF and sigmoid values are at most
/// 1.
fn reject_cancellation(model: &Model) -> Result<()> {
    let Function { kind: Kind::Polynomial(degree), gamma, coef0 } = model.kernel.function() else {
        return Ok(());
    };
    let kernel_with_itself = |row: usize| {
        let square: f64 = model.support.entries(row).values().iter().map(|value| value * value).sum();
        (gamma * square + coef0.abs()).powi(degree as i32)
    };
    let mut lengths = Vec::from_iter((0..model.support.nrows()).map(|row| kernel_with_itself(row).sqrt()));
    let term_sizes = model.machines.iter().map(|machine| {
        let squares = machine.terms().map(|(row, beta)| (beta * lengths[row]).powi(2));
        (squares.sum::<f64>().sqrt(), machine.intercept.abs())
    });
    let term_sizes = Vec::from_iter(term_sizes);
    sort_by_number(&mut lengths, |&length| length);
    let typical_length = lengths.get(lengths.len() / 2).copied().unwrap_or(0.0);
    // A classifier's margins are at ±1. For a one-class model, the intercept gives the scale.
    let is_one_class = model.support_classes.iter().all(|&class| class == 0);
    let cancels = |&(size, intercept): &(f64, f64)| {
        f64::EPSILON * size * typical_length > MAX_ROUNDING * if is_one_class { intercept } else { 1.0 }
    };
    if term_sizes.iter().any(cancels) {
        let what = "the kernel's terms are so large that rounding would decide the labels of `svm-predict`";
        return Err(Error::unsupported(what, "centre and scale the features, and fit again"));
    }
    Ok(())
}

/// The vectors to write, grouped by class. Each has a coefficient for every other class. For the pair of classes (i,
/// j), the vectors of class i use column j − 1 and those of class j use column i.
///
/// A linear kernel is written as one vector for each pair, its weight vector w. The sum over its support vectors would
/// suffer from cancellation if a column had large values, such as dates.
pub(super) struct Vectors<'a> {
    model: &'a Model,
    /// For each class, the indices of its support vectors or, for a linear kernel, of the machines whose first class it
    /// is.
    pub by_class: Vec<Vec<usize>>,
}

impl<'a> Vectors<'a> {
    pub(super) fn of(model: &'a Model, classes: usize) -> Self {
        let by_class = if model.kernel.kind == Kind::Linear {
            rows_by_class(&Vec::from_iter(model.machines.iter().map(|machine| machine.classes.0)), classes)
        } else {
            rows_by_class(&model.support_classes, classes)
        };
        Self { model, by_class }
    }

    pub(super) fn len(&self) -> usize {
        self.by_class.iter().map(Vec::len).sum()
    }

    /// Writes the `header`, and then a line for each vector. The coefficients are multiplied by `sign`.
    pub(super) fn write(
        &self,
        out: impl Write,
        header: &str,
        sign: f64,
        format: &SvmlightFormat,
    ) -> Result<()> {
        let mut out = BufWriter::new(out);
        out.write_all(header.as_bytes()).map_err(write_error)?;
        if self.model.kernel.kind == Kind::Linear {
            self.write_weights(&mut out, sign, format.index_base)?;
        } else {
            self.write_support(&mut out, sign, format.index_base)?;
        }
        out.flush().map_err(write_error)
    }

    fn write_weights(&self, out: &mut dyn Write, sign: f64, index_base: usize) -> Result<()> {
        let Model { support, machines, .. } = self.model;
        for_each_weight_vector(&support.as_features(), machines, |index, entries| {
            let coefficient = |other| if other == machines[index].classes.1 { sign } else { 0.0 };
            out.write_all(joined((1..self.by_class.len()).map(coefficient)).as_bytes())
                .map_err(write_error)?;
            let entries = entries.iter().map(|&(column, weight)| (column as usize, weight));
            write_entries(out, entries, index_base).map_err(write_error)
        })
    }

    fn write_support(&self, out: &mut dyn Write, sign: f64, index_base: usize) -> Result<()> {
        let Model { support, support_classes, support_columns, machines, .. } = self.model;
        let mut coefficients = zero_coefficients(support_classes.len(), self.by_class.len() - 1)?;
        for machine in machines {
            let (i, j) = machine.classes;
            for (row, beta) in machine.terms() {
                coefficients[[row, if support_classes[row] == i { j - 1 } else { i }]] = sign * beta;
            }
        }
        let write_line = |&row: &usize| {
            out.write_all(joined(coefficients.row(row)).as_bytes())?;
            match support_columns.get(row) {
                Some(column) => writeln!(out, " 0:{}", column + 1),
                None => write_entries(out, support.entries(row).iter(), index_base),
            }
        };
        self.by_class.iter().flatten().try_for_each(write_line).map_err(write_error)
    }
}
