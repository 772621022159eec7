//! Finds what the source does with a local variable: where it assigns to it, and whether it takes it apart.
//!
//! Variables of one name all count as one, which errs on the safe side.

use std::ops::RangeInclusive;

use proc_macro2::{TokenStream, TokenTree};
use reprise_values::variables::{Assignments, Uses};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Pat};

/// How the names of those methods of numbers start that surely take `self` by value.
const BY_VALUE: &[&str] = &[
    "checked_",
    "wrapping_",
    "saturating_",
    "overflowing_",
    "is_",
    "to_",
    "min",
    "max",
    "pow",
    "abs",
];

/// For the variable that `line` declares. `None` if there is none, or it is in a macro.
pub(crate) fn find(file: &syn::File, line: u32, name: &str) -> Option<Uses> {
    let mut search = Search {
        line,
        name,
        found: Assignments::default(),
        escapes: false,
        is_taken_apart: false,
        condition_end: None,
        scope_ends: Vec::new(),
    };
    search.visit_file(file);
    search.is_declared().then(|| Uses {
        assignments: (!search.escapes).then_some(search.found),
        is_taken_apart: search.is_taken_apart,
        scope_end: search
            .scope_ends
            .into_iter()
            .reduce(|a, b| a.zip(b).map(|(a, b)| a.max(b)))
            .flatten(),
    })
}

struct Search<'n> {
    line: u32,
    name: &'n str,
    found: Assignments,
    /// Whether it may change on lines that do not name it.
    escapes: bool,
    is_taken_apart: bool,
    /// While a condition is visited, the last line of the block that it guards.
    condition_end: Option<u32>,
    /// That of each declaration on the line.
    scope_ends: Vec<Option<u32>>,
}

fn lines(tree: &impl Spanned) -> RangeInclusive<u32> {
    let span = tree.span();
    span.start().line as u32..=span.end().line as u32
}

