//! The SQL expressions of a spec, as written. The grammar holds only what the language allows, so there is no node
//! for a subquery or an `OVER`.

mod lexer;
mod parser;
mod repeat;

pub use parser::{parse_expression, parse_items};

use crate::base::diagnostic::Span;
use crate::value::{Type, Value};

/// A name as the spec spells it. Names ignore letter case.
#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

impl Name {
    pub fn key(&self) -> String {
        fold_case(&self.text)
    }
}

/// The form in which names are compared.
pub fn fold_case(name: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    if name.is_ascii() { name.trim().to_ascii_lowercase() } else { name.trim().to_lowercase().nfc().collect() }
}

/// How a source's column names become keys: in folded case, but for JSON fields such as `t` and `T` that stand side by
/// side in one object. Each of those goes by its exact spelling.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct ColumnKeys {
    exact: std::collections::BTreeSet<String>,
}

impl ColumnKeys {
    /// Notes the fields of a file that only letter case tells apart.
    pub fn add_fields(&mut self, fields: &[String]) {
        let alike = crate::base::lists::group_by(fields, |field| fold_case(field));
        self.exact.extend(alike.into_iter().filter(|fields| fields.len() > 1).flatten().cloned());
    }

    pub fn is_exact(&self, name: &str) -> bool {
        self.exact.contains(name)
    }

    /// The key of a key is itself.
    pub fn of(&self, name: &str) -> String {
        if self.is_exact(name) { name.into() } else { fold_case(name) }
    }
}

/// A name as an expression must write it.
pub fn quote(name: &str) -> String {
    let plain = name.starts_with(lexer::starts_word) && name.chars().all(lexer::continues_word);
    if plain && !parser::is_reserved(name) { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
    height: usize,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Stands for text that did not parse, so that the rest of the spec is still checked.
    Broken,
    Literal(Value),
    /// `amount`, `actor.id` or `card.mean_7d`.
    Path(Vec<Name>),
    /// `card(payer).mean_7d`.
    Lookup {
        group: Name,
        keys: Vec<Expr>,
        output: Name,
    },
    Call(Box<Call>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    In(Box<Expr>, Vec<Expr>),
    Between(Box<[Expr; 3]>),
    /// `CASE subject WHEN a THEN b … ELSE otherwise END`.
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    Cast {
        value: Box<Expr>,
        to: Type,
        or_null: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: Name,
    /// The item of a `FOR` whose variable `name` is. That is what is called, unless `name` is a fold or a function.
    pub item: Option<Box<Expr>>,
    pub args: Vec<Expr>,
    pub star: bool,
    pub distinct: bool,
    pub respect_nulls: bool,
    pub filter: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Distinct,
    And,
    Or,
    Concat,
    Like,
    ILike,
    Index,
}

/// One entry of a `select` or `labels` list.
#[derive(Clone, Debug)]
pub struct Item {
    pub what: Selected,
    pub alias: Option<Name>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Selected {
    Expr(Expr),
    /// `card.*` or `card(payer).*`.
    Star {
        group: Name,
        keys: Option<Vec<Expr>>,
        excluded: Vec<Name>,
    },
}

impl Expr {
    fn new(kind: Kind, span: Span) -> Expr {
        let mut expr = Expr { kind, span, height: 0 };
        expr.height = 1 + expr.children().iter().map(|child| child.height).max().unwrap_or(0);
        expr
    }

    pub fn broken(span: &Span) -> Expr {
        Expr::new(Kind::Broken, span.clone())
    }

    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Broken | Kind::Literal(_) | Kind::Path(_) => Vec::new(),
            Kind::Lookup { keys, .. } => keys.iter().collect(),
            Kind::Call(call) => call.args.iter().chain(&call.filter).collect(),
            Kind::Negate(value) | Kind::Not(value) | Kind::IsNull(value) | Kind::Cast { value, .. } => vec![value],
            Kind::Binary(_, operands) => operands.iter().collect(),
            Kind::Between(operands) => operands.iter().collect(),
            Kind::In(value, list) => [&**value].into_iter().chain(list).collect(),
            Kind::Case { subject, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                subject.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
        }
    }

    fn children_mut(&mut self) -> Vec<&mut Expr> {
        match &mut self.kind {
            Kind::Broken | Kind::Literal(_) | Kind::Path(_) => Vec::new(),
            Kind::Lookup { keys, .. } => keys.iter_mut().collect(),
            Kind::Call(call) => call.args.iter_mut().chain(&mut call.filter).collect(),
            Kind::Negate(value) | Kind::Not(value) | Kind::IsNull(value) | Kind::Cast { value, .. } => vec![value],
            Kind::Binary(_, operands) => operands.iter_mut().collect(),
            Kind::Between(operands) => operands.iter_mut().collect(),
            Kind::In(value, list) => [&mut **value].into_iter().chain(list).collect(),
            Kind::Case { subject, branches, otherwise } => {
                let branches = branches.iter_mut().flat_map(|(when, then)| [when, then]);
                subject.as_deref_mut().into_iter().chain(branches).chain(otherwise.as_deref_mut()).collect()
            }
        }
    }

    /// Every plain or dotted name in the expression, in the order written.
    pub fn names(&self) -> Vec<Name> {
        match &self.kind {
            Kind::Path(parts) => vec![joined(parts)],
            _ => self.children().into_iter().flat_map(Expr::names).collect(),
        }
    }
}

/// The parts of a path as the name of a nested field.
pub fn joined(parts: &[Name]) -> Name {
    let text = parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".");
    Name { text, span: parts[0].span.to(&parts[parts.len() - 1].span) }
}
