//! The grid of tests by runs, and one test's history.

use maud::{Markup, html};

use super::{Context, failure_id, heading, list::UNFOLDED_TESTS, section};
use crate::{
    duration,
    history::{Cell, Mark, Row, Trend},
};

type Entry<'a> = (&'a (&'a str, &'a str), &'a Row);

/// Tests that no run ran are left out.
pub fn grid(context: &Context) -> Markup {
    let mut rows: Vec<_> = context.history.iter().filter(|(_, row)| row.trend != Trend::NeverRun).collect();
    rows.sort_by_key(|(_, row)| row.trend);
    let (troubled, steady) = rows.split_at(rows.partition_point(|(_, row)| row.trend != Trend::Passing));
    html! {
        @if steady.len() <= UNFOLDED_TESTS / 10 {
            (section("Tests by runs", rows.len(), true, table(context, &rows)))
        } @else {
            (section("Tests by runs", troubled.len(), true, table(context, troubled)))
            (section("Tests by runs: never failed", steady.len(), false, table(context, steady)))
        }
        (runs(context))
    }
}

fn table(context: &Context, rows: &[Entry]) -> Markup {
    html! {
        div.panel.scroll tabindex="0" {
            table.grid {
                thead { tr {
                    th scope="col" { "Oldest run first" }
                    @for (index, run) in context.runs.iter().enumerate() {
                        th scope="col" title=(run.name) { (index + 1) }
                    }
                } }
                tbody {
                    @for (key, row) in rows {
                        tr.test {
                            th scope="row" { (context.name(**key)) " " (tag(context, row.trend)) }
                            @for (run, each) in row.cells.iter().enumerate() { td { (cell(context, run, each)) } }
                        }
                    }
                }
            }
        }
    }
}

fn cell(context: &Context, run: usize, cell: &Cell) -> Markup {
    let word = cell.mark.word();
    html! {
        @if cell.mark >= Mark::Flaky {
            @let label = format!("{word} in {}", context.runs[run].name);
            a.mark.(word) href={ "#" (failure_id(run, cell.test)) } title=(label) aria-label=(label) {}
        } @else {
            (cell.mark)
        }
    }
}

/// The key to the grid's columns.
fn runs(context: &Context) -> Markup {
    html! {
        details.runs open[context.runs.len() <= 20] {
            summary { h2 { "Runs" } span.count { (context.runs.len()) } }
            div.panel.scroll tabindex="0" {
                table {
                    @for (index, run) in context.runs.iter().enumerate().rev() {
                        tr {
                            td.time { (index + 1) }
                            td { (heading::verdict(run).0) }
                            td { (run.name) }
                            td.wide { (run.counts()) @if let Some(end) = &run.bad_end { " " span.tag { (end) } } }
                            td { code { (run.revision.as_deref().unwrap_or_default()) } }
                            td.time { (heading::started(run).unwrap_or_default()) }
                            td.time { (run.wall_time.map(duration).unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }
}

pub fn strip(context: &Context, row: &Row) -> Markup {
    let count = |least| row.cells.iter().filter(|cell| cell.mark >= least).count();
    html! {
        div.strip {
            @for (run, each) in row.cells.iter().enumerate() { (cell(context, run, each)) }
            small { "failed in " (count(Mark::Flaky)) " of " (count(Mark::Passed)) " runs" }
        }
    }
}

pub fn tag(context: &Context, trend: Trend) -> Markup {
    let (mark, text) = match trend {
        Trend::Flaky => (Mark::Flaky, "flaky"),
        Trend::Broken => (Mark::Failed, "newly failing"),
        Trend::Failing if context.has_history() => (Mark::Failed, "always failing"),
        Trend::Fixed => (Mark::Passed, "fixed"),
        Trend::Failing | Trend::Passing | Trend::NeverRun => return html! {},
    };
    html! { span.tag.(mark.word()) { (text) } }
}
