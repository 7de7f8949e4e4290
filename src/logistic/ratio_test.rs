//! Likelihood-ratio tests.

use std::fmt;

use crate::{numeric::distributions::chi_squared_p, util::print};

/// A likelihood-ratio test of whether a model fits significantly better than a smaller model nested in it, as in R's
/// `anova(…, test = "LRT")`.
#[doc(alias = "LRT")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatioTest {
    pub(super) statistic: f64,
    pub(super) degrees_of_freedom: usize,
}

impl RatioTest {
    /// The χ² statistic: the deviance of the smaller model minus that of the larger.
    pub fn statistic(&self) -> f64 {
        self.statistic
    }

    /// The number of parameters that the larger model has and the smaller does not.
    pub fn degrees_of_freedom(&self) -> usize {
        self.degrees_of_freedom
    }

    /// The p-value of the test, from the χ² distribution.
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

/// A likelihood-ratio test for each term of a model, as in R's `drop1(…, test = "LRT")`. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct TermTests(pub(super) Vec<(String, RatioTest)>);

impl TermTests {
    /// Iterates over the name and the test of each term.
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
