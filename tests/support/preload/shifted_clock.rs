//! A library for `LD_PRELOAD` that puts a process's time of day `CLOCK_AHEAD_S` seconds ahead. `clock.rs` builds it.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::sync::LazyLock;

const RTLD_NEXT: isize = -1;
const CLOCK_REALTIME: c_int = 0;

/// A `timespec` begins with its seconds.
type GetTime = unsafe extern "C" fn(c_int, *mut c_long) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> Option<GetTime>;
}

static REAL: LazyLock<(GetTime, c_long)> = LazyLock::new(|| {
    // SAFETY: the name ends in NUL, and libc's function of that name has this type.
    let get_time = unsafe { dlsym(RTLD_NEXT as *mut c_void, c"clock_gettime".as_ptr()) };
    (get_time.unwrap(), std::env::var("CLOCK_AHEAD_S").unwrap().parse().unwrap())
});

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: c_int, seconds: *mut c_long) -> c_int {
    let (get_time, ahead_s) = *REAL;
    // SAFETY: the caller passes a `timespec` to fill.
    unsafe {
        let result = get_time(clock, seconds);
        if result == 0 && clock == CLOCK_REALTIME {
            *seconds += ahead_s;
        }
        result
    }
}
