//! Logistic regression on svmlight files that are larger than memory. Built with `--features mpi`, it runs under `mpirun`.

mod common;

use std::{
    ops::ControlFlow,
    path::PathBuf,
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use clap::Parser;
use maxmargin::{
    Progress, Result,
    io::{SvmlightFormat, save_model},
    metrics::Tally,
    prelude::*,
    shard::Loader,
};

/// The number of progress lines that are printed while the files are read.
const READING_STEPS: f64 = 10.0;

/// Fits an exact logistic regression on all the files, with about 60 bytes of memory per row.
#[derive(Parser)]
struct Arguments {
    /// Data files in the svmlight format, plain or gzipped
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The inverse regularisation strength
    #[arg(long, default_value_t = 1.0)]
    c: f64,
    /// The index of the first column (`with_index_base`)
    #[arg(long, default_value_t = 1)]
    index_base: usize,
    /// The folder for the temporary binary copy of the data (`with_folder`) [default: TMPDIR]
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Also print the accuracy and log loss on the training data
    #[arg(long)]
    score: bool,
    /// Where to save the model
    #[arg(long)]
    save: Option<PathBuf>,
}

/// A progress callback that prints `line` whenever the value of `step` increases. It prints lines because `mpirun`
/// provides no terminal for a progress bar.
fn reporter(
    step: fn(&Progress) -> usize,
    line: fn(&Progress) -> String,
) -> impl Fn(&Progress) -> ControlFlow<()> + Send + Sync {
    let last = AtomicUsize::new(0);
    move |progress| {
        if last.fetch_max(step(progress), Relaxed) < step(progress) {
            common::remark(line(progress));
        }
        ControlFlow::Continue(())
    }
}

/// Loads the files and fits the model. Every rank runs this, and only the first (`is_first`) prints and saves.
fn run(arguments: &Arguments, mut loader: Loader<'_, f64>, is_first: bool) -> Result<()> {
    let mut model = LogisticRegression::new().with_c(arguments.c);
    if is_first {
        loader = loader.with_progress(reporter(
            |progress| (READING_STEPS * progress.fraction()) as usize,
            |progress| format!("read {:.0}%", 100.0 * progress.fraction()),
        ));
        model = model.with_progress(reporter(Progress::iterations, |progress| {
            let suboptimality = progress
                .optimality()
                .map(|suboptimality| format!(", about {suboptimality:.0e} from the optimum"));
            format!("step {}{}", progress.iterations(), suboptimality.unwrap_or_default())
        }));
    }
    if let Some(folder) = &arguments.folder {
        loader = loader.with_folder(folder);
    }

    let start = Instant::now();
    let shard = loader
        .spool(&mut SvmlightFormat::new().with_index_base(arguments.index_base).files(&arguments.files))?;
    let reading = start.elapsed();
    let report = model.fit_shard(&shard)?;
    let fitting = start.elapsed() - reading;
    let tally = arguments.score.then(|| Tally::of(&model, &shard)).transpose()?;
    if !is_first {
        return Ok(());
    }

    let (rows, columns) = (shard.total_rows(), shard.ncols());
    common::remark(format!(
        "{rows} rows of {columns} columns: read in {reading:.2?}, fitted in {fitting:.2?}"
    ));
    println!("{report}");
    if let Some(tally) = tally {
        println!("accuracy {:.4}, log loss {:.4}", tally.confusion_matrix().accuracy(), tally.log_loss()?);
    }
    if let Some(path) = &arguments.save {
        save_model(&model, path)?;
    }
    Ok(())
}

#[cfg(not(feature = "mpi"))]
fn main() -> ExitCode {
    common::exit(run(&Arguments::parse(), Loader::new(), true))
}

#[cfg(feature = "mpi")]
fn main() -> ExitCode {
    use maxmargin::shard::{AllReduce, World};

    let arguments = Arguments::parse();
    common::exit(World::new().and_then(|world| {
        world.run(|world| run(&arguments, Loader::new().with_ranks(world), world.rank() == 0))
    }))
}
