//! Ways into a container: `exec`, `attach`, commands for probes and hooks, and its log.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use coracle_api::nodes::{Entry, Log, LogOptions, Pending, Reader, Session, TerminalSize, Writer};
use coracle_api::{ApiError, Reason};
use futures_util::{StreamExt, stream};
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use super::error::{Result, Step};
use super::logs::LogReader;
use super::pipes::{self, End};
use super::{Container, Engine, Error, blocking};
use crate::shim::protocol::{self, Job, Request};

/// As the kubelet keeps of a probe.
const OUTPUT_KEPT: usize = 10 << 10;

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    /// The first 10 KiB of both streams.
    pub text: Vec<u8>,
}

impl Container {
    /// Dropping the session's `exit_code` kills a command that still runs. An attachment always ends in 0.
    pub fn enter(&self, entry: &Entry) -> Pending<Session> {
        let (container, entry) = (self.clone(), entry.clone());
        let session = blocking(move || match &entry.command {
            Some(command) => container.exec_session(command.clone(), &entry),
            None => container.attach(&entry),
        });
        Box::pin(async { session.await.map_err(api_error) })
    }

    /// The command is killed at the timeout, or when the future is dropped.
    pub async fn run(&self, command: Vec<String>, timeout: Option<Duration>) -> Result<Output> {
        let container = self.clone();
        let run = async {
            let (reader, writer) = io::pipe().step("make a pipe")?;
            let stdio = [null(&container.0.engine)?, writer.try_clone().step("make a pipe")?.into(), writer.into()];
            let (connection, _) = blocking(move || container.exec(command, false, stdio)).await?;
            collect(End::new(reader)?, pipes::connection(connection)?).await
        };
        tokio::time::timeout(timeout.unwrap_or(Duration::MAX), run).await.map_err(|_| Error::TimedOut)?
    }

    /// A followed log ends with the container. `previous` is left to the caller.
    pub fn logs(&self, options: &LogOptions) -> Log {
        let (home, options) = (self.0.home.clone(), options.clone());
        let open = blocking(move || {
            // Before the first read, so that no line can fall between the two.
            let shim = if options.follow { home.call_shim(&Request::Follow, &[])? } else { None };
            let reader = LogReader::open(&home.folder, options).step("open the log")?;
            Ok((reader, shim.map(pipes::connection).transpose()?))
        });
        let chunks =
            stream::once(open).flat_map(|opened| stream::unfold(opened.ok(), |it| async { next_chunk(it?).await }));
        chunks.boxed()
    }

    /// Gives the connection on which the exit code will come, and the terminal if one was asked for.
    fn exec(&self, command: Vec<String>, tty: bool, stdio: [OwnedFd; 3]) -> Result<(UnixStream, Option<OwnedFd>)> {
        let container = self.process().ok_or(Error::NotRunning)?;
        let job = Job::Exec(protocol::Exec { folder: self.0.home.folder.clone(), container, command, tty });
        let connection = self.0.engine.0.spawner.submit(&job, &stdio.each_ref().map(AsFd::as_fd))?;
        let (started, mut fds) = protocol::receive::<Result<(), String>>(&connection).step("start the command")?;
        started.map_err(|cause| match container.is_alive() {
            true => Error::Exec(format!("unable to start container process: {cause}")),
            false => Error::NotRunning,
        })?;
        Ok((connection, fds.pop()))
    }

    fn exec_session(&self, command: Vec<String>, entry: &Entry) -> Result<Session> {
        let (mut ours, theirs) =
            stdio(&self.0.engine, [entry.stdin, entry.stdout, entry.stderr].map(|wanted| wanted && !entry.tty))?;
        let (connection, terminal) = self.exec(command, entry.tty, theirs)?;
        if let Some(terminal) = &terminal {
            let end = || End::new(terminal.try_clone().step("share the terminal")?);
            ours = [entry.stdin.then(end).transpose()?, Some(end()?), None];
            if let Some(mut unwanted) = ours[1].take_if(|_| !entry.stdout) {
                tokio::spawn(async move { tokio::io::copy(&mut unwanted, &mut tokio::io::sink()).await });
            }
        }
        let mut connection = pipes::connection(connection)?;
        let exit_code = async move { connection.read_i32().await.step("wait for the command").map_err(api_error) };
        Ok(session(ours, terminal, Box::pin(exit_code)))
    }

