//! What a `#[tools]` block gives its methods.

use quote::ToTokens;
use syn::parse::Parse;
use syn::{LitStr, Path, Result, Type};

use crate::tokens::replace;

/// What the methods of a block inherit.
pub(crate) struct Block {
    pub(crate) ty: Type,
    pub(crate) group: Option<LitStr>,
    pub(crate) krate: Option<Path>,
    /// The block has a mistake, which is reported once and not again for each method.
    pub(crate) broken: bool,
}

impl Block {
    /// Spells out `Self`, which means something else inside the generated items.
    pub(crate) fn name_self<T: Parse>(&self, tokens: impl ToTokens) -> Result<T> {
        syn::parse2(replace(tokens.into_token_stream(), "Self", &|_| self.ty.to_token_stream()))
    }
}
