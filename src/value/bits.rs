//! Bitmaps from and to a byte for each bit, which loops handle faster, and as the bytes of a file.

use arrow_buffer::BooleanBuffer;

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
    static BITS_BY_BYTE: [[bool; 8]; 256] = {
        let mut table = [[false; 8]; 256];
        let mut cell = 0;
        while cell < 8 * 256 {
            table[cell / 8][cell % 8] = (cell / 8) >> (cell % 8) & 1 == 1;
            cell += 1;
        }
        table
    };
    let mut all = Vec::from_iter(bits.sliced().iter().map(|byte| BITS_BY_BYTE[usize::from(*byte)])).into_flattened();
    all.truncate(bits.len());
    all
}

/// A bitmap as it is written or hashed. The bits after the last are cleared, so equal bitmaps give equal bytes.
pub fn bitmap_bytes(bits: &BooleanBuffer) -> Vec<u8> {
    let mut bytes = Vec::from_iter(bits.bit_chunks().iter_padded().map(u64::to_le_bytes)).into_flattened();
    bytes.truncate(bits.len().div_ceil(8));
    bytes
}
