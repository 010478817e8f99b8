//! Stencils, transposes and products through shared tiles. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo(input: *const f32, out: *mut f32, n: usize) {
    let (tile, t, i) = (shared!(tile: f32; 134), tx(), global());
    let at = |k: usize| if k < n { *input.add(k) } else { 0.0 };
    *tile.add(t + 3) = at(i);
    if t < 3 {
        *tile.add(t) = at(i.wrapping_sub(3));
        *tile.add(t + 131) = at(i + 128);
    }
    sync();
    if i < n {
        *out.add(i) = (0..7).map(|k| *tile.add(t + k)).sum();
    }
}

// cuq: block = (16, 16)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo_in_two_dimensions(input: *const f32, out: *mut f32, width: i32, height: i32) {
    let tile = shared!(tile: [f32; 18]; 18);
    let (x, y) = ((bx() * 16 + tx()) as i32, (by() * 16 + ty()) as i32);
    let at = |x: i32, y: i32| *input.offset((y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as isize);
    let (col, row) = (tx() + 1, ty() + 1);
    (*tile.add(row))[col] = at(x, y);
    if col == 1 {
        (*tile.add(row))[0] = at(x - 1, y);
    } else if col == 16 {
        (*tile.add(row))[17] = at(x + 1, y);
    }
    if row == 1 {
        (*tile)[col] = at(x, y - 1);
    } else if row == 16 {
        (*tile.add(17))[col] = at(x, y + 1);
    }
    sync();
    if x < width && y < height {
        let cross = (*tile.add(row - 1))[col] + (*tile.add(row + 1))[col] + (*tile.add(row))[col - 1];
        *out.offset((y * width + x) as isize) = cross + (*tile.add(row))[col + 1];
    }
}

// cuq: block = (16, 16)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo_loaded_together(input: *const f32, out: *mut f32, width: usize) {
    let tile = shared!(tile: [f32; 20]; 20);
    for cell in (ty() * 16 + tx()..400).step_by(256) {
        let (row, col) = (cell / 20, cell % 20);
        (*tile.add(row))[col] = *input.add((by() * 16 + row) * (width + 4) + bx() * 16 + col);
    }
    sync();
    let x = bx() * 16 + tx();
    if x < width {
        *out.add((by() * 16 + ty()) * width + x) = (0..25).map(|k| (*tile.add(ty() + k / 5))[tx() + k % 5]).sum();
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn time_steps(data: *mut f32, steps: u32) {
    let (halves, t) = (shared!(halves: [f32; 64]; 2), tx());
    (*halves)[t] = *data.add(global());
    for step in 0..steps as usize {
        sync();
        let (from, to) = (halves.add(step % 2), halves.add((step + 1) % 2));
        (*to)[t] = (*from)[(t + 63) % 64] + (*from)[(t + 1) % 64];
    }
    *data.add(global()) = (*halves.add(steps as usize % 2))[t];
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swapped_arrays(data: *mut f32, steps: u32) {
    let (mut from, mut to, t) = (shared!(even: f32; 64), shared!(odd: f32; 64), tx());
    *from.add(t) = *data.add(global());
    sync();
    for _ in 0..steps {
        *to.add(t) = *from.add(t.saturating_sub(1)) + *from.add((t + 1).min(63));
        sync();
        core::mem::swap(&mut from, &mut to);
    }
    *data.add(global()) = *from.add(t);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn red_black(grid: *mut f32, n: usize, colour: usize) {
    let (x, y) = (global() + 1, by() * block_height() + ty() + 1);
    if x + 1 < n && y + 1 < n && (x + y) % 2 == colour {
        let at = grid.add(y * n + x);
        *at = *at.sub(1) + *at.add(1) + *at.sub(n) + *at.add(n);
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wavefront(out: *mut i32) {
    let (table, t) = (shared!(table: [i32; 33]; 33), tx());
    ((*table)[t + 1], (*table.add(t + 1))[0]) = (t as i32, 0);
    sync();
    for diagonal in 0..63 {
        if t <= diagonal && diagonal - t < 32 {
            let (row, col) = (t + 1, diagonal - t + 1);
            (*table.add(row))[col] = (*table.add(row - 1))[col].max((*table.add(row))[col - 1]);
        }
        sync();
    }
    *out.add(global()) = (*table.add(32))[t + 1];
}

// cuq: grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn eliminate(matrix: *mut f32, n: usize) {
    for pivot in 0..n {
        for row in (pivot + 1 + tx()..n).step_by(block_width()) {
            let factor = *matrix.add(row * n + pivot) / *matrix.add(pivot * n + pivot);
            for col in pivot..n {
                *matrix.add(row * n + col) -= factor * *matrix.add(pivot * n + col);
            }
        }
        sync();
    }
}

// cuq: block = (32, 32)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swizzled_transpose(src: *const f32, dst: *mut f32, n: usize) {
    let tile = shared!(tile: f32; 1024);
    if bx() * 32 + tx() < n && by() * 32 + ty() < n {
        *tile.add(ty() * 32 + (tx() ^ ty())) = *src.add((by() * 32 + ty()) * n + bx() * 32 + tx());
    }
    sync();
    if by() * 32 + tx() < n && bx() * 32 + ty() < n {
        *dst.add((bx() * 32 + ty()) * n + by() * 32 + tx()) = *tile.add(tx() * 32 + (ty() ^ tx()));
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn prefetching_product(a: *const f32, out: *mut f32, tiles: usize) {
    let (halves, t) = (shared!(halves: f32; 128), tx());
    let (mut current, mut sum) = (0, 0.0);
    *halves.add(t) = *a.add(t);
    sync();
    for tile in 0..tiles {
        if tile + 1 < tiles {
            *halves.add((current ^ 1) * 64 + t) = *a.add((tile + 1) * 64 + t);
        }
        for k in 0..64 {
            sum += *halves.add(current * 64 + k);
        }
        sync();
        current ^= 1;
    }
    *out.add(global()) = sum;
}

// cuq: block = (8, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn register_tiles(a: *const f32, c: *mut f32, n: usize) {
    let tile = shared!(tile: [f32; 32]; 8);
    let mut sums = [[0.0; 4]; 4];
    for start in (0..n).step_by(8) {
        for k in 0..4 {
            (*tile.add(ty()))[tx() * 4 + k] = *a.add((start + ty()) * n + bx() * 32 + tx() * 4 + k);
        }
        sync();
        for (row, sum) in sums.iter_mut().enumerate() {
            for (col, value) in sum.iter_mut().enumerate() {
                *value += (*tile.add(row))[ty() * 4 + col];
            }
        }
        sync();
    }
    for row in 0..4 {
        for col in 0..4 {
            let (y, x) = (by() * 32 + ty() * 4 + row, bx() * 32 + tx() * 4 + col);
            if y < n && x < n {
                *c.add(y * n + x) = sums[row][col];
            }
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bodies_any_block(positions: *const f32, forces: *mut f32, n: usize) {
    let (tile, mut force) = (shared!(tile: f32; 1024), 0.0);
    let mut next = tx();
    while next - tx() < n {
        *tile.add(tx()) = if next < n { *positions.add(next) } else { 0.0 };
        sync();
        force += (0..block_width()).map(|k| *tile.add(k)).sum::<f32>();
        sync();
        next += block_width();
    }
    *forces.add(global()) = force;
}
