//! The logs that a local node's problem detector follows: the kernel's, and files in the node's own folder.

mod file;
mod kernel;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;
use std::sync::Arc;

use coracle_model::faults::{KERNEL_LOG, LogLine, MAX_LINE_BYTES};
use coracle_model::world::AbortHandle;
use coracle_model::{Resource, Text};
use parking_lot::Mutex;

use super::node::Site;

/// What pods and monitors call the node's folder.
const KUBELET_FOLDER: &str = "/var/lib/kubelet";
/// How many lines are kept after they have been read, for patterns that span lines.
const LINES_OF_CONTEXT: i64 = 256;
/// Beyond this, as on a node that is cut off, the oldest go unread.
const MOST_LINES: usize = 16 << 10;

#[derive(Default)]
pub struct NodeLogs {
    lines: Arc<Mutex<VecDeque<LogLine>>>,
    followers: Mutex<BTreeMap<Text, Follower>>,
}

struct Follower(AbortHandle);

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Where one log's lines go.
struct Sink {
    site: Arc<Site>,
    log: Text,
    lines: Arc<Mutex<VecDeque<LogLine>>>,
}

impl NodeLogs {
    pub fn follow(&self, site: &Arc<Site>, logs: &[&str], read: i64) -> Vec<LogLine> {
        let mut followers = self.followers.lock();
        followers.retain(|log, _| logs.contains(&log.as_str()));
        for &log in logs {
            let sink = || Sink { site: site.clone(), log: log.into(), lines: self.lines.clone() };
            followers.entry(log.into()).or_insert_with(|| Follower(site.parts.world.spawn(sink().fill())));
        }
        let mut lines = self.lines.lock();
        lines.retain(|line| line.number > read - LINES_OF_CONTEXT);
        lines.iter().cloned().collect()
    }
}

impl Sink {
    async fn fill(self) {
        let Self { site, log, .. } = &self;
        let Err(cause) = if log == KERNEL_LOG {
            kernel::follow(|line| self.add(line)).await
        } else if let Ok(path) = Path::new(log).strip_prefix(KUBELET_FOLDER) {
            file::follow(site.parts.files.node_folder(&site.name), path.into(), |line| self.add(line)).await
        } else {
            Err(io::Error::other(format!("a local node has only the kernel's log and files under {KUBELET_FOLDER}")))
        };
        if let Some(node) = site.parts.cache.object(&Resource::NODES.key("", site.name.clone())) {
            site.events.warning(&node, "LogNotFollowed", format!("The problem detector cannot follow {log}: {cause}"));
        }
    }

    fn add(&self, line: &[u8]) {
        let message = String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)]).trim_end().into();
        let mut lines = self.lines.lock();
        let number = lines.back().map_or(0, |last| last.number) + 1;
        lines.push_back(LogLine { number, log: self.log.clone(), message });
        if lines.len() > MOST_LINES {
            lines.pop_front();
        }
        self.site.problems.add(self.site.name.clone());
    }
}
