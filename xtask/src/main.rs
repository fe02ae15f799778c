//! The generator, the interop suites and the benchmarks.

fn main() {}
