//! The top of the page: a run's result and figures.

use maud::{Markup, html};

use crate::{Run, duration, history::Mark};

pub fn verdict(run: &Run) -> (Mark, &'static str) {
    let counts = run.counts();
    match (run.passed(), counts.passed + counts.flaky) {
        (false, _) => (Mark::Failed, "Failed"),
        (true, 0) => (Mark::Skipped, "No tests ran"),
        (true, _) => (Mark::Passed, "Passed"),
    }
}

pub fn started(run: &Run) -> Option<String> {
    run.started.map(|started| started.strftime("%Y-%m-%d %H:%M UTC").to_string())
}

pub fn heading(run: &Run, runs: usize) -> Markup {
    let (mark, verdict) = verdict(run);
    let counts = run.counts();
    let figures = [
        (Mark::Failed, counts.failed, true),
        (Mark::Flaky, counts.flaky, false),
        (Mark::Passed, counts.passed, true),
        (Mark::Skipped, counts.skipped, false),
    ];
    let times = [("wall time", run.wall_time), ("virtual time", run.virtual_time())];
    let facts = [
        ("Result", run.bad_end.clone()),
        ("Started", started(run)),
        ("Revision", run.revision.clone()),
        ("Seed", run.seed.map(|seed| seed.to_string())),
    ];
    html! {
        header {
            div {
                p.origin { "coracle report" @if runs > 1 { " · the newest of " (runs) " runs" } }
                div.title { h1 { (run.name) } span.verdict.(mark.word()) { (verdict) } }
            }
            dl.figures {
                @for (mark, count, always) in figures {
                    @if always || count > 0 {
                        div.(if count > 0 { mark.word() } else { "skipped" }) { dt { (mark.word()) } dd { (count) } }
                    }
                }
                @for (name, time) in times {
                    @if let Some(time) = time { div { dt { (name) } dd { (duration(time)) } } }
                }
            }
            dl.facts {
                @for (name, value) in facts {
                    @if let Some(value) = value { div { dt { (name) } dd { (value) } } }
                }
                @for (name, value) in &run.properties { div { dt { (name) } dd { (value) } } }
            }
        }
    }
}
