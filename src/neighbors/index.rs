//! Finds the neighbours of many queries, one strip (a block of queries) at a time.
//!
//! The squared distance of a query q and a training row r is ‖q‖² + ‖r‖² − 2q·r. With the dot product in `f32`, its
//! error is at most a known fraction of ‖q‖² + ‖r‖² (Higham, Accuracy and Stability, section 3.1). The rows are centred
//! first, which keeps that bound small.

use std::ops::Range;

use super::{
    distance::Distance,
    shortlist::{Candidate, Neighbor, Shortlist, Ties},
};
use crate::{
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
    numeric::{
        aligned::Aligned,
        simd::{Real, Simd, dispatch, vectors, vectors_mut},
    },
    tiles::{
        boxes::{Axes, BoxTree, MAX_AXES},
        kd_tree::{aligned_kd_order, positions_in},
        packed::{Layout, Packed},
        strip::{BATCH, STRIP_VECTORS, Strip, longest_sum, panel_width, strip_width},
    },
    util::parallel::InParallel,
};

/// The number of marks that are summed as the bits of one `f32`. Two hold a batch, and each sum is exact.
const MARKS_PER_FLOAT: usize = BATCH / 2;
const _: () = assert!(MARKS_PER_FLOAT <= f32::MANTISSA_DIGITS as usize);
/// The minimum number of training rows for building bounding boxes. With fewer, the boxes rule out too few rows.
const MIN_BOXED_ROWS: usize = 1000;
/// The number of `f32` roundings that the error bound of a squared distance allows beyond those of the dot product.
const OTHER_ROUNDINGS: usize = 8;
/// The maximum ‖x‖² for which dot products stay within the range of `f32`. Beyond it, every distance is computed
/// exactly.
const MAX_SQUARE: f64 = 1e30;
/// Up to this ‖x‖², every partial sum of a dot product of whole numbers is exact in `f32`.
const MAX_EXACT_SQUARE: f64 = 1e6;
/// The maximum absolute error that `f32` underflow adds to a squared distance.
const UNDERFLOW: f64 = 1e-30;
/// A bound on the relative rounding error of a squared distance between boxes. The cutoff is widened by it, so that no
/// neighbour is missed.
const BOX_DISTANCE_ROUNDING: f64 = 1e-12;

/// The search structures that are derived from the training rows.
#[derive(Clone, Debug)]
pub(super) struct Index {
    distance: Distance,
    /// The training rows after [`Distance::prepared`], or `None` if the distance uses them unchanged.
    prepared: Option<Matrix>,
    layout: Layout,
    /// The index of the training row at each position of `packed`.
    order: Vec<usize>,
    packed: Packed<f32>,
    boxes: Option<(Axes, BoxTree)>,
    /// The error bound of a squared distance, as a fraction of ‖q‖² + ‖r‖².
    relative_error: f64,
    is_in_range: bool,
    /// Whether the rows are small whole numbers, such as indicators, and so have exact products in `f32`.
    is_whole: bool,
}

/// The training rows and their weights, with the number of neighbours k (`count`) and the rule for ties.
#[derive(Clone)]
pub(super) struct TrainingSet<'a> {
    pub x: Features<'a>,
    pub weights: &'a [f64],
    pub count: usize,
    pub ties: Ties,
}

fn as_prepared<'a>(prepared: &'a Option<Matrix>, x: &Features<'a>) -> Features<'a> {
    prepared.as_ref().map_or_else(|| x.clone(), AsFeatures::as_features)
}

fn pack(x: &Features<'_>, layout: &Layout, distance: Distance) -> Packed<f32> {
    let mut packed = Packed::new(x, layout);
    let mut reader = x.reader();
    packed
        .squares
        .iter_mut()
        .enumerate()
        .for_each(|(row, square)| *square += distance.extra_square(reader.row(row)));
    packed
}

fn is_in_range(packed: &Packed<f32>) -> bool {
    packed.squares.iter().all(|&square| square <= MAX_SQUARE)
}

/// Whether all values of `x` are whole numbers, and the rows that are `packed` from them are short enough for exact sums.
fn are_small_and_whole(x: &Features<'_>, packed: &Packed<f32>) -> bool {
    let mut reader = x.reader();
    let is_whole = |value: f64| f64::from(value as i32) == value;
    packed.squares.iter().all(|&square| square <= MAX_EXACT_SQUARE)
        && (0..x.nrows())
            .all(|row| reader.row(row).values.iter().all(|&value| value == 0.0 || is_whole(value)))
}

