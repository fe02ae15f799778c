//! What stands where envtest expects kube-apiserver.

use anyhow::{Result, bail};
use coracle_cluster::envtest::{Controllers, Envtest};
use tracing::Level;

use super::flags::Flags;
use super::{etcd, plan};

/// envtest would pass `--insecure-port` if a line started with it.
pub const HELP: &str = "coracle, in the place of kube-apiserver for envtest.

It acts on the flags below as upstream does. It warns of others, or refuses them.

  --bind-address, --secure-port, --cert-dir, --tls-cert-file, --tls-private-key-file
  --etcd-servers, --etcd-prefix
  --client-ca-file, --token-auth-file, --anonymous-auth, --authorization-mode
  --service-account-signing-key-file, --service-account-issuer, --api-audiences
  --enable-admission-plugins, --disable-admission-plugins
  --service-cluster-ip-range, --service-node-port-range
  --max-requests-inflight, --max-mutating-requests-inflight, -v";
pub const VERSION: &str = concat!("Kubernetes v1.34.3+coracle.", env!("CARGO_PKG_VERSION"));
const VARIABLE: &str = "CORACLE_ENVTEST";

pub async fn run(mut flags: Flags) -> Result<()> {
    let stop = super::told_to_stop()?;
    let controllers = match std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().as_ref() {
        "" | "api" => Controllers::None,
        "gc" => Controllers::Collectors,
        "cluster" => Controllers::All,
        other => bail!("{VARIABLE}={other}: must be api, gc or cluster"),
    };
    let level = if flags.value::<u32>("v")? >= Some(4) { Level::DEBUG } else { Level::INFO };
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    log.with_max_level(level).init();

    let keeping = etcd::keeping(&mut flags).await?;
    let envtest = Envtest::start(plan::from(flags, controllers)?, &keeping).await?;
    envtest.cluster.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    stop.await;
    envtest.stop().await;
    Ok(())
}
