//! Columns that are one flat buffer, which scatter and gather move item by item.
//!
//! Any other column is moved by the general means of [`crate::value::Column`]. Bits are moved as a byte each.

use arrow_buffer::BooleanBuffer;

use super::Series;
use crate::value::{Data, Dictionary};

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
}

pub fn numbers_data(numbers: Vec<u32>, dictionary: Option<&Dictionary>) -> Data {
    match dictionary {
        Some(dictionary) => Data::Text(numbers.into(), dictionary.clone()),
        None => Data::Rows(numbers.into()),
    }
}

pub fn pack_bits(bits: Vec<bool>) -> BooleanBuffer {
    /// Multiplying by this moves the low bit of each of eight bytes into the top byte.
    const COLLECT_BITS: u64 = 0x0102_0408_1020_4080;
    let (eights, rest) = bits.as_chunks::<8>();
    let whole_byte = |bits: &[bool; 8]| (u64::from_le_bytes(bits.map(u8::from)).wrapping_mul(COLLECT_BITS) >> 56) as u8;
    let last_byte = rest.iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(*bit));
    let bytes: Vec<u8> = eights.iter().map(whole_byte).chain([last_byte]).collect();
    BooleanBuffer::new(bytes.into(), 0, bits.len())
}

pub fn unpack_bits(bits: &BooleanBuffer) -> Vec<bool> {
    let eight_bits = |byte: &u8| std::array::from_fn::<_, 8, _>(|bit| byte >> bit & 1 == 1);
    let mut all = Vec::from_iter(bits.sliced().iter().map(eight_bits)).into_flattened();
    all.truncate(bits.len());
    all
}
