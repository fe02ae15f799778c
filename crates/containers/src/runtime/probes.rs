//! When probes run, and what their thresholds make of the outcomes.

use std::time::Duration;

use coracle_model::World;
use coracle_model::time::{self, Timestamp};

use super::actions::Outcome;
use super::spec::Probe;

/// A kubelet notices a new container after about a second, and by then most servers listen. So that a quicker start does
/// not cost a whole period, readiness is looked for after each of these waits, and only a success counts.
const EARLY_WAITS_MILLIS: [u64; 7] = [10, 20, 40, 80, 150, 200, 250];

pub trait Prober: Sync {
    fn look(&self) -> impl Future<Output = Outcome> + Send;

    /// Of an outcome that counts.
    fn tell(&self, outcome: &Outcome);
}

/// Probes at a fixed rate.
struct Series<'a, P> {
    world: &'a World,
    probe: &'a Probe,
    prober: &'a P,
    next: Timestamp,
    /// Whether the last look passed, and how many in a row did the same.
    run: (bool, u32),
}

impl<'a, P: Prober> Series<'a, P> {
    fn new(world: &'a World, probe: &'a Probe, prober: &'a P, first: Timestamp) -> Self {
        Self { world, probe, prober, next: first.max(world.now()), run: (false, 0) }
    }

    /// A failure of these kills, so the first look is no sooner than a kubelet's.
    fn after_a_period(world: &'a World, probe: &'a Probe, prober: &'a P, began: Timestamp) -> Self {
        Self::new(world, probe, prober, time::after(began, probe.initial_delay().max(probe.period())))
    }

    /// Returns at each look that reaches a threshold, with whether it passed.
    async fn verdict(&mut self) -> bool {
        loop {
            self.world.sleep_until(self.next).await;
            let outcome = self.prober.look().await;
            self.prober.tell(&outcome);
            self.next = time::after(self.next, self.probe.period()).max(self.world.now());
            let Some(has_passed) = outcome.has_passed() else { continue };
            self.run = (has_passed, if self.run.0 == has_passed { self.run.1.saturating_add(1) } else { 1 });
            if self.run.1 >= if has_passed { self.probe.success_threshold } else { self.probe.failure_threshold } {
                return has_passed;
            }
        }
    }
}

/// Whether the container, which started at `began`, has come up in time.
pub async fn startup(world: &World, probe: &Probe, began: Timestamp, prober: &impl Prober) -> bool {
    Series::after_a_period(world, probe, prober, began).verdict().await
}

/// Returns when the container is to be restarted.
pub async fn liveness(world: &World, probe: &Probe, began: Timestamp, prober: &impl Prober) {
    let mut series = Series::after_a_period(world, probe, prober, began);
    while series.verdict().await {}
}

/// Reports each change, and never returns.
pub async fn readiness(
    world: &World,
    probe: &Probe,
    began: Timestamp,
    prober: &impl Prober,
    mut is_ready: bool,
    report: impl Fn(bool),
) {
    let mut first = time::after(began, probe.initial_delay());
    if !is_ready && probe.initial_delay().is_zero() {
        is_ready = looks_ready_early(world, probe, prober).await;
        if is_ready {
            report(true);
            first = time::after(world.now(), probe.period());
        }
    }
    let mut series = Series::new(world, probe, prober, first);
    loop {
        if series.verdict().await != is_ready {
            is_ready = !is_ready;
            report(is_ready);
        }
    }
}

async fn looks_ready_early(world: &World, probe: &Probe, prober: &impl Prober) -> bool {
    let end = time::after_seconds(world.now(), 1);
    for wait in EARLY_WAITS_MILLIS.map(Duration::from_millis) {
        world.sleep(wait).await;
        if probe.success_threshold <= 1 && world.now() < end && prober.look().await == Outcome::Passed {
            return true;
        }
    }
    world.sleep_until(end).await;
    false
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Its outcomes are `+`, `-` and `?` in turn, and the last repeats. It notes the millisecond of what happens.
    struct Script {
        world: World,
        began: Timestamp,
        outcomes: Mutex<Vec<char>>,
        notes: Mutex<Vec<String>>,
    }

    impl Script {
        fn note(&self, what: impl std::fmt::Display) {
            self.notes.lock().push(format!("{} {what}", time::between(self.began, self.world.now()).as_millis()));
        }
    }

    impl Prober for Script {
        async fn look(&self) -> Outcome {
            let mut outcomes = self.outcomes.lock();
            match if outcomes.len() > 1 { outcomes.remove(0) } else { outcomes[0] } {
                '+' => Outcome::Passed,
                '-' => Outcome::Failed(String::new()),
                _ => Outcome::Errored(String::new()),
            }
        }

        fn tell(&self, outcome: &Outcome) {
            if matches!(outcome, Outcome::Failed(_)) {
                self.note("failed");
            }
        }
    }

    async fn trace(kind: &'static str, probe: Value, outcomes: &str, seconds: u64) -> String {
        let (world, probe) = (World::simulated(1), from_value::<Probe>(probe).unwrap());
        let outcomes = Mutex::new(outcomes.chars().collect());
        let script = Arc::new(Script { world: world.clone(), began: world.now(), outcomes, notes: Mutex::default() });
        let it = script.clone();
        world.spawn(async move {
            let (world, began) = (&it.world, it.began);
            match kind {
                "startup" => it.note(startup(world, &probe, began, &*it).await),
                "liveness" => {
                    liveness(world, &probe, began, &*it).await;
                    it.note("dead");
                }
                _ => readiness(world, &probe, began, &*it, false, |is_ready| it.note(is_ready)).await,
            }
        });
        world.advance(Duration::from_secs(seconds)).await;
        script.notes.lock().join(", ")
    }

    #[tokio::test]
    async fn only_failures_in_a_row_kill_and_an_error_counts_for_nothing() {
        let probe = json!({"initialDelaySeconds": 5, "periodSeconds": 2, "failureThreshold": 2, "successThreshold": 1});
        assert_eq!(trace("liveness", probe, "-+-?-", 60).await, "5000 failed, 9000 failed, 13000 failed, 13000 dead");
    }

    #[tokio::test]
    async fn a_container_has_its_threshold_times_its_period_to_start() {
        let probe = json!({"periodSeconds": 10, "failureThreshold": 2, "successThreshold": 1});
        assert_eq!(trace("startup", probe.clone(), "-", 60).await, "10000 failed, 20000 failed, 20000 false");
        assert_eq!(trace("startup", probe, "-+", 60).await, "10000 failed, 20000 true");
    }

    #[tokio::test]
    async fn readiness_is_found_early_and_without_complaint() {
        let probe = json!({"periodSeconds": 10, "failureThreshold": 1, "successThreshold": 1});
        assert_eq!(
            trace("readiness", probe.clone(), "--+-+", 25).await,
            "70 true, 10070 failed, 10070 false, 20070 true"
        );
        assert_eq!(trace("readiness", probe, "-", 15).await, "1000 failed, 11000 failed");
    }

    #[tokio::test]
    async fn readiness_waits_for_its_delay_and_its_successes() {
        let probe = json!({"initialDelaySeconds": 3, "periodSeconds": 1, "failureThreshold": 3, "successThreshold": 2});
        assert_eq!(trace("readiness", probe, "+-++", 20).await, "4000 failed, 6000 true");
    }
}
