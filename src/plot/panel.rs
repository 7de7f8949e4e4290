//! The contents of one plot, in data coordinates.

use plotters::style::RGBColor;

use crate::error::{Error, Result};

/// A parameter axis is logarithmic if its maximum is at least this many times its minimum. The axis then contains at
/// least two powers of ten to label.
const LOGARITHMIC_RATIO: f64 = 100.0;

pub(super) type Point = (f64, f64);

pub(super) const INK: RGBColor = RGBColor(30, 30, 30);
pub(super) const GREY: RGBColor = RGBColor(120, 120, 120);
const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

pub(super) fn colour(series: usize) -> RGBColor {
    PALETTE[series % PALETTE.len()]
}

/// White at `strength` 0, and `colour` at 1.
pub(super) fn tint(RGBColor(red, green, blue): RGBColor, strength: f64) -> RGBColor {
    let [red, green, blue] =
        [red, green, blue].map(|value| (255.0 - strength * f64::from(255 - value)) as u8);
    RGBColor(red, green, blue)
}

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub label: String,
    pub range: (f64, f64),
    /// Names for the positions 0, 1, …, in place of numbers.
    pub names: Vec<String>,
    /// Whether positions are the base-10 logarithms of the values.
    pub is_logarithmic: bool,
}

impl Axis {
    pub(super) fn numeric(label: &str, range: (f64, f64)) -> Self {
        Self { label: label.into(), range, names: Vec::new(), is_logarithmic: false }
    }

    pub(super) fn named(label: &str, names: Vec<String>) -> Self {
        Self { label: label.into(), range: (-0.5, names.len() as f64 - 0.5), names, is_logarithmic: false }
    }

    /// A linear axis that spans `values`, with some padding on either side.
    pub(super) fn around(label: &str, values: impl Iterator<Item = f64>) -> Result<Self> {
        let (low, high) = values
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)));
        if low > high {
            return Err(Error::empty("finite values to plot"));
        }
        let padding = if high > low {
            (0.08 * (high - low)).max(1e-12 * high.abs())
        } else {
            0.1 * high.abs().max(1.0)
        };
        let range = (low - padding, high + padding);
        if (range.1 - range.0).is_finite() {
            Ok(Self::numeric(label, range))
        } else {
            Err(Error::Overflow { what: "the range of a feature" })
        }
    }

    /// A padded axis that spans `values`. It is logarithmic if they are positive and span at least two powers of ten.
    pub(super) fn for_parameter(label: &str, values: impl Iterator<Item = f64>) -> Result<Self> {
        let values: Vec<f64> = values.collect();
        let minimum = values.iter().copied().fold(f64::INFINITY, f64::min);
        let is_logarithmic = minimum > 0.0 && values.iter().any(|value| value / minimum >= LOGARITHMIC_RATIO);
        let positions = values.into_iter().map(|value| if is_logarithmic { value.log10() } else { value });
        Ok(Self { is_logarithmic, ..Self::around(label, positions)? })
    }

    pub(super) fn position(&self, value: f64) -> f64 {
        if self.is_logarithmic { value.log10() } else { value }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Mark {
    /// A line of the given `width`, with dashes of length `dash`, or solid if `dash` is 0.
    Line {
        width: f64,
        dash: f64,
    },
    /// A circle, a square or a triangle, chosen by the index modulo 3.
    Dot(usize),
    Ring,
    Target,
}

/// Paths or points that are drawn in the same style. A series has a legend entry if it has a name.
#[derive(Clone, Debug)]
pub(super) struct Series {
    pub name: Option<String>,
    pub mark: Mark,
    pub colour: RGBColor,
    pub paths: Vec<Vec<Point>>,
}

#[derive(Clone, Debug)]
pub(super) struct Cell {
    pub corners: [Point; 2],
    pub colour: RGBColor,
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject {
    Roc,
    PrecisionRecall,
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Panel {
    pub title: String,
    pub subject: Subject,
    pub x: Axis,
    pub y: Axis,
    pub cells: Vec<Cell>,
    pub series: Vec<Series>,
}

impl Panel {
    pub(super) fn new(title: &str, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), subject: Subject::Other, x, y, cells: Vec::new(), series: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        name: impl Into<String>,
        mark: Mark,
        colour: RGBColor,
        paths: Vec<Vec<Point>>,
    ) {
        self.series.push(Series { name: Some(name.into()), mark, colour, paths });
    }

    /// Adds dots with their error bars, without a legend entry.
    pub(super) fn add_bars(&mut self, colour: RGBColor, bars: Vec<Vec<Point>>, dots: Vec<Point>) {
        for (mark, paths) in [(Mark::Line { width: 0.8, dash: 0.0 }, bars), (Mark::Dot(0), vec![dots])] {
            self.series.push(Series { name: None, mark, colour, paths });
        }
    }

    /// Adds a curve in the next colour and dash style. The x of `points` must be non-decreasing. In each 600th of the
    /// axis, only the first, last, lowest and highest points are kept, since the others would not be visible.
    pub(super) fn add_curve(&mut self, name: String, points: &[Point]) {
        let index = self.series.iter().filter(|series| series.name.is_some()).count();
        let (low, high) = self.x.range;
        let column = |point: &Point| ((point.0 - low) / (high - low) * 600.0) as i64;
        let mut path = Vec::new();
        for run in points.chunk_by(|a, b| column(a) == column(b)) {
            let by_height = |&a: &usize, &b: &usize| run[a].1.total_cmp(&run[b].1);
            let extremes = [(0..run.len()).min_by(by_height), (0..run.len()).max_by(by_height)];
            let mut kept: Vec<usize> = extremes.into_iter().flatten().chain([0, run.len() - 1]).collect();
            kept.sort_unstable();
            kept.dedup();
            path.extend(kept.into_iter().map(|at| run[at]));
        }
        self.add(
            name,
            Mark::Line { width: 2.2, dash: [0.0, 8.0, 3.0][index % 3] },
            colour(index),
            vec![path],
        );
    }
}
