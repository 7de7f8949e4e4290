//! The metadata that tells another program how to compute a graph's input from a record.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    formula::RecordInput,
    records::{encoding::Encoding, missing::Missing},
    util::memory::require_memory,
};

/// The memory of the JSON object for one input column, in 8-byte numbers.
const NUMBERS_PER_RECIPE: usize = 120;

/// For each feature of the `column` with this `encoding`, how it is computed.
fn recipes(column: &str, encoding: &Encoding, missing: &Missing) -> Vec<Value> {
    let mut fills = vec![0.0; encoding.width()];
    if encoding.write(f64::NAN, missing, &mut fills).is_err() {
        fills.fill(f64::NAN);
    }
    let recipe = |(indicated, fill): (Option<&String>, f64)| {
        let mut recipe = json!({ "column": column });
        match (encoding, indicated) {
            (Encoding::Codes(categories), _) => recipe["codes"] = json!(categories),
            (Encoding::Date { format }, _) => recipe["date"] = json!(format),
            (_, Some(category)) => recipe["category"] = json!(category),
            _ => {}
        }
        if fill.is_finite() {
            recipe["gap"] = fill.into();
        }
        recipe
    };
    encoding.indicated().into_iter().zip(fills).map(recipe).collect()
}

/// The entries `inputs` and `categories` for a model on records, and nothing for any other.
pub(super) fn of_inputs(inputs: &[RecordInput]) -> Result<BTreeMap<String, String>> {
    let (mut all, mut categories) = (Vec::new(), BTreeMap::new());
    for input in inputs {
        require_memory("the metadata", NUMBERS_PER_RECIPE * input.width()?)?;
        match input {
            RecordInput::Columns(schema) => {
                let missing = schema.missing();
                all.extend(
                    schema.columns.iter().flat_map(|(name, encoding)| recipes(name, encoding, &missing)),
                );
                categories.extend(schema.categories());
            }
            RecordInput::Text(counter) => {
                let hint = "use a `CountVectorizer`, or export only the model after the vectoriser";
                let no_terms = || Error::unsupported("ONNX metadata cannot describe hashed terms", hint);
                let terms = counter.vocabulary().ok_or_else(no_terms)?;
                all.extend(terms.iter().map(|term| json!({ "column": counter.column(), "term": term })));
            }
        }
    }
    if inputs.is_empty() {
        return Ok(BTreeMap::new());
    }
    Ok([("inputs", json!(all)), ("categories", json!(categories))]
        .map(|(key, value)| (key.into(), value.to_string()))
        .into())
}
