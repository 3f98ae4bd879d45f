//! A list in which an item can be found, added or removed at any index in O(log n): a B-tree that counts its items.
//!
//! A short list is one deque. A late event belongs in the middle of its key's events, which may be millions.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

/// The most items of a leaf, and the most children of a branch.
const WIDEST: usize = if cfg!(test) { 4 } else { 64 };

/// What a list's items are in order of, first of all.
pub trait Timed {
    fn time(&self) -> i64;
}

pub enum RankedList<T> {
    Leaf(VecDeque<T>),
    /// It has at least two children, and none is empty.
    Branch(Vec<Child<T>>),
}

pub struct Child<T> {
    /// The items in this child and in those before it.
    end: usize,
    /// No item of its own is earlier, and none before it is later. So a search need not look into it.
    from: i64,
    list: RankedList<T>,
}

impl<T> Default for RankedList<T> {
    fn default() -> RankedList<T> {
        RankedList::Leaf(VecDeque::new())
    }
}

/// The child that holds an index, or else the last, and the index within it.
#[inline]
fn locate<T>(children: &[Child<T>], index: usize) -> (usize, usize) {
    let child = children.partition_point(|child| child.end <= index).min(children.len() - 1);
    (child, index - child.checked_sub(1).map_or(0, |before| children[before].end))
}

fn counted<T: Timed>(lists: impl IntoIterator<Item = RankedList<T>>) -> Vec<Child<T>> {
    let mut end = 0;
    let child = |list: RankedList<T>| {
        end += list.len();
        Child { end, from: list[0].time(), list }
    };
    lists.into_iter().map(child).collect()
}

impl<T> RankedList<T> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            RankedList::Leaf(items) => items.len(),
            RankedList::Branch(children) => children[children.len() - 1].end,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The leaf that holds an index, and the index within it.
    #[inline]
    fn leaf_at(&self, mut index: usize) -> (&VecDeque<T>, usize) {
        let mut list = self;
        loop {
            match list {
                RankedList::Leaf(items) => return (items, index),
                RankedList::Branch(children) => {
                    let (child, within) = locate(children, index);
                    list = &children[child].list;
                    index = within;
                }
            }
        }
    }

    pub fn range(&self, mut range: Range<usize>) -> impl Iterator<Item = &T> {
        let next_leaf = move || {
            let (items, start) = (!range.is_empty()).then(|| self.leaf_at(range.start))?;
            let end = items.len().min(start + range.len());
            range.start += end - start;
            Some(items.range(start..end))
        };
        std::iter::from_fn(next_leaf).flatten()
    }
}

impl<T: Timed> RankedList<T> {
    pub fn insert(&mut self, index: usize, item: T) {
        if let Some(later_half) = self.insert_and_split(index, item) {
            *self = RankedList::Branch(counted([std::mem::take(self), later_half]));
        }
    }

    /// Gives its later half, if it has grown too wide.
    fn insert_and_split(&mut self, index: usize, item: T) -> Option<RankedList<T>> {
        match self {
            RankedList::Leaf(items) => {
                // Most keys have few events, and room for twice as many would be most of their memory.
                if items.len() == items.capacity() {
                    items.reserve_exact((items.len() / 4).max(1));
                }
                items.insert(index, item);
                let later_half = (items.len() > WIDEST).then(|| items.split_off(WIDEST / 2))?;
                items.shrink_to_fit();
                Some(RankedList::Leaf(later_half))
            }
            RankedList::Branch(children) => {
                let (child, within) = locate(children, index);
                for later in &mut children[child..] {
                    later.end += 1;
                }
                children[child].from = children[child].from.min(item.time());
                let split = children[child].list.insert_and_split(within, item)?;
                let end = children[child].end;
                children[child].end -= split.len();
                children.insert(child + 1, Child { end, from: split[0].time(), list: split });
                let later_half = (children.len() > WIDEST).then(|| children.split_off(WIDEST / 2))?;
                Some(RankedList::Branch(counted(later_half.into_iter().map(|child| child.list))))
            }
        }
    }

