//! Learns the schema of a first file: the mean of each column of numbers, and the categories of the others.

use std::{collections::BTreeMap, path::Path};

use super::{
    missing::Missing,
    numbers::parse,
    plan::{Column, Content, Plan},
    plausible::other_than_categories,
    reader::CsvReader,
    schema::{CsvSchema, Encoding},
    spelling::{composed, lookalike_reason, lookalikes},
};
use crate::{
    error::{Error, Result},
    io::input::lines::quoted,
};

/// The most categories of a column that is one-hot encoded here, where each costs a dense column; and of one
/// that is read as codes.
const MAX_CATEGORIES: usize = 1000;
const MAX_CODES: usize = 1_000_000;

/// What one column has shown so far.
#[derive(Clone, Default)]
struct Seen<'f> {
    numbers: usize,
    mean: f64,
    words: usize,
    /// Each category, with the line where it first stands and, if there are several, the file.
    categories: BTreeMap<String, (usize, Option<&'f Path>)>,
}

struct Survey<'a> {
    options: &'a CsvReader,
    plan: &'a Plan<'a>,
    decimal_comma: bool,
}

/// What each column of features has shown so far.
#[derive(Default)]
pub(super) struct Findings<'f>(Vec<Seen<'f>>);

impl<'f> Findings<'f> {
    /// Takes in more rows, of the same columns.
    pub(super) fn add(
        &mut self,
        options: &CsvReader,
        plan: &Plan<'_>,
        decimal_comma: bool,
        file: Option<&'f Path>,
    ) -> Result<()> {
        let survey = Survey { options, plan, decimal_comma };
        self.0.resize(plan.features.len(), Seen::default());
        for row in plan.sheet.rows() {
            let row = row?;
            if plan.is_dropped(&row) {
                continue;
            }
            for (&column, seen) in plan.features.iter().zip(&mut self.0) {
                if let Some(cell) = plan.value(&row, column) {
                    survey.note(seen, column, cell, (row.line, file))?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn into_schema(
        self,
        options: &CsvReader,
        plan: &Plan<'_>,
        decimal_comma: bool,
    ) -> Result<CsvSchema> {
        let survey = Survey { options, plan, decimal_comma };
        let name = |column: Column| plan.sheet.names[column.position].clone();
        let described = |(&column, seen)| Ok((name(column), survey.encoding(column, seen)?));
        let mut columns: Vec<_> = plan.features.iter().zip(self.0).map(described).collect::<Result<_>>()?;
        survey.set_references(&mut columns)?;
        Ok(CsvSchema {
            label: plan.label.map(name),
            columns,
            fills: matches!(plan.missing, Missing::FillMean | Missing::Fill(_)),
            keeps_missing: plan.missing == Missing::Keep,
            missing_words: options.missing_words.clone(),
            numeric_labels: false,
            labels: None,
            decimal_comma,
        })
    }
}

pub(super) fn schema(options: &CsvReader, plan: &Plan<'_>, decimal_comma: bool) -> Result<CsvSchema> {
    let mut findings = Findings::default();
    findings.add(options, plan, decimal_comma, None)?;
    findings.into_schema(options, plan, decimal_comma)
}

impl Survey<'_> {
    fn note<'f>(
        &self,
        seen: &mut Seen<'f>,
        column: Column,
        cell: &str,
        (line, file): (usize, Option<&'f Path>),
    ) -> Result<()> {
        let may_be_number = matches!(column.content, Content::Numbers | Content::Words);
        if may_be_number && let Some(value) = parse(cell, self.decimal_comma) {
            seen.numbers += 1;
            seen.mean += value / seen.numbers as f64 - seen.mean / seen.numbers as f64;
            return Ok(());
        }
        let encodes = self.options.takes_text_for_categories();
        if !(column.content == Content::Categories || (may_be_number && encodes && seen.numbers == 0)) {
            return Ok(());
        }
        seen.words += 1;
        let category = composed(cell);
        if !seen.categories.contains_key(category.as_ref()) {
            seen.categories.insert(category.into(), (line, file));
        }
        let (limit, hint) = match self.options.has_codes {
            true => (MAX_CODES, ""),
            false => (MAX_CATEGORIES, "use `with_category_codes`, or "),
        };
        if seen.categories.len() > limit {
            let reason = format!(
                "it has more than the limit of {limit} categories; {hint}drop it with `without_columns`"
            );
            return Err(self.plan.sheet.error(line, column.position, reason));
        }
        Ok(())
    }

    fn encoding(&self, column: Column, seen: Seen<'_>) -> Result<Encoding> {
        if column.content == Content::Text {
            return Ok(Encoding::Text);
        }
        if seen.numbers > 0 || seen.words == 0 {
            let fill = if let Missing::Fill(value) = self.plan.missing { value } else { seen.mean };
            return Ok(Encoding::Number { fill });
        }
        let categories: Vec<String> = seen.categories.keys().cloned().collect();
        if column.content != Content::Categories {
            self.check_guess(column, &seen, &categories)?;
        }
        if self.options.has_codes && self.options.reference_levels {
            return Err(Error::unsupported(
                "codes have no reference level",
                "use `with_reference_levels` without `with_category_codes`, or set it on the `OneHotEncoder`",
            ));
        }
        Ok(if self.options.has_codes {
            Encoding::Codes(categories)
        } else if self.options.reference_levels {
            Encoding::Dummies { categories, reference: 0 }
        } else {
            Encoding::OneHot(categories)
        })
    }

    /// Nobody has said that this column holds categories.
    fn check_guess(&self, column: Column, seen: &Seen<'_>, categories: &[String]) -> Result<()> {
        let refuse = |value: &String, reason| {
            let (line, file) = seen.categories[value];
            Err(file.into_iter().fold(self.plan.sheet.error(line, column.position, reason), Error::in_file))
        };
        if let Some(what) = other_than_categories(categories, seen.words) {
            let example = &categories[categories.len() / 2];
            let cures = "drop it with `without_columns`, or encode it as it is with `with_categorical`";
            return refuse(example, format!("{} {what}, {cures}", quoted(example.as_bytes())));
        }
        lookalikes(categories).map_or(Ok(()), |pair| refuse(pair[0], lookalike_reason(pair)))
    }

    fn set_references(&self, columns: &mut [(String, Encoding)]) -> Result<()> {
        let sheet = self.plan.sheet;
        for (column, level) in &self.options.references {
            let place = sheet.find(column)?;
            let refuse = |reason| sheet.header_error(format!("column {:?} {reason}", sheet.names[place]));
            let feature = self.plan.features.iter().position(|column| column.position == place);
            let Some((_, encoding @ (Encoding::OneHot(_) | Encoding::Dummies { .. }))) =
                feature.map(|at| &mut columns[at])
            else {
                return Err(refuse(
                    "is not one-hot encoded, so it cannot have a reference level; encode it with `with_categorical`".into(),
                ));
            };
            let categories = encoding.categories().unwrap_or_default().to_vec();
            let reference = categories.iter().position(|category| *category == composed(level));
            let reference = reference.ok_or_else(|| {
                refuse(format!("has no {level:?}; choose a level such as {:?}", categories[0]))
            })?;
            *encoding = Encoding::Dummies { categories, reference };
        }
        Ok(())
    }
}
