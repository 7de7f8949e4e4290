//! Steps that combine two other steps: in sequence, side by side, or by their products.

use super::{
    Transformer,
    output::{fit_transformed, transformed},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::Result,
    formula::{Formula, Operation, Step, Value},
    labels::classes::Label,
    linalg::{
        Matrix,
        columns::{column_products, join_two},
        features::Features,
    },
    shard::Shard,
    util::memory::require_memory,
};

/// Fits `step` by `fit_with_classes` if `classes` are given, and by `fit_features` otherwise.
pub(super) fn fit_step(
    step: &mut impl Transformer,
    x: &Features<'_>,
    classes: Option<&[usize]>,
    weights: &[f64],
) -> Result<()> {
    match classes {
        Some(classes) => step.fit_with_classes(x, classes, weights),
        None => step.fit_features(x, weights),
    }
}

/// Implements `fit_features` and `fit_with_classes` of [`Transformer`] by calling the step's own method
/// `learn(x, classes, weights)`, in which the classes are optional.
macro_rules! fit_by_learning {
    () => {
        fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
            self.learn(x, None, weights)
        }

        fn fit_with_classes(
            &mut self,
            x: &Features<'_>,
            class_indices: &[usize],
            weights: &[f64],
        ) -> Result<()> {
            self.learn(x, Some(class_indices), weights)
        }
    };
}
pub(super) use fit_by_learning;

macro_rules! pair_of_steps {
    ($(#[$docs:meta])* $name:ident) => {
        $(#[$docs])*
        #[derive(Clone, Debug)]
        pub struct $name<A, B> {
            first: A,
            second: B,
        }

        impl<A, B> $name<A, B> {
            /// Combines the steps `first` and `second`. A step that is already fitted stays fitted.
            pub fn new(first: A, second: B) -> Self {
                Self { first, second }
            }

            /// The first step.
            pub fn first(&self) -> &A {
                &self.first
            }

            /// The second step.
            pub fn second(&self) -> &B {
                &self.second
            }

            pub(crate) fn converted<T>(self) -> $name<T, T>
            where
                A: Into<T>,
                B: Into<T>,
            {
                $name::new(self.first.into(), self.second.into())
            }
        }

        saved!($name<A, B> { first: A, second: B });
    };
}

pair_of_steps! {
    /// Two steps in sequence: the second runs on the output of the first. Create one with [`Transformer::then`].
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*, preprocessing::Imputer};
    ///
    /// let mut step = Imputer::constant(3.0).then(StandardScaler::new());
    /// assert_eq!(step.fit_transform(&array![[1.0], [f64::NAN]])?.into_dense(), array![[-1.0], [1.0]]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    Then
}

pair_of_steps! {
    /// Two steps that get the same input, and whose output columns are concatenated, like scikit-learn's
    /// `FeatureUnion`. The result is sparse if either output is. Create one with [`Transformer::beside`].
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*, preprocessing::{Columns, OneHotEncoder}};
    ///
    /// let mut step = Columns::only([0], StandardScaler::new()).beside(Columns::only([1], OneHotEncoder::new()));
    /// let output = step.fit_transform(&array![[1.0, 0.0], [5.0, 1.0]])?;
    /// assert_eq!(output.into_dense(), array![[-1.0, 1.0, 0.0], [1.0, 0.0, 1.0]]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias = "FeatureUnion")]
    Beside
}

pair_of_steps! {
    /// Two steps that get the same input, and the product of each output column of the first with each of the second, like
    /// `a:b` in R. Create one with [`Transformer::times`], and put it [`beside`](Transformer::beside) the main effects.
    ///
    /// The columns are named `a × b`. For an unpenalised model, give each factor a reference level.
    ///
    /// ```
    /// use maxmargin::{Records, prelude::*, preprocessing::{CategoryColumns, NumberColumns, OneHotEncoder}};
    ///
    /// let records = Records::new().with_numbers("age", [30.0, 40.0])?.with_strings("smokes", ["no", "yes"])?;
    /// let age = NumberColumns::new(["age"]);
    /// let smokes = CategoryColumns::new(["smokes"]).with_encoder(OneHotEncoder::new().with_reference_levels(true));
    /// let mut terms = age.clone().beside(smokes.clone()).beside(age.times(smokes));
    /// terms.fit(&records)?;
    /// assert_eq!(terms.output_names(&[])?, ["age", "smokes=yes", "age × smokes=yes"]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias = "step_interact")]
    Interactions
}

impl<A: Transformer + Clone, B: Transformer + Clone> Then<A, B> {
    fn learn(&mut self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<()> {
        let mut next = self.clone();
        let between = fit_transformed(&mut next.first, x, (classes, weights), next.second.accepts_missing())?;
        fit_step(&mut next.second, &between.watched_like(x), classes, weights)?;
        *self = next;
        Ok(())
    }
}

impl<A: Transformer + Clone, B: Transformer + Clone> Transformer for Then<A, B> {
    fn fit_shard<L: Label>(&mut self, shard: &Shard<'_, L>) -> Result<()> {
        let mut next = self.clone();
        next.first.fit_shard(shard)?;
        next.second.fit_shard(&next.first.transform_shard(shard)?)?;
        *self = next;
        Ok(())
    }

