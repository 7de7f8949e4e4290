//! The ticks, the wrapped texts and the margins of a figure, so that no text leaves the image.

use super::panel::{Axis, Panel, Point, Series};

/// The height of a line of text, in pixels.
pub(super) const LINE: f64 = 18.0;
/// The font size of a title, in pixels.
pub(super) const TITLE_SIZE: f64 = 15.0;
/// The font size of an axis label, in pixels.
pub(super) const LABEL_SIZE: f64 = 13.0;
/// The font size of tick labels and the legend, in pixels.
pub(super) const SMALL_SIZE: f64 = 12.0;
/// The room in front of a legend's text, for the sample of its line, in pixels.
pub(super) const SAMPLE_WIDTH: f64 = 30.0;
/// The minimum margin to the right of the plot area, in pixels.
const MIN_RIGHT: f64 = 24.0;
/// The minimum distance between named ticks, in pixels. Of more names, only some are shown.
const MIN_NAME_SPACING: f64 = 14.5;
/// The minimum distance between named bars, in pixels, which leaves a gap between them.
pub(super) const MIN_BAR_SPACING: f64 = 16.0;
/// A tick's name is cut after this many characters, or a column of free text would make the image huge.
const MAX_NAME_CHARS: usize = 100;
/// A title, an axis label or an entry of the legend is cut after this many characters.
const MAX_TEXT_CHARS: usize = 500;

/// `text` truncated to `max_chars` characters, with those that XML cannot hold replaced. plotters escapes the markup.
fn printable(text: &str, max_chars: usize) -> String {
    let valid = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { '\u{fffd}' } else { c };
    text.chars().take(max_chars).map(valid).chain(text.chars().nth(max_chars).map(|_| '…')).collect()
}

/// The width of `text` in a font of this `size`, in pixels. The viewer chooses the font, so it is that of a wide one.
fn width(text: &str, size: f64) -> f64 {
    let of_letter = |letter: char| match letter {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | '(' | ')' | '-' => 0.42,
        'm' | 'w' | 'M' | 'W' | '%' | '@' | '\u{2000}'.. => 1.0,
        '=' | '+' | '<' | '>' | '×' | '±' | '&' | '#' => 0.85,
        _ if letter.is_uppercase() => 0.78,
        _ => 0.64,
    };
    size * text.chars().map(of_letter).sum::<f64>()
}

/// `text` in lines of at most `room` pixels, broken at spaces where possible.
pub(super) fn wrapped(text: &str, size: f64, room: f64) -> Vec<String> {
    let mut lines = vec![String::new()];
    for letter in printable(text, MAX_TEXT_CHARS).chars() {
        let line = lines.last_mut().expect("there is a first line");
        line.push(letter);
        if letter != ' ' && width(line, size) > room {
            let rest =
                line.split_off(line.rfind(' ').map_or(line.len() - letter.len_utf8(), |space| space + 1));
            lines.push(rest);
        }
    }
    lines
}

/// The positions and the labels of the ticks on an `axis` of this `length` in pixels.
pub(super) fn ticks(axis: &Axis, length: f64) -> Vec<(f64, String)> {
    if !axis.names.is_empty() {
        let named = axis
            .names
            .iter()
            .enumerate()
            .step_by(axis.names.len().div_ceil((length / MIN_NAME_SPACING) as usize));
        return named.map(|(at, name)| (at as f64, printable(name, MAX_NAME_CHARS))).collect();
    }
    let (low, high) = axis.range;
    if axis.is_logarithmic {
        let powers = (low.ceil() as i32..=high.floor() as i32).step_by(((high - low) / 7.0).ceil() as usize);
        return powers.map(|power| (power.into(), crate::util::print::number(10f64.powi(power)))).collect();
    }
    let power = ((high - low) / 7.0).log10().floor();
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * 10f64.powf(power))
        .into_iter()
        .find(|step| (high - low) / step <= 7.0);
    let step = step.unwrap_or(high - low);
    let decimals = (-step.log10()).ceil().max(0.0) as usize;
    let values =
        (0..9).map(|at| ((low / step).ceil() + f64::from(at)) * step + 0.0).filter(|&value| value <= high);
    let name = |value: f64| {
        if decimals > 6 || step > 1e9 {
            crate::util::print::number(value)
        } else {
            format!("{value:.decimals$}")
        }
    };
    values.map(|value| (value, name(value))).collect()
}

fn longest_tick(axis: &Axis, length: f64) -> f64 {
    ticks(axis, length).iter().map(|(_, name)| width(name, SMALL_SIZE)).fold(0.0, f64::max)
}

/// The room around a plot area, in pixels.
#[derive(Clone, Copy, Default)]
pub(super) struct Margins {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    /// The room for the ticks and the label of the horizontal axis.
    pub below: f64,
    /// The room under that, for the legend.
    pub legend: f64,
}

impl Margins {
    /// The margins that are large enough for both.
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            left: self.left.max(other.left),
            right: self.right.max(other.right),
            top: self.top.max(other.top),
            below: self.below.max(other.below),
            legend: self.legend.max(other.legend),
        }
    }
}

/// An entry of a legend, and its position from the legend's top left corner.
pub(super) struct Entry<'a> {
    pub series: &'a Series,
    pub lines: Vec<String>,
    pub position: Point,
}

/// Where the texts of one panel go.
pub(super) struct Layout<'a> {
    pub title: Vec<String>,
    pub x_label: Vec<String>,
    pub y_label: Vec<String>,
    /// Whether the tick labels of the horizontal axis are turned, because they would overlap.
    pub is_upright: bool,
    pub legend: Vec<Entry<'a>>,
    pub margins: Margins,
}

impl<'a> Layout<'a> {
    pub(super) fn new(panel: &'a Panel, (across, down): Point) -> Self {
        let title = wrapped(&panel.title, TITLE_SIZE, across + MIN_RIGHT);
        let (x_label, y_label) =
            (wrapped(&panel.x.label, LABEL_SIZE, across), wrapped(&panel.y.label, LABEL_SIZE, down));
        let x_ticks = longest_tick(&panel.x, across);
        let is_upright = (x_ticks + 4.0) * ticks(&panel.x, across).len() as f64 > across;
        let named = || panel.series.iter().filter_map(|series| Some((series, series.name.as_ref()?)));
        let has_two_columns = named().all(|(_, name)| SAMPLE_WIDTH + width(name, SMALL_SIZE) < across / 2.0);
        let (mut legend, mut height) = (Vec::new(), 0.0);
        for (at, (series, name)) in named().enumerate() {
            let lines = wrapped(name, SMALL_SIZE, across + MIN_RIGHT / 2.0 - SAMPLE_WIDTH);
            let is_second = has_two_columns && at % 2 == 1;
            let position = if is_second { (across / 2.0, height - LINE) } else { (0.0, height) };
            height += if is_second { 0.0 } else { LINE * lines.len() as f64 };
            legend.push(Entry { series, lines, position });
        }
        let margins = Margins {
            left: 22.0 + LINE * y_label.len() as f64 + longest_tick(&panel.y, down),
            right: if is_upright || !panel.x.names.is_empty() {
                MIN_RIGHT
            } else {
                MIN_RIGHT.max(x_ticks / 2.0)
            },
            top: 22.0 + LINE * title.len() as f64,
            below: 26.0 + LINE * x_label.len() as f64 + if is_upright { x_ticks } else { 12.0 },
            legend: height + 6.0,
        };
        Self { title, x_label, y_label, is_upright, legend, margins }
    }
}
