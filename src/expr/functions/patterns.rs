//! Compiled regular expressions, kept for each thread.
//!
//! A pattern can come from a cell, so there may be no end of them, and one takes kilobytes. A spec's own come round
//! again with each row. So new patterns are kept only briefly, and those that come again after
//! they were dropped are kept for long.

use std::cell::RefCell;

use hashbrown::{HashMap, HashSet};
use regex::Regex;

use crate::value::{Value, key};

const MOST_NEW: usize = 256;
/// A plain pattern takes 10 kB, and one with a Unicode class 100 kB.
const MOST_RECURRING: usize = 4096;
const MOST_DROPPED: usize = 1 << 16;

/// A pattern that is not valid has `None`.
#[derive(Default)]
struct Patterns {
    new: HashMap<String, Option<Regex>>,
    recurring: HashMap<String, Option<Regex>>,
    /// The hashes of those that are no longer in `new`.
    dropped: HashSet<u64>,
}

impl Patterns {
    /// Gives the map that the pattern belongs in.
    fn make_room(&mut self, pattern: &str) -> &mut HashMap<String, Option<Regex>> {
        if self.dropped.contains(&key::fnv1a(pattern)) {
            if self.recurring.len() >= MOST_RECURRING {
                // Dropping only some keeps the cost in step with the excess.
                self.recurring.extract_if(|_, _| true).take(MOST_NEW).for_each(drop);
            }
            return &mut self.recurring;
        }
        if self.new.len() >= MOST_NEW {
            if self.dropped.len() >= MOST_DROPPED {
                self.dropped.clear();
            }
            self.dropped.extend(self.new.drain().map(|(pattern, _)| key::fnv1a(&pattern)));
        }
        &mut self.new
    }
}

/// Null if the pattern is not valid.
pub fn with_regex(pattern: &str, run: impl FnOnce(&Regex) -> Value) -> Value {
    thread_local!(static PATTERNS: RefCell<Patterns> = RefCell::default());
    PATTERNS.with_borrow_mut(|patterns| {
        let regex = match patterns.new.get(pattern).or_else(|| patterns.recurring.get(pattern)) {
            Some(found) => found,
            None => patterns.make_room(pattern).entry(pattern.into()).or_insert(Regex::new(pattern).ok()),
        };
        regex.as_ref().map(run).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The copies share their text with the regexes that are kept, so its address tells one compilation from another.
    fn round(patterns: usize) -> Vec<Regex> {
        let mut used = Vec::new();
        for number in 0..patterns {
            with_regex(&format!("a{number}"), |regex| {
                used.push(regex.clone());
                Value::Null
            });
        }
        used
    }

    #[test]
    fn patterns_that_come_round_are_not_compiled_again() {
        for patterns in [10, 257, 1000] {
            let [_, second, third] = [(); 3].map(|()| round(patterns));
            let compiled = second.iter().zip(&third).filter(|(a, b)| !std::ptr::eq(a.as_str(), b.as_str())).count();
            assert_eq!(compiled, 0, "of {patterns}");
        }
    }

    #[test]
    fn past_the_limit_most_patterns_are_still_kept() {
        let mut patterns = Patterns::default();
        let all = Vec::from_iter((0..MOST_RECURRING + 2 * MOST_NEW).map(|number| number.to_string()));
        let misses = [(); 5].map(|()| {
            let is_missed = |pattern: &&String| {
                let is_kept = patterns.new.contains_key(*pattern) || patterns.recurring.contains_key(*pattern);
                !is_kept && patterns.make_room(pattern).insert(pattern.to_string(), None).is_none()
            };
            all.iter().filter(is_missed).count()
        });
        assert!(misses[4] < all.len() / 2, "{misses:?}");
        assert!(patterns.recurring.len() <= MOST_RECURRING);
    }

    #[test]
    fn patterns_that_come_once_are_not_kept() {
        let mut patterns = Patterns::default();
        for pattern in (0..2 * MOST_DROPPED).map(|number| number.to_string()) {
            patterns.make_room(&pattern).insert(pattern, None);
        }
        assert!(patterns.recurring.is_empty() && patterns.new.len() <= MOST_NEW);
        assert!(patterns.dropped.len() < MOST_DROPPED + MOST_NEW);
    }
}
