//! What a text function sees of a cell that is read as a number, time or bool: its text, as it was written.
//!
//! The text goes beside the value through all that hands a value on unchanged, such as a merge, `if` or `last`.

use super::typing::Typer;
use crate::base::diagnostic::Span;
use crate::expr::Func;
use crate::expr::functions::Special;
use crate::fold::{Call, Returns};
use crate::plan::{Field, Id, Op};
use crate::value::Type;

impl Typer {
    /// The text that a node's values were written as, if any of them is a cell whose text is kept.
    pub fn as_written(&mut self, id: Id) -> Option<Id> {
        if let Some(found) = self.written.get(&id) {
            return *found;
        }
        let text = self.find_written(id);
        self.written.insert(id, text);
        text
    }

    /// As it was written, or else as a matrix would write it.
    pub fn text_of(&mut self, id: Id, span: &Span) -> Id {
        self.as_written(id).unwrap_or_else(|| self.convert(id, &Type::Text, span))
    }

    /// The texts of some nodes, unless none of them was written.
    fn texts_of(&mut self, ids: &[Id], span: &Span) -> Option<Vec<Id>> {
        let any_written = ids.iter().any(|id| self.as_written(*id).is_some());
        any_written.then(|| ids.iter().map(|id| self.text_of(*id, span)).collect())
    }

    fn find_written(&mut self, id: Id) -> Option<Id> {
        let node = self.graph[id].clone();
        let span = &node.span;
        if matches!(node.ty, Type::Text | Type::List(_) | Type::Sketch) {
            return None;
        }
        let op = match node.op {
            Op::Scan(Field::Column(key)) if self.columns.get(&id).is_some_and(|column| column.keeps_text) => {
                let text = self.graph.add(Op::Scan(Field::Text(key)), Type::Text, node.rows, span);
                Op::Call(Func::AsWritten, vec![id, text])
            }
            // A snapshot's key stands for all its spellings.
            Op::Project(parts) if matches!(self.graph[node.rows?].op, Op::Merge(_)) => {
                Op::Project(self.texts_of(&parts, span)?)
            }
            Op::Call(Func::Coalesce, args) => Op::Call(Func::Coalesce, self.texts_of(&args, span)?),
            Op::Call(Func::If, args) => Op::Call(Func::If, [vec![args[0]], self.texts_of(&args[1..], span)?].concat()),
            Op::Call(Func::Named(function), args) if function.special == Some(Special::NullIf) => {
                let text = self.as_written(args[0])?;
                Op::Call(Func::If, vec![self.is_null(id, span), self.null(Type::Text, span), text])
            }
            Op::Take { row, column } => Op::Take { row, column: self.as_written(column)? },
            Op::Reduce(mut reduce) if reduce.call.entry.returns == Returns::Argument => {
                self.fold_the_text(&mut reduce.call, &mut reduce.args)?;
                Op::Reduce(reduce)
            }
            Op::Fold(mut fold) if fold.call.entry.returns == Returns::Argument => {
                self.fold_the_text(&mut fold.call, &mut fold.args)?;
                let text = self.graph.add(Op::Fold(fold), Type::Text, node.rows, span);
                self.groups.insert(text, self.groups[&id]);
                return Some(text);
            }
            Op::Source(_)
            | Op::Merge(_)
            | Op::Ticks(_)
            | Op::Const(_)
            | Op::CompleteUntil(_)
            | Op::Scan(_)
            | Op::Project(_)
            | Op::Tick
            | Op::Place
            | Op::Item(_)
            | Op::Call(..)
            | Op::Reduce(_)
            | Op::Fold(_)
            | Op::JoinIndex { .. }
            | Op::FirstKnown { .. } => return None,
        };
        Some(self.graph.add(op, Type::Text, node.rows, span))
    }

    /// Makes a fold give the text of the cell whose value it gives.
    fn fold_the_text(&mut self, call: &mut Call, args: &mut Vec<Id>) -> Option<()> {
        let text = self.as_written(args[0])?;
        match call.by_extreme() {
            Some(by_extreme) => {
                *call = by_extreme;
                args.insert(0, text);
            }
            None => args[0] = text,
        }
        Some(())
    }
}
