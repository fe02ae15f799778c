//! Maps from the names of resources to quantities, such as a container's limits.

use coracle_model::Quantity;
use coracle_model::json::Json;
use serde_json::Value;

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
