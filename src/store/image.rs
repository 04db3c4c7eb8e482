//! A row's bytes on the heap, behind eight bytes where a `Box<[u8]>` takes sixteen.

use std::num::NonZeroU64;
use std::ops::Deref;
use std::ptr;

const LENGTH_BITS: u32 = 16;
/// In place of the length, says that the allocation begins with it.
const LONG: usize = (1 << LENGTH_BITS) - 1;
const PREFIX_BYTES: usize = size_of::<usize>();

/// The address of a leaked `Box<[u8]>` that it owns, and below that its length. Linux hands out addresses of more
/// than 48 bits only to a process that asks for them.
pub(super) struct Image(NonZeroU64);

impl Image {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        let boxed: Box<[u8]> = match bytes.len() {
            ..LONG => bytes.into(),
            length => [&length.to_ne_bytes(), bytes].concat().into(),
        };
        let address = Box::into_raw(boxed).expose_provenance() as u64;
        assert!(address >> (u64::BITS - LENGTH_BITS) == 0, "an address has at most 48 bits");
        Self(NonZeroU64::new(address << LENGTH_BITS | bytes.len().min(LONG) as u64).expect("no address is zero"))
    }

    /// The box, and where in it the image begins.
    #[inline(always)]
    fn allocation(&self) -> (*mut [u8], usize) {
        let start = ptr::with_exposed_provenance_mut::<u8>((self.0.get() >> LENGTH_BITS) as usize);
        match self.0.get() as usize & LONG {
            LONG => {
                // SAFETY: `new` began this box with the length, and it lives as long as `self`.
                let length = unsafe { start.cast::<usize>().read_unaligned() };
                (ptr::slice_from_raw_parts_mut(start, PREFIX_BYTES + length), PREFIX_BYTES)
            }
            length => (ptr::slice_from_raw_parts_mut(start, length), 0),
        }
    }

    /// What the allocator sets aside for it: there are four sizes to each doubling.
    #[inline]
    pub fn footprint(&self) -> usize {
        let step = (self.len().next_power_of_two() / 8).clamp(8, 4096);
        (self.len() + step - 1) & !(step - 1)
    }
}

impl Deref for Image {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        let (boxed, start) = self.allocation();
        // SAFETY: it is the box from `new`, which nothing changes, and only `drop` frees.
        let bytes = unsafe { &*boxed };
        &bytes[start..]
    }
}

impl Drop for Image {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is the box from `new`, and `self` is its only owner.
        drop(unsafe { Box::from_raw(self.allocation().0) });
    }
}

impl Default for Image {
    #[inline]
    fn default() -> Self {
        Self::new(&[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_bytes_of_any_length() {
        for length in [0, 1, 191, LONG - 1, LONG, LONG + 1, 1 << 20] {
            let bytes: Vec<u8> = (0..length).map(|at| at as u8).collect();
            assert_eq!(*Image::new(&bytes), *bytes);
        }
        assert_eq!([1, 191, 192, 193].map(|length| Image::new(&vec![0; length]).footprint()), [8, 192, 192, 224]);
    }
}
