//! Reads Parquet files into records.

use std::{fs::File, path::Path};

use parquet::{
    basic::{LogicalType, TimeUnit},
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::Type,
};

use crate::{
    error::{Error, Result},
    records::{column::Column, dates::iso_8601, frame::Records, numbers::Form},
    util::{atomic_file::read_file, memory::require_memory},
};

/// The peak memory for each cell while its column grows, in 8-byte numbers.
const NUMBERS_PER_CELL: usize = 3;
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// The start of the names under which pandas saves the index of a frame.
const PANDAS_INDEX: &str = "__index_level_";

/// Reads the Parquet file at `path` into [`Records`], as `read_records` would read the same table from CSV. Choose the
/// labels with [`Records::with_label`].
///
/// Nulls and NaN are missing values, booleans are the categories `true` and `false`, and dates and timestamps are in
/// ISO 8601. An unnamed index from pandas is left out. The file may be compressed with Snappy, gzip, LZ4 or Zstandard.
///
/// ```
/// let records = maxmargin::io::load_parquet("tests/data/customers.parquet")?.with_label("buys")?;
/// assert_eq!(records.labels()?[0], "yes");
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Unsupported`] if the file is not valid Parquet, or has an infinite value or a column of lists, structs,
///   times of day or bytes.
/// - [`Error::Io`] if the file cannot be opened.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
#[doc(alias = "read_parquet")]
pub fn load_parquet(path: impl AsRef<Path>) -> Result<Records> {
    // The library panics on some damaged files and on some types.
    let damaged = |_| Error::unsupported("it cannot be read as Parquet", "save it again, with plain columns");
    read_file(path.as_ref(), |file| std::panic::catch_unwind(|| read(file)).map_err(damaged)?)
}

fn invalid(cause: ParquetError) -> Error {
    Error::unsupported(format!("it cannot be read as Parquet ({cause})"), "check the file, or save it again")
}

fn read(file: File) -> Result<Records> {
    let reader = SerializedFileReader::new(file).map_err(invalid)?;
    let metadata = reader.metadata().file_metadata();
    let fields = metadata.schema().get_fields();
    let bytes =
        reader.metadata().row_groups().iter().map(|group| group.total_byte_size().unsigned_abs() as usize);
    let cells = (metadata.num_rows().unsigned_abs() as usize).saturating_mul(fields.len());
    require_memory("the records", bytes.fold(cells.saturating_mul(NUMBERS_PER_CELL), usize::saturating_add))?;
    let mut columns = vec![Column::default(); fields.len()];
    for (row, cells) in reader.get_row_iter(None).map_err(invalid)?.enumerate() {
        for (((name, cell), column), field) in
            cells.map_err(invalid)?.get_column_iter().zip(&mut columns).zip(fields)
        {
            push(column, cell, field).ok_or_else(|| {
                let what = format!(
                    "row {row}, column {name:?} is not a finite number, a string, a boolean or a date"
                );
                Error::unsupported(what, "convert that column or drop it, and save the file again")
            })?;
        }
    }
    let mut named = fields.iter().zip(columns).filter(|(field, _)| !field.name().starts_with(PANDAS_INDEX));
    named.try_fold(Records::new(), |records, (field, column)| records.with_column(field.name(), column))
}

/// Whether the 64-bit integers of `field` are timestamps in nanoseconds, which the library does not convert.
fn has_nanoseconds(field: &Type) -> bool {
    matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(timestamp)) if timestamp.unit == TimeUnit::NANOS)
}

/// Appends `cell` to `column`, unless records cannot hold it.
fn push(column: &mut Column, cell: &Field, field: &Type) -> Option<()> {
    let moment = |nanoseconds: i128| {
        let seconds = nanoseconds.rem_euclid(NANOSECONDS_PER_DAY) as f64 / 1e9;
        iso_8601(nanoseconds.div_euclid(NANOSECONDS_PER_DAY).try_into().ok()?, seconds)
    };
    let mut push_float = |value: f64| {
        (!value.is_infinite()).then(|| {
            if value.is_nan() { column.push_text("") } else { column.push_number(value, Form::SHORTEST) }
        })
    };
    let text = match *cell {
        Field::Null => String::new(),
        Field::Float16(value) => return push_float(value.into()),
        Field::Float(value) => return push_float(value.into()),
        Field::Double(value) => return push_float(value),
        Field::Str(ref text) => text.trim().into(),
        Field::Date(days) => iso_8601(days, 0.0)?,
        Field::TimestampMillis(time) => moment(i128::from(time) * 1_000_000)?,
        Field::TimestampMicros(time) => moment(i128::from(time) * 1000)?,
        Field::Long(time) if has_nanoseconds(field) => moment(time.into())?,
        Field::Bool(_)
        | Field::Decimal(_)
        | Field::Byte(_)
        | Field::Short(_)
        | Field::Int(_)
        | Field::Long(_)
        | Field::UByte(_)
        | Field::UShort(_)
        | Field::UInt(_)
        | Field::ULong(_) => cell.to_string(),
        _ => return None,
    };
    column.push(&text);
    Some(())
}
