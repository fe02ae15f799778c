//! The score for already holding a pod's images.

use coracle_model::Text;

use super::BEST;
use crate::{Node, Snapshot, Template};

/// Up to this many bytes score nothing.
const NEGLIGIBLE: i64 = 23 << 20;
/// This many bytes for each container score best.
const AMPLE: i64 = 1000 << 20;

pub struct ImageLocality {
    /// Each with the share of nodes that hold it. A rare image counts less, or its few nodes would draw every pod.
    images: Vec<(Text, f64)>,
    ample: i64,
}

impl ImageLocality {
    pub fn new(snapshot: &Snapshot, pod: &Template) -> Self {
        let share = |image: &Text| {
            let holders = *snapshot.image_holders.get(image)?;
            Some((image.clone(), holders as f64 / snapshot.hosts.len() as f64))
        };
        Self { images: pod.images.iter().filter_map(share).collect(), ample: AMPLE * pod.images.len().max(1) as i64 }
    }

    pub fn score(&self, node: &Node) -> i64 {
        let held =
            self.images.iter().filter_map(|(image, share)| Some((*node.images.get(image)? as f64 * share) as i64));
        let bytes = held.fold(0, i64::saturating_add).clamp(NEGLIGIBLE, self.ample);
        BEST * (bytes - NEGLIGIBLE) / (self.ample - NEGLIGIBLE)
    }
}
