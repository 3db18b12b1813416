//! Expands `#[tools] impl Type { .. }`, method by method.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, Item, ItemImpl, Meta, Result};

use crate::block::Block;
use crate::expand::{self, Expansion};
use crate::function::Function;
use crate::options::{self, Options};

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
