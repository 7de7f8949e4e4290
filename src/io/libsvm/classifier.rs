//! Reads and writes LIBSVM's model file for a classifier.
//!
//! Support vectors are grouped by class, and each has a coefficient for every other class. For the pair of classes (i,
//! j), the vectors of class i use column j − 1 and those of class j use column i.

use std::{
    io::{Read, Write},
    path::Path,
};

use super::{
    Header,
    export::{self, Vectors},
    integer_labels, joined,
    support::{self, Support},
};
use crate::{
    classifier::{
        Classifier,
        pairs::{MAX_PAIRED_CLASSES, class_pairs},
        samples::rows_by_class,
    },
    error::{Error, Result},
    io::{SvmlightFormat, input::lines::Lines},
    kernel::fitted::{machine::Machine, model::Model},
    labels::classes::Label,
    svm::{Svc, svc::Fitted},
    util::{
        atomic_file::{read_file, write_file},
        memory::require_memory,
        sorting::sort_by_number,
    },
};

/// Loads a classifier from a model file that LIBSVM's `svm-train` wrote. The file does not store the number of feature
/// columns, so `width` gives it.
///
/// The model predicts the same labels as `svm-predict`, including ties. A model trained with `svm-train -b 1` gives the
/// probabilities of `svm-predict -b 1`. The file stores neither C nor the training rows, so the support indices refer
/// to the support vectors in the file, and a new `fit` would use the default C.
///
/// If the training data's indices started at 0, use [`SvmlightFormat::load_libsvm_model`].
///
/// # Errors
/// - [`Error::Parse`] if the text is not a complete C-SVC or ν-SVC model, has a label that `L` cannot hold, or has a
///   feature index beyond the width.
/// - [`Error::InvalidParameter`] if `width` is not between 1 and 100,000,000.
/// - [`Error::Io`] if the file cannot be read.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
#[doc(alias = "svm_load_model")]
pub fn load_libsvm_model<L: Label + TryFrom<i32>>(path: impl AsRef<Path>, width: usize) -> Result<Svc<L>> {
    read_file(path.as_ref(), |file| read_libsvm_model(file, width))
}

/// Reads a LIBSVM classifier with `width` feature columns from `source`. [`load_libsvm_model`] reads from a path, and
/// describes the resulting model.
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
/// - [`Error::Parse`] if the text is not a complete C-SVC or ν-SVC model, has a label that `L` cannot hold, or has a
///   feature index beyond the width.
/// - [`Error::InvalidParameter`] if `width` is not between 1 and 100,000,000.
/// - [`Error::Io`] if reading from `source` fails.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
pub fn read_libsvm_model<L: Label + TryFrom<i32>>(source: impl Read, width: usize) -> Result<Svc<L>> {
    SvmlightFormat::new().with_width(width).read_libsvm_model(source)
}

