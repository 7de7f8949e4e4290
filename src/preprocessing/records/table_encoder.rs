//! The usual encoding of a whole table, as one step.

use std::fmt;

use super::{
    columns::{CategoryColumns, NumberColumns},
    kinds::{Kind, kind_of},
    schema::takes_records,
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require},
    formula::{Formula, Step, Value},
    linalg::{Matrix, columns::join_two, features::Features},
    preprocessing::{Imputer, OneHotEncoder, StandardScaler, TfIdf, Then, Transformer},
    records::{
        dates,
        frame::{Records, for_all_columns},
    },
    text::CountVectorizer,
    util::print,
};

/// The output is dense if it has at most this many columns for each value that a row stores. Dense rows are then as
/// fast as sparse ones, and take little more memory.
const MAX_DENSE_COLUMNS_PER_VALUE: usize = 4;

/// A step that turns a table of [`Records`] into features, in the way that suits most models. It plays the part of a
/// scikit-learn `ColumnTransformer` with the usual steps.
///
/// | Column | Features |
/// |---|---|
/// | Numbers | Standardised. A missing value gets the median, and an indicator column |
/// | ISO 8601 dates, or [other dates](Self::with_date_format) | Days since 1970, and then as for numbers |
/// | Categories, and codes with leading zeros | One-hot. A missing value is a category, and an unseen one is all zeros |
/// | [Text](Self::with_text) | TF-IDF of its words |
/// | Row numbers and identifiers | None |
///
/// If the type of some columns is unclear, one error lists them all, each with its options. A fitted encoder prints what
/// it did with each column. The output is sparse if there is text or there are many categories.
///
/// The types are decided from all rows of the records, so that all folds agree. Medians, scales, categories and words
/// are learnt from the training rows alone.
///
/// ```
/// # #[cfg(feature = "io")] {
/// use maxmargin::{io::CsvReader, prelude::*};
///
/// let text = "age,town,joined,note,buys\n41,Ayr,2024-03-01,keen,yes\n,Bath,2023-11-20,not keen,no";
/// let records = CsvReader::new().read_records(text.as_bytes())?;
/// let mut model = Pipeline::new(TableEncoder::new().with_text("note"), LogisticRegression::new());
/// model.fit(&records, records.labels()?)?;
/// assert_eq!(
///     model.feature_names()?,
///     ["age", "joined", "age missing", "town=Ayr", "town=Bath", "note: keen", "note: not"]
/// );
/// println!("{}", model.step());
/// # }
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("ColumnTransformer", "TableVectorizer", "DictVectorizer", "recipe"))]
#[derive(Clone, Debug, Default)]
pub struct TableEncoder {
    /// The kinds that the user has stated, by column name. A later entry overrides an earlier one.
    stated: Vec<(String, Kind)>,
    /// The vectorisers that the user has given, each of which names its column.
    vectorizers: Vec<CountVectorizer>,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    kinds: Vec<(String, Kind)>,
    numbers: Then<NumberColumns, Then<Imputer, StandardScaler>>,
    categories: CategoryColumns,
    texts: Vec<Then<CountVectorizer, TfIdf>>,
}

impl Fitted {
    /// The steps whose outputs are joined, without those that have no columns.
    fn parts(&self) -> Vec<(&dyn Transformer, &dyn Step)> {
        let has = |test: fn(&Kind) -> bool| self.kinds.iter().any(|column| test(&column.1));
        let mut parts: Vec<(&dyn Transformer, &dyn Step)> = Vec::new();
        if has(|kind| kind.numeric_encoding().is_some()) {
            parts.push((&self.numbers, &self.numbers));
        }
        if has(|kind| *kind == Kind::Categories) {
            parts.push((&self.categories, &self.categories));
        }
        for text in &self.texts {
            parts.push((text, text));
        }
        parts
    }
}

/// Joins the outputs of the parts side by side.
fn joined(outputs: Vec<Matrix>) -> Result<Matrix> {
    let mut outputs = outputs.into_iter();
    let hint = "name the columns to use with `with_numbers`, `with_categorical` or `with_text`";
    let first = outputs
        .next()
        .ok_or_else(|| Error::unsupported("every column is an identifier or is left out", hint))?;
    outputs.try_fold(first, |left, right| join_two(&left, &right))
}

impl TableEncoder {
    /// Creates an unfitted encoder that detects the type of every column.
    pub fn new() -> Self {
        Self::default()
    }

    fn stating(mut self, names: impl IntoIterator<Item = impl Into<String>>, kind: &Kind) -> Self {
        self.stated.extend(names.into_iter().map(|name| (name.into(), kind.clone())));
        Self { fitted: None, ..self }
    }

