//! What the reference page says of a fold or a function.

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
pub struct Docs {
    /// What it gives.
    pub summary: &'static str,
    /// An expression over the reference page's log.
    pub example: &'static str,
    /// The example's value as CSV. A test computes it.
    pub value: &'static str,
}

impl Docs {
    pub const fn new(summary: &'static str, example: &'static str, value: &'static str) -> Docs {
        Docs { summary, example, value }
    }
}
