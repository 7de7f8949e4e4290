//! Numbers and tables for people to read.

use std::fmt;

/// Four significant digits, without trailing zeros.
pub(crate) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// Writes aligned columns: the first `left` of them flush left, and the others flush right.
pub(crate) fn table(f: &mut fmt::Formatter<'_>, left: usize, rows: &[Vec<String>]) -> fmt::Result {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    for (at, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let gap = " ".repeat(width - cell.chars().count());
            if column < left { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
        });
        write!(f, "{}{}", if at > 0 { "\n" } else { "" }, cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// A count in full, or a total weight to four digits.
pub(crate) fn count(value: f64) -> String {
    if value.fract() == 0.0 && value < 1e15 { format!("{value:.0}") } else { number(value) }
}
