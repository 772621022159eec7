//! Turns syn's tree into our own, and rejects what cannot be evaluated.

mod statements;

use reprise_values::scalar::Scalar;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Pat, Token, UnOp};

use super::literals::{self, constant, literal};
use super::{Arithmetic, Cast, Chain, Comparison, Function, Name, Node, Pattern};

/// The tree, and the names that it uses.
pub(super) fn lower(tree: &Expr) -> syn::Result<(Node, Vec<Name>)> {
    let mut lowering = Lowering::default();
    Ok((lowering.expression(tree)?, lowering.names))
}

/// The tree of a rule. Its first two slots are `self` and `alternate`.
pub(super) fn lower_rule(tree: &Expr) -> syn::Result<Node> {
    let mut lowering = Lowering {
        names: Vec::new(),
        bindings: vec![("self".to_owned(), 0), ("alternate".to_owned(), 1)],
        slots: 2,
        is_rule: true,
    };
    lowering.expression(tree)
}

pub(super) fn unsupported<T>(what: &impl Spanned, message: &str) -> syn::Result<T> {
    Err(syn::Error::new(what.span(), message))
}

pub(crate) fn segments(path: &syn::Path) -> Vec<String> {
    path.segments
        .iter()
        .map(|segment| segment.ident.unraw().to_string())
        .collect()
}

fn last_segment(path: &syn::Path) -> String {
    segments(path).pop().unwrap_or_default()
}

fn is_ordering(tree: &Expr) -> bool {
    const ORDERINGS: [&str; 3] = ["Relaxed", "Acquire", "SeqCst"];
    matches!(tree, Expr::Path(path) if ORDERINGS.contains(&last_segment(&path.path).as_str()))
}

fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(index) => index.index.to_string(),
    }
}

#[derive(Default)]
struct Lowering {
    names: Vec<Name>,
    /// The variables that patterns have bound around here, with their slots.
    bindings: Vec<(String, usize)>,
    slots: usize,
    is_rule: bool,
}

impl Lowering {
    fn boxed(&mut self, tree: &Expr) -> syn::Result<Box<Node>> {
        self.expression(tree).map(Box::new)
    }

