//! Checks the labels of a file, and gives each class one spelling, within that file and in later ones.

use std::collections::HashMap;

use super::{
    plan::Plan,
    reader::{CsvReader, LabelChoice},
};
use crate::{
    error::Result,
    labels::classes::MAX_CLASSES,
    records::{
        column::Declared,
        frame::Records,
        numbers::{is_number, is_padded, parse_either, whole_number},
        plausible::TextKind,
        profile::{Content, Profile},
        schema::CsvSchema,
        spelling::{composed, label_key, lookalike_reason, loose},
    },
    util::{memory::require_memory, print::quoted},
};

/// Numbers are measurements and not classes if this fraction of them occurs only once.
const SINGLE_FRACTION: f64 = 0.25;
/// Whole numbers are measurements only if there are this many distinct ones.
const MIN_MEASURED_WHOLE: usize = 10;
/// A column with more distinct values than this is unlikely to hold classes, unless they are words or whole numbers.
const MAX_LIKELY_CLASSES: usize = 20;
/// The column names that say that a column is the label.
const LABEL_NAMES: [&str; 3] = ["label", "labels", "target"];

/// The usual spelling of a whole number, such as `1` for `+1` or `1.0`. The likes of `01` and `1E2` may be codes, and
/// are left as they are.
fn normalised(label: &str, decimal_comma: bool) -> Option<String> {
    let is_code = is_padded(label) || (label.contains(['e', 'E']) && !label.contains(['.', ',']));
    whole_number(label, decimal_comma).map(|number| if is_code { label.into() } else { number })
}

pub(super) fn word_among_numbers(word: &str) -> String {
    let hint =
        "correct it, name it in `with_missing_words`, or keep the labels as typed with `with_categorical`";
    format!("{} is not a number, but most labels are; {hint}", quoted(word.as_bytes()))
}

/// Whether a column with this `profile` holds measurements, and so is a feature and not a label.
fn are_measurements(profile: &Profile, decimal_comma: bool) -> bool {
    let numbers: Option<Vec<f64>> =
        profile.words.iter().map(|word| parse_either(word, decimal_comma)).collect();
    let Some(numbers) = numbers else { return false };
    let mut counts = HashMap::new();
    for (number, (rows, _)) in numbers.iter().zip(&profile.occurrences) {
        *counts.entry(number.to_bits()).or_insert(0) += rows;
    }
    let singles = counts.values().filter(|&&rows| rows == 1).count();
    let are_single = singles as f64 >= SINGLE_FRACTION * counts.len() as f64;
    if numbers.iter().all(|number| number.fract() == 0.0) {
        are_single && counts.len() >= MIN_MEASURED_WHOLE
    } else {
        (are_single && counts.len() > 1) || counts.len() > MAX_LIKELY_CLASSES
    }
}

/// Why the last column, which has this `profile`, may not be the label that the user means.
fn doubt_about_last(
    plan: &Plan,
    first: &Records,
    profile: &Profile,
    decimal_comma: bool,
) -> Result<Option<String>> {
    let last = plan.feature_count();
    let says_label = |name: &&String| LABEL_NAMES.contains(&loose(name).as_str());
    if says_label(&&first.names()[last]) {
        return Ok(None);
    }
    if let Some(name) = first.names().iter().find(says_label) {
        return Ok(Some(format!("another column is called {name:?}")));
    }
    if plan.sheet.is_unnamed(plan.columns[last].position) {
        let classes = first.columns[last - 1].as_text()?.occurrences(None).len();
        if (2..=MAX_LIKELY_CLASSES.min(first.nrows() / 2)).contains(&classes) {
            return Ok(Some(format!(
                "it has no name, and {:?} could be the label too",
                first.names()[last - 1]
            )));
        }
    }
    let holds = match profile.content() {
        _ if plan.columns[last].declared == Declared::Categories => return Ok(None),
        _ if are_measurements(profile, decimal_comma) => "measurements",
        _ if profile.words.iter().all(is_number) => return Ok(None),
        Content::IsoDates | Content::Text(TextKind::Dates) => "dates",
        Content::Text(TextKind::Identifiers | TextKind::Names) => "a new value in nearly every row",
        Content::Text(TextKind::FreeText) => "free text",
        _ => return Ok(None),
    };
    Ok(Some(format!("it holds {holds}")))
}

