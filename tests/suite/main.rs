//! The integration tests, as one program so that they link once.

#[cfg(feature = "io")]
mod any_model;
mod combinations;
mod common;
mod conformal;
mod containers;
mod contract;
mod convergence;
#[cfg(feature = "io")]
mod csv;
mod dirty_data;
#[cfg(feature = "io")]
mod discriminant;
#[cfg(feature = "io")]
mod files;
#[cfg(feature = "io")]
mod foreign;
mod imports;
#[cfg(feature = "io")]
mod inference;
mod inspection;
mod judging;
mod large_gamma;
mod linear_svc;
mod logistic;
mod long_searches;
mod metrics;
mod naive_bayes;
mod neighbors;
mod nystroem;
mod one_class;
#[cfg(feature = "onnx")]
mod onnx;
mod partial_logistic;
mod perceptron;
#[cfg(feature = "plot")]
mod plots;
mod predictor;
#[cfg(feature = "io")]
mod records;
mod row_order;
#[cfg(feature = "io")]
mod saving;
mod seeds;
mod selection;
#[cfg(feature = "io")]
mod shard_files;
mod shards;
mod significance;
mod steps;
mod svc;
mod svc_properties;
#[cfg(feature = "io")]
mod svmlight;
mod sweep;
#[cfg(feature = "io")]
mod tables;
mod text;
mod threads_as_ranks;
mod unlearnt;
mod wrappers;
mod zoo;
