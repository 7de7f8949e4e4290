//! The crate's error type. Each message gives the cause, the location and the remedy.

use std::{fmt::Display, path::PathBuf};

use crate::report::FitReport;

/// The maximum relative duality gap of a fit that is kept when the solver gives up before converging. Below it, the
/// model is as useful as the optimum.
const MAX_UNCONVERGED_GAP: f64 = 0.01;

/// The result of every call in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Rows, columns and folds count from 0, and lines of a file from 1. A field named `cure` holds the
/// suggested remedy.
///
/// ```
/// use maxmargin::{Error, ndarray::array, prelude::*};
///
/// let error = Svc::new().fit(&array![[0.0], [f64::NAN]], [0, 1]).unwrap_err();
/// assert!(matches!(error, Error::NonFiniteFeature { row: 1, column: 0, .. }));
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields mean")]
pub enum Error {
    /// A model was used before `fit`, or after a setter cleared its fit.
    #[error("the model is not fitted; call `fit` first, and again after changing a setting")]
    NotFitted,
    /// The input is empty: it has no rows, no columns, or none of whatever `what` names.
    #[error("{}there are no {what}; give at least one", path_prefix(path))]
    #[non_exhaustive]
    Empty { what: &'static str, path: Option<PathBuf> },
    /// Two inputs that must have the same length do not, such as the rows and their labels.
    #[error("there are {found} {what} where {expected} are needed; check that the inputs belong together")]
    #[non_exhaustive]
    LengthMismatch { what: &'static str, expected: usize, found: usize },
    /// The features have a different number of columns than the training data.
    #[error(
        "the features have {found} columns but the fit had {expected}; give the same columns in the same order, \
         as `CsvReader::with_schema` and `SvmlightFormat::with_width` do for a file"
    )]
    #[non_exhaustive]
    WidthMismatch { expected: usize, found: usize },
    /// A feature is NaN or infinite.
    #[error(
        "row {row}, column {column} of the features is {value}; fill in or drop missing values first, as an `Imputer` in a `Pipeline` does"
    )]
    #[non_exhaustive]
    NonFiniteFeature { row: usize, column: usize, value: f64 },
    /// A label is NaN, or cannot be ordered among the others.
    #[error("the label of row {row} is NaN or cannot be ordered; label the row or drop it")]
    #[non_exhaustive]
    InvalidLabel { row: usize },
    /// A sample weight is negative, NaN or infinite.
    #[error("the weight of row {row} is {value}; weights must be finite and not negative")]
    #[non_exhaustive]
    InvalidWeight { row: usize, value: f64 },
    /// A score is NaN, or a probability is outside [0, 1].
    #[error("the score of row {row} is {value}; give {expected}")]
    #[non_exhaustive]
    InvalidScore { row: usize, value: f64, expected: &'static str },
    /// All rows of positive weight have the same label.
    #[error("every row of positive weight has the label {label}; at least two classes are needed")]
    #[non_exhaustive]
    OneClass { label: String },
    /// An operation that needs exactly two classes was given a different number.
    #[error("this needs exactly two classes but there are {classes}; {cure}")]
    #[non_exhaustive]
    NotBinary { classes: usize, cure: String },
    /// A label is not among the classes.
    #[error("the label {label} is not among the classes; {cure}")]
    #[non_exhaustive]
    UnknownClass { label: String, cure: String },
    /// The shape or the index arrays of a matrix are inconsistent.
    #[error("the matrix is malformed: {reason}")]
    #[non_exhaustive]
    MalformedMatrix { reason: String },
    /// A setting or an argument is outside its valid range.
    #[error("{name} is {value}; it must be {expected}")]
    #[non_exhaustive]
    InvalidParameter { name: &'static str, value: String, expected: String },
    /// A computed value overflowed the range of `f64`.
    #[error("{what} overflows; scale the features, for instance with `StandardScaler`")]
    #[non_exhaustive]
    Overflow { what: &'static str },
    /// No decision boundary separates the classes with the required margin.
    #[error("{context}the classes are not separable: no margin is wider than {margin_bound:.2e}; {cure}")]
    #[non_exhaustive]
    NotSeparable { margin_bound: f64, cure: String, context: String },
    /// A solver gave up with a relative duality gap above 1%, so its model may be useless. `report` belongs to the
    /// problem that failed. If the fit had several problems, `context` names that problem's fold or classes.
    ///
    /// This error never occurs after `with_max_iterations`, or with the perceptron, the subgradient solver or
    /// `partial_fit`.
    #[error("{context}the fit {report}. To keep a fit that has not converged, set `with_max_iterations`")]
    #[non_exhaustive]
    NotConverged { report: Box<FitReport>, context: String },
    /// Logistic regression without a penalty has no finite solution, because of complete or quasi-complete separation.
    #[error(
        "{context}the classes are {}, so the unpenalised coefficients are infinite; set a finite C, or use Firth's fit (`with_firth`)",
        if *complete { "perfectly separated (complete separation)" } else { "separated but for rows on the boundary (quasi-complete separation)" }
    )]
    #[non_exhaustive]
    Separation { complete: bool, context: String },
    /// Standard errors do not exist, because the columns are collinear and so the coefficients are not unique.
    #[error(
        "column {column} is constant or a combination of earlier columns, so it has no standard error; drop it, or read categories `with_reference_levels`"
    )]
    #[non_exhaustive]
    Collinear { column: usize },
    /// A solver diverged, because its step size (learning rate) was too large.
    #[error("the solver diverged with a step of {step}; use a smaller one, or let the solver choose")]
    #[non_exhaustive]
    Diverged { step: f64 },
    /// Probabilities were requested from a model that gives only scores.
    #[error("this model gives scores but no probabilities; wrap it in `Calibrated`")]
    NoProbabilities,
    /// The settings are incompatible with each other, or with the input.
    #[error("{what}; {cure}")]
    #[non_exhaustive]
    Unsupported { what: String, cure: String },
    /// A preprocessing step that centres its columns was given sparse input.
    #[error(
        "centring would fill in the zeros of sparse input; use `MaxAbsScaler` or `StandardScaler::with_centering(false)`, centre only some \
         `Columns`, or make the input dense: a matrix by `to_dense`, and the output of a `OneHotEncoder` by `with_dense_output`"
    )]
    NeedsDense,
    /// The input exceeds a fixed size limit, such as the maximum number of classes.
    #[error("there are more than {limit} {what}; {cure}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, limit: usize, cure: String },
    /// A metric is undefined on this input, as a rate is when its denominator is 0.
    #[error("{metric} is undefined because {reason}")]
    #[non_exhaustive]
    Undefined { metric: &'static str, reason: String },
    /// Something failed in one fold of a cross-validation.
    #[error("fold {fold}: {cause}")]
    #[non_exhaustive]
    Fold { fold: usize, cause: Box<Error> },
    /// A model cannot be saved, or a model file cannot be loaded.
    #[error("{reason}; {cure}")]
    #[non_exhaustive]
    ModelFile { reason: String, cure: String },
    /// The progress callback cancelled the operation by returning `Break`.
    #[error("the progress callback cancelled the fit; the model is as it was before")]
    Cancelled,
    /// A data file has a line that cannot be read.
    #[error("{}line {line}: {reason}", path_prefix(path))]
    #[non_exhaustive]
    Parse { line: usize, reason: String, path: Option<PathBuf> },
    /// Reading or writing failed.
    #[error("cannot {action} {}: {cause}", path.as_ref().map_or("the stream".into(), |p| p.to_string_lossy()))]
    #[non_exhaustive]
    Io { action: &'static str, path: Option<PathBuf>, cause: std::io::Error },
    /// The memory that an operation needs cannot be allocated.
    #[error("{what} needs {megabytes} MB of memory, which the system refuses; {cure}")]
    #[non_exhaustive]
    OutOfMemory { what: &'static str, megabytes: usize, cure: String },
    /// A distributed operation failed on some ranks (processes). Every rank gets this error, with the message of the
    /// lowest rank that failed.
    #[error("rank {rank}: {reason}")]
    #[non_exhaustive]
    Rank { rank: usize, reason: String },
    /// An error from a classifier, step or metric written outside this crate.
    #[error(transparent)]
    #[non_exhaustive]
    Other { source: Box<dyn std::error::Error + Send + Sync> },
}

/// The prefix "path: " of a message about a file, or nothing if there is no `path`.
fn path_prefix(path: &Option<PathBuf>) -> String {
    path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default()
}

/// Prints the same message as `Display`, because `unwrap` and a `main` that returns the error both use `Debug`.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl Error {
    /// Makes an [`Error::InvalidParameter`] with the message "`name` is `value`; it must be `expected`".
    pub fn invalid_parameter(name: &'static str, value: impl Display, expected: impl Into<String>) -> Self {
        Self::InvalidParameter { name, value: value.to_string(), expected: expected.into() }
    }

    /// Makes an [`Error::Other`] from your own error or message, for use in your own classifier, step or metric.
    pub fn other(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other { source: source.into() }
    }

    pub(crate) fn empty(what: &'static str) -> Self {
        Self::Empty { what, path: None }
    }

    #[cfg(feature = "io")]
    pub(crate) fn parse(line: usize, reason: impl Into<String>) -> Self {
        Self::Parse { line, reason: reason.into(), path: None }
    }

    /// The error for records or documents that were given to `who`, which needs a matrix.
    pub(crate) fn needs_numbers(who: &str) -> Self {
        let hint = "put a `TableEncoder` or a `CountVectorizer` before it in a `Pipeline`";
        Self::unsupported(format!("{who} takes numbers, not records"), hint)
    }

    pub(crate) fn too_large(what: &'static str, limit: usize, hint: &str) -> Self {
        Self::TooLarge { what, limit, cure: hint.into() }
    }

    /// Adds the name of `file` to the error. The variant is unchanged, because callers match on it.
    #[cfg(any(feature = "model-files", feature = "plot"))]
    pub(crate) fn in_file(mut self, file: &std::path::Path) -> Self {
        match &mut self {
            Self::Io { path, .. } | Self::Parse { path, .. } | Self::Empty { path, .. } => {
                path.get_or_insert_with(|| file.into());
            }
            Self::ModelFile { reason: text, .. } | Self::Unsupported { what: text, .. } => {
                *text = format!("{}: {text}", file.display());
            }
            Self::TooLarge { cure: hint, .. } | Self::OutOfMemory { cure: hint, .. } => {
                *hint = format!("for {}, {hint}", file.display());
            }
            _ => {}
        }
        self
    }

    /// Adds to the error which `part` of a fit has no solution, such as a pair of classes. The variant is unchanged,
    /// because callers match on it.
    pub(crate) fn in_context(mut self, part: impl Display) -> Self {
        if let Self::NotConverged { context, .. }
        | Self::NotSeparable { context, .. }
        | Self::Separation { context, .. } = &mut self
        {
            *context = format!("{part}: {context}");
        }
        self
    }

    pub(crate) fn not_separable(margin_bound: f64, hint: &str) -> Self {
        Self::NotSeparable { margin_bound, cure: hint.into(), context: String::new() }
    }

    pub(crate) fn separation(complete: bool) -> Self {
        Self::Separation { complete, context: String::new() }
    }

    /// Converts a row index within a chunk to one within the whole input. `rows` is the number of rows before the
    /// chunk.
    pub(crate) fn after_rows(mut self, rows: usize) -> Self {
        if let Self::NonFiniteFeature { row, .. }
        | Self::InvalidLabel { row }
        | Self::InvalidWeight { row, .. } = &mut self
        {
            *row += rows;
        }
        self
    }

    /// Converts a line number within a piece of text to one within the whole file. `lines` is the number of lines
    /// before the piece.
    #[cfg(feature = "io")]
    pub(crate) fn after_lines(mut self, lines: usize) -> Self {
        if let Self::Parse { line, .. } = &mut self {
            *line += lines;
        }
        self
    }

    pub(crate) fn unsupported(what: impl Into<String>, hint: &str) -> Self {
        Self::Unsupported { what: what.into(), cure: hint.into() }
    }

    /// The error of a `partial_fit` that cannot continue from the model's current fit.
    pub(crate) fn not_this_stream() -> Self {
        Self::unsupported("this model was not fitted on a stream of these classes", "start a new model")
    }

    pub(crate) fn negative_count(row: usize, column: usize, value: f64) -> Self {
        let what =
            format!("row {row}, column {column} of the features is {value}, but a count cannot be negative");
        Self::unsupported(what, "leave the columns uncentred, or use `GaussianNb`")
    }

    pub(crate) fn no_logarithm(row: usize, column: usize, value: f64) -> Self {
        let what = format!(
            "row {row}, column {column} of the logarithm's input is {value}, so ln(1 + x) is undefined"
        );
        Self::unsupported(
            what,
            "leave that column out with `Columns`, take the logarithm before centring, or use a `QuantileScaler`",
        )
    }

    pub(crate) fn no_code(column: usize, value: f64) -> Self {
        Self::unsupported(
            format!("column {column} of the encoder's input has {value}, which is no code of a category"),
            "give it only the codes, with `Columns`, and fill those with `Imputer::most_frequent`",
        )
    }

    pub(crate) fn unseen_level(row: usize, column: usize, value: f64) -> Self {
        let what = format!(
            "row {row}, column {column} of the encoder's input has the level {value}, which training did not"
        );
        Self::unsupported(
            what,
            "correct it, raise `with_min_rows` until some level is rare so that a new one can join it, or use neither `with_reference_levels` nor `with_unseen_refused`",
        )
    }

    pub(crate) fn undefined(metric: &'static str, reason: impl Into<String>) -> Self {
        Self::Undefined { metric, reason: reason.into() }
    }

    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::MalformedMatrix { reason: reason.into() }
    }
}

/// Returns [`Error::InvalidParameter`] unless the condition `holds`.
pub(crate) fn require(holds: bool, name: &'static str, value: impl Display, expected: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid_parameter(name, value, expected)) }
}

/// Returns [`Error::NotConverged`] if the solver gave up with a relative duality `gap` that is large or unknown. A fit
/// is always accepted if the user set `max_iterations`.
pub(crate) fn require_near_optimum(
    report: &FitReport,
    gap: Option<f64>,
    max_iterations: Option<usize>,
) -> Result<()> {
    if report.converged() || max_iterations.is_some() || gap.is_some_and(|gap| gap <= MAX_UNCONVERGED_GAP) {
        Ok(())
    } else {
        Err(Error::NotConverged { report: Box::new(report.clone()), context: String::new() })
    }
}

pub(crate) fn require_positive(name: &'static str, value: f64) -> Result<()> {
    require(value > 0.0 && value.is_finite(), name, value, "positive and finite")
}

pub(crate) fn require_fraction(name: &'static str, value: f64) -> Result<()> {
    require((0.0..=1.0).contains(&value), name, value, "between 0 and 1")
}

pub(crate) fn require_length(what: &'static str, found: usize, expected: usize) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::LengthMismatch { what, expected, found }) }
}
