//! The few messages of etcd's v3 API that are needed, with only the fields that are.

use prost::Message;

pub const RANGE: &str = "/etcdserverpb.KV/Range";
pub const TXN: &str = "/etcdserverpb.KV/Txn";
pub const COMPACT: &str = "/etcdserverpb.KV/Compact";
pub const WATCH: &str = "/etcdserverpb.Watch/Watch";
pub const GRANT: &str = "/etcdserverpb.Lease/LeaseGrant";
pub const RENEW: &str = "/etcdserverpb.Lease/LeaseKeepAlive";
pub const REVOKE: &str = "/etcdserverpb.Lease/LeaseRevoke";

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = [$($encoding:tt)*]),* $(,)? })*) => {$(
        #[derive(Clone, Message)]
        pub struct $name {
            $(#[prost($($encoding)*)] pub $field: $type),*
        }
    )*};
}

messages! {
    Header { revision: u64 = [uint64, tag = "3"] }
    Entry {
        key: Vec<u8> = [bytes = "vec", tag = "1"],
        modified: u64 = [uint64, tag = "3"],
        value: Vec<u8> = [bytes = "vec", tag = "5"],
        lease: i64 = [int64, tag = "6"],
    }
    Range {
        key: Vec<u8> = [bytes = "vec", tag = "1"],
        end: Vec<u8> = [bytes = "vec", tag = "2"],
        limit: u64 = [uint64, tag = "3"],
        revision: u64 = [uint64, tag = "4"],
        keys_only: bool = [bool, tag = "8"],
    }
    Entries {
        header: Header = [message, required, tag = "1"],
        entries: Vec<Entry> = [message, repeated, tag = "2"],
        more: bool = [bool, tag = "3"],
    }
    Put {
        key: Vec<u8> = [bytes = "vec", tag = "1"],
        value: Vec<u8> = [bytes = "vec", tag = "2"],
        lease: i64 = [int64, tag = "3"],
    }
    Delete { key: Vec<u8> = [bytes = "vec", tag = "1"] }
    Operation {
        put: Option<Put> = [message, optional, tag = "2"],
        delete: Option<Delete> = [message, optional, tag = "3"],
    }
    Comparison {
        target: i32 = [int32, tag = "2"],
        key: Vec<u8> = [bytes = "vec", tag = "3"],
        modified: Option<u64> = [uint64, optional, tag = "6"],
    }
    Transaction {
        conditions: Vec<Comparison> = [message, repeated, tag = "1"],
        operations: Vec<Operation> = [message, repeated, tag = "2"],
    }
    Verdict {
        header: Header = [message, required, tag = "1"],
        succeeded: bool = [bool, tag = "2"],
    }
    Compaction { revision: u64 = [uint64, tag = "1"] }
    Watch { create: Span = [message, required, tag = "1"] }
    Span {
        key: Vec<u8> = [bytes = "vec", tag = "1"],
        end: Vec<u8> = [bytes = "vec", tag = "2"],
        from: u64 = [uint64, tag = "3"],
    }
    Events {
        canceled: bool = [bool, tag = "4"],
        compacted: u64 = [uint64, tag = "5"],
        reason: String = [string, tag = "6"],
        events: Vec<Event> = [message, repeated, tag = "11"],
    }
    Event {
        deleted: bool = [bool, tag = "1"],
        entry: Entry = [message, required, tag = "2"],
    }
    Grant { seconds: u64 = [uint64, tag = "1"] }
    Granted { lease: i64 = [int64, tag = "2"] }
    Lease { lease: i64 = [int64, tag = "1"] }
}

impl Comparison {
    /// That `key` was last written at `revision` or, for zero, is absent.
    pub fn unchanged(key: Vec<u8>, revision: u64) -> Self {
        const MODIFICATION: i32 = 2;
        Self { target: MODIFICATION, key, modified: Some(revision) }
    }
}

impl Operation {
    pub fn put(key: Vec<u8>, value: Vec<u8>) -> Self {
        Self::put_leased(key, value, 0)
    }

    pub fn put_leased(key: Vec<u8>, value: Vec<u8>, lease: i64) -> Self {
        Self { put: Some(Put { key, value, lease }), delete: None }
    }

    pub fn delete(key: Vec<u8>) -> Self {
        Self { put: None, delete: Some(Delete { key }) }
    }
}
