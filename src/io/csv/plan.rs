//! Which columns of a sheet are read, and as what.

use std::collections::HashSet;

use super::{
    missing::Missing,
    numbers::{Evidence, evidence, is_number},
    reader::{CsvColumn, CsvReader, LabelChoice, Locator},
    records::Record,
    schema::{CsvSchema, Encoding},
    sheet::Sheet,
    spelling::MissingWords,
};
use crate::error::{Result, require};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// Its first value is a number.
    Numbers,
    /// Its first value is none.
    Words,
    /// Categories, as the user or a schema has stated.
    Categories,
    /// Prose, which gives no feature and is never missing.
    Text,
}

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub position: usize,
    pub content: Content,
}

/// A decimal mark, and where it stands.
pub(super) struct Mark {
    pub is_comma: bool,
    line: usize,
    position: usize,
}

pub(super) struct Plan<'a> {
    pub sheet: &'a Sheet<'a>,
    pub features: Vec<Column>,
    pub label: Option<Column>,
    pub missing: Missing,
    pub missing_words: MissingWords<'a>,
}

fn find_all(sheet: &Sheet<'_>, columns: &[CsvColumn]) -> Result<Vec<usize>> {
    columns.iter().map(|column| sheet.find(column)).collect()
}

/// The places of the features and of the label, as the options choose them.
fn chosen(options: &CsvReader, sheet: &Sheet<'_>) -> Result<(Vec<usize>, Option<usize>)> {
    let names = &sheet.names;
    let dropped: HashSet<usize> = find_all(sheet, &options.dropped)?.into_iter().collect();
    let texts = find_all(sheet, &options.texts)?;
    let label = match &options.label {
        LabelChoice::Last => (0..names.len()).rfind(|at| !dropped.contains(at) && !texts.contains(at)),
        LabelChoice::Column(column) => Some(sheet.find(column)?),
        LabelChoice::None => None,
    };
    let named = || Ok((0..names.len()).filter(|&at| !names[at].is_empty() && Some(at) != label).collect());
    let mut features: Vec<usize> =
        options.chosen.as_deref().map_or_else(named, |chosen| find_all(sheet, chosen))?;
    features.retain(|at| !dropped.contains(at) && !texts.contains(at));
    features.extend(texts);
    Ok((features, label))
}

/// The same, as a schema names them. A file that is yet to be labelled may lack that column.
fn matched(
    options: &CsvReader,
    schema: &CsvSchema,
    sheet: &Sheet<'_>,
) -> Result<(Vec<usize>, Option<usize>)> {
    let find = |(name, _): &(String, Encoding)| sheet.find(&name.as_str().into());
    let features: Vec<usize> = schema.columns.iter().map(find).collect::<Result<_>>()?;
    let mut names = std::collections::HashMap::new();
    for (&position, (name, _)) in features.iter().zip(&schema.columns) {
        if let Some(other) = names.insert(position, name).filter(|&other| other != name) {
            return Err(sheet
                .header_error(format!("it has one column for both {other:?} and {name:?}; add the other")));
        }
    }
    let label = match &options.label {
        LabelChoice::Last => {
            schema.label.as_ref().and_then(|name| sheet.named(name)).filter(|at| !features.contains(at))
        }
        LabelChoice::Column(column) => {
            let of_schema = schema.label.as_ref().and_then(|name| sheet.named(name));
            match (sheet.find(column), &column.0) {
                (Ok(position), _) => Some(position),
                // Other labels than those that were asked for must not pass for them.
                (Err(error), Locator::Name(_)) if of_schema.is_some() => return Err(error),
                (Err(_), _) => of_schema,
            }
        }
        LabelChoice::None => None,
    };
    Ok((features, label))
}

fn check_places(sheet: &Sheet<'_>, features: &[usize], label: Option<usize>) -> Result<()> {
    let names = &sheet.names;
    let reason = if let Some(&twice) = features.iter().chain(&label).find(|&&at| sheet.has_twin(at)) {
        format!("two columns are called {:?}; rename one", names[twice])
    } else if let Some(label) = label.filter(|label| features.contains(label)) {
        format!("{:?} is both the label and a feature; set another with `with_label`", names[label])
    } else if features.is_empty() {
        "there is no column of features; check the delimiter, or set it with `with_delimiter`".into()
    } else {
        return Ok(());
    };
    Err(sheet.header_error(reason))
}

/// Gives each of `positions` that has no content yet that of its first value, if it has one.
fn find_contents(
    sheet: &Sheet<'_>,
    words: MissingWords<'_>,
    positions: &[usize],
    contents: &mut [Option<Content>],
) -> Result<()> {
    let mut open: Vec<usize> =
        positions.iter().copied().filter(|&position| contents[position].is_none()).collect();
    let mut rows = sheet.rows();
    while !open.is_empty()
        && let Some(row) = rows.next().transpose()?
    {
        open.retain(|&position| {
            let cell = row.cell(position);
            if !words.contain(cell, true) {
                contents[position] = Some(if is_number(cell) { Content::Numbers } else { Content::Words });
            } else if !words.contain(cell, false) {
                // `Na` is a word, unless a number follows.
                contents[position] = Some(Content::Words);
            }
            words.contain(cell, true)
        });
    }
    Ok(())
}

