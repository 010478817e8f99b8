use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

/// Takes no space in MIR: only the type gives the size.
pub struct SharedArray<T, const N: usize>(PhantomData<T>);

impl<T, const N: usize> SharedArray<T, N> {
    pub const UNINIT: Self = Self(PhantomData);
}

impl<T, const N: usize> Index<usize> for SharedArray<T, N> {
    type Output = T;

    #[inline(never)]
    fn index(&self, position: usize) -> &T {
        unimplemented!()
    }
}

impl<T, const N: usize> IndexMut<usize> for SharedArray<T, N> {
    #[inline(never)]
    fn index_mut(&mut self, position: usize) -> &mut T {
        unimplemented!()
    }
}

primitives! {
    fn cvta_generic_to_shared_offset(generic: *const u8) -> u64;
}

pub struct DynamicSharedArray<T>(PhantomData<T>);

impl<T> DynamicSharedArray<T> {
    primitives! {
        fn get() -> *mut T;
        fn offset(bytes: usize) -> *mut T;
    }
}
