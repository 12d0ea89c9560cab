//! What Rust's standard library wants of the C library, and Debian's build for WASI lacks.
#![no_std]

use core::ffi::{c_char, c_int};

const NOT_SUPPORTED: c_int = 58;

unsafe extern "C" {
    static mut errno: c_int;
}

#[unsafe(no_mangle)]
extern "C" fn __errno_location() -> *mut c_int {
    &raw mut errno
}

/// It always fails. No test that runs here needs it to work.
#[unsafe(no_mangle)]
extern "C" fn realpath(_: *const c_char, _: *mut c_char) -> *mut c_char {
    core::ptr::null_mut()
}

/// WASI has no permissions.
#[unsafe(no_mangle)]
extern "C" fn fchmod(_: c_int, _: c_int) -> c_int {
    0
}

macro_rules! no_threads {
    ($($name:ident($($parameter:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($(_: $parameter),*) -> c_int {
            NOT_SUPPORTED
        }
    )*};
}

no_threads! {
    pthread_join(usize, usize);
    pthread_detach(usize);
    pthread_create(usize, usize, usize, usize);
    pthread_attr_init(usize);
    pthread_attr_destroy(usize);
    pthread_attr_setstacksize(usize, usize);
}
