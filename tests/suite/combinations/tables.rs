//! Tables as users have them, from a source whose best possible accuracy is known.

use maxmargin::ndarray::{Array2, Axis};
use rand::RngExt;

use crate::seeds::Dice;

/// Given the class, the columns are independent. Each has a list with an entry for each class, if it depends on that.
#[derive(Clone, Debug)]
pub enum Column {
    Measurement {
        means: Vec<f64>,
        offset: f64,
        unit: f64,
    },
    /// The exponential of a measurement, as prices and incomes are.
    Skewed {
        means: Vec<f64>,
    },
    /// Three fractions that sum to 1. Training rows have six decimals, and later ones two.
    Fractions {
        means: Vec<f64>,
    },
    /// Yes or no, a small count, or the code of a category, with the probability of each value.
    Discrete {
        probabilities: Vec<Vec<f64>>,
        is_category: bool,
    },
    Timestamp,
    /// This value, which may be NaN, in training. Later rows have measurements.
    Unused(f64),
    CopyOfFirst,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub priors: Vec<f64>,
    pub columns: Vec<Column>,
    pub training_rows: usize,
    pub is_sorted: bool,
    pub has_missing: bool,
    /// A code for "missing" that stands in a few training cells of the measurements.
    pub sentinel: Option<f64>,
}

#[derive(Clone)]
pub struct Table {
    pub x: Array2<f64>,
    pub y: Vec<usize>,
    /// The most probable class of each row, by the source's own distributions.
    pub best: Vec<usize>,
}

/// The fraction of the cells that are missing, where any are, and the number of sentinels.
const MISSING_FRACTION: f64 = 0.04;
const SENTINELS: usize = 2;
/// The training rows have at least so many of each class.
const MIN_CLASS_ROWS: usize = 3;

fn choose(probabilities: &[f64], dice: &mut Dice) -> usize {
    let mut rest = dice.0.random::<f64>();
    let is_reached = |probability: &f64| {
        rest -= probability;
        rest < 0.0
    };
    probabilities.iter().position(is_reached).unwrap_or(0)
}

