//! Adds typed nodes to the graph, converting values where the language does and reporting where it does not.
//!
//! A node of unknown type passes every check, and what was wanted of it is noted for the columns behind it.

use hashbrown::HashMap;

use super::Need;
use super::schema::SchemaColumn;
use crate::base::diagnostic::{Diagnostic, Result, Span};
use crate::expr::functions::{ELEMENT, Special};
use crate::expr::{Arithmetic, Cast, Func};
use crate::fold::Returns;
use crate::plan::{Graph, Id, Op};
use crate::time::calendar::Period;
use crate::time::strftime::Format;
use crate::time::{DAY, Zone, iso};
use crate::value::{Type, Value};

/// A node, and the text in the spec that gave it.
#[derive(Clone, Copy)]
pub struct Term<'s> {
    pub id: Id,
    pub span: &'s Span,
}

pub struct Typer {
    pub graph: Graph,
    pub zone: Zone,
    pub errors: Vec<Diagnostic>,
    pub needs: HashMap<Id, Need>,
    /// The group that first made each fold.
    pub groups: HashMap<Id, usize>,
    /// What is known of each column of a file that is scanned.
    pub columns: HashMap<Id, SchemaColumn>,
    /// The results of [`Typer::as_written`].
    pub written: HashMap<Id, Option<Id>>,
    /// While set, a date that is widened to a time becomes its last microsecond.
    pub dates_end: bool,
}

impl Typer {
    pub fn new(zone: Zone) -> Typer {
        Typer {
            graph: Graph::default(),
            zone,
            errors: Vec::new(),
            needs: HashMap::new(),
            groups: HashMap::new(),
            columns: HashMap::new(),
            written: HashMap::new(),
            dates_end: false,
        }
    }

    pub fn finish(self) -> Result<Graph> {
        if self.errors.is_empty() { Ok(self.graph) } else { Err(super::tidy(self.errors)) }
    }

    pub fn ty(&self, id: Id) -> &Type {
        &self.graph[id].ty
    }

    /// Stands for an expression whose mistake is reported.
    pub fn broken(&mut self, span: &Span) -> Id {
        self.graph.add(Op::Const(Value::Null), Type::Unknown, None, span)
    }

    pub fn fail(&mut self, error: Diagnostic, span: &Span) -> Id {
        self.errors.push(error);
        self.broken(span)
    }

    pub fn literal(&mut self, value: Value, span: &Span) -> Id {
        let ty = match value {
            Value::Bool(_) => Type::Bool,
            Value::Int(_) => Type::Int,
            Value::Float(_) => Type::Float,
            Value::Text(_) => Type::Text,
            Value::Time(_) => Type::Time,
            Value::Date(_) => Type::Date,
            Value::Interval(_) => Type::Interval,
            _ => Type::Null,
        };
        self.graph.add(Op::Const(value), ty, None, span)
    }

    pub fn null(&mut self, ty: Type, span: &Span) -> Id {
        self.graph.add(Op::Const(Value::Null), ty, None, span)
    }

    pub fn constant(&self, id: Id) -> Option<&Value> {
        self.graph.constant_value(id).filter(|_| *self.ty(id) != Type::Unknown)
    }

    /// A function of constants is computed here.
    pub fn call(&mut self, func: Func, args: Vec<Id>, ty: Type, span: &Span) -> Id {
        let constants: Option<Vec<Value>> = args.iter().map(|arg| self.constant(*arg).cloned()).collect();
        match constants.map(|values| func.apply(&ty, &values)) {
            None | Some(Value::Fault(_)) => {
                let rows = args.iter().find_map(|arg| self.graph[*arg].rows);
                self.graph.add(Op::Call(func, args), ty, rows, span)
            }
            Some(value) => self.graph.add(Op::Const(value), ty, None, span),
        }
    }

    /// Joins nodes pairwise, in a balanced tree.
    pub fn join(&mut self, func: &Func, ids: &[Id], ty: &Type, span: &Span) -> Option<Id> {
        let (left, right) = match ids {
            [] | [_] => return ids.first().copied(),
            _ => ids.split_at(ids.len() / 2),
        };
        let args = vec![self.join(func, left, ty, span)?, self.join(func, right, ty, span)?];
        Some(self.call(func.clone(), args, ty.clone(), span))
    }

