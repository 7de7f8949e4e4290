//! The first byte chooses the options. What reads must be finite and have a label for each row.
#![no_main]

use maxmargin::io::{CsvReader, Missing};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [options, text @ ..] = bytes else { return };
    let mut reader = CsvReader::new().with_missing([Missing::Error, Missing::DropRows, Missing::FillMean][usize::from(options % 3)].clone());
    let setters: [fn(CsvReader) -> CsvReader; 5] = [
        |reader| reader.with_text_encoded(true),
        |reader| reader.with_header(false),
        |reader| reader.with_label(0),
        |reader| reader.with_skipped_lines(1),
        |reader| reader.with_categorical([1]),
    ];
    for (bit, setter) in setters.into_iter().enumerate() {
        if options >> (bit + 3) & 1 == 1 {
            reader = setter(reader);
        }
    }
    let Ok(table) = reader.read(text) else { return };
    assert!(table.features().iter().all(|value| value.is_finite()));
    assert_eq!(table.features().dim(), (table.labels().map_or(table.features().nrows(), <[_]>::len), table.feature_names().len()));
    let _ = reader.with_schema(table.schema().clone()).read(text);
});
