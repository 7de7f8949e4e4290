//! LIBSVM's and LIBLINEAR's model files, against what their own programs wrote and predicted.

use std::path::PathBuf;

use maxmargin::{
    io::*,
    ndarray::{Array2, array},
    prelude::*,
};

use crate::common::*;

const DATA: [&str; 3] = ["smaller_first", "larger_first", "three"];

fn file(name: &str) -> PathBuf {
    path(&format!("fixtures/foreign/{name}"))
}

fn numbers(name: &str) -> Vec<f64> {
    std::fs::read_to_string(file(name))
        .unwrap()
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect()
}

#[test]
fn imported_models_predict_as_their_libraries_do() {
    for data in DATA {
        let (x, _) = load_svmlight(file(&format!("{data}.data"))).unwrap();
        let check = |name: String, model: Box<dyn Classifier<f64>>| {
            assert_eq!(model.predict(&x).unwrap().to_vec(), numbers(&format!("{name}.labels")), "{name}");
        };
        for name in (0..4).map(|kernel| format!("{data}.{kernel}.libsvm")) {
            // Through our own format too, which must keep the rule for ties.
            let mut bytes = Vec::new();
            write_model(&load_libsvm_model::<f64>(file(&name), 2).unwrap(), &mut bytes).unwrap();
            check(name, Box::new(read_model::<Svc<f64>>(&bytes[..]).unwrap()));
        }
        for name in [0, 3, 4].map(|solver| format!("{data}.{solver}.liblinear")) {
            check(name.clone(), load_liblinear_model(file(&name)).unwrap().into_classifier());
        }
    }
}

#[test]
fn liblinear_probabilities_are_normalised_sigmoids() {
    let ((x, _), theirs) = (load_svmlight(file("three.data")).unwrap(), numbers("three.probabilities"));
    let ours = load_liblinear_model::<i32>(file("three.0.liblinear"))
        .unwrap()
        .into_classifier()
        .predict_proba(&x)
        .unwrap();
    let (labels, rows) = theirs.split_at(3);
    for (ours, theirs) in ours.outer_iter().zip(rows.chunks(4)) {
        assert_close(labels.iter().map(|&label| &ours[label as usize]), &theirs[1..], 1e-5);
    }
}

#[test]
fn libsvm_probabilities_are_those_of_svm_predict_and_survive_an_export() {
    for data in DATA.into_iter().chain(["three_shuffled"]) {
        let (x, _) = load_svmlight(file(&format!("{data}.data"))).unwrap();
        let model = load_libsvm_model::<i32>(file(&format!("{data}.b.libsvm")), 2).unwrap();
        let theirs = numbers(&format!("{data}.b.probabilities"));
        let (labels, rows) = theirs.split_at(model.classes().unwrap().len());
        for (at, &label) in labels.iter().enumerate() {
            let column = rows.iter().skip(at + 1).step_by(labels.len() + 1);
            assert_close(&model.probabilities_for(&x, &(label as i32)).unwrap(), column, 1e-6);
        }
        let mut exported = Vec::new();
        write_libsvm_model(&model, &mut exported).unwrap();
        // The order of the labels moves where LIBSVM's coupling stops.
        assert_close(
            &read_libsvm_model::<i32>(&exported[..], 2).unwrap().predict_proba(&x).unwrap(),
            &model.predict_proba(&x).unwrap(),
            5e-3,
        );
    }
}

#[test]
fn indices_from_0_go_both_ways() {
    let format = SvmlightFormat::new().with_index_base(0).with_width(2);
    let (x, _) = format.read_path(file("zero_based.data")).unwrap();
    assert_fails(
        load_libsvm_model::<f64>(file("zero_based.libsvm"), 2),
        "through a `SvmlightFormat` `with_index_base(0)`",
    );
    let model = format.load_libsvm_model::<f64>(file("zero_based.libsvm")).unwrap();
    assert_eq!(model.predict(&x).unwrap().to_vec(), numbers("zero_based.libsvm.labels"));
    let mut exported = Vec::new();
    format.write_libsvm_model(&model, &mut exported).unwrap();
    let text = String::from_utf8(exported).unwrap();
    assert!(text.contains(" 0:") && !text.contains(" 2:"));
}

