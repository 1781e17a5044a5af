//! `cargo xtask bench`

mod admission;
mod files;
mod large;
mod load;
mod pool;
mod questions;
mod scheduler;
mod stopwatch;

use anyhow::Result;
use clap::{Args, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Creating pods, against a webhook that returns a constant patch
    Admission,
    /// Applying a pool to 1,000 nodes, against the bare patches
    Pool,
    /// Explaining and planning from a snapshot of 5,000 nodes, against Python reading that file
    Snapshot,
    /// Explaining on a live cluster of 30,000 pods, against kubectl listing them
    Live,
    /// Reading YAML and JSON of 150,000 pods, against a tenth as many
    Files,
    /// Reading the load on 2,000 pods, and scaling on a 429
    Load,
    /// Editing a SchedulerPolicy while pods are being scheduled
    Scheduler,
}

/// What to measure, and for how long.
#[derive(Args)]
pub struct Settings {
    /// Run only this one
    only: Option<Benchmark>,
    /// How many admission rounds to take the median of
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each contender runs in a round
    #[arg(long, default_value_t = 2000)]
    milliseconds: u64,
    /// How many pods are being created at once
    #[arg(long, default_value_t = 16)]
    connections: u16,
}

/// Runs the benchmarks, and prints their results.
pub fn run(settings: &Settings) -> Result<()> {
    for benchmark in Benchmark::value_variants()
        .iter()
        .filter(|it| settings.only.is_none_or(|only| only == **it))
    {
        match benchmark {
            Benchmark::Admission => admission::run(settings)?,
            Benchmark::Pool => pool::run()?,
            Benchmark::Snapshot => questions::from_a_snapshot()?,
            Benchmark::Files => files::run()?,
            Benchmark::Load => load::run()?,
            Benchmark::Scheduler => scheduler::run()?,
            Benchmark::Live => questions::from_a_cluster()?,
        }
    }
    Ok(())
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or(f64::NAN))
}
