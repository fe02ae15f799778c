//! A small real CSI driver, which the interop tests run in pods. A volume is a folder under `/data`, or a given device.
//!
//! It prints each call. A class's parameters, or an inline volume's attributes, make it misbehave.

mod controller;
mod messages;
mod node;
mod transport;

use anyhow::Result;

pub const NAME: &str = "folders.example.com";
pub const TOPOLOGY_KEY: &str = "folders.example.com/node";
pub const DATA: &str = "/data";

#[derive(clap::Subcommand)]
pub enum Part {
    /// The node plugin, and its registrar
    Node {
        node: String,
        #[arg(default_value = "1.0.0")]
        version: String,
    },
    /// What the sidecars and the controller plugin do together
    Controller,
}

pub async fn run(part: Part) -> Result<()> {
    match part {
        Part::Node { node, version } => node::run(node, version).await,
        Part::Controller => controller::run().await,
    }
}
