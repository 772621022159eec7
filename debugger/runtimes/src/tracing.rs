//! The spans of tracing.

/// Makes a span that a subscriber wants. Its third register points to the parameter `new_span`, and
/// it returns the span's address.
pub const MAKE: &str = "tracing::span::Span::make_with";
/// Gives more fields to the span in its first register. The second is the parameter `values`.
pub const RECORD: &str = "tracing::span::Span::record_all";
/// The wrapper of a value that is written as `%value`.
pub const DISPLAYED: &str = "DisplayValue";
/// The wrapper of one that is written as `?value`.
pub const DEBUGGED: &str = "DebugValue";
/// The value of a field that has none yet.
pub const EMPTY: &str = "Empty";
/// Where the vtable of a field's value has its one method.
pub const RECORD_OFFSET: u64 = 24;
/// The start of that method's symbol, for [`EMPTY`].
pub const EMPTY_RECORD: &str = "<tracing_core::field::Empty as ";

/// Whether a function polls the future in its `self` within a span.
pub fn is_instrumented_poll(path: &str) -> bool {
    path.starts_with("<tracing::instrument::Instrumented<") && path.ends_with("::poll")
}
