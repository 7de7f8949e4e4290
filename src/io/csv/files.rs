//! CSV files of any size, as the source of a shard or as tables of some rows each.

use std::path::{Path, PathBuf};

use super::{
    labels::{self, word_among_numbers},
    marks::decimal_marks,
    opened::Opened,
    plan::{Piece, Plan},
    reader::{CsvReader, LabelChoice},
    survey::Survey,
    table::Table,
    whole::table,
};
use crate::{
    error::{Error, Result},
    io::input::portions::FileList,
    records::{
        column::Declared,
        frame::error_in_memory,
        missing::Missing,
        names::Names,
        numbers::{DecimalMark, is_number},
        schema::{CsvSchema, Encoder},
        spelling::{label_key, lookalikes},
    },
    shard::{
        chunk::Chunk,
        communicator::{ALONE, Communicator},
        sink::Sink,
        source::Source,
    },
    util::atomic_file::read_file,
};

/// A list of CSV files that is a [`Source`] for a shard, or can be read a few megabytes at a time. [`CsvReader::files`]
/// returns it.
#[derive(Clone, Debug)]
pub struct CsvFiles {
    options: CsvReader,
    files: FileList,
    /// What the files have shown, unless the options have a schema.
    learnt: Option<Learnt>,
}

#[derive(Clone, Debug)]
struct Learnt {
    schema: CsvSchema,
    are_labels_as_typed: bool,
    marks: Marks,
}

/// The decimal marks of the first file's columns, which hold for all files that have its delimiter.
#[derive(Clone, Debug)]
struct Marks {
    names: Names,
    marks: Vec<DecimalMark>,
    delimiter: u8,
}

impl Marks {
    /// The mark of each column that `plan` reads, or `None` if its file has another delimiter.
    fn of(&self, plan: &Plan) -> Option<Vec<DecimalMark>> {
        let mark = |position: usize| Some(self.marks[self.names.find(&plan.sheet.names.list()[position])?]);
        let marks = plan.columns.iter().map(|column| mark(column.position).unwrap_or_default());
        (plan.sheet.dialect.delimiter == self.delimiter).then(|| marks.collect())
    }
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

    /// Calls `take` with each table of this rank, and the fraction of the work that is done.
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
        for portion in &portions {
            read_file(portion.path, |file| {
                let Opened { plan, first, rest } = Opened::new(&options, &file, Some(portion.path))?;
                let marks = self.learnt.as_ref().and_then(|learnt| learnt.marks.of(&plan));
                let marks =
                    marks.unwrap_or_else(|| decimal_marks(&options, &plan, std::slice::from_ref(&first)));
                let encoder = Encoder::new(schema, plan.missing.clone(), usize::MAX)?;
                let convert = |mut piece: Piece| {
                    piece.set_marks(&marks);
                    table(&plan, &encoder, vec![piece])
                };
                let mut take = |table: Table| match table.lines.len() {
                    0 => Ok(()),
                    _ => take(portion.path, table, portion.fraction(&file, &(0..portion.size))),
                };
                if portion.has_piece(0) {
                    take(convert(first)?)?;
                }
                rest.parse_all(&plan, |piece| portion.has_piece(piece), convert, take)
            })?;
        }
        Ok(())
    }

    /// Learns the schema. Returns `None` if all files are empty.
    fn learn(&self) -> Result<Option<Learnt>> {
        let portions = self.files.portions(&ALONE)?;
        let Some(first_path) = portions.first().map(|portion| portion.path) else { return Ok(None) };
        if let Some(pipe) = portions.iter().find(|portion| !portion.path.is_file()) {
            let hint = "name a plain file, or give a schema with `with_schema`";
            return Err(Error::unsupported("a pipe cannot be read twice, to learn its columns", hint)
                .in_file(pipe.path));
        }
        let options = &self.options;
        let open =
            |file| Opened::new(options, file, Some(first_path)).map(|opened| (opened.plan, opened.first));
        let (plan, mut first) = read_file(first_path, open)?;
        let marks = decimal_marks(options, &plan, std::slice::from_ref(&first));
        let delimiter = plan.sheet.dialect.delimiter;
        first.set_marks(&marks);
        let mut survey = Survey::new(options, &plan, &first.records);
        if self.needs_survey() {
            let alike = with_columns_of(options, &plan);

            for portion in &portions {
                read_file(portion.path, |file| {
                    let Opened { plan, first, rest } = Opened::new(&alike, file, Some(portion.path))?;
                    let own = (plan.sheet.dialect.delimiter != delimiter)
                        .then(|| decimal_marks(&alike, &plan, std::slice::from_ref(&first)));
                    let mut add = |mut piece: Piece| {
                        piece.set_marks(own.as_ref().unwrap_or(&marks));
                        survey.add(&[&piece.records])
                    };
                    add(first)?;
                    rest.parse_all(&plan, |_| true, Ok, &mut add)
                })?;
            }
        } else {
            survey.add(&[&first.records])?;
        }
        let mut schema = survey.schema().map_err(|error| error.in_file(first_path))?;
        if plan.has_label {
            labels::learn(options, &plan, &[&first.records], &mut schema)?;
            // The first piece shows how labels are spelt. Which labels there are is known only at the end.
            schema.labels = None;
        }
        let label = plan.columns.get(plan.feature_count());
        let are_labels_as_typed = label.is_some_and(|label| label.declared == Declared::Categories);
        Ok(Some(Learnt {
            schema,
            are_labels_as_typed,
            marks: Marks { names: (*first.records.names).clone(), marks, delimiter },
        }))
    }

    fn needs_survey(&self) -> bool {
        let options = &self.options;
        options.takes_text_for_categories()
            || !options.categorical.is_empty()
            || options.missing == Some(Missing::FillMean)
    }
}

/// The options that select the columns of the `first` file from any other file, by name and in the same order.
fn with_columns_of(options: &CsvReader, first: &Plan) -> CsvReader {
    let (features, label) = first.columns.split_at(first.feature_count());
    let name = |position: usize| first.sheet.names.list()[position].clone();
    let declared_as = |declared| {
        features.iter().filter(move |column| column.declared == declared).map(|column| name(column.position))
    };
    let label =
        label.first().map_or(LabelChoice::None, |label| LabelChoice::Column(name(label.position).into()));
    CsvReader { label, dropped: Vec::new(), categorical: Vec::new(), texts: Vec::new(), ..options.clone() }
        .with_columns(features.iter().map(|column| name(column.position)))
        .with_categorical(declared_as(Declared::Categories))
        .with_text_columns(declared_as(Declared::Text))
}

/// Fails unless all ranks have the same columns. A rank without files has no `schema`, and is not compared.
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
        let Some(Learnt { schema, are_labels_as_typed, .. }) = &mut self.learnt else { return Ok(()) };
        schema.labels = Some(classes.to_vec());
        let classes = Vec::from_iter(classes.iter().map(String::as_str));
        let has_numbers = schema.numeric_labels && classes.iter().any(|class| is_number(class));
        let reason = match classes.iter().find(|class| has_numbers && !is_number(class)) {
            _ if *are_labels_as_typed => None,
            Some(word) => Some(word_among_numbers(word)),
            None => lookalikes(&classes, &label_key).map(|found| found.1),
        };
        let column = schema.label_name().unwrap_or_default();
        reason.map_or(Ok(()), |reason| Err(error_in_memory(&format!("column {column:?}: {reason}"))))
    }
}
