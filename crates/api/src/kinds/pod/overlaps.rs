//! Warns of files in one volume that would be written over each other.

use std::collections::BTreeMap;
use std::ops::Bound;

use coracle_model::json::Json;
use serde_json::Value;

use crate::validation::Field;

/// The paths so far, each with the source that writes it.
#[derive(Default)]
struct Files<'a>(BTreeMap<&'a str, String>);

impl<'a> Files<'a> {
    /// Describes the overlap of `path` with an earlier path, if there is one.
    fn add(&mut self, path: &'a str, source: &str) -> Option<String> {
        let path = path.trim_end_matches('/');
        let folder = format!("{path}/");
        let same_or_above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        let below = self.0.range::<str, _>((Bound::Included(folder.as_str()), Bound::Unbounded)).next();
        let overlap = same_or_above
            .filter_map(|candidate| self.0.get_key_value(candidate))
            .chain(below.filter(|(other, _)| other.starts_with(&folder)))
            .next()
            .map(|(other, other_source)| format!("{path:?}{source} with {other:?}{other_source}"));
        self.0.entry(path).or_insert_with(|| source.to_owned());
        overlap
    }
}

pub fn warn(volume: Field) {
    let name = &volume["name"];
    let report = |holder: &str, overlap: String| {
        volume.warn_plainly(format!("volume {name} ({holder}): overlapping paths: {overlap}"))
    };
    let mut files = Files::default();
    for (holder, paths) in sources(volume.value) {
        paths.into_iter().filter_map(|path| files.add(path, "")).for_each(|overlap| report(&holder, overlap));
    }
    for projection in volume.value["projected"]["sources"].items() {
        if projection.is_zero() {
            volume.warn_plainly(format!("volume {name} (Projected) has no sources provided"));
        }
        for (source, paths) in sources(projection) {
            let source = format!(" ({source})");
            paths.into_iter().filter_map(|path| files.add(path, &source)).for_each(|it| report("Projected", it));
        }
    }
}

fn sources(holder: &Value) -> impl Iterator<Item = (String, Vec<&str>)> {
    holder.members().filter_map(|(member, source)| {
        let title = match member.as_str() {
            "configMap" => format!("ConfigMap {}", source["name"]),
            "secret" => format!("Secret {}", source.get("secretName").unwrap_or(&source["name"])),
            "downwardAPI" => "DownwardAPI".to_owned(),
            "serviceAccountToken" => "ServiceAccountToken".to_owned(),
            _ => return None,
        };
        Some((title, source["items"].items().iter().chain([source]).filter_map(|it| it["path"].as_str()).collect()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::validation::Findings;

    #[test]
    fn a_file_cannot_also_be_a_folder() {
        let items = json!([{"path": "a/b"}, {"path": "ab"}, {"path": "a"}]);
        assert_eq!(
            Findings::warnings(&json!({"name": "v", "configMap": {"name": "c", "items": items}}), warn),
            [r#"volume "v" (ConfigMap "c"): overlapping paths: "a" with "a/b""#]
        );
    }
}
