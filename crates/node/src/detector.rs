//! The problem detector of every node. It looks at a node only when its faults, its logs or the monitors change.

mod metrics;
mod review;

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_api::{Pattern, Result};
use coracle_model::faults::NodeFault;
use coracle_model::json::Json;
use coracle_model::monitors::{self, HealthyCondition, Monitor, Rule};
use coracle_model::time::{self, Timestamp};
use coracle_model::views::{Condition, NodeState, Typed};
use coracle_model::{Object, Text, conditions};
use coracle_reconcile::{Context, Next, Queue, Recorder};
use metrics::Metrics;
use parking_lot::{Mutex, RwLock};
use review::{Finding, Review};
use serde_json::{Value, json};

use crate::Agent;
use crate::host::Host;
use crate::runtime::Check;

/// When each failing temporary rule, by its source and its place, gives its next event.
pub type Repeats = BTreeMap<(Text, usize), Timestamp>;

/// How far the detector has come in the logs that a node's runtime follows.
#[derive(Clone, Copy, Default)]
pub struct OwnLogs {
    read: i64,
    /// Removing the node's faults does not undo that.
    have_set_condition: bool,
}

pub struct Detector {
    pub nodes: Queue<Text>,
    pub metrics: Metrics,
    monitors: RwLock<Arc<Monitors>>,
    /// By source.
    recorders: Mutex<BTreeMap<Text, Recorder>>,
}

/// Each with the patterns of its rules.
pub struct Monitors(Vec<(Monitor, Vec<Pattern>)>);

impl Monitors {
    fn read(config_map: Option<&Object>) -> Self {
        let pattern = |rule: &Rule| Pattern::new(&format!(r"{}\z", rule.pattern));
        let with_patterns = |monitor: Monitor| {
            let patterns = monitor.rules.iter().map(pattern).collect();
            (monitor, patterns)
        };
        Self(monitors::in_force(config_map).into_iter().map(with_patterns).collect())
    }

    /// Each type once, with the first monitor that has it.
    fn conditions(&self) -> Vec<(&Monitor, &HealthyCondition)> {
        let mut conditions: Vec<(_, &HealthyCondition)> = Vec::new();
        for (monitor, _) in &self.0 {
            for condition in &monitor.conditions {
                if conditions.iter().all(|(_, known)| known.r#type != condition.r#type) {
                    conditions.push((monitor, condition));
                }
            }
        }
        conditions
    }

    /// Renews the monitors' conditions in a Node's `status`, and adds those that it lacks.
    pub fn report(&self, status: &mut Value, now: Timestamp) {
        for (_, healthy) in self.conditions().into_iter().rev() {
            match status.items_at("conditions").iter_mut().find(|known| known["type"] == *healthy.r#type) {
                Some(known) => known.set("lastHeartbeatTime", time::format(now)),
                None => {
                    write_condition(status, &review::well(healthy), now);
                    // Scripts take the last condition for Ready.
                    status.items_at("conditions").rotate_right(1);
                }
            }
        }
    }
}

fn write_condition(status: &mut Value, condition: &Condition, now: Timestamp) {
    let condition = json!({
        "type": condition.r#type, "status": condition.status, "reason": condition.reason, "message": condition.message,
        "lastHeartbeatTime": time::format(now),
    });
    conditions::set(status, condition, now);
}

impl Default for Detector {
    fn default() -> Self {
        Self {
            nodes: Queue::default(),
            metrics: Metrics::default(),
            monitors: RwLock::new(Arc::new(Monitors::read(None))),
            recorders: Mutex::default(),
        }
    }
}

impl Detector {
    pub fn monitors(&self) -> Arc<Monitors> {
        self.monitors.read().clone()
    }

    pub fn configure(&self, config_map: Option<&Object>) {
        *self.monitors.write() = Arc::new(Monitors::read(config_map));
    }

    fn tell<'a>(&self, context: &Context, node: &Arc<Object>, findings: impl IntoIterator<Item = Finding<'a>>) {
        for Finding { monitor, is_problem, reason, message } in findings {
            if is_problem && monitor.reports_metrics() {
                self.metrics.count(node.name(), &reason);
            }
            let mut recorders = self.recorders.lock();
            let events = recorders.entry(monitor.source.clone()).or_insert_with(|| context.recorder(&monitor.source));
            let severity = if is_problem { "Warning" } else { "Normal" };
            events.on_host(node.name().clone()).record(node, "", severity, reason, message);
        }
    }
}

