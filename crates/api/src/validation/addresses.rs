//! IP addresses and CIDRs. Older fields take sloppy spellings with a warning; newer ones take only the canonical.

use std::net::{IpAddr, Ipv4Addr};

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use ipnet::IpNet;
use serde_json::Value;

use super::{Fault, Field, Findings};

const NOT_AN_IP: &str = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)";
const NOT_A_CIDR: &str = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)";

/// Accepts leading zeros, and reads an IPv4-mapped address as IPv4.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    if text.contains(':') {
        return text.parse().ok().map(|ip: IpAddr| ip.to_canonical());
    }
    let octets: Vec<u8> = text.split('.').map(decimal).collect::<Option<_>>()?;
    Some(Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?).into())
}

/// As sloppy as [`parse_ip`]. The bits past the prefix are kept.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let (ip, length) = (parse_ip(address)?, decimal(length)?);
    if !ip.is_ipv4() || !address.contains(':') {
        return IpNet::new(ip, length).ok();
    }
    match length.checked_sub(96) {
        Some(length) => IpNet::new(ip, length).ok(),
        None => IpNet::new(address.parse().ok()?, length).ok(),
    }
}

fn decimal(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

pub fn sloppy_ip(text: &str) -> Problems {
    parse_ip(text).map_or_else(|| vec![NOT_AN_IP.to_owned()], |_| Problems::new())
}

pub fn sloppy_cidr(text: &str) -> Problems {
    parse_cidr(text).map_or_else(|| vec![NOT_A_CIDR.to_owned()], |_| Problems::new())
}

pub fn canonical_ip(text: &str) -> Problems {
    parse_ip(text).map_or_else(|| sloppy_ip(text), |ip| misspelling(text, ip.is_ipv4(), &ip.to_string()))
}

/// A network, with no bits past its prefix.
pub fn canonical_cidr(text: &str) -> Problems {
    match parse_cidr(text) {
        None => sloppy_cidr(text),
        Some(cidr) if cidr != cidr.trunc() => vec!["must not have bits set beyond the prefix length".to_owned()],
        Some(cidr) => misspelling(text, cidr.addr().is_ipv4(), &cidr.to_string()),
    }
}

/// An address with the length of its network's prefix.
pub fn interface_address(text: &str) -> Problems {
    match text.parse::<IpNet>().map(|address| address.to_string()) {
        Ok(canonical) if canonical == text => Problems::new(),
        Ok(canonical) => vec![format!("must be in canonical form ({canonical:?})")],
        Err(_) => vec!["must be a valid address in CIDR form, (e.g. 10.9.8.7/24 or 2001:db8::1/64)".to_owned()],
    }
}

fn misspelling(text: &str, is_ipv4: bool, canonical: &str) -> Problems {
    let problem = match is_ipv4 {
        _ if text == canonical => return Problems::new(),
        true if text.contains(':') => "must not be an IPv4-mapped IPv6 address",
        true if text.contains('/') => "must not have leading 0s in IP or prefix length",
        true => "must not have leading 0s",
        false => &format!("must be in canonical form ({canonical:?})"),
    };
    vec![problem.to_owned()]
}

/// An address that another machine could send to.
pub fn routable_ip(text: &str) -> Problems {
    let Some(ip) = parse_ip(text) else { return sloppy_ip(text) };
    let (link_local, link_multicast) = match ip {
        IpAddr::V4(ip) => (ip.is_link_local(), matches!(ip.octets(), [224, 0, 0, _])),
        IpAddr::V6(ip) => (ip.is_unicast_link_local(), ip.segments()[0] & 0xff0f == 0xff02),
    };
    let problem = match ip {
        _ if ip.is_unspecified() => &format!("may not be unspecified ({text})"),
        _ if ip.is_loopback() => "may not be in the loopback range (127.0.0.0/8, ::1/128)",
        _ if link_local => "may not be in the link-local range (169.254.0.0/16, fe80::/10)",
        _ if link_multicast => "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)",
        _ => return Problems::new(),
    };
    vec![problem.to_owned()]
}

/// Blames a list of addresses or CIDRs unless it has at most one of each family.
pub fn one_of_each_family(list: Field, noun: &str, parse: impl Fn(&str) -> Option<IpAddr>) {
    let parsed: Vec<_> = list.items().iter().map(|item| parse(item.text())).collect();
    match parsed[..] {
        [] | [_] => {}
        [Some(first), Some(second)] if first.is_ipv4() != second.is_ipv4() => {}
        _ => {
            if parsed.contains(&None) {
                list.report(Fault::Internal, None, format_args!("failed to check with dual stack: invalid {noun}"));
            }
            list.invalid(format_args!("may specify no more than one {noun} for each IP family"));
        }
    }
}

/// One entry of a load balancer's status.
pub fn validate_ingress_point(point: Field) {
    if let Some(ip) = point.optional("ip") {
        ip.must_pass(sloppy_ip);
    }
    if let Some(hostname) = point.optional("hostname") {
        hostname.must_pass(names::dns_subdomain);
        if parse_ip(hostname.text()).is_some() {
            hostname.invalid("must be a DNS name, not an IP address");
        }
    }
}

pub fn warn_of_ip(field: Field) {
    let text = field.text();
    if let Some(ip) = parse_ip(text) {
        warn_of_spelling(field, ip.is_ipv4(), ["IP address", "address"], &ip.to_string());
    }
}

pub fn warn_of_cidr(field: Field) {
    let text = field.text();
    let Some(cidr) = parse_cidr(text) else { return };
    if cidr != cidr.trunc() {
        let (network, host) = (cidr.trunc(), IpNet::from(cidr.addr()));
        field.warn(format_args!(
            r#"CIDR value {text:?} is ambiguous in this context (should be "{network}" or "{host}"?)"#
        ));
    }
    let is_nonstandard = cidr.addr().is_ipv4() || text.contains("/0") && !text.ends_with("/0");
    if cidr == cidr.trunc() || is_nonstandard && cidr.to_string() != text {
        warn_of_spelling(field, is_nonstandard, ["CIDR value"; 2], &cidr.trunc().to_string());
    }
}

pub fn ingress_point_warnings(object: &Value) -> Vec<String> {
    Findings::warnings(object, |object| {
        let points = object.get("status").get("loadBalancer").get("ingress").each();
        points.for_each(|point| warn_of_ip(point.showing(&point.value["ip"])));
    })
}

fn warn_of_spelling(field: Field, is_nonstandard: bool, [noun, ipv6_noun]: [&str; 2], canonical: &str) {
    match field.text() {
        text if text == canonical => {}
        text if is_nonstandard => field.warn(format_args!(
            "non-standard {noun} {text:?} will be considered invalid in a future Kubernetes release: use {canonical:?}"
        )),
        text => {
            field.warn(format_args!("IPv6 {ipv6_noun} {text:?} should be in RFC 5952 canonical format ({canonical:?})"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(rule: fn(Field), text: &str) -> String {
        Findings::warnings(&text.into(), rule).concat()
    }

    #[test]
    fn sloppy_spellings_are_read_and_warned_of() {
        for text in ["010.0.0.01", "::ffff:10.0.0.1"] {
            assert_eq!(parse_ip(text), "10.0.0.1".parse().ok());
            assert!(warning(warn_of_ip, text).ends_with(r#"use "10.0.0.1""#));
        }
        assert!(warning(warn_of_ip, "2001:DB8::0:1").contains("RFC 5952"));
        assert_eq!(warning(warn_of_ip, "2001:db8::1"), "");
        assert_eq!(parse_cidr("::ffff:10.0.0.0/104"), "10.0.0.0/8".parse().ok());
        assert!(warning(warn_of_cidr, "10.0.0.1/8").ends_with(r#"(should be "10.0.0.0/8" or "10.0.0.1/32"?)"#));
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in ["", "1.2.3", "1.2.3.4.5", "1.2.3.256", "+1.2.3.4", "fe80::1%eth0"] {
            assert_eq!(sloppy_ip(text).len(), 1, "{text}");
        }
        assert_eq!(sloppy_cidr("10.0.0.0/33").len(), 1);
    }
}
