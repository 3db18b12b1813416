//! Parses the options of `#[tool(..)]` and `#[tools(..)]`, each by itself.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Lit, LitBool, LitStr, Path, Result, Token};

use crate::tokens::{flatten, suggest};

pub(crate) const TOOL: &[&str] = &[
    "concurrency",
    "group",
    "key",
    "path",
    "when",
    "access",
    "approval",
    "check",
    "timeout",
    "grace_period",
    "max_result_bytes",
    "blocking",
    "idempotent",
    "freeform",
    "name",
    "title",
    "description",
    "destructive",
    "open_world",
    "output_schema",
    "allow_unknown_fields",
    "crate",
];
pub(crate) const BLOCK: &[&str] = &["group", "crate"];

/// An option's value, with the word that set it.
#[derive(Clone)]
pub(crate) struct Set<T> {
    pub(crate) word: Ident,
    pub(crate) value: T,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Concurrency {
    Read,
    Exclusive,
    Independent,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) concurrency: Option<(Concurrency, LitStr)>,
    pub(crate) group: Option<Set<LitStr>>,
    pub(crate) key: Option<Set<Expr>>,
    pub(crate) path: Option<Set<Expr>>,
    pub(crate) when: Option<Set<Expr>>,
    pub(crate) access: Option<Set<Expr>>,
    pub(crate) approval: Option<Set<Expr>>,
    pub(crate) check: Option<Set<Expr>>,
    pub(crate) timeout: Option<Set<Time>>,
    /// The `timeout`, once it is known to depend on the arguments.
    pub(crate) call_timeout: Option<Set<Expr>>,
    pub(crate) grace_period: Option<Set<Time>>,
    pub(crate) max_result_bytes: Option<Set<Expr>>,
    pub(crate) idempotent: Option<Ident>,
    pub(crate) freeform: Option<Ident>,
    pub(crate) title: Option<Set<Expr>>,
    pub(crate) destructive: Option<Set<LitBool>>,
    pub(crate) open_world: Option<Set<LitBool>>,
    pub(crate) output_schema: Option<Ident>,
    pub(crate) blocking: Option<Ident>,
    pub(crate) name: Option<LitStr>,
    pub(crate) description: Option<Expr>,
    pub(crate) allow_unknown_fields: bool,
    pub(crate) krate: Option<Path>,
}

pub(crate) enum Time {
    Nanoseconds(u64),
    Computed(Box<Expr>),
}

impl Options {
    /// Also returns what could be parsed beside the first error, so that `crate` still counts.
    pub(crate) fn parse(tokens: TokenStream, valid: &[&str]) -> (Self, Result<()>) {
        let mut options = Self::default();
        let mut seen = Vec::new();
        let all = |input: ParseStream<'_>| {
            while !input.is_empty() {
                let expected = |_| input.error(format!("expected an option; {}", suggest("", valid, '`')));
                let word = input.call(Ident::parse_any).map_err(expected)?;
                if !valid.iter().any(|name| word == name) {
                    return Err(unknown(&word, valid));
                }
                if seen.contains(&word) {
                    return Err(Error::new(word.span(), format!("`{word}` is given twice; remove one")));
                }
                seen.push(word.clone());
                options.one(word, input)?;
                if !input.is_empty() {
                    input.parse::<Token![,]>().map_err(|_| input.error("expected `,` between options"))?;
                }
            }
            Ok(())
        };
        let result = all.parse2(tokens);
        (options, result)
    }

    fn one(&mut self, word: Ident, input: ParseStream<'_>) -> Result<()> {
        let name = word.to_string();
        let example = example(&name);
        let equals = input.parse::<Option<Token![=]>>()?;
        let expression = || Ok::<_, Error>(Some(Set { word: word.clone(), value: input.parse::<Expr>()? }));
        let string = || match input.parse::<Expr>()? {
            value if as_string(&value).is_some() => syn::parse2::<LitStr>(value.into_token_stream()),
            value => Err(Error::new_spanned(value, format!("`{word}` takes a string literal, as in `{example}`"))),
        };
        let hint = || match equals.map(|_| input.parse::<Expr>()).transpose()? {
            None => Ok(Some(Set { word: word.clone(), value: LitBool::new(true, word.span()) })),
            Some(value) => syn::parse2(flatten(&value).into_iter().collect())
                .map(|value| Some(Set { word: word.clone(), value }))
                .map_err(|_| {
                    Error::new_spanned(
                        value,
                        format!("`{word}` is a hint about the whole tool; write it alone, or `{word} = false`"),
                    )
                }),
        };
        match (name.as_str(), equals) {
            ("destructive", _) => self.destructive = hint()?,
            ("open_world", _) => self.open_world = hint()?,
            ("idempotent", None) => self.idempotent = Some(word),
            ("freeform", None) => self.freeform = Some(word),
            ("output_schema", None) => self.output_schema = Some(word),
            ("blocking", None) => self.blocking = Some(word),
            ("allow_unknown_fields", None) => self.allow_unknown_fields = true,
            ("approval", None) => self.approval = Some(Set { word, value: syn::parse_quote!(true) }),
            ("blocking" | "allow_unknown_fields" | "idempotent" | "freeform" | "output_schema", Some(equals)) => {
                let value = input.parse::<Expr>().ok();
                return Err(Error::new_spanned(
                    quote!(#equals #value),
                    format!("`{word}` takes no value; write it alone"),
                ));
            }
            (_, None) => return Err(Error::new(word.span(), format!("`{word}` needs a value, as in `{example}`"))),
            ("concurrency", _) => self.concurrency = Some(concurrency(string()?)?),
            ("group", _) => self.group = Some(Set { value: group(string()?)?, word }),
            ("name", _) => self.name = Some(string()?),
            ("key", _) => self.key = expression()?,
            ("path", _) => self.path = expression()?,
            ("when", _) => self.when = expression()?,
            ("access", _) => self.access = expression()?,
            ("approval", _) => self.approval = expression()?,
            ("check", _) => self.check = expression()?,
            ("description", _) => self.description = Some(input.parse()?),
            ("title", _) => self.title = expression()?,
            ("timeout", _) => self.timeout = Some(Set { value: time(&word, input.parse()?)?, word }),
            ("grace_period", _) => self.grace_period = Some(Set { value: time(&word, input.parse()?)?, word }),
            ("max_result_bytes", _) => self.max_result_bytes = Some(Set { value: bytes(input.parse()?)?, word }),
            _ if input.peek(LitStr) => self.krate = Some(input.parse::<LitStr>()?.parse()?),
            _ => self.krate = Some(input.call(Path::parse_mod_style)?),
        }
        Ok(())
    }

    /// The options that are evaluated over a call's arguments.
    pub(crate) fn expressions(&mut self) -> impl Iterator<Item = &mut Set<Expr>> {
        let Self { key, path, when, access, approval, check, call_timeout, .. } = self;
        [key, path, when, access, approval, check, call_timeout].into_iter().flatten()
    }
}

