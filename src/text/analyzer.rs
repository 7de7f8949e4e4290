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
}

impl Default for Analyzer {
    fn default() -> Self {
        Self {
            unit: Unit::Words,
            lengths: (1, 1),
            lowercase: true,
            word_boundaries: false,
            stop_words: BTreeSet::new(),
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

/// An analyzer at work on one thread.
pub(super) struct Splitter<'a> {
    analyzer: &'a Analyzer,
    /// In the form that documents are brought into.
    stop_words: &'a foldhash::HashSet<String>,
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
        if !is_nfc(out) {
            *out = out.nfc().collect();
        }
    }

    pub(super) fn normal_stop_words(&self) -> foldhash::HashSet<String> {
        let normal = |word: &String| {
            let mut out = String::new();
            self.normalise(word, &mut out);
            out
        };
        self.stop_words.iter().map(normal).collect()
    }

    pub(super) fn splitter<'a>(&'a self, stop_words: &'a foldhash::HashSet<String>) -> Splitter<'a> {
        Splitter { analyzer: self, stop_words, text: String::new(), units: String::new(), starts: Vec::new() }
    }

    fn for_each_word(&self, text: &str, visit: impl FnMut(&str)) {
        if self.word_boundaries {
            return text.unicode_words().for_each(visit);
        }
        let is_long = |word: &&str| word.len() > char::MAX_LEN_UTF8 || word.chars().nth(1).is_some();
        text.split(|letter| !is_in_word(letter)).filter(is_long).for_each(visit);
    }
}

impl Splitter<'_> {
    pub(super) fn for_each_term(&mut self, document: &str, mut visit: impl FnMut(&str)) {
        let Self { analyzer, stop_words, text, units, starts } = self;
        analyzer.normalise(document, text);
        let is_kept = |word: &str| stop_words.is_empty() || !stop_words.contains(word);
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

        /// Leaves these words out, before n-grams of words are formed.
        #[must_use]
        pub fn with_stop_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.changed(|own| own.analyzer.stop_words = words.into_iter().map(Into::into).collect())
        }
    };
}
pub(super) use analyzer_settings;
