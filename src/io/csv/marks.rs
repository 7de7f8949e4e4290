//! Decides the decimal mark of each column of a file.

use super::{
    plan::{Piece, Plan},
    reader::CsvReader,
};
use crate::records::{column::Declared, numbers::DecimalMark};

/// The decimal mark of each column of `plan`, from the cells of `pieces`.
///
/// A column's own cells decide. If they are all like `12` or `1,234`, the first column that shows its mark decides. The
/// delimiter is evidence too: semicolons go with decimal commas, and other delimiters with decimal points.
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
    let delimiter = plan.sheet.dialect.delimiter;
    let suggests_comma = delimiter == b';';
    if delimiter == b',' && own_marks.contains(&Some(false)) {
        // A quoted `1,2` is then a list, not a number.
        let mark = |own: &Option<bool>| match own {
            Some(_) => DecimalMark::Known { comma: false },
            None => DecimalMark::Borrowed { comma: false },
        };
        return own_marks.iter().map(mark).collect();
    }
    let of_file = match own_marks.iter().find_map(|&mark| mark) {
        Some(comma) if comma != suggests_comma => DecimalMark::Disputed { comma },
        Some(comma) => DecimalMark::Borrowed { comma },
        None => DecimalMark::Unknown { suggests_comma },
    };
    let mark = |own| match own {
        Some(true) if delimiter == b',' => DecimalMark::Disputed { comma: true },
        Some(comma) => DecimalMark::Known { comma },
        None => of_file,
    };
    own_marks.into_iter().map(mark).collect()
}

impl Piece {
    pub(super) fn set_marks(&mut self, marks: &[DecimalMark]) {
        self.records.columns.iter_mut().zip(marks).for_each(|(column, &mark)| column.mark = mark);
    }
}
