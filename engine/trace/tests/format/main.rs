//! A trace reads back as it was written, a cut one as far as it goes, and a damaged one never wrongly.

mod calls;
mod damage;
mod layout;
mod round_trip;
mod sample;
