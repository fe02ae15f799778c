//! Joins a cluster's hub to the host, and takes it off again.
//!
//! The host's link is named after the range, and the kernel gives a name once: making the link claims the range. Its
//! hardware address says which folder it belongs to.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ipnet::Ipv4Net;
use ring::digest::{SHA256, digest};

use super::error::{During, Error, Result, unless_absent};
use super::links::{Link, Links, UPLINK, Way};
use super::namespace::{Namespace, set_sysctl};
use super::range::Range;
use super::{dns, firewall};

const RANGE_FILE: &str = "range";
/// The kernel takes any number but 0 for "on". This one says that coracle turned it on, to every cluster of the host.
/// Turning `ip_forward` on overwrites it, so forwarding that someone else has come to need stays.
const FORWARDING_FOR_US: &str = "2";

pub fn join(folder: &Path, hub: &Namespace) -> Result<Range> {
    let mut host = Host::open(folder).during("read the host's links")?;
    let range = match (remembered(folder)?, host.own_link().during("read the host's links")?) {
        (Some(range), Some(link)) if link.name == range.name() && has_uplink(hub) => range,
        (remembered, link) => {
            let unlink = link.map_or(Ok(()), |link| host.links.remove(&link.name));
            unlink.and_then(|()| hub.enter(|| Links::open()?.remove(UPLINK))).during("remove the hub's old link")?;
            let range = host.claim(remembered, hub)?;
            remember(folder, range).during("record the cluster's range")?;
            range
        }
    };
    host.route(range, hub).during(format!("route {range} to the cluster"))?;
    firewall::install(range).during("add the cluster's rules to the host's firewall")?;
    if let Err(error) = set_sysctl(&forwarding(&range.name()), "1").and_then(|()| host.start_forwarding()) {
        tracing::warn!(%error, "pods will not reach other machines: this host does not forward");
    }
    Ok(range)
}

pub fn leave(folder: &Path) -> Result<()> {
    let mut host = Host::open(folder).during("read the host's links")?;
    let link = host.own_link().during("read the host's links")?;
    // A link goes by itself when its hub does, and the rules stay. But another cluster may have the range by now.
    let unclaimed = remembered(folder).ok().flatten().filter(|range| host.links.index(&range.name()).is_err());
    let claimed = link.as_ref().and_then(|link| Range::candidates(0).find(|range| range.name() == link.name));
    if let Some(range) = claimed.or(unclaimed) {
        firewall::remove(range).during("remove the cluster's rules from the host's firewall")?;
    }
    if let Some(link) = link {
        host.links.remove(&link.name).during(format!("remove the link {}", link.name))?;
    }
    host.stop_forwarding().during("restore the host's forwarding")
}

struct Host {
    links: Links,
    hardware_address: [u8; 6],
}

impl Host {
    fn open(folder: &Path) -> io::Result<Self> {
        // Unlike a path or a token in a file, these follow a folder that is moved and not one that is copied.
        let folder = fs::metadata(folder)?;
        let hash = digest(&SHA256, [folder.dev(), folder.ino()].map(u64::to_be_bytes).as_flattened());
        const LOCALLY_ADMINISTERED: u8 = 2;
        let mut hardware_address = [LOCALLY_ADMINISTERED; 6];
        hardware_address[1..].copy_from_slice(&hash.as_ref()[..5]);
        Ok(Self { links: Links::open()?, hardware_address })
    }

    fn own_link(&mut self) -> io::Result<Option<Link>> {
        Ok(self.links.all()?.into_iter().find(|link| link.hardware_address == self.hardware_address))
    }

