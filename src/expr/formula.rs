//! A tree of row functions over series. It is computed a run of rows at a time, so what lies between its functions is
//! never stored.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;

use super::{Block, Func, TooLarge, dictionary, evaluate};
use crate::base::diagnostic::Span;
use crate::base::parallel::par_map;
use crate::series::memory_pool::{Lease, MemoryPool};
use crate::series::{BLOCK_ROWS, Series, runs_of};
use crate::value::{Column, Data, Dictionary, Interner, LONGEST_SHARED, Type};

pub enum Formula {
    /// One of one row is a constant.
    Series(Series),
    /// The result for each of the [`dictionary::entries`] of a series of strings.
    ByEntry {
        results: Column,
        strings: Series,
        _lease: Option<Lease>,
    },
    Call {
        func: Func,
        span: Span,
        ty: Type,
        args: Vec<Formula>,
    },
}

impl Formula {
    pub fn call(func: &Func, span: &Span, ty: &Type, args: Vec<Formula>) -> Formula {
        Formula::by_entry(func, span, ty, &args).unwrap_or_else(|| Formula::Call {
            func: func.clone(),
            span: span.clone(),
            ty: ty.clone(),
            args,
        })
    }

    /// If all that varies among the arguments is one series of strings that share a dictionary.
    fn by_entry(func: &Func, span: &Span, ty: &Type, args: &[Formula]) -> Option<Formula> {
        let mut strings: Option<&Series> = None;
        for arg in args {
            let varying = match arg {
                Formula::Series(series) if series.len() == 1 => continue,
                Formula::Series(series) | Formula::ByEntry { strings: series, .. } => series,
                Formula::Call { .. } => return None,
            };
            strings.replace(varying).is_none().then_some(())?;
        }
        let strings = strings.filter(|strings| !strings.has_faults() && !matches!(ty, Type::List(_)))?;
        let shared = strings.dictionary().filter(|shared| dictionary::is_worth_it(shared, strings.len()))?;
        let for_entries = |arg: &Formula| match arg {
            Formula::Series(constant) if constant.len() == 1 => constant.load(),
            Formula::ByEntry { results, .. } => results.clone(),
            Formula::Series(_) | Formula::Call { .. } => dictionary::entries(shared),
        };
        let args = Vec::from_iter(args.iter().map(for_entries));
        let pool = MemoryPool::current();
        let block = Block { args: &args, ty, rows: shared.len() + 1, most_bytes: pool.for_interning() };
        let results = with_shared_strings(evaluate(func, span, &block).ok()?)?;
        let _lease = pool.lease(results.held_bytes(), true);
        Some(Formula::ByEntry { results, strings: strings.clone(), _lease })
    }

    fn ty(&self) -> &Type {
        match self {
            Formula::Series(series) => &series.ty,
            Formula::ByEntry { results, .. } => &results.ty,
            Formula::Call { ty, .. } => ty,
        }
    }

    /// How many functions deep it is.
    pub fn depth(&self) -> usize {
        match self {
            Formula::Series(_) | Formula::ByEntry { .. } => 0,
            Formula::Call { args, .. } => 1 + args.iter().map(Formula::depth).max().unwrap_or(0),
        }
    }

    /// Whether it is sure to have no fault, and to be narrow throughout.
    fn can_be_deferred(&self) -> bool {
        match self {
            Formula::Series(series) => !series.has_faults() && (series.len() == 1 || series.is_narrow()),
            Formula::ByEntry { results, .. } => results.faults.is_empty(),
            Formula::Call { func, ty, args, .. } => {
                !matches!(ty, Type::Text | Type::List(_))
                    && !func.can_fail(ty, args.first().map_or(&Type::Null, Formula::ty))
                    && args.iter().all(Formula::can_be_deferred)
            }
        }
    }

    /// Those that it reads and that are not narrow.
    fn wide_series(&self) -> Vec<&Series> {
        match self {
            Formula::Series(series) if series.len() > 1 && !series.is_narrow() => vec![series],
            Formula::Series(_) | Formula::ByEntry { .. } => Vec::new(),
            Formula::Call { args, .. } => args.iter().flat_map(Formula::wide_series).collect(),
        }
    }

    /// A constant comes as one row.
    fn compute(&self, rows: &Range<usize>, most_bytes: usize) -> Result<Column, TooLarge> {
        match self {
            Formula::Series(constant) if constant.len() == 1 => Ok(constant.load()),
            Formula::Series(series) => Ok(series.slice(rows.clone())),
            Formula::ByEntry { results, strings, .. } => {
                Ok(dictionary::by_entry(results, &strings.slice(rows.clone())))
            }
            Formula::Call { func, span, ty, args } => {
                let args: Vec<Column> =
                    args.iter().map(|arg| arg.compute(rows, most_bytes)).collect::<Result<_, _>>()?;
                evaluate(func, span, &Block { args: &args, ty, rows: rows.len(), most_bytes })
            }
        }
    }

    /// Computes all of so many rows. Where its strings or lists turn out too large, it takes fewer rows at a time.
    pub fn stored(&self, rows: usize) -> Series {
        let run_bytes = MemoryPool::current().run_bytes();
        let store_run = |run: Range<usize>| {
            let mut parts = Vec::new();
            let mut step = run.len();
            let mut start = run.start;
            while start < run.end {
                match self.compute(&(start..run.end.min(start + step)), 2 * run_bytes) {
                    Ok(column) => {
                        start += step;
                        parts.push(Series::from(column));
                    }
                    Err(TooLarge) => step = step.div_ceil(4),
                }
            }
            parts
        };
        let runs = runs_of(&self.wide_series(), 0..rows, BLOCK_ROWS, run_bytes);
        Series::concat(self.ty(), &par_map(runs, store_run).concat())
    }

    /// The same series, which is computed only as it is read if that is safe.
    pub fn deferred(self, rows: usize) -> Series {
        if rows <= 1 || !self.can_be_deferred() {
            return self.stored(rows);
        }
        let ty = self.ty().clone();
        let compute = move |rows: Range<usize>| {
            self.compute(&rows, usize::MAX).unwrap_or_else(|TooLarge| unreachable!("it has no limit"))
        };
        Series::deferred(&ty, rows, Arc::new(compute))
    }
}

/// The same column, with each of its strings once in a shared dictionary. `None` if one is too long for that.
fn with_shared_strings(column: Column) -> Option<Column> {
    let Data::Text(codes, own) = &column.data else { return Some(column) };
    if own.is_shared() {
        return Some(column);
    }
    (own.longest() <= LONGEST_SHARED).then_some(())?;
    let mut interner = Interner::default();
    let codes = interner.intern_all(own.fetch(codes)).into();
    let shared = Dictionary::shared();
    shared.fill(interner, |bytes| MemoryPool::current().lease(bytes, true));
    Some(Column { data: Data::Text(codes, shared), ..column })
}
