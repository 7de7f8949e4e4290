//! Formatting of numbers and tables for display.

use std::fmt;

/// Formats `value` with four significant digits, without trailing zeros.
pub(crate) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// Formats a ratio with four significant digits. Near 1 it adds decimals, so that the difference from 1 keeps two
/// significant digits.
pub(crate) fn ratio(value: f64) -> String {
    let decimals = 1.0 - (value - 1.0).abs().log10().floor();
    if (4.0..=15.0).contains(&decimals) { format!("{value:.0$}", decimals as usize) } else { number(value) }
}

/// A message quotes at most this many bytes of a user's text.
const QUOTED_BYTES: usize = 40;

/// The start of `word` in quotes, for an error message.
pub(crate) fn quoted(word: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&word[..word.len().min(QUOTED_BYTES)]))
}

/// Removes the quotes and escapes from the `Debug` output of a string, but leaves line breaks and tabs escaped. Other
/// `Debug` output is returned unchanged.
pub(crate) fn unquoted(printed: &str) -> String {
    let Some(mut rest) = printed.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return printed.into();
    };
    let mut text = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let (letter, after) = unescaped(escaped).unwrap_or(('\\', escaped));
        text.push_str(plain);
        text.push(letter);
        rest = after;
    }
    text + rest
}

/// Decodes the escape at the start of `text`, which follows a backslash. Returns its character and the remaining text.
fn unescaped(text: &str) -> Option<(char, &str)> {
    if let Some(sign @ ('"' | '\\')) = text.chars().next() {
        return Some((sign, &text[1..]));
    }
    let (code, rest) = text.strip_prefix("u{")?.split_once('}')?;
    Some((char::from_u32(u32::from_str_radix(code, 16).ok()?)?, rest))
}

/// Writes `rows` as a table. The first `left` columns are left-aligned, and the others right-aligned.
pub(crate) fn table(f: &mut fmt::Formatter<'_>, left: usize, rows: &[Vec<String>]) -> fmt::Result {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    for (at, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column < left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        write!(f, "{}{}", if at > 0 { "\n" } else { "" }, cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// Formats a count or a total weight. A whole number is printed in full, and any other with four significant digits, or
/// with one decimal if that gives more.
pub(crate) fn count(value: f64) -> String {
    if value.fract() == 0.0 && value < 1e15 {
        format!("{value:.0}")
    } else if (1e3..1e15).contains(&value) {
        format!("{value:.1}")
    } else {
        number(value)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_text_prints_as_it_was_typed() {
        for text in ["27\"", "ดี", r"a\u{41}", "plain"] {
            assert_eq!(super::unquoted(&format!("{text:?}")), text);
        }
    }

    #[test]
    fn a_ratio_near_one_does_not_print_as_one() {
        let printed = [1.000_003_033, 0.999_8, 1.005_71, 1.0, 1.0621, 0.523_77].map(super::ratio);
        assert_eq!(printed, ["1.0000030", "0.99980", "1.0057", "1", "1.062", "0.5238"]);
    }
}
