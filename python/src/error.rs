//! The crate's errors as Python exceptions. The Python side rewrites the names in their messages.

use maxmargin::Error;
use pyo3::{
    PyErr,
    exceptions::{PyMemoryError, PyOSError, PyValueError},
};

pub fn exception(error: Error) -> PyErr {
    match &error {
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        // With an error number, Python chooses the subclass, such as `FileNotFoundError`.
        Error::Io { cause, .. } => match cause.raw_os_error() {
            Some(number) => PyOSError::new_err((number, error.to_string())),
            None => std::io::Error::new(cause.kind(), error.to_string()).into(),
        },
        _ => PyValueError::new_err(error.to_string()),
    }
}
