//! Reading and writing data files and model files.
//!
//! Every file is written to a temporary file in the same folder and then renamed, so a failed write leaves an existing
//! file unchanged. Text files may be compressed with gzip.
//!
//! The crate's own model files need only the feature `model-files`. Export to ONNX needs the feature `onnx`, and
//! Parquet files need the feature `parquet`.

#[cfg(feature = "io")]
mod csv;
#[cfg(feature = "io")]
mod input;
#[cfg(feature = "io")]
mod libsvm;
mod model_file;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "io")]
mod svmlight;

pub use self::model_file::{ModelFile, load_model, read_model, save_model, write_model};
#[cfg(feature = "onnx")]
pub use self::onnx::{save_onnx, save_onnx_with_schema, write_onnx};
#[cfg(feature = "parquet")]
pub use self::parquet::load_parquet;
#[cfg(feature = "io")]
pub use self::{
    csv::{CsvColumn, CsvFiles, CsvReader, Table},
    libsvm::{
        classifier::{load_libsvm_model, read_libsvm_model, save_libsvm_model, write_libsvm_model},
        liblinear::{
            LiblinearModel, load_liblinear_model, read_liblinear_model, save_liblinear_model,
            write_liblinear_model,
        },
        one_class::{load_libsvm_one_class_model, save_libsvm_one_class_model},
    },
    svmlight::{SvmlightChunks, SvmlightFormat, files::SvmlightFiles, load_svmlight},
};
pub use crate::records::{missing::Missing, schema::CsvSchema};
