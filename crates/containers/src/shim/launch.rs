//! Starts a process in a container, by way of a short-lived child.
//!
//! The child takes the mounts, the parsed configuration and every other trace of the work with it. The process that it
//! leaves behind falls to the caller, who can then wait for it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, getpgid, getpid, set_child_subreaper, waitpgid, waitpid};
use serde_json::{Value, json};

use super::protocol::{self, Exec, Failure, Plan};
use super::user::User;
use super::{adjust_oom_score, destinations, embedded, external, root};
use crate::engine::error::{Result, Step};
use crate::engine::process::Process;
use crate::engine::{Error, records, syscalls};

const CONFIG: &str = "config.json";

pub struct Launched {
    pub pid: Pid,
    pub user: User,
    /// The master.
    pub terminal: Option<OwnedFd>,
}

/// What a runtime is asked to start.
pub struct Order<'a> {
    pub plan: &'a Plan,
    pub config: Value,
    /// The container that the process joins, unless it is the first.
    pub joins: Option<Process>,
    /// An empty folder, with a short path.
    pub scratch: &'a Path,
    /// The socket to which the runtime sends a terminal's master.
    pub console: Option<PathBuf>,
}

/// Starts the container of this folder or, given a command, that. The folder becomes the working directory.
pub fn launch(folder: &Path, command: Option<&Exec>, stdio: Vec<OwnedFd>) -> Result<Launched, Failure> {
    let launch = || {
        env::set_current_dir(folder)?;
        let (ours, theirs) = UnixStream::pair()?;
        set_child_subreaper(Some(getpid()))?;
        let child = syscalls::fork(move || {
            let _ = match prepare_and_start(command, &stdio) {
                Ok(Launched { pid, user, terminal }) => {
                    let answer = Ok::<_, Failure>((pid.as_raw_pid(), user));
                    protocol::send(&theirs, &answer, terminal.as_ref().map(AsFd::as_fd).as_slice())
                }
                Err(failure) => protocol::send(&theirs, &Err::<(), _>(failure), &[]),
            };
        })?;
        let answer = protocol::receive::<Result<(i32, User), Failure>>(&ours);
        reap(child)?;
        if let Ok((Ok((pid, _)), _)) = &answer
            && let Some(pid) = Pid::from_raw(*pid)
        {
            inherit(pid, child)?;
        }
        // A container in the host's PID namespace has orphans, which are not the caller's to reap.
        set_child_subreaper(None)?;
        answer
    };
    let (answer, mut terminal) = launch().map_err(|error| Failure::Start(error.to_string()))?;
    let (pid, user) = answer?;
    let pid = Pid::from_raw(pid).ok_or_else(|| Failure::Start("the runtime named no process".into()))?;
    Ok(Launched { pid, user, terminal: terminal.pop() })
}

/// Returns when the process is the caller's child. crun leaves a parent in between, which is about to end.
fn inherit(pid: Pid, launcher: Pid) -> io::Result<()> {
    if let Some(parent) = Process::parent_of(pid).filter(|&parent| parent != getpid()) {
        return reap(parent).map(drop);
    }
    if getpgid(Some(pid)) != Ok(launcher) {
        // It may have ended already. Otherwise there is nobody in that group to wait for.
        let _ = waitpgid(launcher, WaitOptions::NOHANG);
    }
    Ok(())
}

/// Waits for a child, and gives its exit code as a shell would.
pub fn reap(child: Pid) -> io::Result<i32> {
    let status = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?.map(|(_, status)| status);
    status
        .and_then(|it| it.exit_status().or(it.terminating_signal().map(|signal| 128 + signal)))
        .ok_or(io::ErrorKind::Other.into())
}

fn prepare_and_start(command: Option<&Exec>, stdio: &[OwnedFd]) -> Result<Launched, Failure> {
    let plan: Plan = records::read(Path::new(protocol::PLAN)).ok_or(Failure::Start(Error::NotRunning.to_string()))?;
    let prepared = command.map_or_else(|| prepare_container(&plan), prepare_command);
    let (config, user) = prepared.map_err(|error| Failure::Create(error.to_string()))?;
    let scratch = PathBuf::from(format!("launch-{}", std::process::id()));
    let console = (config["process"]["terminal"] == true).then(|| scratch.join("console"));
    let started =
        start(Order { plan: &plan, config, joins: command.map(|it| it.container), scratch: &scratch, console }, stdio);
    let _ = fs::remove_dir_all(&scratch);
    started.map(|(pid, terminal)| Launched { pid, user, terminal }).map_err(|error| Failure::Start(error.to_string()))
}

fn prepare_container(plan: &Plan) -> Result<(Value, User)> {
    let (user, home) = plan.user.resolve(&root::assemble(&plan.layers, &plan.volumes)?)?;
    let mut config = plan.config.clone();
    set(&mut config, "/process", "user", json!({"uid": user.uid, "gid": user.gid, "additionalGids": user.groups}));
    if let Some(Value::Array(env)) = config.pointer_mut("/process/env")
        && !env.iter().filter_map(Value::as_str).any(|entry| entry.starts_with("HOME="))
    {
        env.push(format!("HOME={home}").into());
    }
    destinations::resolve(&mut config, root::FOLDER.as_ref())?;
    if plan.oci_runtime.is_some() {
        external::adapt(plan, &mut config)?;
    }
    records::write(Path::new(CONFIG), &config).map(|()| (config, user))
}

fn prepare_command(exec: &Exec) -> Result<(Value, User)> {
    let config = records::read::<Value>(Path::new(CONFIG)).filter(|_| exec.container.is_alive());
    let mut config = config.ok_or(Error::NotRunning)?;
    set(&mut config, "/process", "args", json!(exec.command));
    set(&mut config, "/process", "terminal", exec.tty.into());
    if let Some(Value::Array(env)) = config.pointer_mut("/process/env").filter(|_| exec.tty) {
        env.retain(|entry| entry.as_str().is_none_or(|entry| !entry.starts_with("TERM=")));
        env.push("TERM=xterm".into());
    }
    Ok((config, User::default()))
}

/// Sets a field of the object at a JSON pointer.
pub fn set(config: &mut Value, object: &str, field: &str, value: Value) {
    if let Some(Value::Object(fields)) = config.pointer_mut(object) {
        fields.insert(field.into(), value);
    }
}

fn start(order: Order, stdio: &[OwnedFd]) -> Result<(Pid, Option<OwnedFd>)> {
    fs::create_dir_all(order.scratch).step("make a folder for the runtime")?;
    let console = order.console.as_ref().map(UnixListener::bind).transpose().step("listen for the terminal")?;
    if let [input, output, errors] = stdio {
        use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
        dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(errors)).step("connect the standard streams")?;
    }
    // Not every runtime gives the process a group of its own, and it must not be the shim's.
    rustix::process::setsid().step("start a session")?;
    adjust_oom_score(order.plan.oom_score_adj);
    let pid = match &order.plan.oci_runtime {
        Some(runtime) => external::start(runtime, &order)?,
        None => embedded::start(order)?,
    };
    Ok((pid, console.as_ref().map(receive_terminal).transpose().step("receive the terminal")?))
}

fn receive_terminal(console: &UnixListener) -> io::Result<OwnedFd> {
    // It has been sent by now, or never will be.
    console.set_nonblocking(true)?;
    let (connection, _) = console.accept()?;
    connection.set_nonblocking(true)?;
    protocol::receive_descriptors(&connection, &mut [0; 256])?.1.pop().ok_or(io::ErrorKind::UnexpectedEof.into())
}
