//! Numbers with either decimal mark, and the evidence for which mark a column uses.

use std::borrow::Cow;

use crate::util::print::quoted;

/// With up to this many digits, a decimal number can be printed back from its `f64` value.
const EXACT_DIGITS: usize = 15;
/// Below this size, every whole number is exact in an `f64`.
const MAX_EXACT_WHOLE: f64 = 1e15;
const POWERS_OF_TEN: [f64; EXACT_DIGITS] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

/// How a cell was typed: its number of decimals in the low bits, and [`Self::COMMA`] if its decimal mark is a comma.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Form(u8);

impl Form {
    const COMMA: u8 = 0x40;
    /// The cell is not a plain number.
    pub(crate) const TEXT: Self = Self(u8::MAX);
    /// The number has an exponent or too many digits to print back, or was never text.
    pub(crate) const SHORTEST: Self = Self(Self::COMMA - 1);

    fn has_comma(self) -> bool {
        self.0 & Self::COMMA != 0
    }

    fn decimals(self) -> u8 {
        self.0 & !Self::COMMA
    }

    fn is_shortest(self) -> bool {
        self.decimals() == Self::SHORTEST.0
    }

    /// Whether a cell of this form is a plain number without a comma.
    #[inline]
    pub(crate) fn is_whole_or_pointed(self) -> bool {
        !self.has_comma()
    }

    /// Whether a cell of this form has a comma, or else a point.
    pub(crate) fn has_mark(self, comma: bool) -> bool {
        self != Self::TEXT && !self.is_shortest() && self.decimals() > 0 && self.has_comma() == comma
    }

    pub(crate) fn print(self, value: f64) -> String {
        let text = if self.is_shortest() {
            value.to_string()
        } else {
            format!("{value:.0$}", self.decimals().into())
        };
        if self.has_comma() { text.replace('.', ",") } else { text }
    }

    /// What a cell of this form with this `value` says about the decimal mark.
    #[inline]
    pub(crate) fn evidence(self, value: f64) -> Evidence {
        match self.decimals() {
            _ if self == Self::TEXT => Evidence::None,
            0 => Evidence::None,
            3 if (1.0..1000.0).contains(&value.abs()) => Evidence::Ambiguous { comma: self.has_comma() },
            _ => Evidence::Certain { comma: self.has_comma() },
        }
    }
}

