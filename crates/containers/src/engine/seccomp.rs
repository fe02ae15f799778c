//! Turns a seccomp profile in OCI's format into a program for the kernel.

mod default_profile;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use libc::{BPF_ABS, BPF_JA, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_MAXINSNS, BPF_RET, BPF_W};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Refusal;

/// Where the kubelet looks, and so where installers put them.
const LOCALHOST_PROFILES: &str = "/var/lib/kubelet/seccomp";
const LARGEST_PROFILE: u64 = 1 << 20;
const RETURN: u16 = (BPF_RET | BPF_K) as u16;
/// Numbers from here on belong to x32, which would otherwise slip past every rule.
const FOREIGN_CALLS: u32 = 0x4000_0000;

/// Classic BPF: an operation, two jumps and an operand.
pub type Program = Vec<(u16, u8, u8, u32)>;

#[derive(Serialize, Deserialize)]
pub struct Filter {
    /// For crun and runc.
    pub profile: Value,
    /// For libcontainer, which applies no profile without libseccomp.
    pub program: Program,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    default_action: String,
    default_errno_ret: Option<u16>,
    syscalls: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    names: Vec<String>,
    action: String,
    errno_ret: Option<u16>,
    args: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    index: u8,
    op: String,
    value: u64,
    #[serde(default)]
    value_two: u64,
}

impl Filter {
    pub fn runtime_default(capabilities: CapabilitySet) -> Result<Self, Refusal> {
        Self::compile(default_profile::allowing(capabilities))
            .map_err(|reason| Refusal::Seccomp { profile: "RuntimeDefault".into(), reason })
    }

    pub fn localhost(name: &str) -> Result<Self, Refusal> {
        let path = Path::new(LOCALHOST_PROFILES).join(name);
        let load = || {
            let status = path.metadata().map_err(|error| error.to_string())?;
            if !status.is_file() || status.len() > LARGEST_PROFILE {
                return Err("it is not a file of at most 1 MiB".into());
            }
            let text = fs::read_to_string(&path).map_err(|error| error.to_string())?;
            Self::compile(serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?)
        };
        load().map_err(|reason| Refusal::Seccomp { profile: path.display().to_string(), reason })
    }

