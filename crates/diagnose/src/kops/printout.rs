//! The cluster's name and its table of groups, in what `kops validate cluster` printed.

use coracle_model::Labels;
use serde_json::json;

use super::Manifest;
use crate::Group;

const ROLES: [&str; 5] = ["Master", "ControlPlane", "APIServer", "Node", "Bastion"];
const NAME_OPENINGS: [&str; 2] = ["Validating cluster ", "Using cluster from kubectl context: "];

#[derive(Default)]
pub struct Printout {
    pub cluster: Option<String>,
    /// Of the last table: `--wait` prints one for each try.
    pub groups: Vec<Group>,
    in_table: bool,
}

impl Printout {
    pub fn read(&mut self, line: &str) {
        match line.trim() {
            "INSTANCE GROUPS" => (self.in_table, self.groups) = (true, Vec::new()),
            "NODE STATUS" => self.in_table = false,
            row if self.in_table => self.groups.extend(group(row)),
            _ => {}
        }
        if let Some(name) = NAME_OPENINGS.iter().find_map(|opening| line.trim().strip_prefix(opening)) {
            self.cluster = Some(name.to_owned());
        }
    }
}

fn group(row: &str) -> Option<Group> {
    let is_size = |word: &str| word == "-" || word.parse::<usize>().is_ok();
    let words = Vec::from_iter(row.split_whitespace());
    let (name, role, machine_types, min, max, subnets) = match words[..] {
        [name, role, min, max, ref rest @ ..] if is_size(min) && is_size(max) => (name, role, "", min, max, rest),
        [name, role, types, min, max, ref rest @ ..] if is_size(min) && is_size(max) => {
            (name, role, types, min, max, rest)
        }
        _ => return None,
    };
    let spec = json!({
        "role": ROLES.iter().find(|known| **known == role)?,
        "machineType": machine_types,
        "subnets": Vec::from_iter(subnets.iter().flat_map(|names| names.split(','))),
    });
    let mut group = Manifest::of(&json!({"metadata": {"name": name}, "spec": spec})).ok()?.to_group();
    group.bounds = min.parse().ok().zip(max.parse().ok());
    // The table says nothing of labels.
    group.machine.node_labels = Labels::default();
    Some(group)
}