#[test]
fn the_serial_column_of_a_precomputed_kernel_is_no_kernel_value() {
    let data = &b"1 0:1 1:1\n-1 0:2 2:1\n"[..];
    let model = &b"svm_type c_svc\nkernel_type precomputed\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\nnr_sv 1 1\nSV\n1 0:1\n-1 0:2\n"[..];
    assert_fails(SvmlightFormat::new().read(data), "with_serial_column");
    let (x, _) = SvmlightFormat::new().with_index_base(0).read(data).unwrap();
    assert_fails(read_libsvm_model::<f64>(model, 3).unwrap().predict(&x), "serial numbers");
    assert_fails(read_libsvm_model::<f64>(model, 3).unwrap().pairwise_scores(&x), "serial numbers");
    let format = SvmlightFormat::new().with_serial_column(true);
    let (x, y) = format.read(data).unwrap();
    assert_eq!(read_libsvm_model::<f64>(model, 2).unwrap().predict(&x).unwrap(), y);
    let mut written = Vec::new();
    format.write(&x, &y, &mut written).unwrap();
    assert_eq!(written, b"1 0:1 1:1.0\n-1 0:2 2:1.0\n");
}

#[test]
fn a_one_class_model_refuses_the_serial_column_too() {
    let data = &b"1 0:1 1:0.25 2:1\n1 0:2 1:1 2:0.25\n"[..];
    let model =
        &b"svm_type one_class\nkernel_type precomputed\nnr_class 2\ntotal_sv 1\nrho 0.5\nSV\n1 0:1\n"[..];
    let of_width =
        |width| SvmlightFormat::new().with_width(width).read_libsvm_one_class_model(model).unwrap();
    let (x, _) = SvmlightFormat::new().with_index_base(0).read(data).unwrap();
    assert_fails(of_width(3).predict(&x), "serial numbers");
    let (x, _) = SvmlightFormat::new().with_serial_column(true).read(data).unwrap();
    assert_eq!(of_width(2).decision_function(&x).unwrap(), array![-0.25, 0.5]);
}

#[test]
fn tied_votes_go_to_the_earliest_label() {
    let text = "svm_type c_svc\nkernel_type linear\nnr_class 3\ntotal_sv 0\nrho -0.1 9 -5\nlabel 2 3 1\nnr_sv 0 0 0\nSV\n";
    assert_eq!(
        read_libsvm_model::<i32>(text.as_bytes(), 1).unwrap().predict(column(&[0.0])).unwrap(),
        array![2]
    );
}

#[test]
fn exported_models_import_with_the_same_scores() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model");
    for data in DATA {
        let (x, y) = load_svmlight(file(&format!("{data}.data"))).unwrap();
        let x = x.to_dense();
        let kernels = [Kernel::linear(), Kernel::polynomial(2), Kernel::rbf(), Kernel::sigmoid()]
            .map(|kernel| (kernel, x.clone()));
        for (kernel, x) in kernels.into_iter().chain([(Kernel::precomputed(), x.dot(&x.t()))]) {
            let svc = fitted(Svc::new().with_kernel(kernel), &x, &y);
            save_libsvm_model(&svc, &model).unwrap();
            let imported = load_libsvm_model::<f64>(&model, x.ncols()).unwrap();
            assert_close(&imported.pairwise_scores(&x).unwrap(), &svc.pairwise_scores(&x).unwrap(), 1e-9);
        }
        let (logistic, svm) = (fitted(LogisticRegression::new(), &x, &y), fitted(LinearSvc::new(), &x, &y));
        for (exported, expected) in
            [(LiblinearModel::from(&logistic), scores(&logistic, &x)), ((&svm).into(), scores(&svm, &x))]
        {
            save_liblinear_model(exported, &model).unwrap();
            assert_eq!(scores(&load_liblinear_model::<f64>(&model).unwrap().into_classifier(), &x), expected);
        }
    }
    assert_fails(
        save_libsvm_model(&fitted(Svc::new(), Array2::<f64>::eye(2), ["a", "b"]), &model),
        "not a 32-bit integer",
    );
}

#[test]
fn broken_files_give_the_line_and_the_cause() {
    let good = "svm_type c_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 1\nlabel 3 7\nnr_sv 1 1\nSV\n0.5 1:2\n-0.5\n";
    for (from, to, words) in [
        ("total_sv 2", "total_sv 1000000000", "line 5: `total_sv` is 1000000000"),
        ("c_svc", "epsilon_svr", "not a classifier's"),
        ("gamma 1\n", "", "`gamma` is missing"),
        ("3 7", "3 3", "twice"),
        ("rho 1", "rho 1 2", "2 values where 1"),
        ("1 1\nSV", "2 1\nSV", "does not add up"),
        ("-0.5\n", "-0.", "ends before its last row"),
        ("-0.5\n", "", "ends before its last row"),
        ("-0.5\n", "-0.5\n1\n", "more rows"),
        ("1:2", "9:2", "line 10: \"9:2\" is past the width"),
    ] {
        assert_fails(read_libsvm_model::<i32>(good.replace(from, to).as_bytes(), 1), words);
    }
    assert_fails(read_liblinear_model::<i32>(good.as_bytes()), "check that this is a LIBLINEAR model");
    let huge = "solver_type L2R_LR\nnr_class 2\nlabel 3 7\nnr_feature 99999999\nbias 1\nw\n1\n";
    assert_fails(read_liblinear_model::<i32>(huge.as_bytes()), "ends before its last row");
}

