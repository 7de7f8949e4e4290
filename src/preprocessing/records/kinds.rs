//! Decides what each column of records holds, and learns the categories of a fold.
//!
//! The kind of a column is decided from all rows of the records, so that all folds agree. That reads no label, and
//! learns no statistic.

use crate::{
    error::Result,
    records::{
        column::Declared,
        encoding::Encoding,
        frame::Records,
        plausible::{Numbering, TextKind, numbering},
        profile::{Content, MAX_CATEGORIES, Profile},
        spelling::{composed, loose},
    },
    util::memory::require_memory,
};

/// A column is text, and not a faulty column of numbers, if it has this many words for each number.
const MIN_WORDS_PER_NUMBER: usize = 10;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Kind {
    Numbers,
    Categories,
    /// Dates in this format, or else in that of ISO 8601.
    Dates(Option<String>),
    Text,
    /// Row numbers or other identifiers, which are left out.
    Identifiers,
    /// A column that the user leaves out.
    Dropped,
}

impl Kind {
    /// The encoding of a column of numbers or dates.
    pub(super) fn numeric_encoding(&self) -> Option<Encoding> {
        match self {
            Self::Numbers => Some(Encoding::Number { fill: 0.0, notation: None }),
            Self::Dates(format) => Some(Encoding::Date { format: format.clone() }),
            _ => None,
        }
    }
}

/// The kind of the column at `index`. It is an error if more than one reading is plausible, and its remedy names the
/// options of `TableEncoder`.
pub(super) fn kind_of(records: &Records, index: usize) -> Result<Kind> {
    let (name, column) = (&records.names()[index], &records.columns[index]);
    match column.declared {
        Declared::Categories => return Ok(Kind::Categories),
        Declared::Text => return Ok(Kind::Text),
        Declared::Nothing => {}
    }
    let profile_of = |is_categorical| {
        let mut profile = Profile::new(is_categorical);
        profile.add(records, index, records.missing_words(None)).map(|()| profile)
    };
    let mut profile = profile_of(false)?;
    let has_codes = profile.has_padded_numbers && profile.content() == Content::Numbers;
    if has_codes && numbering_of(records, index) == Numbering::Yes {
        return Ok(Kind::Identifiers);
    }
    // A single word among numbers, however frequent, most likely stands for a missing value.
    let is_text = profile.words.len() > 1 && profile.word_rows() >= MIN_WORDS_PER_NUMBER * profile.numbers;
    if has_codes || (profile.numbers > 0 && is_text) {
        profile = profile_of(true)?;
    }
    let content = profile.content();
    let hint = match content {
        Content::Numbers => return kind_of_numbers(records, index, &profile),
        Content::IsoDates => return Ok(Kind::Dates(None)),
        Content::Text(TextKind::Identifiers) => return Ok(Kind::Identifiers),
        // Codes with leading zeros are digits, which would otherwise be taken for numbers with an empty unit.
        Content::Text(TextKind::Quantities) if has_codes => return Ok(Kind::Categories),
        Content::Text(TextKind::Categories) => {
            return profile.require_distinct(name, &loose).map(|()| Kind::Categories);
        }
        Content::Mixed => "correct it, name it in the reader's `with_missing_words`",
        Content::Text(TextKind::Quantities) => "save the column as plain numbers",
        Content::Text(TextKind::Dates) => {
            "`with_dates` takes only ISO 8601, so give its format, as in `with_date_format([name], \"%d/%m/%Y\")`"
        }
        Content::Text(TextKind::Names | TextKind::FreeText) => "count its words with `with_text`",
    };
    let or_else = "drop it with `without_columns`, or encode it as it is with `with_categorical`";
    Err(profile.refuse(name, content, &format!("{hint}, {or_else}")))
}

fn numbering_of(records: &Records, index: usize) -> Numbering {
    numbering(&records.names()[index], &records.columns[index], records.missing_words(None), index == 0)
}

fn kind_of_numbers(records: &Records, index: usize, profile: &Profile) -> Result<Kind> {
    let name = &records.names()[index];
    profile.require_valid_numbers(name)?;
    match numbering_of(records, index) {
        Numbering::No => Ok(Kind::Numbers),
        Numbering::Yes => Ok(Kind::Identifiers),
        Numbering::Perhaps => {
            let reason = "it counts the rows, which can reveal the class if the rows are sorted; drop it with \
                          `without_columns`, or keep it with `with_numbers`";
            Err(records.error(0, index, reason))
        }
    }
}

/// The encoding of the column at `index` as category codes. The categories are those in the given `rows`, or else in
/// all rows.
pub(super) fn codes(records: &Records, index: usize, rows: Option<&[usize]>) -> Result<Encoding> {
    let (column, missing) = (records.columns[index].as_text()?, records.missing_words(None));
    require_memory("the categories", 4 * column.memory())?;
    let mut cells = column.occurrences(rows);
    cells.retain(|cell| cell.count > 0 && !missing.contain(cell.text, false));
    if let Some(cell) = cells.get(MAX_CATEGORIES) {
        let reason =
            format!("it has more than the limit of {MAX_CATEGORIES} categories; leave the column out");
        return Err(records.error(cell.first_row, index, reason));
    }
    let mut categories = Vec::from_iter(cells.iter().map(|cell| composed(cell.text).into_owned()));
    categories.sort_unstable();
    categories.dedup();
    Ok(Encoding::Codes(categories))
}
