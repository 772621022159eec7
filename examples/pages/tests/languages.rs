//! A test for the page of each language.

macro_rules! tests {
    ($($name:ident: $title:literal,)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(pages::page($title).unwrap(), concat!("<h1>", $title, "</h1>"));
        }
    )*};
}

tests! {
    ada: "Ada",
    algol: "Algol",
    apl: "APL",
    basic: "Basic",
    c_plus_plus: "C++",
    c_sharp: "C#",
    clojure: "Clojure",
    cobol: "Cobol",
    dart: "Dart",
    elixir: "Elixir",
    erlang: "Erlang",
    forth: "Forth",
    fortran: "Fortran",
    go: "Go",
    haskell: "Haskell",
    java: "Java",
    julia: "Julia",
    kotlin: "Kotlin",
    lisp: "Lisp",
    lua: "Lua",
    ocaml: "OCaml",
    pascal: "Pascal",
    perl: "Perl",
    prolog: "Prolog",
    python: "Python",
    ruby: "Ruby",
    rust: "Rust",
    scala: "Scala",
    swift: "Swift",
    zig: "Zig",
}
