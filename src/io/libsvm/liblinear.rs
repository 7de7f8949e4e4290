//! Reads and writes LIBLINEAR's model file, which has a row of weights for each feature and one more for the bias.

use std::{
    io::{Read, Write},
    path::Path,
};

use super::{Header, expect_end, integer_labels, joined, numbers_of_row};
use crate::{
    any::AnyModel,
    classifier::{Classifier, linear_model::LinearModel},
    error::Result,
    io::input::lines::Lines,
    labels::classes::{Label, MAX_CLASSES},
    linalg::MAX_COLUMNS,
    logistic::{self, LogisticRegression},
    svm::{self, LinearSvc},
    util::atomic_file::{read_file, write_buffered, write_file},
};

/// A linear classifier in a LIBLINEAR model file: logistic regression or a linear SVM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum LiblinearModel<L> {
    /// Logistic regression. If it was loaded from a file with more than two classes, its probabilities are LIBLINEAR's
    /// normalised sigmoids, not a softmax.
    LogisticRegression(LogisticRegression<L>),
    /// A linear SVM.
    LinearSvc(LinearSvc<L>),
}

impl<L: Label + 'static> LiblinearModel<L> {
    /// Boxes the model as a [`Classifier`], whichever variant it is.
    pub fn into_classifier(self) -> Box<dyn Classifier<L>> {
        match self {
            Self::LogisticRegression(model) => Box::new(model),
            Self::LinearSvc(model) => Box::new(model),
        }
    }
}

impl<L> From<LiblinearModel<L>> for AnyModel<L> {
    fn from(model: LiblinearModel<L>) -> Self {
        match model {
            LiblinearModel::LogisticRegression(model) => model.into(),
            LiblinearModel::LinearSvc(model) => model.into(),
        }
    }
}

impl<L: Label> From<&LogisticRegression<L>> for LiblinearModel<L> {
    fn from(model: &LogisticRegression<L>) -> Self {
        Self::LogisticRegression(model.clone())
    }
}

impl<L: Label> From<&LinearSvc<L>> for LiblinearModel<L> {
    fn from(model: &LinearSvc<L>) -> Self {
        Self::LinearSvc(model.clone())
    }
}

/// Loads a classifier from a model file that `liblinear-train` wrote.
///
/// The model predicts the same labels as `liblinear-predict`, including ties. The file does not store C, so a new `fit`
/// would use the default settings.
///
/// # Errors
/// - [`Error::Parse`](crate::Error::Parse) if the text is not a complete model of a classifier (solvers 0 to 7), or has
///   a label that `L` cannot hold.
/// - [`Error::Io`](crate::Error::Io) if the file cannot be read.
/// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the model has
///   too many coefficients.
pub fn load_liblinear_model<L: Label + TryFrom<i32>>(path: impl AsRef<Path>) -> Result<LiblinearModel<L>> {
    read_file(path.as_ref(), read_liblinear_model)
}

/// Reads a LIBLINEAR classifier from `source`. [`load_liblinear_model`] reads from a path, and describes the resulting
/// model.
///
/// ```
/// use maxmargin::{io::read_liblinear_model, ndarray::array, prelude::*};
///
/// let file = "solver_type L2R_LR\nnr_class 2\nlabel 3 7\nnr_feature 1\nbias 1\nw\n1\n-2\n";
/// let model = read_liblinear_model::<i32>(file.as_bytes())?.into_classifier();
/// assert_eq!(model.predict(&array![[5.0], [1.0]])?, array![3, 7]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Parse`](crate::Error::Parse) if the text is not a complete model of a classifier (solvers 0 to 7), or has
///   a label that `L` cannot hold.
/// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
/// - [`Error::TooLarge`](crate::Error::TooLarge) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the model has
///   too many coefficients.
pub fn read_liblinear_model<L: Label + TryFrom<i32>>(source: impl Read) -> Result<LiblinearModel<L>> {
    let mut lines = Lines::new(source)?;
    let header = Header::read(
        &mut lines,
        &["solver_type", "nr_class", "label", "nr_feature", "bias", "rho"],
        "w",
        "LIBLINEAR",
    )?;
    let (is_logistic, always_per_class) = match header.text("solver_type")? {
        b"L2R_LR" | b"L1R_LR" | b"L2R_LR_DUAL" => (true, false),
        b"L2R_L2LOSS_SVC_DUAL" | b"L2R_L2LOSS_SVC" | b"L2R_L1LOSS_SVC_DUAL" | b"L1R_L2LOSS_SVC" => {
            (false, false)
        }
        b"MCSVM_CS" => (false, true),
        _ => {
            return Err(
                header.error("solver_type", "is not a classifier's; only solvers 0 to 7 can be loaded")
            );
        }
    };
    let (classes, width, bias) = (
        header.classes::<L>(MAX_CLASSES)?,
        header.count("nr_feature", 1, MAX_COLUMNS)?,
        header.number("bias")?,
    );
    let (order, outputs) = (&classes.file_order, LinearModel::outputs(classes.len()));
    let (columns, mut weights) = (if always_per_class { classes.len() } else { outputs }, Vec::new());
    for _ in 0..width + usize::from(bias >= 0.0) {
        let (numbers, mut rest) = numbers_of_row(&mut lines, columns)?;
        let is_too_long = rest.next().is_some();
        drop(rest);
        if is_too_long {
            return Err(lines.error(format!("it has more than {columns} numbers; save the model again")));
        }
        weights.try_reserve(columns).map_err(|_| lines.out_of_memory())?;
        weights.extend(numbers);
    }
    expect_end(&mut lines)?;

    // With two classes LIBLINEAR uses only the first column, which is the score of the first label.
    let mut model = LinearModel::zeros(outputs, width)?;
    for (at, weight) in weights.into_iter().enumerate().filter(|(at, _)| at % columns < outputs) {
        let (output, sign) =
            if outputs > 1 { (order[at % columns], 1.0) } else { (0, 2.0 * order[0] as f64 - 1.0) };
        match at / columns {
            column if column < width => model.coefficients[[output, column]] = sign * weight,
            _ => model.intercepts[output] = sign * weight * bias + 0.0,
        }
    }
    let model =
        model.finite().map_err(|_| header.error("bias", "overflows its weight; save the model again"))?;
    Ok(if is_logistic {
        let fitted = logistic::regression::Fitted {
            one_vs_rest: true,
            ..logistic::regression::Fitted::given(classes, model)
        };
        LiblinearModel::LogisticRegression(LogisticRegression {
            fitted: Some(fitted),
            ..LogisticRegression::new()
        })
    } else {
        let fitted = svm::linear::svc::Fitted::given(classes, model);
        LiblinearModel::LinearSvc(LinearSvc { fitted: Some(fitted), ..LinearSvc::new() })
    })
}

