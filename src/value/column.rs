//! A column of values in Arrow buffers. Cloning and slicing share them.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringViewBuilder};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, NullBuffer, ScalarBuffer};

use super::bits::{pack_bits, unpack_bits};
use super::{Builder, Dictionary, Fault, Lists, Type, Value};
use crate::base::vectors::warm;

/// The row number that stands for no row.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub enum Data {
    Bits(BooleanBuffer),
    /// Ints, times, dates, intervals, and the bits of floats.
    Words(ScalarBuffer<i64>),
    /// Positions in a dictionary.
    Text(ScalarBuffer<u32>, Dictionary),
    /// Row numbers or [`NONE`], which the engine keeps for itself. No expression has them.
    Rows(ScalarBuffer<u32>),
    Lists(Lists),
}

#[derive(Clone, Debug)]
pub struct Column {
    pub ty: Type,
    pub data: Data,
    /// A row with a fault counts as null here.
    pub nulls: Option<NullBuffer>,
    /// In row order, and nearly always empty.
    pub faults: Arc<[(u32, Arc<Fault>)]>,
}

impl Column {
    pub fn new(ty: Type, data: Data, nulls: Option<NullBuffer>) -> Column {
        Column { ty, data, nulls: nulls.filter(|nulls| nulls.null_count() > 0), faults: Arc::default() }
    }

    /// A column of any type that fits a word, bools included.
    pub fn from_words(ty: Type, words: Vec<i64>, nulls: Option<NullBuffer>) -> Column {
        let data = match ty {
            Type::Bool => Data::Bits(BooleanBuffer::collect_bool(words.len(), |row| words[row] != 0)),
            _ => Data::Words(words.into()),
        };
        Column::new(ty, data, nulls)
    }

    pub fn from_bits(bits: BooleanBuffer) -> Column {
        Column::new(Type::Bool, Data::Bits(bits), None)
    }

    pub fn from_codes(
        codes: ScalarBuffer<u32>,
        dictionary: impl Into<Dictionary>,
        nulls: Option<NullBuffer>,
    ) -> Column {
        Column::new(Type::Text, Data::Text(codes, dictionary.into()), nulls)
    }

    pub fn from_lists(lists: Lists, item: Type, nulls: Option<NullBuffer>) -> Column {
        Column::new(Type::list(item), Data::Lists(lists), nulls)
    }

    pub fn from_rows(rows: Vec<u32>) -> Column {
        Column::new(Type::Int, Data::Rows(rows.into()), None)
    }

    pub fn from_values(ty: Type, values: impl IntoIterator<Item = Value>) -> Column {
        let mut builder = Builder::new(ty);
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }

    pub fn all_null(ty: Type, rows: usize) -> Column {
        Column::from_values(ty, [Value::Null]).broadcast(rows)
    }

    pub fn len(&self) -> usize {
        match &self.data {
            Data::Bits(bits) => bits.len(),
            Data::Words(words) => words.len(),
            Data::Text(codes, _) | Data::Rows(codes) => codes.len(),
            Data::Lists(lists) => lists.len(),
        }
    }

