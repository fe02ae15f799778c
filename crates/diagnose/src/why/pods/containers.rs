//! Containers that cannot start, keep ending, or fail their probes.

use coracle_model::behaviour::Setting;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use coracle_model::views::{PodState, Typed};
use coracle_model::{Quantity, Resource};
use serde_json::{Value, json};

use super::{Patient, SUSPICIOUS_RESTARTS};
use crate::why::action::Action;
use crate::why::stage::Event;
use crate::why::trouble::{Cause, Trouble};
use crate::why::{owner, prose};

/// A container that has lasted this long is taken to have left its loop.
const STEADY_SECONDS: i64 = 600;
const WARM_UP_SECONDS: i64 = 60;
const PULL_FAILURES: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable"];
/// What a runtime says of a pull, and what that means.
const PULL_HINTS: [(&[&str], &str); 6] = [
    (
        &["toomanyrequests", "too many requests"],
        "The registry limits pulls: log in with a pull secret, or use a mirror",
    ),
    (&["no match for platform", "no matching manifest"], "The image is not built for this node's architecture"),
    (
        &["unauthorized", "denied", "forbidden", "authoriz", "no basic auth"],
        "The registry refuses: the repository does not exist, or it needs a pull secret that has access",
    ),
    (&["not found", "notfound", "manifest unknown"], "The registry has no such tag or repository"),
    (&["x509", "certificate"], "The node does not trust the registry's certificate"),
    (&["no such host", "timeout", "connection refused", "unreachable"], "The node cannot reach the registry"),
];

struct Container<'a> {
    patient: &'a Patient<'a>,
    list: &'static str,
    index: usize,
    spec: &'a Value,
    status: &'a Value,
}

impl Patient<'_> {
    /// Of the first container in each list that has a trouble of its own.
    pub(super) fn containers(&self) -> Option<Trouble> {
        let lists = [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")];
        let containers = lists.into_iter().flat_map(|(list, statuses)| {
            self.manifest["spec"][list].items().iter().enumerate().filter_map(move |(index, spec)| {
                let status = self.manifest["status"][statuses].items().iter().find(|it| it["name"] == spec["name"])?;
                Some(Container { patient: self, list, index, spec, status })
            })
        });
        containers.filter_map(|it| it.trouble()).reduce(|mut all, next| {
            all.leads.extend(next.leads);
            all
        })
    }
}

