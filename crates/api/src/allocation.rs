//! Gives Services their cluster IPs and node ports.
//!
//! Free values are chosen before validation, and claimed by compare-and-swap just before the Service is written.

mod claims;
mod families;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};

use claims::Claim;
use coracle_model::json::Json;
use coracle_model::{Key, Resource};
use serde_json::{Value, json};

use crate::write::check;
use crate::{Api, ApiError, Request, Result};

const PORT_TAKEN: &str = "provided port is already allocated";

/// Where the next search for a free value starts. It always moves on, so writes in flight do not choose alike.
pub(crate) struct Cursor(AtomicU32);

impl Cursor {
    pub fn starting_at(place: u32) -> Self {
        Self(place.into())
    }

    /// The offsets below `size`, in the order to try them.
    fn search(&self, reserved: u32, size: u32) -> impl Iterator<Item = u32> {
        let open = size - reserved;
        (0..open).map(move |_| reserved + self.0.fetch_add(1, Ordering::Relaxed) % open).chain((0..size).rev())
    }
}

/// How much of a range's start is given out last, which keeps it free for Services that ask for a fixed value.
fn reserved(size: u32, one_in: u32, most: u32) -> u32 {
    if size <= 16 { 0 } else { (size / one_in).clamp(16, most) }
}

impl Api {
    /// Fills in what a Service needs and lacks, and refuses what it asks for and cannot have.
    pub(crate) fn allocate(&self, request: &Request, service: &mut Value, old: &Value) -> Result<()> {
        if request.kind.resource != Resource::SERVICES || request.subresource.is_some() {
            return Ok(());
        }
        let owner = request.kind.resource.key(request.key.namespace.clone(), service["metadata"]["name"].text());
        if service["spec"]["type"] != "ExternalName" {
            families::settle(request, service, old)?;
            // A change of address is for validation to refuse.
            if old["spec"]["clusterIPs"].is_null() {
                self.allocate_address(request, &owner, service)?;
            }
        }
        if matches!(service["spec"]["type"].text(), "NodePort" | "LoadBalancer") {
            self.allocate_ports(request, &owner, service, old.is_null())?;
        }
        Ok(())
    }

    fn allocate_address(&self, request: &Request, owner: &Key, service: &mut Value) -> Result<()> {
        let range = self.options().service_range;
        let is_free = |address| self.is_free(Claim::Address(address), owner);
        let asked = service["spec"]["clusterIPs"][0].text();
        if !asked.is_empty() {
            let problem = match asked.parse::<Ipv4Addr>() {
                Ok(ip) if !range.contains(&ip) || [range.network(), range.broadcast()].contains(&ip) => {
                    "the provided network does not match the current range"
                }
                Ok(ip) if !is_free(ip) => "provided IP is already allocated",
                _ => return Ok(()),
            };
            return check(request, service, |it| {
                it.get("spec").get("clusterIPs").invalid(format_args!("failed to allocate IP {asked}: {problem}"))
            });
        }
        let (first, size) = (range.network().to_bits() + 1, range.hostmask().to_bits() - 1);
        let mut candidates =
            self.cursor.search(reserved(size, 16, 256), size).map(|offset| Ipv4Addr::from(first + offset));
        let address = candidates
            .find(|&it| is_free(it))
            .ok_or_else(|| ApiError::internal("failed to allocate a serviceIP: range is full"))?;
        service.at("spec").set("clusterIP", address.to_string());
        service.at("spec").set("clusterIPs", json!([address]));
        Ok(())
    }

    fn allocate_ports(&self, request: &Request, owner: &Key, service: &mut Value, is_new: bool) -> Result<()> {
        let (first, last) = (*self.options().node_ports.start(), *self.options().node_ports.end());
        let range = i64::from(first)..=i64::from(last);
        let problem = |port: i64| match port {
            0 => None,
            // Upstream's dry run does not look at the range.
            _ if !request.dry_run && !range.contains(&port) => {
                Some(format!("provided port is not in the valid range. The range of valid ports is {first}-{last}"))
            }
            _ => (!self.is_free(Claim::Port(port), owner)).then(|| PORT_TAKEN.to_owned()),
        };
        check(request, service, |service| {
            let mut first_users = BTreeMap::new();
            for port in service.get("spec").get("ports").each() {
                let Some(node_port) = port.optional("nodePort") else { continue };
                let number = port["port"].int();
                let is_shared = *first_users.entry(node_port.int()).or_insert(number) != number;
                if let Some(problem) = problem(node_port.int()).or((is_new && is_shared).then(|| PORT_TAKEN.to_owned()))
                {
                    return node_port.invalid(problem);
                }
            }
        })?;

        let spec = service.at("spec");
        let mut own: Vec<i64> = Claim::ports_of(spec).collect();
        let mut choose = || {
            let size = self.options().node_ports.len() as u32;
            let mut candidates =
                self.cursor.search(reserved(size, 32, 128), size).map(|offset| range.start() + i64::from(offset));
            let port = candidates.find(|&port| !own.contains(&port) && problem(port).is_none());
            own.extend(port);
            port.ok_or_else(|| ApiError::internal("failed to allocate a nodePort: range is full"))
        };
        if spec["type"] == "NodePort" || spec["allocateLoadBalancerNodePorts"].is_true() {
            let ports = spec.items_at("ports");
            for place in 0..ports.len() {
                // In a new Service, one port under two protocols has one node port.
                let twin =
                    ports.iter().find(|it| is_new && it["port"] == ports[place]["port"] && !it["nodePort"].is_zero());
                if ports[place]["nodePort"].is_zero() {
                    let node_port = twin.map_or_else(&mut choose, |twin| Ok(twin["nodePort"].int()))?;
                    ports[place].set("nodePort", node_port);
                }
            }
        }
        if spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local" {
            let asked = spec["healthCheckNodePort"].int();
            if let Some(problem) = problem(asked) {
                return Err(ApiError::internal(format_args!(
                    "failed to allocate requested HealthCheck NodePort {asked}: {problem}"
                )));
            } else if asked == 0 {
                spec.set("healthCheckNodePort", choose()?);
            }
        }
        Ok(())
    }
}
