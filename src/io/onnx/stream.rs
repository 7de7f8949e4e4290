//! Writes an ONNX file one constant at a time, to avoid holding a second copy of the model in memory.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
    sync::Arc,
};

use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use super::proto::{self, GRAPH_TAG, INITIALIZER_TAG, RAW_DATA_TAG};
use crate::{
    error::{Error, Result},
    formula::{Points, Sum},
    util::atomic_file::write_error,
};

/// The maximum size of a protocol buffer message, and so of an ONNX file: 2 GB.
const MAX_BYTES: u64 = i32::MAX as u64;

pub(super) struct Constant {
    /// All fields of the tensor except its raw data.
    pub header: proto::Tensor,
    pub data: Data,
}

/// The raw data of a constant, which is expanded only while it is written.
pub(super) enum Data {
    /// Bytes that are already encoded. Empty for a tensor of strings, whose values are in the header.
    Bytes(Vec<u8>),
    Doubles(Vec<f64>),
    /// A dense row for each sum, of the given width.
    Sums(Vec<Sum>, usize),
    /// A dense row for each point, shifted, and restricted to the given range of the points' columns.
    Points(Arc<Points>, Range<usize>),
}

impl Data {
    fn bytes(&self) -> u64 {
        let doubles = |rows: usize, columns: usize| rows as u64 * columns as u64 * size_of::<f64>() as u64;
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Doubles(values) => doubles(1, values.len()),
            Self::Sums(sums, width) => doubles(sums.len(), *width),
            Self::Points(points, range) => doubles(points.rows.nrows(), range.len()),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut double = |value: f64| out.write_all(&value.to_le_bytes());
        match self {
            Self::Bytes(bytes) => out.write_all(bytes),
            Self::Doubles(values) => values.iter().copied().try_for_each(double),
            Self::Sums(sums, width) => sums.iter().try_for_each(|Sum { columns, factors }| {
                let mut row = vec![0.0; *width];
                columns.iter().zip(factors).for_each(|(&column, &factor)| row[column as usize] = factor);
                row.into_iter().try_for_each(&mut double)
            }),
            Self::Points(points, range) => {
                let (columns, shift) = (&points.columns[range.clone()], &points.layout.shift);
                let amount = |&column: &usize| {
                    shift
                        .binary_search_by_key(&column, |entry| entry.0 as usize)
                        .map_or(0.0, |index| shift[index].1)
                };
                let amounts = Vec::from_iter(columns.iter().map(amount));
                (0..points.rows.nrows()).map(|row| points.rows.entries(row)).try_for_each(|row| {
                    columns
                        .iter()
                        .zip(&amounts)
                        .try_for_each(|(&column, amount)| double(row.get(column) - amount))
                })
            }
        }
    }
}

/// The key and the length prefix of the field `tag`, whose value has `length` bytes.
fn field_start(tag: u32, length: u64) -> Vec<u8> {
    let mut start = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut start);
    encode_varint(length, &mut start);
    start
}

impl Constant {
    /// The bytes that precede this constant's raw data in the graph's `initializer` field.
    fn start(&self) -> Vec<u8> {
        let mut fields = self.header.encode_to_vec();
        if self.header.strings.is_empty() {
            fields.extend(field_start(RAW_DATA_TAG, self.data.bytes()));
        }
        [field_start(INITIALIZER_TAG, fields.len() as u64 + self.data.bytes()), fields].concat()
    }
}

/// Writes a complete ONNX file to `out`. Protocol buffer fields may come in any order, so `graph` is written last in
/// `model`, and `constants` last in the graph.
pub(super) fn write(
    model: &proto::Model,
    graph: &proto::Graph,
    constants: &[Constant],
    out: &mut dyn Write,
) -> Result<()> {
    let constant_bytes =
        constants.iter().map(|constant| constant.start().len() as u64 + constant.data.bytes());
    let graph_bytes = graph.encoded_len() as u64 + constant_bytes.sum::<u64>();
    let start = [model.encode_to_vec(), field_start(GRAPH_TAG, graph_bytes)].concat();
    if start.len() as u64 + graph_bytes > MAX_BYTES {
        return Err(Error::too_large(
            "bytes in an ONNX file",
            MAX_BYTES as usize,
            "use a smaller model, or a `Predictor`",
        ));
    }
    let mut out = BufWriter::new(out);
    let mut write_all = || {
        out.write_all(&start)?;
        out.write_all(&graph.encode_to_vec())?;
        for constant in constants {
            out.write_all(&constant.start())?;
            constant.data.write(&mut out)?;
        }
        out.flush()
    };
    write_all().map_err(write_error)
}
