//! Parses one parameter: its role, its type and its attributes.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::{
    Attribute, Error, Expr, ExprPath, FnArg, GenericArgument, LitStr, Pat, PatType, PathArguments, Result, Token, Type,
};

use crate::docs;
use crate::tokens::{flatten, suggest};

/// The attributes that are ours to read, and are taken off the function.
const HELPERS: [&str; 7] = ["state", "context", "call", "arg", "serde", "schemars", "doc"];

pub(crate) struct Parameter {
    /// Absent for `_`.
    pub(crate) ident: Option<Ident>,
    pub(crate) cfgs: Vec<Attribute>,
    pub(crate) role: Role,
}

pub(crate) enum Role {
    Argument(Box<Argument>),
    /// With the type behind the reference.
    State(Type),
    Context(Type),
    Call(Type),
}

/// A parameter that the model fills.
pub(crate) struct Argument {
    pub(crate) name: String,
    /// The type, or for a borrowed parameter the type behind the reference.
    pub(crate) ty: Type,
    pub(crate) passing: Passing,
    pub(crate) docs: Vec<TokenStream>,
    pub(crate) default: Option<Fallback>,
    pub(crate) flatten: Option<syn::Path>,
    pub(crate) deserialize_with: Option<ExprPath>,
    pub(crate) schemars: Vec<Attribute>,
    /// `#[schemars(..)]` gives the schema of another type.
    pub(crate) own_schema: bool,
    /// `#[schemars(required)]`, which takes `null` out of the schema of an `Option`.
    pub(crate) requires: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Owned,
    Borrowed,
    OptionallyBorrowed,
}

pub(crate) enum Fallback {
    Trait,
    Function(ExprPath),
    /// Of the declared type.
    Value(Expr),
}

impl Parameter {
    pub(crate) fn parse(typed: &PatType) -> Result<Self> {
        let ident = match &*typed.pat {
            Pat::Ident(pattern) if pattern.by_ref.is_none() && pattern.subpat.is_none() => Some(pattern.ident.clone()),
            Pat::Wild(_) => None,
            pattern => {
                let message =
                    "a tool's parameter is a plain name, which the model sees; take the value apart in the body";
                return Err(Error::new_spanned(pattern, message));
            }
        };
        let is_helper =
            |token: &TokenTree| matches!(token, TokenTree::Ident(word) if HELPERS.iter().any(|name| word == name));
        if let Some(conditional) = named(&typed.attrs, &["cfg_attr"]).find(|a| flatten(&a.meta).iter().any(is_helper)) {
            let message =
                "`cfg_attr` cannot change what a tool's parameter means; declare it twice, under opposite `#[cfg]`s";
            return Err(Error::new_spanned(conditional, message));
        }
        let tokens = flatten(&typed.ty);
        if let Some(word) = tokens.iter().find(|token| matches!(token, TokenTree::Ident(word) if word == "impl")) {
            return Err(Error::new(
                word.span(),
                "a tool has one schema, so it cannot take `impl Trait`; name a concrete type",
            ));
        }
        let mut markers = named(&typed.attrs, &["state", "context", "call"]);
        let role = match (markers.next(), markers.next()) {
            (_, Some(second)) => {
                return Err(Error::new_spanned(
                    second,
                    "a parameter is only one of `#[state]`, `#[context]` and `#[call]`",
                ));
            }
            (Some(marker), _) => hidden(marker, typed)?,
            (None, _) => Role::Argument(Box::new(Argument::parse(ident.as_ref(), typed)?)),
        };
        Ok(Self { ident, cfgs: named(&typed.attrs, &["cfg"]).cloned().collect(), role })
    }
}

pub(crate) fn named<'a>(attributes: &'a [Attribute], names: &'a [&str]) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(|attribute| names.iter().any(|name| attribute.path().is_ident(name)))
}

pub(crate) fn is_helper(attribute: &Attribute) -> bool {
    HELPERS.iter().any(|name| attribute.path().is_ident(name))
}

pub(crate) fn attributes(input: &mut FnArg) -> &mut Vec<Attribute> {
    let (FnArg::Typed(PatType { attrs, .. }) | FnArg::Receiver(syn::Receiver { attrs, .. })) = input;
    attrs
}