    /// Encodes the column called `name` as free text: the TF-IDF of its single words.
    #[must_use]
    pub fn with_text(self, name: impl Into<String>) -> Self {
        self.with_vectorizer(name, CountVectorizer::new())
    }

    /// Encodes the column called `name` as free text: the TF-IDF of the terms that `vectorizer` counts. Use it to set
    /// n-grams, stop words or a minimum document frequency.
    #[must_use]
    pub fn with_vectorizer(mut self, name: impl Into<String>, vectorizer: CountVectorizer) -> Self {
        let name = name.into();
        self.vectorizers.push(vectorizer.with_column(&name));
        self.stating([name], &Kind::Text)
    }

    /// One-hot encodes the columns with these `names`, whatever they hold. Several calls add up.
    #[must_use]
    pub fn with_categorical(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.stating(names, &Kind::Categories)
    }

    /// Takes the columns with these `names` as numbers, even if they look like identifiers or codes. Several calls add
    /// up.
    #[must_use]
    pub fn with_numbers(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.stating(names, &Kind::Numbers)
    }

    /// Takes the columns with these `names` as ISO 8601 dates, such as `2024-05-25`, with or without a time. Such columns
    /// are usually found without it. For any other form, use [`Self::with_date_format`]. Several calls add up.
    #[must_use]
    pub fn with_dates(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.stating(names, &Kind::Dates(None))
    }

    /// Takes the columns with these `names` as dates in the given `format`, such as `%d/%m/%Y` or `%b-%Y`. Several calls
    /// add up.
    ///
    /// The fields are `%Y` and `%y` for the year, `%m` for the month, `%b` or `%B` for its English name, `%d` for the
    /// day, `%H` or `%I` and `%p` for the hour, `%M` for the minute and `%S` for the second. Any other character stands for
    /// itself. Only the year is required. A cell may lack a time that ends the format.
    #[doc(alias("parse_dates", "to_datetime", "strptime"))]
    #[must_use]
    pub fn with_date_format(self, names: impl IntoIterator<Item = impl Into<String>>, format: &str) -> Self {
        self.stating(names, &Kind::Dates(Some(format.into())))
    }

    /// Leaves out the columns with these `names`. Several calls add up.
    #[doc(alias = "drop")]
    #[must_use]
    pub fn without_columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.stating(names, &Kind::Dropped)
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The index and the kind of every column of `records`.
    fn kinds(&self, records: &Records) -> Result<Vec<(usize, Kind)>> {
        let mut stated = vec![None; records.names().len()];
        let indices =
            records.find_all(&Vec::from_iter(self.stated.iter().map(|column| column.0.as_str())))?;
        for (index, (_, kind)) in indices.into_iter().zip(&self.stated) {
            if let Kind::Dates(Some(format)) = kind {
                let expected = "a format with a year, and only the fields %Y %y %m %b %B %d %H %I %p %M %S";
                require(dates::is_valid_format(format), "the format of the dates", format, expected)?;
            }
            // A column that was left out, perhaps as a leak, must not come back by another option.
            if stated[index] != Some(Kind::Dropped) {
                stated[index] = Some(kind.clone());
            }
        }
        let kind = |(index, stated): (usize, Option<Kind>)| {
            Ok((index, stated.map_or_else(|| kind_of(records, index), Ok)?))
        };
        for_all_columns(stated.into_iter().enumerate().map(kind))
    }

    /// The unfitted steps for the column of text at `index`.
    fn text_steps(&self, records: &Records, index: usize) -> Then<CountVectorizer, TfIdf> {
        let is_for_column =
            |own: &&CountVectorizer| own.column().and_then(|name| records.names.find(name)) == Some(index);
        let vectorizer = self.vectorizers.iter().rfind(is_for_column).cloned().unwrap_or_default();
        vectorizer.with_column(&records.names()[index]).then(TfIdf::new())
    }
}

