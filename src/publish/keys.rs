//! The keys under a name.

use std::fmt;

/// The digits of a matrix's hash that a generation has. With them, no key of anyone else's is taken for one of ours.
const HASH_DIGITS: usize = 12;

/// What all keys start with. None of its characters means anything in a pattern.
#[derive(Clone)]
pub struct Name(String);

/// Spelled as `7-2b29af45ac6c`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation {
    pub number: u64,
    digits: String,
}

impl Generation {
    pub fn new(number: u64, hash: &str) -> Generation {
        Generation { number, digits: hash.chars().take(HASH_DIGITS).collect() }
    }

    pub fn parse(text: &str) -> Option<Generation> {
        let (number, digits) = text.split_once('-')?;
        let is_hash = digits.len() == HASH_DIGITS && digits.bytes().all(|digit| b"0123456789abcdef".contains(&digit));
        Some(Generation::new(number.parse().ok()?, digits)).filter(|own| is_hash && own.to_string() == text)
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.digits)
    }
}

impl Name {
    pub fn parse(text: &str) -> Result<Name, &'static str> {
        let is_allowed = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
        let is_part = |part: &str| !part.is_empty() && Generation::parse(part).is_none();
        match text.chars().all(is_allowed) && text.split(':').all(is_part) {
            true => Ok(Name(text.into())),
            false => Err("expected letters, digits, `_`, `-` and `.`, perhaps in parts with `:` between them"),
        }
    }

    /// It holds the generation that readers use.
    pub fn current(&self) -> String {
        format!("{self}:current")
    }

    pub fn previous(&self) -> String {
        format!("{self}:previous")
    }

    /// It holds the number of the last run that has begun.
    pub fn counter(&self) -> String {
        format!("{self}:counter")
    }

    /// It holds the facts of a generation that is whole.
    pub fn facts(&self, generation: &Generation) -> String {
        format!("{self}:{generation}")
    }

    /// What the keys of a generation's ids start with.
    pub fn prefix(&self, generation: &Generation) -> String {
        format!("{self}:{generation}:")
    }

    /// The generation that a key belongs to.
    pub fn generation_of(&self, key: &[u8]) -> Option<Generation> {
        let rest = key.strip_prefix(self.0.as_bytes())?.strip_prefix(b":")?;
        Generation::parse(str::from_utf8(rest.split(|byte| *byte == b':').next()?).ok()?)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_keys_belong_to_a_generation() {
        let name = Name::parse("ml:user").unwrap();
        let number = |key: &str| name.generation_of(key.as_bytes()).map(|generation| generation.number);
        assert_eq!(["ml:user:7-2b29af45ac6c", "ml:user:7-2b29af45ac6c:a:b"].map(number), [Some(7); 2]);
        for other in ["7", "7:profile", "current", "07-2b29af45ac6c:a", "7-2b29af45ac6c0:a", "v2:7-2b29af45ac6c:a"] {
            assert_eq!(number(&format!("ml:user:{other}")), None, "{other}");
        }
        assert!(["", "a*", "a b", "a:", "a:7-2b29af45ac6c"].into_iter().all(|text| Name::parse(text).is_err()));
    }
}
