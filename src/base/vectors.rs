//! Wider vector instructions, where the processor has them. They are used only on integers and for comparisons, so they
//! change no bit.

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
