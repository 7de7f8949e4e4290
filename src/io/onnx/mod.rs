//! Export to ONNX. Its own operators for SVMs and linear models hold `f32` and break ties in another way, so a model's formula
//! is written in core operators.

mod functions;
mod graph;
mod operations;
mod proto;

use std::{collections::BTreeMap, io::Write, path::Path};

use prost::Message;
use serde_json::{Value, json};

use self::{
    graph::{Graph, Tensor, require_fits},
    proto::{BOOL, DOUBLE, INT64, STRING, ValueInfo},
};
use crate::{
    any::AnyModel,
    classifier::{Classifier, any_label::AnyLabel, classes::Label},
    error::{Error, Result},
    files::{write_error, write_file},
    formula::{Formula, Outputs, Rule},
};

/// Those of ONNX 1.13, which onnxruntime has run since 1.14.
const IR_VERSION: i64 = 8;
const OPSET_VERSION: i64 = 18;

/// Saves a fitted model, with its steps and wrappers, for any ONNX runtime.
///
/// The input `x` is a dense matrix of `f64`. The outputs are `label`, `scores` as [`Scores::into_matrix`](crate::Scores::into_matrix)
/// has them, and `probabilities` if the model has any. A run fails on input that the model refuses, at a node whose name says why.
/// The metadata has the `classes`, as JSON.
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
/// No fit, a [`Knn`](crate::neighbors::Knn), a custom kernel, more than 2 GB, or a failure to write.
pub fn save_onnx<L: Label + Into<AnyLabel>>(model: &AnyModel<L>, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_onnx(model, out))
}

/// [`save_onnx`], to any destination.
///
/// # Errors
/// As [`save_onnx`].
pub fn write_onnx<L: Label + Into<AnyLabel>>(model: &AnyModel<L>, out: impl Write) -> Result<()> {
    write(model, None, out)
}

/// [`save_onnx`] for a model that was fitted on a table. The metadata then also has the `inputs`, as JSON: for each column of `x`, an
/// object that says how it comes from a record.
///
/// | Key | Meaning |
/// |---|---|
/// | `column` | The name of the table's column. Without one of the next two keys, the input is its number |
/// | `codes` | The input is the value's place in this list, from 0, or the length of the list for another value |
/// | `category` | The input is 1 if the value is this, and else 0 |
/// | `gap` | The input for a missing value. Without this key it is NaN |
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
/// As [`save_onnx`], or a schema of another width than the model.
#[cfg(feature = "io")]
pub fn save_onnx_with_schema<L: Label + Into<AnyLabel>>(
    model: &AnyModel<L>,
    schema: &super::CsvSchema,
    path: impl AsRef<Path>,
) -> Result<()> {
    let inputs = schema.recipes();
    let (expected, found) = (model.feature_count()?, inputs.len());
    if found != expected {
        return Err(Error::WidthMismatch { expected, found });
    }
    write_file(path.as_ref(), |out| write(model, Some(inputs), out))
}

fn write<L: Label + Into<AnyLabel>>(
    model: &AnyModel<L>,
    inputs: Option<Vec<Value>>,
    mut out: impl Write,
) -> Result<()> {
    let (formula, outputs) = model.formula()?;
    let classes = Vec::from_iter(model.classes()?.iter().cloned().map(Into::into));
    let mut metadata = BTreeMap::from([("classes".into(), json!(classes).to_string())]);
    metadata.extend(inputs.map(|inputs| ("inputs".into(), json!(inputs).to_string())));
    out.write_all(&encode(&formula, &outputs, &classes, model.describe().to_string(), metadata)?)
        .map_err(write_error)
}

fn encode(
    formula: &Formula,
    outputs: &Outputs,
    classes: &[AnyLabel],
    doc_string: String,
    metadata_props: BTreeMap<String, String>,
) -> Result<Vec<u8>> {
    let graph = Graph::default();
    let x = graph.fresh();
    let mut tensors = vec![x; formula.nodes.len()];
    for at in formula.needed_for(&Vec::from_iter(outputs.probabilities.into_iter().chain([outputs.scores]))) {
        let node = &formula.nodes[at];
        tensors[at] = operations::translate(
            node,
            &Vec::from_iter(node.inputs.iter().map(|input| tensors[input.node])),
        )?;
    }

    let scores = tensors[outputs.scores.node];
    let (labels, label_type) = labels(&graph, classes)?;
    let by_class = [None, Some(classes.len())];
    let matrix = if classes.len() == 2 { scores * graph.row(&[-1.0, 1.0]) } else { scores };
    let mut results = vec![
        labels.with("Gather", class(scores, &outputs.rule)).output("label", label_type, &[None]),
        matrix.output("scores", DOUBLE, &by_class),
    ];
    results.extend(outputs.probabilities.map(|p| tensors[p.node].output("probabilities", DOUBLE, &by_class)));

    let model = proto::Model {
        ir_version: IR_VERSION,
        producer_name: env!("CARGO_PKG_NAME").into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        doc_string,
        graph: graph
            .finish(ValueInfo::new(&x.name(), DOUBLE, &[None, Some(formula.nodes[0].width)]), results),
        opset_import: proto::OperatorSet { domain: String::new(), version: OPSET_VERSION },
        metadata_props,
    };
    require_fits(model.encoded_len()).map(|()| model.encode_to_vec())
}

/// The index of each row's class.
fn class<'g>(scores: Tensor<'g>, rule: &Rule) -> Tensor<'g> {
    let graph = scores.graph;
    let column = match rule {
        Rule::Threshold(threshold) => scores.with("GreaterOrEqual", *threshold).cast(INT64),
        Rule::Highest(order) => {
            // Of equal scores, `ArgMax` takes the first.
            let place = graph.node("ArgMax", &[scores.columns(order)], &[("axis", 1)]);
            graph.integers(order.iter().map(|&class| class as i64), &[order.len()]).with("Gather", place)
        }
    };
    column.reshaped("Squeeze", 1)
}

/// The classes, and their element type.
fn labels<'g>(graph: &'g Graph, classes: &[AnyLabel]) -> Result<(Tensor<'g>, i32)> {
    fn all<'a, T>(classes: &'a [AnyLabel], view: impl Fn(&'a AnyLabel) -> Option<T>) -> Option<Vec<T>> {
        classes.iter().map(view).collect()
    }
    let shape = [classes.len()];
    if let Some(integers) = all(classes, AnyLabel::as_i64) {
        Ok((graph.integers(integers, &shape), INT64))
    } else if let Some(floats) = all(classes, AnyLabel::as_f64) {
        Ok((graph.row(&floats), DOUBLE))
    } else if let Some(raw_data) = all(classes, |label| label.as_bool().map(u8::from)) {
        Ok((graph.constant(proto::Tensor { data_type: BOOL, raw_data, ..Default::default() }, &shape), BOOL))
    } else if let Some(strings) = all(classes, |label| label.as_str().map(String::from)) {
        Ok((
            graph.constant(proto::Tensor { data_type: STRING, strings, ..Default::default() }, &shape),
            STRING,
        ))
    } else {
        Err(Error::unsupported(
            "ONNX has no one type for these labels",
            "use texts, or integers in the range of `i64`",
        ))
    }
}