#[test]
fn a_precomputed_kernel_refuses_indices_from_0_and_rows_out_of_order() {
    let model = &b"svm_type c_svc\nkernel_type precomputed\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\nnr_sv 1 1\nSV\n1 0:1\n-1 0:2\n"[..];
    assert_fails(
        SvmlightFormat::new().with_index_base(0).with_width(3).read_libsvm_model::<i32>(model),
        "with_serial_column",
    );
    let shuffled = &b"-1 0:3 1:-2 2:-1 3:1\n1 0:1 1:4 2:2 3:-2\n1 0:2 1:2 2:1 3:-1\n"[..];
    let (x, y) = SvmlightFormat::new().with_serial_column(true).read(shuffled).unwrap();
    assert_fails(Svc::new().with_kernel(Kernel::precomputed()).fit(&x, &y), "serial numbers");
}

#[test]
fn a_softmax_is_exported_without_probabilities() {
    let (x, y) = overlapping(60, 3, 3, 1.0, 0);
    let (model, mut file) = (fitted(LogisticRegression::new(), &x, &y), Vec::new());
    write_liblinear_model(&model, &mut file).unwrap();
    let loaded = read_liblinear_model::<usize>(&file[..]).unwrap().into_classifier();
    assert!(!loaded.supports_probabilities());
    assert_eq!(loaded.predict(&x).unwrap(), model.predict(&x).unwrap());
}

/// Writes models of unscaled rows, with those rows and their labels. `.ci/exports` then gives them to LIBSVM's and LIBLINEAR's own programs.
#[test]
fn models_of_unscaled_rows_are_exported_exactly_or_refused() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("exports");
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    for (classes, (offset, unit)) in [2, 3]
        .into_iter()
        .flat_map(|classes| [(2024e4, 30.0), (1.7e9, 1e6), (1.7e12, 1e10)].map(|column| (classes, column)))
    {
        let (mut x, y) = overlapping(150, 4, classes, 1.0, 0);
        x.column_mut(3).mapv_inplace(|value| (offset + unit * value).round());
        let export = |kind: &str, labels: Vec<f64>, save: &dyn Fn(&PathBuf) -> maxmargin::Result<()>| {
            let model = folder.join(format!("{classes}_{offset}_{kind}"));
            save(&model).unwrap();
            SvmlightFormat::new().write_path(&x, labels, model.with_extension("data")).unwrap();
            model
        };
        let numbers = |labels: maxmargin::ndarray::Array1<usize>| labels.mapv(|class| class as f64).to_vec();
        for (name, kernel) in [("linear", Kernel::linear()), ("rbf", Kernel::rbf())] {
            let svc = fitted(Svc::new().with_kernel(kernel.clone()), &x, &y);
            let file =
                export(&format!("{name}.libsvm"), vec![0.0; 150], &|path| save_libsvm_model(&svc, path));
            // Tied votes go to the smallest label in the file.
            let imported = load_libsvm_model::<usize>(&file, 4).unwrap();
            assert_close(&imported.pairwise_scores(&x).unwrap(), &svc.pairwise_scores(&x).unwrap(), 1e-6);
            export(&format!("{name}.libsvm"), numbers(imported.predict(&x).unwrap()), &|_| Ok(()));

            let mut novelty = maxmargin::svm::OneClassSvm::new().with_kernel(kernel).with_nu(0.3);
            novelty.fit(&x).unwrap();
            let sides = novelty.predict(&x).unwrap().mapv(f64::from).to_vec();
            export(&format!("{name}_one_class.libsvm"), sides, &|path| {
                save_libsvm_one_class_model(&novelty, path)
            });
        }
        let (logistic, svm) = (fitted(LogisticRegression::new(), &x, &y), fitted(LinearSvc::new(), &x, &y));
        export("logistic.liblinear", numbers(logistic.predict(&x).unwrap()), &|path| {
            save_liblinear_model(&logistic, path)
        });
        export("svm.liblinear", numbers(svm.predict(&x).unwrap()), &|path| save_liblinear_model(&svm, path));

        let mut cubic = Svc::new().with_kernel(Kernel::polynomial(3)).with_max_iterations(1000);
        cubic.fit(&x, &y).unwrap();
        if let Err(error) = save_libsvm_model(&cubic, folder.join(format!("{classes}_{offset}_cubic.libsvm")))
        {
            assert!(error.to_string().contains("scale the features"), "{error}");
        } else {
            let imported =
                load_libsvm_model::<usize>(folder.join(format!("{classes}_{offset}_cubic.libsvm")), 4)
                    .unwrap();
            export("cubic.libsvm", numbers(imported.predict(&x).unwrap()), &|_| Ok(()));
        }
    }
}
