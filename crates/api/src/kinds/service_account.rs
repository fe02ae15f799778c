//! ServiceAccount: warnings and columns.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::time::Timestamp;
use serde_json::Value;

use super::cells;
use crate::kind::{Column, Kind, Rules, Subresource, age};

const ENFORCE_MOUNTABLE_SECRETS: &str = "kubernetes.io/enforce-mountable-secrets";

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sa".into()],
        subresources: vec![Subresource::Token],
        returns_deleted: true,
        ..Kind::namespaced("v1", "ServiceAccount", Resource::SERVICE_ACCOUNTS, ServiceAccount)
    }
}

struct ServiceAccount;

impl Rules for ServiceAccount {
    fn prepare_create(&self, account: &mut Value, _now: Timestamp) {
        keep_only_secret_names(account);
    }

    fn prepare_update(&self, account: &mut Value, _old: &Value) {
        keep_only_secret_names(account);
    }

    fn warnings(&self, account: &Value, old: Option<&Value>) -> Vec<String> {
        let enforces = |account: &Value| !account["metadata"]["annotations"][ENFORCE_MOUNTABLE_SECRETS].is_null();
        if !enforces(account) || old.is_some_and(enforces) {
            return Vec::new();
        }
        vec![format!(
            "metadata.annotations[{ENFORCE_MOUNTABLE_SECRETS}]: deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets"
        )]
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::NAME, Column::text("Secrets"), Column::AGE]
    }

    fn cells(&self, account: &Value, now: Timestamp) -> Vec<Value> {
        vec![cells::name(account), account["secrets"].items().len().into(), age(account, now)]
    }
}

fn keep_only_secret_names(account: &mut Value) {
    for reference in account.items_at("secrets").iter_mut().filter_map(Value::as_object_mut) {
        reference.retain(|member, _| member == "name");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn secrets_are_referred_to_by_name_alone() {
        let account = Trial::create(kind(), json!({"secrets": [{"name": "a", "namespace": "elsewhere"}]}));
        assert_eq!(account.object["secrets"], json!([{"name": "a"}]));
    }
}
