//! Export to ONNX.
//!
//! ONNX's own operators for SVMs and linear models store `f32` and break ties differently, so the model's formula is
//! translated to core operators instead.

mod coupling;
mod functions;
mod graph;
mod metadata;
mod operations;
mod proto;
mod stream;

use std::{io::Write, path::Path};

use serde_json::json;

use self::{
    graph::{Graph, Tensor},
    proto::{BOOL, DOUBLE, INT64, STRING, ValueInfo},
    stream::{Constant, Data},
};
use crate::{
    any::AnyModel,
    classifier::{Classifier, scores::Rule},
    error::{Error, Result},
    formula::{Formula, Outputs},
    labels::{any_label::AnyLabel, classes::Label},
    preprocessing::Pipeline,
    records::schema::CsvSchema,
    util::{atomic_file::write_file, memory::require_memory},
};

/// The version of the file format: that of ONNX 1.13.
const IR_VERSION: i64 = 8;
/// The version of the operator set: that of ONNX 1.13.
const OPSET_VERSION: i64 = 18;
/// Estimated memory, in 8-byte numbers, of the nodes and names for each unit of [`operations::part_count`]. It sizes
/// the memory check before the graph is built.
const NUMBERS_PER_PART: usize = 250;

/// Saves a fitted model, with its preprocessing steps and wrappers, as an ONNX graph. The export is tested in
/// onnxruntime 1.15 and 1.32, and in tract 0.23.
///
/// The input `x` is a dense matrix of `f64`. The outputs are `label`, `scores` in the layout of
/// [`Scores::into_matrix`](crate::Scores::into_matrix), and `probabilities` if the model has them. The metadata entry
/// `classes` lists the classes as JSON.
///
/// For a model on [`Records`](crate::Records), the caller parses the cells, and the metadata has two more JSON entries.
/// `categories` lists the categories of each categorical column.
/// `inputs` has one object for each column of `x`, with these keys:
///
/// | Key | Meaning |
/// |---|---|
/// | `column` | The name of the table's column. If none of the next four keys is present, the input is its numeric value |
/// | `codes` | The input is the index of the value in this list, or the length of the list for an unseen value |
/// | `category` | The input is 1 if the value is this category, and otherwise 0 |
/// | `date` | The input is the days since 1970 of a date in this format, or in ISO 8601 if the format is `null` |
/// | `term` | The input is the count of this term in the text, as the vectoriser computes it |
/// | `gap` | The input for a missing value. If this key is absent, that input is NaN |
///
/// A graph cannot return an error. So a row that the model would reject, such as one with a NaN, gets NaN for its
/// scores and probabilities. Its label is `i64::MIN`, NaN, an empty string or `false`, depending on the label type. A
/// rejected row does not affect the other rows.
///
/// ```
/// use maxmargin::{datasets, io, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("iris.onnx");
/// let ((x, y), mut model) = (datasets::iris(), Pipeline::new(StandardScaler::new(), Svc::new()));
/// model.fit(&x, &y)?;
/// io::save_onnx(&model.into(), &path)?;
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`] if the model is not fitted.
/// - [`Error::Unsupported`] for a [`Knn`](crate::neighbors::Knn), a custom kernel, or labels that fit no single ONNX
///   type.
/// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::TooLarge`] if the file would exceed 2 GB.
/// - [`Error::Io`] if the file cannot be written.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
#[doc(alias = "skl2onnx", alias = "to_onnx", alias = "convert_sklearn")]
pub fn save_onnx<L: Label + Into<AnyLabel>>(model: &AnyModel<L>, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_onnx(model, out))
}

/// Writes a fitted model to `out` as an ONNX graph. [`save_onnx`] writes to a path, and describes the inputs and
/// outputs of the graph.
///
/// # Errors
/// - [`Error::NotFitted`] if the model is not fitted.
/// - [`Error::Unsupported`] for a [`Knn`](crate::neighbors::Knn), a custom kernel, or labels that fit no single ONNX
///   type.
/// - [`Error::TooLarge`] if the file would exceed 2 GB.
/// - [`Error::Io`] if writing to `out` fails.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
pub fn write_onnx<L: Label + Into<AnyLabel>>(model: &AnyModel<L>, mut out: impl Write) -> Result<()> {
    let (formula, outputs) = model.formula()?;
    let mut metadata = metadata::of_inputs(&formula.record_inputs)?;
    let classes = Vec::from_iter(model.classes()?.iter().cloned().map(Into::into));
    metadata.insert("classes".into(), json!(classes).to_string());
    let header = proto::Model {
        ir_version: IR_VERSION,
        producer_name: env!("CARGO_PKG_NAME").into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        doc_string: model.describe().to_string(),
        opset_import: proto::OperatorSet { domain: String::new(), version: OPSET_VERSION },
        metadata_props: metadata,
    };
    let (graph, constants) = translate(formula, &outputs, &classes)?;
    stream::write(&header, &graph, &constants, &mut out)
}

