//! One-hot encoding of categorical columns. A *level* is one of the distinct values of such a column.

use std::{collections::BTreeMap, fmt, sync::OnceLock};

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{self, Formula, Operation, Step, Value},
    linalg::{CsrMatrix, Matrix, columns::Distribution, features::Features, need::MemoryEstimate},
    util::{
        memory::{require_memory, step_output},
        sorting::sort_by_number,
        sync::get_or_make,
    },
};

/// The maximum number of levels over all columns, which bounds the width of the output. Every input column has at least
/// one level, so it bounds the width of the input too.
const MAX_COLUMNS: usize = 1_000_000;

/// The fixed memory for the level lists of one input column, in 8-byte numbers. It is used to check the memory in
/// advance.
const NUMBERS_PER_COLUMN: usize = 16;

/// One-hot encodes columns of [category codes](crate::io::CsvReader::with_category_codes), or of any whole numbers.
///
/// The output has a 0/1 column for each level (distinct value) seen in training, and is sparse by default. NaN is a
/// level too, if it occurs in training.
///
/// By default, a level that was not seen in training is encoded as [rare](Self::with_min_rows), or as all zeros if its
/// column has no rare levels.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::OneHotEncoder};
///
/// let mut encoder = OneHotEncoder::new().with_min_rows(2.0).with_category_names([("town", ["Ayr", "Bath", "Cork"])]);
/// encoder.fit(&array![[1.0], [1.0], [0.0], [2.0]])?;
/// assert_eq!(encoder.output_names(&["town".into()])?, ["town=Bath", "town=(rare)"]);
/// assert_eq!(encoder.transform(&array![[1.0], [9.0]])?.into_dense(), array![[1.0, 0.0], [0.0, 1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("get_dummies", "dummy", "model.matrix"))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OneHotEncoder {
    options: Options,
    level_names: BTreeMap<String, Vec<String>>,
    fitted: Option<Fitted>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    min_rows: f64,
    refuses_unseen: bool,
    reference_levels: bool,
    is_dense: bool,
}

#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
struct Fitted {
    columns: Vec<Levels>,
    /// The lookup tables from code to output, built from `columns` on first use.
    #[cfg_attr(feature = "serde", serde(skip))]
    tables: OnceLock<Vec<formula::Levels>>,
}

impl PartialEq for Fitted {
    fn eq(&self, other: &Self) -> bool {
        self.columns == other.columns
    }
}

impl fmt::Debug for Fitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.columns.fmt(f)
    }
}

/// The levels of one column, in the order of their outputs.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Levels {
    /// The codes that have their own output, in ascending order.
    common: Vec<f64>,
    /// The codes that share one output, in ascending order.
    rare: Vec<f64>,
    has_missing: bool,
}

impl Levels {
    fn count(&self) -> usize {
        self.common.len() + usize::from(!self.rare.is_empty()) + usize::from(self.has_missing)
    }

    fn rare_output(&self) -> Option<usize> {
        (!self.rare.is_empty()).then_some(self.common.len())
    }
}

impl OneHotEncoder {
    /// Creates an unfitted encoder that gives every level its own column in a sparse output.
    pub fn new() -> Self {
        Self::default()
    }

    fn changed(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        Self { fitted: None, ..self }
    }

    /// Treats a level as rare if it occurs in fewer than `min_rows` training rows, counted by their weights. All rare
    /// levels of a column share one output column. The default is 0, so no level is rare.
    #[doc(alias = "min_frequency")]
    #[must_use]
    pub fn with_min_rows(self, min_rows: f64) -> Self {
        self.changed(|options| options.min_rows = min_rows)
    }

    /// Sets whether transforming a level that was not seen in training fails with [`Error::Unsupported`], like
    /// scikit-learn's `handle_unknown="error"`. The default is `false`.
    #[doc(alias = "handle_unknown")]
    #[must_use]
    pub fn with_unseen_refused(self, refuses_unseen: bool) -> Self {
        self.changed(|options| options.refuses_unseen = refuses_unseen)
    }

