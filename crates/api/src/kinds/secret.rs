//! Secret: defaults, validation and columns.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::{Map, Value};

use super::{cells, keyed_data};
use crate::kind::{Column, Kind, Rules, age};
use crate::validation::Field;

pub fn kind() -> Kind {
    Kind::namespaced("v1", "Secret", Resource::SECRETS, Secret)
}

struct Secret;

impl Rules for Secret {
    fn set_defaults(&self, secret: &mut Value) {
        secret.set_default("type", "Opaque");
        for (key, text) in secret.remove("stringData").members() {
            secret.at("data").set(key, BASE64_STANDARD.encode(text.text()));
        }
    }

    fn validate(&self, secret: Field) {
        let data = secret.get("data");
        keyed_data::validate_keys(data);
        if keyed_data::decoded_size(&data) > keyed_data::MAX_BYTES {
            data.too_long(keyed_data::MAX_BYTES);
        }
        let require = |key: &str| {
            if data[key].is_null() {
                data.key(key).required("");
            }
        };
        match secret["type"].text() {
            "kubernetes.io/service-account-token" => {
                secret.get("metadata").get("annotations").key("kubernetes.io/service-account.name").must_be_set();
            }
            "kubernetes.io/dockercfg" => validate_registry_config(data.key(".dockercfg")),
            "kubernetes.io/dockerconfigjson" => validate_registry_config(data.key(".dockerconfigjson")),
            "kubernetes.io/basic-auth" if data["username"].is_null() && data["password"].is_null() => {
                ["username", "password"].into_iter().for_each(require);
            }
            "kubernetes.io/ssh-auth" => drop(data.key("ssh-privatekey").must_be_set()),
            "kubernetes.io/tls" => ["tls.crt", "tls.key"].into_iter().for_each(require),
            _ => {}
        }
    }

    fn validate_update(&self, secret: Field, old: &Value) {
        secret.get("type").must_equal(&old["type"]);
        keyed_data::validate_immutable(secret, old, &["data"]);
        self.validate(secret);
    }

    fn warnings(&self, secret: &Value, _old: Option<&Value>) -> Vec<String> {
        if secret["type"] != "kubernetes.io/tls" {
            return Vec::new();
        }
        let lacks_pem = |key: &str| !String::from_utf8_lossy(&decoded(&secret["data"][key])).contains("-----BEGIN ");
        let input = [("tls.crt", "certificate"), ("tls.key", "key")].into_iter().find(|(key, _)| lacks_pem(key));
        Vec::from_iter(input.map(|(_, input)| format!("tls: failed to find any PEM data in {input} input")))
    }

    fn selectable_fields(&self) -> &[&str] {
        &["type"]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Type"), Column::text("Data"), Column::AGE]
    }

    fn cells(&self, secret: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(secret), secret["type"].clone(), secret["data"].members().count().into(), age(secret, now)]
    }
}

fn decoded(entry: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(entry.text()).unwrap_or_default()
}

fn validate_registry_config(entry: Field) {
    if entry.is_null() {
        entry.required("");
    } else if let Err(error) = serde_json::from_slice::<Option<Map<String, Value>>>(&decoded(&entry)) {
        // The parser's own message may quote the secret.
        let detail = format_args!("not a JSON object at line {} column {}", error.line(), error.column());
        entry.invalid_value("<secret contents redacted>", detail);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn string_data_overrides_data_and_is_not_stored() {
        let secret = Trial::create(kind(), json!({"data": {"a": "eA=="}, "stringData": {"a": "y"}}));
        assert_eq!(secret.object, json!({"metadata": {}, "type": "Opaque", "data": {"a": "eQ=="}}));
        assert_eq!(secret.update(|secret| secret.set("type", "other")).blamed, ["type Invalid"]);
    }

    #[test]
    fn well_known_types_need_their_keys() {
        let typed = |name: &str, data| {
            Trial::create(kind(), json!({"type": format!("kubernetes.io/{name}"), "stringData": data}))
        };
        assert_eq!(typed("tls", json!({"tls.crt": ""})).blamed, ["data[tls.key] Required"]);
        assert_eq!(typed("tls", json!({})).warnings(), ["tls: failed to find any PEM data in certificate input"]);
        assert_eq!(typed("basic-auth", json!({"password": ""})).blamed, [""; 0]);
        assert_eq!(typed("ssh-auth", json!({"ssh-privatekey": ""})).blamed, ["data[ssh-privatekey] Required"]);
        assert_eq!(typed("dockercfg", json!({".dockercfg": "[]"})).blamed, ["data[.dockercfg] Invalid"]);
    }
}
