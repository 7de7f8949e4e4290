//! What all of LIBSVM's model files have: a kernel, and then a line for each support vector.

use std::io::{Read, Write};

use ndarray::Array2;

use super::{Header, expect_end, joined, numbers_of_row};
use crate::{
    error::{Error, Result, require},
    files::write_buffered,
    io::{SvmlightFormat, lines::Lines, svmlight::write_entries},
    kernel::{
        Kernel,
        fitted::{machine::Machine, model::Model},
        function::Kind,
    },
    linalg::{CsrMatrix, MAX_COLUMNS, features::AsFeatures},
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

/// The number of columns, which no file holds.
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

/// The number of support vectors.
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
        _ => return Err(header.error("kernel_type", "is none of LIBSVM's five; save the model again")),
    };
    kernel
        .validate()
        .map(|()| kernel)
        .map_err(|error| header.error("kernel_type", format_args!("is refused: {error}")))
}

pub(super) struct Support {
    kernel: Kernel,
    /// For a precomputed kernel, each names its training row.
    vectors: CsrMatrix,
    /// The numbers before each vector.
    pub coefficients: Vec<Vec<f64>>,
}

impl Support {
    /// Reads the rest of the file, where each line starts with so many `coefficients`.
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
        let is_precomputed = support.kernel.kind == Kind::Precomputed;
        let format = SvmlightFormat::new().with_width(width).with_index_base(if is_precomputed {
            0
        } else {
            format.index_base
        });
        for row in 0..count(header)? {
            let (numbers, entries) = numbers_of_row(lines, coefficients)?;
            format.read_entries(entries, &mut support.vectors).map_err(|reason| lines.error(reason))?;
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
            support_columns: vectors
                .values()
                .iter()
                .filter(|_| is_precomputed)
                .map(|row| *row as usize - 1)
                .collect(),
            support: if is_precomputed { Array2::zeros((0, width)).into() } else { vectors.into() },
            machines,
            sigmoids: Vec::new(),
            constants: Default::default(),
            scorer: Default::default(),
        }
    }
}

/// The first lines of a file.
pub(super) fn header(svm_type: &str, kernel: &Kernel) -> Result<String> {
    if let Kind::Custom(_) = kernel.kind {
        return Err(Error::unsupported("LIBSVM has no custom kernels", "use `Kernel::precomputed`"));
    }
    let mut header = format!("svm_type {svm_type}\nkernel_type {}\n", kernel.name().to_lowercase());
    header.extend(kernel.degree().map(|degree| format!("degree {degree}\n")));
    header.extend(kernel.gamma().map(|gamma| format!("gamma {gamma:?}\n")));
    header.extend(kernel.coef0().map(|coef0| format!("coef0 {coef0:?}\n")));
    Ok(header)
}

/// Writes the whole `header`, and then these `rows` of the support vectors with their coefficients.
pub(super) fn write(
    out: impl Write,
    header: &str,
    model: &Model,
    rows: &[usize],
    coefficients: &Array2<f64>,
    index_base: usize,
) -> Result<()> {
    let support = model.support.as_features();
    write_buffered(out, |out: &mut dyn Write| {
        let mut reader = support.reader();
        out.write_all(header.as_bytes())?;
        rows.iter().try_for_each(|&row| {
            out.write_all(joined(coefficients.row(row)).as_bytes())?;
            match model.support_columns.get(row) {
                Some(column) => writeln!(out, " 0:{}", column + 1),
                None => write_entries(out, reader.row(row), index_base),
            }
        })
    })
}