/// A LIBSVM model uses the same feature indices as its training file. These methods take the index base and the width
/// from the format.
///
/// ```
/// use maxmargin::{io::SvmlightFormat, prelude::*};
///
/// let format = SvmlightFormat::new().with_index_base(0).with_width(2);
/// let (x, y) = format.read(&b"1 0:1\n-1 1:1"[..])?;
/// let mut svc = Svc::new();
/// svc.fit(&x, &y)?;
/// let mut file = Vec::new();
/// format.write_libsvm_model(&svc, &mut file)?;
/// assert_eq!(format.read_libsvm_model::<f64>(&file[..])?.predict(&x)?, y);
/// # Ok::<(), maxmargin::Error>(())
/// ```
impl SvmlightFormat {
    /// Loads a LIBSVM classifier that was trained on data with this format's width and index base. The function
    /// [`load_libsvm_model`] describes the resulting model.
    ///
    /// # Errors
    /// - [`Error::Parse`] if the text is not a complete C-SVC or ν-SVC model, has a label that `L` cannot hold, or has
    ///   a feature index beyond the width.
    /// - [`Error::InvalidParameter`] if the format's width is not set, or its width or index base is invalid.
    /// - [`Error::Unsupported`] if the kernel is precomputed and the index base is 0.
    /// - [`Error::Io`] if the file cannot be read.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    pub fn load_libsvm_model<L: Label + TryFrom<i32>>(&self, path: impl AsRef<Path>) -> Result<Svc<L>> {
        read_file(path.as_ref(), |file| self.read_libsvm_model(file))
    }

    /// Reads from `source` a LIBSVM classifier that was trained on data with this format's width and index base. The
    /// function [`load_libsvm_model`] describes the resulting model.
    ///
    /// # Errors
    /// - [`Error::Parse`] if the text is not a complete C-SVC or ν-SVC model, has a label that `L` cannot hold, or has
    ///   a feature index beyond the width.
    /// - [`Error::InvalidParameter`] if the format's width is not set, or its width or index base is invalid.
    /// - [`Error::Unsupported`] if the kernel is precomputed and the index base is 0.
    /// - [`Error::Io`] if reading from `source` fails.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    pub fn read_libsvm_model<L: Label + TryFrom<i32>>(&self, source: impl Read) -> Result<Svc<L>> {
        read(source, self)
    }

    /// Saves `svc` as a LIBSVM model file for data with this format's index base. The function [`save_libsvm_model`]
    /// describes how LIBSVM's predictions can differ.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::Unsupported`] for a custom kernel, for labels that are not 32-bit integers, or for a polynomial
    ///   kernel on columns so large that rounding errors would decide the labels.
    /// - [`Error::Unsupported`] if the kernel is precomputed and the index base is 0.
    /// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if the file cannot be written.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    pub fn save_libsvm_model<L: Label>(&self, svc: &Svc<L>, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), |out| self.write_libsvm_model(svc, out))
    }

    /// Writes `svc` to `out` as a LIBSVM model for data with this format's index base. The function
    /// [`save_libsvm_model`] describes how LIBSVM's predictions can differ.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model is not fitted.
    /// - [`Error::Unsupported`] for a custom kernel, for labels that are not 32-bit integers, or for a polynomial
    ///   kernel on columns so large that rounding errors would decide the labels.
    /// - [`Error::Unsupported`] if the kernel is precomputed and the index base is 0.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if writing to `out` fails.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    pub fn write_libsvm_model<L: Label>(&self, svc: &Svc<L>, out: impl Write) -> Result<()> {
        write(svc, out, self)
    }
}

fn read<L: Label + TryFrom<i32>>(source: impl Read, format: &SvmlightFormat) -> Result<Svc<L>> {
    support::width(format)?;
    let mut lines = Lines::new(source)?;
    let header = support::read_header(&mut lines)?;
    if !matches!(header.text("svm_type")?, b"c_svc" | b"nu_svc") {
        let reason = "is not a classifier's; only c_svc and nu_svc can be loaded, and one_class by `load_libsvm_one_class_model`";
        return Err(header.error("svm_type", reason));
    }
    let classes = header.classes::<L>(MAX_PAIRED_CLASSES)?;
    let (order, total) = (&classes.file_order, support::count(&header)?);
    let sizes: Vec<usize> =
        header.integers("nr_sv", order.len(), 0, total)?.into_iter().map(|size| size as usize).collect();
    if sizes.iter().sum::<usize>() != total {
        return Err(header.error("nr_sv", "does not add up to `total_sv`; save the model again"));
    }
    require_memory("the model", 4 * order.len().pow(2))?;
    let offsets = header.numbers("rho", class_pairs(order.len()).count())?;
    let support = Support::read(&header, &mut lines, format, order.len() - 1)?;

    // Each coefficient is kept with two indices, in lists that grow by doubling.
    let terms: usize = support.coefficients.iter().flatten().filter(|&&beta| beta != 0.0).count();
    require_memory("the model", 5 * terms + 6 * total + offsets.len() * (size_of::<Machine>() / 4 + 24))?;
    let in_file: Vec<usize> =
        sizes.iter().enumerate().flat_map(|(class, &size)| std::iter::repeat_n(class, size)).collect();
    let members = rows_by_class(&in_file, order.len());
    let machine = |((i, j), rho): ((usize, usize), f64)| {
        let sign = if order[i] > order[j] { 1.0 } else { -1.0 };
        let terms = [(i, j - 1), (j, i)]
            .into_iter()
            .flat_map(|(class, column)| members[class].iter().map(move |&row| (row, column)));
        let terms = terms
            .map(|(row, column)| (row, sign * support.coefficients[row][column]))
            .filter(|term| term.1 != 0.0);
        let (positions, coefficients): (Vec<_>, _) = terms.unzip();
        let classes = (order[i].min(order[j]), order[i].max(order[j]));
        Machine {
            weights: None,
            iterations: None,
            classes,
            support_indices: positions.clone(),
            positions,
            coefficients,
            intercept: -sign * rho,
            squared_norm: None,
        }
    };
    let mut machines: Vec<Machine> = class_pairs(order.len()).zip(offsets).map(machine).collect();
    sort_by_number(&mut machines, |machine| pair_rank(machine.classes(), order.len()));
    let support_classes = in_file.iter().map(|&class| order[class]).collect();
    let model =
        Model { sigmoids: read_sigmoids(&header, order)?, ..support.into_model(support_classes, machines) };
    let unfitted = Svc::new().with_kernel(model.kernel.clone());
    Ok(Svc { fitted: Some(Fitted { classes, model, report: None }), ..unfitted })
}

