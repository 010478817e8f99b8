//! What the kernels in this folder share.
#![allow(dead_code)]

use core::arch::{asm, nvptx::*};

macro_rules! shared {
    ($name:ident: $element:ty; $bytes:literal) => {
        let $name: *mut $element;
        asm!(
            concat!(".shared .align 16 .b8 ", stringify!($name), "[", $bytes, "];"),
            concat!("cvta.shared.u64 {}, ", stringify!($name), ";"),
            out(reg64) $name
        );
    };
}

pub const ALL: u32 = u32::MAX;

pub unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

pub unsafe fn index() -> usize {
    _block_idx_x() as usize * _block_dim_x() as usize + thread()
}

pub unsafe fn shuffle_down(mask: u32, mut value: u32, lane: u32) -> u32 {
    asm!("shfl.sync.down.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) value, in(reg32) lane, in(reg32) mask);
    value
}

pub unsafe fn shuffle_xor(mask: u32, mut value: u32, lane: u32) -> u32 {
    asm!("shfl.sync.bfly.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) value, in(reg32) lane, in(reg32) mask);
    value
}

pub unsafe fn shuffle_from(mask: u32, mut value: u32, lane: u32) -> u32 {
    asm!("shfl.sync.idx.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) value, in(reg32) lane, in(reg32) mask);
    value
}

pub unsafe fn warp_sum(mut value: u32) -> u32 {
    let mut distance = 16;
    while distance > 0 {
        value = value.wrapping_add(shuffle_down(ALL, value, distance));
        distance /= 2;
    }
    value
}
