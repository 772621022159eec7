//! A load that passes a store. It changes no call, so the scheduler carries it out.

use super::Variation;
use crate::CauseKind;

pub struct StoreBuffer;

impl Variation for StoreBuffer {
    fn kind(&self) -> CauseKind {
        CauseKind::StoreBuffer
    }

    fn condition(&self, _: u8, at: &str) -> String {
        format!(
            "the load{at} passes the store just before it, as x86 allows unless that store is `SeqCst`"
        )
    }
}
