//! What reads must write, and read back the same.
#![no_main]

use maxmargin::io::SvmlightFormat;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok((x, y)) = SvmlightFormat::new().read(bytes) else { return };
    let mut text = Vec::new();
    SvmlightFormat::new().write(&x, &y, &mut text).unwrap();
    let (again, labels) = SvmlightFormat::new().read(&text[..]).unwrap();
    assert!(labels == y && x.values().iter().filter(|&&value| value != 0.0).eq(again.values()));
});