/// Saves a model that was fitted on a CSV table as an ONNX graph, with metadata that says how to encode a record. It is
/// [`save_onnx`] for a pipeline of `schema` and `model`.
///
/// ```
/// use maxmargin::{io::{self, CsvReader}, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("buyers.onnx");
/// let table = CsvReader::new().with_text_encoded(true).read(&b"age,town,buys\n41,Ayr,yes\n30,Bath,no"[..])?;
/// let mut model = LogisticRegression::new();
/// model.fit(table.features(), table.labels()?)?;
/// io::save_onnx_with_schema(&model.into(), table.schema(), &path)?;
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`] if the model is not fitted.
/// - [`Error::WidthMismatch`] if `schema` and the model have different numbers of features.
/// - [`Error::Unsupported`] for a [`Knn`](crate::neighbors::Knn), a custom kernel, or labels that fit no single ONNX
///   type.
/// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::TooLarge`] if the file would exceed 2 GB.
/// - [`Error::Io`] if the file cannot be written.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
pub fn save_onnx_with_schema<L: Label + Into<AnyLabel>>(
    model: &AnyModel<L>,
    schema: &CsvSchema,
    path: impl AsRef<Path>,
) -> Result<()> {
    save_onnx(&Pipeline::new(schema.clone(), model.clone()).into(), path)
}

/// Builds the graph and its constants for `formula`, with the outputs `label`, `scores` and perhaps `probabilities`.
fn translate(
    formula: Formula,
    outputs: &Outputs,
    classes: &[AnyLabel],
) -> Result<(proto::Graph, Vec<Constant>)> {
    let max_width = formula.nodes.iter().map(|node| node.width).max().unwrap_or(0);
    let parts: usize = formula.nodes.iter().map(operations::part_count).sum();
    require_memory("the graph", NUMBERS_PER_PART * parts + 4 * max_width)?;
    let graph = Graph::default();
    let x = graph.fresh();
    let input = ValueInfo::new(&x.name(), DOUBLE, &[None, Some(formula.nodes[0].width)]);
    let needed =
        formula.needed_for(&Vec::from_iter(outputs.probabilities.into_iter().chain([outputs.scores])));
    let mut tensors = vec![x; formula.nodes.len()];
    for (index, node) in
        formula.nodes.into_iter().enumerate().filter(|(index, _)| needed.binary_search(index).is_ok())
    {
        let inputs = Vec::from_iter(node.inputs.iter().map(|input| tensors[input.node]));
        tensors[index] = operations::translate(node, &inputs)?;
    }

    let scores = tensors[outputs.scores.node];
    scores.is_nan().reject();
    let is_rejected = graph.is_rejected();
    let (labels, label_type) = labels(&graph, classes)?;
    let class = is_rejected.choose(graph.integers([classes.len() as i64], &[]), class(scores, &outputs.rule));
    let by_class = |name, matrix| {
        is_rejected.choose(f64::NAN, matrix).output(name, DOUBLE, &[None, Some(classes.len())])
    };
    let mut results = vec![
        labels.with("Gather", class.reshaped("Squeeze", 1)).output("label", label_type, &[None]),
        by_class("scores", if classes.len() == 2 { scores * graph.row([-1.0, 1.0]) } else { scores }),
    ];
    results.extend(outputs.probabilities.map(|p| by_class("probabilities", tensors[p.node])));
    Ok(graph.finish(input, results))
}

/// The index of each row's predicted class, as a column.
fn class<'g>(scores: Tensor<'g>, rule: &Rule) -> Tensor<'g> {
    let graph = scores.graph;
    match rule {
        Rule::Threshold(threshold) => scores.with("GreaterOrEqual", *threshold).cast(INT64),
        Rule::Highest(order) => {
            // `ArgMax` breaks ties in favour of the first column.
            let position = graph.node("ArgMax", &[scores.columns(order)], &[("axis", 1)]);
            graph.integers(order.iter().map(|&class| class as i64), &[order.len()]).with("Gather", position)
        }
    }
}

/// A constant tensor of the class labels followed by the placeholder label for a rejected row, and its element type.
fn labels<'g>(graph: &'g Graph, classes: &[AnyLabel]) -> Result<(Tensor<'g>, i32)> {
    fn all<'a, T>(
        classes: &'a [AnyLabel],
        view: impl Fn(&'a AnyLabel) -> Option<T>,
        rejected: T,
    ) -> Option<Vec<T>> {
        classes.iter().map(view).chain([Some(rejected)]).collect()
    }
    let shape = [classes.len() + 1];
    if let Some(integers) = all(classes, AnyLabel::as_i64, i64::MIN) {
        Ok((graph.integers(integers, &shape), INT64))
    } else if let Some(floats) = all(classes, AnyLabel::as_f64, f64::NAN) {
        Ok((graph.row(floats), DOUBLE))
    } else if let Some(bytes) = all(classes, |label| label.as_bool().map(u8::from), 0) {
        Ok((
            graph.constant(
                proto::Tensor { data_type: BOOL, ..Default::default() },
                Data::Bytes(bytes),
                &shape,
            ),
            BOOL,
        ))
    } else if let Some(strings) = all(classes, |label| label.as_str().map(String::from), String::new()) {
        let header = proto::Tensor { data_type: STRING, strings, ..Default::default() };
        Ok((graph.constant(header, Data::Bytes(Vec::new()), &shape), STRING))
    } else {
        Err(Error::unsupported(
            "these labels fit no single ONNX type",
            "use strings, or integers in the range of `i64`",
        ))
    }
}
