//! An enum of all the built-in classifiers.

use super::{AnyStep, expected_width, kinds, step::Width};
use crate::{
    calibration::Calibrated,
    classifier::{
        Classifier, description::display_description, fit_plan::Internal, forward::forward, samples::Samples,
    },
    conformal::Conformal,
    discriminant::{Lda, Qda},
    error::{Error, Result},
    formula::{Formula, Model, Outputs, Value},
    labels::classes::Label,
    linalg::{csr::check_width, features::AsFeatures},
    logistic::LogisticRegression,
    model_selection::GridSearch,
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    neighbors::Knn,
    perceptron::Perceptron,
    preprocessing::{Pipeline, Transformer},
    report::FitReport,
    shard::Shard,
    svm::{LinearSvc, Svc},
    threshold::{Thresholded, TunedThreshold},
};

kinds! {
    /// Any of the crate's classifiers, as one type. Each classifier converts into it with `From`, fitted or not.
    ///
    /// An `AnyModel` is saved exactly as the classifier that it holds. So any saved classifier can be loaded as an
    /// `AnyModel`, and a saved `AnyModel` can be loaded as its concrete type. This needs a format that stores variant
    /// names, such as the crate's own or JSON.
    ///
    /// ```
    /// use maxmargin::{AnyModel, datasets, discriminant::Lda, prelude::*};
    ///
    /// let (x, y) = datasets::iris();
    /// let mut search = GridSearch::<AnyModel<_>>::new([
    ///     Pipeline::new(StandardScaler::new(), Svc::new()).into(),
    ///     Lda::new().into(),
    /// ]);
    /// search.fit(&x, &y)?;
    /// let best = search.into_best()?;
    /// assert_eq!(best.feature_count()?, 4);
    /// if let AnyModel::Lda(lda) = &best {
    ///     println!("{}", lda.coefficients()?);
    /// }
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    AnyModel<L>, each_model, "a classifier",
    plain {
        LogisticRegression(LogisticRegression<L>),
        LinearSvc(LinearSvc<L>),
        Svc(Svc<L>),
        Lda(Lda<L>),
        Qda(Qda<L>),
        GaussianNb(GaussianNb<L>),
        MultinomialNb(MultinomialNb<L>),
        BernoulliNb(BernoulliNb<L>),
        Knn(Knn<L>),
        Perceptron(Perceptron<L>),
    }
    wrappers {
        Pipeline(Pipeline<AnyStep, AnyModel<L>>),
        Calibrated(Calibrated<AnyModel<L>>),
        Thresholded(Thresholded<AnyModel<L>>),
        TunedThreshold(TunedThreshold<AnyModel<L>>),
        OneVsRest(OneVsRest<AnyModel<bool>, L>),
        OneVsOne(OneVsOne<AnyModel<bool>, L>),
        Conformal(Conformal<AnyModel<L>>),
    }
    // A search is saved as its best model.
    saved_as_another_kind { GridSearch(GridSearch<AnyModel<L>>) }
}

impl<L, S: Into<AnyStep>, C: Into<AnyModel<L>>> From<Pipeline<S, C>> for AnyModel<L> {
    fn from(pipeline: Pipeline<S, C>) -> Self {
        let (step, model) = pipeline.into_parts();
        Self::Pipeline(Box::new(Pipeline::new(step.into(), model.into())))
    }
}

macro_rules! from_wrappers {
    ($($wrapper:ident<C $(, $label:ident)?> of $inner:ty),*) => {$(
        impl<L, C: Into<AnyModel<$inner>>> From<$wrapper<C $(, $label)?>> for AnyModel<L> {
            fn from(wrapper: $wrapper<C $(, $label)?>) -> Self {
                Self::$wrapper(Box::new(wrapper.converted()))
            }
        }
    )*};
}

from_wrappers! {
    Calibrated<C> of L, Thresholded<C> of L, TunedThreshold<C> of L, GridSearch<C> of L,
    OneVsRest<C, L> of bool, OneVsOne<C, L> of bool, Conformal<C> of L
}

impl<L: Label> AnyModel<L> {
    /// The number of input columns that the fitted model expects. It is 0 for a model on
    /// [`Records`](crate::Records), which finds its columns by name.
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before a fit.
    #[doc(alias = "n_features_in_")]
    pub fn feature_count(&self) -> Result<usize> {
        match self {
            Self::Pipeline(pipeline) => match pipeline.step().width()? {
                Width::Fixed(width) => self.classes().map(|_| width),
                Width::Free(times) => Ok(pipeline.model().feature_count()? / times),
            },
            Self::Calibrated(wrapper) => wrapper.model().feature_count(),
            Self::Thresholded(wrapper) => wrapper.model().feature_count(),
            Self::TunedThreshold(wrapper) => wrapper.model().feature_count(),
            Self::Conformal(wrapper) => wrapper.model().feature_count(),
            Self::OneVsRest(wrapper) => wrapper.models()?[0].feature_count(),
            Self::OneVsOne(wrapper) => wrapper.models()?[0].feature_count(),
            Self::GridSearch(search) => search.best()?.feature_count(),
            _ => expected_width(|x| self.score_features(x)),
        }
    }

    /// The set of labels of each row of `x`, if this is a [`Conformal`] model or a pipeline that ends in one.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for any other model, and the errors of [`Conformal::predict_sets`].
    pub fn predict_sets(&self, x: impl AsFeatures) -> Result<Vec<Vec<L>>> {
        match self {
            Self::Conformal(wrapper) => wrapper.predict_sets(x),
            Self::Pipeline(pipeline) => pipeline.model().predict_sets(pipeline.step().transform(x)?),
            Self::GridSearch(search) => search.best()?.predict_sets(x),
            _ => Err(Error::unsupported(
                format!("`{}` has no prediction sets", self.kind()),
                "wrap it in `Conformal`",
            )),
        }
    }

    /// The formula that computes the model's scores and probabilities from one input row.
    pub(crate) fn formula(&self) -> Result<(Formula, Outputs)> {
        let (classes, width) = (self.classes()?.len(), self.feature_count()?);
        check_width(width)?;
        let (mut formula, x) = Formula::new(width, self.accepts_missing());
        let outputs = self.write(&mut formula, x)?.require_classes(classes)?;
        Ok((formula, outputs))
    }
}

impl<L: Label> Model for AnyModel<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let x = formula.validate_for(x, self.accepts_missing());
        each_model!(self, model => model.write(formula, x))
    }
}

impl<L: Label> Classifier<L> for AnyModel<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        each_model!(self, model => model.fit_samples(samples))
    }
    fn fit_samples_after(
        &mut self,
        samples: &Samples<'_, L>,
        earlier: &Self,
        _: Internal,
    ) -> Result<FitReport> {
        match (self, earlier) {
            (Self::Pipeline(own), Self::Pipeline(earlier)) => {
                own.fit_samples_after(samples, earlier, Internal)
            }
            (Self::Thresholded(own), Self::Thresholded(earlier)) => {
                own.fit_samples_after(samples, earlier, Internal)
            }
            (own, _) => own.fit_samples(samples),
        }
    }
    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        each_model!(self, model => Classifier::fit_shard(&mut **model, shard))
    }
    forward!((each_model): all_but_fitting);
}

display_description!(AnyModel);
