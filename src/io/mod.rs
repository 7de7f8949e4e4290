//! Data files and model files. Every file is written beside its place and then renamed, so a failed
//! write leaves an existing file as it was. Text files may be compressed with gzip.

mod csv;
mod foreign;
mod lines;
mod model_file;
mod pieces;
mod shares;
mod source;
mod svmlight;
mod svmlight_files;

pub use self::{
    csv::{CsvColumn, CsvFiles, CsvReader, CsvSchema, Missing, Table},
    foreign::{
        liblinear::{
            LiblinearModel, load_liblinear_model, read_liblinear_model, save_liblinear_model,
            write_liblinear_model,
        },
        libsvm::{load_libsvm_model, read_libsvm_model, save_libsvm_model, write_libsvm_model},
        one_class::{load_libsvm_one_class_model, save_libsvm_one_class_model},
    },
    model_file::{load_model, read_model, save_model, write_model},
    svmlight::{SvmlightChunks, SvmlightFormat, load_svmlight},
    svmlight_files::SvmlightFiles,
};
