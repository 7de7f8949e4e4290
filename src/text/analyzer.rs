//! From one document to its terms.

use std::collections::BTreeSet;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark, is_nfc};
use unicode_segmentation::UnicodeSegmentation;

use crate::error::{Result, require};

/// The most words or characters in a term.
const MAX_NGRAM: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Unit {
    Words,
    Characters,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Analyzer {
    pub unit: Unit,
    /// The fewest and the most units in a term.
    pub lengths: (usize, usize),
    pub lowercase: bool,
    pub word_boundaries: bool,
    pub stop_words: BTreeSet<String>,
    /// Whether joiners, soft hyphens, the dotted İ and stop words such as `isn't` are heeded. A saved vectoriser without this field keeps
    /// the terms that its model has learnt.
    #[cfg_attr(feature = "serde", serde(default))]
    pub heeds_spelling: bool,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self {
            unit: Unit::Words,
            lengths: (1, 1),
            lowercase: true,
            word_boundaries: false,
            stop_words: BTreeSet::new(),
            heeds_spelling: true,
        }
    }
}

#[inline]
fn is_in_word(letter: char) -> bool {
    if letter.is_ascii() {
        letter.is_ascii_alphanumeric() || letter == '_'
    } else {
        letter.is_alphanumeric() || (is_combining_mark(letter) && !shapes_emoji(letter))
    }
}

/// Variation selectors and the keycap, which Unicode counts as marks.
fn shapes_emoji(mark: char) -> bool {
    matches!(mark, '\u{fe00}'..='\u{fe0f}' | '\u{20e3}')
}

/// The zero-width non-joiner and joiner, which are part of the spelling of Persian and Sinhala words.
fn is_joiner(letter: char) -> bool {
    matches!(letter, '\u{200c}' | '\u{200d}')
}

/// The stop words, in the form that documents are brought into.
pub(super) struct StopWords {
    whole: foldhash::HashSet<String>,
    /// Those that are no single word by the analyzer's rule, such as `isn't`.
    compound: Vec<String>,
}

impl StopWords {
    /// Overwrites each compound stop word in `text` with spaces, unless it is only a part of longer words.
    fn blank_compounds(&self, text: &mut String) {
        for word in &self.compound {
            let mut from = 0;
            while let Some(start) = text[from..].find(word.as_str()).map(|at| from + at) {
                from = start + word.len();
                if !text[..start].ends_with(is_in_word) && !text[from..].starts_with(is_in_word) {
                    text.replace_range(start..from, &" ".repeat(word.len()));
                }
            }
        }
    }
}

/// An analyzer at work on one thread.
pub(super) struct Splitter<'a> {
    analyzer: &'a Analyzer,
    stop_words: &'a StopWords,
    text: String,
    /// The units of the document one after the other, and where each starts. A word has a space after it.
    units: String,
    starts: Vec<usize>,
}

impl Analyzer {
    pub(super) fn validate(&self) -> Result<()> {
        let (least, most) = self.lengths;
        let expected = format!("rising, from 1 to at most {MAX_NGRAM}");
        require(
            1 <= least && least <= most && most <= MAX_NGRAM,
            "the range of n-grams",
            format_args!("{least} to {most}"),
            &expected,
        )
    }

    /// Sets `out` to the text in one Unicode form, and in lower case if that is wanted.
    fn normalise(&self, text: &str, out: &mut String) {
        out.clear();
        if text.is_ascii() {
            out.push_str(text);
            if self.lowercase {
                out.make_ascii_lowercase();
            }
            return;
        }
        *out = if self.lowercase { text.to_lowercase() } else { text.into() };
        if self.heeds_spelling {
            // A soft hyphen only marks where a line may break.
            out.retain(|letter| letter != '\u{ad}');
            // Lower case turns İ into i and a combining dot, though i has its dot already.
            if self.lowercase && out.contains('\u{307}') {
                *out = out.replace("i\u{307}", "i");
            }
        }
        if !is_nfc(out) {
            *out = out.nfc().collect();
        }
    }

    pub(super) fn normal_stop_words(&self) -> StopWords {
        let normal = |word: &String| {
            let mut out = String::new();
            self.normalise(word, &mut out);
            out
        };
        let mut all: Vec<String> = self.stop_words.iter().map(normal).collect();
        if !self.heeds_spelling {
            return StopWords { whole: all.into_iter().collect(), compound: Vec::new() };
        }
        // Word processors type the apostrophe as a quotation mark.
        all.extend(Vec::from_iter(
            all.iter().filter(|word| word.contains('\'')).map(|word| word.replace('\'', "’")),
        ));
        let is_compound = |word: &String| {
            let mut has_other_parts = false;
            self.for_each_word(word, |part| has_other_parts |= part != word);
            has_other_parts && self.unit == Unit::Words
        };
        let (compound, whole): (Vec<_>, Vec<_>) = all.into_iter().partition(is_compound);
        StopWords { whole: whole.into_iter().collect(), compound }
    }

