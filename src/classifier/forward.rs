//! Forwards methods of `Classifier` to a wrapped model.

/// Implements the named methods of [`Classifier`](super::Classifier) by calling the same method on a wrapped model.
///
/// `forward!([model]: classes, report)` calls the field `model`. `forward!((each_model): classes)` finds the model
/// through a macro, which is called as `each_model!(self, inner => inner.classes())`. `all_but_fitting` stands for the
/// hooks that do not change the model.
macro_rules! forward {
    ($target:tt: all_but_fitting) => {
        $crate::classifier::forward::forward!($target:
            score_features, predict_features, probabilities_of_features, pair_scores_of_features, classes, supports_probabilities,
            accepts_missing, accepts_records, is_pairwise, support_rows_in, fit_plan, report, describe);
    };
    ($target:tt: $($method:ident),+) => { $($crate::classifier::forward::forward!(@$method $target);)+ };

    (@score_features $target:tt) => {
        $crate::classifier::forward::forward!(@on_rows $target score_features() -> $crate::classifier::scores::Scores);
    };
    (@probabilities_of_features $target:tt) => {
        $crate::classifier::forward::forward!(@on_rows $target probabilities_of_features() -> ndarray::Array2<f64>);
    };
    (@predict_features $target:tt) => {
        $crate::classifier::forward::forward!(@on_rows $target predict_features(internal) -> Vec<usize>);
    };
    (@pair_scores_of_features $target:tt) => {
        $crate::classifier::forward::forward!(@on_rows $target pair_scores_of_features(internal) -> ndarray::Array2<f64>);
    };
    (@support_rows_in $target:tt) => {
        $crate::classifier::forward::forward!(@fn $target support_rows_in(x: &$crate::linalg::features::Features<'_>; internal) -> Option<&[usize]>);
    };
    (@fit_plan $target:tt) => {
        $crate::classifier::forward::forward!(@fn $target fit_plan(; internal) -> $crate::classifier::fit_plan::FitPlan);
    };
    (@classes $target:tt) => { $crate::classifier::forward::forward!(@fn $target classes(;) -> $crate::error::Result<&[L]>); };
    (@report $target:tt) => { $crate::classifier::forward::forward!(@fn $target report(;) -> Option<&$crate::report::FitReport>); };
    (@describe $target:tt) => {
        $crate::classifier::forward::forward!(@fn $target describe(;) -> $crate::classifier::description::Description);
    };
    (@$flag:ident $target:tt) => { $crate::classifier::forward::forward!(@fn $target $flag(;) -> bool); };

    (@on_rows $target:tt $method:ident($($internal:ident)?) -> $value:ty) => {
        $crate::classifier::forward::forward!(
            @fn $target $method(x: &$crate::linalg::features::Features<'_>; $($internal)?) -> $crate::error::Result<$value>
        );
    };
    (@fn [$field:ident] $method:ident($($x:ident: $features:ty)?; $($internal:ident)?) -> $result:ty) => {
        fn $method(&self $(, $x: $features)? $(, $internal: $crate::classifier::fit_plan::Internal)?) -> $result {
            self.$field.$method($($x,)? $($internal)?)
        }
    };
    (@fn ($find:ident) $method:ident($($x:ident: $features:ty)?; $($internal:ident)?) -> $result:ty) => {
        fn $method(&self $(, $x: $features)? $(, $internal: $crate::classifier::fit_plan::Internal)?) -> $result {
            $find!(self, inner => inner.$method($($x,)? $($internal)?))
        }
    };
}
pub(crate) use forward;