impl Index {
    pub(super) fn new(x: &Features<'_>, distance: Distance) -> Self {
        let prepared = distance.prepared(x);
        let x = as_prepared(&prepared, x);
        let axes = (x.ncols() <= MAX_AXES && x.nrows() >= MIN_BOXED_ROWS).then(|| Axes::of(&x));
        let order =
            axes.as_ref().map_or_else(|| (0..x.nrows()).collect(), |axes| aligned_kd_order(&x, axes, BATCH));
        let layout = Layout::of(&x, true);
        let in_order = x.select(&order);
        let packed = pack(&in_order, &layout, distance);
        let boxes = axes.map(|axes| (axes.clone(), BoxTree::new(&axes, &in_order, BATCH)));
        let terms = (0..x.nrows()).map(|row| packed.terms(row)).max().unwrap_or(0);
        let relative_error =
            f64::from(f32::EPSILON) * (longest_sum(terms, packed.is_sparse()) + OTHER_ROUNDINGS) as f64;
        Self {
            distance,
            is_in_range: is_in_range(&packed),
            is_whole: distance == Distance::Euclidean && are_small_and_whole(&x, &packed),
            prepared,
            layout,
            order,
            packed,
            boxes,
            relative_error,
        }
    }

    /// Finds the neighbours of each of the `queries`, and returns `answer(neighbors)` for each, in the order of the
    /// queries.
    pub(super) fn search<T: Send>(
        &self,
        training: TrainingSet<'_>,
        queries: &Features<'_>,
        answer: impl Fn(Vec<Neighbor>) -> T + Sync,
    ) -> Vec<T> {
        let training = TrainingSet { x: as_prepared(&self.prepared, &training.x), ..training };
        let prepared = self.distance.prepared(queries);
        let queries = as_prepared(&prepared, queries);
        // With bounding boxes, use smaller groups of queries, because a smaller group has a tighter box.
        let (order, size) = match &self.boxes {
            Some((axes, _)) => (aligned_kd_order(&queries, axes, panel_width::<f32>()), panel_width::<f32>()),
            None => ((0..queries.nrows()).collect(), strip_width::<f32>()),
        };
        let scratch = || (Strip::new(), Aligned::zeros(BATCH * strip_width::<f32>()));
        let strips = order.chunks(size).in_parallel().map_init(scratch, |(strip, products), rows| {
            let found = Search::new(self, &training, queries.select(rows), strip, products).run();
            found.into_iter().map(|neighbors| Some(answer(neighbors))).collect::<Vec<_>>()
        });
        let mut answers: Vec<Option<T>> = strips.into_iter().flatten().collect();
        positions_in(&order).into_iter().filter_map(|position| answers[position].take()).collect()
    }
}

/// The state of the search for one strip of queries.
struct Search<'a> {
    index: &'a Index,
    training: &'a TrainingSet<'a>,
    queries: Features<'a>,
    /// The squared norm ‖q‖² of each query.
    squares: Vec<f64>,
    is_in_range: bool,
    /// Whether the products in `f32` are exact, so that no distance has to be computed again.
    is_exact: bool,
    strip: &'a Strip<f32>,
    products: &'a mut [f32],
    shortlists: Vec<Shortlist<'a>>,
    /// For each query, the value of q·r − ‖r‖²/2 below which a training row r is too distant to be a neighbour.
    thresholds: Aligned<f32>,
    /// Two lines of whole numbers, with an entry for each query. Their bits mark the rows of the last batch that reached
    /// its threshold.
    marks: Aligned<f32>,
}

impl<'a> Search<'a> {
    fn new(
        index: &'a Index,
        training: &'a TrainingSet<'a>,
        queries: Features<'a>,
        strip: &'a mut Strip<f32>,
        products: &'a mut [f32],
    ) -> Self {
        let packed = pack(&queries, &index.layout, index.distance);
        let lanes: Vec<usize> = (0..queries.nrows()).collect();
        strip.load(&packed, &lanes);
        let mut thresholds = Aligned::zeros(strip_width::<f32>());
        thresholds.fill(f32::NEG_INFINITY);
        Self {
            index,
            training,
            is_exact: index.is_whole && are_small_and_whole(&queries, &packed),
            queries,
            is_in_range: index.is_in_range && is_in_range(&packed),
            squares: packed.squares,
            strip,
            products,
            shortlists: lanes
                .iter()
                .map(|_| Shortlist::new(training.weights, training.count, training.ties))
                .collect(),
            thresholds,
            marks: Aligned::zeros(2 * strip_width::<f32>()),
        }
    }

