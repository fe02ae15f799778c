//! Chooses among the groups that would help.

use coracle_model::fleet::Expander;
use coracle_model::world::Chance;

use super::packing::Offer;

/// Chance decides among equals.
pub fn choose<'a, 'b>(expander: Expander, offers: &'a [Offer<'b>], chance: &mut Chance) -> Option<&'a Offer<'b>> {
    let cost = |offer: &Offer| match expander {
        Expander::LeastWaste => offer.waste,
        Expander::MostPods => -(offer.outcomes.iter().flatten().count() as f64),
        Expander::LeastNodes => offer.nodes as f64,
        Expander::Random => 0.0,
    };
    let helpful: Vec<_> = offers.iter().filter(|offer| offer.nodes > 0).map(|offer| (cost(offer), offer)).collect();
    let least = helpful.iter().map(|(cost, _)| *cost).min_by(f64::total_cmp)?;
    let mut best = helpful.iter().filter(|(cost, _)| *cost == least);
    best.nth(chance.below(best.clone().count())).map(|(_, offer)| *offer)
}
