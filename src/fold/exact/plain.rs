//! Exact arithmetic for the folds' definitions. It shares nothing with the fast path: rounding goes through decimal
//! text and the standard library's parser.

use num_bigint::BigInt;
use num_traits::float::FloatCore;

use crate::value::Value;

/// Every finite number is a whole multiple of 2 to this power.
pub const UNIT: i64 = -1075;

/// `None` if any is infinite.
pub fn multiples(values: &[Value]) -> Option<Vec<BigInt>> {
    let multiple = |value: &Value| match value {
        Value::Float(x) if x.is_infinite() => None,
        Value::Float(x) => {
            let (mantissa, exponent, sign) = x.integer_decode();
            Some((BigInt::from(mantissa) * sign) << (i64::from(exponent) - UNIT))
        }
        other => Some(BigInt::from(other.word()?) << -UNIT),
    };
    values.iter().map(multiple).collect()
}

/// `n·Σxy − Σx·Σy`.
pub fn comoment(xs: &[BigInt], ys: &[BigInt]) -> BigInt {
    let products: BigInt = xs.iter().zip(ys).map(|(x, y)| x * y).sum();
    products * xs.len() - xs.iter().sum::<BigInt>() * ys.iter().sum::<BigInt>()
}

/// The float nearest to `n · 2^exponent`.
pub fn nearest(n: &BigInt, exponent: i64) -> f64 {
    let zeros = n.trailing_zeros().unwrap_or(0);
    let n = n >> zeros;
    let exponent = exponent + zeros as i64;
    let text = match exponent {
        0.. => (n << exponent).to_string(),
        _ => format!("{}e{exponent}", n * BigInt::from(5).pow(-exponent as u32)),
    };
    text.parse().unwrap()
}
