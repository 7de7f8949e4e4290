//! Any saved model opens without its type being known.

use maxmargin::{
    AnyLabel, AnyModel, AnyStep, Predictor,
    io::{CsvSchema, ModelFile, load_model, read_model},
    multiclass::OneVsRest,
    ndarray::Array2,
    prelude::*,
    preprocessing::UnitRows,
};
use serde::de::IgnoredAny;

use crate::{
    common::*,
    saving::{bytes, mutations},
    zoo::*,
};

#[test]
fn every_kind_round_trips() {
    for Animal { name, model, x } in zoo().into_iter().filter(|animal| !animal.name.contains("custom")) {
        let saved = bytes(&model);
        let loaded: AnyModel<usize> = read_model(&saved[..]).expect(&name);
        assert_eq!((scores(&loaded, &x), bytes(&loaded)), (scores(&model, &x), saved.clone()), "{name}");

        let file = ModelFile::read(&saved[..]).unwrap();
        assert_eq!(file.label_type(), Some("usize"), "{name}");
        let unknown = file.model::<AnyLabel>().expect(&name);
        assert_eq!(unknown.feature_count().unwrap(), x.ncols(), "{name}");
        assert_eq!(unknown.predict(&x).unwrap(), model.predict(&x).unwrap().mapv(AnyLabel::from), "{name}");
        assert_eq!(
            scores(&read_model::<AnyModel<usize>>(&bytes(&unknown)[..]).unwrap(), &x),
            scores(&model, &x)
        );
    }
}

#[test]
fn it_is_saved_as_the_concrete_type() {
    let (x, y) = overlapping(40, 3, 3, 0.8, 0);
    let concrete = Calibrated::new(Pipeline::new(
        StandardScaler::new().then(UnitRows::new()),
        OneVsRest::new(Svc::new()),
    ));
    let any = fitted(AnyModel::from(concrete.clone()), &x, &y);
    let concrete = fitted(concrete, &x, &y);
    assert_eq!(bytes(&any), bytes(&concrete));
    assert_eq!(bytes(&AnyModel::from(concrete)), bytes(&any));
    let from_json: AnyModel<usize> = serde_json::from_str(&serde_json::to_string(&any).unwrap()).unwrap();
    assert_eq!(bytes(&from_json), bytes(&any));
}

#[test]
fn every_version_1_file_opens() {
    let mut others = Vec::new();
    for entry in path("fixtures/v1").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let (name, file) =
            (path.file_stem().unwrap().to_str().unwrap(), ModelFile::read_path(&path).unwrap());
        if name.starts_with("step_") {
            let (step, x, then): (AnyStep, Array2<f64>, Array2<f64>) = load_model(&path).unwrap();
            assert_close(&step.transform(&x).unwrap().into_dense(), &then, 1e-12);
        } else if let Ok(model) = file.model::<AnyLabel>() {
            let row = vec![0.5; model.feature_count().unwrap()];
            let predictor = Predictor::new(&model).unwrap();
            let label = predictor.predict(&row[..], &mut predictor.scratch()).unwrap();
            assert_eq!(*label, model.predict(column(&row).t()).unwrap()[0], "{name}");
        } else {
            others.push(format!("{name}: {}", file.to_string().split(',').next().unwrap()));
        }
    }
    others.sort();
    let expected = [
        "count_step: (Then<CountVectorizer",
        "count_vectorizer: (CountVectorizer",
        "hashing_step: (HashingVectorizer",
        "hashing_vectorizer: (HashingVectorizer",
        "number_and_category_columns: (Beside<Then<NumberColumns",
        "one_class: (OneClassSvm",
        "one_class_pipeline: (Pipeline<TableEncoder",
        "schema_codes: (CsvSchema",
        "schema_dummies: (CsvSchema",
        "schema_step: (CsvSchema",
        "table_encoder: (TableEncoder",
    ];
    assert_eq!(others, expected);
}