    fn claim(&mut self, remembered: Option<Range>, hub: &Namespace) -> Result<Range> {
        let routes = self.links.routes().during("read the host's routes")?;
        let mut used: Vec<_> = routes.iter().map(|route| route.to).filter(|to| !is_way_out(*to)).collect();
        let mut take = |range: Range| {
            let link = |hub| self.links.add_pair(&range.name(), Some(self.hardware_address), &hub);
            match File::open(hub.path()).and_then(link) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                outcome => outcome.map(|()| true).during(format!("make the link {}", range.name())),
            }
        };
        if let Some(range) = remembered {
            let rival = match used.iter().find(|to| range.overlaps(**to)) {
                Some(to) => format!("this machine's route to {to}"),
                None if take(range)? => return Ok(range),
                None => "another cluster".into(),
            };
            return Err(Error::RangeTaken { range: range.net(), rival });
        }
        // A resolver behind the default route is the one other address that the host is known to need.
        let resolvers = dns::host_resolvers().into_iter();
        used.extend(resolvers.filter_map(|it| if let IpAddr::V4(it) = it { Some(Ipv4Net::from(it)) } else { None }));
        let [.., high, low] = self.hardware_address;
        for range in Range::candidates(u16::from_be_bytes([high, low]).into()) {
            if !used.iter().any(|to| range.overlaps(*to)) && take(range)? {
                return Ok(range);
            }
        }
        Err(Error::NoFreeRange)
    }

    fn route(&mut self, range: Range, hub: &Namespace) -> io::Result<()> {
        hub.enter(|| Links::open()?.raise_uplink(range.hub(), range.host()))?;
        let link = self.links.index(&range.name())?;
        self.links.add_address(link, Ipv4Net::new_assert(range.host(), 30))?;
        self.links.add_route(range.net(), Way::Gateway(link, range.hub()))
    }

    /// Answers to pods arrive by the links that lead out. No other link starts to forward.
    fn start_forwarding(&mut self) -> io::Result<()> {
        let routes = self.links.routes()?;
        let leads_out = |link: &Link| routes.iter().any(|route| is_way_out(route.to) && route.link == Some(link.index));
        let links = self.links.all()?.into_iter().filter(leads_out);
        switch_forwarding(links, "0", FORWARDING_FOR_US)
    }

    /// Unless another cluster needs it.
    fn stop_forwarding(&mut self) -> io::Result<()> {
        let is_needed = |links: &[Link]| links.iter().any(|link| link.name.starts_with("coracle-"));
        let links = self.links.all()?;
        if !is_needed(&links) {
            switch_forwarding(links, FORWARDING_FOR_US, "0")?;
            // One that started meanwhile found it on.
            if is_needed(&self.links.all()?) {
                self.start_forwarding()?;
            }
        }
        Ok(())
    }
}

fn switch_forwarding(links: impl IntoIterator<Item = Link>, from: &str, to: &str) -> io::Result<()> {
    for name in links.into_iter().map(|link| forwarding(&link.name)) {
        if fs::read_to_string(format!("/proc/sys/net/{name}")).is_ok_and(|value| value.trim() == from) {
            unless_absent(set_sysctl(&name, to))?;
        }
    }
    Ok(())
}

fn forwarding(link: &str) -> String {
    format!("ipv4/conf/{link}/forwarding")
}

/// A default route, or one of the few wide ones by which a VPN overrides it.
fn is_way_out(to: Ipv4Net) -> bool {
    to.prefix_len() < 8
}

fn has_uplink(hub: &Namespace) -> bool {
    hub.enter(|| Links::open()?.index(UPLINK)).is_ok()
}

fn remembered(folder: &Path) -> Result<Option<Range>> {
    let path = folder.join(RANGE_FILE);
    match fs::read_to_string(&path) {
        Ok(text) => Range::parse(&text).map(Some).ok_or(Error::UnreadableRange(path)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).during(format!("read {}", path.display())),
    }
}

fn remember(folder: &Path, range: Range) -> io::Result<()> {
    let draft = folder.join("range.new");
    fs::write(&draft, format!("{range}\n"))?;
    File::open(&draft)?.sync_all()?;
    fs::rename(draft, folder.join(RANGE_FILE))
}
