//! Functions of numbers. They use `libm`, whose bits are the same on every platform.

use super::Param::{Float, Int, Number};
use super::{Args, Body, Function, Returns};
use crate::base::docs::Docs;
use crate::value::{Type, Value};

const fn of_float(usage: &'static str, docs: Docs, apply: fn(f64) -> f64) -> Function {
    Function::of(usage, &[Float], Returns::Always(Type::Float), docs, Body::Float(apply))
}

pub const FUNCTIONS: &[Function] = &[
    Function::generic(
        "abs(x)",
        &[Number],
        Docs::new("The absolute value.", "abs(-3)", "3"),
        Body::Number { int: |n, _| n.checked_abs(), float: |x, _| x.abs() },
    ),
    Function::new("sign(x)", &[Float], Type::Int, Docs::new("-1, 0 or 1.", "sign(-2.5)", "-1"), |args| {
        Value::Int(i64::from(args.float(0) > 0.0) - i64::from(args.float(0) < 0.0))
    }),
    Function::generic(
        "round(x[, digits])",
        &[Number, Int],
        Docs::new("Rounds halves away from zero. `digits` may be negative.", "round(1250, -2)", "1300"),
        Body::Number { int: round_int, float: round_float },
    )
    .optional(1),
    of_float("floor(x)", Docs::new("Rounds down.", "floor(-2.5)", "-3.0"), libm::floor),
    of_float("ceil(x)", Docs::new("Rounds up.", "ceil(2.1)", "3.0"), libm::ceil),
    of_float("sqrt(x)", Docs::new("The square root; null below zero.", "sqrt(6.25)", "2.5"), libm::sqrt),
    Function::new(
        "pow(x, y)",
        &[Float, Float],
        Type::Float,
        Docs::new("`x` to the power `y`.", "pow(2, 10)", "1024.0"),
        |args| Value::float(libm::pow(args.float(0), args.float(1))),
    ),
    of_float("exp(x)", Docs::new("e to the power `x`.", "exp(0)", "1.0"), libm::exp),
    of_float("ln(x)", Docs::new("The natural logarithm; `-inf` at zero, and null below.", "ln(0)", "-inf"), libm::log),
    of_float("log1p(x)", Docs::new("`ln(1 + x)`, accurate near zero.", "log1p(1e-20)", "1e-20"), libm::log1p),
    of_float("log10(x)", Docs::new("The logarithm to base 10.", "log10(1000)", "3.0"), libm::log10),
    of_float(
        "log(x)",
        Docs::new("The same as `log10`, as in DuckDB. Spark's is `ln`.", "log(100)", "2.0"),
        libm::log10,
    ),
    of_float("log2(x)", Docs::new("The logarithm to base 2.", "log2(8)", "3.0"), libm::log2),
    Function::new("pi()", &[], Type::Float, Docs::new("π.", "pi()", "3.141592653589793"), |_| {
        Value::float(std::f64::consts::PI)
    }),
    of_float("sin(x)", Docs::new("The sine of radians.", "sin(0)", "0.0"), libm::sin),
    of_float("cos(x)", Docs::new("The cosine of radians.", "cos(0)", "1.0"), libm::cos),
    Function::new(
        "haversine_km(lat1, lon1, lat2, lon2)",
        &[Float, Float, Float, Float],
        Type::Float,
        Docs::new(
            "The distance between two places given in degrees, on a sphere of radius 6,371 km.",
            "round(haversine_km(0, 0, 0, 90))",
            "10008.0",
        ),
        haversine,
    ),
];

fn round_int(n: i64, digits: i64) -> Option<i64> {
    if digits >= 0 {
        return Some(n);
    }
    let n = i128::from(n);
    let unit = 10_i128.pow(digits.unsigned_abs().min(20) as u32);
    ((n + n.signum() * unit / 2) / unit * unit).try_into().ok()
}

fn round_float(x: f64, digits: i64) -> f64 {
    let digits = digits.clamp(-400, 400);
    let usual_units = [1.0, 10.0, 100.0, 1000.0, 10_000.0];
    let unit = usual_units.get(digits.unsigned_abs() as usize).copied();
    let unit = unit.unwrap_or_else(|| libm::pow(10.0, digits.abs() as f64));
    let rounded = if digits < 0 { libm::round(x / unit) * unit } else { libm::round(x * unit) / unit };
    match rounded.is_finite() {
        true => rounded,
        false if digits < 0 && x.is_finite() => 0.0,
        false => x,
    }
}

fn haversine(args: &[Value]) -> Value {
    let [lat1, lon1, lat2, lon2] = [0, 1, 2, 3].map(|index| args.float(index).to_radians());
    let half_sine_squared = |angle: f64| libm::sin(angle / 2.0) * libm::sin(angle / 2.0);
    let h = half_sine_squared(lat2 - lat1) + libm::cos(lat1) * libm::cos(lat2) * half_sine_squared(lon2 - lon1);
    Value::float(2.0 * 6371.0 * libm::asin(libm::sqrt(h.clamp(0.0, 1.0))))
}
