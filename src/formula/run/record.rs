//! Encodes one record as the input row of a formula.

use foldhash::HashMap;

use crate::{
    error::{Error, Result},
    formula::RecordInput,
    linalg::Row,
    records::{
        frame::error_in_memory, names::Names, numbers::DecimalMark, schema::CsvSchema, spelling::MissingWords,
    },
};

/// The reusable buffers in which [`Predictor::encode`](crate::Predictor::encode) builds a row. They grow during the
/// first call, and are then reused.
#[derive(Debug, Default)]
pub struct RowBuffer {
    /// For each column that the model reads, its position in the record.
    positions: Vec<usize>,
    /// The features of one schema.
    dense: Vec<f64>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

const ABSENT: usize = usize::MAX;

pub(crate) struct RecordEncoder {
    inputs: Vec<RecordInput>,
    /// The distinct names of the columns that the inputs read.
    names: Vec<String>,
    indices: HashMap<String, usize>,
}

impl RecordEncoder {
    pub(crate) fn new(inputs: Vec<RecordInput>) -> Self {
        let (mut names, mut indices) = (Vec::new(), HashMap::default());
        let mut add = |name: &str| {
            if !indices.contains_key(name) {
                indices.insert(name.into(), names.len());
                names.push(name.into());
            }
        };
        for input in &inputs {
            match input {
                RecordInput::Columns(schema) => schema.feature_columns().for_each(|column| add(&column.0)),
                RecordInput::Text(counter) => counter.column().into_iter().for_each(&mut add),
            }
        }
        Self { inputs, names, indices }
    }

    /// Finds the position in `record` of each of the model's columns. It allocates only if a name is not spelt exactly.
    fn locate(&self, record: &[(&str, &str)], positions: &mut Vec<usize>) -> Result<()> {
        positions.clear();
        positions.resize(self.names.len(), ABSENT);
        let mut has_repeats = false;
        for (position, (name, _)) in record.iter().enumerate() {
            if let Some(&index) = self.indices.get(*name) {
                has_repeats |= std::mem::replace(&mut positions[index], position) != ABSENT;
            }
        }
        if has_repeats || positions.contains(&ABSENT) {
            let wanted = Vec::from_iter(self.names.iter().map(String::as_str));
            let found = Names::from_iter(record.iter().map(|pair| pair.0)).find_all(&wanted);
            *positions = found.map_err(|reason| error_in_memory(&reason))?;
        }
        Ok(())
    }

    pub(crate) fn encode<'b>(&self, record: &[(&str, &str)], buffer: &'b mut RowBuffer) -> Result<Row<'b>> {
        if self.inputs.is_empty() {
            let hint = "pass the numbers to `predict`, or put the table's `CsvSchema` before the model in a `Pipeline`";
            return Err(Error::unsupported("this model takes numbers, not records", hint));
        }
        let RowBuffer { positions, dense, columns, values } = buffer;
        self.locate(record, positions)?;
        let cell = |name: &str| record[positions[self.indices[name]]].1.trim();
        columns.clear();
        values.clear();
        let mut first = 0;
        for input in &self.inputs {
            let width = match input {
                RecordInput::Columns(schema) => {
                    encode_columns(schema, &cell, dense)?;
                    columns.extend(first..first + dense.len() as u32);
                    values.extend_from_slice(dense);
                    dense.len()
                }
                RecordInput::Text(counter) => {
                    let document = match (counter.column(), record) {
                        (Some(name), _) => cell(name),
                        (None, [(_, only)]) => only,
                        (None, _) => {
                            let what = format!("the record has {} columns", record.len());
                            return Err(Error::unsupported(
                                what,
                                "give only the text, as the vectoriser names no column",
                            ));
                        }
                    };
                    let counts = counter.counts(&[document])?;
                    columns.extend(counts.columns().iter().map(|column| first + column));
                    values.extend_from_slice(counts.values());
                    counts.ncols()
                }
            };
            first += width as u32;
        }
        Ok(Row { columns: (values.len() < first as usize).then_some(columns), values })
    }
}

/// Replaces `out` by the features that `schema` gives for the record whose cells `cell` returns by name.
fn encode_columns<'r>(schema: &CsvSchema, cell: &dyn Fn(&str) -> &'r str, out: &mut Vec<f64>) -> Result<()> {
    let (words, missing) = (MissingWords(schema.missing_words.as_deref()), schema.missing());
    out.clear();
    for (name, encoding) in schema.feature_columns() {
        let refuse = |reason: &str| error_in_memory(&format!("column {name:?}: {reason}"));
        let format = schema.number_format(DecimalMark::FromProgram, encoding);
        let value = encoding.value(cell(name), format, words).map_err(|reason| refuse(&reason))?;
        let start = out.len();
        out.resize(start + encoding.width(), 0.0);
        encoding.write(value, &missing, &mut out[start..]).map_err(refuse)?;
    }
    Ok(())
}
