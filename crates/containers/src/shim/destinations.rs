//! Follows the image's links to where each volume is mounted.
//!
//! libcontainer and crun fail at a link to something that does not exist yet, as many an `/etc/resolv.conf` is.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use serde_json::Value;

use crate::engine::error::{Result, Step};

/// As the kernel allows.
const MOST_LINKS: usize = 40;

/// Nothing runs in `root` yet. The outcome is still only a path, which the runtime resolves inside the root.
pub fn resolve(config: &mut Value, root: &Path) -> Result<()> {
    let mut covered = Vec::new();
    for mount in config.get_mut("mounts").and_then(Value::as_array_mut).into_iter().flatten() {
        let mut place = PathBuf::from(mount["destination"].as_str().unwrap_or_default());
        if mount["type"] == "bind" {
            place = follow(root, &place, &covered).step(format_args!("mount a volume at {}", place.display()))?;
            // JSON cannot hold every path. The runtime then follows the links itself.
            if let Some(text) = place.to_str() {
                mount["destination"] = text.into();
            }
        }
        covered.push(place);
    }
    Ok(())
}

/// The image has no say in what is `covered` by an earlier mount.
fn follow(root: &Path, destination: &Path, covered: &[PathBuf]) -> Result<PathBuf, Errno> {
    let steps_of = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut steps, mut place, mut links) = (steps_of(destination), PathBuf::from("/"), 0);
    while let Some(step) = steps.pop() {
        if step == ".." {
            place.pop();
        } else if step != "." {
            place.push(step);
            if !covered.iter().any(|mount| place.starts_with(mount))
                && let Ok(target) = fs::read_link(root.join(place.strip_prefix("/").unwrap_or(&place)))
            {
                links += 1;
                place.pop();
                steps.extend(steps_of(&target));
            }
        }
        if links > MOST_LINKS {
            return Err(Errno::LOOP);
        }
    }
    Ok(place)
}
