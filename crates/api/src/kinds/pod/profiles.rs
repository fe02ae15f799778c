//! Seccomp and AppArmor profiles, as fields and as the annotations that came before them.

use serde_json::{Value, json};

pub const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
const MAX_APP_ARMOR_NAME: usize = 4095;

/// The valid profile that an annotation stands for.
pub fn app_armor_of_annotation(annotation: &str) -> Option<Value> {
    match annotation {
        "unconfined" => Some(json!({"type": "Unconfined"})),
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        _ => annotation
            .strip_prefix("localhost/")
            .filter(|name| (1..=MAX_APP_ARMOR_NAME).contains(&name.len()) && name.trim() == *name)
            .map(|name| json!({"type": "Localhost", "localhostProfile": name})),
    }
}
