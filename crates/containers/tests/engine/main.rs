//! Runs real containers from the machine's static busybox, in mount and network namespaces of its own.
//!
//! It needs root. `cargo test -- --skip engine` leaves it out, and any other argument picks tests by name.

#![allow(clippy::unwrap_used, clippy::panic, clippy::disallowed_methods, reason = "tests, which run in real time")]

mod isolation;
mod lifecycle;
mod rig;
mod streams;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rig::Rig;

type Test = fn(&Rig) -> LocalBoxFuture<'_, ()>;

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[(&str, crate::Test)] = &[$((stringify!($name), |rig| Box::pin($name(rig)))),*];
    };
}
use tests;

fn main() -> ExitCode {
    if let Some(code) = coracle_containers::shim::run_if_asked() {
        return code;
    }
    let chosen = choose(std::env::args().skip(1));
    if chosen.is_empty() {
        println!("engine: no test was chosen");
        return ExitCode::SUCCESS;
    }
    if let Err(error) = coracle_containers::engine::check() {
        eprintln!("error: {error}\nTo leave these tests out: cargo test -- --skip engine");
        return ExitCode::FAILURE;
    }
    rig::leave_the_machine();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut failures = 0;
    for (name, oci_runtime, test) in chosen {
        let run = async { test(&Rig::new(oci_runtime)).await };
        let outcome =
            runtime.block_on(async { tokio::time::timeout(PATIENCE, AssertUnwindSafe(run).catch_unwind()).await });
        let passed = matches!(outcome, Ok(Ok(())));
        println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
        failures += u8::from(!passed);
    }
    failures.into()
}

/// Every test with every runtime, as far as the arguments allow.
fn choose(mut arguments: impl Iterator<Item = String>) -> Vec<(String, Option<&'static str>, Test)> {
    let (mut wanted, mut skipped) = (Vec::new(), Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--skip" => skipped.extend(arguments.next()),
            "--test-threads" | "--color" | "--format" => drop(arguments.next()),
            "--ignored" | "--list" => return Vec::new(),
            flag if flag.starts_with('-') => {}
            _ => wanted.push(argument),
        }
    }
    let mut chosen = Vec::new();
    for oci_runtime in [None, Some("crun"), Some("runc")] {
        for &(name, test) in [lifecycle::TESTS, streams::TESTS, isolation::TESTS].iter().copied().flatten() {
            let name = format!("engine::{}::{name}", oci_runtime.unwrap_or("libcontainer"));
            let matches = |parts: &[String]| parts.iter().any(|part| name.contains(part));
            if (wanted.is_empty() || matches(&wanted)) && !matches(&skipped) {
                chosen.push((name, oci_runtime, test));
            }
        }
    }
    chosen
}
