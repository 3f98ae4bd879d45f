//! Exact sums for a server. Their unit shrinks, and their integers widen, as the values that arrive call for it.

use std::marker::PhantomData;

use num_bigint::BigInt;

use super::{Exact, Extent, Infinities, Integer, Statistic, Sums, Units, Wide, bits, partial};
use crate::fold::live::{Accumulator, Item, Number};
use crate::fold::{Arg, Call, Fold, Subtract, Summaries};
use crate::value::{Type, Value};

enum Width<const N: usize> {
    Fixed(Sums<Wide<6>, N>),
    Unbounded(Sums<BigInt, N>),
}

struct ExactAccumulator<S, const N: usize> {
    sums: Width<N>,
    /// Of all the values since it was last empty.
    extents: [Extent; 2],
    floats: bool,
    kind: PhantomData<fn(S)>,
}

/// `ty` is the first argument's type.
pub fn accumulator<S: Statistic<N> + 'static, const N: usize>(ty: &Type) -> Box<dyn Accumulator> {
    Box::new(ExactAccumulator::<S, N>::empty(*ty == Type::Float))
}

impl<S: Statistic<N>, const N: usize> ExactAccumulator<S, N> {
    fn empty(floats: bool) -> Self {
        let sums = Width::Fixed(Sums { count: 0, infinities: Infinities::NONE, sums: [Wide::zero(); N] });
        ExactAccumulator { sums, extents: [Extent::EMPTY; 2], floats, kind: PhantomData }
    }

    fn units(&self) -> Units {
        Units { exponents: self.extents.map(Extent::unit), floats: self.floats }
    }

    fn apply(&mut self, change: Change<'_>, item: Item<'_>) {
        let numbers = item.args.map(Number::of);
        let args = numbers.each_ref().map(Number::as_arg);
        let (events, extents) = match change {
            Change::Update | Change::Retract => (1, args.map(Extent::of)),
            Change::Absorb(summary) => (partial::count(summary), partial::extents(summary)),
        };
        let old_exponents = self.units().exponents;
        self.extents = [0, 1].map(|arg| self.extents[arg].union(extents[arg]));
        if let Width::Fixed(sums) = &self.sums
            && bits::<S, N>(self.extents, (sums.count + events) as usize) > 384
        {
            self.sums = Width::Unbounded(sums.map(Integer::to_big));
        }
        let step = Step { change, args, old_exponents, units: self.units() };
        let count = match &mut self.sums {
            Width::Fixed(sums) => step.apply::<S, _, N>(sums),
            Width::Unbounded(sums) => step.apply::<S, _, N>(sums),
        };
        if count == 0 {
            *self = ExactAccumulator::empty(self.floats);
        }
    }
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Update,
    Retract,
    Absorb(&'a [i64]),
}

/// One event that enters or leaves, for sums of any width.
struct Step<'a> {
    change: Change<'a>,
    args: [Arg<'a>; 2],
    /// The units that the sums are in.
    old_exponents: [i64; 2],
    /// Those that they need with this event.
    units: Units,
}

impl Step<'_> {
    /// Gives the count of the events that are then held.
    fn apply<S: Statistic<N>, T: Integer, const N: usize>(self, sums: &mut Sums<T, N>) -> u64 {
        if self.old_exponents != self.units.exponents && sums.count > 0 {
            *sums = sums.rescaled::<S>(self.old_exponents, self.units.exponents);
        }
        let [x, y] = self.args;
        let summaries = Summaries::NONE;
        let fold = Exact::<S, T, N> { x, y: Some(y), units: self.units, core: None, summaries, kind: PhantomData };
        *sums = match self.change {
            Change::Update => fold.combine(sums, &fold.prepare(0)),
            Change::Retract => fold.subtract(sums, &fold.prepare(0)),
            Change::Absorb(summary) => fold.combine(sums, &fold.restored(summary)),
        };
        sums.count
    }
}

impl<S: Statistic<N>, const N: usize> Accumulator for ExactAccumulator<S, N> {
    fn update(&mut self, item: Item<'_>) {
        self.apply(Change::Update, item);
    }

    fn retract(&mut self, item: Item<'_>) {
        self.apply(Change::Retract, item);
    }

    fn absorb(&mut self, item: Item<'_>, summary: &[i64]) {
        self.apply(Change::Absorb(summary), item);
    }

    fn evaluate(&mut self, call: &Call, _: &Value) -> Value {
        let cell = match &self.sums {
            Width::Fixed(sums) => S::present(sums, &self.units(), call),
            Width::Unbounded(sums) => S::present(sums, &self.units(), call),
        };
        call.decode_computed(cell, if self.floats { &Type::Float } else { &Type::Int })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::live::SortKey;
    use crate::fold::shape::Shape;

    #[test]
    fn sums_count_past_32_bits() {
        let call = Call::written("skewness(x)");
        let zeros = Sums { count: u32::MAX.into(), infinities: Infinities::NONE, sums: [Wide::zero(); 4] };
        let mut accumulator =
            ExactAccumulator::<Shape, 4> { sums: Width::Fixed(zeros), ..ExactAccumulator::empty(false) };
        accumulator.update(Item { sort_key: &SortKey::numbered(0), args: [&Value::Int(1), &Value::Null] });
        // For one 1 among n values it is (n − 2) / √(n − 1).
        assert!((accumulator.evaluate(&call, &Value::Null).as_f64().unwrap() - 65_536.0).abs() < 1e-3);
    }
}
