//! A trace may be damaged, or come from a stranger.

mod damage;
mod forgery;
mod processor;
mod sealed;
