//! Small built-in data sets, and seeded generators of synthetic data. Each returns the features and the labels.
//!
//! The built-in sets are from the UCI Machine Learning Repository (CC BY 4.0), in the copies that scikit-learn ships.
//!
//! ```
//! let (x, y) = maxmargin::datasets::iris();
//! assert_eq!((x.dim(), y[0]), ((150, 4), "setosa"));
//! ```

mod generators;

pub use generators::{blobs, circles, moons};
use ndarray::{Array1, Array2, s};

/// Breast Cancer Wisconsin (Diagnostic): 569 tumours, `"benign"` or `"malignant"`, with the 30
/// measurements of [`breast_cancer_feature_names`]. By W. H. Wolberg, W. N. Street and O. L. Mangasarian.
///
/// ```
/// use maxmargin::datasets;
///
/// assert_eq!(datasets::breast_cancer().0.ncols(), datasets::breast_cancer_feature_names().len());
/// ```
#[doc(alias = "load_breast_cancer")]
pub fn breast_cancer() -> (Array2<f64>, Array1<&'static str>) {
    parse(include_str!("data/breast_cancer.csv"), 30, |class| ["malignant", "benign"][class])
}

/// The names of the columns of [`breast_cancer`].
pub fn breast_cancer_feature_names() -> Vec<String> {
    let shapes = "radius,texture,perimeter,area,smoothness,compactness,concavity,concave points,symmetry,fractal dimension";
    let named = |summary| shapes.split(',').map(move |shape| format!("{summary} {shape}"));
    ["mean", "error of", "worst"].into_iter().flat_map(named).collect()
}

/// Iris: 150 flowers of three species, with the length and width of sepal and petal in cm.
/// Measured by E. Anderson and published by R. A. Fisher.
///
/// ```
/// use maxmargin::datasets;
///
/// assert_eq!(datasets::iris().1[149], "virginica");
/// ```
#[doc(alias = "load_iris")]
pub fn iris() -> (Array2<f64>, Array1<&'static str>) {
    parse(include_str!("data/iris.csv"), 4, |class| ["setosa", "versicolor", "virginica"][class])
}

/// Optical Recognition of Handwritten Digits: 1,797 images of 8 × 8 pixels, with values from 0 to 16. By E. Alpaydin
/// and C. Kaynak.
///
/// ```
/// use maxmargin::datasets;
///
/// assert_eq!(datasets::digits().0.dim(), (1797, 64));
/// ```
#[doc(alias = "load_digits")]
pub fn digits() -> (Array2<f64>, Array1<usize>) {
    parse(include_str!("data/digits.csv"), 64, |class| class)
}

/// Parses CSV `text` in which each line has `width` numbers and then a class index, which `label` turns into a label.
fn parse<L>(text: &str, width: usize, label: impl Fn(usize) -> L) -> (Array2<f64>, Array1<L>) {
    let cells = text.lines().flat_map(|line| line.split(','));
    let numbers: Vec<f64> = cells.map(|cell| cell.parse().expect("built-in data is numeric")).collect();
    let table = Array2::from_shape_vec((numbers.len() / (width + 1), width + 1), numbers)
        .expect("built-in rows are whole");
    (table.slice(s![.., ..width]).to_owned(), table.column(width).mapv(|class| label(class as usize)))
}
