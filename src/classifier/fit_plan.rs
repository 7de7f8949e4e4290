//! What a grid search needs to know about a candidate, to share work between fits and to decide how many can run at
//! once within the memory budget.
//!
//! Candidates that differ only in the strength of their penalty lie on one *regularisation path*. They are fitted in
//! order of increasing C, each warm-started from the previous solution. Candidates with equal preprocessing steps share
//! the fitted steps. Both kinds of sharing compare the exact settings, held in a [`FitKey`].

use std::{any::Any, fmt::Debug, sync::Arc};

/// A marker that code outside this crate cannot name, so that it can neither call nor override the trait methods that
/// take one.
#[derive(Clone, Copy, Debug)]
pub struct Internal;

trait Setting: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + Debug + Send + Sync + PartialEq> Setting for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// A list of settings of any types. Two keys are equal only if they have the same types with equal values.
#[derive(Clone, Debug)]
pub(crate) struct FitKey(Vec<Arc<dyn Setting>>);

impl FitKey {
    /// A key that holds `settings`, usually a tuple that starts with the name of the model or step.
    pub(crate) fn of(settings: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self(vec![Arc::new(settings)])
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl PartialEq for FitKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(own, other)| (**own).equals(&**other))
    }
}

/// What a grid search needs to know about a preprocessing step: its settings, and the size of its output.
#[derive(Clone, Debug)]
pub struct StepPlan {
    pub(crate) key: FitKey,
    /// Whether the key holds all settings, so that two steps with equal keys give the same fit on the same rows.
    pub(crate) is_complete: bool,
    /// Whether the output is no larger than the input.
    pub(crate) is_low_memory: bool,
}

impl StepPlan {
    /// The plan of a step whose output may be much larger than its input. `settings` must hold all of its settings.
    pub(crate) fn of(settings: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self { key: FitKey::of(settings), is_complete: true, is_low_memory: false }
    }

    /// The plan of a step whose output is no larger than its input. `settings` must hold all of its settings.
    pub(crate) fn low_memory(settings: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self { is_low_memory: true, ..Self::of(settings) }
    }

    /// The plan of a step that combines other steps, with the plans `parts`, and has these `settings` of its own.
    pub(crate) fn of_parts<const N: usize>(
        settings: impl Any + Debug + Send + Sync + PartialEq,
        parts: [Self; N],
    ) -> Self {
        Self {
            is_complete: parts.iter().all(|part| part.is_complete),
            is_low_memory: parts.iter().all(|part| part.is_low_memory),
            key: FitKey::of((settings, parts.map(|part| part.key))),
        }
    }

    /// Whether this step and `other` give the same fit on the same rows, so that one fit can serve both.
    pub(crate) fn learns_the_same_as(&self, other: &Self) -> bool {
        self.is_complete && other.is_complete && self.key == other.key
    }
}

/// What a grid search needs to know about a classifier. The default shares no work, and assumes that a fit needs a
/// kernel cache.
#[derive(Clone, Debug, Default)]
pub struct FitPlan {
    /// The preprocessing steps before the model, in the order in which they run.
    pub(crate) steps: Vec<StepPlan>,
    /// The position on a regularisation path, or `None` if the fit must not be warm-started.
    pub(crate) path: Option<PathPosition>,
    /// Whether a fit needs little more memory than its input, because it has no kernel cache and adds no columns.
    pub(crate) is_low_memory: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct PathPosition {
    /// All settings but the strength of the penalty.
    pub key: FitKey,
    /// C, up to a factor that is the same along the path.
    pub c: f64,
}

impl FitPlan {
    /// The plan of a model that needs no kernel cache, and lies on no regularisation path.
    pub(crate) fn low_memory() -> Self {
        Self { is_low_memory: true, ..Self::default() }
    }

    /// The plan of this model when it gets the output of `step`.
    pub(crate) fn after(mut self, step: StepPlan) -> Self {
        self.is_low_memory &= step.is_low_memory;
        self.path = self.path.map(|path| PathPosition { key: path.key.and(step.key.clone()), ..path });
        self.steps.insert(0, step);
        self
    }

    /// The plan of a wrapper that fits this model to different samples than the wrapper receives, and so can share no
    /// work.
    pub(crate) fn on_other_samples(self) -> Self {
        Self { is_low_memory: self.is_low_memory, ..Self::default() }
    }

    /// The number of leading steps whose fits this model and `other` can share.
    pub(crate) fn common_steps(&self, other: &Self) -> usize {
        self.steps.iter().zip(&other.steps).take_while(|(own, other)| own.learns_the_same_as(other)).count()
    }
}
