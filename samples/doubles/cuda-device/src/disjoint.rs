use crate::ThreadIndex;
use core::marker::PhantomData;

#[repr(C)]
pub struct DisjointSlice<'a, T> {
    ptr: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut T>,
}

impl<T> DisjointSlice<'_, T> {
    pub fn get_mut(&mut self, index: ThreadIndex) -> Option<&mut T> {
        (index.get() < self.len).then(|| unsafe { self.get_unchecked_mut(index.get()) })
    }

    pub unsafe fn get_unchecked_mut(&mut self, index: usize) -> &mut T {
        unsafe { &mut *self.ptr.add(index) }
    }
}
