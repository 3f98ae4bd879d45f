//! A multiset of words that tells how many are below any other.
//!
//! It is a crit-bit tree: each fork tests the highest bit in which the words under it differ, and counts them. A step
//! passes about log n forks, and never more than 64.

#[derive(Default)]
pub struct RankTree {
    root: Option<Node>,
}

struct Node {
    /// Any of its words, with the sign flipped so that bits compare as the words do.
    key: u64,
    count: u64,
    /// The lower and the higher half. A node with none holds one word.
    halves: Option<Box<[Node; 2]>>,
}

fn key_of(word: i64) -> u64 {
    word as u64 ^ (1 << 63)
}

impl Node {
    fn leaf(key: u64, count: u64) -> Node {
        Node { key, count, halves: None }
    }

    /// How many of their highest bits all its keys share.
    fn shared_bits(&self) -> u32 {
        self.halves.as_ref().map_or(u64::BITS, |halves| (halves[0].key ^ halves[1].key).leading_zeros())
    }

    fn spans(&self, key: u64) -> bool {
        (self.key ^ key).leading_zeros() >= self.shared_bits()
    }

    /// For a fork that spans the key.
    fn half_for(&self, key: u64) -> usize {
        (key.unbounded_shl(self.shared_bits()) >> 63) as usize
    }

    fn insert(&mut self, key: u64, count: u64) {
        if !self.spans(key) {
            let others = std::mem::replace(self, Node::leaf(key, count));
            self.count += others.count;
            let own = Node::leaf(key, count);
            let halves = if key < others.key { [own, others] } else { [others, own] };
            self.halves = Some(halves.into());
            return;
        }
        self.count += count;
        let half = self.half_for(key);
        if let Some(halves) = &mut self.halves {
            halves[half].insert(key, count);
        }
    }

    /// A fork that loses a half becomes the other.
    fn remove(&mut self, key: u64) {
        self.count -= 1;
        let half = self.half_for(key);
        let Some(halves) = &mut self.halves else { return };
        halves[half].remove(key);
        if halves[half].count == 0 {
            *self = std::mem::replace(&mut halves[1 - half], Node::leaf(key, 0));
        }
    }

    fn count_below(&self, key: u64) -> u64 {
        match &self.halves {
            Some(halves) if self.spans(key) => match self.half_for(key) {
                0 => halves[0].count_below(key),
                _ => halves[0].count + halves[1].count_below(key),
            },
            _ if self.key < key => self.count,
            _ => 0,
        }
    }
}

impl RankTree {
    /// Adds a word so many times.
    pub fn insert(&mut self, word: i64, count: u64) {
        match &mut self.root {
            Some(root) => root.insert(key_of(word), count),
            None => self.root = Some(Node::leaf(key_of(word), count)),
        }
    }

    /// Takes away one of a word that is held.
    pub fn remove(&mut self, word: i64) {
        if let Some(root) = &mut self.root {
            root.remove(key_of(word));
        }
        self.root.take_if(|root| root.count == 0);
    }

    pub fn count_below(&self, word: i64) -> u64 {
        self.root.as_ref().map_or(0, |root| root.count_below(key_of(word)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    #[test]
    fn it_counts_as_a_list_does_while_words_come_and_go() {
        let word = |seed: u64| mix(seed) as i64 >> (mix(seed + 1) % 64);
        let mut tree = RankTree::default();
        let mut held = Vec::new();
        for step in 0..3000 {
            if step % 3 == 2 {
                tree.remove(held.swap_remove(mix(step) as usize % held.len()));
            } else {
                held.push(word(step));
                tree.insert(word(step), 1);
            }
            let probe = word(step / 2);
            assert_eq!(tree.count_below(probe), held.iter().filter(|own| **own < probe).count() as u64);
        }
    }
}
