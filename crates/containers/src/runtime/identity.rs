//! What a local Node says of itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use coracle_node::runtime::{AddressPlan, Identity, NodeImage};

use super::{Parts, supervisor};
use crate::images::Image;
use crate::network::Range;

/// A kubelet's default.
const MOST_IMAGES: usize = 50;

pub fn of_this_machine(parts: &Parts) -> Identity {
    let range = parts.network.range();
    let (first_node, first_pods) = range.node(1).unwrap_or((range.host(), range.net()));
    Identity {
        os_image: "coracle (local)".into(),
        kernel_version: rustix::system::uname().release().to_string_lossy().into(),
        architecture: Some(match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        }),
        version: format!("coracle-{}://{}", parts.engine.runtime_name(), env!("CARGO_PKG_VERSION")).into(),
        node_labels: Vec::new(),
        addresses: AddressPlan { first_node, first_pod_range: first_pods.network(), nodes: Range::MAX_NODES.into() },
        usage_window: supervisor::USAGE_WINDOW,
    }
}

/// Each once, with all its names.
pub fn largest_images(images: Vec<Image>) -> Vec<NodeImage> {
    let mut by_id = BTreeMap::<_, NodeImage>::new();
    for Image { id, name, repo_digest, size, .. } in images {
        let listed = by_id.entry(id.clone()).or_default();
        listed.size_bytes = size;
        for name in [repo_digest, name] {
            if name != id && !listed.names.contains(&name) {
                listed.names.push(name);
            }
        }
    }
    let mut listed = Vec::from_iter(by_id.into_values());
    listed.sort_by_key(|image| Reverse(image.size_bytes));
    listed.truncate(MOST_IMAGES);
    listed
}
