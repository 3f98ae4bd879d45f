//! Loops over whole columns for the commonest functions. A kernel gives up at a fault, or where one would arise, and
//! the block is then done row by row.

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::{Arithmetic, Func};
use crate::time;
use crate::value::{Column, Data, Type, ordinal};

/// An argument's words, where a constant has one for all rows.
#[derive(Clone, Copy)]
struct Words<'a> {
    words: &'a [i64],
    mask: usize,
}

impl<'a> Words<'a> {
    fn of(column: &'a Column) -> Option<Words<'a>> {
        let Data::Words(words) = &column.data else { return None };
        Some(Words { words, mask: if words.len() == 1 { 0 } else { !0 } })
    }

    #[inline]
    fn at(self, row: usize) -> i64 {
        self.words[row & self.mask]
    }

    #[inline]
    fn float(self, row: usize) -> f64 {
        f64::from_bits(self.at(row) as u64)
    }
}

fn filled(flag: bool, rows: usize) -> BooleanBuffer {
    if flag { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

fn valid(column: &Column, rows: usize) -> BooleanBuffer {
    match &column.nulls {
        Some(nulls) if nulls.len() == rows => nulls.inner().clone(),
        nulls => filled(nulls.is_none(), rows),
    }
}

fn trues(column: &Column, rows: usize) -> BooleanBuffer {
    if column.len() == rows { column.trues() } else { filled(column.trues().value(0), rows) }
}

fn falses(column: &Column, rows: usize) -> BooleanBuffer {
    &valid(column, rows) & &!&trues(column, rows)
}

pub fn run(func: &Func, ty: &Type, args: &[Column], rows: usize) -> Option<Column> {
    if args.iter().any(|arg| !arg.faults.is_empty()) {
        return None;
    }
    let all_valid = || args.iter().fold(filled(true, rows), |all, arg| &all & &valid(arg, rows));
    let make = |data, valid| Some(Column::new(ty.clone(), data, Some(NullBuffer::new(valid))));
    match (func, args) {
        (Func::Arithmetic(op), [a, b]) if *ty == Type::Float => {
            let a = Words::of(a)?;
            let b = Words::of(b)?;
            let words: Vec<i64> =
                (0..rows).map(|row| (op.floats(a.float(row), b.float(row)) + 0.0).to_bits() as i64).collect();
            let numbers = BooleanBuffer::collect_bool(rows, |row| !f64::from_bits(words[row] as u64).is_nan());
            make(Data::Words(words.into()), &all_valid() & &numbers)
        }
        (Func::Arithmetic(op), [a, b]) => {
            make(Data::Words(ints(*op, ty, Words::of(a)?, Words::of(b)?, &all_valid())?.into()), all_valid())
        }
        (Func::Compare(comparison), [a, b]) => {
            let order = if a.ty == Type::Float { ordinal } else { std::convert::identity };
            let a = Words::of(a)?;
            let b = Words::of(b)?;
            let bits =
                BooleanBuffer::collect_bool(rows, |row| comparison.holds(order(a.at(row)).cmp(&order(b.at(row)))));
            make(Data::Bits(bits), all_valid())
        }
        (Func::And, [a, b]) => {
            let yes = &trues(a, rows) & &trues(b, rows);
            make(Data::Bits(yes.clone()), &yes | &(&falses(a, rows) | &falses(b, rows)))
        }
        (Func::Or, [a, b]) => {
            let yes = &trues(a, rows) | &trues(b, rows);
            make(Data::Bits(yes.clone()), &yes | &(&falses(a, rows) & &falses(b, rows)))
        }
        (Func::Not, [a]) => make(Data::Bits(falses(a, rows)), all_valid()),
        (Func::IsNull | Func::NoKey, _) => Some(Column::from_bits(!&all_valid())),
        (Func::If, [condition, then, otherwise]) => choose(ty, &trues(condition, rows), then, otherwise),
        (Func::Coalesce, [a, b]) => choose(ty, &valid(a, rows), a, b),
        (Func::Latest, [a, b]) => {
            let a = Words::of(a)?;
            let b = Words::of(b)?;
            make(Data::Words((0..rows).map(|row| a.at(row).max(b.at(row))).collect()), all_valid())
        }
        (Func::Shift { by, back, calendar }, [time]) if calendar.is_fixed(*by) => {
            let op = if *back { Arithmetic::Subtract } else { Arithmetic::Add };
            let length = Words { words: &[by.micros()], mask: 0 };
            make(Data::Words(ints(op, ty, Words::of(time)?, length, &all_valid())?.into()), all_valid())
        }
        (Func::Length, [lists]) => {
            let lengths = lists.broadcast(rows).lists().lengths().map(|length| length as i64).collect();
            make(Data::Words(lengths), all_valid())
        }
        (Func::Drawn(share), _) => Some(Column::from_bits(super::sample::drawn_rows(*share, args, rows))),
        (Func::Cast(_), [value]) => make(widen(&value.broadcast(rows), ty)?, all_valid()),
        _ => None,
    }
}

fn ints(op: Arithmetic, ty: &Type, a: Words<'_>, b: Words<'_>, valid: &BooleanBuffer) -> Option<Vec<i64>> {
    let range = if *ty == Type::Time { time::RANGE } else { i64::MIN..=i64::MAX };
    let mut failed = false;
    let result = |row| {
        op.ints(a.at(row), b.at(row)).filter(|word| range.contains(word)).unwrap_or_else(|| {
            failed |= valid.value(row);
            0
        })
    };
    let words = (0..valid.len()).map(result).collect();
    (!failed).then_some(words)
}

fn choose(ty: &Type, first: &BooleanBuffer, a: &Column, b: &Column) -> Option<Column> {
    let rows = first.len();
    let mix = |a: BooleanBuffer, b: BooleanBuffer| &(first & &a) | &(&!first & &b);
    let data = if *ty == Type::Bool {
        Data::Bits(mix(trues(a, rows), trues(b, rows)))
    } else {
        let a = Words::of(a)?;
        let b = Words::of(b)?;
        Data::Words(first.iter().enumerate().map(|(row, first)| if first { a.at(row) } else { b.at(row) }).collect())
    };
    Some(Column::new(ty.clone(), data, Some(NullBuffer::new(mix(valid(a, rows), valid(b, rows))))))
}

/// The casts between numbers that cannot fail.
fn widen(value: &Column, to: &Type) -> Option<Data> {
    let float = |n: i64| (n as f64).to_bits() as i64;
    Some(Data::Words(match (&value.data, &value.ty, to) {
        (Data::Words(words), Type::Int | Type::Interval, Type::Float) => words.iter().map(|n| float(*n)).collect(),
        (Data::Bits(bits), _, Type::Float) => bits.iter().map(|bit| float(bit.into())).collect(),
        (Data::Bits(bits), _, Type::Int) => bits.iter().map(i64::from).collect(),
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{Cast, Comparison, evaluate};
    use super::*;
    use crate::base::diagnostic::Span;
    use crate::testing::{floats, seeded};
    use crate::value::Value;

    const ROWS: usize = 9;

    /// A column or a constant of each type, with nulls.
    fn columns() -> impl Strategy<Value = [Column; 3]> {
        let column = |ty: Type, values: BoxedStrategy<Value>| {
            let cells = prop_oneof![Just(1), Just(ROWS)]
                .prop_flat_map(move |rows| prop::collection::vec(prop::option::of(values.clone()), rows));
            cells.prop_map(move |cells| Column::from_values(ty.clone(), cells.into_iter().map(Value::from)))
        };
        let ints = prop_oneof![9 => -3..4_i64, 1 => prop::sample::select(&[i64::MIN, i64::MAX][..])];
        [
            column(Type::Bool, any::<bool>().prop_map(Value::Bool).boxed()),
            column(Type::Int, ints.prop_map(Value::Int).boxed()),
            column(Type::Float, floats(true).prop_map(Value::float).boxed()),
        ]
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_kernel_gives_what_its_function_gives_row_by_row(left in columns(), right in columns()) {
            use Arithmetic::*;
            use Comparison::*;
            let widen = Func::Cast(Cast { zone: time::Zone::UTC, or_null: false });
            let mut calls = [Func::And, Func::Or].map(|func| (func, Type::Bool, vec![&left[0], &right[0]])).to_vec();
            calls.push((Func::Not, Type::Bool, vec![&left[0]]));
            for (a, b) in left.iter().zip(&right) {
                let comparisons = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
                calls.extend(comparisons.map(|comparison| (Func::Compare(comparison), Type::Bool, vec![a, b])));
                calls.extend([(Func::If, a.ty.clone(), vec![&left[0], a, b]), (Func::Coalesce, a.ty.clone(), vec![a, b])]);
                calls.extend([(Func::IsNull, Type::Bool, vec![a]), (widen.clone(), Type::Float, vec![a])]);
                let operators = [Add, Subtract, Multiply, Remainder, Divide].into_iter();
                let taken = match a.ty { Type::Bool => 0, Type::Int => 4, _ => 5 };
                calls.extend(operators.take(taken).map(|op| (Func::Arithmetic(op), a.ty.clone(), vec![a, b])));
            }
            for (func, ty, args) in calls {
                let args: Vec<Column> = args.into_iter().cloned().collect();
                let row = |row| func.apply(&ty, &args.iter().map(|arg| arg.broadcast(ROWS).get(row)).collect::<Vec<_>>());
                let got = evaluate(&func, &Span::whole("", ""), &ty, &args, ROWS);
                prop_assert_eq!(got.values().collect::<Vec<_>>(), (0..ROWS).map(row).collect::<Vec<_>>(), "{:?}", func);
            }
        }
    }
}
