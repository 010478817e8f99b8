//! Correct pipelines, each of a different shape.
// cuq: target = sm_90
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

macro_rules! shared {
    ($name:literal, $bytes:literal) => {{
        let p;
        asm!(concat!(".shared .align 128 .b8 ", $name, "[", $bytes, "];"), concat!("cvta.shared.u64 {}, ", $name, ";"), out(reg64) p);
        p
    }};
}

macro_rules! helpers {
    ($(fn $name:ident($($parameter:ident: $kind:ty),*) $body:block)*) => {
        $(#[inline(always)] unsafe fn $name($($parameter: $kind),*) { unsafe { $body } })*
    };
}

helpers! {
    fn copy(to: *mut u32, from: *const u32) { asm!("cp.async.cg.shared.global [{}], [{}], 16;", in(reg32) window(to), in(reg64) from) }
    fn commit() { asm!("cp.async.commit_group;") }
    fn init(bar: *mut u64, count: u32) { asm!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) window(bar), in(reg32) count) }
    fn invalidate(bar: *mut u64) { asm!("mbarrier.inval.shared::cta.b64 [{}];", in(reg32) window(bar)) }
    fn arrive(bar: *mut u64) { asm!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) window(bar)) }
    fn arrive_expecting(bar: *mut u64, bytes: u32) {
        asm!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) window(bar), in(reg32) bytes)
    }
    fn arrive_after_copies(bar: *mut u64) { asm!("cp.async.mbarrier.arrive.noinc.shared.b64 [{}];", in(reg32) window(bar)) }
    fn arrive_at_peer(bar: *mut u64, peer: u32) {
        asm!(
            "{{ .reg .b32 a; mapa.shared::cluster.u32 a, {}, {}; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }}",
            in(reg32) window(bar), in(reg32) peer,
        )
    }
    fn wait(bar: *mut u64, parity: usize) { while !attempt(bar, parity) {} }
    fn bulk_load(to: *mut u32, from: *const u32, bytes: u32, bar: *mut u64) {
        asm!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
            in(reg32) window(to), in(reg64) from, in(reg32) bytes, in(reg32) window(bar),
        )
    }
    fn bulk_store(to: *mut u32, from: *const u32, bytes: u32) {
        asm!("cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {};", in(reg64) to, in(reg32) window(from), in(reg32) bytes);
        asm!("cp.async.bulk.commit_group;")
    }
    fn arrive_relaxed(bar: *mut u64) { asm!("mbarrier.arrive.relaxed.cta.shared::cta.b64 _, [{}];", in(reg32) window(bar)) }
    fn expect(bar: *mut u64, bytes: u32) { asm!("mbarrier.expect_tx.shared::cta.b64 [{}], {};", in(reg32) window(bar), in(reg32) bytes) }
    fn multicast(to: *mut u32, from: *const u32, bytes: u32, bar: *mut u64) {
        asm!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [{}], [{}], {}, [{}], {};",
            in(reg32) window(to), in(reg64) from, in(reg32) bytes, in(reg32) window(bar), in(reg16) 3u16,
        )
    }
    fn sync_warp() { asm!("bar.warp.sync 0xffffffff;") }
    fn store_at_peer(to: *mut u32, peer: usize, value: u32) {
        asm!("{{ .reg .b32 a; mapa.shared::cluster.u32 a, {}, {}; st.shared::cluster.u32 [a], {}; }}", in(reg32) window(to), in(reg32) peer as u32, in(reg32) value)
    }
    fn proxy_fence() { asm!("fence.proxy.async.shared::cta;") }
    fn cluster_sync() { asm!("barrier.cluster.arrive;", "barrier.cluster.wait;") }
    fn bar_sync(number: usize, threads: u32) { asm!("bar.sync {}, {};", in(reg32) number as u32, in(reg32) threads) }
    fn bar_arrive(number: usize, threads: u32) { asm!("bar.arrive {}, {};", in(reg32) number as u32, in(reg32) threads) }
}

