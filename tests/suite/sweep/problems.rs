//! Seeded problems with the faults of real data.

use maxmargin::ndarray::{Array2, Axis, s};

use crate::seeds::Dice;

pub struct Problem {
    pub x: Array2<f64>,
    /// The rows before anything was done to them.
    pub clean: Array2<f64>,
    pub y: Vec<usize>,
    pub weights: Vec<f64>,
    pub is_sparse: bool,
    pub faults: Vec<&'static str>,
}

type Fault = (&'static str, fn(&mut Problem, &mut Dice));

const FAULTS: [Fault; 9] = [
    ("far cells", |problem, dice| {
        let far = dice.pick(&[9999.0, -999_999.0, 9_999_999.0, 1e10]);
        for _ in 0..=dice.below(3) {
            let cell = [dice.below(problem.x.nrows()), dice.below(problem.x.ncols())];
            problem.x[cell] = far;
        }
    }),
    ("a far row", |problem, dice| {
        let factor = dice.power(2.0, 6.0);
        problem.x.row_mut(dice.below(problem.y.len())).mapv_inplace(|value| factor * value);
    }),
    ("a far cluster", |problem, dice| {
        let far = dice.power(0.7, 2.5);
        for _ in 0..8 {
            problem.x.row_mut(dice.below(problem.y.len())).mapv_inplace(|value| far + 0.01 * value);
        }
    }),
    ("offsets", |problem, dice| {
        problem.x.columns_mut().into_iter().for_each(|mut column| column += dice.power(0.0, 5.0));
    }),
    ("mixed scales", |problem, dice| {
        problem.x.columns_mut().into_iter().for_each(|mut column| column *= dice.power(-3.0, 3.0));
    }),
    ("equal rows", |problem, dice| {
        let originals = problem.y.len() / 4;
        for row in originals..problem.y.len() {
            let copy = problem.x.row(dice.below(originals)).to_owned();
            problem.x.row_mut(row).assign(&copy);
        }
    }),
    ("equal columns", |problem, _| {
        let copy = problem.x.column(0).to_owned();
        problem.x.slice_mut(s![.., -1]).assign(&copy);
    }),
    ("few values", |problem, _| problem.x.mapv_inplace(f64::round)),
    ("extreme weights", |problem, dice| problem.weights.fill_with(|| dice.power(-4.0, 3.0))),
];

impl Problem {
    /// The rows of two classes, which become the classes 0 and 1.
    pub fn of_pair(&self, (first, second): (usize, usize)) -> Self {
        let rows = Vec::from_iter((0..self.y.len()).filter(|&row| [first, second].contains(&self.y[row])));
        Self {
            x: self.x.select(Axis(0), &rows),
            clean: self.clean.select(Axis(0), &rows),
            y: rows.iter().map(|&row| usize::from(self.y[row] == second)).collect(),
            weights: rows.iter().map(|&row| self.weights[row]).collect(),
            is_sparse: self.is_sparse,
            faults: self.faults.clone(),
        }
    }

    /// Classes that are linear but for noise, with up to two faults.
    pub fn new(dice: &mut Dice, rows: usize, width: usize) -> Self {
        let classes = dice.pick(&[2, 2, 2, 3, 4]);
        let density = dice.pick(&[1.0, 1.0, 0.3]);
        let noise = dice.pick(&[0.1, 1.0, 2.0]);
        let x = Array2::from_shape_simple_fn((rows, width), || {
            f64::from(dice.bernoulli(density)) * dice.normal()
        });
        let truth =
            Array2::from_shape_simple_fn((width, classes), || 1.5 * dice.normal() / (width as f64).sqrt());
        let scores = x.dot(&truth).mapv(|score| score + noise * dice.normal());
        let best =
            |row: usize| (0..classes).max_by(|&a, &b| scores[[row, a]].total_cmp(&scores[[row, b]])).unwrap();
        let y = (0..rows).map(|row| if row < classes { row } else { best(row) }).collect();
        let is_sparse = dice.bernoulli(0.3);
        let mut problem =
            Self { clean: x.clone(), x, y, weights: vec![1.0; rows], is_sparse, faults: Vec::new() };
        let first = dice.below(FAULTS.len());
        let second = dice.below(2 * FAULTS.len());
        for (name, spoil) in
            [first, second].iter().take(if first == second { 1 } else { 2 }).filter_map(|&at| FAULTS.get(at))
        {
            spoil(&mut problem, dice);
            problem.faults.push(name);
        }
        problem
    }
}
