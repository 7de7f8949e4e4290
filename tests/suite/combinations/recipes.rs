//! Steps, a model and wrappers, as a user might put them together, and what a user does about each error.

use maxmargin::{
    AnyModel, AnyStep, ClassWeights, Label,
    calibration::Method,
    conformal::Conformal,
    discriminant::{Lda, Qda},
    model_selection::{Folds, Metric},
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    neighbors::{Knn, Weighting},
    perceptron::Perceptron,
    prelude::*,
    preprocessing::*,
    svm::Loss,
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use super::tables::{Column, Source};
use crate::seeds::Dice;

/// Declares an enum of choices, with a list of them all.
macro_rules! choices {
    ($name:ident: $($variant:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

choices!(Filler: Mean, Median, MostFrequent);
choices!(Encoder: Sparse, Dense, Reference, PooledReference);
choices!(Scaler: Standard, MinMax, MaxAbs);
choices!(Extra: Polynomial, Nystroem, Discriminants, ShrunkDiscriminants, Selector, UnitRows, Quantiles, Splines, Pca);
choices!(Kind: Logistic, Lasso, Unpenalised, Hinge, SquaredHingeL1, LinearKernel, Rbf, Quadratic, Nu, Lda, ShrunkLda, Qda, ShrunkQda,
    Gaussian, Bernoulli, Multinomial, Knn, WeightedKnn, Perceptron);
choices!(Wrapper: Sigmoid, Isotonic, Pairwise, Search, SearchByAuc, TunedAccuracy, TunedBalance, Threshold, Conformal);
choices!(Reduction: OneVsRest, OneVsOne);

#[derive(Clone, Debug)]
pub struct Recipe {
    pub filler: Option<Filler>,
    pub encoder: Option<Encoder>,
    pub scaler: Option<Scaler>,
    pub extra: Option<Extra>,
    pub kind: Kind,
    pub is_balanced: bool,
    pub reduction: Option<Reduction>,
    /// From the inside out.
    pub wrappers: Vec<Wrapper>,
    /// Whether the wrappers are around the steps too.
    pub wraps_steps: bool,
    pub search_folds: usize,
    /// Whether a kernel SVM has a tight tolerance. A calibration can magnify what the default leaves.
    pub is_precise: bool,
    /// The places of the category codes in the table.
    pub categories: Vec<usize>,
}

/// What a search multiplies the usual C by. Other models move their main setting in the same direction.
const FLEXIBILITIES: [f64; 3] = [1e-3, 1.0, 10.0];

impl Wrapper {
    pub fn sets_threshold(self) -> bool {
        matches!(self, Self::TunedAccuracy | Self::TunedBalance | Self::Threshold)
    }

    pub fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::SearchByAuc)
    }
}

impl Recipe {
    /// Now and then it lacks a step that the table needs.
    pub fn new(source: &Source, dice: &mut Dice) -> Self {
        let has_two_classes = source.priors.len() == 2;
        let suits = |wrapper: &Wrapper| {
            has_two_classes || !(wrapper.sets_threshold() || *wrapper == Wrapper::SearchByAuc)
        };
        let choices = Vec::from_iter(Wrapper::ALL.iter().copied().filter(suits));
        let mut wrappers = Vec::from_iter((0..dice.pick(&[0, 0, 1, 1, 1, 2])).map(|_| dice.pick(&choices)));
        // A search is over the settings of the model, so it comes first.
        wrappers.sort_by_key(|wrapper| !wrapper.is_search());
        wrappers.dedup_by_key(|wrapper| wrapper.is_search().then_some(()).ok_or(*wrapper));
        let categories =
            source.positions(|column| matches!(column, Column::Discrete { is_category: true, .. }));
        let kind = dice.pick(Kind::ALL);
        Self {
            filler: dice
                .bernoulli(if source.has_missing { 0.9 } else { 0.2 })
                .then(|| dice.pick(Filler::ALL)),
            encoder: (!categories.is_empty()).then(|| dice.pick(Encoder::ALL)),
            scaler: dice
                .bernoulli(0.7)
                .then(|| if dice.bernoulli(0.5) { Scaler::Standard } else { dice.pick(Scaler::ALL) }),
            // `BernoulliNb` cuts at 0, where rounding decides the side of a computed feature.
            extra: (kind != Kind::Bernoulli && dice.bernoulli(0.2)).then(|| dice.pick(Extra::ALL)),
            kind,
            is_balanced: dice.bernoulli(0.1),
            reduction: dice.bernoulli(0.15).then(|| dice.pick(Reduction::ALL)),
            wrappers,
            wraps_steps: dice.bernoulli(0.5),
            search_folds: 5,
            is_precise: false,
            categories,
        }
    }

    pub fn bare(&self) -> Self {
        Self { wrappers: Vec::new(), ..self.clone() }
    }

    fn steps(&self) -> Vec<AnyStep> {
        let encoder = self.encoder.map(|encoder| {
            let step = OneHotEncoder::new()
                .with_dense_output(encoder != Encoder::Sparse)
                .with_reference_levels(encoder == Encoder::Reference)
                .with_min_rows(if encoder == Encoder::PooledReference { 5.0 } else { 0.0 });
            Columns::new(self.categories.clone(), step).into()
        });
        let filler = self.filler.map(|filler| match filler {
            Filler::Mean => Imputer::mean().into(),
            Filler::Median => Imputer::median().with_indicators(true).into(),
            Filler::MostFrequent => Imputer::most_frequent().into(),
        });
        let scaler = self.scaler.map(|scaler| match scaler {
            Scaler::Standard => StandardScaler::new().into(),
            Scaler::MinMax => MinMaxScaler::new().into(),
            Scaler::MaxAbs => MaxAbsScaler::new().into(),
        });
        let extra = self.extra.map(|extra| match extra {
            Extra::Polynomial => PolynomialFeatures::new(2).into(),
            Extra::Nystroem => Nystroem::new(Kernel::rbf(), 20).into(),
            Extra::Discriminants => Lda::new().into(),
            Extra::ShrunkDiscriminants => Lda::new().with_shrinkage(0.1).into(),
            Extra::Selector => FeatureSelector::by_f_test(2).into(),
            Extra::Quantiles => QuantileScaler::new().into(),
            Extra::Splines => Splines::new(3).into(),
            Extra::Pca => Pca::new(2).into(),
            Extra::UnitRows => UnitRows::new().into(),
        });
        [encoder, filler, scaler, extra].into_iter().flatten().collect()
    }

    fn model<L: Label>(&self, flexibility: f64) -> AnyModel<L> {
        let weights = if self.is_balanced { ClassWeights::balanced() } else { ClassWeights::default() };
        let logistic = LogisticRegression::new().with_c(flexibility).with_class_weights(weights.clone());
        let linear = LinearSvc::new().with_c(flexibility).with_class_weights(weights.clone());
        let tolerance = if self.is_precise { 1e-6 } else { 1e-3 };
        let svc = Svc::new().with_tolerance(tolerance).with_c(flexibility).with_class_weights(weights);
        let knn = Knn::new().with_neighbors((5.0 / flexibility.powf(0.1)) as usize);
        match self.kind {
            Kind::Logistic => logistic.into(),
            Kind::Lasso => logistic.with_l1_ratio(1.0).into(),
            Kind::Unpenalised => logistic.with_c(f64::INFINITY).into(),
            Kind::Hinge => linear.into(),
            Kind::SquaredHingeL1 => linear.with_loss(Loss::SquaredHinge).with_l1_ratio(1.0).into(),
            Kind::LinearKernel => svc.with_kernel(Kernel::linear()).into(),
            Kind::Rbf => svc.into(),
            Kind::Quadratic => svc.with_kernel(Kernel::polynomial(2)).into(),
            Kind::Nu => Svc::new().with_tolerance(tolerance).with_nu(0.5).into(),
            Kind::Lda => Lda::new().into(),
            Kind::ShrunkLda => Lda::new().with_shrinkage(0.1).into(),
            Kind::Qda => Qda::new().into(),
            Kind::ShrunkQda => Qda::new().with_shrinkage(0.2 / flexibility.powf(0.2)).into(),
            Kind::Gaussian => GaussianNb::new().into(),
            Kind::Bernoulli => BernoulliNb::new().into(),
            Kind::Multinomial => MultinomialNb::new().into(),
            Kind::Knn => knn.into(),
            Kind::WeightedKnn => knn.with_weighting(Weighting::Distance).into(),
            Kind::Perceptron => Perceptron::new().with_averaging(true).with_max_iterations(20).into(),
        }
    }

    /// The wrappers use `folds`, or their default.
    pub fn build(&self, folds: Option<Folds>) -> AnyModel<usize> {
        let after_steps = |model| {
            self.steps().into_iter().rev().fold(model, |model, step| Pipeline::new(step, model).into())
        };
        let candidate = |flexibility| {
            let model = match self.reduction {
                None => self.model(flexibility),
                Some(Reduction::OneVsRest) => OneVsRest::new(self.model::<bool>(flexibility)).into(),
                Some(Reduction::OneVsOne) => OneVsOne::new(self.model::<bool>(flexibility)).into(),
            };
            if self.wraps_steps { after_steps(model) } else { model }
        };
        macro_rules! folded {
            ($wrapped:expr) => {
                match folds.clone() {
                    Some(folds) => $wrapped.with_folds(folds).into(),
                    None => $wrapped.into(),
                }
            };
        }
        let search =
            || GridSearch::new(FLEXIBILITIES.map(candidate)).with_folds(Folds::stratified(self.search_folds));
        let wrap = |model: AnyModel<usize>, wrapper: &Wrapper| match wrapper {
            Wrapper::Sigmoid => folded!(Calibrated::new(model).with_method(Method::Sigmoid)),
            Wrapper::Isotonic => folded!(Calibrated::new(model).with_method(Method::Isotonic)),
            Wrapper::Pairwise => folded!(Calibrated::new(model).with_method(Method::Pairwise)),
            Wrapper::Search => folded!(search()),
            Wrapper::SearchByAuc => folded!(search().with_metric(Metric::roc_auc())),
            Wrapper::TunedAccuracy => folded!(TunedThreshold::new(model, Criterion::accuracy())),
            Wrapper::TunedBalance => folded!(TunedThreshold::new(model, Criterion::balanced_accuracy())),
            Wrapper::Conformal => folded!(Conformal::new(model, 0.9)),
            Wrapper::Threshold => Thresholded::new(model, 1e-6).into(),
        };
        let model = self.wrappers.iter().fold(candidate(1.0), wrap);
        if self.wraps_steps { model } else { after_steps(model) }
    }

    /// Does what the `message` of an error advises. It is `false` if that is nothing new.
    pub fn follow(&mut self, message: &str) -> bool {
        let says = |words: &str| message.contains(words);
        let before = format!("{self:?}");
        if says("`Imputer`") {
            self.filler = self.filler.or(Some(Filler::Mean));
        } else if says("with_dense_output") {
            self.encoder = self.encoder.and(Some(Encoder::Dense));
        } else if says("with_reference_levels") {
            self.encoder = Some(Encoder::PooledReference);
        } else if says("with_shrinkage") && self.extra == Some(Extra::Discriminants) {
            self.extra = Some(Extra::ShrunkDiscriminants);
        } else if says("with_shrinkage") && self.kind == Kind::Qda {
            (self.scaler, self.kind) = (self.scaler.or(Some(Scaler::Standard)), Kind::ShrunkQda);
        } else if says("with_shrinkage") || says("use `Lda`") {
            self.kind = if self.kind == Kind::Lda { Kind::ShrunkLda } else { Kind::Lda };
        } else if says("the number of folds") {
            self.search_folds = self.search_folds.max(3) - 1;
        } else if says("set a finite C") {
            self.kind = Kind::Logistic;
        } else if says("`GaussianNb`") && self.kind == Kind::Multinomial {
            self.kind = Kind::Gaussian;
        } else if says("nu") && self.kind == Kind::Nu {
            self.kind = Kind::Rbf;
        } else if says("scale the features") && self.scaler != Some(Scaler::Standard) {
            self.scaler = Some(Scaler::Standard);
        } else if says("a lower C") && self.kind == Kind::Unpenalised {
            self.kind = Kind::Logistic;
        } else if says("threshold") {
            self.wrappers.remove(0);
        }
        before != format!("{self:?}")
    }
}
