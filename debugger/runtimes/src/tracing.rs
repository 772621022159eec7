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

/// Whether a function polls the future in its `self` within a span.
pub fn is_instrumented_poll(path: &str) -> bool {
    path.starts_with("<tracing::instrument::Instrumented<") && path.ends_with("::poll")
}
