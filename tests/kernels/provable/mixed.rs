//! Larger kernels that combine several idioms. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stockham(data: *mut f32) {
    let (halves, t) = (shared!(halves: f32; 1024), tx());
    let (mut from, mut to, base) = (halves, halves.add(512), data.add(bx() * 512));
    *from.add(t) = *base.add(t);
    *from.add(t + 256) = *base.add(t + 256);
    let mut span = 1;
    while span < 512 {
        sync();
        let (a, b, low) = (*from.add(t), *from.add(t + 256), (t - t % span) * 2 + t % span);
        (*to.add(low), *to.add(low + span)) = (a + b, a - b);
        (from, to) = (to, from);
        span *= 2;
    }
    sync();
    (*base.add(t), *base.add(t + 256)) = (*from.add(t), *from.add(t + 256));
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn padded_blelloch(data: *mut u32) {
    let (tree, t) = (shared!(tree: u32; 264), tx());
    let cell = |k: usize| tree.add(k + (k >> 5));
    *cell(t) = *data.add(bx() * 256 + t);
    *cell(t + 128) = *data.add(bx() * 256 + t + 128);
    for level in 0..8 {
        sync();
        if t < 128 >> level {
            *cell(((2 * t + 2) << level) - 1) ^= *cell(((2 * t + 1) << level) - 1);
        }
    }
    sync();
    *data.add(bx() * 256 + t) = *cell(t);
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sklansky(data: *mut u32) {
    let (sums, t) = (shared!(sums: u32; 128), tx());
    *sums.add(t) = *data.add(global());
    for level in 0..7 {
        sync();
        if t >> level & 1 == 1 {
            *sums.add(t) ^= *sums.add((t >> level << level) - 1);
        }
    }
    *data.add(global()) = *sums.add(t);
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn odd_even_merge(data: *mut u32) {
    let (keys, t) = (shared!(keys: u32; 128), tx());
    for k in [t, t + 64] {
        *keys.add(k) = *data.add(bx() * 128 + k);
    }
    let mut size = 2;
    while size <= 128 {
        let mut stride = size / 2;
        let offset = t & (stride - 1);
        while stride > 0 {
            sync();
            let at = 2 * t - (t & (stride - 1));
            if stride == size / 2 {
                core::ptr::swap(keys.add(at), keys.add(at + stride));
            } else if offset >= stride {
                core::ptr::swap(keys.add(at - stride), keys.add(at));
            }
            stride >>= 1;
        }
        size <<= 1;
    }
    sync();
    *data.add(bx() * 128 + t) = *keys.add(t);
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic_with_more_keys_than_threads(data: *mut u32) {
    let keys = data.add(bx() * 512);
    let mut distance = 256;
    while distance > 0 {
        let mut i = tx();
        while i < 512 {
            if i ^ distance > i && *keys.add(i) > *keys.add(i ^ distance) {
                core::ptr::swap(keys.add(i), keys.add(i ^ distance));
            }
            i += 64;
        }
        sync();
        distance /= 2;
    }
}

// cuq: block = (8, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn marching_stencil(input: *const f32, out: *mut f32, nx: usize, ny: usize, nz: usize) {
    let plane = shared!(plane: [f32; 8]; 8);
    let (x, y) = (bx() * 6 + tx(), by() * 6 + ty());
    let inside = (1..7).contains(&tx()) && (1..7).contains(&ty()) && x < nx && y < ny;
    let mut at = y * nx + x;
    for _ in 0..nz {
        (*plane.add(ty()))[tx()] = *input.add(at);
        sync();
        if inside {
            *out.add(at) = (*plane.add(ty() - 1))[tx()] + (*plane.add(ty()))[tx() + 1];
        }
        sync();
        at += nx * ny;
    }
}

// cuq: block = (16, 16)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn diagonal_transpose(src: *const f32, dst: *mut f32) {
    let (tile, n) = (shared!(tile: [f32; 17]; 16), grid_width() * 16);
    if by() >= grid_width() {
        return;
    }
    let (tile_x, tile_y) = ((bx() + by()) % grid_width(), bx());
    (*tile.add(ty()))[tx()] = *src.add((tile_y * 16 + ty()) * n + tile_x * 16 + tx());
    sync();
    *dst.add((tile_x * 16 + ty()) * n + tile_y * 16 + tx()) = (*tile.add(tx()))[ty()];
}

// cuq: block = (16, 16)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swap_tiles_in_place(matrix: *mut f32, n: usize) {
    let (upper, lower) = (shared!(upper: [f32; 16]; 16), shared!(lower: [f32; 16]; 16));
    if bx() < by() || (bx() + 1) * 16 > n {
        return;
    }
    let above = matrix.add((by() * 16 + ty()) * n + bx() * 16 + tx());
    let below = matrix.add((bx() * 16 + ty()) * n + by() * 16 + tx());
    ((*upper.add(ty()))[tx()], (*lower.add(ty()))[tx()]) = (*above, *below);
    sync();
    *above = (*lower.add(tx()))[ty()];
    if bx() != by() {
        *below = (*upper.add(tx()))[ty()];
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn column_reduction_any_block(input: *const f32, out: *mut f32, cols: usize) {
    let (sums, own) = (shared!(sums: f32; 1024), ty() * block_width() + tx());
    *sums.add(own) = *input.add(ty() * cols + global());
    let mut half = block_height() / 2;
    while half > 0 {
        sync();
        if ty() < half {
            *sums.add(own) += *sums.add(own + half * block_width());
        }
        half /= 2;
    }
    if ty() == 0 {
        *out.add(global()) = *sums.add(tx());
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn layer_norm_any_block(data: *mut f32, cols: i32) {
    let (sums, t, width) = (shared!(sums: f32; 1024), tx() as i32, block_width() as i32);
    let row = data.offset(bx() as isize * cols as isize);
    for _pass in 0..2 {
        let (mut col, mut sum) = (t, 0.0);
        while col < cols {
            sum += *row.offset(col as isize);
            col += width;
        }
        *sums.offset(t as isize) = sum;
        sync();
        let mut half = width / 2;
        while half > 0 {
            if t < half {
                *sums.offset(t as isize) += *sums.offset((t + half) as isize);
            }
            sync();
            half /= 2;
        }
        let total = *sums;
        sync();
        for col in (t..cols).step_by(width as usize) {
            *row.offset(col as isize) -= total;
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn cyclic_reduction(data: *mut f32) {
    let (rows, t) = (shared!(rows: f32; 64), tx() as i32);
    *rows.offset(t as isize) = *data.add(global());
    for level in 0..6 {
        sync();
        let reach = 1 << level;
        let sum = *rows.offset((t - reach).max(0) as isize) + *rows.offset((t + reach).min(63) as isize);
        sync();
        *rows.offset(t as isize) -= sum;
    }
    *data.add(global()) = *rows.offset(t as isize);
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn triple_buffer(data: *mut f32, steps: usize) {
    let (waves, t) = (shared!(waves: [f32; 32]; 3), tx());
    let (mut old, mut current, mut new) = (0, 1, 2);
    ((*waves)[t], (*waves.add(1))[t]) = (0.0, *data.add(global()));
    sync();
    for _ in 0..steps {
        (*waves.add(new))[t] = (*waves.add(current))[t ^ 1] - (*waves.add(old))[31 - t];
        sync();
        (old, current, new) = (current, new, old);
    }
    *data.add(global()) = (*waves.add(current))[t];
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ring_of_stages(input: *const f32, out: *mut f32, tiles: usize) {
    let (stages, t) = (shared!(stages: [f32; 64]; 3), tx());
    let (mut stage, mut sum) = (0, 0.0);
    for tile in 0..tiles {
        (*stages.add(stage))[t] = *input.add(tile * 64 + t);
        sync();
        sum += (*stages.add(stage))[63 - t];
        stage = if stage == 2 { 0 } else { stage + 1 };
    }
    *out.add(global()) = sum;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bounds_through_shared(starts: *const u32, values: *const f32, out: *mut f32) {
    let (bounds, tile, t) = (shared!(bounds: u32; 2), shared!(tile: f32; 64), tx());
    if t < 2 {
        *bounds.add(t) = *starts.add(bx() + t);
    }
    sync();
    let mut sum = 0.0;
    for at in (*bounds..*bounds.add(1)).step_by(64) {
        *tile.add(t) = *values.add(at as usize + t);
        sync();
        sum += *tile.add(t ^ 1);
        sync();
    }
    *out.add(global()) = sum;
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shift_left_by_chunks(data: *mut u32, n: usize) {
    let row = data.add(bx() * n);
    for start in (0..n).step_by(block_width()) {
        let i = start + tx();
        let next = if i + 1 < n { *row.add(i + 1) } else { 0 };
        sync();
        if i < n {
            *row.add(i) = next;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wrapping_indices(out: *mut u32, n: u32) {
    let i = (bx() as u32).wrapping_mul(block_width() as u32).wrapping_add(tx() as u32);
    if i < n {
        *out.add(i.wrapping_mul(2) as usize) = 0;
        *out.add(i.wrapping_mul(2).wrapping_add(1) as usize) = 1;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transpose_each_plane(src: *const f32, dst: *mut f32, rows: usize, cols: usize) {
    let i = global();
    let (plane, row, col) = (i / (rows * cols), i % (rows * cols) / cols, i % cols);
    *dst.add((plane * cols + col) * rows + row) = *src.add(i);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn image_to_columns(image: *const f32, out: *mut f32, channels: usize, height: usize, width: usize) {
    let i = global();
    if i < channels * height * width {
        let (x, y, channel) = (i % width, i / width % height, i / (width * height));
        for tap in 0..9 {
            *out.add(((channel * 9 + tap) * height + y) * width + x) = *image.add(i + tap);
        }
    }
}
