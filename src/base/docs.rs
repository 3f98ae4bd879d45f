//! What the reference page says of a fold or a function.

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(test), expect(dead_code, reason = "read by the test that writes the reference page"))]
pub struct Docs {
    /// What it gives, in a sentence.
    pub summary: &'static str,
    /// A call, which runs as a test.
    pub example: &'static str,
    /// The example's value, as a CSV matrix holds it.
    pub value: &'static str,
}

impl Docs {
    pub const fn new(summary: &'static str, example: &'static str, value: &'static str) -> Docs {
        Docs { summary, example, value }
    }
}
