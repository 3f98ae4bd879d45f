//! How much one reply says of the rows that it refuses. A short row can have a long list of reasons.

use super::posted::Refusal;

const MOST_LISTED: usize = 1000;
/// Of their reasons and help.
const MOST_BYTES: usize = 1 << 20;

/// Admits the first refusals of a call, and counts the rest.
#[derive(Default)]
pub struct Quota {
    pub listed: usize,
    bytes: usize,
    pub left_out: u64,
    /// The line of the first that was left out.
    pub first_left_out: Option<u64>,
}

impl Quota {
    pub fn admits(&mut self, refusal: &Refusal) -> bool {
        self.bytes += refusal.reasons.iter().chain(&refusal.help).map(String::len).sum::<usize>();
        let fits = self.listed < MOST_LISTED && self.bytes <= MOST_BYTES;
        if fits {
            self.listed += 1;
        } else {
            self.left_out += 1;
            self.first_left_out.get_or_insert(refusal.line);
        }
        fits
    }
}
