//! Turns the cells of a sheet into features and labels, in three passes: for the decimal mark, for
//! what each column holds, and for the values.

use std::collections::{BTreeSet, HashMap};

use ndarray::Array2;
use unicode_normalization::UnicodeNormalization;

use super::{
    CsvColumn, CsvReader, CsvSchema, LabelChoice, Missing, Table,
    numbers::{Evidence, evidence, is_missing, parse},
    schema::Encoding,
    sheet::{MAX_CSV_COLUMNS, Record, Sheet},
};
use crate::{
    error::{Error, Result, require},
    io::lines::quoted,
};

const MAX_CATEGORIES: usize = 1000;
/// The most values in a table: 16 GB of them.
const MAX_VALUES: usize = 2_000_000_000;

/// The columns of the sheet that are read, and how.
struct Plan<'a> {
    sheet: &'a Sheet<'a>,
    features: Vec<usize>,
    label: Option<usize>,
    missing: Missing,
}

pub(super) fn encode(options: &CsvReader, sheet: &Sheet<'_>) -> Result<Table> {
    let plan = Plan::new(options, sheet)?;
    let categorical: Vec<usize> = match &options.schema {
        Some(schema) => plan
            .features
            .iter()
            .zip(&schema.columns)
            .filter(|(_, c)| matches!(c.1, Encoding::OneHot(_)))
            .map(|c| *c.0)
            .collect(),
        None => options.categorical.iter().map(|column| sheet.find(column)).collect::<Result<_>>()?,
    };
    let comma = options.decimal_comma.map_or_else(
        || {
            plan.has_decimal_comma(
                &categorical,
                options.schema.as_ref().is_some_and(|schema| schema.decimal_comma),
            )
        },
        Ok,
    )?;
    let schema = match &options.schema {
        Some(schema) => schema.clone(),
        None => plan.schema(&categorical, options.encodes_text, comma)?,
    };
    let table = plan.table(schema, comma)?;
    if options.schema.is_none() {
        let encoded =
            plan.features.iter().zip(&table.schema.columns).filter_map(|(&column, (_, encoding))| {
                match encoding {
                    Encoding::OneHot(categories) => Some((column, categories)),
                    Encoding::Number { .. } => None,
                }
            });
        let mut texts = encoded
            .chain(plan.label.zip(table.labels.as_ref()))
            .filter(|(column, _)| !categorical.contains(column));
        texts.try_for_each(|(column, texts)| refuse_lookalikes(sheet, column, texts))?;
    }
    Ok(table)
}

/// Values that differ only in case, a final period or their Unicode form may be one or two.
fn refuse_lookalikes(sheet: &Sheet<'_>, column: usize, texts: &[String]) -> Result<()> {
    let mut seen = HashMap::new();
    for text in texts.iter().collect::<BTreeSet<_>>() {
        if let Some(other) =
            seen.insert(text.trim_end_matches('.').nfkc().collect::<String>().to_lowercase(), text)
        {
            let row = sheet.rows().flatten().find(|row| row.cell(column) == text);
            let reason = format!(
                "{text:?} and {other:?} look like one value; spell them alike, or keep them apart with `with_categorical`"
            );
            return Err(row.map_or_else(
                || sheet.header_error(reason.clone()),
                |row| sheet.error(&row, column, &reason),
            ));
        }
    }
    Ok(())
}

