//! The ways in which a spec uses a column, which go into deciding its type.

use std::ops::BitOrAssign;

use crate::value::Type;

/// Where the bits of a [`Need`] start that are of items, and those that are of depths.
const ITEMS: u32 = 16;
const DEPTHS: u32 = 24;

/// Its first two bytes are of the column itself, the third of the innermost items of a list, and the last has a bit for
/// each depth at which there must be a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need(u32);

impl Need {
    pub const NUMBER: Need = Need(1);
    pub const TIME: Need = Need(2);
    pub const BOOL: Need = Need(4);
    pub const TEXT: Need = Need(8);
    pub const KEY: Need = Need(16);
    /// A number or a time, whichever its cells are: both can be subtracted.
    pub const MEASURE: Need = Need(32);
    /// It matters which of two values is the greater.
    pub const ORDER: Need = Need(64);
    /// Something other than a text function reads it.
    pub const VALUE: Need = Need(128);

    /// A function reads it that takes a list as well as text.
    pub const SEQUENCE: Need = Need(256);
    pub const LIST: Need = Need(1 << DEPTHS);

    /// What is needed of a list, if this is needed of its items.
    pub fn of_list(self) -> Need {
        let of_items = (self.0 << ITEMS | self.0) & 0xff << ITEMS;
        let depths = self.0 >> DEPTHS << DEPTHS;
        Need(of_items | depths << 1)
    }

    /// What is needed of the innermost items. Their text is not kept beside their values, so a text function decides.
    pub fn of_items(self) -> Need {
        let items = Need(self.0 >> ITEMS & 0xff);
        if items.has(Need::TEXT) { items } else { Need(items.0 | Need::VALUE.0) }
    }

    /// How many lists, one within the other, it must be.
    pub fn depth(self) -> usize {
        (u32::BITS - (self.0 >> DEPTHS).leading_zeros()) as usize
    }

    pub fn has(self, other: Need) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether nothing but text functions reads it.
    pub fn is_only_text(self) -> bool {
        self.has(Need::TEXT) && !self.has(Need::VALUE)
    }

    /// Whether its cells must parse as something other than text.
    pub fn is_strict(self) -> bool {
        [Need::NUMBER, Need::TIME, Need::BOOL, Need::MEASURE].iter().any(|kind| self.has(*kind))
    }

    /// Whether a column that is used so could be found to have this type.
    pub fn admits(self, ty: &Type) -> bool {
        match ty {
            Type::Time | Type::Date => !self.is_strict() || self.has(Need::TIME) || self.has(Need::MEASURE),
            _ if self.has(Need::TIME) => false,
            Type::Bool => true,
            Type::Int | Type::Float => self.has(Need::NUMBER) || !self.has(Need::BOOL),
            _ => !self.is_strict(),
        }
    }
}

impl BitOrAssign for Need {
    fn bitor_assign(&mut self, other: Need) {
        self.0 |= other.0;
    }
}
