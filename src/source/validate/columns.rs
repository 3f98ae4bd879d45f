//! A batch's parsed columns, and the source's expressions over them.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use hashbrown::HashMap;

use crate::base::lists::place_of;
use crate::expr::{self, Block, TooLarge};
use crate::plan::{Field, Graph, Id, Op};
use crate::series::memory_pool::MemoryPool;
use crate::source::cells::{BadCell, ParsedColumn};
use crate::value::Column;

pub struct BatchColumns<'a> {
    graph: &'a Graph,
    pub rows: usize,
    pub fields: HashMap<Field, Column>,
    /// By the key of their column, in the order of the rows.
    bad_cells: HashMap<String, Vec<BadCell>>,
    computed: HashMap<Id, Column>,
}

impl<'a> BatchColumns<'a> {
    pub fn new(graph: &'a Graph, rows: usize) -> BatchColumns<'a> {
        BatchColumns { graph, rows, fields: HashMap::new(), bad_cells: HashMap::new(), computed: HashMap::new() }
    }

    pub fn insert(&mut self, key: &str, parsed: ParsedColumn) {
        self.fields.insert(Field::Column(key.into()), parsed.column);
        if let Some(ceiling) = parsed.ceiling {
            self.fields.insert(Field::Ceiling(key.into()), ceiling);
        }
        if let Some(text) = parsed.text {
            self.fields.insert(Field::Text(key.into()), text);
        }
        if !parsed.bad_cells.is_empty() {
            self.bad_cells.insert(key.into(), parsed.bad_cells);
        }
    }

    pub fn column(&self, key: &str) -> &Column {
        &self.fields[&Field::Column(key.into())]
    }

    /// Why a cell did not parse, unless its fault came with it from a columnar file.
    pub fn bad_cell(&self, key: &str, row: u32) -> Option<&BadCell> {
        let cells = self.bad_cells.get(key)?;
        cells.binary_search_by_key(&row, |cell| cell.row).ok().map(|place| &cells[place])
    }

    pub fn compute(&mut self, root: Id) -> Column {
        self.compute_at_once(root).unwrap_or_else(|TooLarge| {
            let half = |rows: Range<usize>| {
                let fields = self.fields.iter().map(|(field, column)| (field.clone(), column.slice(rows.clone())));
                BatchColumns { fields: fields.collect(), ..BatchColumns::new(self.graph, rows.len()) }.compute(root)
            };
            let column = Column::concat(&self.graph[root].ty, &[0..self.rows / 2, self.rows / 2..self.rows].map(half));
            self.computed.insert(root, column.clone());
            column
        })
    }

    fn compute_at_once(&mut self, root: Id) -> Result<Column, TooLarge> {
        for id in self.graph.closure([root], |id| !self.computed.contains_key(&id)) {
            let node = &self.graph[id];
            let column = match &node.op {
                Op::Const(value) => Column::from_values(node.ty.clone(), [value.clone()]),
                // With no bare dates among its times, a column is its own ceiling.
                Op::Scan(field @ Field::Ceiling(key)) if !self.fields.contains_key(field) => self.column(key).clone(),
                Op::Scan(field) => self.fields[field].clone(),
                Op::Call(func, args) => {
                    let args: Vec<Column> = args.iter().map(|arg| self.computed[arg].clone()).collect();
                    let rows = node.rows.map_or(1, |_| self.rows);
                    let most_bytes = MemoryPool::current().work() / 2;
                    expr::evaluate(func, &node.span, &Block { args: &args, ty: &node.ty, rows, most_bytes })?
                }
                // The row set has no values.
                Op::Source(_) => continue,
                // A source's own expressions read nothing but its row.
                Op::Merge(_) | Op::Ticks(_) | Op::CompleteUntil(_) | Op::Project(_) | Op::Tick => continue,
                Op::Place | Op::Item(_) | Op::Reduce(_) => continue,
                Op::Fold(_) | Op::JoinIndex { .. } | Op::Take { .. } | Op::FirstKnown { .. } => continue,
            };
            self.computed.insert(id, column);
        }
        Ok(self.computed[&root].broadcast(self.rows))
    }

    /// The keys of the columns that an expression reads.
    pub fn read_by(&self, root: Id) -> Vec<String> {
        columns_read(self.graph, root)
    }

    /// Makes some cells of a column null.
    pub fn blank(&mut self, key: &str, rows: &BooleanBuffer) {
        let valid = NullBuffer::new(!rows);
        for field in [Field::Column(key.into()), Field::Ceiling(key.into()), Field::Text(key.into())] {
            if let Some(column) = self.fields.get_mut(&field) {
                *column = column.clone().masked(Some(&valid));
            }
        }
        self.computed.clear();
    }
}

/// The keys of the columns that one of a source's expressions reads.
pub fn columns_read(graph: &Graph, root: Id) -> Vec<String> {
    let mut keys = Vec::new();
    for id in graph.closure([root], |_| true) {
        if let Op::Scan(Field::Column(key) | Field::Ceiling(key) | Field::Text(key)) = &graph[id].op {
            place_of(&mut keys, key.clone());
        }
    }
    keys
}
