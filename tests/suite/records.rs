//! Raw records through pipelines, searches, saved files and a `Predictor`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use maxmargin::{
    AnyModel, AnyStep, AsFeatures, Description, Features, Predictor, Records, Result, RowBuffer,
    discriminant::{Lda, Qda},
    io::{CsvReader, Missing, ModelFile, read_model},
    linalg::Matrix,
    model_selection::{CrossValidation, Folds, split_rows, train_test_split},
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb},
    ndarray::{Array2, array},
    neighbors::Knn,
    perceptron::Perceptron,
    prelude::*,
    preprocessing::{CategoryColumns, Columns, Imputer, NumberColumns, OneHotEncoder, TfIdf},
    svm::OneClassSvm,
    text::{CountVectorizer, HashingVectorizer},
    threshold::{Criterion, TunedThreshold},
};
use rand::RngExt;
use serde_json::json;

use crate::{
    common::*,
    saving::{bytes, check_frozen},
};

/// Makes the text of a column for a row.
type Field = fn(usize) -> String;

const HEADER: [&str; 7] = ["id", "age", "town", "zip", "joined", "note", "buys"];

/// Rows with an identifier, missing values, codes with leading zeros, dates and text.
fn customers(rows: usize, classes: usize) -> Vec<[String; 7]> {
    let mut random = generator(0);
    let customer = |row: usize| {
        let class = row % classes;
        let age = 30.0 + 6.0 * class as f64 + f64::from(random.random_range(0..40)) / 4.0;
        [
            (1000 + row).to_string(),
            if row % 7 == 3 { String::new() } else { format!("{age:.2}") },
            ["Ayr", "Bath", "Cork", "NA"][(class + random.random_range(0..2)) % 4].into(),
            ["007", "010", "120"][random.random_range(0..3)].into(),
            format!("2024-0{}-{}", 1 + class + random.random_range(0..3), random.random_range(10..29)),
            format!(
                "{} and {}",
                ["dull", "keen", "calm"][class],
                ["old", "new", "kind"][random.random_range(0..3)]
            ),
            ["no", "yes", "perhaps"][class].into(),
        ]
    };
    (0..rows).map(customer).collect()
}

fn csv(rows: &[[String; 7]]) -> String {
    rows.iter().fold(HEADER.join(","), |text, row| text + "\n" + &row.join(","))
}

fn read(text: &str) -> Records {
    CsvReader::new().read_records(text.as_bytes()).unwrap()
}

fn unlabelled(text: &str) -> Records {
    CsvReader::new().without_label().read_records(text.as_bytes()).unwrap()
}

fn encoder() -> TableEncoder {
    TableEncoder::new().with_text("note")
}

