//! From where libcontainer hands over, inside the container and with every capability, to the program itself.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use libcontainer::capabilities::drop_privileges;
use libcontainer::oci_spec::runtime::{LinuxCapabilities, Process, Spec};
use libcontainer::syscall::syscall::create_syscall;
use libcontainer::workload::{Executor, ExecutorError, ExecutorValidationError};
use rustix::fs::{FileType, Mode, OFlags, fchown, fstat};
use rustix::stdio::{stderr, stdin, stdout};

use crate::engine::error::{Result, Step};
use crate::engine::seccomp::Program;
use crate::engine::{Error, syscalls};

/// Where a volume for `/dev` waits. libcontainer would make its nodes and links in it, and so on the host.
const WAITING_DEV: &str = "/dev/.volume";

#[derive(Clone)]
pub struct LastSteps {
    working_dir: PathBuf,
    /// Whether this is the container's first process.
    first: bool,
    read_only_root: bool,
    dev_is_volume: bool,
    capabilities: Option<LinuxCapabilities>,
    seccomp: Option<Program>,
}

impl LastSteps {
    /// Takes from the spec what libcontainer would do too early, or not at all.
    pub fn take_from(spec: &mut Spec, seccomp: Option<Program>, first: bool) -> Self {
        let process = spec.process_mut().get_or_insert_default();
        let (working_dir, capabilities) = (process.cwd().clone(), process.capabilities().clone());
        process.set_cwd("/".into()).set_capabilities(None);
        let root = spec.root_mut().get_or_insert_default();
        let read_only_root = first && root.readonly() == Some(true);
        root.set_readonly(None);

        let mut dev_is_volume = false;
        for mount in spec.mounts_mut().iter_mut().flatten().filter(|it| first && it.typ().as_deref() == Some("bind")) {
            let Ok(inside) = mount.destination().strip_prefix("/dev") else { continue };
            dev_is_volume |= inside.as_os_str().is_empty();
            if dev_is_volume {
                mount.set_destination(Path::new(WAITING_DEV).join(inside).components().collect());
            }
        }
        Self { working_dir, first, read_only_root, dev_is_volume, capabilities, seccomp }
    }

    fn take(&self, process: &Process) -> Result<Infallible> {
        if self.dev_is_volume {
            rustix::mount::mount_move(WAITING_DEV, "/dev").step("mount the volume at /dev")?;
        }
        if self.first {
            make_as_root(&self.working_dir).step(format_args!("make {}", self.working_dir.display()))?;
        }
        if self.read_only_root {
            let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).step("open the root")?;
            syscalls::make_mount_read_only(std::os::fd::AsFd::as_fd(&root)).step("make the root read-only")?;
        }
        // A directory outside the root, reached through a descriptor, has no path.
        let entered = env::set_current_dir(&self.working_dir).and_then(|()| env::current_dir());
        entered.step(format_args!("enter {}", self.working_dir.display()))?;
        own_standard_streams().step("hand over the standard streams")?;
        syscalls::ignore_signal(libc::SIGPIPE, false);

        let (argv, env) = (process.args().as_deref().unwrap_or_default(), process.env().as_deref().unwrap_or_default());
        let name = argv.first().map_or("", String::as_str);
        let search_path = env.iter().find_map(|entry| entry.strip_prefix("PATH=")).unwrap_or_default();
        let program = find_program(name, search_path).map_err(|why| Error::Exec(format!("exec: {name:?}: {why}")))?;
        let strings = |list: &[String]| list.iter().map(|it| CString::new(it.as_str())).collect::<Result<Vec<_>, _>>();
        let (argv, env) = (strings(argv).step("pass the command")?, strings(env).step("pass the environment")?);
        let path = CString::new(program.as_str()).step("pass the command")?;

        self.confine(process.no_new_privileges() == Some(true))?;
        Err(Error::Exec(format!("exec {program}: {}", describe(&syscalls::execute(&path, &argv, &env)))))
    }

    /// The filter comes as late as it can. Without `no_new_privs`, installing it takes `CAP_SYS_ADMIN`.
    fn confine(&self, no_new_privileges: bool) -> Result<()> {
        let filter = || self.seccomp.as_deref().map_or(Ok(()), syscalls::install_seccomp).step("apply seccomp");
        let shed = || {
            let shed = self.capabilities.as_ref().map_or(Ok(()), |kept| drop_privileges(kept, &*create_syscall()));
            shed.map_err(io::Error::other).step("drop capabilities")
        };
        if no_new_privileges { shed().and_then(|()| filter()) } else { filter().and_then(|()| shed()) }
    }
}

impl Executor for LastSteps {
    fn exec(&self, spec: &Spec) -> Result<(), ExecutorError> {
        let Err(error) = self.take(spec.process().as_ref().ok_or(ExecutorError::InvalidArg)?);
        Err(ExecutorError::Other(error.to_string()))
    }

    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        Ok(())
    }
}

/// As under runc, a user gets no folder to write to by naming one that is missing.
fn make_as_root(folder: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(folder.ancestors().take_while(|it| !it.exists()));
    fs::create_dir_all(folder)?;
    for made in missing {
        // A volume's `fsGroup` is handed down, and some file systems have no owners.
        let _ = std::os::unix::fs::lchown(made, Some(0), None);
    }
    Ok(())
}

/// Otherwise only root could open `/dev/stdout`.
fn own_standard_streams() -> io::Result<()> {
    for stream in [stdin(), stdout(), stderr()] {
        if FileType::from_raw_mode(fstat(stream)?.st_mode) == FileType::Fifo || rustix::termios::isatty(stream) {
            fchown(stream, Some(rustix::process::getuid()), None)?;
        }
    }
    Ok(())
}

/// The reasons are worded as people know them from runc.
fn find_program(name: &str, search_path: &str) -> Result<String, String> {
    let check = |path: String| match fs::metadata(&path) {
        Err(error) => Err(format!("stat {path}: {}", describe(&error))),
        Ok(status) if status.is_dir() => Err("is a directory: permission denied".into()),
        Ok(status) if status.permissions().mode() & 0o111 == 0 => Err("permission denied".into()),
        Ok(_) => Ok(path),
    };
    if name.contains('/') {
        return check(name.into());
    }
    let mut folders = search_path.split(':').filter(|folder| !folder.is_empty());
    folders.find_map(|it| check(format!("{it}/{name}")).ok()).ok_or("executable file not found in $PATH".into())
}

fn describe(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase()
}
