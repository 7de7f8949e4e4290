//! The outputs of a classifier's formula, and the shared ways to turn scores into probabilities and votes.

use super::{Arithmetic, Formula, Function, Operation, Sum, Value};
use crate::{
    classifier::{coupling::Precision, pairs::class_pairs, scores::Rule},
    error::{Result, require_length},
    util::memory::require_memory,
};

pub(crate) struct Outputs {
    /// The decision scores: one for two classes, and otherwise one for each class.
    pub scores: Value,
    pub rule: Rule,
    pub probabilities: Option<Value>,
    /// The score of each pair of classes, or `None` if those are the differences of `scores`.
    pub pairs: Option<Value>,
}

impl Outputs {
    /// Outputs with `scores` only. `file_order` is the order of the classes in a model imported from another tool,
    /// which breaks ties. It is empty for other models.
    pub(crate) fn new(scores: Value, file_order: &[usize]) -> Self {
        let rule = Rule::new(scores.width, file_order);
        Self { scores, rule, probabilities: None, pairs: None }
    }

    pub(crate) fn class_count(&self) -> usize {
        self.scores.width.max(2)
    }

    /// Checks that the scores are for exactly `classes` classes.
    pub(crate) fn require_classes(self, classes: usize) -> Result<Self> {
        require_length("classes with scores", self.class_count(), classes).map(|()| self)
    }
}

impl Formula {
    /// Outputs whose probabilities are the softmax of `scores`. The scores are the log-probability of each class up to
    /// a constant, or the single log-odds of two classes.
    pub(crate) fn posterior(&mut self, scores: Value) -> Outputs {
        let scores = if scores.width == 2 { self.differences(scores) } else { scores };
        Outputs { probabilities: Some(self.softmax(scores)), ..Outputs::new(scores, &[]) }
    }

    /// The class probabilities, from a score for each class or from the single log-odds of two classes.
    pub(crate) fn softmax(&mut self, scores: Value) -> Value {
        let halves = [-0.5, 0.5].map(|half| Sum::of([(0, half)]));
        let each = if scores.width == 1 { self.sums(scores, halves) } else { scores };
        self.push(Operation::Softmax, &[each], each.width)
    }

    /// The probabilities of the classes, given the log-odds of each pair.
    pub(crate) fn couple(&mut self, log_odds: Value, order: Vec<usize>, precision: Precision) -> Value {
        let classes = order.len();
        self.push(Operation::Couple(order, precision), &[log_odds], classes)
    }

    /// For each pair of classes, the score of the second class minus that of the first.
    pub(crate) fn differences(&mut self, scores: Value) -> Value {
        self.sums(
            scores,
            class_pairs(scores.width).map(|(first, second)| Sum::of([(first, -1.0), (second, 1.0)])),
        )
    }

    /// The one-vs-one scores of the classes, from the scores of their `pairs`. Votes are counted as in
    /// `decomposition::VoteCount`.
    pub(crate) fn votes(&mut self, pairs: Value, classes: usize, file_order: &[usize]) -> Result<Outputs> {
        if classes == 2 {
            return Ok(Outputs::new(pairs, file_order));
        }
        require_memory("the formula of a model", 16 * classes * classes)?;
        let rank = |class| file_order.iter().position(|&listed| listed == class).unwrap_or(class);
        let ranks: Vec<usize> = (0..classes).map(rank).collect();
        // In each pair, the holder gets the vote unless the score strictly favours the other class, the challenger.
        let mut signs = Vec::new();
        let mut held = vec![0.0; classes];
        let [mut taken, mut totals] = [(); 2].map(|()| vec![Vec::new(); classes]);
        for (pair, (first, second)) in class_pairs(classes).enumerate() {
            let (holder, challenger, sign) =
                if ranks[second] > ranks[first] { (second, first, -1.0) } else { (first, second, 1.0) };
            signs.push(sign);
            held[holder] += 1.0;
            taken[holder].push((pair, -1.0));
            taken[challenger].push((pair, 1.0));
            totals[first].push((pair, -1.0));
            totals[second].push((pair, 1.0));
        }
        let challenges = self.each(pairs, Arithmetic::Multiply, signs)?;
        let wins = self.map(challenges, Function::Above(0.0));
        let taken = self.sums(wins, taken.into_iter().map(Sum::of));
        let mut scores = self.each(taken, Arithmetic::Add, held)?;
        if file_order.is_empty() {
            let totals = self.sums(pairs, totals.into_iter().map(Sum::of));
            let tie_breaker = self.map(totals, Function::TieBreak);
            let both = self.join(&[scores, tie_breaker])?;
            scores =
                self.sums(both, (0..classes).map(|class| Sum::of([(class, 1.0), (classes + class, 1.0)])));
        }
        Ok(Outputs { pairs: Some(pairs), ..Outputs::new(scores, file_order) })
    }
}
