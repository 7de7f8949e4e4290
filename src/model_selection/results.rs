//! The results of a search as text: a ranked table, CSV, and a note on the edges of the grid.

use std::{fmt, io::Write};

use super::{evaluation::Evaluation, search::GridSearch};
use crate::{
    classifier::description::symbol,
    error::{Error, Result},
    util::{print, sorting::sort_by_number},
};

/// A parameter needs this many values to have an edge. Of two, either would be one.
const MIN_VALUES: usize = 3;

/// Whether the parameter `name` cannot go beyond this `value`.
fn is_at_limit(name: &str, value: f64) -> bool {
    let ends_at_one = ["l1_ratio", "shrinkage", "nu", "neighbors", "degree", "components", "min_documents"];
    value == 0.0 || value.is_infinite() || (value == 1.0 && ends_at_one.contains(&name))
}

/// `text` as a quoted CSV field. If a spreadsheet would take it for a formula, an apostrophe goes first.
fn field(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

impl<C> GridSearch<C> {
    /// The parameters whose best value is the lowest or the highest of three or more that were tried, each with that value.
    /// A better one may lie beyond it. The printed table ends with a note on each.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    pub fn parameters_at_edge(&self) -> Result<Vec<(&str, f64)>> {
        let (results, higher_is_better) = (self.results()?, self.metric().higher_is_better());
        let best = &results[self.best_index()?];
        let kind = |result: &'_ Evaluation| result.description().name().rsplit(' ').next().map(String::from);
        let rivals = Vec::from_iter(results.iter().filter(|result| kind(result) == kind(best)));
        let at_edge = |name| {
            let value = best.description().parameter(name)?;
            let value_of = |result: &&Evaluation| result.description().parameter(name);
            let mut values = Vec::from_iter(rivals.iter().filter_map(value_of));
            sort_by_number(&mut values, |&value| value);
            values.dedup();
            let is_tied = rivals.iter().any(|rival| {
                rival.training_fraction() == 1.0
                    && rival.cost(higher_is_better) == best.cost(higher_is_better)
                    && value_of(rival) != Some(value)
            });
            let is_end = values.len() >= MIN_VALUES && [values[0], values[values.len() - 1]].contains(&value);
            (is_end && !is_tied && !is_at_limit(name, value)).then_some((name, value))
        };
        Ok(best.description().parameter_names().into_iter().filter_map(at_edge).collect())
    }

    /// Writes the results to `out` as CSV, with a row for each candidate in its order. After a cancellation it writes the
    /// [finished ones](Self::finished_results). Text that a spreadsheet would take for a formula gets an apostrophe in front.
    ///
    /// The columns are the index, the rank, the description, each numeric parameter, the training fraction, the mean and the
    /// standard deviation of each metric, the main metric on each fold, whether all fits converged, and any error.
    ///
    /// # Errors
    /// [`Error::NotFitted`] if there are no results, and [`Error::Io`] if writing
    /// fails.
    #[doc(alias("to_csv", "cv_results_"))]
    pub fn write_csv(&self, mut out: impl Write) -> Result<()> {
        out.write_all(self.csv()?.as_bytes()).and_then(|()| out.flush()).map_err(|cause| Error::Io {
            action: "write",
            path: None,
            cause,
        })
    }

    fn csv(&self) -> Result<String> {
        let (indices, results): (Vec<usize>, Vec<Evaluation>) =
            self.finished_results().into_iter().map(|(at, result)| (at, result.clone())).unzip();
        let first = results.first().ok_or(Error::NotFitted)?;
        let mut parameters = Vec::new();
        for name in results.iter().flat_map(|result| result.description().parameter_names()) {
            if !parameters.contains(&name) {
                parameters.push(name);
            }
        }
        let folds = results.iter().map(|result| result.fold_values().len()).max().unwrap_or(0);
        let mut header = Vec::from_iter(
            ["index", "rank", "candidate"]
                .iter()
                .chain(&parameters)
                .chain(&["training fraction"])
                .map(|&name| String::from(name)),
        );
        let metrics =
            [first].into_iter().chain(first.extras()).map(|metric| String::from(metric.metric_name()));
        let metrics =
            metrics.chain(first.training().map(|metric| format!("{} in training", metric.metric_name())));
        header
            .extend(metrics.flat_map(|name| [format!("{name} mean"), format!("{name} standard deviation")]));
        header.extend(
            (0..folds).map(|fold| format!("fold {fold}")).chain(["converged".into(), "error".into()]),
        );

        let mut ranks = vec![0; results.len()];
        let standing = |&at: &usize| (results[at].training_fraction(), results[at].mean());
        let mut rank = 1;
        for tied in self.ranked(&results).chunk_by(|a, b| standing(a) == standing(b)) {
            tied.iter().for_each(|&at| ranks[at] = rank);
            rank += tied.len();
        }
        let mut lines = vec![Vec::from_iter(header.iter().map(|name| field(name))).join(",")];
        let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        for ((index, rank), result) in indices.into_iter().zip(ranks).zip(&results) {
            let mut cells =
                vec![index.to_string(), rank.to_string(), field(&result.description().to_string())];
            cells.extend(parameters.iter().map(|name| number(result.description().parameter(name))));
            cells.push(result.training_fraction().to_string());
            let metrics = [result].into_iter().chain(result.extras()).chain(result.training());
            cells.extend(metrics.flat_map(|metric| [metric.mean(), metric.standard_deviation()]).map(number));
            cells.extend((0..folds).map(|fold| number(result.fold_values().get(fold).copied())));
            cells.push(result.converged().to_string());
            cells.push(result.error().map(|error| field(&error.to_string())).unwrap_or_default());
            lines.push(cells.join(","));
        }
        Ok(lines.join("\n") + "\n")
    }
}

/// Prints the candidates as a ranked table. A precision, as in `{search:.5}`, limits the number of rows shown.
impl<C> fmt::Display for GridSearch<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(results) = self.results() else {
            return write!(f, "GridSearch of {} candidates", self.candidates().len());
        };
        let names: Vec<String> = results.iter().map(|result| result.description.to_string()).collect();
        let others = |result: &'_ Evaluation| {
            result.extras().iter().chain(result.training()).map(Evaluation::summary).collect::<Vec<_>>()
        };
        let mut header = vec!["rank", results[0].metric_name()];
        header.extend(results[0].extras().iter().map(Evaluation::metric_name));
        header.extend(self.runner.measures_training.then_some("in training"));
        header.push("candidate");
        let mut rows: Vec<Vec<String>> = vec![header.into_iter().map(String::from).collect()];
        for (rank, at) in
            self.ranked(results).into_iter().take(f.precision().unwrap_or(usize::MAX)).enumerate()
        {
            let result = &results[at];
            // Candidates with closures, and models from other crates, may differ in ways that their descriptions omit.
            let has_duplicate_name = names.iter().filter(|name| **name == names[at]).count() > 1;
            let name =
                if has_duplicate_name { format!("{} (index {at})", names[at]) } else { names[at].clone() };
            rows.push(
                [
                    vec![(rank + 1).to_string(), result.summary()],
                    others(result),
                    vec![name, result.warning()],
                ]
                .concat(),
            );
        }
        print::table(f, usize::MAX, &rows)?;
        for (name, value) in self.parameters_at_edge().unwrap_or_default() {
            write!(
                f,
                "\nThe best {} = {} is at the edge of the grid; try values beyond it.",
                symbol(name),
                print::number(value)
            )?;
        }
        Ok(())
    }
}