#[test]
fn a_file_says_what_it_holds() {
    let file = ModelFile::read_path(path("fixtures/v1/schema.model")).unwrap();
    assert_eq!(file.to_string(), "(CsvSchema, LogisticRegression with String labels)");
    assert!(file.part::<CsvSchema>().is_some() && file.pipeline::<String>().unwrap().accepts_records());
    assert_fails(file.model::<i32>(), "holds (CsvSchema, LogisticRegression with String labels)");
    assert_fails(load_model::<AnyModel<String>>(path("fixtures/v1/schema.model")), "`ModelFile`");

    let saved =
        bytes(&fitted(Pipeline::new(UnitRows::new(), Svc::new()), column(&[-1.0, 2.0]), [true, false]));
    assert_fails(read_model::<Svc<bool>>(&saved[..]), "holds Pipeline<UnitRows, Svc> with bool labels");
    assert_fails(read_model::<AnyStep>(&saved[..]), "`Pipeline` is not a step");
    assert_fails(ModelFile::read(&bytes(&UnitRows::new())[..]).unwrap().model::<i32>(), "no classifier");

    let long = bytes(&fitted(Svc::new(), column(&[-1.0, 2.0]), [1i128, 2]));
    assert_fails(read_model::<AnyModel<AnyLabel>>(&long[..]), "labels are i128");
}

/// A whole file around any MessagePack.
fn file_of(payload: &[u8]) -> Vec<u8> {
    let mut file = [&b"maxmargin\x01\0\0\0"[..], &(payload.len() as u64).to_le_bytes(), payload].concat();
    file.extend(crc32fast::hash(&file).to_le_bytes());
    file
}

#[test]
fn endless_nesting_and_huge_lengths_are_refused() {
    let wrapper = b"\x81\xabThresholded\x81\xa5model";
    assert_fails(read_model::<AnyModel<i32>>(&file_of(&wrapper.repeat(100_000))[..]), "nested more than 128");
    let longest_list = b"\x81\xaeStandardScaler\x81\xa6fitted\x81\xa6scales\xdd\xff\xff\xff\xff";
    for payload in [&wrapper.repeat(100_000)[..], &[0x91; 100_000], longest_list] {
        let file = file_of(payload);
        assert!(read_model::<IgnoredAny>(&file[..]).is_err() && read_model::<AnyStep>(&file[..]).is_err());
        assert!(ModelFile::read(&file[..]).unwrap().model::<AnyLabel>().is_err());
    }
}

/// Parts that load one by one may still not belong together.
#[test]
fn a_changed_model_scores_or_refuses() {
    for Animal { name, model, x } in zoo().into_iter().filter(|animal| !animal.name.contains("custom")) {
        let (row, text) = (x.row(0).to_vec(), serde_json::to_value(&model).unwrap());
        for changed in mutations(&text)
            .into_iter()
            .filter_map(|text| serde_json::from_value::<AnyModel<usize>>(text).ok())
        {
            let Ok(predictor) = Predictor::new(&changed) else { continue };
            let scratch = &mut predictor.scratch();
            let count = predictor.predict_proba(&row[..], scratch).map(<[f64]>::len);
            assert!(count.map_or(true, |count| count == predictor.classes().len()), "{name}");
            if let (Ok(label), Ok(labels)) =
                (predictor.predict(&row[..], scratch), changed.predict(column(&row).t()))
            {
                assert_eq!(*label, labels[0], "{name}");
            }
        }
    }
}

#[test]
fn a_model_too_deep_to_load_is_not_saved() {
    use maxmargin::{AnyStep, io::write_model};
    let nested = |depth| {
        (0..depth).fold(AnyStep::from(StandardScaler::new()), |all, _| all.then(StandardScaler::new()).into())
    };
    assert_fails(write_model(&nested(130), Vec::new()), "nested more than 128");
    let mut bytes = Vec::new();
    write_model(&nested(50), &mut bytes).unwrap();
    read_model::<AnyStep>(&bytes[..]).unwrap();
}

#[test]
fn a_model_with_a_note_loads_alone_but_not_one_with_a_step() {
    use maxmargin::io::{read_model, write_model};
    let ((x, y), [mut noted, mut scaled]) = (noisy(30, 2, 1.0, 0), [Vec::new(), Vec::new()]);
    let model = fitted(Svc::new(), &x, &y);
    write_model(&(&model, "a note"), &mut noted).unwrap();
    assert_eq!(scores(&read_model::<AnyModel<usize>>(&noted[..]).unwrap(), &x), scores(&model, &x));
    write_model(&(&model, StandardScaler::new()), &mut scaled).unwrap();
    assert_fails(read_model::<Svc<usize>>(&scaled[..]), "StandardScaler");
}
