//! Reads and writes LIBSVM's model file for a one-class SVM (`svm-train -s 2`). It has no classes, and one coefficient
//! for each support vector.

use std::{
    io::{Read, Write},
    path::Path,
};

use super::{
    export::{self, Vectors},
    support::{self, Support},
};
use crate::{
    error::Result,
    io::{SvmlightFormat, input::lines::Lines},
    kernel::fitted::machine::Machine,
    svm::OneClassSvm,
    util::atomic_file::{read_file, write_file},
};

/// Loads a one-class SVM from a model file that `svm-train -s 2` wrote. The file does not store the number of feature
/// columns, so `width` gives it.
///
/// The file stores neither ν nor the training rows, so the support indices refer to the support vectors in the file. To
/// read from a stream, or for indices that start at 0, use [`SvmlightFormat::read_libsvm_one_class_model`].
///
/// # Errors
/// - [`Error::Parse`](crate::Error::Parse) if the text is not a complete one-class model, or has a feature index beyond
///   the width.
/// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if `width` is not between 1 and 100,000,000.
/// - [`Error::Io`](crate::Error::Io) if the file cannot be read.
/// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
pub fn load_libsvm_one_class_model(path: impl AsRef<Path>, width: usize) -> Result<OneClassSvm> {
    read_file(path.as_ref(), |file| SvmlightFormat::new().with_width(width).read_libsvm_one_class_model(file))
}

/// Saves a one-class SVM as a LIBSVM model file, from which `svm-predict` gives the same labels.
///
/// ```
/// use maxmargin::{datasets, io, svm::OneClassSvm};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("file");
/// let (x, _) = datasets::moons(50, 0.1, 0);
/// let mut svm = OneClassSvm::new();
/// svm.fit(&x)?;
/// io::save_libsvm_one_class_model(&svm, &path)?;
/// assert_eq!(io::load_libsvm_one_class_model(&path, 2)?.predict(&x)?, svm.predict(&x)?);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`](crate::Error::NotFitted) if the model is not fitted.
/// - [`Error::Unsupported`](crate::Error::Unsupported) for a custom kernel, or for a polynomial kernel on columns so
///   large that rounding errors would decide the labels.
/// - [`Error::Unsupported`](crate::Error::Unsupported) if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
/// - [`Error::Io`](crate::Error::Io) if the file cannot be written.
/// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
pub fn save_libsvm_one_class_model(svm: &OneClassSvm, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| SvmlightFormat::new().write_libsvm_one_class_model(svm, out))
}

impl SvmlightFormat {
    /// Reads from `source` a LIBSVM one-class model that was trained on data with this format's width and index base.
    /// [`load_libsvm_one_class_model`] describes the resulting model.
    ///
    /// # Errors
    /// - [`Error::Parse`](crate::Error::Parse) if the text is not a complete one-class model, or has a feature index
    ///   beyond the width.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the format's width is not set, or its width or
    ///   index base is invalid.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if the kernel is precomputed and the index base is 0.
    /// - [`Error::Io`](crate::Error::Io) if reading from `source` fails.
    /// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
    pub fn read_libsvm_one_class_model(&self, source: impl Read) -> Result<OneClassSvm> {
        support::width(self)?;
        let mut lines = Lines::new(source)?;
        let header = support::read_header(&mut lines)?;
        if header.text("svm_type")? != b"one_class" {
            return Err(
                header.error("svm_type", "is not one_class; load a classifier with `load_libsvm_model`")
            );
        }
        let intercept = -header.number("rho")?;
        let support = Support::read(&header, &mut lines, self, 1)?;
        let rows: Vec<usize> = (0..support.coefficients.len()).collect();
        let mut machine = Machine::of_rows((0, 1), &rows, support.coefficients.concat(), intercept, None)?;
        machine.support_indices.clone_from(&machine.positions);
        Ok(OneClassSvm::from_model(support.into_model(vec![0; rows.len()], vec![machine])))
    }

    /// Writes the one-class `svm` to `out` as a LIBSVM model for data with this format's index base.
    ///
    /// # Errors
    /// - [`Error::NotFitted`](crate::Error::NotFitted) if the model is not fitted.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) for a custom kernel, or for a polynomial kernel on columns
    ///   so large that rounding errors would decide the labels.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if the kernel is precomputed and the index base is 0.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the format's width or index base is invalid.
    /// - [`Error::Io`](crate::Error::Io) if writing to `out` fails.
    /// - [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the system refuses the memory.
    pub fn write_libsvm_one_class_model(&self, svm: &OneClassSvm, out: impl Write) -> Result<()> {
        let model = svm.model()?;
        let mut header = export::header("one_class", model, self)?;
        let vectors = Vectors::of(model, 2);
        header +=
            &format!("nr_class 2\ntotal_sv {}\nrho {:?}\nSV\n", vectors.len(), -model.machines[0].intercept);
        vectors.write(out, &header, 1.0, self)
    }
}
