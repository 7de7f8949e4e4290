//! Groups the columns of a model into terms, based on the column names.

/// A model term: one column, or all the dummy columns of one categorical variable or interaction.
pub(super) struct Term {
    /// The names of the term's variables, without their levels. An interaction has several.
    factors: Vec<String>,
    pub columns: Vec<usize>,
}

impl Term {
    pub(super) fn name(&self) -> String {
        self.factors.join(" × ")
    }

    fn is_within(&self, other: &Self) -> bool {
        self.factors.iter().all(|factor| other.factors.contains(factor))
    }
}

/// Groups the column `names` into terms, and returns those that are not part of an interaction. A test of any other
/// term would depend on the reference levels.
pub(super) fn outermost_terms(names: &[String]) -> Vec<Term> {
    let mut terms: Vec<Term> = Vec::new();
    for (column, name) in names.iter().enumerate() {
        let own = Term { factors: factors_of(name, names), columns: vec![column] };
        match terms.iter_mut().find(|term| term.is_within(&own) && own.is_within(term)) {
            Some(term) => term.columns.push(column),
            None => terms.push(own),
        }
    }
    let is_inner =
        |at: usize| (0..terms.len()).any(|other| other != at && terms[at].is_within(&terms[other]));
    let inner: Vec<bool> = (0..terms.len()).map(is_inner).collect();
    terms.into_iter().zip(inner).filter(|(_, is_inner)| !is_inner).map(|(term, _)| term).collect()
}

/// Splits the column `name` into the columns whose product it is.
///
/// R joins variables with a colon, but a level such as `12:30` can contain one too. So a colon is a separator only if
/// every part has a level or is itself one of the `names`.
pub(super) fn parts_of<'a>(name: &'a str, names: &[String]) -> Vec<&'a str> {
    let is_factor = |part: &str| without_level(part) != part || names.iter().any(|name| name == part);
    let separator = if !name.contains(" × ") && name.split(':').all(is_factor) { ":" } else { " × " };
    name.split(separator).collect()
}

/// Splits the column `name` into its variables, without their levels.
fn factors_of(name: &str, names: &[String]) -> Vec<String> {
    parts_of(name, names).into_iter().map(|factor| without_level(factor).into()).collect()
}

/// Strips the level from `factor`: returns the text before the first `=` that is neither in brackets nor part of a
/// comparison.
pub(super) fn without_level(factor: &str) -> &str {
    let is_column = |text: &&str| {
        !text.ends_with(['<', '>', '!'])
            && text.matches(['(', '[']).count() <= text.matches([')', ']']).count()
    };
    factor.match_indices('=').map(|(at, _)| &factor[..at]).find(is_column).unwrap_or(factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_is_a_name_without_its_levels() {
        for (name, term) in [
            ("town=Ayr", "town"),
            ("town=Ayr × age", "town × age"),
            ("age × town=Ayr", "age × town"),
            ("Smoker (1=yes)", "Smoker (1=yes)"),
            ("sex (0=F)=1", "sex (0=F)"),
            ("age>=65", "age>=65"),
            ("race=black:smoke=yes", "race × smoke"),
            ("start=12:30", "start"),
        ] {
            assert_eq!(outermost_terms(&[name.into()])[0].name(), term);
        }
    }

    #[test]
    fn a_term_within_an_interaction_is_left_out() {
        let names =
            ["age", "town=Ayr", "town=Bath", "dose", "age:town=Ayr", "town=Bath × age"].map(String::from);
        let terms =
            Vec::from_iter(outermost_terms(&names).into_iter().map(|term| (term.name(), term.columns)));
        assert_eq!(terms, [("dose".into(), vec![3]), ("age × town".into(), vec![4, 5])]);
    }
}
