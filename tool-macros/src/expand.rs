//! Emits the `…_tool` function of a declaration, and its registration.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Expr, FnArg, Signature, parse_quote};

use crate::arguments;
use crate::block::Block;
use crate::check::{Tool, check};
use crate::claims::Claims;
use crate::declare::declare;
use crate::function::Function;
use crate::names::{Names, local};
use crate::options::{self, Concurrency, Options, Set, Time};
use crate::parameter::{Role, attributes, is_helper, named};
use crate::tokens::{at, mention};

pub(crate) struct Expansion {
    /// Stands beside the function.
    pub(crate) constructor: TokenStream,
    /// Stands outside any `impl` block.
    pub(crate) registration: TokenStream,
}

/// Expands one declaration, and takes our attributes off its function.
pub(crate) fn expand(options: TokenStream, function: &mut Function, block: Option<&Block>) -> Expansion {
    let expressions = options.clone();
    let (options, parsed) = Options::parse(options, options::TOOL);
    let krate = options.krate.as_ref().or(block.and_then(|block| block.krate.as_ref()));
    let krate = krate.map_or_else(|| quote!(::tool_runtime), ToTokens::to_token_stream);
    let checked = parsed.and_then(|()| check(options, function, block));
    strip(function, checked.as_ref().ok(), &expressions);

    let Function { attributes, visibility, signature, .. } = &*function;
    let ident = &signature.ident;
    let constructor = format_ident!("{}_tool", ident.unraw(), span = ident.span());
    let cfgs: Vec<_> = named(attributes, &["cfg"]).collect();
    let doc = format!("The tool that calls `{}`.", ident.unraw());
    let deprecated = named(attributes, &["deprecated"]).next().map(|_| quote!(#[allow(deprecated)]));
    let header = quote!(#(#cfgs)* #[doc = #doc] #[must_use] #deprecated #visibility fn #constructor());

    let tool = match checked {
        Ok(tool) if !block.is_some_and(|block| block.broken) => tool,
        // The constructor survives too, so that its users give no further errors.
        checked => {
            let error =
                checked.err().filter(|_| !block.is_some_and(|block| block.broken)).map(syn::Error::into_compile_error);
            return Expansion {
                constructor: quote!(#header -> #krate::Tool { #error loop {} }),
                registration: TokenStream::new(),
            };
        }
    };
    let owner = block.map(|Block { ty, .. }| quote!(<#ty>::));
    let names = Names::new(&krate);
    let Names { private, declaration, .. } = &names;
    let items = arguments::expand(&tool, &names, &quote!(#owner #ident), signature, classify(&tool, &names));
    let settings = settings(&tool, &names);
    let parameters = declare(&tool, &names);
    let published = published(&tool, &names, &quote!(#owner #ident), signature);
    let (name, modifiers) = (&tool.name, modifiers(&tool.options, &names));
    Expansion {
        constructor: quote! {
            #header -> #krate::Tool {
                #items
                let mut #declaration = #private::Declaration::new::<__ToolArguments>(#name);
                #settings
                #parameters
                #published
                #declaration.finish() #modifiers
            }
        },
        registration: quote! {
            #(#cfgs)*
            #private::submit! { #private::Registration { module: ::core::module_path!(), tool: #owner #constructor } }
        },
    }
}

fn strip(function: &mut Function, tool: Option<&Tool>, expressions: &TokenStream) {
    let is_ours =
        |attribute: &Attribute| is_helper(attribute) || tool.is_none() && attribute.path().is_ident("cfg_attr");
    for input in &mut function.signature.inputs {
        attributes(input).retain(|attribute| !is_ours(attribute));
        // A parameter that only the attribute reads is not unused.
        if let FnArg::Typed(syn::PatType { attrs, pat, .. }) = input
            && matches!(&**pat, syn::Pat::Ident(name) if mention(expressions, &name.ident).is_some())
        {
            attrs.push(parse_quote!(#[allow(unused_variables)]));
        }
    }
    // These lints object to what the attribute demands.
    let takes_snapshot = tool.is_some_and(|tool| tool.parameters.iter().any(|p| matches!(p.role, Role::Context(_))));
    if function.signature.asyncness.is_some() {
        function.attributes.push(parse_quote!(#[allow(clippy::unused_async)]));
    } else if takes_snapshot {
        function.attributes.push(parse_quote!(#[allow(clippy::needless_pass_by_value)]));
    }
}

/// Whether every call has the same claims, so that nothing needs to be evaluated.
fn is_fixed(tool: &Tool) -> bool {
    tool.options.when.is_none()
        && matches!(tool.claims, Claims::Unsaid | Claims::Everything(_) | Claims::Group { divided: None, .. })
}

/// An expression of type `Access`.
fn access(tool: &Tool, Names { krate, .. }: &Names) -> TokenStream {
    let declared = match &tool.claims {
        Claims::Everything(Concurrency::Read) => quote!(#krate::Access::read()),
        Claims::Unsaid | Claims::Everything(Concurrency::Exclusive) => quote!(#krate::Access::exclusive()),
        Claims::Everything(Concurrency::Independent) => quote!(#krate::Access::independent()),
        Claims::Computed(claims) => quote!(::core::convert::Into::<#krate::Access>::into(#claims)),
        Claims::Group { name, read, divided } => {
            let mode = if *read { quote!(read) } else { quote!(write) };
            let narrowed = divided.as_ref().map(|set| {
                let (method, value) = (format_ident!("{}", set.word), borrowed(&set.value));
                quote!(.#method(#value))
            });
            quote!(::core::convert::Into::<#krate::Access>::into(#krate::Claim::#mode(#name) #narrowed))
        }
    };
    let holds = local("holds");
    match tool.options.when.as_ref().map(|when| &when.value) {
        Some(when) => {
            quote!({ let #holds: ::core::primitive::bool = #when; if #holds { #declared } else { #krate::Access::exclusive() } })
        }
        None => declared,
    }
}

fn borrowed(value: &Expr) -> TokenStream {
    quote_spanned!(at(value.span())=> &(#value))
}

/// The statements that evaluate the attribute's expressions.
fn classify(tool: &Tool, names: &Names) -> TokenStream {
    let Names { private, verdict, .. } = names;
    let access = (!is_fixed(tool)).then(|| access(tool, names)).into_iter();
    let approval = tool.options.approval.iter().map(|set| &set.value);
    let check = tool.options.check.iter().map(|set| &set.value);
    let timeout = tool
        .options
        .call_timeout
        .iter()
        .map(|Set { value, .. }| quote_spanned!(at(value.span())=> #private::timeout(#value)));
    quote! {
        #(#verdict.timeout(|| #timeout);)*
        #(#verdict.access(|| #access);)*
        #(#verdict.approval(|| #approval);)*
        #(#verdict.check(|| #private::checked(#check));)*
    }
}

fn settings(tool: &Tool, names: &Names) -> TokenStream {
    let Names { private, declaration, .. } = names;
    let (options, description) = (&tool.options, &tool.description);
    let mut calls = vec![quote!(describe(&[#(#description),*]))];
    calls.extend(match tool.claims {
        Claims::Unsaid => None,
        _ if is_fixed(tool) => Some(access(tool, names)).map(|access| quote!(fixed_access(#access))),
        _ => Some(options.when.is_none() && tool.claims.is_read_only()).map(|reads| quote!(classified_access(#reads))),
    });
    if let Claims::Group { name, divided, .. } = &tool.claims {
        let word = divided.as_ref().map(|set| set.word.to_string());
        let divided = word.map_or_else(|| quote!(#private::None), |word| quote!(#private::Some(#word)));
        calls.push(quote!(group(#name, #divided)));
    }
    calls.extend(options.approval.as_ref().map(|_| quote!(classified_approval())));
    calls.extend(options.allow_unknown_fields.then(|| quote!(allow_unknown_fields())));
    calls.extend(options.call_timeout.as_ref().map(|_| quote!(classified_timeout())));
    quote!(#(#declaration.#calls;)*)
}

/// The calls of those methods of `Tool` that stand for options.
fn modifiers(options: &Options, Names { private, .. }: &Names) -> TokenStream {
    let times =
        [&options.timeout, &options.grace_period].into_iter().flatten().map(|Set { word, value }| match value {
            Time::Nanoseconds(count) => quote!(.#word(#private::Duration::from_nanos(#count))),
            Time::Computed(duration) => quote!(.#word(#duration)),
        });
    let hints = [&options.destructive, &options.open_world].into_iter().flatten();
    let hints = hints.map(|Set { word, value }| quote!(.#word(#value)));
    let cap = options.max_result_bytes.iter().map(|set| &set.value);
    let title = options.title.iter().map(|set| &set.value);
    let flags = options.freeform.iter().chain(&options.idempotent);
    quote!(#(#times)* #(#hints)* #(.max_result_bytes(#cap))* #(.with_title(#title))* #(.#flags(true))*)
}

/// The statements that publish the schema of what `callee` returns. They name no type, since it may have no name.
fn published(tool: &Tool, names: &Names, callee: &TokenStream, signature: &Signature) -> Option<TokenStream> {
    let (Names { private, declaration, .. }, word) = (names, tool.options.output_schema.as_ref()?);
    let [mut result, value] = ["result", "value"].map(local);
    result.set_span(result.span().located_at(word.span()));
    let cfgs = tool.parameters.iter().map(|parameter| &parameter.cfgs);
    let wait = signature.asyncness.map(|_| quote!(.await));
    Some(quote! {
        let mut #result = #private::None;
        ::core::mem::drop(async {
            let #value = #callee(#(#(#cfgs)* #private::never()),*) #wait;
            #result = #private::probe(&#value).split(#value).ok();
        });
        #private::probe_result(&#result).publish(&mut #declaration, #result);
    })
}