    /// The first rule that matches decides.
    fn compile(profile: Value) -> Result<Self, String> {
        let parsed = Profile::deserialize(&profile).map_err(|error| error.to_string())?;
        let otherwise = action(&parsed.default_action, parsed.default_errno_ret)?;
        let mut program = vec![
            ((BPF_LD | BPF_W | BPF_ABS) as u16, 0, 0, 0),
            ((BPF_JMP | BPF_JGE | BPF_K) as u16, 0, 1, FOREIGN_CALLS),
            (RETURN, 0, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        ];
        for rule in parsed.syscalls.iter().flatten() {
            let action = action(&rule.action, rule.errno_ret)?;
            if action != otherwise {
                program.extend(segment(&rule.cases()?, action)?);
            }
            if program.len() >= BPF_MAXINSNS as usize {
                return Err("it has more rules than the kernel takes".into());
            }
        }
        program.push((RETURN, 0, 0, otherwise));
        Ok(Self { profile, program })
    }
}

impl Rule {
    /// In seccompiler's format. Profiles name the calls of many architectures, so unknown names are left out.
    fn cases(&self) -> Result<Vec<Value>, String> {
        let conditions = self.args.as_deref().unwrap_or_default();
        let tests = conditions.iter().map(Condition::test).collect::<Result<Vec<_>, _>>()?;
        // As in runc, conditions that repeat an argument are alternatives.
        let repeats = BTreeSet::from_iter(conditions.iter().map(|it| it.index)).len() < conditions.len();
        let alternatives = if repeats { Vec::from_iter(tests.chunks(1)) } else { vec![&tests[..]] };
        let known = self.names.iter().filter(|name| segment(&[json!({"syscall": name})], 0).is_ok());
        let case = |name, tests: &[Value]| json!({"syscall": name, "args": Some(tests).filter(|it| !it.is_empty())});
        let known = BTreeSet::from_iter(known).into_iter();
        Ok(known.flat_map(|name| alternatives.iter().map(move |tests| case(name, tests))).collect())
    }
}

impl Condition {
    fn test(&self) -> Result<Value, String> {
        let (op, value) = match self.op.strip_prefix("SCMP_CMP_") {
            Some("MASKED_EQ") => (json!({"masked_eq": self.value}), self.value_two),
            Some(op @ ("EQ" | "NE" | "LT" | "LE" | "GT" | "GE")) => (json!(op.to_ascii_lowercase()), self.value),
            _ => return Err(format!("the comparison {} is not supported", self.op)),
        };
        Ok(json!({"index": self.index, "type": "qword", "op": op, "val": value}))
    }
}

fn action(name: &str, errno: Option<u16>) -> Result<u32, String> {
    let errno = errno.map_or(libc::EPERM as u32, u32::from);
    Ok(match name.strip_prefix("SCMP_ACT_") {
        Some("ALLOW") => libc::SECCOMP_RET_ALLOW,
        Some("ERRNO") => libc::SECCOMP_RET_ERRNO | errno,
        Some("KILL" | "KILL_THREAD") => libc::SECCOMP_RET_KILL_THREAD,
        Some("KILL_PROCESS") => libc::SECCOMP_RET_KILL_PROCESS,
        Some("LOG") => libc::SECCOMP_RET_LOG,
        Some("TRACE") => libc::SECCOMP_RET_TRACE | errno,
        Some("TRAP") => libc::SECCOMP_RET_TRAP,
        _ => return Err(format!("the action {name} is not supported")),
    })
}

/// Returns `action` for a call that matches a case, and otherwise runs on past its own end.
///
/// A program of seccompiler's has only two outcomes. Two stand-ins are compiled and then replaced, so that it chains.
fn segment(cases: &[Value], action: u32) -> Result<Program, String> {
    if cases.is_empty() {
        return Ok(Vec::new());
    }
    let source = json!({"rule": {"match_action": "allow", "mismatch_action": "trap", "filter": cases}}).to_string();
    let compile = || seccompiler::compile_from_json(source.as_bytes(), std::env::consts::ARCH.try_into()?);
    let compiled = Vec::from_iter(compile().map_err(|error| error.to_string())?.into_values().flatten());
    let chained = compiled.iter().zip((0..compiled.len() as u32).rev()).map(|(step, left)| match (step.code, step.k) {
        (RETURN, libc::SECCOMP_RET_ALLOW) => (RETURN, 0, 0, action),
        (RETURN, libc::SECCOMP_RET_TRAP) => ((BPF_JMP | BPF_JA) as u16, 0, 0, left),
        _ => (step.code, step.jt, step.jf, step.k),
    });
    Ok(chained.collect())
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;
    use rustix::process::{Pid, getpgid, getsid};

    use super::*;
    use crate::engine::syscalls;

    #[test]
    fn each_rule_has_its_own_outcome_in_the_kernel() {
        let is = |pid: i32| json!({"index": 0, "op": "SCMP_CMP_EQ", "value": pid});
        let filter = Filter::compile(json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
            {"names": ["getpgid", "of_no_machine"], "action": "SCMP_ACT_ERRNO", "errnoRet": 33, "args": [is(5), is(6)]},
            {"names": ["getsid"], "action": "SCMP_ACT_ERRNO"},
        ]}));
        let confined = std::thread::spawn(move || {
            rustix::thread::set_no_new_privs(true).unwrap();
            syscalls::install_seccomp(&filter.unwrap().program).unwrap();
            [getpgid(Pid::from_raw(5)), getpgid(Pid::from_raw(6)), getpgid(None), getsid(None)].map(Result::err)
        });
        assert_eq!(confined.join().unwrap(), [Some(Errno::DOM), Some(Errno::DOM), None, Some(Errno::PERM)]);
    }

    #[test]
    fn a_profile_that_cannot_be_applied_is_refused() {
        let reason = |profile| Filter::compile(profile).err().unwrap();
        assert_eq!(reason(json!({"defaultAction": "SCMP_ACT_NOTIFY"})), "the action SCMP_ACT_NOTIFY is not supported");
        assert_eq!(reason(json!({})), "missing field `defaultAction`");
        assert!(matches!(Filter::localhost("no/such.json"), Err(Refusal::Seccomp { .. })));
    }
}
