//! A failure's lines: steps, events, pods, nodes and output.

use maud::{Markup, html};

use crate::{
    Failure, Step, StepOutcome, duration,
    history::Mark,
    text::{cut_middle, plain},
};

/// Larger tables start folded.
const UNFOLDED_ROWS: usize = 40;

/// How much of each failure the page shows. It shrinks as failures multiply, so that the page stays quick.
#[derive(Clone, Copy)]
pub struct Allowance {
    output_bytes: usize,
    rows: usize,
}

impl Allowance {
    pub fn for_each_of(failures: usize) -> Self {
        let share = |total: usize| total / failures.max(1);
        Self { output_bytes: share(8 << 20).clamp(4 << 10, 256 << 10), rows: share(20_000).clamp(20, 2_000) }
    }

    pub fn message_bytes(self) -> usize {
        self.output_bytes.min(16 << 10)
    }

    /// Whether the failure's message and output are shown whole.
    pub fn covers(self, failure: &Failure) -> bool {
        failure.message.len() <= self.message_bytes() && failure.output.len() <= self.output_bytes
    }
}

pub fn steps(steps: &[Step], allowance: Allowance) -> Markup {
    let rows = latest(steps, allowance.rows, |step| step.outcome == StepOutcome::Failed);
    let row = |step: &&Step| {
        let mark = match step.outcome {
            StepOutcome::Passed => Mark::Passed,
            StepOutcome::Failed => Mark::Failed,
            StepOutcome::NotReached => Mark::Skipped,
        };
        html! {
            tr.line.bad[mark == Mark::Failed].unreached[mark == Mark::Skipped] {
                td { (mark) }
                td.time { @if let Some(at) = step.at { (duration(at)) } " " }
                td.wide { (step.text) " " }
                td.time { @if let Some(line) = step.line { "line " (line) } }
            }
        }
    };
    table("Steps", &[], steps.len(), rows.iter().map(row).collect())
}

/// Empty if the failure has none of them.
pub fn tables(failure: &Failure, allowance: Allowance) -> Markup {
    let events = latest(&failure.events, allowance.rows, |event| event.warning).into_iter().map(|event| {
        let count = if event.count > 1 { format!(" (×{})", event.count) } else { String::new() };
        row(event.warning, &[&event.time, &event.object, &event.reason], &format!("{}{count}", event.message))
    });
    let pods = unhealthy_first(&failure.pods, allowance.rows, |pod| pod.healthy);
    let pods = pods.map(|pod| row(!pod.healthy, &[&pod.name, &pod.node, &pod.status], &pod.detail));
    let nodes = unhealthy_first(&failure.nodes, allowance.rows, |node| node.healthy);
    let nodes = nodes.map(|node| row(!node.healthy, &[&node.name, &node.status], &node.detail));
    let output = plain(&cut_middle(&failure.output, allowance.output_bytes));
    let lines = failure.output.lines().count();
    html! {
        (table("Events", &["Time", "Object", "Reason", "Message"], failure.events.len(), events.collect()))
        (table("Pods", &["Name", "Node", "Status", "Detail"], failure.pods.len(), pods.collect()))
        (table("Nodes", &["Name", "Status", "Detail"], failure.nodes.len(), nodes.collect()))
        @if lines > 0 {
            details.lines open[lines <= UNFOLDED_ROWS] {
                summary { h3 { "Output" } span.count { (lines) } }
                div.scroll.log tabindex="0" { @for line in output.lines() { div.line { (line) } } }
            }
        }
    }
}

/// The last `limit` items in their order, where those that matter displace those that do not.
fn latest<T>(items: &[T], limit: usize, matters: impl Fn(&T) -> bool) -> Vec<&T> {
    let mut chosen: Vec<_> = items.iter().enumerate().rev().collect();
    chosen.sort_by_key(|(_, item)| !matters(item));
    chosen.truncate(limit);
    chosen.sort_by_key(|(index, _)| *index);
    chosen.into_iter().map(|(_, item)| item).collect()
}

fn unhealthy_first<T>(items: &[T], limit: usize, healthy: fn(&T) -> bool) -> impl Iterator<Item = &T> {
    items.iter().filter(move |item| !healthy(item)).chain(items.iter().filter(move |item| healthy(item))).take(limit)
}

/// The spaces keep the cells' words apart for the filter.
fn row(bad: bool, short: &[&str], long: &str) -> Markup {
    html! { tr.line.bad[bad] { @for cell in short { td { (cell) " " } } td.wide { (long) } } }
}

fn table(title: &str, columns: &[&str], total: usize, rows: Vec<Markup>) -> Markup {
    let is_steps = columns.is_empty();
    html! {
        @if total > 0 {
            details.lines open[is_steps || total <= UNFOLDED_ROWS] {
                summary { h3 { (title) } span.count { (total) } }
                div.scroll.steps[is_steps] tabindex="0" {
                    table {
                        @if !is_steps { thead { tr { @for column in columns { th scope="col" { (column) } } } } }
                        tbody { @for row in &rows { (row) } }
                    }
                }
                @if rows.len() < total { p.note { (total - rows.len()) " more are left out." } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_long_keeps_what_matters_and_what_came_last() {
        assert_eq!(latest(&[1, -2, 3, 4, 5], 3, |item| *item < 0), [&-2, &4, &5]);
        assert_eq!(unhealthy_first(&[1, 2, -3], 2, |item| *item > 0).collect::<Vec<_>>(), [&-3, &1]);
    }
}
