//! Functions that choose among their arguments.

use std::cmp::Ordering;

use super::Param::{Bool, Shared};
use super::{Body, Function, Special};
use crate::base::docs::Docs;
use crate::expr::Func;
use crate::value::Type;

pub const FUNCTIONS: &[Function] = &[
    Function::generic(
        "coalesce(x, …)",
        &[Shared],
        Docs::new("The first argument that is not null.", "coalesce(NULL, 2, 3)", "2"),
        Body::Values(|args| Func::Coalesce.apply(&Type::Unknown, args)),
    )
    .variadic()
    .special(Special::Coalesce),
    Function::generic(
        "nullif(x, y)",
        &[Shared, Shared],
        Docs::new("Null if `x` equals `y`, else `x`.", "nullif(3, 0)", "3"),
        Body::NullIf,
    )
    .special(Special::NullIf)
    .taking_nulls(),
    Function::generic(
        "if(condition, x, y)",
        &[Bool, Shared, Shared],
        Docs::new("`x` if the condition is true, else `y`.", "if(NULL, 'yes', 'no')", "no"),
        Body::Values(|args| Func::If.apply(&Type::Unknown, args)),
    )
    .special(Special::If),
    Function::generic(
        "least(x, …)",
        &[Shared],
        Docs::new("The least argument, nulls aside.", "least(3, NULL, 2.5)", "2.5"),
        Body::Extreme(Ordering::Less),
    )
    .variadic()
    .special(Special::Extreme)
    .taking_nulls(),
    Function::generic(
        "greatest(x, …)",
        &[Shared],
        Docs::new("The greatest argument, nulls aside.", "greatest(3, NULL, 2)", "3"),
        Body::Extreme(Ordering::Greater),
    )
    .variadic()
    .special(Special::Extreme)
    .taking_nulls(),
];
