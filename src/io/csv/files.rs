//! CSV files of any size, as the source of a shard or as tables of some rows each.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use super::{
    labels::{Labels, all_unknown},
    missing::Missing,
    opened::Opened,
    plan::{Column, Content, Plan},
    reader::{CsvReader, LabelChoice},
    schema::CsvSchema,
    spelling::{composed, lookalike_reason, lookalikes},
    survey::Findings,
    table::Table,
    values::unlabelled,
};
use crate::{
    error::{Error, Result},
    io::input::portions::FileList,
    shard::{
        chunk::Chunk,
        communicator::{ALONE, Communicator},
        sink::Sink,
        source::Source,
    },
    util::atomic_file::{read_error, read_file},
};

/// A list of CSV files that is a [`Source`] for a shard, or can be read a few megabytes at a time. [`CsvReader::files`]
/// returns it.
#[derive(Clone, Debug)]
pub struct CsvFiles {
    options: CsvReader,
    files: FileList,
    /// Unless the options have a schema.
    learnt: Option<Learnt>,
}

#[derive(Clone, Debug)]
struct Learnt {
    schema: CsvSchema,
    are_labels_as_typed: bool,
    /// Whether this rank has met a label such as `01`.
    has_padded_labels: bool,
}

impl CsvReader {
    /// Returns the CSV files at `paths` as a data source for a [`Loader`](crate::shard::Loader).
    ///
    /// The files may be of any size, and may be compressed with gzip. Each has its own header. The first file
    /// determines the columns and the decimal mark, and the columns of the other files are matched by name. With
    /// several ranks, the rows are divided among them.
    ///
    /// To find the categories, or the means for [`Missing::FillMean`], every rank first makes an extra pass over all
    /// the files. Giving a [schema](Self::with_schema) avoids that pass.
    ///
    /// ```
    /// use maxmargin::{io::CsvReader, shard::Loader};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let [may, june] = ["may.csv", "june.csv"].map(|name| folder.path().join(name));
    /// std::fs::write(&may, "age,town,buys\n41,Ayr,yes").unwrap();
    /// std::fs::write(&june, "town,age,buys\nBath,30,no").unwrap();
    /// let mut files = CsvReader::new().with_text_encoded(true).files([may, june]);
    /// let shard = Loader::new().spool(&mut files)?;
    /// assert_eq!(shard.classes(), ["no", "yes"]);
    /// assert_eq!(files.schema()?.feature_names(), ["age", "town=Ayr", "town=Bath"]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    pub fn files(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> CsvFiles {
        CsvFiles { options: self.clone(), files: FileList::new(paths), learnt: None }
    }
}

impl CsvFiles {
    /// Sets whether all ranks name the same files and divide the rows among themselves, which is the default. If
    /// `is_shared` is false, each rank reads all of the files that it names. The ranks' files must then give the same
    /// columns, categories and fill values.
    #[must_use]
    pub fn with_sharing(mut self, is_shared: bool) -> Self {
        self.files.is_shared = is_shared;
        self
    }

    /// The files' columns and their encoding. Unless the reader made an extra pass to find categories or means, the
    /// means in the schema are those of the first 4 MB.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if no schema was given, and either the files have not been read yet or this rank had
    /// none.
    pub fn schema(&self) -> Result<&CsvSchema> {
        let schema = self.options.schema.as_ref().or(self.learnt.as_ref().map(|learnt| &learnt.schema));
        schema.ok_or_else(|| {
            Error::unsupported("no file has been read yet", "give the files to a `Loader` first")
        })
    }

    /// Calls `visit` with a file's path and a table of a few megabytes of its rows, until all rows have been visited in
    /// order. The files need no labels, so use this to score a large file.
    ///
    /// Join results back to the file by [`Table::lines`], which are line numbers in the file. [`Table::dropped_rows`]
    /// count from the start of each table.
    ///
    /// # Errors
    /// - The first error that `visit` returns.
    /// - [`Error::Parse`] if a file is ambiguous, lacks a column, or has a cell that is missing or invalid for its
    ///   column.
    /// - [`Error::Unsupported`] if a path is a folder, or is a pipe and no schema was given.
    /// - [`Error::Io`] if a file cannot be read.
    /// - Any other error of [`CsvReader::read`].
    #[doc(alias = "chunksize")]
    pub fn for_each_table(&mut self, mut visit: impl FnMut(&Path, Table) -> Result<()>) -> Result<()> {
        self.read(&ALONE, false, |path, table, _| visit(path, table))
    }