    /// Sets whether the first level of each column is a reference level, which gets no output column, like
    /// scikit-learn's `drop="first"`. An unpenalised fit needs this. The default is `false`.
    ///
    /// A level that was not seen in training is then an error, because all zeros would be mistaken for the reference
    /// level. It is still accepted in a column that has rare levels, where it counts as rare, and in a column with a
    /// single level, which has no output.
    #[doc(alias("drop", "drop_first", "contr.treatment"))]
    #[must_use]
    pub fn with_reference_levels(self, reference_levels: bool) -> Self {
        self.changed(|options| options.reference_levels = reference_levels)
    }

    /// Sets whether the output is dense, which a following step that centres its columns needs. The default is `false`.
    #[doc(alias = "sparse_output")]
    #[must_use]
    pub fn with_dense_output(self, is_dense: bool) -> Self {
        self.changed(|options| options.is_dense = is_dense)
    }

    /// Gives the levels readable names in [`output_names`](Transformer::output_names).
    ///
    /// Each item of `columns` is the name of an input column and the names of its codes 0, 1, 2 and so on, as
    /// [`CsvSchema::categories`](crate::io::CsvSchema::categories) returns them. A fitted encoder stays fitted, and
    /// names from an earlier call are kept for other columns.
    #[must_use]
    pub fn with_category_names(
        mut self,
        columns: impl IntoIterator<Item = (impl ToString, impl IntoIterator<Item = impl ToString>)>,
    ) -> Self {
        let owned = columns.into_iter().map(|(name, levels)| {
            (name.to_string(), levels.into_iter().map(|level| level.to_string()).collect())
        });
        self.level_names.extend(owned);
        self
    }

    fn fitted(&self) -> Result<&[Levels]> {
        Ok(&self.fitted.as_ref().ok_or(Error::NotFitted)?.columns)
    }

    /// Whether a level that was not seen in training is an error in the column with these `levels`. Reference levels do
    /// not make it one in a column with a single level, which has no output that could be misread.
    fn refuses_unseen(&self, levels: &Levels) -> bool {
        self.options.refuses_unseen
            || (self.options.reference_levels && levels.rare.is_empty() && levels.count() > 1)
    }

    /// For each input column, the lookup table from a code to the output that it sets to 1.
    fn tables(&self) -> Result<&[formula::Levels]> {
        let Fitted { columns, tables } = self.fitted.as_ref().ok_or(Error::NotFitted)?;
        Ok(get_or_make(tables, || self.make_tables(columns))?)
    }

    fn make_tables(&self, columns: &[Levels]) -> Result<Vec<formula::Levels>> {
        let numbers = |levels: &Levels| NUMBERS_PER_COLUMN + 6 * (levels.common.len() + levels.rare.len());
        require_memory("the levels", columns.iter().map(numbers).sum())?;
        let own = |output: usize| output.checked_sub(self.references());
        let table = |levels: &Levels| {
            let rare = levels.rare_output().and_then(own);
            let common = levels.common.iter().enumerate().map(|(output, &code)| (code, own(output)));
            let mut known = Vec::from_iter(common.chain(levels.rare.iter().map(|&code| (code, rare))));
            if !levels.rare.is_empty() {
                sort_by_number(&mut known, |level| level.0);
            }
            formula::Levels {
                outputs: levels.count() - self.references(),
                known,
                missing: levels.has_missing.then(|| own(levels.count() - 1)),
                unseen: (!self.refuses_unseen(levels)).then_some(rare),
            }
        };
        Ok(columns.iter().map(table).collect())
    }

    /// The row and the column of the first code in the dense `x` that is an error because it was not seen in training.
    pub(super) fn first_refused(&self, x: &Features<'_>) -> Result<Option<(usize, usize)>> {
        let tables = self.tables()?;
        require_width(x, Some(tables.len()))?;
        let refusing =
            Vec::from_iter(tables.iter().enumerate().filter(|(_, levels)| levels.unseen.is_none()));
        let mut cells = (0..x.nrows())
            .flat_map(|row| refusing.iter().map(move |&(column, levels)| (row, column, levels)));
        let refused =
            cells.find(|&(row, column, levels)| levels.output(x.get(row, column), row, column).is_err());
        Ok(refused.map(|(row, column, _)| (row, column)))
    }

    /// The number of reference levels in each column: 1 or 0. They have no output.
    fn references(&self) -> usize {
        self.options.reference_levels.into()
    }
}

