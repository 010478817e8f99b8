//! Fills a volume with the distance from a corner, one voxel for each thread of a 3-D launch.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn distance_field(voxels: *mut u32, width: u32, height: u32, depth: u32) {
    unsafe {
        let x = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as u32;
        let y = (_block_idx_y() * _block_dim_y() + _thread_idx_y()) as u32;
        let z = (_block_idx_z() * _block_dim_z() + _thread_idx_z()) as u32;
        if x < width && y < height && z < depth {
            let voxel = z * width * height + y * width + x;
            *voxels.add(voxel as usize) = x + y + z;
        }
    }
}
