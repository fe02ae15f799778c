//! Reads what a URL's path is about.

use coracle_model::Text;
use percent_encoding::percent_decode_str;

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Resource(ResourcePath),
    /// Discovery, health and the like.
    Other(String),
}

/// Parts that the path lacks are empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ResourcePath {
    pub group: Text,
    pub version: Text,
    /// The old `/watch/` prefix.
    pub watch: bool,
    pub namespace: Text,
    pub plural: Text,
    pub name: Text,
    pub subresource: Text,
    /// Whether more steps follow the subresource.
    pub overlong: bool,
}

impl Route {
    pub fn parse(path: &str) -> Self {
        let path = percent_decode_str(path).decode_utf8_lossy();
        let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
        let (group, version, rest) = match steps.as_slice() {
            ["api", version, rest @ ..] if !rest.is_empty() => ("", *version, rest),
            ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
            _ => return Self::Other(path.into_owned()),
        };
        let (watch, rest) = rest.strip_prefix(&["watch"]).map_or((false, rest), |rest| (true, rest));
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let step = |place: usize| rest.get(place).copied().unwrap_or_default().into();
        Self::Resource(ResourcePath {
            group: group.into(),
            version: version.into(),
            watch,
            namespace: namespace.into(),
            plural: step(0),
            name: step(1),
            subresource: step(2),
            overlong: rest.len() > 3,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_a_scope_or_an_object() {
        for (path, expected) in [
            ("/api/v1/namespaces", ["", "namespaces", "", ""]),
            ("/api/v1/namespaces/a/finalize", ["", "namespaces", "a", "finalize"]),
            ("/api/v1/namespaces/a/pods", ["a", "pods", "", ""]),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", ["a", "deployments", "b", "scale"]),
            ("/apis/g/v1/watch/roles/system%3Aa", ["", "roles", "system:a", ""]),
        ] {
            let Route::Resource(it) = Route::parse(path) else { panic!("{path}") };
            assert_eq!([it.namespace, it.plural, it.name, it.subresource], expected);
        }
        assert_eq!(Route::parse("/apis/apps/v1"), Route::Other("/apis/apps/v1".into()));
    }
}
