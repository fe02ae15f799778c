//! Role and ClusterRole: validation.

use coracle_model::Resource;
use coracle_model::json::Json;
use coracle_model::names::{self, Problems};

use crate::kind::{Kind, Rules};
use crate::validation::{Field, metadata};

pub const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub fn kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::namespaced(API_VERSION, "Role", Resource::ROLES, Role { namespaced: true })
    }
}

pub fn cluster_kind() -> Kind {
    Kind {
        creates_on_update: true,
        ..Kind::cluster_scoped(API_VERSION, "ClusterRole", Resource::CLUSTER_ROLES, Role { namespaced: false })
    }
}

struct Role {
    namespaced: bool,
}

impl Rules for Role {
    fn name_problems(&self, name: &str) -> Problems {
        names::path_segment(name)
    }

    fn validate(&self, role: Field) {
        role.get("rules").each().for_each(|rule| self.validate_rule(rule));
        let Some(aggregation) = role.optional("aggregationRule") else { return };
        let selectors = aggregation.get("clusterRoleSelectors");
        if selectors.is_zero() {
            selectors.required("at least one clusterRoleSelector required if aggregationRule is non-nil");
        }
        for selector in selectors.each() {
            let before = selector.error_count();
            metadata::label_selector(selector);
            if selector.error_count() > before {
                selector.invalid("invalid label selector");
            }
        }
    }
}

impl Role {
    fn validate_rule(&self, rule: Field) {
        let require = |member, detail| {
            if rule[member].is_zero() {
                rule.get(member).required(detail);
            }
        };
        require("verbs", "verbs must contain at least one value");
        let Some(urls) = rule.optional("nonResourceURLs") else {
            require("apiGroups", "resource rules must supply at least one api group");
            return require("resources", "resource rules must supply at least one resource");
        };
        if self.namespaced {
            urls.invalid("namespaced rules cannot apply to non-resource URLs");
        }
        if ["apiGroups", "resources", "resourceNames"].iter().any(|member| !rule[member].is_zero()) {
            urls.invalid("rules cannot apply to both regular resources and non-resource URLs");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::trial::Trial;

    #[test]
    fn only_cluster_roles_grant_urls() {
        let role = json!({"rules": [{"verbs": ["get"], "nonResourceURLs": ["/healthz"]}]});
        assert_eq!(Trial::create(cluster_kind(), role.clone()).blamed, [""; 0]);
        assert_eq!(Trial::create(kind(), role).blamed, ["rules[0].nonResourceURLs Invalid"]);
    }

    #[test]
    fn empty_rules_and_aggregations_are_refused() {
        let role = Trial::create(cluster_kind(), json!({"rules": [{"apiGroups": [""]}], "aggregationRule": {}}));
        assert_eq!(
            role.blamed,
            ["rules[0].verbs Required", "rules[0].resources Required", "aggregationRule.clusterRoleSelectors Required"]
        );
    }
}
