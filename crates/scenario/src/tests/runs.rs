//! Seeds, limits, and what a failure comes with.

use coracle_report::StepOutcome;

use super::*;

const TOO_MANY: &str = "
- scale: {kind: deploy, name: web, replicas: 15}
- assert: {kind: deploy, name: web, match: {status: {readyReplicas: 15}}}
- sleep: 1s";

#[test]
fn a_failure_has_its_step_its_nearest_miss_its_cause_and_its_command() {
    let (folder, options) = folder_with(with_steps(TOO_MANY) + "\n---\n{scenario: b, steps: [sleep: 1s]}");
    let run = run(&Options { focus: Regex::new("^a$").ok(), ..options }, &()).unwrap();
    assert_eq!(run.counts().to_string(), "1 failed, 0 passed, 1 skipped");
    let (test, file) = (&run.tests[0], folder.path().join("a.yaml").display().to_string());
    let outcomes = Vec::from_iter(test.steps.iter().map(|step| step.outcome));
    assert_eq!(outcomes, [StepOutcome::Passed, StepOutcome::Failed, StepOutcome::NotReached]);

    let failure = test.outcome.failure().unwrap();
    assert_eq!(failure.place, Some(format!("{file}:5")));
    assert!(failure.message.ends_with("the nearest miss is web: status.readyReplicas is 12, not 15"), "{failure:?}");
    assert!(failure.causes[0].summary.starts_with("no node has room"), "{:?}", failure.causes);
    assert_eq!(failure.rerun, Some(format!("coracle test {file} --focus '^a$' --seed 0")));
    assert_eq!((failure.nodes.len(), failure.pods.iter().filter(|pod| pod.status == "Unschedulable").count()), (3, 3));
    assert!(failure.events.iter().any(|event| event.warning && event.reason == "FailedScheduling"));
}

#[test]
fn a_failure_lists_a_nodes_taints_with_their_effects() {
    let failure = failure_of(&with_steps("- partition: {limit: 1}\n- sleep: 2m\n- assert: {validate: passes}"));
    let detail = &failure.nodes.iter().find(|node| !node.healthy).unwrap().detail;
    assert!(["unreachable:NoSchedule", "unreachable:NoExecute"].iter().all(|it| detail.contains(it)), "{detail}");
}

#[test]
fn a_seed_fixes_the_trace_whatever_runs_beside_it_and_however_the_file_is_saved() {
    let one = with_steps("- kill: {limit: 1}\n- sleep: 2m");
    let both = format!("{one}\n---\n{}", one.replace("scenario: a", "scenario: b"));
    let trace = |text: &str, seed, jobs| {
        let (folder, options) = folder_with(text);
        let path = folder.path().join("out/trace.jsonl");
        verify(&Options { seed, jobs: NonZero::new(jobs), trace: Some(path.clone()), ..options }).unwrap();
        fs::read_to_string(path).unwrap()
    };
    let first = trace(&both, 7, 1);
    assert!(
        first.lines().count() > 500 && first.lines().all(|it| serde_json::from_str::<serde_json::Value>(it).is_ok())
    );
    assert!(first == trace(&format!("\u{feff}{}", both.replace('\n', "\r\n")), 7, 2));
    assert!(first.lines().skip(1).ne(trace(&both, 8, 2).lines().skip(1)));
}

#[test]
fn the_lowest_seed_that_fails_is_told_and_fails_again_alone() {
    // It holds only if the fault comes early enough in the pods' 20 seconds of start-up.
    let (_folder, options) = folder_with(with_steps("- sleep: 15s\n- heal: '*'\n- assert: {kind: Pod, ready: false}"));
    let many = Options { seeds: NonZero::new(50).unwrap(), ..options };
    let told = run(&many, &()).unwrap().tests[0].outcome.clone();
    let seed = told.failure().unwrap().rerun.as_ref().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let fewer = Options { seeds: NonZero::new(seed).unwrap(), ..many };
    verify(&fewer).unwrap();
    let alone = Options { seed: seed.into(), seeds: NonZero::<u32>::MIN, ..fewer };
    assert_eq!(run(&alone, &()).unwrap().tests[0].outcome, told);
}

#[test]
fn each_limit_ends_a_run() {
    for (limit, step) in [("writesAtOnce: 50", "1s"), ("clusterTime: 1m", "2m"), ("wallTime: 1ms", "700h")] {
        let message = failure_of(&format!("{{scenario: a, limits: {{{limit}}}, steps: [sleep: {step}]}}")).message;
        assert!(message.contains(&format!("(limits.{})", limit.split(':').next().unwrap())), "{message}");
    }
}

#[test]
fn the_vocabulary_has_the_reasons_and_conditions_of_a_busy_run() {
    let (folder, options) = folder_with(with_steps("- kill: {limit: 1}\n- sleep: 2m\n- drain: {limit: 1}"));
    let path = folder.path().join("trace");
    verify(&Options { trace: Some(path.clone()), ..options }).unwrap();
    for line in fs::read_to_string(path).unwrap().lines() {
        let object = serde_json::from_str::<serde_json::Value>(line).unwrap()["object"].take();
        object["reason"].as_str().into_iter().for_each(|reason| vocabulary::EVENTS.check(reason, true).unwrap());
        for condition in object["status"]["conditions"].as_array().into_iter().flatten() {
            vocabulary::CONDITIONS.check(condition["type"].as_str().unwrap(), true).unwrap();
        }
    }
}
