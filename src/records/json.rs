//! Values as a JSON library prints them.

/// The content of a printed JSON value: a string without its quotes and escapes, and nothing for `null`. Any other text
/// is returned unchanged.
pub(super) fn content(printed: String) -> String {
    if printed == "null" { String::new() } else { string(&printed).unwrap_or(printed) }
}

fn string(printed: &str) -> Option<String> {
    let mut letters = printed.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut units = Vec::new();
    while let Some(letter) = letters.next() {
        let letter = match letter {
            '"' => return None,
            '\\' => match letters.next()? {
                'u' => {
                    units.push(u16::from_str_radix(&String::from_iter(letters.by_ref().take(4)), 16).ok()?);
                    continue;
                }
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                sign @ ('"' | '\\' | '/') => sign,
                _ => return None,
            },
            other => other,
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
