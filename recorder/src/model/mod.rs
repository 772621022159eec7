//! What the recorder knows of the recorded processes. Nothing here refers to the recorder itself.

pub mod clock;
pub mod descriptors;
pub mod environment;
pub mod file_times;
pub mod files;
pub mod futex;
pub mod inode;
pub mod isolation;
pub mod kernel;
pub mod mapped;
pub mod objects;
pub mod outsiders;
pub mod pending;
pub mod scratch;
pub mod snapshot;
pub mod spares;
pub mod stream;
pub mod task;
pub mod timers;
pub mod tree;
pub mod untraced;
