//! Decides the decimal mark of each column of a file.

use super::{
    plan::{Piece, Plan},
    reader::CsvReader,
};
use crate::records::{column::Declared, numbers::DecimalMark};

/// The decimal mark of each column of `plan`, from the cells of `pieces`.
///
/// A column's own cells decide. If they are all like `12` or `1,234`, the first column that shows its mark decides,
/// unless the delimiter suggests the other mark: commas go with decimal points, and semicolons with decimal commas.
pub(super) fn decimal_marks(options: &CsvReader, plan: &Plan, pieces: &[Piece]) -> Vec<DecimalMark> {
    if let Some(comma) = options.decimal_comma {
        return vec![DecimalMark::Known { comma }; plan.columns.len()];
    }
    let own_mark = |index: usize| {
        let columns = || pieces.iter().map(|piece| &piece.records.columns[index]);
        let has_numbers = index < plan.feature_count()
            && plan.columns[index].declared == Declared::Nothing
            && columns().find_map(|column| column.starts_with_number(plan.missing_words()))?;
        if has_numbers { columns().find_map(|column| column.certain_mark()) } else { None }
    };
    let own_marks = Vec::from_iter((0..plan.columns.len()).map(own_mark));
    let suggests_comma = match plan.sheet.dialect.delimiter {
        b';' => Some(true),
        b',' => Some(false),
        _ => None,
    };
    let of_file = match own_marks.iter().find_map(|&mark| mark) {
        Some(comma) if suggests_comma == Some(!comma) => DecimalMark::Disputed { comma },
        Some(comma) => DecimalMark::Known { comma },
        None => DecimalMark::Unknown { suggests_comma: suggests_comma == Some(true) },
    };
    own_marks.into_iter().map(|own| own.map_or(of_file, |comma| DecimalMark::Known { comma })).collect()
}

impl Piece {
    pub(super) fn set_marks(&mut self, marks: &[DecimalMark]) {
        self.records.columns.iter_mut().zip(marks).for_each(|(column, &mark)| column.mark = mark);
    }
}
