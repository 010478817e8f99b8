//! A sequential loop with no atomics: there is nothing to report.
#![no_std]

/// # Safety
/// `x` and `y` point to `n` elements each and do not overlap.
pub unsafe fn saxpy(a: f32, x: *const f32, y: *mut f32, n: usize) {
    for i in 0..n {
        unsafe { *y.add(i) += a * *x.add(i) };
    }
}