    pub fn all(&mut self, conditions: impl IntoIterator<Item = Id>, span: &Span) -> Option<Id> {
        self.join(&Func::And, &conditions.into_iter().collect::<Vec<_>>(), &Type::Bool, span)
    }

    /// Notes a need for the columns whose values a node of unknown type hands on unchanged. Being a key is
    /// noted whatever the type, for the warnings about keys.
    pub fn want(&mut self, id: Id, need: Need) {
        let mut pending = vec![id];
        let mut lists = Vec::new();
        while let Some(id) = pending.pop() {
            let node = &self.graph[id];
            let noted = self.needs.entry(id).or_default();
            if noted.has(need) || node.ty != Type::Unknown && need != Need::KEY {
                continue;
            }
            *noted |= need;
            match &node.op {
                Op::Call(Func::If, args) => pending.extend(&args[1..]),
                Op::Call(Func::Named(function), args) if **function == ELEMENT => lists.push(args[0]),
                Op::Call(Func::Named(function), args) if function.takes_nulls => pending.extend(args),
                Op::Call(Func::Coalesce, args) | Op::Project(args) => pending.extend(args),
                Op::Fold(fold) if fold.call.entry.returns == Returns::Argument => pending.extend(fold.args.first()),
                Op::Reduce(reduce) if reduce.call.entry.returns == Returns::Argument => {
                    pending.extend(reduce.args.first())
                }
                Op::Take { column, .. } => pending.push(*column),
                // What is needed of an item is needed of its list's items, but that it be a list itself.
                Op::Item(list) => lists.push(*list),
                // These make values of their own, and hand on none.
                Op::Call(..) | Op::Fold(_) | Op::Reduce(_) | Op::JoinIndex { .. } | Op::FirstKnown { .. } => {}
                Op::Source(_) | Op::Merge(_) | Op::Ticks(_) => {}
                Op::Const(_) | Op::CompleteUntil(_) | Op::Scan(_) | Op::Tick | Op::Place => {}
            }
        }
        for list in lists {
            self.want(list, need.of_list());
        }
    }

    /// Converts a node to a type that it widens or casts to.
    pub fn convert(&mut self, id: Id, to: &Type, span: &Span) -> Id {
        match (self.ty(id), to) {
            (from, to) if from == to || *from == Type::Unknown || *to == Type::Unknown => id,
            _ => self.call(Func::Cast(Cast { zone: self.zone, or_null: false }), vec![id], to.clone(), span),
        }
    }

    /// What a date stands for: a day, unless it was read by a format that names only a week, month or year.
    pub fn period_of(&self, id: Id) -> Period {
        let node = &self.graph[id];
        let longest = |ids: &[Id]| ids.iter().map(|id| self.period_of(*id)).max().unwrap_or(Period::Day);
        let Op::Call(func, args) = &node.op else {
            return self.columns.get(&id).map_or(Period::Day, |column| column.period);
        };
        match func {
            Func::Named(function) if function.special == Some(Special::ParseTime) => {
                let format = self.constant(args[1]).and_then(Value::as_str).and_then(|text| Format::new(text).ok());
                format.filter(|format| !format.has_clock()).map_or(Period::Day, |format| format.period)
            }
            _ if node.ty == Type::Date => longest(args),
            _ => Period::Day,
        }
    }

    /// A time as it is, and a date as the last microsecond of its day or longer period.
    pub fn day_end(&mut self, id: Id, span: &Span) -> Id {
        match (self.ty(id), self.period_of(id)) {
            (Type::Date, Period::Day) => self.call(Func::DayEnd(self.zone), vec![id], Type::Time, span),
            (_, Period::Day) => self.convert(id, &Type::Time, span),
            (_, period) => {
                // Its second day lies in the right period even if it was read in another zone.
                let start = self.convert(id, &Type::Time, span);
                let day = self.literal(Value::Interval(DAY), span);
                let within = self.call(Func::Arithmetic(Arithmetic::Add), vec![start, day], Type::Time, span);
                self.call(Func::PeriodEnd(period, self.zone), vec![within], Type::Time, span)
            }
        }
    }

