//! The names of a table's columns, and how a column is found by its name.

use std::{collections::HashMap, sync::OnceLock};

use super::spelling::{composed, loose};
use crate::util::print::quoted;

/// A message lists this many names from the start of a long list.
const FIRST_NAMES: usize = 8;
/// A message lists this many names from the end of a long list, which is where labels usually are.
const LAST_NAMES: usize = 4;

/// For each name, the index of its first column and the number of its columns.
type Index = HashMap<String, (usize, usize)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    list: Vec<String>,
    exact: Index,
    /// The index by the [`loose`] form of each name, made on first use.
    loose: OnceLock<Index>,
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(list: I) -> Self {
        let mut names = Self::default();
        list.into_iter().for_each(|name| names.push(name.as_ref()));
        names
    }
}

/// The first and the last few of `names`, in quotes.
fn listed(names: &[impl AsRef<str>]) -> String {
    let mut shown = Vec::from_iter(names.iter().map(|name| quoted(name.as_ref().as_bytes())));
    if shown.len() > FIRST_NAMES + LAST_NAMES {
        shown.splice(FIRST_NAMES..names.len() - LAST_NAMES, ["…".into()]);
    }
    shown.join(", ")
}

impl Names {
    pub(crate) fn list(&self) -> &[String] {
        &self.list
    }

    pub(crate) fn push(&mut self, name: &str) {
        let name = composed(name).into_owned();
        self.exact.entry(name.clone()).or_insert((self.list.len(), 0)).1 += 1;
        self.list.push(name);
        self.loose.take();
    }

    /// The first column called `name`, or else the only one whose name differs from it in no more than case.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let make_index = || {
            let mut index = Index::new();
            for (column, name) in self.list.iter().enumerate() {
                index.entry(loose(name)).or_insert((column, 0)).1 += 1;
            }
            index
        };
        let alike = || self.loose.get_or_init(make_index).get(&loose(name)).filter(|found| found.1 == 1);
        self.exact.get(composed(name).as_ref()).or_else(alike).map(|found| found.0)
    }

    /// Fails with a reason if another column has the same name as `column`.
    pub(crate) fn require_unique(&self, column: usize) -> Result<(), String> {
        let name = &self.list[column];
        if self.exact[name].1 == 1 {
            Ok(())
        } else {
            Err(format!("two columns are called {name:?}; rename one"))
        }
    }

    /// The reason for an error about the absent columns that `what` describes.
    pub(crate) fn absent(&self, what: &str) -> String {
        format!("there is no column {what}; the {} columns are {}", self.list.len(), listed(&self.list))
    }

    /// The column of each of the `wanted` names, or a reason that lists all that are absent.
    pub(crate) fn find_all(&self, wanted: &[&str]) -> Result<Vec<usize>, String> {
        let found = Vec::from_iter(wanted.iter().filter_map(|name| self.find(name)));
        if found.len() < wanted.len() {
            let absent = Vec::from_iter(wanted.iter().filter(|name| self.find(name).is_none()));
            return Err(self.absent(&listed(&absent)));
        }
        let mut taken_by = vec![None; self.list.len()];
        for (&column, name) in found.iter().zip(wanted) {
            self.require_unique(column)?;
            if let Some(other) = taken_by[column].replace(name).filter(|&other| other != name) {
                return Err(format!("it has one column for both {other:?} and {name:?}; add the other"));
            }
        }
        Ok(found)
    }
}
