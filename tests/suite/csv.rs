//! CSV files, as people save them.

use maxmargin::{
    Result,
    io::{CsvReader, Missing, Table},
    ndarray::array,
};

use crate::common::*;

fn read(reader: CsvReader, text: &str) -> Result<Table> {
    reader.read(text.as_bytes())
}

#[test]
fn every_way_of_saving_reads_the_same() {
    for text in [
        "a,b,y\n1.5,-2,u\n1234.25,0,v\n",
        "\u{feff}\"a\",\"b\",\"y\"\r\n\"1.5\",-2,\"u\"\r\n\"1,234.25\",0e0,v",
        "a;b;y\r1,5;−2;u\r1.234,25;0;v\r",
        "a\tb\ty\n 1,50 \t-2\t u \n\n\t\t\n1 234,25\t0\tv\n",
        "Results, 2024\n\na, b, \"y\",\n+1.5, -2., \"u\",\n1234.25, .0, \"v\",\n",
        "sep=;\nResults;;\n;;\na;b;y\n1.5;-2;u\n1234.25;0;v\n",
        "\"\"|a|b|y\n1|1.5|-2|u\n2|1234.25|0|v\n",
    ] {
        let table = read(CsvReader::new(), text).expect(text);
        assert_eq!(
            (table.features(), table.labels().unwrap()),
            (&array![[1.5, -2.0], [1234.25, 0.0]], &["u", "v"].map(String::from)[..])
        );
        assert_eq!(table.feature_names(), ["a", "b"]);
    }
}

#[test]
fn doubt_and_damage_name_the_line_and_the_option() {
    for (text, words) in [
        (
            "a;y\n1,234;u\n",
            "line 2: column \"a\": 1,234 may have decimals or thousands; say which with `with_decimal_comma`",
        ),
        ("a;y\n1.234;u\n", "with_decimal_comma"),
        ("a;y\n1,5;u\n2.5;u\n", "line 3: column \"a\": \"2.5\" is not a finite number with a decimal comma"),
        ("1,2,u\n3,4,v\n", "`with_header`"),
        ("a,y\r\n1,u\r\n\r\nNA,v\r\n", "line 4: column \"a\": the value is missing"),
        ("a,y\n1,u\n2,v\n3,\n", "column \"y\": the value is missing"),
        ("a,y\n1,u\n2,v\n1,5,u\n", "line 4: it has 3 cells"),
        ("a,y\nred,u\n", "with_text_encoded"),
        ("a,y\ninf,u\n", "not a finite number"),
        ("a,y\n1,Yes\n2,yes.\n", "line 3: column \"y\": \"yes.\" and \"Yes\" look like one value"),
        ("a,a,y\n1,2,u\n", "two columns are called \"a\""),
        ("a,y\n1,\"u\n2,v\n", "close its quote"),
        ("a b y\n1 2 u\n", "with_delimiter"),
        ("a,y\n", "no rows"),
        ("", "no rows"),
    ] {
        assert_fails(read(CsvReader::new(), text), words);
    }
    assert_fails(CsvReader::new().read(&b"a,y\n1,caf\xe9\n"[..]), "line 2: it is not UTF-8");
    assert_fails(read(CsvReader::new().with_label("z"), "a,y\n1,u"), "no column \"z\"");
    assert_fails(
        read(CsvReader::new().with_text_encoded(true), "a,y\nl,u\n2,v"),
        "\"l\" is not a finite number",
    );
    let stated =
        |comma| read(CsvReader::new().with_decimal_comma(comma), "a;y\n1,234;u").unwrap().features()[[0, 0]];
    assert_eq!([stated(true), stated(false)], [1.234, 1234.0]);
}

#[test]
fn columns_are_chosen_and_labels_have_one_spelling() {
    let text = "y,id,a,b\n+1,x,1,2\n1.0,z,3,4\n-1,w,5,6";
    let table = read(CsvReader::new().with_label(0).without_columns(["id"]), text).unwrap();
    assert_eq!(
        (table.labels().unwrap().concat(), table.numeric_labels().unwrap()),
        ("11-1".into(), vec![1.0, 1.0, -1.0])
    );
    let chosen =
        read(CsvReader::new().without_label().with_columns(["b", "a"]).with_categorical([2]), text).unwrap();
    assert_eq!(chosen.feature_names(), ["b", "a=1", "a=3", "a=5"]);
    assert_fails(chosen.labels(), "no labels");
    assert_eq!(
        read(CsvReader::new().with_header(false).with_skipped_lines(1), "junk,,,\n1,2,u").unwrap().features(),
        array![[1.0, 2.0]]
    );
}

