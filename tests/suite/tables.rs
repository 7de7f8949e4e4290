//! CSV files whose columns are not what they seem, and the ways to encode categories.

use maxmargin::{
    Result,
    io::{CsvReader, Missing, Table},
    ndarray::array,
};

use crate::common::*;

fn read(reader: CsvReader, text: &str) -> Result<Table> {
    reader.read(text.as_bytes())
}

fn encoding() -> CsvReader {
    CsvReader::new().with_text_encoded(true)
}

fn following(table: &Table) -> CsvReader {
    CsvReader::new().with_schema(table.schema().clone())
}

/// A table with these values in its first column.
fn with_values(values: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    values
        .into_iter()
        .enumerate()
        .fold("a,n,y\n".into(), |text, (row, value)| text + &format!("{value},{row},{}\n", row % 2))
}

#[test]
fn a_stray_quote_swallows_no_row() {
    let without_note = || CsvReader::new().without_columns(["note"]);
    for last in ["z", "z\n", "\"6 inch\n"] {
        assert_fails(
            read(without_note(), &format!("size,y,note\n1,a,\"5 inch\n2,b,x\n3,a,{last}")),
            "line 2: cell 3 runs on",
        );
    }
    let table =
        read(without_note(), "size,y,note\r\n1,a,\"5\"\" wide\r\nand tall\"\r\n2,b,6\" wide\r\n").unwrap();
    assert_eq!(table.lines(), [2, 4]);
}

#[test]
fn text_without_a_header_loses_no_row() {
    let text = "red,big,yes\nblue,small,no\nred,big,yes";
    assert_fails(read(encoding(), text), "with_header");
    assert_eq!(read(encoding().with_header(false), text).unwrap().lines(), [1, 2, 3]);
    assert!(read(encoding(), "n,spam\n1,spam\n2,ham").is_ok());
}

#[test]
fn formatted_numbers_dates_and_names_are_no_categories() {
    for (text, words) in [
        (with_values(["5%", "7.5%"]), "a number with a sign"),
        (with_values(["$5.50", "-$3", "$5.50"]), "a number with a sign"),
        (with_values((0..40).map(|row| format!("{} kg", row / 2))), "a number with a sign or a unit"),
        (with_values(["2024-01-05", "2024-01-05", "2024-02-01T10:00:00Z"]), "a date"),
        (with_values(["5 Jan 2024", "7 March 2024"]), "a date"),
        (with_values(["Ann", "Bo", "Cy", "Di", "Ed", "Flo"]), "a new value in nearly every row"),
    ] {
        assert_fails(read(encoding(), &text), "column \"a\"");
        assert_fails(read(encoding(), &text), words);
        assert!(read(encoding().with_categorical(["a"]), &text).is_ok());
    }
    for levels in
        [["10-19", "20-29"], ["36 months", "60 months"], ["A11", "A12"], ["may", "jun"], ["<=50K", ">50K"]]
    {
        assert_eq!(read(encoding(), &with_values(levels)).unwrap().features().ncols(), 3);
    }
}

#[test]
fn a_last_column_of_measurements_is_no_label() {
    let counts: String = (0..30).map(|row| format!("{},{}\n", row % 2, row * row)).collect();
    for text in ["a,b\n1.5,2.5\n3.5,4.5\n".into(), format!("a,b\n{counts}")] {
        assert_fails(read(CsvReader::new(), &text), "column \"b\": it is the last");
        assert_eq!(read(CsvReader::new().without_label(), &text).unwrap().feature_names(), ["a", "b"]);
        assert!(read(CsvReader::new().with_label("b"), &text).is_ok());
    }
}

