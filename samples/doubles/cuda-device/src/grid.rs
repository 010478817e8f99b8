use crate::atomic::{AtomicOrdering::*, DeviceAtomicU32};
use crate::thread::*;

primitives! {
    fn envreg1() -> u32;
}

const TOP: u32 = 1 << 31;

/// The shares of all blocks add up to `TOP`, so the last one to come flips that bit.
#[inline(always)]
pub fn sync() {
    let word = envreg1() as usize as *const DeviceAtomicU32;
    sync_threads();
    if threadIdx_x() + threadIdx_y() == 0 {
        let others = gridDim_x() * gridDim_y() - 1;
        let share = if blockIdx_x() + blockIdx_y() == 0 { TOP - others } else { 1 };
        let word = unsafe { &*word };
        let before = word.fetch_add(share, Release) & TOP;
        while word.load(Acquire) & TOP == before {}
    }
    sync_threads();
}
