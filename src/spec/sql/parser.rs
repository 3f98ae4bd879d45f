//! A precedence-climbing parser for expressions and `select` entries.

use super::lexer::{Token, tokenize};
use super::repeat::{self, Choice, Repeat};
use super::{Call, Expr, Item, Kind, Name, Operator, Selected};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::time::duration::Duration;
use crate::value::{Type, Value};

pub const DEEPEST: usize = 128;
/// `a + b + c + …` nests nothing as written, but makes a tree as tall as it is long.
const TALLEST: usize = 4096;

type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Membership,
    Concat,
    Sum,
    Product,
    Sign,
}

const INFIX: [(&str, Operator, Binding); 16] = [
    ("or", Operator::Or, Binding::Or),
    ("and", Operator::And, Binding::And),
    ("=", Operator::Equal, Binding::Comparison),
    ("==", Operator::Equal, Binding::Comparison),
    ("<>", Operator::NotEqual, Binding::Comparison),
    ("!=", Operator::NotEqual, Binding::Comparison),
    ("<", Operator::Less, Binding::Comparison),
    ("<=", Operator::LessOrEqual, Binding::Comparison),
    (">", Operator::Greater, Binding::Comparison),
    (">=", Operator::GreaterOrEqual, Binding::Comparison),
    ("||", Operator::Concat, Binding::Concat),
    ("+", Operator::Add, Binding::Sum),
    ("-", Operator::Subtract, Binding::Sum),
    ("*", Operator::Multiply, Binding::Product),
    ("/", Operator::Divide, Binding::Product),
    ("%", Operator::Remainder, Binding::Product),
];

const TYPES: [(&[&str], Type); 6] = [
    (&["bool", "boolean"], Type::Bool),
    (&["int", "integer", "bigint", "int64"], Type::Int),
    (&["float", "double", "real", "float64"], Type::Float),
    (&["string", "text", "varchar"], Type::Text),
    (&["time", "timestamp", "timestamptz", "datetime"], Type::Time),
    (&["date"], Type::Date),
];

