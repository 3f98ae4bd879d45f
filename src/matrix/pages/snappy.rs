//! Compresses the pages of one column chunk, in whichever of three ways suits a sample of its first.
//!
//! All three give Snappy streams. The library searches for repeats at every byte, and is slowest where it saves least.
//! In plain numbers, repeats come once a word: times and ids share their high bytes with their neighbours, and prices
//! share the bytes of their fractions. To look only there finds about as many, in a third of the time.

use std::hint::select_unpredictable;

use snap::raw::{Encoder, max_compress_len};

const SAMPLE_BYTES: usize = 16 << 10;
/// A smaller page is left to the library, whether or not that pays.
const MOST_UNSAMPLED: usize = 8 << 10;

/// The low bits of an element's first byte.
const COPY_WITH_SHORT_OFFSET: usize = 1;
const COPY_WITH_LONG_OFFSET: usize = 2;
const SHORT_OFFSETS: usize = 1 << 11;
const LONG_OFFSETS: usize = 1 << 16;
const SHORTEST_COPY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    /// The bytes as they are.
    Literal,
    /// As [`by_frames`] does, with so many bytes after the last frame.
    Frames(usize),
    Library,
}

pub struct Compressor {
    library: Encoder,
    holds_words: bool,
    /// That of the data pages, once one has been sampled.
    method: Option<Method>,
}

impl Compressor {
    /// With `holds_words`, each data page ends in plain numbers of eight bytes.
    pub fn new(holds_words: bool) -> Compressor {
        Compressor { library: Encoder::new(), holds_words, method: None }
    }

    pub fn dictionary_page(&mut self, page: &[u8]) -> snap::Result<Vec<u8>> {
        self.compress(page, Method::Library)
    }

    pub fn data_page(&mut self, page: &[u8]) -> snap::Result<Vec<u8>> {
        let method = match self.method {
            _ if page.len() < MOST_UNSAMPLED => Method::Library,
            Some(method) => method,
            None => {
                let method = self.choose(&page[page.len().saturating_sub(SAMPLE_BYTES)..])?;
                *self.method.insert(method)
            }
        };
        self.compress(page, method)
    }

    /// To search must save a third of the bytes. Frames may save an eighth of them less than the library does.
    fn choose(&mut self, sample: &[u8]) -> snap::Result<Method> {
        let by_library = self.compress(sample, Method::Library)?.len();
        if 3 * by_library > 2 * sample.len() {
            return Ok(Method::Literal);
        }
        let tails = 0..if self.holds_words { 8 } else { 0 };
        Ok(match tails.map(|tail| (by_frames(sample, tail).len(), tail)).min() {
            Some((bytes, tail)) if bytes <= by_library + sample.len() / 8 => Method::Frames(tail),
            _ => Method::Library,
        })
    }

    fn compress(&mut self, page: &[u8], method: Method) -> snap::Result<Vec<u8>> {
        match method {
            Method::Literal => {
                let mut stream = start_stream(page);
                put_literal(&mut stream, page);
                Ok(stream)
            }
            Method::Frames(tail) => Ok(by_frames(page, tail)),
            Method::Library => self.library.compress_vec(page),
        }
    }
}

pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn start_stream(page: &[u8]) -> Vec<u8> {
    let mut stream = Vec::with_capacity(max_compress_len(page.len()));
    put_varint(&mut stream, page.len());
    stream
}

fn put_literal(stream: &mut Vec<u8>, bytes: &[u8]) {
    const LENGTH_IN_FOUR_BYTES: u8 = 63 << 2;
    if let Some(last) = bytes.len().checked_sub(1) {
        stream.push(LENGTH_IN_FOUR_BYTES);
        stream.extend((last as u32).to_le_bytes());
        stream.extend_from_slice(bytes);
    }
}

