//! Each kernel has one fault. Its label gives the code, and the severity if that is a warning.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(improper_ctypes_definitions)]

use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Float4 {
    x: f32,
    y: f32,
    z: f32,
    w: f32,
}

fn t() -> u32 {
    unsafe { _thread_idx_x() }
}

fn gid() -> u32 {
    unsafe { _block_idx_x() * _block_dim_x() + _thread_idx_x() }
}

macro_rules! shared {
    ($name:ident, $align:literal, $bytes:literal) => {
        let $name: *mut f32;
        asm!(
            concat!(".shared .align ", $align, " .b8 ", stringify!($name), "[", $bytes, "];"),
            concat!("cvta.shared.u64 {}, ", stringify!($name), ";"),
            out(reg64) $name
        );
    };
}

// cuq: requires out.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_includes_the_end(out: *mut u32, n: u32) {
    if gid() <= n {
        unsafe { *out.add(gid() as usize) = 0 }; //~ out-of-bounds
    }
}

// cuq: requires out.len() >= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn early_return_excludes_the_end(out: *mut u32, n: u32) {
    if gid() > n {
        return;
    }
    unsafe { *out.add(gid() as usize) = 0 }; //~ out-of-bounds
}

// cuq: requires x.len() == n && out.len() == 1
// cuq: block = 1, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn inclusive_range(x: *const u32, out: *mut u32, n: u16) {
    let mut sum = 0u32;
    for k in 0..=n as usize {
        sum = sum.wrapping_add(unsafe { *x.add(k) }); //~ out-of-bounds
    }
    unsafe { *out = sum };
}