    #[inline]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// The rows that are not null.
    pub fn valid(&self) -> BooleanBuffer {
        self.nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(self.len()), |nulls| nulls.inner().clone())
    }

    /// Only its rows that are not null.
    pub fn without_nulls(&self) -> Column {
        let Some(nulls) = &self.nulls else { return self.clone() };
        let data = match &self.data {
            Data::Words(words) => Data::Words(self.present(words)),
            Data::Text(codes, dictionary) => Data::Text(self.present(codes), dictionary.clone()),
            Data::Bits(_) | Data::Rows(_) | Data::Lists(_) => {
                return self.take(&Vec::from_iter(nulls.inner().set_indices_u32()));
            }
        };
        Column::new(self.ty.clone(), data, None)
    }

    /// Those of its words or codes that are not null.
    pub fn present<T: ArrowNativeType>(&self, items: &ScalarBuffer<T>) -> ScalarBuffer<T> {
        let Some(nulls) = &self.nulls else { return items.clone() };
        let mut present = Vec::with_capacity(items.len() - nulls.null_count());
        for (mut bits, items) in nulls.inner().bit_chunks().iter_padded().zip(items.chunks(64)) {
            if bits == u64::MAX {
                present.extend_from_slice(items);
                continue;
            }
            present.extend((0..bits.count_ones()).map(move |_| {
                let lowest = bits.trailing_zeros();
                bits &= bits - 1;
                items[lowest as usize]
            }));
        }
        present.into()
    }

    /// Compares two rows as their values compare.
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        match &self.data {
            Data::Text(codes, entries) if self.is_valid(a) && self.is_valid(b) => {
                entries.value(codes[a] as usize).cmp(entries.value(codes[b] as usize))
            }
            _ => self.get(a).cmp(&self.get(b)),
        }
    }

    /// The row numbers or the codes of a column that has those.
    pub fn numbers(&self) -> &[u32] {
        match &self.data {
            Data::Text(numbers, _) | Data::Rows(numbers) => numbers,
            _ if self.len() == 0 => &[],
            _ => unreachable!("a {} column is given where row numbers are needed", self.ty),
        }
    }

    /// The faults of some rows, numbered from the first of those.
    fn faults_within(&self, rows: &Range<usize>) -> Arc<[(u32, Arc<Fault>)]> {
        let from = |row: usize| self.faults.partition_point(|(at, _)| (*at as usize) < row);
        match &self.faults[from(rows.start)..from(rows.end)] {
            [] => Arc::default(),
            faults => faults.iter().map(|(at, fault)| (at - rows.start as u32, fault.clone())).collect(),
        }
    }

    pub fn null_count(&self) -> usize {
        self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }

    /// The words of an int, float, time or date column; what a null row holds is arbitrary.
    pub fn words(&self) -> &[i64] {
        match &self.data {
            Data::Words(words) => words,
            _ => unreachable!("the plan gives a {} column where words are needed", self.ty),
        }
    }

    pub fn lists(&self) -> &Lists {
        match &self.data {
            Data::Lists(lists) => lists,
            _ => unreachable!("the plan gives a {} column where lists are needed", self.ty),
        }
    }

    /// The rows of a bool column that are true.
    pub fn trues(&self) -> BooleanBuffer {
        match (&self.data, &self.nulls) {
            (Data::Bits(bits), None) => bits.clone(),
            (Data::Bits(bits), Some(nulls)) => bits & nulls.inner(),
            _ => BooleanBuffer::new_unset(self.len()),
        }
    }

    pub fn fault(&self, row: usize) -> Option<&Arc<Fault>> {
        self.faults.binary_search_by_key(&(row as u32), |(at, _)| *at).ok().map(|index| &self.faults[index].1)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value {
        if !self.is_valid(row) {
            return self.fault(row).map_or(Value::Null, |fault| Value::Fault(fault.clone()));
        }
        match &self.data {
            Data::Bits(bits) => Value::Bool(bits.value(row)),
            Data::Words(words) => Value::from_word(&self.ty, words[row]),
            Data::Text(codes, dictionary) => Value::text(dictionary.value(codes[row] as usize)),
            Data::Rows(rows) => (rows[row] != NONE).then(|| Value::Int(rows[row].into())).into(),
            Data::Lists(lists) => lists.get(row),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The same column, null also where `valid` is not.
    pub fn masked(mut self, valid: Option<&NullBuffer>) -> Column {
        if let Some(valid) = valid.filter(|valid| valid.null_count() > 0) {
            self.nulls = NullBuffer::union(self.nulls.as_ref(), Some(valid));
            self.faults = self.faults.iter().filter(|(row, _)| valid.is_valid(*row as usize)).cloned().collect();
        }
        self
    }

    /// Repeats a constant, which is a column of one row.
    pub fn broadcast(&self, rows: usize) -> Column {
        if self.len() == rows { self.clone() } else { self.take(&vec![0; rows]) }
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        let start = rows.start;
        let len = rows.len();
        let data = match &self.data {
            Data::Bits(bits) => Data::Bits(bits.slice(start, len)),
            Data::Words(words) => Data::Words(words.slice(start, len)),
            Data::Text(codes, dictionary) => Data::Text(codes.slice(start, len), dictionary.clone()),
            Data::Rows(numbers) => Data::Rows(numbers.slice(start, len)),
            Data::Lists(lists) => Data::Lists(lists.slice(rows.clone())),
        };
        let nulls = self.nulls.as_ref().map(|nulls| nulls.slice(start, len));
        Column { faults: self.faults_within(&rows), ..Column::new(self.ty.clone(), data, nulls) }
    }

    /// The given rows, in that order. [`NONE`] gives null.
    pub fn take(&self, rows: &[u32]) -> Column {
        let data = match &self.data {
            Data::Bits(bits) => Data::Bits(gather_bits(bits, rows)),
            Data::Words(words) => Data::Words(gather(words, rows, 0)),
            Data::Text(codes, dictionary) => Data::Text(gather(codes, rows, 0), dictionary.clone()),
            Data::Rows(numbers) => Data::Rows(gather(numbers, rows, NONE)),
            Data::Lists(lists) => Data::Lists(lists.take(rows)),
        };
        let valid = match &self.nulls {
            Some(nulls) => Some(gather_bits(nulls.inner(), rows)),
            None => rows.contains(&NONE).then(|| BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NONE)),
        };
        let mut column = Column::new(self.ty.clone(), data, valid.map(NullBuffer::new));
        if !self.faults.is_empty() {
            let faults = (0..).zip(rows).filter_map(|(at, row)| Some((at, self.fault(*row as usize)?.clone())));
            column.faults = faults.collect();
        }
        column
    }

    /// The rows that are not equal in every bit. Null equals null.
    pub fn differs_from(&self, other: &Column) -> BooleanBuffer {
        let rows = self.len();
        let unequal = match (&self.data, &other.data) {
            (Data::Words(a), Data::Words(b)) if self.ty == other.ty => {
                BooleanBuffer::collect_bool(rows, |row| a[row] != b[row])
            }
            (Data::Bits(a), Data::Bits(b)) => a ^ b,
            (Data::Text(a, ours), Data::Text(b, theirs)) => {
                BooleanBuffer::collect_bool(rows, |row| ours.value(a[row] as usize) != theirs.value(b[row] as usize))
            }
            _ => BooleanBuffer::collect_bool(rows, |row| self.get(row) != other.get(row)),
        };
        let ours = self.valid();
        let theirs = other.valid();
        &(&unequal & &ours) | &(&ours ^ &theirs)
    }

    /// Joins columns of one type end to end.
    pub fn concat(ty: &Type, parts: &[Column]) -> Column {
        match parts {
            [] => return Column::from_values(ty.clone(), []),
            [only] => return only.clone(),
            _ => {}
        }
        let rows = parts.iter().map(Column::len).sum();
        let bits = |of: fn(&Column) -> BooleanBuffer| {
            let mut bits = BooleanBufferBuilder::new(rows);
            parts.iter().for_each(|part| bits.append_buffer(&of(part)));
            bits.finish()
        };
        let numbers = || parts.iter().map(Column::numbers).collect::<Vec<_>>().concat().into();
        let shares =
            |first: &Dictionary| parts.iter().all(|part| matches!(&part.data, Data::Text(_, own) if own.is(first)));
        let data = match &parts[0].data {
            Data::Bits(_) => Data::Bits(bits(Column::trues)),
            Data::Words(_) => Data::Words(parts.iter().map(Column::words).collect::<Vec<_>>().concat().into()),
            Data::Rows(_) => Data::Rows(numbers()),
            Data::Lists(_) => Data::Lists(Lists::concat(ty.item(), &Vec::from_iter(parts.iter().map(Column::lists)))),
            Data::Text(_, first) if shares(first) => Data::Text(numbers(), first.clone()),
            Data::Text(..) => {
                let mut codes = Vec::with_capacity(rows);
                let mut entries = StringViewBuilder::new();
                for part in parts.iter().map(Column::compact) {
                    let Data::Text(own, dictionary) = &part.data else { continue };
                    codes.extend(own.iter().map(|code| code + entries.len() as u32));
                    entries.append_array(dictionary);
                }
                Data::Text(codes.into(), entries.finish().into())
            }
        };
        let mut faults = Vec::new();
        let mut start = 0;
        for part in parts {
            faults.extend(part.faults.iter().map(|(row, fault)| (row + start, fault.clone())));
            start += part.len() as u32;
        }
        let nulls = parts.iter().any(|part| part.nulls.is_some()).then(|| NullBuffer::new(bits(Column::valid)));
        Column { faults: faults.into(), ..Column::new(ty.clone(), data, nulls) }
    }
}

fn gather<T: ArrowNativeType>(values: &[T], rows: &[u32], missing: T) -> ScalarBuffer<T> {
    if 4 * rows.len() >= values.len() {
        warm(values);
    }
    rows.iter().map(|row| values.get(*row as usize).copied().unwrap_or(missing)).collect::<Vec<T>>().into()
}

/// A missing row gives false. For many rows, it pays to unpack the bits first.
fn gather_bits(bits: &BooleanBuffer, rows: &[u32]) -> BooleanBuffer {
    if bits.len() > 8 * rows.len() {
        return pack_bits(rows.iter().map(|row| (*row as usize) < bits.len() && bits.value(*row as usize)).collect());
    }
    let bits = unpack_bits(bits);
    pack_bits(rows.iter().map(|row| bits.get(*row as usize).copied().unwrap_or(false)).collect())
}