/// Checks the labels in the `pieces` of a first file, and records in `schema` which they are and how they are spelt.
pub(super) fn learn(
    options: &CsvReader,
    plan: &Plan,
    pieces: &[&Records],
    schema: &mut CsvSchema,
) -> Result<()> {
    let (index, comma) = (plan.feature_count(), schema.decimal_comma);
    let mut profile = Profile::new(true);
    pieces.iter().try_for_each(|records| profile.add(records, index, plan.missing_words()))?;
    let name = &pieces[0].names()[index];
    if let (LabelChoice::Last, Some((_, origin))) = (&options.label, profile.occurrences.first())
        && let Some(doubt) = doubt_about_last(plan, pieces[0], &profile, comma)?
    {
        let hint = "name the label with `with_label`, or say that there is none with `without_label`";
        return Err(origin.error(name, format!("it is the last and would be the label, but {doubt}; {hint}")));
    }
    require_memory("the labels", 4 * profile.words.memory())?;
    if plan.columns[index].declared != Declared::Categories {
        let labels = || profile.words.iter().zip(&profile.occurrences);
        let numeric_rows: usize = labels().filter(|label| is_number(label.0)).map(|label| label.1.0).sum();
        if 2 * numeric_rows > profile.word_rows()
            && let Some((word, (_, origin))) = labels().find(|label| !is_number(label.0))
        {
            return Err(origin.error(name, word_among_numbers(word)));
        }
        schema.numeric_labels = profile.words.iter().all(|label| whole_number(label, comma).is_some());
    }
    let spelling = Spelling::new(schema);
    let spelt = Vec::from_iter(profile.words.iter().map(|label| spelling.normal(label)));
    if plan.columns[index].declared != Declared::Categories {
        let mut seen = HashMap::new();
        for (label, (_, origin)) in spelt.iter().zip(&profile.occurrences) {
            if let Some(other) = seen.insert(label_key(label), label).filter(|&other| other != label) {
                return Err(origin.error(name, lookalike_reason(label, other)));
            }
        }
    }
    let mut labels = spelt;
    labels.sort_unstable();
    labels.dedup();
    schema.labels = (labels.len() <= MAX_CLASSES).then_some(labels);
    Ok(())
}

/// Spells labels as the file of a schema did.
pub(super) struct Spelling<'a> {
    schema: &'a CsvSchema,
    /// The schema's label for each key, or `None` if several have that key.
    by_key: HashMap<String, Option<&'a String>>,
}

impl<'a> Spelling<'a> {
    pub(super) fn new(schema: &'a CsvSchema) -> Self {
        let mut spelling = Self { schema, by_key: HashMap::new() };
        for label in schema.labels.iter().flatten() {
            spelling.by_key.entry(spelling.key(label)).and_modify(|only| *only = None).or_insert(Some(label));
        }
        spelling
    }

    fn key(&self, label: &str) -> String {
        if self.schema.numeric_labels { label_key(label) } else { loose(label) }
    }

    fn normal(&self, label: &str) -> String {
        let number = self.schema.numeric_labels.then(|| normalised(label, self.schema.decimal_comma));
        number.flatten().unwrap_or_else(|| composed(label).into())
    }

    /// The label in `cell`, or the reason why it is invalid.
    fn label(&self, cell: &str, allows_unseen: bool) -> Result<String, String> {
        if cell.contains(['\n', '\r']) {
            return Err("the label runs over several lines; close its quote, or join the lines".into());
        }
        let label = self.normal(cell);
        let Some(known @ [example, ..]) = self.schema.labels.as_deref() else { return Ok(label) };
        match self.by_key.get(&self.key(&label)) {
            _ if known.binary_search(&label).is_ok() => Ok(label),
            Some(Some(known)) => Ok((*known).clone()),
            _ if allows_unseen => Ok(label),
            _ => Err(format!(
                "{} is none of the schema's labels, such as {}; spell it as in the schema's file, allow new classes with \
                 `with_unseen_values`, or use `without_label`",
                quoted(cell.as_bytes()),
                quoted(example.as_bytes())
            )),
        }
    }

    /// Appends the label of each row of `records`, whose last column has them, to `labels`.
    pub(super) fn append(&self, records: &Records, labels: &mut Vec<String>) -> Result<()> {
        let index = records.columns.len() - 1;
        let (column, missing) = (&records.columns[index], records.missing_words(None));
        let among_numbers =
            column.declared == Declared::Nothing && column.starts_with_number(missing) != Some(false);
        require_memory("the labels", 4 * column.memory())?;
        let (mut spelt, mut bytes) = (Vec::new(), 0);
        for cell in column.occurrences(None) {
            let label = if missing.contain(cell.text, among_numbers) {
                Err("the value is missing; fill it in, use `with_missing` with `Missing::DropRows`, `without_label` to \
                     score every row, or `with_missing_words` if it is a label".into())
            } else {
                self.label(cell.text, records.allows_unseen)
            };
            spelt.push(label.map_err(|reason| records.error(cell.first_row, index, reason))?);
            bytes += cell.count * cell.text.len();
        }
        require_memory("the labels", 7 * records.nrows() + bytes / 8)?;
        labels.extend((0..records.nrows()).map(|row| spelt[column.text_index(row)].clone()));
        Ok(())
    }
}
