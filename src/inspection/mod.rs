//! Explanations of a fitted model, in terms of the columns of its input.
//!
//! | Question | Tool |
//! |---|---|
//! | Which columns does the model rely on? | [`PermutationImportance`] |
//! | How does a prediction change with one column? | [`PartialDependence`], or [`partial_dependence`] for given values |
//! | Why did this row get its score? | [`Contributions`], for a linear model |
//!
//! They describe the model, and not causes in the world. Where columns are correlated, the model may rely on either.

mod contributions;
mod dependence;
mod importance;
mod table;

pub use self::{
    contributions::{Contributions, Explanation},
    dependence::{Dependence, PartialDependence, partial_dependence},
    importance::{Importances, PermutationImportance},
};
