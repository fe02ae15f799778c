//! Follows the image's links to where each volume is mounted.
//!
//! libcontainer fails at a link to something that does not exist yet, as many an `/etc/resolv.conf` is.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use libcontainer::oci_spec::runtime::Spec;
use rustix::io::Errno;

use crate::engine::error::{Result, Step};

/// As the kernel allows.
const MOST_LINKS: usize = 40;

/// Nothing runs in `root` yet. The outcome is still only a path, which libcontainer resolves inside the root.
pub fn resolve(spec: &mut Spec, root: &Path) -> Result<()> {
    let mut covered = Vec::new();
    for mount in spec.mounts_mut().iter_mut().flatten() {
        if mount.typ().as_deref() == Some("bind") {
            let stated = mount.destination();
            let place = follow(root, stated, &covered).step(format_args!("mount a volume at {}", stated.display()))?;
            mount.set_destination(place);
        }
        covered.push(mount.destination().clone());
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
