//! The HTML report: one page that needs nothing else, with the newest run's failures first.
//!
//! maud escapes every text. Behind that, the content security policy admits only the page's own style and script.

mod card;
mod evidence;
mod grid;
mod heading;
mod list;
mod plot;

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};
use ring::digest::{SHA256, digest};

use crate::{
    Failure, Run, Test,
    history::{History, Mark, history},
    likeness::signature,
    text::{plain, summary},
};
use evidence::Allowance;

pub const GENERATOR: &str = "coracle report";
pub const LOG_FOLDER: &str = "coracle-logs";

const STYLE: &str = include_str!("../assets/page.css");
const SCRIPT: &str = include_str!("../assets/page.js");
/// With more failures than this, only the first starts unfolded.
const UNFOLDED_FAILURES: usize = 3;

pub struct Page {
    pub html: String,
    /// The files that it links to in [`LOG_FOLDER`], by name.
    pub logs: Vec<(String, String)>,
}

/// A failure, and where it happened.
#[derive(Clone, Copy)]
struct Occurrence<'a> {
    run: usize,
    index: usize,
    test: &'a Test,
    failure: &'a Failure,
}

impl Occurrence<'_> {
    fn id(&self) -> String {
        failure_id(self.run, self.index)
    }

    fn log_name(&self) -> String {
        format!("{}.txt", self.id())
    }
}

fn failure_id(run: usize, test: usize) -> String {
    format!("failure-{}-{}", run + 1, test + 1)
}

/// What the parts of the page share.
struct Context<'a> {
    runs: &'a [Run],
    history: History<'a>,
    allowance: Allowance,
    /// Tests are of several suites, so their names alone do not do.
    names_suites: bool,
}

impl Context<'_> {
    fn has_history(&self) -> bool {
        self.runs.len() > 1
    }

    fn name(&self, (suite, name): (&str, &str)) -> Markup {
        html! { span.name { (name) @if self.names_suites { " " small { (suite) } } } }
    }
}

impl Render for Mark {
    fn render(&self) -> Markup {
        html! { span.mark.(self.word()) role="img" aria-label=(self.word()) {} }
    }
}

pub fn render(runs: &[Run]) -> Page {
    let nothing = Run::default();
    let newest = runs.last().unwrap_or(&nothing);
    let failures = occurrences(runs);
    let history = history(runs);
    let suite = |entry: Option<(&(&str, &str), _)>| entry.map(|(key, _)| key.0.to_owned());
    let names_suites = suite(history.first_key_value()) != suite(history.last_key_value());
    let context = Context { runs, history, allowance: Allowance::for_each_of(failures.len()), names_suites };
    let (current, earlier) = failures.split_at(failures.partition_point(|failure| failure.run + 1 == runs.len()));
    let unfolded = if current.len() > UNFOLDED_FAILURES { 1 } else { current.len() };

    let body = html! {
        (heading::heading(newest, runs.len()))
        main.scope {
            (filter("test", "Filter tests"))
            (section("Failures", current.len(), true, html! {
                @for (index, failure) in current.iter().enumerate() { (card::card(&context, failure, index < unfolded)) }
            }))
            (like_failures(&context, &failures))
            @if context.has_history() { (grid::grid(&context)) }
            (section("Failures in earlier runs", earlier.len(), earlier.len() <= 20, html! {
                @for failure in earlier { (card::card(&context, failure, false)) }
            }))
            (list::passed_and_skipped(&context, newest))
        }
    };
    let too_long = failures.iter().filter(|each| !context.allowance.covers(each.failure));
    let whole = |failure: &Failure| plain(&format!("{}\n\n{}", failure.message, failure.output));
    Page {
        html: document(&format!("{}: {}", heading::verdict(newest).1, newest.name), &body).into_string(),
        logs: too_long.map(|each| (each.log_name(), whole(each.failure))).collect(),
    }
}

/// The newest run's first, and in each run the flakes last.
fn occurrences(runs: &[Run]) -> Vec<Occurrence<'_>> {
    let mut all = Vec::new();
    for (run, Run { tests, .. }) in runs.iter().enumerate() {
        for (index, test) in tests.iter().enumerate() {
            all.extend(test.outcome.failure().map(|failure| Occurrence { run, index, test, failure }));
        }
    }
    all.sort_by_key(|each| std::cmp::Reverse((each.run, Mark::of(&each.test.outcome))));
    all
}

fn document(title: &str, body: &Markup) -> Markup {
    // A browser hashes what it has parsed, which has no carriage returns.
    let [style, script] = [STYLE, SCRIPT].map(|source| source.replace('\r', ""));
    let hash = |source: &str| BASE64_STANDARD.encode(digest(&SHA256, source.as_bytes()));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'",
        hash(&style),
        hash(&script),
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="generator" content=(GENERATOR);
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                // Without an icon, a browser asks the server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(style)) }
            }
            body { (body) script type="module" { (PreEscaped(script)) } }
        }
    }
}