fn steps() -> [(&'static str, AnyStep); 5] {
    let by_hand =
        NumberColumns::new(["age"]).then(Imputer::mean()).beside(CategoryColumns::new(["town", "zip"]));
    let table = CsvReader::new()
        .with_columns(["age", "town"])
        .with_text_encoded(true)
        .with_missing(Missing::FillMean);
    let schema = table.read(csv(&customers(30, 3)).as_bytes()).unwrap().schema().clone();
    [
        ("table_encoder", encoder().into()),
        ("number_and_category_columns", by_hand.into()),
        (
            "count_step",
            CountVectorizer::new().with_word_ngrams(1, 2).with_column("note").then(TfIdf::new()).into(),
        ),
        ("hashing_step", HashingVectorizer::new().with_width(16).with_column("note").into()),
        ("schema_step", schema.into()),
    ]
}

#[test]
fn a_table_encoder_finds_the_type_of_each_column_and_says_so() {
    let mut encoder = encoder();
    encoder.fit(read(&csv(&customers(60, 2)))).unwrap();
    let names = encoder.output_names(&[]).unwrap().join(", ");
    let expected =
        "age, joined, age missing, town=Ayr, town=Bath, town=Cork, zip=007, zip=010, zip=120, note: and";
    assert!(names.starts_with(expected), "{names}");
    let printed = Vec::from_iter(encoder.to_string().split_whitespace().map(String::from)).join(" ");
    for line in [
        "id identifiers none",
        "zip categories one-hot, 3 levels",
        "joined dates",
        "note text TF-IDF, 6 terms",
    ] {
        assert!(printed.contains(line), "{encoder}");
    }
}

#[test]
fn a_pipeline_on_records_scores_as_the_table_with_codes_does() {
    let text = csv(&customers(60, 3));
    let reader = CsvReader::new().with_columns(["age", "town"]);
    let table =
        reader.clone().with_category_codes(true).with_missing(Missing::Keep).read(text.as_bytes()).unwrap();
    let numbers = Imputer::median().with_indicators(true).then(StandardScaler::new());
    let columns = |name| table.schema().columns([name]).unwrap();
    let step =
        Columns::only(columns("age"), numbers).beside(Columns::only(columns("town"), OneHotEncoder::new()));
    let in_two_parts =
        fitted(Pipeline::new(step, LogisticRegression::new()), table.features(), table.labels().unwrap());
    let records = reader.read_records(text.as_bytes()).unwrap();
    let whole = fitted(
        Pipeline::new(TableEncoder::new(), LogisticRegression::new()),
        &records,
        records.labels().unwrap(),
    );
    assert_close(&scores(&whole, &records), &scores(&in_two_parts, table.features()), 1e-6);
}

#[test]
fn a_vectoriser_in_a_pipeline_counts_as_it_does_alone_and_weights_are_copies() {
    let documents = ["a fine film", "fine acting", "a dull film", "dull, dull plot"];
    let mut words = CountVectorizer::new().with_min_documents(2).with_max_terms(3);
    let alone = words.fit_transform(&documents).unwrap().to_dense();
    assert_eq!(Transformer::fit_transform(&mut words, documents).unwrap().into_dense(), alone);
    words.fit_weighted(documents.map(String::from).to_vec(), [1.0, 3.0, 0.0, 1.0]).unwrap();
    let weighted = words.terms().unwrap().to_vec();
    words.fit(&[0, 1, 1, 1, 3].map(|row| documents[row])).unwrap();
    assert_eq!(weighted, words.terms().unwrap());
}

#[test]
fn a_fold_learns_nothing_from_its_held_out_rows() {
    let rows = customers(40, 2);
    let mut changed = rows.clone();
    for row in &mut changed[..10] {
        [row[1], row[2], row[4], row[5]] = ["900", "Derry", "1990-01-01", "leaked word"].map(String::from);
    }
    let validation =
        CrossValidation::new().with_folds(Folds::assigned((0..40).map(|row| usize::from(row >= 10))));
    for (name, step) in steps() {
        let [own, other] = [&rows, &changed].map(|rows| {
            let records = read(&csv(rows));
            let model = Pipeline::new(step.clone(), LogisticRegression::new());
            let folds = validation.fit_folds(&model, &records, records.labels().unwrap());
            folds.map(|folds| bytes(&folds.models()[0]))
        });
        if name == "schema_step" {
            assert_fails(other, "line 2: column \"town\": \"Derry\" is not a category");
        } else {
            assert!(own.unwrap() == other.unwrap(), "{name}");
        }
    }
}

#[test]
fn every_model_and_wrapper_takes_records_and_a_predictor_agrees() {
    let rows = customers(90, 3);
    let records = read(&csv(&rows));
    let on_table = |model: AnyModel<String>| AnyModel::from(Pipeline::new(encoder(), model));
    let binary = || Pipeline::new(encoder(), LogisticRegression::new());
    let mut models = Vec::from(
        [
            Svc::new().into(),
            LinearSvc::new().into(),
            Lda::new().into(),
            Qda::new().with_shrinkage(0.1).into(),
            GaussianNb::new().into(),
            BernoulliNb::new().into(),
            Knn::new().into(),
            Perceptron::new().with_max_iterations(20).into(),
        ]
        .map(on_table),
    );
    models.extend([
        Calibrated::new(on_table(Svc::new().into())).into(),
        OneVsRest::new(binary()).into(),
        OneVsOne::new(binary()).into(),
        GridSearch::new([0.1, 1.0].map(|c| on_table(LinearSvc::new().with_c(c).into()))).into(),
        OneVsRest::new(TunedThreshold::new(binary(), Criterion::f1())).into(),
    ]);
    models.extend(steps().map(|(_, step)| Pipeline::new(step, LogisticRegression::new()).into()));
    for model in models {
        let name = model.describe().to_string();
        let model: AnyModel<String> =
            read_model(&bytes(&fitted(model, &records, records.labels().unwrap()))[..]).unwrap();
        let (predictor, mut buffer) = (Predictor::new(&model).expect(&name), RowBuffer::default());
        let (expected, mut scratch) = (scores(&model, &records), predictor.scratch());
        for (cells, expected) in rows.iter().zip(expected.outer_iter()) {
            let record = Vec::from_iter(HEADER.into_iter().zip(cells.iter().map(String::as_str)).rev());
            let row = predictor.encode(&record, &mut buffer).unwrap();
            assert_close(predictor.decision_function(row, &mut scratch).expect(&name), expected, 1e-6);
        }
    }
}

#[test]
fn later_data_gives_the_same_rows_however_it_is_written() {
    let records = read(&csv(&customers(60, 2)));
    let model =
        fitted(Pipeline::new(encoder(), LogisticRegression::new()), &records, records.labels().unwrap());
    let clean = unlabelled("age,town,zip,joined,note\n35.5,Bath,007,2024-02-11,keen \"one\"\n,,007,,");
    let expected = scores(&model, &clean);
    let european =
        "NOTE;extra;joined;zip;town;age\nkeen \"one\";1,2,3;2024-02-11T00:00Z;007;BATH;35,5\n;;NA;007;NA;NA";
    assert_eq!(scores(&model, unlabelled(european)), expected);
    let requests = [
        json!({ "age": 35.5, "town": "Bath", "zip": "007", "joined": "2024-02-11", "note": "keen\n\"one\"" }),
        json!({ "age": null, "town": null, "zip": "007", "joined": null, "note": null, "other": [1] }),
    ];
    for (request, expected) in requests.iter().zip(expected.outer_iter()) {
        let record = Records::from_record(request.as_object().unwrap()).unwrap();
        assert_eq!(scores(&model, &record).row(0), expected);
    }

    assert_fails(model.predict(unlabelled("age,zip,joined\n1,2,2024-01-01")), "no column \"town\", \"note\"");
    let faulty =
        model.predict(unlabelled("age,town,zip,joined,note\n1,a,1,2024-01-01,a\nold,a,1,1/2/2024,a"));
    let message = faulty.unwrap_err().to_string();
    assert!(
        message.contains("line 3: column \"age\"") && message.contains("line 3: column \"joined\""),
        "{message}"
    );
    let respelt = unlabelled(&format!("age,town,zip,joined,note\n{}", "1,A,007,,\n".repeat(20)));
    assert_fails(model.predict(&respelt), "column \"town\": it has \"A\" and none of the categories");
    assert!(model.predict(respelt.with_unseen_values(true)).is_ok());
    let predictor = Predictor::new(&model.into()).unwrap();
    assert_fails(predictor.encode(&[("age", "1")], &mut RowBuffer::default()), "no column \"joined\"");
}

#[test]
fn one_error_lists_every_column_that_needs_a_decision() {
    let row = |row: usize| {
        let (size, kind) = (if row == 5 { "big".into() } else { (row % 4).to_string() }, ["a", "A"][row % 2]);
        format!("{row},{}/3/2024,${}.50,Ann No{row},{size},{kind},{}\n", 1 + row % 9, row % 3, row % 2)
    };
    let records = read(&format!("day,seen,price,name,size,kind,y\n{}", String::from_iter((0..30).map(row))));
    let message = TableEncoder::new().fit(&records).unwrap_err().to_string();
    let remedies =
        ["with_numbers", "with_dates", "plain numbers", "with_text", "line 7", "look like one value"];
    assert_eq!(message.lines().count(), remedies.len(), "{message}");
    assert!(message.lines().zip(remedies).all(|(line, remedy)| line.contains(remedy)), "{message}");

    let decided =
        TableEncoder::new().with_numbers(["day"]).with_date_format(["seen"], "%d/%m/%Y").with_text("name");
    let mut decided =
        decided.without_columns(["price"]).without_columns(["size"]).with_categorical(["kind", "size"]);
    decided.fit(&records).unwrap();
    assert_eq!(decided.output_names(&[]).unwrap()[..4], ["day", "seen", "kind=A", "kind=a"]);
    assert_fails(decided.clone().without_columns(["prize"]).fit(&records), "no column \"prize\"");
    assert_fails(decided.clone().with_dates(["seen"]).fit(&records), "seen");
    assert_fails(decided.with_date_format(["seen"], "%d/%q").fit(&records), "the format of the dates");
}

#[test]
fn row_numbers_cannot_reveal_a_sorted_class() {
    let rows = (0..200).map(|row| format!("{row},{}.5,{}\n", row * 7 % 10, row / 100));
    let rows = String::from_iter(rows);
    for name in ["", "Unnamed: 0", "X", "...1", "row.names", "Id", "loan_id", "PassengerId"] {
        let text = format!("{name},a,y\n{rows}");
        assert_eq!(CsvReader::new().read(text.as_bytes()).unwrap().feature_names(), ["a"], "{name}");
        let mut encoder = TableEncoder::new();
        encoder.fit(read(&text)).unwrap();
        assert_eq!(encoder.output_names(&[]).unwrap(), ["a"], "{name}");
    }
    let text = format!("day,a,y\n{rows}");
    assert_fails(CsvReader::new().read(text.as_bytes()), "column \"day\": it counts the rows");
    assert!(CsvReader::new().with_columns(["day", "a"]).read(text.as_bytes()).is_ok());
    let distinct = String::from_iter((0..20).map(|row| format!("{0},{0},{0},{1}\n", row * 7 % 20, row % 2)));
    assert_eq!(
        CsvReader::new().read(format!("paid,%,X1,y\n{distinct}").as_bytes()).unwrap().features().ncols(),
        3
    );
}

fn cells(name: &str, cell: impl Fn(usize) -> String) -> Records {
    Records::new()
        .with_strings(name, (0..400).map(cell))
        .unwrap()
        .with_numbers("a", [0.5, 1.5].repeat(200))
        .unwrap()
}

#[test]
fn imperfect_identifiers_are_left_out() {
    let columns: [(&str, Field); 7] = [
        ("id", |row| if row == 7 { "1e+05".into() } else { (99_993 + row).to_string() }),
        ("id", |row| if row == 7 { String::new() } else { (3 * row).to_string() }),
        ("id", |row| (3 * row.max(1)).to_string()),
        ("tweet_id", |row| (1_234_567_890_123_456_789 + 1_000_003 * row as u64).to_string()),
        ("Unnamed: 0", |row| (row % 200).to_string()),
        ("customer_id", |row| format!("{row:06}")),
        ("customer", |row| {
            format!("{row:04}-{}{}", (b'A' + row as u8 % 26) as char, (b'A' + row as u8 % 7) as char)
        }),
    ];
    for (name, cell) in columns {
        let mut encoder = TableEncoder::new();
        encoder.fit(cells(name, cell)).unwrap();
        assert_eq!(encoder.output_names(&[]).unwrap(), ["a"], "{}", cell(7));
    }
}

#[test]
fn amounts_and_dates_are_not_taken_for_identifiers_or_categories() {
    let columns: [(Field, &str); 8] = [
        (|row| format!("R${row}.50"), "plain numbers"),
        (|row| format!("Rs.{row}"), "plain numbers"),
        (|row| format!("USD {}", row / 3), "plain numbers"),
        (|row| format!("{}/{}", 100 + row / 20, 60 + row % 20), "with_categorical"),
        (|row| format!("2024-01-{} 10:00:00 CET", 10 + row % 20), "with_dates"),
        (|row| format!("20{}-0{}", 10 + row % 10, 1 + row % 9), "with_dates"),
        (|row| format!("Dec-20{}", 10 + row % 10), "with_dates"),
        (|row| if row % 20 == 0 { format!("{row}.5") } else { "-".into() }, "with_missing_words"),
    ];
    for (cell, remedy) in columns {
        assert_fails(TableEncoder::new().fit(cells("v", cell)), remedy);
    }
}

#[test]
fn a_number_never_changes_by_a_factor_of_1000_after_training() {
    let first_value = |training: &str, later: Records| {
        let mut step = NumberColumns::new(["v"]);
        step.fit_transform(read(training))?;
        Ok(step.transform(later)?.into_dense()[[0, 0]])
    };
    let record = |cell| Records::from_record([("v", cell)]).unwrap();
    let thousands = "v;r;y\n45.000;1,5;a\n52.000;2,5;b";
    assert_fails(first_value(thousands, record("45.000")), "decimals or thousands");
    assert_eq!(first_value(thousands, record("45000.5")).unwrap(), 45_000.5);
    assert_eq!(first_value(thousands, unlabelled("v;w\n45.000;1")).unwrap(), 45_000.0);
    assert_fails(first_value(thousands, unlabelled("v\tw\n45.000\t1.5")), "with_decimal_comma");
    assert_eq!(first_value("v;r;y\n2,708;1,5;a\n3,1;2,5;b", record("2.708")).unwrap(), 2.708);
    assert_eq!(first_value("v;r;y\n2,708;1,5;a\n3.5;2,5;b", record("2,708")).unwrap(), 2708.0);
    assert_fails(first_value("v,y\n5.125,a\n6.250,b", unlabelled("v;w\n5.125;1,2")), "with_decimal_comma");
    for training in ["v\tw\ty\n5.125\t1,2\ta", "v,y\n1.250,a\n\"1,5\",b", "v,w,y\n\"1,2\",0.5,a\n1,0.25,b"] {
        assert_fails(first_value(training, record("1")), "with_decimal_comma");
    }
}

#[test]
fn other_spellings_of_a_sentinel_or_a_category_match() {
    let text = "v,zip,size,flag,y\n1.5,02134,1.50,True,a\n-999.0,90210,3.00,False,b\n2.5,10001,3.00,True,a";
    let records = CsvReader::new().with_missing_words(["-999"]).read_records(text.as_bytes()).unwrap();
    let mut encoder = TableEncoder::new().with_categorical(["size"]);
    let rows = encoder.fit_transform(&records).unwrap().into_dense();
    assert_eq!(encoder.output_names(&[]).unwrap()[1], "v missing");
    for (row, values) in
        [["1.5", "2134", "1.5", "t"], ["-999.00", "90210.0", "3", "0"]].into_iter().enumerate()
    {
        let record = Records::from_record(["v", "zip", "size", "flag"].into_iter().zip(values)).unwrap();
        assert_eq!(encoder.transform(record).unwrap().into_dense().row(0), rows.row(row));
    }
    assert_fails(
        Records::new().with_strings("y", ["1", "0", "1.0"]).unwrap().with_label("y"),
        "another label",
    );
}

#[test]
fn a_fold_may_have_no_text_at_all() {
    let records = cells("note", |row| if row == 0 { "called back".into() } else { String::new() });
    let model = Pipeline::new(encoder(), LogisticRegression::new());
    assert_eq!(
        CrossValidation::new().evaluate(&model, &records, [0, 1].repeat(200)).unwrap().mean(),
        Some(1.0)
    );
}

/// A step from outside the crate, which counts the documents that it transforms.
#[derive(Clone, Debug)]
struct Lengths(Arc<AtomicUsize>);

impl Transformer for Lengths {
    fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
        Ok(())
    }
    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        self.0.fetch_add(x.nrows(), Relaxed);
        let (texts, numbers) = (x.strings(Some("town"))?, x.numbers("id")?);
        Ok(Array2::from_shape_fn((x.nrows(), 1), |(row, _)| texts[row].len() as f64 + numbers[row] % 2.0)
            .into())
    }
    fn accepts_records(&self) -> bool {
        true
    }
    fn describe(&self) -> Description {
        Description::new("Lengths").complete()
    }
}

