//! The dialects that are read, and the round trip of what is written.

use std::{path::Path, time::Duration};

use super::{read_junit, write::to_xml};
use crate::{Cause, Event, Failure, Fault, Outcome, Pod, Run, Sample, Step, StepOutcome, Test, Timeline, text, xml};

fn read(xml: &str) -> Run {
    read_junit(xml.as_bytes(), Path::new("j.xml")).unwrap()
}

fn failure(run: &Run, index: usize) -> &Failure {
    run.tests[index].outcome.failure().unwrap()
}

#[test]
fn ginkgo_1_gives_steps_from_its_coloured_output() {
    let run = read(
        "<testsuite name='Kubernetes e2e suite' time='90'>
           <testcase name='[sig-a] grows' classname='Kubernetes e2e suite' time='60.5'>
             <failure type='Failure'>/e2e/a.go:1&#xA;Jun 25 11:02:27.798: timeout&#xA;/e2e/a.go:9</failure>
             <system-out>\u{fffd}[1mSTEP\u{fffd}[0m: one&#xA;&#x1b;[1mSTEP\x1b[0m: two</system-out>
           </testcase>
           <testcase name='[sig-b] other'><skipped></skipped></testcase>
         </testsuite>",
    );
    assert_eq!((&*run.name, run.wall_time), ("Kubernetes e2e suite", Some(Duration::from_secs(90))));
    assert_eq!(run.counts().to_string(), "1 failed, 0 passed, 1 skipped");
    assert_eq!((&*failure(&run, 0).message, failure(&run, 0).place.as_deref()), ("timeout", Some("/e2e/a.go:9")));
    let steps: Vec<_> = run.tests[0].steps.iter().map(|step| (&*step.text, step.outcome)).collect();
    assert_eq!(steps, [("one", StepOutcome::Passed), ("two", StepOutcome::Failed)]);
}

#[test]
fn ginkgo_2_gives_its_seed_and_a_failure_of_the_suite() {
    let run = read(
        "<testsuites><testsuite name='Shop' timestamp='2024-05-13T18:47:05'>
           <properties>
             <property name='SuiteSucceeded' value='false'/><property name='RandomSeed' value='7'/>
             <property name='SpecialSuiteFailureReason' value='Suite Timeout Elapsed'/>
           </properties>
           <testcase name='[It] a' status='pending'/>
           <testcase name='[It] b' status='skipped'><skipped message='skipped'/></testcase>
         </testsuite></testsuites>",
    );
    assert_eq!((&*run.name, run.seed, run.bad_end.as_deref()), ("Shop", Some(7), Some("Suite Timeout Elapsed")));
    assert_eq!(run.started.unwrap().to_string(), "2024-05-13T18:47:05Z");
    assert!(run.tests.iter().all(|test| test.outcome == Outcome::Skipped(String::new())));
}

#[test]
fn go_and_pytest_failures_start_with_what_went_wrong() {
    let run = read(
        "<testsuites><testsuite name='shop' time='1'>
           <testcase name='TestCart'><failure message='Failed'><![CDATA[   cart_test.go:6: <nil>]]></failure></testcase>
           <system-out>exit status 1</system-out>
         </testsuite><testsuite name='pytest'>
           <testcase classname='tests.test_cart' name='test_sum' time='2'>
             <failure message='assert 1 == 2'>def test_sum():\nlib/x.py:3:\ntests/test_cart.py:9: Error</failure>
             <error message='teardown'/>
           </testcase>
         </testsuite></testsuites>",
    );
    assert_eq!((&*failure(&run, 0).message, &*failure(&run, 0).output), ("cart_test.go:6: <nil>", "exit status 1"));
    assert!(failure(&run, 1).message.starts_with("assert 1 == 2\n\ndef test_sum"));
    assert!(failure(&run, 1).message.ends_with("\n\nteardown"));
    assert_eq!(failure(&run, 1).place.as_deref(), Some("tests/test_cart.py:9"));
    assert_eq!(run.wall_time, Some(Duration::from_secs(3)));
}

#[test]
fn surefire_s_reruns_tell_a_flake_from_a_failure() {
    let run = read(
        "<testsuite failures='1'>
           <testcase name='a' classname='x.CartTest' time='1,200.5'><flakyFailure message='late'>
             <stackTrace>Error: late\nat org.A.f(Assert.java:8)\nat x.CartTest.a(CartTest.java:20)</stackTrace>
             <system-out>first try</system-out>
           </flakyFailure></testcase>
           <testcase name='b'><error type='Null'/><rerunError message='again'/></testcase>
         </testsuite>",
    );
    assert_eq!(run.counts().to_string(), "1 failed, 0 passed, 1 flaky");
    assert_eq!(run.tests[0].wall_time, Duration::from_millis(1_200_500));
    assert_eq!((failure(&run, 0).place.as_deref(), &*failure(&run, 0).output), (Some("CartTest.java:20"), "first try"));
    assert_eq!((&*failure(&run, 1).message, &*failure(&run, 1).output), ("Null", "Rerun 1 failed too: again"));
}

#[test]
fn nested_suites_and_failures_outside_any_case_are_not_lost() {
    let run =
        read("<testsuite name='a'><testsuite name='b'><testcase name='c'/><error>boom</error></testsuite></testsuite>");
    assert_eq!(run.tests.iter().map(Test::key).collect::<Vec<_>>(), [("b", "c"), ("b", "b")]);
    assert_eq!(failure(&run, 1).message, "boom");
    assert!(!read("<testsuite tests='3' failures='1'/>").passed());
}

#[test]
fn other_xml_is_refused() {
    let error = read_junit(b"<?xml version='1.0'?>\n<project/>", Path::new("j.xml")).unwrap_err();
    assert_eq!(error.to_string(), "j.xml:2: not JUnit: expected <testsuites> or <testsuite>, found <project>");
}

fn run_with(text: &str) -> Run {
    let text = || text.to_owned();
    let failure = Box::new(Failure {
        message: text(),
        place: Some(text()),
        causes: vec![Cause { summary: text(), detail: text(), fixes: vec![text()] }],
        rerun: Some(text()),
        events: vec![Event { message: text(), count: 2, ..Event::default() }],
        pods: vec![Pod { name: text(), ..Pod::default() }],
        nodes: Vec::new(),
        output: text(),
    });
    let test = |outcome| Test {
        suite: text(),
        name: text(),
        outcome,
        wall_time: Duration::from_micros(1234),
        virtual_time: Some(Duration::from_secs(3600)),
        steps: vec![Step { text: text(), line: Some(4), ..Step::default() }],
        timeline: Timeline {
            samples: vec![Sample::default()],
            faults: vec![Fault { label: text(), ..Fault::default() }],
        },
    };
    let outcomes =
        [Outcome::Failed(failure.clone()), Outcome::Flaky(failure), Outcome::Skipped(text()), Outcome::Passed];
    Run {
        name: text(),
        started: "2026-01-02T03:04:05Z".parse().ok(),
        wall_time: Some(Duration::from_millis(1500)),
        revision: Some(text()),
        seed: Some(u64::MAX),
        tests: outcomes.map(test).into(),
        ..Run::default()
    }
}

#[test]
fn a_run_comes_back_whole_even_with_markup_in_every_text() {
    let run = run_with("\"/><testcase name='x'/>]]> &amp; <!-- é");
    assert_eq!(read(&to_xml(&run).unwrap()), run);
}

#[test]
fn other_readers_find_the_counts_the_cause_and_no_forbidden_character() {
    let written = to_xml(&run_with("\x1b[1mno\0 room\u{ffff}\x1b[0m")).unwrap();
    assert!(written.chars().all(text::is_printable));
    let root = xml::parse(written.as_bytes(), Path::new("j.xml")).unwrap().remove(0);
    let suite = &root.children[0];
    assert_eq!(["tests", "failures", "skipped"].map(|name| suite.attribute(name).unwrap()), ["4", "1", "1"]);
    let failure = suite.all(&["testcase"]).flat_map(|case| case.all(&["failure"])).next().unwrap();
    assert_eq!(failure.attribute("message"), Some("no room"));
    assert_eq!(failure.text, "no room\nAt: no room\nCause: no room\n  no room\nFix: no room\nRerun: no room");
}

#[test]
fn a_tab_in_the_output_still_parts_its_words() {
    assert_eq!(failure(&read(&to_xml(&run_with("a\tb")).unwrap()), 0).output, "a    b");
}

#[test]
fn long_details_are_spread_over_properties() {
    let test = Test { steps: vec![Step { text: "é".repeat(600_000), ..Step::default() }], ..Test::default() };
    let run = Run { tests: vec![test], ..Run::default() };
    let written = to_xml(&run).unwrap();
    assert_eq!(written.matches(super::TEST_PROPERTY).count(), 2);
    assert!(read(&written).tests == run.tests);
}
