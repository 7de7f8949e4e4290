//! Gives each class one spelling, within a file and in the files that follow it.

use std::collections::{BTreeMap, HashMap};

use super::{
    numbers::parse_either,
    plan::{Column, Content},
    plausible::are_measurements,
    schema::CsvSchema,
    sheet::Sheet,
    spelling::{composed, lookalike_reason, lookalikes, loose},
};
use crate::{error::Result, io::input::lines::quoted, labels::classes::MAX_CLASSES};

/// Below this, every whole number is exact in an `f64`.
const EXACT_WHOLE: f64 = 1e15;

/// The cells of the label's column, with their lines.
pub(super) struct Labels<'a> {
    pub sheet: &'a Sheet<'a>,
    pub column: Column,
    pub cells: Vec<String>,
    pub lines: &'a [usize],
    pub decimal_comma: bool,
}

impl Labels<'_> {
    fn number(&self, label: &str) -> Option<f64> {
        parse_either(label, self.decimal_comma)
    }

    fn as_whole_number(&self, label: &str) -> Option<String> {
        let number =
            self.number(label).filter(|number| number.fract() == 0.0 && number.abs() < EXACT_WHOLE)?;
        Some((number + 0.0).to_string())
    }

    /// Each distinct label, with the line where it first stands.
    fn distinct(&self) -> BTreeMap<&String, usize> {
        let mut distinct = BTreeMap::new();
        self.cells
            .iter()
            .zip(self.lines)
            .for_each(|(label, &line)| _ = distinct.entry(label).or_insert(line));
        distinct
    }

    /// For a column that is the label only as it is the last.
    pub(super) fn refuse_measurements(&self) -> Result<()> {
        let numbers: Option<Vec<f64>> = self.cells.iter().map(|label| self.number(label)).collect();
        if self.column.content == Content::Categories
            || !numbers.is_some_and(|numbers| are_measurements(&numbers))
        {
            return Ok(());
        }
        let reason = "it is the last and would be the label, but it holds measurements; \
                      name the label with `with_label`, or say that there is none with `without_label`";
        Err(self.sheet.error(self.lines[0], self.column.position, reason))
    }

    /// The labels of a first file. The schema learns how they are spelt.
    pub(super) fn learn(mut self, schema: &mut CsvSchema) -> Result<Vec<String>> {
        if self.column.content == Content::Categories {
            return Ok(self.cells);
        }
        let numbers: Option<Vec<String>> =
            self.cells.iter().map(|label| self.as_whole_number(label)).collect();
        schema.numeric_labels = numbers.is_some();
        self.cells =
            numbers.unwrap_or_else(|| self.cells.iter().map(|label| composed(label).into()).collect());
        let distinct = self.distinct();
        if let Some(pair) = lookalikes(distinct.keys().copied()) {
            return Err(self.sheet.error(distinct[pair[0]], self.column.position, lookalike_reason(pair)));
        }
        schema.labels = (distinct.len() <= MAX_CLASSES).then(|| distinct.into_keys().cloned().collect());
        Ok(self.cells)
    }

    /// Spells the labels as the schema's file did. Returns how many are none of those that it lists.
    pub(super) fn respell(&mut self, schema: &CsvSchema) -> usize {
        if schema.numeric_labels {
            self.cells =
                self.cells.iter().map(|label| self.as_whole_number(label).unwrap_or(label.clone())).collect();
        }
        let Some(known) = schema.labels.as_ref().filter(|known| !known.is_empty()) else { return 0 };
        let spellings: HashMap<String, &String> = known.iter().map(|label| (loose(label), label)).collect();
        let mut unknown = 0;
        for label in &mut self.cells {
            match spellings.get(&loose(label)) {
                Some(known) => label.clone_from(known),
                None => unknown += 1,
            }
        }
        unknown
    }

    /// The labels of a later file, spelt as in the first. One that the first did not have may be a new class, and
    /// stays; but if all are such, they are another way to write the same classes.
    pub(super) fn follow(mut self, schema: &CsvSchema) -> Result<Vec<String>> {
        let unknown = self.respell(schema);
        if unknown == self.cells.len() {
            return Err(self.sheet.error(
                self.lines[0],
                self.column.position,
                all_unknown(&self.cells[0], schema),
            ));
        }
        if unknown > 0 {
            log::warn!(
                "{unknown} rows have labels that the schema's file did not have: see `Table::unknown_labels`"
            );
        }
        Ok(self.cells)
    }
}

/// What to say of a column that has this label, and none of the schema's.
pub(super) fn all_unknown(own: &str, schema: &CsvSchema) -> String {
    let known = schema.labels.iter().flatten().next().map_or("", String::as_str);
    let [own, known] = [own, known].map(|label| quoted(label.as_bytes()));
    format!(
        "it has {own} and none of the schema's labels, such as {known}; spell them as in the schema's file, or use `without_label`"
    )
}
