//! What a call costs, given how large its arguments are. Estimates and running programs share these prices.

use super::Val;

/// Bytes of a string, items of a list or entries of a map.
#[derive(Clone, Copy)]
pub struct Size {
    pub min: u64,
    pub max: u64,
    /// For a list of strings or bytes, how large one item can be.
    pub item: Option<u64>,
}

impl Size {
    pub const UNKNOWN: Self = Self::at_most(u64::MAX);

    pub const fn at_most(max: u64) -> Self {
        Self { min: 0, max, item: None }
    }

    pub fn exactly(size: usize) -> Self {
        Self { min: size as u64, max: size as u64, item: None }
    }

    pub fn of(value: &Val) -> Self {
        Self::exactly(match value {
            Val::String(text) => text.len(),
            Val::Pattern(pattern) => pattern.source.len(),
            Val::Bytes(bytes) => bytes.len(),
            Val::List(list, _) => list.len(),
            Val::Map(map) => map.len(),
            _ => 1,
        })
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max), item: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    Fixed(u64),
    /// Reads the argument at this place, so many times.
    Read {
        argument: usize,
        times: u64,
    },
    /// Reads the first argument, and makes a result that is at most so many times as large.
    Convert {
        growth: u64,
    },
    /// Reads the shorter of two.
    Compare,
    Concatenate,
    Append,
    Membership,
    Substring,
    Match,
    /// Visits each item of a list.
    Scan,
    /// Compares each item of one list with each of another, so many times.
    Pairs(u64),
    Replace,
    Split,
    Join,
    /// A fixed part, and reading the second argument.
    Parse(u64),
    /// Matches the second argument against a pattern of typical length.
    Validate,
}

impl Cost {
    pub const ONE: Self = Self::Fixed(1);
    pub const READ: Self = Self::Read { argument: 0, times: 1 };
    pub const COPY: Self = Self::Convert { growth: 1 };

    /// The cost, and the size of the result where the arguments bound it.
    pub fn price(self, arguments: &[Size]) -> (u64, Option<Size>) {
        let size = |place: usize| arguments.get(place).copied().unwrap_or(Size::exactly(0));
        let (first, second) = (size(0).max, size(1).max);
        let sum = Size { min: size(0).min.saturating_add(size(1).min), ..Size::at_most(first.saturating_add(second)) };
        match self {
            Self::Fixed(cost) => (cost, None),
            Self::Read { argument, times } => (reading(size(argument).max.saturating_mul(times)), None),
            Self::Convert { growth } => (reading(first), Some(Size { max: first.saturating_mul(growth), ..size(0) })),
            Self::Compare => (reading(first.min(second)), None),
            Self::Concatenate => (reading(sum.max), Some(sum)),
            Self::Append => (1, Some(sum)),
            Self::Membership => (second, None),
            Self::Substring => (reading(first).saturating_mul(reading(second)), None),
            Self::Match => {
                (reading(first.saturating_add(1)).saturating_mul(second.div_ceil(4)), Some(Size::at_most(first)))
            }
            Self::Scan => (first.saturating_mul(1 + size(0).item.map_or(0, reading)), None),
            Self::Pairs(times) => (first.saturating_mul(second).saturating_mul(times).saturating_add(1), None),
            Self::Split => (reading(first.saturating_mul(2)), Some(Size::at_most(first))),
            Self::Parse(fixed) => (fixed + reading(second), None),
            Self::Validate => (reading(second).saturating_mul(32), None),
            Self::Replace => {
                let (shortest, replacement) = (size(1).min, size(2).max);
                let longest = match shortest {
                    0 => first.saturating_add(1).saturating_mul(replacement).saturating_add(first),
                    _ if replacement <= shortest => first,
                    _ => first.div_ceil(shortest).saturating_mul(replacement),
                };
                (reading(first.saturating_mul(2)), Some(Size::at_most(longest)))
            }
            Self::Join => {
                let items = first.saturating_mul(size(0).item.unwrap_or_default());
                let total = items.saturating_add(second.saturating_mul(first.saturating_sub(1)));
                (reading(total), Some(Size::at_most(total)))
            }
        }
    }
}

/// Ten bytes cost one.
pub fn reading(bytes: u64) -> u64 {
    // Upstream's rounding, which 30 × 0.1 does not survive intact, decides which rules fit the budget.
    (bytes as f64 * 0.1).ceil() as u64
}
