//! Exact sums for a server. Their unit shrinks, and their integers widen, as the values that arrive call for it.

use std::marker::PhantomData;

use num_bigint::BigInt;

use super::{Exact, Extent, Integer, Statistic, Sums, Units, Wide, bits};
use crate::fold::live::{Accumulator, Item, number};
use crate::fold::{Arg, Call, Fold, Subtract};
use crate::value::{Type, Value};

enum Width<const N: usize> {
    Fixed(Sums<Wide<6>, N>),
    Unbounded(Sums<BigInt, N>),
}

struct Running<S, const N: usize> {
    sums: Width<N>,
    /// Of all the values since it was last empty.
    extents: [Extent; 2],
    floats: bool,
    kind: PhantomData<fn(S)>,
}

/// `ty` is the first argument's type.
pub fn live<S: Statistic<N> + 'static, const N: usize>(ty: &Type) -> Box<dyn Accumulator> {
    Box::new(Running::<S, N>::empty(*ty == Type::Float))
}

impl<S: Statistic<N>, const N: usize> Running<S, N> {
    fn empty(floats: bool) -> Self {
        let sums = Width::Fixed(Sums { count: 0, infinities: [0, 0], sums: [Wide::zero(); N] });
        Running { sums, extents: [Extent::EMPTY; 2], floats, kind: PhantomData }
    }

    fn units(&self) -> Units {
        Units { exponents: self.extents.map(|extent| extent.measure().0), floats: self.floats }
    }
}

/// Brings sums from one pair of units to another, and adds or takes away one event. Gives the count.
fn step<S: Statistic<N>, T: Integer, const N: usize>(
    sums: &mut Sums<T, N>,
    [before, units]: [Units; 2],
    [x, y]: [Arg<'_>; 2],
    by: i32,
) -> u64 {
    if before.exponents != units.exponents && sums.count > 0 {
        *sums = sums.rescaled::<S>(before.exponents, units.exponents);
    }
    let fold = Exact::<S, T, N> { x, y: Some(y), units, core: None, kind: PhantomData };
    *sums = if by > 0 { fold.combine(sums, &fold.prepare(0)) } else { fold.subtract(sums, &fold.prepare(0)) };
    sums.count
}

impl<S: Statistic<N>, const N: usize> Accumulator for Running<S, N> {
    fn change(&mut self, item: Item<'_>, by: i32) {
        let (words, before) = ([item.word(0), item.word(1)], self.units());
        let args = words.each_ref().map(number);
        self.extents = [0, 1].map(|arg| self.extents[arg].with(Extent::of(args[arg])));
        if let Width::Fixed(sums) = &self.sums
            && bits::<S, N>(self.extents, sums.count as usize + 1) > 384
        {
            self.sums = Width::Unbounded(sums.map(Integer::to_big));
        }
        let units = [before, self.units()];
        let count = match &mut self.sums {
            Width::Fixed(sums) => step::<S, _, N>(sums, units, args, by),
            Width::Unbounded(sums) => step::<S, _, N>(sums, units, args, by),
        };
        if count == 0 {
            *self = Running::empty(self.floats);
        }
    }

    fn value(&mut self, call: &Call, _: &Value) -> Value {
        let cell = match &self.sums {
            Width::Fixed(sums) => S::present(sums, &self.units(), call),
            Width::Unbounded(sums) => S::present(sums, &self.units(), call),
        };
        call.computed(cell, if self.floats { &Type::Float } else { &Type::Int })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::live::{Place, Rank};
    use crate::fold::shape::Shape;

    #[test]
    fn sums_count_past_32_bits() {
        let place = Place { time: 0, lane: 0, order: Value::Null, event: 0, serial: 0 };
        let rank = Rank { window_time: 0, place: place.into() };
        let (family, entry) = crate::fold::all().find(|(_, entry)| entry.name() == "skewness").unwrap();
        let call = Call { family, entry, setting: 0, respect_nulls: false };
        let zeros = Sums { count: u32::MAX.into(), infinities: [0, 0], sums: [Wide::zero(); 4] };
        let mut running = Running::<Shape, 4> { sums: Width::Fixed(zeros), ..Running::empty(false) };
        running.change(Item { rank: &rank, args: [&Value::Int(1), &Value::Null] }, 1);
        // For one 1 among n values it is (n − 2) / √(n − 1).
        assert!((running.value(&call, &Value::Null).as_f64().unwrap() - 65_536.0).abs() < 1e-3);
    }
}
