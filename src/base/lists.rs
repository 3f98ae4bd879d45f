//! Small things that are done with lists.

use std::hash::Hash;

use hashbrown::HashMap;

/// Sorts items into groups with equal keys, in the order in which each group first appears.
pub fn group_by<T, K: Eq + Hash>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups = Vec::<Vec<T>>::new();
    let mut places = HashMap::new();
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

/// Where an item is in a list, to which it is added if it is new.
pub fn place_of<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Like [`Vec::retain`], for a test whose outcome cannot be predicted. Each item is written, and the next one overwrites
/// it unless it is kept.
#[inline]
pub fn retain_without_branch<T: Copy>(items: &mut Vec<T>, is_kept: impl Fn(&T) -> bool) {
    let mut kept = 0;
    for place in 0..items.len() {
        let item = items[place];
        items[kept] = item;
        kept += usize::from(is_kept(&item));
    }
    items.truncate(kept);
}

/// The items at some places.
pub fn take<T: Copy>(items: &[T], places: &[u32]) -> Vec<T> {
    places.iter().map(|place| items[*place as usize]).collect()
}
