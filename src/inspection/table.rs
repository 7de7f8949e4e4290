//! A copy of a model's input in which one column at a time is replaced.

use ndarray::Array2;

use crate::{
    classifier::Classifier,
    error::{Error, Result, require_length},
    labels::classes::Label,
    linalg::{
        CsrMatrix,
        features::{AsFeatures, Features},
        need::require_copy,
    },
    records::{column::Column, frame::Records, numbers::Form},
    util::{memory::require_memory, parallel::InParallel},
};

/// The new content of a column.
#[derive(Clone, Copy)]
pub(super) enum Cells<'a> {
    /// Each row gets the cell of the row with this index.
    OfRows(&'a [usize]),
    Number(f64),
}

/// The number of columns of `x`. Documents are one column.
pub(super) fn column_count(x: &Features<'_>) -> usize {
    match x.records() {
        Ok((records, _)) => records.names().len(),
        Err(_) if x.is_records() => 1,
        Err(_) => x.ncols(),
    }
}

/// The names of the columns of `x`: those of its records, or `x0`, `x1` and so on.
pub(super) fn column_names(x: &Features<'_>) -> Vec<String> {
    match x.records() {
        Ok((records, _)) => records.names().to_vec(),
        Err(_) => (0..column_count(x)).map(|column| format!("x{column}")).collect(),
    }
}

/// Collects `names` that are to replace `count` others.
pub(super) fn given_names(
    names: impl IntoIterator<Item = impl ToString>,
    count: usize,
) -> Result<Vec<String>> {
    let names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
    require_length("feature names", names.len(), count).map(|()| names)
}

/// Fails for a `model` whose columns are not features.
pub(super) fn refuse_kernel_matrix<L: Label>(model: &dyn Classifier<L>) -> Result<()> {
    if model.is_pairwise() {
        return Err(Error::unsupported(
            "the columns of a kernel matrix are not features",
            "use `Kernel::custom` on the features",
        ));
    }
    Ok(())
}

pub(super) enum Table<'a> {
    Dense(Array2<f64>),
    Records(Records),
    /// Sparse rows or documents, which are copied afresh for each change.
    Borrowed(&'a Features<'a>),
}

impl<'a> Table<'a> {
    fn new(x: &'a Features<'a>) -> Result<Self> {
        Ok(match x.records() {
            Ok((records, _)) => {
                let rows = Vec::from_iter((0..x.nrows()).map(|row| x.storage_row(row)));
                Self::Records(records.select_rows(&rows)?.with_unseen_values(true))
            }
            Err(_) if x.is_records() || x.is_sparse() => Self::Borrowed(x),
            Err(_) => require_copy(x).map(|()| Self::Dense(x.to_dense()))?,
        })
    }

    /// Calls `work` for each index below `count`, in parallel, with one table of `x` for each thread.
    pub(super) fn for_each<T: Send>(
        x: &'a Features<'a>,
        count: usize,
        work: &(dyn Fn(&mut Table<'a>, usize) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let length = count.div_ceil(rayon::current_num_threads()).max(1);
        // All are made before any work, so that each check of the memory sees the others.
        let tables = (0..count).step_by(length).map(|first| Ok((first, Self::new(x)?)));
        let part = |(first, mut table): (usize, Self)| {
            (first..count.min(first + length)).map(|at| work(&mut table, at)).collect()
        };
        let parts: Vec<Vec<T>> =
            tables.collect::<Result<Vec<_>>>()?.into_iter().in_parallel().with_max_len(1).try_map(part)?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// Calls `work` with the table in which `column` has these `cells`.
    pub(super) fn with_column<T>(
        &mut self,
        column: usize,
        cells: Cells<'_>,
        work: &dyn Fn(&Features<'_>) -> Result<T>,
    ) -> Result<T> {
        let new_value = |old: &[f64], row: usize| match cells {
            Cells::OfRows(rows) => old[rows[row]],
            Cells::Number(value) => value,
        };
        match self {
            Self::Dense(x) => {
                let old = x.column(column).to_vec();
                x.column_mut(column)
                    .indexed_iter_mut()
                    .for_each(|(row, value)| *value = new_value(&old, row));
                let result = work(&x.as_features());
                x.column_mut(column).iter_mut().zip(old).for_each(|(value, old)| *value = old);
                result
            }
            Self::Records(records) => {
                require_memory("a copy of a column", 2 * records.columns[column].memory())?;
                let mut new = Column::with_capacity(records.nrows());
                match cells {
                    Cells::OfRows(rows) => {
                        new.extend_from(&records.columns[column], &mut rows.iter().copied())
                    }
                    Cells::Number(value) if value.is_nan() => {
                        (0..records.nrows()).for_each(|_| new.push_text(""))
                    }
                    Cells::Number(value) => {
                        (0..records.nrows()).for_each(|_| new.push_number(value, Form::SHORTEST))
                    }
                }
                let old = std::mem::replace(&mut records.columns[column], new.finished());
                let result = work(&records.as_features());
                records.columns[column] = old;
                result
            }
            Self::Borrowed(x) if x.is_records() => match cells {
                Cells::OfRows(rows) => work(&x.select(rows)),
                Cells::Number(_) => Err(Error::unsupported(
                    "a document cannot be replaced by a number",
                    "use `Contributions`",
                )),
            },
            Self::Borrowed(x) => {
                let old = Vec::from_iter((0..x.nrows()).map(|row| x.get(row, column)));
                let (mut copy, mut reader) =
                    (CsrMatrix::reserved(x.ncols(), x.nrows(), x.stored() + x.nrows())?, x.reader());
                for row in 0..x.nrows() {
                    let (entries, new) = (reader.row(row), new_value(&old, row));
                    let before = entries.iter().take_while(|entry| entry.0 < column);
                    let after = entries.iter().filter(|entry| entry.0 > column);
                    before
                        .chain((new != 0.0).then_some((column, new)))
                        .chain(after)
                        .for_each(|(at, value)| copy.push(at, value));
                    copy.end_row();
                }
                work(&copy.as_features())
            }
        }
    }
}
