//! The benchmark's rows, their targets, and the table that compares the two sides.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tabwriter::TabWriter;

use super::{Args, Workload, dump, planning, pods, requests, resetting, writes};

/// What one side measured, in each row's unit.
pub type Figures = BTreeMap<Row, f64>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Row {
    Start,
    IdleMemory,
    Binding,
    LoadedMemory,
    Listing,
    Spreading,
    Writes,
    FanOut { connections: usize },
    Applies,
    OnePod,
    ManyPods,
    NodeMemory,
    ScaleUp,
    ScaleDown,
    Why { nodes: usize },
    WhyMemory { nodes: usize },
    Twin,
    TwinMemory,
    Play,
    Reset,
    Advance,
}

impl Row {
    pub fn title(self, args: &Args) -> String {
        match self {
            Self::Start => format!("Start until ready, median of {}", args.starts),
            Self::IdleMemory => "Memory, idle".to_owned(),
            Self::Binding => format!("Binding {} pods on {} nodes", args.pods, args.nodes),
            Self::LoadedMemory => "Memory after that".to_owned(),
            Self::Spreading => {
                let pods = Workload::Spread { replicas: args.nodes }.pods();
                format!("Binding {pods} pods with spread and anti-affinity")
            }
            Self::Writes => format!("{} durable creates of 1 KB, {} connections", args.writes, writes::CONNECTIONS),
            Self::Listing => format!("Listing those {} pods", args.pods),
            Self::FanOut { connections } => {
                format!("One write reaching {} watchers, {connections} connections", requests::WATCHERS)
            }
            Self::Applies => format!("Server-side apply, {} connections", requests::APPLIERS),
            Self::OnePod => format!("A real pod until Running, median of {}", pods::SINGLES),
            Self::ManyPods => format!("{} real pods until Running", pods::BATCH),
            Self::NodeMemory => "The node's memory with those (PSS)".to_owned(),
            Self::ScaleUp => format!("Planning a scale-up for {} pods", planning::PENDING_PODS),
            Self::ScaleDown => format!(
                "Planning a scale-down of {} nodes with {} pods each",
                planning::NODES,
                planning::PODS_ON_A_NODE
            ),
            Self::Why { nodes } => {
                format!("Explaining a dump of {nodes} nodes and {} pods", nodes * dump::PODS_ON_A_NODE)
            }
            Self::Play => "Playing 12 hours of 100 nodes and 1,000 pods, with churn".to_owned(),
            Self::Reset => format!("A reset after {} pods, median of {}", resetting::PODS, resetting::RESETS),
            Self::Advance => format!("Advancing 3 nodes and {} pods by a day", resetting::PODS),
            Self::Twin => {
                let nodes = super::twinning::NODES;
                format!("Starting a twin of {nodes} nodes and {} pods", nodes * dump::PODS_ON_A_NODE)
            }
            Self::TwinMemory => "Peak memory in starting that twin".to_owned(),
            Self::WhyMemory { nodes } => format!("Peak memory in explaining {nodes} nodes"),
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Start
            | Self::OnePod
            | Self::ManyPods
            | Self::ScaleUp
            | Self::ScaleDown
            | Self::Play
            | Self::Reset
            | Self::Advance
            | Self::Twin
            | Self::Why { .. } => {
                format!("{value:.0} ms")
            }
            Self::IdleMemory | Self::LoadedMemory | Self::NodeMemory | Self::WhyMemory { .. } | Self::TwinMemory => {
                format!("{value:.0} MB")
            }
            Self::Binding | Self::Spreading => format!("{value:.0} pods/s"),
            Self::Writes | Self::Applies => format!("{value:.0} writes/s"),
            Self::Listing | Self::FanOut { .. } => format!("{value:.1} ms"),
        }
    }

    /// How many times better coracle is.
    fn ratio(self, coracle: f64, upstream: f64) -> f64 {
        match self {
            Self::Binding | Self::Spreading | Self::Writes | Self::Applies => coracle / upstream,
            _ => upstream / coracle,
        }
    }

    fn target(self) -> Option<f64> {
        match self {
            Self::Start => Some(30.0),
            Self::Binding => Some(25.0),
            Self::IdleMemory | Self::Spreading | Self::Writes | Self::OnePod => Some(10.0),
            Self::LoadedMemory | Self::Listing | Self::FanOut { .. } | Self::Applies | Self::ManyPods => Some(5.0),
            Self::NodeMemory => Some(1.0),
            Self::ScaleUp | Self::ScaleDown | Self::Play | Self::Why { .. } | Self::WhyMemory { .. } => None,
            Self::Reset | Self::Advance => None,
            Self::Twin | Self::TwinMemory => None,
        }
    }
}

pub fn render(coracle: &Figures, upstream: &Figures, args: &Args) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "WORK\tCORACLE\tUPSTREAM\tBETTER BY\tTARGET")?;
    let rows: BTreeSet<Row> = coracle.keys().chain(upstream.keys()).copied().collect();
    for row in rows {
        let (ours, theirs) = (coracle.get(&row).copied(), upstream.get(&row).copied());
        let ratio = ours.zip(theirs).map(|(ours, theirs)| row.ratio(ours, theirs));
        let verdict = |target| match ratio {
            Some(ratio) if ratio >= target => format!("{target}x, met"),
            Some(_) => format!("{target}x, MISSED"),
            None => format!("{target}x"),
        };
        let cells = [
            ours.map(|value| row.show(value)),
            theirs.map(|value| row.show(value)),
            ratio.map(|ratio| format!("{ratio:.1}x")),
            row.target().map(verdict),
        ];
        writeln!(table, "{}\t{}", row.title(args), cells.map(|cell| cell.unwrap_or("-".to_owned())).join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn less_time_and_more_throughput_both_count_as_better() {
        let defaults = Args::augment_args(Command::new("bench")).get_matches_from(["bench"]);
        let coracle = Figures::from([(Row::Start, 100.0), (Row::LoadedMemory, 90.0), (Row::Writes, 3000.0)]);
        let upstream = Figures::from([(Row::Start, 3000.0), (Row::Writes, 2000.0)]);
        assert_eq!(
            render(&coracle, &upstream, &Args::from_arg_matches(&defaults).unwrap()).unwrap(),
            "\
WORK                                           CORACLE        UPSTREAM       BETTER BY  TARGET
Start until ready, median of 5                 100 ms         3000 ms        30.0x      30x, met
Memory after that                              90 MB          -              -          5x
20000 durable creates of 1 KB, 64 connections  3000 writes/s  2000 writes/s  1.5x       10x, MISSED
"
        );
    }
}
