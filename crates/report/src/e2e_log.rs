//! What the log of a Ginkgo spec holds: its steps and, in Kubernetes' e2e tests, the events, pods and nodes.

use std::{collections::BTreeMap, mem, time::Duration};

use crate::{Event, Failure, Node, Pod, Step, StepOutcome, text::patterns, times::parse_span};

patterns! {
    /// The framework's old line prefix, or klog's.
    PREFIX = r"\A(?:[A-Z][a-z]{2} +[0-9]+ ([0-9:.]{8,}):(?: INFO:)?|[IWEF][0-9]{4} ([0-9:.]{8,}) +[0-9]+ \S+\])";
    /// What Ginkgo 2 puts after a step's text.
    STEP_SUFFIX = r"(?: - \S+:[0-9]+)?(?: @)? [0-9]{2}/[0-9]{2}/[0-9]{2} ([0-9:.]{8,})\z";
    FAILURE = r"\A(?:FAIL: |\[(?:FAILED|TIMEDOUT|PANICKED|INTERRUPTED)\])";
    TEARDOWN = r"\A(?:(?:> Enter )?\[(?:AfterEach|JustAfterEach|DeferCleanup)|STEP: Collecting events from)";
    EVENT = r"\AAt (\S+) (\S+) .*?- event for (\S+): \{[^}]*\} (\S*): ?(.*)";
    /// The dump leaves out an event's type.
    WARNING_REASON = "Fail|Err|BackOff|Unhealthy|OutOf|Evicted|NotReady|Invalid|Unable|Exceeded";
    POD_HEADER = r"\APOD +NODE +PHASE +GRACE +CONDITIONS";
    POD = r"\A(\S+) +(?:(\S+) +)?(Pending|Running|Succeeded|Failed|Unknown) +(?:(\S+) +)?\[";
    /// A false condition of a pod, with two times before its reason and message.
    POD_PROBLEM = r"\{([A-Za-z]+) False(?: [0-9-]{10} \S+ \S+ \S+){2} ([^}]*)\}";
    NODE = r"\ANode Info: &Node\{ObjectMeta:[^{]*\{(?:Name:)?([^ ,]+)";
    NODE_CONDITION = r"\{Type:([A-Za-z]+),Status:(True|False|Unknown),[^{}]*?Reason:([^,]*),";
    TAINT = r"\{Key:([^,]*),Value:[^,]*,Effect:([A-Za-z]+)";
    KUBELET = "KubeletVersion:([^,]+)";
}

/// Fills in the failure's tables from its output, and returns the steps up to the failure.
pub fn extract(failure: &mut Failure) -> Vec<Step> {
    let mut steps = Steps::default();
    let mut nodes = BTreeMap::new();
    let mut in_pods = false;
    for line in failure.output.lines().map(str::trim) {
        let prefix = PREFIX.captures(line);
        let said = line[prefix.as_ref().map_or(0, |prefix| prefix[0].len())..].trim_start();
        if let Some(time) = prefix.and_then(|prefix| prefix.get(1).or(prefix.get(2))) {
            steps.see_clock(time.as_str());
        }
        steps.see(said);
        failure.events.extend(event(said));
        nodes.extend(node(said).map(|node| (node.name.clone(), node)));
        if in_pods {
            failure.pods.extend(pod(said));
        }
        in_pods = POD_HEADER.is_match(said) || (in_pods && !said.is_empty());
    }
    failure.nodes = nodes.into_values().collect();
    steps.finish()
}

#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    /// The latest time of day in the log.
    clock: Option<Duration>,
    elapsed: Duration,
    /// Whether the log has told the time since the last step.
    clock_is_fresh: bool,
    before_failure: Option<usize>,
    before_teardown: Option<usize>,
}

impl Steps {
    fn see_clock(&mut self, time: &str) {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        let Some(now) = parse_span(time).filter(|now| *now < DAY) else { return };
        let last = self.clock.unwrap_or(now);
        let passed = if now >= last { now - last } else { now + DAY - last };
        // Any longer, and this line was only printed late.
        if passed < DAY / 2 {
            self.elapsed += passed;
            self.clock = Some(now);
            self.clock_is_fresh = true;
        }
    }

    fn see(&mut self, line: &str) {
        if FAILURE.is_match(line) {
            self.before_failure.get_or_insert(self.all.len());
        } else if TEARDOWN.is_match(line) {
            self.before_teardown.get_or_insert(self.all.len());
        }
        let Some(mut text) = line.strip_prefix("STEP: ") else { return };
        if let Some(suffix) = STEP_SUFFIX.captures(text) {
            self.see_clock(&suffix[1]);
            text = &text[..text.len() - suffix[0].len()];
        }
        let at = mem::take(&mut self.clock_is_fresh).then_some(self.elapsed);
        self.all.push(Step { text: text.to_owned(), at, ..Step::default() });
    }

    fn finish(mut self) -> Vec<Step> {
        self.all.truncate(self.before_failure.or(self.before_teardown).unwrap_or(usize::MAX));
        let fold = |repeats: &[Step]| match repeats.len() {
            1 => repeats[0].clone(),
            count => Step { text: format!("{} (×{count})", repeats[0].text), ..repeats[0].clone() },
        };
        let mut steps: Vec<_> = self.all.chunk_by(|a, b| a.text == b.text).map(fold).collect();
        if let Some(last) = steps.last_mut() {
            last.outcome = StepOutcome::Failed;
        }
        steps
    }
}

fn event(line: &str) -> Option<Event> {
    let (_, [date, time, object, reason, message]) = EVENT.captures(line)?.extract();
    Some(Event {
        // Events of the newer API have Go's zero time here.
        time: if date == "0001-01-01" { String::new() } else { time.to_owned() },
        warning: WARNING_REASON.is_match(reason),
        object: object.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        count: 0,
    })
}

