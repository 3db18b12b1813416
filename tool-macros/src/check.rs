//! Checks a declaration as a whole, so that expansion never meets a bad one.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Error, Expr, FnArg, GenericParam, Receiver, ReceiverKind, Result, Safety, Signature};

use crate::block::Block;
use crate::claims::Claims;
use crate::docs;
use crate::function::Function;
use crate::options::{Options, Set, Time, as_string};
use crate::parameter::{Parameter, Role};
use crate::tokens::{mention, replace, variable};

/// A declaration without mistakes that the macro can see.
pub(crate) struct Tool {
    pub(crate) name: String,
    /// `&str` expressions, one for each line.
    pub(crate) description: Vec<TokenStream>,
    pub(crate) claims: Claims,
    pub(crate) options: Options,
    pub(crate) parameters: Vec<Parameter>,
}

pub(crate) fn check(mut options: Options, function: &Function, block: Option<&Block>) -> Result<Tool> {
    let signature = &function.signature;
    let parameter = |input: &FnArg| match input {
        FnArg::Receiver(receiver) => self_parameter(receiver, block),
        FnArg::Typed(typed) => match block.map(|block| block.name_self(typed)).transpose()? {
            Some(FnArg::Typed(typed)) => Parameter::parse(&typed),
            _ => Parameter::parse(typed),
        },
    };
    let mut parameters = signature.inputs.iter().map(parameter).collect::<Result<Vec<_>>>()?;
    check_signature(signature, &options)?;
    check_names(&parameters)?;
    check_fixed(&mut options, &parameters)?;
    options.freeform.iter().try_for_each(|word| make_freeform(word, &mut parameters))?;
    for expression in options.expressions() {
        check_expression(expression, &parameters)?;
        if let Some(block) = block {
            let value = replace(expression.value.to_token_stream(), "self", &|span| receiver(span).into_token_stream());
            expression.value = block.name_self(value)?;
        }
    }
    let (name, description) = (name(&options, &signature.ident)?, description(&options, function)?);
    let claims = Claims::new(&mut options, block.and_then(|block| block.group.as_ref()))?;
    if let Some(hint) = options.destructive.as_ref().filter(|hint| hint.value.value)
        && claims.is_read_only()
        && options.when.is_none()
    {
        let message = "a tool that only reads destroys nothing; remove either `destructive` or \"read\"";
        return Err(Error::new(hint.word.span(), message));
    }
    Ok(Tool { name, description, claims, options, parameters })
}

/// What `self` is called where the attribute's expressions are evaluated.
fn receiver(span: Span) -> Ident {
    Ident::new("tool_self", Span::mixed_site().located_at(span))
}

fn self_parameter(parameter: &Receiver, block: Option<&Block>) -> Result<Parameter> {
    let message = match (block, &parameter.kind) {
        (None, _) => "a method is a tool only in a `#[tools] impl` block; add `#[tools]` to the block",
        (Some(block), ReceiverKind::Reference(_, _, None)) => {
            let ident = Some(receiver(parameter.self_token.span));
            return Ok(Parameter { ident, cfgs: Vec::new(), role: Role::State(block.ty.clone()) });
        }
        _ => "calls share their state, so take `&self`, and put what changes in a `Mutex`",
    };
    Err(Error::new_spanned(parameter, message))
}

fn check_signature(signature: &Signature, options: &Options) -> Result<()> {
    if let Some(generic) =
        signature.generics.params.iter().find(|generic| !matches!(generic, GenericParam::Lifetime(_)))
    {
        return Err(Error::new_spanned(generic, "a tool has one schema, so it cannot be generic; use concrete types"));
    }
    if let Safety::Unsafe(word) = &signature.safety {
        return Err(Error::new_spanned(
            word,
            "a model cannot uphold the contract of an `unsafe fn`; wrap it in a safe one",
        ));
    }
    match (&signature.asyncness, &options.blocking) {
        (None, None) => Err(Error::new_spanned(
            signature.fn_token,
            "a tool is an `async fn`; for synchronous work, write `#[tool(blocking)]`, which runs it on its own thread",
        )),
        (Some(_), Some(word)) => {
            Err(Error::new(word.span(), "`blocking` is for a plain `fn`; remove either it or `async`"))
        }
        _ => Ok(()),
    }
}

fn check_names(parameters: &[Parameter]) -> Result<()> {
    let mut names = Vec::new();
    for parameter in parameters.iter().filter(|parameter| parameter.cfgs.is_empty()) {
        let Role::Argument(argument) = &parameter.role else { continue };
        if argument.flatten.is_some() {
            continue;
        }
        if names.contains(&&argument.name) {
            let message = format!("the model would see two parameters named `{}`; rename one", argument.name);
            return Err(Error::new_spanned(&parameter.ident, message));
        }
        names.push(&argument.name);
    }
    Ok(())
}

