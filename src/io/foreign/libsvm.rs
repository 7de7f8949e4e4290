//! LIBSVM's model file.
//!
//! Support vectors are grouped by class, and each has a coefficient for every other class: in the
//! pair (i, j), those of class i use column j − 1 and those of class j use column i.

use std::{
    io::{Read, Write},
    path::Path,
};

use ndarray::Array2;

use super::{Header, expect_end, integer_labels, joined, numbers_of_row};
use crate::{
    classifier::{
        Classifier,
        classes::Label,
        decomposition::{MAX_PAIRED_CLASSES, class_pairs},
        samples::rows_by_class,
    },
    error::{Error, Result, require},
    files::{read_file, write_buffered, write_file},
    io::{SvmlightFormat, lines::Lines, svmlight::write_entries},
    linalg::{CsrMatrix, MAX_COLUMNS, features::AsFeatures},
    svm::{Kernel, Machine, Svc, kernel::function::Kind, model::Model, svc::Fitted},
};

const MAX_SUPPORT_VECTORS: usize = 100_000_000;
const KEYWORDS: [&str; 13] = [
    "svm_type",
    "kernel_type",
    "degree",
    "gamma",
    "coef0",
    "nr_class",
    "total_sv",
    "rho",
    "label",
    "probA",
    "probB",
    "prob_density_marks",
    "nr_sv",
];

/// Loads a classifier that `svm-train` wrote. The file does not hold the number of columns, so
/// `width` gives it. The model predicts as `svm-predict` does, ties included.
///
/// The file has no C and no training rows either: support indices count its own rows, and a new
/// `fit` would use the default C. Its probability model, if any, is not used.
///
/// # Errors
/// A file that is not a whole C-SVC or ν-SVC model, or has an index past `width`.
pub fn load_libsvm_model<L: Label + TryFrom<i32>>(path: impl AsRef<Path>, width: usize) -> Result<Svc<L>> {
    read_file(path.as_ref(), |file| read_libsvm_model(file, width))
}

/// [`load_libsvm_model`], from any source.
///
/// ```
/// use maxmargin::{io::read_libsvm_model, ndarray::array, prelude::*};
///
/// let file = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1\nlabel 3 7\nnr_sv 1 1\nSV\n0.5 1:2\n-0.5\n";
/// assert_eq!(read_libsvm_model::<i32>(file.as_bytes(), 1)?.predict(&array![[5.0]])?[0], 3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`load_libsvm_model`].
pub fn read_libsvm_model<L: Label + TryFrom<i32>>(source: impl Read, width: usize) -> Result<Svc<L>> {
    require((1..=MAX_COLUMNS).contains(&width), "the width", width, &format!("from 1 to {MAX_COLUMNS}"))?;
    let mut lines = Lines::new(source);
    let header = Header::read(&mut lines, &KEYWORDS, "SV", "LIBSVM")?;
    if !matches!(header.text("svm_type")?, b"c_svc" | b"nu_svc") {
        return Err(header.error("svm_type", "is not a classifier's; only c_svc and nu_svc can be loaded"));
    }
    let (kernel, classes) = (read_kernel(&header)?, header.classes::<L>(MAX_PAIRED_CLASSES)?);
    let (order, total) = (&classes.file_order, header.count("total_sv", 0, MAX_SUPPORT_VECTORS)?);
    let sizes: Vec<usize> =
        header.integers("nr_sv", order.len(), 0, total)?.into_iter().map(|size| size as usize).collect();
    if sizes.iter().sum::<usize>() != total {
        return Err(header.error("nr_sv", "does not add up to `total_sv`; save the model again"));
    }
    let offsets = header.numbers("rho", class_pairs(order.len()).count())?;

    let (precomputed, format) = (kernel.kind == Kind::Precomputed, SvmlightFormat::new().with_width(width));
    let format = if precomputed { format.with_index_base(0) } else { format };
    let (mut support, mut coefficients) = (CsrMatrix::with_capacity(width, 0), Vec::new());
    for _ in 0..total {
        let (numbers, entries) = numbers_of_row(&mut lines, order.len() - 1)?;
        format.read_entries(entries, &mut support).map_err(|reason| lines.error(reason))?;
        coefficients.push(numbers);
        if precomputed
            && !matches!(support.row(support.nrows() - 1), ([0], [row]) if row.fract() == 0.0 && (1.0..=width as f64).contains(row))
        {
            return Err(
                lines.error(format!("it must name one of {width} training rows, as 0:row; check the width"))
            );
        }
    }
    expect_end(&mut lines)?;

    let in_file: Vec<usize> =
        sizes.iter().enumerate().flat_map(|(class, &size)| std::iter::repeat_n(class, size)).collect();
    let members = rows_by_class(&in_file, order.len());
    let machine = |((i, j), rho): ((usize, usize), f64)| {
        let sign = if order[i] > order[j] { 1.0 } else { -1.0 };
        let terms = [(i, j - 1), (j, i)]
            .into_iter()
            .flat_map(|(class, column)| members[class].iter().map(move |&row| (row, column)));
        let terms =
            terms.map(|(row, column)| (row, sign * coefficients[row][column])).filter(|term| term.1 != 0.0);
        let (positions, coefficients): (Vec<_>, _) = terms.unzip();
        let classes = (order[i].min(order[j]), order[i].max(order[j]));
        Machine {
            classes,
            support_indices: positions.clone(),
            positions,
            coefficients,
            intercept: -sign * rho,
            squared_norm: None,
        }
    };
    let mut machines: Vec<Machine> = class_pairs(order.len()).zip(offsets).map(machine).collect();
    machines.sort_by_key(Machine::classes);
    let model = Model {
        kernel: kernel.clone(),
        width,
        support_indices: (0..total).collect(),
        support_classes: in_file.iter().map(|&class| order[class]).collect(),
        support_columns: support
            .values()
            .iter()
            .filter(|_| precomputed)
            .map(|row| *row as usize - 1)
            .collect(),
        support: if precomputed { Array2::zeros((0, width)).into() } else { support.into() },
        machines,
        scorer: Default::default(),
    };
    Ok(Svc { fitted: Some(Fitted { classes, model, report: None }), ..Svc::new().with_kernel(kernel) })
}