pub async fn inspect(agent: Arc<Agent>, name: Text) -> Result<Next> {
    let (context, detector) = (&agent.context, &agent.detector);
    let (Some(host), Some(node)) = (agent.host(&name), context.cache.get::<NodeState>("", &name)) else {
        return Ok(Next::OnChange);
    };
    let (monitors, fault, now) = (detector.monitors(), context.cache.get::<NodeFault>("", &name), context.world.now());
    if fault.is_none() && context.cache.rests(&node.object) {
        return Ok(Next::OnChange);
    }
    let (lines, read) = fault.as_ref().map_or((&[][..], 0), |it| (&it.spec.lines[..], it.status.last_line_read));
    let logs = Vec::from_iter(monitors.0.iter().filter_map(|(monitor, _)| monitor.log()));
    let mut own = *host.own_logs.lock();
    let own_lines = host.runtime.follow(&name, &logs, own.read);
    let mut review = Review::resume(&monitors, &node, read > 0 || own.have_set_condition);
    review.read_lines(lines, read);
    let staged_transitions = review.transitions.len();
    review.read_lines(&own_lines, own.read);
    own.have_set_condition |= review.transitions.len() > staged_transitions;
    own.read = own_lines.last().map_or(own.read, |line| line.number);
    let repeats = run_plugins(&host, fault.as_ref(), &mut review, now);

    // Setting a condition may be repeated, so it comes before the lines are marked as read. Their events may not.
    let changed: Vec<_> = review.changed(&node).collect();
    if !changed.is_empty() {
        let report = |node: &mut Value| {
            monitors.report(node.at("status"), now);
            changed.iter().for_each(|condition| write_condition(node.at("status"), condition, now));
        };
        context.client.edit_status(&node.object, report).await?;
    }
    detector.metrics.gauge(&name, review.problems());
    detector.tell(context, &node.object, review.transitions);
    if let Some((fault, last)) = fault.as_ref().zip(lines.last()).filter(|(_, last)| last.number > read) {
        context.client.edit_status(&fault.object, |fault| fault.at("status").set("lastLineRead", last.number)).await?;
    }
    *host.own_logs.lock() = own;
    detector.tell(context, &node.object, review.incidents);
    let next = repeats.values().min().copied();
    *host.repeats.lock() = repeats;
    Ok(next.into())
}

fn run_plugins(host: &Host, fault: Option<&Typed<NodeFault>>, review: &mut Review, now: Timestamp) -> Repeats {
    let (known, mut repeats) = (host.repeats.lock().clone(), Repeats::new());
    for (monitor, _) in review.monitors.0.iter().filter(|(monitor, _)| monitor.log().is_none()) {
        let run = |rule: &Rule| {
            let mut staged = fault.into_iter().flat_map(|fault| &fault.spec.checks).rev();
            let check = Check {
                node: &host.name,
                path: &rule.path,
                args: &rule.args,
                interval: monitor.invoke_interval(),
                timeout: rule.timeout().unwrap_or(monitor.timeout()),
                staged: staged.find(|staged| monitors::names_program(&staged.plugin, &rule.path)),
            };
            let mut verdict = host.runtime.check(&check);
            let output = verdict.output.trim();
            verdict.output = output[..output.floor_char_boundary(monitor.max_output_bytes())].into();
            verdict
        };
        let verdicts: Vec<_> = monitor.rules.iter().map(|rule| (rule, run(rule))).collect();
        review.judge_conditions(monitor, &verdicts);
        for (place, (rule, verdict)) in verdicts.into_iter().enumerate() {
            if !rule.is_permanent() && verdict.exit_code != 0 {
                let key = (monitor.source.clone(), place);
                let due = known.get(&key).copied().filter(|due| now < *due).unwrap_or_else(|| {
                    review.note_incident(monitor, rule, verdict.output);
                    time::after(now, monitor.invoke_interval())
                });
                repeats.insert(key, due);
            }
        }
    }
    repeats
}
