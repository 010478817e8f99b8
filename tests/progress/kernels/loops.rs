//! Loops that wait for nobody.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unused)]

mod common;
use common::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn grid_stride_proved(out: *mut u32, n: usize) {
    unsafe {
        let mut i = index();
        while i < n {
            *out.add(i) += 1;
            i += _grid_dim_x() as usize * _block_dim_x() as usize;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ranges_proved(out: *mut u32, xs: *const u32, n: u32, m: i32) {
    unsafe {
        let mut sum = 0u32;
        for i in (0..n).rev() {
            for j in 1..=m {
                sum = sum.wrapping_add(*xs.add(i as usize) ^ j as u32);
            }
        }
        for i in (0..n).step_by(4) {
            sum ^= *xs.add(i as usize);
        }
        *out.add(index()) = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn iterator_proved(out: *mut u32, xs: *const u32, n: u32) {
    unsafe {
        *out.add(index()) = core::slice::from_raw_parts(xs, n as usize).iter().fold(0, |a, x| a ^ x);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rows_proved(out: *mut u32, starts: *const u32, xs: *const u32) {
    unsafe {
        let mut sum = 0u32;
        for k in *starts.add(index())..*starts.add(index() + 1) {
            sum = sum.wrapping_add(*xs.add(k as usize));
        }
        *out.add(index()) = sum;
    }
}

// cuq: grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halving_proved(out: *mut u32) {
    unsafe {
        let mut stride = _block_dim_x() as usize / 2;
        while stride > 0 {
            if thread() < stride {
                *out.add(thread()) += *out.add(thread() + stride);
            }
            _syncthreads();
            stride >>= 1;
        }
    }
}

// cuq: grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn doubling_proved(out: *mut u32) {
    unsafe {
        let mut stride = 1;
        while stride < _block_dim_x() {
            let left = if thread() >= stride as usize { *out.add(thread() - stride as usize) } else { 0 };
            _syncthreads();
            *out.add(thread()) += left;
            _syncthreads();
            stride <<= 1;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bisection_proved(out: *mut u32, xs: *const u32, n: usize, key: u32) {
    unsafe {
        let (mut low, mut high) = (0, n);
        while low < high {
            let middle = low + (high - low) / 2;
            if *xs.add(middle) < key { low = middle + 1 } else { high = middle }
        }
        *out.add(index()) = low as u32;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bisection_hangs(out: *mut u32, xs: *const u32, n: usize, key: u32) {
    unsafe {
        let (mut low, mut high) = (0, n);
        while low < high {
            let middle = low + (high - low) / 2;
            if *xs.add(middle) <= key { low = middle } else { high = middle }
        }
        *out.add(index()) = low as u32;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn euclid_proved(out: *mut u32, b: u32) {
    unsafe {
        let (mut a, mut b) = (index() as u32, b);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        *out.add(index()) = a;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn set_bits_proved(out: *mut u32) {
    unsafe {
        let (mut bits, mut count) = (*out.add(index()), 0);
        while bits != 0 {
            bits &= bits - 1;
            count += 1;
        }
        *out.add(index()) = count;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn escape_proved(out: *mut u32, c: f32, most: u32) {
    unsafe {
        let (mut z, mut steps) = (0.0f32, 0);
        while z * z < 4.0 && steps < most {
            z = z * z + c;
            steps += 1;
        }
        *out.add(index()) = steps;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn byte_counter_hangs(out: *mut u32, xs: *const u32) {
    unsafe {
        let (mut bin, mut sum) = (0u8, 0u32);
        while (bin as u32) < 256 {
            sum = sum.wrapping_add(*xs.add(bin as usize));
            bin += 1;
        }
        *out.add(index()) = sum;
    }
}

// cuq: requires n <= 1000
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn short_counter_hangs(out: *mut u32, n: u32) {
    unsafe {
        let (mut k, mut sum) = (0u8, 0u32);
        while (k as u32) < n {
            sum = sum.wrapping_mul(3).wrapping_add(k as u32);
            k += 1;
        }
        *out.add(index()) = sum;
    }
}

// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halving_to_zero_hangs(out: *mut u32) {
    unsafe {
        let mut stride = 32i32;
        while stride >= 0 {
            if (thread() as i32) < stride {
                *out.add(thread()) += *out.add(thread() + stride as usize);
            }
            _syncthreads();
            stride /= 2;
        }
    }
}

// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn doubling_zero_hangs(out: *mut u32) {
    unsafe {
        let mut stride = thread();
        while stride < 64 {
            *out.add(thread()) += 1;
            stride *= 2;
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn zero_stride_hangs(out: *mut u32, xs: *const u32, n: usize) {
    unsafe {
        let (mut i, mut sum) = (thread(), 0u32);
        while i < n {
            sum = sum.wrapping_add(*xs.add(i));
            i += _block_dim_x() as usize / 64;
        }
        *out.add(index()) = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn continue_skips_step_may_hang(out: *mut u32, xs: *const u32, n: usize) {
    unsafe {
        let (mut i, mut sum) = (0, 0u32);
        while i < n {
            if *xs.add(i) == 0 {
                continue;
            }
            sum = sum.wrapping_add(*xs.add(i));
            i += 1;
        }
        *out.add(index()) = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn odd_start_unproved(out: *mut u32) {
    unsafe {
        let (mut left, mut sum) = (thread() as u32, 0u32);
        while left != 0 {
            sum = sum.wrapping_add(left);
            left = left.wrapping_sub(2);
        }
        *out.add(index()) = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn step_argument_unproved(out: *mut u32, n: u32, step: u32) {
    unsafe {
        let (mut k, mut sum) = (0, 0u32);
        while k < n {
            sum ^= k;
            k += step;
        }
        *out.add(index()) = sum;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn parents_unproved(out: *mut u32, parent: *const u32) {
    unsafe {
        let mut node = index() as u32;
        while *parent.add(node as usize) != node {
            node = *parent.add(node as usize);
        }
        *out.add(index()) = node;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn continue_skips_next_job_hangs(out: *mut u32, next: &AtomicU32, n: u32) {
    unsafe {
        let mut job = next.fetch_add(1, Relaxed);
        while job < n {
            if job % 7 == 6 {
                continue;
            }
            *out.add(job as usize) = 1;
            job = next.fetch_add(1, Relaxed);
        }
    }
}

// cuq: block = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_byte_counter_hangs(out: *mut u32, xs: *const u32, n: u32) {
    unsafe {
        let (mut k, mut sum) = (thread() as u16, 0);
        while (k as u32) < n {
            sum ^= *xs.add(k as usize);
            k += 32;
        }
        *out.add(index()) = sum;
    }
}