fn pod(line: &str) -> Option<Pod> {
    let found = POD.captures(line)?;
    let phase = &found[3];
    let problem = POD_PROBLEM.captures_iter(line).find(|problem| !problem[2].trim().is_empty());
    Some(Pod {
        name: found[1].to_owned(),
        node: found.get(2).map_or("", |node| node.as_str()).to_owned(),
        status: found.get(4).map_or(phase, |_grace| "Terminating").to_owned(),
        healthy: phase == "Succeeded" || (phase == "Running" && !line.contains("{Ready False")),
        detail: problem.map(|problem| problem[2].trim().replacen(' ', ": ", 1)).unwrap_or_default(),
    })
}

fn node(line: &str) -> Option<Node> {
    let name = NODE.captures(line)?[1].to_owned();
    let (mut ready, mut details) = (false, Vec::new());
    for (_, [kind, status, reason]) in NODE_CONDITION.captures_iter(line).map(|found| found.extract()) {
        match (kind, status) {
            ("Ready", "True") => ready = true,
            ("Ready", _) | (_, "True") => details.push(format!("{kind}={status} ({reason})")),
            _ => {}
        }
    }
    let healthy = ready && details.is_empty();
    details.extend(TAINT.captures_iter(line).map(|taint| format!("{}:{}", &taint[1], &taint[2])));
    details.extend(KUBELET.captures(line).map(|version| version[1].to_owned()));
    let cordon = if line.contains("Unschedulable:true") { ",SchedulingDisabled" } else { "" };
    let status = format!("{}{cordon}", if ready { "Ready" } else { "NotReady" });
    Some(Node { name, status, healthy, detail: details.join(", ") })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(log: &str) -> (Vec<String>, Failure) {
        let mut failure = Failure { output: log.to_owned(), ..Failure::default() };
        let show = |step: Step| format!("{} {:?} {:?}", step.text, step.at.map(|at| at.as_secs()), step.outcome);
        (extract(&mut failure).into_iter().map(show).collect(), failure)
    }

    #[test]
    fn steps_end_at_the_failure_and_take_their_times_from_the_log() {
        let log =
            "STEP: a\nNov  3 23:59:50.000: INFO: x\nNov  4 00:00:10.000: INFO: y\nSTEP: b\n[AfterEach] z\nSTEP: c";
        assert_eq!(read(log).0, ["a None Passed", "b Some(20) Failed"]);
        let late = format!("{log}\nNov  4 00:00:11.000: FAIL: no\nSTEP: d");
        assert_eq!(read(&late).0, ["a None Passed", "b Some(20) Passed", "c None Failed"]);
    }

    #[test]
    fn a_repeated_step_is_listed_once() {
        assert_eq!(read("STEP: a\nSTEP: b\nSTEP: b\nSTEP: b").0, ["a None Passed", "b (×3) None Failed"]);
    }

    #[test]
    fn the_steps_of_ginkgo_2_have_their_own_times() {
        let log =
            "  STEP: a - b - /x/y.go:12 @ 05/13/24 18:47:05.1\n  STEP: c 05/13/24 18:48:05.25\n  [FAILED] no\nSTEP: d";
        assert_eq!(read(log).0, ["a - b Some(0) Passed", "c Some(60) Failed"]);
    }

    #[test]
    fn the_dump_gives_events_pods_and_nodes_under_either_prefix() {
        let times = "0001-01-01 00:00:00 +0000 UTC 2024-05-13 18:47:05 +0000 UTC";
        let dump = [
            "At 2024-05-13 18:47:05 +0000 UTC - event for web-1: {default-scheduler } FailedScheduling: no room: 0/1",
            "POD    NODE  PHASE    GRACE  CONDITIONS",
            &format!("web-0  n1    Running  30s    [{{Ready True {times}  }}]"),
            &format!("web-1        Pending         [{{PodScheduled False {times} Unschedulable no room}}]"),
            "",
            "late n1 Running [not a row]",
            "Node Info: &Node{ObjectMeta:{n1 uid},Spec:NodeSpec{Unschedulable:true,Taints:[]Taint{Taint{Key:a/b,Value:,\
             Effect:NoExecute,}}},Conditions:[]NodeCondition{NodeCondition{Type:DiskPressure,Status:False,Reason:Fine,},\
             NodeCondition{Type:Ready,Status:Unknown,LastHeartbeatTime:x,Reason:Silent,}},KubeletVersion:v1.34.0,}",
        ];
        for prefix in ["May 13 18:47:06.000: INFO:", "  I0513 18:47:06.000123   76 dump.go:53]"] {
            let Failure { events, pods, nodes, .. } = read(&dump.map(|line| format!("{prefix} {line}\n")).concat()).1;
            let events: Vec<_> = events.iter().map(|e| (&*e.time, e.warning, &*e.object, &*e.message)).collect();
            assert_eq!(events, [("18:47:05", true, "web-1", "no room: 0/1")]);
            let pods: Vec<_> = pods.iter().map(|p| (&*p.name, &*p.node, &*p.status, p.healthy, &*p.detail)).collect();
            let pending = ("web-1", "", "Pending", false, "Unschedulable: no room");
            assert_eq!(pods, [("web-0", "n1", "Terminating", true, ""), pending]);
            let nodes: Vec<_> = nodes.iter().map(|n| (&*n.name, &*n.status, n.healthy, &*n.detail)).collect();
            let detail = "Ready=Unknown (Silent), a/b:NoExecute, v1.34.0";
            assert_eq!(nodes, [("n1", "NotReady,SchedulingDisabled", false, detail)]);
        }
    }
}
