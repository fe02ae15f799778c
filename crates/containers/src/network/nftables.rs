//! Keeps a table of nftables equal to a [`Ruleset`], by atomic batches that hold only what has changed.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;

use netlink_bindings::nftables::{Nfgenmsg, PushSetelemListAttrs, Request};
use netlink_bindings::traits::Pusher;
use parking_lot::Mutex;

use super::netlink::{Messages, Socket};
use super::rules::{Hook, Rule, Ruleset, Set};
use super::{conntrack, expressions};

/// So many fit in one attribute.
const ELEMENTS_IN_A_MESSAGE: usize = 2048;

pub struct Table {
    name: String,
    /// The socket stays open, since closing one waits until the kernel has freed what was deleted.
    state: Mutex<(Socket, Option<Ruleset>)>,
}

impl Table {
    /// In the namespace of the calling thread. The first update replaces whatever has this name.
    pub fn open(name: &str) -> io::Result<Self> {
        Ok(Self { name: name.into(), state: Mutex::new((Socket::netfilter()?, None)) })
    }

    /// `wanted` runs under the table's lock, so an older reading never overwrites a newer one.
    pub fn update(&self, wanted: impl FnOnce() -> Ruleset) -> io::Result<()> {
        let (socket, applied) = &mut *self.state.lock();
        let wanted = wanted();
        if applied.as_ref() == Some(&wanted) {
            return Ok(());
        }
        let mut batch = Batch::new(libc::NFPROTO_IPV4 as u8, &self.name);
        // After a failure nothing is known, and the next update starts afresh.
        let before = applied.take().unwrap_or_else(|| {
            batch.remove_table();
            batch.add_table();
            Ruleset::default()
        });
        batch.change(&before, &wanted);
        batch.commit(socket)?;
        conntrack::forget_stale(socket, &before.udp, &wanted.udp)?;
        *applied = Some(wanted);
        Ok(())
    }
}

/// Changes to one table, of which all happen or none.
pub struct Batch<'a> {
    header: Nfgenmsg,
    table: &'a [u8],
    messages: Messages,
}

impl<'a> Batch<'a> {
    pub fn new(family: u8, table: &'a str) -> Self {
        let mut messages = Messages::default();
        messages.push(&Request::new().op_batch_begin_do(&subsystem()));
        Self { header: Nfgenmsg { nfgen_family: family, ..Nfgenmsg::new() }, table: table.as_bytes(), messages }
    }

    pub fn commit(mut self, socket: &mut Socket) -> io::Result<()> {
        self.messages.push(&Request::new().op_batch_end_do(&subsystem()));
        socket.exchange(&self.messages, |_| ())
    }

    /// It need not exist.
    pub fn remove_table(&mut self) {
        self.add_table();
        let mut request = Request::new().op_deltable_do(&self.header);
        request.encode().push_name_bytes(self.table);
        self.messages.push(&request);
    }

    /// Puts a rule at the top of a chain. `note` is kept with it.
    pub fn insert_rule(&mut self, chain: &str, rule: &Rule, note: &[u8]) {
        self.add_rule(Request::new(), chain, rule, Some(note));
    }

    /// Without a handle, all of the chain's.
    pub fn remove_rules(&mut self, chain: &str, handle: Option<u64>) {
        let mut request = Request::new().op_delrule_do(&self.header);
        request.encode().push_table_bytes(self.table).push_chain_bytes(chain.as_bytes());
        if let Some(handle) = handle {
            request.encode().push_handle(handle);
        }
        self.messages.push(&request);
    }

    /// A set or a chain is made before the rules that name it, and removed after them.
    fn change(&mut self, before: &Ruleset, after: &Ruleset) {
        for (name, set) in &after.sets {
            self.change_set(name, before.sets.get(name), set);
        }
        for (name, chain) in after.chains.iter().filter(|(name, _)| !before.chains.contains_key(*name)) {
            self.add_chain(name, chain.hook);
        }
        for (name, _) in before.chains.iter().filter(|(name, chain)| after.chains.get(*name) != Some(chain)) {
            self.remove_rules(name, None);
        }
        for (name, chain) in after.chains.iter().filter(|(name, chain)| before.chains.get(*name) != Some(chain)) {
            chain.rules.iter().for_each(|rule| self.add_rule(Request::new().set_append(), name, rule, None));
        }
        for name in before.chains.keys().filter(|name| !after.chains.contains_key(*name)) {
            let mut request = Request::new().op_delchain_do(&self.header);
            request.encode().push_table_bytes(self.table).push_name_bytes(name.as_bytes());
            self.messages.push(&request);
        }
        for name in before.sets.keys().filter(|name| !after.sets.contains_key(*name)) {
            let mut request = Request::new().op_delset_do(&self.header);
            request.encode().push_table_bytes(self.table).push_name_bytes(name.as_bytes());
            self.messages.push(&request);
        }
    }

