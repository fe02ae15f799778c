//! Links, addresses and routes.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsRawFd;

use ipnet::Ipv4Net;
use netlink_bindings::rt_addr::{self, Ifaddrmsg};
use netlink_bindings::rt_link::{self, Ifinfomsg, PushLinkAttrs};
use netlink_bindings::rt_route::{self, Rtmsg};
use netlink_bindings::traits::Pusher;

use super::error::unless_absent;
use super::namespace::{Namespace, set_sysctl};
use super::netlink::{Socket, push_attribute};

pub const LOOPBACK: u32 = 1;
/// The link by which a namespace reaches the one above it.
pub const UPLINK: &str = "eth0";
const IPV4: u8 = libc::AF_INET as u8;

pub struct Link {
    pub index: u32,
    pub name: String,
    pub hardware_address: Vec<u8>,
}

pub struct Route {
    pub to: Ipv4Net,
    /// None for a route that leads nowhere, or several ways.
    pub link: Option<u32>,
}

pub enum Way {
    Link(u32),
    Gateway(u32, Ipv4Addr),
    Unreachable,
}

/// Those of the namespace in which it was opened.
pub struct Links(Socket);

impl Links {
    pub fn open() -> io::Result<Self> {
        Socket::routing().map(Self)
    }

    /// Readies the new namespace of the calling thread, which has inherited the host's settings.
    pub fn of_new_namespace() -> io::Result<Self> {
        unless_absent(set_sysctl("ipv6/conf/default/disable_ipv6", "1"))?;
        for scope in ["all", "default"] {
            set_sysctl(&format!("ipv4/conf/{scope}/arp_ignore"), "0")?;
        }
        let mut links = Self::open()?;
        links.set_up(LOOPBACK)?;
        Ok(links)
    }

    /// The same for one that forwards.
    pub fn of_new_router() -> io::Result<Self> {
        set_sysctl("ipv4/ip_forward", "1")?;
        // A pod cannot pass a NetworkPolicy under another's address.
        for scope in ["all", "default"] {
            set_sysctl(&format!("ipv4/conf/{scope}/rp_filter"), "1")?;
        }
        // Every refusal is sent, not one a second.
        set_sysctl("ipv4/icmp_ratemask", "0")?;
        Self::of_new_namespace()
    }

    pub fn all(&mut self) -> io::Result<Vec<Link>> {
        self.0.query(&rt_link::Request::new().op_getlink_dump(&Ifinfomsg::new()), |(header, link)| {
            let hardware_address = link.get_address().unwrap_or_default().to_vec();
            let name = link.get_ifname().ok()?.to_string_lossy().into_owned();
            Some(Link { index: header.ifi_index.cast_unsigned(), name, hardware_address })
        })
    }

    pub fn index(&mut self, name: &str) -> io::Result<u32> {
        let mut request = rt_link::Request::new().op_getlink_do(&Ifinfomsg::new());
        request.encode().push_ifname_bytes(name.as_bytes());
        let found = self.0.query(&request, |(header, _)| Some(header.ifi_index.cast_unsigned()))?;
        found.first().copied().ok_or(io::ErrorKind::NotFound.into())
    }

    /// Makes a veth pair whose other end is the [`UPLINK`] of the namespace `peer`. Both are made in place, since
    /// moving a link waits for the kernel's readers. It fails if the name is taken.
    pub fn add_pair(&mut self, name: &str, hardware_address: Option<[u8; 6]>, peer: &File) -> io::Result<()> {
        const VETH_INFO_PEER: u16 = 1;
        let other_end = PushLinkAttrs::new(Ifinfomsg::new().as_slice().to_vec())
            .push_ifname_bytes(UPLINK.as_bytes())
            .push_net_ns_fd(peer.as_raw_fd().cast_unsigned())
            .end_nested();
        let mut data = Vec::new();
        push_attribute(&mut data, VETH_INFO_PEER, &other_end);

        let mut request = rt_link::Request::new().set_create().set_excl().op_newlink_do(&up(0));
        if let Some(address) = hardware_address {
            request.encode().push_address(&address);
        }
        let mut info = request.encode().push_ifname_bytes(name.as_bytes()).nested_linkinfo().push_kind(c"veth");
        push_attribute(info.as_vec_mut(), libc::IFLA_INFO_DATA, &data);
        info.end_nested();
        self.0.call(&request)
    }

    pub fn remove(&mut self, name: &str) -> io::Result<()> {
        let mut request = rt_link::Request::new().op_dellink_do(&Ifinfomsg::new());
        request.encode().push_ifname_bytes(name.as_bytes());
        unless_absent(self.0.call(&request))
    }