impl<'a> Plan<'a> {
    pub(super) fn new(options: &'a CsvReader, sheet: &'a Sheet<'a>) -> Result<Self> {
        let schema = options.schema.as_ref();
        let (features, label) =
            schema.map_or_else(|| chosen(options, sheet), |schema| matched(options, schema, sheet))?;
        check_places(sheet, &features, label)?;
        let words = options.missing_words.as_deref().or_else(|| schema?.missing_words.as_deref());
        let missing_words = MissingWords(words);

        let mut contents = vec![None; sheet.names.len()];
        if let Some(schema) = schema {
            for (&position, (_, encoding)) in features.iter().zip(&schema.columns) {
                contents[position] = Some(match encoding {
                    Encoding::Number { .. } => Content::Numbers,
                    Encoding::Text => Content::Text,
                    _ => Content::Categories,
                });
            }
        } else {
            for (columns, content) in
                [(&options.categorical, Content::Categories), (&options.texts, Content::Text)]
            {
                find_all(sheet, columns)?.into_iter().for_each(|position| contents[position] = Some(content));
            }
        }
        find_contents(sheet, missing_words, &[&features[..], label.as_slice()].concat(), &mut contents)?;
        // A file that is yet to be labelled may have that column empty.
        let label = label
            .filter(|&position| schema.is_none() || options.needs_labels || contents[position].is_some());

        let missing = options.missing.clone().or_else(|| schema.map(CsvSchema::missing)).unwrap_or_default();
        if let Missing::Fill(value) = missing {
            require(value.is_finite(), "the value to fill in", value, "finite")?;
        }
        let column =
            |position: usize| Column { position, content: contents[position].unwrap_or(Content::Numbers) };
        let features = features.into_iter().map(column).collect();
        Ok(Self { sheet, features, label: label.map(column), missing, missing_words })
    }

    /// The cell, unless it is missing.
    pub(super) fn value<'r>(&self, row: &'r Record<'_>, column: Column) -> Option<&'r str> {
        let cell = row.cell(column.position);
        let is_missing = self.missing_words.contain(cell, column.content == Content::Numbers);
        (!is_missing || column.content == Content::Text).then_some(cell)
    }

    pub(super) fn is_dropped(&self, row: &Record<'_>) -> bool {
        self.missing == Missing::DropRows
            && self.features.iter().chain(&self.label).any(|&column| self.value(row, column).is_none())
    }

    /// The first cell that leaves no doubt about the decimal mark.
    pub(super) fn certain_mark(&self) -> Option<Mark> {
        self.sheet.rows().map_while(Result::ok).find_map(|row| {
            let mut numbers = self.features.iter().filter(|column| column.content == Content::Numbers);
            numbers.find_map(|&column| match evidence(self.value(&row, column)?) {
                Evidence::Certain { comma } => {
                    Some(Mark { is_comma: comma, line: row.line, position: column.position })
                }
                _ => None,
            })
        })
    }

    /// For a piece that shows another decimal mark than the one by which other pieces may be read.
    pub(super) fn refuse_late_mark(&self) -> Result<()> {
        let Some(Mark { is_comma, line, position }) = self.certain_mark() else { return Ok(()) };
        let mark = if is_comma { "comma" } else { "point" };
        let reason = format!(
            "it has a decimal {mark}, and the first rows have none; use one decimal mark throughout, and set it with `with_decimal_comma`"
        );
        Err(self.sheet.error(line, position, reason))
    }

    /// The first cell that is a number with only one of the marks decides. If an earlier file `had_comma`,
    /// 1.234 is in doubt, and 1,234 is not.
    pub(super) fn has_decimal_comma(&self, had_comma: bool) -> Result<bool> {
        // Semicolons are what spreadsheets write where 1.234 is a whole number.
        let doubts_point = had_comma || self.sheet.delimiter == b';';
        let mut doubt = None;
        let mut follows_earlier = false;
        for row in self.sheet.rows() {
            let row = row?;
            for &column in self.features.iter().filter(|column| column.content == Content::Numbers) {
                let cell = self.value(&row, column).unwrap_or_default();
                match evidence(cell) {
                    Evidence::Certain { comma } => return Ok(comma),
                    Evidence::Ambiguous { comma: true } if had_comma => follows_earlier = true,
                    Evidence::Ambiguous { comma } if doubt.is_none() && (comma || doubts_point) => {
                        let reason = format!(
                            "{cell} may have decimals or thousands; say which with `with_decimal_comma`"
                        );
                        doubt = Some(self.sheet.error(row.line, column.position, reason));
                    }
                    _ => {}
                }
            }
        }
        doubt.map_or(Ok(follows_earlier), Err)
    }
}
