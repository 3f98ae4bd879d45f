//! Loops over whole columns for the commonest functions. A kernel gives up at a fault, or where one would arise, and
//! the block is then done row by row.

use std::cmp::Ordering;

use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::{Arithmetic, Func};
use crate::time;
use crate::value::bits::{pack_bits, unpack_bits};
use crate::value::{Column, Data, Type};

/// A function's arguments for some rows. An argument of one row is a constant.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub args: &'a [Column],
    /// The result's type.
    pub ty: &'a Type,
    pub rows: usize,
    /// The most that the result's strings and items may take.
    pub most_bytes: usize,
}

/// An argument's words, where a constant has one for all rows.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a [i64]);

#[inline]
pub fn float(word: i64) -> f64 {
    f64::from_bits(word as u64)
}

#[inline]
pub fn float_word(x: f64) -> i64 {
    (x + 0.0).to_bits() as i64
}

impl<'a> Words<'a> {
    pub fn of(column: &'a Column) -> Option<Words<'a>> {
        if let Data::Words(words) = &column.data { Some(Words(words)) } else { None }
    }

    pub fn constant(word: &'a i64) -> Words<'a> {
        Words(std::slice::from_ref(word))
    }

    #[inline]
    pub fn map<T: Clone>(self, rows: usize, mut apply: impl FnMut(i64) -> T) -> Vec<T> {
        match self.0 {
            [word] => vec![apply(*word); rows],
            words => words.iter().map(|word| apply(*word)).collect(),
        }
    }

    /// Each case has a loop of its own, which the compiler can give to vector instructions.
    #[inline]
    pub fn zip<T: Clone>(self, other: Words<'_>, rows: usize, mut apply: impl FnMut(i64, i64) -> T) -> Vec<T> {
        match (self.0, other.0) {
            (_, [b]) => self.map(rows, |a| apply(a, *b)),
            ([a], others) => others.iter().map(|b| apply(*a, *b)).collect(),
            (own, others) => own.iter().zip(others).map(|(a, b)| apply(*a, *b)).collect(),
        }
    }
}

fn filled(flag: bool, rows: usize) -> BooleanBuffer {
    if flag { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) }
}

pub fn valid(column: &Column, rows: usize) -> BooleanBuffer {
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

impl Block<'_> {
    /// The rows in which no argument is null.
    fn all_valid(&self) -> BooleanBuffer {
        self.args.iter().fold(filled(true, self.rows), |all, arg| &all & &valid(arg, self.rows))
    }

    fn column(&self, data: Data, valid: BooleanBuffer) -> Column {
        Column::new(self.ty.clone(), data, Some(NullBuffer::new(valid)))
    }

    /// A result that is null where any argument is.
    pub fn words(&self, words: Vec<i64>) -> Column {
        Column::from_words(self.ty.clone(), words, Some(NullBuffer::new(self.all_valid())))
    }

    /// The same, and null where it is NaN.
    pub fn floats(&self, words: Vec<i64>) -> Column {
        let has_nan = words.iter().fold(false, |any, word| any | float(*word).is_nan());
        let numbers = has_nan.then(|| BooleanBuffer::collect_bool(words.len(), |row| !float(words[row]).is_nan()));
        self.words(words).masked(numbers.map(NullBuffer::new).as_ref())
    }

    /// `None` if `apply` fails in a row that is not null.
    #[inline]
    pub fn ints(&self, a: Words<'_>, b: Words<'_>, apply: impl Fn(i64, i64) -> Option<i64>) -> Option<Column> {
        let range = if *self.ty == Type::Time { time::RANGE } else { i64::MIN..=i64::MAX };
        let result = |a, b| apply(a, b).filter(|word| range.contains(word));
        let mut has_failed = false;
        let words = a.zip(b, self.rows, |a, b| {
            let word = result(a, b);
            has_failed |= word.is_none();
            word.unwrap_or(0)
        });
        let failures = has_failed.then(|| pack_bits(a.zip(b, self.rows, |a, b| result(a, b).is_none())));
        failures.is_none_or(|failures| !(&failures & &self.all_valid()).has_true()).then(|| self.words(words))
    }
}

pub fn run(func: &Func, block: &Block<'_>) -> Option<Column> {
    let Block { args, ty, rows, .. } = *block;
    if args.iter().any(|arg| !arg.faults.is_empty()) {
        return None;
    }
    match (func, args) {
        (Func::Arithmetic(op), [a, b]) if *ty == Type::Float => {
            Some(block.floats(float_arithmetic(*op, Words::of(a)?, Words::of(b)?, rows)))
        }
        (Func::Arithmetic(op), [a, b]) => block.ints(Words::of(a)?, Words::of(b)?, |a, b| op.ints(a, b)),
        (Func::Compare(comparison), [a, b]) => {
            let bits = compare(a, b, rows, |order| comparison.holds(order))?;
            Some(block.column(Data::Bits(bits), block.all_valid()))
        }
        (Func::And, [a, b]) => {
            let yes = &trues(a, rows) & &trues(b, rows);
            Some(block.column(Data::Bits(yes.clone()), &yes | &(&falses(a, rows) | &falses(b, rows))))
        }
        (Func::Or, [a, b]) => {
            let yes = &trues(a, rows) | &trues(b, rows);
            Some(block.column(Data::Bits(yes.clone()), &yes | &(&falses(a, rows) & &falses(b, rows))))
        }
        (Func::Not, [a]) => Some(block.column(Data::Bits(falses(a, rows)), block.all_valid())),
        (Func::IsNull | Func::NoKey, _) => Some(Column::from_bits(!&block.all_valid())),
        (Func::If, [condition, then, otherwise]) if then.ty == *ty && otherwise.ty == *ty => {
            Some(choose(&trues(condition, rows), then, otherwise))
        }
        (Func::Coalesce, [first, rest @ ..]) if args.iter().all(|arg| arg.ty == *ty) => {
            Some(rest.iter().fold(first.broadcast(rows), |found, next| choose(&valid(&found, rows), &found, next)))
        }
        (Func::Latest, [a, b]) => Some(block.words(Words::of(a)?.zip(Words::of(b)?, rows, i64::max))),
        (Func::Shift { by, back, calendar }, [time]) if calendar.is_fixed(*by) => {
            let length = if *back { -by.micros() } else { by.micros() };
            block.ints(Words::of(time)?, Words::constant(&length), i64::checked_add)
        }
        (Func::Length, [lists]) => {
            Some(block.words(lists.broadcast(rows).lists().lengths().map(|length| length as i64).collect()))
        }
        (Func::Drawn(share), _) => Some(Column::from_bits(super::sample::drawn_rows(*share, args, rows))),
        (Func::Cast(_), [value]) => Some(block.column(widen(&value.broadcast(rows), ty)?, block.all_valid())),
        (Func::Named(function), _) => function.body.run(block),
        _ => None,
    }
}

fn float_arithmetic(op: Arithmetic, a: Words<'_>, b: Words<'_>, rows: usize) -> Vec<i64> {
    #[inline(always)]
    fn word(op: Arithmetic, a: i64, b: i64) -> i64 {
        float_word(op.floats(float(a), float(b)))
    }
    match op {
        Arithmetic::Add => a.zip(b, rows, |a, b| word(Arithmetic::Add, a, b)),
        Arithmetic::Subtract => a.zip(b, rows, |a, b| word(Arithmetic::Subtract, a, b)),
        Arithmetic::Multiply => a.zip(b, rows, |a, b| word(Arithmetic::Multiply, a, b)),
        Arithmetic::Divide => a.zip(b, rows, |a, b| word(Arithmetic::Divide, a, b)),
        Arithmetic::Remainder => a.zip(b, rows, |a, b| word(Arithmetic::Remainder, a, b)),
    }
}

/// The rows in which the order of two values `holds`. What it says where either is null is arbitrary.
pub fn compare(a: &Column, b: &Column, rows: usize, holds: impl Fn(Ordering) -> bool) -> Option<BooleanBuffer> {
    let [if_less, if_equal, if_greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
    let verdict = |is_less: bool, is_greater: bool| {
        (is_less & if_less) | (is_greater & if_greater) | (!is_less & !is_greater & if_equal)
    };
    let bits = match (&a.data, &b.data) {
        _ if a.ty != b.ty => return None,
        // No float is NaN or `-0.0`, so their own order is the total one.
        (Data::Words(x), Data::Words(y)) if a.ty == Type::Float => {
            Words(x).zip(Words(y), rows, |x, y| verdict(float(x) < float(y), float(x) > float(y)))
        }
        (Data::Words(x), Data::Words(y)) => Words(x).zip(Words(y), rows, |x, y| verdict(x < y, x > y)),
        (Data::Text(x, ours), Data::Text(y, theirs)) => {
            let code = |codes: &[u32], row: usize| codes[row.min(codes.len() - 1)] as usize;
            let orders = (0..rows).map(|row| ours.value(code(x, row)).cmp(theirs.value(code(y, row))));
            orders.map(|order| verdict(order.is_lt(), order.is_gt())).collect()
        }
        _ => return None,
    };
    Some(pack_bits(bits))
}

/// Of two columns of one type, the value of `a` where `first` is set, and that of `b` elsewhere.
pub fn choose(first: &BooleanBuffer, a: &Column, b: &Column) -> Column {
    let rows = first.len();
    let mix = |a: BooleanBuffer, b: BooleanBuffer| &(first & &a) | &(&!first & &b);
    let data = match (&a.data, &b.data) {
        (Data::Bits(_), Data::Bits(_)) => Data::Bits(mix(trues(a, rows), trues(b, rows))),
        (Data::Words(x), Data::Words(y)) => {
            let mut is_first = unpack_bits(first).into_iter();
            let pick = |x, y| std::hint::select_unpredictable(is_first.next().unwrap_or(false), x, y);
            // Two constants would be picked from only once.
            let x = if x.len() == 1 && y.len() == 1 { vec![x[0]; rows].into() } else { x.clone() };
            Data::Words(Words(&x).zip(Words(y), rows, pick).into())
        }
        _ => {
            let pick = |(row, is_first): (usize, bool)| match is_first {
                true => row.min(a.len() - 1) as u32,
                false => (a.len() + row.min(b.len() - 1)) as u32,
            };
            let picks = Vec::from_iter(first.iter().enumerate().map(pick));
            return Column::concat(&a.ty, &[a.clone(), b.clone()]).take(&picks);
        }
    };
    Column::new(a.ty.clone(), data, Some(NullBuffer::new(mix(valid(a, rows), valid(b, rows)))))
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

    use super::super::functions::{self, Body, Param, Returns};
    use super::super::{Cast, Comparison, evaluate};
    use super::*;
    use crate::base::diagnostic::Span;
    use crate::testing::{floats, seeded};
    use crate::value::Value;

    const ROWS: usize = 9;

    /// A column or a constant of each type, with nulls.
    fn columns() -> impl Strategy<Value = [Column; 5]> {
        let column = |ty: Type, values: BoxedStrategy<Value>| {
            let cells = prop_oneof![Just(1), Just(ROWS)]
                .prop_flat_map(move |rows| prop::collection::vec(prop::option::weighted(0.8, values.clone()), rows));
            cells.prop_map(move |cells| Column::from_values(ty.clone(), cells.into_iter().map(Value::from)))
        };
        let ints = prop_oneof![9 => -3..4_i64, 1 => prop::sample::select(&[i64::MIN, i64::MAX][..])];
        let texts = prop::sample::select(&["", "a", " aB ", "ßé%", "_", "one that is longer than a view"][..]);
        // Around a change of New York's clocks, or anywhere.
        let near_a_change = (-50..50_i64).prop_map(|hours| 1_741_503_600_000_000 + hours * time::HOUR - hours % 2);
        let times = prop_oneof![9 => near_a_change, 1 => time::RANGE];
        [
            column(Type::Bool, any::<bool>().prop_map(Value::Bool).boxed()),
            column(Type::Int, ints.prop_map(Value::Int).boxed()),
            column(Type::Float, floats(true).prop_map(Value::float).boxed()),
            column(Type::Text, texts.prop_map(Value::text).boxed()),
            column(Type::Time, times.prop_map(Value::Time).boxed()),
        ]
    }

    struct Case {
        func: Func,
        ty: Type,
        args: Vec<Column>,
    }

    fn operators(left: &[Column; 5], right: &[Column; 5]) -> Vec<Case> {
        use Arithmetic::*;
        use Comparison::*;
        let mut cases = Vec::new();
        let mut add = |func: Func, ty: &Type, args: &[&Column]| {
            cases.push(Case { func, ty: ty.clone(), args: args.iter().copied().cloned().collect() });
        };
        add(Func::And, &Type::Bool, &[&left[0], &right[0]]);
        add(Func::Or, &Type::Bool, &[&left[0], &right[0]]);
        add(Func::Not, &Type::Bool, &[&left[0]]);
        for (a, b) in left.iter().zip(right) {
            for comparison in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
                add(Func::Compare(comparison), &Type::Bool, &[a, b]);
            }
            add(Func::If, &a.ty, &[&left[0], a, b]);
            add(Func::Coalesce, &a.ty, &[a, b, a]);
            add(Func::IsNull, &Type::Bool, &[a]);
        }
        for number in &left[..3] {
            add(Func::Cast(Cast { zone: time::Zone::UTC, or_null: false }), &Type::Float, &[number]);
        }
        for op in [Add, Subtract, Multiply, Remainder] {
            add(Func::Arithmetic(op), &Type::Int, &[&left[1], &right[1]]);
            add(Func::Arithmetic(op), &Type::Float, &[&left[2], &right[2]]);
        }
        add(Func::Arithmetic(Divide), &Type::Float, &[&left[2], &right[2]]);
        cases
    }

    /// Each function that has a kernel, with each type that its first argument can have.
    fn named(left: &[Column; 5], right: &[Column; 5], zone: &str) -> Vec<Case> {
        let mut cases = Vec::new();
        let operators = [&functions::CONCATENATE, &functions::LIKE, &functions::ILIKE];
        for function in functions::all().chain(operators).filter(|own| !matches!(own.body, Body::Values(_))) {
            let kinds = match function.params[0] {
                Param::Shared => 0..5,
                Param::Number => 1..3,
                _ => 0..1,
            };
            for kind in kinds {
                let arg = |(place, param): (usize, &Param)| {
                    let side = if place == 0 { left } else { right };
                    match param {
                        Param::Shared | Param::Number => side[kind].clone(),
                        Param::Int => side[1].clone(),
                        Param::Float => side[2].clone(),
                        Param::Moment => side[4].clone(),
                        Param::Zone => Column::from_values(Type::Text, [Value::text(zone)]),
                        _ => side[3].clone(),
                    }
                };
                let count = (*function.arity().end()).min(3);
                let args = Vec::from_iter(function.params.iter().cycle().take(count).enumerate().map(arg));
                let ty = if let Returns::Always(ty) = &function.returns { ty.clone() } else { args[0].ty.clone() };
                cases.push(Case { func: Func::Named(function), ty, args });
            }
        }
        cases
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_kernel_gives_what_its_function_gives_row_by_row(
            left in columns(),
            right in columns(),
            zone in prop::sample::select(&["UTC", "America/New_York", "Asia/Kathmandu"][..]),
        ) {
            for Case { func, ty, args } in operators(&left, &right).into_iter().chain(named(&left, &right, zone)) {
                let row = |row| func.apply(&ty, &Vec::from_iter(args.iter().map(|arg| arg.broadcast(ROWS).get(row))));
                let block = Block { args: &args, ty: &ty, rows: ROWS, most_bytes: usize::MAX };
                let got = evaluate(&func, &Span::whole("", ""), &block).unwrap();
                prop_assert_eq!(Vec::from_iter(got.values()), Vec::from_iter((0..ROWS).map(row)), "{:?}", &func);
                prop_assert!(got.faults.is_empty() || func.can_fail(&ty, &args[0].ty), "{:?}", &func);
            }
        }
    }
}
