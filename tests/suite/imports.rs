//! What the crate imports: its own modules as `docs/architecture.md` says, and other crates in tested versions.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

/// From the bottom up. A module may use those of lower layers only.
const LAYERS: [&[&str]; 21] = [
    &["report"],
    &["error"],
    &["util"],
    &["progress", "numeric"],
    &["records"],
    &["linalg"],
    &["tiles", "labels"],
    &["shard"],
    &["classifier"],
    &["optimize", "resampling"],
    &["formula"],
    &["kernel"],
    &["svm", "logistic", "discriminant", "naive_bayes", "neighbors", "perceptron", "metrics"],
    &["text"],
    &["preprocessing", "calibration", "multiclass", "threshold", "conformal"],
    &["model_selection"],
    &["any"],
    &["inspection"],
    &["io", "plot"],
    &["datasets"],
    &["work_tests"],
];

/// The names in a path such as `svm::smo::Limits`, from the crate's root.
type ItemPath = Vec<String>;

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then(|| path.into())),
    }
}

/// Each path of the tree at the start of `text`, such as `a::{b, c::d}`, after the `prefix`. It also returns the rest of the text.
fn expand<'a>(text: &'a str, mut prefix: ItemPath, paths: &mut Vec<ItemPath>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = expand(rest, prefix.clone(), paths);
            rest = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let (name, rest) =
        text.split_at(text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap());
    match name {
        "crate" => prefix.clear(),
        "super" => drop(prefix.pop()),
        "self" | "" => {}
        name => prefix.push(name.into()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => expand(rest, prefix, paths),
        None => {
            paths.push(prefix);
            rest
        }
    }
}

/// For each file's module, the files that define what it uses. Its tests and what it only passes on by `pub use` do not count.
fn dependencies() -> BTreeMap<ItemPath, BTreeSet<ItemPath>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut used = BTreeMap::new();
    let mut re_exports = BTreeMap::new();
    for file in files(&source).into_iter().filter(|file| !file.ends_with("lib.rs")) {
        let names = file.strip_prefix(&source).unwrap().with_extension("");
        let module = Vec::from_iter(
            names.iter().map(|name| name.to_str().unwrap().to_string()).filter(|name| name != "mod"),
        );
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text
            .lines()
            .take_while(|line| *line != "mod tests {")
            .filter(|line| !line.trim_start().starts_with("//"));
        let code = Vec::from_iter(lines).join("\n");
        let paths: &mut Vec<ItemPath> = used.entry(module.clone()).or_default();
        let mut rest = &code[..];
        while let Some(start) =
            ["crate::", "\nuse super::", "\nuse self::", "\npub use ", "\npub(crate) use "]
                .iter()
                .filter_map(|word| rest.find(word))
                .min()
        {
            let found = rest[start..].trim_start();
            let mut own = Vec::new();
            rest = expand(
                if found.starts_with("crate") { found } else { found.split_once("use ").unwrap().1 },
                module.clone(),
                &mut own,
            );
            if found.starts_with("pub") {
                re_exports.extend(
                    own.into_iter().map(|path| ([&module[..], &path[path.len() - 1..]].concat(), path)),
                );
            } else {
                paths.extend(own);
            }
        }
    }
    let defining_file = |path: &ItemPath| {
        let mut path = path.clone();
        while !path.is_empty() && !used.contains_key(&path) {
            match re_exports.get(&path) {
                Some(target) if *target != path => path = target.clone(),
                _ => drop(path.pop()),
            }
        }
        path
    };
    let of_module = |(module, paths): (&ItemPath, &Vec<ItemPath>)| {
        (module.clone(), paths.iter().map(defining_file).filter(|file| file != module).collect())
    };
    used.iter().map(of_module).collect()
}

#[test]
fn imports_point_down() {
    for (module, files) in dependencies() {
        let own = layer(&module[0]).unwrap_or_else(|| panic!("give `{}` a layer", module[0]));
        for file in files {
            let top = file.first().unwrap_or_else(|| {
                panic!("{module:?} uses the crate's root; name the module that defines the item")
            });
            assert!(*top == module[0] || layer(top) < Some(own), "{module:?} uses {file:?}");
        }
    }
}

/// Files that use none of the others are taken away until none is left. Those that stay are in a circle, or use one.
#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = dependencies();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > 1000);
    while let Some(file) = left
        .iter()
        .find(|(_, used)| used.iter().all(|file| !left.contains_key(file)))
        .map(|entry| entry.0.clone())
    {
        left.remove(&file);
    }
    let Some(first) = left.keys().next() else { return };
    let mut circle = vec![first];
    while !circle[..circle.len() - 1].contains(&circle[circle.len() - 1]) {
        circle.extend(left[circle[circle.len() - 1]].iter().find(|file| left.contains_key(*file)));
    }
    panic!(
        "these end in a circle: {}",
        Vec::from_iter(circle.iter().map(|file| file.join("::"))).join(" → ")
    );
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
