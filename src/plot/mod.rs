//! Plots in SVG format. Each function returns a [`Figure`], which can be titled, combined with others and saved.
//!
//! The colours are the Okabe-Ito palette, and series also differ in their dashes or markers.
//!
//! ```
//! use maxmargin::{metrics::RocCurve, plot};
//!
//! let curve = RocCurve::new([0, 0, 1, 0, 1], [0.1, 0.2, 0.3, 0.6, 0.7])?;
//! let figure = plot::roc([("alarm", &curve)]).with_marked_point(&curve.youden());
//! assert!(figure.to_svg()?.contains("alarm (AUC 0.833)"));
//! # Ok::<(), maxmargin::Error>(())
//! ```

mod coefficients;
mod curves;
mod explanations;
mod heat_map;
mod layout;
mod panel;
mod regions;
mod render;
mod tuning;

use std::path::Path;

use self::panel::Panel;
pub use self::{
    coefficients::{coefficient_path, coefficients},
    curves::{calibration, convergence, precision_recall, roc, thresholds},
    explanations::{contributions, importances, partial_dependence},
    heat_map::{confusion_matrix, grid_search},
    regions::decision_regions,
    tuning::{learning_curve, validation_curve},
};
use crate::{
    error::{Error, Result},
    metrics::OperatingPoint,
    util::atomic_file::{write_error, write_file},
};

/// The default width and height of a plot's area, in pixels.
const DEFAULT_SIZE: (u32, u32) = (380, 380);
/// The allowed widths and heights of a plot's area, in pixels. A smaller one has no room for its ticks.
const SIDES: std::ops::RangeInclusive<u32> = 100..=10_000;

/// One plot, or several in a grid.
#[derive(Clone, Debug)]
#[must_use = "a figure is drawn only by `save` or `to_svg`"]
pub struct Figure {
    panels: Vec<Panel>,
    columns: usize,
    /// The width and the height of each plot's area, in pixels.
    size: (u32, u32),
}

impl Figure {
    fn of(panel: Panel) -> Self {
        Self { panels: vec![panel], columns: 1, size: DEFAULT_SIZE }
    }

    /// Arranges the plots of `figures` in a grid, row by row, with `columns` plots in each row.
    #[doc(alias = "subplots")]
    pub fn grid(figures: impl IntoIterator<Item = Self>, columns: usize) -> Self {
        let figures = Vec::from_iter(figures);
        let size = figures
            .iter()
            .map(|figure| figure.size)
            .reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))
            .unwrap_or(DEFAULT_SIZE);
        Self { panels: figures.into_iter().flat_map(|figure| figure.panels).collect(), columns, size }
    }

    /// Sets the `width` and the `height` of the area inside each plot's axes, in pixels from 100 to 10,000. The default is 380
    /// for both. The image is larger by what the labels and the legend need, and is high enough to name every bar.
    #[doc(alias = "figsize")]
    pub fn with_size(self, width: u32, height: u32) -> Self {
        Self { size: (width, height), ..self }
    }

    fn each(mut self, change: impl FnMut(&mut Panel)) -> Self {
        self.panels.iter_mut().for_each(change);
        self
    }

    /// Sets the title of each plot.
    pub fn with_title(self, title: impl AsRef<str>) -> Self {
        self.each(|panel| panel.title = title.as_ref().into())
    }

    /// Sets the labels of the horizontal and the vertical axis of each plot.
    #[doc(alias("xlabel", "ylabel"))]
    pub fn with_axis_labels(self, x: impl AsRef<str>, y: impl AsRef<str>) -> Self {
        self.each(|panel| (panel.x.label, panel.y.label) = (x.as_ref().into(), y.as_ref().into()))
    }

    /// Marks the operating `point` on each ROC and precision-recall plot, with its threshold in the legend.
    pub fn with_marked_point(self, point: &OperatingPoint) -> Self {
        self.each(|panel| curves::mark(panel, point))
    }

    /// Renders the figure as SVG text.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if the size is out of range or a grid has no columns, and [`Error::Empty`] if it has no
    /// plots.
    pub fn to_svg(&self) -> Result<String> {
        crate::error::require(self.columns > 0, "the number of columns", self.columns, "at least 1")?;
        if self.panels.is_empty() {
            return Err(Error::empty("plots"));
        }
        let (width, height) = self.size;
        let expected = format!("from {} to {} pixels each way", SIDES.start(), SIDES.end());
        crate::error::require(
            SIDES.contains(&width) && SIDES.contains(&height),
            "the size",
            format_args!("{width} × {height}"),
            &expected,
        )?;
        // A bar is useless without its name, unlike a row of a heat map.
        let bars =
            self.panels.iter().filter(|panel| panel.cells.is_empty()).map(|panel| panel.y.names.len()).max();
        let height = f64::from(height).max(layout::MIN_BAR_SPACING * bars.unwrap_or(0) as f64);
        render::svg(&self.panels, self.columns.min(self.panels.len()), (width.into(), height))
    }

    /// Writes the figure to `path` as SVG. An existing file is replaced only on success.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `path` has an extension other than `svg`, or if a grid has no columns.
    /// - [`Error::Empty`] if a grid has no plots.
    /// - [`Error::Io`] if the file cannot be written.
    #[doc(alias("savefig", "ggsave"))]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (svg, extension) = (self.to_svg()?, path.as_ref().extension());
        let is_svg = extension.is_none_or(|extension| extension.eq_ignore_ascii_case("svg"));
        crate::error::require(is_svg, "the file", path.as_ref().display(), "named `.svg`, the one format")?;
        write_file(path.as_ref(), |out| out.write_all(svg.as_bytes()).map_err(write_error))
    }
}