impl Transformer for TableEncoder {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        self.fit_and_transform(x, None, weights, Internal).map(drop)
    }

    fn fit_and_transform(
        &mut self,
        x: &Features<'_>,
        _: Option<&[usize]>,
        weights: &[f64],
        _: Internal,
    ) -> Result<Matrix> {
        let (records, _) = x.records()?;
        let kinds = self.kinds(records)?;
        let mut outputs = Vec::new();

        let columns = NumberColumns::of_kinds(records, &kinds);
        let mut scaling = Imputer::median().with_indicators(true).then(StandardScaler::new());
        let numbers = columns.transform_features(x)?;
        if numbers.ncols() > 0 {
            outputs.push(scaling.fit_and_transform(&numbers.watched_like(x), None, weights, Internal)?);
        }

        let codes = CategoryColumns::learn_codes(x, &kinds)?;
        let levels: usize = codes.categories().map(|column| column.1.len()).sum();
        let is_dense =
            numbers.ncols() + levels <= MAX_DENSE_COLUMNS_PER_VALUE * (numbers.ncols() + codes.width());
        let mut categories =
            CategoryColumns::all().with_encoder(OneHotEncoder::new().with_dense_output(is_dense));
        if codes.width() > 0 {
            categories.fit_codes(codes, x, weights)?;
            outputs.push(categories.transform_features(x)?);
        }

        let mut texts = Vec::new();
        for &(index, _) in kinds.iter().filter(|column| column.1 == Kind::Text) {
            // A rarely filled column can be empty in all of a fold's training rows.
            if x.strings(Some(&records.names()[index]))?.iter().all(|text| text.is_empty()) {
                continue;
            }
            let mut steps = self.text_steps(records, index);
            outputs.push(steps.fit_and_transform(x, None, weights, Internal)?);
            texts.push(steps);
        }
        let output = joined(outputs)?;
        let kinds = kinds.into_iter().map(|(index, kind)| (records.names()[index].clone(), kind)).collect();
        self.fitted = Some(Fitted { kinds, numbers: columns.then(scaling), categories, texts });
        Ok(output)
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let fitted = self.fitted()?;
        if let Ok((records, _)) = x.records() {
            let used =
                fitted.kinds.iter().filter(|column| !matches!(column.1, Kind::Identifiers | Kind::Dropped));
            records.find_all(&Vec::from_iter(used.map(|column| column.0.as_str())))?;
        }
        joined(for_all_columns(fitted.parts().into_iter().map(|(part, _)| part.transform_features(x)))?)
    }

    takes_records!();

    fn output_names(&self, _: &[String]) -> Result<Vec<String>> {
        let fitted = self.fitted()?;
        let (parts, mut names) = (fitted.parts(), Vec::new());
        for (part, _) in &parts[..parts.len() - fitted.texts.len()] {
            names.extend(part.output_names(&[])?);
        }
        for text in &fitted.texts {
            let column = text.first().column().unwrap_or_default();
            names.extend(text.output_names(&[])?.iter().map(|term| format!("{column}: {term}")));
        }
        Ok(names)
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let vectorizers = Vec::from_iter(self.vectorizers.iter().map(CountVectorizer::settings));
        StepPlan::of(("TableEncoder", self.stated.clone(), vectorizers))
    }

    fn describe(&self) -> Description {
        let mut description = Description::new("TableEncoder");
        for (name, kind) in self.stated.iter().filter(|column| column.1 != Kind::Text) {
            let option = if *kind == Kind::Dropped {
                format!("without {name:?}")
            } else {
                format!("{name:?} as {}", noun(kind))
            };
            description = description.with_option(option);
        }
        self.vectorizers.iter().map(Transformer::describe).fold(description, Description::with_settings_of)
    }
}

fn noun(kind: &Kind) -> &'static str {
    match kind {
        Kind::Numbers => "numbers",
        Kind::Categories => "categories",
        Kind::Dates(_) => "dates",
        Kind::Text => "text",
        Kind::Identifiers => "identifiers",
        Kind::Dropped => "dropped",
    }
}

/// A fitted encoder prints a line for each column, with what it did. An unfitted one prints its settings.
impl fmt::Display for TableEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(fitted) = &self.fitted else { return self.describe().fmt(f) };
        let mut levels = fitted
            .categories
            .fitted()
            .into_iter()
            .flat_map(|codes| codes.categories())
            .map(|column| column.1.len());
        let terms = |name: &str| {
            let text = fitted.texts.iter().find(|text| text.first().column() == Some(name));
            text.map_or(0, |text| text.second().selected().map_or(0, <[_]>::len))
        };
        let mut rows = vec![["column", "type", "features"].map(String::from).to_vec()];
        for (name, kind) in &fitted.kinds {
            let features = match kind {
                Kind::Numbers => "standardised, with the median for a missing value".into(),
                Kind::Dates(_) => "days since 1970, standardised, with the median for a missing value".into(),
                Kind::Categories => format!("one-hot, {} levels", levels.next().unwrap_or(0)),
                Kind::Text => format!("TF-IDF, {} terms", terms(name)),
                Kind::Identifiers | Kind::Dropped => "none".into(),
            };
            rows.push(vec![name.clone(), noun(kind).into(), features]);
        }
        print::table(f, 3, &rows)
    }
}

impl Step for TableEncoder {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let parts = self.fitted()?.parts().into_iter().map(|(_, part)| part.write_step(formula, x));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        formula.join(&parts)
    }
}

saved!(TableEncoder { stated: Vec<(String, Kind)>, vectorizers: Vec<CountVectorizer>, fitted: Option<Fitted> }, |encoder| {
    encoder.fitted.iter().all(|fitted| !fitted.parts().is_empty())
});