fn read_kernel(header: &Header) -> Result<Kernel> {
    let shaped = |kernel: Kernel| {
        Ok::<_, Error>(kernel.with_gamma(header.number("gamma")?).with_coef0(header.number("coef0")?))
    };
    let kernel = match header.text("kernel_type")? {
        b"linear" => Kernel::linear(),
        b"polynomial" => shaped(Kernel::polynomial(header.count("degree", 1, 1000)? as u32))?,
        b"rbf" => Kernel::rbf().with_gamma(header.number("gamma")?),
        b"sigmoid" => shaped(Kernel::sigmoid())?,
        b"precomputed" => Kernel::precomputed(),
        _ => return Err(header.error("kernel_type", "is none of LIBSVM's five; save the model again")),
    };
    kernel.validate().map(|()| kernel)
}

/// Writes a file that `svm-predict` reads. It gives the same labels, except that a tied vote goes to
/// the smallest label there.
///
/// ```
/// use maxmargin::{datasets, io, prelude::*};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("file");
/// let (x, y) = datasets::moons(50, 0.1, 0);
/// let mut svc = Svc::new();
/// svc.fit(&x, &y)?;
/// io::save_libsvm_model(&svc, &path)?;
/// assert_eq!(io::load_libsvm_model::<usize>(&path, 2)?.predict(&x)?, svc.predict(&x)?);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// No fit, a custom kernel, labels that are not integers, or a failure to write.
pub fn save_libsvm_model<L: Label>(svc: &Svc<L>, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_libsvm_model(svc, out))
}

/// [`save_libsvm_model`], to any destination.
///
/// # Errors
/// As [`save_libsvm_model`].
pub fn write_libsvm_model<L: Label>(svc: &Svc<L>, out: impl Write) -> Result<()> {
    let (Fitted { model, .. }, count) = (svc.fitted.as_ref().ok_or(Error::NotFitted)?, svc.classes()?.len());
    let (kernel, members) = (&model.kernel, rows_by_class(&model.support_classes, count));
    if let Kind::Custom(_) = kernel.kind {
        return Err(Error::unsupported("LIBSVM has no custom kernels", "use `Kernel::precomputed`"));
    }
    let mut header = format!("svm_type c_svc\nkernel_type {}\n", kernel.name().to_lowercase());
    header.extend(kernel.degree().map(|degree| format!("degree {degree}\n")));
    header.extend(kernel.gamma().map(|gamma| format!("gamma {gamma:?}\n")));
    header.extend(kernel.coef0().map(|coef0| format!("coef0 {coef0:?}\n")));
    // The labels ascend and the first is positive, so every score changes sign.
    let (offsets, labels, sizes) =
        (joined(model.intercepts()), integer_labels(svc.classes()?)?, joined(members.iter().map(Vec::len)));
    let total = model.support_classes.len();
    header +=
        &format!("nr_class {count}\ntotal_sv {total}\nrho {offsets}\nlabel {labels}\nnr_sv {sizes}\nSV\n");

    let mut coefficients = Array2::<f64>::zeros((total, count - 1));
    for Machine { classes: (i, j), positions, coefficients: values, .. } in &model.machines {
        for (&row, value) in positions.iter().zip(values) {
            coefficients[[row, if model.support_classes[row] == *i { j - 1 } else { *i }]] = -value;
        }
    }
    let support = model.support.as_features();
    let write = |out: &mut dyn Write| {
        let mut reader = support.reader();
        out.write_all(header.as_bytes())?;
        members.iter().flatten().try_for_each(|&row| {
            out.write_all(joined(coefficients.row(row)).as_bytes())?;
            match model.support_columns.get(row) {
                Some(column) => writeln!(out, " 0:{}", column + 1),
                None => write_entries(out, reader.row(row), 1),
            }
        })
    };
    write_buffered(out, write)
}