#[inline(always)]
unsafe fn attempt(bar: *mut u64, parity: usize) -> bool {
    let done: u32;
    unsafe {
        asm!(
            "{{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
            in(reg32) window(bar), in(reg32) parity as u32, out(reg32) done,
        );
    }
    done != 0
}

#[inline(always)]
fn window<T>(p: *const T) -> u32 {
    let address: u64;
    unsafe { asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) p, options(pure, nomem, nostack)) };
    address as u32
}

#[inline(always)]
fn place() -> (usize, usize) {
    unsafe { (_thread_idx_x() as usize, _block_idx_x() as usize) }
}

#[derive(Clone, Copy, Default)]
struct Position<const STAGES: usize> {
    stage: usize,
    phase: usize,
}

impl<const STAGES: usize> Position<STAGES> {
    fn advance(&mut self) {
        self.stage += 1;
        if self.stage == STAGES {
            (self.stage, self.phase) = (0, self.phase ^ 1);
        }
    }
}

/// The number of tiles comes from memory.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn loaded_length(src: *const u32, dst: *mut u32, lengths: *const u32) {
    unsafe {
        let (t, b) = place();
        let tiles: *mut u32 = shared!("a", 3072);
        let n = *lengths.add(b) as usize;
        for s in 0..2 {
            if s < n {
                copy(tiles.add(s * 256 + t * 4), src.add(s * 256 + t * 4));
            }
            commit();
        }
        let mut sum = 0;
        for i in 0..n {
            asm!("cp.async.wait_group 1;");
            _syncthreads();
            if i + 2 < n {
                copy(tiles.add((i + 2) % 3 * 256 + t * 4), src.add((i + 2) * 256 + t * 4));
            }
            commit();
            sum ^= *tiles.add(i % 3 * 256 + 255 - t);
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// The last copy is shorter, and the mbarrier is invalidated at the end.
// cuq: block = 64
// cuq: requires n % 4 == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn short_last_tile(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (tile, bar): (*mut u32, *mut u64) = (shared!("d", 256), shared!("e", 8));
        if t == 0 {
            init(bar, 1);
        }
        _syncthreads();
        let (mut sum, mut phase) = (0, 0);
        for first in (0..n).step_by(64) {
            let count = (n - first).min(64);
            if t == 0 {
                arrive_expecting(bar, count as u32 * 4);
                bulk_load(tile, src.add(first), count as u32 * 4, bar);
            }
            wait(bar, phase);
            phase ^= 1;
            if t < count {
                sum ^= *tile.add(count - 1 - t);
            }
            proxy_fence();
            _syncthreads();
        }
        if t == 0 {
            invalidate(bar);
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// Each thread refills the words that it has just read, with no barrier.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn own_words(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let words: *mut u32 = shared!("h", 2048);
        for s in 0..2 {
            copy(words.add(s * 256 + t * 4), src.add(s * 256 + t * 4));
            commit();
        }
        let (mut sum, mut stage) = (0, 0);
        for i in 0..n {
            asm!("cp.async.wait_group 1;");
            sum ^= *words.add(stage * 256 + t * 4 + 1);
            copy(words.add(stage * 256 + t * 4), src.add((i + 2) * 256 + t * 4));
            commit();
            stage = 1 - stage;
        }
        asm!("cp.async.wait_all;");
        *dst.add(b * 64 + t) = sum;
    }
}

/// Tiles are dealt out to the blocks, which fetch one ahead.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn grid_stride_ring(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (tiles, bars): (*mut u32, *mut u64) = (shared!("w", 512), shared!("x", 16));
        if t < 2 {
            init(bars.add(t), 1);
        }
        _syncthreads();
        let fetch = |tile: usize, buffer: usize| {
            arrive_expecting(bars.add(buffer), 256);
            bulk_load(tiles.add(buffer * 64), src.add(tile * 64), 256, bars.add(buffer));
        };
        let (mut tile, step, mut i) = (b, _grid_dim_x() as usize, 0);
        if t == 0 && tile < n {
            fetch(tile, 0);
        }
        while tile < n {
            if t == 0 && tile + step < n {
                fetch(tile + step, (i + 1) % 2);
            }
            wait(bars.add(i % 2), i / 2 % 2);
            *dst.add(tile * 64 + t) = *tiles.add(i % 2 * 64 + 63 - t);
            proxy_fence();
            _syncthreads();
            (tile, i) = (tile + step, i + 1);
        }
    }
}

