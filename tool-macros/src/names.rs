//! The names in generated code.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

/// Hygiene hides a local variable from the user's expressions, but
/// does not hide the user's constants from it, hence the prefix.
pub(crate) struct Names {
    pub(crate) krate: TokenStream,
    pub(crate) private: TokenStream,
    pub(crate) declaration: Ident,
    pub(crate) verdict: Ident,
}

impl Names {
    pub(crate) fn new(krate: &TokenStream) -> Self {
        Self {
            krate: krate.clone(),
            private: quote!(#krate::__private),
            declaration: local("declaration"),
            verdict: local("verdict"),
        }
    }
}

pub(crate) fn local(name: impl std::fmt::Display) -> Ident {
    format_ident!("__tool_{}", name.to_string(), span = Span::mixed_site())
}
