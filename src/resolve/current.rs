//! Folds whose arguments depend on the asking instant, through `current` or `asked_at`.
//!
//! Such an argument has a value for each *pair* of a row that asks and an event in its window. So a first fold counts the
//! events, the row is repeated that often, and each repeat gets the columns of one event by its place in the window. The
//! arguments are computed over those pairs, and a [`Reduce`] folds them.

use std::cell::RefCell;
use std::rc::Rc;

use super::Resolver;
use super::axis::Axis;
use super::calls::wrong_count;
use super::expression::{Place, Scope};
use super::groups::Asked;
use super::names::{self, CURRENT};
use super::streams::Within;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::fold::{self, Entry, Probe, Setting};
use crate::plan::{Fold, Id, Input, Op, Passage, Reduce};
use crate::spec::Group;
use crate::spec::sql::{Call, Expr, Kind, Name};
use crate::value::Type;

pub const ASKED_AT: &str = "asked_at";

/// The rows in which the arguments of one such fold are computed.
pub struct Pairing {
    /// The lookups inside `current` are made by these rows, at their times.
    pub axis: Rc<Axis>,
    members: Members,
}

/// How an event's column comes to those rows.
enum Members {
    /// They are the events themselves, and the columns are only noted. Which events a window holds depends on when those
    /// are known, so this comes first.
    Noted(RefCell<Vec<Id>>),
    /// By this fold of a group, with the column as its argument.
    Folded { fold: Box<Fold>, group: usize },
}

impl Pairing {
    pub fn noting(events: Rc<Axis>) -> Pairing {
        Pairing { axis: events, members: Members::Noted(RefCell::default()) }
    }

    /// The columns that were read of the events.
    pub fn into_noted(self) -> Vec<Id> {
        match self.members {
            Members::Noted(columns) => columns.into_inner(),
            Members::Folded { .. } => Vec::new(),
        }
    }
}

impl<'a> Resolver<'a> {
    pub fn is_asked_at(&self, parts: &[Name], within: Within) -> bool {
        matches!(parts, [name] if name.key() == ASKED_AT) && !self.has_column(within, ASKED_AT)
    }

    /// The first `current` or `asked_at` in an expression.
    pub fn find_asker<'e>(&self, expr: &'e Expr, within: Within) -> Option<&'e Span> {
        let is_it = match &expr.kind {
            Kind::Call(call) => names::called(call) == CURRENT,
            Kind::Path(parts) => self.is_asked_at(parts, within),
            _ => false,
        };
        is_it
            .then_some(&expr.span)
            .or_else(|| expr.children().into_iter().find_map(|child| self.find_asker(child, within)))
    }

    /// Whether an expression among pairs is a value of the event as it stands: a column, or what was looked up at the
    /// event's own time. Functions are applied to the pairs, so that a condition on `asked_at` can guard them.
    pub fn is_of_the_event(&self, expr: &Expr, within: Within, place: Place<'_>) -> bool {
        match &expr.kind {
            Kind::Path(parts) if self.is_asked_at(parts, within) => false,
            Kind::Path(parts) => !place.is_current || !self.is_lookup(parts, within),
            Kind::Lookup { .. } => !place.is_current,
            // A sketch cannot be carried, so it is read where it is looked up.
            Kind::Call(call) => !place.is_current && names::is_reader(call) && self.find_asker(expr, within).is_none(),
            _ => false,
        }
    }

    /// A column of the events, in the pairs.
    pub fn paired(&mut self, column: Id, pairing: &Pairing, span: &Span) -> Id {
        let ty = self.typer.ty(column).clone();
        if self.typer.graph[column].rows.is_none() {
            return column;
        }
        if ty == Type::Sketch {
            let error =
                Diagnostic::new("a sketch that is read with `current` or `asked_at` must be looked up in `current`");
            return self.typer.fail(error.at(span, "looked up at the event's own time"), span);
        }
        match &pairing.members {
            Members::Noted(columns) => {
                columns.borrow_mut().push(column);
                column
            }
            Members::Folded { fold, group } => {
                self.add_fold(Fold { args: vec![column], ..(**fold).clone() }, ty, *group, pairing.axis.rows, span)
            }
        }
    }

    pub fn current(&mut self, call: &'a Call, scope: Scope<'_>, span: &Span) -> Id {
        match (scope, &call.args[..]) {
            (Scope::Events(within, place @ Place { pairing: Some(_), .. }), [inner]) => {
                self.term(inner, Scope::Events(within, Place { is_current: true, ..place })).id
            }
            (_, [_]) => self.refuse_asker(CURRENT, span),
            (_, args) => self.typer.fail(wrong_count("current(x)", args.len(), span), span),
        }
    }

    pub fn refuse_asker(&mut self, word: &str, span: &Span) -> Id {
        let error = Diagnostic::new(format!("`{word}` cannot stand here"))
            .at(span, "expected within the arguments or the FILTER of a fold, in a group of features")
            .help("a group's `where` can move to each fold's FILTER; elsewhere a row's own instant is `event_time`");
        self.typer.fail(error, span)
    }

    /// The mistake, if a fold cannot have the `current` or `asked_at` at `span`.
    pub fn unfit_for_pairs(group: &Group, entry: &Entry, span: &Span) -> Option<Diagnostic> {
        let name = entry.name();
        let is_sketch = matches!(entry.probe, Probe::Reader(_)) || entry.is_estimate;
        let place = if group.is_label() {
            "a group of labels".into()
        } else if is_sketch || entry.setting == Some(Setting::HalfLife) {
            format!("`{name}`")
        } else {
            return None;
        };
        let error = Diagnostic::new(format!("`current` and `asked_at` cannot stand in {place}"));
        Some(error.at(span, "depends on the asking instant").help("put it in an exact fold of a group of features"))
    }

    /// The pairs of some asking rows. `count` is the fold that counts their windows' events, and `name` that of its entry.
    pub fn pairing(&mut self, count: &Fold, counts: Id, asked: &Asked, name: &Span) -> Pairing {
        let input = Input { time: asked.axis.time, keep: None, passage: Passage::Pairs(counts) };
        let rows = self.typer.graph.add(Op::Merge(vec![input]), Type::Null, None, name);
        let time = self.project_to(rows, vec![asked.axis.time], name);
        let fold = Fold {
            call: fold::Call::MEMBER,
            at: time,
            lookup_keys: count.lookup_keys.iter().map(|key| self.project_to(rows, vec![*key], name)).collect(),
            probe: Some(self.typer.graph.add(Op::Place, Type::Int, Some(rows), name)),
            ..count.clone()
        };
        let axis = Axis { dated: asked.axis.dated, snapshot: asked.axis.snapshot, ..Axis::on_time(rows, time) };
        Pairing { axis: Rc::new(axis), members: Members::Folded { fold: fold.into(), group: asked.group } }
    }

    pub fn add_reduce(&mut self, reduce: Reduce, ty: Type, asked: &Asked, span: &Span) -> Id {
        self.typer.graph.add(Op::Reduce(reduce.into()), ty, Some(asked.axis.rows), span)
    }
}
