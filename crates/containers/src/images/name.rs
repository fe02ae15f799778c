//! An image's name, in the one spelling under which it is kept.

use std::fmt;
use std::net::IpAddr;

use coracle_node::image;

use super::Error;
use super::digest::Digest;

pub const DOCKER_HUB: &str = "docker.io";
/// Docker Hub's older name, which credentials still use.
pub const DOCKER_INDEX: &str = "index.docker.io";
const MAX_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// With its port, if it has one.
    pub registry: String,
    pub path: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Tag(String),
    Digest(Digest),
}

impl Name {
    /// A tag beside a digest is dropped.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let is_sound = text.len() <= MAX_BYTES && image::is_well_formed(text);
        is_sound.then(|| Self::split(&image::in_full(text))).flatten().ok_or_else(|| Error::Name(text.into()))
    }

    fn split(full: &str) -> Option<Self> {
        let (registry, rest) = full.split_once('/')?;
        let (path, version) = match rest.split_once('@') {
            Some((path, digest)) => (path.split(':').next()?, Version::Digest(digest.parse().ok()?)),
            None => rest.split_once(':').map(|(path, tag)| (path, Version::Tag(tag.into())))?,
        };
        let registry = if registry == DOCKER_INDEX { DOCKER_HUB } else { registry };
        let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        Some(Self { registry: registry.into(), path: format!("{library}{path}"), version })
    }

    pub fn at(&self, digest: Digest) -> Self {
        Self { version: Version::Digest(digest), ..self.clone() }
    }

    pub fn is_on_loopback(&self) -> bool {
        let (host, _) = split_port(&self.registry);
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

/// The port is empty if there is none.
pub fn split_port(registry: &str) -> (&str, &str) {
    registry.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((registry, ""))
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Version::Tag(tag) => write!(f, "{}/{}:{tag}", self.registry, self.path),
            Version::Digest(digest) => write!(f, "{}/{}@{digest}", self.registry, self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_name() {
        for text in ["nginx", "library/nginx", "docker.io/nginx:latest", "index.docker.io/library/nginx"] {
            assert_eq!(Name::parse(text).unwrap().to_string(), "docker.io/library/nginx:latest");
        }
        let digest = Digest::of(b"");
        assert_eq!(Name::parse(&format!("a:1/b:2@{digest}")).unwrap().to_string(), format!("a:1/b@{digest}"));
        assert!(["", "Web", "a/../b", "a b", "a?x=1"].iter().all(|text| Name::parse(text).is_err()));
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_on_loopback = |host| Name::parse(&format!("{host}/a")).unwrap().is_on_loopback();
        assert!(["localhost", "localhost:5000", "127.0.0.2:1", "[::1]", "[::1]:5000"].into_iter().all(is_on_loopback));
        assert!(!["localhost.example", "127.0.0.1.example:1", "192.0.2.1:5000"].into_iter().any(is_on_loopback));
    }
}
