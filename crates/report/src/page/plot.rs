//! A test's timeline as inline SVG: a band for each count, and a line for each fault.
//!
//! The curves stretch to the page's width. Text is placed by percentages, so it keeps its size.

use std::time::Duration;

use maud::{Markup, html};

use crate::{Fault, Sample, Test, duration};

/// The width of a curve in its own units. Samples within one unit share a vertical line.
const COLUMNS: u32 = 1000;
const SPARKLINE_COLUMNS: u32 = 100;
const FAULTS_LISTED: usize = 30;
/// In pixels: the room for the faults' numbers, a band with its label, and a curve.
const TOP: usize = 14;
const BAND: usize = 76;
const CURVE: usize = 46;

type Count = fn(&Sample) -> u32;

/// A class, a label, the count, and the larger count that is drawn behind it.
const BANDS: [(&str, &str, Count, Count); 3] = [
    ("nodes", "Ready nodes", |sample| sample.ready_nodes, |sample| sample.nodes),
    ("ready", "Ready pods", |sample| sample.ready_pods, |sample| sample.ready_pods),
    ("pending", "Pending pods", |sample| sample.pending_pods, |sample| sample.pending_pods),
];

struct Plot<'a> {
    samples: &'a [Sample],
    /// In seconds, and above zero.
    end: f64,
}

impl<'a> Plot<'a> {
    fn of(test: &'a Test) -> Option<Self> {
        let samples = &test.timeline.samples;
        let last = samples.iter().map(|sample| sample.at).max()?;
        let faults = test.timeline.faults.iter().map(|fault| fault.at);
        let end = faults.fold(last.max(test.virtual_time.unwrap_or(test.wall_time)), Duration::max);
        // The margin gives the last state some width.
        Some(Self { samples, end: end.as_secs_f64().max(1.0) * 1.02 })
    }

    fn share(&self, at: Duration) -> f64 {
        at.as_secs_f64() / self.end
    }

    fn column(&self, at: Duration, columns: u32) -> u32 {
        (self.share(at) * f64::from(columns)) as u32
    }

    fn percent(&self, at: Duration) -> String {
        format!("{:.2}%", 100.0 * self.share(at))
    }

    fn peak(&self, count: Count) -> u32 {
        self.samples.iter().map(count).max().unwrap_or_default()
    }

    /// A staircase with its base at 0 and counts above it, which in SVG is negative. It keeps every extreme.
    fn path(&self, count: Count, columns: u32) -> String {
        let column = |sample: &Sample| self.column(sample.at, columns);
        let mut path = String::new();
        let mut level = None;
        for samples in self.samples.chunk_by(|a, b| column(a) == column(b)) {
            let counts = || samples.iter().map(count);
            for next in [counts().min(), counts().max(), counts().next_back()].into_iter().flatten() {
                match level.replace(next) {
                    None => path += &format!("M{} -{next}", column(&samples[0])),
                    Some(previous) if previous != next => path += &format!("H{}V-{next}", column(&samples[0])),
                    Some(_) => {}
                }
            }
        }
        path + &format!("H{columns}")
    }

    fn curve(&self, count: Count, columns: u32) -> Markup {
        let path = self.path(count, columns);
        let start = self.samples.first().map_or(0, |first| self.column(first.at, columns));
        html! { path.area d={ (path) "V0H" (start) "Z" } {} path.edge d=(path) {} }
    }

    /// At most six round times.
    fn ticks(&self) -> impl Iterator<Item = Duration> {
        let round = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200];
        let days = (self.end / 6.0 / 86_400.0).ceil() as u64;
        let step = round.into_iter().find(|step| *step as f64 * 6.0 >= self.end).unwrap_or(days.saturating_mul(86_400));
        (0..6).map(move |tick| Duration::from_secs(step.saturating_mul(tick))).take_while(|at| self.share(*at) < 0.95)
    }
}

fn view_box(columns: u32, peak: u32) -> String {
    format!("0 -{0} {columns} {0}", peak.max(1))
}