/// The value and the form of a plain number: an optional minus sign, digits without a leading zero, and perhaps a point
/// or a comma as a decimal mark. Long whole numbers and the likes of `1E2` are not plain, because they may be codes.
#[inline(always)]
pub(crate) fn plain_number(cell: &str) -> Option<(f64, Form)> {
    // Signs are unpredictable, so nothing branches on them.
    let is_negative = *cell.as_bytes().first()? == b'-';
    let unsigned = &cell.as_bytes()[usize::from(is_negative)..];
    let mut mantissa = 0u64;
    let mut read_digits = |bytes: &[u8]| {
        let digits = bytes.iter().map_while(|byte| byte.is_ascii_digit().then(|| byte - b'0'));
        digits.fold(0, |count, digit| {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
            count + 1
        })
    };
    let whole = read_digits(unsigned);
    if whole == 0 || ((whole > 1) & (unsigned[0] == b'0')) {
        return None;
    }
    let (decimals, comma) = match &unsigned[whole..] {
        [] if whole <= EXACT_DIGITS => (0, 0),
        [mark @ (b'.' | b','), fraction @ ..] => {
            let (decimals, comma) = (read_digits(fraction), if *mark == b',' { Form::COMMA } else { 0 });
            if decimals == 0 {
                return None;
            }
            if decimals < fraction.len() || whole + decimals > EXACT_DIGITS {
                let value = if comma == 0 { finite(cell) } else { finite(&cell.replace(',', ".")) };
                return value.map(|value| (value, Form(Form::SHORTEST.0 | comma)));
            }
            (decimals, comma)
        }
        _ => return None,
    };
    // Both operands are exact, so the quotient is correctly rounded.
    let size = mantissa as i64 as f64 / POWERS_OF_TEN[decimals];
    Some((f64::from_bits(size.to_bits() | u64::from(is_negative) << 63), Form(decimals as u8 | comma)))
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Parses a finite number with the given decimal mark. The other mark, a space or `'` may separate thousands.
fn parse(cell: &str, decimal_comma: bool) -> Option<f64> {
    if !cell.starts_with(|first: char| first.is_ascii_digit() || "+-−.,".contains(first)) {
        return None;
    }
    let (mark, other) = if decimal_comma { (',', '.') } else { ('.', ',') };
    if let Some(value) = finite(cell)
        && !(decimal_comma && cell.contains('.'))
    {
        return Some(value);
    }
    let cell: Cow<'_, str> = cell.strip_prefix('−').map_or(cell.into(), |rest| format!("-{rest}").into());
    let (whole, fraction) = cell.split_once(mark).unwrap_or((&cell, ""));
    let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let first = groups[0].trim_start_matches(['+', '-']);
    let is_first_group = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_later_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    if groups.len() > 1 && !(is_first_group && groups[1..].iter().all(is_later_group)) {
        return None;
    }
    finite(&format!("{}{}{fraction}", groups.concat(), if fraction.is_empty() { "" } else { "." }))
}

/// Parses a number with the given decimal mark, or else with the other one.
pub(crate) fn parse_either(cell: &str, decimal_comma: bool) -> Option<f64> {
    parse(cell, decimal_comma).or_else(|| parse(cell, !decimal_comma))
}

/// Whether two plain numbers are certainly equal, as `-999` and `-999.0` are. `1.000` may not be `1`.
pub(crate) fn are_equal(a: (f64, Form), b: (f64, Form)) -> bool {
    let is_clear = |(value, form): (f64, Form)| !matches!(form.evidence(value), Evidence::Ambiguous { .. });
    a.0 == b.0 && (a.1 == b.1 || (is_clear(a) && is_clear(b)))
}

/// The usual spelling of `label`, if it is a whole number.
pub(crate) fn whole_number(label: &str, decimal_comma: bool) -> Option<String> {
    let number = parse_either(label, decimal_comma)?;
    (number.fract() == 0.0 && number.abs() < MAX_EXACT_WHOLE).then(|| (number + 0.0).to_string())
}

pub(crate) fn is_number(cell: &str) -> bool {
    parse_either(cell, false).is_some()
}

/// Whether `cell` is digits with a leading zero, such as `007`. That is how codes are written, and not quantities.
pub(crate) fn is_padded(cell: &str) -> bool {
    cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// What a cell says about the decimal mark.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// It is a number only with a decimal comma, or only with a decimal point.
    Certain {
        comma: bool,
    },
    /// Like 1,234 or 1.234, it is a different number with each mark. `comma` says which character it has.
    Ambiguous {
        comma: bool,
    },
    None,
}

pub(crate) fn evidence(cell: &str) -> Evidence {
    if !cell.contains(['.', ',']) {
        return Evidence::None;
    }
    match (parse(cell, false), parse(cell, true)) {
        (Some(_), Some(_)) => Evidence::Ambiguous { comma: cell.contains(',') },
        (None, None) => Evidence::None,
        (_, with_comma) => Evidence::Certain { comma: with_comma.is_some() },
    }
}

/// What is known about the decimal mark of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(not(feature = "io"), allow(dead_code, reason = "only files give evidence"))]
pub(crate) enum DecimalMark {
    /// The cells come from a program, where a point is always a decimal point.
    #[default]
    FromProgram,
    /// The user has stated the mark, or the cells show it.
    Known { comma: bool },
    /// Only another column shows the mark.
    Borrowed { comma: bool },
    /// Some cells show the mark, but the delimiter suggests the opposite one.
    Disputed { comma: bool },
    /// No cell shows the mark. Semicolons as delimiters suggest a comma.
    Unknown { suggests_comma: bool },
}

/// How the numbers of a column were written in the training data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Notation {
    pub decimal_comma: bool,
    /// Whether the other mark separated thousands.
    pub has_thousands: bool,
}

