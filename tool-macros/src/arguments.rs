//! Emits the struct of a tool's arguments: how it is read, classified and passed on.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::{ReturnType, Signature};

use crate::check::Tool;
use crate::field::{Field, cfgs, fields};
use crate::names::{Names, local};
use crate::parameter::{Passing, Role};
use crate::tokens::{at, ends, mention};

/// The struct `__ToolArguments`, and its impl of `Arguments`.
pub(crate) fn expand(
    tool: &Tool,
    names: &Names,
    callee: &TokenStream,
    signature: &Signature,
    rules: TokenStream,
) -> TokenStream {
    let private = &names.private;
    let fields: Vec<_> = fields(tool, names).collect();
    let members = fields.iter().map(|Field { ident, cfgs, owned, .. }| quote!(#cfgs #ident: #owned));
    let defaults = fields.iter().filter_map(Field::default).map(|(function, _)| function);
    let read = read(&fields, names);
    let classify = (!rules.is_empty()).then(|| classify(tool, names, noted(&fields), &rules));
    let start = start(tool, names, callee, signature);
    let noted = noted(&fields).into_iter();
    let has_expressions = classify.is_some() || noted.len() > 0;
    let (member, taken) = (noted.clone(), noted);
    quote! {
        struct __ToolArguments { #(#members,)* #(#member: #private::Defaults)* }
        #(#defaults)*
        impl #private::Arguments for __ToolArguments {
            const HAS_EXPRESSIONS: ::core::primitive::bool = #has_expressions;
            #(fn take_defaults(&mut self) -> #private::Defaults { ::core::mem::take(&mut self.#taken) })*
            #read #classify #start
        }
    }
}

/// The member that notes the defaults which a call got, if the struct needs one.
fn noted(fields: &[Field<'_>]) -> Option<Ident> {
    fields.iter().any(Field::default_varies).then(|| local("defaults"))
}

fn read(fields: &[Field<'_>], Names { private, .. }: &Names) -> TokenStream {
    let [map, key, rest, source, taken] = ["map", "key", "rest", "source", "taken"].map(local);
    let noted = noted(fields);
    let (mut slots, mut arms, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for field @ Field { ident, cfgs, owned, argument, .. } in fields {
        let (name, [flattened, read, or_absent]) =
            (&argument.name, ["flattened", "read", "or_absent"].map(|name| field.item(name)));
        if argument.flatten.is_some() {
            values.push(quote!(#cfgs #ident: #flattened(&mut #rest, &#map)?));
            continue;
        }
        let value = match &argument.deserialize_with {
            None => quote!(#read(&mut #map)?),
            Some(function) => quote!({
                struct __ToolWith(#owned);
                impl<'de> #private::Deserialize<'de> for __ToolWith {
                    fn deserialize<__ToolSource: #private::Deserializer<'de>>(#source: __ToolSource) -> #private::Result<Self, __ToolSource::Error> {
                        #function(#source).map(Self)
                    }
                }
                #private::MapAccess::next_value::<__ToolWith>(&mut #map)?.0
            }),
        };
        slots.push(quote!(#cfgs let mut #ident = #private::None;));
        arms.push(quote!(#cfgs #name => #ident = #private::Some(#value),));
        let given = if argument.deserialize_with.is_none() { quote!(#or_absent(#ident)) } else { quote!(#ident) };
        values.push(match field.default() {
            Some((_, default)) if field.default_varies() => quote!(#cfgs #ident: #ident.unwrap_or_else(|| {
                let #taken = #default();
                #noted.note(#name, #private::probe(&#taken).default_json(&#taken));
                #taken
            })),
            Some((_, default)) => quote!(#cfgs #ident: #ident.unwrap_or_else(#default)),
            None => quote!(#cfgs #ident: #private::required::<_, __ToolMap::Error>(#given, #name)?),
        });
    }
    slots.extend(
        noted.iter().map(|noted| quote!(let mut #noted = <#private::Defaults as #private::Default>::default();)),
    );
    let flattens = fields.iter().any(|field| field.argument.flatten.is_some());
    slots.extend(flattens.then(|| quote!(let mut #rest = <#private::Rest as #private::Default>::default();)));
    let other = if flattens { quote!(#rest.keep(&#key, &mut #map)?) } else { quote!(#private::skip(&mut #map)?) };
    quote! {
        fn read<'de, __ToolMap: #private::MapAccess<'de>>(mut #map: __ToolMap) -> #private::Result<Self, __ToolMap::Error> {
            #(#slots)*
            while let #private::Some(#key) = #private::next_key(&mut #map)? {
                match &*#key { #(#arms)* _ => #other }
            }
            #private::Ok(Self { #(#values,)* #noted })
        }
    }
}

/// Takes the arguments apart, so that `rules` see each with its declared type, and puts them
/// together again, so that `rules` cannot move one.
fn classify(tool: &Tool, names: &Names, noted: Option<Ident>, rules: &TokenStream) -> TokenStream {
    let Names { private, verdict, .. } = names;
    let state = local("state");
    let (mut apart, mut bindings, mut together) = (Vec::new(), Vec::new(), Vec::new());
    for (position, parameter) in tool.parameters.iter().enumerate() {
        let cfgs = cfgs(parameter);
        // An unmentioned name is bound too, since a format string may capture it.
        let name = parameter
            .ident
            .as_ref()
            .filter(|name| !name.to_string().starts_with('_') || mention(rules, name).is_some());
        let value = match &parameter.role {
            Role::Argument(argument) => {
                let field = Field::new(position, parameter, argument, names);
                let ident = &field.ident;
                if let Some(name) = name.filter(|_| argument.passing == Passing::Owned) {
                    // A move is reported at this second use, so show it where the rule names it.
                    let mut used = name.clone();
                    used.set_span(name.span().located_at(mention(rules, name).unwrap_or(name.span())));
                    apart.push(quote!(#cfgs #ident: #name));
                    together.push(quote!(#cfgs #ident: #used));
                    continue;
                }
                apart.push(quote!(#cfgs #ident));
                together.push(quote!(#cfgs #ident));
                field.pass(ident)
            }
            Role::State(ty) => quote!(<#ty as #private::StateParameter>::get(#state)),
            Role::Context(_) | Role::Call(_) => continue,
        };
        bindings.extend(name.map(|name| quote!(#cfgs let #name = #value; #cfgs let _ = &#name;)));
    }
    quote! {
        fn classify(self, #state: #private::State<'_>, #verdict: &mut #private::Verdict) -> Self {
            let Self { #(#apart,)* #noted } = self;
            #(#bindings)*
            #rules
            Self { #(#together,)* #noted }
        }
    }
}

fn start(tool: &Tool, names: &Names, callee: &TokenStream, signature: &Signature) -> TokenStream {
    let Names { krate, private, .. } = names;
    let [call, arguments] = ["call", "arguments"].map(local);
    let passed = tool.parameters.iter().enumerate().map(|(position, parameter)| {
        let value = match &parameter.role {
            Role::Argument(argument) => {
                let field = Field::new(position, parameter, argument, names);
                let ident = &field.ident;
                field.pass(quote!(#arguments.#ident))
            }
            Role::State(ty) => quote!(<#ty as #private::StateParameter>::of(&#call)),
            Role::Context(ty) => quote!(<#ty as #private::ContextParameter>::of(&#call)),
            Role::Call(ty) => quote!(<#ty as #private::CallParameter>::of(&#call)),
        };
        let cfgs = cfgs(parameter);
        quote!(#cfgs #value)
    });

    // The argument of `output` and of `error` stretches over the return type, for the errors.
    let (first, last) = match &signature.output {
        ReturnType::Type(_, ty) => ends(ty),
        ReturnType::Default => ends(&signature.ident),
    };
    let mut value = local("value");
    value.set_span(value.span().located_at(last));
    let identity = quote_spanned!(at(first)=> ::core::convert::identity);
    let spanned = quote_spanned!(at(last)=> #identity(#value));
    let wait = signature.asyncness.map(|_| quote!(.await));
    let body = quote! {
        let #arguments = self;
        let #value = #callee(#(#passed),*) #wait;
        match #private::probe(&#value).split(#value) {
            #private::Ok(#value) => #private::probe(&#value).output(#spanned),
            #private::Err(#value) => #private::probe(&#value).error(#spanned),
        }
    };
    let name = at(signature.ident.span());
    let private_at_name: TokenStream = private
        .clone()
        .into_iter()
        .map(|mut token| {
            token.set_span(token.span().located_at(name));
            token
        })
        .collect();
    let work = match signature.asyncness {
        Some(_) => quote_spanned!(name=> #private_at_name::future(async move { #body })),
        None => quote_spanned!(name=> #private_at_name::blocking(move || { #body })),
    };
    let uses_call = tool.parameters.iter().any(|parameter| !matches!(parameter.role, Role::Argument(_)));
    let owned = uses_call.then(|| quote!(let #call = ::core::clone::Clone::clone(#call);));
    quote!(fn start(self, #call: &#krate::CallHandle) -> #private::Work { #owned #work })
}
