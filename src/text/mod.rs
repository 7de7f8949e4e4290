//! Text vectorizers, which turn documents into sparse counts of their terms. A *term* is a word or an n-gram.
//!
//! Both are steps, so a pipeline takes documents as they are, and a search can tune the n-grams. To read a column of a
//! table, use [`with_column`](CountVectorizer::with_column) or a [`TableEncoder`](crate::preprocessing::TableEncoder).
//!
//! ```
//! use maxmargin::{prelude::*, preprocessing::TfIdf, text::CountVectorizer};
//!
//! let mut model = Pipeline::new(CountVectorizer::new().then(TfIdf::new()), LinearSvc::new());
//! model.fit(["a fine film", "fine acting", "a dull film", "dull, dull plot"], ["good", "good", "bad", "bad"])?;
//! assert_eq!(model.predict(["A FINE PLOT, FINE!"])?[0], "good");
//! # Ok::<(), maxmargin::Error>(())
//! ```

mod analyzer;
mod batches;
mod count;
mod hashing;
mod term;

pub use self::{count::CountVectorizer, hashing::HashingVectorizer};