    pub fn remove(&mut self, index: usize) -> Option<T> {
        let children = match self {
            RankedList::Leaf(items) => {
                let item = items.remove(index);
                if items.capacity() > 2 * items.len() + 2 {
                    items.shrink_to(items.len() + items.len() / 4);
                }
                return item;
            }
            RankedList::Branch(children) => children,
        };
        let (child, within) = locate(children, index);
        let item = children[child].list.remove(within)?;
        for later in &mut children[child..] {
            later.end -= 1;
        }
        if children[child].list.is_empty() {
            children.remove(child);
        }
        if let [only] = &mut children[..] {
            *self = std::mem::take(&mut only.list);
        }
        Some(item)
    }

    /// How many of a sorted list's items are before some point. The search gallops, at a cost of O(log d) steps for a
    /// distance d from `hint`.
    pub fn partition_point_near(&self, hint: usize, is_before: impl Fn(&T) -> bool) -> usize {
        let len = self.len();
        let mut low = hint;
        let mut high = hint;
        let mut step = 1;
        while high < len && is_before(&self[high]) {
            low = high + 1;
            high = len.min(high + step);
            step *= 2;
        }
        while high == hint && low > 0 && !is_before(&self[low - 1]) {
            low = low.saturating_sub(step);
            step *= 2;
        }
        while low < high {
            let middle = low.midpoint(high);
            if is_before(&self[middle]) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The items before `time`, and those at it that come first. The point is mostly at the list's end.
    pub fn partition_point(&self, time: i64, comes_first: impl Fn(&T) -> bool) -> usize {
        let is_before = |item: &T| item.time() < time || (item.time() == time && comes_first(item));
        match self {
            RankedList::Leaf(items) => self.partition_point_near(items.len(), is_before),
            RankedList::Branch(_) if is_before(&self[self.len() - 1]) => self.len(),
            RankedList::Branch(_) => self.search(time, &is_before),
        }
    }

    fn search(&self, time: i64, is_before: &impl Fn(&T) -> bool) -> usize {
        match self {
            RankedList::Leaf(items) => items.partition_point(is_before),
            RankedList::Branch(children) => {
                let starts_before = |child: &Child<T>| match child.from == time {
                    true => is_before(&child.list[0]),
                    false => child.from < time,
                };
                let child = children[1..].partition_point(starts_before);
                let before = child.checked_sub(1).map_or(0, |before| children[before].end);
                before + children[child].list.search(time, is_before)
            }
        }
    }
}

impl<T> Index<usize> for RankedList<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        let (items, within) = self.leaf_at(index);
        &items[within]
    }
}

impl<T> IndexMut<usize> for RankedList<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        match self {
            RankedList::Leaf(items) => &mut items[index],
            RankedList::Branch(children) => {
                let (child, within) = locate(children, index);
                &mut children[child].list[within]
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    impl Timed for u64 {
        fn time(&self) -> i64 {
            *self as i64 / 8
        }
    }

    #[test]
    fn it_is_a_sorted_vector_as_it_grows_and_shrinks() {
        let mut list = RankedList::default();
        let mut plain: Vec<u64> = Vec::new();
        for step in 0..4000 {
            let random = mix(step + 1);
            let grows = if step < 2000 { !random.is_multiple_of(4) } else { random.is_multiple_of(5) };
            let value = random >> 54;
            let index = plain.partition_point(|own| *own < value);
            assert_eq!(list.partition_point(value.time(), |own| *own < value), index);
            assert_eq!(list.partition_point_near(plain.len() / 3, |own| *own < value), index);
            if grows {
                plain.insert(index, value);
                list.insert(index, value);
            } else {
                assert_eq!(list.remove(index), (index < plain.len()).then(|| plain.remove(index)));
            }
            assert!(list.range(index / 2..plain.len()).eq(&plain[index / 2..]));
        }
    }
}
