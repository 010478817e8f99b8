//! Each kernel is proved, under the needs that stand above it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(improper_ctypes_definitions)]

use core::arch::{asm, nvptx::*};

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Float4([f32; 4]);

#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Record {
    tag: u8,
    value: u32,
}

fn t() -> u32 {
    unsafe { _thread_idx_x() }
}

fn gid() -> u32 {
    unsafe { _block_idx_x() * _block_dim_x() + _thread_idx_x() }
}

// needs: out.len() >= rows * cols; rows * cols <= 4294967296
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn matrix(out: *mut u32, rows: u32, cols: u32) {
    let row = unsafe { _block_idx_y() };
    if row < rows && gid() < cols {
        unsafe { *out.add((row * cols + gid()) as usize) = 0 };
    }
}

// needs: out.len() >= rows * cols
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wide_matrix(out: *mut u32, rows: usize, cols: usize) {
    let (row, col) = (unsafe { _block_idx_y() } as usize, gid() as usize);
    if row < rows && col < cols {
        unsafe { *out.add(row * cols + col) = 0 };
    }
}

// needs: out.len() >= a.len(); b.len() >= a.len()
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guarded_by_another_slice(a: &[u32], b: &[u32], out: *mut u32) {
    let i = gid() as usize;
    if i < a.len() {
        unsafe { *out.add(i) = a[i] ^ b[i] };
    }
}

// needs: order.len() >= n; out.len() >= n; order[..] < table.len()
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gather(order: *const u32, table: *const f32, out: *mut f32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = *table.add(*order.add(i) as usize) };
    }
}

// needs: order.len() >= n; out.len() >= n; order[..] < table.len(); order[..] >= 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn signed_gather(order: *const i32, table: *const f32, out: *mut f32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = *table.offset(*order.add(i) as isize) };
    }
}

// needs: x.len() >= grid.x * cols; out.len() >= grid.x * 32
// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stepped_row(x: *const u32, out: *mut u32, cols: usize) {
    let row = unsafe { _block_idx_x() } as usize;
    let mut sum = 0;
    for col in (t() as usize..cols).step_by(32) {
        sum ^= unsafe { *x.add(row * cols + col) };
    }
    unsafe { *out.add(gid() as usize) = sum };
}

// needs: x.len() >= n; out.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wrap_that_a_guard_discards(x: *const u32, out: *mut u32, n: usize) {
    let i = gid() as usize;
    let left = i.wrapping_sub(1);
    if i < n {
        unsafe { *out.add(i) = *x.add(i) ^ if left < n { *x.add(left) } else { 0 } };
    }
}

// needs: table.len() >= 256; out.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn masked_hash(table: *const u32, out: *mut u32, n: u32) {
    if gid() < n {
        unsafe { *out.add(gid() as usize) = *table.add((gid() * 0x9e37_79b9 & 255) as usize) };
    }
}

// needs: x.len() >= grid.x * stride + 4 - stride; stride % 4 == 0
// cuq: block = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn strided_vectors(x: *mut f32, stride: u32) {
    unsafe { *x.add(_block_idx_x() as usize * stride as usize).cast::<Float4>() = Float4([0.0; 4]) };
}

// needs: bytes.len() >= n + 3; records.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unaligned(bytes: *const u8, records: *mut Record, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { (*records.add(i)).value = bytes.add(i).cast::<u32>().read_unaligned() };
    }
}

// needs: x.len() >= 8
// cuq: block = 1, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tests_its_alignment(x: *mut f32) {
    unsafe {
        if x.add(1) as usize % 16 == 0 {
            *x.add(1).cast::<Float4>() = Float4([0.0; 4]);
        } else {
            *x.add(7) = 0.0;
        }
    }
}

// needs: out.len() >= n; lane <= 3
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn argument_is_a_checked_index(out: *mut u32, n: u32, lane: usize) {
    if gid() < n {
        unsafe { *out.add(gid() as usize) = [2, 3, 5, 7][lane] };
    }
}

// needs: out.len() >= n; n >= 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn signed_count(out: *mut u32, n: i32) {
    if (gid() as usize) < n as usize {
        unsafe { *out.add(gid() as usize) = 0 };
    }
}

