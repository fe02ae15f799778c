//! IP addresses and CIDRs. Older fields take sloppy spellings with a warning; newer ones take only the canonical.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};

use coracle_model::json::Json;
use coracle_model::names::{self, Problems};
use ipnet::IpNet;
use serde_json::Value;

use super::Field;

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

/// `None` where one of them is no CIDR.
pub fn spans_both_families(cidrs: &[Value]) -> Option<bool> {
    let are_ipv4: Vec<_> =
        cidrs.iter().map(|cidr| Some(parse_cidr(cidr.text())?.addr().is_ipv4())).collect::<Option<_>>()?;
    Some(are_ipv4.contains(&true) && are_ipv4.contains(&false))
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

pub fn ip_warning(path: impl Display, text: &str) -> Option<String> {
    let ip = parse_ip(text)?;
    let canonical = ip.to_string();
    (canonical != text).then(|| match ip {
        IpAddr::V4(_) => format!(
            "{path}: non-standard IP address {text:?} will be considered invalid in a future Kubernetes release: use {canonical:?}"
        ),
        IpAddr::V6(_) => format!("{path}: IPv6 address {text:?} should be in RFC 5952 canonical format ({canonical:?})"),
    })
}

pub fn ingress_point_warnings(status: &Value) -> Vec<String> {
    let points = status["loadBalancer"]["ingress"].items().iter().enumerate();
    points
        .filter_map(|(index, point)| {
            ip_warning(format_args!("status.loadBalancer.ingress[{index}]"), point["ip"].text())
        })
        .collect()
}

pub fn cidr_warnings(path: impl Display, text: &str) -> Vec<String> {
    let Some(cidr) = parse_cidr(text) else { return Vec::new() };
    let network = cidr.trunc().to_string();
    let mut warnings = Vec::new();
    if cidr != cidr.trunc() {
        let host = IpNet::from(cidr.addr()).to_string();
        warnings.push(format!(
            "{path}: CIDR value {text:?} is ambiguous in this context (should be {network:?} or {host:?}?)"
        ));
    }
    let has_padded_length = text.contains("/0") && !text.ends_with("/0");
    if has_padded_length || cidr.addr().is_ipv4() && cidr.to_string() != text {
        warnings.push(format!(
            "{path}: non-standard CIDR value {text:?} will be considered invalid in a future Kubernetes release: use {network:?}"
        ));
    }
    if warnings.is_empty() && network != text {
        warnings.push(format!("{path}: IPv6 CIDR value {text:?} should be in RFC 5952 canonical format ({network:?})"));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sloppy_spellings_are_read_and_warned_of() {
        for text in ["010.0.0.01", "::ffff:10.0.0.1"] {
            assert_eq!(parse_ip(text), "10.0.0.1".parse().ok());
            assert!(ip_warning("ip", text).unwrap().ends_with(r#"use "10.0.0.1""#));
        }
        assert!(ip_warning("ip", "2001:DB8::0:1").unwrap().contains("RFC 5952"));
        assert_eq!(ip_warning("ip", "2001:db8::1"), None);
        assert_eq!(parse_cidr("::ffff:10.0.0.0/104"), "10.0.0.0/8".parse().ok());
        assert!(cidr_warnings("cidr", "10.0.0.1/8")[0].ends_with(r#"(should be "10.0.0.0/8" or "10.0.0.1/32"?)"#));
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in ["", "1.2.3", "1.2.3.4.5", "1.2.3.256", "+1.2.3.4", "fe80::1%eth0"] {
            assert_eq!(sloppy_ip(text).len(), 1, "{text}");
        }
        assert_eq!(sloppy_cidr("10.0.0.0/33").len(), 1);
    }
}