    fn add_table(&mut self) {
        let mut request = Request::new().set_create().op_newtable_do(&self.header);
        request.encode().push_name_bytes(self.table);
        self.messages.push(&request);
    }

    fn add_chain(&mut self, name: &str, hook: Option<Hook>) {
        let mut request = Request::new().set_create().op_newchain_do(&self.header);
        request.encode().push_table_bytes(self.table).push_name_bytes(name.as_bytes());
        if let Some(hook) = hook {
            let (kind, number, priority) = match hook {
                Hook::NatArriving => (c"nat", libc::NF_INET_PRE_ROUTING, libc::NF_IP_PRI_NAT_DST),
                Hook::NatStarting => (c"nat", libc::NF_INET_LOCAL_OUT, libc::NF_IP_PRI_NAT_DST),
                Hook::NatLeaving => (c"nat", libc::NF_INET_POST_ROUTING, libc::NF_IP_PRI_NAT_SRC),
                Hook::Arriving => (c"filter", libc::NF_INET_PRE_ROUTING, libc::NF_IP_PRI_RAW),
                Hook::Forwarding => (c"filter", libc::NF_INET_FORWARD, libc::NF_IP_PRI_FILTER),
                Hook::Leaving => (c"filter", libc::NF_INET_POST_ROUTING, libc::NF_IP_PRI_FILTER),
            };
            request.encode().push_type(kind).nested_hook().push_num(number.cast_unsigned()).push_priority(priority);
        }
        self.messages.push(&request);
    }

    fn add_rule(&mut self, request: Request<'_>, chain: &str, rule: &Rule, note: Option<&[u8]>) {
        let mut request = request.set_create().op_newrule_do(&self.header);
        request.encode().push_table_bytes(self.table).push_chain_bytes(chain.as_bytes());
        request.encode().nested_expressions().as_vec_mut().extend(expressions::compile(rule));
        if let Some(note) = note {
            request.encode().push_userdata(note);
        }
        self.messages.push(&request);
    }

    fn change_set(&mut self, name: &str, before: Option<&Set>, after: &Set) {
        if before.is_none() {
            self.add_set(name, after);
        }
        let (Set::Fixed(after), none) = (after, BTreeSet::new()) else { return };
        let before = if let Some(Set::Fixed(before)) = before { before } else { &none };
        for added in after.difference(before).collect::<Vec<_>>().chunks(ELEMENTS_IN_A_MESSAGE) {
            let mut request = Request::new().set_create().op_newsetelem_do(&self.header);
            self.list_elements(request.encode(), name, added);
            self.messages.push(&request);
        }
        for removed in before.difference(after).collect::<Vec<_>>().chunks(ELEMENTS_IN_A_MESSAGE) {
            let mut request = Request::new().op_delsetelem_do(&self.header);
            self.list_elements(request.encode(), name, removed);
            self.messages.push(&request);
        }
    }

    fn add_set(&mut self, name: &str, set: &Set) {
        /// Tells `nft list` how to print the keys.
        const IPV4_ADDRESS: u32 = 7;
        let mut request = Request::new().set_create().op_newset_do(&self.header);
        request.encode().push_table_bytes(self.table).push_name_bytes(name.as_bytes());
        request.encode().push_key_type(IPV4_ADDRESS).push_key_len(4).push_id(0);
        if let Set::Recent(seconds) = set {
            // The bindings write the timeout in the machine's byte order.
            let (flags, timeout) = (libc::NFT_SET_TIMEOUT | libc::NFT_SET_EVAL, u64::from(*seconds) * 1000);
            request.encode().push_flags(flags.cast_unsigned()).push_timeout(timeout.to_be());
        }
        self.messages.push(&request);
    }

    fn list_elements(&self, out: PushSetelemListAttrs<&mut Vec<u8>>, set: &str, addresses: &[&Ipv4Addr]) {
        let mut list = out.push_table_bytes(self.table).push_set_bytes(set.as_bytes()).nested_elements();
        for address in addresses {
            list = list.nested_elem().nested_key().push_value(&address.octets()).end_nested().end_nested();
        }
    }
}

fn subsystem() -> Nfgenmsg {
    let mut header = Nfgenmsg::new();
    header.set_res_id(libc::NFNL_SUBSYS_NFTABLES as u16);
    header
}
