//! svmlight data, as people write it.

use maxmargin::{
    io::{SvmlightFormat, load_svmlight},
    ndarray::array,
};

use crate::common::*;

#[test]
fn every_spelling_reads_the_same() {
    for text in [
        "1 1:2 3:0.5\n-1\n1 2:-1\n",
        "\u{feff}# title\r\n+1 qid:9007199254740993 1:2.0 2:0 3:.5 # note\r\n\r\n-1.0 \r\n1.0\t2:-1e0",
    ] {
        let (x, y) = SvmlightFormat::new().read(text.as_bytes()).unwrap();
        assert_eq!(
            (x.to_dense(), y),
            (array![[2.0, 0.0, 0.5], [0.0; 3], [0.0, -1.0, 0.0]], array![1.0, -1.0, 1.0])
        );
    }
}

#[test]
fn errors_give_the_line_and_the_cause() {
    for (line, words) in [
        ("1 5000000000:1", "limit of 100000000 columns"),
        ("1 99999999999999999999999:1", "limit"),
        ("1 0:1", "with_index_base(0)"),
        ("1 3:1 2:1", "sort the indices"),
        ("1 2:1 2:1", "each once"),
        ("1,2 1:1", "several labels"),
        ("1:1 2:1", "no label"),
        ("cat 1:1", "label \"cat\""),
        ("1 1:nan", "not a finite number"),
        ("1 1:0,5", "not a finite number"),
        ("1 1", "index:value"),
        ("1 1:1\r0 1:2", "carriage return"),
    ] {
        let read = || SvmlightFormat::new().read(format!("1 1:1\n\n{line}\n").as_bytes());
        assert_fails(read(), "line 3: ");
        assert_fails(read(), words);
    }
    assert_fails(SvmlightFormat::new().read(&b"# nothing\n"[..]), "no rows");
    assert_fails(load_svmlight("absent.txt"), "cannot read absent.txt");
    assert_fails(SvmlightFormat::new().read(std::io::Read::take(std::io::repeat(b'1'), 1 << 27)), "64 MiB");
}

#[test]
fn a_stated_width_holds() {
    let (narrow, text) = (SvmlightFormat::new().with_width(2), &b"1 1:2 4:7"[..]);
    assert_fails(narrow.read(text), "past the width of 2");
    assert_eq!(narrow.with_extra_columns_dropped(true).read(text).unwrap().0.to_dense(), array![[2.0, 0.0]]);
}

#[test]
fn written_files_read_back_exactly_whole_or_in_chunks() {
    let (mut x, y) = overlapping(25, 6, 3, 0.5, 0);
    (x[[0, 0]], x[[0, 1]]) = (1e-300, -1e300);
    let (y, folder) =
        (y.iter().map(|&class| class as i32 - 1).collect::<Vec<_>>(), tempfile::tempdir().unwrap());
    let (format, file) = (SvmlightFormat::new().with_index_base(0).with_width(6), folder.path().join("data"));
    format.write_path(&x, &y, &file).unwrap();
    assert_fails(format.write_path(&x, &y[1..], &file), "24 labels");
    let (read, labels) = format.read_path(&file).unwrap();
    assert_eq!((read.to_dense(), labels.mapv(|label| label as i32).to_vec()), (x.clone(), y));
    let chunks: Vec<_> = format
        .chunks(std::fs::File::open(&file).unwrap(), 10)
        .unwrap()
        .map(|chunk| chunk.unwrap().0)
        .collect();
    assert_eq!(chunks.iter().map(|chunk| chunk.dim()).collect::<Vec<_>>(), [(10, 6), (10, 6), (5, 6)]);
    assert_eq!(chunks[2].to_dense().row(4), x.row(24));
}