/// Two halves of the block take turns at one buffer.
// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ping_pong(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (scratch, half): (*mut u32, usize) = (shared!("p", 256), t / 64);
        if half == 1 {
            bar_arrive(1, 128);
        }
        let mut sum = 0;
        for i in 0..n {
            bar_sync(1 + half, 128);
            *scratch.add(t % 64) = *src.add(i * 128 + t);
            bar_sync(3 + half, 64);
            sum ^= *scratch.add(63 - t % 64);
            bar_arrive(2 - half, 128);
        }
        *dst.add(b * 128 + t) = sum;
    }
}

/// A buffer is refilled once the store before the last has read it.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_stores_in_flight(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let tiles: *mut u32 = shared!("q", 512);
        for i in 0..n {
            if t == 0 && i >= 2 {
                asm!("cp.async.bulk.wait_group.read 1;");
            }
            _syncthreads();
            *tiles.add(i % 2 * 64 + t) = *src.add(i * 64 + t);
            proxy_fence();
            _syncthreads();
            if t == 0 {
                bulk_store(dst.add((b * n + i) * 64), tiles.add(i % 2 * 64), 256);
            }
        }
        if t == 0 {
            asm!("cp.async.bulk.wait_group 0;");
        }
    }
}

/// A warp of `cp.async` feeds another through mbarriers.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn copies_arrive(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) = (shared!("r", 1024), shared!("s", 16), shared!("t", 16));
        if t < 2 {
            init(full.add(t), 32);
            init(empty.add(t), 32);
        }
        _syncthreads();
        let mut sum = 0;
        for i in 0..n {
            if t < 32 {
                if i >= 2 {
                    wait(empty.add(i % 2), (i / 2 - 1) % 2);
                }
                copy(ring.add(i % 2 * 128 + t * 4), src.add(i * 128 + t * 4));
                arrive_after_copies(full.add(i % 2));
            } else {
                wait(full.add(i % 2), i / 2 % 2);
                sum ^= *ring.add(i % 2 * 128 + 127 - t);
                arrive(empty.add(i % 2));
            }
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// Each block of four holds a quarter of the bins.
// cuq: block = 64
// cuq: cluster = 4
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn cluster_histogram(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let bins: *mut u32 = shared!("u", 256);
        *bins.add(t) = 0;
        cluster_sync();
        for i in 0..n {
            let key = *src.add((b * n + i) * 64 + t) % 256;
            asm!(
                "{{ .reg .b32 a; mapa.shared::cluster.u32 a, {}, {}; red.relaxed.cluster.shared::cluster.add.u32 [a], 1; }}",
                in(reg32) window(bins.add(key as usize % 64)), in(reg32) key / 64,
            );
        }
        cluster_sync();
        *dst.add(b * 64 + t) = *bins.add(t);
    }
}

/// A pipeline starts afresh for each output tile.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tile_after_tile(src: *const u32, dst: *mut u32, tiles: usize, n: usize) {
    unsafe {
        let (t, b) = place();
        let stages: *mut u32 = shared!("v", 2048);
        let mut tile = b;
        while tile < tiles {
            copy(stages.add(t * 4), src.add(t * 4));
            commit();
            let mut sum = 0;
            for i in 0..n {
                asm!("cp.async.wait_group 0;");
                _syncthreads();
                copy(stages.add((i + 1) % 2 * 256 + t * 4), src.add((i + 1) * 256 + t * 4));
                commit();
                sum ^= *stages.add(i % 2 * 256 + 255 - t);
            }
            asm!("cp.async.wait_group 0;");
            _syncthreads();
            *dst.add(tile * 64 + t) = sum;
            tile += _grid_dim_x() as usize;
        }
    }
}

