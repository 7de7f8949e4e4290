//! What the ascent needs of the dual variables, for any number of classes.

use crate::{numeric::vector::dot, optimize::Design};

/// The dual variables of all rows, and the weights that follow from them.
pub(super) trait Duals {
    /// Maximises the dual over each of the `rows` in turn, and writes the term that each had in the duality gap to `gaps`.
    fn visit(&mut self, rows: &[usize], gaps: &mut [f64]);

    /// Moves the intercepts against the imbalance. Returns the term that the imbalance has in the duality gap.
    fn end_sweep(&mut self) -> f64;

    /// The loss of all rows if their scores agreed with their dual variables.
    fn loss(&self) -> f64;

    fn theta(&self) -> Vec<f64>;

    /// The loss derivatives that the dual variables stand for.
    fn derivatives(&self) -> Vec<f64>;
}

/// ‖x‖² of each row.
pub(super) fn squares(design: &Design<'_>) -> Vec<f64> {
    let mut reader = design.reader();
    let square = |row| {
        let values = reader.row(row).values;
        dot(values, values)
    };
    (0..design.rows()).map(square).collect()
}