#[test]
fn a_search_transforms_each_row_once_for_each_fold() {
    let (records, count) = (read(&csv(&customers(50, 2))), Arc::new(AtomicUsize::new(0)));
    let candidate =
        |c| Pipeline::new(Lengths(count.clone()).then(StandardScaler::new()), LinearSvc::new().with_c(c));
    let search =
        fitted(GridSearch::new([0.001, 1.0, 10.0].map(candidate)), &records, records.labels().unwrap());
    assert_eq!(count.load(Relaxed), 50 * (5 + 1), "five folds, and the final fit");
    let alone =
        CrossValidation::new().evaluate(&candidate(1.0), &records, records.labels().unwrap()).unwrap();
    assert_eq!(search.results().unwrap()[1].mean(), alone.mean());
}

#[test]
fn records_and_numbers_are_not_mistaken_for_each_other() {
    let records = read(&csv(&customers(20, 2)));
    let y = records.labels().unwrap();
    assert_fails(Svc::new().fit(&records, y), "`Svc (RBF)` takes numbers, not records; put a `TableEncoder`");
    assert_fails(OneClassSvm::new().fit(&records), "takes numbers, not records");
    assert_fails(train_test_split(&records, y, 0.5, 0), "`split_rows`");
    assert_fails(TableEncoder::new().fit(array![[1.0]]), "was given a matrix of numbers");
    assert_fails(Transformer::fit(&mut CountVectorizer::new(), &records), "`with_column`");
    assert_fails(
        Pipeline::new(NumberColumns::new(["age"]), Svc::new()).fit(&records, y),
        "line 5: column \"age\"",
    );
    assert_fails(NumberColumns::new(["buys"]).fit(&records), "no column \"buys\"");
    assert_fails(Records::from_record([("a", 1), ("a", 2)]), "two columns are called \"a\"");
    assert_fails(Records::new().with_numbers("a", [1.0]).unwrap().with_strings("b", ["x", "y"]), "2 values");
    let mut dummies =
        CategoryColumns::new(["town"]).with_encoder(OneHotEncoder::new().with_reference_levels(true));
    dummies.fit(&records).unwrap();
    assert_fails(dummies.transform(Records::from_record([("town", "Bth")]).unwrap()), "\"Bth\" was not seen");
}

