//! The rules of the volume sources that both pods and persistent volumes have.

use coracle_model::json::Json;
use coracle_model::names;
use serde_json::Value;

use super::paths;
use crate::validation::Field;

pub const ISCSI_INTERFACE_TOO_LONG: &str = "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters if iscsi.initiatorName is specified.";
const HOST_PATH_TYPES: &[&str] =
    &["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

pub fn host_path(source: Field) {
    if source.get("path").must_be_set() {
        paths::must_not_step_back(source.get("path"));
        source.get("type").must_be_one_of(HOST_PATH_TYPES);
    }
}

pub fn gce_disk(source: Field) {
    source.must_have(&["pdName"]);
    partition(source);
}

pub fn aws_disk(source: Field) {
    source.must_have(&["volumeID"]);
    partition(source);
}

fn partition(source: Field) {
    source.optional("partition").into_iter().for_each(|partition| partition.must_be_within(1..=255));
}

pub fn nfs(source: Field) {
    source.must_have(&["server", "path"]);
    if !source["path"].text().starts_with('/') {
        source.get("path").invalid("must be an absolute path");
    }
}

pub fn iscsi(source: Field) {
    source.must_have(&["targetPortal"]);
    if source.get("iqn").must_be_set() {
        iscsi_name(source.get("iqn"));
    }
    source.get("lun").must_be_within(0..=255);
    if (source["chapAuthDiscovery"].is_true() || source["chapAuthSession"].is_true()) && source["secretRef"].is_null() {
        source.get("secretRef").required("");
    }
    if let Some(initiator) = source.optional("initiatorName") {
        iscsi_name(source.get("initiatorname").showing(initiator.value));
    }
}

fn iscsi_name(name: Field) {
    let is_identifier = |rest: &str, length: usize| {
        rest.len() == length + 1 && rest.bytes().skip(1).all(|byte| byte.is_ascii_alphanumeric())
    };
    let is_well_formed = match name.text().split_at_checked(3) {
        Some(("iqn", rest)) => is_qualified_iscsi_name(rest).unwrap_or(false),
        Some(("eui", rest)) => is_identifier(rest, 16),
        Some(("naa", rest)) => is_identifier(rest, 32),
        _ => return name.invalid("must be valid format starting with iqn, eui, or naa"),
    };
    if !is_well_formed {
        name.invalid("must be valid format");
    }
}

/// What follows `iqn`, as in `.2001-04.com.example:storage`.
fn is_qualified_iscsi_name(rest: &str) -> Option<bool> {
    let (date, rest) = rest.strip_prefix('.')?.split_once('.')?;
    let ((year, month), (authority, target)) = (date.split_once('-')?, rest.split_once(':')?);
    Some(
        (year.len(), month.len()) == (4, 2)
            && year.bytes().chain(month.bytes()).all(|digit| digit.is_ascii_digit())
            && !authority.is_empty()
            && authority.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'.')
            && !target.is_empty()
            && !target.contains(|sign: char| sign.is_ascii_whitespace() || ",;*&$|".contains(sign)),
    )
}

/// With an initiator of its own, a volume's name and portal together name a network interface.
pub fn iscsi_interface_fits(source: &Value, volume_name: &str) -> bool {
    source["initiatorName"].is_null() || volume_name.len() + 1 + source["targetPortal"].text().len() <= 64
}

pub fn glusterfs(source: Field) {
    source.must_have(&["endpoints", "path"]);
    if source["endpointsNamespace"] == "" {
        source.get("endpointsNamespace").invalid("if the endpointnamespace is set, it must be a valid namespace name");
    } else if let Some(namespace) = source.optional("endpointsNamespace") {
        namespace.must_pass(names::dns_label);
    }
}

pub fn flocker(source: Field) {
    match (source["datasetName"].is_null(), source["datasetUUID"].is_null()) {
        (true, true) => source.required("one of datasetName and datasetUUID is required"),
        (false, false) => {
            source.invalid_value("resource", "datasetName and datasetUUID can not be specified simultaneously");
        }
        _ => {}
    }
    if source["datasetName"].text().contains('/') {
        source.get("datasetName").invalid("must not contain '/'");
    }
}

