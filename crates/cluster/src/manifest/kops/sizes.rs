//! How large a group's machines are, also where coracle does not know their type.

use coracle_diagnose::MACHINE_TYPE_LABEL;
use coracle_model::fleet::MachineType;
use coracle_model::json::Json;

use super::Draft;

const MIB_IN_GIB: i64 = 1024;

pub fn translate(draft: &mut Draft) {
    let (mixed, listed) =
        (draft.take("mixedInstancesPolicy", "instances"), draft.theirs["machineType"].text().to_owned());
    // A policy's types take the place of the group's, and the autoscaler too goes by the first.
    let mut types = Vec::from_iter(mixed.items().iter().map(Json::text));
    if types.is_empty() {
        types.extend(listed.split(',').map(str::trim).filter(|name| !name.is_empty()));
    }
    if let [first, _, ..] = types[..] {
        draft.remark(format_args!("of its {} machine types, every node has {first}", types.len()));
    }
    types.into_iter().take(1).for_each(|name| set_type(draft, name));
    if let Some(gib) = draft.theirs["rootVolumeSize"].as_u64() {
        // The kubelet keeps a tenth free.
        draft.ours.at("resources").set("ephemeral-storage", format!("{}Mi", gib.saturating_mul(9 * 1024) / 10));
        draft.theirs.remove("rootVolumeSize");
    }
}

fn set_type(draft: &mut Draft, name: &str) {
    if MachineType::named(name).is_some() {
        return draft.ours.set("machineType", name);
    }
    let labels = draft.ours.at("nodeLabels");
    [MACHINE_TYPE_LABEL, "beta.kubernetes.io/instance-type"].iter().for_each(|key| labels.set_absent(key, name));
    let Some(Guess { cpus, memory_mib, is_arm }) = on_aws(name).or_else(|| on_gce(name)) else {
        return draft
            .remark(format_args!("{name} is an unknown machine type, and is sized as {}", MachineType::DEFAULT));
    };
    if is_arm {
        ["kubernetes.io/arch", "beta.kubernetes.io/arch"].iter().for_each(|key| labels.set_absent(key, "arm64"));
    }
    draft.ours.at("resources").set("cpu", cpus);
    draft.ours.at("resources").set("memory", format!("{memory_mib}Mi"));
    let gib = memory_mib as f64 / MIB_IN_GIB as f64;
    draft.remark(format_args!("{name} is an unknown machine type, and by its name has {cpus} CPU and {gib} GiB"));
}

#[derive(Debug, PartialEq)]
struct Guess {
    cpus: i64,
    memory_mib: i64,
    is_arm: bool,
}

/// Such as `m6id.4xlarge`.
fn on_aws(name: &str) -> Option<Guess> {
    let (family, size) = name.split_once('.')?;
    let (series, traits) = family.split_once(|sign: char| sign.is_ascii_digit())?;
    let cpus = match size {
        "medium" => 1,
        "large" => 2,
        "xlarge" => 4,
        _ => 4 * i64::from(size.strip_suffix("xlarge")?.parse::<u8>().ok()?),
    };
    let gib_for_each = match series {
        "a" | "c" => 2,
        "i" | "p" | "r" | "z" => 8,
        "x" => 16,
        _ => 4,
    };
    Some(Guess { cpus, memory_mib: cpus * gib_for_each * MIB_IN_GIB, is_arm: series == "a" || traits.starts_with('g') })
}

/// Such as `c4-highmem-8` or `n2-custom-4-8192`.
fn on_gce(name: &str) -> Option<Guess> {
    let number = |text: &str| text.parse::<u32>().ok().map(i64::from);
    let (family, cpus, memory_mib) = match name.split('-').collect::<Vec<_>>()[..] {
        [.., "custom", cpus, mib] => ("", number(cpus)?, number(mib)?),
        [family, shape, cpus, ..] => {
            let (_, gib) = [("highcpu", 2), ("standard", 4), ("highmem", 8)].into_iter().find(|it| it.0 == shape)?;
            (family, number(cpus)?, number(cpus)? * gib * MIB_IN_GIB)
        }
        _ => return None,
    };
    Some(Guess { cpus, memory_mib, is_arm: family.ends_with('a') })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_size() {
        let guess = |name| on_aws(name).or_else(|| on_gce(name)).map(|it| (it.cpus, it.memory_mib / 1024, it.is_arm));
        assert_eq!(guess("m6id.4xlarge"), Some((16, 64, false)));
        assert_eq!(guess("c7gn.large"), Some((2, 4, true)));
        assert_eq!(guess("c4a-highmem-8-lssd"), Some((8, 64, true)));
        assert_eq!(guess("n2-custom-4-8192"), Some((4, 8, false)));
        assert_eq!([guess("m5.metal"), guess("DEV1-M"), guess("m5.99999999999999999999xlarge")], [None; 3]);
    }
}
