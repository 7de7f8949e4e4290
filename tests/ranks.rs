//! A failure in the user's own code on one real MPI rank ends all ranks. The program starts itself under `mpirun` for each case.

use std::{error::Error, process::Command};

use maxmargin::{
    datasets,
    prelude::*,
    shard::{AllReduce, Chunk, Loader, World},
};

const RANKS: usize = 3;
const MESSAGE: &str = "the disk is on fire";

/// Rank 1 fails in the way and at the place that `case` names.
fn program(world: &World, case: &str) -> Result<(), Box<dyn Error>> {
    let fail_at = |position: &str| match world.rank() == 1 && case.contains(position) {
        true if case.contains("panic") => panic!("{MESSAGE}"),
        true => Err(MESSAGE),
        false => Ok(()),
    };
    fail_at("first")?;
    let (x, y) = datasets::moons(100, 0.2, world.rank() as u64);
    let shard = Loader::new().with_ranks(world).hold(&mut Chunk::new(&x, &y))?;
    fail_at("between")?;
    LogisticRegression::new().fit_shard(&shard)?;
    Ok(fail_at("last")?)
}

/// What the ranks wrote as errors, when `mpirun` starts each by the words in `launcher`. All traffic stays on loopback, and a
/// hang ends after a minute.
fn errors_of(launcher: &[&str], case: &str) -> String {
    let options =
        "60 mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo -n";
    let mut command = Command::new("timeout");
    command
        .args(options.split(' '))
        .arg(RANKS.to_string())
        .args(launcher)
        .arg(std::env::current_exe().unwrap());
    let output = command.env("CASE", case).output().unwrap();
    assert_ne!(output.status.code(), Some(124), "{case} hangs");
    String::from_utf8_lossy(&output.stderr).into()
}

/// The number of ranks that failed, and their errors. A shell hides each failure from `mpirun`, which would kill the ranks
/// that have not yet printed theirs.
fn on_ranks(case: &str) -> (usize, String) {
    let errors = errors_of(&["sh", "-c", "\"$0\" && echo PASSED >&2 || echo FAILED >&2"], case);
    let failures = errors.matches("FAILED").count();
    assert_eq!(failures + errors.matches("PASSED").count(), RANKS, "{case}: {errors}");
    (failures, errors)
}

fn main() -> Result<(), Box<dyn Error>> {
    match std::env::var("CASE") {
        Ok(case) if case.contains("run") => return World::new()?.run(|world| program(world, &case)),
        Ok(case) => return program(&World::new()?, &case),
        Err(_) => {}
    }
    assert_eq!([on_ranks("run").0, on_ranks("drop").0], [0, 0]);
    for case in ["error first", "panic between", "error last"] {
        let (failures, errors) = on_ranks(&format!("run, {case}"));
        assert_eq!([failures, errors.matches(MESSAGE).count()], [RANKS; 2], "{case}: {errors}");
    }
    for case in ["error first", "panic first", "error between"] {
        let (failures, errors) = on_ranks(&format!("drop, {case}"));
        assert!(failures == RANKS && errors.contains(MESSAGE), "{case}: {errors}");
        assert_eq!(errors.matches("rank 1: it").count(), RANKS - 1, "{case}: {errors}");
    }
    // The cause is printed before `mpirun` kills the ranks.
    for case in ["run, error first", "drop, error first"] {
        let errors = errors_of(&[], case);
        assert!(errors.contains(MESSAGE), "{case}: {errors}");
    }
    Ok(())
}
