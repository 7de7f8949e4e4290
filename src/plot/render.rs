//! Draws panels with plotters.

use plotters::{
    coord::Shift,
    element::DashedPathElement,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    layout::{Entry, LABEL_SIZE, LINE, Layout, Margins, SAMPLE_WIDTH, SMALL_SIZE, TITLE_SIZE, ticks},
    panel::{GREY, INK, Mark, Panel, Point},
};
use crate::error::{Error, Result};

/// Drawing units per pixel. plotters uses integer coordinates, so curves need several units per pixel to be smooth.
const UNITS: f64 = 4.0;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

fn units(pixels: f64) -> i32 {
    (pixels * UNITS).round() as i32
}

pub(super) fn svg(panels: &[Panel], columns: usize, plot: Point) -> Result<String> {
    let layouts = Vec::from_iter(panels.iter().map(|panel| Layout::new(panel, plot)));
    let Margins { left, right, top, below, legend } =
        layouts.iter().map(|layout| layout.margins).fold(Margins::default(), Margins::max);
    let size = (left + plot.0 + right, top + plot.1 + below + legend);
    let (width, height) = (size.0 * columns as f64, size.1 * panels.len().div_ceil(columns) as f64);
    let (across, down, mut svg) = (units(width), units(height), String::new());
    let root = SVGBackend::with_string(&mut svg, (across as u32, down as u32)).into_drawing_area();
    let draw = |(at, panel): (usize, &Panel)| {
        let origin = (size.0 * (at % columns) as f64 + left, size.1 * (at / columns) as f64 + top);
        Canvas { area: &root, panel, layout: &layouts[at], origin, plot }.draw()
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
    /// The width and the height of the plot area, in pixels.
    plot: Point,
    layout: &'b Layout<'b>,
}

impl Canvas<'_, '_> {
    /// Converts a point in data coordinates to pixels from the plot's top left corner.
    fn position(&self, (x, y): Point) -> Point {
        let fraction = |value: f64, (low, high): (f64, f64)| (value - low) / (high - low);
        (self.plot.0 * fraction(x, self.panel.x.range), self.plot.1 * (1.0 - fraction(y, self.panel.y.range)))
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

    fn draw(&self) -> Drawn {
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
        self.legend()?;
        for (above, line) in self.layout.title.iter().rev().enumerate() {
            self.text(
                line,
                (self.plot.0 / 2.0, -20.0 - LINE * above as f64),
                TITLE_SIZE,
                INK,
                HPos::Center,
                false,
            )?;
        }
        Ok(())
    }

    fn legend(&self) -> Drawn {
        for Entry { series, lines, position: (x, y) } in &self.layout.legend {
            let (x, y) = (*x, y + self.plot.1 + self.layout.margins.below + 0.3 * LINE);
            let sample: &[Point] =
                if let Mark::Line { .. } = series.mark { &[(x, y), (x + 22.0, y)] } else { &[(x + 11.0, y)] };
            self.mark(series.mark, series.colour, sample)?;
            for (at, line) in lines.iter().enumerate() {
                self.text(
                    line,
                    (x + SAMPLE_WIDTH, y + LINE * at as f64),
                    SMALL_SIZE,
                    INK,
                    HPos::Left,
                    false,
                )?;
            }
        }
        Ok(())
    }

    fn axes(&self) -> Drawn {
        // Use this panel's own margins, so that each axis label stays beside its ticks in a grid of plots.
        let Layout { x_label, y_label, is_upright, margins, .. } = self.layout;
        let (Panel { x, y, cells, .. }, (width, height)) = (self.panel, self.plot);
        let (thin, faint, grid) =
            (Mark::Line { width: 0.8, dash: 0.0 }, RGBColor(222, 222, 222), f64::from(cells.is_empty()));
        for (value, name) in ticks(x, width) {
            let across = self.position((value, 0.0)).0;
            self.mark(thin, faint, &[(across, height * (1.0 - grid)), (across, height + 4.0)])?;
            let (offset, anchor) = if *is_upright { (7.0, HPos::Right) } else { (14.0, HPos::Center) };
            self.text(&name, (across, height + offset), SMALL_SIZE, INK, anchor, *is_upright)?;
        }
        for (value, name) in ticks(y, height) {
            let down = self.position((0.0, value)).1;
            self.mark(thin, faint, &[(-4.0, down), (grid * width, down)])?;
            self.text(&name, (-7.0, down), SMALL_SIZE, INK, HPos::Right, false)?;
        }
        self.mark(thin, GREY, &[(0.0, 0.0), (width, 0.0), (width, height), (0.0, height), (0.0, 0.0)])?;
        for (above, line) in x_label.iter().rev().enumerate() {
            let position = (width / 2.0, height + margins.below - 21.0 - LINE * above as f64);
            self.text(line, position, LABEL_SIZE, INK, HPos::Center, false)?;
        }
        for (at, line) in y_label.iter().enumerate() {
            self.text(
                line,
                (16.0 - margins.left + LINE * at as f64, height / 2.0),
                LABEL_SIZE,
                INK,
                HPos::Center,
                true,
            )?;
        }
        Ok(())
    }
}
