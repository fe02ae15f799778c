//! The pod template of a workload. Each function takes the object that has the member `template`.

use coracle_model::json::Json;
use serde_json::Value;

use super::{defaults, gates};

pub fn set_defaults(holder: &mut Value) {
    defaults::template(holder.at("template"));
}

pub fn drop_gated_fields(holder: &mut Value) {
    if let Some(template) = holder.get_mut("template") {
        gates::drop_from_spec(template.at("spec"));
    }
}
