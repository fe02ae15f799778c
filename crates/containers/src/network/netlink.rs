//! A netlink socket that stays in the namespace where it was opened, and takes batches of any size.

use std::io;
use std::os::fd::OwnedFd;

use netlink_bindings::builtin::Nlmsghdr;
use netlink_bindings::traits::{NetlinkRequest, Protocol};
use netlink_bindings::utils::{align, push_header};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};

/// The most that the kernel puts in one datagram of a dump.
const DATAGRAM: usize = 32 << 10;

pub struct Socket(OwnedFd);

impl Socket {
    /// For links, addresses and routes.
    pub fn routing() -> io::Result<Self> {
        Self::open(None)
    }

    /// For nftables and conntrack.
    pub fn netfilter() -> io::Result<Self> {
        Self::open(Some(net::netlink::NETFILTER))
    }

    fn open(protocol: Option<net::Protocol>) -> io::Result<Self> {
        Ok(Self(net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?))
    }

    pub fn call(&mut self, request: &impl NetlinkRequest) -> io::Result<()> {
        let mut messages = Messages::default();
        messages.push(request);
        self.exchange(&messages, |_| ())
    }

    /// What `read` makes of each reply.
    pub fn query<R: NetlinkRequest, T>(
        &mut self,
        request: &R,
        mut read: impl FnMut(R::ReplyType<'_>) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let (mut messages, mut found) = (Messages::default(), Vec::new());
        messages.push(request);
        self.exchange(&messages, |reply| found.extend(read(R::decode_reply(reply))))?;
        Ok(found)
    }

    /// The kernel answers during `send`, and continues a dump during `recv`. So an empty queue is the end, and no
    /// message needs an acknowledgement, of which a large batch would have more than the queue holds.
    pub fn exchange(&mut self, messages: &Messages, mut hear: impl FnMut(&[u8])) -> io::Result<()> {
        let size = messages.0.len();
        if size > DATAGRAM {
            // Only the machine's own root may pass `wmem_max`.
            sockopt::set_socket_send_buffer_size_force(&self.0, size)
                .or_else(|_| sockopt::set_socket_send_buffer_size(&self.0, size))?;
        }
        retry_on_intr(|| net::send(&self.0, &messages.0, SendFlags::empty()))?;
        let (mut datagram, mut outcome) = (vec![0; DATAGRAM], Ok(()));
        loop {
            let length = match net::recv(&self.0, &mut datagram[..], RecvFlags::DONTWAIT) {
                Ok((length, _)) => length,
                Err(Errno::AGAIN) => return outcome,
                // More errors than the queue holds. The first of them is still to be read.
                Err(Errno::NOBUFS) => continue,
                Err(error) => return Err(error.into()),
            };
            for (kind, payload) in replies(&datagram[..length]) {
                match (i32::from(kind), payload.first_chunk().map(|code| i32::from_ne_bytes(*code))) {
                    (libc::NLMSG_ERROR | libc::NLMSG_DONE, Some(code @ ..0)) => {
                        outcome = outcome.and(Err(io::Error::from_raw_os_error(-code)));
                    }
                    (libc::NLMSG_ERROR | libc::NLMSG_DONE, _) => {}
                    _ => hear(payload),
                }
            }
        }
    }
}

/// The type and the payload of each message.
fn replies(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let header = Nlmsghdr::new_from_slice(rest.get(..Nlmsghdr::len())?)?;
        let payload = rest.get(Nlmsghdr::len()..rest.len().min(header.len as usize))?;
        rest = rest.get((header.len as usize).next_multiple_of(4)..).unwrap_or_default();
        Some((header.r#type, payload))
    })
}

/// Requests that are sent together.
#[derive(Default)]
pub struct Messages(Vec<u8>);

impl Messages {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, request: &impl NetlinkRequest) {
        if let Protocol::Raw { request_type, .. } = request.protocol() {
            self.push_raw(request_type, request.flags(), request.payload());
        }
    }

    /// For a request that `netlink_bindings` has no builder for.
    pub fn push_raw(&mut self, kind: u16, flags: u16, payload: &[u8]) {
        let (len, flags) = ((Nlmsghdr::len() + payload.len()) as u32, flags | libc::NLM_F_REQUEST as u16);
        self.0.extend(Nlmsghdr { len, r#type: kind, flags, seq: 0, pid: 0 }.as_slice());
        self.0.extend(payload);
        align(&mut self.0);
    }
}

/// For the few attributes that `netlink_bindings` has no builder for.
pub fn push_attribute(out: &mut Vec<u8>, kind: u16, value: &[u8]) {
    push_header(out, kind, value.len() as u16);
    out.extend(value);
    align(out);
}
