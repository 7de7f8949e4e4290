//! Reads a whole file into memory, as a table of features or as records.

use std::{io::Read, path::Path, sync::Arc};

use ndarray::Array2;

use super::{
    labels::{self, Spelling},
    marks::decimal_marks,
    opened::Opened,
    plan::{Piece, Plan},
    reader::CsvReader,
    sheet::MAX_CSV_COLUMNS,
    survey::Survey,
    table::Table,
};
use crate::{
    error::{Error, Result},
    records::{
        column::Column,
        encoding::Encoding,
        frame::Records,
        schema::{CsvSchema, Encoder},
    },
    util::{
        memory::{grow, require_memory},
        parallel::InParallel,
    },
};

/// The maximum number of values in a table. They take 16 GB.
const MAX_VALUES: usize = 2_000_000_000;
/// The features grow in this many steps, while the pieces are freed, so the two are never both held in full.
const GROWTH_STEPS: usize = 8;
const TOO_WIDE: &str = "use `read_records` and a `TableEncoder`, or `with_category_codes` and a `OneHotEncoder`, whose \
                        output is sparse";

/// All the pieces of a file, with at least one row among them.
pub(super) struct Whole {
    plan: Plan,
    pieces: Vec<Piece>,
}

fn row_count(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.records.nrows()).sum()
}

impl Whole {
    pub(super) fn read(options: &CsvReader, source: &mut dyn Read, path: Option<&Path>) -> Result<Self> {
        let Opened { plan, first, rest } = Opened::new(options, source, path)?;
        let mut rows = first.records.nrows();
        let mut pieces = vec![first];
        rest.parse_all(
            &plan,
            |_| true,
            Ok,
            |piece| {
                rows += piece.records.nrows();
                pieces.push(piece);
                if rows.saturating_mul(plan.columns.len()) > MAX_VALUES {
                    return Err(Error::too_large(
                        "values",
                        MAX_VALUES,
                        "read the file in chunks, with `CsvReader::files`",
                    ));
                }
                Ok(())
            },
        )?;
        if rows == 0 {
            let has_dropped = pieces.iter().any(|piece| !piece.dropped_rows.is_empty());
            return Err(Error::empty(if has_dropped {
                "rows without a missing value"
            } else {
                "rows below the header"
            }));
        }
        let marks = decimal_marks(options, &plan, &pieces);
        pieces.iter_mut().for_each(|piece| piece.set_marks(&marks));
        Ok(Self { plan, pieces })
    }

    /// The schema of the options, or else the one that `learn` makes for the features, with this file's labels.
    fn schema(
        &self,
        options: &CsvReader,
        learn: impl FnOnce(&[&Records]) -> Result<CsvSchema>,
    ) -> Result<CsvSchema> {
        if let Some(schema) = &options.schema {
            return Ok(schema.clone());
        }
        let pieces = Vec::from_iter(self.pieces.iter().map(|piece| &piece.records));
        let mut schema = learn(&pieces)?;
        if self.plan.has_label {
            labels::learn(options, &self.plan, &pieces, &mut schema)?;
        }
        Ok(schema)
    }

    pub(super) fn into_table(self, options: &CsvReader) -> Result<Table> {
        let schema = self.schema(options, |pieces| {
            let mut survey = Survey::new(options, &self.plan, pieces[0]);
            survey.add(pieces)?;
            survey.schema()
        })?;
        let encoder = Encoder::new(&schema, self.plan.missing.clone(), row_count(&self.pieces))?;
        table(&self.plan, &encoder, self.pieces)
    }

    pub(super) fn into_records(mut self, options: &CsvReader) -> Result<Records> {
        let schema = self.schema(options, |pieces| {
            let decimal_comma = pieces[0].columns.iter().any(|column| column.mark.is_comma());
            Ok(CsvSchema { decimal_comma, ..CsvSchema::of_records(pieces[0], Vec::new()) })
        })?;
        let (labels, lines) = labels_and_lines(&self.plan, &schema, &self.pieces)?;
        let features = self.plan.feature_count();
        let mut columns = Vec::with_capacity(features);
        for index in 0..features {
            let parts = Vec::from_iter(
                self.pieces.iter_mut().map(|piece| std::mem::take(&mut piece.records.columns[index])),
            );
            require_memory("the records", parts.iter().map(Column::memory).sum())?;
            let mut column = Column::with_capacity(lines.len());
            parts.into_iter().for_each(|part| column.extend_from(&part, &mut (0..part.len())));
            columns.push(column.finished());
        }
        let first = self.pieces.swap_remove(0).records;
        Ok(Records {
            names: Arc::new(first.names()[..features].iter().collect()),
            columns,
            labels,
            lines,
            ..first
        })
    }
}

