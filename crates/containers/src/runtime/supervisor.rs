//! Stays with a container from its start to its exit: hooks, probes, stopping, resizing and measuring.

use std::future::pending;
use std::time::{Duration, Instant};

use coracle_api::nodes::{LogOptions, Usage};
use coracle_model::time::{self, Timestamp};
use coracle_model::{Quantity, QuantityFormat, World};
use coracle_node::runtime::{Exit, Resizing};
use futures_util::StreamExt;
use futures_util::future::join4;

use super::actions::{self, Outcome, Subject};
use super::attempt::Attempt;
use super::probes::{self, Prober};
use super::spec::{self, Manifest, Probe};
use super::{Error, blocking};
use crate::engine::{self, Container};

pub const USAGE_WINDOW: Duration = Duration::from_secs(5);
/// However much of its grace a hook has used, a process has this long after the signal.
const LEAST_GRACE: Duration = Duration::from_secs(2);
const RESIZE_RETRY: Duration = Duration::from_secs(10);
/// How much of its log stands in for a termination message.
const FALLBACK_LINES: usize = 80;
const FALLBACK_BYTES: usize = 2048;

struct Supervisor<'a> {
    attempt: &'a Attempt,
    container: &'a Container,
    world: &'a World,
}

/// It goes on from the attempt's state, which may be that of a container that was found running.
pub async fn supervise(attempt: &Attempt, container: &Container) {
    let it = Supervisor { attempt, container, world: &attempt.ground.site.parts.world };
    let has_started = tokio::sync::Notify::new();
    let duties = async {
        let readiness = async {
            has_started.notified().await;
            it.watch_readiness().await;
        };
        join4(it.keep_alive_then_stop(|| has_started.notify_one()), readiness, it.resize(), it.measure()).await;
        pending().await
    };
    let exit = tokio::select! {
        biased;
        exit = container.wait() => exit,
        never = duties => never,
    };
    let exit = it.describe(exit).await;
    attempt.update(|state| (state.exit, state.usage, state.resizing) = (Some(exit), None, Resizing::Done));
}

