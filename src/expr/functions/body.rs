//! The shapes in which a function can be defined.
//!
//! Any function can be one of [`Body::Values`]. One that has a narrower shape is still written once, and both its value
//! for one row and its loop over whole columns come from that, so the two cannot differ.

use std::borrow::Cow;
use std::cmp::Ordering;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use chrono::NaiveDate;

use super::Args;
use super::time::moment;
use crate::expr::checked;
use crate::expr::kernels::{self, Block, Words};
use crate::time::{self, DAY, Zone, calendar};
use crate::value::{Builder, Column, Data, Type, Value};

#[derive(Clone, Copy)]
pub enum Body {
    Values(fn(&[Value]) -> Value),
    /// NaN is null.
    Float(fn(f64) -> f64),
    /// Of an int or a float, and of an int that is 0 if it is left out. `None` is an overflow.
    Number {
        int: fn(i64, i64) -> Option<i64>,
        float: fn(f64, i64) -> f64,
    },
    /// Of the date on which a time falls in a zone. It gives the word of an int or a date.
    Date(fn(NaiveDate) -> i64),
    /// Of the microseconds since midnight that a zone's clocks show.
    Clock(fn(i64) -> i64),
    /// Of a string and the arguments after it.
    Text(for<'t> fn(&'t str, &[Value]) -> Cow<'t, str>),
    /// The same, where it gives the word of an int or a bool.
    Measure(fn(&str, &[Value]) -> i64),
    /// The argument that compares so with all others, nulls aside.
    Extreme(Ordering),
    /// The first of two arguments, unless they are equal.
    NullIf,
}

fn date_at(wall: i64) -> NaiveDate {
    time::civil(wall).date()
}

impl Body {
    /// `ty` is the result's type, unless that follows the arguments.
    pub(super) fn apply(self, ty: &Type, args: &[Value]) -> Value {
        let of_wall = |read: &dyn Fn(i64) -> i64| {
            moment(args, 0).map(|(time, zone)| Value::from_word(ty, read(calendar::wall(time, zone)))).into()
        };
        match self {
            Body::Values(apply) => apply(args),
            Body::Float(apply) => Value::float(apply(args.float(0))),
            Body::Number { int, float } => match args[0] {
                Value::Int(n) => checked(&Type::Int, int(n, args.int(1))),
                _ => Value::float(float(args.float(0), args.int(1))),
            },
            Body::Date(read) => of_wall(&|wall| read(date_at(wall))),
            Body::Clock(read) => of_wall(&|wall| read(wall.rem_euclid(DAY))),
            Body::Text(apply) => Value::text(&apply(args.text(0), &args[1..])),
            Body::Measure(apply) => Value::from_word(ty, apply(args.text(0), &args[1..])),
            Body::Extreme(order) => {
                let values = args.iter().filter(|arg| !arg.is_null());
                values.reduce(|best, next| if next.cmp(best) == order { next } else { best }).cloned().into()
            }
            Body::NullIf => {
                if args[0] == args[1] {
                    Value::Null
                } else {
                    args[0].clone()
                }
            }
        }
    }

    /// Whether it may give a fault, where its result has this type.
    pub fn can_fail(self, ty: &Type) -> bool {
        match self {
            Body::Values(_) => true,
            Body::Number { .. } => *ty == Type::Int,
            Body::Float(_) | Body::Date(_) | Body::Clock(_) | Body::Text(_) | Body::Measure(_) => false,
            Body::Extreme(_) | Body::NullIf => false,
        }
    }

