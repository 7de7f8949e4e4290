//! Inspects a model file whose contents are not known in advance.

use std::{collections::BTreeMap, fmt, io::Read, ops::Range, path::Path};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    decoder::{DecodeError, Decoder, decode},
    error, payload, too_deep,
};
use crate::{
    any::{AnyModel, AnyStep},
    classifier::Classifier,
    error::Result,
    labels::classes::Label,
    preprocessing::{Pipeline, Transformer},
    util::atomic_file::read_file,
};

/// MessagePack's marker bytes for arrays of up to 15 items, which is how a tuple is saved. The array's length is the
/// marker's offset from the start of this range.
const TUPLE_MARKERS: Range<u8> = 0x90..0xa0;

/// A file that [`save_model`](super::save_model) wrote, opened without knowing its type.
///
/// The file holds one value, or a tuple of *parts*. `Display` shows their types.
///
/// ```
/// use maxmargin::{AnyLabel, datasets, io::{self, ModelFile}, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("iris.model");
/// let ((x, y), mut model) = (datasets::iris(), Pipeline::new(StandardScaler::new(), Svc::new().with_c(3.0)));
/// model.fit(&x, &y)?;
/// io::save_model(&(model, "a note"), &path)?;
///
/// let file = ModelFile::read_path(&path)?;
/// assert_eq!(file.to_string(), "(Pipeline<StandardScaler, Svc> with String labels, other data)");
/// assert_eq!((file.label_type(), file.part::<String>().as_deref()), (Some("String"), Some("a note")));
/// let model = file.model::<AnyLabel>()?;
/// assert_eq!((model.kind(), model.feature_count()?, model.classes()?.len()), ("Pipeline", 4, 3));
/// assert_eq!(model.describe().parameter("c"), Some(3.0));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone)]
pub struct ModelFile {
    bytes: Vec<u8>,
    is_tuple: bool,
    parts: Vec<Part>,
}

/// The file's single value, or one item of its tuple.
#[derive(Clone)]
struct Part {
    bytes: Range<usize>,
    /// The type's name, such as `Pipeline<StandardScaler, Svc>`, if the part is one of this crate's types.
    name: Option<String>,
    label_type: Option<String>,
}

/// The saved form of this crate's types: a map with one entry, from the type's name to its fields.
type Named<Fields> = BTreeMap<String, Fields>;

/// The fields of a saved type that hold another model or step.
#[derive(Deserialize)]
struct Members {
    first: Option<Named<Members>>,
    second: Option<Named<Members>>,
    step: Option<Named<Members>>,
    model: Option<Named<Members>>,
}

/// The name of a saved type, with the names of the types inside it in angle brackets.
fn name(named: &Named<Members>) -> Option<String> {
    let is_type = |name: &str| named.len() == 1 && name.starts_with(char::is_uppercase);
    let (own, Members { first, second, step, model }) =
        named.first_key_value().filter(|entry| is_type(entry.0))?;
    let members = Vec::from_iter([first, second, step, model].into_iter().flatten().filter_map(name));
    Some(if members.is_empty() { own.clone() } else { format!("{own}<{}>", members.join(", ")) })
}

/// The fields of a saved model that lead to its classes.
#[derive(Deserialize)]
struct Labelled {
    fitted: Option<Fitted>,
    model: Option<Named<Labelled>>,
}

#[derive(Deserialize)]
struct Fitted {
    classes: Option<Classes>,
}

#[derive(Deserialize)]
struct Classes {
    label_type: String,
}

impl Labelled {
    fn label_type(self) -> Option<String> {
        match self.fitted.and_then(|fitted| fitted.classes) {
            Some(classes) => Some(classes.label_type),
            None => self.model?.pop_first()?.1.label_type(),
        }
    }
}

impl Part {
    fn new(all: &[u8], bytes: Range<usize>) -> Self {
        let own = &all[bytes.clone()];
        let name = decode(own).ok().and_then(|named| name(&named));
        let labelled = decode::<Named<Labelled>>(own).ok().and_then(|mut named| named.pop_first());
        Self { bytes, name, label_type: labelled.and_then(|named| named.1.label_type()) }
    }

    /// The name of the part's type, without the types inside it.
    fn kind(&self) -> Option<&str> {
        self.name.as_ref()?.split('<').next()
    }

    fn is_classifier(&self) -> bool {
        let ends_in_one_class = self.name.as_ref().is_some_and(|name| name.contains("OneClassSvm"));
        !ends_in_one_class && self.kind().is_some_and(|kind| AnyModel::<bool>::SAVED_KINDS.contains(&kind))
    }
}

/// The byte range of each item, if `bytes` encode a tuple.
fn items(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let count = bytes.first().filter(|marker| TUPLE_MARKERS.contains(marker))? - TUPLE_MARKERS.start;
    let mut decoder = Decoder::new(&bytes[1..]);
    let next = |_| {
        let start = bytes.len() - decoder.rest.len();
        decoder.skip().ok().map(|()| start..bytes.len() - decoder.rest.len())
    };
    (0..count).map(next).collect()
}

