//! A container's variables and its command.

mod expansion;
mod services;

use std::collections::{BTreeMap, BTreeSet};

use coracle_cache::Cache;
use coracle_model::Object;
use expansion::Room;

use crate::pod_files::references::Referent;
use crate::pod_files::spec::{Container, Pod, ValueSource};
use crate::pod_files::{ConfigError, Launch, downward};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variables that `$(NAME)` can stand for: the Services' and the pod's, but not the image's.
pub(crate) struct Environment {
    variables: BTreeMap<String, String>,
    room: Room,
}

impl Environment {
    /// `env` overrides `envFrom`, which overrides the Services. Within each, the later wins and sees the earlier.
    pub fn of(cache: &Cache, pod: &Pod, container: &Container, launch: &Launch) -> Result<Self, ConfigError> {
        let mut environment = Self { variables: services::variables(cache, pod), room: Room::default() };
        for import in &container.env_from {
            let Some(referent) = Referent::either(pod, &import.config_map_ref, &import.secret_ref) else { continue };
            for (key, value) in referent.variables(cache)? {
                environment.set(format!("{}{key}", import.prefix), value)?;
            }
        }
        for variable in &container.env {
            let value = match &variable.value_from {
                Some(source) => value_from(cache, pod, launch, source)?,
                None => Some(environment.expand(&variable.value)?.into_bytes()),
            };
            if let Some(value) = value {
                environment.set(variable.name.clone(), value)?;
            }
        }
        Ok(environment)
    }

    fn set(&mut self, name: String, value: Vec<u8>) -> Result<(), ConfigError> {
        self.room.take(name.len() + value.len())?;
        match String::from_utf8(value) {
            Ok(value) if !value.contains('\0') => self.variables.insert(name, value),
            _ => return Err(ConfigError::NotText(name)),
        };
        Ok(())
    }

    fn expand(&mut self, text: &str) -> Result<String, ConfigError> {
        expansion::expand(text, &mut self.room, |name| self.variables.get(name).map(String::as_str))
    }

    /// For a `subPathExpr`, where a variable that is unknown or empty is an error.
    pub fn expand_strictly(&mut self, text: &str) -> Result<String, ConfigError> {
        let mut missing = BTreeSet::new();
        let expanded = expansion::expand(text, &mut self.room, |name| {
            let value = self.variables.get(name).filter(|value| !value.is_empty());
            missing.extend(value.is_none().then(|| name.to_owned()));
            value.map(String::as_str)
        })?;
        if missing.is_empty() {
            Ok(expanded)
        } else {
            Err(ConfigError::MissingValue(Vec::from_iter(missing).join(", ")))
        }
    }

    /// A `command` sets aside both the image's entrypoint and its arguments, and `args` only the latter.
    pub fn command(&mut self, container: &Container, launch: &Launch) -> Result<Vec<String>, ConfigError> {
        let mut command = Vec::new();
        if container.command.is_empty() {
            // A single empty word is how an image unsets the entrypoint of its base.
            if launch.image_entrypoint != [""] {
                command.extend_from_slice(launch.image_entrypoint);
            }
            if container.args.is_empty() {
                command.extend_from_slice(launch.image_cmd);
            }
        }
        for word in container.command.iter().chain(&container.args) {
            command.push(self.expand(word)?);
        }
        if command.is_empty() { Err(ConfigError::NoCommand) } else { Ok(command) }
    }

    /// All that the process gets, as `NAME=value`.
    pub fn over_image(&self, image_env: &[String], hostname: &str) -> Vec<String> {
        let mut all = BTreeMap::from([("PATH", DEFAULT_PATH), ("HOSTNAME", hostname)]);
        all.extend(image_env.iter().filter_map(|variable| variable.split_once('=')));
        all.extend(self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        all.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
    }
}

/// Nothing for an optional key that is missing.
fn value_from(cache: &Cache, pod: &Pod, launch: &Launch, source: &ValueSource) -> Result<Option<Vec<u8>>, ConfigError> {
    if let Some(referent) = Referent::either(pod, &source.config_map_key_ref, &source.secret_key_ref) {
        return Ok(referent.variable(cache)?);
    }
    let text = match (source.field_ref.as_ref().map(|field| field.field_path.as_str()), &source.resource_field_ref) {
        (Some("status.podIP" | "status.podIPs"), _) => launch.pod_ip.to_string(),
        (Some("status.hostIP" | "status.hostIPs"), _) => launch.host_ip.to_string(),
        (Some(path), _) => downward::field(pod, path)?,
        (None, Some(resource)) => downward::resource(cache, pod, launch.container, resource)?,
        (None, None) => String::new(),
    };
    Ok(Some(text.into_bytes()))
}

/// As upstream's, a probe's command sees only the values that `env` spells out, and those unexpanded.
pub fn expand_probe_command(pod: &Object, container: &str, command: &[String]) -> Vec<String> {
    let pod = Pod::read(pod);
    let env = pod.container(container).map_or(&[][..], |container| &container.env);
    let value = |name: &str| env.iter().rfind(|variable| variable.name == name).map(|variable| variable.value.as_str());
    let mut room = Room::default();
    command.iter().map(|word| expansion::expand(word, &mut room, value).unwrap_or_else(|_| word.clone())).collect()
}