impl DecimalMark {
    /// How to read the column's numbers, given how the training data wrote them, unless this is that data.
    pub(crate) fn format(self, trained: Option<Notation>) -> NumberFormat {
        let Notation { decimal_comma: had_comma, has_thousands } = trained.unwrap_or_default();
        let (comma, doubts_point, doubts_comma) = match self {
            Self::FromProgram => (had_comma, had_comma && has_thousands, false),
            Self::Borrowed { comma } | Self::Disputed { comma }
                if trained.is_some() && comma != had_comma =>
            {
                (comma, true, true)
            }
            Self::Known { comma } | Self::Borrowed { comma } => (comma, false, false),
            Self::Disputed { comma } => (comma, comma, !comma),
            Self::Unknown { suggests_comma } if has_thousands && suggests_comma == had_comma => {
                (had_comma, false, false)
            }
            Self::Unknown { suggests_comma } => (had_comma, had_comma || suggests_comma, !had_comma),
        };
        NumberFormat { comma, doubts_point, doubts_comma, always_reads_point: self == Self::FromProgram }
    }

    pub(crate) fn is_comma(self) -> bool {
        self.format(None).comma
    }
}

/// The rules by which the cells of one column are read as numbers.
#[derive(Clone, Copy)]
pub(crate) struct NumberFormat {
    comma: bool,
    /// Whether `1.234` is an error, because it could be either a fraction or a whole number.
    doubts_point: bool,
    /// Whether `1,234` is an error, because it could be either a fraction or a whole number.
    doubts_comma: bool,
    always_reads_point: bool,
}

impl NumberFormat {
    fn doubts(self, comma: bool) -> bool {
        if comma { self.doubts_comma } else { self.doubts_point }
    }

    /// Whether a point in a plain number is always a decimal point.
    pub(crate) fn reads_points_as_typed(self) -> bool {
        (!self.comma || self.always_reads_point) && !self.doubts_point
    }

    /// The number in a cell that [`plain_number`] has read as `value`, on the assumption that its mark is decimal.
    #[inline]
    pub(crate) fn value_of(self, value: f64, form: Form) -> Result<f64, String> {
        let is_decimal = |comma: bool| comma == self.comma || (self.always_reads_point && !comma);
        match form.evidence(value) {
            Evidence::None => Ok(value),
            Evidence::Certain { comma } if is_decimal(comma) => Ok(value),
            Evidence::Certain { .. } => Err(self.refusal(&form.print(value), true)),
            Evidence::Ambiguous { comma } if is_decimal(comma) && !self.doubts(comma) => Ok(value),
            Evidence::Ambiguous { .. } => self.parse(&form.print(value)),
        }
    }

    /// The number in `cell`, or the reason why it has none.
    pub(crate) fn parse(self, cell: &str) -> Result<f64, String> {
        // The first test spares a record's plain numbers the second, which allocates.
        if self.doubts(cell.contains(',')) && matches!(evidence(cell), Evidence::Ambiguous { .. }) {
            let hint = match self.always_reads_point {
                true => {
                    "leave out the point between thousands, or write the decimals with a comma, as in training"
                }
                false => "say which with `with_decimal_comma`",
            };
            return Err(format!("{cell} may have decimals or thousands; {hint}"));
        }
        if self.always_reads_point
            && let Some(value) = finite(cell)
        {
            return Ok(value);
        }
        parse(cell, self.comma).ok_or_else(|| self.refusal(cell, is_number(cell)))
    }

    #[cold]
    fn refusal(self, cell: &str, has_other_mark: bool) -> String {
        let (mark, other) = if self.comma { ("comma", "point") } else { ("point", "comma") };
        let cell = quoted(cell.as_bytes());
        if has_other_mark {
            format!(
                "{cell} is not a finite number with a decimal {mark}, as it has a decimal {other}; use one decimal mark \
                 throughout, and set it with `with_decimal_comma`"
            )
        } else {
            format!("{cell} is not a finite number; correct it, or name it in `with_missing_words`")
        }
    }
}
