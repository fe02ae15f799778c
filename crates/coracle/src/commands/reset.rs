//! `coracle reset`: the saved points of the cluster in a kubeconfig.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use coracle_model::time;
use coracle_server::controls::{FIRST_POINT, POINTS, Point, RESET};
use http::Method;
use tabwriter::TabWriter;

use super::node::ClusterChoice;

pub const EXAMPLES: &str = "Examples:
  coracle reset                     Back to how `up` left the cluster
  coracle reset --save              From now on, back to here
  coracle reset --save installed    Save a point by name...
  coracle reset installed           ...and return to it

Points are kept in memory, until the cluster stops.";

#[derive(clap::Args)]
pub struct Args {
    /// The point [default: the one that was saved without a name or, if there is none, `up`]
    point: Option<String>,
    /// Save the cluster as it is now, instead
    #[arg(long, group = "instead")]
    save: bool,
    /// Drop the point, instead
    #[arg(long, group = "instead")]
    forget: bool,
    /// List the points, instead
    #[arg(long, group = "instead", conflicts_with = "point")]
    list: bool,
    #[command(flatten)]
    cluster: ClusterChoice,
}

pub fn run(args: Args) -> Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(act(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn act(Args { point, save, forget, list, cluster }: Args) -> Result<()> {
    let mut routes = cluster.own_routes().await?;
    if list {
        return print_table(&routes.ask::<Vec<_>>(Method::GET, POINTS, None).await?);
    }
    let (method, path, deed) = match (save, forget) {
        (true, _) => (Method::POST, POINTS, "Saved"),
        (_, true) => (Method::DELETE, POINTS, "Forgot"),
        _ => (Method::POST, RESET, "Returned to"),
    };
    let Point { name, objects, .. } = routes.ask(method, path, point.as_deref().map(|it| ("name", it))).await?;
    let point =
        if name == FIRST_POINT { "how `up` left the cluster".to_owned() } else { format!("the point {name:?}") };
    Ok(writeln!(io::stdout(), "{deed} {point}, with {objects} objects.")?)
}

fn print_table(points: &[Point]) -> Result<()> {
    let mut table = TabWriter::new(io::stdout()).padding(3);
    writeln!(table, "NAME\tSAVED\tREVISION\tOBJECTS")?;
    for Point { name, saved_at, revision, objects } in points {
        writeln!(table, "{name}\t{}\t{revision}\t{objects}", time::format(*saved_at))?;
    }
    Ok(table.flush()?)
}
