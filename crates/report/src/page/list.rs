//! The tests that did not fail.

use maud::{Markup, html};

use super::{Context, evidence, plot, section};
use crate::{Outcome, Run, Test, duration, history::Mark, text::summary};

/// Longer lists start folded, which spares the browser their layout.
pub const UNFOLDED_TESTS: usize = 500;

pub fn passed_and_skipped(context: &Context, run: &Run) -> Markup {
    let list = |title, mark, unfolded| {
        let tests: Vec<_> = run.tests.iter().filter(|test| Mark::of(&test.outcome) == mark).collect();
        let rows = html! { div.panel { @for test in &tests { (row(context, test)) } } };
        section(title, tests.len(), tests.len() <= unfolded, rows)
    };
    html! {
        // With several runs, the grid has listed them already.
        (list("Passed", Mark::Passed, if context.has_history() { 0 } else { UNFOLDED_TESTS }))
        (list("Skipped", Mark::Skipped, 10))
    }
}

fn row(context: &Context, test: &Test) -> Markup {
    let cells = html! {
        (Mark::of(&test.outcome))
        (context.name(test.key()))
        @if let Outcome::Skipped(reason) = &test.outcome {
            @if !reason.is_empty() { " " small.reason { (summary(reason)) } }
        } @else {
            (plot::sparkline(test))
            (times(test))
        }
    };
    html! {
        @if test.steps.is_empty() && test.timeline.samples.is_empty() {
            div.test.row { (cells) }
        } @else {
            details.test {
                summary.row { (cells) }
                div.body { (plot::timeline(test)) (evidence::steps(&test.steps, context.allowance)) }
            }
        }
    }
}

pub fn times(test: &Test) -> Markup {
    html! {
        " "
        span.time {
            @if let Some(time) = test.virtual_time { span title="virtual time" { (duration(time)) } " in " }
            (duration(test.wall_time))
        }
    }
}
