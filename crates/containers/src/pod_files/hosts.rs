//! A pod's names, and its `/etc/hosts`.

use std::net::Ipv4Addr;

use super::spec::Pod;
use super::{CLUSTER_DOMAIN, ConfigError};

const LONGEST_LABEL: usize = 63;
const LONGEST_KERNEL_NAME: usize = 64;
const STANDARD_ENTRIES: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n\
    fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n";

fn short_name<'a>(pod: &'a Pod) -> &'a str {
    let name = if pod.spec.hostname.is_empty() { pod.object.name() } else { &pod.spec.hostname };
    name.get(..LONGEST_LABEL).map_or(name, |start| start.trim_end_matches(['-', '.']))
}

fn full_name(pod: &Pod) -> Option<String> {
    let (subdomain, namespace) = (&pod.spec.subdomain, pod.object.namespace());
    (!subdomain.is_empty()).then(|| format!("{}.{subdomain}.{namespace}.svc.{CLUSTER_DOMAIN}", short_name(pod)))
}

pub fn kernel_name(pod: &Pod) -> Result<String, ConfigError> {
    if pod.spec.host_network {
        return Ok(pod.spec.node_name.chars().take(LONGEST_KERNEL_NAME).collect());
    }
    match full_name(pod).filter(|_| pod.spec.set_hostname_as_fqdn) {
        Some(name) if name.len() > LONGEST_KERNEL_NAME => Err(ConfigError::LongHostname(name)),
        name => Ok(name.unwrap_or_else(|| short_name(pod).into())),
    }
}

/// `of_host` is the machine's own file, which knows nothing of the node.
pub fn file(pod: &Pod, address: Ipv4Addr, of_host: &str) -> String {
    let mut text = if pod.spec.host_network {
        let (entries, node) = (of_host.trim_end(), &pod.spec.node_name);
        format!("# Kubernetes-managed hosts file (host network).\n{entries}\n{address}\t{node}\n")
    } else {
        let full_name = full_name(pod).map(|name| name + "\t").unwrap_or_default();
        format!("# Kubernetes-managed hosts file.\n{STANDARD_ENTRIES}{address}\t{full_name}{}\n", short_name(pod))
    };
    if !pod.spec.host_aliases.is_empty() {
        text.push_str("\n# Entries added by HostAliases.\n");
    }
    text.extend(pod.spec.host_aliases.iter().map(|alias| format!("{}\t{}\n", alias.ip, alias.hostnames.join("\t"))));
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::hostname;
    use crate::pod_files::tests::unstored_pod;

    #[test]
    fn the_hostname_follows_the_spec() {
        let name = |name: &str, spec| hostname(&unstored_pod(name, spec)).unwrap_or_else(|error| error.to_string());
        assert_eq!(name("web", "{}"), "web");
        assert_eq!(name(&format!("{}.-b", "a".repeat(61)), "{}"), "a".repeat(61));
        assert_eq!(name("web", "{hostname: db, subdomain: all}"), "db");
        assert_eq!(name("web", "{setHostnameAsFQDN: true}"), "web");
        assert_eq!(name("web", "{hostNetwork: true, hostname: db, nodeName: one}"), "one");
        let qualified = "{subdomain: all, setHostnameAsFQDN: true}";
        assert_eq!(name("web", qualified), "web.all.shop.svc.cluster.local");
        assert_eq!(name(&"a".repeat(37), qualified).len(), 64);
        assert!(name(&"a".repeat(38), qualified).ends_with("(64 characters is the max, 65 characters requested)"));
    }

    #[test]
    fn the_file_names_the_pod_and_its_aliases() {
        let file = |spec| file(&Pod::read(&unstored_pod("web", spec)), Ipv4Addr::new(10, 0, 0, 7), "127.0.0.1 box");
        assert!(file("{}").ends_with("ip6-allrouters\n10.0.0.7\tweb\n"));
        assert!(file("{subdomain: all, hostAliases: [{ip: 10.1.1.1, hostnames: [a, b]}]}").ends_with(
            "10.0.0.7\tweb.all.shop.svc.cluster.local\tweb\n\n# Entries added by HostAliases.\n10.1.1.1\ta\tb\n"
        ));
        assert_eq!(
            file("{hostNetwork: true, nodeName: one}"),
            "# Kubernetes-managed hosts file (host network).\n127.0.0.1 box\n10.0.0.7\tone\n"
        );
    }
}
