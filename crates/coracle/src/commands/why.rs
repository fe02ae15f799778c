//! `coracle why`: the causes behind one object's trouble, or a whole cluster's.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use coracle_diagnose::{Explanation, Inquiry, Wanted};

use super::source::Source;
use crate::terminal;

pub const EXAMPLES: &str = "Examples:
  coracle why                            All that is stuck in the cluster
  coracle why deploy/web -n shop         Why a workload is not ready
  coracle why node/worker-1              Whether a drain would finish, and why the autoscaler keeps the node
  coracle why --from cluster-info-dump/  The same for a dump, or a -v=10 log";

#[derive(clap::Args)]
pub struct Args {
    /// KIND/NAME or KIND NAME, with kubectl's short names [default: the whole cluster]
    #[arg(value_name = "KIND/NAME", num_args = 0..=2)]
    object: Vec<String>,
    /// The object's namespace or, without an object, the only one to look at [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look at every namespace, as is done anyway without an object
    #[arg(short = 'A', long, hide = true, conflicts_with_all = ["namespace", "object"])]
    all_namespaces: bool,
    /// The form of the answer
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    #[command(flatten, next_help_heading = "Which cluster")]
    source: Source,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let explanation = runtime.block_on(explain(args))?;
    let text = match args.output {
        Output::Text => explanation.to_string(),
        Output::Json => serde_json::to_string_pretty(&explanation)? + "\n",
        Output::Yaml => serde_saphyr::to_string(&explanation)?,
    };
    terminal::print(&text)?;
    Ok(if explanation.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn explain(args: &Args) -> Result<Explanation> {
    if let [word] = &args.object[..]
        && Path::new(word).is_file()
    {
        bail!("{word} is a file: to read it as a dump, write --from before it");
    }
    let object = match Vec::from_iter(args.object.iter().flat_map(|word| word.split('/'))).as_slice() {
        [] | ["cluster"] => None,
        &[kind, name] if !kind.is_empty() && !name.is_empty() => Some((kind, name)),
        _ => bail!("name an object as KIND/NAME, such as pod/web-1 or deploy/web, and its namespace with -n"),
    };
    let reader = args.source.open().await?;
    let Some((kind, name)) = object.filter(|(kind, _)| !["ns", "namespace", "namespaces"].contains(kind)) else {
        let namespace = object.map(|(_, name)| name).or(args.namespace.as_deref());
        let mut inquiry = Inquiry::new(reader.snapshot(namespace.map_or(Wanted::Everything, Wanted::Namespace)).await?);
        return Ok(match namespace {
            Some(namespace) => inquiry.survey_namespace(namespace)?,
            None => inquiry.survey(""),
        });
    };
    let namespace = args.namespace.as_deref().or(reader.default_namespace());
    let wanted = Wanted::Object { kind, namespace: namespace.unwrap_or("default"), name };
    let mut inquiry = Inquiry::new(reader.snapshot(wanted).await?);
    let key = inquiry.find(kind, name, namespace)?;
    Ok(inquiry.about(&key))
}
