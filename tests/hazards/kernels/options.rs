//! Inline assembly with options that promise more or less than it does.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::{asm, nvptx::*};

unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pure_load_of_an_input(a: *mut u32, out: *mut u32) {
    let t = thread();
    let value: u32;
    asm!("ld.u32 {}, [{}];", out(reg32) value, in(reg64) a.add(63 - t), options(pure, nomem));
    _syncthreads();
    *out.add(t) = value;
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pure_load_of_a_tile(out: *mut u32) {
    let t = thread();
    let a: *mut u32;
    asm!(".shared .align 4 .b8 tile[256];", "cvta.shared.u64 {}, tile;", out(reg64) a);
    *a.add(t) = 1;
    _syncthreads();
    let value: u32;
    asm!("ld.u32 {}, [{}];", out(reg32) value, in(reg64) a.add(63 - t), options(pure, nomem));
    *out.add(t) = value;
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pure_load_of_an_own_write(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    let value: u32;
    asm!("ld.u32 {}, [{}];", out(reg32) value, in(reg64) a.add(t), options(pure, nomem));
    *out.add(t) = value;
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn readonly_load(a: *mut u32) {
    let t = thread();
    let value: u32;
    asm!("ld.u32 {}, [{}];", out(reg32) value, in(reg64) a.add(63 - t), options(pure, readonly));
    _syncthreads();
    *a.add(t) = value;
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn readonly_spin(a: *mut u32) {
    let t = thread();
    if t == 0 {
        asm!("st.relaxed.gpu.u32 [{}], 1;", in(reg64) a);
    }
    let mut seen = 0u32;
    while seen == 0 {
        asm!("ld.relaxed.gpu.u32 {}, [{}];", out(reg32) seen, in(reg64) a, options(pure, readonly));
    }
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn nomem_barrier(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    asm!("bar.sync 0;", options(nomem, nostack));
    *out.add(t) = *a.add(t ^ 1);
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn readonly_warp_barrier(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    asm!("bar.warp.sync -1;", options(readonly));
    *out.add(t) = *a.add(t ^ 1);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn honest_barrier(a: *mut u32, out: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    asm!("bar.sync 0;", options(nostack));
    *out.add(t) = *a.add(t ^ 1);
}

// expect: bounded
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn idle_nomem_barrier(a: *mut u32) {
    let t = thread();
    *a.add(t) = 1;
    asm!("bar.sync 0;", options(nomem));
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn readonly_store(a: *mut u32, out: *mut u32) {
    let t = thread();
    asm!("st.u32 [{}], 1;", in(reg64) a.add(t), options(readonly));
    *out.add(t) = *a.add(t);
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn nomem_store_of_a_result(a: *mut u32) {
    let t = thread();
    asm!("st.u32 [{}], 1;", in(reg64) a.add(t), options(nomem));
}

// expect: unknown not-checked
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn nomem_load_of_a_local(a: *mut u32) {
    let t = thread();
    let own = t as u32;
    let value: u32;
    asm!("ld.u32 {}, [{}];", out(reg32) value, in(reg64) &own, options(nomem));
    *a.add(t) = value;
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pure_atomic(a: *mut u32, out: *mut u32) {
    let t = thread();
    let old: u32;
    asm!("atom.add.u32 {}, [{}], 1;", out(reg32) old, in(reg64) a, options(pure, nomem));
    *out.add(t) = old;
}

// expect: bounded compiler-hazard
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pure_shuffle(a: *mut u32) {
    let t = thread();
    let value: u32;
    asm!("shfl.sync.down.b32 {}, {}, 1, 31, -1;", out(reg32) value, in(reg32) t as u32, options(pure, nomem));
    if t < 16 {
        *a.add(t) = value;
    }
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn nomem_shuffle(a: *mut u32) {
    let t = thread();
    let value: u32;
    asm!("shfl.sync.down.b32 {}, {}, 1, 31, -1;", out(reg32) value, in(reg32) t as u32, options(nomem));
    if t < 16 {
        *a.add(t) = value;
    }
}

// expect: unknown not-checked
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unset_output(a: *mut u32) {
    let t = thread();
    let value: u32;
    asm!("{{ .reg .pred p; setp.eq.u32 p, {}, 0; @p mov.u32 {}, 1; }}", in(reg32) t as u32, out(reg32) value);
    if value == 1 {
        *a = 1;
    }
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn preset_output(a: *mut u32) {
    let t = thread();
    let mut value = 0u32;
    asm!("{{ .reg .pred p; setp.eq.u32 p, {}, 0; @p mov.u32 {}, 1; }}", in(reg32) t as u32, inout(reg32) value);
    if value == 1 {
        *a = 1;
    }
}