fn labels_and_lines(
    plan: &Plan,
    schema: &CsvSchema,
    pieces: &[Piece],
) -> Result<(Option<Vec<String>>, Vec<usize>)> {
    let (rows, spelling) = (row_count(pieces), Spelling::new(schema));
    require_memory("the labels", 4 * rows)?;
    let mut labels = plan.has_label.then(|| Vec::with_capacity(rows));
    let mut lines = Vec::with_capacity(rows);
    for Piece { records, .. } in pieces {
        lines.extend_from_slice(&records.lines);
        labels.iter_mut().try_for_each(|labels| spelling.append(records, labels))?;
    }
    Ok((labels, lines))
}

/// Encodes consecutive `pieces` of a file as one table.
pub(super) fn table(plan: &Plan, encoder: &Encoder<'_>, pieces: Vec<Piece>) -> Result<Table> {
    let (schema, rows) = (encoder.schema, row_count(&pieces));
    let width = schema.width();
    if width > MAX_CSV_COLUMNS {
        return Err(Error::too_large("features", MAX_CSV_COLUMNS, TOO_WIDE));
    }
    if rows.saturating_mul(width) > MAX_VALUES {
        return Err(Error::too_large("values", MAX_VALUES, TOO_WIDE));
    }
    let (labels, lines) = labels_and_lines(plan, schema, &pieces)?;
    let mut table = Table {
        features: Array2::zeros((0, 0)),
        labels,
        schema: schema.clone(),
        texts: schema.text_names().map(|name| texts(name, &pieces)).collect::<Result<_>>()?,
        unknown_categories: Vec::new(),
        lines,
        skipped_lines: Vec::new(),
        dropped_rows: Vec::new(),
    };
    let mut rows_before = 0;
    for Piece { records, skipped_lines, dropped_rows } in &pieces {
        require_memory("the table", 2 * (table.skipped_lines.len() + skipped_lines.len()))?;
        table.skipped_lines.extend(skipped_lines);
        table.dropped_rows.extend(dropped_rows.iter().map(|row| rows_before + row));
        rows_before += records.nrows() + dropped_rows.len();
    }
    let mut values = Vec::new();
    let batch_length = pieces.len().div_ceil(GROWTH_STEPS).max(rayon::current_num_threads());
    let mut pieces = pieces.into_iter().peekable();
    while pieces.peek().is_some() {
        let batch = Vec::from_iter(pieces.by_ref().take(batch_length));
        let mut rest = grow("the table", &mut values, row_count(&batch) * width)?;
        let with_output = batch.into_iter().map(|Piece { records, .. }| {
            (rest.split_off_mut(..records.nrows() * width).expect("the rows add up"), records)
        });
        let unknown = with_output.in_parallel().with_max_len(1).try_map(|(out, records)| {
            encoder.write(&records, None, out)?;
            if has_unseen_codes(schema, out) { schema.unknown_categories(&records) } else { Ok(Vec::new()) }
        })?;
        table.unknown_categories.extend(unknown.into_iter().flatten());
    }
    table.features = Array2::from_shape_vec((rows, width), values).expect("the length is rows × width");
    Ok(table)
}

/// Whether the row-major `features` have the code of an unseen category.
fn has_unseen_codes(schema: &CsvSchema, features: &[f64]) -> bool {
    let counts = schema.columns.iter().filter_map(|column| match &column.1 {
        Encoding::Codes(categories) => Some(categories.len() as f64),
        _ => None,
    });
    let unseen = Vec::from_iter(schema.code_columns().into_iter().zip(counts));
    let has_unseen = |row: &[f64]| unseen.iter().any(|&(column, code)| row[column] == code);
    !unseen.is_empty() && features.chunks(schema.width()).any(has_unseen)
}

/// The cells of the text column called `name`.
fn texts(name: &str, pieces: &[Piece]) -> Result<Vec<String>> {
    require_memory("the text", 3 * row_count(pieces))?;
    let mut texts = Vec::with_capacity(row_count(pieces));
    for Piece { records, .. } in pieces {
        let column = &records.columns[records.find_all(&[name])?[0]];
        let cells = || (0..records.nrows()).map(|row| column.text(row));
        require_memory("the text", cells().map(|cell| 4 + cell.len() / 8).sum())?;
        texts.extend(cells().map(String::from));
    }
    Ok(texts)
}
