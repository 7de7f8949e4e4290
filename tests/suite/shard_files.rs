//! Files that are read in pieces and shared out among ranks, against the same files read whole.

use std::{
    fmt::Write as _,
    io::Write,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use maxmargin::{
    Label, Result,
    io::{CsvReader, Missing, SvmlightFormat},
    shard::{Loader, Shard},
};

use crate::{common::assert_fails, threads_as_ranks::*};

fn write(folder: &Path, name: &str, text: &str) -> PathBuf {
    let bytes = match name.rsplit('.').next() {
        Some("gz") => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(text.as_bytes()).unwrap();
            encoder.finish().unwrap()
        }
        Some("utf16") => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    };
    std::fs::write(folder.join(name), bytes).unwrap();
    folder.join(name)
}

/// Each row with its label.
fn rows_of<L: Label>(shard: &Shard<'_, L>) -> Vec<(Vec<f64>, L)> {
    let mut rows = Vec::new();
    let read = shard.for_each_chunk(|chunk| {
        let x = chunk.features().to_dense();
        rows.extend(x.outer_iter().map(|row| row.to_vec()).zip(chunk.labels().iter().cloned()));
        Ok(())
    });
    read.map(|()| rows).unwrap()
}

/// The rows of all ranks, by their first column.
fn sorted<L: Label>(shares: Vec<Vec<(Vec<f64>, L)>>) -> Vec<(Vec<f64>, L)> {
    let mut rows = shares.concat();
    rows.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
    rows
}

/// Long comments make many pieces of few rows.
fn svmlight(rows: std::ops::Range<usize>, comment: usize) -> String {
    let comment = "x".repeat(comment);
    rows.fold(String::new(), |mut text, row| {
        let blank = if row % 7 == 0 { "\r\n" } else { "" };
        write!(text, "{} 1:{row} {}:0.1 # {comment}\r\n{blank}", row % 3, 2 + row % 5).unwrap();
        text
    })
}

#[test]
fn ranks_share_out_every_svmlight_row_once() {
    let folder = tempfile::tempdir().unwrap();
    let texts = [
        svmlight(0..9, 0),
        String::new(),
        svmlight(9..3000, 1500),
        svmlight(3000..3003, 0).trim_end().into(),
    ];
    let (x, y) = SvmlightFormat::new().read(texts.concat().as_bytes()).unwrap();
    let expected = Vec::from_iter(x.to_dense().outer_iter().map(|row| row.to_vec()).zip(y));
    for ending in ["txt", "gz", "utf16"] {
        let paths: Vec<_> =
            (0..4).map(|at| write(folder.path(), &format!("{at}.{ending}"), &texts[at])).collect();
        for count in [1, 3] {
            let shares = on_ranks(count, |rank| {
                rows_of(
                    &Loader::new().with_ranks(rank).spool(&mut SvmlightFormat::new().files(&paths)).unwrap(),
                )
            });
            assert!(shares.iter().all(|share| share.len() > 500));
            assert!(sorted(shares) == expected, "{ending} on {count} ranks");
        }
    }
    // With as many ranks as bytes, a range starts at every place in a line.
    let path = write(folder.path(), "tiny", "1 1:1\n\n2 1:2\r\n3 1:3");
    let labels = on_ranks(21, |rank| {
        rows_of(&Loader::new().with_ranks(rank).hold(&mut SvmlightFormat::new().files([&path])).unwrap())
    });
    assert_eq!(labels.concat(), [1.0, 2.0, 3.0].map(|value| (vec![value], value)));
}

#[test]
fn a_bad_line_or_a_missing_file_is_named_on_every_rank() {
    let folder = tempfile::tempdir().unwrap();
    let text = svmlight(0..2000, 1500) + "1 3:oops\n" + &svmlight(0..100, 1500);
    let line = text.lines().position(|line| line.contains("oops")).unwrap() + 1;
    let load = |paths: &[PathBuf], is_shared, rank: &Rank<'_>| {
        Loader::new()
            .with_ranks(rank)
            .spool(&mut SvmlightFormat::new().files(paths).with_sharing(is_shared))
            .map(drop)
    };
    for name in ["bad.txt", "bad.gz"] {
        let paths = [write(folder.path(), name, &text)];
        for count in [1, 3] {
            assert_all_fail(
                on_ranks(count, |rank| load(&paths, true, rank)),
                &format!("{name}: line {line}: \"oops\""),
            );
        }
    }
    let own = [
        write(folder.path(), "good", "1 1:1"),
        folder.path().join("absent"),
        write(folder.path(), "longer", "1 1:10"),
    ];
    assert_all_fail(on_ranks(2, |rank| load(&own[rank.number..][..1], false, rank)), "rank 1: cannot read");
    assert_all_fail(on_ranks(2, |rank| load(&own[2 * rank.number..][..1], true, rank)), "sizes of the files");
    assert_all_fail(on_ranks(2, |rank| load(&[folder.path().into()], true, rank)), "it is a folder");
}

/// A table as a spreadsheet saves it, sorted by class and with one town only at its end. It has several pieces.
fn table(rows: usize, last: &str) -> String {
    let remark = format!("\"a \"\"long\"\" one;\r\n{}\"", "x".repeat(9_000_000 / rows));
    let mut text = "Sales\r\n\r\nid;size;town;remark;buys\r\n".to_owned();
    for row in 0..rows {
        let town = ["Ayr", "Bath", "Crewe"][row % 2 + row / (rows - 1)];
        let size = if row % 50 == 3 { String::new() } else { format!("{},5", row % 9) };
        write!(text, "{row};{size};{town};{remark};{}\r\n", if row < rows / 2 { "no" } else { "yes" })
            .unwrap();
    }
    text + last
}