    fn attach(&self, entry: &Entry) -> Result<Session> {
        let wanted = [entry.stdin, entry.stdout, entry.stderr && !entry.tty];
        let (ours, theirs) = stdio(&self.0.engine, wanted)?;
        let shim = self.0.home.call_shim(&Request::Attach(wanted), &theirs.each_ref().map(AsFd::as_fd))?;
        let shim = shim.ok_or(Error::NotRunning)?;
        let ((), mut terminal) = protocol::receive(&shim).map_err(|_| Error::NotRunning)?;
        let mut shim = pipes::connection(shim)?;
        Ok(session(ours, terminal.pop(), Box::pin(async move { shim.read_i32().await.or(Ok(0)) })))
    }
}

fn api_error(error: Error) -> ApiError {
    ApiError::new(Reason::InternalError, format_args!("{error}"))
}

fn null(engine: &Engine) -> Result<OwnedFd> {
    File::options().read(true).write(true).open(engine.0.null.path()).map(OwnedFd::from).step("open /dev/null")
}

/// Our ends of a process's three standard streams, and its own. One that is not wanted leads to `/dev/null`.
fn stdio(engine: &Engine, wanted: [bool; 3]) -> Result<([Option<End>; 3], [OwnedFd; 3])> {
    let stream = |number: usize| -> Result<(Option<End>, OwnedFd)> {
        if !wanted[number] {
            return Ok((None, null(engine)?));
        }
        let (reader, writer) = io::pipe().step("make a pipe")?;
        Ok(if number == 0 {
            (Some(End::new(writer)?), reader.into())
        } else {
            (Some(End::new(reader)?), writer.into())
        })
    };
    let (input, output, errors) = (stream(0)?, stream(1)?, stream(2)?);
    Ok(([input.0, output.0, errors.0], [input.1, output.1, errors.1]))
}

fn session([stdin, stdout, stderr]: [Option<End>; 3], terminal: Option<OwnedFd>, exit_code: Pending<i32>) -> Session {
    let (resize, mut sizes) = mpsc::unbounded_channel();
    if let Some(terminal) = terminal {
        tokio::spawn(async move {
            while let Some(TerminalSize { width, height }) = sizes.recv().await {
                let _ = tcsetwinsize(&terminal, Winsize { ws_row: height, ws_col: width, ws_xpixel: 0, ws_ypixel: 0 });
            }
        });
    }
    let reader = |end: End| Box::pin(end) as Reader;
    let stdin = stdin.map(|end| Box::pin(end) as Writer);
    Session { stdin, stdout: stdout.map(reader), stderr: stderr.map(reader), resize, exit_code }
}

/// Ends with the command, even if it leaves a child that holds the pipe.
async fn collect(mut output: End, mut connection: tokio::net::UnixStream) -> Result<Output> {
    let (mut text, mut buffer) = (Vec::new(), vec![0; OUTPUT_KEPT]);
    let mut keep = |bytes: &[u8]| text.extend(bytes.iter().take(OUTPUT_KEPT - text.len()));
    let mut exit_code = std::pin::pin!(connection.read_i32());
    let mut open = true;
    let code = loop {
        tokio::select! {
            code = &mut exit_code => break code.step("wait for the command")?,
            count = output.read(&mut buffer), if open => match count {
                Ok(count @ 1..) => keep(&buffer[..count]),
                _ => open = false,
            },
        }
    };
    let count = output.read_now(&mut buffer);
    keep(&buffer[..count]);
    Ok(Output { code, text })
}

/// The shim, while there is one, sends a byte whenever it has added to the log.
type Following = (LogReader, Option<tokio::net::UnixStream>);

async fn next_chunk((mut reader, mut shim): Following) -> Option<(Vec<u8>, Option<Following>)> {
    loop {
        let chunk;
        (chunk, reader) = blocking(move || Ok((reader.next_chunk().step("read the log")?, reader))).await.ok()?;
        if let Some(chunk) = chunk {
            return Some((chunk, (!reader.is_spent()).then_some((reader, shim))));
        }
        if !matches!(shim.as_mut()?.read(&mut [0; 512]).await, Ok(1..)) {
            shim = None;
        }
    }
}