impl ModelFile {
    /// Reads and validates the model file at `path`, without loading a model from it yet.
    ///
    /// # Errors
    /// - [`Error::ModelFile`](crate::Error::ModelFile) if the data is not a model file, is truncated or damaged, or has
    ///   a newer format version.
    /// - [`Error::Io`](crate::Error::Io) if the file cannot be read.
    /// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
    pub fn read_path(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), Self::read)
    }

    /// Reads and validates a model file from `source`, without loading a model from it yet.
    ///
    /// # Errors
    /// - [`Error::ModelFile`](crate::Error::ModelFile) if the data is not a model file, is truncated or damaged, or has
    ///   a newer format version.
    /// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
    /// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
    pub fn read(mut source: impl Read) -> Result<Self> {
        payload(&mut source).map(Self::of)
    }

    pub(super) fn of(bytes: Vec<u8>) -> Self {
        let (items, whole) = (items(&bytes), 0..bytes.len());
        let is_tuple = items.is_some();
        let parts = items.unwrap_or(vec![whole]).into_iter().map(|item| Part::new(&bytes, item)).collect();
        Self { bytes, is_tuple, parts }
    }

    /// The first part, if the file is a pair of that and a text.
    pub(super) fn without_note<T: DeserializeOwned>(&self) -> Option<T> {
        let [model, note] = &self.parts[..] else { return None };
        decode::<String>(&self.bytes[note.bytes.clone()]).ok()?;
        decode(&self.bytes[model.bytes.clone()]).ok()
    }

    fn classifier(&self) -> Option<&Part> {
        self.parts.iter().find(|part| part.is_classifier())
    }

    /// The label type of the first classifier in the file, such as `i32` or `String`. A type that is not built into
    /// Rust is reported as `another type`. Returns `None` if the file has no classifier, or the first is not fitted.
    pub fn label_type(&self) -> Option<&str> {
        self.classifier()?.label_type.as_deref()
    }

    /// Loads the first classifier in the file. With [`AnyLabel`](crate::AnyLabel) as `L`, the saved labels may be
    /// booleans, numbers or strings.
    ///
    /// # Errors
    /// [`Error::ModelFile`](crate::Error::ModelFile) if the file has no classifier, if its labels do not load as `L`,
    /// or if its saved fields are inconsistent.
    pub fn model<L: Label + DeserializeOwned>(&self) -> Result<AnyModel<L>> {
        let none = || {
            error(
                format!("the file holds {self}, and no classifier"),
                "load it as that type, with `load_model`",
            )
        };
        let part = self.classifier().ok_or_else(none)?;
        decode(&self.bytes[part.bytes.clone()]).map_err(|cause| self.mismatch(&cause))
    }

    /// Loads the first classifier in the file as one model that takes [`Records`](crate::Records), behind the
    /// [`CsvSchema`](crate::io::CsvSchema) or the vectoriser that was saved beside it in a tuple. A classifier that was saved alone is
    /// returned as it is.
    ///
    /// # Errors
    /// [`Error::ModelFile`](crate::Error::ModelFile) if [`model`](Self::model) fails, or if the file has other steps
    /// beside the classifier, since a tuple does not say how they connect.
    pub fn pipeline<L: Label + DeserializeOwned>(&self) -> Result<AnyModel<L>> {
        let model = self.model()?;
        let is_step = |part: &&Part| part.kind().is_some_and(|kind| AnyStep::SAVED_KINDS.contains(&kind));
        let others =
            self.parts.iter().filter(|part| self.classifier().is_none_or(|model| model.bytes != part.bytes));
        let steps = others.filter(is_step).map(|part| decode(&self.bytes[part.bytes.clone()]));
        let mut steps: Vec<AnyStep> =
            steps.collect::<Result<_, _>>().map_err(|cause| self.mismatch(&cause))?;
        // A schema with no features only names the column of text for a vectoriser.
        let text_schema =
            steps.iter().position(|step| matches!(step, AnyStep::CsvSchema(schema) if schema.width() == 0));
        let column = text_schema.and_then(|index| match steps.remove(index) {
            AnyStep::CsvSchema(schema) if schema.columns.len() == 1 => Some(schema.columns[0].0.clone()),
            _ => None,
        });
        let step: AnyStep = match (steps.pop(), column) {
            (None, _) => return Ok(model),
            (Some(step), _) if !steps.is_empty() || !step.accepts_records() || model.accepts_records() => {
                let reason =
                    format!("the file holds {self}, and a tuple does not say in which order its steps run");
                return Err(error(reason, "load the parts with `part`, and join them in a `Pipeline`"));
            }
            (Some(AnyStep::CountVectorizer(step)), Some(column)) => step.with_column(column).into(),
            (Some(AnyStep::HashingVectorizer(step)), Some(column)) => step.with_column(column).into(),
            (Some(step), _) => step,
        };
        Ok(Pipeline::new(step, model).into())
    }

    /// Loads the first part of the file that is a valid `T`, or returns `None` if there is none.
    pub fn part<T: DeserializeOwned>(&self) -> Option<T> {
        self.parts.iter().find_map(|part| decode(&self.bytes[part.bytes.clone()]).ok())
    }

    /// The error for a file that did not decode as the requested type. It says what the file holds.
    pub(super) fn mismatch(&self, cause: &DecodeError) -> crate::error::Error {
        if let DecodeError::TooDeep = cause {
            return too_deep();
        }
        error(
            format!("the file holds {self}, which is not of the type asked for ({cause})"),
            "load it as the whole type that was saved, with the same label type; a `ModelFile` loads single parts of a tuple",
        )
    }
}

impl fmt::Display for ModelFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |part: &Part| match (&part.name, &part.label_type) {
            (Some(name), Some(labels)) if part.is_classifier() => format!("{name} with {labels} labels"),
            (Some(name), _) => name.clone(),
            (None, _) => "other data".into(),
        };
        let parts = Vec::from_iter(self.parts.iter().map(describe)).join(", ");
        if self.is_tuple { write!(f, "({parts})") } else { f.write_str(&parts) }
    }
}

impl fmt::Debug for ModelFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ModelFile: {self}")
    }
}
