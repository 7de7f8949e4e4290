//! Draws three kernels side by side in `kernels.svg`, and the effect of C and γ in `c_and_gamma.svg`.

use maxmargin::{
    Result, datasets,
    plot::{self, Figure},
    prelude::*,
};

fn main() -> Result<()> {
    let (x, y) = datasets::moons(140, 0.2, 3);
    let draw = |kernel: Kernel, c: f64| {
        let (title, mut svc) = (format!("{kernel}, C = {c}"), Svc::new().with_kernel(kernel).with_c(c));
        svc.fit(&x, &y)?;
        println!("{svc}\n");
        Ok(plot::decision_regions(&svc, &x, &y)?.with_title(title))
    };
    let kernels = [Kernel::linear(), Kernel::polynomial(3), Kernel::rbf().with_gamma(2.0)];
    Figure::grid(kernels.map(|kernel| draw(kernel, 3.0)).into_iter().collect::<Result<Vec<_>>>()?, 3)
        .save("kernels.svg")?;

    let grid = [0.3, 100.0]
        .into_iter()
        .flat_map(|c| [0.3, 3.0, 30.0].map(|gamma| draw(Kernel::rbf().with_gamma(gamma), c)));
    Figure::grid(grid.collect::<Result<Vec<_>>>()?, 3).save("c_and_gamma.svg")
}