/// Saves a `&LogisticRegression` or a `&LinearSvc` as a model file for `liblinear-predict`.
///
/// `liblinear-predict` gives the same labels, and for two classes the same probabilities. The format cannot store a
/// softmax, so a softmax model is written without probabilities, and loads as a `LinearSvc`.
///
/// ```
/// use maxmargin::{datasets, io, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("file");
/// let (x, y) = datasets::moons(50, 0.1, 0);
/// let mut svm = LinearSvc::new();
/// svm.fit(&x, &y)?;
/// io::save_liblinear_model(&svm, &path)?;
/// let loaded = io::load_liblinear_model::<usize>(&path)?.into_classifier();
/// assert_eq!(loaded.predict(&x)?, svm.predict(&x)?);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`](crate::Error::NotFitted) if the model is not fitted.
/// - [`Error::Unsupported`](crate::Error::Unsupported) if the labels are not 32-bit integers.
/// - [`Error::Unsupported`](crate::Error::Unsupported) if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::Io`](crate::Error::Io) if the file cannot be written.
pub fn save_liblinear_model<L: Label>(
    model: impl Into<LiblinearModel<L>>,
    path: impl AsRef<Path>,
) -> Result<()> {
    write_file(path.as_ref(), |out| write_liblinear_model(model, out))
}

/// Writes a `&LogisticRegression` or a `&LinearSvc` to `out` in LIBLINEAR's model format. [`save_liblinear_model`]
/// writes to a path, and describes what the format keeps.
///
/// # Errors
/// - [`Error::NotFitted`](crate::Error::NotFitted) if the model is not fitted.
/// - [`Error::Unsupported`](crate::Error::Unsupported) if the labels are not 32-bit integers.
/// - [`Error::Io`](crate::Error::Io) if writing to `out` fails.
pub fn write_liblinear_model<L: Label>(model: impl Into<LiblinearModel<L>>, out: impl Write) -> Result<()> {
    let model = model.into();
    let (solver, classes, coefficients, intercepts) = match &model {
        LiblinearModel::LogisticRegression(model) => {
            // LIBLINEAR has no softmax. Its Crammer–Singer model gives the same labels, without probabilities.
            let is_softmax =
                model.classes()?.len() > 2 && !model.fitted.as_ref().is_some_and(|fitted| fitted.one_vs_rest);
            (
                if is_softmax { "MCSVM_CS" } else { "L2R_LR" },
                model.classes()?,
                model.coefficients()?,
                model.intercepts()?,
            )
        }
        LiblinearModel::LinearSvc(model) => {
            ("L2R_L1LOSS_SVC_DUAL", model.classes()?, model.coefficients()?, model.intercepts()?)
        }
    };
    let (count, labels, width) = (classes.len(), integer_labels(classes)?, coefficients.ncols());
    let sign = if count == 2 { -1.0 } else { 1.0 };
    let write = |out: &mut dyn Write| {
        writeln!(
            out,
            "solver_type {solver}\nnr_class {count}\nlabel {labels}\nnr_feature {width}\nbias 1\nw"
        )?;
        let mut rows = coefficients.columns().into_iter().chain([intercepts.view()]);
        rows.try_for_each(|row| writeln!(out, "{}", joined(row.iter().map(|weight| sign * weight))))
    };
    write_buffered(out, write)
}
