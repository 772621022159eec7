//! rayon's thread pool.

/// The module in which a worker sleeps when it has nothing to do.
pub const IDLE: &str = "rayon_core::sleep";
