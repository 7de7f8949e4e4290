//! Likelihood-ratio tests.

use std::fmt;

use crate::{numeric::distributions::chi_squared_p, util::print};

/// Whether a model fits better than a smaller one within it by more than chance, as in R's `anova(…, test = "LRT")`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatioTest {
    pub(super) statistic: f64,
    pub(super) degrees_of_freedom: usize,
}

impl RatioTest {
    /// The deviance of the smaller model less that of the larger.
    pub fn statistic(&self) -> f64 {
        self.statistic
    }

    /// The parameters that only the larger model has.
    pub fn degrees_of_freedom(&self) -> usize {
        self.degrees_of_freedom
    }

    /// From the χ² distribution.
    pub fn p_value(&self) -> f64 {
        chi_squared_p(self.statistic, self.degrees_of_freedom)
    }
}

impl fmt::Display for RatioTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [statistic, p] = [self.statistic, self.p_value()].map(print::number);
        write!(f, "χ² = {statistic} on {} degrees of freedom, p = {p}", self.degrees_of_freedom)
    }
}

/// A test for each term, as in R's `drop1(…, test = "LRT")`. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct TermTests(pub(super) Vec<(String, RatioTest)>);

impl TermTests {
    /// Each term's name and test.
    pub fn iter(&self) -> impl Iterator<Item = (&str, RatioTest)> {
        self.0.iter().map(|(name, test)| (name.as_str(), *test))
    }
}

impl fmt::Display for TermTests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["", "df", "χ²", "p"].map(String::from).to_vec()];
        for (name, test) in self.iter() {
            let [statistic, p] = [test.statistic, test.p_value()].map(print::number);
            rows.push(vec![name.into(), test.degrees_of_freedom.to_string(), statistic, p]);
        }
        print::table(f, 1, &rows)
    }
}
