//! What a fitted kernel model needs to score rows quickly. It is derived from the model on first use.

use std::{borrow::Cow, sync::OnceLock};

use ndarray::Array2;

use super::{
    machine::Machine,
    screen::{Screen, VotingRule},
};
use crate::{
    error::Result,
    kernel::{
        cutoff::local_axes,
        exact::linear_weights,
        expansion::{Batches, Expansion, Sum, Support, expand},
        function::{Function, Kind},
        points::Points,
        space::Space,
    },
    linalg::{
        features::{AsFeatures, Features},
        used_columns::{UsedColumns, WithoutEmptyColumns},
    },
    numeric::vector::evenly_spaced,
    progress::Monitor,
    tiles::{
        kd_tree::{kd_order, positions_in},
        packed::{Layout, Packed},
    },
    util::{
        memory::{require_memory, zero_coefficients},
        parallel::InParallel,
        sync::get_or_make,
    },
};

/// A linear kernel is scored by explicit weight vectors if they have at most this many entries per stored value of the
/// support vectors, which limits their memory.
const MAX_WEIGHTS_PER_VALUE: usize = 4;
/// Up to this many weights, a few megabytes, are always formed, however sparse the support vectors are.
const FEW_WEIGHTS: usize = 1 << 20;
/// The number of rows that one parallel task scores by explicit weights.
const TASK_ROWS: usize = 64;
/// The minimum number of support vectors for skipping distant batches. With fewer, there are too few batches to skip.
const MIN_LOCAL_SUPPORT: usize = 1000;
/// The number of support vectors on which prediction in `f32` is tried first. They are the hardest rows to decide.
const TRIAL_ROWS: usize = 128;
/// The minimum fraction of the trial rows that `f32` must decide, for it to be worth using.
const MIN_DECIDED_FRACTION: f64 = 0.4;
/// A sum of β below this fraction of Σ|β| counts as 0, as it is only rounding error.
const BALANCED_FRACTION: f64 = 1e-11;

/// The scores of a block of rows, one machine after the other.
pub(super) trait Block {
    fn rows(&self) -> usize;
    /// Calls `visit` for each machine in turn, with its score for each row.
    fn for_each(&mut self, visit: &mut dyn FnMut(usize, &[f64]));
}

/// A function that writes the output for the rows of a block.
pub(super) type Fill<'a> = &'a (dyn Fn(&mut dyn Block, &mut [f64]) + Sync);

#[derive(Clone, Debug)]
pub(super) struct Scorer {
    /// The columns that some support vector uses, if many columns are empty in all of them.
    used: Option<UsedColumns>,
    method: Strategy,
    /// What is added to each machine's sum.
    constants: Vec<f64>,
    ordered: Option<Ordered>,
    /// The `f32` predictor, built on first use. It is `None` if `f32` does not suit the model or decides too few rows.
    screen: OnceLock<Option<Screen>>,
}

/// The bounding boxes and reordered sums for a local kernel, whose support vectors are packed in k-d order.
#[derive(Clone, Debug)]
struct Ordered {
    batches: Batches,
    /// Each machine's positions and coefficients, in k-d order.
    sums: Vec<(Vec<usize>, Vec<f64>)>,
}

impl Ordered {
    /// Returns the reordered sums and the k-d order of `support`, or `None` unless the kernel is local and there are
    /// enough support vectors.
    fn new(function: &Function, support: &Features<'_>, machines: &[Machine]) -> Option<(Self, Vec<usize>)> {
        let axes = (support.nrows() >= MIN_LOCAL_SUPPORT).then(|| local_axes(function, support))??.0;
        let order = kd_order(support, &axes);
        let new_positions = positions_in(&order);
        let sum = |machine: &Machine| {
            let positions = machine.positions.iter().map(|&position| new_positions[position]);
            let mut terms: Vec<_> = positions.zip(machine.coefficients.iter().copied()).collect();
            terms.sort_unstable_by_key(|term| term.0);
            terms.into_iter().unzip()
        };
        let sums = machines.iter().in_parallel().map(sum);
        Some((Self { batches: Batches::new(axes, &support.select(&order)), sums }, order))
    }
}

#[derive(Clone, Debug)]
enum Strategy {
    /// The explicit weight vectors of a linear kernel, with a row for each machine.
    Weights(Array2<f64>),
    Packed {
        layout: Layout,
        rows: Packed<f64>,
    },
    Plain,
}

