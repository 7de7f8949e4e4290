//! The subset of ONNX's protocol buffer messages that the export needs. The tags are those of `onnx.proto`.

use std::collections::BTreeMap;

use prost::Message;

// Values of `TensorProto.DataType`.
pub(super) const INT64: i32 = 7;
pub(super) const STRING: i32 = 8;
pub(super) const BOOL: i32 = 9;
pub(super) const DOUBLE: i32 = 11;

/// The value of `AttributeProto.AttributeType` for an integer.
pub(super) const INT_ATTRIBUTE: i32 = 2;

/// The tag of `ModelProto.graph`, which is written as a stream.
pub(super) const GRAPH_TAG: u32 = 7;
/// The tag of `GraphProto.initializer`, which is written as a stream.
pub(super) const INITIALIZER_TAG: u32 = 5;
/// The tag of `TensorProto.raw_data`, which is written as a stream.
pub(super) const RAW_DATA_TAG: u32 = 9;

#[derive(Message)]
pub(super) struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(string, tag = "6")]
    pub doc_string: String,
    #[prost(message, required, tag = "8")]
    pub opset_import: OperatorSet,
    #[prost(btree_map = "string, string", tag = "14")]
    pub metadata_props: BTreeMap<String, String>,
}

#[derive(Message)]
pub(super) struct OperatorSet {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub(super) struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, tag = "2")]
    pub output: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, optional, tag = "3")]
    pub integer: Option<i64>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
}

#[derive(Message)]
pub(super) struct Tensor {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    #[prost(string, tag = "8")]
    pub name: String,
}

#[derive(Message)]
pub(super) struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    kind: Type,
}

#[derive(Message)]
struct Type {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element_type: i32,
    #[prost(message, required, tag = "2")]
    shape: Shape,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dimensions: Vec<Dimension>,
}

/// One axis of a tensor's shape: a fixed length, or the name of a variable length.
#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    length: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}

impl ValueInfo {
    /// Describes an input or output tensor. `None` in `shape` stands for the variable number of rows.
    pub(super) fn new(name: &str, element_type: i32, shape: &[Option<usize>]) -> Self {
        let dimension = |length: &Option<usize>| Dimension {
            length: length.map(|length| length as i64),
            name: length.is_none().then(|| "rows".into()),
        };
        let shape = Shape { dimensions: shape.iter().map(dimension).collect() };
        Self { name: name.into(), kind: Type { tensor: TensorType { element_type, shape } } }
    }
}
