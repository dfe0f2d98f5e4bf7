//! Macros that turn a listing of an API into code that uses it as a program would.
//!
//! The listings are Rust, but with generic parameters, `where` clauses and lists of traits in square
//! brackets, which a macro can match. In `['a, T; N]`, the names after the semicolon are `usize`
//! constants. A closing `..` marks a type that may gain fields or variants.

/// `TYPE: CONSTANT, ...;`
macro_rules! constants {
    ($($type:ty: $($constant:expr),+;)*) => {
        $($(const _: $type = $constant;)+)*
    };
}

/// `TYPE = TYPE;` for re-exports, aliases and default parameters.
macro_rules! same_type {
    ($($left:ty = $right:ty;)*) => {
        $(const _: std::marker::PhantomData<$left> = std::marker::PhantomData::<$right>;)*
    };
}

/// Reads each public field of a struct. Unless it may gain fields, also builds it from them.
macro_rules! structs {
    (@one $name:ident $generics:tt { $($field:ident: $type:ty,)* .. }) => {
        with_value!($name $generics |value| {
            $(let _: std::marker::PhantomData<$type> = crate::type_of(&value.$field);)*
        });
    };
    (@one $name:ident $generics:tt { $($field:ident: $type:ty),* }) => {
        structs!(@one $name $generics { $($field: $type,)* .. });
        with_value!($name $generics |value| { let _ = [value, $name { $($field: crate::any()),* }]; });
    };
    (@one $name:ident $generics:tt $(($($type:ty),*))?) => {
        with_value!($name $generics |value| { let _ = [value, $name $(($(crate::any::<$type>()),*))?]; });
    };
    ($($name:ident $([$($generics:tt)*])? $(($($tuple:tt)*))? $({ $($named:tt)* })?;)*) => {
        $(structs!(@one $name [$($($generics)*)?] $(($($tuple)*))? $({ $($named)* })?);)*
    };
}

/// Builds each variant of an enum, and checks what `as` makes of it. Unless the enum may gain
/// variants, also matches it without a wildcard.
macro_rules! enums {
    (@one $name:ident $generics:tt { $(
        $variant:ident $(($($type:ty),*))? $({ $($field:ident: $field_type:ty),* })? $(= $number:literal)?,
    )* .. }) => {
        with_value!($name $generics |value| {
            let _ = [value, $(
                $name::$variant
                    $(($(crate::any::<$type>()),*))?
                    $({ $($field: crate::any::<$field_type>()),* })?
            ),*];
        });
        $($(const _: () = assert!($name::$variant as i64 == $number);)?)*
    };
    (@one $name:ident $generics:tt { $(
        $variant:ident $(($($tuple:tt)*))? $({ $($named:tt)* })? $(= $number:literal)?
    ),* }) => {
        enums!(@one $name $generics { $($variant $(($($tuple)*))? $({ $($named)* })? $(= $number)?,)* .. });
        with_value!($name $generics |value| { match value { $($name::$variant { .. } => {})* } });
    };
    ($($name:ident $([$($generics:tt)*])? { $($variants:tt)* };)*) => {
        $(enums!(@one $name [$($($generics)*)?] { $($variants)* });)*
    };
}

/// `for[GENERICS] impl TYPE where [BOUNDS]: [TRAITS];`
macro_rules! implements {
    (@one [$($life:lifetime $(,)?)* $($param:ident),* $(; $($size:ident),*)?]
        $type:ty, [$($bounds:tt)*] [$($traits:tt)*]
    ) => {
        const _: () = {
            trait Check<$($life,)* $($param,)* $($(const $size: usize),*)?>: $($traits)*
            where $($bounds)* {}

            impl<$($life,)* $($param,)* $($(const $size: usize),*)?>
                Check<$($life,)* $($param,)* $($($size),*)?> for $type
            where $($bounds)* {}
        };
    };
    ($($(for[$($generics:tt)*])? impl $type:ty $(where [$($bounds:tt)*])?: $traits:tt;)*) => {
        $(implements!(@one [$($($generics)*)?] $type, [$($($bounds)*)?] $traits);)*
    };
}

/// `for[GENERICS] impl TYPE where [BOUNDS] { SIGNATURES }`
macro_rules! methods {
    ($($(for[$($generics:tt)*])? impl $type:ty $(where [$($bounds:tt)*])? { $($body:tt)* })*) => {
        $(signatures!(([$($($generics)*)?] $type, [$($($bounds)*)?] [<$type>::]) $($body)*);)*
    };
}

/// The signatures of free functions.
macro_rules! functions {
    ($($body:tt)*) => {
        signatures!(([] (), [] []) $($body)*);
    };
}

