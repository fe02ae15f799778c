//! Making room for a pod by evicting pods of lower priority.

use coracle_model::Text;

use crate::filters::Filters;
use crate::{Pod, Preemption, Refusal, Snapshot};

/// Tries the pod on each node as if every pod of lower priority had left it.
pub fn assess(snapshot: &Snapshot, filters: &mut Filters, pod: &Pod, refusals: &[(Text, Refusal)]) -> Preemption {
    if pod.never_preempts {
        return Preemption::Forbidden;
    }
    let (mut possible, mut without_victims, mut remaining) = (Vec::new(), 0, Vec::new());
    for ((slot, host), (_, refusal)) in snapshot.hosts.iter().zip(refusals) {
        if !refusal.yields_to_preemption() {
            continue;
        }
        let mut lower = host.pods.iter().filter(|peer| peer.priority < pod.priority).peekable();
        if lower.peek().is_none() {
            without_victims += 1;
            continue;
        }
        let mut trial = filters.trial(snapshot, pod, slot);
        lower.for_each(|peer| trial.remove(peer));
        match trial.verdict() {
            Ok(()) => possible.push(host.node.name.clone()),
            Err(refusal) => remaining.push(refusal),
        }
    }
    if possible.is_empty() { Preemption::Futile { without_victims, remaining } } else { Preemption::Possible(possible) }
}