impl Container<'_> {
    fn name(&self) -> &str {
        self.spec["name"].text()
    }

    /// The annotations that tell a simulated container how to behave.
    fn staging(&self) -> impl Iterator<Item = (&String, &Value)> {
        let is_heeded = |key: &str| {
            Setting::of(key).is_some_and(|it| it.is_known() && it.container.is_none_or(|it| it == self.name()))
        };
        self.patient.manifest["metadata"]["annotations"].members().filter(move |(key, _)| is_heeded(key))
    }

    fn cause(&self, reason: &'static str, path: &str, deed: String) -> Cause {
        let family = &self.patient.family;
        let field = owner::field(family, &format!("spec.{}[{}]{path}", self.list, self.index));
        let staged = prose::some_of(self.staging().map(|(key, value)| format!("{key}={}", value.text())));
        let message = format!("container {} of pod {} {deed}", self.name(), self.patient.name());
        Cause::new(family, reason, message)
            .at(field)
            .detail((!staged.is_empty()).then(|| format!("It is simulated, as {staged} asks")))
    }

    fn change(&self, fields: Value) -> Action {
        let mut container = fields;
        container.set("name", self.name());
        self.patient.stage.change_template(&self.patient.object.key, json!({"spec": {self.list: [container]}}))
    }

    fn logs(&self, flags: &[&str]) -> Action {
        Action::command(self.patient.stage.kubectl_on(
            "logs",
            &self.patient.object.key,
            &[&["-c", self.name()], flags].concat(),
        ))
    }

    /// The latest event about it whose message begins so.
    fn event(&self, opening: &str) -> Option<&Event> {
        let own = format!("{{{}}}", self.name());
        self.patient
            .stage
            .events_about(self.patient.object)
            .find(|it| it.message.starts_with(opening) && it.involved_object.field_path.ends_with(&own))
    }

    fn trouble(&self) -> Option<Trouble> {
        let (state, last) = (&self.status["state"], &self.status["lastState"]["terminated"]);
        let (waiting, said) = (state["waiting"]["reason"].text(), state["waiting"]["message"].text());
        let ended = last["finishedAt"].text().parse::<Timestamp>().ok();
        let restarts = self.status["restartCount"].int();
        let is_looping = !state["running"].is_null()
            && ended.is_some()
            && !self.patient.stage.has_lasted(ended, STEADY_SECONDS)
            && restarts >= if self.status["ready"].is_true() { SUSPICIOUS_RESTARTS.into() } else { 2 };
        let has_failed = state["terminated"]["exitCode"].int() != 0
            || restarts > 0
                && self.list == "containers"
                && !state["terminated"].is_null()
                && self.patient.manifest["spec"]["restartPolicy"] == "Always";
        let (symptom, cause) = match waiting {
            _ if PULL_FAILURES.contains(&waiting) => ("cannot pull its image", self.pull(waiting, said)),
            "CreateContainerConfigError" => {
                let own = || self.cause("BadContainerConfig", "", format!("cannot be made: {}", prose::quoted(said)));
                ("cannot start", self.patient.missing_reference(said).unwrap_or_else(own))
            }
            "CreateContainerError" | "RunContainerError" | "PostStartHookError" => {
                ("cannot start", self.cause("StartError", "", format!("cannot start: {}", prose::quoted(said))))
            }
            "CrashLoopBackOff" => ("crashes again and again", self.crash(last)),
            _ if is_looping => ("crashes again and again", self.crash(last)),
            _ if has_failed && restarts > 0 => ("crashes again and again", self.crash(&state["terminated"])),
            _ if has_failed => ("has failed", self.crash(&state["terminated"])),
            _ if !state["running"].is_null() && !self.status["ready"].is_true() => ("not ready", self.probe()?),
            _ => return None,
        };
        Some(Trouble::new(symptom, cause))
    }

    fn pull(&self, reason: &str, said: &str) -> Cause {
        let Patient { stage, object, manifest, .. } = self.patient;
        let said = prose::quoted(self.event("Failed to pull").map_or(said, |event| &event.message));
        let deed = match reason {
            "InvalidImageName" => "has a malformed image name:",
            "ErrImageNeverPull" => "has imagePullPolicy Never, and its node lacks the image",
            _ => "cannot pull",
        };
        let lower = said.to_lowercase();
        let hint = PULL_HINTS
            .iter()
            .find(|(signs, _)| signs.iter().any(|it| lower.contains(it)))
            .map(|(_, hint)| (*hint).to_owned());
        let secrets = manifest["spec"]["imagePullSecrets"]
            .items()
            .iter()
            .map(|it| Resource::SECRETS.key(object.namespace().clone(), it["name"].text()));
        let missing =
            secrets.filter(|key| stage.lacks(key)).map(|key| format!("Its pull secret {} does not exist", key.name));
        let unretrieved =
            stage.event(object, &["FailedToRetrieveImagePullSecret"]).map(|event| prose::quoted(&event.message));
        let cause = self.cause("ImagePull", ".image", format!("{deed} {}", self.spec["image"].text()));
        let cause = cause
            .detail(hint)
            .detail(missing)
            .detail(unretrieved)
            .detail((!said.is_empty()).then(|| format!("The node says: {said}")));
        self.or_roll_back(cause)
    }

    /// Where older pods of a Deployment still work.
    fn or_roll_back(&self, cause: Cause) -> Cause {
        let Patient { stage, object, family, .. } = self.patient;
        let is_older = |pod: &Typed<PodState>| pod.ready && pod.meta().controller() != object.meta.controller();
        let has_revisions = stage.snapshot.object(family).is_none_or(|it| stage.dependents(it).take(2).count() != 1);
        match family.resource == Resource::DEPLOYMENTS && has_revisions && stage.family_has(family, is_older) {
            true => cause.advise(
                "Go back to the revision that still runs",
                Action::command(stage.kubectl_on("rollout undo", family, &[])),
            ),
            false => cause,
        }
    }

    fn crash(&self, exit: &Value) -> Cause {
        let (code, restarts) = (exit["exitCode"].int(), self.status["restartCount"].int());
        let again = if restarts > 0 {
            format!(", and has restarted {}", prose::count(restarts, "time"))
        } else {
            String::new()
        };
        let last_words = Some(prose::quoted(exit["message"].text()))
            .filter(|it| !it.is_empty())
            .map(|it| format!("Its last words: {it}"));
        let probe =
            [("Liveness", ".livenessProbe"), ("Startup", ".startupProbe")].into_iter().find_map(|(probe, path)| {
                Some((
                    probe.to_lowercase(),
                    path,
                    self.event(&format!("{probe} probe")).filter(|_| matches!(code, 0 | 2 | 137 | 143))?,
                ))
            });
        let cause = match (exit["reason"].text(), probe) {
            ("OOMKilled", _) => self.out_of_memory(&again),
            (_, Some((probe, path, event))) => self
                .cause("ProbeKills", path, format!("is killed for failing its {probe} probe{again}"))
                .detail([prose::quoted(&event.message)])
                .detail(self.probe_port(&self.spec[&path[1..]])),
            ("StartError" | "ContainerCannotRun", _) => {
                self.cause("StartError", ".command", format!("cannot start{again}"))
            }
            _ => {
                let meaning = match code {
                    0 => ", and restartPolicy Always takes that for a crash: what is meant to end belongs in a Job",
                    126 => ", which a shell gives for a command that it cannot execute",
                    127 => ", which a shell gives for a command that it cannot find",
                    137 => ", which is a kill by SIGKILL",
                    139 => ", which is a segmentation fault",
                    143 => ", which is an end by SIGTERM",
                    _ => "",
                };
                self.cause(
                    if restarts > 0 || self.patient.manifest["spec"]["restartPolicy"] != "Never" {
                        "CrashLoop"
                    } else {
                        "ContainerFailed"
                    },
                    "",
                    format!("exits with code {code}{meaning}{again}"),
                )
            }
        };
        let flags: &[&str] = if self.status["state"]["terminated"].is_null() { &["--previous"] } else { &[] };
        self.or_roll_back(cause.detail(last_words).advise("See what it says before it ends", self.logs(flags)))
    }

    fn out_of_memory(&self, again: &str) -> Cause {
        let Ok(limit) = self.spec["resources"]["limits"]["memory"].text().parse::<Quantity>() else {
            return self.cause(
                "OutOfMemory",
                ".resources",
                format!("has no memory limit, and is killed when its node runs out{again}"),
            );
        };
        let doubled = limit + limit;
        self.cause(
            "OutOfMemory",
            ".resources.limits.memory",
            format!("is killed for using more than its {limit} of memory{again}"),
        )
        .advise(
            format!("Raise the limit, such as to {doubled}"),
            self.change(json!({"resources": {"limits": {"memory": doubled.to_string()}}})),
        )
    }

    /// Nothing until a probe is known to have failed.
    fn probe(&self) -> Option<Cause> {
        let event = self.event("Readiness probe")?;
        let cause = self.cause("ReadinessProbe", ".readinessProbe", "fails its readiness probe".to_owned());
        let cause = cause.detail([prose::quoted(&event.message)]).detail(self.probe_port(&self.spec["readinessProbe"]));
        // Many a container fails its first probes while it starts.
        let started = self.status["state"]["running"]["startedAt"].text().parse::<Timestamp>().ok();
        let patience = WARM_UP_SECONDS.saturating_add(self.patient.allowed_delay());
        let is_staged = self.staging().any(|(key, _)| key.contains("never-ready"));
        let cause =
            cause.passing_unless(is_staged || started.is_none() || self.patient.stage.has_lasted(started, patience));
        Some(self.or_roll_back(cause.advise("See what it says", self.logs(&[]))))
    }

    fn probe_port(&self, probe: &Value) -> Option<String> {
        let port = ["httpGet", "tcpSocket", "grpc"].into_iter().find_map(|kind| probe[kind].get("port"))?;
        let declared = self.spec["ports"].items();
        let is_foreign =
            !declared.is_empty() && !declared.iter().any(|it| it["containerPort"] == *port || it["name"] == *port);
        is_foreign.then(|| {
            format!(
                "The probe asks port {port}, and the container declares {}",
                prose::some_of(declared.iter().map(|it| &it["containerPort"]))
            )
        })
    }
}
