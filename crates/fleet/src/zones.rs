//! The zones in which a group's next instances go.

use coracle_model::Text;

/// An endless sequence: each is the zone with the fewest instances by then, and the first listed among equals.
#[derive(Clone, Debug)]
pub struct NextZones(Vec<(Text, usize)>);

impl NextZones {
    /// `occupied` has the zone of each instance that there is.
    pub fn new<'a>(zones: &[Text], occupied: impl IntoIterator<Item = &'a Text>) -> Self {
        let mut counts: Vec<_> = zones.iter().map(|zone| (zone.clone(), 0)).collect();
        for zone in occupied {
            counts.iter_mut().filter(|(listed, _)| listed == zone).for_each(|(_, count)| *count += 1);
        }
        Self(counts)
    }
}

impl Iterator for NextZones {
    type Item = Text;

    fn next(&mut self) -> Option<Text> {
        let (zone, count) = self.0.iter_mut().min_by_key(|(_, count)| *count)?;
        *count += 1;
        Some(zone.clone())
    }
}