    /// For arguments with no faults. `None` if they must go row by row.
    pub(in crate::expr) fn run(self, block: &Block<'_>) -> Option<Column> {
        let Block { args, ty, rows, .. } = *block;
        match self {
            Body::Values(_) => None,
            Body::Float(apply) => {
                let x = Words::of(&args[0]).filter(|_| args[0].ty == Type::Float)?;
                Some(block.floats(x.map(rows, |x| kernels::float_word(apply(kernels::float(x))))))
            }
            Body::Number { int, float } => {
                let x = Words::of(&args[0]).filter(|_| args[0].ty == *ty)?;
                let n = args.get(1).map_or(Some(Words::constant(&0)), Words::of)?;
                match ty {
                    Type::Float => {
                        Some(block.floats(x.zip(n, rows, |x, n| kernels::float_word(float(kernels::float(x), n)))))
                    }
                    _ => block.ints(x, n, int),
                }
            }
            Body::Date(read) => {
                let mut words = walls(args, rows)?;
                let mut day = 0..0;
                let mut result = 0;
                for word in &mut words {
                    if !day.contains(word) {
                        let start = word.div_euclid(DAY) * DAY;
                        day = start..start + DAY;
                        result = read(date_at(start));
                    }
                    *word = result;
                }
                Some(block.words(words))
            }
            Body::Clock(read) => {
                Some(block.words(walls(args, rows)?.into_iter().map(|wall| read(wall.rem_euclid(DAY))).collect()))
            }
            Body::Text(apply) => {
                let rest = constants(&args[1..])?;
                let mut builder = Builder::with_capacity(Type::Text, rows);
                for text in texts(&args[0], rows)? {
                    match text {
                        Some(text) => builder.push_text(&apply(text, &rest)),
                        None => builder.push_null(),
                    }
                    (builder.variable_bytes() <= block.most_bytes).then_some(())?;
                }
                Some(builder.finish())
            }
            Body::Measure(apply) => {
                let rest = constants(&args[1..])?;
                Some(
                    block.words(texts(&args[0], rows)?.map(|text| text.map_or(0, |text| apply(text, &rest))).collect()),
                )
            }
            Body::Extreme(order) => {
                let better = |best: Column, next: &Column| {
                    let wins = kernels::compare(next, &best, rows, |found| found == order)?;
                    let is_chosen = &kernels::valid(next, rows) & &(&wins | &!&kernels::valid(&best, rows));
                    Some(kernels::choose(&is_chosen, next, &best))
                };
                args[1..].iter().try_fold(args[0].broadcast(rows), better).filter(|best| best.ty == *ty)
            }
            Body::NullIf => {
                let differs: BooleanBuffer = kernels::compare(&args[0], &args[1], rows, Ordering::is_ne)?;
                let stays = NullBuffer::new(&differs | &!&kernels::valid(&args[1], rows));
                Some(args[0].broadcast(rows).masked(Some(&stays))).filter(|column| column.ty == *ty)
            }
        }
    }
}

/// `None` unless each is a constant, and not null.
fn constants(args: &[Column]) -> Option<Vec<Value>> {
    args.iter().map(|arg| (arg.len() == 1 && arg.is_valid(0)).then(|| arg.get(0))).collect()
}

fn texts(column: &Column, rows: usize) -> Option<impl Iterator<Item = Option<&str>>> {
    let Data::Text(codes, dictionary) = &column.data else { return None };
    let text = |(row, code): (usize, &u32)| column.is_valid(row).then(|| dictionary.value(*code as usize));
    (codes.len() == rows).then(|| codes.iter().enumerate().map(text))
}

/// What the clocks show at each of some times, in the zone that is the second argument.
fn walls(args: &[Column], rows: usize) -> Option<Vec<i64>> {
    let zone: Zone = constants(&args[1..])?.first()?.as_str()?.parse().ok()?;
    let Data::Words(words) = &args[0].data else { return None };
    if args[0].ty != Type::Time || words.len() != rows {
        return None;
    }
    // A null row holds any word.
    let times = words.iter().map(|word| *word.clamp(time::RANGE.start(), time::RANGE.end()));
    Some(match zone.fixed_offset(&args[0].present(words)) {
        Some(offset) => times.map(|time| time + offset).collect(),
        None => times.map(|time| calendar::wall(time, zone)).collect(),
    })
}
