//! Node: defaults, validation and columns.

use coracle_model::Resource;

use crate::kind::{Kind, Rules, Subresource};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["no".into()],
        subresources: vec![Subresource::Status],
        ..Kind::cluster_scoped("v1", "Node", Resource::NODES, Node)
    }
}

struct Node;

impl Rules for Node {}