#[test]
fn a_later_file_gets_the_trained_names_and_labels() {
    let first = read(CsvReader::new(), "Size,y\n1,yes\n2,no").unwrap();
    assert_eq!(read(following(&first), "Y,SIZE\nYES,1\nno.,2").unwrap().labels().unwrap(), ["yes", "no"]);
    assert_eq!(
        read(following(&first).with_label("class"), "size,class\n1,no").unwrap().labels().unwrap(),
        ["no"]
    );
    let new_class = "size,y\n1,no\n2,maybe";
    assert_fails(read(following(&first), new_class), "line 3: column \"y\": \"maybe\" is none");
    assert_eq!(
        read(following(&first).with_unseen_values(true), new_class).unwrap().unknown_labels(),
        ["maybe"]
    );
    assert_fails(read(following(&first), "size,y\n1,1\n2,0"), "none of the schema's labels");
    let twins = read(CsvReader::new(), "a,A,y\n1,2,u").unwrap();
    assert_fails(read(following(&twins), "a,y\n1,u"), "one column for both");
}

#[test]
fn every_line_is_accounted_for() {
    let table =
        read(CsvReader::new().with_missing(Missing::DropRows), "Survey\r\ra,b,y\r1,2,u\r,,\r3,NA,v\r\r5,6,v")
            .unwrap();
    assert_eq!([table.lines(), table.skipped_lines(), table.dropped_rows()], [&[4, 8][..], &[1, 5, 6], &[1]]);
    let filling = read(CsvReader::new().with_missing(Missing::FillMean), "a,b,y\n1,2,u").unwrap();
    let later = read(following(&filling), "a,b\n1,2\n,\n5,6").unwrap();
    assert_eq!([later.lines(), later.skipped_lines()], [&[2, 4][..], &[3]]);
}

#[test]
fn codes_and_words_stay_as_typed() {
    let table =
        read(CsvReader::new().with_categorical(["code"]), "x,code\n1,01\n2,1\n3,001\n4,10\n").unwrap();
    assert_eq!(table.labels().unwrap(), ["01", "1", "001", "10"]);
    assert_eq!(read(following(&table), "x,code\n1,01").unwrap().labels().unwrap(), ["01"]);

    let dropping = || encoding().with_missing(Missing::DropRows);
    let table = read(dropping(), "ion,n,y\nNa,1,u\nK,2,v\nK,na,v\nNA,3,v").unwrap();
    assert_eq!(
        (table.feature_names().join(" "), table.dropped_rows()),
        ("ion=K ion=Na n".into(), &[2, 3][..])
    );
    let table =
        read(dropping().with_missing_words(["-999"]), "region,n,y\nNA,1,u\nEU,-999,v\nEU,2,v").unwrap();
    assert_eq!(table.features(), array![[0.0, 1.0, 1.0], [1.0, 0.0, 2.0]]);
    assert_eq!(read(following(&table), "region,n\nNA,5").unwrap().features(), array![[0.0, 1.0, 5.0]]);
}

#[test]
fn a_header_may_lack_one_name() {
    for text in [
        "a\tb\ty\nr1\t1\t2\tx\nr2\t3\t4\tz",
        "\"a\";\"b\";\"y\"\n\"1\";1;2;\"x\"\n\"2\";3;4;\"z\"",
        "Title\na,b,\n1,2,x\n3,4,z",
    ] {
        let table = read(CsvReader::new(), text).expect(text);
        assert_eq!(
            (table.features(), table.feature_names().concat()),
            (&array![[1.0, 2.0], [3.0, 4.0]], "ab".into())
        );
        assert_eq!(table.labels().unwrap(), ["x", "z"]);
    }
    assert_fails(read(CsvReader::new(), "a,y\n1,5,u\n1,7,v"), "give every column a name");
}

#[test]
fn a_table_past_the_limit_is_refused() {
    let text = with_values((0..2_100_000).map(|row| row % 1000));
    assert_fails(read(CsvReader::new().with_categorical(["a"]), &text), "with_category_codes");
}

const TOWNS: &str = "age,town,y\n41,Cork,u\nNA,Ayr,v\n30,,u\n25,Bath,v\n";