// needs:
// cuq: block = 64
// cuq: requires x.len() == grid.x * 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn aligned_shared_vectors(x: *const Float4) {
    unsafe {
        let tile: *mut Float4;
        asm!(".shared .align 16 .b8 tile[1024];", "cvta.shared.u64 {}, tile;", out(reg64) tile);
        *tile.add(t() as usize ^ 1) = *x.add(gid() as usize);
    }
}

// needs: keys.len() >= n; out.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn checked_index_from_memory(keys: *const u32, out: *mut u32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = [2, 3][(*keys.add(i) as usize & 1) + 1] };
    }
}

// needs: x.len() >= at + 1; out.len() >= 1
// cuq: block = 1, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wrapping_offset(x: *const u32, out: *mut u32, at: usize) {
    unsafe { *out = *x.wrapping_add(at) };
}

// needs: x.len() >= n; out.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn null_that_is_never_read(x: *const u32, out: *mut u32, n: u32, skips: bool) {
    let (source, count) = if skips { (core::ptr::null(), 0) } else { (x, n) };
    for k in 0..count as usize {
        if gid() == 0 {
            unsafe { *out.add(k) = *source.add(k) };
        }
    }
}

// needs: out.len() >= n; x.len() >= n * 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn range_indexing_is_no_guard(x: &[u32], out: *mut u32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = x[2 * i..][1] };
    }
}

// needs:
// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rows_through_the_first(tile: &mut [[f32; 32]; 4]) {
    unsafe {
        *tile[0].as_mut_ptr().add(96 + t() as usize) = 1.0;
    }
}

// needs: keys.len() >= block.x * grid.x
// cuq: requires slots.is_power_of_two() && table.len() == slots
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn masked_probe(table: *const u32, keys: *const u32, slots: u32) {
    unsafe {
        let key = *keys.add(gid() as usize);
        let mut slot = key & (slots - 1);
        while *table.add(slot as usize) != key {
            slot = (slot + 1) & (slots - 1);
        }
    }
}

// needs:
// cuq: requires n >= 1 && cdf.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bisection(cdf: *mut f32, n: u32, u: f32) {
    unsafe {
        let (mut low, mut high) = (0, n - 1);
        while low < high {
            let middle = low + (high - low) / 2;
            if *cdf.add(middle as usize) < u { low = middle + 1 } else { high = middle }
        }
        *cdf.add(low as usize) = u;
    }
}

// needs:
// cuq: requires packed.len() == n * (n + 1) / 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn triangle(packed: *mut f32, n: u32) {
    unsafe {
        let (row, col) = (_block_idx_y() as usize, gid() as usize);
        if row < n as usize && col <= row {
            *packed.add(row * (row + 1) / 2 + col) = 0.0;
        }
    }
}

// needs:
// cuq: requires half.len() == (w / 2) * (h / 2)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halved_image(half: *mut u8, w: u32, h: u32) {
    unsafe {
        let (x, y, w) = (gid() as usize, _block_idx_y() as usize, w as usize);
        if x < w / 2 && y < h as usize / 2 {
            *half.add(y * (w / 2) + x) = 0;
        }
    }
}

// needs:
// cuq: requires a.len() == n && b.len() == m
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn merge_path(a: *const u32, b: *const u32, n: u32, m: u32) {
    unsafe {
        let diagonal = gid() as usize;
        let (mut low, mut high) = (diagonal.saturating_sub(m as usize), diagonal.min(n as usize));
        while low < high {
            let middle = (low + high) / 2;
            if *a.add(middle) <= *b.add(diagonal - 1 - middle) { low = middle + 1 } else { high = middle }
        }
    }
}

// needs: rows.len() >= block.x * grid.x; out.len() >= block.x * grid.x
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn steps_back_within_a_row(rows: *const [[u32; 4]; 2], out: *mut u32) {
    let i = gid() as usize;
    unsafe { *out.add(i) = *(*rows.add(i))[1].as_ptr().add(3).sub(t() as usize % 4) };
}
