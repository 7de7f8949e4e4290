//! What tells a search that two candidates differ only in strength.

/// The settings that make up a problem, apart from its C. Models of one family solve problems that lie
/// close together, so each can start from the solution of another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Family(Vec<Setting>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting {
    /// A kind of model, loss or kernel.
    Kind(&'static str),
    Flag(bool),
    /// `None` if it is automatic or does not apply.
    Number(Option<f64>),
    /// A preprocessing step, by the name and the parameters that it gives for itself.
    Step(String, Vec<(String, f64)>),
}

impl Family {
    pub(crate) fn of(kind: &'static str) -> Self {
        Self(vec![Setting::Kind(kind)])
    }

    pub(crate) fn with(mut self, settings: impl IntoIterator<Item = Setting>) -> Self {
        self.0.extend(settings);
        self
    }
}

/// A model's place in its family.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kinship {
    pub family: Family,
    /// C, up to a factor that the family shares.
    pub strength: f64,
}