pub fn rbd(source: Field) {
    source.must_have(&["monitors", "image"]);
}

pub fn cinder(source: Field) {
    source.must_have(&["volumeID"]);
    source.optional("secretRef").into_iter().for_each(|secret| secret.must_have(&["name"]));
}

pub fn cephfs(source: Field) {
    source.must_have(&["monitors"]);
}

pub fn quobyte(source: Field) {
    const FORM: &str = "must be a host:port pair or multiple pairs separated by commas";
    let is_host_and_port = |address: &str| {
        address
            .rsplit_once(':')
            .is_some_and(|(host, _)| !host.contains(':') || host.starts_with('[') && host.ends_with(']'))
    };
    let registry = source.get("registry");
    if registry.is_zero() {
        registry.required(FORM);
    } else if source["tenant"].text().len() > 64 {
        source.get("tenant").required("must be a UUID and may not exceed a length of 64 characters");
    } else if !registry.text().split(',').all(is_host_and_port) {
        registry.invalid(FORM);
    }
    source.must_have(&["volume"]);
}

pub fn fibre_channel(source: Field) {
    const EITHER: &str = "must specify either targetWWNs or wwids, but not both";
    let (targets, lun) = (source.get("targetWWNs"), source.get("lun"));
    match (targets.is_zero(), source["wwids"].is_zero()) {
        (true, true) => return targets.required(EITHER),
        (true, false) => return,
        (false, false) => targets.invalid(EITHER),
        (false, true) => {}
    }
    if lun.is_null() { lun.required("lun is required if targetWWNs is specified") } else { lun.must_be_within(0..=255) }
}

pub fn flex(source: Field) {
    source.must_have(&["driver"]);
    let options = source.get("options");
    for (key, _) in options.value.members() {
        let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            options.key(key).invalid_value(key.as_str(), "kubernetes.io and k8s.io namespaces are reserved");
        }
    }
}

pub fn azure_file(source: Field) {
    source.must_have(&["secretName", "shareName"]);
    if source["secretNamespace"] == "" {
        source.get("secretNamespace").required("");
    }
}

pub fn vsphere(source: Field) {
    source.must_have(&["volumePath"]);
}

pub fn photon(source: Field) {
    source.must_have(&["pdID"]);
}

pub fn portworx(source: Field) {
    source.must_have(&["volumeID"]);
}

pub fn azure_disk(source: Field) {
    source.must_have(&["diskName", "diskURI"]);
    source.get("cachingMode").must_be_one_of(&["None", "ReadOnly", "ReadWrite"]);
    source.get("kind").must_be_one_of(&["Dedicated", "Managed", "Shared"]);
    let (start, form) = if source["kind"] == "Managed" {
        (
            "/subscriptions/",
            "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}",
        )
    } else {
        ("https://", "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd")
    };
    if !source["diskURI"].text().starts_with(start) {
        source.get("diskURI").not_supported(&[form]);
    }
}

pub fn storage_os(source: Field) {
    source.get("volumeName").must_be_set_and_pass(names::dns_label);
    source.optional("volumeNamespace").into_iter().for_each(|namespace| namespace.must_pass(names::dns_label));
    source.optional("secretRef").into_iter().for_each(|secret| secret.must_have(&["name"]));
}

pub fn scale_io(source: Field) {
    source.must_have(&["gateway", "system", "volumeName"]);
}

pub fn csi_driver_name(name: Field) {
    name.must_be_set();
    name.must_fit(63);
    name.must_pass(|name| names::dns_subdomain(&name.to_lowercase()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::validation::Findings;

    #[test]
    fn an_iscsi_name_has_one_of_three_forms() {
        for (name, errors) in
            [("iqn.2001-04.com.example:disk.1", 0), ("eui.0123456789ABCDEF", 0), ("iqn.2001-04.x", 1), ("é", 1)]
        {
            assert_eq!(Findings::of(&name.into(), iscsi_name).len(), errors, "{name}");
        }
    }
}
