//! Reads a sheet into a table, in passes: for the decimal mark, for the schema, and for the values.

use ndarray::Array2;

use super::{
    labels::Labels,
    numbers::parse,
    plan::{Column, Content, Plan},
    reader::{CsvReader, LabelChoice},
    records::Record,
    schema::CsvSchema,
    sheet::{MAX_CSV_COLUMNS, Sheet},
    survey,
    table::Table,
};
use crate::{
    error::{Error, Result},
    util::memory::zeros,
};

/// The most values in a table: 16 GB of them.
const MAX_VALUES: usize = 2_000_000_000;
const TOO_WIDE: &str = "read categories `with_category_codes` and encode them sparsely with `OneHotEncoder`, or use the svmlight format";

pub(super) fn table(options: &CsvReader, sheet: &Sheet<'_>) -> Result<Table> {
    let plan = Plan::new(options, sheet)?;
    let had_comma = options.schema.as_ref().is_some_and(|schema| schema.decimal_comma);
    let decimal_comma = options.decimal_comma.map_or_else(|| plan.has_decimal_comma(had_comma), Ok)?;
    let schema = options.schema.clone().map_or_else(|| survey::schema(options, &plan, decimal_comma), Ok)?;
    let (mut table, cells) = unlabelled(&plan, schema, decimal_comma)?;
    let Some(column) = plan.label else { return Ok(table) };
    let labels = Labels { sheet, column, cells, lines: &table.lines, decimal_comma };
    table.labels = Some(if options.schema.is_some() {
        labels.follow(&table.schema)?
    } else {
        if matches!(options.label, LabelChoice::Last) {
            labels.refuse_measurements()?;
        }
        labels.learn(&mut table.schema)?
    });
    Ok(table)
}

/// The table without its labels, and their cells as they are typed.
pub(super) fn unlabelled(
    plan: &Plan<'_>,
    schema: CsvSchema,
    decimal_comma: bool,
) -> Result<(Table, Vec<String>)> {
    let mut table = empty_table(plan, schema)?;
    let mut cells = Vec::new();
    let kept = plan.sheet.rows().filter(|row| !row.as_ref().is_ok_and(|row| plan.is_dropped(row)));
    for (index, row) in kept.enumerate() {
        let row = row?;
        fill_row(plan, &row, decimal_comma, index, &mut table)?;
        cells.extend(plan.label.map(|column| label(plan, &row, column)).transpose()?);
    }
    Ok((table, cells))
}

/// A table that knows what becomes of each line, and has zeros for features.
fn empty_table(plan: &Plan<'_>, schema: CsvSchema) -> Result<Table> {
    let width = schema.width();
    if width > MAX_CSV_COLUMNS {
        return Err(Error::too_large("features", MAX_CSV_COLUMNS, TOO_WIDE));
    }
    let [mut lines, mut skipped_lines, mut dropped_rows] = [const { Vec::new() }; 3];
    for record in plan.sheet.records() {
        let (record, is_row) = record?;
        let is_dropped = is_row && plan.is_dropped(&record);
        if is_dropped {
            dropped_rows.push(lines.len() + dropped_rows.len());
        }
        if is_row && !is_dropped { &mut lines } else { &mut skipped_lines }.push(record.line);
        if lines.len().saturating_mul(width) > MAX_VALUES {
            return Err(Error::too_large("values", MAX_VALUES, TOO_WIDE));
        }
    }
    if lines.is_empty() {
        return Err(Error::empty(if dropped_rows.is_empty() {
            "rows below the header"
        } else {
            "rows without a missing value"
        }));
    }
    let features: Array2<f64> = zeros("the table", lines.len(), width, TOO_WIDE)?;
    let texts = schema.text_names().map(|_| Vec::new()).collect();
    Ok(Table { features, labels: None, texts, schema, lines, skipped_lines, dropped_rows })
}

fn fill_row(
    plan: &Plan<'_>,
    row: &Record<'_>,
    decimal_comma: bool,
    index: usize,
    table: &mut Table,
) -> Result<()> {
    let mut rest = table.features.row_mut(index).into_slice().expect("a new array is contiguous");
    let mut texts = table.texts.iter_mut();
    for (&column, (_, encoding)) in plan.features.iter().zip(&table.schema.columns) {
        let cell = plan.value(row, column);
        if column.content == Content::Text {
            texts.next().expect("each column of text has a list").push(cell.unwrap_or_default().into());
            continue;
        }
        let out = rest.split_off_mut(..encoding.width()).expect("the widths add up");
        let written = match cell {
            Some(cell) => encoding.write(cell, |cell| parse(cell, decimal_comma), decimal_comma, out),
            None => encoding.write_missing(&plan.missing, out),
        };
        written.map_err(|reason| plan.sheet.error(row.line, column.position, reason))?;
    }
    Ok(())
}

fn label(plan: &Plan<'_>, row: &Record<'_>, column: Column) -> Result<String> {
    let reason = match plan.value(row, column) {
        Some(cell) if !cell.contains(['\n', '\r']) => return Ok(cell.into()),
        Some(_) => "the label runs over several lines; close its quote, or join the lines",
        None => {
            "the value is missing; fill it in, use `with_missing` with `Missing::DropRows`, `without_label` to score every row, \
             or `with_missing_words` if it is a label"
        }
    };
    Err(plan.sheet.error(row.line, column.position, reason))
}
