//! What a search needs to know about a candidate, to share work between fits and to judge how many fit in memory at once.
//!
//! Candidates that differ only in the strength of their penalty lie on one *regularisation path*. They are fitted by rising C, each
//! from the solution before it. Candidates with equal steps share the fits of those. Both rest on the exact settings, held in a [`FitKey`].

use std::{any::Any, fmt::Debug, sync::Arc};

/// A value that code outside this crate cannot name, so that it can neither call nor override the trait methods that take one.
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

/// Settings of any types. Two keys are equal only if they have the same types with equal values.
#[derive(Clone, Debug)]
pub(crate) struct FitKey(Vec<Arc<dyn Setting>>);

impl FitKey {
    /// `settings` is usually a tuple that starts with the name of the model or step.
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

/// For a preprocessing step.
#[derive(Clone, Debug)]
pub struct StepPlan {
    pub(crate) key: FitKey,
    /// Whether the key has all settings, so that two steps with equal keys learn the same from the same rows.
    pub(crate) is_complete: bool,
    /// Whether the output is no larger than the input.
    pub(crate) is_low_memory: bool,
}

impl StepPlan {
    /// For a step whose output may be much larger than its input. `settings` must be all that it has.
    pub(crate) fn of(settings: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self { key: FitKey::of(settings), is_complete: true, is_low_memory: false }
    }

    /// For a step whose output is no larger than its input. `settings` must be all that it has.
    pub(crate) fn low_memory(settings: impl Any + Debug + Send + Sync + PartialEq) -> Self {
        Self { is_low_memory: true, ..Self::of(settings) }
    }

    /// For a step that is made of other `parts`, and has these `settings` of its own.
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

    /// Whether one step's fit can stand in for the other's.
    pub(crate) fn learns_the_same_as(&self, other: &Self) -> bool {
        self.is_complete && other.is_complete && self.key == other.key
    }
}

/// For a classifier. The default shares nothing, and assumes that a fit keeps kernel values.
#[derive(Clone, Debug, Default)]
pub struct FitPlan {
    /// The steps before the model, from the first.
    pub(crate) steps: Vec<StepPlan>,
    /// `None` if the fit must not start from another's solution.
    pub(crate) path: Option<PathPosition>,
    /// Whether a fit needs little more memory than its input, as it keeps no kernel values and adds no columns.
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
    /// For a model that keeps no kernel values, and lies on no regularisation path.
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

    /// The plan of a wrapper that fits this model on other samples than it is given, and so can share nothing.
    pub(crate) fn on_other_samples(self) -> Self {
        Self { is_low_memory: self.is_low_memory, ..Self::default() }
    }

    /// How many of their first steps two models can share.
    pub(crate) fn common_steps(&self, other: &Self) -> usize {
        self.steps.iter().zip(&other.steps).take_while(|(own, other)| own.learns_the_same_as(other)).count()
    }
}