#[test]
fn missing_values_are_kept_and_categories_become_codes() {
    let table = read(CsvReader::new().with_missing(Missing::Keep).with_category_codes(true), TOWNS).unwrap();
    let shown =
        |x: &maxmargin::ndarray::Array2<f64>| x.mapv(|value| if value.is_nan() { -1.0 } else { value });
    assert_eq!(shown(table.features()), array![[41.0, 2.0], [-1.0, 0.0], [30.0, -1.0], [25.0, 1.0]]);
    let schema = table.schema();
    assert_eq!([schema.number_columns(), schema.code_columns()], [[0], [1]]);
    assert_eq!(shown(read(following(&table), "town,age\nDerry,").unwrap().features()), array![[-1.0, 3.0]]);
    assert_eq!(
        shown(&schema.encode_record([("Town", " Bath"), ("age", ""), ("id", "7")]).unwrap()),
        array![[-1.0, 1.0]]
    );
    assert_fails(schema.encode_record([("town", "Ayr")]), "there is no column \"age\"");
    assert_fails(schema.encode_record([("town", "Ayr"), ("age", "old")]), "\"old\" is not a finite number");
}

#[test]
fn the_reference_level_gets_no_dummy() {
    let both = CsvReader::new().with_category_codes(true).with_reference_levels(true);
    assert_fails(read(both, "age,town,y\n1,Ayr,a\n2,Bath,b"), "codes have no reference level");
    let reader = || CsvReader::new().with_missing(Missing::DropRows).with_reference_levels(true);
    let text = TOWNS.replace("NA", "50");
    assert_eq!(read(reader(), &text).unwrap().feature_names(), ["age", "town=Bath", "town=Cork"]);
    let table = read(reader().with_reference_level("town", "Bath"), &text).unwrap();
    assert_eq!(table.feature_names(), ["age", "town=Ayr", "town=Cork"]);
    assert_eq!(table.features(), array![[41.0, 0.0, 1.0], [50.0, 1.0, 0.0], [25.0, 0.0, 0.0]]);
    assert_fails(read(reader().with_reference_level("town", "Rome"), &text), "has no \"Rome\"");
    assert_fails(read(reader().with_missing(Missing::FillMean), &text), "would pass for the reference level");
}

#[test]
fn free_text_is_read_as_it_stands() {
    let table =
        read(CsvReader::new().with_text_columns(["body"]), "y,body\nham,\"Hello,\nyou\"\nspam,NA\nham,\n")
            .unwrap();
    assert_eq!(table.text("body").unwrap(), ["Hello,\nyou", "NA", ""]);
    assert_eq!((table.features().dim(), table.labels().unwrap().len()), ((3, 0), 3));
    assert_eq!(read(following(&table), "Body\nBye").unwrap().text("body").unwrap(), ["Bye"]);
}

#[test]
fn a_later_file_may_write_a_category_of_mixed_case_in_another() {
    let first =
        read(CsvReader::new().with_category_codes(true), "town,buys\nNew York,yes\niOS,no\nSão Paulo,no")
            .unwrap();
    let later = read(following(&first), "town,buys\nNEW YORK,yes\nios,no\nSÃO PAULO,no").unwrap();
    assert_eq!(later.features(), first.features());
}

#[test]
fn a_last_column_that_may_not_be_the_label_is_refused() {
    let with_last = |last: fn(usize) -> String| {
        "dose,ill,seen\n".to_owned()
            + &String::from_iter((1..=20).map(|day| format!("{}.5,{},{}\n", day % 7, day % 2, last(day))))
    };
    for (text, reason) in [
        ("dose,ill,\n1.5,0,checked\n2.5,1,checked\n3.5,0,redo\n4.5,1,checked".into(), "it has no name"),
        ("label,pixel1,pixel2\n3,0,0\n7,255,0\n3,12,255\n7,0,0".into(), "another column is called \"label\""),
        (with_last(|day| format!("2024-03-{day:02}")), "it holds dates"),
        (with_last(|day| format!("Ann No{day}")), "a new value in nearly every row"),
    ] {
        assert_fails(read(CsvReader::new(), &text), reason);
        assert_fails(CsvReader::new().read_records(text.as_bytes()), "`with_label`");
        assert!(CsvReader::new().with_label(2).read_records(text.as_bytes()).is_ok());
    }
}

