//! Text vectorizers, which turn documents into sparse counts of their terms. A *term* is a word or an n-gram.
//!
//! Count the terms once, before any split, and put [`TfIdf`](crate::preprocessing::TfIdf) in a pipeline. It is refitted
//! in each fold, and drops the terms that do not occur in that fold's training rows.
//!
//! ```
//! use maxmargin::{prelude::*, preprocessing::TfIdf, text::CountVectorizer};
//!
//! let documents = ["a fine film", "fine acting", "a dull film", "dull, dull plot"];
//! let mut words = CountVectorizer::new();
//! let mut model = Pipeline::new(TfIdf::new(), LinearSvc::new());
//! model.fit(words.fit_transform(&documents)?, ["good", "good", "bad", "bad"])?;
//! assert_eq!(model.predict(words.transform(&["A FINE PLOT, FINE!"])?)?[0], "good");
//! # Ok::<(), maxmargin::Error>(())
//! ```

mod analyzer;
mod batches;
mod count;
mod hashing;
mod term;

pub use self::{count::CountVectorizer, hashing::HashingVectorizer};
