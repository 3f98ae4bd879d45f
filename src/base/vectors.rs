//! Instructions that only some processors have, and the common loops that use them. Wide vectors are used only on
//! integers and for comparisons, so they change no bit.

use std::ops::RangeInclusive;

pub const CACHE_LINE_BYTES: usize = 64;

/// Starts to bring an item into the cache, without waiting for it. A place past the end does no harm.
#[inline(always)]
pub fn prefetch<T: Copy>(items: &[T], place: usize) {
    // SAFETY: every x86-64 processor has this instruction, and it never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(place).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(items.get(place).copied());
}

/// The same for all of some items.
#[inline(always)]
pub fn prefetch_all<T: Copy>(items: &[T]) {
    for place in (0..items.len()).step_by(CACHE_LINE_BYTES / size_of::<T>()) {
        prefetch(items, place);
    }
}

/// Reads some items into the cache, if they fit. Memory comes far faster in order than at random.
#[inline]
pub fn warm<T: Copy>(items: &[T]) {
    const CACHE_BYTES: usize = 768 << 10;
    if size_of_val(items) <= CACHE_BYTES {
        for item in items.iter().step_by(CACHE_LINE_BYTES / size_of::<T>()) {
            std::hint::black_box(*item);
        }
    }
}

/// Runs a loop that is compiled twice: for any x86-64 processor, and for those with AVX2. Only what is inlined into
/// `work` gains by it, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has just been found to have these features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The least and the greatest of some numbers, of which none is NaN. Sixteen are compared at a time.
pub fn bounds<T: Copy + PartialOrd>(numbers: &[T]) -> Option<RangeInclusive<T>> {
    const LANES: usize = 16;
    let first = *numbers.first()?;
    let (chunks, rest) = numbers.as_chunks::<LANES>();
    let [lows, highs] = with_wide_vectors(
        #[inline(always)]
        || {
            let mut lows = [first; LANES];
            let mut highs = [first; LANES];
            for chunk in chunks {
                lows = std::array::from_fn(|lane| least(lows[lane], chunk[lane]));
                highs = std::array::from_fn(|lane| greatest(highs[lane], chunk[lane]));
            }
            [lows, highs]
        },
    );
    Some(lows.iter().chain(rest).copied().fold(first, least)..=highs.iter().chain(rest).copied().fold(first, greatest))
}

/// The bounds of two lists together.
pub fn union<T: Copy + PartialOrd>(a: RangeInclusive<T>, b: RangeInclusive<T>) -> RangeInclusive<T> {
    least(*a.start(), *b.start())..=greatest(*a.end(), *b.end())
}

#[inline(always)]
fn least<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

#[inline(always)]
fn greatest<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

/// Whether some words never go down.
pub fn ascends(words: &[i64]) -> bool {
    with_wide_vectors(
        #[inline(always)]
        || {
            !words
                .iter()
                .zip(words.get(1..).unwrap_or_default())
                .fold(false, |descends, (word, next)| descends | (word > next))
        },
    )
}
