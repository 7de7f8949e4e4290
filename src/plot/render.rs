//! Draws panels with plotters.

use plotters::{
    coord::Shift,
    element::DashedPathElement,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::panel::{Axis, GREY, INK, Mark, Panel, Point, Series};
use crate::error::{Error, Result};

/// Drawing units per pixel. plotters uses integer coordinates, so curves need several units per pixel to be smooth.
const UNITS: f64 = 4.0;
/// The width and height of the plot area, in pixels.
const PLOT: f64 = 380.0;
/// The margin above the plot area, which holds the title, in pixels.
const TOP: f64 = 40.0;
/// The margin to the right of the plot area, in pixels.
const RIGHT: f64 = 24.0;
/// The height of a line of the legend, in pixels.
const LEGEND_LINE: f64 = 18.0;
/// The assumed width of a character in a tick label, in pixels, from which the margins are sized.
const CHARACTER: f64 = 7.5;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

fn units(pixels: f64) -> i32 {
    (pixels * UNITS).round() as i32
}

/// `text` truncated to `max_chars` characters, with those that XML cannot hold replaced. plotters escapes the markup.
fn printable(text: &str, max_chars: usize) -> String {
    let valid = |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { '\u{fffd}' } else { c };
    text.chars().take(max_chars).map(valid).chain(text.chars().nth(max_chars).map(|_| '…')).collect()
}

/// The estimated width of the longest tick label on `axis`, in pixels.
fn name_length(axis: &Axis) -> f64 {
    CHARACTER * ticks(axis).iter().map(|(_, name)| name.chars().count()).max().unwrap_or(0) as f64
}

fn names_stand_upright(axis: &Axis) -> bool {
    name_length(axis) * ticks(axis).len() as f64 > PLOT
}

fn ticks(axis: &Axis) -> Vec<(f64, String)> {
    if !axis.names.is_empty() {
        let named = axis.names.iter().enumerate().step_by(axis.names.len().div_ceil(26));
        return named.map(|(at, name)| (at as f64, printable(name, 20))).collect();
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

/// The left and bottom margins that are large enough for all `panels`, in pixels, excluding the legend.
fn margins(panels: &[Panel]) -> (f64, f64) {
    let maximum = |length: fn(&Panel) -> f64| panels.iter().map(length).fold(0.0, f64::max);
    let below = maximum(|panel| if names_stand_upright(&panel.x) { name_length(&panel.x) } else { 12.0 });
    (40.0 + maximum(|panel| name_length(&panel.y)), 44.0 + below)
}

fn legend(panel: &Panel) -> impl Iterator<Item = (&Series, String)> {
    panel.series.iter().filter_map(|series| Some((series, printable(series.name.as_ref()?, 60))))
}

/// The number of columns in the legend: two if all entries are short, and otherwise one.
fn legend_columns(panel: &Panel) -> usize {
    if legend(panel).all(|(_, name)| name.chars().count() <= 21) { 2 } else { 1 }
}

pub(super) fn svg(panels: &[Panel], columns: usize) -> Result<String> {
    let (left, below) = margins(panels);
    let lines =
        panels.iter().map(|panel| legend(panel).count().div_ceil(legend_columns(panel))).max().unwrap_or(0);
    let size = (left + PLOT + RIGHT, TOP + PLOT + below + LEGEND_LINE * lines as f64 + 6.0);
    let (width, height) = (size.0 * columns as f64, size.1 * panels.len().div_ceil(columns) as f64);
    let (across, down, mut svg) = (units(width), units(height), String::new());
    let root = SVGBackend::with_string(&mut svg, (across as u32, down as u32)).into_drawing_area();
    let draw = |(at, panel): (usize, &Panel)| {
        let origin = (size.0 * (at % columns) as f64 + left, size.1 * (at / columns) as f64 + TOP);
        Canvas { area: &root, panel, origin }.draw(below)
    };
    let drawn = root.fill(&WHITE).and_then(|()| panels.iter().enumerate().try_for_each(draw));
    drawn.and_then(|()| root.present()).map_err(Error::other)?;
    drop(root);
    let size = format!("width=\"{width:.0}\" height=\"{height:.0}\"");
    Ok(svg.replacen(&format!("width=\"{across}\" height=\"{down}\""), &size, 1))
}

struct Canvas<'a, 'b> {
    area: &'b Area<'a>,
    panel: &'b Panel,
    /// The top left corner of the plot, in pixels.
    origin: Point,
}

impl Canvas<'_, '_> {
    /// Converts a point in data coordinates to pixels from the plot's top left corner.
    fn position(&self, (x, y): Point) -> Point {
        let fraction = |value: f64, (low, high): (f64, f64)| (value - low) / (high - low);
        (PLOT * fraction(x, self.panel.x.range), PLOT * (1.0 - fraction(y, self.panel.y.range)))
    }

    fn at(&self, (x, y): Point) -> (i32, i32) {
        (units(self.origin.0 + x), units(self.origin.1 + y))
    }

    fn text(
        &self,
        text: &str,
        point: Point,
        size: f64,
        colour: RGBColor,
        anchor: HPos,
        upright: bool,
    ) -> Drawn {
        let turn = if upright { FontTransform::Rotate270 } else { FontTransform::None };
        let font = ("sans-serif", size * UNITS * 1.24).into_font().transform(turn);
        self.area.draw(&Text::new(
            text,
            self.at(point),
            font.color(&colour).pos(Pos::new(anchor, VPos::Center)),
        ))
    }

    fn mark(&self, mark: Mark, colour: RGBColor, points: &[Point]) -> Drawn {
        let (stroke, points) =
            (|width| colour.stroke_width(units(width) as u32), points.iter().map(|&point| self.at(point)));
        if let Mark::Line { width, dash } = mark {
            return if dash > 0.0 {
                self.area.draw(&DashedPathElement::new(
                    points.collect::<Vec<_>>(),
                    units(dash),
                    units(3.0),
                    stroke(width),
                ))
            } else {
                self.area.draw(&PathElement::new(points.collect::<Vec<_>>(), stroke(width)))
            };
        }
        let half = units(2.6);
        points.into_iter().try_for_each(|(x, y)| match mark {
            Mark::Dot(shape) if shape % 3 == 1 => {
                self.area.draw(&Rectangle::new([(x - half, y - half), (x + half, y + half)], colour.filled()))
            }
            Mark::Dot(shape) if shape % 3 == 2 => {
                self.area.draw(&TriangleMarker::new((x, y), units(4.0), colour.filled()))
            }
            Mark::Ring => self.area.draw(&Circle::new((x, y), units(5.8), stroke(0.8))),
            Mark::Target => self.area.draw(&Circle::new((x, y), units(5.0), colour.filled())),
            _ => self.area.draw(&Circle::new((x, y), units(3.0), colour.filled())),
        })
    }

    fn draw(&self, below: f64) -> Drawn {
        let panel = self.panel;
        for cell in &panel.cells {
            let [a, b] = cell.corners.map(|corner| self.position(corner));
            // Neighbouring cells overlap a little, or a viewer would show seams between them.
            let corners = [(a.0.min(b.0), a.1.min(b.1)), (a.0.max(b.0) + 0.5, a.1.max(b.1) + 0.5)];
            self.area.draw(&Rectangle::new(corners.map(|corner| self.at(corner)), cell.colour.filled()))?;
            if let Some(text) = &cell.text {
                let size = (1.5 * (a.0 - b.0).abs() / text.len().max(3) as f64).min(13.0);
                let ink = if cell.colour.0 < 70 { WHITE } else { INK };
                self.text(text, (a.0.midpoint(b.0), a.1.midpoint(b.1)), size, ink, HPos::Center, false)?;
            }
        }
        self.axes()?;
        for series in &panel.series {
            for path in &series.paths {
                self.mark(
                    series.mark,
                    series.colour,
                    &path.iter().map(|&point| self.position(point)).collect::<Vec<_>>(),
                )?;
            }
        }
        let columns = legend_columns(panel);
        for (at, (series, name)) in legend(panel).enumerate() {
            let (x, y) = (
                PLOT / 2.0 * (at % columns) as f64,
                PLOT + below + LEGEND_LINE * ((at / columns) as f64 + 0.3),
            );
            let sample: &[Point] =
                if let Mark::Line { .. } = series.mark { &[(x, y), (x + 22.0, y)] } else { &[(x + 11.0, y)] };
            self.mark(series.mark, series.colour, sample)?;
            self.text(&name, (x + 30.0, y), 12.0, INK, HPos::Left, false)?;
        }
        self.text(&printable(&panel.title, 50), (PLOT / 2.0, -TOP / 2.0), 15.0, INK, HPos::Center, false)
    }

    fn axes(&self) -> Drawn {
        // Use this panel's own margins, so that each axis label stays beside its ticks in a grid of plots.
        let (left, below) = margins(std::slice::from_ref(self.panel));
        let Panel { x, y, cells, .. } = self.panel;
        let (thin, upright) = (Mark::Line { width: 0.8, dash: 0.0 }, names_stand_upright(x));
        let (grid, faint) = (if cells.is_empty() { PLOT } else { 0.0 }, RGBColor(222, 222, 222));
        for (value, name) in ticks(x) {
            let across = self.position((value, 0.0)).0;
            self.mark(thin, faint, &[(across, PLOT - grid), (across, PLOT + 4.0)])?;
            let (offset, anchor) = if upright { (7.0, HPos::Right) } else { (14.0, HPos::Center) };
            self.text(&name, (across, PLOT + offset), 12.0, INK, anchor, upright)?;
        }
        for (value, name) in ticks(y) {
            let down = self.position((0.0, value)).1;
            self.mark(thin, faint, &[(-4.0, down), (grid, down)])?;
            self.text(&name, (-7.0, down), 12.0, INK, HPos::Right, false)?;
        }
        self.mark(thin, GREY, &[(0.0, 0.0), (PLOT, 0.0), (PLOT, PLOT), (0.0, PLOT), (0.0, 0.0)])?;
        self.text(
            &printable(&x.label, 55),
            (PLOT / 2.0, PLOT + below - 21.0),
            13.0,
            INK,
            HPos::Center,
            false,
        )?;
        self.text(&printable(&y.label, 55), (16.0 - left, PLOT / 2.0), 13.0, INK, HPos::Center, true)
    }
}
