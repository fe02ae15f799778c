//! Objects, selectors, quantities, schema facts, coracle's own kinds and the clock.

pub mod behaviour;
pub mod conditions;
pub mod cron;
pub mod faults;
pub mod fleet;
mod imported;
mod indexes;
pub mod json;
mod key;
mod labels;
mod meta;
pub mod monitors;
pub mod names;
mod object;
mod quantity;
pub mod schema;
pub mod selector;
pub mod time;
pub mod views;
pub mod world;
pub mod yaml;

pub use imported::Imported;
pub use indexes::Indexes;
pub use key::{Key, Resource};
pub use labels::Labels;
pub use meta::{Meta, OwnerReference};
pub use object::{MalformedObject, Object, Revision};
pub use quantity::{Quantity, QuantityError, QuantityFormat};
pub use world::World;

/// An immutable string that is cheap to clone.
pub type Text = smol_str::SmolStr;
