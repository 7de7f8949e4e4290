//! Numbers with either decimal mark, and the evidence for which a file uses.

use std::borrow::Cow;

/// A finite number with this decimal mark. The other mark, a space or `'` may group thousands.
pub(super) fn parse(cell: &str, decimal_comma: bool) -> Option<f64> {
    let finite = |text: &str| fast_float2::parse::<f64, _>(text).ok().filter(|value| value.is_finite());
    let (mark, other) = if decimal_comma { (',', '.') } else { ('.', ',') };
    if let Some(value) = finite(cell).filter(|_| !decimal_comma || !cell.contains('.')) {
        return Some(value);
    }
    let cell: Cow<'_, str> = cell.strip_prefix('−').map_or(cell.into(), |rest| format!("-{rest}").into());
    let (whole, fraction) = cell.split_once(mark).unwrap_or((&cell, ""));
    let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let (first, digits) = (groups[0].trim_start_matches(['+', '-']), |group: &str| {
        group.bytes().all(|byte| byte.is_ascii_digit())
    });
    let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let grouped =
        groups.len() == 1 || (leads && groups[1..].iter().all(|group| group.len() == 3 && digits(group)));
    finite(&format!("{}{}{fraction}", groups.concat(), if fraction.is_empty() { "" } else { "." }))
        .filter(|_| grouped)
}

/// With this decimal mark, or else the other: labels may have been the only cells that have one.
pub(super) fn parse_either(cell: &str, decimal_comma: bool) -> Option<f64> {
    parse(cell, decimal_comma).or_else(|| parse(cell, !decimal_comma))
}

pub(super) fn is_number(cell: &str) -> bool {
    parse_either(cell, false).is_some()
}

/// What a cell says about the decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    /// It is a number only with a decimal comma, or only with a point.
    Certain {
        comma: bool,
    },
    /// Like 1,234 or 1.234, it is a different number with each.
    Ambiguous {
        comma: bool,
    },
    None,
}

pub(super) fn evidence(cell: &str) -> Evidence {
    if !cell.contains(['.', ',']) {
        return Evidence::None;
    }
    match (parse(cell, false), parse(cell, true)) {
        (Some(_), Some(_)) => Evidence::Ambiguous { comma: cell.contains(',') },
        (None, None) => Evidence::None,
        (_, with_comma) => Evidence::Certain { comma: with_comma.is_some() },
    }
}
