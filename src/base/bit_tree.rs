//! A set of small integers that finds a member's neighbours in a few steps, however far away they are.

/// Two levels of bits, and above those another such set if they need it.
pub struct BitTree {
    members: Vec<u64>,
    /// A bit for every word of `members` that is not zero.
    words: Vec<u64>,
    /// The places in `words` that are not zero, unless there is only one place.
    above: Option<Box<BitTree>>,
}

/// Sets a bit, and gives its word as it then is.
#[inline(always)]
fn set_bit(words: &mut [u64], place: usize, value: bool) -> u64 {
    let word = &mut words[place / 64];
    *word = *word & !(1 << (place % 64)) | u64::from(value) << (place % 64);
    *word
}

/// The first bit at or after a place, within its word.
#[inline(always)]
fn first_from(words: &[u64], place: usize) -> Option<usize> {
    let rest = words.get(place / 64)? >> (place % 64);
    (rest != 0).then(|| place + rest.trailing_zeros() as usize)
}

/// The last bit before a place, within its word.
#[inline(always)]
fn last_before(words: &[u64], place: usize) -> Option<usize> {
    let rest = words[place / 64] & ((1 << (place % 64)) - 1);
    rest.checked_ilog2().map(|bit| place / 64 * 64 + bit as usize)
}

impl BitTree {
    pub fn new(len: usize) -> BitTree {
        let members = vec![0; len / 64 + 1];
        let words = vec![0; members.len() / 64 + 1];
        let above = (words.len() > 1).then(|| BitTree::new(words.len()).into());
        BitTree { members, words, above }
    }

    #[inline]
    pub fn contains(&self, member: usize) -> bool {
        self.members[member / 64] >> (member % 64) & 1 == 1
    }

    /// Adds or removes a member, and tells whether it is now in the set.
    #[inline(always)]
    pub fn flip(&mut self, member: usize) -> bool {
        let present = !self.contains(member);
        self.set(member, present);
        present
    }

    /// Writes both levels, which costs less than a mispredicted branch.
    #[inline(always)]
    pub fn set(&mut self, member: usize, present: bool) {
        let has_members = set_bit(&mut self.members, member, present) != 0;
        let had_words = self.words[member / 64 / 64] != 0;
        let has_words = set_bit(&mut self.words, member / 64, has_members) != 0;
        if self.above.is_some() && has_words != had_words {
            self.set_above(member / 64 / 64, has_words);
        }
    }

    #[inline(never)]
    fn set_above(&mut self, place: usize, present: bool) {
        if let Some(above) = &mut self.above {
            above.set(place, present);
        }
    }

    /// The least member at or after `from`.
    #[inline]
    pub fn next(&self, from: usize) -> Option<usize> {
        first_from(&self.members, from).or_else(|| {
            let later = from / 64 + 1;
            let word = first_from(&self.words, later).or_else(|| self.first_word_from(later / 64 + 1))?;
            Some(64 * word + self.members[word].trailing_zeros() as usize)
        })
    }

    /// The first word of `members` that is not zero, from a place in `words` on.
    #[inline(never)]
    fn first_word_from(&self, place: usize) -> Option<usize> {
        let place = self.above.as_ref()?.next(place)?;
        Some(64 * place + self.words[place].trailing_zeros() as usize)
    }

    /// The greatest member before `end`.
    #[inline]
    pub fn previous(&self, end: usize) -> Option<usize> {
        last_before(&self.members, end).or_else(|| {
            let word = last_before(&self.words, end / 64).or_else(|| self.last_word_before(end / 64 / 64))?;
            Some(64 * word + self.members[word].ilog2() as usize)
        })
    }

    #[inline(never)]
    fn last_word_before(&self, place: usize) -> Option<usize> {
        let place = self.above.as_ref()?.previous(place)?;
        Some(64 * place + self.words[place].ilog2() as usize)
    }

    /// The members from `from` and before `end`.
    #[inline]
    pub fn within(&self, mut from: usize, end: usize) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let member = (from < end).then(|| self.next(from)).flatten().filter(|member| *member < end)?;
            from = member + 1;
            Some(member)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn it_behaves_as_an_ordered_set(
            len in prop_oneof![1..200_usize, Just(4096), Just(300_000), Just(20_000_000)],
            steps in prop::collection::vec((0..40_usize, 0..=64_usize), 0..80),
        ) {
            let mut tree = BitTree::new(len);
            let mut set = BTreeSet::new();
            for (member, probe) in steps {
                let member = member * len / 40;
                let probe = probe * len / 64;
                prop_assert_eq!(tree.flip(member), !set.remove(&member) && set.insert(member));
                prop_assert_eq!(tree.next(probe), set.range(probe..).next().copied());
                prop_assert_eq!(tree.previous(probe), set.range(..probe).next_back().copied());
            }
        }
    }
}