/// Refuses the use of a parameter in the options that hold for every call. A timeout that has one becomes an
/// expression over the arguments.
fn check_fixed(options: &mut Options, parameters: &[Parameter]) -> Result<()> {
    let names = parameters.iter().filter_map(|parameter| parameter.ident.clone());
    let names = Vec::from_iter(names.chain([Ident::new("self", Span::call_site())]));
    let used = |value: &Expr| names.iter().find_map(|name| variable(value.to_token_stream(), name));
    let computed = |time: &Option<Set<Time>>| match time {
        Some(Set { word, value: Time::Computed(value) }) => Some(Set { word: word.clone(), value: (**value).clone() }),
        _ => None,
    };
    options.call_timeout = computed(&options.timeout).filter(|timeout| used(&timeout.value).is_some());
    options.timeout.take_if(|_| options.call_timeout.is_some());
    if let Some(title) =
        options.title.as_ref().filter(|set| as_string(&set.value).is_some_and(|text| text.trim().is_empty()))
    {
        return Err(Error::new_spanned(&title.value, "a title is what a person sees; give some words, or remove it"));
    }
    let fixed = [computed(&options.grace_period), options.max_result_bytes.clone(), options.title.clone()];
    fixed.into_iter().flatten().try_for_each(|Set { word, value }| match used(&value) {
        Some(span) => {
            Err(Error::new(span, format!("`{word}` is the same for every call, so it cannot use a parameter")))
        }
        None => Ok(()),
    })
}

/// Checks that the model fills one parameter, and shows it under the name that all freeform tools use.
fn make_freeform(word: &Ident, parameters: &mut [Parameter]) -> Result<()> {
    let mut filled = parameters.iter_mut().filter_map(|Parameter { ident, role, .. }| match role {
        Role::Argument(argument) => Some((ident.as_ref()?, argument)),
        _ => None,
    });
    let Some((ident, argument)) = filled.next() else {
        return Err(Error::new(word.span(), "a freeform tool takes one text; add a parameter, such as `patch: &str`"));
    };
    if let Some((second, _)) = filled.next() {
        return Err(Error::new_spanned(second, "a freeform tool takes one text; remove this parameter, or `freeform`"));
    }
    if argument.flatten.is_some() || argument.default.is_some() || argument.is_optional() {
        let message = "the model always sends a freeform tool its text; take a `&str` or a `String`, without a default";
        return Err(Error::new_spanned(ident, message));
    }
    if ![&ident.unraw().to_string(), "input"].contains(&argument.name.as_str()) {
        return Err(Error::new_spanned(ident, "the text of a freeform tool is always named `input`; remove `rename`"));
    }
    "input".clone_into(&mut argument.name);
    Ok(())
}

fn check_expression(Set { word, value }: &Set<Expr>, parameters: &[Parameter]) -> Result<()> {
    let named = || parameters.iter().filter_map(|parameter| Some((parameter.ident.as_ref()?, &parameter.role)));
    // A fixed key or path is a string too, unless it spells a parameter.
    if let Some(text) =
        as_string(value).filter(|text| word != "key" && word != "path" || named().any(|(name, _)| name == text))
    {
        let message =
            format!("`{word}` is a Rust expression over the parameters; remove the quotes: `{word} = {text}`");
        return Err(Error::new_spanned(value, message));
    }
    for (name, _) in named().filter(|(_, role)| matches!(role, Role::Context(_) | Role::Call(_))) {
        if let Some(span) = mention(value, name) {
            let message = format!(
                "`{word}` runs before the call starts, so it cannot use `{name}`; use arguments and `#[state]` only"
            );
            return Err(Error::new(span, message));
        }
    }
    Ok(())
}

fn name(options: &Options, ident: &Ident) -> Result<String> {
    let (name, span, fix) = match &options.name {
        Some(literal) => (literal.value(), literal.span(), ""),
        None => (ident.unraw().to_string(), ident.span(), "; give it another with `name = \"..\"`"),
    };
    let portable = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if portable {
        return Ok(name);
    }
    let rule = "1 to 64 ASCII letters, digits, `_` or `-`, starting with a letter or `_`";
    Err(Error::new(span, format!("providers refuse this name: a tool's name is {rule}{fix}")))
}

fn description(options: &Options, function: &Function) -> Result<Vec<TokenStream>> {
    let message = "the model needs to know what this tool does; add a doc comment, or `description = \"..\"`";
    match &options.description {
        Some(given) if as_string(given).is_some_and(|text| text.trim().is_empty()) => {
            Err(Error::new_spanned(given, "the model needs to know what this tool does; say it here"))
        }
        Some(given) => Ok(vec![quote!(&(#given))]),
        None => Some(docs::lines(&function.attributes))
            .filter(|lines| !lines.is_empty())
            .ok_or_else(|| Error::new_spanned(&function.signature.ident, message)),
    }
}
