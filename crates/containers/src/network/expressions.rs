//! Compiles the steps of a rule to the expressions of nftables' virtual machine.

use ipnet::Ipv4Net;
use netlink_bindings::nftables::{CmpOps, PayloadBase, PushExprListAttrs, VerdictCode};
use netlink_bindings::traits::Pusher;

use super::netlink::push_attribute;
use super::rules::{Protocol, Side, Step};

const VERDICT: u32 = libc::NFT_REG_VERDICT as u32;
/// The register in which every test works.
const VALUE: u32 = libc::NFT_REG_1 as u32;
const PORT: u32 = libc::NFT_REG_2 as u32;
const MARK: [u8; 4] = 0x4000_u32.to_ne_bytes();
/// The type of the attribute that holds an expression's own attributes.
const DATA: u16 = 2;
const SET_NAME: u16 = 1;

/// The contents of a rule's list of expressions.
pub fn compile(rule: &[Step]) -> Vec<u8> {
    let mut program = Program(Vec::new());
    rule.iter().for_each(|step| program.step(step));
    program.0
}

struct Program(Vec<u8>);

impl Program {
    fn step(&mut self, step: &Step) {
        match step {
            Step::Within(side, net) => self.test_address(*side, CmpOps::Eq, *net),
            Step::Outside(side, net) => self.test_address(*side, CmpOps::Neq, *net),
            Step::InSet(side, set) => {
                const KEY_REGISTER: u16 = 2;
                self.load_address(*side);
                let (set, key) = (format!("{set}\0"), VALUE.to_be_bytes());
                self.unbound("lookup", &[(SET_NAME, set.as_bytes()), (KEY_REGISTER, &key)]);
            }
            Step::Carries(protocol) => self.test_meta(libc::NFT_META_L4PROTO, &[*protocol as u8]),
            Step::Ports(ports) => {
                self.load_payload(PayloadBase::TransportHeader, 2, 2);
                if ports.start() == ports.end() {
                    self.compare(CmpOps::Eq, &ports.start().to_be_bytes());
                } else {
                    self.compare(CmpOps::Gte, &ports.start().to_be_bytes());
                    self.compare(CmpOps::Lte, &ports.end().to_be_bytes());
                }
            }
            Step::ArrivesBy(link) => self.test_meta(libc::NFT_META_IIFNAME, format!("{link}\0").as_bytes()),
            Step::LeavesBy(link) => self.test_meta(libc::NFT_META_OIFNAME, format!("{link}\0").as_bytes()),
            Step::Established => {
                const ESTABLISHED_OR_RELATED: u32 = 0b110;
                self.list().nested_elem().nested_data_ct().push_key(libc::NFT_CT_STATE as u32).push_dreg(VALUE);
                self.mask(ESTABLISHED_OR_RELATED.to_ne_bytes());
                self.compare(CmpOps::Neq, &[0; 4]);
            }
            Step::OneIn(count) => {
                // The bindings write this one register in the machine's byte order.
                let numbers = self.list().nested_elem().nested_data_numgen().push_dreg(VALUE.to_be());
                drop(numbers.push_modulus(*count).push_type(libc::NFT_NG_RANDOM as u32));
                self.compare(CmpOps::Eq, &[0; 4]);
            }
            Step::Marked => self.test_meta(libc::NFT_META_MARK, &MARK),
            Step::Mark => {
                self.load(VALUE, &MARK);
                self.list().nested_elem().nested_data_meta().push_key(libc::NFT_META_MARK as u32).push_sreg(VALUE);
            }
            Step::Remember(set) => {
                const OPERATION: u16 = 3;
                const KEY_REGISTER: u16 = 4;
                self.load_address(Side::Source);
                let (set, update) = (format!("{set}\0"), libc::NFT_DYNSET_OP_UPDATE.to_be_bytes());
                let key = VALUE.to_be_bytes();
                self.unbound("dynset", &[(SET_NAME, set.as_bytes()), (OPERATION, &update), (KEY_REGISTER, &key)]);
            }
            Step::Dnat(to) => {
                self.load(VALUE, &to.ip().octets());
                self.load(PORT, &to.port().to_be_bytes());
                let nat = self.list().nested_elem().nested_data_nat().push_type(libc::NFT_NAT_DNAT as u32);
                nat.push_family(libc::NFPROTO_IPV4 as u32).push_reg_addr_min(VALUE).push_reg_proto_min(PORT);
            }
            Step::Masquerade => {
                // Otherwise two connections that start together may pick one port, and one loses its first packet.
                const FLAGS: u16 = 1;
                const RANDOM_PORTS: u32 = 1 << 4;
                self.unbound("masq", &[(FLAGS, &RANDOM_PORTS.to_be_bytes())]);
            }
            Step::Refuse(Protocol::Tcp) => {
                self.list().nested_elem().nested_data_reject().push_type(libc::NFT_REJECT_TCP_RST as u32);
            }
            Step::Refuse(_) => {
                const PORT_UNREACHABLE: u8 = 3;
                let reject = self.list().nested_elem().nested_data_reject();
                reject.push_type(libc::NFT_REJECT_ICMP_UNREACH as u32).push_icmp_code(PORT_UNREACHABLE);
            }
            Step::Accept => self.decide(VerdictCode::Accept, None),
            Step::Drop => self.decide(VerdictCode::Drop, None),
            Step::Goto(chain) => self.decide(VerdictCode::Goto, Some(chain)),
        }
    }

