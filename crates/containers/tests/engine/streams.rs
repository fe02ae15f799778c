//! Logs, `exec` and `attach`.

use std::time::Duration;

use coracle_api::nodes::{Entry, LogOptions, Reader, TerminalSize};
use coracle_containers::engine::{ContainerSpec, Error};
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::{Rig, ask, log_of, shell};

crate::tests![
    exec_has_three_streams_and_an_exit_code,
    exec_has_a_terminal_that_can_be_resized,
    a_command_is_killed_at_its_timeout,
    attach_loses_nothing_and_stdin_once_ends_the_input,
    a_terminal_outlasts_its_attachments,
    a_followed_log_ends_with_the_container,
    a_client_that_reads_nothing_does_not_hide_the_exit,
];

fn entry(script: Option<&str>, tty: bool) -> Entry {
    Entry { command: script.map(shell), stdin: true, stdout: true, stderr: !tty, tty, ..Default::default() }
}

async fn rest_of(stream: Option<Reader>) -> String {
    let mut text = String::new();
    stream.unwrap().read_to_string(&mut text).await.unwrap();
    text
}

async fn exec_has_three_streams_and_an_exit_code(rig: &Rig) {
    let container = rig.sandbox().await.start(rig.sleeper("app")).await.unwrap();
    let session = container.enter(&entry(Some("cat; echo oops >&2; exit 7"), false)).await.unwrap();
    let mut stdin = session.stdin.unwrap();
    stdin.write_all(b"hello").await.unwrap();
    stdin.shutdown().await.unwrap();
    assert_eq!((&*rest_of(session.stdout).await, &*rest_of(session.stderr).await), ("hello", "oops\n"));
    assert_eq!(session.exit_code.await.unwrap(), 7);

    let missing = container.run(vec!["nope".into()], None).await.unwrap_err().to_string();
    assert!(missing.contains("not found in $PATH"), "{missing}");
    assert_eq!(ask(&container, "sleep 1000 & seq 100000").await.len(), 10 << 10);
}

async fn exec_has_a_terminal_that_can_be_resized(rig: &Rig) {
    let container = rig.sandbox().await.start(rig.sleeper("app")).await.unwrap();
    let script = r#"read a; until [ "$(stty size 2>&1)" = "30 100" ]; do sleep 0.01; done; echo $a $TERM >/dev/tty"#;
    let mut session = container.enter(&entry(Some(script), true)).await.unwrap();
    session.resize.send(TerminalSize { width: 100, height: 30 }).unwrap();
    session.stdin.as_mut().unwrap().write_all(b"hi\n").await.unwrap();
    assert_eq!(rest_of(session.stdout).await, "hi\r\nhi xterm\r\n");
    assert_eq!(session.exit_code.await.unwrap(), 0);
}

async fn a_command_is_killed_at_its_timeout(rig: &Rig) {
    let container = rig.sandbox().await.start(rig.sleeper("app")).await.unwrap();
    let late = container.run(shell("sleep 777; echo"), Some(Duration::from_millis(150))).await;
    assert!(matches!(late, Err(Error::TimedOut)));
    let gone = "while cat /proc/[0-9]*/cmdline 2>/dev/null | grep -q '7[7]7'; do sleep 0.01; done; echo gone";
    assert_eq!(ask(&container, gone).await, "gone\n");
}

async fn attach_loses_nothing_and_stdin_once_ends_the_input(rig: &Rig) {
    let spec = ContainerSpec { stdin: true, stdin_once: true, ..rig.script("app", "cat") };
    let container = rig.sandbox().await.start(spec).await.unwrap();
    let session = container.enter(&entry(None, false)).await.unwrap();
    let (text, mut stdin) = ("a line\n".repeat(100_000), session.stdin.unwrap());
    let feed = async {
        stdin.write_all(text.as_bytes()).await.unwrap();
        stdin.shutdown().await.unwrap();
    };
    assert!(tokio::join!(feed, rest_of(session.stdout)).1 == text);
    assert_eq!((session.exit_code.await.unwrap(), container.wait().await.code), (0, 0));
    assert!(log_of(&container).await == text);
}

async fn a_terminal_outlasts_its_attachments(rig: &Rig) {
    let spec = ContainerSpec { stdin: true, tty: true, ..rig.script("app", "read a; echo got $a") };
    let container = rig.sandbox().await.start(spec).await.unwrap();
    let first = container.enter(&entry(None, true)).await.unwrap();
    drop(first.stdin);
    assert_eq!(first.exit_code.await.unwrap(), 0);
    let mut second = container.enter(&entry(None, true)).await.unwrap();
    second.stdin.as_mut().unwrap().write_all(b"it\n").await.unwrap();
    assert_eq!(rest_of(second.stdout).await, "it\r\ngot it\r\n");
    assert_eq!(log_of(&container).await, "it\ngot it\n");
}

async fn a_followed_log_ends_with_the_container(rig: &Rig) {
    let container = rig.sandbox().await.start(rig.script("app", "echo one; exec sleep 1000")).await.unwrap();
    let mut log = container.logs(&LogOptions { follow: true, ..Default::default() });
    assert_eq!(log.next().await.unwrap(), b"one\n");
    ask(&container, r"printf 'two\nthree' >/proc/1/fd/2").await;
    assert_eq!(log.next().await.unwrap(), b"two\n");
    container.kill();
    assert_eq!(log.concat().await, b"three");
}

async fn a_client_that_reads_nothing_does_not_hide_the_exit(rig: &Rig) {
    // More than the client's pipe holds, and less than the container's own holds besides.
    let script = rig.script("app", "read a; head -c 100000 /dev/zero; exit 4");
    let container = rig.sandbox().await.start(ContainerSpec { stdin: true, ..script }).await.unwrap();
    let mut session = container.enter(&entry(None, false)).await.unwrap();
    session.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
    assert_eq!(container.wait().await.code, 4);
    assert_eq!((log_of(&container).await.len(), rest_of(session.stdout).await.len()), (100_000, 100_000));
}
