//! `cargo xtask bench`

mod admission;
mod constant;
mod crowds;
mod direct;
mod drain;
mod faults;
mod files;
mod idle;
mod large;
mod load;
mod memory;
mod pool;
mod questions;
mod scheduler;
mod stopwatch;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::build::Binaries;

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Creating pods, against a constant patch and a mutating admission policy
    Admission,
    /// Calling the webhook itself, with 100 and 1,000 profiles, against a constant patch
    Direct,
    /// The operator's memory and its start, with 1,000 nodes and 30,000 pods
    Memory,
    /// Its memory through 100,000 pod creations and deletions
    Churn,
    /// How long pods are refused after a replica is killed
    Faults,
    /// Applying a pool to 1,000 nodes, against the bare patches
    Pool,
    /// Explaining and planning from a snapshot of 5,000 nodes, against Python reading that file
    Snapshot,
    /// Explaining 5,000 Pending pods, and 3,000 workloads with anti-affinity against a tenth as many
    Crowds,
    /// Explaining on a live cluster of 30,000 pods, against kubectl listing them
    Live,
    /// Reading YAML and JSON of 15,000 pods, against a tenth as many
    Files,
    /// Reading the load on 2,000 pods, and scaling on a 429
    Load,
    /// Starting and deleting pods that wait to be idle, against pods that do not
    Idle,
    /// Draining a node of 20 Deployments, against starting one pod
    Drain,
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

impl Settings {
    /// The flags for a program that makes load.
    fn load(&self) -> [String; 2] {
        [
            format!("--connections={}", self.connections),
            format!("--milliseconds={}", self.milliseconds),
        ]
    }
}

/// Runs the benchmarks, and prints their results.
pub fn run(settings: &Settings) -> Result<()> {
    let binaries = &Binaries::release()?;
    let chosen = settings.only.as_ref().map_or(Benchmark::value_variants(), std::slice::from_ref);
    chosen.iter().try_for_each(|benchmark| match benchmark {
        Benchmark::Admission => admission::run(binaries, settings),
        Benchmark::Direct => direct::run(binaries, settings),
        Benchmark::Memory => memory::at_scale(binaries),
        Benchmark::Churn => memory::through_churn(binaries),
        Benchmark::Faults => faults::run(binaries),
        Benchmark::Pool => pool::run(binaries),
        Benchmark::Snapshot => questions::from_a_snapshot(&binaries.berth),
        Benchmark::Crowds => crowds::run(&binaries.berth),
        Benchmark::Live => questions::from_a_cluster(&binaries.berth),
        Benchmark::Files => files::run(&binaries.berth),
        Benchmark::Load => load::run(binaries),
        Benchmark::Idle => idle::run(binaries),
        Benchmark::Drain => drain::run(binaries),
        Benchmark::Scheduler => scheduler::run(&binaries.berth),
    })
}

fn quartiles(values: &[f64]) -> [f64; 3] {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get(values.len() * quarter / 4).copied().unwrap_or(f64::NAN))
}

fn median(values: &[f64]) -> f64 {
    quartiles(values)[1]
}

fn worst(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// Each contender's figure in each round. They take turns at going first.
fn alternate<const N: usize>(
    rounds: u16,
    mut measure: impl FnMut(usize) -> Result<f64>,
) -> Result<[Vec<f64>; N]> {
    let mut figures = [const { Vec::new() }; N];
    for round in 0..usize::from(rounds) {
        eprintln!("Round {} of {rounds}", round + 1);
        for index in (0..N).map(|turn| (round + turn) % N) {
            figures[index].push(measure(index)?);
        }
    }
    Ok(figures)
}

/// The ratio within each round, as its median and quartiles.
fn ratio(a: &[f64], b: &[f64]) -> String {
    let [low, median, high] = quartiles(&a.iter().zip(b).map(|(a, b)| a / b).collect::<Vec<_>>());
    format!("{median:.2} ({low:.2} to {high:.2})")
}