    /// Gives `take` each table of this rank, with the share of the work that is done.
    fn read(
        &mut self,
        communicator: &Communicator<'_>,
        needs_labels: bool,
        mut take: impl FnMut(&Path, Table, f64) -> Result<()>,
    ) -> Result<()> {
        let portions = self.files.portions(communicator)?;
        if self.options.schema.is_none() {
            self.learnt = self.learn()?;
        }
        require_same_columns(communicator, self.schema().ok())?;
        let Ok(schema) = self.schema() else { return Ok(()) };

        let mut options = CsvReader { needs_labels, ..self.options.clone() }.with_schema(schema.clone());
        if self.learnt.is_some() && !matches!(options.label, LabelChoice::None) {
            // Like the other columns, the label is now found by its name.
            options.label = LabelChoice::Last;
        }
        let composes = self.learnt.as_ref().is_some_and(|learnt| !learnt.are_labels_as_typed);
        let mut has_padded_labels = false;
        let read = |plan: &Plan<'_>, decimal_comma| {
            // `Opened` holds a piece to the mark of its own file. This holds the file to that of the first file.
            if self.learnt.is_some() && decimal_comma != schema.decimal_comma {
                plan.refuse_late_mark()?;
            }
            read_piece(plan, schema, decimal_comma, composes)
        };
        for share in &portions {
            read_file(share.path, |file| {
                let fraction = || share.fraction(&file, &(0..share.size));
                let take_piece = |piece: Option<Piece>| {
                    let Some(piece) = piece else { return Ok(()) };
                    has_padded_labels |= piece.has_padded_labels;
                    take(share.path, piece.table, fraction())
                };
                Opened::new(&options, &file)?.read_all(|piece| share.has_piece(piece), read, take_piece)
            })?;
        }
        if let Some(learnt) = &mut self.learnt {
            learnt.has_padded_labels = has_padded_labels;
        }
        Ok(())
    }

    /// The schema, unless there is no file with anything in it.
    fn learn(&self) -> Result<Option<Learnt>> {
        let portions = self.files.portions(&ALONE)?;
        let Some(first_path) = portions.first().map(|share| share.path) else { return Ok(None) };
        if let Some(pipe) = portions.iter().find(|share| !share.path.is_file()) {
            let hint = "name a plain file, or give a schema with `with_schema`";
            return Err(Error::unsupported("a pipe cannot be read twice, to learn its columns", hint)
                .in_file(pipe.path));
        }
        let options = &self.options;
        let file = File::open(first_path).map_err(|cause| read_error(cause).in_file(first_path))?;
        let learn = |first: &Plan<'_>, decimal_comma| {
            let mut findings = Findings::default();
            if self.needs_survey() {
                let alike = with_columns_of(options, first);
                for share in &portions {
                    let add = |plan: &Plan<'_>, decimal_comma| {
                        findings.add(options, plan, decimal_comma, Some(share.path))
                    };
                    read_file(share.path, |file| Opened::new(&alike, file)?.visit_all(add))?;
                }
            } else {
                findings.add(options, first, decimal_comma, None)?;
            }
            with_labels(options, first, findings.into_schema(options, first, decimal_comma)?)
        };
        let learnt = Opened::new(options, file).and_then(|opened| opened.read_first(learn));
        learnt.map(Some).map_err(|error| error.in_file(first_path))
    }

    fn needs_survey(&self) -> bool {
        let options = &self.options;
        options.takes_text_for_categories()
            || !options.categorical.is_empty()
            || options.missing == Some(Missing::FillMean)
    }
}

/// The options that pick the columns of the `first` file from any other, by name.
fn with_columns_of(options: &CsvReader, first: &Plan<'_>) -> CsvReader {
    let name = |column: &Column| first.sheet.names[column.position].clone();
    let those =
        |content| Vec::from_iter(first.features.iter().filter(|column| column.content == content).map(name));
    let label =
        first.label.as_ref().map_or(LabelChoice::None, |label| LabelChoice::Column(name(label).into()));
    CsvReader { label, dropped: Vec::new(), ..options.clone() }
        .with_columns(first.features.iter().map(name))
        .with_categorical(those(Content::Categories))
        .with_text_columns(those(Content::Text))
}

/// Learns from the first piece how labels are spelt. Which there are is known only at the end.
fn with_labels(options: &CsvReader, first: &Plan<'_>, mut schema: CsvSchema) -> Result<Learnt> {
    let are_labels_as_typed = first.label.is_some_and(|label| label.content == Content::Categories);
    // This stays if the piece has no rows. It changes no label that is not a whole number.
    schema.numeric_labels = first.label.is_some() && !are_labels_as_typed;
    if let (Some(column), Some((table, cells))) =
        (first.label, if_any_rows(unlabelled(first, schema.clone(), schema.decimal_comma))?)
    {
        let labels = Labels {
            sheet: first.sheet,
            column,
            cells,
            lines: &table.lines,
            decimal_comma: schema.decimal_comma,
        };
        if matches!(options.label, LabelChoice::Last) {
            labels.refuse_measurements()?;
        }
        labels.learn(&mut schema)?;
        schema.labels = None;
    }
    Ok(Learnt { schema, are_labels_as_typed, has_padded_labels: false })
}