    fn all<'t>(&mut self, trees: impl IntoIterator<Item = &'t Expr>) -> syn::Result<Vec<Node>> {
        trees
            .into_iter()
            .map(|tree| self.expression(tree))
            .collect()
    }

    fn chain(&self, node: Node) -> Node {
        match self.is_rule {
            true => Chain::around(node),
            false => node,
        }
    }

    /// Runs `lower`, and then forgets the variables that it bound.
    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> syn::Result<T>) -> syn::Result<T> {
        let outer = self.bindings.len();
        let lowered = lower(self);
        self.bindings.truncate(outer);
        lowered
    }

    fn expression(&mut self, tree: &Expr) -> syn::Result<Node> {
        Ok(match tree {
            Expr::Lit(literal) => literals::literal(&literal.lit)?,
            Expr::Paren(inner) => self.expression(&inner.expr)?,
            Expr::Reference(inner) => self.expression(&inner.expr)?,
            Expr::RawAddr(inner) => Node::AddressOf(self.boxed(&inner.expr)?),
            Expr::Block(inner) => self.block(&inner.block)?,
            Expr::Unsafe(inner) => self.block(&inner.block)?,
            Expr::Path(path) => self.path(segments(&path.path), false),
            Expr::Field(field) => match self.expression(&field.base)? {
                Node::Name(index) => {
                    self.names[index].fields.push(member_name(&field.member));
                    Node::Name(index)
                }
                base => self.chain(Node::Field(base.into(), member_name(&field.member))),
            },
            Expr::Index(index) => Node::Index(
                self.boxed(&index.expr)?,
                self.boxed(&index.index)?,
                matches!(*index.index, Expr::Reference(_)),
            ),
            Expr::MethodCall(call) => self.method(call)?,
            Expr::Unary(unary) => match unary.op {
                UnOp::Deref(_) => {
                    let pointer = self.boxed(&unary.expr)?;
                    self.chain(Node::Dereference(pointer))
                }
                UnOp::Not(_) => Node::Not(self.boxed(&unary.expr)?),
                _ => Node::Negate(self.boxed(&unary.expr)?),
            },
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Cast(cast) => self.cast(cast)?,
            Expr::Range(range) => self.range(range)?,
            Expr::Tuple(tuple) if tuple.elems.is_empty() => Node::Scalar(Scalar::Unit),
            Expr::Tuple(tuple) => Node::Tuple(String::new(), self.all(&tuple.elems)?),
            Expr::Array(array) => Node::Array(self.all(&array.elems)?),
            Expr::Call(call) => match &*call.func {
                Expr::Path(path) if last_segment(&path.path).starts_with(char::is_uppercase) => {
                    Node::Tuple(last_segment(&path.path), self.all(&call.args)?)
                }
                Expr::Path(path) if self.is_rule || path.path.is_ident("raw") => Node::Function(
                    Function::named(&path.path, call.args.len())?,
                    self.arguments(&call.args)?,
                ),
                _ => return unsupported(call, "an expression cannot call the program's functions"),
            },
            Expr::Let(test) => Node::Matches(self.boxed(&test.expr)?, self.pattern(&test.pat)?),
            Expr::If(choice) => {
                let (test, then) = self.scoped(|this| {
                    Ok((this.boxed(&choice.cond)?, this.block(&choice.then_branch)?))
                })?;
                let otherwise = match &choice.else_branch {
                    Some((_, otherwise)) => self.expression(otherwise)?,
                    None if self.is_rule => Node::Scalar(Scalar::Unit),
                    None => return unsupported(choice, "this `if` needs an `else`"),
                };
                Node::If(test, then.into(), otherwise.into())
            }
            Expr::Match(choice) => self.choice(choice)?,
            Expr::ForLoop(each) if self.is_rule => self.for_loop(each)?,
            Expr::Yield(syn::ExprYield {
                expr: Some(item), ..
            }) if self.is_rule => Node::Yield(self.boxed(item)?),
            Expr::Struct(literal) if self.is_rule => self.structure(literal)?,
            Expr::Macro(call) => self.invocation(&call.mac)?,
            Expr::Assign(assignment) => {
                return unsupported(
                    &assignment.eq_token,
                    "an expression cannot assign; to compare, write `==`",
                );
            }
            Expr::Struct(literal) => {
                return unsupported(
                    literal,
                    "to compare with a struct, write `matches!(value, Name { field: 1, .. })`",
                );
            }
            _ => return unsupported(tree, "this kind of expression is not supported"),
        })
    }

    fn invocation(&mut self, call: &syn::Macro) -> syn::Result<Node> {
        match last_segment(&call.path).as_str() {
            "matches" => self.matches(call),
            "vec" => {
                let items = syn::punctuated::Punctuated::<Expr, Token![,]>::parse_terminated;
                Ok(Node::Array(self.all(&items.parse2(call.tokens.clone())?)?))
            }
            "format" if self.is_rule => self.format(call),
            _ => unsupported(call, "the only macros here are `matches!` and `vec!`"),
        }
    }

    fn path(&mut self, path: Vec<String>, is_pattern: bool) -> Node {
        let bound = self
            .bindings
            .iter()
            .rev()
            .find(|(name, _)| path == [name.as_str()]);
        if let Some(&(_, slot)) = bound {
            return Node::Binding(slot);
        }
        if let [.., ty, name] = &path[..]
            && let Some(scalar) = constant(ty, name)
        {
            return Node::Scalar(scalar);
        }
        // A rule has no variables: a name is a field of `self`, or a variant.
        if let (true, Some(name)) = (self.is_rule, path.last()) {
            return match name.starts_with(char::is_uppercase) {
                true => Node::Tuple(name.clone(), Vec::new()),
                false => self.chain(Node::Field(Node::Binding(0).into(), name.clone())),
            };
        }
        self.names.push(Name {
            path,
            is_pattern,
            fields: Vec::new(),
        });
        Node::Name(self.names.len() - 1)
    }

    fn method(&mut self, call: &syn::ExprMethodCall) -> syn::Result<Node> {
        let (receiver, name) = (self.boxed(&call.receiver)?, call.method.unraw().to_string());
        // The ordering of an atomic load makes no difference here.
        let arguments = (call.args.iter()).filter(|tree| name != "load" || !is_ordering(tree));
        let arguments = self.arguments(arguments)?;
        Ok(Node::Method(receiver, name, arguments))
    }

    fn arguments<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t Expr>,
    ) -> syn::Result<Vec<Node>> {
        let argument = |tree: &Expr| match tree {
            Expr::Closure(closure) if closure.inputs.len() == 1 => self.scoped(|this| {
                Ok(Node::Closure(
                    this.pattern(&closure.inputs[0])?,
                    this.boxed(&closure.body)?,
                ))
            }),
            _ => self.expression(tree),
        };
        trees.into_iter().map(argument).collect()
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> syn::Result<Node> {
        let (left, right) = (self.boxed(&binary.left)?, self.boxed(&binary.right)?);
        let truth = |truth| Box::new(Node::Scalar(Scalar::Bool(truth)));
        let operation = match binary.op {
            BinOp::And(_) => return Ok(Node::If(left, right, truth(false))),
            BinOp::Or(_) => return Ok(Node::If(left, truth(true), right)),
            BinOp::Eq(_) => return Ok(Node::Compare(Comparison::Equal, left, right)),
            BinOp::Ne(_) => return Ok(Node::Compare(Comparison::NotEqual, left, right)),
            BinOp::Lt(_) => return Ok(Node::Compare(Comparison::Less, left, right)),
            BinOp::Le(_) => return Ok(Node::Compare(Comparison::LessOrEqual, left, right)),
            BinOp::Gt(_) => return Ok(Node::Compare(Comparison::Greater, left, right)),
            BinOp::Ge(_) => return Ok(Node::Compare(Comparison::GreaterOrEqual, left, right)),
            other => match Arithmetic::of(other) {
                Some(operation) => operation,
                None => return unsupported(&binary.op, "an expression cannot assign"),
            },
        };
        Ok(Node::Arithmetic(operation, left, right))
    }

    fn cast(&mut self, cast: &syn::ExprCast) -> syn::Result<Node> {
        let target = match &*cast.ty {
            syn::Type::Ptr(_) => Some(Cast::Pointer),
            syn::Type::Path(ty) => Cast::named(&last_segment(&ty.path)),
            _ => None,
        };
        match (target, &*cast.expr) {
            (Some(Cast::Pointer), Expr::Reference(inner)) => {
                Ok(Node::AddressOf(self.boxed(&inner.expr)?))
            }
            (Some(target), _) => Ok(Node::Cast(self.boxed(&cast.expr)?, target)),
            (None, _) => unsupported(
                &cast.ty,
                "a cast must be to a number, `char` or a raw pointer",
            ),
        }
    }

    fn range(&mut self, range: &syn::ExprRange) -> syn::Result<Node> {
        let mut bound =
            |bound: &Option<Box<Expr>>| bound.as_deref().map(|tree| self.boxed(tree)).transpose();
        Ok(Node::Range {
            start: bound(&range.start)?,
            end: bound(&range.end)?,
            is_inclusive: matches!(range.limits, syn::RangeLimits::Closed(_)),
        })
    }

    fn matches(&mut self, call: &syn::Macro) -> syn::Result<Node> {
        let (subject, pattern, guard) = call.parse_body_with(|input: ParseStream<'_>| {
            let (subject, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
            let pattern = Pat::parse_multi_with_leading_vert(input)?;
            let guard = input
                .parse::<Option<Token![if]>>()?
                .map(|_| input.parse::<Expr>())
                .transpose()?;
            input.parse::<Option<Token![,]>>()?;
            Ok((subject, pattern, guard))
        })?;
        self.scoped(|this| {
            let test = Node::Matches(this.boxed(&subject)?, this.pattern(&pattern)?);
            Ok(match guard {
                Some(guard) => Node::If(
                    test.into(),
                    this.boxed(&guard)?,
                    Node::Scalar(Scalar::Bool(false)).into(),
                ),
                None => test,
            })
        })
    }

    fn patterns<'t>(
        &mut self,
        trees: impl IntoIterator<Item = &'t Pat>,
    ) -> syn::Result<Vec<Pattern>> {
        trees.into_iter().map(|tree| self.pattern(tree)).collect()
    }

    fn pattern(&mut self, tree: &Pat) -> syn::Result<Pattern> {
        Ok(match tree {
            Pat::Wild(_) => Pattern::Any,
            Pat::Rest(_) => Pattern::Rest,
            Pat::Paren(inner) => self.pattern(&inner.pat)?,
            Pat::Reference(inner) => self.pattern(&inner.pat)?,
            Pat::Type(inner) => self.pattern(&inner.pat)?,
            Pat::Lit(constant) => Pattern::Equal(literal(&constant.lit)?.into()),
            Pat::Range(range) => Pattern::Within(self.range(range)?.into()),
            Pat::Path(path) => Pattern::Equal(self.path(segments(&path.path), true).into()),
            Pat::Ident(name) if name.ident.to_string().starts_with(char::is_uppercase) => {
                match name.ident.to_string() {
                    name if name.contains(char::is_lowercase) => Pattern::Tuple(name, Vec::new()),
                    name => Pattern::Equal(self.path(vec![name], true).into()),
                }
            }
            Pat::Ident(name) => {
                let inner = match &name.subpat {
                    Some((_, inner)) if matches!(**inner, Pat::Rest(_)) => {
                        return unsupported(tree, "`..` cannot be given a name here");
                    }
                    Some((_, inner)) => self.pattern(inner)?,
                    None => Pattern::Any,
                };
                self.bindings
                    .push((name.ident.unraw().to_string(), self.slots));
                self.slots += 1;
                Pattern::Bind(self.slots - 1, inner.into())
            }
            Pat::Or(cases) => {
                // Each case binds the same names, and they must share their slots.
                let first = self.bindings.len();
                let mut cases = self.patterns(&cases.cases)?;
                let bound = self.bindings.split_off(first);
                let slot_of = |name: &str| {
                    bound
                        .iter()
                        .find(|(other, _)| other == name)
                        .map(|&(_, slot)| slot)
                };
                let shared = |slot| {
                    bound
                        .iter()
                        .find(|&&(_, other)| other == slot)
                        .and_then(|(name, _)| slot_of(name))
                        .unwrap_or(slot)
                };
                cases.iter_mut().for_each(|case| case.renumber(&shared));
                self.bindings.extend(
                    bound
                        .iter()
                        .map(|(name, slot)| (name.clone(), shared(*slot))),
                );
                Pattern::Or(cases)
            }
            Pat::Tuple(tuple) if tuple.elems.is_empty() => Pattern::Any,
            Pat::Tuple(tuple) => Pattern::Tuple(String::new(), self.patterns(&tuple.elems)?),
            Pat::TupleStruct(tuple) => {
                Pattern::Tuple(last_segment(&tuple.path), self.patterns(&tuple.elems)?)
            }
            Pat::Slice(slice) => Pattern::Slice(self.patterns(&slice.elems)?),
            Pat::Struct(record) => {
                let fields = record
                    .fields
                    .iter()
                    .map(|field| Ok((member_name(&field.member), self.pattern(&field.pat)?)));
                Pattern::Struct(
                    last_segment(&record.path),
                    fields.collect::<syn::Result<_>>()?,
                )
            }
            _ => return unsupported(tree, "this kind of pattern is not supported"),
        })
    }
}
