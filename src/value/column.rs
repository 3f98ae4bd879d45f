//! A column of values in Arrow buffers. Cloning and slicing share them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, StringViewArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, NullBuffer, ScalarBuffer};
use rayon::prelude::*;

use super::{Builder, Fault, Type, Value};

/// The row number that stands for no row.
pub const NONE: u32 = u32::MAX;

/// Rows below which a loop is not worth sharing among threads.
const GRAIN: usize = 1 << 15;

#[derive(Clone, Debug)]
pub enum Data {
    Bits(BooleanBuffer),
    /// Ints, times, dates, intervals, and the bits of floats.
    Words(ScalarBuffer<i64>),
    /// Positions in a dictionary, which may hold repeats and unused entries but is never empty.
    Text(ScalarBuffer<u32>, StringViewArray),
    Lists(Arc<[Value]>),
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

    pub fn from_codes(codes: ScalarBuffer<u32>, dictionary: StringViewArray, nulls: Option<NullBuffer>) -> Column {
        let dictionary = if dictionary.is_empty() { StringViewArray::from_iter_values([""]) } else { dictionary };
        Column::new(Type::Text, Data::Text(codes, dictionary), nulls)
    }

    pub fn from_values(ty: Type, values: impl IntoIterator<Item = Value>) -> Column {
        let mut builder = Builder::new(ty);
        values.into_iter().for_each(|value| builder.push(value));
        builder.finish()
    }

    pub fn all_null(ty: Type, rows: usize) -> Column {
        Column::from_values(ty, [Value::Null]).spread(rows)
    }

    pub fn len(&self) -> usize {
        match &self.data {
            Data::Bits(bits) => bits.len(),
            Data::Words(words) => words.len(),
            Data::Text(codes, _) => codes.len(),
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

    /// The same column, with no more entries in its dictionary than it has rows.
    pub fn compact(&self) -> Column {
        let Data::Text(codes, dictionary) = &self.data else { return self.clone() };
        if dictionary.len() <= codes.len() {
            return self.clone();
        }
        let entries = StringViewArray::from_iter_values(codes.iter().map(|code| dictionary.value(*code as usize)));
        Column {
            faults: self.faults.clone(),
            ..Column::from_codes((0..codes.len() as u32).collect(), entries, self.nulls.clone())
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
            Data::Lists(lists) => lists[row].clone(),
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
    pub fn spread(&self, rows: usize) -> Column {
        if self.len() == rows { self.clone() } else { self.take(&vec![0; rows]) }
    }

    pub fn slice(&self, rows: Range<usize>) -> Column {
        let (start, len) = (rows.start, rows.len());
        let data = match &self.data {
            Data::Bits(bits) => Data::Bits(bits.slice(start, len)),
            Data::Words(words) => Data::Words(words.slice(start, len)),
            Data::Text(codes, dictionary) => Data::Text(codes.slice(start, len), dictionary.clone()),
            Data::Lists(lists) => Data::Lists(lists[rows.clone()].into()),
        };
        let from = |row: usize| self.faults.partition_point(|(at, _)| (*at as usize) < row);
        let faults =
            self.faults[from(start)..from(rows.end)].iter().map(|(at, fault)| (at - start as u32, fault.clone()));
        let nulls = self.nulls.as_ref().map(|nulls| nulls.slice(start, len));
        Column { faults: faults.collect(), ..Column::new(self.ty.clone(), data, nulls) }
    }

    /// The given rows, in that order. [`NONE`] gives null.
    pub fn take(&self, rows: &[u32]) -> Column {
        let bit = |bits: &BooleanBuffer| {
            BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NONE && bits.value(rows[at] as usize))
        };
        let data = match &self.data {
            Data::Bits(bits) => Data::Bits(bit(bits)),
            Data::Words(words) => Data::Words(gather(words, rows)),
            Data::Text(codes, dictionary) => Data::Text(gather(codes, rows), dictionary.clone()),
            Data::Lists(lists) => {
                Data::Lists(rows.iter().map(|row| lists.get(*row as usize).cloned().into()).collect())
            }
        };
        let valid = match &self.nulls {
            Some(nulls) => Some(bit(nulls.inner())),
            None => rows.contains(&NONE).then(|| BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NONE)),
        };
        let mut column = Column::new(self.ty.clone(), data, valid.map(NullBuffer::new));
        if !self.faults.is_empty() {
            let faults = (0..).zip(rows).filter_map(|(at, row)| Some((at, self.fault(*row as usize)?.clone())));
            column.faults = faults.collect();
        }
        column
    }

    /// Joins columns of one type end to end.
    pub fn concat(ty: &Type, parts: &[Column]) -> Column {
        match parts {
            [] => return Column::from_values(ty.clone(), []),
            [only] => return only.clone(),
            _ => {}
        }
        let rows = parts.iter().map(Column::len).sum();
        let (mut bits, mut valid) = (BooleanBufferBuilder::new(0), BooleanBufferBuilder::new(rows));
        let (mut words, mut codes, mut lists, mut faults) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut dictionaries: Vec<(&StringViewArray, u32)> = Vec::new();
        for part in parts {
            faults.extend(part.faults.iter().map(|(row, fault)| (row + valid.len() as u32, fault.clone())));
            match &part.nulls {
                Some(nulls) => valid.append_buffer(nulls.inner()),
                None => valid.append_n(part.len(), true),
            }
            match &part.data {
                Data::Bits(part) => bits.append_buffer(part),
                Data::Words(part) => words.push((&part[..], 0)),
                Data::Lists(part) => lists.extend_from_slice(part),
                Data::Text(part, dictionary) => {
                    let shared = dictionaries.iter().find(|(known, _)| known.views().ptr_eq(dictionary.views()));
                    let base = shared.map(|(_, base)| *base).unwrap_or_else(|| {
                        let base = dictionaries.last().map_or(0, |(last, base)| base + last.len() as u32);
                        dictionaries.push((dictionary, base));
                        base
                    });
                    codes.push((&part[..], base));
                }
            }
        }
        let data = match parts[0].data {
            Data::Bits(_) => Data::Bits(bits.finish()),
            Data::Words(_) => Data::Words(join(&words, rows)),
            Data::Lists(_) => Data::Lists(lists.into()),
            Data::Text(..) => Data::Text(join(&codes, rows), dictionaries.iter().flat_map(|(part, _)| *part).collect()),
        };
        Column { faults: faults.into(), ..Column::new(ty.clone(), data, Some(NullBuffer::new(valid.finish()))) }
    }
}

fn gather<T: ArrowNativeType>(values: &[T], rows: &[u32]) -> ScalarBuffer<T> {
    let at = |row: &u32| values.get(*row as usize).copied().unwrap_or_default();
    rows.par_iter().with_min_len(GRAIN).map(at).collect::<Vec<T>>().into()
}

/// Copies the parts end to end, adding its base to each.
fn join<T: ArrowNativeType + std::ops::Add<Output = T>>(parts: &[(&[T], T)], rows: usize) -> ScalarBuffer<T> {
    let mut whole = vec![T::default(); rows];
    let mut rest = &mut whole[..];
    let places: Vec<_> = parts.iter().filter_map(|(part, _)| rest.split_off_mut(..part.len())).collect();
    places.into_par_iter().zip(parts).for_each(|(place, (part, base))| {
        place.iter_mut().zip(*part).for_each(|(to, from)| *to = *from + *base);
    });
    whole.into()
}