fn unknown(word: &Ident, valid: &[&str]) -> Error {
    let name = word.to_string();
    let advice = match name.as_str() {
        _ if TOOL.contains(&name.as_str()) => "it goes in the `#[tool(..)]` of a method".to_owned(),
        "read" | "exclusive" | "independent" => format!("write `concurrency = \"{name}\"`"),
        _ => suggest(&name, valid, '`'),
    };
    Error::new(word.span(), format!("unknown option `{word}`; {advice}"))
}

fn example(option: &str) -> String {
    let value = match option {
        "concurrency" => "\"read\"",
        "group" => "\"store\"",
        "name" => "\"get_weather\"",
        "description" => "\"What the tool does.\"",
        "title" => "\"Weather report\"",
        "timeout" | "grace_period" => "\"30s\"",
        "max_result_bytes" => "30_000",
        "when" | "approval" => "limit > 10",
        "access" => "Claim::read(\"fs\").path(&from)",
        "check" => "in_order(start, end)",
        "crate" => "my_runtime",
        _ => "file_name",
    };
    format!("{option} = {value}")
}

/// The text of a string literal, also of one that came through a `macro_rules` parameter.
pub(crate) fn as_string(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        Expr::Group(group) => as_string(&group.expr),
        _ => None,
    }
}

fn concurrency(literal: LitStr) -> Result<(Concurrency, LitStr)> {
    let advice = match literal.value().as_str() {
        "read" => return Ok((Concurrency::Read, literal)),
        "exclusive" => return Ok((Concurrency::Exclusive, literal)),
        "independent" => return Ok((Concurrency::Independent, literal)),
        "write" => "to write one group, give `group = \"..\"` alone; to write everything, use \"exclusive\"".to_owned(),
        other => suggest(other, &["read", "exclusive", "independent"], '"'),
    };
    Err(Error::new(literal.span(), format!("unknown concurrency {:?}; {advice}", literal.value())))
}

fn group(literal: LitStr) -> Result<LitStr> {
    let name = literal.value();
    let message = if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c == ',') {
        "a group is one word, such as \"store\"; to claim several, use `access = [Claim::write(\"a\"), Claim::read(\"b\")]`"
    } else if name.contains('/') {
        "groups do not nest; name the group alone, and narrow it with `key = ..` or `path = ..`"
    } else {
        return Ok(literal);
    };
    Err(Error::new(literal.span(), message))
}

fn bytes(value: Expr) -> Result<Expr> {
    let message = match &value {
        Expr::Lit(ExprLit { lit: Lit::Int(count), .. }) if count.base10_parse::<u128>()? >= 200 => return Ok(value),
        Expr::Lit(ExprLit { lit: Lit::Int(_), .. }) => "the least cap is 200 bytes, which has room to say what was cut",
        Expr::Lit(_) => "expected a number of bytes, such as `30_000`",
        _ => return Ok(value),
    };
    Err(Error::new_spanned(value, message))
}

fn time(word: &Ident, value: Expr) -> Result<Time> {
    let text = match as_string(&value) {
        Some(text) => text,
        None if matches!(value, Expr::Lit(_)) => String::new(),
        None => return Ok(Time::Computed(Box::new(value))),
    };
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = [("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)].into_iter().find(|(name, _)| *name == unit);
    match number.trim().parse::<f64>().ok().zip(scale).map(|(number, (_, scale))| (number * scale).round()) {
        Some(nanoseconds) if nanoseconds >= 1.0 || nanoseconds == 0.0 && word == "grace_period" => {
            Ok(Time::Nanoseconds(nanoseconds as u64))
        }
        Some(_) if word == "timeout" => {
            Err(Error::new_spanned(value, "a timeout must be longer than zero; leave it out to use the session's"))
        }
        _ => Err(Error::new_spanned(
            value,
            "expected a number with a unit, such as \"500ms\", \"30s\", \"5m\" or \"1h\", or a `Duration`",
        )),
    }
}