// cuq: block = 256
// cuq: requires out.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn no_guard(out: *mut u32, n: u32) {
    unsafe { *out.add(gid() as usize) = n }; //~ out-of-bounds warning
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn left_neighbour(x: *const u32, out: *mut u32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = *x.add(i).sub(1) }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn left_neighbour_wraps(x: *const u32, out: *mut u32, n: u32) {
    if gid() < n {
        unsafe { *out.add(gid() as usize) = *x.add((gid() - 1) as usize) }; //~ index-overflow
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn checked_left_neighbour(x: &[u32], out: *mut u32, n: u32) {
    let i = gid() as usize;
    if i < n as usize {
        unsafe { *out.add(i) = x[i - 1] }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unchecked_right_neighbour(x: &[u32], out: *mut u32) {
    let i = gid() as usize;
    if i < x.len() {
        unsafe { *out.add(i) = *x.get_unchecked(i + 1) }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn length_is_tested_first(x: &[u32], out: *mut u32, n: usize) {
    let i = gid() as usize;
    if n <= x.len() && i <= n {
        unsafe { *out.add(i) = x[i] }; //~ out-of-bounds
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo_is_too_small(x: *const f32, out: *mut f32) {
    unsafe {
        shared!(halo, 4, 260);
        *halo.add(t() as usize + 2) = *x.add(gid() as usize); //~ out-of-bounds
        _syncthreads();
        *out.add(gid() as usize) = *halo.add(2);
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn staged_count_is_free(x: *const f32, n: u32) {
    unsafe {
        shared!(staged, 4, 1024);
        for k in (t()..n).step_by(32) {
            *staged.add(k as usize) = *x.add(k as usize); //~ out-of-bounds warning
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn local_array(out: *mut u32) {
    let table = [1, 2, 3, 4];
    unsafe { *out.add(gid() as usize) = *table.get_unchecked(t() as usize % 5) }; //~ out-of-bounds
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn array_type(table: &[u32; 31], out: *mut u32) {
    unsafe { *out.add(gid() as usize) = table[t() as usize] }; //~ out-of-bounds
}

// cuq: requires table.len() == rows && keys.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn loaded_key_is_tested(keys: *const u32, table: *const AtomicU32, rows: u32, n: u32) {
    if gid() < n {
        let key = unsafe { *keys.add(gid() as usize) };
        if key <= rows {
            unsafe { (*table.add(key as usize)).fetch_add(1, Relaxed) }; //~ out-of-bounds
        }
    }
}

// cuq: block = (8, 8)
// cuq: requires src.len() == rows * cols && dst.len() == rows * cols
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wrong_row_length(src: *const f32, dst: *mut f32, rows: u16, cols: u16) {
    unsafe {
        let (rows, cols) = (rows as usize, cols as usize);
        let row = (_block_idx_y() * 8 + _thread_idx_y()) as usize;
        let col = (_block_idx_x() * 8 + _thread_idx_x()) as usize;
        if row < rows && col < cols {
            *dst.add(row * cols + col) = *src.add(row * rows + col); //~ out-of-bounds warning
        }
    }
}

// cuq: block = 1
// cuq: requires image.len() == grid.x * 4096 && grid.x <= 2000000
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shifted_row(image: *mut u8) {
    let start = unsafe { _block_idx_x() } << 12; //~ index-overflow warning
    unsafe { *image.add(start as usize) = 0 };
}

// cuq: requires x.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn narrowed_length(x: *mut u8, n: usize) {
    let count = n as u32; //~ index-overflow warning
    if gid() < count {
        unsafe { *x.add(gid() as usize) = 0 };
    }
}

// cuq: block = 1
// cuq: requires x.len() == rows * 16 && rows <= 100000000 && grid.x == rows
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn offset_in_bits(x: *mut u8, rows: u32) {
    let bit = unsafe { _block_idx_x() } * 128; //~ index-overflow
    unsafe { *x.add(bit as usize / 8) = rows as u8 };
}

// cuq: block = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn vector_after_a_header(x: *mut f32) {
    let zero = Float4 { x: 0.0, y: 0.0, z: 0.0, w: 0.0 };
    unsafe { *x.add(1).cast::<Float4>().add(gid() as usize) = zero }; //~ misaligned-access
}

// cuq: block = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn vector_in_loosely_aligned_shared(x: *const Float4) {
    unsafe {
        shared!(loose, 4, 128);
        *loose.cast::<Float4>().add(t() as usize) = *x.add(gid() as usize); //~ misaligned-access
    }
}

// cuq: block = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn vector_in_inline_ptx(x: *mut f32) {
    let at = unsafe { x.add(6 * gid() as usize) };
    unsafe { asm!("st.v4.f32 [{0}], {{{1}, {1}, {1}, {1}}};", in(reg64) at, in(reg32) 0f32) }; //~ misaligned-access
}

// cuq: block = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn field_of_a_misplaced_vector(x: *const f32, out: *mut f32) {
    let vector = unsafe { &*x.add(2 * gid() as usize).cast::<Float4>() };
    unsafe { *out.add(gid() as usize) = vector.x }; //~ misaligned-access
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn local_through_a_pointer(out: *mut u32) {
    let table = [1, 2, 3, 4];
    unsafe { *out.add(gid() as usize) = *table.as_ptr().add(t() as usize % 5) }; //~ out-of-bounds
}

// cuq: block = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn hash_is_reduced_too_little(keys: *const u32) {
    unsafe {
        shared!(slots, 4, 1024);
        *slots.add((*keys.add(gid() as usize) % 257) as usize) = 1.0; //~ out-of-bounds warning
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unchecked_write_leaves_its_row(rows: &mut [[u32; 32]; 2]) {
    unsafe { *rows[0].get_unchecked_mut(t() as usize + 1) = 0 }; //~ out-of-bounds
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unchecked_write_past_raw_parts(out: *mut u32, n: u32) {
    let out = unsafe { core::slice::from_raw_parts_mut(out, n as usize) };
    if gid() as usize <= out.len() {
        unsafe { *out.get_unchecked_mut(gid() as usize) = 0 }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unchecked_literal_leaves_its_row(x: *const u32, out: *mut u32, n: u32) {
    if gid() < n {
        let row = unsafe { core::slice::from_raw_parts(x.add(4 * gid() as usize), 4) };
        unsafe { *out.add(gid() as usize) = *row.get_unchecked(4) }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_is_inverted(x: &[u32], out: *mut u32) {
    let i = gid() as usize;
    if i >= x.len() {
        unsafe { *out.add(i) = x[i] }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_is_inverted_and_strict(x: &[u32], out: *mut u32) {
    let i = gid() as usize;
    if i > x.len() {
        unsafe { *out.add(i) = x[i] }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn only_a_short_slice_would_do(x: &[u32], out: *mut u32) {
    let i = gid() as usize;
    if i < x.len() {
        unsafe { *out.add(i) = x[2 * i] }; //~ out-of-bounds
    }
}

// cuq: requires x.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn only_an_empty_launch_would_do(x: *mut u32, n: u32) {
    let threads = unsafe { _grid_dim_x() * _block_dim_x() } as usize;
    if gid() < n {
        unsafe { *x.add(gid() as usize + threads) = 0 }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_admits_more_threads_than_cells() {
    unsafe {
        shared!(cells, 4, 128);
        if t() <= 32 {
            *cells.add(t() as usize) = 1.0; //~ out-of-bounds
        }
    }
}

// cuq: block = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn null_before_another_access(out: *mut u32) {
    if t() == 5 {
        unsafe { *core::ptr::null_mut::<u32>().add(0) = 1 }; //~ out-of-bounds
    }
    unsafe { *out.add(gid() as usize) = 0 };
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn local_under_a_computed_index(out: *mut u32, n: u32) {
    let table = [1, 2, 3, 4];
    if gid() < n && gid() <= 4 {
        unsafe { *out.add(gid() as usize) = *table.as_ptr().add(gid() as usize) }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_covers_only_the_start_of_a_row(x: &[u32], out: *mut u32, cols: u32) {
    let start = gid() as usize * cols as usize;
    if start < x.len() {
        for col in 0..cols as usize {
            unsafe { *out.add(gid() as usize) ^= x[start + col] }; //~ out-of-bounds warning
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn fallback_always_fails(x: &[u32], out: *mut u32) {
    let (i, table, mut last) = (gid() as usize, [1; 4], 3);
    if i < x.len() {
        unsafe { *out.add(i) = x[i] };
    } else {
        last += 1;
        unsafe { *out = table[last] }; //~ out-of-bounds
    }
}

// cuq: block = 128, grid = 1
// cuq: requires out.len() == 512
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn index_in_eight_bits(out: *mut u32) {
    let at = t() as u8 + 200; //~ index-overflow
    unsafe { *out.add(at as usize) = 0 };
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn into_the_next_field(pair: &mut ([f32; 32], [f32; 32])) {
    unsafe {
        *pair.0.as_mut_ptr().add(t() as usize + 1) = 1.0; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn range_past_its_row(x: &[u32], out: *mut u32) {
    unsafe {
        if let Some(row) = x.chunks_exact(8).nth(gid() as usize) {
            *out.add(gid() as usize) = row[..4].get_unchecked(1..5)[3]; //~ out-of-bounds
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn before_its_window(x: &[u32], out: *mut u32) {
    unsafe {
        if let Some(window) = x.get(gid() as usize + 1..) {
            *out.add(gid() as usize) = *window.as_ptr().sub(1); //~ out-of-bounds
        }
    }
}

// cuq: requires slots.is_power_of_two() && table.len() == slots
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn probe_runs_off_the_table(table: *const u32, keys: *mut u32, slots: u32) {
    unsafe {
        let key = keys.add(gid() as usize);
        let slot = (*key & (slots - 1)) + 1;
        *key = *table.add(slot as usize); //~ out-of-bounds warning
    }
}

// cuq: requires out.len() == n / 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn more_appended_than_fit(out: *mut u32, count: &AtomicU32, n: u32) {
    unsafe {
        if gid() < n {
            *out.add(count.fetch_add(1, Relaxed) as usize) = 1; //~ out-of-bounds warning
        }
    }
}

// cuq: requires x.len() == batch * n * n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn diagonal_in_a_2d_grid(x: *mut f32, batch: u32, n: u32) {
    unsafe {
        let (matrix, i) = (_block_idx_y(), gid());
        if matrix < batch && i < n {
            *x.add(((matrix * n + i) * n + i) as usize) = 1.0; //~ index-overflow warning
        }
    }
}

// cuq: requires slots[..] >= -1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stated_negative_slot(slots: *const i32, cache: *mut f32) {
    unsafe {
        *cache.offset(*slots.add(gid() as usize) as isize) = 1.0; //~ out-of-bounds warning
    }
}

// cuq: requires table.len() == n && order[..] <= n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stated_order_includes_the_end(order: *const u32, table: *mut f32, n: u32) {
    unsafe {
        *table.add(*order.add(gid() as usize) as usize) = 1.0; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn atomic_leaves_its_row(rows: &mut [[u32; 4]; 2]) {
    unsafe { AtomicU32::from_ptr(rows[1].as_mut_ptr().sub(t() as usize % 2)).fetch_add(1, Relaxed) }; //~ out-of-bounds
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn range_leaves_the_first_row(rows: &[[u32; 4]; 4], out: *mut u32) {
    unsafe { *out.add(gid() as usize) = rows[0].get_unchecked(2..6)[t() as usize % 4] }; //~ out-of-bounds
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pointer_leaves_a_part_of_the_first_row(rows: &[[u32; 8]; 4], out: *mut u32) {
    unsafe { *out.add(gid() as usize) = *rows[0][2..4].as_ptr().add(t() as usize % 3) }; //~ out-of-bounds
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn end_of_a_row_is_read(rows: &[[u32; 4]; 4], out: *mut u32) {
    unsafe { *out.add(gid() as usize) = *rows[1].as_ptr_range().end }; //~ out-of-bounds
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_of_a_block_includes_the_end(xs: &[u32], out: *mut u32) {
    if t() as usize <= xs.len() {
        unsafe { *out.add(gid() as usize) = *xs.get_unchecked(t() as usize) }; //~ out-of-bounds
    }
}

// cuq: requires out.len() == n
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_of_an_element_includes_the_end(order: &[u32], out: *mut u32, n: u32) {
    let i = gid() as usize;
    if i < order.len() && order[i] <= n {
        unsafe { *out.add(order[i] as usize) = 0 }; //~ out-of-bounds
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn next_slot_is_not_masked(slots: &[u32], out: &AtomicU32) {
    let slot = !(t() as usize) & (slots.len() - 1);
    for j in 0..2 {
        out.fetch_xor(slots[slot + j], Relaxed); //~ out-of-bounds
    }
}
