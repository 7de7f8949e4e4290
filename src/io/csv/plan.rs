//! Chooses the columns of a sheet that are read, and parses a piece of the file into those columns.

use std::sync::Arc;

use super::{
    reader::{CsvColumn, CsvReader, LabelChoice, Locator},
    sheet::Sheet,
};
use crate::{
    error::{Error, Result, require},
    io::input::pieces::line_count,
    records::{
        column::{Column, Declared},
        dictionary::NUMBERS_PER_ENTRY,
        encoding::Encoding,
        frame::{Records, TextSource},
        missing::Missing,
        names::Names,
        numbers::{is_number, parse_either},
        schema::CsvSchema,
        spelling::MissingWords,
    },
    util::{memory::require_memory, print::quoted},
};

/// A column of the file that is read.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub position: usize,
    pub declared: Declared,
}

pub(super) struct Plan {
    pub sheet: Sheet,
    /// The columns that are read: the features, the text columns, and then the label if there is one.
    pub columns: Vec<Source>,
    pub has_label: bool,
    /// The columns without a name that are skipped because they are empty in the first piece.
    empty: Vec<usize>,
    names: Arc<Names>,
    source: Arc<TextSource>,
    pub missing: Missing,
    allows_unseen: bool,
}

/// The rows of one piece of a file.
pub(super) struct Piece {
    /// The label, if there is one, is still the last of the columns.
    pub records: Records,
    /// The lines of titles, repeated headers, rows of empty cells and dropped rows.
    pub skipped_lines: Vec<usize>,
    /// The indices, among the piece's rows of data, of those that were dropped for a missing value.
    pub dropped_rows: Vec<usize>,
}

fn find_all(sheet: &Sheet, columns: &[CsvColumn]) -> Result<Vec<usize>> {
    columns.iter().map(|column| sheet.find(column)).collect()
}

/// The features and the label that the options choose.
fn chosen(options: &CsvReader, sheet: &Sheet) -> Result<(Vec<Source>, Option<Source>)> {
    let mut declared = vec![Some(Declared::Nothing); sheet.width()];
    let texts = find_all(sheet, &options.texts)?;
    find_all(sheet, &options.categorical)?
        .into_iter()
        .for_each(|at| declared[at] = Some(Declared::Categories));
    let source = |position: usize| Some(Source { position, declared: declared[position]? });
    let named_label = match &options.label {
        LabelChoice::Column(column) => source(sheet.find(column)?),
        _ => None,
    };
    for &position in find_all(sheet, &options.dropped)?.iter().chain(&texts) {
        declared[position] = None;
    }
    let source = |position: usize| Some(Source { position, declared: declared[position]? });
    let label = match options.label {
        LabelChoice::Last => (0..sheet.width()).rev().find_map(source),
        _ => named_label,
    };
    let all =
        || Ok((0..sheet.width()).filter(|&at| label.is_none_or(|label| label.position != at)).collect());
    let features: Vec<usize> =
        options.chosen.as_deref().map_or_else(all, |chosen| find_all(sheet, chosen))?;
    let texts = texts.into_iter().map(|position| Source { position, declared: Declared::Text });
    let mut is_taken = vec![false; sheet.width()];
    let is_new = |source: &Source| !std::mem::replace(&mut is_taken[source.position], true);
    Ok((features.into_iter().filter_map(source).chain(texts).filter(is_new).collect(), label))
}

/// The features and the label that a `schema` names. A file that is yet to be labelled may lack the label.
fn matched(options: &CsvReader, schema: &CsvSchema, sheet: &Sheet) -> Result<(Vec<Source>, Option<Source>)> {
    let names = Vec::from_iter(schema.columns.iter().map(|column| column.0.as_str()));
    let positions = sheet.names.find_all(&names).map_err(|reason| sheet.header_error(reason))?;
    let of_schema = schema.label.as_ref().and_then(|name| sheet.names.find(name));
    let label = match &options.label {
        LabelChoice::Last => of_schema.filter(|at| !positions.contains(at)),
        LabelChoice::Column(column) => match (sheet.find(column), &column.0) {
            (Ok(position), _) => Some(position),
            // The schema's labels must not be returned in place of the ones that were asked for.
            (Err(error), Locator::Name(_)) if of_schema.is_some() => return Err(error),
            (Err(_), _) => of_schema,
        },
        LabelChoice::None => None,
    };
    let source = |(position, (_, encoding)): (usize, &(String, Encoding))| {
        let declared = match encoding {
            Encoding::Text => Declared::Text,
            _ if encoding.categories().is_some() => Declared::Categories,
            _ => Declared::Nothing,
        };
        Source { position, declared }
    };
    let features = positions.into_iter().zip(&schema.columns).map(source).collect();
    Ok((features, label.map(|position| Source { position, declared: Declared::Nothing })))
}