/// Two threads each arrive at one block of the pair, at two mbarriers by turns.
// cuq: block = 32
// cuq: cluster = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn thread_for_each_peer(n: usize) {
    unsafe {
        let (t, _) = place();
        let (even, odd): (*mut u64, *mut u64) = (shared!("y", 8), shared!("z", 8));
        if t == 0 {
            init(even, 2);
            init(odd, 2);
        }
        cluster_sync();
        for i in 0..n {
            if t < 2 && i % 2 == 0 {
                arrive_at_peer(even, t as u32);
            } else if t < 2 {
                arrive_at_peer(odd, t as u32);
            }
            if i % 2 == 0 { wait(even, i / 2 % 2) } else { wait(odd, i / 2 % 2) }
            cluster_sync();
        }
    }
}

/// Rows beyond the matrix are left out of a swizzled tile.
// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guarded_swizzle(src: *const u32, dst: *mut u32, rows: usize) {
    unsafe {
        let (t, b) = place();
        let tile: *mut u32 = shared!("i", 8192);
        for chunk in (t..512).step_by(128) {
            let (row, column) = (chunk / 8, chunk % 8);
            if b * 64 + row < rows {
                copy(tile.add(row * 32 + (column ^ row % 8) * 4), src.add(chunk * 4));
            }
        }
        asm!("cp.async.wait_all;");
        _syncthreads();
        *dst.add(b * 128 + t) = *tile.add(t);
    }
}

/// The ring goes on from one output tile to the next, each of another length. The producer drains it.
// cuq: block = 96
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn persistent(src: *const u32, dst: *mut u32, n: usize, tiles: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) =
            (shared!("persistent_ring", 512), shared!("persistent_full", 16), shared!("persistent_empty", 16));
        if t == 0 {
            for s in 0..2 {
                init(full.add(s), 1);
                init(empty.add(s), 64);
            }
        }
        _syncthreads();
        let mut at = Position::<2>::default();
        if t == 64 {
            for tile in (b..tiles).step_by(_grid_dim_x() as usize) {
                for k in 0..=tile {
                    wait(empty.add(at.stage), at.phase ^ 1);
                    arrive_expecting(full.add(at.stage), 256);
                    bulk_load(ring.add(at.stage * 64), src.add(k * 64), 256, full.add(at.stage));
                    at.advance();
                }
            }
            for _ in 0..2 {
                wait(empty.add(at.stage), at.phase ^ 1);
                at.advance();
            }
        } else if t < 64 {
            for tile in (b..tiles).step_by(_grid_dim_x() as usize) {
                let mut sum = 0;
                for _ in 0..=tile {
                    wait(full.add(at.stage), at.phase);
                    sum ^= *ring.add(at.stage * 64 + 63 - t);
                    proxy_fence();
                    arrive(empty.add(at.stage));
                    at.advance();
                }
                *dst.add(tile * 64 + t) = sum;
            }
        }
    }
}

/// The thread that initialises the ring also says that it is empty.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn primed_by_one(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) =
            (shared!("primed_by_one_ring", 256), shared!("primed_by_one_full", 16), shared!("primed_by_one_empty", 16));
        if t == 0 {
            for s in 0..2 {
                init(full.add(s), 32);
                init(empty.add(s), 1);
                arrive(empty.add(s));
            }
        }
        _syncthreads();
        for i in 0..n {
            let (s, phase) = (i % 2, i / 2 % 2);
            if t < 32 {
                wait(empty.add(s), phase);
                *ring.add(s * 32 + t) = *src.add(i * 32 + t);
                arrive(full.add(s));
            } else {
                wait(full.add(s), phase);
                *dst.add((b * n + i) * 32 + t - 32) = *ring.add(s * 32 + 63 - t);
                sync_warp();
                if t == 32 {
                    arrive(empty.add(s));
                }
            }
        }
    }
}

