//! The first two bytes choose the options. What reads must have no infinity, and a label and a line for each row.
#![no_main]

use maxmargin::{io::{CsvReader, Missing}, prelude::*};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [first, second, text @ ..] = bytes else { return };
    let options = u16::from_le_bytes([*first, *second]);
    let missing = [Missing::Error, Missing::DropRows, Missing::FillMean, Missing::Keep][usize::from(options % 4)].clone();
    let keeps_missing = missing == Missing::Keep;
    let setters: [fn(CsvReader) -> CsvReader; 13] = [
        |reader| reader.with_text_encoded(true),
        |reader| reader.with_header(false),
        |reader| reader.with_label(0),
        |reader| reader.with_skipped_lines(1),
        |reader| reader.with_categorical([1]),
        |reader| reader.with_category_codes(true),
        |reader| reader.with_reference_levels(true),
        |reader| reader.with_reference_level(1, "b"),
        |reader| reader.with_text_columns([2]),
        |reader| reader.with_missing_words(["-"]),
        |reader| reader.with_encoding("shift_jis"),
        |reader| reader.without_label(),
        |reader| reader.with_quoting(false),
    ];
    let chosen = setters.into_iter().enumerate().filter(|(bit, _)| options >> (bit + 2) & 1 == 1);
    let reader = chosen.fold(CsvReader::new().with_missing(missing), |reader, (_, setter)| setter(reader));
    if let Ok(records) = reader.read_records(text) {
        let mut encoder = TableEncoder::new();
        if let Ok(output) = encoder.fit_transform(&records) {
            assert_eq!((output.nrows(), output.ncols()), (records.nrows(), encoder.output_names(&[]).unwrap().len()));
        }
    }
    let Ok(table) = reader.read(text) else { return };
    assert!(table.features().iter().all(|value| value.is_finite() || (keeps_missing && value.is_nan())));
    assert_eq!(table.features().dim(), (table.lines().len(), table.feature_names().len()));
    assert!(table.labels().map_or(true, |labels| labels.len() == table.lines().len()));
    assert!(table.lines().is_sorted_by(|a, b| a < b));
    let _ = table.schema().encode_record(table.feature_names().iter().map(|name| (name, "1")));
    let _ = reader.with_schema(table.schema().clone()).read(text);
});