    pub fn add_address(&mut self, link: u32, address: Ipv4Net) -> io::Result<()> {
        let header =
            Ifaddrmsg { ifa_family: IPV4, ifa_prefixlen: address.prefix_len(), ifa_index: link, ..Ifaddrmsg::new() };
        let mut request = rt_addr::Request::new().set_create().set_replace().op_newaddr_do(&header);
        request.encode().push_local(address.addr().into()).push_address(address.addr().into());
        self.0.call(&request)
    }

    pub fn add_route(&mut self, to: Ipv4Net, way: Way) -> io::Result<()> {
        /// The gateway is on the link, though no address says so.
        const ON_LINK: u32 = 4;
        let (rtm_type, rtm_scope, rtm_flags) = match way {
            Way::Link(_) => (libc::RTN_UNICAST, libc::RT_SCOPE_LINK, 0),
            Way::Gateway(..) => (libc::RTN_UNICAST, libc::RT_SCOPE_UNIVERSE, ON_LINK),
            Way::Unreachable => (libc::RTN_UNREACHABLE, libc::RT_SCOPE_UNIVERSE, 0),
        };
        let header = Rtmsg {
            rtm_family: IPV4,
            rtm_dst_len: to.prefix_len(),
            rtm_table: libc::RT_TABLE_MAIN,
            rtm_protocol: libc::RTPROT_STATIC,
            rtm_type,
            rtm_scope,
            rtm_flags,
            ..Rtmsg::new()
        };
        let mut request = rt_route::Request::new().set_create().set_replace().op_newroute_do(&header);
        let route = request.encode().push_dst(to.network().into());
        drop(match way {
            Way::Link(link) => route.push_oif(link),
            Way::Gateway(link, gateway) => route.push_oif(link).push_gateway(gateway.into()),
            Way::Unreachable => route,
        });
        self.0.call(&request)
    }

    /// Of every table, so the namespace's own addresses are among them.
    pub fn routes(&mut self) -> io::Result<Vec<Route>> {
        let request = rt_route::Request::new().op_getroute_dump(&Rtmsg { rtm_family: IPV4, ..Rtmsg::new() });
        self.0.query(&request, |(header, route)| {
            let first = if let Ok(IpAddr::V4(first)) = route.get_dst() { first } else { Ipv4Addr::UNSPECIFIED };
            Some(Route { to: Ipv4Net::new(first, header.rtm_dst_len).ok()?, link: route.get_oif().ok() })
        })
    }

    /// Gives the [`UPLINK`] its address and the default route.
    pub fn raise_uplink(&mut self, address: Ipv4Addr, gateway: Ipv4Addr) -> io::Result<()> {
        let link = self.index(UPLINK)?;
        self.set_up(link)?;
        self.add_address(link, address.into())?;
        self.add_route(Ipv4Net::default(), Way::Gateway(link, gateway))
    }

    /// Joins a new namespace below this one, in place of any that had its address. Returns the link at this end.
    pub fn join(&mut self, gateway: Ipv4Addr, below: Below<'_>) -> io::Result<u32> {
        let (name, pin) = (name_for(below.address), File::open(below.namespace.path())?);
        if self.add_pair(&name, None, &pin).is_err() {
            self.remove(&name)?;
            self.add_pair(&name, None, &pin)?;
        }
        below.links.raise_uplink(below.address, gateway)?;
        // Asking for the link also makes the kernel notice its carrier now, so the first packet is not lost.
        let link = self.index(&name)?;
        self.add_address(link, gateway.into())?;
        self.add_route(below.address.into(), Way::Link(link))?;
        Ok(link)
    }

    fn set_up(&mut self, link: u32) -> io::Result<()> {
        self.0.call(&rt_link::Request::new().op_setlink_do(&up(link)))
    }
}

pub struct Below<'a> {
    pub namespace: &'a Namespace,
    pub links: &'a mut Links,
    pub address: Ipv4Addr,
}

/// The link that leads to a node from the hub, or to a pod from its node.
pub fn name_for(address: Ipv4Addr) -> String {
    let [.., c, d] = address.octets();
    format!("to-{c}-{d}")
}

fn up(link: u32) -> Ifinfomsg {
    let flag = libc::IFF_UP.cast_unsigned();
    Ifinfomsg { ifi_index: link.cast_signed(), ifi_flags: flag, ifi_change: flag, ..Ifinfomsg::new() }
}
