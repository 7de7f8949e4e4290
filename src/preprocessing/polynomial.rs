//! Polynomial and interaction features: products of columns.
//!
//! A *term* is a product of columns in ascending order. Its *children* are the terms with one more factor at the end.
//! The output is ordered by degree, and within one degree by parent, so each term's children have consecutive indices.

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require},
    formula::{Formula, Operation, Step, Value},
    linalg::{CsrMatrix, Matrix, constant::ConstantColumns, features::Features},
    util::memory::{MAX_OUTPUT_VALUES, require_memory, step_output},
};

/// The maximum degree. The number of terms grows combinatorially with the degree.
const MAX_DEGREE: u32 = 20;
/// The maximum number of output columns. It bounds the memory for the terms of one row.
const MAX_TERMS: usize = 10_000_000;
/// The memory for each term of the current row, in 8-byte numbers. It allows for a list that grows by doubling.
const TERM_NUMBERS: usize = 12;
const HINT: &str = "lower the degree, choose columns with `Columns`, or use a polynomial kernel";

/// Generates all products of up to `degree` columns, in the order of scikit-learn's `PolynomialFeatures`. There is no
/// constant column, as with `include_bias=False`. Sparse input stays sparse.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::PolynomialFeatures};
///
/// let mut step = PolynomialFeatures::new(2);
/// assert_eq!(step.fit_transform(&array![[2.0, 3.0]])?.into_dense(), array![[2.0, 3.0, 4.0, 6.0, 9.0]]);
/// assert_eq!(step.output_names(&["a".into(), "b".into()])?, ["a", "b", "a^2", "a × b", "b^2"]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("poly", "interactions"))]
#[derive(Clone, Debug, PartialEq)]
pub struct PolynomialFeatures {
    degree: u32,
    interactions_only: bool,
    /// The number of input columns in the fit, or `None` before a fit.
    width: Option<usize>,
    constants: ConstantColumns,
}

impl PolynomialFeatures {
    /// Creates an unfitted step for products of up to `degree` columns. The degree must be from 1 to 20.
    pub fn new(degree: u32) -> Self {
        Self { degree, interactions_only: false, width: None, constants: ConstantColumns::default() }
    }

    /// Sets whether powers such as a² are left out, so that each product is of distinct columns. The default is
    /// `false`.
    #[doc(alias = "interaction_only")]
    #[must_use]
    pub fn with_interactions_only(self, interactions_only: bool) -> Self {
        Self { interactions_only, width: None, ..self }
    }

    /// The maximum number of factors in a product.
    pub fn degree(&self) -> u32 {
        self.degree
    }

    /// Whether powers such as a² are left out, so that each product is of distinct columns.
    pub fn interactions_only(&self) -> bool {
        self.interactions_only
    }

    /// The number of terms that can be formed from `factors` columns. It is an `f64` so that it cannot overflow, and is
    /// exact within the size limits.
    fn term_count(&self, factors: usize) -> f64 {
        let mut of_degree = 1.0;
        let next = |below: u32| {
            let choices = factors as f64 + if self.interactions_only { -1.0 } else { 1.0 } * f64::from(below);
            of_degree = of_degree * choices.max(0.0) / f64::from(below + 1);
            of_degree
        };
        (0..self.degree).map(next).sum()
    }

    fn check(&self, width: usize) -> Result<()> {
        require(
            (1..=MAX_DEGREE).contains(&self.degree),
            "the degree",
            self.degree,
            &format!("from 1 to {MAX_DEGREE}"),
        )?;
        if self.term_count(width) > MAX_TERMS as f64 {
            return Err(Error::too_large("polynomial features", MAX_TERMS, HINT));
        }
        Ok(())
    }

    /// The minimum position of the factor that may follow a factor at `position` in a term.
    fn next_factor(&self, position: usize) -> usize {
        position + usize::from(self.interactions_only)
    }

    /// An offset for each term below the maximum degree. Multiplying term t by column c gives the term whose index is
    /// `offsets[t] + c`.
    fn child_offsets(&self, width: usize) -> Vec<usize> {
        let mut offsets = Vec::new();
        let mut last_columns: Vec<usize> = (0..width).collect();
        let mut count = width;
        for degree in 2..=self.degree {
            let mut children = Vec::new();
            for first in last_columns.into_iter().map(|last| self.next_factor(last)) {
                offsets.push(count - first);
                count += width - first;
                if degree < self.degree {
                    children.extend(first..width);
                }
            }
            last_columns = children;
        }
        offsets
    }

