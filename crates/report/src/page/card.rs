//! One failure: what went wrong, why, and how to see it again.

use maud::{Markup, html};

use super::{Context, LOG_FOLDER, Occurrence, evidence, filter, grid, list, plot};
use crate::{
    Cause,
    history::Mark,
    text::{cut_middle, plain, summary},
};

pub fn card(context: &Context, occurrence: &Occurrence, open: bool) -> Markup {
    let Occurrence { run, test, failure, .. } = *occurrence;
    let (mark, allowance) = (Mark::of(&test.outcome), context.allowance);
    let row = context.history.get(&test.key());
    let evidence = evidence::tables(failure, allowance);
    html! {
        details.test.card.(mark.word()) id=(occurrence.id()) open[open] {
            summary.row {
                (mark)
                span.name {
                    b { (context.name(test.key())) }
                    @if run + 1 < context.runs.len() { " " span.tag { (context.runs[run].name) } }
                    @if let Some(row) = row { " " (grid::tag(context, row.trend)) }
                    " " code.gist { (summary(&failure.message)) }
                }
                (list::times(test))
            }
            div.body.scope {
                div.failure {
                    @if let Some(place) = &failure.place { code.place { (place) } }
                    pre tabindex="0" {
                        @if failure.message.is_empty() { "The failure has no message." }
                        (plain(&cut_middle(&failure.message, allowance.message_bytes())))
                    }
                }
                @for each in &failure.causes { (cause(each)) }
                @if let Some(command) = &failure.rerun {
                    div.rerun { h3 { "Rerun" } code { (command) } button type="button" hidden { "Copy" } }
                }
                @if let Some(row) = row.filter(|_| context.has_history()) {
                    div.past { h3 { "History" } (grid::strip(context, row)) }
                }
                (plot::timeline(test))
                @if !test.steps.is_empty() || !evidence.0.is_empty() { (filter("line", "Filter this failure’s lines")) }
                (evidence::steps(&test.steps, allowance))
                (evidence)
                @if !allowance.covers(failure) {
                    p.note {
                        "Long text is cut in the middle. "
                        a href={ (LOG_FOLDER) "/" (occurrence.log_name()) } { "Open the whole log" }
                    }
                }
            }
        }
    }
}

fn cause(cause: &Cause) -> Markup {
    html! {
        div.cause {
            h3 { "Cause" }
            div {
                p { b { (cause.summary) } }
                @if !cause.detail.is_empty() { pre { (cause.detail) } }
            }
            @if !cause.fixes.is_empty() {
                h3 { "Fix" }
                ul {
                    @for fix in &cause.fixes {
                        @let (advice, commands) = fix.split_once('\n').unwrap_or((fix, ""));
                        li { (advice) @if !commands.is_empty() { pre { (commands) } } }
                    }
                }
            }
        }
    }
}
