//! The draw that decides whether a row is in a sample. `docs/spec.md` defines it, so every byte here is part of a format.

use arrow_buffer::BooleanBuffer;

use crate::value::{Column, Data, Value, key};

/// The bytes that are hashed for one row.
struct Draw(Vec<u8>);

impl Draw {
    fn start(&mut self, time: i64) {
        self.0.clear();
        self.0.extend(time.to_le_bytes());
    }

    fn push_text(&mut self, text: &str) {
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
    }

    fn push(&mut self, id: &Value) {
        match id {
            Value::Int(number) => self.push_text(itoa::Buffer::new().format(*number)),
            other => self.push_text(&key::text(other)),
        }
    }

    /// `share` holds the bits of a float.
    fn is_below(&self, share: u64) -> bool {
        let hash = blake3::hash(&self.0);
        let drawn = hash.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        u128::from(drawn) < (f64::from_bits(share) * (1_u128 << 64) as f64).ceil() as u128
    }
}

/// `args` are the row's time and its ids.
pub fn is_drawn(share: u64, args: &[Value]) -> bool {
    let mut draw = Draw(Vec::new());
    draw.start(args[0].word().unwrap_or_default());
    args[1..].iter().for_each(|id| draw.push(id));
    draw.is_below(share)
}

/// The same for so many rows.
pub fn drawn_rows(share: u64, args: &[Column], rows: usize) -> BooleanBuffer {
    let args = Vec::from_iter(args.iter().map(|arg| arg.broadcast(rows)));
    let mut draw = Draw(Vec::new());
    BooleanBuffer::collect_bool(rows, |row| {
        draw.start(args[0].words()[row]);
        for id in &args[1..] {
            match &id.data {
                Data::Text(codes, dictionary) if id.is_valid(row) => {
                    draw.push_text(key::trim_fraction(dictionary.value(codes[row] as usize)));
                }
                _ => draw.push(&id.get(row)),
            }
        }
        draw.is_below(share)
    })
}