    fn run(mut self) -> Vec<Vec<Neighbor>> {
        let index = self.index;
        let rows = index.order.len();
        match &index.boxes {
            Some((axes, tree)) => {
                let points =
                    Vec::from_iter((0..self.queries.nrows()).map(|lane| axes.enclose(&self.queries, [lane])));
                tree.visit_near(&points, |positions, cutoffs| {
                    self.visit(positions.start..positions.end.min(rows));
                    cutoffs
                        .iter_mut()
                        .zip(&self.shortlists)
                        .for_each(|(cutoff, list)| *cutoff = list.limit * (1.0 + BOX_DISTANCE_ROUNDING));
                });
            }
            None => (0..rows).step_by(BATCH).for_each(|first| self.visit(first..rows.min(first + BATCH))),
        }
        let [mut queries, mut training] = [self.queries.reader(), self.training.x.reader()];
        let finish = |(lane, shortlist): (usize, Shortlist<'_>)| {
            let mut neighbors =
                shortlist.finish(&mut |row| index.distance.square(queries.row(lane), training.row(row)));
            neighbors
                .iter_mut()
                .for_each(|neighbor| neighbor.distance = index.distance.of_square(neighbor.distance));
            neighbors
        };
        self.shortlists.into_iter().enumerate().map(finish).collect()
    }

    /// Compares the queries with the batch of training rows at `positions`, and adds each row that may be near enough
    /// to the query's shortlist.
    fn visit(&mut self, positions: Range<usize>) {
        let Index { packed, order, relative_error, distance, .. } = self.index;
        let batch: [usize; BATCH] = std::array::from_fn(|at| positions.start + at);
        self.strip.products(packed, &batch[..positions.len()], self.products);
        let row_squares = &packed.squares[positions.clone()];
        let mut halves = [0.0; BATCH];
        halves
            .iter_mut()
            .zip(row_squares)
            .for_each(|(half, square)| *half = ((1.0 - relative_error) * square / 2.0) as f32);
        dispatch!(|simd| self.mark_passing(simd, &halves[..positions.len()]));

        let width = strip_width::<f32>();
        let [mut queries, mut training] = [self.queries.reader(), self.training.x.reader()];
        for (lane, (shortlist, threshold)) in
            self.shortlists.iter_mut().zip(self.thresholds.iter_mut()).enumerate()
        {
            let mut marks = self.marks[lane] as u64 | (self.marks[width + lane] as u64) << MARKS_PER_FLOAT;
            if !self.is_in_range {
                marks = (1 << positions.len()) - 1;
            } else if marks == 0 {
                continue;
            }
            let mut square = |row| distance.square(queries.row(lane), training.row(row));
            while marks != 0 {
                let at = marks.trailing_zeros() as usize;
                marks &= marks - 1;
                let both = self.squares[lane] + row_squares[at];
                let error = if self.is_exact { 0.0 } else { relative_error * both + UNDERFLOW };
                let bounds = [-error, error]
                    .map(|error| both - 2.0 * f64::from(self.products[at * width + lane]) + error);
                let [lower, upper] = if self.is_in_range { bounds } else { [0.0, f64::INFINITY] };
                shortlist.offer(Candidate { row: order[positions.start + at], lower, upper }, &mut square);
            }
            let limit = (1.0 + relative_error) * shortlist.limit + UNDERFLOW;
            *threshold = (((1.0 - relative_error) * self.squares[lane] - limit) / 2.0) as f32;
        }
    }

    /// Marks, for each query, the rows of the last batch whose q·r − ‖r‖²/2 reaches its threshold. `halves` has ‖r‖²/2.
    #[inline(always)]
    fn mark_passing<S: Simd>(&mut self, simd: S, halves: &[f32]) {
        let lines = vectors(simd, self.products).as_chunks::<STRIP_VECTORS>().0;
        let thresholds = vectors(simd, &self.thresholds).as_chunks::<2>().0;
        let zero = f32::splat(simd, 0.0);
        self.marks.fill(0.0);
        let parts = lines.chunks(MARKS_PER_FLOAT).zip(halves.chunks(MARKS_PER_FLOAT));
        for ((lines, halves), marks) in
            parts.zip(vectors_mut(simd, &mut self.marks).chunks_mut(STRIP_VECTORS))
        {
            for (panel, out) in
                marks.as_chunks_mut::<2>().0.iter_mut().take(self.strip.filled_vectors(simd) / 2).enumerate()
            {
                let (mut marks, mut bit) = ([zero; 2], f32::splat(simd, 1.0));
                for (line, &half) in lines.iter().zip(halves) {
                    for k in 0..2 {
                        let value = f32::vsub(simd, line[2 * panel + k], f32::splat(simd, half));
                        marks[k] = f32::vadd(
                            simd,
                            marks[k],
                            f32::if_greater(simd, [thresholds[panel][k], value], zero, bit),
                        );
                    }
                    bit = f32::vadd(simd, bit, bit);
                }
                *out = marks;
            }
        }
    }
}