fn reader() -> CsvReader {
    CsvReader::new()
        .with_text_encoded(true)
        .with_columns(["id", "size", "town"])
        .with_missing(Missing::FillMean)
}

#[test]
fn a_csv_file_in_pieces_is_the_table_that_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path(), "sales.csv", &table(1000, ""));
    let whole = reader().read_path(&path).unwrap();
    let rows = whole.features().outer_iter().map(|row| row.to_vec());
    let expected = Vec::from_iter(rows.zip(whole.labels().unwrap().iter().cloned()));
    let shares = on_ranks(2, |rank| {
        let mut files = reader().files([&path]);
        let shard = Loader::new().with_ranks(rank).spool(&mut files).unwrap();
        assert_eq!(files.schema().unwrap(), whole.schema());
        rows_of(&shard)
    });
    assert!(shares.iter().all(|share| !share.is_empty()));
    assert!(sorted(shares) == expected);

    let mut lines = Vec::new();
    let mut later = CsvReader::new().with_schema(whole.schema().clone()).files([&path]);
    let read = later.for_each_table(|_, table| {
        lines.extend_from_slice(table.lines());
        Ok(())
    });
    read.unwrap();
    assert_eq!(lines, whole.lines());
}

#[test]
fn a_slip_far_down_a_csv_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let load = |reader: CsvReader, text: &str| -> Vec<Result<()>> {
        let path = write(folder.path(), "sales.csv", text);
        on_ranks(2, |rank| Loader::new().with_ranks(rank).hold(&mut reader.files([&path])).map(drop))
    };
    assert_all_fail(load(reader(), &table(100, "7;big;Ayr;;no")), "sales.csv: line 204: column \"size\"");
    assert_all_fail(load(reader(), &table(100, "7;1;Ayr;;Yes")), "look like one value");
    let small = "size,buys\n1,no\n,yes\n";
    assert_all_fail(
        load(CsvReader::new().with_missing(Missing::Keep), small),
        "line 3: a shard cannot have missing",
    );
    assert_all_fail(load(CsvReader::new().without_label(), "size\n1\n"), "has no labels");
}

/// The rows of some files with these texts, on one rank.
fn load(reader: &CsvReader, texts: &[&str]) -> Result<Vec<(Vec<f64>, String)>> {
    let folder = tempfile::tempdir().unwrap();
    let paths = texts.iter().enumerate().map(|(at, text)| write(folder.path(), &format!("{at}.csv"), text));
    Ok(rows_of(&Loader::new().hold(&mut reader.files(paths))?))
}

#[test]
fn a_decimal_comma_that_comes_late_must_be_stated() {
    let reader = CsvReader::new().without_columns(["remark"]);
    let (header, long) = ("remark\tsize\tbuys\n", format!("{}\t7\tno\n", "x".repeat(50_000)).repeat(100));
    let text = format!("{header}a\t1.234\tno\n{long}a\t2,5\tyes\n");
    assert_fails(
        load(&reader, &[&text]),
        "line 103: column \"size\": \"2,5\" is not a finite number with a decimal point",
    );
    assert_eq!(load(&reader.clone().with_decimal_comma(true), &[&text]).unwrap()[0].0, [1234.0]);

    let files = ["7", "2,5", "2.000"].map(|size| format!("{header}a\t{size}\tno\n"));
    assert_fails(load(&reader, &files.each_ref().map(String::as_str)), "1.csv: line 2");
}

#[test]
fn several_files_have_one_spelling_of_their_labels() {
    let labels = |reader: CsvReader, texts: &[&str]| {
        load(&reader, texts).map(|rows| Vec::from_iter(rows.into_iter().map(|row| row.1)))
    };
    assert_eq!(labels(CsvReader::new(), &["x,y\n", "x,y\n1,0\n2,1", "x,y\n3,1.0"]).unwrap(), ["0", "1", "1"]);
    let dropping = CsvReader::new().with_missing(Missing::DropRows);
    assert_eq!(labels(dropping, &["x,y\n1,a\n2,b", "x,y\n3,\n4,"]).unwrap(), ["a", "b"]);
    let codes = ["x,y\n1,01", "x,y\n2,1\n3,A1"];
    assert_fails(labels(CsvReader::new(), &codes), "`with_categorical`");
    assert_eq!(labels(CsvReader::new().with_categorical(["y"]), &codes).unwrap(), ["01", "1", "A1"]);
}

#[test]
fn a_doubtful_category_is_named_in_its_own_file() {
    let texts = ["x,town,y\n1,Ayr,a\n2,Ayr,b", "x,town,y\n1,Ayr,a\n2,Ayr,a\n3,bath,b\n4,Bath,b"];
    assert_fails(load(&CsvReader::new().with_text_encoded(true), &texts), "1.csv: line");
}

#[test]
fn ranks_with_files_of_their_own_do_not_fill_in_different_means() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [1, 101].map(|x| write(folder.path(), &format!("{x}.csv"), &format!("x,y\n{x},a\n,b\n")));
    let loads = on_ranks(2, |rank| {
        let mut files =
            CsvReader::new().with_missing(Missing::FillMean).files([&paths[rank.number]]).with_sharing(false);
        Loader::new().with_ranks(rank).hold(&mut files).map(drop)
    });
    assert_all_fail(loads, "give every rank one schema");
}
