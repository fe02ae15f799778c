//! IP addresses and CIDRs, in their strict spellings.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Arguments, Cost, Failure, Function, Val, function, truth};

pub static FUNCTIONS: &[Function] = &[
    function("ip", "string > IP", Cost::READ, |it| parse_ip(it.text(0)?).map(Val::Ip)),
    function("isIP", "string > bool", Cost::READ, |it| truth(parse_ip(it.text(0)?).is_ok())),
    function("ip.isCanonical", "string > bool", Cost::Read { argument: 0, times: 2 }, |it| {
        truth(parse_ip(it.text(0)?)?.to_string() == it.text(0)?)
    }),
    function("family", "IP. > int", Cost::ONE, |it| Ok(Val::Int(if ip(it, 0)?.is_ipv4() { 4 } else { 6 }))),
    function("isUnspecified", "IP. > bool", Cost::ONE, |it| truth(ip(it, 0)?.is_unspecified())),
    function("isLoopback", "IP. > bool", Cost::ONE, |it| truth(ip(it, 0)?.is_loopback())),
    function("isLinkLocalUnicast", "IP. > bool", Cost::ONE, |it| truth(is_link_local(ip(it, 0)?))),
    function("isLinkLocalMulticast", "IP. > bool", Cost::ONE, |it| match ip(it, 0)? {
        IpAddr::V4(ip) => truth(matches!(ip.octets(), [224, 0, 0, _])),
        IpAddr::V6(ip) => truth(ip.segments()[0] & 0xff0f == 0xff02),
    }),
    function("isGlobalUnicast", "IP. > bool", Cost::ONE, |it| {
        let ip = ip(it, 0)?;
        let is_broadcast = matches!(ip, IpAddr::V4(ip) if ip.is_broadcast());
        truth(!(is_broadcast || ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip)))
    }),
    function("cidr", "string > CIDR", Cost::READ, |it| parse_cidr(it.text(0)?).map(Val::Cidr)),
    function("isCIDR", "string > bool", Cost::READ, |it| truth(parse_cidr(it.text(0)?).is_ok())),
    function("containsIP", "CIDR.IP > bool", Cost::Fixed(4), |it| truth(cidr(it, 0)?.contains(&ip(it, 1)?))),
    function("containsIP", "CIDR.string > bool", Cost::Parse(4), |it| {
        truth(cidr(it, 0)?.contains(&parse_ip(it.text(1)?)?))
    }),
    function("containsCIDR", "CIDR.CIDR > bool", Cost::Fixed(7), |it| truth(cidr(it, 0)?.contains(&cidr(it, 1)?))),
    function("containsCIDR", "CIDR.string > bool", Cost::Parse(7), |it| {
        truth(cidr(it, 0)?.contains(&parse_cidr(it.text(1)?)?))
    }),
    function("ip", "CIDR. > IP", Cost::ONE, |it| Ok(Val::Ip(cidr(it, 0)?.addr()))),
    function("masked", "CIDR. > CIDR", Cost::ONE, |it| Ok(Val::Cidr(cidr(it, 0)?.trunc()))),
    function("prefixLength", "CIDR. > int", Cost::ONE, |it| Ok(Val::Int(cidr(it, 0)?.prefix_len().into()))),
];

fn ip(it: Arguments, place: usize) -> Result<IpAddr, Failure> {
    if let Val::Ip(ip) = *it.get(place)? { Ok(ip) } else { Err(Failure::NoOverload) }
}

fn cidr(it: Arguments, place: usize) -> Result<IpNet, Failure> {
    if let Val::Cidr(network) = *it.get(place)? { Ok(network) } else { Err(Failure::NoOverload) }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn parse_ip(text: &str) -> Result<IpAddr, Failure> {
    match text.parse::<IpAddr>() {
        Ok(ip) if ip == ip.to_canonical() => Ok(ip),
        Ok(_) => Err(Failure::other(format_args!("IPv4-mapped IPv6 address {text:?} is not allowed"))),
        Err(_) => Err(Failure::other(format_args!("IP Address {text:?} parse error during conversion from string"))),
    }
}

fn parse_cidr(text: &str) -> Result<IpNet, Failure> {
    let network = text.split_once('/').and_then(|(address, digits)| {
        let length = digits.parse().ok().filter(|length: &u8| length.to_string() == digits)?;
        IpNet::new(parse_ip(address).ok()?, length).ok()
    });
    network.ok_or_else(|| Failure::other("network address parse error during conversion from string"))
}
