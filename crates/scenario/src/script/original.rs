//! The dump that a scenario's cluster is a twin of.

use std::path::Path;
use std::sync::Arc;

use coracle_api::custom::DEFINITIONS;
use coracle_cluster::Twin;

use crate::flaw::Flaw;
use crate::site::Site;

/// `site` learns the dump's custom kinds.
pub fn read(scenario: &Path, written: &str, nodes: Option<u32>, site: &mut Site) -> Result<Arc<Twin>, Flaw> {
    if site.live_nodes.is_some() {
        return Err(Flaw::at("from", "a twin is a fresh cluster, so this cannot be played on a live one"));
    } else if nodes.is_some() {
        return Err(Flaw::at("nodes", "a twin has the nodes of its original"));
    }
    let path = scenario.parent().unwrap_or(scenario).join(written);
    // `-` would be standard input.
    if !path.exists() || path == Path::new("-") {
        return Err(Flaw::at("from", format!("there is no file {}", path.display())));
    }
    let twin = Twin::from_dumps(&[path]).map_err(|error| {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        Flaw::at("from", format!("{error}{}", cause.unwrap_or_default()))
    })?;
    twin.objects.iter().filter(|it| it.key.resource == DEFINITIONS).for_each(|it| site.learn(&it.to_value()));
    Ok(Arc::new(twin))
}