impl<'a> Plan<'a> {
    fn new(options: &CsvReader, sheet: &'a Sheet<'a>) -> Result<Self> {
        let (names, mut places) = (&sheet.names, HashMap::<&str, Vec<usize>>::new());
        names.iter().enumerate().for_each(|(at, name)| places.entry(name).or_default().push(at));
        let by_name =
            |name: &str| places.get(name).map_or_else(|| sheet.find(&name.into()), |places| Ok(places[0]));
        let all = |columns: &[CsvColumn]| {
            columns.iter().map(|column| sheet.find(column)).collect::<Result<Vec<_>>>()
        };
        let (features, label) = if let Some(schema) = &options.schema {
            // A file that is yet to be labelled may lack the column, or have it empty.
            let is_filled = |&column: &usize| sheet.rows().flatten().any(|row| !is_missing(row.cell(column)));
            let label = schema.label.as_ref().filter(|_| !matches!(options.label, LabelChoice::None));
            (
                schema.columns.iter().map(|column| by_name(&column.0)).collect::<Result<_>>()?,
                label.and_then(|name| by_name(name).ok()).filter(is_filled),
            )
        } else {
            let dropped = all(&options.dropped)?;
            let label = match &options.label {
                LabelChoice::Last => (0..names.len()).rfind(|at| !dropped.contains(at)),
                LabelChoice::Column(column) => Some(sheet.find(column)?),
                LabelChoice::None => None,
            };
            let named =
                || Ok((0..names.len()).filter(|&at| !names[at].is_empty() && Some(at) != label).collect());
            let mut features: Vec<usize> = options.chosen.as_deref().map_or_else(named, all)?;
            features.retain(|at| !dropped.contains(at));
            (features, label)
        };
        if let Some(&twice) = features.iter().chain(&label).find(|&&at| places[names[at].as_str()].len() > 1)
        {
            return Err(sheet.header_error(format!("two columns are called {:?}; rename one", names[twice])));
        }
        if let Some(label) = label.filter(|label| features.contains(label)) {
            return Err(sheet.header_error(format!(
                "{:?} is both the label and a feature; set another with `with_label`",
                names[label]
            )));
        }
        if features.is_empty() {
            return Err(sheet.header_error(
                "there is no column of features; check the delimiter, or set it with `with_delimiter`".into(),
            ));
        }
        let fills = options.schema.as_ref().is_some_and(|schema| schema.fills);
        let missing =
            options.missing.clone().unwrap_or(if fills { Missing::FillMean } else { Missing::Error });
        if let Missing::Fill(value) = missing {
            require(value.is_finite(), "the value to fill in", value, "finite")?;
        }
        Ok(Self { sheet, features, label, missing })
    }

    fn is_dropped(&self, row: &Record) -> bool {
        self.missing == Missing::DropRows
            && self.features.iter().chain(&self.label).any(|&column| is_missing(row.cell(column)))
    }

    fn fills(&self) -> bool {
        matches!(self.missing, Missing::FillMean | Missing::Fill(_))
    }

    /// The first cell that is a number with only one of the marks decides.
    fn has_decimal_comma(&self, categorical: &[usize], had_comma: bool) -> Result<bool> {
        let mut doubt = None;
        for row in self.sheet.rows() {
            let row = row?;
            for &column in self.features.iter().filter(|column| !categorical.contains(column)) {
                match evidence(row.cell(column)) {
                    Evidence::Certain { comma } => return Ok(comma),
                    // Semicolons are what spreadsheets write where 1.234 is a whole number.
                    Evidence::Ambiguous { comma }
                        if doubt.is_none() && (comma || had_comma || self.sheet.delimiter == b';') =>
                    {
                        let reason = format!(
                            "{} may have decimals or thousands; say which with `with_decimal_comma`",
                            row.cell(column)
                        );
                        doubt = Some(self.sheet.error(&row, column, reason));
                    }
                    _ => {}
                }
            }
        }
        doubt.map_or(Ok(false), Err)
    }

    fn schema(&self, categorical: &[usize], encodes_text: bool, comma: bool) -> Result<CsvSchema> {
        // The count and mean of each column's numbers, and its distinct texts.
        let mut columns = vec![(0.0, 0.0, BTreeSet::new()); self.features.len()];
        for row in self.sheet.rows() {
            let row = row?;
            for (&column, (count, mean, texts)) in self
                .features
                .iter()
                .zip(&mut columns)
                .take(if self.is_dropped(&row) { 0 } else { usize::MAX })
            {
                let (cell, is_categorical) = (row.cell(column), categorical.contains(&column));
                if let Some(value) = parse(cell, comma).filter(|_| !is_categorical) {
                    *count += 1.0;
                    *mean += value / *count - *mean / *count;
                } else if !is_missing(cell) && (is_categorical || (encodes_text && *count == 0.0)) {
                    texts.insert(self.text(&row, column)?.to_string());
                    if texts.len() > MAX_CATEGORIES {
                        return Err(self.sheet.error(
                            &row,
                            column,
                            "it has more than the limit of 1000 categories; drop it with `without_columns`",
                        ));
                    }
                }
            }
        }
        let encoding = |(&column, (count, mean, texts)): (&usize, (f64, f64, BTreeSet<String>))| {
            let fill = if let Missing::Fill(value) = self.missing { value } else { mean };
            let is_text = count == 0.0 && !texts.is_empty();
            (
                self.sheet.names[column].clone(),
                if is_text {
                    Encoding::OneHot(texts.into_iter().collect())
                } else {
                    Encoding::Number { fill }
                },
            )
        };
        let label = self.label.map(|column| self.sheet.names[column].clone());
        Ok(CsvSchema {
            label,
            columns: self.features.iter().zip(columns).map(encoding).collect(),
            fills: self.fills(),
            numeric_labels: true,
            decimal_comma: comma,
        })
    }