    /// A builder closes its attributes when it is dropped.
    fn list(&mut self) -> PushExprListAttrs<&mut Vec<u8>> {
        PushExprListAttrs::new(&mut self.0)
    }

    fn test_address(&mut self, side: Side, test: CmpOps, net: Ipv4Net) {
        self.load_address(side);
        if net.prefix_len() < 32 {
            self.mask(net.netmask().octets());
        }
        self.compare(test, &net.network().octets());
    }

    fn test_meta(&mut self, key: i32, value: &[u8]) {
        self.list().nested_elem().nested_data_meta().push_key(key.cast_unsigned()).push_dreg(VALUE);
        self.compare(CmpOps::Eq, value);
    }

    fn load_address(&mut self, side: Side) {
        self.load_payload(PayloadBase::NetworkHeader, if side == Side::Source { 12 } else { 16 }, 4);
    }

    fn load_payload(&mut self, base: PayloadBase, offset: u32, length: u32) {
        let payload = self.list().nested_elem().nested_data_payload().push_dreg(VALUE);
        payload.push_base(base as u32).push_offset(offset).push_len(length);
    }

    fn load(&mut self, register: u32, value: &[u8]) {
        self.list().nested_elem().nested_data_immediate().push_dreg(register).nested_data().push_value(value);
    }

    fn mask(&mut self, mask: [u8; 4]) {
        let bitwise = self.list().nested_elem().nested_data_bitwise().push_sreg(VALUE).push_dreg(VALUE).push_len(4);
        bitwise.nested_mask().push_value(&mask).end_nested().nested_xor().push_value(&[0; 4]);
    }

    fn compare(&mut self, test: CmpOps, value: &[u8]) {
        self.list()
            .nested_elem()
            .nested_data_cmp()
            .push_sreg(VALUE)
            .push_op(test as u32)
            .nested_data()
            .push_value(value);
    }

    fn decide(&mut self, code: VerdictCode, chain: Option<&str>) {
        let immediate = self.list().nested_elem().nested_data_immediate().push_dreg(VERDICT);
        let verdict = immediate.nested_data().nested_verdict().push_code(code as u32);
        if let Some(chain) = chain {
            verdict.push_chain_bytes(chain.as_bytes());
        }
    }

    /// An expression that the bindings do not know, or whose attributes they misnumber.
    fn unbound(&mut self, name: &str, attributes: &[(u16, &[u8])]) {
        let mut data = Vec::new();
        attributes.iter().for_each(|(kind, value)| push_attribute(&mut data, *kind, value));
        push_attribute(self.list().nested_elem().push_name_bytes(name.as_bytes()).as_vec_mut(), DATA, &data);
    }
}