    pub(super) fn splitter<'a>(&'a self, stop_words: &'a StopWords) -> Splitter<'a> {
        Splitter { analyzer: self, stop_words, text: String::new(), units: String::new(), starts: Vec::new() }
    }

    fn for_each_word(&self, text: &str, visit: impl FnMut(&str)) {
        if self.word_boundaries {
            return text.unicode_words().for_each(visit);
        }
        let is_long = |word: &&str| word.len() > char::MAX_LEN_UTF8 || word.chars().nth(1).is_some();
        if text.is_ascii() || !self.heeds_spelling {
            return text.split(|letter| !is_in_word(letter)).filter(is_long).for_each(visit);
        }
        let words = text.split(|letter| !is_in_word(letter) && !is_joiner(letter));
        words.map(|word| word.trim_matches(is_joiner)).filter(is_long).for_each(visit);
    }
}

impl Splitter<'_> {
    pub(super) fn for_each_term(&mut self, document: &str, mut visit: impl FnMut(&str)) {
        let Self { analyzer, stop_words, text, units, starts } = self;
        analyzer.normalise(document, text);
        stop_words.blank_compounds(text);
        let is_kept = |word: &str| stop_words.whole.is_empty() || !stop_words.whole.contains(word);
        if analyzer.unit == Unit::Words && analyzer.lengths == (1, 1) {
            return analyzer.for_each_word(text, |word| {
                if is_kept(word) {
                    visit(word)
                }
            });
        }
        units.clear();
        starts.clear();
        match analyzer.unit {
            Unit::Words => analyzer.for_each_word(text, |word| {
                if is_kept(word) {
                    starts.push(units.len());
                    units.extend([word, " "]);
                }
            }),
            Unit::Characters => {
                push_with_single_spaces(text, units);
                starts.extend(units.char_indices().map(|(at, _)| at));
            }
        }
        starts.push(units.len());
        let last_space = usize::from(analyzer.unit == Unit::Words);
        for length in analyzer.lengths.0..=analyzer.lengths.1 {
            starts.windows(length + 1).for_each(|ends| visit(&units[ends[0]..ends[length] - last_space]));
        }
    }
}

/// A run of two or more white characters becomes one space.
fn push_with_single_spaces(text: &str, out: &mut String) {
    let mut was_white = false;
    for letter in text.chars() {
        let is_white = letter.is_whitespace();
        if is_white && was_white {
            out.pop();
        }
        out.push(if is_white && was_white { ' ' } else { letter });
        was_white = is_white;
    }
}

/// The setters that both vectorizers have. Each goes through their method `changed`.
macro_rules! analyzer_settings {
    () => {
        /// Counts runs of `least` to `most` words, up to 32. The default is single words.
        #[must_use]
        pub fn with_word_ngrams(self, least: usize, most: usize) -> Self {
            self.changed(|own| {
                own.analyzer.unit = Unit::Words;
                own.analyzer.lengths = (least, most);
            })
        }

        /// Counts runs of `least` to `most` characters instead, up to 32. That suits languages without spaces, and misspelt text.
        #[must_use]
        pub fn with_character_ngrams(self, least: usize, most: usize) -> Self {
            self.changed(|own| {
                own.analyzer.unit = Unit::Characters;
                own.analyzer.lengths = (least, most);
            })
        }

        /// Sets whether text is put into lower case first, as it is by default.
        #[must_use]
        pub fn with_lowercase(self, lowercase: bool) -> Self {
            self.changed(|own| own.analyzer.lowercase = lowercase)
        }

        /// Sets whether words are found by Unicode's rules for word boundaries. These keep `don't`, `3.14` and single letters, and
        /// make each Chinese character a word. By default a word is a run of two or more letters, digits and underscores of any
        /// script, with their accents and vowel signs.
        #[must_use]
        pub fn with_word_boundaries(self, word_boundaries: bool) -> Self {
            self.changed(|own| own.analyzer.word_boundaries = word_boundaries)
        }

        /// Leaves these words out, before n-grams of words are formed. One that would be split, such as `isn't`, is left out whole.
        #[must_use]
        pub fn with_stop_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.changed(|own| own.analyzer.stop_words = words.into_iter().map(Into::into).collect())
        }
    };
}
pub(super) use analyzer_settings;