/// A text filter over the elements of class `item` in the nearest `.scope`. The script reveals it.
fn filter(item: &str, label: &str) -> Markup {
    html! {
        div.filter hidden {
            input type="search" data-filter=(item) placeholder=(label) aria-label=(label) autocomplete="off";
            output {}
        }
    }
}

/// A part of the page with `count` tests in it, or nothing if there are none.
fn section(title: &str, count: usize, open: bool, content: Markup) -> Markup {
    html! {
        @if count > 0 {
            details.tests open[open] {
                summary { h2 { (title) } span.count { (count) } }
                (content)
            }
        }
    }
}

fn like_failures(context: &Context, failures: &[Occurrence]) -> Markup {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for each in failures {
        if let Some(signature) = signature(each.failure) {
            groups.entry(signature).or_default().push(each);
        }
    }
    let mut groups: Vec<_> = groups.into_values().filter(|group| group.len() > 1).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let content = html! {
        div.panel {
            @for group in &groups {
                details.test.group {
                    summary.row {
                        span.times { (group.len()) "×" }
                        code.name { (summary(&group[0].failure.message)) }
                    }
                    ul {
                        @for each in group {
                            li {
                                a href={ "#" (each.id()) } { (context.name(each.test.key())) }
                                @if context.has_history() { " " small { (context.runs[each.run].name) } }
                            }
                        }
                    }
                }
            }
        }
    };
    section("Like failures", groups.len(), true, content)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cause, Event, Fault, Node, Outcome, Pod, Sample, Step, Timeline};

    fn failed(name: &str, message: &str) -> Test {
        let failure = Failure { message: message.to_owned(), ..Failure::default() };
        Test { name: name.to_owned(), outcome: Outcome::Failed(Box::new(failure)), ..Test::default() }
    }

    #[test]
    fn every_text_stays_text() {
        let text = || "\"'></title></script><x-evil onclick=1>".to_owned();
        let failure = Failure {
            message: text(),
            place: Some(text()),
            causes: vec![Cause { summary: text(), detail: text(), fixes: vec![text()] }],
            rerun: Some(text()),
            events: vec![Event { time: text(), object: text(), reason: text(), message: text(), ..Event::default() }],
            pods: vec![Pod { name: text(), node: text(), status: text(), healthy: false, detail: text() }],
            nodes: vec![Node { name: text(), status: text(), healthy: false, detail: text() }],
            output: text(),
        };
        let faults = vec![Fault { label: text(), ..Fault::default() }];
        let test = |(suite, outcome): (u8, _)| Test {
            suite: format!("{}{suite}", text()),
            name: text(),
            outcome,
            steps: vec![Step { text: text(), ..Step::default() }],
            timeline: Timeline { samples: vec![Sample::default()], faults: faults.clone() },
            ..Test::default()
        };
        let outcomes = [Outcome::Failed(Box::new(failure)), Outcome::Skipped(text()), Outcome::Passed];
        let run = Run {
            name: text(),
            revision: Some(text()),
            bad_end: Some(text()),
            properties: vec![(text(), text())],
            tests: (0..).zip(outcomes).map(test).collect(),
            ..Run::default()
        };
        let html = render(&[run.clone(), run]).html;
        assert!(html.contains("&lt;x-evil") && !html.contains("<x-evil") && !html.contains("\"'"));
    }

    #[test]
    fn like_failures_of_all_runs_link_to_their_cards() {
        let run = |tests| Run { tests, ..Run::default() };
        let runs = [
            run(vec![failed("a", "pod web-1 is late"), failed("b", "other")]),
            run(vec![failed("c", "pod db-0 is late")]),
        ];
        let html = render(&runs).html;
        let group = html.split_once("2×").unwrap().1.split_once("</ul>").unwrap().0;
        let ids = ["failure-1-1", "failure-1-2", "failure-2-1"];
        assert_eq!(ids.map(|id| group.contains(&format!("href=\"#{id}\""))), [true, false, true]);
        assert_eq!(ids.map(|id| html.matches(&format!("id=\"{id}\"")).count()), [1; 3]);
    }

    #[test]
    fn the_commands_of_a_fix_stand_apart_from_its_advice() {
        let causes = vec![Cause { fixes: vec!["Heal it\nheal <a>\nwait".into(), "Wait".into()], ..Cause::default() }];
        let outcome = Outcome::Failed(Box::new(Failure { causes, ..Failure::default() }));
        let html = render(&[Run { tests: vec![Test { outcome, ..Test::default() }], ..Run::default() }]).html;
        assert!(html.contains("<li>Heal it<pre>heal &lt;a&gt;\nwait</pre></li><li>Wait</li>"), "{html}");
    }

    #[test]
    fn a_run_in_which_nothing_ran_has_not_passed() {
        assert!(render(&[Run::default()]).html.contains("<title>No tests ran"));
    }
}