impl Scorer {
    pub(super) fn new(function: &Function, support: &Features<'_>, machines: &[Machine]) -> Result<Self> {
        let mut constants: Vec<f64> = machines.iter().map(|machine| machine.intercept).collect();
        if !function.kind.is_formula() {
            return Ok(Self::by(Strategy::Plain, None, constants));
        }
        if keep_weights(machines) {
            return Ok(Self::by(Strategy::Weights(weights(support, machines)?), None, constants));
        }
        let used = UsedColumns::of(support);
        let reduced = used.as_ref().map(|used| used.compact_with_rest(support));
        let support = reduced.as_ref().map_or_else(|| support.clone(), AsFeatures::as_features);
        let mut layout = function.layout(&support);
        if function.kind == Kind::Linear {
            if suits_weights(&support, machines) {
                return Ok(Self::by(Strategy::Weights(weights(&support, machines)?), used, constants));
            }
            if !machines.iter().all(|machine| is_balanced(&machine.coefficients)) {
                layout = Layout::of(&support, false);
            }
            for (constant, machine) in constants.iter_mut().zip(machines) {
                *constant += at_shift(machine, &support, &layout, &layout.shift);
            }
        }
        let (ordered, order) = Ordered::new(function, &support, machines).unzip();
        let rows =
            Packed::new(&order.map_or_else(|| support.clone(), |order| support.select(&order)), &layout);
        Ok(Self { ordered, ..Self::by(Strategy::Packed { rows, layout }, used, constants) })
    }

    fn by(method: Strategy, used: Option<UsedColumns>, constants: Vec<f64>) -> Self {
        Self { used, method, constants, ordered: None, screen: OnceLock::new() }
    }

    /// The sum of each machine, and the boxes around their points.
    fn sums<'a>(&'a self, machines: &'a [Machine]) -> (Vec<Sum<'a>>, Option<&'a Batches>) {
        match &self.ordered {
            Some(Ordered { batches, sums }) => (
                sums.iter().map(|(positions, factors)| (&positions[..], &factors[..])).collect(),
                Some(batches),
            ),
            None => (
                machines.iter().map(|machine| (&machine.positions[..], &machine.coefficients[..])).collect(),
                None,
            ),
        }
    }

    /// The class of each row of `x`, with `None` for rows that `f32` cannot decide. The whole result is `None` if `f32`
    /// does not suit the model.
    pub(super) fn decide(
        &self,
        (function, machines): (&Function, &[Machine]),
        support: &Features<'_>,
        x: &Features<'_>,
        classes: usize,
    ) -> Option<Vec<Option<usize>>> {
        let Strategy::Packed { layout, rows } = &self.method else { return None };
        let voting_rule = VotingRule { machines, constants: &self.constants, classes };
        let decide = |screen: &Screen, x: &Features<'_>| {
            let reduced = self.used.as_ref().map(|used| used.compact_with_rest(x));
            let x = reduced.as_ref().map_or_else(|| x.clone(), AsFeatures::as_features);
            screen.decide(
                &Space::new(function, layout, x, &Monitor::default()),
                self.sums(machines),
                &voting_rule,
            )
        };
        let pays = |screen: &Screen| {
            let trial =
                decide(screen, &support.select(&Vec::from_iter(evenly_spaced(support.nrows(), TRIAL_ROWS))));
            trial.iter().flatten().count() as f64 >= MIN_DECIDED_FRACTION * trial.len() as f64
        };
        let make = || Ok(Screen::new(function, rows, &self.sums(machines).0).filter(pays));
        get_or_make(&self.screen, make).ok()?.as_ref().map(|screen| decide(screen, x))
    }

    /// Returns a row of `columns` values for each row of `x`, which `fill` computes from the machines' scores. `plain`
    /// supplies the support vectors of a precomputed or custom kernel.
    pub(super) fn score<'a>(
        &'a self,
        (function, machines): (&Function, &'a [Machine]),
        plain: impl FnOnce() -> Points<'a, f64>,
        x: &Features<'_>,
        columns: usize,
        fill: Fill<'_>,
    ) -> Array2<f64> {
        let reduced = self.used.as_ref().map(|used| used.compact_with_rest(x));
        let x = reduced.as_ref().map_or_else(|| x.clone(), AsFeatures::as_features);
        let (layout, points) = match &self.method {
            Strategy::Weights(weights) => return self.by_weights(weights, &x, columns, fill),
            Strategy::Packed { layout, rows } => (layout, Points::packed(function, Cow::Borrowed(rows))),
            Strategy::Plain => (&function.layout(&x), plain()),
        };
        let (sums, batches) = self.sums(machines);
        let support = Support { points, sums, batches };
        let monitor = Monitor::default();
        expand(&Space::new(function, layout, x, &monitor), &support, columns, &|expansion, out| {
            fill(&mut ByExpansion { expansion, constants: &self.constants }, out);
        })
    }

    fn by_weights(
        &self,
        weights: &Array2<f64>,
        x: &Features<'_>,
        columns: usize,
        fill: Fill<'_>,
    ) -> Array2<f64> {
        let mut values = vec![0.0; x.nrows() * columns];
        values.chunks_mut(TASK_ROWS * columns).enumerate().in_parallel().for_each(|(task, out)| {
            let rows: Vec<usize> = (task * TASK_ROWS..).take(out.len() / columns).collect();
            fill(&mut ByWeights { x: x.select(&rows), weights, constants: &self.constants }, out);
        });
        Array2::from_shape_vec((x.nrows(), columns), values).expect("the length is rows × columns")
    }
}