#[test]
fn rows_are_split_as_a_matrix_would_be() {
    let records = read(&csv(&customers(40, 3)));
    let y = records.labels().unwrap();
    let split = train_test_split(Array2::<f64>::zeros((40, 1)), y, 0.3, 5).unwrap();
    assert_eq!(split_rows(y, 0.3, 5).unwrap(), (split.train_rows, split.test_rows.clone()));
    let (test, view) = (records.select_rows(&split.test_rows).unwrap(), records.as_features());
    assert_eq!(test.labels().unwrap(), split.y_test.to_vec());
    let view = view.select_rows(&split.test_rows).unwrap();
    assert_eq!(test.as_features().strings(Some("age")).unwrap(), view.strings(Some("age")).unwrap());
}

#[test]
fn steps_on_records_are_saved() {
    let text = csv(&customers(30, 3));
    for (name, mut step) in steps() {
        step.fit(read(&text)).unwrap();
        check_frozen(name, &step, &text, |step, text| Ok(step.transform(read(text))?.into_dense()));
    }
    let mut novelty = Pipeline::new(encoder(), OneClassSvm::new());
    novelty.fit(read(&text)).unwrap();
    check_frozen("one_class_pipeline", &novelty, &text, |model, text| {
        Ok(column(&model.decision_function(read(text))?.to_vec()))
    });
}

