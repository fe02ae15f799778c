//! Who a container runs as, from its settings and its image's `/etc/passwd` and `/etc/group`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::engine::Error;
use crate::engine::error::{Result, Step};

const LARGEST_DATABASE: u64 = 16 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct WantedUser {
    /// A user and perhaps a group, each a name or a number.
    pub image: String,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub groups: Vec<u32>,
    pub groups_from_image: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// In order, with `gid` among them.
    pub groups: Vec<u32>,
}

impl WantedUser {
    pub fn image_parts(&self) -> (&str, &str) {
        self.image.split_once(':').unwrap_or((&self.image, ""))
    }

    /// Also gives the home folder.
    pub fn resolve(&self, root: &File) -> Result<(User, String)> {
        let read = |path| read_inside(root, path).step(format_args!("read the image's {path}"));
        self.resolve_in(&read("/etc/passwd")?, &read("/etc/group")?).map_err(Error::Create)
    }

    fn resolve_in(&self, passwd: &str, group: &str) -> Result<(User, String), String> {
        let (user_name, group_name) = if self.uid.is_some() { ("", "") } else { self.image_parts() };
        let uid = match self.uid {
            None if !user_name.is_empty() => number_of(user_name, passwd, "user")?,
            uid => uid.unwrap_or(0),
        };
        let account = (entries(passwd).find(|entry| entry.name == user_name && entry.id == uid))
            .or_else(|| entries(passwd).find(|entry| entry.id == uid));
        let gid = match self.gid {
            None if !group_name.is_empty() => number_of(group_name, group, "group")?,
            gid => gid.or_else(|| account.as_ref()?.rest.first()?.parse().ok()).unwrap_or(0),
        };
        let mut groups = BTreeSet::from_iter(self.groups.iter().copied().chain([gid]));
        if let Some(account) = account.as_ref().filter(|_| self.groups_from_image) {
            let lists_user = |members: &&str| members.split(',').any(|member| member == account.name);
            groups.extend(entries(group).filter(|entry| entry.rest.first().is_some_and(lists_user)).map(|it| it.id));
        }
        // The kernel takes the highest number to mean "stay as you are", which is root.
        if let Some(id) = groups.iter().chain([&uid]).find(|&&id| i32::try_from(id).is_err()) {
            return Err(format!("the user or group {id} is not between 0 and {}", i32::MAX));
        }
        let home = account.and_then(|account| account.rest.get(2).copied()).filter(|home| !home.is_empty());
        Ok((User { uid, gid, groups: groups.into_iter().collect() }, home.unwrap_or("/").into()))
    }
}

/// A line of either file.
struct Entry<'a> {
    name: &'a str,
    id: u32,
    rest: Vec<&'a str>,
}

fn entries(database: &str) -> impl Iterator<Item = Entry<'_>> {
    database.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut fields = line.trim().split(':');
        Some(Entry { name: fields.next()?, id: fields.nth(1)?.parse().ok()?, rest: fields.collect() })
    })
}

fn number_of(name: &str, database: &str, kind: &str) -> Result<u32, String> {
    let number = name.parse().ok().or_else(|| Some(entries(database).find(|entry| entry.name == name)?.id));
    number.ok_or_else(|| format!("no {kind}s found: the image has no {kind} {name:?}"))
}

/// Links resolve as they would in the container. A missing file is empty.
fn read_inside(root: &File, path: &str) -> io::Result<String> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let handle = loop {
        match openat2(root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) {
            // A mount or a rename elsewhere on the machine disturbed the walk.
            Err(Errno::AGAIN) => {}
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(String::new()),
            handle => break File::from(handle?),
        }
    };
    // Looked at before it is opened, since it could be a device or a FIFO.
    let status = handle.metadata()?;
    if !status.is_file() || status.len() > LARGEST_DATABASE {
        return Err(io::Error::other("it is not a file of at most 16 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const PASSWD: &str = "root:x:0:0::/root:/bin/sh\r\nbroken\nweb:x:33:44:Web:/srv:/bin/false\n";
    const GROUP: &str = "root:x:0:\nstaff:x:50:other,web\r\nwebmasters:x:60:webmaster\n";

    fn resolve(wanted: WantedUser) -> Result<String, String> {
        let (user, home) = wanted.resolve_in(PASSWD, GROUP)?;
        Ok(format!("{} {} {:?} {home}", user.uid, user.gid, user.groups))
    }

    fn image(user: &str) -> WantedUser {
        WantedUser { image: user.into(), groups_from_image: true, ..Default::default() }
    }

    #[test]
    fn the_image_names_the_user_unless_the_pod_does() {
        assert_eq!(resolve(image("")).unwrap(), "0 0 [0] /root");
        assert_eq!(resolve(image("web")).unwrap(), "33 44 [44, 50] /srv");
        assert_eq!(resolve(image("7:staff")).unwrap(), "7 50 [50] /");
        assert_eq!(resolve(WantedUser { uid: Some(7), ..image("nobody:staff") }).unwrap(), "7 0 [0] /");
        let strict = WantedUser { gid: Some(9), groups: vec![3], groups_from_image: false, ..image("33") };
        assert_eq!(resolve(strict).unwrap(), "33 9 [3, 9] /srv");
    }

    #[test]
    fn an_unknown_or_impossible_user_is_an_error() {
        assert_eq!(resolve(image("nobody")).unwrap_err(), r#"no users found: the image has no user "nobody""#);
        assert!(resolve(image("4294967295")).unwrap_err().contains("not between"));
    }

    #[test]
    fn links_do_not_lead_out_of_the_image() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("root/etc")).unwrap();
        fs::write(folder.path().join("users"), "outside").unwrap();
        fs::write(folder.path().join("root/users"), "inside").unwrap();
        std::os::unix::fs::symlink("../../users", folder.path().join("root/etc/passwd")).unwrap();
        let root = File::open(folder.path().join("root")).unwrap();
        assert_eq!(read_inside(&root, "/etc/passwd").unwrap(), "inside");
        assert_eq!(read_inside(&root, "/etc/group").unwrap(), "");
        assert!(read_inside(&root, "/etc").is_err());
    }
}