struct ByExpansion<'a, 'b> {
    expansion: &'a mut Expansion<'b, f64>,
    constants: &'a [f64],
}

impl Block for ByExpansion<'_, '_> {
    fn rows(&self) -> usize {
        self.expansion.rows()
    }

    fn for_each(&mut self, visit: &mut dyn FnMut(usize, &[f64])) {
        self.expansion.for_each(&mut |machine, sums| {
            sums.iter_mut().for_each(|sum| *sum += self.constants[machine]);
            visit(machine, sums);
        });
    }
}

struct ByWeights<'a> {
    x: Features<'a>,
    weights: &'a Array2<f64>,
    constants: &'a [f64],
}

impl Block for ByWeights<'_> {
    fn rows(&self) -> usize {
        self.x.nrows()
    }

    fn for_each(&mut self, visit: &mut dyn FnMut(usize, &[f64])) {
        /// The number of machines whose scores are held at a time, which limits the size of the buffer.
        const MACHINES: usize = 256;
        let mut reader = self.x.reader();
        let rows = self.x.nrows();
        let mut scores = vec![0.0; rows * MACHINES.min(self.constants.len())];
        let weights = self.weights.as_slice().expect("the layout is standard");
        for (group, weights) in weights.chunks(MACHINES * self.x.ncols()).enumerate() {
            let machines = || (group * MACHINES..).zip(weights.chunks(self.x.ncols()));
            for at in 0..rows {
                let row = reader.row(at);
                for (scores, (machine, weights)) in scores.chunks_mut(rows).zip(machines()) {
                    scores[at] = row.dot(weights) + self.constants[machine];
                }
            }
            scores.chunks(rows).zip(machines()).for_each(|(scores, (machine, _))| visit(machine, scores));
        }
    }
}

/// Whether some machine stores its w explicitly, because its coefficients cannot reproduce it.
fn keep_weights(machines: &[Machine]) -> bool {
    machines.iter().any(|machine| machine.weights.is_some())
}

/// Whether to score a linear kernel by explicit weights: they are few enough, or some machine stores its own.
pub(super) fn suits_weights(support: &Features<'_>, machines: &[Machine]) -> bool {
    let max_weights = MAX_WEIGHTS_PER_VALUE.saturating_mul(support.stored()).max(FEW_WEIGHTS);
    machines.len().saturating_mul(support.ncols()) <= max_weights || keep_weights(machines)
}

/// Whether Σβ is 0 up to rounding.
fn is_balanced(beta: &[f64]) -> bool {
    beta.iter().sum::<f64>().abs() <= BALANCED_FRACTION * beta.iter().map(|beta| beta.abs()).sum::<f64>()
}

/// w = Σ βᵢxᵢ for each machine.
pub(super) fn weights(support: &Features<'_>, machines: &[Machine]) -> Result<Array2<f64>> {
    let mut all = zero_coefficients(machines.len(), support.ncols())?;
    for_each_weight_vector(support, machines, |index, entries| {
        entries.iter().for_each(|&(column, weight)| all[[index, column as usize]] = weight);
        Ok(())
    })?;
    Ok(all)
}

/// Calls `visit` for each machine, with its index and the `(column, value)` entries of its w.
pub(crate) fn for_each_weight_vector(
    support: &Features<'_>,
    machines: &[Machine],
    mut visit: impl FnMut(usize, &[(u32, f64)]) -> Result<()>,
) -> Result<()> {
    require_memory("the weights", 6 * support.stored().min(support.ncols()) + support.stored())?;
    let non_empty = WithoutEmptyColumns::of(support);
    let support = non_empty.features();
    let layout = Layout::of(&support, true);
    machines.iter().enumerate().try_for_each(|(index, machine)| match &machine.weights {
        Some(kept) => visit(index, kept),
        None => {
            let columns = non_empty.columns().map(|column| column as u32);
            visit(index, &Vec::from_iter(columns.zip(weights_of(machine, &support, &layout))))
        }
    })
}

/// The w of one machine. `layout` is that of the support vectors.
fn weights_of(machine: &Machine, support: &Features<'_>, layout: &Layout) -> Vec<f64> {
    // If Σβ is 0 up to rounding, that rounding error must not be multiplied by the columns' offsets.
    let shift = if is_balanced(&machine.coefficients) { &layout.shift[..] } else { &[] };
    linear_weights(support, shift, machine.terms())
}

/// Computes w·`shift`, the term missing from a linear kernel's scores on rows from which `shift` was subtracted. It
/// uses exactly the w that scores rows, because a large offset such as a timestamp's would magnify any difference.
pub(super) fn at_shift(
    machine: &Machine,
    support: &Features<'_>,
    layout: &Layout,
    shift: &[(u32, f64)],
) -> f64 {
    if shift.is_empty() {
        return 0.0;
    }
    let weights = weights_of(machine, support, layout);
    shift.iter().map(|&(column, amount)| weights[column as usize] * amount).sum()
}