impl Transformer for OneHotEncoder {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        let min_rows = self.options.min_rows;
        require(
            min_rows >= 0.0 && min_rows.is_finite(),
            "the minimum number of rows",
            min_rows,
            "finite and not negative",
        )?;
        require_length("weights", weights.len(), x.nrows())?;
        MemoryEstimate::per_row(0)
            .copies(4 * usize::from(x.is_sparse()))
            .plus(NUMBERS_PER_COLUMN * x.ncols())
            .require("the levels", x)?;
        let mut columns = Vec::with_capacity(x.ncols());
        let mut width = 0;
        Distribution::for_each_column(x, weights, |column, Distribution { values, missing }| {
            if let Some((value, _)) = values.iter().find(|(value, _)| value.fract() != 0.0) {
                return Err(Error::no_code(column, *value));
            }
            let levels = |are_rare: bool| {
                values.iter().filter(|level| (level.1 < min_rows) == are_rare).map(|level| level.0).collect()
            };
            let levels = Levels { common: levels(false), rare: levels(true), has_missing: missing > 0.0 };
            width += levels.count();
            if width > MAX_COLUMNS {
                return Err(Error::too_large(
                    "levels to encode",
                    MAX_COLUMNS,
                    "pool the rare ones with `with_min_rows`",
                ));
            }
            columns.push(levels);
            Ok(())
        })?;
        self.fitted = Some(Fitted { columns, tables: OnceLock::new() });
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let columns = self.tables()?;
        require_width(x, Some(columns.len()))?;
        let width = columns.iter().map(|levels| levels.outputs).sum();
        let mut dense = self
            .options
            .is_dense
            .then(|| step_output(x.nrows(), width, "leave the output sparse"))
            .transpose()?;
        let mut sparse = CsrMatrix::with_capacity(width, 0);
        let mut reader = x.reader();
        let mut values = vec![0.0; columns.len()];
        for row in 0..x.nrows() {
            values.fill(0.0);
            reader.row(row).for_each(|column, value| values[column] = value);
            sparse.reserve_row(columns.len())?;
            let mut first = 0;
            for (column, (levels, &value)) in columns.iter().zip(&values).enumerate() {
                match (levels.output(value, x.storage_row(row), column)?, &mut dense) {
                    (Some(output), Some(dense)) => dense[[row, first + output]] = 1.0,
                    (Some(output), None) => sparse.push(first + output, 1.0),
                    (None, _) => {}
                }
                first += levels.outputs;
            }
            sparse.end_row();
        }
        Ok(dense.map_or(sparse.into(), Matrix::from))
    }

    fn accepts_missing(&self) -> bool {
        true
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        let columns = self.fitted()?;
        require_names(input_names, Some(columns.len()))?;
        let mut names = Vec::new();
        for (column, levels) in input_names.iter().zip(columns) {
            let known =
                |code: f64| self.level_names.get(column)?.get(code as usize).filter(|_| code >= 0.0).cloned();
            let common = levels.common.iter().map(|&code| known(code).unwrap_or(code.to_string()));
            let all = common
                .chain(levels.rare_output().map(|_| "(rare)".into()))
                .chain(levels.has_missing.then(|| "(missing)".into()));
            names.extend(all.skip(self.references()).map(|level| format!("{column}={level}")));
        }
        Ok(names)
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { options, level_names, fitted: _ } = self;
        StepPlan::of(("OneHotEncoder", *options, level_names.clone()))
    }

    fn describe(&self) -> Description {
        let Options { min_rows, refuses_unseen, reference_levels, is_dense } = self.options;
        Description::new("OneHotEncoder")
            .with_default("min_rows", min_rows, 0.0)
            .with_option_if(refuses_unseen, "unseen refused")
            .with_option_if(reference_levels, "reference levels")
            .with_option_if(is_dense, "dense")
    }
}

impl Step for OneHotEncoder {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let columns = self.tables()?;
        x.require_width(columns.len())?;
        let width = columns.iter().map(|levels| levels.outputs).sum();
        Ok(formula.push(Operation::OneHot(columns.to_vec()), &[x], width))
    }
}

saved!(OneHotEncoder { options: Options, level_names: BTreeMap<String, Vec<String>>, fitted: Option<Fitted> }, |encoder| {
    encoder.fitted.iter().flat_map(|fitted| &fitted.columns).all(|levels| {
        levels.count() > 0 && [&levels.common, &levels.rare].iter().all(|levels| levels.is_sorted_by(|a, b| a < b))
    })
});