/// The words that need quotes to be a name. Every other keyword is one only where its place says so.
pub fn is_reserved(word: &str) -> bool {
    ["and", "or", "not", "as", "case", "null", "true", "false"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Parses `text`, the value of the TOML string at `written`.
pub fn parse_expression(text: &str, written: &Span) -> Parsed<Expr> {
    let mut parser = Parser { tokens: tokenize(text, written)?, at: 0, depth: 0 };
    let expr = parser.expression(Binding::Any)?;
    parser.finish("an operator or the end of the expression")?;
    Ok(expr)
}

/// One entry as it is written, which is several if it has a `FOR`.
pub fn parse_items(text: &str, written: &Span) -> Parsed<Vec<Item>> {
    let mut parser = Parser { tokens: tokenize(text, written)?, at: 0, depth: 0 };
    let start = parser.span();
    let what = match parser.star()? {
        Some(star) => star,
        None => Selected::Expr(parser.expression(Binding::Any)?),
    };
    let Some(alias) = parser.alias()? else {
        let span = parser.since(&start);
        parser.finish("an operator or `AS name`")?;
        return Ok(vec![Item { what, alias: None, span }]);
    };
    let mut repeats = Vec::new();
    while parser.eat("for") {
        repeats.push(parser.repeat()?);
    }
    let item = Item { what, alias: Some(alias.clone()), span: parser.since(&start) };
    parser.finish("the end of the entry")?;
    if repeats.is_empty() { Ok(vec![item]) } else { repeat::expand(&item, &alias, &repeats) }
}

struct Parser {
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
}

impl Parser {
    fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.at + ahead).min(self.tokens.len() - 1)].0
    }

    fn span(&self) -> Span {
        self.tokens[self.at].1.clone()
    }

    fn since(&self, start: &Span) -> Span {
        start.to(&self.tokens[self.at.saturating_sub(1)].1)
    }

    /// Whether the token so far ahead is this symbol or keyword.
    fn sees(&self, ahead: usize, text: &str) -> bool {
        match self.peek(ahead) {
            Token::Word(word) => word.eq_ignore_ascii_case(text),
            Token::Symbol(symbol) => *symbol == text,
            _ => false,
        }
    }

    /// Takes these symbols or keywords, if all of them come next.
    fn eat(&mut self, words: &str) -> bool {
        let found = words.split(' ').enumerate().all(|(ahead, word)| self.sees(ahead, word));
        self.at += if found { words.split(' ').count() } else { 0 };
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{}`", text.to_uppercase()))) }
    }

    fn unexpected(&self, expected: &str) -> Diagnostic {
        let span = self.span();
        let found = if *self.peek(0) == Token::End { "the end".into() } else { format!("`{}`", span.as_str()) };
        let error =
            Diagnostic::new(format!("expected {expected}, found {found}")).at(&span, format!("expected {expected}"));
        match self.peek(0) {
            _ if self.sees(0, "over") => {
                error.help("there is no OVER: put the fold in a [features] group, and look it up")
            }
            _ if self.sees(0, "order") && self.sees(1, "by") => {
                error.help("a fold goes by event order: write last(x) or first(x), or arg_max(x, by) or arg_min(x, by)")
            }
            _ if self.sees(0, "for") => {
                error.help("FOR follows the entry's name, as in: avg(c) AS mean FOR c IN (a, b)")
            }
            _ if self.at > 0 && self.tokens[self.at - 1].1.as_str().eq_ignore_ascii_case("select") => {
                error.help("there are no subqueries: fold other rows in a [features] group, and look it up")
            }
            Token::Symbol(",") if self.depth == 0 => error.help("give each entry a string of its own: [\"a\", \"b\"]"),
            Token::Word(_) if self.depth == 0 => {
                error.help("a name with spaces needs double quotes, and a new name needs AS")
            }
            _ => error,
        }
    }

    fn finish(&self, expected: &str) -> Parsed<()> {
        if *self.peek(0) == Token::End { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn name(&mut self, expected: &str) -> Parsed<Name> {
        let text = match self.peek(0) {
            Token::Word(text) | Token::Quoted(text) if !text.trim().is_empty() => text.clone(),
            _ => return Err(self.unexpected(expected)),
        };
        let span = self.span();
        self.at += 1;
        Ok(Name { text, span })
    }

    fn node(&self, kind: Kind, start: &Span) -> Parsed<Expr> {
        let expr = Expr::new(kind, self.since(start));
        if expr.height > TALLEST {
            let error = Diagnostic::new(format!("an expression is past the limit of {TALLEST} operators in a row"));
            return Err(error.at(&self.span(), "reached here").help("split it into several named entries"));
        }
        Ok(expr)
    }

    /// `group.*` or `group(keys).*`, if the entry is one.
    fn star(&mut self) -> Parsed<Option<Selected>> {
        let last = |ahead| {
            ["as", "exclude", "for"].iter().any(|word| self.sees(ahead + 2, word))
                || *self.peek(ahead + 2) == Token::End
        };
        if !(1..self.tokens.len()).any(|ahead| self.sees(ahead, ".") && self.sees(ahead + 1, "*") && last(ahead)) {
            return Ok(None);
        }
        let group = self.name("a group's name")?;
        let keys = if self.eat("(") { Some(self.list()?) } else { None };
        self.expect(".")?;
        self.expect("*")?;
        let output = |parser: &mut Parser| parser.name("the name of an output");
        let excluded = if self.eat("exclude (") {
            self.separated(output)?
        } else if self.eat("exclude") {
            vec![output(self)?]
        } else {
            Vec::new()
        };
        Ok(Some(Selected::Star { group, keys, excluded }))
    }

    fn alias(&mut self) -> Parsed<Option<Name>> {
        self.eat("as").then(|| self.name("a name after AS")).transpose()
    }

    /// What follows `FOR`.
    fn repeat(&mut self) -> Parsed<Repeat> {
        let variable = self.name("a variable after FOR")?;
        self.expect("in")?;
        self.expect("(")?;
        if self.sees(0, ")") {
            return Err(self.unexpected("an item").help("list the values: they are never taken from the logs"));
        }
        let choices = self.separated(|parser| Choice::new(parser.nested(Binding::Any)?, parser.alias()?))?;
        Ok(Repeat { variable, choices })
    }

    /// Expressions up to and including a `)`.
    fn list(&mut self) -> Parsed<Vec<Expr>> {
        self.separated(|parser| parser.nested(Binding::Any))
    }

    /// Items with commas between them, up to and including a `)`.
    fn separated<T>(&mut self, item: impl Fn(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.unexpected("`,` or `)`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested(&mut self, binding: Binding) -> Parsed<Expr> {
        if self.depth == DEEPEST {
            let error = Diagnostic::new(format!("an expression is nested past the limit of {DEEPEST} deep"));
            return Err(error.at(&self.span(), "reached here").help("split it into several named entries"));
        }
        self.depth += 1;
        let expr = self.expression(binding)?;
        self.depth -= 1;
        Ok(expr)
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn expression(&mut self, floor: Binding) -> Parsed<Expr> {
        let start = self.span();
        let mut left = self.prefixed()?;
        loop {
            let infix = INFIX.iter().find(|(text, _, binding)| *binding > floor && self.sees(0, text));
            let negated = self.sees(0, "not");
            let membership =
                ["in", "between", "like", "ilike"].iter().any(|word| self.sees(usize::from(negated), word));
            let (kind, negated) = if let Some((_, operator, binding)) = infix {
                self.at += 1;
                (Kind::Binary(*operator, Box::new([left, self.expression(*binding)?])), false)
            } else if floor < Binding::Is && self.eat("is") {
                let negated = self.eat("not");
                self.is(left, negated)?
            } else if floor < Binding::Membership && membership {
                self.at += usize::from(negated);
                (self.membership(left)?, negated)
            } else {
                return Ok(left);
            };
            left = self.node(kind, &start)?;
            if negated {
                left = self.node(Kind::Not(left.into()), &start)?;
            }
        }
    }

    fn is(&mut self, left: Expr, negated: bool) -> Parsed<(Kind, bool)> {
        if self.eat("null") {
            Ok((Kind::IsNull(left.into()), negated))
        } else if self.sees(0, "true") || self.sees(0, "false") {
            Ok((Kind::Binary(Operator::Distinct, Box::new([left, self.primary()?])), !negated))
        } else if self.eat("distinct from") {
            Ok((Kind::Binary(Operator::Distinct, Box::new([left, self.expression(Binding::Is)?])), negated))
        } else {
            Err(self.unexpected("NULL, TRUE, FALSE or DISTINCT FROM"))
        }
    }

    fn membership(&mut self, left: Expr) -> Parsed<Kind> {
        if self.eat("in") {
            self.expect("(")?;
            return Ok(Kind::In(left.into(), self.list()?));
        }
        if self.eat("between") {
            let low = self.expression(Binding::Membership)?;
            self.expect("and")?;
            return Ok(Kind::Between(Box::new([left, low, self.expression(Binding::Membership)?])));
        }
        let operator = if self.sees(0, "like") { Operator::Like } else { Operator::ILike };
        self.at += 1;
        Ok(Kind::Binary(operator, Box::new([left, self.expression(Binding::Membership)?])))
    }

    fn prefixed(&mut self) -> Parsed<Expr> {
        let start = self.span();
        let kind = if self.eat("not") {
            Kind::Not(self.nested(Binding::Not)?.into())
        } else if self.sees(0, "-") && !matches!(self.peek(1), Token::Number(_)) {
            self.at += 1;
            Kind::Negate(self.nested(Binding::Sign)?.into())
        } else if self.eat("+") {
            return self.nested(Binding::Sign);
        } else {
            return self.postfixed();
        };
        self.node(kind, &start)
    }

    fn postfixed(&mut self) -> Parsed<Expr> {
        let start = self.span();
        let mut value = self.primary()?;
        loop {
            let kind = if self.eat("[") {
                let index = self.nested(Binding::Any)?;
                self.expect("]")?;
                Kind::Binary(Operator::Index, Box::new([value, index]))
            } else if self.eat("::") {
                Kind::Cast { value: value.into(), to: self.type_name()?, or_null: false }
            } else {
                return Ok(value);
            };
            value = self.node(kind, &start)?;
        }
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let start = self.span();
        let sign = if self.eat("-") { "-" } else { "" };
        let kind = match self.peek(0).clone() {
            Token::Number(digits) => Kind::Literal(self.number(&format!("{sign}{digits}"))?),
            Token::Text(text) => {
                self.at += 1;
                Kind::Literal(Value::text(&text))
            }
            Token::Symbol("(") => {
                self.at += 1;
                let inner = self.nested(Binding::Any)?;
                self.expect(")")?;
                inner.kind
            }
            Token::Word(_) => self.word()?,
            _ => self.named()?,
        };
        self.node(kind, &start)
    }

    fn number(&mut self, text: &str) -> Parsed<Value> {
        let value = if text.contains(['.', 'e', 'E']) {
            text.parse().map(Value::float).ok()
        } else {
            text.parse().map(Value::Int).ok()
        };
        let error =
            || Diagnostic::new(format!("`{text}` does not fit an int")).at(&self.span(), "expected 64 bits at most");
        let value = value.ok_or_else(|| error().help(format!("write {text}.0 for a float, or '{text}' for text")))?;
        self.at += 1;
        Ok(value)
    }

    fn word(&mut self) -> Parsed<Kind> {
        for (word, value) in [("null", Value::Null), ("true", Value::Bool(true)), ("false", Value::Bool(false))] {
            if self.eat(word) {
                return Ok(Kind::Literal(value));
            }
        }
        let or_null = self.sees(0, "try_cast");
        if self.eat("cast (") || self.eat("try_cast (") {
            let value = self.nested(Binding::Any)?.into();
            self.expect("as")?;
            let to = self.type_name()?;
            self.expect(")")?;
            return Ok(Kind::Cast { value, to, or_null });
        }
        if self.eat("case") {
            return self.case();
        }
        if self.sees(0, "extract") && self.sees(1, "(") && self.sees(3, "from") {
            return self.extract();
        }
        match self.peek(1).clone() {
            Token::Text(text) | Token::Number(text) if self.sees(0, "interval") => self.interval(text),
            Token::Text(_) if ["date", "timestamp", "timestamptz"].iter().any(|word| self.sees(0, word)) => {
                let to = self.type_name()?;
                Ok(Kind::Cast { value: self.primary()?.into(), to, or_null: false })
            }
            _ if is_reserved(self.span().as_str()) => Err(self.unexpected("a value")),
            _ => self.named(),
        }
    }

    /// `extract(part FROM time)`, as the `date_part` that it is.
    fn extract(&mut self) -> Parsed<Kind> {
        let name = Name { text: "date_part".into(), span: self.span() };
        self.at += 2;
        let (Token::Word(part) | Token::Text(part)) = self.peek(0) else {
            return Err(self.unexpected("a part such as `year`"));
        };
        let part = Expr::new(Kind::Literal(Value::text(part)), self.span());
        self.at += 2;
        let args = vec![part, self.nested(Binding::Any)?];
        self.expect(")")?;
        Ok(Kind::Call(
            Call { name, item: None, args, star: false, distinct: false, respect_nulls: false, filter: None }.into(),
        ))
    }

    /// `interval '7d'`, `interval '7 days'` or `interval 7 day`.
    fn interval(&mut self, mut text: String) -> Parsed<Kind> {
        self.at += 1;
        let start = self.span();
        self.at += 1;
        if let (Token::Word(unit), Ok(_)) = (self.peek(0), text.parse::<u64>()) {
            text = format!("{text} {unit}");
            self.at += 1;
        }
        let error =
            |expected| Diagnostic::new(format!("`{text}` is not an interval")).at(&self.since(&start), expected);
        Duration::parse_interval(&text).map(|micros| Kind::Literal(Value::Interval(micros))).map_err(error)
    }

    fn type_name(&mut self) -> Parsed<Type> {
        let Some((_, ty)) = TYPES.iter().find(|(names, _)| names.iter().any(|name| self.sees(0, name))) else {
            return Err(self.unexpected("a type").suggest(self.span().as_str(), TYPES.map(|(names, _)| names[0])));
        };
        self.at += 1;
        self.eat("precision");
        Ok(ty.clone())
    }

    fn case(&mut self) -> Parsed<Kind> {
        let subject = if self.sees(0, "when") { None } else { Some(self.nested(Binding::Any)?.into()) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.sees(0, "when") {
            self.expect("when")?;
            let when = self.nested(Binding::Any)?;
            self.expect("then")?;
            branches.push((when, self.nested(Binding::Any)?));
        }
        let otherwise = if self.eat("else") { Some(self.nested(Binding::Any)?.into()) } else { None };
        self.expect("end")?;
        Ok(Kind::Case { subject, branches, otherwise })
    }

    /// A path, a call or a lookup with keys.
    fn named(&mut self) -> Parsed<Kind> {
        let name = self.name("a value")?;
        if !self.eat("(") {
            let mut parts = vec![name];
            while self.eat(".") {
                parts.push(self.output_name()?);
            }
            return Ok(Kind::Path(parts));
        }
        let star = self.eat("* )");
        let distinct = !star && !self.sees(1, ")") && self.eat("distinct");
        let args = if star { Vec::new() } else { self.list()? };
        if !star && !distinct && self.eat(".") {
            return Ok(Kind::Lookup { group: name, keys: args, output: self.output_name()? });
        }
        let mut call = Call { name, item: None, args, star, distinct, respect_nulls: false, filter: None };
        loop {
            if self.eat("respect nulls") {
                call.respect_nulls = true;
            } else if call.filter.is_none() && self.eat("filter (") {
                self.expect("where")?;
                call.filter = Some(self.nested(Binding::Any)?);
                self.expect(")")?;
            } else if !self.eat("ignore nulls") {
                return Ok(Kind::Call(call.into()));
            }
        }
    }

    fn output_name(&mut self) -> Parsed<Name> {
        let star = self.sees(0, "*");
        let explain = |error: Diagnostic| {
            if star { error.help("`.*` stands only as a whole entry of a select list") } else { error }
        };
        self.name("a name after `.`").map_err(explain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Parsed<Expr> {
        parse_expression(text, &Span::whole("test", text))
    }

    /// The expression with brackets around every operator.
    fn shape(expr: &Expr) -> String {
        let inner: Vec<String> = expr.children().into_iter().map(shape).collect();
        if inner.is_empty() { expr.span.as_str().into() } else { format!("({})", inner.join(" ")) }
    }

    #[test]
    fn operators_bind_as_in_sql() {
        for (text, want) in [
            ("1 + 2 * 3 - 4", "((1 (2 3)) 4)"),
            ("NOT a = b AND c OR d", "((((a b)) c) d)"),
            ("a BETWEEN 1 AND 2 AND b", "((a 1 2) b)"),
            ("a || b + 1 = c IS NULL", "(((a (b 1)) c))"),
            ("-a[1]::int * -2", "((((a 1))) -2)"),
            ("end - order + user -- a comment", "((end order) user)"),
        ] {
            assert_eq!(shape(&parse(text).unwrap()), want, "{text}");
        }
    }

    #[test]
    fn limits_are_refused_by_name() {
        let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
        let run = move || {
            assert!(parse(&nested(DEEPEST)).is_ok());
            assert!(parse(&nested(DEEPEST + 1)).unwrap_err().message.contains("128"));
            assert!(parse(&"1 + ".repeat(100_000)).unwrap_err().message.contains("4096"));
        };
        std::thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap();
    }

    #[test]
    fn a_span_survives_toml_escapes() {
        let written = Span::whole("test", r#""\"a b\" + oops""#);
        let expr = parse_expression(r#""a b" + oops"#, &written).unwrap();
        assert_eq!(expr.names()[1].span.as_str(), "oops");
    }
}
