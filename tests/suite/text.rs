//! From documents to counts.

use maxmargin::{
    linalg::CsrMatrix,
    prelude::*,
    preprocessing::TfIdf,
    text::{CountVectorizer, HashingVectorizer},
};

use crate::common::*;

fn documents() -> Vec<String> {
    std::fs::read_to_string(path("data/documents.txt")).unwrap().lines().map(String::from).collect()
}

fn counts(mut vectorizer: CountVectorizer) -> CsrMatrix {
    vectorizer.fit_transform(&documents()).unwrap()
}

fn terms(mut vectorizer: CountVectorizer, document: &str) -> String {
    vectorizer.fit(&[document]).unwrap();
    vectorizer.terms().unwrap().join("|")
}

#[test]
fn values_agree_with_scikit_learn() {
    let new = CountVectorizer::new;
    let weighed = |mut step: TfIdf| step.fit_transform(counts(new())).unwrap().as_sparse().unwrap().clone();
    for (name, found) in [
        ("words", counts(new())),
        ("pairs", counts(new().with_word_ngrams(1, 2).with_stop_words(["the", "on"]).with_lowercase(false))),
        ("characters", counts(new().with_character_ngrams(2, 3))),
        ("limited", counts(new().with_min_documents(2).with_max_document_share(0.4).with_binary(true))),
        ("tf_idf", weighed(TfIdf::new())),
        (
            "log_tf_idf",
            weighed(TfIdf::new().with_log_counts(true).with_unit_rows(false).with_min_documents(2)),
        ),
        ("hashed", HashingVectorizer::new().with_width(37).transform(&documents()).unwrap()),
    ] {
        assert_close(&found.to_dense(), &fixture("steps")(name), 1e-14);
    }
}

#[test]
fn words_of_any_script_stay_whole() {
    assert_eq!(terms(CountVectorizer::new(), "हिन्दी भाषा cafe\u{301} CAFÉ"), "café|भाषा|हिन्दी");
    assert_eq!(
        terms(CountVectorizer::new().with_word_boundaries(true), "I don't owe 3.14"),
        "3.14|don't|i|owe"
    );
    assert_eq!(
        terms(CountVectorizer::new().with_stop_words(["The"]).with_max_terms(2), "the the cc bb cc aa"),
        "aa|cc"
    );
}

#[test]
fn counting_all_documents_first_leaks_nothing() {
    let all = documents();
    let tf_idf = |known: &[String]| {
        let mut words = CountVectorizer::new();
        words.fit(known).unwrap();
        let mut step = TfIdf::new();
        step.fit(words.transform(&all[..2]).unwrap()).unwrap();
        (
            step.output_names(words.terms().unwrap()).unwrap(),
            step.transform(words.transform(&all).unwrap()).unwrap(),
        )
    };
    assert_eq!(tf_idf(&all), tf_idf(&all[..2]));
}

#[test]
fn batches_and_threads_change_nothing() {
    let many: Vec<String> = (0..30_000)
        .map(|at| format!("word{} and{} some more common words to fill the batch", at % 977, at % 5))
        .collect();
    let [one, three] = [1, 3].map(|threads| {
        on_threads(threads, || CountVectorizer::new().with_min_documents(31).fit_transform(&many).unwrap())
    });
    assert_eq!(one, three);
    assert_eq!(one.dim(), (30_000, 30_000 % 977 + 5 + 8));
}

#[test]
fn bad_settings_and_too_much_text_are_refused() {
    assert_fails(CountVectorizer::new().transform(&["a"]), "not fitted");
    assert_fails(CountVectorizer::new().fit(&["a", "!"]), "no term");
    assert_fails(CountVectorizer::new().with_word_ngrams(2, 1).fit(&["ab"]), "2 to 1");
    assert_fails(HashingVectorizer::new().with_width(0).transform(&["ab"]), "the width");
    let long = "ab".repeat(1 << 19);
    assert_fails(CountVectorizer::new().with_character_ngrams(1, 32).fit(&[&long; 200]), "narrow the range");
}

#[cfg(feature = "io")]
#[test]
fn vectorizers_are_saved() {
    let mut words = CountVectorizer::new().with_word_ngrams(1, 2).with_stop_words(["the"]);
    words.fit(&documents()).unwrap();
    crate::saving::check_frozen("count_vectorizer", &words, &documents(), |words, documents| {
        Ok(words.transform(documents)?.to_dense())
    });
    let hashing = HashingVectorizer::new().with_character_ngrams(2, 4).with_width(50);
    crate::saving::check_frozen("hashing_vectorizer", &hashing, &documents(), |words, documents| {
        Ok(words.transform(documents)?.to_dense())
    });
}

#[test]
fn an_emoji_is_no_part_of_the_word_beside_it() {
    let document = "\u{2764}\u{fe0f}love 1\u{fe0f}\u{20e3} love";
    assert_eq!(terms(CountVectorizer::new(), document), "love");
}

#[test]
fn terms_of_any_length_are_kept_apart_and_in_order() {
    // Each word is the start of the next, and the two bytes of `é` fall on every position.
    for letter in ["a", "é"] {
        for start in ["a", "aa"] {
            let words: Vec<String> =
                (1..40).map(|length| start.to_owned() + &letter.repeat(length)).collect();
            let documents = [words.join(" "), words[9..].join(" ")];
            let mut vectorizer = CountVectorizer::new();
            let counts = vectorizer.fit_transform(&documents).unwrap().to_dense();
            assert_eq!(vectorizer.terms().unwrap(), words);
            assert_eq!(counts.row(0).to_vec(), [1.0; 39]);
            assert_eq!(counts.row(1).to_vec(), [vec![0.0; 9], vec![1.0; 30]].concat());

            let mut commonest = CountVectorizer::new().with_max_terms(25);
            commonest.fit(&documents).unwrap();
            assert_eq!(commonest.terms().unwrap(), &words[9..34]);
        }
    }
}

#[test]
fn a_stop_word_that_the_rule_splits_is_left_out_whole() {
    let vectorizer = CountVectorizer::new().with_stop_words(["isn't", "we'll"]);
    assert_eq!(terms(vectorizer, "it isn't fine, we'll see"), terms(CountVectorizer::new(), "it fine see"));
}

#[test]
fn a_joiner_is_part_of_its_word_and_a_dotted_capital_is_an_i() {
    assert_eq!(terms(CountVectorizer::new(), "ප්\u{200d}රශ්න").matches("ප්\u{200d}රශ්න").count(), 1);
    assert_eq!(terms(CountVectorizer::new(), "İzmir İZMİR"), terms(CountVectorizer::new(), "izmir"));
}