fn hidden(marker: &Attribute, typed: &PatType) -> Result<Role> {
    let word = marker.path().to_token_stream().to_string();
    if marker.meta.require_path_only().is_err() {
        return Err(Error::new_spanned(
            marker,
            format!("write `#[{word}]` alone: the parameter's type says which one it is"),
        ));
    }
    if let Some(extra) = named(&typed.attrs, &["arg", "serde", "schemars"]).next() {
        return Err(Error::new_spanned(
            extra,
            format!("the model never sees a `#[{word}]` parameter; remove this attribute"),
        ));
    }
    let ty = &*typed.ty;
    let message = match (word.as_str(), bare(ty)) {
        ("context", Type::Reference(_)) => "a `#[context]` parameter is taken by value: write `Snapshot<T>`",
        ("context", _) => return Ok(Role::Context(ty.clone())),
        ("state", Type::Reference(reference)) if reference.mutability.is_some() => {
            "calls share their state, so take `&T`, and put what changes in a `Mutex`"
        }
        ("state", Type::Reference(_)) => return Ok(Role::State(referent(ty)?.expect("a reference"))),
        ("state", _) => "a `#[state]` parameter is a reference: write `&T` for the `T` that the session was given",
        (_, Type::Reference(reference)) if reference.mutability.is_none() => {
            return Ok(Role::Call(referent(ty)?.expect("a reference")));
        }
        _ => "a `#[call]` parameter is a `&CallHandle`",
    };
    Err(Error::new_spanned(ty, message))
}

/// Looks through parentheses, and the invisible ones of a `macro_rules` parameter.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => bare(&inner.elem),
        Type::Paren(inner) => bare(&inner.elem),
        ty => ty,
    }
}

fn referent(ty: &Type) -> Result<Option<Type>> {
    let Type::Reference(reference) = bare(ty) else { return Ok(None) };
    if reference.mutability.is_some() {
        let message =
            "a tool cannot take `&mut`; take an owned value as `mut name: T`, or shared state as `#[state] name: &T`";
        return Err(Error::new_spanned(ty, message));
    }
    if let Some(lifetime) = reference.lifetime.as_ref().filter(|lifetime| lifetime.ident == "static") {
        return Err(Error::new_spanned(
            lifetime,
            "this is lent for one call only; remove `'static`, or take an owned value",
        ));
    }
    Ok(Some(bare(&reference.elem).clone()))
}

