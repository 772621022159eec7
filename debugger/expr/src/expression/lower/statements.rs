//! Blocks, `match`, and what only rules have: loops, struct literals and `format!`.

use reprise_values::scalar::Scalar;
use reprise_values::value::Form;
use syn::{Pat, Stmt};

use super::{Lowering, last_segment, member_name, unsupported};
use crate::expression::parse::parse_within;
use crate::expression::{Arm, Node};
use crate::format::Part;

impl Lowering {
    pub(super) fn block(&mut self, block: &syn::Block) -> syn::Result<Node> {
        match &block.stmts[..] {
            [] if !self.is_rule => unsupported(block, "a block must end in an expression"),
            statements => self.scoped(|this| this.statements(statements)),
        }
    }

    fn statements(&mut self, statements: &[Stmt]) -> syn::Result<Node> {
        let Some((first, rest)) = statements.split_first() else {
            return Ok(Node::Scalar(Scalar::Unit));
        };
        let node = match first {
            Stmt::Local(syn::Local {
                pat,
                init: Some(init),
                ..
            }) if init.diverge.is_none() => {
                let subject = self.boxed(&init.expr)?;
                let arm = Arm {
                    pattern: self.pattern(pat)?,
                    guard: None,
                    body: self.statements(rest)?,
                };
                return Ok(Node::Match(subject, vec![arm]));
            }
            Stmt::Expr(tree, _) => self.expression(tree)?,
            Stmt::Macro(call) => self.invocation(&call.mac)?,
            _ => return unsupported(first, "this kind of statement is not supported"),
        };
        match rest {
            [] => Ok(node),
            _ if self.is_rule => Ok(Node::Then(node.into(), self.statements(rest)?.into())),
            _ => unsupported(first, "only `let` may come before a block's expression"),
        }
    }

    pub(super) fn choice(&mut self, choice: &syn::ExprMatch) -> syn::Result<Node> {
        let subject = self.boxed(&choice.expr)?;
        let arm = |arm: &syn::Arm| {
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            };
            self.scoped(|this| {
                Ok(Arm {
                    pattern: this.pattern(pattern)?,
                    guard: guard.map(|guard| this.expression(guard)).transpose()?,
                    body: this.expression(&arm.body)?,
                })
            })
        };
        let arms = choice.arms.iter().map(arm).collect::<syn::Result<_>>()?;
        Ok(Node::Match(subject, arms))
    }

    pub(super) fn for_loop(&mut self, each: &syn::ExprForLoop) -> syn::Result<Node> {
        let source = self.boxed(&each.expr)?;
        self.scoped(|this| {
            let pattern = this.pattern(&each.pat)?;
            Ok(Node::For(pattern, source, this.block(&each.body)?.into()))
        })
    }

    pub(super) fn structure(&mut self, literal: &syn::ExprStruct) -> syn::Result<Node> {
        let field =
            |it: &syn::FieldValue| Ok((member_name(&it.member), self.expression(&it.expr)?));
        let fields = literal
            .fields
            .iter()
            .map(field)
            .collect::<syn::Result<_>>()?;
        let form = literal.dot2_token.map_or(Form::Struct, |_| Form::Partial);
        Ok(Node::Struct(last_segment(&literal.path), form, fields))
    }

    /// Takes a format as `log` does, with the expressions in its braces.
    pub(super) fn format(&mut self, call: &syn::Macro) -> syn::Result<Node> {
        const MOST_MARKS: usize = 100;
        let text: syn::LitStr = call.parse_body()?;
        let parse = |source: &str| parse_within(source, MOST_MARKS, |tree| self.expression(tree));
        match Part::parse_all(&text.value(), parse) {
            Ok(parts) => Ok(Node::Format(parts)),
            Err(error) => unsupported(&text, &error.to_string()),
        }
    }
}
