//! The kinds of fact that can be checked against a program.

/// A function that an answer depends on. The predicates take demangled symbols.
pub struct Function {
    /// The library that it belongs to.
    pub runtime: &'static str,
    /// Its name, for messages.
    pub name: &'static str,
    /// Whether a symbol is this function, or an instance of it.
    pub matches: fn(&str) -> bool,
    /// Whether a symbol is only ever linked together with this function. If a program has such a
    /// symbol and lacks the function, the library has changed.
    pub is_implied_by: fn(&str) -> bool,
}

/// How one kind of lock works.
pub struct Lock {
    /// The library that it belongs to.
    pub runtime: &'static str,
    /// `Mutex` or `RwLock`.
    pub kind: &'static str,
    /// A part of the path of its methods.
    pub module: &'static str,
    /// The methods in which a thread waits. They are kept out of line, and take the word's address.
    pub waits: &'static [&'static str],
    /// Whether a function takes a lock of this library. If a thread sleeps in one, but in none of
    /// the `waits`, the library has changed. Symbols cannot tell that, since the linker drops the
    /// waits of the locks that a program does not use.
    pub is_acquire: fn(&str) -> bool,
    /// Whether an unlock may hand it to a waiter, without its ever being free.
    pub hands_over: bool,
    /// The size of its word of state, in bytes.
    pub size: u64,
    /// How many hold it, given that word.
    pub count: fn(u64) -> u64,
}

impl Lock {
    /// Whether a function is one of its `waits`.
    pub fn waits_in(&self, function: &str) -> bool {
        (self.method(function)).is_some_and(|it| self.waits.contains(&it))
    }

    /// Whether a function is an unlock that may hand it to a waiter.
    pub fn hands_over_in(&self, function: &str) -> bool {
        (self.method(function)).is_some_and(|it| it.starts_with("unlock") && it.ends_with("slow"))
    }

    fn method<'a>(&self, function: &'a str) -> Option<&'a str> {
        function.contains(self.module).then(|| own_name(function))
    }
}

/// The last part of a path.
pub(crate) fn own_name(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}