pub fn timeline(test: &Test) -> Markup {
    let (Some(plot), Some(last)) = (Plot::of(test), test.timeline.samples.last()) else { return html! {} };
    let faults = &test.timeline.faults;
    let top = if faults.is_empty() { 0 } else { TOP };
    let bottom = top + BANDS.len() * BAND;
    html! {
        figure.timeline {
            svg width="100%" height=(bottom + 22) role="group" aria-label="Nodes and pods over time" {
                @for at in plot.ticks() {
                    @let x = plot.percent(at);
                    line.tick x1=(x) x2=(x) y1=(bottom) y2=(bottom + 5) {}
                    text x=(x) y=(bottom + 18) text-anchor=(if at.is_zero() { "start" } else { "middle" }) { (duration(at)) }
                }
                (fault_lines(&plot, faults, bottom))
                @for (index, (class, label, count, total)) in BANDS.into_iter().enumerate() {
                    @let (base, peak) = (top + (index + 1) * BAND, plot.peak(total).max(plot.peak(count)));
                    g.(class) {
                        line.tick x1="0" x2="100%" y1=(base) y2=(base) {}
                        svg y=(base - CURVE) height=(CURVE) viewBox=(view_box(COLUMNS, peak)) preserveAspectRatio="none" {
                            @if plot.samples.iter().any(|sample| total(sample) != count(sample)) {
                                path.total d=(plot.path(total, COLUMNS)) {}
                            }
                            (plot.curve(count, COLUMNS))
                        }
                        @if peak > 0 { text.scale x="-6" y=(base - CURVE + 4) { (peak) } }
                        text.scale x="-6" y=(base + 2) { "0" }
                        text y=(base - CURVE - 7) {
                            tspan.label { (label) }
                            tspan dx="8" {
                                (count(last)) @if total(last) != count(last) { " of " (total(last)) }
                                " at the end"
                            }
                        }
                    }
                }
            }
            @if !faults.is_empty() {
                figcaption {
                    @for (index, fault) in faults.iter().enumerate().take(FAULTS_LISTED) {
                        span { b { (index + 1) } (fault.label) " " small { (duration(fault.at)) } }
                    }
                    @if faults.len() > FAULTS_LISTED { small { "and " (faults.len() - FAULTS_LISTED) " more" } }
                }
            }
        }
    }
}

/// Faults that are close together share the number of the first, and those in one column share a line.
fn fault_lines(plot: &Plot, faults: &[Fault], bottom: usize) -> Markup {
    let mut numbered = None;
    let mut has_room = |share: f64| {
        let has_room = numbered.is_none_or(|last: f64| (share - last).abs() > 0.03);
        numbered = if has_room { Some(share) } else { numbered };
        has_room
    };
    let mut lines: Vec<_> = faults.iter().enumerate().collect();
    lines.dedup_by_key(|(_, fault)| plot.column(fault.at, COLUMNS));
    html! {
        @for (index, fault) in lines {
            @let x = plot.percent(fault.at);
            g.fault {
                title { (duration(fault.at)) ": " (fault.label) }
                line x1=(x) x2=(x) y1="18" y2=(bottom) {}
                @if index < FAULTS_LISTED && has_room(plot.share(fault.at)) {
                    circle cx=(x) cy="9" r="8" {}
                    text x=(x) y="13" text-anchor="middle" { (index + 1) }
                }
            }
        }
    }
}

/// Ready and pending pods, small enough for a row in a list.
pub fn sparkline(test: &Test) -> Markup {
    let Some(plot) = Plot::of(test) else { return html! {} };
    let pods = &BANDS[1..];
    let peak = pods.iter().map(|(_, _, count, _)| plot.peak(*count)).max().unwrap_or_default();
    html! {
        svg.sparkline viewBox=(view_box(SPARKLINE_COLUMNS, peak)) preserveAspectRatio="none" aria-hidden="true" {
            @for (class, _, count, _) in pods.iter().filter(|(_, _, count, _)| plot.peak(*count) > 0) {
                g.(class) { (plot.curve(*count, SPARKLINE_COLUMNS)) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timeline;

    fn samples(counts: impl IntoIterator<Item = (u64, u32)>) -> Vec<Sample> {
        let sample = |(at, pending_pods)| Sample { at: Duration::from_secs(at), pending_pods, ..Sample::default() };
        counts.into_iter().map(sample).collect()
    }

    #[test]
    fn a_spike_within_one_column_is_kept() {
        let samples = samples((0..1000).map(|at| (at, if at == 512 { 90 } else { 2 })));
        assert_eq!(
            Plot { samples: &samples, end: 1000.0 }.path(|sample| sample.pending_pods, 10),
            "M0 -2H5V-90H5V-2H10"
        );
    }

    #[test]
    fn ticks_are_round_times() {
        let ticks = |end| Plot { samples: &[], end }.ticks().map(duration).collect::<Vec<_>>();
        assert_eq!(ticks(1250.0), ["0s", "5m", "10m", "15m"]);
        assert_eq!(ticks(700_000.0), ["0s", "48h", "96h", "144h"]);
    }

    #[test]
    fn no_time_and_endless_time_both_give_a_plot() {
        for at in [0, u64::MAX] {
            let test =
                Test { timeline: Timeline { samples: samples([(at, 0)]), faults: Vec::new() }, ..Test::default() };
            let svg = timeline(&test).into_string();
            assert!(svg.contains("H1000") && !svg.contains("NaN"), "{svg}");
        }
    }
}