impl Search<'_> {
    fn is_declared(&self) -> bool {
        !self.scope_ends.is_empty()
    }

    /// Whether `place` is the variable, or a pattern that has it.
    fn is_in(&self, place: &Expr) -> bool {
        match place {
            Expr::Path(path) => path.path.is_ident(self.name),
            Expr::Paren(inner) => self.is_in(&inner.expr),
            Expr::Tuple(tuple) => tuple.elems.iter().any(|it| self.is_in(it)),
            Expr::Array(array) => array.elems.iter().any(|it| self.is_in(it)),
            Expr::Call(variant) => variant.args.iter().any(|it| self.is_in(it)),
            Expr::Struct(record) => record.fields.iter().any(|it| self.is_in(&it.expr)),
            _ => false,
        }
    }

    fn is_mentioned(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(word) => word == self.name,
            TokenTree::Group(group) => self.is_mentioned(group.stream()),
            _ => false,
        })
    }

    fn conditional(&mut self, condition: &Expr, body: &syn::Block) {
        let end = body.brace_token.span.close().end().line as u32;
        let outer = self.condition_end.replace(end);
        self.visit_expr(condition);
        self.condition_end = outer;
        self.visit_block(body);
    }

    fn function(&mut self, signature: &syn::Signature, body: &syn::Block) {
        let last = body.brace_token.span.close().end().line as u32;
        if (*lines(&signature.ident).start()..=last).contains(&self.line) {
            self.visit_signature(signature);
            self.visit_block(body);
        }
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_expr_if(&mut self, tree: &syn::ExprIf) {
        self.conditional(&tree.cond, &tree.then_branch);
        (tree.else_branch.iter()).for_each(|(_, it)| self.visit_expr(it));
    }

    fn visit_expr_while(&mut self, tree: &syn::ExprWhile) {
        self.conditional(&tree.cond, &tree.body);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        if pattern.ident == self.name && lines(pattern).contains(&self.line) {
            self.scope_ends.push(self.condition_end);
        }
        self.escapes |= self.is_declared() && pattern.by_ref.and(pattern.mutability).is_some();
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_local(&mut self, local: &syn::Local) {
        let is_whole = matches!(&local.pat, Pat::Ident(it) if it.subpat.is_none());
        self.is_taken_apart |= !is_whole && local.init.iter().any(|it| self.is_in(&it.expr));
        visit::visit_local(self, local);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if self.is_declared() && self.is_mentioned(call.tokens.clone()) {
            self.escapes |= call.path.is_ident("macro_rules");
            self.found.lines.push(lines(call));
            self.is_taken_apart = true;
        }
    }

    fn visit_expr(&mut self, tree: &Expr) {
        use BinOp::*;
        let (before, was_declared) = (self.found.lines.len(), self.is_declared());
        visit::visit_expr(self, tree);
        // Code that declares the variable starts it afresh each time.
        if !was_declared {
            return;
        }
        self.is_taken_apart |= match tree {
            Expr::Match(it) => self.is_in(&it.expr),
            Expr::Let(it) => self.is_in(&it.expr),
            Expr::Field(it) => self.is_in(&it.base),
            Expr::Assign(it) => self.is_in(&it.right) && !matches!(*it.left, Expr::Path(_)),
            Expr::Struct(it) => it.rest.iter().any(|it| self.is_in(it)),
            _ => false,
        };
        let has_assignment = self.found.lines.len() > before;
        match tree {
            Expr::Assign(it) if self.is_in(&it.left) => self.found.lines.push(lines(tree)),
            Expr::Binary(syn::ExprBinary {
                left,
                op:
                    AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_)
                    | BitAndAssign(_) | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_),
                ..
            }) if self.is_in(left) => self.found.lines.push(lines(tree)),
            Expr::MethodCall(call) if self.is_in(&call.receiver) => {
                let method = call.method.to_string();
                if !BY_VALUE.iter().any(|it| method.starts_with(it)) {
                    self.found.lines.push(lines(tree));
                }
            }
            Expr::Reference(it) => self.escapes |= it.mutability.is_some() && self.is_in(&it.expr),
            Expr::RawAddr(it) => self.escapes |= self.is_in(&it.expr),
            Expr::Closure(_) | Expr::Async(_) => self.escapes |= has_assignment,
            Expr::Loop(_) | Expr::While(_) | Expr::ForLoop(_) if has_assignment => {
                self.found.loops.push(lines(tree));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn uses(code: &str) -> Uses {
        let source = format!("fn f() {{ loop {{\nlet mut n = 0;\n{code}\n}} }}");
        find(&syn::parse_file(&source).unwrap(), 2, "n").unwrap()
    }

    #[test]
    fn every_way_to_take_a_variable_apart_is_seen() {
        for code in ["g(n)", "n.g()", "let m = n;", "m = n", "match &n {}"] {
            assert!(!uses(code).is_taken_apart, "{code}");
        }
        for code in [
            "g(n.0)",
            "match (n) {}",
            "if let Some(m) = n {}",
            "let Some(m) = n else { return };",
            "(a, _) = n",
            "S { a, ..n }",
            "matches!(n, None)",
        ] {
            assert!(uses(code).is_taken_apart, "{code}");
        }
    }

    #[test]
    fn only_a_condition_ends_the_scope_of_its_variable() {
        for (code, end) in [
            ("if let Some(n) = a && b {\n} else {\n}", Some(2)),
            ("while a && let Some(n) = b {\n\n}", Some(3)),
            ("if a { let n = 1;\n}", None),
            ("let n = if let Some(n) = a && b { n } else { 0 };", None),
        ] {
            let file = syn::parse_file(&format!("fn f() {{ {code} }}")).unwrap();
            assert_eq!(find(&file, 1, "n").unwrap().scope_end, end, "{code}");
        }
    }

    #[test]
    fn every_way_to_change_a_variable_is_seen() {
        let found = |code| uses(code).assignments.map(|it| (it.lines, it.loops));
        for code in ["m = n.min(1)", "a[n] = 1", "g(&n)", "g(|| n + 1)"] {
            assert_eq!(found(code), Some((vec![], vec![])), "{code}");
        }
        for code in ["n = 1", "n <<= 1", "(m, n) = g()", "n.bump()", "bump!(n)"] {
            assert_eq!(found(code), Some((vec![3..=3], vec![])), "{code}");
        }
        let repeated = found("while g() {\nn += 1;\n}");
        assert_eq!(repeated, Some((vec![4..=4], vec![3..=5])));
        for code in [
            "g(&mut n)",
            "g(|| n += 1)",
            "let ref mut m = n;",
            "macro_rules! bump { () => { n += 1 } }",
        ] {
            assert_eq!(found(code), None, "{code}");
        }
    }
}