#[test]
fn a_saved_tuple_loads_as_one_pipeline() {
    let text = csv(&customers(30, 2));
    let reader =
        CsvReader::new().with_columns(["town"]).with_text_encoded(true).with_missing(Missing::FillMean);
    let table = reader.with_text_columns(["note"]).read(text.as_bytes()).unwrap();
    let open = |bytes: Vec<u8>| ModelFile::read(&bytes[..]).unwrap().pipeline::<String>();
    let model = fitted(LinearSvc::new(), table.features(), table.labels().unwrap());
    let joined = open(bytes(&(Some(table.schema()), &model))).unwrap();
    assert_eq!(scores(&joined, read(&text)), scores(&model, table.features()));

    let (mut words, notes) = (CountVectorizer::new(), table.text("note").unwrap());
    let counts = words.fit_transform(notes).unwrap();
    let model = fitted(LinearSvc::new(), &counts, table.labels().unwrap());
    assert_eq!(scores(&open(bytes(&(&words, &model))).unwrap(), notes), scores(&model, &counts));
    assert_fails(open(bytes(&(StandardScaler::new(), &model))), "does not say in which order");
    assert_fails(open(bytes(&(table.schema(), &words, &model))), "does not say in which order");
}

#[test]
fn a_file_of_many_pieces_gives_the_same_records_on_any_number_of_threads() {
    let rows = customers(120_000, 3);
    let text = csv(&rows);
    for threads in [1, 3] {
        let records = on_threads(threads, || read(&text));
        for (index, name) in HEADER[..6].iter().enumerate() {
            assert!(
                records
                    .as_features()
                    .strings(Some(name))
                    .unwrap()
                    .into_iter()
                    .eq(rows.iter().map(|row| &row[index]))
            );
        }
        assert!(records.lines().iter().copied().eq(2..120_002));
        assert!(records.labels().unwrap().iter().eq(rows.iter().map(|row| &row[6])));
    }
}

#[test]
#[cfg(feature = "parquet")]
fn a_parquet_file_gives_the_records_of_the_same_csv_file() {
    let parquet =
        maxmargin::io::load_parquet(path("data/customers.parquet")).unwrap().with_label("buys").unwrap();
    let text = read(&std::fs::read_to_string(path("data/customers.csv")).unwrap());
    assert_eq!((parquet.names(), parquet.labels().unwrap()), (text.names(), text.labels().unwrap()));
    let [own, other] =
        [&parquet, &text].map(|records| encoder().fit_transform(records).unwrap().into_dense());
    assert_close(&own, &other, 1e-9);
    assert_fails(maxmargin::io::load_parquet(path("data/customers.csv")), "cannot be read as Parquet");
}
