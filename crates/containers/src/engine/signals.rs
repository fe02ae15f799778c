//! Signals by the names that images and pods give them.

use libc::*;

use super::Refusal;

/// As glibc numbers them, whatever this program is linked with.
const REAL_TIME: (i32, i32) = (34, 64);

#[rustfmt::skip]
const NAMED: [(&str, i32); 34] = [
    ("ABRT", SIGABRT), ("ALRM", SIGALRM), ("BUS", SIGBUS), ("CHLD", SIGCHLD), ("CLD", SIGCHLD), ("CONT", SIGCONT),
    ("FPE", SIGFPE), ("HUP", SIGHUP), ("ILL", SIGILL), ("INT", SIGINT), ("IO", SIGIO), ("IOT", SIGABRT),
    ("KILL", SIGKILL), ("PIPE", SIGPIPE), ("POLL", SIGIO), ("PROF", SIGPROF), ("PWR", SIGPWR), ("QUIT", SIGQUIT),
    ("SEGV", SIGSEGV), ("STKFLT", SIGSTKFLT), ("STOP", SIGSTOP), ("SYS", SIGSYS), ("TERM", SIGTERM), ("TRAP", SIGTRAP),
    ("TSTP", SIGTSTP), ("TTIN", SIGTTIN), ("TTOU", SIGTTOU), ("URG", SIGURG), ("USR1", SIGUSR1), ("USR2", SIGUSR2),
    ("VTALRM", SIGVTALRM), ("WINCH", SIGWINCH), ("XCPU", SIGXCPU), ("XFSZ", SIGXFSZ),
];

pub fn parse_stop_signal(text: &str) -> Result<i32, Refusal> {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let real_time = |prefix, base: i32| {
        let offset = name.strip_prefix(prefix)?;
        base.checked_add(if offset.is_empty() { 0 } else { offset.parse().ok()? }).filter(|&it| it >= REAL_TIME.0)
    };
    (text.is_empty().then_some(SIGTERM))
        .or_else(|| text.parse().ok())
        .or_else(|| NAMED.iter().find(|known| known.0 == name).map(|known| known.1))
        .or_else(|| real_time("RTMIN", REAL_TIME.0))
        .or_else(|| real_time("RTMAX", REAL_TIME.1))
        .filter(|number| (1..=REAL_TIME.1).contains(number))
        .ok_or_else(|| Refusal::StopSignal(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_a_name_or_a_number() {
        for (text, number) in [("", 15), ("SIGQUIT", 3), ("quit", 3), ("3", 3), ("SIGRTMIN+3", 37), ("RTMAX-1", 63)] {
            assert_eq!(parse_stop_signal(text), Ok(number), "{text}");
        }
        for text in ["SIG", "0", "65", "SIGRTMIN-1", "SIGRTMAX+2147483647", "STOPP"] {
            assert_eq!(parse_stop_signal(text), Err(Refusal::StopSignal(text.into())));
        }
    }
}