/// Splits a list of signatures. `$owner` holds the parts of their `impl`, and how their paths start.
macro_rules! signatures {
    ($owner:tt $(
        $($word:ident)+ $([$($generics:tt)*])? ($($args:tt)*) $(-> $output:ty)? $(where [$($bounds:tt)*])?;
    )*) => {
        $(signature!($owner [$($word)+] [$($($generics)*)?] ($($args)*) [$(-> $output)?] [$($($bounds)*)?]);)*
    };
}

/// Declares a method with the released signature, whose body hands its arguments to today's function.
macro_rules! signature {
    ($owner:tt [fn $name:ident] $($rest:tt)*) => {
        signature!(@declare $owner [] $name [] $($rest)*);
    };
    ($owner:tt [async fn $name:ident] $($rest:tt)*) => {
        signature!(@declare $owner [async] $name [.await] $($rest)*);
    };
    ($owner:tt [unsafe fn $name:ident] $($rest:tt)*) => {
        #[allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "the call is never made")]
        const _: () = { signature!(@declare $owner [unsafe] $name [] $($rest)*); };
    };
    // A trait's methods cannot be `const`, so that takes a second check.
    ($owner:tt [const $($word:ident)+] $generics:tt $args:tt $($rest:tt)*) => {
        signature!($owner [$($word)+] $generics $args $($rest)*);
        signature!(@const $owner [$($word)+] $args);
    };
    (@const $owner:tt [unsafe $($word:ident)+] $args:tt) => {
        signature!(@const $owner [$($word)+] $args);
    };
    (@const
        ([$($life:lifetime $(,)?)* $($param:ident),* $(; $($size:ident),*)?]
            $type:ty, [$($bounds:tt)*] [$($path:tt)*])
        [fn $name:ident] $args:tt
    ) => {
        #[allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "the call is never made")]
        const _: () = {
            const unsafe fn check<$($life,)* $($param,)* $($(const $size: usize),*)?>() where $($bounds)* {
                let _ = std::mem::ManuallyDrop::new(call!(with_any $($path)* $name, $args));
            }
        };
    };
    (@declare
        ([$($life:lifetime $(,)?)* $($param:ident),* $(; $($size:ident),*)?]
            $type:ty, [$($bounds:tt)*] [$($path:tt)*])
        [$($qualifier:tt)?] $name:ident [$($await:tt)*]
        [$($own_life:lifetime $(,)?)* $($own_param:ident),* $(; $($own_size:ident),*)?]
        $args:tt [$($output:tt)*] [$($own_bounds:tt)*]
    ) => {
        const _: () = {
            trait Check<$($life,)* $($param,)* $($(const $size: usize),*)?>: Sized where $($bounds)* {
                $($qualifier)? fn check<$($own_life,)* $($own_param,)* $($(const $own_size: usize),*)?>
                    $args $($output)* where $($own_bounds)*;
            }

            impl<$($life,)* $($param,)* $($(const $size: usize),*)?>
                Check<$($life,)* $($param,)* $($($size),*)?> for $type
            where $($bounds)* {
                $($qualifier)? fn check<$($own_life,)* $($own_param,)* $($(const $own_size: usize),*)?>
                    $args $($output)* where $($own_bounds)*
                {
                    call!(with_given $($path)* $name::<$($own_param,)* $($($own_size),*)?>, $args) $($await)*
                }
            }
        };
    };
}

/// Calls a function with the parameters of a signature, or with as many stand-ins.
macro_rules! call {
    ($how:ident $function:expr, (& $($life:lifetime)? mut $($rest:tt)*)) => {
        call!($how $function, ($($rest)*))
    };
    ($how:ident $function:expr, (& $($life:lifetime)? $this:ident $($rest:tt)*)) => {
        call!($how $function, ($this $($rest)*))
    };
    (with_given $function:expr, ($($arg:ident $(: $type:ty)?),*)) => {
        $function($($arg),*)
    };
    (with_any $function:expr, ($($arg:ident $(: $type:ty)?),*)) => {
        $function($(call!(@any $arg)),*)
    };
    (@any $arg:ident) => {
        crate::any()
    };
}

/// Declares a function that is given a value of a generic type.
macro_rules! with_value {
    ($name:ident [$($life:lifetime $(,)?)* $($param:ident),* $(; $($size:ident),*)?]
        |$value:ident| $body:block
    ) => {
        const _: () = {
            #[allow(unused_variables, reason = "a struct may have no fields")]
            fn check<$($life,)* $($param,)* $($(const $size: usize),*)?>(
                $value: $name<$($life,)* $($param,)* $($($size),*)?>,
            ) $body
        };
    };
}
