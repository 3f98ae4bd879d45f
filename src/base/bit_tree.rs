//! A set of small integers that finds a member's neighbours in a few steps, however far away they are.

/// Each level has a bit for every word of the level below that is not zero.
pub struct BitTree {
    levels: Vec<Vec<u64>>,
}

impl BitTree {
    pub fn new(len: usize) -> BitTree {
        let words = std::iter::successors(Some(len / 64 + 1), |words| (*words > 1).then(|| words / 64 + 1));
        BitTree { levels: words.map(|words| vec![0; words]).collect() }
    }

    #[inline]
    pub fn contains(&self, member: usize) -> bool {
        self.levels[0][member / 64] >> (member % 64) & 1 == 1
    }

    /// Adds or removes a member, and tells whether it is now in the set.
    #[inline]
    pub fn flip(&mut self, member: usize) -> bool {
        let present = !self.contains(member);
        self.set(member, present);
        present
    }

    /// Writes every level, which costs less than a mispredicted branch.
    #[inline]
    pub fn set(&mut self, member: usize, mut present: bool) {
        let mut at = member;
        for level in &mut self.levels {
            let word = &mut level[at / 64];
            *word = *word & !(1 << (at % 64)) | u64::from(present) << (at % 64);
            present = *word != 0;
            at /= 64;
        }
    }

    /// The least member at or after `from`.
    #[inline]
    pub fn next(&self, from: usize) -> Option<usize> {
        let mut at = from;
        for (height, level) in self.levels.iter().enumerate() {
            let rest = level.get(at / 64)? >> (at % 64);
            if rest != 0 {
                let below = self.levels[..height].iter().rev();
                return Some(below.fold(at + rest.trailing_zeros() as usize, |at, level| {
                    at * 64 + level[at].trailing_zeros() as usize
                }));
            }
            at = at / 64 + 1;
        }
        None
    }

    /// The greatest member before `end`.
    #[inline]
    pub fn previous(&self, end: usize) -> Option<usize> {
        let mut at = end;
        for (height, level) in self.levels.iter().enumerate() {
            let rest = level[at / 64] & ((1 << (at % 64)) - 1);
            if rest != 0 {
                let below = self.levels[..height].iter().rev();
                return Some(
                    below.fold(at / 64 * 64 + rest.ilog2() as usize, |at, level| at * 64 + level[at].ilog2() as usize),
                );
            }
            at /= 64;
        }
        None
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
            len in prop_oneof![1..200_usize, Just(4096), Just(300_000)],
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
