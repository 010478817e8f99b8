//! Blocks add up in groups of sixteen, and the last group to finish adds up the groups. Wrong:
//! a group's sum is not released, which shows only with more than sixteen blocks.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

const GROUP: u32 = 16;

// cuq: block = 64
// cuq: requires arrived[..] == 0 && *groups_done == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_level_sum(
    parts: *mut f32,
    sums: *mut f32,
    arrived: *const AtomicU32,
    groups_done: &AtomicU32,
    total: *mut f32,
) {
    unsafe {
        if _thread_idx_x() != 0 {
            return;
        }
        let (block, blocks) = (_block_idx_x(), _grid_dim_x());
        let (group, groups) = (block / GROUP, blocks.div_ceil(GROUP));
        let members = group * GROUP..blocks.min((group + 1) * GROUP);
        *parts.add(block as usize) = block as f32;
        fence(Release);
        if (*arrived.add(group as usize)).fetch_add(1, Relaxed) + 1 != members.end - members.start {
            return;
        }
        fence(Acquire);
        *sums.add(group as usize) = members.map(|member| *parts.add(member as usize)).sum();
        if groups_done.fetch_add(1, Relaxed) + 1 == groups { //~ weak-ordering
            fence(Acquire);
            *total = (0..groups).map(|other| *sums.add(other as usize)).sum();
        }
    }
}