/// Whether `column` has a different name or whole number in every row, as the row names from R and pandas do.
fn has_row_names(column: &Column) -> Result<bool> {
    let is_name = |cell: &str| parse_either(cell, false).is_none_or(|number| number.fract() == 0.0);
    let cells = column.as_text()?.occurrences(None);
    // After pandas has concatenated two frames, their row numbers repeat.
    let starts_at_zero = column.len() > 1 && column.cell(0) == "0" && column.cell(1) == "1";
    let are_distinct =
        cells.len() == column.len() || (starts_at_zero && cells.len() * cells.len() > column.len());
    Ok(are_distinct && cells.iter().all(|cell| is_name(cell.text)))
}

impl Plan {
    /// Chooses the columns of `sheet`, and parses the `first` piece of its file. `source` describes that file.
    pub(super) fn new(
        options: &CsvReader,
        sheet: Sheet,
        source: TextSource,
        first: &str,
    ) -> Result<(Self, Piece)> {
        let schema = options.schema.as_ref();
        let (mut columns, label) =
            schema.map_or_else(|| chosen(options, &sheet), |schema| matched(options, schema, &sheet))?;
        if let Some(label) =
            label.filter(|label| columns.iter().any(|column| column.position == label.position))
        {
            let name = &sheet.names.list()[label.position];
            return Err(sheet.header_error(format!(
                "{name:?} is both the label and a feature; set another with `with_label`"
            )));
        }
        columns.extend(label);
        for column in &columns {
            sheet.names.require_unique(column.position).map_err(|reason| sheet.header_error(reason))?;
        }
        let missing = options.missing.clone().or_else(|| schema.map(CsvSchema::missing)).unwrap_or_default();
        if let Missing::Fill(value) = missing {
            require(value.is_finite(), "the value to fill in", value, "finite")?;
        }
        let mut plan = Self {
            names: Arc::new(columns.iter().map(|column| &sheet.names.list()[column.position]).collect()),
            sheet,
            columns,
            has_label: label.is_some(),
            empty: Vec::new(),
            source: Arc::new(source),
            missing,
            allows_unseen: options.allows_unseen,
        };
        let mut piece = plan.parse(first, plan.sheet.start, 0)?;
        plan.skip_columns(options, &mut piece.records)?;
        if plan.feature_count() == 0 {
            let reason =
                "there is no column of features; check the delimiter, or set it with `with_delimiter`";
            return Err(plan.sheet.header_error(reason));
        }
        Ok((plan, piece))
    }

    pub(super) fn feature_count(&self) -> usize {
        self.columns.len() - usize::from(self.has_label)
    }

