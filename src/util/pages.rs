//! A large zeroed block of memory. Where the system allows, only the pages that are written take physical memory.

#[cfg(not(target_family = "wasm"))]
pub(crate) use self::mapped::Pages;
#[cfg(target_family = "wasm")]
pub(crate) use self::plain::Pages;

/// The size of a huge page in bytes. Mapped blocks are rounded up to a multiple of it.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

#[cfg(not(target_family = "wasm"))]
mod mapped {
    use memmap2::{MmapMut, MmapOptions};

    use super::HUGE_PAGE;

    /// Huge pages are requested only above this size. For a smaller block, zeroing whole huge pages is not worthwhile.
    #[cfg(target_os = "linux")]
    const MIN_HUGE_BYTES: usize = 4 * HUGE_PAGE;

    /// An anonymous memory mapping. It requests huge pages, because the page fault on a small page costs several times
    /// as much as computing the values on it.
    pub(crate) struct Pages(MmapMut);

    impl Pages {
        /// Maps at least `bytes` bytes, or returns `None` if the system refuses.
        pub(crate) fn new(bytes: usize) -> Option<Self> {
            let bytes = bytes.checked_next_multiple_of(HUGE_PAGE)?;
            let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().ok()?;
            #[cfg(target_os = "linux")]
            if bytes > MIN_HUGE_BYTES {
                _ = memory.advise(memmap2::Advice::HugePage);
            }
            Some(Self(memory))
        }

        pub(crate) fn values<T: bytemuck::Pod>(&self) -> &[T] {
            bytemuck::cast_slice(&self.0)
        }

        pub(crate) fn values_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
            bytemuck::cast_slice_mut(&mut self.0)
        }
    }
}

/// A heap allocation instead, because WebAssembly has no memory mappings.
#[cfg(target_family = "wasm")]
mod plain {
    pub(crate) struct Pages(Vec<u64>);

    impl Pages {
        pub(crate) fn new(bytes: usize) -> Option<Self> {
            bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(size_of::<u64>())).ok().map(Self)
        }

        pub(crate) fn values<T: bytemuck::Pod>(&self) -> &[T] {
            bytemuck::cast_slice(&self.0)
        }

        pub(crate) fn values_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
            bytemuck::cast_slice_mut(&mut self.0)
        }
    }
}
