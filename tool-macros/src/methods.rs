//! Expands `#[tools] impl Type { .. }`, method by method.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, ImplItem, Item, ItemImpl, Meta, Result, Token, parse_quote};

use crate::block::Block;
use crate::expand::{self, Expansion};
use crate::function::Function;
use crate::options::{self, Options};
use crate::parameter::{attributes, is_helper};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = match syn::parse2::<Item>(item.clone()) {
        Ok(Item::Impl(item)) => item,
        Ok(_) => {
            let message = "`#[tools]` goes on an `impl` block; for a function, write `#[tool]`";
            let error = Error::new(proc_macro2::Span::call_site(), message).into_compile_error();
            return quote!(#error #item);
        }
        Err(error) => return error.into_compile_error(),
    };
    item.items = std::mem::take(&mut item.items).into_iter().flat_map(unconditional).collect();
    let (options, parsed) = Options::parse(options, options::BLOCK);
    let error = parsed.and_then(|()| check(&item)).err().map(Error::into_compile_error);
    let group = options.group.map(|group| group.value);
    let block = Block { ty: (*item.self_ty).clone(), group, krate: options.krate, broken: error.is_some() };

    let (mut constructors, mut registrations) = (TokenStream::new(), TokenStream::new());
    for member in &mut item.items {
        let ImplItem::Fn(method) = member else { continue };
        let Some(position) = method.attrs.iter().position(is_tool) else { continue };
        let options = match method.attrs.remove(position).meta {
            Meta::List(list) => list.tokens,
            Meta::NameValue(pair) => pair.value.into_token_stream(),
            Meta::Path(_) => TokenStream::new(),
        };
        let mut function = Function {
            attributes: method.attrs.clone(),
            visibility: method.vis.clone(),
            signature: method.sig.clone(),
            body: TokenStream::new(),
        };
        let Expansion { constructor, registration } = expand::expand(options, &mut function, Some(&block));
        constructors.extend(constructor);
        registrations.extend(registration);
        (method.attrs, method.sig) = (function.attributes, function.signature);
    }
    if item.trait_.is_none() {
        item.items.push(ImplItem::Verbatim(constructors));
    }
    quote!(#error #item #registrations)
}

/// The compiler resolves a `cfg_attr` on a method only after this macro has run. So a method with one that may give
/// `#[tool]` becomes two, under opposite `#[cfg]`s: one with its attributes, and one without.
fn unconditional(member: ImplItem) -> Vec<ImplItem> {
    let ImplItem::Fn(mut method) = member else { return vec![member] };
    let found =
        method.attrs.iter().enumerate().find_map(|(position, attribute)| Some((position, conditional(attribute)?)));
    let Some((position, (condition, given))) = found else { return vec![ImplItem::Fn(method)] };
    let mut without = method.clone();
    without.attrs[position] = parse_quote!(#[cfg(not(#condition))]);
    if !without.attrs.iter().any(is_ever_tool) {
        without.sig.inputs.iter_mut().for_each(|input| attributes(input).retain(|attribute| !is_helper(attribute)));
    }
    method.attrs.splice(position..=position, [parse_quote!(#[cfg(#condition)])].into_iter().chain(given));
    [method, without].into_iter().map(ImplItem::Fn).flat_map(unconditional).collect()
}

/// The condition and the attributes of a `cfg_attr` that may give `#[tool]`.
fn conditional(attribute: &Attribute) -> Option<(TokenStream, Vec<Attribute>)> {
    let mut tokens =
        attribute.meta.require_list().ok().filter(|list| list.path.is_ident("cfg_attr"))?.tokens.clone().into_iter();
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ',');
    let condition = tokens.by_ref().take_while(|token| !is_comma(token)).collect();
    let given = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect()).ok()?;
    let given = Vec::from_iter(given.into_iter().map(|meta| Attribute { meta, ..attribute.clone() }));
    given.iter().any(is_ever_tool).then_some((condition, given))
}

fn is_ever_tool(attribute: &Attribute) -> bool {
    is_tool(attribute) || conditional(attribute).is_some()
}

fn is_tool(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "tool")
}

fn check(item: &ItemImpl) -> Result<()> {
    if let Some((path, _)) = &item.trait_ {
        return Err(Error::new_spanned(
            path,
            "tools go in a type's own `impl` block; call the trait's methods from there",
        ));
    }
    if !item.generics.params.is_empty() {
        let message = "a tool has one type of state, so the block cannot be generic; write `impl Store<Concrete>`";
        return Err(Error::new_spanned(&item.generics.params, message));
    }
    if !item.items.iter().any(|member| matches!(member, ImplItem::Fn(method) if method.attrs.iter().any(is_tool))) {
        return Err(Error::new_spanned(&item.self_ty, "this block has no tools; mark its methods with `#[tool]`"));
    }
    Ok(())
}
