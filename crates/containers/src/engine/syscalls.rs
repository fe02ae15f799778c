//! The system calls that rustix lacks or leaves unsafe.

#![expect(unsafe_code, reason = "these calls have no safe wrapper")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;

use libc::c_long;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(outcome: c_long) -> io::Result<c_long> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}

/// Runs `child` in a new process, which then exits. Only the shim's processes, which have one thread, may call it.
pub fn fork(child: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the caller has one thread, so no lock is held in the copy.
    let pid = unsafe { libc::fork() };
    checked(pid.into())?;
    if let Some(pid) = Pid::from_raw(pid) {
        return Ok(pid);
    }
    let panicked = catch_unwind(AssertUnwindSafe(child)).is_err();
    // SAFETY: it has no preconditions. It runs none of the parent's destructors.
    unsafe { libc::_exit(panicked.into()) }
}

/// Only returns if it fails.
pub fn execute(program: &CString, argv: &[CString], env: &[CString]) -> io::Error {
    let pointers = |list: &[CString]| Vec::from_iter(list.iter().map(|item| item.as_ptr()).chain([null()]));
    let (argv, env) = (pointers(argv), pointers(env));
    // SAFETY: both lists end in a null pointer, and their strings outlive the call.
    unsafe { libc::execve(program.as_ptr(), argv.as_ptr(), env.as_ptr()) };
    io::Error::last_os_error()
}

/// Gives the calling thread new namespaces.
pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the table of descriptors is unsound, and that is left out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Closes every descriptor but the standard three. Whatever owned one must never be used or dropped.
pub fn close_other_descriptors() {
    // SAFETY: it is called at the start of a process, or by one that only sleeps afterwards.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}

/// Unlike libc's call, it also reaches the two signals that `posix_spawn` leaves ignored.
pub fn ignore_signal(signal: i32, ignored: bool) {
    // The handler, then empty flags and masks.
    let action = [if ignored { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0, 0];
    // SAFETY: the kernel only reads `action`, and neither disposition runs code of ours.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &action, null::<u8>(), size_of::<u64>()) };
}

/// Unlike rustix's, it takes real-time signals.
pub fn send_signal(pidfd: BorrowedFd, signal: i32) -> io::Result<()> {
    // SAFETY: the only pointer is null, which is allowed.
    checked(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, null::<u8>(), 0) }).map(drop)
}

/// Leaves the keyring of the user's login. A kernel without keyrings has nothing to leave.
pub fn join_new_keyring() {
    // SAFETY: the only pointer is null, which asks for a keyring with no name.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, null::<u8>()) };
}

pub fn make_mount_read_only(mount: BorrowedFd) -> io::Result<()> {
    // What to set, what to clear, the propagation and a user namespace.
    let change: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&change));
    // SAFETY: the kernel reads the path and `size` bytes of `change`.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, &change, size) })
        .map(drop)
}

/// Unlike seccompiler's, it leaves `no_new_privs` alone, so that setuid programs still work.
pub fn install_seccomp(program: &[(u16, u8, u8, u32)]) -> io::Result<()> {
    let mut filter = Vec::from_iter(program.iter().map(|&(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k }));
    let len = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies `len` instructions from `filter`.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &program) }).map(drop)
}

/// Has an eBPF program decide on every use of a device in a v2 cgroup.
pub fn attach_device_program(cgroup: BorrowedFd, program: &[[u8; 8]]) -> io::Result<()> {
    const LOAD: i32 = 5;
    const ATTACH: i32 = 8;
    const DEVICE_PROGRAM: u32 = 15;
    const DEVICE_HOOK: u32 = 6;
    const BESIDE_OTHERS: u32 = 2;
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        licence: u64,
    }
    let load = Load {
        kind: DEVICE_PROGRAM,
        count: program.len().try_into().map_err(io::Error::other)?,
        instructions: program.as_ptr() as u64,
        licence: c"Apache-2.0".as_ptr() as u64,
    };
    // SAFETY: the kernel reads `load` and what it points to, and returns a descriptor that nothing else owns.
    let loaded =
        unsafe { OwnedFd::from_raw_fd(checked(libc::syscall(libc::SYS_bpf, LOAD, &load, size_of::<Load>()))? as i32) };
    let attach = [cgroup.as_raw_fd() as u32, loaded.as_raw_fd() as u32, DEVICE_HOOK, BESIDE_OTHERS];
    // SAFETY: the kernel reads `attach`, which holds no pointer.
    checked(unsafe { libc::syscall(libc::SYS_bpf, ATTACH, &attach, size_of_val(&attach)) }).map(drop)
}
