//! Turns kube-apiserver's flags into a plan. Each is acted on, warned of or refused.

#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use coracle_api::{Options, Plugin};
use coracle_cluster::envtest::{Controllers, Plan};
use coracle_cluster::read_text;
use coracle_server::{Identity, Limits};
use ipnet::IpNet;

use super::flags::{Flags, invalid, truth};
use super::static_tokens;

/// How the flags start that decide who may do what. Without them, a suite's tests of access would mean nothing.
const REFUSED: [&str; 5] =
    ["authentication-config", "authentication-token-webhook", "authorization-", "enable-bootstrap-token-auth", "oidc-"];

/// Upstream's plugins that coracle lacks. With the default flags and feature gates, none of them does anything.
const ABSENT_PLUGINS: [&str; 17] = [
    "AlwaysAdmit",
    "AlwaysDeny",
    "AlwaysPullImages",
    "ClusterTrustBundleAttest",
    "DenyServiceExternalIPs",
    "EventRateLimit",
    "ExtendedResourceToleration",
    "ImagePolicyWebhook",
    "LimitPodHardAntiAffinityTopology",
    "MutatingAdmissionPolicy",
    "NamespaceAutoProvision",
    "NamespaceExists",
    "NodeRestriction",
    "OwnerReferencesPermissionEnforcement",
    "PodNodeSelector",
    "PodTolerationRestriction",
    "PodTopologyLabels",
];

pub fn from(mut flags: Flags, controllers: Controllers) -> Result<Plan> {
    let mut warnings = Vec::new();
    let mut options = Options::default();
    access(&mut flags, &mut options)?;
    admission(&mut flags, &mut options, &mut warnings)?;
    services(&mut flags, &mut options, &mut warnings)?;
    let gates = flags.list("feature-gates");
    if !gates.is_empty() {
        warnings.push(format!("--feature-gates {} has no effect: each gate has its default of 1.34", gates.join(",")));
    }
    if flags.switch("allow-privileged")? == Some(false) {
        warnings.push("--allow-privileged=false has no effect".to_owned());
    }

    let ip: IpAddr = flags.value("bind-address")?.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let address = SocketAddr::new(ip, flags.value("secure-port")?.unwrap_or(6443));
    let folder = flags.text("cert-dir");
    let mut serving = |flag, name| match file(&mut flags, flag)? {
        Some(text) => Ok(text),
        None => {
            read("cert-dir", &format!("{}/{name}", folder.as_ref().with_context(|| format!("--{flag} is needed"))?))
        }
    };
    let (certificate, key) =
        (serving("tls-cert-file", "apiserver.crt")?, serving("tls-private-key-file", "apiserver.key")?);
    let client_authorities = file(&mut flags, "client-ca-file")?;
    let is_usable = client_authorities.as_ref().is_none_or(|text| text.contains("-----BEGIN CERTIFICATE-----"));
    ensure!(is_usable, "--client-ca-file holds no certificate");
    let client_authorities = client_authorities.unwrap_or_default();
    let token_key = file(&mut flags, "service-account-signing-key-file")?;
    // envtest gives the public half of the signing key.
    if flags.each("service-account-key-file").len() > usize::from(token_key.is_some()) {
        warnings.push("--service-account-key-file: only tokens of the signing key are accepted".to_owned());
    }
    let mut limits = Limits::default();
    limits.reads = flags.value("max-requests-inflight")?.unwrap_or(limits.reads);
    limits.writes = flags.value("max-mutating-requests-inflight")?.unwrap_or(limits.writes);
    let setting = |item: String| {
        let (name, wanted) = item.split_once('=').unwrap_or((&item, "true"));
        Ok((name.to_owned(), truth("runtime-config", wanted)?))
    };
    let runtime_config = flags.list("runtime-config").into_iter().map(setting).collect::<Result<_>>()?;
    warnings.extend(flags.warning());
    let serving = Identity { certificate, key };
    Ok(Plan { address, serving, client_authorities, token_key, options, limits, controllers, runtime_config, warnings })
}