#[test]
fn a_slip_among_the_labels_is_no_class() {
    for (labels, reason) in [
        (["0", "1", "#VALUE!", "1"], "line 4: column \"y\": \"#VALUE!\" is not a number"),
        (["spam", "spam\u{200b}", "ham", "ham"], "look like one value"),
        (["spam", "spam\0", "ham", "ham"], "look like one value"),
        (["not spam", "not  spam", "spam", "spam"], "look like one value"),
        (["01", "1", "001", "10"], "look like one value"),
        (["1E2", "10E1", "1E2", "1E2"], "look like one value"),
        (["1", "1.0", "0.5", "0.5"], "look like one value"),
    ] {
        let text = labels.iter().fold("a,y".to_owned(), |text, label| format!("{text}\n1.5,{label}"));
        assert_fails(read(CsvReader::new().with_label("y"), &text), reason);
        assert_eq!(read(CsvReader::new().with_categorical(["y"]), &text).unwrap().labels().unwrap(), labels);
    }
}

#[test]
fn a_column_without_a_name_is_skipped_only_if_it_is_empty_or_has_row_names() {
    let table = read(CsvReader::new(), ",age,,,y\n1,41,120,,u\n2,30,135,,v\n3,52,120,,u").unwrap();
    assert_eq!(table.feature_names(), ["age", "x2"]);
    assert_eq!(read(following(&table), ",age,,,y\n1,4,5,,u").unwrap().features(), array![[4.0, 5.0]]);
    assert_eq!(read(CsvReader::new(), ",a,y\n7,1,u\n7,2,v").unwrap().feature_names(), ["x0", "a"]);
    let late = format!("a,,y\n{}1,2,u", "1,,u\n".repeat(1_000_000));
    assert_fails(read(CsvReader::new(), &late), "line 1000002: cell 2");
}

#[test]
fn a_later_file_that_writes_its_values_otherwise_is_refused() {
    let first = read(CsvReader::new().with_category_codes(true), "smoker,y\nyes,0\nno,1").unwrap();
    assert_fails(read(following(&first), "smoker,y\nyes,1\nno,2"), "line 3: column \"y\"");
    let respelt = "smoker,y\n".to_owned() + &"Y,0\nN,1\n".repeat(10);
    assert_fails(read(following(&first), &respelt), "column \"smoker\": it has \"Y\" and none");
    let table = read(following(&first).with_unseen_values(true), &respelt).unwrap();
    assert_eq!(table.unknown_categories(), [("smoker", "N"), ("smoker", "Y")]);
    assert_eq!(first.schema().encode_record([("smoker", "\"no\"")]).unwrap(), array![[0.0]]);
}

#[test]
fn options_add_up_and_their_advice_works() {
    let text = "id,refunded,amount,race,fraud\n1,0,12,a,no\n2,1,90,b,yes";
    let reader = CsvReader::new().without_columns(["refunded"]).without_columns(["id"]);
    let reader = reader.with_categorical(["race"]).with_categorical(["amount"]);
    assert_eq!(
        read(reader.clone(), text).unwrap().feature_names(),
        ["amount=12", "amount=90", "race=a", "race=b"]
    );
    assert_fails(read(reader.clone().with_reference_level("fraud", "no"), text), "is not a feature");
    let codes = reader.with_category_codes(true).with_reference_level("race", "a");
    assert_fails(read(codes, text), "leave out `with_category_codes`");
}

#[test]
fn one_error_lists_every_column_that_the_reader_cannot_take() {
    let message = read(CsvReader::new(), "a,b,c,y\n5%,1,red,u\n7%,2,blue,v").unwrap_err().to_string();
    assert_eq!(Vec::from_iter(message.lines().map(|line| line.split('"').nth(1).unwrap())), ["a", "c"]);
}
