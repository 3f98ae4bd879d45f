//! Columns that are one flat buffer, which scatter and gather move item by item.
//!
//! Any other column is moved by the general means of [`crate::value::Column`]. Bits are moved as a byte each.

use super::Series;
use crate::value::{Data, Dictionary, NONE};

/// The buffer that every chunk of a series is made of.
#[derive(Clone, Copy)]
pub enum Flat<'a> {
    Bits,
    Words,
    /// Row numbers, or the codes of a shared dictionary.
    Numbers(Option<&'a Dictionary>),
}

impl<'a> Flat<'a> {
    pub fn of(series: &'a Series) -> Option<Flat<'a>> {
        if series.has_faults() {
            return None;
        }
        match series.chunks.first()?.chunk.slice(0..0).data {
            Data::Bits(_) => Some(Flat::Bits),
            Data::Words(_) => Some(Flat::Words),
            Data::Rows(_) => Some(Flat::Numbers(None)),
            Data::Text(..) | Data::Lists(_) => series.dictionary().map(|shared| Flat::Numbers(Some(shared))),
        }
    }

    /// What a null row holds, among row numbers or codes.
    pub fn blank_number(self) -> u32 {
        if matches!(self, Flat::Numbers(None)) { NONE } else { 0 }
    }
}

pub fn numbers_data(numbers: Vec<u32>, dictionary: Option<&Dictionary>) -> Data {
    match dictionary {
        Some(dictionary) => Data::Text(numbers.into(), dictionary.clone()),
        None => Data::Rows(numbers.into()),
    }
}
