//! `might_contain(sketch, x)` and its like: the fold of the sketch, asked about `x`.

use super::calls::wrong_count;
use super::names::SHARE_BELOW;
use super::typing::Term;
use super::{Need, Resolver};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::expr::{Arithmetic, Func};
use crate::fold::{self, Entry, Form};
use crate::plan::{Fold, Id};
use crate::value::Type;

impl Resolver<'_> {
    pub fn read_sketch(&mut self, reader: &str, entry: &'static Entry, terms: &[Term<'_>], span: &Span) -> Id {
        let [sketch, value] = *terms else {
            return self.typer.fail(wrong_count(&format!("{reader}(sketch, x)"), terms.len(), span), span);
        };
        let graph = &self.typer.graph;
        let ty = &graph[sketch.id].ty;
        // Its mistake is reported already.
        if *ty == Type::Unknown && graph.constant_value(sketch.id).is_some() {
            return sketch.id;
        }
        let fold = graph.fold(sketch.id).filter(|fold| *ty == Type::Sketch && fold.call.entry.usage == entry.usage);
        let Some(mut fold) = fold.cloned() else {
            let error = Diagnostic::new(format!("`{reader}` reads a `{}` sketch", entry.name()));
            return self.typer.fail(error.at(sketch.span, format!("expected a lookup of {}", entry.usage)), span);
        };
        let rows = graph.rows(sketch.id);
        let group = self.typer.groups[&sketch.id];
        let probe = if entry.args[0] == Form::Hashed {
            self.typer.want(value.id, Need::KEY);
            self.typer.scalar(value)
        } else {
            self.compared(&mut fold.args[0], value)
        };
        let read =
            self.add_fold(Fold { probe: Some(probe), ..fold.clone() }, entry.result(&Type::Null), group, rows, span);
        if reader != SHARE_BELOW {
            return read;
        }
        let all = self.add_fold(Fold { call: fold::Call::COUNT_VALUES, ..fold }, Type::Int, group, rows, span);
        let counts = [read, all].map(|count| self.typer.convert(count, &Type::Float, span));
        self.typer.call(Func::Arithmetic(Arithmetic::Divide), counts.into(), Type::Float, span)
    }

    /// Widens the events' numbers and the one that is asked about to one type, as `<` does.
    fn compared(&mut self, of_events: &mut Id, value: Term<'_>) -> Id {
        let asked = self.typer.number(value);
        let ty = self.typer.ty(*of_events).unite(self.typer.ty(asked)).unwrap_or(Type::Unknown);
        *of_events = self.typer.convert(*of_events, &ty, value.span);
        self.typer.convert(asked, &ty, value.span)
    }
}
