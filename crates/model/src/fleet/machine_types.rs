//! The advertised sizes of common AWS and GCE machine types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

#[derive(Debug, PartialEq, Eq)]
pub struct MachineType {
    pub cpus: i64,
    pub memory_mib: i64,
    pub gpus: i64,
    arm: bool,
}

/// A family's name, its MiB for each CPU, and its numbers of CPUs.
type Family = (&'static str, i64, &'static [i64]);

const TO_64: &[i64] = &[2, 4, 8, 16, 32, 48, 64];
const TO_96: &[i64] = &[2, 4, 8, 16, 32, 48, 64, 96];
const C5: &[i64] = &[2, 4, 8, 16, 36, 48, 72, 96];
const E2: &[i64] = &[2, 4, 8, 16, 32];
const N1: &[i64] = &[2, 4, 8, 16, 32, 64, 96];
const N2: &[i64] = &[2, 4, 8, 16, 32, 48, 64, 80, 96];
const TAU: &[i64] = &[1, 2, 4, 8, 16, 32, 48];

/// Each exists as compute-optimised (`c`), general (`m`) and memory-optimised (`r`).
const AWS_GENERATIONS: &[&str] = &["5", "5a", "6a", "6g", "6i", "7a", "7g", "7i", "8g"];
const AWS_BURSTABLE_FAMILIES: &[&str] = &["t3", "t3a", "t4g"];
const AWS_BURSTABLE_SIZES: &[(&str, i64, i64)] = &[
    ("nano", 2, 512),
    ("micro", 2, 1024),
    ("small", 2, 2048),
    ("medium", 2, 4096),
    ("large", 2, 8192),
    ("xlarge", 4, 16384),
    ("2xlarge", 8, 32768),
];
const GCE_FAMILIES: &[Family] = &[
    ("c2-standard", 4096, &[4, 8, 16, 30, 60]),
    ("c3-standard", 4096, &[4, 8, 22, 44, 88]),
    ("e2-highcpu", 1024, E2),
    ("e2-highmem", 8192, &[2, 4, 8, 16]),
    ("e2-standard", 4096, E2),
    ("n1-highmem", 6656, N1),
    ("n1-standard", 3840, &[1, 2, 4, 8, 16, 32, 64, 96]),
    ("n2-highcpu", 1024, N2),
    ("n2-highmem", 8192, N2),
    ("n2-standard", 4096, N2),
    ("n2d-standard", 4096, N2),
    ("n4-standard", 4096, TO_64),
    ("t2a-standard", 4096, TAU),
    ("t2d-standard", 4096, TAU),
];
/// Name, CPUs, GiB and GPUs.
const IRREGULAR: &[(&str, i64, i64, i64)] = &[
    ("a2-highgpu-1g", 12, 85, 1),
    ("e2-medium", 2, 4, 0),
    ("e2-micro", 2, 1, 0),
    ("e2-small", 2, 2, 0),
    ("g2-standard-4", 4, 16, 1),
    ("g2-standard-8", 8, 32, 1),
    ("g4dn.12xlarge", 48, 192, 4),
    ("g4dn.2xlarge", 8, 32, 1),
    ("g4dn.xlarge", 4, 16, 1),
    ("g5.12xlarge", 48, 192, 4),
    ("g5.2xlarge", 8, 32, 1),
    ("g5.xlarge", 4, 16, 1),
    ("p3.2xlarge", 8, 61, 1),
    ("p4d.24xlarge", 96, 1152, 8),
    ("t2.large", 2, 8, 0),
    ("t2.medium", 2, 4, 0),
    ("t2.micro", 1, 1, 0),
    ("t2.small", 1, 2, 0),
];

static TYPES: LazyLock<BTreeMap<String, MachineType>> = LazyLock::new(|| {
    let mut types = BTreeMap::new();
    let mut add = |name, cpus, memory_mib, gpus, arm| types.insert(name, MachineType { cpus, memory_mib, gpus, arm });
    for generation in AWS_GENERATIONS {
        let arm = generation.ends_with('g');
        for (class, mib) in [('c', 2048), ('m', 4096), ('r', 8192)] {
            let regular = if arm { TO_64 } else { TO_96 };
            for &cpus in if (class, *generation) == ('c', "5") { C5 } else { regular } {
                add(format!("{class}{generation}.{}", aws_size(cpus)), cpus, cpus * mib, 0, arm);
            }
        }
    }
    for family in AWS_BURSTABLE_FAMILIES {
        for &(size, cpus, mib) in AWS_BURSTABLE_SIZES {
            add(format!("{family}.{size}"), cpus, mib, 0, family.ends_with('g'));
        }
    }
    for &(family, mib, sizes) in GCE_FAMILIES {
        for &cpus in sizes {
            add(format!("{family}-{cpus}"), cpus, cpus * mib, 0, family.starts_with("t2a"));
        }
    }
    for &(name, cpus, gib, gpus) in IRREGULAR {
        add(name.to_owned(), cpus, gib * 1024, gpus, false);
    }
    types
});

fn aws_size(cpus: i64) -> String {
    match cpus / 4 {
        0 => "large".to_owned(),
        1 => "xlarge".to_owned(),
        multiple => format!("{multiple}xlarge"),
    }
}

impl MachineType {
    pub const DEFAULT: &str = "t3.medium";

    pub fn named(name: &str) -> Option<&'static Self> {
        TYPES.get(name)
    }

    /// The three known names that are most like `name`.
    pub fn names_near(name: &str) -> Vec<&'static str> {
        // No name is longer, and the distance costs the product of the lengths.
        let name = name[..name.floor_char_boundary(32)].to_lowercase();
        let mut names: Vec<_> = TYPES.keys().map(String::as_str).collect();
        names.sort_by_cached_key(|known| strsim::osa_distance(&name, known));
        names.truncate(3);
        names
    }

    pub fn architecture(&self) -> &'static str {
        if self.arm { "arm64" } else { "amd64" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_have_their_advertised_sizes() {
        let size = |name| MachineType::named(name).map(|it| (it.cpus, it.memory_mib / 1024, it.architecture()));
        assert_eq!(size("t3.medium"), Some((2, 4, "amd64")));
        assert_eq!(size("c5.9xlarge"), Some((36, 72, "amd64")));
        assert_eq!(size("r6g.xlarge"), Some((4, 32, "arm64")));
        assert_eq!(size("n1-standard-4"), Some((4, 15, "amd64")));
        assert_eq!(size("c5.8xlarge"), None);
    }

    #[test]
    fn a_misspelt_name_is_near_the_right_one() {
        assert_eq!(MachineType::names_near("t3.meduim")[0], "t3.medium");
    }
}
