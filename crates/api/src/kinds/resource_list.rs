//! Maps from the names of resources to quantities, such as a container's limits.

use coracle_model::Quantity;
use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use crate::validation::Field;

/// Those that count things, and so are whole numbers.
const COUNTED: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];
const MEASURED: [&str; 3] = ["cpu", "ephemeral-storage", "memory"];

/// Zero where there is none.
pub fn amount(quantity: &Value) -> Quantity {
    quantity.text().parse().unwrap_or_default()
}

pub fn amounts(list: &Value) -> impl Iterator<Item = (&str, Quantity)> {
    list.members().map(|(name, quantity)| (name.as_str(), amount(quantity)))
}

/// Rounds each quantity up to a thousandth.
pub fn round(list: &mut Value) {
    for quantity in list.as_object_mut().into_iter().flat_map(|list| list.values_mut()) {
        let exact = amount(quantity);
        if exact != exact.rounded_up_to_millis() {
            *quantity = exact.rounded_up_to_millis().to_string().into();
        }
    }
}

pub fn round_requirements(requirements: &mut Value) {
    for side in ["limits", "requests"] {
        requirements.get_mut(side).into_iter().for_each(round);
    }
}

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// Whether a pod as a whole may ask for it.
pub fn is_pod_level(name: &str) -> bool {
    name == "cpu" || name == "memory" || is_huge_pages(name)
}

/// Whether Kubernetes itself defines it.
pub fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Whether a device plugin or an operator may define it.
pub fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.") && names::qualified_name(&format!("requests.{name}")).is_empty()
}

pub fn is_standard(name: &str) -> bool {
    let requested = name.strip_prefix("requests.").unwrap_or(name);
    MEASURED.contains(&name.strip_prefix("limits.").unwrap_or(requested))
        || requested == "storage"
        || is_huge_pages(requested)
        || COUNTED.contains(&name)
}

/// Blames `field` for a name that no list may hold, and returns whether the name passed.
pub fn validate_name(field: Field, name: &str) -> bool {
    let mut problems = names::qualified_name(name);
    if problems.is_empty() && !name.contains('/') && !is_standard(name) {
        problems.push("must be a standard resource type or fully qualified".to_owned());
    }
    problems.iter().for_each(|problem| field.invalid_value(name, problem));
    problems.is_empty()
}

pub fn validate_container_name(field: Field, name: &str) {
    validate_name(field, name);
    if !name.contains('/') && !MEASURED.contains(&name) && !is_huge_pages(name) {
        field.invalid_value(name, "must be a standard resource for containers");
    } else if !is_native(name) && !is_extended(name) {
        field.invalid_value(name, "doesn't follow extended resource name standard");
    }
}

pub fn validate_amount(quantity: Field, name: &str) {
    let amount = amount(&quantity);
    if amount.is_negative() {
        quantity.invalid("must be greater than or equal to 0");
    }
    if amount.millis() % 1000 != 0 && (COUNTED.contains(&name) || is_extended(name)) {
        quantity.invalid("must be an integer");
    }
}

pub fn warn_of_fractional_bytes(list: Field, name: &str) {
    if amount(&list[name]).millis() % 1000 != 0 {
        list.key(name).warn(format_args!("fractional byte value {} is invalid, must be an integer", list[name]));
    }
}
