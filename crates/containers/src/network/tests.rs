//! Rules and names are tested as data. `kernel` and `host` then send real packets, in namespaces of their own.

mod bench;
mod host;
mod kernel;
mod names;
mod policies;
mod services;
mod trace;

use coracle_model::{Object, Resource, yaml};

use super::Range;
use super::services::{Catalog, Service};

/// Each Service is in `default`, with its name, its fields but for the metadata, and those of its one slice.
fn catalog(services: &[(&str, &str, &str)]) -> Catalog {
    let range = Range::parse("10.7.0.0/16").unwrap();
    let mut catalog = Catalog::new(range);
    for (name, service, slice) in services {
        let [service, slice] =
            [(Resource::SERVICES, service), (Resource::ENDPOINT_SLICES, slice)].map(|(kind, body)| {
                let manifest =
                    format!("{{apiVersion: v1, kind: Any, metadata: {{name: {name}, namespace: default}}, {body}}}");
                Object::new(kind, &yaml::parse(manifest.as_bytes()).unwrap()).unwrap()
            });
        catalog.set(&service.key, Some(Service::read(&service, [&slice], range)));
    }
    catalog
}