/// A key that sorts the pairs of `classes` classes by their first class, and then by their second.
fn pair_rank((first, second): (usize, usize), classes: usize) -> f64 {
    (first * classes + second) as f64
}

/// The slope and intercept of each machine's log-odds, in this crate's order of pairs. Empty if the file has no
/// `probA`.
///
/// The file's `probA` and `probB` give the log-odds of the later class of a pair in the file's `order`, as a function
/// of the score for the earlier class.
fn read_sigmoids(header: &Header, order: &[usize]) -> Result<Vec<(f64, f64)>> {
    if !header.has("probA") {
        return Ok(Vec::new());
    }
    let count = class_pairs(order.len()).count();
    let numbers = header.numbers("probA", count)?.into_iter().zip(header.numbers("probB", count)?);
    let sorted = |((i, j), (a, b)): ((usize, usize), (f64, f64))| match (order[i], order[j]) {
        (first, second) if first < second => ((first, second), (-a, b)),
        (second, first) => ((first, second), (-a, -b)),
    };
    let mut sigmoids: Vec<_> = class_pairs(order.len()).zip(numbers).map(sorted).collect();
    sort_by_number(&mut sigmoids, |(pair, _)| pair_rank(*pair, order.len()));
    Ok(sigmoids.into_iter().map(|(_, sigmoid)| sigmoid).collect())
}

/// Saves `svc` as a model file for LIBSVM's `svm-predict`.
///
/// `svm-predict` gives the same labels, with two exceptions: it gives a tied vote to the smallest label, and it does
/// not ignore columns that were constant in training. For data whose indices start at 0, use
/// [`SvmlightFormat::save_libsvm_model`].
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
/// - [`Error::NotFitted`] if the model is not fitted.
/// - [`Error::Unsupported`] for a custom kernel, for labels that are not 32-bit integers, or for a polynomial kernel on
///   columns so large that rounding errors would decide the labels.
/// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::Io`] if the file cannot be written.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
#[doc(alias = "svm_save_model")]
pub fn save_libsvm_model<L: Label>(svc: &Svc<L>, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| write_libsvm_model(svc, out))
}

/// Writes `svc` to `out` in LIBSVM's model format. [`save_libsvm_model`] writes to a path, and describes how LIBSVM's
/// predictions can differ.
///
/// # Errors
/// - [`Error::NotFitted`] if the model is not fitted.
/// - [`Error::Unsupported`] for a custom kernel, for labels that are not 32-bit integers, or for a polynomial kernel on
///   columns so large that rounding errors would decide the labels.
/// - [`Error::Io`] if writing to `out` fails.
/// - [`Error::OutOfMemory`] if the system refuses the memory.
pub fn write_libsvm_model<L: Label>(svc: &Svc<L>, out: impl Write) -> Result<()> {
    write(svc, out, &SvmlightFormat::new())
}

fn write<L: Label>(svc: &Svc<L>, out: impl Write, format: &SvmlightFormat) -> Result<()> {
    let (Fitted { model, .. }, count) = (svc.fitted.as_ref().ok_or(Error::NotFitted)?, svc.classes()?.len());
    // The header has up to three numbers for each pair, as text.
    require_memory("the file's header", 32 * model.machines.len())?;
    let mut header = export::header("c_svc", model, format)?;
    let vectors = Vectors::of(model, count);
    // The labels are written in ascending order, and LIBSVM takes the first as positive, so every score changes sign.
    let (offsets, labels) = (joined(model.intercepts()), integer_labels(svc.classes()?)?);
    header += &format!("nr_class {count}\ntotal_sv {}\nrho {offsets}\nlabel {labels}\n", vectors.len());
    if !model.sigmoids.is_empty() {
        header += &format!("probA {}\n", joined(model.sigmoids.iter().map(|(slope, _)| -slope)));
        header += &format!("probB {}\n", joined(model.sigmoids.iter().map(|(_, intercept)| intercept)));
    }
    header += &format!("nr_sv {}\nSV\n", joined(vectors.by_class.iter().map(Vec::len)));
    vectors.write(out, &header, -1.0, format)
}