    fit_by_learning!();

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        self.second
            .transform_features(&transformed(&self.first, x, self.second.accepts_missing())?.watched_like(x))
    }

    fn fit_and_transform(
        &mut self,
        x: &Features<'_>,
        classes: Option<&[usize]>,
        weights: &[f64],
        _: Internal,
    ) -> Result<Matrix> {
        let between = fit_transformed(&mut self.first, x, (classes, weights), self.second.accepts_missing())?;
        self.second.fit_and_transform(&between.watched_like(x), classes, weights, Internal)
    }

    fn accepts_records(&self) -> bool {
        self.first.accepts_records()
    }

    fn accepts_missing(&self) -> bool {
        self.first.accepts_missing()
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        self.second.output_names(&self.first.output_names(input_names)?)
    }

    fn fit_plan(&self, internal: Internal) -> StepPlan {
        StepPlan::of_parts("Then", [self.first.fit_plan(internal), self.second.fit_plan(internal)])
    }

    fn describe(&self) -> Description {
        let steps = vec![self.first.describe(), self.second.describe()];
        Description::of_steps(format!("{} → {}", steps[0], steps[1]), steps)
    }
}

/// Implements `Transformer` for a pair of steps that get the same input. `$combine` joins their outputs, which may have
/// missing values if `$takes_missing`. `$names` joins their names, and `$sign` stands between their descriptions.
macro_rules! on_the_same_input {
    ($name:ident, $combine:ident, $takes_missing:literal, $names:expr, $sign:literal) => {
        impl<A: Transformer + Clone, B: Transformer + Clone> $name<A, B> {
            fn learn(&mut self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<()> {
                let mut next = self.clone();
                fit_step(&mut next.first, x, classes, weights)?;
                fit_step(&mut next.second, x, classes, weights)?;
                *self = next;
                Ok(())
            }
        }

        impl<A: Transformer + Clone, B: Transformer + Clone> Transformer for $name<A, B> {
            fit_by_learning!();

            fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
                let first = transformed(&self.first, x, $takes_missing)?;
                $combine(&first, &transformed(&self.second, x, $takes_missing)?)
            }

            fn fit_and_transform(
                &mut self,
                x: &Features<'_>,
                classes: Option<&[usize]>,
                weights: &[f64],
                _: Internal,
            ) -> Result<Matrix> {
                let first = fit_transformed(&mut self.first, x, (classes, weights), $takes_missing)?;
                $combine(&first, &fit_transformed(&mut self.second, x, (classes, weights), $takes_missing)?)
            }

            fn accepts_records(&self) -> bool {
                self.first.accepts_records() && self.second.accepts_records()
            }

            fn accepts_missing(&self) -> bool {
                self.first.accepts_missing() && self.second.accepts_missing()
            }

            fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
                Ok($names([self.first.output_names(input_names)?, self.second.output_names(input_names)?]))
            }

            fn fit_plan(&self, internal: Internal) -> StepPlan {
                let parts = [self.first.fit_plan(internal), self.second.fit_plan(internal)];
                StepPlan::of_parts(stringify!($name), parts)
            }

            fn describe(&self) -> Description {
                let steps = vec![self.first.describe(), self.second.describe()];
                Description::of_steps(format!("[{} {} {}]", steps[0], $sign, steps[1]), steps)
            }
        }
    };
}

on_the_same_input!(Beside, join_two, true, |names: [Vec<String>; 2]| names.concat(), "|");
on_the_same_input!(Interactions, column_products, false, product_names, "×");

fn product_names([first, second]: [Vec<String>; 2]) -> Vec<String> {
    second.iter().flat_map(|right| first.iter().map(move |left| format!("{left} × {right}"))).collect()
}

impl<A: Step, B: Step> Step for Interactions<A, B> {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let both = [self.first.write_step(formula, x)?, self.second.write_step(formula, x)?];
        let [first, second] = both.map(|part| formula.validate_for(part, false));
        let width = first.width.saturating_mul(second.width);
        require_memory("the formula of a model", width.saturating_mul(4))?;
        let factors = [
            formula.select(first, (0..width).map(|at| at % first.width)),
            formula.select(second, (0..width).map(|at| at / first.width)),
        ];
        Ok(formula.push(Operation::Product, &factors, width))
    }
}

impl<A: Step, B: Step> Step for Then<A, B> {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let between = self.first.write_step(formula, x)?;
        self.second.write_step(formula, between)
    }
}

impl<A: Step, B: Step> Step for Beside<A, B> {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let parts = [self.first.write_step(formula, x)?, self.second.write_step(formula, x)?];
        formula.join(&parts)
    }
}