    /// A cell that is a category or a label.
    fn text<'r>(&self, row: &'r Record, column: usize) -> Result<&'r str> {
        let cell = row.cell(column);
        if is_missing(cell) {
            let cure = if Some(column) == self.label {
                "`Missing::DropRows`"
            } else {
                "`Missing::DropRows` or `Missing::FillMean`"
            };
            return Err(self.sheet.error(
                row,
                column,
                format_args!("the value is missing; fill it in, or use `with_missing` with {cure}"),
            ));
        }
        if cell.contains(['\n', '\r']) {
            return Err(self.sheet.error(
                row,
                column,
                "the cell runs over several lines; close its quote, or join the lines",
            ));
        }
        Ok(cell)
    }

    fn table(&self, mut schema: CsvSchema, comma: bool) -> Result<Table> {
        let (width, rows) = (schema.feature_names().len(), self.sheet.rows().count());
        if width > MAX_CSV_COLUMNS || rows.saturating_mul(width) > MAX_VALUES {
            let (what, limit) =
                if width > MAX_CSV_COLUMNS { ("features", MAX_CSV_COLUMNS) } else { ("values", MAX_VALUES) };
            return Err(Error::TooLarge {
                what,
                limit,
                cure: "drop the columns with the most categories, or use the svmlight format".into(),
            });
        }
        let (mut values, mut labels, mut dropped_rows) = (Vec::new(), Vec::new(), Vec::new());
        for (index, row) in self.sheet.rows().enumerate() {
            let row = row?;
            if self.is_dropped(&row) {
                dropped_rows.push(index);
                continue;
            }
            for (&column, (_, encoding)) in self.features.iter().zip(&schema.columns) {
                self.push(&row, column, encoding, comma, &mut values)?;
            }
            labels.extend(self.label.map(|column| self.text(&row, column).map(String::from)).transpose()?);
        }
        let shape = (rows - dropped_rows.len(), width);
        if shape.0 == 0 {
            return Err(Error::Empty {
                what: if rows == 0 { "rows below the header" } else { "rows without a missing value" },
            });
        }
        // Labels may have been the only cells with a decimal mark. A later file follows its schema.
        let respell = |label: &String| {
            let number = parse(label, comma).or_else(|| parse(label, !comma))?;
            (number.fract() == 0.0 && number.abs() < 1e15).then(|| (number + 0.0).to_string())
        };
        schema.numeric_labels &= labels.iter().all(|label| respell(label).is_some());
        if schema.numeric_labels {
            labels = labels.iter().filter_map(respell).collect();
        }
        let features = Array2::from_shape_vec(shape, values).expect("each row has added its width");
        Ok(Table { features, labels: self.label.map(|_| labels), schema, dropped_rows })
    }

    fn push(
        &self,
        row: &Record,
        column: usize,
        encoding: &Encoding,
        comma: bool,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        let cell =
            if self.fills() && is_missing(row.cell(column)) { None } else { Some(self.text(row, column)?) };
        let refuse = |cell: &str, reason: &str| {
            self.sheet.error(row, column, format_args!("{} {reason}", quoted(cell.as_bytes())))
        };
        match (encoding, cell) {
            (Encoding::Number { fill }, None) => values.push(if let Missing::Fill(value) = self.missing { value } else { *fill }),
            (Encoding::Number { .. }, Some(cell)) => values.push(parse(cell, comma).ok_or_else(|| {
                let cures = "correct it, encode the column with `with_text_encoded` or `with_categorical`, or drop it with `without_columns`";
                refuse(cell, &format!("is not a finite number with a decimal {}; {cures}", if comma { "comma" } else { "point" }))
            })?),
            (Encoding::OneHot(categories), cell) => {
                let find = |cell| categories.binary_search_by_key(&cell, String::as_str).map_err(|_| refuse(cell, "is not a category of the schema; correct it, or train on data that has it"));
                let found = cell.map(find).transpose()?;
                values.extend((0..categories.len()).map(|at| f64::from(Some(at) == found)));
            }
        }
        Ok(())
    }
}
