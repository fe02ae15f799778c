//! Carries bytes between a container's standard streams and the clients of `kubectl attach`.
//!
//! Nothing is dropped: a source is not read while its destination is behind.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, ioctl_fionbio};

pub struct Attachments {
    /// The container's.
    stdin: Option<Outlet>,
    /// Whether it is closed when the first client's input ends.
    stdin_once: bool,
    clients: Vec<Client>,
}

struct Client {
    /// Closing it tells the server that the attachment is over.
    _connection: UnixStream,
    input: Option<OwnedFd>,
    outputs: [Option<Outlet>; 2],
}

/// A destination, with what it has not taken yet.
struct Outlet {
    fd: OwnedFd,
    backlog: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Event {
    Stdin,
    Input { client: usize },
    Output { client: usize, stream: usize },
}

impl Attachments {
    pub fn new(stdin: Option<OwnedFd>, stdin_once: bool) -> io::Result<Self> {
        Ok(Self { stdin: stdin.map(Outlet::new).transpose()?, stdin_once, clients: Vec::new() })
    }

    /// Input for a container that takes none is not read.
    pub fn add(&mut self, connection: UnixStream, [input, output, errors]: [Option<OwnedFd>; 3]) -> io::Result<()> {
        let input = input.filter(|_| self.stdin.is_some());
        input.iter().try_for_each(|input| ioctl_fionbio(input, true))?;
        let outputs = [output.map(Outlet::new).transpose()?, errors.map(Outlet::new).transpose()?];
        self.clients.push(Client { _connection: connection, input, outputs });
        Ok(())
    }

    pub fn broadcast(&mut self, stream: usize, bytes: &[u8]) {
        self.clients.iter_mut().for_each(|client| deliver(&mut client.outputs[stream], bytes));
    }

    pub fn is_behind(&self) -> bool {
        self.clients.iter().flat_map(|client| client.outputs.iter().flatten()).any(Outlet::is_behind)
    }

    /// Also forgets the clients that have left, so that the events' indices hold until the next call.
    pub fn interests(&mut self) -> Vec<(Event, PollFd<'_>)> {
        self.clients.retain(|client| client.input.is_some() || client.outputs.iter().any(Option::is_some));
        let stdin_behind = self.stdin.as_ref().is_some_and(Outlet::is_behind);
        let mut interests = Vec::from_iter(self.stdin.as_ref().map(|stdin| (Event::Stdin, stdin.interest())));
        for (client, Client { input, outputs, .. }) in self.clients.iter().enumerate() {
            let input = input.as_ref().filter(|_| !stdin_behind);
            interests.extend(input.map(|input| (Event::Input { client }, PollFd::new(input, PollFlags::IN))));
            let outputs = outputs.iter().enumerate().filter_map(|(stream, outlet)| Some((stream, outlet.as_ref()?)));
            interests.extend(outputs.map(|(stream, outlet)| (Event::Output { client, stream }, outlet.interest())));
        }
        interests
    }

    pub fn handle(&mut self, event: Event, flags: PollFlags, buffer: &mut [u8]) {
        let outlet = match event {
            Event::Input { client } => return self.pass_input(client, buffer),
            Event::Stdin => &mut self.stdin,
            Event::Output { client, stream } => &mut self.clients[client].outputs[stream],
        };
        if flags.intersects(PollFlags::ERR | PollFlags::HUP) {
            *outlet = None;
        }
        deliver(outlet, &[]);
    }

    fn pass_input(&mut self, client: usize, buffer: &mut [u8]) {
        let client = &mut self.clients[client];
        let Some(input) = client.input.as_ref().filter(|_| !self.stdin.as_ref().is_some_and(Outlet::is_behind)) else {
            return;
        };
        match rustix::io::read(input, &mut *buffer) {
            Ok(count @ 1..) => deliver(&mut self.stdin, &buffer[..count]),
            Err(Errno::AGAIN | Errno::INTR) => {}
            _ if self.stdin_once => (client.input, self.stdin) = (None, None),
            // The container runs on, so there is no end for the client to wait for.
            _ => (client.input, client.outputs) = (None, [None, None]),
        }
    }
}

impl Outlet {
    fn new(fd: OwnedFd) -> io::Result<Self> {
        ioctl_fionbio(&fd, true)?;
        Ok(Self { fd, backlog: Vec::new() })
    }

    fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// That the other end has closed is reported in any case.
    fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.fd, if self.is_behind() { PollFlags::OUT } else { PollFlags::empty() })
    }
}

/// An outlet that fails is closed.
fn deliver(place: &mut Option<Outlet>, bytes: &[u8]) {
    let Some(outlet) = place else { return };
    outlet.backlog.extend_from_slice(bytes);
    match rustix::io::write(&outlet.fd, &outlet.backlog) {
        Ok(count) => drop(outlet.backlog.drain(..count)),
        Err(Errno::AGAIN | Errno::INTR) => {}
        Err(_) => *place = None,
    }
}