/// One thread adds the bytes of its copy, and then all arrive.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn all_arrive(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (tile, bar): (*mut u32, *mut u64) = (shared!("all_arrive_ring", 256), shared!("all_arrive_full", 8));
        if t == 0 {
            init(bar, 64);
        }
        _syncthreads();
        let mut sum = 0;
        for i in 0..n {
            if t == 0 {
                bulk_load(tile, src.add(i * 64), 256, bar);
                expect(bar, 256);
            }
            arrive(bar);
            wait(bar, i & 1);
            sum ^= *tile.add(63 - t);
            proxy_fence();
            _syncthreads();
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// A fence stands in for a release.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn fenced_arrival(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) = (
            shared!("fenced_arrival_ring", 256),
            shared!("fenced_arrival_full", 16),
            shared!("fenced_arrival_empty", 16),
        );
        if t < 2 {
            init(full.add(t), 32);
            init(empty.add(t), 32);
        }
        _syncthreads();
        let mut sum = 0;
        for i in 0..n {
            if t < 32 {
                wait(empty.add(i % 2), i / 2 % 2 ^ 1);
                *ring.add(i % 2 * 32 + t) = *src.add(i * 32 + t);
                asm!("fence.acq_rel.cta;");
                arrive_relaxed(full.add(i % 2));
            } else {
                wait(full.add(i % 2), i / 2 % 2);
                sum ^= *ring.add(i % 2 * 32 + 63 - t);
                arrive(empty.add(i % 2));
            }
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// There are no empty groups, so the last waits leave fewer in flight.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shrinking_wait(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let ring: *mut u32 = shared!("shrinking_wait_ring", 4096);
        let fetch = |i: usize| {
            copy(ring.add(i % 4 * 256 + t * 4), src.add(i * 256 + t * 4));
            commit();
        };
        for i in 0..n.min(3) {
            fetch(i);
        }
        let mut sum = 0;
        for i in 0..n {
            match n - 1 - i {
                0 => asm!("cp.async.wait_group 0;"),
                1 => asm!("cp.async.wait_group 1;"),
                _ => asm!("cp.async.wait_group 2;"),
            }
            _syncthreads();
            if i + 3 < n {
                fetch(i + 3);
            }
            sum ^= *ring.add(i % 4 * 256 + 255 - t);
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// One block loads for both.
// cuq: block = 64
// cuq: cluster = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn leader_multicasts(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full): (*mut u32, *mut u64) =
            (shared!("leader_multicasts_ring", 512), shared!("leader_multicasts_full", 16));
        if t == 0 {
            init(full, 1);
            init(full.add(1), 1);
        }
        cluster_sync();
        let mut sum = 0;
        for i in 0..n {
            if t == 0 {
                arrive_expecting(full.add(i % 2), 256);
                if b % 2 == 0 {
                    multicast(ring.add(i % 2 * 64), src.add(i * 64), 256, full.add(i % 2));
                }
            }
            wait(full.add(i % 2), i / 2 % 2);
            sum ^= *ring.add(i % 2 * 64 + 63 - t);
            proxy_fence();
            cluster_sync();
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// A loop of one thread fills the ring, and that thread refills it between its own turns.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn filled_by_a_loop(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) = (
            shared!("filled_by_a_loop_ring", 512),
            shared!("filled_by_a_loop_full", 16),
            shared!("filled_by_a_loop_empty", 16),
        );
        if t == 0 {
            for s in 0..2 {
                init(full.add(s), 1);
                init(empty.add(s), 2);
            }
        }
        _syncthreads();
        let count = n.div_ceil(64);
        let fetch = |i: usize| {
            arrive_expecting(full.add(i & 1), 256);
            bulk_load(ring.add((i & 1) * 64), src.add(i * 64), 256, full.add(i & 1));
        };
        if t == 0 {
            let mut i = 0;
            while i < 2 && i < count {
                fetch(i);
                i += 1;
            }
        }
        let (mut sum, mut i) = (0, 0);
        loop {
            if i == count {
                break;
            }
            wait(full.add(i & 1), i >> 1 & 1);
            sum ^= *ring.add((i & 1) * 64 + 63 - t);
            proxy_fence();
            sync_warp();
            if t % 32 == 0 {
                arrive(empty.add(i & 1));
            }
            if t == 0 && i + 2 < count {
                wait(empty.add(i & 1), i >> 1 & 1);
                fetch(i + 2);
            }
            i += 1;
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// An inner loop goes through the stages, and the last round is cut short.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stage_by_stage(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) = (
            shared!("stage_by_stage_ring", 384),
            shared!("stage_by_stage_full", 24),
            shared!("stage_by_stage_empty", 24),
        );
        if t < 3 {
            init(full.add(t), 32);
            init(empty.add(t), 32);
        }
        _syncthreads();
        let (mut sum, mut phase) = (0, 0);
        for first in (0..n).step_by(3) {
            for s in 0..3 {
                if first + s >= n {
                    break;
                }
                if t < 32 {
                    wait(empty.add(s), phase ^ 1);
                    *ring.add(s * 32 + t) = *src.add((first + s) * 32 + t);
                    arrive(full.add(s));
                } else {
                    wait(full.add(s), phase);
                    sum ^= *ring.add(s * 32 + 63 - t);
                    arrive(empty.add(s));
                }
            }
            phase ^= 1;
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// An inner loop fetches as far ahead as the ring allows.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn fetching_ahead(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full): (*mut u32, *mut u64) =
            (shared!("fetching_ahead_ring", 3072), shared!("fetching_ahead_full", 24));
        if t < 3 {
            init(full.add(t), 64);
        }
        _syncthreads();
        let (mut sum, mut fetched) = (0, 0);
        for i in 0..n {
            while fetched < n && fetched < i + 3 {
                copy(ring.add(fetched % 3 * 256 + t * 4), src.add(fetched * 256 + t * 4));
                arrive_after_copies(full.add(fetched % 3));
                fetched += 1;
            }
            wait(full.add(i % 3), i / 3 % 2);
            sum ^= *ring.add(i % 3 * 256 + 255 - t);
            _syncthreads();
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// Both roles skip the tiles that a mask in memory leaves out.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn masked_tiles(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) =
            (shared!("masked_tiles_ring", 256), shared!("masked_tiles_full", 16), shared!("masked_tiles_empty", 16));
        if t < 2 {
            init(full.add(t), 32);
            init(empty.add(t), 32);
        }
        _syncthreads();
        let mut at = Position::<2>::default();
        if t < 32 {
            for i in 0..n {
                let value = *src.add(i * 32);
                if value == 0 {
                    continue;
                }
                wait(empty.add(at.stage), at.phase ^ 1);
                *ring.add(at.stage * 32 + t) = value;
                arrive(full.add(at.stage));
                at.advance();
            }
        } else {
            let mut sum = 0;
            for i in 0..n {
                if *src.add(i * 32) == 0 {
                    continue;
                }
                wait(full.add(at.stage), at.phase);
                sum ^= *ring.add(at.stage * 32 + 63 - t);
                arrive(empty.add(at.stage));
                at.advance();
            }
            *dst.add(b * 64 + t) = sum;
        }
    }
}

/// Inner loops copy and read, and the two buffers are swapped.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn strided_copies(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let ring: *mut u32 = shared!("strided_copies_ring", 8192);
        let (mut current, mut next) = (ring, ring.add(1024));
        let fetch = |to: *mut u32, first: usize| {
            let mut at = t * 4;
            while at < 1024 && first + at < n {
                copy(to.add(at), src.add(first + at));
                at += 256;
            }
            commit();
        };
        let (mut first, stride, mut sum) = (b * 1024, _grid_dim_x() as usize * 1024, 0);
        fetch(current, first);
        while first < n {
            fetch(next, first + stride);
            asm!("cp.async.wait_group 1;");
            _syncthreads();
            for at in (t..1024.min(n - first)).step_by(64) {
                sum ^= *current.add(at);
            }
            _syncthreads();
            core::mem::swap(&mut current, &mut next);
            first += stride;
        }
        *dst.add(b * 64 + t) = sum;
    }
}

