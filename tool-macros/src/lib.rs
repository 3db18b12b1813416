//! The `#[tool]` and `#[tools]` attributes. `tool-runtime` re-exports and documents them.
//!
//! A declaration is parsed (`options`, `parameter`, `function`), checked (`check`,
//! `claims`) and only then expanded (`expand`, `arguments`, `declare`). After a mistake the function
//! is still emitted, so that one mistake gives one error.

mod arguments;
mod block;
mod check;
mod claims;
mod declare;
mod docs;
mod expand;
mod field;
mod function;
mod methods;
mod names;
mod options;
mod parameter;
mod tokens;

use proc_macro::TokenStream;
use quote::quote;

#[expect(missing_docs, reason = "documented where it is re-exported")]
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = match syn::parse::<function::Function>(item.clone()) {
        Ok(function) => function,
        Err(error) => return TokenStream::from_iter([error.into_compile_error().into(), item]),
    };
    let expand::Expansion { constructor, registration } = expand::expand(options.into(), &mut function, None);
    quote!(#function #constructor #registration).into()
}

#[expect(missing_docs, reason = "documented where it is re-exported")]
#[proc_macro_attribute]
pub fn tools(options: TokenStream, item: TokenStream) -> TokenStream {
    methods::expand(options.into(), item.into()).into()
}
