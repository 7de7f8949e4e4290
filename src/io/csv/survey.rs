//! Learns the schema of a first file: the mean of each column of numbers, and the categories of the others.

use super::{plan::Plan, reader::CsvReader};
use crate::{
    error::{Error, Result},
    records::{
        column::Declared,
        encoding::Encoding,
        frame::{Records, for_all_columns},
        missing::Missing,
        plausible::{Numbering, TextKind, numbering},
        profile::{Content, MAX_CATEGORIES, Profile},
        schema::CsvSchema,
        spelling::{composed, loose},
    },
    util::parallel::InParallel,
};

/// The maximum number of categories in a column that the reader one-hot encodes, where each costs a dense column.
const MAX_ONE_HOT_CATEGORIES: usize = 1000;

/// What the feature columns of one or more files have shown so far.
pub(super) struct Survey<'a> {
    options: &'a CsvReader,
    plan: &'a Plan,
    /// The first piece of the first file.
    first: &'a Records,
    profiles: Vec<Profile>,
}

impl<'a> Survey<'a> {
    /// A survey that has seen no rows yet, not even those of the `first` piece.
    pub(super) fn new(options: &'a CsvReader, plan: &'a Plan, first: &'a Records) -> Self {
        let features = &plan.columns[..plan.feature_count()];
        let profiles =
            features.iter().map(|column| Profile::new(column.declared == Declared::Categories)).collect();
        Self { options, plan, first, profiles }
    }

    /// Adds the rows of `pieces`, which have the columns of the plan.
    pub(super) fn add(&mut self, pieces: &[&Records]) -> Result<()> {
        let plan = self.plan;
        self.profiles.iter_mut().enumerate().in_parallel().try_for_each(|(index, profile)| {
            if plan.columns[index].declared == Declared::Text {
                return Ok(());
            }
            pieces.iter().try_for_each(|records| profile.add(records, index, plan.missing_words()))
        })
    }

    /// The schema of the features, or one error that lists every column that needs a decision.
    pub(super) fn schema(&self) -> Result<CsvSchema> {
        let names = self.first.names();
        let encodings = for_all_columns((0..self.profiles.len()).map(|index| self.encoding(index)))?;
        let named =
            names.iter().zip(encodings).filter_map(|(name, encoding)| Some((name.clone(), encoding?)));
        let mut columns = Vec::from_iter(named);
        self.set_references(&mut columns)?;
        Ok(CsvSchema {
            label: names.get(self.profiles.len()).cloned(),
            fills: matches!(self.plan.missing, Missing::FillMean | Missing::Fill(_)),
            keeps_missing: self.plan.missing == Missing::Keep,
            ..CsvSchema::of_records(self.first, columns)
        })
    }

    /// The encoding of the column at `index`, or `None` if it holds row numbers and is left out.
    fn encoding(&self, index: usize) -> Result<Option<Encoding>> {
        let (name, profile, options) = (&self.first.names()[index], &self.profiles[index], self.options);
        let declared = self.plan.columns[index].declared;
        let refuse = |content, hint: &str| {
            let or_else = "drop it with `without_columns`, or encode it as it is with `with_categorical`";
            Err(profile.refuse(name, content, &format!("{hint}, {or_else}")))
        };
        match profile.content() {
            _ if declared == Declared::Text => return Ok(Some(Encoding::Text)),
            Content::Numbers => return self.number_encoding(index),
            _ if declared == Declared::Categories => {}
            Content::Text(TextKind::Categories) if options.takes_text_for_categories() => {
                profile.require_distinct(name, &loose)?;
            }
            content @ Content::Text(TextKind::Categories) => {
                return refuse(content, "encode every such column with `with_text_encoded`");
            }
            content @ Content::Mixed => {
                return refuse(content, "correct it, name it in `with_missing_words`");
            }
            content @ Content::Text(TextKind::Quantities) => {
                return refuse(content, "save the column as plain numbers");
            }
            content @ (Content::IsoDates | Content::Text(TextKind::Dates)) => {
                return refuse(content, "convert dates to days with `read_records` and a `TableEncoder`");
            }
            content @ Content::Text(_) => return refuse(content, "read free text with `with_text_columns`"),
        }
        self.category_encoding(name, profile).map(Some)
    }

    fn number_encoding(&self, index: usize) -> Result<Option<Encoding>> {
        let (name, profile) = (&self.first.names()[index], &self.profiles[index]);
        profile.require_valid_numbers(name)?;
        let is_first = self.plan.columns[index].position == 0;
        if self.options.chosen.is_none() {
            match numbering(name, &self.first.columns[index], self.plan.missing_words(), is_first) {
                Numbering::Yes => return Ok(None),
                Numbering::Perhaps => {
                    let reason = "it counts the rows, which can reveal the class if the file is sorted; drop it with \
                                  `without_columns`, or keep it with `with_columns`";
                    return Err(self.first.error(0, index, reason));
                }
                Numbering::No => {}
            }
        }
        let fill = if let Missing::Fill(value) = self.plan.missing { value } else { profile.mean };
        Ok(Some(Encoding::Number { fill, notation: None }))
    }

    fn category_encoding(&self, name: &str, profile: &Profile) -> Result<Encoding> {
        let &CsvReader { has_codes, reference_levels, .. } = self.options;
        let (limit, hint) = match has_codes {
            true => (MAX_CATEGORIES, "drop it with `without_columns`"),
            false => (MAX_ONE_HOT_CATEGORIES, "use `with_category_codes`, or drop it with `without_columns`"),
        };
        let categories = profile.categories(name, limit, hint)?;
        if let Some(word) = profile.words.iter().position(|word| word.contains(['\n', '\r'])) {
            let reason = "the cell runs over several lines; close its quote, or read free text with `with_text_columns`";
            return Err(profile.occurrences[word].1.error(name, reason));
        }
        Ok(match (has_codes, reference_levels) {
            (true, _) => Encoding::Codes(categories),
            (_, true) => Encoding::Dummies { categories, reference: 0 },
            _ => Encoding::OneHot(categories),
        })
    }

    fn set_references(&self, columns: &mut [(String, Encoding)]) -> Result<()> {
        let CsvReader { has_codes, reference_levels, references, .. } = self.options;
        if *has_codes && (*reference_levels || !references.is_empty()) {
            let hint =
                "leave out `with_category_codes`, or use `with_reference_levels` on the `OneHotEncoder`";
            return Err(Error::unsupported("codes have no reference level", hint));
        }
        let sheet = &self.plan.sheet;
        for (column, level) in references {
            let name = &sheet.names.list()[sheet.find(column)?];
            let refuse = |reason: &str| sheet.header_error(format!("column {name:?} {reason}"));
            let Some((_, encoding)) = columns.iter_mut().find(|column| column.0 == *name) else {
                return Err(refuse(
                    "is not a feature, so it cannot have a reference level; name a column of features",
                ));
            };
            let categories = encoding.categories().ok_or_else(|| {
                refuse("is not one-hot encoded, so it cannot have a reference level; encode it with `with_categorical`")
            })?;
            let reference = categories.iter().position(|category| *category == composed(level));
            let reference = reference.ok_or_else(|| {
                refuse(&format!("has no {level:?}; choose a level such as {:?}", categories[0]))
            })?;
            *encoding = Encoding::Dummies { categories: categories.to_vec(), reference };
        }
        Ok(())
    }
}
