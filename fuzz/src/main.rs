//! Fuzz targets. `TARGET` chooses one, so that one build serves all:
//!
//! ```sh
//! cargo run --bin parsers    # writes the seeds to fuzz/corpus
//! TARGET=cel cargo fuzz run parsers fuzz/corpus/cel -- -max_total_time=300
//! ```
#![cfg_attr(fuzzing, no_main)]
#![expect(clippy::unwrap_used, reason = "a panic is how a target reports")]

mod codecs;
mod seeds;
mod writes;

struct Target {
    name: &'static str,
    /// Returns whether the input was accepted.
    #[cfg_attr(not(any(fuzzing, test)), expect(dead_code))]
    run: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: [Target; 6] = [
    Target { name: "text", run: codecs::text, seeds: seeds::texts },
    Target { name: "protobuf", run: codecs::protobuf, seeds: seeds::messages },
    Target { name: "spdy", run: codecs::spdy, seeds: seeds::frames },
    Target { name: "cel", run: writes::schema_languages, seeds: seeds::expressions },
    Target { name: "manifest", run: writes::manifest, seeds: seeds::manifests },
    Target { name: "patch", run: writes::patch, seeds: seeds::patches },
];

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHOSEN: std::sync::LazyLock<&Target> = std::sync::LazyLock::new(|| {
        let name = std::env::var("TARGET").unwrap_or_default();
        TARGETS.iter().find(|target| target.name == name).expect("TARGET names no target")
    });
    (CHOSEN.run)(input);
});

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for target in TARGETS {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target.name);
        std::fs::create_dir_all(&folder)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}

#[test]
fn every_target_accepts_most_of_its_seeds() {
    for Target { name, run, seeds } in TARGETS {
        let seeds = seeds();
        let accepted = seeds.iter().filter(|seed| run(seed)).count();
        assert!(accepted * 2 > seeds.len(), "{name} accepts {accepted} of {}", seeds.len());
    }
}