/// Pairs of blocks in a grid of two dimensions hand values to each other.
// cuq: block = 64
// cuq: cluster = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn cluster_rows(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (slots, full): (*mut u32, *mut u64) = (shared!("cluster_rows_ring", 512), shared!("cluster_rows_full", 16));
        let row = _block_idx_y() as usize * _grid_dim_x() as usize + b;
        if t == 0 {
            init(full, 64);
            init(full.add(1), 64);
        }
        cluster_sync();
        let mut value = *src.add(row * 64 + t);
        for i in 0..n {
            store_at_peer(slots.add(i % 2 * 64 + t), b % 2 ^ 1, value);
            arrive_at_peer(full.add(i % 2), b as u32 % 2 ^ 1);
            wait(full.add(i % 2), i / 2 % 2);
            value ^= *slots.add(i % 2 * 64 + 63 - t);
            _syncthreads();
        }
        cluster_sync();
        *dst.add(row * 64 + t) = value;
    }
}

/// Two warps take every other tile.
// cuq: block = 96
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn alternate_consumers(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) = (
            shared!("alternate_consumers_ring", 512),
            shared!("alternate_consumers_full", 32),
            shared!("alternate_consumers_empty", 32),
        );
        if t < 4 {
            init(full.add(t), 1);
            init(empty.add(t), 32);
        }
        _syncthreads();
        if t == 64 {
            for i in 0..n {
                wait(empty.add(i % 4), i / 4 % 2 ^ 1);
                arrive_expecting(full.add(i % 4), 128);
                bulk_load(ring.add(i % 4 * 32), src.add(i * 32), 128, full.add(i % 4));
            }
        } else if t < 64 {
            let mut sum = 0;
            for i in (t / 32..n).step_by(2) {
                wait(full.add(i % 4), i / 4 % 2);
                sum ^= *ring.add(i % 4 * 32 + 31 - t % 32);
                proxy_fence();
                arrive(empty.add(i % 4));
            }
            *dst.add(b * 64 + t) = sum;
        }
    }
}

/// The consumer tries once, and waits later only if that failed.
// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn peeking(src: *const u32, dst: *mut u32, n: usize) {
    unsafe {
        let (t, b) = place();
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64) =
            (shared!("peeking_ring", 256), shared!("peeking_full", 16), shared!("peeking_empty", 16));
        if t < 2 {
            init(full.add(t), 32);
            init(empty.add(t), 32);
        }
        _syncthreads();
        let mut sum = 0u32;
        for i in 0..n {
            if t < 32 {
                wait(empty.add(i % 2), i / 2 % 2 ^ 1);
                *ring.add(i % 2 * 32 + t) = *src.add(i * 32 + t);
                arrive(full.add(i % 2));
            } else {
                let ready = attempt(full.add(i % 2), i / 2 % 2);
                sum ^= *src.add(i);
                if !ready {
                    wait(full.add(i % 2), i / 2 % 2);
                }
                sum ^= *ring.add(i % 2 * 32 + 63 - t);
                arrive(empty.add(i % 2));
            }
        }
        *dst.add(b * 64 + t) = sum;
    }
}
