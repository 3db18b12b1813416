//! Emits what gives a declaration its parameters: their schemas, and the state and contexts that it needs.

use proc_macro2::TokenStream;
use quote::quote;

use crate::check::Tool;
use crate::field::{Field, cfgs};
use crate::names::{Names, local};
use crate::parameter::{Argument, Role};

/// The statements that add the parameters to the declaration.
pub(crate) fn declare(tool: &Tool, names: &Names) -> TokenStream {
    let Names { private, declaration, .. } = names;
    let statements = tool.parameters.iter().enumerate().map(|(position, parameter)| {
        let statement = match &parameter.role {
            Role::Argument(argument) => {
                let field = Field::new(position, parameter, argument, names);
                let described = describe(&field, names);
                let (owned, is_freeform) = (&field.owned, tool.options.freeform.is_some() && !argument.own_schema);
                let is_text = is_freeform.then(|| quote!(#private::freeform::<#owned>();));
                quote!({ #is_text #described })
            }
            Role::State(ty) => quote!(<#ty as #private::StateParameter>::declare(&mut #declaration)),
            Role::Context(ty) => quote!(<#ty as #private::ContextParameter>::declare(&mut #declaration)),
            Role::Call(_) => return TokenStream::new(),
        };
        let cfgs = cfgs(parameter);
        quote!(#cfgs #statement;)
    });
    statements.collect()
}

fn describe(field: &Field<'_>, names: &Names) -> TokenStream {
    let Names { private, declaration, .. } = names;
    let Argument { name, docs, flatten, .. } = field.argument;
    let (property, [described, value]) = (property(field, names), ["property", "value"].map(local));
    let default = match field.default() {
        Some((_, default)) => {
            quote!({ let #value = #default(); #private::Some(#private::probe(&#value).default_json(&#value)) })
        }
        None => quote!(#private::None),
    };
    let added = match flatten {
        Some(_) => quote!(flatten(#name, #described)),
        None => quote!(parameter(#name, &[#(#docs),*], #described, #default)),
    };
    let is_custom = field.argument.default.is_some() && field.argument.deserialize_with.is_some();
    let custom = is_custom.then(|| quote!(#declaration.custom_default(#name);));
    quote!({ let #described = #property; #custom #declaration.#added })
}

/// An expression of type `Property`. Attributes go on the field of a struct, for schemars to read.
fn property(field: &Field<'_>, Names { krate, private, declaration, .. }: &Names) -> TokenStream {
    let Argument { schemars, own_schema, requires, deserialize_with, .. } = field.argument;
    let [property, or_absent] = ["property", "or_absent"].map(|name| field.item(name));
    let (plain, described) = (quote!(#property(&mut #declaration)), local("plain"));
    if schemars.is_empty() {
        return plain;
    }
    let (shown, made) = if *own_schema || *requires {
        let optional =
            deserialize_with.as_ref().map_or_else(|| quote!(#or_absent(#private::None).is_some()), |_| quote!(false));
        (field.owned.clone(), quote!(#declaration.derived::<__ToolHolder>(#optional)))
    } else {
        // The type stays out of the derive, which would report a wrong one a second time.
        (
            quote!(#private::Given),
            quote!({ let #described = #plain; #declaration.constrained::<__ToolHolder>(#described) }),
        )
    };
    quote!({
        use #krate::schemars as __tool_schemars;
        #[derive(__tool_schemars::JsonSchema)]
        #[schemars(crate = "__tool_schemars")]
        struct __ToolHolder { #(#schemars)* value: #shown }
        #made
    })
}
