//! Functions that choose among their arguments.

use super::Param::{Bool, Shared};
use super::{Function, Special};
use crate::base::docs::Docs;
use crate::expr::Func;
use crate::value::{Type, Value};

pub const FUNCTIONS: &[Function] = &[
    Function::generic(
        "coalesce(x, …)",
        &[Shared],
        Docs::new("The first argument that is not null.", "coalesce(NULL, 2, 3)", "2"),
        |args| Func::Coalesce.apply(&Type::Unknown, args),
    )
    .variadic()
    .special(Special::Coalesce),
    Function::generic(
        "nullif(x, y)",
        &[Shared, Shared],
        Docs::new("Null if `x` equals `y`, else `x`.", "nullif(3, 0)", "3"),
        |args| {
            if args[0] == args[1] { Value::Null } else { args[0].clone() }
        },
    )
    .special(Special::NullIf)
    .taking_nulls(),
    Function::generic(
        "if(condition, x, y)",
        &[Bool, Shared, Shared],
        Docs::new("`x` if the condition is true, else `y`.", "if(NULL, 'yes', 'no')", "no"),
        |args| Func::If.apply(&Type::Unknown, args),
    )
    .special(Special::If),
    Function::generic(
        "least(x, …)",
        &[Shared],
        Docs::new("The least argument, nulls aside.", "least(3, NULL, 2.5)", "2.5"),
        |args| args.iter().min().cloned().into(),
    )
    .variadic()
    .special(Special::Extreme)
    .taking_nulls(),
    Function::generic(
        "greatest(x, …)",
        &[Shared],
        Docs::new("The greatest argument, nulls aside.", "greatest(3, NULL, 2)", "3"),
        |args| args.iter().filter(|arg| !arg.is_null()).max().cloned().into(),
    )
    .variadic()
    .special(Special::Extreme)
    .taking_nulls(),
];