#[test]
fn missing_values_are_dropped_or_filled_and_a_schema_carries_over() {
    let with = |missing| {
        read(CsvReader::new().with_text_encoded(true).with_missing(missing), "a,c,y\n1,p,u\n?,q,v\n5,,u\n")
            .unwrap()
    };
    assert_eq!(
        (with(Missing::DropRows).features(), with(Missing::DropRows).dropped_rows()),
        (&array![[1.0, 1.0]], &[1, 2][..])
    );
    assert_eq!(with(Missing::Fill(-1.0)).features().column(0), array![1.0, -1.0, 5.0]);
    let table = with(Missing::FillMean);
    assert_eq!(table.features(), array![[1.0, 1.0, 0.0], [3.0, 0.0, 1.0], [5.0, 0.0, 0.0]]);
    let later = |text| read(CsvReader::new().with_schema(table.schema().clone()), text);
    assert_eq!(
        later("note;c;a;y\nhi;q;;\nho;p;100;").unwrap().features(),
        array![[3.0, 0.0, 1.0], [100.0, 1.0, 0.0]]
    );
    assert_fails(later("a,c\n1,r"), "\"r\" is not a category");
    assert_fails(later("a,y\n1,u"), "no column \"c\"");
}

#[test]
fn a_later_file_is_spelt_as_its_schema_was() {
    let first = read(CsvReader::new(), "a\ty\n1.234,5\t01\n2\tother").unwrap();
    let later = |text| read(CsvReader::new().with_schema(first.schema().clone()), text);
    assert_eq!(later("a\ty\n7\t01").unwrap().labels().unwrap(), ["01"]);
    assert_fails(later("a\ty\n1.234\t01"), "with_decimal_comma");
    assert_eq!(read(CsvReader::new(), "a,y\n1,1.1\n2,1.10").unwrap().labels().unwrap(), ["1.1", "1.10"]);
}

#[test]
fn joined_files_lose_their_second_header() {
    for second_header in ["text,label", "\u{feff}\"text\",\"label\""] {
        let text = format!("text,label\ngood film,1\nbad film,0\n{second_header}\nfine,1\npoor,0\n\u{1a}");
        let table = read(CsvReader::new().with_text_columns(["text"]), &text).unwrap();
        assert_eq!((table.labels().unwrap().concat(), table.skipped_lines()), ("1010".into(), &[4, 7][..]));
    }
}

#[test]
fn quotes_in_a_tab_file_swallow_no_row() {
    let reader = || CsvReader::new().with_text_columns(["text"]);
    let unclosed = "label\ttext\nham\t\"Keep your chin up\nham\tCall me later\nspam\tWin a prize\n";
    let quotation = "text\tlabel\n\"It starts well\tpos\nthen it drags\tneg\nand ends badly\"\tneg\n";
    for text in [unclosed, quotation] {
        assert_fails(read(reader(), text), "`with_quoting(false)`");
        assert_eq!(read(reader().with_quoting(false), text).unwrap().lines(), [2, 3, 4]);
    }
    assert_eq!(read(reader().with_quoting(true), quotation).unwrap().lines(), [2]);
    assert_eq!(read(reader(), "text,label\n\"Well, yes\nand no\",pos\nNo,neg").unwrap().lines(), [2, 4]);
}

#[test]
fn a_first_row_with_missing_values_is_no_title() {
    let reader = CsvReader::new().with_header(false).without_label();
    assert_eq!(reader.read_records(&b"red,,\nblue,1,2\nred,3,4\nblue,3,4\n"[..]).unwrap().nrows(), 4);
}

#[test]
fn one_column_does_not_turn_the_decimals_of_another_into_thousands() {
    for text in
        ["version;length;y\n1.2;3,142;u\n1.3;2,718;v", "tags,length,y\n\"1,2\",3.142,u\n\"1,3\",2.718,v"]
    {
        assert_fails(read(CsvReader::new(), text), "column \"length\"");
        assert_fails(read(CsvReader::new(), text), "`with_decimal_comma`");
    }
    assert_eq!(read(CsvReader::new(), "a;b;y\n1,5;1.234;u").unwrap().features(), array![[1.5, 1234.0]]);
    assert_eq!(read(CsvReader::new(), "a,b,y\n1.5,\"1,234\",u").unwrap().features(), array![[1.5, 1234.0]]);
}

#[test]
fn a_single_column_of_text_may_have_any_punctuation() {
    let reader = CsvReader::new().without_label();
    let text = "text\nGood\nStale; never again\nFine\n\"Sweet, but costly\"\n";
    let table = read(reader.clone().with_text_columns(["text"]), text).unwrap();
    assert_eq!(table.text("text").unwrap(), ["Good", "Stale; never again", "Fine", "Sweet, but costly"]);
    assert_eq!(reader.read_records(text.as_bytes()).unwrap().nrows(), 4);
    let titles = read(
        CsvReader::new().with_schema(table.schema().clone()),
        "text\nFloods | The Post\nSnow | The Times",
    )
    .unwrap();
    assert_eq!(titles.text("text").unwrap()[0], "Floods | The Post");
}

#[test]
fn what_is_not_the_stated_text_is_named() {
    assert_fails(
        CsvReader::new().with_encoding("shift_jis").read(&b"a,y\n1,u\n2,\x81 v"[..]),
        "line 3: it has bytes",
    );
    let tar = [&b"data.csv"[..], &[0; 249], b"ustar  \0a,y\n1,u"].concat();
    assert_fails(CsvReader::new().read(&tar[..]), "a tar archive");
    let wide = "c,".repeat(600_000) + "y\n" + &("1,".repeat(600_000) + "u\n").repeat(10);
    assert_fails(read(CsvReader::new(), &wide), "more than 100000 columns");
}
