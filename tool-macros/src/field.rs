//! A parameter that the model fills, as a field of the struct of arguments.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use crate::check::Tool;
use crate::names::{Names, local};
use crate::options::as_string;
use crate::parameter::{Argument, Fallback, Parameter, Passing, Role};
use crate::tokens::{at, ends};

pub(crate) struct Field<'a> {
    pub(crate) ident: Ident,
    pub(crate) cfgs: TokenStream,
    pub(crate) argument: &'a Argument,
    pub(crate) owned: TokenStream,
    private: &'a TokenStream,
}

impl<'a> Field<'a> {
    pub(crate) fn new(
        position: usize,
        parameter: &Parameter,
        argument: &'a Argument,
        Names { private, .. }: &'a Names,
    ) -> Self {
        let ty = &argument.ty;
        let (start, end) = ends(ty);
        // The brackets take the spans of the user's type, so that an error about it points there.
        let (open, close) = (quote_spanned!(at(start)=> <), quote_spanned!(at(end)=> >));
        let lender = quote_spanned!(at(end)=> #open #ty as #private::Lend>::Owned);
        let owned = match argument.passing {
            Passing::Owned => ty.to_token_stream(),
            Passing::Borrowed => lender,
            Passing::OptionallyBorrowed => {
                let option = quote_spanned!(at(start)=> ::core::option::Option);
                quote!(#option #open #lender #close)
            }
        };
        Self { ident: local(position), cfgs: cfgs(parameter), argument, owned, private }
    }

    /// The path to an item of `Parameter`. It has just the span of the type, so that all the uses
    /// of a wrong type give one error.
    pub(crate) fn item(&self, name: &str) -> TokenStream {
        let Self { owned, private, .. } = self;
        let (start, end) = ends(owned);
        let (open, name) = (quote_spanned!(start=> <), Ident::new(name, end));
        quote!(#open #owned as #private::Parameter>::#name)
    }

    /// Makes the declared type of `place`, which has the owned one.
    pub(crate) fn pass(&self, place: impl ToTokens) -> TokenStream {
        let (private, ty) = (self.private, &self.argument.ty);
        match self.argument.passing {
            Passing::Owned => quote!(#place),
            Passing::Borrowed => quote!(#private::lend::<#ty>(&#place)),
            Passing::OptionallyBorrowed => quote!(#place.as_ref().map(#private::lend::<#ty>)),
        }
    }

    /// Whether the default may differ from call to call, so that the schema cannot show what a call got.
    pub(crate) fn default_varies(&self) -> bool {
        self.argument.default.as_ref().is_some_and(|default| !matches!(default, Fallback::Value(Expr::Lit(_))))
    }

    /// The function that gives the default, and its name.
    pub(crate) fn default(&self) -> Option<(TokenStream, Ident)> {
        let Self { ident, cfgs, owned, private, argument } = self;
        let ty = &argument.ty;
        let to_owned = quote!(<#ty as ::std::borrow::ToOwned>::to_owned);
        let value = match (argument.default.as_ref()?, argument.passing) {
            (Fallback::Trait, _) => quote!(<#owned as #private::Default>::default()),
            (Fallback::Function(path), Passing::Owned) => quote_spanned!(at(path.span())=> #path()),
            (Fallback::Function(path), _) => quote_spanned!(at(path.span())=> ::core::convert::Into::into(#path())),
            (Fallback::Value(value), Passing::OptionallyBorrowed) => quote!(#private::Option::map(#value, #to_owned)),
            (Fallback::Value(text), _) if as_string(text).is_some() => {
                quote_spanned!(at(text.span())=> ::core::convert::Into::into(#text))
            }
            (Fallback::Value(value), Passing::Borrowed) => quote!(#to_owned(#value)),
            (Fallback::Value(value), Passing::Owned) => quote!(#value),
        };
        let name = format_ident!("{ident}_default");
        Some((quote!(#cfgs fn #name() -> #owned { #value }), name))
    }
}

pub(crate) fn cfgs(parameter: &Parameter) -> TokenStream {
    let cfgs = &parameter.cfgs;
    quote!(#(#cfgs)*)
}

pub(crate) fn fields<'a>(tool: &'a Tool, names: &'a Names) -> impl Iterator<Item = Field<'a>> {
    tool.parameters.iter().enumerate().filter_map(|(position, parameter)| match &parameter.role {
        Role::Argument(argument) => Some(Field::new(position, parameter, argument, names)),
        _ => None,
    })
}
