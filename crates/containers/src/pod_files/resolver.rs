//! A pod's `/etc/resolv.conf`.

use std::net::{IpAddr, Ipv4Addr};

use rustc_hash::FxHashSet;

use super::CLUSTER_DOMAIN;
use super::spec::{DnsConfig, Pod};

const MOST_SERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;
const LONGEST_SEARCH_LINE: usize = 2048;

#[derive(Default)]
struct Resolver {
    servers: Vec<String>,
    searches: Vec<String>,
    options: Vec<String>,
}

/// The text, and a message for each limit that has cut it short.
pub fn file(pod: &Pod, of_host: &[u8], cluster_dns: Ipv4Addr) -> (String, Vec<String>) {
    let host = Resolver::of_host(of_host, cluster_dns);
    let mut resolver = match (pod.spec.dns_policy.as_str(), pod.spec.host_network) {
        ("None", _) => Resolver::default(),
        ("Default", _) | ("ClusterFirst" | "", true) => host,
        _ => {
            let own = [format!("{}.svc.", pod.object.namespace()), "svc.".into(), String::new()];
            let searches = own.into_iter().map(|start| start + CLUSTER_DOMAIN).chain(host.searches).collect();
            Resolver { servers: vec![cluster_dns.to_string()], searches, options: vec!["ndots:5".into()] }
        }
    };
    resolver.add(&pod.spec.dns_config);
    let omissions = resolver.fit();
    let line = |word, items: &[String]| (!items.is_empty()).then(|| format!("{word} {}\n", items.join(" ")));
    let servers = resolver.servers.iter().map(|server| format!("nameserver {server}\n"));
    let lines = line("search", &resolver.searches).into_iter().chain(servers).chain(line("options", &resolver.options));
    (lines.collect(), omissions)
}

impl Resolver {
    /// No pod reaches the machine's loopback, or anything over IPv6. The cluster's server forwards to those.
    fn of_host(text: &[u8], cluster_dns: Ipv4Addr) -> Self {
        let (config, _) = resolv_conf::Config::parse_with_errors(text);
        let servers = config.nameservers.iter().map(IpAddr::from);
        let reachable = servers.filter(|server| server.is_ipv4() && !server.is_loopback() && !server.is_unspecified());
        let mut servers = Vec::from_iter(reachable.map(|server| server.to_string()));
        if servers.is_empty() {
            servers.push(cluster_dns.to_string());
        }
        let searches = config.get_last_search_or_domain().map(|domain| domain.trim_end_matches('.'));
        let printed = config.to_string();
        let options = printed.lines().filter_map(|line| line.strip_prefix("options ")).flat_map(str::split_whitespace);
        Self {
            servers,
            searches: searches.filter(|domain| !domain.is_empty()).map(String::from).collect(),
            options: options.map(String::from).collect(),
        }
    }

    fn add(&mut self, config: &DnsConfig) {
        for (list, more) in [(&mut self.servers, &config.nameservers), (&mut self.searches, &config.searches)] {
            let mut seen = FxHashSet::default();
            list.extend_from_slice(more);
            list.retain(|item| seen.insert(item.clone()));
        }
        for option in &config.options {
            self.options.retain(|other| other.split(':').next() != Some(&option.name));
            let separator = if option.value.is_empty() { "" } else { ":" };
            self.options.push(format!("{}{separator}{}", option.name, option.value));
        }
    }

    fn fit(&mut self) -> Vec<String> {
        let mut omissions = Vec::new();
        if self.servers.len() > MOST_SERVERS {
            self.servers.truncate(MOST_SERVERS);
            omissions.push(format!(
                "Nameserver limits were exceeded, some nameservers have been omitted, \
                 the applied nameserver line is: {}",
                self.servers.join(" ")
            ));
        }
        let wanted = self.searches.len();
        self.searches.truncate(MOST_SEARCHES);
        while self.searches.join(" ").len() > LONGEST_SEARCH_LINE {
            self.searches.pop();
        }
        if self.searches.len() < wanted {
            omissions.push(format!(
                "Search Line limits were exceeded, some search paths have been omitted, the applied search line is: {}",
                self.searches.join(" ")
            ));
        }
        omissions
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod_files::tests::unstored_pod;

    const HOST: &str = "# mine\r\nnameserver 127.0.0.53\r\nnameserver 192.0.2.1\r\nsearch lan. .\r\noptions edns0\r\n";

    fn made(spec: &str, of_host: &str) -> (String, Vec<String>) {
        file(&Pod::read(&unstored_pod("web", spec)), of_host.as_bytes(), Ipv4Addr::new(10, 96, 0, 10))
    }

    #[test]
    fn each_policy_starts_from_its_own_settings() {
        let cluster = "search shop.svc.cluster.local svc.cluster.local cluster.local lan\n\
                       nameserver 10.96.0.10\noptions ndots:5\n";
        let host = "search lan\nnameserver 192.0.2.1\noptions edns0\n";
        for (spec, text) in [
            ("{dnsPolicy: ClusterFirst}", cluster),
            ("{dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true}", cluster),
            ("{dnsPolicy: ClusterFirst, hostNetwork: true}", host),
            ("{dnsPolicy: Default}", host),
            ("{dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.9]}}", "nameserver 192.0.2.9\n"),
        ] {
            assert_eq!(made(spec, HOST), (text.into(), Vec::new()), "{spec}");
        }
    }

    #[test]
    fn the_cluster_stands_in_for_servers_that_no_pod_reaches() {
        for of_host in ["", "nameserver 127.0.0.53\nnameserver ::1\nnonsense"] {
            assert_eq!(made("{dnsPolicy: Default}", of_host).0, "nameserver 10.96.0.10\n");
        }
    }

    #[test]
    fn a_pods_own_settings_are_merged_within_the_limits() {
        let config = "nameservers: [10.96.0.10, 192.0.2.2, 192.0.2.3, 192.0.2.4], searches: [cluster.local, x], \
                      options: [{name: ndots, value: '2'}, {name: rotate}]";
        let (text, omissions) = made(&format!("{{dnsConfig: {{{config}}}}}"), "");
        assert_eq!(
            text,
            "search shop.svc.cluster.local svc.cluster.local cluster.local x\n\
             nameserver 10.96.0.10\nnameserver 192.0.2.2\nnameserver 192.0.2.3\noptions ndots:2 rotate\n"
        );
        assert!(matches!(&omissions[..], [only] if only.ends_with("line is: 10.96.0.10 192.0.2.2 192.0.2.3")));

        for (length, kept) in [(2, 32), (200, 12)] {
            let searches = Vec::from_iter((0..32).map(|number| format!("d{number:0length$}"))).join(",");
            let (text, omissions) = made(&format!("{{dnsConfig: {{searches: [{searches}]}}}}"), "");
            assert_eq!((text.lines().next().unwrap().split(' ').count() - 1, omissions.len()), (kept, 1));
        }
    }
}