    pub(super) fn missing_words(&self) -> MissingWords<'_> {
        MissingWords(self.source.missing_words.as_deref())
    }

    /// Removes from the plan, and from the `first` piece, the columns without a name that are empty or hold row names,
    /// and the empty labels of a file that is yet to be labelled.
    fn skip_columns(&mut self, options: &CsvReader, first: &mut Records) -> Result<()> {
        let mut kept = Vec::new();
        let features = self.feature_count();
        for (index, (source, column)) in
            self.columns.iter().zip(std::mem::take(&mut first.columns)).enumerate()
        {
            let is_empty = || column.starts_with_number(self.missing_words()).is_none();
            let is_optional = index < features
                && options.schema.is_none()
                && options.chosen.is_none()
                && source.declared == Declared::Nothing
                && self.sheet.is_unnamed(source.position);
            if index == features && options.schema.is_some() && !options.needs_labels && is_empty() {
                self.has_label = false;
            } else if is_optional && is_empty() {
                self.empty.push(source.position);
            } else if !(is_optional && source.position == 0 && has_row_names(&column)?) {
                kept.push((*source, column));
            }
        }
        (self.columns, first.columns) = kept.into_iter().unzip();
        self.names =
            Arc::new(self.columns.iter().map(|column| &self.sheet.names.list()[column.position]).collect());
        first.names = self.names.clone();
        Ok(())
    }

    /// Parses `text` from the offset `start`. `lines_before` lines of the file come before `text`.
    pub(super) fn parse(&self, text: &str, start: usize, lines_before: usize) -> Result<Piece> {
        let max_rows = 1 + line_count(text.as_bytes()).min(text.len() / self.sheet.width());
        // A distinct cell takes three bytes of the text or more, but for a few. The parser has a copy of one record.
        let max_texts = (max_rows * self.columns.len()).min(text.len() / 3);
        let cells = (max_rows + size_of::<Column>() / 4) * (self.columns.len() + 2);
        require_memory("the table", cells + cells / 8 + NUMBERS_PER_ENTRY * max_texts + text.len() / 2)?;
        let mut columns = Vec::from_iter(self.columns.iter().map(|_| Column::with_capacity(max_rows)));
        let (mut lines, features) = (Vec::with_capacity(max_rows), self.feature_count());
        let skipped_lines = self.sheet.for_each_row(text, start, lines_before, |row| {
            for (index, (column, source)) in columns.iter_mut().zip(&self.columns).enumerate() {
                let cell = row.cell(source.position);
                if index < features && source.declared == Declared::Nothing {
                    column.push(cell);
                } else {
                    column.push_text(cell);
                }
            }
            lines.push(row.line);
            match self.empty.iter().find(|&&at| !self.missing_words().contain(row.cell(at), true)) {
                Some(&at) => Err(late_value(row.line, at, row.cell(at))),
                None => Ok(()),
            }
        })?;
        let finish = |(mut column, source): (Column, &Source)| {
            column.declared = source.declared;
            column.finished()
        };
        let records = Records {
            names: self.names.clone(),
            columns: columns.into_iter().zip(&self.columns).map(finish).collect(),
            labels: None,
            lines,
            source: Some(self.source.clone()),
            allows_unseen: self.allows_unseen,
        };
        Ok(Piece { records, skipped_lines, dropped_rows: Vec::new() })
    }

    /// Drops the rows of `piece` that have a missing feature or label, if the options say so.
    pub(super) fn drop_rows(&self, mut piece: Piece) -> Result<Piece> {
        if self.missing != Missing::DropRows {
            return Ok(piece);
        }
        let (records, missing) = (&piece.records, self.missing_words());
        require_memory("the table", 4 * records.nrows())?;
        let mut is_dropped = vec![false; records.nrows()];
        for column in records.columns.iter().filter(|column| column.declared != Declared::Text) {
            let among_numbers =
                column.declared == Declared::Nothing && column.starts_with_number(missing) != Some(false);
            // Only a stated word such as -999 can make a number missing.
            let has_sentinels = missing.0.is_some_and(|words| words.iter().any(|word| is_number(word)));
            let column = if has_sentinels { column.as_text()? } else { column };
            column.for_each_text(|row, cell| is_dropped[row] |= missing.contain(cell, among_numbers));
        }
        let kept;
        (piece.dropped_rows, kept) = (0..records.nrows()).partition::<Vec<_>, _>(|&row| is_dropped[row]);
        piece.skipped_lines.extend(piece.dropped_rows.iter().map(|&row| records.lines[row]));
        piece.skipped_lines.sort_unstable();
        Ok(Piece { records: records.select_rows(&kept)?, ..piece })
    }
}

fn late_value(line: usize, position: usize, cell: &str) -> Error {
    let (cell, number) = (quoted(cell.as_bytes()), position + 1);
    let hint = format!("give it a name, or drop it with `without_columns([{position}])`");
    Error::parse(
        line,
        format!("cell {number} is {cell}, in a column that has no name and starts empty; {hint}"),
    )
}