fn normalised(weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

impl Column {
    fn discrete(classes: usize, dice: &mut Dice) -> Self {
        let levels = dice.pick(&[2, 2, 2, 4, 6]);
        let (has_rare_level, is_zero_in_a_class) = (dice.bernoulli(0.3), dice.bernoulli(0.2));
        let mut weight = |class: usize, level: usize| match level {
            1.. if is_zero_in_a_class && class == 0 => 1e-3,
            _ if has_rare_level && level == levels - 1 => 0.02,
            _ => dice.normal().exp(),
        };
        let probabilities = (0..classes)
            .map(|class| normalised((0..levels).map(|level| weight(class, level)).collect()))
            .collect();
        Self::Discrete { probabilities, is_category: levels > 2 && dice.bernoulli(0.7) }
    }

    fn new(classes: usize, dice: &mut Dice) -> Self {
        let strength = dice.pick(&[0.0, 0.7, 1.2]);
        let means = Vec::from_iter((0..classes).map(|_| strength * dice.normal()));
        match dice.below(16) {
            0..4 => Self::Measurement { means, offset: 0.0, unit: 1.0 },
            4..7 => Self::Measurement {
                means,
                offset: dice.pick(&[0.0, 50.0, 2000.0]),
                unit: dice.power(0.0, 4.0),
            },
            7 => Self::Skewed { means },
            8 => Self::Fractions { means },
            9..13 => Self::discrete(classes, dice),
            13 => Self::Timestamp,
            14 => Self::Unused(dice.pick(&[0.0, 1.0, 1013.0, f64::NAN])),
            _ => Self::CopyOfFirst,
        }
    }

    pub fn width(&self) -> usize {
        if matches!(self, Self::Fractions { .. }) { 3 } else { 1 }
    }

    /// Adds the cells of a row of `class` to `row`, and their log-likelihood under each class to `evidence`.
    fn draw(&self, class: usize, is_later: bool, row: &mut Vec<f64>, evidence: &mut [f64], dice: &mut Dice) {
        let mut measure = |means: &[f64]| {
            let value = means[class] + dice.normal();
            evidence.iter_mut().zip(means).for_each(|(sum, mean)| *sum -= (value - mean).powi(2) / 2.0);
            value
        };
        match self {
            Self::Measurement { means, offset, unit } => row.push(offset + unit * measure(means)),
            Self::Skewed { means } => row.push((0.7 * measure(means)).exp()),
            Self::Fractions { means } => {
                let first = 1.0 / (1.0 + (-0.4 * measure(means)).exp());
                let second = (1.0 - first) * dice.0.random_range(0.2..0.8);
                let scale = if is_later { 1e2 } else { 1e6 };
                row.extend([first, second, 1.0 - first - second].map(|part| (part * scale).round() / scale));
            }
            Self::Discrete { probabilities, .. } => {
                let level = choose(&probabilities[class], dice);
                evidence.iter_mut().zip(probabilities).for_each(|(sum, own)| *sum += own[level].ln());
                row.push(level as f64);
            }
            Self::Timestamp => row.push(dice.0.random_range(1.70e12..1.73e12_f64).round()),
            Self::Unused(value) => row.push(if is_later { 500.0 + 100.0 * dice.normal() } else { *value }),
            Self::CopyOfFirst => row.push(row[0]),
        }
    }
}

impl Source {
    pub fn new(dice: &mut Dice) -> Self {
        let classes = dice.pick(&[2, 2, 2, 3, 4]);
        let mut priors = vec![1.0; classes];
        priors[dice.below(classes)] = dice.pick(&[1.0, 1.0, 0.3, 0.1, 0.02]);
        let count = 2 + dice.below(6);
        let columns = if dice.bernoulli(0.2) {
            // Few distinct rows.
            (0..count.min(3)).map(|_| Column::discrete(classes, dice)).collect()
        } else {
            let means = (0..classes).map(|class| 1.5 * class as f64).collect();
            let first = Column::Measurement { means, offset: 0.0, unit: 1.0 };
            [first].into_iter().chain((1..count).map(|_| Column::new(classes, dice))).collect()
        };
        Self {
            priors: normalised(priors),
            columns,
            training_rows: dice.pick(&[40, 120, 120, 300]),
            is_sorted: dice.bernoulli(0.4),
            has_missing: dice.bernoulli(0.2),
            sentinel: dice.bernoulli(0.15).then(|| dice.pick(&[-999.0, 99_999.0, 999_999_999.0])),
        }
    }

    /// The places in the table of the columns that pass the test.
    pub fn positions(&self, test: impl Fn(&Column) -> bool) -> Vec<usize> {
        let kinds = self.columns.iter().flat_map(|column| vec![column; column.width()]);
        kinds.enumerate().filter(|(_, column)| test(column)).map(|(place, _)| place).collect()
    }

    pub fn has(&self, test: impl Fn(&Column) -> bool) -> bool {
        self.columns.iter().any(test)
    }

    pub fn is_discrete(&self) -> bool {
        !self.has(|column| !matches!(column, Column::Discrete { .. }))
    }

    pub fn training(&self, dice: &mut Dice) -> Table {
        let classes = self.priors.len();
        let class = |row: usize| {
            if row < MIN_CLASS_ROWS * classes { row % classes } else { choose(&self.priors, dice) }
        };
        let mut y = Vec::from_iter((0..self.training_rows).map(class));
        if self.is_sorted {
            y.sort();
        }
        let mut table = self.rows_of(y, false, dice);
        let measurements = self.positions(|column| matches!(column, Column::Measurement { .. }));
        if let Some(sentinel) = self.sentinel.filter(|_| !measurements.is_empty()) {
            for _ in 0..SENTINELS {
                table.x[[dice.below(self.training_rows), dice.pick(&measurements)]] = sentinel;
            }
        }
        table
    }

    pub fn later(&self, rows: usize, dice: &mut Dice) -> Table {
        let classes = self.priors.len();
        let y = (0..rows).map(|row| if row < classes { row } else { choose(&self.priors, dice) }).collect();
        self.rows_of(y, true, dice)
    }

    fn rows_of(&self, y: Vec<usize>, is_later: bool, dice: &mut Dice) -> Table {
        let mut x = Array2::zeros((0, self.columns.iter().map(Column::width).sum()));
        let mut best = Vec::new();
        for &class in &y {
            let (mut row, mut evidence) =
                (Vec::new(), Vec::from_iter(self.priors.iter().map(|prior| prior.ln())));
            self.columns
                .iter()
                .for_each(|column| column.draw(class, is_later, &mut row, &mut evidence, dice));
            x.push_row(row[..].into()).unwrap();
            best.extend((0..evidence.len()).max_by(|&a, &b| evidence[a].total_cmp(&evidence[b])));
        }
        if self.has_missing {
            x.mapv_inplace(|value| if dice.bernoulli(MISSING_FRACTION) { f64::NAN } else { value });
        }
        Table { x, y, best }
    }
}

impl Table {
    pub fn select(&self, rows: &[usize]) -> Self {
        let pick = |values: &[usize]| rows.iter().map(|&row| values[row]).collect();
        Self { x: self.x.select(Axis(0), rows), y: pick(&self.y), best: pick(&self.best) }
    }
}
