//! The clock that the profiler reads. Scripts never see it, since they have to be deterministic.

cfg_select! {
    all(target_family = "wasm", target_os = "unknown") => {
        /// A web page gives Rust no clock, and the standard one would panic. So this one stands still.
        #[derive(Clone, Copy)]
        pub struct Instant;

        impl Instant {
            /// The only one that there is.
            pub fn now() -> Self {
                Self
            }

            /// No time.
            pub fn elapsed(&self) -> std::time::Duration {
                std::time::Duration::ZERO
            }
        }
    }
    _ => {
        pub use std::time::Instant;
    }
}
