//! What a cluster does to its host, and undoes.

use std::fs;
use std::net::Ipv4Addr;

use coracle_reconcile::rig::Rig;
use ipnet::Ipv4Net;
use netlink_bindings::nftables::{Nfgenmsg, Request};

use super::bench::{Bench, call, is_silent, isolated, serve};
use crate::network::links::{Below, Links, Way};
use crate::network::netlink::{Messages, Socket};
use crate::network::nftables::Table;
use crate::network::rules::{Hook, Ruleset};
use crate::network::{Namespace, Network, check, sweep};

/// Its links and whether they forward, its routes, tables and rules, and its mounts.
fn state_of_host() -> Vec<String> {
    let (mut links, mut socket, any) = (Links::open().unwrap(), Socket::netfilter().unwrap(), Nfgenmsg::new());
    let forwards = |name: &str| fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{name}/forwarding")).unwrap();
    let mut state: Vec<_> =
        links.all().unwrap().iter().map(|it| format!("{} {}", it.name, forwards(&it.name))).collect();
    state.extend(links.routes().unwrap().iter().map(|route| route.to.to_string()));
    state.extend(
        socket.query(&Request::new().op_gettable_dump(&any), |it| Some(format!("{:?}", it.1.get_name()))).unwrap(),
    );
    state.extend(
        socket.query(&Request::new().op_getrule_dump(&any), |it| Some(format!("{:?}", it.1.get_chain()))).unwrap(),
    );
    state.extend(
        fs::read_to_string("/proc/self/mounts").unwrap().lines().filter(|it| it.contains("nsfs")).map(String::from),
    );
    state
}

/// As Docker does.
fn close_forwarding() {
    let mut ruleset = Ruleset::default();
    ruleset.hook("FORWARD", Hook::Forwarding, Vec::new());
    Table::open("filter").unwrap().update(|| ruleset).unwrap();
    let (mut messages, mut batch) = (Messages::default(), Nfgenmsg::new());
    batch.set_res_id(libc::NFNL_SUBSYS_NFTABLES as u16);
    let mut chain =
        Request::new().op_newchain_do(&Nfgenmsg { nfgen_family: libc::NFPROTO_IPV4 as u8, ..Nfgenmsg::new() });
    chain.encode().push_table(c"filter").push_name(c"FORWARD").push_policy(libc::NF_DROP as u32);
    messages.push(&Request::new().op_batch_begin_do(&batch));
    messages.push(&chain);
    messages.push(&Request::new().op_batch_end_do(&batch));
    Socket::netfilter().unwrap().exchange(&messages, |_| ()).unwrap();
}

#[test]
fn pods_go_out_through_a_closed_firewall_and_the_last_cluster_restores_the_host() {
    isolated(async |folder, _| {
        let (gateway, remote) = (Ipv4Addr::new(198, 51, 100, 1), Ipv4Addr::new(198, 51, 100, 2));
        let (outside, mut its_links) = Namespace::create(&folder.join("outside"), Links::of_new_namespace).unwrap();
        let mut links = Links::open().unwrap();
        let link = links.join(gateway, Below { namespace: &outside, links: &mut its_links, address: remote }).unwrap();
        links.add_route(Ipv4Net::default(), Way::Gateway(link, remote)).unwrap();
        serve(&outside, "outside");
        close_forwarding();
        let before = state_of_host();

        check().unwrap();
        let folders = ["first", "second"].map(|name| folder.join(name));
        let (first, second) = (Bench::start(&folders[0]).await, Bench::start(&folders[1]).await);
        let (a, b) = (first.pod("a", 1, 1).await, second.pod("b", 1, 1).await);
        assert_eq!(call(&a.namespace, remote, 8080).await, "outside sees 198.51.100.1");
        assert!(is_silent(&outside, a.address, 8080).await && is_silent(&b.namespace, a.address, 8080).await);
        first.stop(&folders[0]).await;
        assert_eq!(call(&b.namespace, remote, 8080).await, "outside sees 198.51.100.1");
        // The rules go even if the link has gone before them.
        links.remove(&second.network.range().name()).unwrap();
        second.stop(&folders[1]).await;
        sweep(&folders[1]).unwrap();
        assert_eq!(state_of_host(), before);
    });
}

#[test]
fn a_range_avoids_the_hosts_routes_and_is_kept_or_said_to_clash() {
    isolated(async |folder, host| {
        let mut links = Links::open().unwrap();
        links.add_route("10.0.0.0/8".parse().unwrap(), Way::Unreachable).unwrap();
        let (first, copy) = (folder.join("first"), folder.join("copy"));
        let bench = Bench::start(&first).await;
        let range = bench.network.range();
        assert_eq!(range.host().octets()[0], 172);
        bench.stop(&first).await;
        let bench = Bench::start(&first).await;
        assert_eq!(bench.network.range(), range);

        // A copy of the folder neither gets the range nor takes down the cluster that has it.
        fs::create_dir(&copy).unwrap();
        fs::copy(first.join("range"), copy.join("range")).unwrap();
        let error = Network::start(&copy, &*Rig::new(1).await).err().unwrap().to_string();
        assert!(error.contains(&format!("addresses in {range}, which now clashes")), "{error}");
        assert!(!copy.join("hub").exists());
        sweep(&copy).unwrap();
        assert!(call(&host, bench.pod("a", 1, 1).await.address, 8080).await.starts_with("a sees"));
    });
}