impl Supervisor<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject { ground: &self.attempt.ground, spec: &self.attempt.spec, container: self.container }
    }

    fn prober<'a>(&'a self, kind: &'a str, probe: &'a Probe) -> impl Prober + 'a {
        Probing { supervisor: self, kind, probe }
    }

    fn began(&self) -> Timestamp {
        let age = time::between(self.container.started_at(), Timestamp::now());
        self.world.now().checked_sub(age).unwrap_or(Timestamp::MIN)
    }

    async fn keep_alive_then_stop(&self, on_started: impl Fn()) {
        let Attempt { ground, spec, .. } = self.attempt;
        tokio::select! {
            biased;
            () = self.attempt.stop_ordered.notified() => {}
            (cause, grace) = self.until_it_fails(on_started) => {
                self.attempt.tell("Normal", "Killing", cause);
                let grace = grace.unwrap_or_else(|| ground.pod().parse::<Manifest>().spec.termination_grace_period_seconds);
                self.attempt.stop(time::after_seconds(self.world.now(), grace));
            }
        }
        if let Some(hook) = &spec.lifecycle.pre_stop {
            let subject = self.subject();
            tokio::select! {
                biased;
                () = self.until_deadline() => {}
                outcome = actions::hook(&subject, hook) => { self.has_hook_passed("PreStop", outcome); }
            }
        }
        self.container.terminate();
        tokio::join!(self.world.sleep(LEAST_GRACE), self.until_deadline());
        self.container.kill();
    }

    async fn until_deadline(&self) {
        loop {
            let deadline = self.attempt.state.lock().deadline.unwrap_or(Timestamp::MAX);
            tokio::select! {
                biased;
                () = self.world.sleep_until(deadline) => return,
                () = self.attempt.stop_ordered.notified() => {}
            }
        }
    }

    /// Tells of a failure.
    fn has_hook_passed(&self, name: &str, outcome: Outcome) -> bool {
        let (Outcome::Failed(cause) | Outcome::Errored(cause)) = outcome else { return true };
        // Its output may hold secrets, so it stays out of the event.
        tracing::info!(pod = %self.attempt.ground.pod().key, container = %self.attempt.spec.name, cause, "{name} hook failed");
        self.attempt.tell("Warning", &format!("Failed{name}Hook"), format!("{name}Hook failed"));
        false
    }

    /// Returns why the container must be stopped, and the grace period if that is not the pod's.
    async fn until_it_fails(&self, on_started: impl Fn()) -> (String, Option<i64>) {
        let Attempt { spec, state, .. } = self.attempt;
        let (is_past_hook, has_started) = {
            let state = state.lock();
            (state.is_past_hook, state.has_started)
        };
        if let Some(hook) = spec.lifecycle.post_start.as_ref().filter(|_| !is_past_hook)
            && !self.has_hook_passed("PostStart", actions::hook(&self.subject(), hook).await)
        {
            return ("FailedPostStartHook".into(), None);
        }
        let failed = |kind: &str, probe: &Probe| {
            state.lock().has_failed_probe = true;
            let cause = format!("Container {} failed {kind} probe, will be restarted", spec.name);
            (cause, probe.termination_grace_period_seconds)
        };
        if let Some(probe) = spec.startup_probe.as_ref().filter(|_| !has_started) {
            self.attempt.update(|state| state.is_past_hook = true);
            if !probes::startup(self.world, probe, self.began(), &self.prober("Startup", probe)).await {
                return failed("startup", probe);
            }
        }
        self.attempt.update(|state| {
            (state.is_past_hook, state.has_started) = (true, true);
            state.is_ready |= spec.readiness_probe.is_none();
        });
        on_started();
        let Some(probe) = &spec.liveness_probe else { return pending().await };
        probes::liveness(self.world, probe, self.began(), &self.prober("Liveness", probe)).await;
        failed("liveness", probe)
    }

    async fn watch_readiness(&self) {
        let Some(probe) = &self.attempt.spec.readiness_probe else { return };
        let was_ready = self.attempt.state.lock().is_ready;
        let report = |is_ready| self.attempt.update(|state| state.is_ready = is_ready);
        probes::readiness(self.world, probe, self.began(), &self.prober("Readiness", probe), was_ready, report).await;
    }

    async fn resize(&self) {
        let Attempt { ground, state, resize_ordered, .. } = self.attempt;
        let mut has_failed = false;
        loop {
            tokio::select! {
                biased;
                () = resize_ordered.notified() => {}
                () = self.world.sleep(RESIZE_RETRY), if has_failed => {}
            }
            let wanted = state.lock().resources.clone();
            let (own, of_pod) = (spec::resources(&wanted), ground.pod().parse::<Manifest>().spec.resources());
            let (container, sandbox) = (self.container.clone(), ground.sandbox.clone());
            let outcome = blocking(move || -> Result<(), Error> {
                container.resize(own)?;
                Ok(sandbox.resize(of_pod)?)
            });
            let outcome =
                outcome.await.map_or_else(|error| Resizing::Failed(error.to_string().into()), |()| Resizing::Done);
            has_failed = outcome != Resizing::Done;
            self.attempt.update(|state| {
                if state.resources == wanted {
                    state.resizing = outcome;
                }
            });
        }
    }

    async fn measure(&self) {
        let mut last: Option<(Instant, Duration)> = None;
        loop {
            if let Some(engine::Counters { cpu, working_set_bytes }) = self.container.usage() {
                if let Some((then, before)) = last {
                    let cores = cpu.saturating_sub(before).div_duration_f64(then.elapsed());
                    let bytes = working_set_bytes.try_into().unwrap_or(i64::MAX);
                    self.attempt.state.lock().usage = Some(Usage {
                        cpu: Quantity::from_millis((cores * 1000.0).ceil() as i64),
                        memory: Quantity::new(bytes, QuantityFormat::Binary),
                    });
                }
                last = Some((Instant::now(), cpu));
            }
            tokio::time::sleep(USAGE_WINDOW).await;
        }
    }

    async fn describe(&self, ended: engine::Exit) -> Exit {
        let Attempt { ground, spec, number, .. } = self.attempt;
        let mut own = ground.site.parts.files.termination_message(&ground.pod(), &spec.name, *number);
        if own.is_empty() && ended.code != 0 && spec.termination_message_policy == "FallbackToLogsOnError" {
            let options = LogOptions { tail_lines: Some(FALLBACK_LINES), ..LogOptions::default() };
            let log = self.container.logs(&options).concat().await;
            own = String::from_utf8_lossy(&log[log.len().saturating_sub(FALLBACK_BYTES)..]).into_owned();
        }
        let mut exit = Exit::with_code(ended.code, self.attempt.on_cluster_clock(ended.finished_at));
        exit.reason = ended.reason.as_str().into();
        exit.message = Vec::from_iter([ended.message, own].into_iter().filter(|it| !it.is_empty())).join(": ").into();
        exit
    }
}

struct Probing<'a> {
    supervisor: &'a Supervisor<'a>,
    /// As events spell it.
    kind: &'a str,
    probe: &'a Probe,
}

impl Prober for Probing<'_> {
    async fn look(&self) -> Outcome {
        actions::probe(&self.supervisor.subject(), self.probe).await
    }

    fn tell(&self, outcome: &Outcome) {
        let (reason, finding, detail) = match outcome {
            Outcome::Passed => return,
            Outcome::Doubtful(detail) => ("ProbeWarning", "warning", detail),
            Outcome::Failed(detail) => ("Unhealthy", "failed", detail),
            Outcome::Errored(detail) => ("Unhealthy", "errored and resulted in unknown state", detail),
        };
        self.supervisor.attempt.tell("Warning", reason, format!("{} probe {finding}: {detail}", self.kind));
    }
}
