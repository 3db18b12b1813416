//! The annotated function. Its body passes through unparsed, even while it is half typed.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Result, Signature, Token, Visibility};

pub(crate) struct Function {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
    pub(crate) body: TokenStream,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        if !starts_function(&input.fork()) {
            let message = match input.peek(Token![impl]) {
                true => "`#[tool]` goes on a function; write `#[tools]` on the block and `#[tool]` on its methods",
                false => "`#[tool]` goes on a function, such as `async fn name(..)`",
            };
            return Err(Error::new(input.span(), message));
        }
        Ok(Self { attributes, visibility, signature: input.parse()?, body: input.parse()? })
    }
}

fn starts_function(input: ParseStream<'_>) -> bool {
    let _ = (input.parse::<Option<Token![const]>>(), input.parse::<Option<Token![async]>>());
    let _ = (input.parse::<Option<Token![unsafe]>>(), input.parse::<Option<syn::Abi>>());
    input.peek(Token![fn])
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attributes, visibility, signature, body } = self;
        tokens.extend(quote!(#(#attributes)* #visibility #signature #body));
    }
}
