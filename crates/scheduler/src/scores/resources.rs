//! Scores for how full a node's CPU and memory would be with the pod on it.

use super::BEST;
use crate::{Host, ScoringStrategy, Template};

pub fn allocation(strategy: ScoringStrategy, pod: &Template, host: &Host) -> i64 {
    let allocatable = [host.node.allocatable.cpu, host.node.allocatable.memory];
    let (mut sum, mut offered) = (0, 0);
    for (resource, allocatable) in allocatable.into_iter().enumerate().filter(|(_, allocatable)| *allocatable > 0) {
        let used = host.usage.presumed[resource].saturating_add(pod.footprint.presumed[resource]).clamp(0, allocatable);
        let rewarded = match strategy {
            ScoringStrategy::LeastAllocated => allocatable - used,
            ScoringStrategy::MostAllocated => used,
        };
        sum += rewarded.saturating_mul(BEST) / allocatable;
        offered += 1;
    }
    sum / offered.max(1)
}

/// Best where CPU and memory would be equally full. A pod that requests neither cannot mend the balance.
pub fn balance(pod: &Template, host: &Host) -> i64 {
    let (wanted, used, allocatable) = (&pod.requests, &host.usage.requested, &host.node.allocatable);
    if wanted.cpu == 0 && wanted.memory == 0 {
        return 0;
    }
    if allocatable.cpu <= 0 || allocatable.memory <= 0 {
        return BEST;
    }
    let fullness = |wanted: i64, used: i64, all: i64| (used.saturating_add(wanted) as f64 / all as f64).clamp(0.0, 1.0);
    let gap =
        fullness(wanted.cpu, used.cpu, allocatable.cpu) - fullness(wanted.memory, used.memory, allocatable.memory);
    ((1.0 - gap.abs() / 2.0) * BEST as f64) as i64
}
