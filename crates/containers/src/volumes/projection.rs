//! Which files a ConfigMap, Secret, downward API or projected volume has.

use std::path::{Component, Path, PathBuf};

use coracle_cache::Cache;
use coracle_model::Key;

use super::VolumeError;
use super::atomic::{File, Files};
use super::scratch::Medium;
use super::tokens::Token;
use crate::pod_files::downward;
use crate::pod_files::references::Referent;
use crate::pod_files::spec::{Item, Pod, TokenSource, Volume};

pub struct Projection<'a> {
    /// As in the name of its folder.
    pub plugin: &'static str,
    pub medium: Medium,
    pub parts: &'a [Volume],
    /// For files that have none of their own.
    pub mode: u32,
}

impl Projection<'_> {
    pub fn token_sources(&self) -> Vec<&TokenSource> {
        self.parts.iter().filter_map(|part| part.service_account_token.as_ref()).collect()
    }

    /// The objects whose changes may change the files.
    pub fn inputs(&self, pod: &Pod) -> Vec<Key> {
        let is_fixed = |item: &Item| {
            let path = item.field_ref.as_ref().map(|field| field.field_path.as_str());
            matches!(path, Some("metadata.name" | "metadata.namespace" | "metadata.uid"))
        };
        let input = |part: &Volume| match &part.downward_api {
            Some(fields) => (!fields.items.iter().all(is_fixed)).then(|| pod.object.key.clone()),
            None => Some(Referent::either(pod, &part.config_map, &part.secret)?.object),
        };
        self.parts.iter().filter_map(input).collect()
    }

    /// `tokens` match [`Self::token_sources`]. Of two files with one path, the later wins.
    pub fn files(&self, cache: &Cache, pod: &Pod, tokens: &[Token]) -> Result<Files, VolumeError> {
        let (mut files, mut tokens) = (Files::new(), tokens.iter());
        let has_group = pod.spec.security_context.fs_group.is_some();
        let mut add = |path: &str, contents: Vec<u8>, mode: Option<u32>, owner| {
            let mode = (mode.unwrap_or(self.mode) & 0o777) | if has_group { 0o440 } else { 0 };
            within_volume(path).map(|path| drop(files.insert(path, File { contents, mode, owner })))
        };
        for part in self.parts {
            if let Some(referent) = Referent::either(pod, &part.config_map, &part.secret) {
                let (entries, items) = (referent.files(cache)?, &referent.reference.items);
                for (item, contents) in items.iter().filter_map(|item| Some((item, entries.get(&item.key)?))) {
                    add(&item.path, contents.clone(), item.mode, None)?;
                }
                if items.is_empty() {
                    entries.into_iter().try_for_each(|(key, contents)| add(&key, contents, None, None))?;
                }
            }
            for item in part.downward_api.iter().flat_map(|fields| &fields.items) {
                let text = match (&item.field_ref, &item.resource_field_ref) {
                    (Some(field), _) => downward::field(pod, &field.field_path)?,
                    (None, Some(resource)) => downward::resource(cache, pod, "", resource)?,
                    (None, None) => String::new(),
                };
                add(&item.path, text.into_bytes(), item.mode, None)?;
            }
            if let Some(source) = &part.service_account_token
                && let Some(token) = tokens.next()
            {
                // Where it is known who reads the token, nobody else may.
                let owner = sole_user(pod);
                add(
                    &source.path,
                    token.text.as_bytes().into(),
                    (has_group || owner.is_some()).then_some(0o600),
                    owner,
                )?;
            }
        }
        Ok(files)
    }
}

/// The user that all the pod's lasting containers run as, if the spec says so.
fn sole_user(Pod { spec, .. }: &Pod) -> Option<u32> {
    let containers = spec.init_containers.iter().chain(&spec.containers);
    let mut users = containers.map(|it| it.security_context.run_as_user.or(spec.security_context.run_as_user));
    let first = users.next()?;
    first.filter(|_| users.all(|user| user == first))
}

/// Names that start with `..` are the volume's own.
fn within_volume(path: &str) -> Result<PathBuf, VolumeError> {
    let clean: PathBuf = Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
    let descends = clean.components().all(|part| matches!(part, Component::Normal(_)));
    let is_valid = descends && clean.to_str().is_some_and(|path| !path.is_empty() && !path.starts_with(".."));
    if is_valid { Ok(clean) } else { Err(VolumeError::InvalidPath(path.into())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_volume_or_takes_one_of_its_own_names() {
        assert_eq!(within_volume("./a//..b/").unwrap(), Path::new("a/..b"));
        for path in ["", ".", "/a", "a/../b", "..", "..data", "./..data/a"] {
            assert!(within_volume(path).is_err(), "{path}");
        }
    }
}
