//! The parts common to all of LIBSVM's model files: the kernel, and a line for each support vector.

use std::{io::Read, sync::Arc};

use ndarray::Array2;

use super::{Header, expect_end, numbers_of_row};
use crate::{
    error::{Error, Result, require},
    io::{SvmlightFormat, input::lines::Lines},
    kernel::{
        Kernel,
        fitted::{machine::Machine, model::Model},
        function::Kind,
    },
    linalg::{CsrMatrix, MAX_COLUMNS},
    util::memory::require_memory,
};

/// The maximum `total_sv` that a file may declare. A larger count is a parse error.
const MAX_SUPPORT_VECTORS: usize = 100_000_000;
/// The keywords that the header of a LIBSVM model may have.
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

/// The validated number of feature columns in `format`. LIBSVM's model files do not store it.
pub(super) fn width(format: &SvmlightFormat) -> Result<usize> {
    format.validate()?;
    let width = format
        .width
        .ok_or_else(|| Error::invalid_parameter("the width", "not set", "given by `with_width`"))?;
    require((1..=MAX_COLUMNS).contains(&width), "the width", width, &format!("from 1 to {MAX_COLUMNS}"))
        .map(|()| width)
}

pub(super) fn read_header(lines: &mut Lines<impl Read>) -> Result<Header> {
    Header::read(lines, &KEYWORDS, "SV", "LIBSVM")
}

/// The number of support vectors that `header` declares.
pub(super) fn count(header: &Header) -> Result<usize> {
    header.count("total_sv", 0, MAX_SUPPORT_VECTORS)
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
        _ => {
            return Err(
                header.error("kernel_type", "is not one of LIBSVM's five kernels; save the model again")
            );
        }
    };
    kernel
        .validate()
        .map(|()| kernel)
        .map_err(|error| header.error("kernel_type", format_args!("is invalid: {error}")))
}

/// The kernel and the support vectors of a LIBSVM model file.
pub(super) struct Support {
    kernel: Kernel,
    /// The support vectors. For a precomputed kernel, each holds only the serial number of its training row.
    vectors: CsrMatrix,
    /// The dual coefficients at the start of each support vector's line.
    pub coefficients: Vec<Vec<f64>>,
}

impl Support {
    /// Reads the lines after the header. Each has `coefficients` numbers, followed by a support vector.
    pub(super) fn read(
        header: &Header,
        lines: &mut Lines<impl Read>,
        format: &SvmlightFormat,
        coefficients: usize,
    ) -> Result<Self> {
        let width = width(format)?;
        let mut support = Self {
            kernel: read_kernel(header)?,
            vectors: CsrMatrix::with_capacity(width, 0),
            coefficients: Vec::new(),
        };
        reject_serial_column(&support.kernel, format)?;
        let is_precomputed = support.kernel.kind == Kind::Precomputed;
        let format = SvmlightFormat::new().with_width(width).with_index_base(if is_precomputed {
            0
        } else {
            format.index_base
        });
        for row in 0..count(header)? {
            if row.is_power_of_two() {
                // The number of rows doubles before the next memory check.
                require_memory("the model", row * (coefficients.next_power_of_two() + 12))?;
            }
            let (numbers, entries) = numbers_of_row(lines, coefficients)?;
            let entries = Vec::from_iter(entries);
            support.vectors.reserve_row(entries.len())?;
            format
                .read_entries(entries.into_iter(), &mut support.vectors)
                .map_err(|reason| lines.error(reason))?;
            support.coefficients.push(numbers);
            let is_training_row = |row: &f64| row.fract() == 0.0 && (1.0..=width as f64).contains(row);
            if is_precomputed && !matches!(support.vectors.row(row), ([0], [row]) if is_training_row(row)) {
                return Err(lines
                    .error(format!("it must name one of {width} training rows, as 0:row; check the width")));
            }
        }
        expect_end(lines).map(|()| support)
    }

    pub(super) fn into_model(self, support_classes: Vec<usize>, machines: Vec<Machine>) -> Model {
        let Self { kernel, vectors, .. } = self;
        let width = vectors.ncols();
        let is_precomputed = kernel.kind == Kind::Precomputed;
        Model {
            kernel,
            width,
            support_indices: (0..vectors.nrows()).collect(),
            support_classes,
            support_columns: if is_precomputed {
                vectors.values().iter().map(|row| *row as usize - 1).collect()
            } else {
                Vec::new()
            },
            support: Arc::new(if is_precomputed { Array2::zeros((0, width)).into() } else { vectors.into() }),
            machines,
            sigmoids: Vec::new(),
            constants: Default::default(),
            scorer: Default::default(),
        }
    }
}

/// Rejects a precomputed kernel with an index base of 0. Column 0 is then the row's serial number, and would be
/// mistaken for a kernel value.
pub(super) fn reject_serial_column(kernel: &Kernel, format: &SvmlightFormat) -> Result<()> {
    if kernel.kind == Kind::Precomputed && format.index_base == 0 {
        return Err(Error::unsupported(
            "index 0 of a precomputed kernel's rows is their serial number, not a kernel value",
            "use a format `with_serial_column(true)`, and not `with_index_base(0)`",
        ));
    }
    Ok(())
}
