//! Places and frames, as scripts read them.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{Frame, Place};

impl Place {
    fn serialize_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry("function", &self.function.as_deref())?;
        map.serialize_entry("file", &self.file.as_ref().map(|it| it.to_string_lossy()))?;
        map.serialize_entry("line", &self.line)
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        self.serialize_fields(&mut map)?;
        map.end()
    }
}

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        self.place.serialize_fields(&mut map)?;
        map.serialize_entry("pc", &self.pc.to_string())?;
        map.serialize_entry("user", &self.place.is_user)?;
        map.serialize_entry("inlined", &self.is_inlined)?;
        map.end()
    }
}
