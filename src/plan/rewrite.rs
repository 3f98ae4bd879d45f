//! Adds nodes to a finished graph, to ask what its columns would be if its folds saw their events otherwise.

use hashbrown::HashMap;

use super::{Field, Fold, Graph, Id, Node, Op, column_ops};
use crate::expr::{Arithmetic, Func};
use crate::value::{Type, Value};

impl Graph {
    /// A node that takes its rows and its place in the spec from another.
    pub fn add_beside(&mut self, beside: Id, op: Op, ty: Type) -> Id {
        let rows = self[beside].rows.filter(|_| !matches!(op, Op::Const(_)));
        let span = self[beside].span.clone();
        self.add(op, ty, rows, &span)
    }

    /// The arguments must have the types that the function takes.
    pub fn call(&mut self, func: Func, args: &[Id], ty: Type) -> Id {
        let beside = args.iter().find(|arg| self[**arg].rows.is_some()).unwrap_or(&args[0]);
        self.add_beside(*beside, Op::Call(func, args.into()), ty)
    }

    pub fn constant(&mut self, beside: Id, value: Value, ty: Type) -> Id {
        self.add_beside(beside, Op::Const(value), ty)
    }

    /// A table's column at the rows that a `JoinIndex` gives.
    pub fn take(&mut self, row: Id, column: Id) -> Id {
        self.add_beside(row, Op::Take { row, column }, self[column].ty.clone())
    }

    /// The number of events in a fold's window that pass its filter.
    pub fn count(&mut self, beside: Id, fold: Fold) -> Id {
        let fold = Fold { call: crate::fold::Call::COUNT, args: Vec::new(), probe: None, summary: None, ..fold };
        self.add_beside(beside, Op::Fold(fold.into()), Type::Int)
    }

    /// A time, so many microseconds on.
    pub fn nudged(&mut self, time: Id, micros: i64) -> Id {
        let interval = self.add_beside(time, Op::Const(Value::Interval(micros)), Type::Interval);
        self.call(Func::Arithmetic(Arithmetic::Add), &[time, interval], Type::Time)
    }

    /// The rows of a source. Every source of a spec has them.
    pub fn source(&self, source: usize) -> Id {
        self.made[&(Op::Source(source), Type::Null, None)]
    }

    pub fn scan(&mut self, source: usize, field: Field, ty: Type) -> Id {
        let rows = self.source(source);
        self.add(Op::Scan(field), ty, Some(rows), &self[rows].span.clone())
    }

    /// The event time of a stream's rows. A table has none.
    pub fn time_of(&self, rows: Id) -> Option<Id> {
        let op = match &self[rows].op {
            Op::Merge(inputs) => Op::Project(inputs.iter().map(|input| input.time).collect()),
            Op::Ticks(_) => Op::Tick,
            Op::Source(_) => Op::Scan(Field::Time),
            column_ops!() => return None,
        };
        self.made.get(&(op, Type::Time, Some(rows))).copied()
    }

    /// A column in the rows that are merged or filtered from its own. It is null in those that come from elsewhere.
    pub fn projected(&mut self, column: Id, to: Id) -> Option<Id> {
        if self[column].rows == Some(to) {
            return Some(column);
        }
        let (Op::Merge(inputs), ty) = (self[to].op.clone(), self[column].ty.clone()) else { return None };
        let parts: Vec<Option<Id>> =
            inputs.iter().map(|input| self.projected(column, self[input.time].rows?)).collect();
        parts.iter().flatten().next()?;
        let null = self.add_beside(column, Op::Const(Value::Null), ty.clone());
        let parts = parts.into_iter().map(|part| part.unwrap_or(null)).collect();
        Some(self.add(Op::Project(parts), ty, Some(to), &self[column].span.clone()))
    }

    /// The roots as they would be if each fold behind them were edited. No row set changes but those of pairs, so the
    /// cells line up.
    pub fn rewrite(&mut self, roots: &[Id], mut edit: impl FnMut(&mut Graph, Id, &mut Fold)) -> Vec<Id> {
        let mut moved: HashMap<Id, Id> = HashMap::new();
        for id in self.closure(roots.iter().copied(), |id| self[id].rows.is_some() || self.is_pairs(id)) {
            let mut op = self[id].op.clone();
            op.columns_mut().into_iter().for_each(|input| *input = moved.get(input).copied().unwrap_or(*input));
            if let Op::Fold(fold) = &mut op {
                edit(self, id, fold);
            }
            let Node { ty, rows, span, .. } = self[id].clone();
            let rows = rows.map(|rows| moved.get(&rows).copied().unwrap_or(rows));
            moved.insert(id, self.add(op, ty, rows, &span));
        }
        roots.iter().map(|root| moved.get(root).copied().unwrap_or(*root)).collect()
    }

    /// Changes what a node does and nothing else, as a fault in the engine would.
    #[cfg(test)]
    pub fn tamper(&mut self, id: Id, edit: impl FnOnce(&mut Op)) {
        edit(&mut self.nodes[id.index()].op);
    }
}
