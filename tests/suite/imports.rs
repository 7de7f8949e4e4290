//! What the crate imports: its own modules as `docs/architecture.md` says, and other crates in tested versions.

use std::path::{Path, PathBuf};

/// From the bottom up. A module may use those of lower layers only.
const LAYERS: [&[&str]; 15] = [
    &["saved", "print", "random", "report"],
    &["error"],
    &["sorting", "sync"],
    &["parallel", "progress"],
    &["files", "linalg"],
    &["classifier"],
    &["optimize", "shard"],
    &["formula"],
    &["kernel"],
    &["svm", "logistic", "discriminant", "naive_bayes", "neighbors", "perceptron", "metrics"],
    &["preprocessing", "text", "calibration", "multiclass", "threshold"],
    &["model_selection"],
    &["any"],
    &["io", "plot", "datasets"],
    &["work"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then(|| path.into())),
    }
}

/// The first name of each path in `tree`, which is what follows a `crate::`.
fn first_names(tree: &str) -> Vec<&str> {
    fn first_name(text: &str) -> &str {
        text.trim_start().split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
    }
    let mut names = vec![first_name(tree)];
    let mut depth = 0;
    for (at, letter) in tree.char_indices() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        match (depth, letter) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first_name(&tree[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_point_down() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let top = file.strip_prefix(&source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        assert!(layer(module).is_some(), "give `{module}` a layer");
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        for used in code.split("crate::").skip(1).flat_map(first_names) {
            let is_below = layer(used).is_some_and(|layer_used| Some(layer_used) < layer(module));
            assert!(used == module || is_below, "{} uses `crate::{used}`", file.display());
        }
    }
}

/// Only the locked versions are tested, so no lower one may be promised.
#[test]
fn each_lower_bound_is_the_locked_version() {
    let read = |name| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
    let manifest = read("Cargo.toml");
    // A package has a manifest that cargo has rewritten, and that has no such tables.
    let is_dev = |before: &str| before.ends_with("[dev-");
    let tables = manifest.match_indices("dependencies]\n").filter(|(at, _)| !is_dev(&manifest[..*at]));
    let lines = tables.flat_map(|(at, _)| manifest[at..].lines().skip(1).take_while(|line| !line.is_empty()));
    for line in lines.filter(|line| !line.starts_with('#')) {
        let [name, version] = [line.split(' ').next(), line.split('"').nth(1)].map(Option::unwrap);
        assert!(
            read("Cargo.lock").contains(&format!("name = \"{name}\"\nversion = \"{version}\"")),
            "{line}"
        );
    }
}