/// The `T` of a type that is written `Option<T>`.
fn optional(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

impl Argument {
    fn parse(ident: Option<&Ident>, typed: &PatType) -> Result<Self> {
        let ident = ident
            .ok_or_else(|| Error::new_spanned(&typed.pat, "the model needs a name for this parameter; give it one"))?;
        let (passing, ty) = match (referent(&typed.ty)?, optional(&typed.ty).map(referent).transpose()?.flatten()) {
            (Some(ty), _) => (Passing::Borrowed, ty),
            (_, Some(ty)) => (Passing::OptionallyBorrowed, ty),
            _ => (Passing::Owned, (*typed.ty).clone()),
        };
        check_owned(&ty)?;
        let mut argument = Self {
            name: ident.unraw().to_string(),
            ty,
            passing,
            docs: docs::lines(&typed.attrs),
            default: None,
            flatten: None,
            deserialize_with: None,
            schemars: named(&typed.attrs, &["schemars"]).cloned().collect(),
            own_schema: false,
            requires: false,
        };
        for attribute in named(&typed.attrs, &["arg", "serde", "schemars"]) {
            attribute.parse_nested_meta(|meta| match attribute.path() {
                path if path.is_ident("arg") => argument.arg(&meta),
                path if path.is_ident("serde") => argument.serde(&meta),
                _ => argument.schemars(&meta),
            })?;
        }
        argument.check()?;
        Ok(argument)
    }

    fn arg(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        if !meta.path.is_ident("default") {
            let advice = match word(meta).as_str() {
                "min" | "max" | "range" | "length" => {
                    "constraints go in `#[schemars(range(..))]` or `#[schemars(length(..))]`".to_owned()
                }
                "description" => "write a doc comment on the parameter".to_owned(),
                "name" | "rename" => "write `#[serde(rename = \"..\")]`".to_owned(),
                other => suggest(other, &["default"], '`'),
            };
            return Err(Error::new_spanned(
                &meta.path,
                format!("unknown option `{}` in `#[arg]`; {advice}", word(meta)),
            ));
        }
        self.set_default(meta, || Ok(Fallback::Value(meta.value()?.parse()?)))
    }

    fn set_default(&mut self, meta: &ParseNestedMeta<'_>, given: impl FnOnce() -> Result<Fallback>) -> Result<()> {
        let span = meta.path.segments[0].ident.span();
        let fallback = if meta.input.peek(Token![=]) { given()? } else { Fallback::Trait };
        match self.default.replace(fallback) {
            Some(_) => Err(Error::new(span, "this parameter has a default already; remove one")),
            None => Ok(()),
        }
    }

    fn serde(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let string = || meta.value()?.parse::<LitStr>();
        let word = word(meta);
        let advice = match word.as_str() {
            "default" => return self.set_default(meta, || Ok(Fallback::Function(string()?.parse()?))),
            "rename" if meta.input.peek(Token![=]) => return string().map(|name| self.name = name.value()),
            "rename" => {
                return meta.parse_nested_meta(|side| {
                    let name = side.value()?.parse::<LitStr>()?.value();
                    if side.path.is_ident("deserialize") {
                        self.name = name;
                    }
                    Ok(())
                });
            }
            "flatten" => {
                self.flatten = Some(meta.path.clone());
                return Ok(());
            }
            "deserialize_with" => return string()?.parse().map(|path| self.deserialize_with = Some(path)),
            "with" => {
                let literal = string()?;
                let (module, function) = (literal.parse::<ExprPath>()?, Ident::new("deserialize", literal.span()));
                let colons = Token![::](literal.span());
                return syn::parse2(quote!(#module #colons #function)).map(|path| self.deserialize_with = Some(path));
            }
            // These concern serializing, which a parameter never undergoes.
            "skip_serializing" | "skip_serializing_if" | "serialize_with" => return skip_value(meta),
            "alias" => "the schema shows one name and refuses all others; use `rename`, or remove it".to_owned(),
            "skip" | "skip_deserializing" => {
                "mark a parameter that the model does not fill `#[state]`, or remove it".to_owned()
            }
            "borrow" => "write the parameter as `&str`, `&Path` or a slice, and it is lent".to_owned(),
            other => suggest(other, &["rename", "default", "flatten", "with", "deserialize_with"], '`'),
        };
        Err(Error::new_spanned(&meta.path, format!("`#[serde({word})]` cannot go on a tool's parameter; {advice}")))
    }

    fn schemars(&mut self, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let word = word(meta);
        let instead = match word.as_str() {
            "rename" => "write `#[serde(rename = \"..\")]`",
            "default" => "write `#[arg(default = ..)]`",
            "flatten" => "write `#[serde(flatten)]`",
            "skip" | "skip_deserializing" => "mark a parameter that the model does not fill `#[state]`",
            _ => {
                self.own_schema |= word == "with" || word == "schema_with";
                self.requires |= word == "required";
                if word == "description" {
                    self.docs.clear();
                }
                return skip_value(meta);
            }
        };
        let message = format!("`#[schemars({word})]` would change the schema but not what is parsed; {instead}");
        Err(Error::new_spanned(&meta.path, message))
    }

    pub(crate) fn is_optional(&self) -> bool {
        optional(&self.ty).is_some() || self.passing == Passing::OptionallyBorrowed
    }

    fn check(&self) -> Result<()> {
        if let Some(path) = self.deserialize_with.as_ref().filter(|_| !self.own_schema) {
            let message = "the schema cannot know what this function accepts; add `#[schemars(with = \"String\")]`, naming the type that it reads";
            return Err(Error::new_spanned(path, message));
        }
        let customised = self.default.is_some() || self.deserialize_with.is_some() || !self.schemars.is_empty();
        if let Some(flatten) = &self.flatten {
            if customised {
                let message = "a flattened parameter has no key of its own; put defaults and constraints on its fields";
                return Err(Error::new_spanned(flatten, message));
            }
            if self.is_optional() {
                let message = "a flattened `Option` would hide mistakes in its fields; flatten the struct, and make its fields optional";
                return Err(Error::new_spanned(flatten, message));
            }
        }
        Ok(())
    }
}

/// Arguments are parsed as owned values, so only the outermost reference can be lent.
fn check_owned(ty: &Type) -> Result<()> {
    let tokens = flatten(ty);
    let borrows = |pair: &[TokenTree]| match pair {
        [TokenTree::Punct(p), TokenTree::Ident(name)] if p.as_char() == '\'' => name != "static",
        [TokenTree::Punct(p), _] => p.as_char() == '&',
        _ => false,
    };
    if tokens.windows(2).any(borrows) {
        let message = "only `&T` and `Option<&T>` can be lent; use owned types inside, such as `String` for `&str`";
        return Err(Error::new_spanned(ty, message));
    }
    if matches!(bare(ty), Type::TraitObject(_)) {
        return Err(Error::new_spanned(
            ty,
            "a model cannot send a trait object; if this is shared state, mark it `#[state]`",
        ));
    }
    Ok(())
}

fn word(meta: &ParseNestedMeta<'_>) -> String {
    meta.path.to_token_stream().to_string()
}

fn skip_value(meta: &ParseNestedMeta<'_>) -> Result<()> {
    if meta.input.peek(Token![=]) {
        meta.value()?.parse::<Expr>()?;
    } else if meta.input.peek(syn::token::Paren) {
        meta.input.parse::<TokenTree>()?;
    }
    Ok(())
}
