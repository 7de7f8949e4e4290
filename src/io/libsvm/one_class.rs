//! LIBSVM's model file of `svm-train -s 2`. It has no classes, and one coefficient for each support vector.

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

/// Loads a model that `svm-train -s 2` wrote. The file does not hold the number of columns, so `width` gives it. Nor does it
/// hold ν or the training rows: support indices count its own rows.
///
/// For a stream, or for indices that start at 0, use [`SvmlightFormat::read_libsvm_one_class_model`].
///
/// # Errors
/// A file that is not a whole one-class model, or has an index past `width`.
pub fn load_libsvm_one_class_model(path: impl AsRef<Path>, width: usize) -> Result<OneClassSvm> {
    read_file(path.as_ref(), |file| SvmlightFormat::new().with_width(width).read_libsvm_one_class_model(file))
}

/// Writes a file from which `svm-predict` gives the same labels.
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
/// No fit, a custom kernel, or a failure to write.
pub fn save_libsvm_one_class_model(svm: &OneClassSvm, path: impl AsRef<Path>) -> Result<()> {
    write_file(path.as_ref(), |out| SvmlightFormat::new().write_libsvm_one_class_model(svm, out))
}

impl SvmlightFormat {
    /// [`load_libsvm_one_class_model`], from any source, for data of this width and index base.
    ///
    /// # Errors
    /// As that, or no width.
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

    /// [`save_libsvm_one_class_model`], to any destination, for data of this index base.
    ///
    /// # Errors
    /// As that.
    pub fn write_libsvm_one_class_model(&self, svm: &OneClassSvm, out: impl Write) -> Result<()> {
        let model = svm.model()?;
        let mut header = export::header("one_class", model, self)?;
        let vectors = Vectors::of(model, 2);
        header +=
            &format!("nr_class 2\ntotal_sv {}\nrho {:?}\nSV\n", vectors.len(), -model.machines[0].intercept);
        vectors.write(out, &header, 1.0, self)
    }
}