/// Cuts a page into frames of eight bytes, which end `tail` bytes before it does. So a frame can start with the high
/// bytes of one word, and go on with the low ones of the next. It is written as a copy of what it has in common with the
/// last frame that starts as it does, and then a literal of the rest. No branch depends on the bytes.
fn by_frames(page: &[u8], tail: usize) -> Vec<u8> {
    const HASHED_BYTES: usize = 5;
    const HASH_BITS: usize = 11;
    let (framed, tail) = page.split_at(page.len() - tail);
    let (head, frames) = framed.as_rchunks::<8>();
    let mut stream = start_stream(page);
    put_literal(&mut stream, head);

    // Each element is written at its longest, and the next one starts where it truly ends.
    let mut end = stream.len();
    stream.resize(end + 9 * frames.len() + 16, 0);
    let elements = &mut stream[..];
    let mut last_by_hash = [0_u32; 1 << HASH_BITS];
    for (place, frame) in frames.iter().enumerate() {
        let frame = u64::from_le_bytes(*frame);
        let hash = (frame << (64 - 8 * HASHED_BYTES)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS);
        let earlier = std::mem::replace(&mut last_by_hash[hash as usize], place as u32) as usize;
        let offset = 8 * (place - earlier);
        let common = (frame ^ u64::from_le_bytes(frames[earlier])).trailing_zeros() as usize / 8;
        let is_copied = (common >= SHORTEST_COPY) & (1..LONG_OFFSETS).contains(&offset);
        let copied = select_unpredictable(is_copied, common, 0);

        let is_near = offset < SHORT_OFFSETS;
        let length = common.wrapping_sub(SHORTEST_COPY);
        let near_copy = COPY_WITH_SHORT_OFFSET | length << 2 | offset >> 8 << 5 | (offset & 0xff) << 8;
        let far_copy = COPY_WITH_LONG_OFFSET | common.wrapping_sub(1) << 2 | offset << 8;
        let copy = select_unpredictable(is_near, near_copy, far_copy) as u32;
        let copy_bytes = select_unpredictable(is_copied, 3 - usize::from(is_near), 0);
        let rest = 8 - copied;

        let room = &mut elements[end..end + 12];
        room[..4].copy_from_slice(&copy.to_le_bytes());
        room[copy_bytes] = (rest.wrapping_sub(1) << 2) as u8;
        room[copy_bytes + 1..][..8].copy_from_slice(&frame.wrapping_shr(8 * copied as u32).to_le_bytes());
        end += copy_bytes + usize::from(rest > 0) + rest;
    }
    stream.truncate(end);
    put_literal(&mut stream, tail);
    stream
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    /// Words that a function makes of their row, after a few other bytes.
    fn page(head: usize, rows: u64, word: fn(u64) -> u64) -> Vec<u8> {
        std::iter::repeat_n(3, head).chain((0..rows).flat_map(|row| word(row).to_le_bytes())).collect()
    }

    const IDS: fn(u64) -> u64 = |row| 5 * row;
    const PRICES: fn(u64) -> u64 = |row| ((mix(row) % 50_000) as f64 / 100.0).to_bits();
    const ZEROS: fn(u64) -> u64 = |_| 0;

    #[test]
    fn the_library_reads_back_what_every_method_writes() {
        // These repeat at distances on both sides of each limit of an offset.
        let near: fn(u64) -> u64 = |row| mix(row % (254 + row / 2000));
        let far: fn(u64) -> u64 = |row| if [0, 8191, 16_383].contains(&row) { 77 } else { 0 };
        let partly: fn(u64) -> u64 = |row| mix(row % 40) ^ mix(row) << (8 * (row % 8));
        for word in [IDS, PRICES, ZEROS, mix, near, far, partly] {
            for page in [page(7, 0, word), page(0, 1, word), page(5, 17_000, word)] {
                for method in (0..8).map(Method::Frames).chain([Method::Literal]) {
                    let stream = Compressor::new(true).compress(&page, method).unwrap();
                    assert!(snap::raw::Decoder::new().decompress_vec(&stream).unwrap() == page, "{method:?}");
                }
            }
        }
    }

    #[test]
    fn each_kind_of_numbers_gets_the_method_that_suits_it() {
        let method = |word| Compressor::new(true).choose(&page(0, 2048, word)).unwrap();
        assert!(matches!([method(IDS), method(PRICES)], [Method::Frames(_), Method::Frames(_)]));
        assert_eq!([method(ZEROS), method(mix)], [Method::Library, Method::Literal]);
    }
}