/// A piece may have nothing but a header, or rows that are dropped.
fn if_any_rows<T>(rows: Result<T>) -> Result<Option<T>> {
    match rows {
        Err(Error::Empty { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The rows of one piece of a file.
struct Piece {
    table: Table,
    /// Whether a label such as `01` has lost its zero.
    has_padded_labels: bool,
}

fn read_piece(
    plan: &Plan<'_>,
    schema: &CsvSchema,
    decimal_comma: bool,
    composes: bool,
) -> Result<Option<Piece>> {
    let Some((mut table, mut cells)) = if_any_rows(unlabelled(plan, schema.clone(), decimal_comma))? else {
        return Ok(None);
    };
    let has_padded_labels = cells.iter().any(|cell| matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]));
    if let Some(column) = plan.label {
        if composes {
            cells.iter_mut().filter(|cell| !cell.is_ascii()).for_each(|cell| *cell = composed(cell).into());
        }
        let mut labels = Labels { sheet: plan.sheet, column, cells, lines: &table.lines, decimal_comma };
        labels.respell(schema);
        table.labels = Some(labels.cells);
    }
    Ok(Some(Piece { table, has_padded_labels }))
}

/// A rank without files has no `schema`, and no say.
fn require_same_columns(communicator: &Communicator<'_>, schema: Option<&CsvSchema>) -> Result<()> {
    let hash = |schema: &CsvSchema| {
        let fills = schema.fills.then_some(&schema.columns);
        let columns = (schema.feature_names(), Vec::from_iter(schema.categories()), fills);
        crc32fast::hash(format!("{columns:?}").as_bytes())
    };
    let all = communicator.gather_one(schema.map_or(0, hash).into());
    communicator.check()?;
    let mut hashes = all.iter().filter(|&&hash| hash != 0.0);
    match hashes.next().is_none_or(|first| hashes.all(|other| other == first)) {
        true => Ok(()),
        false => Err(Error::unsupported(
            "the files of the ranks have different columns, categories or means",
            "give every rank one schema, with `with_schema`",
        )),
    }
}

impl Source for CsvFiles {
    type Label = String;

    fn read_into(&mut self, sink: &mut Sink<'_, String>) -> Result<()> {
        self.read(sink.communicator, true, |_, table, fraction| {
            if let Some(row) =
                table.features.outer_iter().position(|row| row.iter().any(|value| value.is_nan()))
            {
                let hint = "use `with_missing` with `Missing::DropRows`, `Fill` or `FillMean`";
                return Err(Error::parse(
                    table.lines[row],
                    format!("a shard cannot have missing values; {hint}"),
                ));
            }
            sink.set_fraction(fraction);
            sink.push(&Chunk::new(table.features(), table.labels()?))
        })
    }

    fn check_classes(&mut self, classes: &[String]) -> Result<()> {
        let column = self.schema().ok().and_then(CsvSchema::label_name).unwrap_or_default().to_owned();
        let refuse = |reason: String| {
            let (what, hint) = reason.split_once("; ").unwrap_or((&reason, ""));
            Err(Error::unsupported(format!("column {column:?}: {what}"), hint))
        };
        if let Some(Learnt { schema, are_labels_as_typed: false, has_padded_labels }) = &mut self.learnt {
            let word = classes.iter().find(|class| class.parse::<i64>().is_err());
            if let Some(word) = word.filter(|_| schema.numeric_labels && *has_padded_labels) {
                return refuse(format!(
                    "it starts with numbers, some with leading zeros, and later has {word:?}; keep them as typed with `with_categorical`"
                ));
            }
            schema.labels = Some(classes.to_vec());
            return lookalikes(classes).map_or(Ok(()), |pair| refuse(lookalike_reason(pair)));
        }
        let Some(schema @ CsvSchema { labels: Some(known), .. }) = &self.options.schema else {
            return Ok(());
        };
        let unknown =
            Vec::from_iter(classes.iter().filter(|class| !known.is_empty() && !known.contains(class)));
        match unknown.first() {
            Some(first) if unknown.len() == classes.len() => return refuse(all_unknown(first, schema)),
            Some(_) => log::warn!("the schema's file did not have the labels {unknown:?}"),
            None => {}
        }
        Ok(())
    }
}