    /// Sets `terms` to all products of a row's `entries`, which are `(column, value)` pairs, in the order of the
    /// output.
    ///
    /// Each term is its output index, its value, and the position of its last factor in `entries`. `offsets` comes from
    /// [`Self::child_offsets`], and `times` multiplies two values.
    fn expand<T>(
        &self,
        entries: &[(usize, T)],
        offsets: &[usize],
        terms: &mut Vec<(usize, T, usize)>,
        times: impl Fn(&T, &T) -> T,
    ) where
        T: Clone,
    {
        terms.clear();
        terms.extend(
            entries.iter().enumerate().map(|(position, (column, value))| (*column, value.clone(), position)),
        );
        let mut parents = 0..terms.len();
        for _ in 1..self.degree {
            for parent in parents.clone() {
                for (position, (column, value)) in
                    entries.iter().enumerate().skip(self.next_factor(terms[parent].2))
                {
                    terms.push((offsets[terms[parent].0] + column, times(&terms[parent].1, value), position));
                }
            }
            parents = parents.end..terms.len();
        }
    }
}

impl Transformer for PolynomialFeatures {
    fn fit_features(&mut self, x: &Features<'_>, _: &[f64]) -> Result<()> {
        self.check(x.ncols())?;
        self.width = Some(x.ncols());
        self.constants = ConstantColumns::default();
        Ok(())
    }

    /// Also records the columns that are constant in training. The classifier that follows learns nothing about them,
    /// so new values in them must not change the output.
    fn fit_with_classes(&mut self, x: &Features<'_>, _: &[usize], weights: &[f64]) -> Result<()> {
        self.fit_features(x, weights)?;
        self.constants = ConstantColumns::of(x);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.width)?;
        let restored = self.constants.restore(x)?;
        let x = &restored.features().with_monitor(&x.monitor);
        let width = self.term_count(x.ncols()) as usize;
        let mut reader = x.reader();
        let counts = (0..x.nrows()).map(|row| self.term_count(reader.row(row).values().len()));
        let (all_terms, max_terms) =
            counts.fold((0.0, 0.0), |(sum, max), count| (sum + count, count.max(max)));
        if all_terms > MAX_OUTPUT_VALUES as f64 {
            return Err(Error::too_large("values in a step's output", MAX_OUTPUT_VALUES, HINT));
        }
        let mut dense = (!x.is_sparse()).then(|| step_output(x.nrows(), width, HINT)).transpose()?;
        let mut sparse = CsrMatrix::with_capacity(width, 0);
        let offsets = self.child_offsets(x.ncols());
        let mut terms = Vec::new();
        require_memory("the products of a row", TERM_NUMBERS * max_terms as usize)?;
        for row in 0..x.nrows() {
            x.poll()?;
            self.expand(&Vec::from_iter(reader.row(row).iter()), &offsets, &mut terms, |a, b| a * b);
            if !terms.iter().all(|term| term.1.is_finite()) {
                return Err(Error::Overflow { what: "a product of columns" });
            }
            match &mut dense {
                Some(dense) => {
                    dense.row_mut(row).iter_mut().zip(&terms).for_each(|(out, term)| *out = term.1)
                }
                None => {
                    sparse.reserve_row(terms.len())?;
                    sparse.push_row(terms.iter().map(|term| (term.0, term.1)));
                }
            }
        }
        Ok(dense.map_or(sparse.into(), Matrix::from))
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, self.width)?;
        let columns: Vec<_> = (0..input_names.len()).map(|column| (column, vec![column])).collect();
        let mut terms = Vec::new();
        self.expand(&columns, &self.child_offsets(columns.len()), &mut terms, |a, b| [&a[..], b].concat());
        let power = |run: &[usize]| match run.len() {
            1 => input_names[run[0]].clone(),
            power => format!("{}^{power}", input_names[run[0]]),
        };
        Ok(terms
            .iter()
            .map(|term| Vec::from_iter(term.1.chunk_by(usize::eq).map(power)).join(" × "))
            .collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { degree, interactions_only, width: _, constants: _ } = self;
        StepPlan::of(("PolynomialFeatures", *degree, *interactions_only))
    }

    fn describe(&self) -> Description {
        Description::new("PolynomialFeatures")
            .with_parameter("degree", self.degree.into())
            .with_option_if(self.interactions_only, "interactions only")
    }
}

impl Step for PolynomialFeatures {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let width = x.require_width(self.width.ok_or(Error::NotFitted)?)?.width;
        let x = formula.restore(x, &self.constants)?;
        let mut degrees = vec![x];
        let mut last_columns: Vec<usize> = (0..width).collect();
        for _ in 1..self.degree {
            let children = |(parent, &last): (usize, &usize)| {
                (self.next_factor(last)..width).map(move |column| (parent, column))
            };
            let (parents, columns): (Vec<_>, Vec<_>) =
                last_columns.iter().enumerate().flat_map(children).unzip();
            let factors = [
                formula.select(degrees[degrees.len() - 1], parents),
                formula.select(x, columns.iter().copied()),
            ];
            degrees.push(formula.push(Operation::Product, &factors, columns.len()));
            last_columns = columns;
        }
        formula.join(&degrees)
    }
}

saved!(PolynomialFeatures { degree: u32, interactions_only: bool, width: Option<usize>, #[serde(default)] constants: ConstantColumns }, |step| {
    step.width.is_none_or(|width| step.check(width).is_ok()) && step.constants.is_valid()
});