    pub fn mismatch(&mut self, term: Term<'_>, expected: &str) -> Id {
        let ty = self.ty(term.id).clone();
        let text = term.span.as_str();
        let mut error = Diagnostic::new(format!(
            "expected {expected}, but {} is {}",
            crate::base::diagnostic::excerpt(text),
            ty.with_article()
        ));
        error = error.at(term.span, format!("expected {expected}"));
        error = match ty {
            Type::Sketch => error.help(
                "a sketch has a value only through its reader: might_contain, frequency, count_below or share_below",
            ),
            Type::Object => error.help(format!("name one of its fields, as in {text}.name")),
            Type::Time | Type::Date if expected.contains("number") => {
                error.help("epoch(x) gives seconds, and a time minus a time does too")
            }
            Type::Text if expected == "a time" && self.graph.scanned(term.id).is_none() => {
                error.help(format!("write CAST({text} AS time) if it is ISO 8601, or else strptime({text}, FORMAT)"))
            }
            _ if self.graph.scanned(term.id).is_some() => {
                error.help("`types` in its source sets a column's type, and CAST converts a value")
            }
            _ => error,
        };
        self.fail(error, term.span)
    }

    /// An int or a float. True is 1.
    pub fn number(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::NUMBER);
        match self.ty(term.id) {
            Type::Unknown | Type::Int | Type::Float => term.id,
            Type::Null | Type::Bool => self.convert(term.id, &Type::Int, term.span),
            _ => self.mismatch(term, "a number"),
        }
    }

    pub fn float(&mut self, term: Term<'_>) -> Id {
        let number = self.number(term);
        self.convert(number, &Type::Float, term.span)
    }

    pub fn int(&mut self, term: Term<'_>) -> Id {
        let number = self.number(term);
        if *self.ty(number) == Type::Float { self.mismatch(term, "an int") } else { number }
    }

    pub fn condition(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::BOOL);
        match self.ty(term.id) {
            Type::Unknown | Type::Bool | Type::Null => self.convert(term.id, &Type::Bool, term.span),
            _ => self.mismatch(term, "true or false"),
        }
    }

    /// Any value that can stand in a cell.
    pub fn plain(&mut self, term: Term<'_>) -> Id {
        match self.ty(term.id) {
            Type::Sketch | Type::Interval => self.mismatch(term, "a number, string, bool, time, date or list"),
            _ => term.id,
        }
    }

    /// A value that can be compared and hashed.
    pub fn scalar(&mut self, term: Term<'_>) -> Id {
        match self.ty(term.id) {
            Type::List(_) | Type::Object => self.mismatch(term, "a single value"),
            _ => self.plain(term),
        }
    }

    pub fn list(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::LIST);
        match self.ty(term.id) {
            Type::Unknown | Type::List(_) => term.id,
            Type::Null => self.null(Type::list(Type::Null), term.span),
            _ => self.mismatch(term, "a list"),
        }
    }

    pub fn key(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::KEY);
        self.scalar(term)
    }

    pub fn text(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::TEXT);
        let plain = self.plain(term);
        match self.ty(plain) {
            ty if *ty.item() == Type::Object => self.mismatch(term, "a string"),
            // Until the types are known, this marks a read of nothing but the text.
            Type::Unknown => self.call(Func::AsWritten, vec![plain], Type::Text, term.span),
            _ => self.text_of(plain, term.span),
        }
    }

    /// A time or a date. A string literal is read as one.
    pub fn moment(&mut self, term: Term<'_>) -> Id {
        self.want(term.id, Need::TIME);
        if let Some(Value::Text(text)) = self.constant(term.id) {
            return match iso::parse(text.trim().as_bytes()) {
                Some(stamp) if stamp.kind == iso::Kind::Date => self.literal(Value::Date(stamp.date()), term.span),
                Some(stamp) => self.literal(Value::Time(stamp.instant(self.zone)), term.span),
                None => {
                    let error = Diagnostic::new(format!("{} is not a time", crate::base::diagnostic::excerpt(text)));
                    self.fail(error.at(term.span, "expected a date or time such as '2025-03-14 10:00'"), term.span)
                }
            };
        }
        match self.ty(term.id) {
            Type::Unknown | Type::Time | Type::Date => term.id,
            Type::Null => self.convert(term.id, &Type::Time, term.span),
            _ => self.mismatch(term, "a time"),
        }
    }

    /// Widens values to one type. For a test of equality, a string literal that fits no other type makes them all text.
    pub fn unify(&mut self, terms: &[Term<'_>], equality: bool) -> (Vec<Id>, Type) {
        let terms = &self.written_if_at_odds(terms);
        let quoted =
            |typer: &Typer, term: &Term<'_>| typer.constant(term.id).filter(|value| value.as_str().is_some()).cloned();
        let settled = |ty: &&Type| !matches!(ty, Type::Unknown | Type::Null);
        let others = terms.iter().filter(|term| quoted(self, term).is_none()).map(|term| self.ty(term.id));
        let lead = others.filter(settled).max_by_key(|ty| **ty != Type::Bool).cloned();
        let try_cast = Cast { zone: self.zone, or_null: true };
        let reads_as = |typer: &Typer, ty: &Type| {
            terms.iter().filter_map(|term| quoted(typer, term)).all(|text| !try_cast.apply(&text, ty).is_null())
        };
        let as_text = equality
            && matches!(lead, Some(Type::Int | Type::Float | Type::Bool))
            && !reads_as(self, &Type::Float)
            && !reads_as(self, &Type::Bool);
        let mut ids = Vec::with_capacity(terms.len());
        for term in terms {
            ids.push(match (&lead, quoted(self, term)) {
                _ if as_text => self.text(*term),
                (Some(Type::Time | Type::Date), _) if *self.ty(term.id) != Type::Null => self.moment(*term),
                (Some(Type::Int | Type::Float), Some(text)) => match text.as_str().and_then(|text| text.parse().ok()) {
                    Some(n) => self.literal(Value::Int(n), term.span),
                    None => self.cast_literal(*term, &text, &Type::Float),
                },
                (Some(Type::Int | Type::Float), None) => self.number(*term),
                (Some(Type::Bool), Some(text)) => self.cast_literal(*term, &text, &Type::Bool),
                (Some(Type::Bool), None) => self.condition(*term),
                _ if *self.ty(term.id) == Type::Sketch => self.plain(*term),
                _ => term.id,
            });
        }
        if lead == Some(Type::Text)
            || lead.is_none() && ![Type::Float, Type::Time, Type::Bool].iter().any(|ty| reads_as(self, ty))
        {
            ids.iter().for_each(|id| self.want(*id, Need::TEXT));
        }
        let mut united = Type::Null;
        for (term, id) in terms.iter().zip(&mut ids) {
            united = united.unite(self.ty(*id)).unwrap_or_else(|| {
                *id = self.mismatch(*term, &format!("{}, like the value beside it", united.with_article()));
                Type::Unknown
            });
        }
        let widen = |(term, id): (&Term<'_>, Id)| match united {
            Type::Time if self.dates_end => self.day_end(id, term.span),
            _ => self.convert(id, &united, term.span),
        };
        (terms.iter().zip(ids).map(widen).collect(), united)
    }

    /// Values that have no type in common meet as text, where they are cells whose text is kept: `coalesce(x, 'none')`.
    fn written_if_at_odds<'s>(&mut self, terms: &[Term<'s>]) -> Vec<Term<'s>> {
        let quoted = |term: &Term<'_>| self.constant(term.id).filter(|value| value.as_str().is_some());
        let mut unquoted = terms.iter().filter(|term| quoted(term).is_none());
        let common = unquoted.try_fold(Type::Null, |common, term| common.unite(self.ty(term.id)));
        let try_cast = Cast { zone: self.zone, or_null: true };
        let reads_as = |ty: &Type| terms.iter().filter_map(quoted).all(|text| !try_cast.apply(text, ty).is_null());
        if common.is_some_and(|ty| reads_as(&ty)) {
            return terms.into();
        }
        terms.iter().map(|term| Term { id: self.as_written(term.id).unwrap_or(term.id), ..*term }).collect()
    }

    fn cast_literal(&mut self, term: Term<'_>, text: &Value, to: &Type) -> Id {
        match (Cast { zone: self.zone, or_null: true }).apply(text, to) {
            Value::Null => self.mismatch(
                term,
                &format!("{}, like the value beside it", if *to == Type::Bool { "a bool" } else { "a number" }),
            ),
            value => self.literal(value, term.span),
        }
    }
}
