//! `cargo xtask bench`

mod admission;
mod pool;

use anyhow::Result;
use clap::{Args, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Creating pods, against a webhook that returns a constant patch
    Admission,
    /// Applying a pool to 1,000 nodes, against the bare patches
    Pool,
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
    if settings.only != Some(Benchmark::Pool) {
        admission::run(settings)?;
    }
    if settings.only != Some(Benchmark::Admission) {
        pool::run()?;
    }
    Ok(())
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or(f64::NAN))
}
