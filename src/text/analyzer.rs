//! Tokenisation: splits one document into its terms.

use std::collections::BTreeSet;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark, is_nfc};
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    classifier::description::Description,
    error::{Result, require},
};

/// The maximum number of words or characters in an n-gram. It bounds the number and the length of a document's terms.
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
    /// The minimum and the maximum number of units in a term.
    pub lengths: (usize, usize),
    pub lowercase: bool,
    pub word_boundaries: bool,
    pub stop_words: BTreeSet<String>,
    /// Whether zero-width joiners, soft hyphens, the dotted İ and compound stop words such as `isn't` get special
    /// handling. It is `false` for a saved vectorizer without this field, which must keep producing the terms that its
    /// model was trained on.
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
fn is_in_word(character: char) -> bool {
    if character.is_ascii() {
        character.is_ascii_alphanumeric() || character == '_'
    } else {
        character.is_alphanumeric() || (is_combining_mark(character) && !is_emoji_mark(character))
    }
}

/// Whether `mark` is a variation selector or the keycap. Unicode counts these as marks, but they belong to emoji.
fn is_emoji_mark(mark: char) -> bool {
    matches!(mark, '\u{fe00}'..='\u{fe0f}' | '\u{20e3}')
}

/// Whether this is the zero-width non-joiner or joiner, which are part of the spelling of Persian and Sinhala words.
fn is_joiner(character: char) -> bool {
    matches!(character, '\u{200c}' | '\u{200d}')
}

/// The stop words, normalised in the same way as the documents.
pub(super) struct StopWords {
    /// The stop words that are compared with each word of a document.
    whole: foldhash::HashSet<String>,
    /// The stop words that the analyzer would split, such as `isn't`. They are removed before the text is split.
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

/// An analyzer with the buffers that one thread reuses from document to document.
pub(super) struct Splitter<'a> {
    analyzer: &'a Analyzer,
    stop_words: &'a StopWords,
    text: String,
    /// The document's words or characters, concatenated. Each word is followed by a space.
    units: String,
    /// The byte offset of each unit in `units`, and then the length of `units`.
    starts: Vec<usize>,
}

impl Analyzer {
    /// The description of the vectoriser called `name`, with these settings and its `column`.
    pub(super) fn description(&self, name: &str, column: Option<&str>) -> Description {
        Description::new(name)
            .with_default("min_n", self.lengths.0 as f64, 1.0)
            .with_default("max_n", self.lengths.1 as f64, 1.0)
            .with_option_if(column.is_some(), format!("text {:?}", column.unwrap_or_default()))
            .with_option_if(self.unit == Unit::Characters, "characters")
            .with_option_if(!self.lowercase, "case kept")
            .with_option_if(self.word_boundaries, "word boundaries")
            .with_option_if(!self.stop_words.is_empty(), format!("{} stop words", self.stop_words.len()))
    }

    pub(super) fn validate(&self) -> Result<()> {
        let (min_n, max_n) = self.lengths;
        let expected = format!("within 1 to {MAX_NGRAM}, with the minimum first");
        require(
            1 <= min_n && min_n <= max_n && max_n <= MAX_NGRAM,
            "the range of n-grams",
            format_args!("{min_n} to {max_n}"),
            &expected,
        )
    }

    /// Sets `out` to `text` in Unicode normal form NFC, and in lower case if `lowercase` is set.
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
            out.retain(|character| character != '\u{ad}');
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
            return text.split(|character| !is_in_word(character)).filter(is_long).for_each(visit);
        }
        let words = text.split(|character| !is_in_word(character) && !is_joiner(character));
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

/// Appends `text` to `out`, with each run of two or more whitespace characters replaced by one space.
fn push_with_single_spaces(text: &str, out: &mut String) {
    let mut was_space = false;
    for character in text.chars() {
        let is_space = character.is_whitespace();
        if is_space && was_space {
            out.pop();
        }
        out.push(if is_space && was_space { ' ' } else { character });
        was_space = is_space;
    }
}

/// Defines the setters that both vectorizers share. Each setter calls the vectorizer's own method `changed`.
macro_rules! analyzer_settings {
    () => {
        /// Names the column of [`Records`](crate::Records) that the vectoriser reads when it is a step. It needs no name
        /// for a list of documents, or for records with a single column.
        #[must_use]
        pub fn with_column(self, name: impl Into<String>) -> Self {
            Self { column: Some(name.into()), ..self }
        }

        /// The name that [`with_column`](Self::with_column) has set.
        pub fn column(&self) -> Option<&str> {
            self.column.as_deref()
        }

        /// Counts word n-grams: runs of `min_n` to `max_n` words, where 1 ≤ `min_n` ≤ `max_n` ≤ 32. The default is
        /// single words.
        #[doc(alias = "ngram_range")]
        #[must_use]
        pub fn with_word_ngrams(self, min_n: usize, max_n: usize) -> Self {
            self.changed(|own| {
                own.analyzer.unit = Unit::Words;
                own.analyzer.lengths = (min_n, max_n);
            })
        }

        /// Counts character n-grams instead of words: runs of `min_n` to `max_n` characters, where 1 ≤ `min_n` ≤
        /// `max_n` ≤ 32. This suits misspelt text, and languages that are written without spaces.
        #[doc(alias("ngram_range", "analyzer"))]
        #[must_use]
        pub fn with_character_ngrams(self, min_n: usize, max_n: usize) -> Self {
            self.changed(|own| {
                own.analyzer.unit = Unit::Characters;
                own.analyzer.lengths = (min_n, max_n);
            })
        }

        /// Sets whether text is converted to lower case before it is split. The default is `true`.
        #[must_use]
        pub fn with_lowercase(self, lowercase: bool) -> Self {
            self.changed(|own| own.analyzer.lowercase = lowercase)
        }

        /// Sets whether words are found by Unicode's rules for word boundaries. These rules keep `don't`, `3.14` and
        /// single letters as words, and make each Chinese character a word.
        ///
        /// The default is `false`: a word is then a run of two or more letters, digits and underscores of any script,
        /// with their accents and vowel signs.
        #[doc(alias("token_pattern", "tokenizer"))]
        #[must_use]
        pub fn with_word_boundaries(self, word_boundaries: bool) -> Self {
            self.changed(|own| own.analyzer.word_boundaries = word_boundaries)
        }

        /// Sets the stop words, which are removed before word n-grams are formed. A stop word that would be split into
        /// several words, such as `isn't`, is removed as a whole. By default there are none.
        #[doc(alias = "stop_words")]
        #[must_use]
        pub fn with_stop_words(self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.changed(|own| own.analyzer.stop_words = words.into_iter().map(Into::into).collect())
        }
    };
}
pub(super) use analyzer_settings;