fn access(flags: &mut Flags, options: &mut Options) -> Result<()> {
    ensure!(
        flags.value::<u16>("insecure-port")?.unwrap_or(0) == 0,
        "--insecure-port: coracle serves nobody without authentication. controller-runtime 0.9 and later do not need it"
    );
    let modes = flags.list("authorization-mode");
    let has = |mode: &str| modes.iter().any(|it| it == mode);
    if let Some(mode) = modes.iter().find(|mode| !["AlwaysAllow", "Node", "RBAC"].contains(&mode.as_str())) {
        return Err(invalid("authorization-mode", mode, "coracle has RBAC, Node and AlwaysAllow"));
    }
    ensure!(!has("Node") || has("RBAC") || has("AlwaysAllow"), "--authorization-mode Node: RBAC cannot be left out");
    (options.always_allows, options.authorizes_nodes) = (modes.is_empty() || has("AlwaysAllow"), has("Node"));
    if let Some(name) = flags.names().find(|name| REFUSED.iter().any(|start| name.starts_with(start))) {
        bail!("--{name} is not supported: coracle knows users by certificates and tokens, and authorises by RBAC");
    }
    options.serves_anonymous = flags.switch("anonymous-auth")?.unwrap_or(true);
    if let Some(path) = flags.text("token-auth-file") {
        let tokens = static_tokens::parse(&read("token-auth-file", &path)?);
        options.static_tokens = tokens.map_err(|error| invalid("token-auth-file", &path, error))?;
    }
    let issuers = Vec::from_iter(flags.each("service-account-issuer").into_iter().map(Into::into));
    if let Some(first) = issuers.first().cloned() {
        (options.issuer, options.other_issuers, options.audiences) = (first, issuers[1..].to_vec(), issuers);
    }
    let audiences = flags.list("api-audiences");
    if !audiences.is_empty() {
        options.audiences = audiences.into_iter().map(Into::into).collect();
    }
    Ok(())
}

fn admission(flags: &mut Flags, options: &mut Options, warnings: &mut Vec<String>) -> Result<()> {
    let [enabled, disabled] = ["enable-admission-plugins", "disable-admission-plugins"].map(|flag| flags.list(flag));
    let is_absent = |name: &&String| ABSENT_PLUGINS.contains(&name.as_str());
    if let Some(name) = enabled.iter().chain(&disabled).find(|name| Plugin::named(name).is_none() && !is_absent(name)) {
        bail!("there is no admission plugin {name:?}");
    }
    if let Some(name) = enabled.iter().find(|name| disabled.contains(name)) {
        bail!("{name} is in both --enable-admission-plugins and --disable-admission-plugins");
    }
    options.disabled_plugins = disabled.iter().filter_map(|name| Plugin::named(name)).collect();
    let lacking = enabled.iter().filter(is_absent);
    warnings.extend(lacking.map(|name| format!("--enable-admission-plugins {name} has no effect: coracle lacks it")));
    Ok(())
}

fn services(flags: &mut Flags, options: &mut Options, warnings: &mut Vec<String>) -> Result<()> {
    const FLAG: &str = "service-cluster-ip-range";
    let ranges = flags.text(FLAG).unwrap_or_default();
    let of_ipv4 = ranges.split(',').filter(|text| !text.contains(':') && !text.is_empty());
    ensure!(of_ipv4.count() <= 1, "--{FLAG} takes only one range of IPv4");
    for text in ranges.split_terminator(',') {
        match text.trim().parse().map_err(|error| invalid(FLAG, text, error))? {
            IpNet::V4(range) if range.prefix_len() <= 29 => options.service_range = range.trunc(),
            IpNet::V4(_) => return Err(invalid(FLAG, text, "must have at least 8 addresses")),
            IpNet::V6(_) if ranges.contains('.') => {
                warnings.push(format!("--{FLAG} {text} has no effect: Services have only IPv4 addresses"));
            }
            IpNet::V6(_) => return Err(invalid(FLAG, text, "Services have only IPv4 addresses")),
        }
    }
    if let Some(text) = flags.text("service-node-port-range") {
        let range = ports(&text).filter(|range| !range.is_empty() && *range.start() > 0);
        options.node_ports = range.ok_or_else(|| invalid("service-node-port-range", &text, "must be FIRST-LAST"))?;
    }
    Ok(())
}

/// `FIRST-LAST`, `FIRST+MORE` or one port.
fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    if let Some((first, last)) = text.split_once('-') {
        return Some(first.parse().ok()?..=last.parse().ok()?);
    }
    let (first, more) = text.split_once('+').unwrap_or((text, "0"));
    let first: u16 = first.parse().ok()?;
    Some(first..=first.checked_add(more.parse().ok()?)?)
}

fn file(flags: &mut Flags, flag: &str) -> Result<Option<String>> {
    flags.text(flag).map(|path| read(flag, &path)).transpose()
}

fn read(flag: &str, path: &str) -> Result<String> {
    std::fs::File::open(path).and_then(read_text).map_err(|error| invalid(flag, path, error))
}
