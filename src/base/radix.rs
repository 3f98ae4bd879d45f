//! Sorts words by their digits, which takes a third of the time of comparing them.
//!
//! Only the leading bits in which the words differ are sorted that way. The few words that those do not tell apart are
//! then compared, so the worst case is that of a sort by comparison.

use super::vectors::bounds;

/// Fewer words than this are only compared.
const FEWEST_WORDS: usize = 64;
/// The counts of a digit's values stay in the nearest cache.
const MOST_DIGIT_BITS: u32 = 11;
/// With more words than this, two digits would leave too many of them tied.
const MOST_FOR_TWO_DIGITS: usize = 1 << 17;

/// A word's leading bits, and its place in the list.
#[derive(Clone, Copy, Default)]
struct Item {
    prefix: u32,
    place: u32,
}

/// The places of some words, from the least word to the greatest. Equal words keep their order.
pub fn sorted_places(words: &[i64]) -> Vec<u32> {
    let needs_digits = words.len() >= FEWEST_WORDS && !words.is_sorted();
    let Some(range) = needs_digits.then(|| bounds(words)).flatten() else {
        let mut places = Vec::from_iter(0..words.len() as u32);
        places.sort_by_key(|place| words[*place as usize]);
        return places;
    };
    let least = *range.start();
    let differing_bits = range.end().abs_diff(least).ilog2() + 1;
    let digit_bits = words.len().ilog2().min(MOST_DIGIT_BITS);
    let digits = if words.len() > MOST_FOR_TWO_DIGITS { 3 } else { 2 };
    let prefix_bits = (digits * digit_bits).min(differing_bits).min(u32::BITS);

    let dropped_bits = differing_bits - prefix_bits;
    let item = |(place, word): (usize, &i64)| Item {
        prefix: (word.abs_diff(least) >> dropped_bits) as u32,
        place: place as u32,
    };
    let mut items = Vec::from_iter(words.iter().enumerate().map(item));
    let mut spare = vec![Item::default(); items.len()];
    for shift in (0..prefix_bits).step_by(digit_bits as usize) {
        sort_by_digit(&items, &mut spare, shift, digit_bits);
        std::mem::swap(&mut items, &mut spare);
    }
    drop(spare);
    if dropped_bits > 0 {
        sort_ties(&mut items, words);
    }
    items.iter().map(|item| item.place).collect()
}

/// A stable counting sort by so many bits, from `shift` on.
fn sort_by_digit(items: &[Item], sorted: &mut [Item], shift: u32, bits: u32) {
    let mask = (1 << bits.min(MOST_DIGIT_BITS)) - 1;
    let digit = |item: &Item| (item.prefix >> shift) as usize & mask;
    let mut cursors = vec![0_u32; mask + 1];
    for item in items {
        cursors[digit(item)] += 1;
    }
    let mut total = 0;
    for cursor in &mut cursors {
        total += std::mem::replace(cursor, total);
    }
    for item in items {
        let cursor = &mut cursors[digit(item)];
        sorted[*cursor as usize] = *item;
        *cursor += 1;
    }
}

/// Sorts each run of one prefix whose words are out of order.
fn sort_ties(items: &mut [Item], words: &[i64]) {
    let word = |item: &Item| words[item.place as usize];
    let mut next = 1;
    while let Some(&Item { prefix, .. }) = items.get(next) {
        if word(&items[next - 1]) <= word(&items[next]) {
            next += 1;
            continue;
        }
        let is_tied = |item: &&Item| item.prefix == prefix;
        let start = next - items[..next].iter().rev().take_while(is_tied).count();
        next += items[next..].iter().take_while(is_tied).count();
        items[start..next].sort_by_key(word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::key::mix;

    #[test]
    fn it_gives_the_order_of_a_stable_sort_however_the_words_are_spread() {
        let spreads: [fn(u64) -> i64; 5] = [
            |noise| noise as i64,
            |noise| (noise % 7) as i64 - 3,
            |noise| ((noise % 50) << 40 | noise >> 61) as i64,
            |noise| [i64::MIN, i64::MAX].get(noise as usize % 64).copied().unwrap_or((noise >> 54) as i64),
            |_| 5,
        ];
        for count in [0, 1, FEWEST_WORDS, 3000, MOST_FOR_TWO_DIGITS + 1] {
            for spread in spreads {
                let words = Vec::from_iter((0..count as u64).map(mix).map(spread));
                let mut expected = Vec::from_iter(0..count as u32);
                expected.sort_by_key(|place| words[*place as usize]);
                assert!(sorted_places(&words) == expected, "{count} words");
            }
        }
    }
}
