//! What the kernels in this folder share.
#![allow(dead_code, unused_macros)]

use core::arch::{asm, nvptx::*};

macro_rules! shared {
    ($name:ident: $element:ty; $count:expr) => {{
        let base: *mut $element;
        core::arch::asm!(
            concat!(".shared .align 8 .b8 ", stringify!($name), "[{bytes}];"),
            concat!("cvta.shared.u64 {base}, ", stringify!($name), ";"),
            bytes = const size_of::<$element>() * $count,
            base = out(reg64) base,
        );
        base
    }};
}

macro_rules! index {
    ($($name:ident = $register:ident,)*) => {$(
        #[inline(always)]
        pub fn $name() -> usize {
            unsafe { $register() as usize }
        }
    )*};
}

index! {
    tx = _thread_idx_x, ty = _thread_idx_y,
    bx = _block_idx_x, by = _block_idx_y, bz = _block_idx_z,
    block_width = _block_dim_x, block_height = _block_dim_y,
    grid_width = _grid_dim_x, grid_height = _grid_dim_y,
}

#[inline(always)]
pub fn global() -> usize {
    bx() * block_width() + tx()
}

#[inline(always)]
pub fn threads() -> usize {
    grid_width() * block_width()
}

#[inline(always)]
pub fn sync() {
    unsafe { _syncthreads() }
}

#[inline(always)]
pub fn sync_lanes(mask: u32) {
    unsafe { asm!("bar.warp.sync {};", in(reg32) mask) }
}

#[inline(always)]
pub fn shuffle_xor(value: u32, distance: u32) -> u32 {
    let moved;
    unsafe {
        asm!("shfl.sync.bfly.b32 {}, {}, {}, 31, 0xffffffff;", out(reg32) moved, in(reg32) value, in(reg32) distance);
    }
    moved
}

#[inline(always)]
pub fn shuffle(value: u32, lane: u32) -> u32 {
    let moved;
    unsafe {
        asm!("shfl.sync.idx.b32 {}, {}, {}, 31, 0xffffffff;", out(reg32) moved, in(reg32) value, in(reg32) lane);
    }
    moved
}

#[inline(always)]
pub fn match_any(value: u32) -> u32 {
    let peers;
    unsafe { asm!("match.any.sync.b32 {}, {}, 0xffffffff;", out(reg32) peers, in(reg32) value) };
    peers
}

#[inline(always)]
pub fn ballot(vote: bool) -> u32 {
    let votes;
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, 0xffffffff; }}",
            out(reg32) votes,
            in(reg32) vote as u32,
        );
    }
    votes
}
